package surroundings

import (
	"errors"
	"flag"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/holders"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can run at once.
	// Starting Postgres is costly, so a test does that before it calls t.Parallel.
	_ = flag.Set("test.parallel", "10")
	m.Run()
}

// A site is two servers on one database, and an admin key for them.
type site struct {
	*testing.T
	database string
	servers  [2]*testbin.Server
	// urls are where clients go: to the servers, unless a test puts something in front.
	urls         []string
	key, keyFile string
}

func newSite(t *testing.T, database string, serveArgs ...string) *site {
	s := &site{T: t, database: database, keyFile: filepath.Join(t.TempDir(), "key")}
	s.onDatabase("migrate")
	s.useNewKey("first")
	for i := range s.servers {
		s.servers[i] = testbin.Serve(t, database, serveArgs...)
		s.urls = append(s.urls, s.servers[i].URL)
	}
	return s
}

// useNewKey makes a key, and puts it in the file that every command is given.
func (s *site) useNewKey(name string) {
	for word := range strings.FieldsSeq(s.onDatabase("keys", "create", name, "--role", "admin")) {
		if strings.HasPrefix(word, "lsk_") {
			s.key = word
		}
	}
	s.must(os.WriteFile(s.keyFile, []byte(s.key+"\n"), 0o600))
}

// onDatabase runs a command that works on the database, and returns what it printed.
func (s *site) onDatabase(args ...string) string {
	s.Helper()
	return testbin.Current(s).Run(s, 0, append(args, "--database", s.database)...)
}

// start starts a client command.
func (s *site) start(command string, args ...string) *testbin.Process {
	return testbin.Start(s, append([]string{command, "--url", strings.Join(s.urls, ","), "--api-key-file", s.keyFile}, args...)...)
}

func (s *site) config() leasesvc.Config { return leasesvc.Config{URLs: s.urls, APIKey: s.key} }

func (s *site) client() *leasesvc.Client {
	client, err := leasesvc.New(s.config())
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

// hold starts n holders at the default TTL, none of which may be deposed.
func (s *site) hold(n int) *holders.Group { return holders.Start(s, n, 0, s.config()) }

// occupy takes a lease for an hour, and returns the way to release it.
func (s *site) occupy(name string) (release func()) {
	s.Helper()
	client := s.client()
	grant, err := client.Acquire(s.Context(), name, leasesvc.Options{TTL: time.Hour})
	s.must(err)
	return func() {
		s.Helper()
		_, err := client.Release(s.Context(), name, grant.Secret, leasesvc.Result{})
		s.must(err)
	}
}

// once uses each connection for one request, so that none is closed under it for being idle.
var once = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// send makes one request, with no retry. The status is 0 if there was no answer.
func (s *site) send(method, url string) (status int, body string) {
	request, err := http.NewRequestWithContext(s.Context(), method, url, nil)
	if err != nil {
		return 0, err.Error()
	}
	request.Header.Set("Authorization", "Bearer "+s.key)
	response, err := once.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// await returns the lease once it is as described.
func (s *site) await(name, what string, holds func(leasesvc.Lease) bool) (lease leasesvc.Lease) {
	s.Helper()
	client := s.client()
	s.eventually(name+" "+what, func() bool {
		var err error
		lease, err = client.Get(s.Context(), name)
		return err == nil && holds(lease)
	})
	return lease
}

func (s *site) awaitCandidates(name string, n int) {
	s.Helper()
	s.await(name, "has its candidates", func(l leasesvc.Lease) bool { return len(l.Candidates) == n })
}

// history lists the lease's ended terms, oldest first.
func (s *site) history(name string) []leasesvc.EndedTerm {
	s.Helper()
	terms, err := s.client().History(s.Context(), name, 0)
	s.must(err)
	slices.Reverse(terms)
	return terms
}

func (s *site) eventually(what string, happened func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain until %s", what)
		}
	}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// A ledger is a file in which jobs record that they ran.
type ledger struct {
	site *site
	path string
}

func (s *site) newLedger() ledger { return ledger{s, filepath.Join(s.TempDir(), "ledger")} }

// run starts `leasesvc run` with a job that records its lease, tick and attempt.
func (l ledger) run(name string, flags ...string) *testbin.Process {
	job := []string{"--", "sh", "-c", `echo $LEASE_NAME $LEASE_TICK $LEASE_ATTEMPT >>"$0"`, l.path}
	return l.site.start("run", slices.Concat([]string{name}, flags, job)...)
}

// entries are sorted.
func (l ledger) entries() []string {
	text, err := os.ReadFile(l.path)
	if !errors.Is(err, fs.ErrNotExist) {
		l.site.must(err)
	}
	return slices.Sorted(strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' }))
}

func (l ledger) want(entries ...string) {
	l.site.Helper()
	slices.Sort(entries)
	if got := l.entries(); !slices.Equal(got, entries) {
		l.site.Errorf("these jobs ran: %q\nwant: %q", got, entries)
	}
}

func thisSecond() string { return time.Now().UTC().Format(time.RFC3339) }
