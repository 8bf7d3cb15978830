package store_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leasesvc/leasesvc/internal/server/store/health"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestAnotherRolesHeldSnapshotAndItsDeadRowsAreReported(t *testing.T) {
	t.Parallel()
	cluster := testdb.NewCluster(t)
	db := open(t, cluster.URL())
	report := func() health.Report {
		r, err := db.(health.Reporter).Health(t.Context())
		must(t, err)
		return r
	}
	service := lease.NewService(db, lease.Config{})
	defer service.Close()
	_, err := service.Acquire(t.Context(), rules.Acquire{Name: "a", Holder: "h", Secret: "s"})
	must(t, err)
	before := report()

	dump, err := pgx.Connect(t.Context(), cluster.AdminURL())
	must(t, err)
	defer dump.Close(t.Context())
	_, err = dump.Exec(t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	must(t, err)
	report()
	seenAt := time.Now()
	testdb.Exec(t, cluster.URL(), "DO $$ BEGIN FOR i IN 1..500 LOOP UPDATE leasesvc.leases SET version = version + 1; END LOOP; END $$")
	testdb.Await(t, cluster.URL(), "SELECT pg_stat_get_dead_tuples('leasesvc.leases'::regclass) >= 500")
	least := time.Since(seenAt)
	if r := report(); r.SnapshotAge < least || r.DeadRows < 500 || r.TableBytes <= before.TableBytes {
		t.Errorf("%+v, after %+v and a snapshot held for %v", r, before, least)
	}

	_, err = dump.Exec(t.Context(), "COMMIT")
	must(t, err)
	if r := report(); r.SnapshotAge != 0 {
		t.Errorf("%+v with no snapshot held", r)
	}
}
