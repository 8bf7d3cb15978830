package store_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/server/store"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

// verdictLimit is far above the 2.5 s that a dead database costs, for the sake
// of a busy machine, and well below the 25 s and 30 s that a live one is given.
const verdictLimit = 18 * time.Second

// viaProxy returns a URL that leads to the same database through a new proxy.
func viaProxy(t *testing.T, databaseURL string) (string, *testproxy.Proxy) {
	t.Helper()
	u, err := url.Parse(databaseURL)
	must(t, err)
	proxy := testproxy.New(t, u.Host)
	u.Host = proxy.Addr()
	return u.String(), proxy
}

func withOption(t *testing.T, databaseURL, option string) string {
	t.Helper()
	u, err := url.Parse(databaseURL)
	must(t, err)
	if u.RawQuery != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += option
	return u.String()
}

// commit makes one durable write.
func commit(ctx context.Context, db store.Store) error {
	key, _, err := keys.New(rand.Text(), keys.Read, nil)
	if err == nil {
		_, err = db.AddKey(ctx, key)
	}
	return err
}

func acquireAndRenew(t *testing.T, db store.Store) {
	t.Helper()
	service, name := lease.NewService(db, lease.Config{}), rand.Text()
	defer service.Close()
	_, err := service.Acquire(t.Context(), rules.Acquire{Name: name, Holder: "h", Secret: "s"})
	must(t, err)
	_, err = service.Renew(t.Context(), rules.Renew{Name: name, Secret: "s"})
	must(t, err)
}

// swallow black-holes the next connection that sends the text, and its message with it.
func swallow(proxy *testproxy.Proxy, text string) <-chan struct{} {
	return proxy.BlackHoleAt(func(sent []byte) (int, bool) { return 0, bytes.Contains(sent, []byte(text)) })
}

// wantGivenUp checks that the store ends a write by itself.
func wantGivenUp(t *testing.T, what string, db store.Store) {
	ctx, cancel := context.WithTimeout(t.Context(), verdictLimit)
	defer cancel()
	began := time.Now()
	if err := commit(ctx, db); err == nil || ctx.Err() != nil {
		t.Errorf("%s: got %v after %v, want the store to give up", what, err, time.Since(began))
	}
	t.Logf("%s: gave up after %v", what, time.Since(began).Round(time.Millisecond))
}

func TestSlowCommitsAreWaitedForAndADeadConnectionAmongThemIsNot(t *testing.T) {
	t.Parallel()
	cluster := testdb.NewAdjustableCluster(t)
	open(t, cluster.URL())
	// Only a superuser may turn it off.
	untracked := withOption(t, cluster.AdminURL(), "track_activities=off")
	far, distance := viaProxy(t, testdb.PgBouncer(t, cluster.URL()))
	distance.SetDelay(40 * time.Millisecond)
	slow := []struct {
		what  string
		db    store.Store
		calls int
	}{
		{"direct", open(t, cluster.URL()), 3},
		{"80 ms away, behind a pooler", open(t, far), 3},
		{"a pooler with fewer connections than calls", open(t, testdb.PgBouncer(t, cluster.URL())), 14},
		{"a pool of one", open(t, withOption(t, cluster.URL(), "pool_max_conns=1")), 2},
		{"track_activities off", open(t, untracked), 2},
	}
	dead := map[string]store.Store{}
	for what, url := range map[string]string{
		"direct": cluster.URL(), "behind a pooler": testdb.PgBouncer(t, cluster.URL()), "track_activities off": untracked,
	} {
		proxied, proxy := viaProxy(t, url)
		dead[what] = open(t, proxied)
		swallow(proxy, "INSERT INTO leasesvc.keys")
	}

	cluster.SetFlushDelay(3 * time.Second)
	began := time.Now()
	var calls sync.WaitGroup
	for _, c := range slow {
		for range c.calls {
			calls.Go(func() {
				if err := commit(t.Context(), c.db); err != nil || time.Since(began) < 3*time.Second {
					t.Errorf("%s: %v after %v", c.what, err, time.Since(began))
				}
			})
		}
	}
	for what, db := range dead {
		calls.Go(func() { wantGivenUp(t, "one dead connection, "+what, db) })
	}
	calls.Wait()
}

