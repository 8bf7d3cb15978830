package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

func (s *subject) join(holder string, priority int) rules.Join {
	return rules.Join{Name: s.prefix + "q", Candidate: rules.Candidate{Proof: proof(holder), Holder: holder, Priority: priority}, For: time.Minute}
}

func (s *subject) leave(holder string, linger time.Duration) rules.Leave {
	return rules.Leave{Name: s.prefix + "q", Proof: proof(holder), Linger: linger}
}

func (s *subject) sync(server string, beat int64, q rules.QueueSync) rules.QueueSynced {
	s.Helper()
	q.Server, q.Beat = s.prefix+server, beat
	synced, err := s.store.SyncQueue(s.Context(), q)
	s.must(err)
	return synced
}

// queue returns the holders in line, and checks that Read agrees on the first.
func (s *subject) queue() string {
	s.Helper()
	row, _ := s.read("q")
	queues, err := s.store.Queues(s.Context(), []string{s.prefix + "none", s.prefix + "q"})
	s.must(err)
	equal(s, "another lease's queue", len(queues[0]), 0)
	queue := queues[1]
	var holders []string
	for _, c := range queue {
		holders = append(holders, c.Holder)
	}
	if len(queue) > 0 && row.Head == nil {
		s.Fatalf("the queue %v has no head", holders)
	}
	return strings.Join(holders, " ")
}

func (s *subject) await(what string, done func() bool) {
	s.Helper()
	for limit := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			s.Fatalf("never happened: %s", what)
		}
	}
}

func queueIsOrdered(s *subject) {
	s.sync("1", 1, rules.QueueSync{Joins: []rules.Join{s.join("z", 0), s.join("y", 0), s.join("low", -1)}})
	s.sync("2", 1, rules.QueueSync{Joins: []rules.Join{s.join("x", 0), s.join("high", 5)}})
	equal(s, "queue", s.queue(), "high z y x low")
	row, _ := s.read("q")
	equal(s, "head", fmt.Sprint(row.Head.Proof, row.Head.Priority), fmt.Sprint(proof("high"), 5))

	s.sync("1", 2, rules.QueueSync{Leaves: []rules.Leave{s.leave("z", 0), s.leave("y", rules.Linger), s.leave("x", 0)}})
	equal(s, "after leaving", s.queue(), "high y x low")
	for holder, want := range map[string]bool{"y": true, "stranger": false} {
		for range 2 {
			known, err := s.store.Withdraw(s.Context(), s.prefix+"q", proof(holder))
			s.must(err)
			equal(s, "withdrawing "+holder, known, want)
		}
	}
	s.sync("1", 3, rules.QueueSync{Leaves: []rules.Leave{s.leave("y", rules.Linger)}})
	equal(s, "after withdrawing", s.queue(), "high x low")
	restated := []rules.Join{s.join("y", 0), s.join("low", -1)}
	restated[0].Restated, restated[1].Restated = true, true
	s.sync("1", 4, rules.QueueSync{Reset: true, Joins: restated})
	equal(s, "after a reset", s.queue(), "high x low")
	s.sync("1", 5, rules.QueueSync{Joins: []rules.Join{s.join("y", 0)}})
	equal(s, "after coming back", s.queue(), "high x y low")
}

func claimsRespectTheQueue(s *subject) {
	s.sync("1", 1, rules.QueueSync{Joins: []rules.Join{s.join("first", 1), s.join("second", 1)}})
	claim := func(holder string, priority int, version int64) bool {
		w := s.grant("q", holder, version)
		w.Claim.Priority = priority
		return s.lands(w)
	}
	equal(s, "an equal stranger, on a new name", claim("stranger", 1, 0), false)
	equal(s, "a higher stranger", claim("stranger", 2, 0), true)
	equal(s, "the second", claim("second", 1, 1), false)
	equal(s, "the first, on an old version", claim("first", 1, 0), false)
	equal(s, "queue", s.queue(), "first second")
	equal(s, "the first", claim("first", 1, 1), true)
	equal(s, "queue after the grant", s.queue(), "second")

	_, err := s.store.Withdraw(s.Context(), s.prefix+"q", proof("second"))
	s.must(err)
	w := s.grant("q", "second", 2)
	w.Claim.Queued = true
	equal(s, "a withdrawn candidate", s.lands(w), false)
	w = s.grant("no queue", "second", 0)
	w.Claim.Queued = true
	equal(s, "a candidate of which no trace is left", s.lands(w), false)
}

