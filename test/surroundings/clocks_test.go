package surroundings

import (
	"net/http"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestAClockThatWasADayAheadLeavesNoLongTermAndNoSilentSkip(t *testing.T) {
	db := testdb.NewAdjustableCluster(t)
	s := newSite(t, db.URL())
	t.Parallel()
	client, jobs := s.client(), s.newLedger()
	runJob := func() (said string) { return jobs.run("report", "--schedule", "@hourly").WantExit(0) }

	db.SetClockOffset(24 * time.Hour)
	s.occupy("lock")()
	runJob()
	db.SetClockOffset(0)

	grant, err := client.Acquire(t.Context(), "lock", leasesvc.Options{})
	s.must(err)
	if left := time.Until(grant.ExpiresAt); left > 30*time.Second {
		t.Errorf("a term of 30 s has %v left", left)
	}

	skipped := jobs.run("report", "--schedule", "@hourly")
	if skipped.Wait(); !strings.Contains(skipped.Logs(), "recover") || len(jobs.entries()) != 1 {
		t.Errorf("run said %q, and these jobs ran: %q", skipped.Logs(), jobs.entries())
	}
	page, err := client.List(t.Context(), leasesvc.ListOptions{Attention: true})
	// The lock's last success is dated in the future too.
	if err != nil || len(page.Leases) != 2 || page.Leases[0].Trouble != leasesvc.TroubleFuture || page.Leases[1].Trouble != leasesvc.TroubleFuture {
		t.Errorf("these need attention: %+v, %v", page.Leases, err)
	}
	if logs := s.servers[0].Logs() + s.servers[1].Logs(); !strings.Contains(logs, "future") {
		t.Error("no server logged the tick that is dated in the future")
	}

	s.onDatabase("recover", "--failover-grace", "0")
	runJob()
	lease, err := client.Get(t.Context(), "report")
	if err != nil || len(jobs.entries()) != 2 || lease.Trouble != "" || lease.LastSuccessAt.After(time.Now()) {
		t.Errorf("after recover these jobs have run: %q, and the lease is %+v, %v", jobs.entries(), lease, err)
	}
}

func TestAClockThatStepsBackDoesNotKeepAFreeLeaseForADepartedCandidate(t *testing.T) {
	db := testdb.NewAdjustableCluster(t)
	s := newSite(t, db.URL())
	t.Parallel()
	release := s.occupy("job")
	// A candidate that proposed its secret keeps its place for a moment after its wait.
	if status, body := s.send("POST", s.urls[0]+"/leases/job/acquire?wait=1&secret=a-candidate-that-departs"); status != http.StatusConflict {
		t.Fatalf("got %d %s", status, body)
	}
	testdb.Await(t, db.URL(), "SELECT bool_and(lingers) IS NOT FALSE FROM leasesvc.candidates")
	// The step is long so that the outcome does not depend on the speed of this machine.
	db.SetClockOffset(-10 * time.Minute)
	release()
	began := time.Now()
	if _, err := s.client().Acquire(t.Context(), "job", leasesvc.Options{Wait: 30 * time.Second}); err != nil {
		t.Fatal(err)
	}
	t.Logf("the free lease was granted after %v", time.Since(began))
}
