package dashboard_test

import (
	"crypto/rand"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesvc/leasesvc/httpapi"
	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/server/store"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// site is a real server on a database of its own.
type site struct {
	t        testing.TB
	database string
	store    store.Store
	service  *lease.Service
	url      string
	client   http.RoundTripper
	// down makes the server hang up on every request.
	down atomic.Bool
	// intercept, if set, stands between the network and the handler.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request, http.Handler)]
}

func newDatabase(t testing.TB) string { return "sqlite:" + filepath.Join(t.TempDir(), "leases.db") }

func open(t testing.TB, database string) *site {
	t.Helper()
	db, err := store.Open(t.Context(), database, store.Options{Migrate: true})
	must(t, err)
	t.Cleanup(db.Close)
	s := &site{t: t, database: database, store: db, service: lease.NewService(db, lease.Config{})}
	t.Cleanup(s.service.Close)
	return s
}

// serve listens under a path, as behind a proxy or in an API Gateway stage.
func (s *site) serve(under string) *site {
	handler := http.StripPrefix(under, httpapi.New(httpapi.Config{Service: s.service, Keys: keys.NewRing(s.store, slog.Default()), Loopback: true}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			panic(http.ErrAbortHandler)
		}
		if intercept := s.intercept.Load(); intercept != nil {
			(*intercept)(w, r, handler)
		} else {
			handler.ServeHTTP(w, r)
		}
	}))
	s.t.Cleanup(server.Close)
	s.url, s.client = server.URL+under, http.DefaultTransport
	return s
}

func newSite(t testing.TB) *site { return open(t, newDatabase(t)).serve("") }

// direct calls a handler with no network, which would stall a fake clock.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	d.ServeHTTP(w, r)
	return w.Result(), nil
}

// onFakeClock runs a test that starts at midnight UTC on 1 January 2000.
func onFakeClock(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := open(t, newDatabase(t))
		s.url, s.client = "http://localhost", direct{httpapi.New(httpapi.Config{Service: s.service})}
		test(t, s)
	})
}

// withPast plays a story on a fake clock that starts that long ago, and returns
// the database that it leaves.
func withPast(t *testing.T, ago time.Duration, story func(*site)) string {
	database, start := newDatabase(t), time.Now().Add(-ago).Round(0)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start))
		story(open(t, database))
	})
	return database
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// acquire returns the secret. The TTL is an hour unless given.
func (s *site) acquire(a rules.Acquire) string {
	s.t.Helper()
	a.Secret = rand.Text()
	if a.TTL == 0 {
		a.TTL = time.Hour
	}
	_, err := s.service.Acquire(s.t.Context(), a)
	must(s.t, err)
	return a.Secret
}

func (s *site) release(name, secret string, exitCode int, note string) {
	s.t.Helper()
	_, err := s.service.Release(s.t.Context(), rules.Release{Name: name, Secret: secret, ExitCode: exitCode, Note: note})
	must(s.t, err)
}

func (s *site) run(name, holder string, exitCode int) {
	s.t.Helper()
	s.release(name, s.acquire(rules.Acquire{Name: name, Holder: holder}), exitCode, "")
}

func (s *site) once(name string) {
	s.t.Helper()
	s.release(name, s.acquire(rules.Acquire{Name: name, Holder: "h", Once: true}), 0, "")
}

// copyRow makes a crowd in Postgres. Each copy's name is an expression of n.
func (s *site) copyRow(name, copyName string, copies int) {
	const columns = "epoch, version, acquired_at, expires_at, written_at, attention_at, hidden, scheduled, one_use, holder, state"
	from := fmt.Sprintf("generate_series(1, %d) n WHERE name = '%s'", copies, name)
	testdb.Exec(s.t, s.database, "INSERT INTO leasesvc.leases (name, "+columns+") SELECT "+copyName+", "+columns+" FROM leasesvc.leases, "+from)
	testdb.Exec(s.t, s.database, "INSERT INTO leasesvc.marks (name, watched, prune_at) SELECT "+copyName+", watched, prune_at FROM leasesvc.marks, "+from)
}

func (s *site) pause(name, reason string, span time.Duration) {
	s.t.Helper()
	_, err := s.service.Pause(s.t.Context(), rules.Pause{Name: name, Reason: reason, For: span})
	must(s.t, err)
}

