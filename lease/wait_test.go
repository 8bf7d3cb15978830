package lease_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// within checks that a result comes between two times from now.
func within(t *testing.T, result <-chan lease.Result, earliest, latest time.Duration) lease.Result {
	t.Helper()
	from := time.Now()
	r := <-result
	if took := time.Since(from); took < earliest || took > latest {
		t.Fatalf("answered after %v (%v), want %v to %v", took, r.Err, earliest, latest)
	}
	return r
}

func TestCandidatesLeadByPriorityThenArrivalAcrossServers(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		one.take("job", "holder")
		vip := ask("job", "vip", time.Minute)
		vip.Priority = 1
		results := map[string]<-chan lease.Result{}
		for i, a := range []rules.Acquire{ask("job", "a", time.Minute), ask("job", "b", time.Minute), vip, ask("job", "c", time.Minute)} {
			results[a.Holder] = []server{two, one}[i%2].stand(t.Context(), a)
		}
		time.Sleep(10 * time.Second)
		same(t, "queue", one.line("job"), "[vip a b c]")
		same(t, "swaps while they waited", one.swaps.Load()+two.swaps.Load(), 1)

		last := "holder"
		for _, next := range []string{"vip", "a", "b", "c"} {
			expect(t, one.give("job", last), "ok")
			_, err := one.Acquire(t.Context(), ask("job", "stranger", 0))
			expect(t, err, "held")
			expect(t, within(t, results[next], 0, 100*time.Millisecond).Err, "ok")
			last = next
		}
		same(t, "queue", one.line("job"), "[]")
	})
}

func TestAWaiterIsGrantedAtTheVeryEndOfAnExpiryAndItsDelay(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		a := ask("job", "a", 0)
		a.TTL, a.LockDelay = 2030*time.Millisecond, 1010*time.Millisecond
		one.stand(t.Context(), a)
		expect(t, within(t, two.stand(t.Context(), ask("job", "b", time.Minute)), 3040*time.Millisecond, 3040*time.Millisecond).Err, "ok")
	})
}

func TestAPlaceOutlastsItsRequestOnlyWithAProposedSecret(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		one.take("job", "holder")
		anonymous := ask("job", "anonymous", time.Second)
		anonymous.Proposed = false
		results := []<-chan lease.Result{one.stand(t.Context(), anonymous), one.stand(t.Context(), ask("job", "a", time.Second))}
		two.stand(t.Context(), ask("job", "b", time.Minute))
		for _, r := range results {
			expect(t, (<-r).Err, "held")
		}
		time.Sleep(2800 * time.Millisecond)
		again := two.stand(t.Context(), ask("job", "a", 5*time.Second))
		time.Sleep(4 * time.Second)
		same(t, "queue", one.line("job"), "[a b]")

		<-again
		for range 2 {
			expect(t, one.give("job", "a"), "ok")
			same(t, "queue after withdrawing", one.line("job"), "[b]")
		}
		expect(t, one.give("job", "stranger"), "lost")
	})
}

func TestAWithdrawnCandidateWhoseRequestIsStillOpenWinsNothing(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		one.take("job", "holder")
		ghost := one.stand(t.Context(), ask("job", "ghost", time.Minute))
		expect(t, two.give("job", "ghost"), "ok")
		expect(t, one.give("job", "holder"), "ok")
		expect(t, (<-ghost).Err, lease.ErrUnplaced.Error())
		same(t, "epoch", two.take("job", "next").Epoch, 2)
	})
}

func TestAWithdrawnCandidateStaysOutWhenItsServerRestatesItsQueue(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		one.take("job", "holder")
		one.stand(t.Context(), ask("job", "ghost", time.Minute))
		one.stand(t.Context(), ask("job", "ghost", 5*time.Second)) // its end restates the place
		expect(t, two.give("job", "ghost"), "ok")
		time.Sleep(15 * time.Second)
		one.syncsFail.Store(true)
		time.Sleep(1500 * time.Millisecond)
		one.syncsFail.Store(false)
		time.Sleep(2 * time.Second)
		same(t, "queue", two.line("job"), "[]")
	})
}