func TestADatabaseThatWillNotShowItsWorkIsWaitedFor(t *testing.T) {
	t.Parallel()
	cluster := testdb.NewAdjustableCluster(t)
	full := open(t, cluster.URL())
	testdb.Exec(t, cluster.AdminURL(), "CREATE ROLE blind LOGIN", "GRANT ALL ON SCHEMA leasesvc TO blind", "GRANT ALL ON ALL TABLES IN SCHEMA leasesvc TO blind",
		"CREATE ROLE disguised LOGIN IN ROLE app", "ALTER ROLE disguised SET role = app",
		"REVOKE SELECT ON pg_stat_activity FROM PUBLIC", "GRANT SELECT ON pg_stat_activity TO app")
	u, err := url.Parse(cluster.URL())
	must(t, err)
	u.User = url.User("blind")
	blind := open(t, u.String())
	u.User = url.User("disguised")
	disguised := open(t, u.String())
	testdb.Exec(t, cluster.AdminURL(), "ALTER ROLE app CONNECTION LIMIT 1")

	cluster.SetFlushDelay(3 * time.Second)
	var calls sync.WaitGroup
	for _, db := range []store.Store{full, full, blind, disguised} {
		calls.Go(func() {
			if err := commit(t.Context(), db); err != nil {
				t.Errorf("%s: %v", db, err)
			}
		})
	}
	calls.Wait()
}

// The pooler acknowledges every packet, so only a probe can tell.
func TestACallThatIsLostBehindAPoolerIsGivenUpOn(t *testing.T) {
	t.Parallel()
	url, proxy := viaProxy(t, testdb.URL(t))
	db := open(t, testdb.PgBouncer(t, url))
	swallow(proxy, "INSERT INTO leasesvc.keys")
	wantGivenUp(t, "the first call", db)
	must(t, commit(t.Context(), db))
}

func TestAWakingDatabaseIsWaitedForAtStartAndLater(t *testing.T) {
	t.Parallel()
	url, proxy := viaProxy(t, testdb.URL(t))
	proxy.SetConnectDelay(4 * time.Second)
	db := open(t, url)
	// Going to sleep closes the connections.
	proxy.Cut()
	proxy.Heal()
	acquireAndRenew(t, db)
}

func TestASilentHostIsLeftForTheNext(t *testing.T) {
	t.Parallel()
	direct := testdb.URL(t)
	both, first := viaProxy(t, direct)
	_, second := viaProxy(t, direct)
	u, err := url.Parse(both)
	must(t, err)
	u.Host += "," + second.Addr()
	first.BlackHole()
	ctx, cancel := context.WithTimeout(t.Context(), verdictLimit)
	defer cancel()
	db, err := store.Open(ctx, u.String(), store.Options{Migrate: true})
	must(t, err)
	defer db.Close()

	first.Heal()
	second.BlackHole()
	// The call that is under way on the dead host may be lost, but not the next.
	_ = commit(ctx, db)
	must(t, commit(ctx, db))
}

func TestAConnectionThatWasClosedJustAfterItsLastUseCostsNoRequest(t *testing.T) {
	t.Parallel()
	url := testdb.URL(t)
	db := open(t, url)
	for range 3 {
		testdb.Await(t, url, `SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity
			WHERE datname = current_database() AND application_name = 'leasesvc'`)
		acquireAndRenew(t, db)
	}
}

func TestAReadIsRepeatedIfItsConnectionClosesUnderItButAWriteIsNot(t *testing.T) {
	t.Parallel()
	direct, err := url.Parse(testdb.URL(t))
	must(t, err)
	// The store's next connection goes round the proxy that has closed its first.
	// On a busy machine the call itself may go round, so it is made until it does not.
	closedUnder := func(text string, call func(store.Store) error) error {
		for range 10 {
			both, proxy, second := *direct, testproxy.New(t, direct.Host), testproxy.New(t, direct.Host)
			second.Cut()
			both.Host = proxy.Addr() + "," + second.Addr()
			db := open(t, both.String())
			second.Heal()
			sprung, result := swallow(proxy, text), make(chan error, 1)
			go func() { result <- call(db) }()
			select {
			case <-sprung:
				proxy.Cut()
				return <-result
			case <-result:
			}
		}
		t.Fatalf("no message had the text %q", text)
		return nil
	}
	must(t, closedUnder("leasesvc.keys", func(db store.Store) error { _, err := db.Keys(t.Context()); return err }))
	must(t, closedUnder("leasesvc.read", func(db store.Store) error { _, err := db.Read(t.Context(), []string{"a"}); return err }))
	must(t, closedUnder("leasesvc.renew", func(db store.Store) error {
		_, err := db.Renew(t.Context(), []rules.PlainRenewal{{Name: "a"}})
		return err
	}))
	if closedUnder("INSERT INTO leasesvc.keys", func(db store.Store) error { return commit(t.Context(), db) }) == nil {
		t.Error("a write whose outcome was unknown was sent again")
	}
}
