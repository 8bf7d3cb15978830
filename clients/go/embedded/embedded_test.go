package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/embedded"
	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/server/store"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sqliteURL(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "leases.db") }

func open(t *testing.T, config embedded.Config) *embedded.Service {
	t.Helper()
	// The service must outlive the context that opened it.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	service, err := embedded.Open(ctx, config)
	must(t, err)
	t.Cleanup(func() { must(t, service.Close()) })
	return service
}

func nothing(context.Context, *leasesvc.Term) error { return nil }

func get(h http.Handler, path, token string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil)
	r.RemoteAddr = "127.0.0.1:1234"
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	h.ServeHTTP(w, r)
	return w
}

func TestEmbeddedServicesAndAServerTakeTurnsWithOneLease(t *testing.T) {
	t.Parallel()
	url := testdb.URL(t)
	remote, err := leasesvc.New(leasesvc.Config{URLs: []string{testbin.Serve(t, url).URL}})
	must(t, err)
	clients := []*leasesvc.Client{remote, open(t, embedded.Config{Database: url}).Client(), open(t, embedded.Config{Database: url}).Client()}
	var inside, lastEpoch atomic.Int64
	var all sync.WaitGroup
	for _, client := range clients {
		all.Go(func() {
			for range 5 {
				err := client.Do(t.Context(), "team/job", leasesvc.Options{Wait: leasesvc.Forever}, func(ctx context.Context, term *leasesvc.Term) error {
					defer inside.Add(-1)
					if inside.Add(1) != 1 || lastEpoch.Swap(term.Epoch()) >= term.Epoch() {
						t.Errorf("%v overlaps another term, or is out of order", term)
					}
					return term.Publish(ctx, "working")
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	if lastEpoch.Load() < 15 {
		t.Errorf("the last of 15 terms has epoch %d", lastEpoch.Load())
	}
}

func TestTheHandlerNeedsAKeyEvenOnLoopbackAndTheClientNeedsNone(t *testing.T) {
	t.Parallel()
	url := sqliteURL(t)
	service := open(t, embedded.Config{Database: url})
	for _, token := range []string{"", "own-process"} {
		if w := get(service.Handler(), "/leases", token); w.Code != http.StatusUnauthorized {
			t.Errorf("with the token %q, before any key is made: %d", token, w.Code)
		}
	}
	db, err := store.Open(t.Context(), url, store.Options{})
	must(t, err)
	defer db.Close()
	key, token, err := keys.New("ops", keys.Read, nil)
	must(t, err)
	must(t, keys.Add(t.Context(), db, key))

	must(t, service.Client().Do(t.Context(), "job", leasesvc.Options{}, nothing))
	mounted := http.StripPrefix("/leasesvc", service.Handler())
	if w := get(mounted, "/leasesvc/metrics", token); !strings.Contains(w.Body.String(), `leasesvc_requests_total{result="ok",route="acquire"} 1`) {
		t.Errorf("the metrics leave out the client's requests: %d %s", w.Code, w.Body)
	}
	if w := get(open(t, embedded.Config{Database: url, NoAuth: true}).Handler(), "/leases/job", ""); w.Code != http.StatusOK {
		t.Errorf("with NoAuth: %d", w.Code)
	}
}

func TestItWorksInsideAProgramThatUsesTheSameRouter(t *testing.T) {
	t.Parallel()
	service := open(t, embedded.Config{Database: sqliteURL(t), NoAuth: true})
	router := chi.NewRouter()
	router.Mount("/leasesvc", http.StripPrefix("/leasesvc", service.Handler()))
	router.Get("/orders/{name}", func(_ http.ResponseWriter, r *http.Request) {
		must(t, service.Client().Do(r.Context(), "a/b", leasesvc.Options{}, nothing))
	})
	get(router, "/orders/7", "")
	if w := get(router, "/leasesvc/leases/a%2Fb", ""); w.Code != http.StatusOK {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}

func TestAPoolsHooksRunAndItsSettingsAreLeftAlone(t *testing.T) {
	t.Parallel()
	config, err := pgxpool.ParseConfig(testdb.URL(t))
	must(t, err)
	user := config.ConnConfig.User
	config.ConnConfig.User = "set-by-the-hook"
	var opened, closed atomic.Int32
	config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error { c.User = user; return nil }
	config.AfterConnect = func(ctx context.Context, c *pgx.Conn) error {
		err := c.Ping(ctx)
		if err == nil {
			opened.Add(1)
		}
		return err
	}
	config.BeforeClose = func(*pgx.Conn) { closed.Add(1) }
	snapshot := func() string { return fmt.Sprintf("%+v %+v", *config, *config.ConnConfig) }
	before := snapshot()

	service := open(t, embedded.Config{Pool: config})
	must(t, service.Client().Do(t.Context(), "job", leasesvc.Options{}, nothing))
	must(t, service.Close())
	if opened.Load() == 0 || closed.Load() != opened.Load() {
		t.Errorf("the hooks saw %d connections open and %d close", opened.Load(), closed.Load())
	}
	if after := snapshot(); after != before {
		t.Errorf("the settings changed from\n%s\nto\n%s", before, after)
	}
}

func TestBadSettingsAndPanickingHooksAreErrors(t *testing.T) {
	t.Parallel()
	url := testdb.URL(t)
	pool := func(change func(*pgxpool.Config)) embedded.Config {
		config, err := pgxpool.ParseConfig(url)
		must(t, err)
		change(config)
		return embedded.Config{Pool: config}
	}
	for _, c := range []struct {
		config embedded.Config
		says   string
	}{
		{embedded.Config{Database: " "}, "either"},
		{embedded.Config{Database: url, Pool: &pgxpool.Config{}}, "either"},
		{embedded.Config{Database: "mysql://u:hunter2@h/d"}, "postgres://"},
		{embedded.Config{Database: url, FailoverGrace: -1}, "FailoverGrace"},
		{embedded.Config{Database: url, NoMigrate: true}, "leasesvc migrate"},
		{embedded.Config{Pool: &pgxpool.Config{}}, "ParseConfig"},
		{embedded.Config{Pool: &pgxpool.Config{ConnConfig: &pgx.ConnConfig{}}}, "ParseConfig"},
		{pool(func(c *pgxpool.Config) {
			c.BeforeConnect = func(context.Context, *pgx.ConnConfig) error { panic("oops") }
		}), "BeforeConnect: panic: oops"},
		{pool(func(c *pgxpool.Config) {
			c.AfterConnect = func(context.Context, *pgx.Conn) error { panic("oops") }
		}), "AfterConnect: panic: oops"},
		{pool(func(c *pgxpool.Config) {
			c.ConnConfig.DialFunc = func(context.Context, string, string) (net.Conn, error) { panic("oops") }
		}), "panic: oops"},
	} {
		_, err := embedded.Open(t.Context(), c.config)
		if text := fmt.Sprintf("%v %+v %#v", err, c.config, c.config); !strings.Contains(text, c.says) || strings.Contains(text, "hunter2") {
			t.Errorf("want %q: %s", c.says, text)
		}
	}
}

func TestCloseStopsWorkInTimeAndGivesNoTermAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		url := sqliteURL(t)
		service, rival := open(t, embedded.Config{Database: url}), open(t, embedded.Config{Database: url})
		var working atomic.Bool
		holder, waiter := make(chan error, 1), make(chan error, 1)
		go func() {
			holder <- service.Client().Do(t.Context(), "job", leasesvc.Options{}, func(ctx context.Context, _ *leasesvc.Term) error {
				working.Store(true)
				defer working.Store(false)
				<-ctx.Done()
				return nil
			})
		}()
		time.Sleep(time.Second)
		go func() {
			waiter <- service.Client().Do(t.Context(), "job", leasesvc.Options{Wait: 15 * time.Second}, nothing)
		}()
		time.Sleep(time.Second)

		closing := time.Now()
		must(t, service.Close())
		if took := time.Since(closing); took > 5*time.Second || !working.Load() {
			t.Fatalf("Close took %v; working: %v", took, working.Load())
		}
		if w := get(service.Handler(), "/leases", ""); w.Code != http.StatusServiceUnavailable {
			t.Errorf("after Close: %d", w.Code)
		}
		must(t, rival.Client().Do(t.Context(), "job", leasesvc.Options{Wait: time.Minute}, func(context.Context, *leasesvc.Term) error {
			if working.Load() {
				t.Error("two holders at once")
			}
			return nil
		}))
		if err := <-holder; !errors.Is(err, leasesvc.ErrLost) {
			t.Errorf("the holder: %v", err)
		}
		if err := <-waiter; !errors.Is(err, leasesvc.ErrUnavailable) {
			t.Errorf("the waiter: %v", err)
		}
	})
}

// It is not parallel, since it looks at the whole process.
func TestNothingProcessWideChangesAndNothingIsLeftRunning(t *testing.T) {
	url := testdb.URL(t)
	process := func() string {
		collector := []metrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/gomemlimit:bytes"}}
		metrics.Read(collector)
		families, err := prometheus.DefaultGatherer.Gather()
		must(t, err)
		return fmt.Sprintf("%d %d %d %p", collector[0].Value.Uint64(), collector[1].Value.Uint64(), len(families), slog.Default())
	}
	before := process()
	others := goleak.IgnoreCurrent()

	service := open(t, embedded.Config{Database: url})
	ctx, cancel := context.WithCancel(t.Context())
	var waiter sync.WaitGroup
	_, err := service.Client().Acquire(ctx, "job", leasesvc.Options{TTL: time.Hour})
	must(t, err)
	client, err := service.NewClient(leasesvc.Config{RetryFor: time.Millisecond})
	must(t, err)
	waiter.Go(func() { _, _ = client.Acquire(ctx, "job", leasesvc.Options{Wait: time.Minute}) })
	testdb.Await(t, url, "SELECT count(*) > 0 FROM leasesvc.candidates")
	get(service.Handler(), "/leases", "wrong")
	must(t, service.Close())
	cancel()
	waiter.Wait()

	if after := process(); after != before {
		t.Errorf("the process's settings changed from %s to %s", before, after)
	}
	testdb.Await(t, url, "SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'leasesvc'")
	// pgx winds a cancelled call down in the background, and Find waits only briefly.
	for limit := time.Now().Add(time.Minute); goleak.Find(others) != nil && time.Now().Before(limit); {
	}
	goleak.VerifyNone(t, others)
}

type countedConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestAnIdleServiceSendsNothing(t *testing.T) {
	t.Parallel()
	config, err := pgxpool.ParseConfig(testdb.URL(t))
	must(t, err)
	var writes atomic.Int64
	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return countedConn{conn, &writes}, nil
	}
	service := open(t, embedded.Config{Pool: config})
	must(t, service.Client().Do(t.Context(), "job", leasesvc.Options{}, nothing))
	get(service.Handler(), "/leases", "")

	// What the requests began may still be finishing in the first period.
	for range 3 {
		before := writes.Load()
		time.Sleep(6 * time.Second)
		if before > 0 && writes.Load() == before {
			return
		}
	}
	t.Errorf("the connections never fell quiet: %d writes", writes.Load())
}
