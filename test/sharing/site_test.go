package sharing

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

// patience is far longer than anything takes, even on a busy machine.
const patience = 3 * time.Minute

// A site is three servers on one database.
type site struct {
	*testing.T
	servers [3]*testbin.Server
	// observer makes the test's own requests.
	observer *leasesvc.Client
	// key and keyFlags are empty unless the database has keys.
	key      string
	keyFlags []string
}

func newSite(t *testing.T, database string) *site {
	s := &site{T: t}
	for i := range s.servers {
		s.servers[i] = testbin.Serve(t, database)
	}
	s.observer = s.client(0)
	return s
}

func (s *site) useKey(key string) {
	file := filepath.Join(s.TempDir(), "key")
	s.must(os.WriteFile(file, []byte(key), 0o600))
	s.key, s.keyFlags = key, []string{"--api-key-file", file}
	s.observer = s.client(0)
}

// urls lists every server, and begins with the one that the ith caller prefers.
func (s *site) urls(i int) (urls []string) {
	for offset := range s.servers {
		urls = append(urls, s.servers[(i+offset)%len(s.servers)].URL)
	}
	return urls
}

func (s *site) client(i int) *leasesvc.Client { return s.connect(s.urls(i)...) }

func (s *site) connect(urls ...string) *leasesvc.Client {
	client, err := leasesvc.New(leasesvc.Config{URLs: urls, APIKey: s.key, RetryFor: patience})
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

// start starts a client command.
func (s *site) start(command string, args ...string) *testbin.Process {
	return testbin.Start(s, slices.Concat([]string{command, "--url", strings.Join(s.urls(0), ",")}, s.keyFlags, args)...)
}

// await returns the lease once it is as described.
func (s *site) await(name, what string, holds func(leasesvc.Lease) bool) (lease leasesvc.Lease) {
	s.Helper()
	s.eventually(name+" "+what, func() bool {
		var err error
		lease, err = s.observer.Get(s.Context(), name)
		return err == nil && holds(lease)
	})
	return lease
}

func (s *site) awaitLeader(name, holder string) {
	s.Helper()
	s.await(name, "is led by "+holder, func(l leasesvc.Lease) bool {
		return l.State == leasesvc.StateHeld && l.Holder == holder && !l.Unconfirmed
	})
}

func (s *site) awaitCandidates(name string, n int) {
	s.Helper()
	s.await(name, "has its candidates", func(l leasesvc.Lease) bool { return len(l.Candidates) == n })
}

func (s *site) eventually(what string, happened func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(5 * time.Millisecond) {
		if s.Failed() || time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// oneShot uses a connection for one request, so that a balancer chooses anew each time.
var oneShot = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 20 * time.Second}

// page returns the body of a successful GET, or else nothing.
func page(url string) string {
	response, err := oneShot.Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}