func TestDeadCandidatesDelayTheNextByThreeSecondsInAll(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		one.take("job", "holder")
		for i := range 5 {
			// They die one after another, each behind the place of the last.
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*700*time.Millisecond+time.Millisecond)
			defer cancel()
			one.stand(ctx, ask("job", fmt.Sprint(i), time.Minute))
		}
		live := two.stand(t.Context(), ask("job", "live", time.Minute))
		time.Sleep(2 * time.Millisecond)
		expect(t, one.give("job", "holder"), "ok")
		expect(t, within(t, live, 0, 3*time.Second).Err, "ok")
	})
}

func TestACallerThatRetriesWithNewSecretsIsNotBlockedByItself(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.take("job", "holder")
		<-one.stand(t.Context(), ask("job", "first", time.Second))
		expect(t, one.give("job", "holder"), "ok")
		for i := range 3 {
			if r := <-one.stand(t.Context(), ask("job", fmt.Sprint(i), time.Second)); r.Err == nil {
				return
			}
		}
		t.Fatal("the free lease was still reserved after 3 s")
	})
}

func TestG8ACutOffServerSendsItsWaitersAwayAndBlocksNobody(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		two.take("job", "holder")
		orphan, live := one.stand(t.Context(), ask("job", "orphan", time.Minute)), two.stand(t.Context(), ask("job", "live", time.Minute))
		one.down.Store(true)
		expect(t, two.give("job", "holder"), "ok")
		expect(t, within(t, live, time.Second, 3*time.Second).Err, "ok")
		expect(t, (<-orphan).Err, lease.ErrUnavailable.Error())

		// The leave that was lost must not come back to life with the server.
		one.down.Store(false)
		one.stand(t.Context(), ask("job", "new", time.Minute))
		time.Sleep(3 * time.Second)
		same(t, "queue", two.line("job"), "[new]")
	})
}

func TestDrainingAnswersWaitersWhoKeepTheirPlaceElsewhere(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		st := one.take("job", "holder")
		a := one.stand(t.Context(), ask("job", "a", time.Minute))
		watch := start(func() (rules.Status, error) { return one.Watch(t.Context(), "job", st.Cursor(), time.Minute) })
		two.stand(t.Context(), ask("job", "b", time.Minute))
		one.Drain()
		for _, err := range []error{within(t, a, 0, 0).Err, within(t, watch, 0, 0).Err, one.Ready(t.Context())} {
			expect(t, err, lease.ErrStopping.Error())
		}
		expect(t, one.keep("job", "holder"), "ok")
		time.Sleep(time.Second)
		two.stand(t.Context(), ask("job", "a", time.Minute))
		time.Sleep(5 * time.Second)
		same(t, "queue", two.line("job"), "[a b]")
	})
}

func TestG5AWaiterKeepsItsTickAndLeavesWhenItSucceeds(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		everyMinute, _ := schedule.Parse("* * * * *", "")
		host := func(who string) rules.Acquire {
			a := ask("job", who, time.Minute)
			a.Schedule, a.Attempts, a.TTL = everyMinute, 3, 45*time.Second
			return a
		}
		first := (<-one.stand(t.Context(), host("a"))).Status
		b, c := two.stand(t.Context(), host("b")), one.stand(t.Context(), host("c"))
		second := within(t, b, 45*time.Second, 45*time.Second).Status
		same(t, "the tick taken over", fmt.Sprint(second.Term.Tick, second.Term.Attempt), fmt.Sprint(first.Term.Tick, 2))
		expect(t, two.give("job", "b"), "ok")
		expect(t, within(t, c, 0, 100*time.Millisecond).Err, "tick_taken")
		same(t, "queue", one.line("job"), "[]")
	})
}