// report is a daemon's, whose jobs run each hour.
func (s *site) report(group, host, version string, jobs ...string) {
	s.t.Helper()
	crontab := rules.Crontab{Group: group}
	for _, job := range jobs {
		crontab.Jobs = append(crontab.Jobs, s.declare(group+"/"+job, "@hourly", "UTC"))
	}
	s.reportCrontab(host, version, crontab)
}

func (s *site) declare(name, spec, zone string) rules.Declare {
	line := rules.Line{Number: len(name), Program: filepath.Base(name) + ".sh", Digest: name, Command: name}
	return rules.Declare{Name: name, Line: line, Schedule: s.cron(spec, zone), Timezone: zone, CatchUp: time.Hour}
}

func (s *site) reportCrontab(host, version string, crontab rules.Crontab) {
	s.t.Helper()
	_, _, err := s.service.Report(s.t.Context(), rules.Host{Name: host, Instance: host, State: rules.HostRunning, Version: version, Zone: "UTC"}, crontab)
	must(s.t, err)
}

func (s *site) cron(spec, zone string) *schedule.Schedule {
	parsed, err := schedule.Parse(spec, zone)
	must(s.t, err)
	return parsed
}

func (s *site) expect(name, spec, zone string) {
	s.t.Helper()
	_, err := s.service.Expect(s.t.Context(), rules.Expect{Name: name, Schedule: s.cron(spec, zone), Timezone: zone})
	must(s.t, err)
}

// runTick runs the tick that has just come, and keeps its output unless that is empty.
func (s *site) runTick(name, holder string, lasts time.Duration, exitCode int, output string) {
	s.t.Helper()
	secret := s.acquire(rules.Acquire{Name: name, Holder: holder, Tick: time.Now().Truncate(time.Minute), TTL: 24 * time.Hour})
	time.Sleep(lasts)
	if output != "" {
		must(s.t, s.service.SaveOutput(s.t.Context(), name, secret, output, false, false))
	}
	s.release(name, secret, exitCode, "")
}

func (s *site) get(name string) rules.Status {
	s.t.Helper()
	st, err := s.service.Get(s.t.Context(), name)
	must(s.t, err)
	return st
}

// enqueue adds a candidate for the rest of the test.
func (s *site) enqueue(name, holder string) {
	s.t.Helper()
	before, done := len(s.get(name).Queue), make(chan error, 1)
	var waiting sync.WaitGroup
	waiting.Go(func() {
		_, err := s.service.Acquire(s.t.Context(), rules.Acquire{Name: name, Holder: holder, Secret: rand.Text(), Wait: time.Hour})
		done <- err
	})
	for len(s.get(name).Queue) == before {
		select {
		case err := <-done:
			s.t.Fatalf("the candidate did not wait: %v", err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	s.t.Cleanup(waiting.Wait)
}

func (s *site) key(name string, role keys.Role, prefixes ...string) string {
	k, token, err := keys.New(name, role, prefixes)
	must(s.t, err)
	must(s.t, keys.Add(s.t.Context(), s.store, k))
	return token
}

type reply struct {
	*http.Response
	body string
}

// request sends headers given as name, value, and follows no redirect.
func (s *site) request(method, path, form string, headers ...string) reply {
	s.t.Helper()
	r, err := http.NewRequest(method, s.url+path, strings.NewReader(form))
	must(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.RoundTrip(r)
	must(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(s.t, err)
	return reply{response, string(body)}
}

// visit asks as a browser does.
func (s *site) visit(method, path, form string) reply {
	s.t.Helper()
	return s.request(method, path, form, "Accept", "text/html")
}

var tag = regexp.MustCompile(`<[^>]*>`)

// text is what a reader sees, with each tag and each run of spaces as one space.
func (r reply) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(r.body, " "))), " ")
}

func (r reply) says(t testing.TB, status int, texts ...string) reply {
	t.Helper()
	if r.StatusCode != status {
		t.Errorf("got %s, want %d: %s", r.Status, status, r.text())
	}
	for _, text := range texts {
		if !strings.Contains(r.text(), text) {
			t.Errorf("the page lacks %q: %s", text, r.text())
		}
	}
	return r
}

func (r reply) omits(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(r.text(), text) {
			t.Errorf("the page shows %q: %s", text, r.text())
		}
	}
}
