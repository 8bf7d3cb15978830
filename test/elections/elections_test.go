package elections

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

// race has five candidates ask in the same instant, and returns the grants and
// the refusals.
func (s *site) race() (grants []leasesvc.Grant, refusals []*leasesvc.Error) {
	var mu sync.Mutex
	var candidates sync.WaitGroup
	start := make(chan struct{})
	for i := range 5 {
		candidates.Go(func() {
			<-start
			grant, err := s.clients[i%2].Acquire(s.ctx, name, leasesvc.Options{Holder: fmt.Sprint("node-", i)})
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				grants = append(grants, grant)
			} else if problem, ok := errors.AsType[*leasesvc.Error](err); ok && errors.Is(err, leasesvc.ErrHeld) {
				refusals = append(refusals, problem)
			} else {
				s.Error(err)
			}
		})
	}
	close(start)
	candidates.Wait()
	return grants, refusals
}

// G1, G2
func TestRaftEachRoundElectsExactlyOneLeaderWithAHigherEpoch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for round := int64(1); round <= 25; round++ {
		grants, _ := s.race()
		if len(grants) != 1 || grants[0].Epoch != round {
			t.Fatalf("round %d elected %+v", round, grants)
		}
		must(s.clients[round%2].Release(s.ctx, name, grants[0].Secret, leasesvc.Result{}))
	}
}

// G7
func TestKafkaTheFirstToAskIsControllerAndTheRestLearnWhoAndItsEpoch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	grants, refusals := s.race()
	if len(grants) != 1 {
		t.Fatalf("elected %+v", grants)
	}
	latecomers, more := s.race()
	if refusals = append(refusals, more...); len(latecomers) != 0 || len(refusals) != 9 {
		t.Fatalf("%d latecomers won, and %d were refused", len(latecomers), len(refusals))
	}
	for _, refusal := range refusals {
		if got := refusal.Lease; got.Holder != grants[0].Holder || got.Epoch != grants[0].Epoch {
			t.Errorf("a loser was told of %s with epoch %d, but %+v won", got.Holder, got.Epoch, grants[0])
		}
	}
}

func TestZooKeeperCandidatesLeadInOrderOfArrivalAndTheHerdSleeps(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	leader := s.campaign(s.clients[0], leasesvc.Options{Holder: "first"})
	next(s, leader.leads)
	var waiting []*node
	for i := range 6 {
		waiting = append(waiting, s.queue(s.clients[i%2], leasesvc.Options{Holder: fmt.Sprint("node-", i)}))
	}
	for i, successor := range waiting {
		leader.resign()
		leader = successor
		if term := next(s, leader.leads); term.Epoch() != int64(i+2) {
			t.Fatalf("candidate %d leads with %v", i, term)
		}
	}
	if woken := s.traffic.wokenInVain.Load(); woken > 0 {
		t.Errorf("the hand-overs woke %d candidates that did not lead", woken)
	}
}

// The simulation checks how soon, on its fake clock.
func TestZooKeeperDeadCandidatesArePassedOver(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	leader := s.campaign(s.clients[1], leasesvc.Options{Holder: "first"})
	next(s, leader.leads)
	doomed, proxy := s.behindProxy()
	for i := range 3 {
		s.queue(doomed, leasesvc.Options{Holder: fmt.Sprint("dead-", i)})
	}
	live := s.queue(s.clients[1], leasesvc.Options{Holder: "live"})

	proxy.Cut()
	// Until its server sees the connection close, a dead candidate can be granted
	// a term.
	s.awaitNoWaiters()
	leader.resign()
	if term := next(s, live.leads); term.Epoch() != 2 {
		t.Errorf("a dead candidate had a term before %v", term)
	}
}

func TestEtcdAnObserverFollowsTheLeaderAndItsValue(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// The observer knows only the server that will restart.
	observer := must(leasesvc.New(leasesvc.Config{URLs: []string{s.servers[0].URL}, RetryFor: time.Minute}))
	seen := make(chan string, 16)
	s.running.Go(func() {
		for lease, err := range observer.Observe(s.ctx, name) {
			seen <- fmt.Sprintf("%d %s %q %q %v", lease.Epoch, lease.State, lease.Holder, lease.Value, err)
		}
	})
	expect := func(want string) {
		t.Helper()
		if got := next(s, seen); got != want+" <nil>" {
			t.Fatalf("observed %s, want %s", got, want)
		}
	}

	a := s.campaign(s.clients[1], leasesvc.Options{Holder: "a", Value: "starting"})
	term := next(s, a.leads)
	expect(`1 held "a" "starting"`)
	publish := func(value string) {
		if err := term.Publish(s.ctx, value); err != nil {
			t.Fatal(err)
		}
	}
	publish("10.0.0.1")
	expect(`1 held "a" "10.0.0.1"`)

	s.servers[0].Kill()
	publish("10.0.0.2")
	s.servers[0].Restart()
	expect(`1 held "a" "10.0.0.2"`)

	a.resign()
	expect(`1 free "" ""`)

	// The observer sees this term expire, whether or not it was in time to see it begin.
	must(s.clients[1].Acquire(s.ctx, name, leasesvc.Options{Holder: "b", Value: "10.0.0.3", TTL: time.Second}))
	got := next(s, seen)
	if got == `2 held "b" "10.0.0.3" <nil>` {
		got = next(s, seen)
	}
	if got != `2 free "" "" <nil>` {
		t.Fatalf("observed %s, want the expiry", got)
	}
}

