package leasesvc

import (
	"container/heap"
	"context"
	"fmt"
	"sync"
	"time"
)

// keeper renews all the terms of one client, and stops the work of those that
// it could not renew in time. Its goroutine runs only while there are terms,
// and never waits for the network.
type keeper struct {
	client *Client

	mu     sync.Mutex
	terms  termHeap
	added  uint64
	stop   context.CancelFunc
	wakeUp chan struct{}
}

// renewalPlan is what the keeper knows about a term.
type renewalPlan struct {
	due   time.Time // when to send the next renewal
	early time.Time // from when it may join one that is leaving anyway
	wake  time.Time // the sooner of due and the time to stop the work
	order uint64    // breaks ties, so that a simulation can be replayed
	index int

	home       *endpoint // the server that last renewed it, until a renewal fails
	pending    *round    // the latest renewal, while unanswered
	unanswered int       // how many in a row were followed by another before they ended
	failures   int
	lastFault  error
}

// round is one request that renews one or more terms.
type round struct {
	endpoint *endpoint
	terms    []*Term
	sent     instant
}

func (r *round) sentTo(e *endpoint) bool { return r != nil && r.endpoint.index == e.index }

func (k *keeper) add(t *Term) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.terms) == 0 {
		var ctx context.Context
		ctx, k.stop = context.WithCancel(context.Background())
		k.wakeUp = make(chan struct{}, 1)
		go k.loop(ctx, k.wakeUp, k.client.now())
	}
	k.added++
	t.order = k.added
	heap.Push(&k.terms, t)
	now := k.client.now()
	t.planRenewal(now)
	k.replan(t, now)
}

// remove stops renewing a term, and returns its loss, if any.
func (k *keeper) remove(t *Term) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	t.checkAge(k.client.now())
	t.ended = true
	heap.Remove(&k.terms, t.index)
	if len(k.terms) == 0 {
		k.stop()
	}
	return t.lost
}

// planRenewal schedules the next regular renewal. The window for leaving early
// is wider than the jitter, so terms that have travelled together stay together.
func (t *Term) planRenewal(now instant) {
	every := renewAt(t.pacedTTL)
	last := now.mono.Add(-now.since(t.sent))
	t.due, t.early = last.Add(between(every*7/8, every)), last.Add(every*5/8)
}

// replan moves a term to its place in the heap.
func (k *keeper) replan(t *Term, now instant) {
	t.planWake(now)
	heap.Fix(&k.terms, t.index)
	if t.index == 0 {
		select {
		case k.wakeUp <- struct{}{}:
		default:
		}
	}
}

func (t *Term) planWake(now instant) {
	t.checkAge(now)
	t.wake = t.due
	if stop := t.stopAt(now); t.lost == nil && stop.Before(t.due) {
		t.wake = stop
	}
}

func (k *keeper) loop(ctx context.Context, wakeUp <-chan struct{}, planned instant) {
	timer := time.NewTimer(clockCheck)
	defer timer.Stop()
	for {
		k.mu.Lock()
		if ctx.Err() != nil {
			k.mu.Unlock()
			return
		}
		now := k.client.now()
		if ahead := now.wall.Sub(planned.wall) - now.mono.Sub(planned.mono); ahead.Abs() > clockJump {
			k.afterJump(now)
			planned = now
		}
		rounds := k.gather(now)
		timer.Reset(min(time.Until(k.terms[0].wake), clockCheck))
		k.mu.Unlock()

		for _, r := range rounds {
			go k.renew(ctx, r)
		}
		select {
		case <-ctx.Done():
		case <-wakeUp:
		case <-timer.C:
		}
	}
}

// afterJump brings every term up to date with a wall clock that has jumped.
func (k *keeper) afterJump(now instant) {
	for _, t := range k.terms {
		if t.pending == nil && t.failures == 0 && !t.over {
			t.planRenewal(now)
		}
		t.planWake(now)
		t.announce()
	}
	heap.Init(&k.terms)
}

// gather takes the renewals that are due, and fills their requests with those that soon will be.
func (k *keeper) gather(now instant) (rounds []*round) {
	// A request is answered with its slowest entry. So those that may have to wait
	// for the commit of another of their term's requests travel apart.
	type group struct {
		server int
		queued bool
	}
	withRoom := map[group]*round{}
	groupOf := func(t *Term, e *endpoint) group { return group{e.index, t.unanswered > 0 || len(t.saving) > 0} }
	for {
		t := k.terms[0]
		switch {
		case !t.due.After(now.mono), !t.early.After(now.mono) && withRoom[groupOf(t, k.client.servers.prefer(t.home))] != nil:
		case t.wake.After(now.mono):
			return rounds
		default: // it is time to stop the work, but not to renew
			t.planWake(now)
			heap.Fix(&k.terms, 0)
			continue
		}
		e := k.nextServer(t, now)
		t.due = now.mono.Add(renewalPace(t.pacedTTL).gap(t.unanswered))
		t.early = t.due
		if !t.over {
			g := groupOf(t, e)
			r := withRoom[g]
			if r == nil {
				r = &round{endpoint: e, sent: now}
				rounds, withRoom[g] = append(rounds, r), r
			}
			if r.terms, t.pending = append(r.terms, t), r; len(r.terms) == maxRenewals {
				delete(withRoom, g)
			}
		}
		t.planWake(now)
		heap.Fix(&k.terms, 0)
	}
}

// nextServer is where the term's next renewal goes. One that is still unanswered
// is left to finish, since it may yet be the first to succeed.
func (k *keeper) nextServer(t *Term, now instant) *endpoint {
	p := t.pending
	if p == nil {
		return k.client.servers.prefer(t.home)
	}
	t.renewalFailed(fmt.Errorf("%s: %w", p.endpoint.base, noAnswer(now.since(p.sent))))
	t.unanswered++
	return k.client.servers.overdue(p.endpoint, t.unanswered == 1)
}
