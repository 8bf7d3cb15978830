package surroundings

import (
	"net/url"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/readme"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

func TestAWaitOutlastsPostgresBeingStoppedFor20s(t *testing.T) {
	db := testdb.NewCluster(t)
	s := newSite(t, db.URL())
	t.Parallel()
	jobs := s.newLedger()
	db.Stop()
	run := jobs.run("nightly", "--schedule", "@daily", "--wait", "2m")
	time.Sleep(20 * time.Second)
	db.Start()
	run.WantExit(0)
	if terms := s.history("nightly"); len(jobs.entries()) != 1 || terms[len(terms)-1].Tick.IsZero() {
		t.Errorf("these jobs ran: %q, and the history is %+v", jobs.entries(), terms)
	}
}

func TestTheReadmesStepsWorkOnAFarPooledDatabaseThatSleepsFor15s(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"before the server starts", "under an idle server"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			database, err := url.Parse(testdb.PgBouncer(t, testdb.URL(t)))
			if err != nil {
				t.Fatal(err)
			}
			link := testproxy.New(t, database.Host)
			link.SetDelay(40 * time.Millisecond) // each way
			database.Host = link.Addr()
			// A database that goes to sleep closes its connections, and keeps new ones waiting while it wakes.
			sleep := func() {
				link.Cut()
				link.BlackHole()
				time.AfterFunc(15*time.Second, link.Heal)
			}

			if when == "before the server starts" {
				sleep()
			}
			server := testbin.Serve(t, database.String())
			if when == "under an idle server" {
				sleep()
			}
			readme.FollowSteps(t, server.URL)
		})
	}
}
