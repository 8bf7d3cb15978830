package store_test

import (
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/leasesvc/leasesvc/internal/server/store"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestOtherDriversOptionsWork(t *testing.T) {
	t.Parallel()
	direct := testdb.URL(t)
	for _, base := range []string{direct, testdb.PgBouncer(t, direct)} {
		for _, options := range []string{
			"keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=3&tcp_user_timeout=5000",
			"gssencmode=disable&sslcompression=0&load_balance_hosts=disable&connect_timeout=10&target_session_attrs=any",
			"schema=public&pgbouncer=true&connection_limit=1&pool_timeout=0&socket_timeout=5&statement_cache_size=0",
		} {
			must(t, commit(t.Context(), open(t, withOption(t, base, options))))
		}
	}

	named, _ := viaProxy(t, direct)
	u, err := url.Parse(named)
	must(t, err)
	u.Host = net.JoinHostPort("no-such-host.invalid", u.Port())
	open(t, withOption(t, u.String(), "hostaddr=127.0.0.1&fallback_application_name=pinned"))
	testdb.Await(t, direct, "SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name = 'pinned'")
}

func TestAnOptionThatCannotWorkIsNamed(t *testing.T) {
	t.Parallel()
	direct := testdb.URL(t)
	for _, base := range []string{direct, testdb.PgBouncer(t, direct)} {
		for _, option := range []string{
			"gssencmode=require", "sslaccept=strict", "sslcrl=/x", "sslidentity=x.p12", "hostaddr=db", "hostaddr=127.0.0.1,127.0.0.2",
			"connect_timeout=soon", "pool_max_conns=0", "no_such_option=1",
		} {
			name, _, _ := strings.Cut(option, "=")
			_, err := store.Open(t.Context(), withOption(t, base, option), store.Options{Migrate: true})
			if !store.IsBadURL(err) || !strings.Contains(err.Error(), name) {
				t.Errorf("%s: %v", option, err)
			}
		}
	}
}

func TestThePoolIsSizedForASlowDatabaseAndOpenedLazily(t *testing.T) {
	t.Parallel()
	url := testdb.URL(t)
	for option, want := range map[string]int{"application_name=a": 24, "pool_max_conns=4": 4} {
		if _, limit := open(t, withOption(t, url, option)).Connections(); limit != want {
			t.Errorf("%s: a limit of %d, want %d", option, limit, want)
		}
	}
	// A slow start may have opened one for probes.
	if n := testdb.Value[int](t, url, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'a'"); n < 1 || n > 2 {
		t.Errorf("%d connections are open", n)
	}
}

func TestIdleConnectionsAreClosedSoThatTheDatabaseCanPause(t *testing.T) {
	t.Parallel()
	url := testdb.URL(t)
	db := open(t, withOption(t, url, "pool_max_conn_idle_time=50ms"))
	for range 2 {
		testdb.Await(t, url, "SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'leasesvc'")
		must(t, commit(t.Context(), db))
	}
}