func TestAWatchEndsOnAChangeAndNotOnARenewal(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		cursor := ""
		watch := func(wait time.Duration) <-chan lease.Result {
			return start(func() (rules.Status, error) { return two.Watch(t.Context(), "job", cursor, wait) })
		}
		expect(t, within(t, watch(time.Second), time.Second, time.Second).Err, "not_found")

		w := watch(time.Minute)
		one.take("job", "a")
		cursor = within(t, w, 0, 100*time.Millisecond).Status.Cursor()

		w = watch(5 * time.Second)
		expect(t, one.keep("job", "a"), "ok")
		same(t, "cursor", within(t, w, 5*time.Second, 5*time.Second).Status.Cursor(), cursor)

		w = watch(time.Minute)
		renewed, _ := one.Renew(t.Context(), rules.Renew{Name: "job", Secret: "a", Value: new("address")})
		seen := within(t, w, 0, 100*time.Millisecond).Status
		same(t, "value", seen.Term.Value, "address")

		cursor = seen.Cursor()
		left := time.Until(renewed.ExpiresAt)
		same(t, "state", within(t, watch(time.Minute), left, left).Status.State(), rules.StateFree)
	})
}

func TestWaitersAndCandidatesAreBounded(t *testing.T) {
	twoServers(t, lease.Config{MaxWaiters: rules.MaxCandidates}, func(t *testing.T, one, two server) {
		one.take("job", "holder")
		for i := range rules.MaxCandidates {
			go func() { _, _ = one.Acquire(t.Context(), ask("job", fmt.Sprint(i), time.Minute)) }()
		}
		synctest.Wait()
		same(t, "waiters", one.Waiters(), rules.MaxCandidates)
		expect(t, within(t, one.stand(t.Context(), ask("job", "x", time.Minute)), 0, 0).Err, lease.ErrOverloaded.Error())
		expect(t, within(t, two.stand(t.Context(), ask("job", "x", time.Minute)), 0, 0).Err, "queue_full")
		expect(t, within(t, one.stand(t.Context(), ask("job", "holder", time.Minute)), 0, 0).Err, "ok")
	})
}

func TestAnIdleServiceAsksTheDatabaseNothing(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.take("job", "holder")
		<-one.stand(t.Context(), ask("job", "a", time.Second))
		// A daemon reports once, and falls silent.
		_, _, err := one.Report(t.Context(), rules.Host{Name: "web", Instance: "1", State: rules.HostRunning, Version: "1"}, rules.Crontab{Group: "shop"})
		expect(t, err, "ok")
		one.trips()
		time.Sleep(time.Hour)
		same(t, "trips", one.trips(), [3]int32{})
	})
}

func TestAReleaseAndTheNextGrantOnOneServerShareOneWrite(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.take("job", "a")
		next := one.stand(t.Context(), ask("job", "b", time.Minute))
		one.trips()
		expect(t, one.give("job", "a"), "ok")
		same(t, "epoch", (<-next).Status.Epoch, 2)
		same(t, "trips", one.trips(), [3]int32{1, 1, 0})
	})
}

func TestWhatSharesARoundWithAGrantDoesNotFindTheWinnerInTheQueue(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.take("job", "a")
		one.stand(t.Context(), ask("job", "b", time.Minute))
		one.stand(t.Context(), ask("job", "c", time.Minute))
		thaw := one.freeze()
		one.stand(t.Context(), ask("other", "a", 0))
		start(func() (rules.Status, error) { return rules.Status{}, one.give("job", "a") })
		read := start(func() (rules.Status, error) { return one.Get(t.Context(), "job") })
		toItself := start(func() (rules.Status, error) {
			return one.Revoke(t.Context(), rules.Revoke{Name: "job", Epoch: 2, To: "b"})
		})
		thaw()
		if st := (<-read).Status; st.Holder != "b" || len(st.Queue) != 1 || st.Queue[0].Holder != "c" {
			t.Errorf("%s holds the lease, and the queue is %+v", st.Holder, st.Queue)
		}
		expect(t, (<-toItself).Err, "conflict")
	})
}

func TestAReleaseIsMadeThoughTheCandidateThatTakesItMayNotTry(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.take("job", "a")
		var keyFault error
		next := one.stand(lease.WithWaitHook(t.Context(), func() error { return keyFault }), ask("job", "b", time.Minute))
		keyFault = errDown
		expect(t, one.give("job", "a"), "ok")
		expect(t, (<-next).Err, errDown.Error())
		synctest.Wait() // for it to leave the queue
		same(t, "epoch", one.take("job", "c").Epoch, 2)
	})
}
