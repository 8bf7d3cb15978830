package sharing

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testbalancer"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproc"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

// manualsHAProxy returns the settings in the manual, with their checks led to this site.
func (s *site) manualsHAProxy(key string) string {
	manual, err := os.ReadFile("../../docs/leader.md")
	s.must(err)
	const example = "addr 10.0.0.9 port 8080"
	block := regexp.MustCompile("(?s)```haproxy\n(.*?)```").FindSubmatch(manual)
	if block == nil || !strings.Contains(string(block[1]), example) {
		s.Fatal("the manual has no settings for HAProxy with " + example)
	}
	host, port, err := net.SplitHostPort(s.servers[1].Addr())
	s.must(err)
	return fmt.Sprintf("global\n    setenv LEASESVC_API_KEY %s\n", key) + strings.Replace(string(block[1]), example, "addr "+host+" port "+port, 1)
}

// backend always answers with its name, so only the balancer can keep requests from it.
func backend(t *testing.T, name string) (addr string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestHAProxyFollowsAHandOver(t *testing.T) {
	t.Parallel()
	database := testdb.URL(t)
	testbin.Current(t).Run(t, 0, "migrate", "--database", database)
	newKey := func(role string) string {
		return regexp.MustCompile(`lsk_\S+`).FindString(testbin.Current(t).Run(t, 0, "keys", "create", role, "--role", role, "--database", database))
	}
	readKey, adminKey := newKey("read"), newKey("admin")
	s, log := newSite(t, database), witness.New(t)
	s.useKey(adminKey)

	// The bystander is first in the queue, so only --to can reach app-2.
	for i, holder := range []string{"app-1", "bystander", "app-2"} {
		s.start("run", append([]string{"primary", "--standby", "--ttl=12", "--holder", holder, "--"}, log.Command(holder, witness.Options{})...)...)
		s.awaitLeader("primary", "app-1")
		s.awaitCandidates("primary", i)
	}
	haproxy := testbalancer.HAProxy(t, s.manualsHAProxy(readKey), backend(t, "app-1"), backend(t, "app-2"))
	awaitTrafficOnlyTo := func(holder string) {
		inARow := 0
		s.eventually("HAProxy sends everything to "+holder, func() bool {
			if inARow++; page(haproxy.URL) != holder {
				inARow = 0
			}
			return inARow == 20
		})
		log.Await(holder)
	}

	awaitTrafficOnlyTo("app-1")
	for i, holder := range []string{"app-2", "app-1"} {
		s.awaitCandidates("primary", 2)
		if said, want := s.start("revoke", "primary", "--to", holder).WantExit(0), fmt.Sprintf("%s won primary (epoch %d)\n", holder, i+2); said != want {
			t.Errorf("revoke said %q, want %q", said, want)
		}
		awaitTrafficOnlyTo(holder)
	}
	log.Check()
	if spans := log.Spans(); len(spans) != 3 {
		t.Errorf("two hand-overs took the terms %v", spans)
	}
}

// Both hosts' daemons listen on one port, so the second can only start once the first is gone.
func TestAStoppedDaemonIsReplacedByWayOfItsHealthCheck(t *testing.T) {
	t.Parallel()
	s, dir := newSite(t, testdb.URL(t)), t.TempDir()
	addr, err := testproc.FreeAddr()
	s.must(err)
	health, passed := "http://"+addr+"/healthz", filepath.Join(dir, "passed")
	host := func(holder, failures string) *testbin.Process {
		// Any real server will do for the daemon.
		return s.start("run", "daemon", "--standby", "--holder", holder, "--grace=1",
			"--health-cmd", "curl -fsS "+health+" && touch '"+passed+"'",
			"--health-every=2", "--health-failures", failures, "--health-start=5m",
			"--", "sh", "-c", `echo $$ >"$1.pid"; exec "$0" serve --listen "$2" --database "sqlite:$1.db"`, testbin.Path(t), filepath.Join(dir, holder), addr)
	}
	awaitDaemon := func(holder string) (pid int) {
		s.awaitLeader("daemon", holder)
		s.eventually("the daemon of "+holder+" answers", func() bool { return page(health) != "" })
		text, err := os.ReadFile(filepath.Join(dir, holder+".pid"))
		s.must(err)
		pid, err = strconv.Atoi(strings.TrimSpace(string(text)))
		s.must(err)
		return pid
	}
	first := host("first", "2")
	pid := awaitDaemon("first")
	host("second", "100")
	s.awaitCandidates("daemon", 1)
	s.eventually("a check has passed", func() bool { _, err := os.Stat(passed); return err == nil })

	s.must(syscall.Kill(pid, syscall.SIGSTOP))
	awaitDaemon("second")
	s.awaitCandidates("daemon", 1)
	lease, err := s.observer.Get(t.Context(), "daemon")
	s.must(err)
	if ended := lease.Previous; ended.Outcome != "failed" || !strings.Contains(ended.Note, "--health-cmd: 2 checks in a row failed") || lease.Candidates[0].Holder != "first" {
		t.Errorf("the first term ended as %+v, and the queue is %+v", ended, lease.Candidates)
	}
	if syscall.Kill(pid, 0) == nil || !strings.Contains(first.Logs(), "standing by again") {
		t.Errorf("the stopped daemon is still there, or its host did not say why it stands by:\n%s", first.Logs())
	}
}
