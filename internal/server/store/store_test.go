package store_test

import (
	"context"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/server/store"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/storetest"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func sqliteURL(t testing.TB) string {
	return "sqlite:" + filepath.Join(t.TempDir(), "new folder?#%", "leases.db")
}

// awkwardURL is a database whose defaults all differ from what the store needs.
func awkwardURL(t testing.TB) string {
	url := testdb.URL(t)
	name := testdb.Value[string](t, url, "SELECT quote_ident(current_database())")
	for _, setting := range []string{
		"default_transaction_isolation = serializable", "synchronous_commit = off", "standard_conforming_strings = off",
		"bytea_output = escape", "client_encoding = LATIN1", "timezone = 'LHST-10:30LHDT-11,M10.1.0,M4.1.0'", "datestyle = german",
		"search_path = ''", "client_min_messages = error", "extra_float_digits = -5", "plpgsql.extra_warnings = 'all'",
	} {
		testdb.Exec(t, url, "DO $$ BEGIN END $$", "ALTER DATABASE "+name+" SET "+setting)
	}
	return url
}

func eachStore(t *testing.T, test func(t *testing.T, url func(testing.TB) string)) {
	t.Parallel()
	for name, url := range map[string]func(testing.TB) string{
		"sqlite":    sqliteURL,
		"postgres":  testdb.URL,
		"awkward":   awkwardURL,
		"pgbouncer": func(t testing.TB) string { return testdb.PgBouncer(t, testdb.URL(t)) },
	} {
		t.Run(name, func(t *testing.T) { test(t, url) })
	}
}

func open(t testing.TB, url string) store.Store {
	t.Helper()
	db, err := store.Open(t.Context(), url, store.Options{Migrate: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

func TestEveryStoreConforms(t *testing.T) {
	eachStore(t, func(t *testing.T, url func(testing.TB) string) {
		storetest.Run(t, func(t *testing.T) lease.Store { return open(t, url(t)) })
	})
}

func TestKeysAreKeptAndRevoked(t *testing.T) {
	eachStore(t, func(t *testing.T, url func(testing.TB) string) {
		ctx, db := t.Context(), open(t, url(t))
		if all, err := db.Keys(ctx); err != nil || len(all) != 0 {
			t.Fatalf("a new database has keys %v, %v", all, err)
		}
		first, _, _ := keys.New(`o'ps\`, keys.Admin, []string{"a/", `b'"`})
		second, _, _ := keys.New(first.Name, keys.Read, nil)
		must(t, keys.Add(ctx, db, first))
		if err := keys.Add(ctx, db, second); err == nil || !strings.Contains(err.Error(), "exists") {
			t.Fatalf("a second key of the same name: %v", err)
		}
		for _, want := range []bool{true, false} {
			if revoked, err := db.RevokeKey(ctx, first.Name); err != nil || revoked != want {
				t.Fatalf("revoked = %v, %v; want %v", revoked, err, want)
			}
		}
		must(t, keys.Add(ctx, db, second))

		all, err := db.Keys(ctx)
		must(t, err)
		if len(all) != 2 || all[0].RevokedAt.IsZero() || all[1].CreatedAt.IsZero() {
			t.Fatalf("keys = %+v", all)
		}
		first.CreatedAt, first.RevokedAt, second.CreatedAt = all[0].CreatedAt, all[0].RevokedAt, all[1].CreatedAt
		if want := []keys.Key{first, second}; !reflect.DeepEqual(all, want) {
			t.Fatalf("keys = %+v, want %+v", all, want)
		}
	})
}

// unhurried lifts a scan's deadline, which SQLite can miss under the race detector.
type unhurried struct{ lease.Store }

func (u unhurried) Scan(ctx context.Context, scan lease.Scan) (lease.Page, error) {
	return u.Store.Scan(context.WithoutCancel(ctx), scan)
}

func TestAFilteredListStopsScanningAndSaysWhereToGoOn(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]string{"sqlite": sqliteURL(t), "postgres": testdb.URL(t)} {
		db := open(t, url)
		service := lease.NewService(unhurried{db}, lease.Config{})
		defer service.Close()
		_, err := service.Acquire(t.Context(), rules.Acquire{Name: "z", Holder: "h", Secret: "s"})
		must(t, err)
		rows := fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 100000 UNION ALL SELECT i + 1 FROM n WHERE i < 100000 + %d)
			INSERT INTO leases (name, version, epoch, hidden, holder, acquired_at, expires_at, written_at, state, attention_at, scheduled)
			SELECT 'n' || i, 1, 1, true, holder, acquired_at, expires_at, written_at, state, attention_at, scheduled FROM n, leases`, lease.ScanLimit)
		if name == "postgres" {
			testdb.Exec(t, url, "SET search_path = leasesvc", rows)
		} else {
			execSQLite(t, url, rows)
		}

		filter := lease.Filter{Prefixes: []string{""}, Limit: 10}
		page, err := service.List(t.Context(), filter)
		if want := fmt.Sprint("n", 100000+lease.ScanLimit-1); err != nil || len(page.Leases) != 0 || page.Next != want {
			t.Fatalf("%s: first page: %d leases, next %q, %v; want none, and %q", name, len(page.Leases), page.Next, err, want)
		}
		filter.After = page.Next
		if page, err = service.List(t.Context(), filter); err != nil || len(page.Leases) != 1 || page.Next != "" {
			t.Fatalf("%s: second page: %d leases, next %q, %v", name, len(page.Leases), page.Next, err)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
