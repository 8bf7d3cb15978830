package surroundings

import (
	"flag"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

var snapshotFor = flag.Duration("snapshot-for", 3*time.Minute, "make as many renewals under a held snapshot as holders would in this time")

// Postgres keeps every version of a row while a snapshot is open, as during a long pg_dump.
// This does not run in parallel: it would take the processors from the others.
func TestAHeldSnapshotCostsNoLeaseAndShowsInTheMetrics(t *testing.T) {
	db := testdb.NewCluster(t) // a snapshot would slow the tests that share a server
	s := newSite(t, db.URL())
	client, healthy := s.client(), s.hold(4)
	renewals := make([]leasesvc.Renewal, 1000)
	var callers sync.WaitGroup
	for first := range 20 {
		callers.Go(func() {
			for i := first; i < len(renewals); i += 20 {
				grant, err := client.Acquire(t.Context(), fmt.Sprint("lock-", i), leasesvc.Options{})
				if err != nil {
					t.Error(err)
					return
				}
				renewals[i] = leasesvc.Renewal{Name: grant.Name, Secret: grant.Secret}
			}
		})
	}
	callers.Wait()

	dump, err := pgx.Connect(t.Context(), db.URL())
	s.must(err)
	defer dump.Close(t.Context())
	_, err = dump.Exec(t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM leasesvc.leases")
	s.must(err)

	// The rounds follow each other at once. A holder at the default TTL renews every 5 s.
	var last time.Duration
	for range *snapshotFor / (5 * time.Second) {
		began := time.Now()
		for _, result := range client.RenewAll(t.Context(), renewals) {
			s.must(result.Err)
		}
		last = time.Since(began)
	}
	t.Logf("the last 1,000 renewals took %v", last)
	healthy.AwaitRenewals()

	for _, name := range []string{"leasesvc_oldest_snapshot_age_seconds", "leasesvc_table_dead_rows"} {
		atLeastOne := regexp.MustCompile(`(?m)^` + name + ` [1-9]`)
		s.eventually(name+" shows the snapshot", func() bool {
			_, metrics := s.send("GET", s.urls[0]+"/metrics")
			return atLeastOne.MatchString(metrics)
		})
	}
}
