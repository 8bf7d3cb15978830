package testbin

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

// A Server is a `leasesvc serve` process.
type Server struct {
	*Process
	// URL is the server's base URL, which a restart keeps.
	URL string
}

// Serve starts a server from the current binary, and waits until it listens.
func Serve(t testing.TB, databaseURL string, extraArgs ...string) *Server {
	t.Helper()
	return Current(t).Serve(t, databaseURL, extraArgs...)
}

// Launch is Serve without the wait.
func Launch(t testing.TB, databaseURL string, extraArgs ...string) *Server {
	t.Helper()
	return Current(t).Launch(t, databaseURL, extraArgs...)
}

// Serve starts a server on a loopback port and waits until it listens.
func (b Binary) Serve(t testing.TB, databaseURL string, extraArgs ...string) *Server {
	t.Helper()
	s := b.Launch(t, databaseURL, extraArgs...)
	s.AwaitListening()
	return s
}

// Launch is Serve without the wait.
func (b Binary) Launch(t testing.TB, databaseURL string, extraArgs ...string) *Server {
	t.Helper()
	addr, err := testproc.FreeAddr()
	must(t, err)
	args := append([]string{"serve", "--listen", addr, "--database", databaseURL}, extraArgs...)
	return &Server{b.Start(t, args...), "http://" + addr}
}

// Addr is the host and port of a server that does not use TLS.
func (s *Server) Addr() string { return strings.TrimPrefix(s.URL, "http://") }

var listening = regexp.MustCompile(`msg=listening url=(\S+)\s`)

// AwaitListening waits until a launched server logs that it listens.
func (s *Server) AwaitListening() {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if m := listening.FindStringSubmatch(s.Logs()[s.logFrom:]); m != nil {
			if m[1] != s.URL { // extraArgs named another address
				s.URL = m[1]
			}
			return
		}
		if !s.Running() || time.Now().After(deadline) {
			s.t.Fatal("testbin: the server never listened")
		}
	}
}

// Restart kills the server if it still runs, starts it on the same port, and waits until it listens.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.launch()
	s.AwaitListening()
}

// RestartAs is Restart with another binary, as in an upgrade or a rollback.
func (s *Server) RestartAs(b Binary) {
	s.t.Helper()
	s.path = b.Path
	s.Restart()
}
