package store_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

const lockEveryLease = "SELECT count(*) > 0 FROM (SELECT FROM leasesvc.leases FOR UPDATE NOWAIT) locked"

// Postgres runs a prepared statement before it has the five bytes that end the call.
func TestG8AWriteThatIsCutOffBeforeItsLastBytesHoldsNoLock(t *testing.T) {
	t.Parallel()
	for marker, value := range map[string]*string{`"old_version"`: new("swapped"), `"proof"`: nil} {
		direct := testdb.URL(t)
		url, proxy := viaProxy(t, withOption(t, direct, "sslmode=disable"))
		service := serve(t, url)
		_, err := service.Acquire(t.Context(), rules.Acquire{Name: "a", Holder: "h", Secret: "s"})
		must(t, err)

		sprung := proxy.BlackHoleAt(func(sent []byte) (int, bool) { return len(sent) - 5, bytes.Contains(sent, []byte(marker)) })
		go service.Renew(t.Context(), rules.Renew{Name: "a", Secret: "s", Value: value}) //nolint:errcheck // it is cut off
		<-sprung
		proxy.BlackHole()
		testdb.Await(t, direct, "SELECT version = 2 FROM leasesvc.leases")
		testdb.Await(t, direct, lockEveryLease)
		proxy.Cut()
	}
}

func TestG8RenewalsWhoseLongAnswerNobodyTakesHoldNoLock(t *testing.T) {
	t.Parallel()
	for route, through := range map[string]func(testing.TB, string) string{
		"direct": func(_ testing.TB, url string) string { return url }, "pooled": testdb.PgBouncer,
	} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			direct := testdb.URL(t)
			url, proxy := viaProxy(t, withOption(t, through(t, direct), "sslmode=disable"))
			db := open(t, url)
			// The answer is 50 MB, which is more than any buffer on its way.
			testdb.Exec(t, direct, `INSERT INTO leasesvc.leases (name, version, epoch, hidden, scheduled, written_at, expires_at, state, renewable_by, ttl)
				SELECT n, 1, 1, false, false, now(), now() + '1 hour', repeat('x', 400000)::bytea, '\x`+strings.Repeat("00", 16)+`', '1 hour'
				FROM generate_series(1, 100) n`)
			var renewals []rules.PlainRenewal
			for n := range 100 {
				renewals = append(renewals, rules.PlainRenewal{Name: fmt.Sprint(n + 1)})
			}

			sprung := proxy.BlackHoleAt(func(sent []byte) (int, bool) { return len(sent), bytes.Contains(sent, []byte(`"n":99`)) })
			go db.Renew(t.Context(), renewals) //nolint:errcheck // it is cut off
			<-sprung
			proxy.BlackHole()
			testdb.Await(t, direct, "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'ClientWrite'")
			if !testdb.Value[bool](t, direct, lockEveryLease+" WHERE (SELECT min(version) FROM leasesvc.leases) = 2") {
				t.Error("the renewals were not committed")
			}
			proxy.Cut()
		})
	}
}
