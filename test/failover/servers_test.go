package failover

import (
	"bytes"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// G1, G2 and G8.
func TestFiftyCallersOnTwoServersElectOneAndEpochsOutliveBothServers(t *testing.T) {
	t.Parallel()
	database := testdb.URL(t)
	servers := []*testbin.Server{testbin.Serve(t, database), testbin.Serve(t, database)}

	for epoch := int64(1); epoch <= 3; epoch++ {
		replies := make([]reply, 50)
		var callers sync.WaitGroup
		for i := range replies {
			callers.Go(func() {
				path := fmt.Sprintf("job/acquire?ttl=1h&holder=%d&secret=%s-%d-%[1]d", i, secret, epoch)
				replies[i] = post(servers[i%2], path)
				for try := 0; replies[i].Status == 503 && try < 10; try++ { // only on a very busy machine
					replies[i] = post(servers[i%2], path)
				}
			})
		}
		callers.Wait()

		var winners []reply
		for _, r := range replies {
			if r.Status == 200 {
				winners = append(winners, r.wantEpoch(t, epoch))
			}
		}
		if len(winners) != 1 {
			t.Fatalf("%d callers were granted the lease: %+v", len(winners), winners)
		}
		for _, r := range replies {
			if r.Status != 200 && (r.Status != 409 || r.Lease == nil || r.Lease.Holder != winners[0].Holder) {
				t.Fatalf("got %+v, want a 409 that names holder %s", r, winners[0].Holder)
			}
		}

		servers[0].Stop()
		servers[1].Kill()
		servers[0].Restart()
		servers[1].Restart()
		settled(t, servers[0], "job/renew?secret="+winners[0].Secret).wantEpoch(t, epoch)
		settled(t, servers[1], "job/release?secret="+winners[0].Secret).want(t, 200)
	}
}

func TestARowLockedByHandStallsOnlyItsOwnLease(t *testing.T) {
	t.Parallel()
	database := testdb.URL(t)
	s := testbin.Serve(t, database)
	for _, name := range []string{"locked", "other"} {
		settled(t, s, name+"/acquire?ttl=1h&secret="+secret).wantEpoch(t, 1)
	}
	psql, err := pgx.Connect(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	defer psql.Close(t.Context())
	if _, err := psql.Exec(t.Context(), "BEGIN; SELECT FROM leasesvc.leases WHERE name = 'locked' FOR UPDATE"); err != nil {
		t.Fatal(err)
	}

	stalled := make(chan reply, 1)
	go func() { stalled <- post(s, "locked/renew?secret="+secret) }()
	renewals := 0
	for ; len(stalled) == 0; renewals++ {
		post(s, "other/renew?secret="+secret).wantEpoch(t, 1)
	}
	(<-stalled).wantUnavailable(t)
	// Had they queued behind the locked row, one or two would have got through.
	if renewals < 5 {
		t.Errorf("only %d other renewals went through meanwhile", renewals)
	}

	if _, err := psql.Exec(t.Context(), "ROLLBACK"); err != nil {
		t.Fatal(err)
	}
	settled(t, s, "locked/renew?secret="+secret).wantEpoch(t, 1)
}

// G1 and G8: a renewal is decided, and its write reaches the database only after the term has ended.
func TestAStalledSwapHoldsNoLockAndBringsNoEndedTermBack(t *testing.T) {
	t.Parallel()
	for _, stall := range []string{"frozen before its swap", "swap half sent"} {
		for _, ending := range []string{"released", "expired"} {
			t.Run(stall+", term "+ending, func(t *testing.T) {
				t.Parallel()
				database := testdb.URL(t)
				link, throughLink := proxied(t, database)
				stalled, healthy := testbin.Serve(t, throughLink), testbin.Serve(t, database)
				ttl := map[string]string{"released": "1h", "expired": "2s"}[ending]
				grant := settled(t, healthy, "job/acquire?ttl="+ttl+"&secret="+secret).wantEpoch(t, 1)
				if ending == "expired" {
					// A stall this short is not refused for its length alone.
					time.Sleep(time.Until(grant.AcquiredAt.Add(1600 * time.Millisecond)))
				}

				swapSent := link.BlackHoleAt(func(sent []byte) (pass int, hit bool) {
					if stall == "swap half sent" {
						pass = len(sent) / 2
					}
					return pass, bytes.Contains(sent, []byte(`"old_version"`))
				})
				renewal := make(chan reply, 1)
				go func() { renewal <- post(stalled, "job/renew?value=new&ttl=2h&secret="+secret) }()
				select {
				case <-swapSent:
				case r := <-renewal:
					if ending == "expired" && r.Status == 410 {
						return // on a busy machine the term can end first, and then there is nothing to stall
					}
					t.Fatalf("the renewal ended before its swap was seen: %+v", r)
				}
				stalled.Freeze()
				testdb.Exec(t, database, "SELECT FROM leasesvc.leases FOR UPDATE NOWAIT")

				if ending == "released" {
					settled(t, healthy, "job/release?secret="+secret).want(t, 200)
				} else {
					// A plain read writes nothing, so the row is still as the stalled server saw it.
					eventually(t, "the term expires", func() bool { return get(healthy, "/leases/job").State == "free" })
				}
				link.Heal()
				stalled.Thaw()
				if r := <-renewal; r.Status != 410 && r.Status != 503 {
					t.Errorf("the late renewal got %+v", r)
				}
				settled(t, stalled, "job/renew?secret="+secret).want(t, 410)
				settled(t, healthy, "job/acquire?secret=other-"+secret).wantEpoch(t, 2)
			})
		}
	}
}