// G1, G6
func TestPatroniARevokedPrimaryHandsOverToTheBestStandbyOnlyOnceItHasStopped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	primary := s.campaign(s.clients[0], leasesvc.Options{Holder: "primary", TTL: time.Hour})
	old := next(s, primary.leads)
	best := s.standbys()

	revoked := must(s.clients[1].Revoke(s.ctx, name, old.Epoch(), leasesvc.RevokeOptions{Reason: "switchover"}))
	if err := old.Publish(s.ctx, "still here"); !errors.Is(err, leasesvc.ErrLost) {
		t.Fatalf("the revoked primary's renewal got %v", err)
	}
	next(s, primary.deposed)
	// While the old primary shuts down, not even a candidate who would go first is let in.
	if grant, err := s.clients[1].Acquire(s.ctx, name, leasesvc.Options{Priority: 100}); !errors.Is(err, leasesvc.ErrHeld) {
		t.Fatalf("while the primary was still stopping, a rival got %+v, %v", grant, err)
	}
	primary.resign()
	term := next(s, best.leads)
	if term.Epoch() != 2 || term.Previous().Outcome != "revoked" || !term.Lease().AcquiredAt.Before(revoked.ExpiresAt) {
		t.Errorf("%v began at %v after %+v, which would have expired at %v", term, term.Lease().AcquiredAt, term.Previous(), revoked.ExpiresAt)
	}
}

// G1, G6
func TestSentinelAnUnreachablePrimaryIsReplacedOnlyOnceItHasExpired(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	client, proxy := s.behindProxy()
	primary := s.campaign(client, leasesvc.Options{Holder: "primary", TTL: 12 * time.Second})
	old := next(s, primary.leads)
	best := s.standbys()

	proxy.BlackHole()
	defer proxy.Cut()
	revoked := must(s.clients[1].Revoke(s.ctx, name, old.Epoch(), leasesvc.RevokeOptions{}))
	term := next(s, best.leads)
	if len(primary.deposed) == 0 {
		t.Error("the standby leads, and the old primary has not been told to stop")
	}
	if term.Epoch() != 2 || term.Lease().AcquiredAt.Before(revoked.ExpiresAt) {
		t.Errorf("%v began at %v, but the old term lasted until %v", term, term.Lease().AcquiredAt, revoked.ExpiresAt)
	}
}

// standbys queues three, and returns the best, which is neither first nor last.
func (s *site) standbys() *node {
	s.queue(s.clients[0], leasesvc.Options{Holder: "far-behind", Priority: 10})
	best := s.queue(s.clients[1], leasesvc.Options{Holder: "caught-up", Priority: 90})
	s.queue(s.clients[0], leasesvc.Options{Holder: "behind", Priority: 50})
	return best
}

// It does not run in parallel: it would take the processors from the others.
func TestAHolderRenewsUndisturbedWhileAThousandCandidatesJoinAndLeave(t *testing.T) {
	const candidates = 1000
	s := newSite(t)
	// The holder has a process of its own. On a busy machine, the candidates leave this one no time to renew.
	holder := testbin.Start(t, "run", name, "--url", s.servers[0].URL, "--", "sleep", "200")
	must(s.clients[1].Watch(s.ctx, name, "", time.Minute)) // until it has the lease
	renewed := func() {
		before := must(s.clients[1].Get(s.ctx, name)).ExpiresAt
		s.until("the holder has renewed", func(l leasesvc.Lease) bool { return l.ExpiresAt.After(before) || !holder.Running() })
		if !holder.Running() {
			t.Fatal("the holder was deposed")
		}
	}

	stay, leave := context.WithCancel(s.ctx)
	defer leave()
	for i := range candidates {
		s.running.Go(func() {
			options := leasesvc.Options{Holder: fmt.Sprint("node-", i), OnError: func(error) {}}
			err := s.clients[i%2].Campaign(stay, name, options, func(context.Context, *leasesvc.Term) error {
				return errors.New("it was granted the lease")
			})
			if !errors.Is(err, context.Canceled) {
				t.Errorf("candidate %d: %v", i, err)
			}
		})
	}
	s.until("all have joined", func(l leasesvc.Lease) bool { return len(l.Candidates) == candidates })
	renewed()
	leave()
	s.until("all have left", func(l leasesvc.Lease) bool { return len(l.Candidates) == 0 })
	renewed()
	if _, err := s.clients[1].Check(s.ctx, name, 1); err != nil || !holder.Running() {
		t.Errorf("the server says %v, and the holder %q", err, holder.Logs())
	}
}

// G8
func TestAFrozenServersHolderAndCandidateCarryOnThroughTheOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	leader := s.campaign(s.clients[0], leasesvc.Options{Holder: "leader"})
	term := next(s, leader.leads)
	standby := s.queue(s.clients[0], leasesvc.Options{Holder: "standby"})

	s.servers[0].Freeze()
	defer s.servers[0].Thaw()
	_, renewed := term.Deadline()
	next(s, renewed)
	if err := term.Publish(s.ctx, "still leading"); err != nil {
		t.Fatal(err)
	}
	leader.resign()
	if successor := next(s, standby.leads); successor.Epoch() != 2 || successor.Previous().Outcome == "expired" {
		t.Errorf("%v began after %+v", successor, successor.Previous())
	}
}