func placesMove(s *subject) {
	s.sync("1", 1, rules.QueueSync{Joins: []rules.Join{s.join("a", 0), s.join("b", 0)}})
	s.sync("2", 1, rules.QueueSync{Joins: []rules.Join{s.join("a", 0)}})
	equal(s, "on both servers", s.queue(), "a b")
	s.sync("1", 2, rules.QueueSync{Leaves: []rules.Leave{s.leave("a", 0)}})
	equal(s, "after the first server let go", s.queue(), "a b")
	s.sync("1", 3, rules.QueueSync{Reset: true, Joins: []rules.Join{s.join("c", 0), s.join("b", 0)}})
	equal(s, "after a reset", s.queue(), "a b c")
}

func lateSyncsAreIgnored(s *subject) {
	equal(s, "first beat", s.sync("1", 2, rules.QueueSync{Joins: []rules.Join{s.join("a", 0)}}).LastBeat, 0)
	for _, beat := range []int64{1, 2} {
		equal(s, "last beat", s.sync("1", beat, rules.QueueSync{Joins: []rules.Join{s.join("ghost", 0)}}).LastBeat, 2)
	}
	equal(s, "queue", s.queue(), "a")
}

func queuesAreBounded(s *subject) {
	var joins []rules.Join
	for i := range rules.MaxCandidates - 1 {
		joins = append(joins, s.join(fmt.Sprint(i), 0))
	}
	equal(s, "refused", len(s.sync("1", 1, rules.QueueSync{Joins: joins}).Refused), 0)
	elsewhere := s.join("x", 0)
	elsewhere.Name += "2"
	// The same server, whose beat revives its candidates however long that took.
	refused := s.sync("1", 2, rules.QueueSync{Joins: []rules.Join{s.join("5", 0), s.join("last", 0), s.join("over", 9), elsewhere, s.join("7", 0), s.join("more", 0)}}).Refused
	slices.Sort(refused)
	equal(s, "refused", refused, []int{2, 5})
}

func silentServersLapse(s *subject) {
	s.sync("silent", 1, rules.QueueSync{Joins: []rules.Join{s.join("orphan", 0)}})
	s.sync("alive", 1, rules.QueueSync{Joins: []rules.Join{s.join("gone", 0), s.join("unstated", 0), s.join("patient", 0)}})
	s.sync("alive", 2, rules.QueueSync{Leaves: []rules.Leave{s.leave("gone", rules.Linger)}})
	s.sync("alive", 3, rules.QueueSync{Reset: true, Joins: []rules.Join{s.join("patient", 0)}})
	row, snap := s.read("q")
	if left := row.Head.LapsesAt.Sub(snap.Clock); left <= 0 || left > rules.Linger {
		s.Fatalf("the head lapses in %v", left)
	}
	beat := int64(3)
	s.await("only the patient candidate is left", func() bool {
		beat++
		s.sync("alive", beat, rules.QueueSync{})
		return s.queue() == "patient"
	})
}

func servicesCooperate(s *subject) {
	one, two := lease.NewService(s.store, lease.Config{}), lease.NewService(s.store, lease.Config{})
	defer one.Close()
	defer two.Close()
	ctx, name := s.Context(), s.prefix+"q"
	ask := func(holder string, priority int) rules.Acquire {
		return rules.Acquire{Name: name, Holder: holder, Secret: holder, Proposed: true, TTL: time.Minute, Wait: time.Minute, Priority: priority, Preempt: true}
	}
	first, err := one.Acquire(ctx, ask("low", 1))
	s.must(err)

	won := make(chan lease.Result)
	go func() {
		st, err := two.Acquire(ctx, ask("high", 2))
		won <- lease.Result{Status: st, Err: err}
	}()
	seen, err := one.Watch(ctx, name, first.Cursor(), time.Minute)
	s.must(err)
	equal(s, "what the watcher saw", fmt.Sprint(seen.State(), seen.Epoch, len(seen.Queue)), fmt.Sprint(rules.StateRevoked, 1, 1))
	_, err = one.Renew(ctx, rules.Renew{Name: name, Secret: "low"})
	if r, ok := errors.AsType[*rules.Refusal](err); !ok || r.Reason != rules.Preempted {
		s.Fatalf("renewing a preempted term: %v", err)
	}
	_, err = one.Release(ctx, rules.Release{Name: name, Secret: "low"})
	s.must(err)
	next := <-won
	s.must(next.Err)
	equal(s, "the successor", fmt.Sprint(next.Status.Holder, next.Status.Epoch, next.Status.Previous.Outcome), fmt.Sprint("high", 2, rules.Preempted))
}
