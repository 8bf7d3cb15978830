package lease_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

func TestWhileCommitsAreSlowEachRequestWaitsForAboutOne(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		const commit = 6 * time.Second
		one.commitTime = commit
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				from := time.Now()
				_, err := one.Acquire(t.Context(), ask(fmt.Sprint(i), "a", 0))
				if took := time.Since(from); err != nil || took > commit+2*time.Second {
					t.Errorf("acquire %d took %v: %v", i, took, err)
				}
			})
			time.Sleep(100 * time.Millisecond)
		}
		from := time.Now()
		expect(t, one.Ready(t.Context()), "ok")
		same(t, "the time to learn that the server is ready", time.Since(from), 0)
		callers.Wait()
	})
}

func TestWhileCommitsAreSlowThereIsMoreTimeToConfirm(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.commitTime = 3 * time.Second
		one.take("job", "a")
		a := ask("other", "a", 0)
		a.ConfirmWithin = time.Second
		_, err := one.Acquire(t.Context(), a)
		expect(t, err, "ok")
		expect(t, one.keep("other", "a"), "ok")
	})
}

func TestWhileCommitsAreSlowACandidateThatAsksAgainKeepsItsPlace(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		one.commitTime = 6 * time.Second
		one.take("job", "a")
		first := one.stand(t.Context(), ask("job", "b", time.Second))
		two.stand(t.Context(), ask("job", "c", time.Minute))
		// Both its last try and its next request find the lease being written.
		start(func() (rules.Status, error) { return rules.Status{}, one.keep("job", "a") })
		expect(t, (<-first).Err, "held")
		start(func() (rules.Status, error) { return rules.Status{}, one.keep("job", "a") })
		one.stand(t.Context(), ask("job", "b", time.Minute))
		time.Sleep(2 * one.commitTime)
		same(t, "the queue", two.line("job"), "[b c]")
	})
}

// From within, being frozen during a write looks like a slow commit.
func TestG8ADepartedCandidateLingersNoLongerOnAServerThatWasFrozen(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		two.take("job", "a")
		one.commitTime = 9 * time.Second
		one.stand(t.Context(), ask("x", "a", 0))
		<-one.stand(t.Context(), ask("y", "a", 0))
		_, err := one.Acquire(t.Context(), ask("job", "b", time.Second))
		expect(t, err, "held")
		same(t, "the queue", two.line("job"), "[b]")
		time.Sleep(rules.Linger)
		same(t, "the queue after lingering", two.line("job"), "[]")
	})
}

func TestARowThatStaysLockedIsAnsweredWithinThreeSeconds(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.take("locked", "a")
		one.locked = "locked"
		from := time.Now()
		expect(t, one.keep("locked", "a"), lease.ErrUnavailable.Error())
		same(t, "answered within 3 s", time.Since(from) < 3*time.Second, true)
	})
}

// panicky is a store with a fault of the kind that only a bug makes.
type panicky struct{ lease.Store }

func (p panicky) Read(ctx context.Context, names []string) (rules.Snapshot, error) {
	if strings.Contains(fmt.Sprint(names), "bug") {
		panic("a bug")
	}
	return p.Store.Read(ctx, names)
}

func (panicky) SyncQueue(context.Context, rules.QueueSync) (rules.QueueSynced, error) { panic("a bug") }
func (panicky) Listen(context.Context, func(string))                                  { panic("a bug") }

func TestAPanicFailsItsRequestsAndNotTheProgram(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, _, two server) {
		one := server{lease.NewService(panicky{two.link}, lease.Config{}), two.link, t}
		defer one.Close()
		for range 20 { // more than there are rounds to use up
			_, err := one.Acquire(t.Context(), ask("bug", "a", 0))
			expect(t, err, lease.ErrUnavailable.Error())
		}
		one.take("job", "a")
		_, err := one.Acquire(t.Context(), ask("job", "b", time.Second))
		expect(t, err, lease.ErrUnavailable.Error())
		expect(t, one.keep("job", "a"), "ok")
	})
}

func TestARenewalDoesNotWaitForACommitThatItsLeaseHasNoPartIn(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.take("job", "a")
		one.commitTime = 6 * time.Second
		one.stand(t.Context(), ask("first", "a", 0))
		rival := one.stand(t.Context(), ask("job", "rival", 0))
		one.stand(t.Context(), ask("other", "a", 0)) // in the rival's round
		expect(t, (<-rival).Err, "held")
		from := time.Now()
		expect(t, one.keep("job", "a"), "ok")
		same(t, "answered after one commit", time.Since(from) < 7*time.Second, true)
	})
}

func TestWithSlowCommitsOnOneConnectionPlainRenewalsStarveNoSwap(t *testing.T) {
	twoServers(t, lease.Config{Connections: 1}, func(t *testing.T, one, _ server) {
		one.commitTime, one.connections = 1500*time.Millisecond, make(chan struct{}, 1)
		ctx, stop := context.WithCancel(t.Context())
		var renewers sync.WaitGroup
		defer renewers.Wait()
		defer stop()
		for i := range 5 {
			name := fmt.Sprint(i)
			one.take(name, "a")
			renewers.Go(func() {
				for ctx.Err() == nil {
					_ = one.keep(name, "a")
				}
			})
		}
		for i := range 5 {
			from := time.Now()
			one.take(fmt.Sprint("new-", i), "a")
			same(t, "granted within a few commits", time.Since(from) < 5*one.commitTime, true)
		}
	})
}
