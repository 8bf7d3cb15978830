package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/batch"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// cheapToRead is the size of a batch whose read costs nothing beside a slow commit.
const cheapToRead = 200

// round serves one batch. Plain renewals need no read, so they go beside the rest.
func (s *Service) round(items []*batch.Item) {
	ctx, cancel := context.WithTimeout(s.scope.Context, AnswerLimit)
	defer cancel()
	var renewing, others []*batch.Item
	var renewals []rules.PlainRenewal
	requests := 0
	// While commits are slow, renewals with no read would take the connections
	// from under the swaps, whose decisions would grow too old to land.
	readAll := s.pace.slack() > 0 && len(items) <= cheapToRead
	for _, it := range items {
		requests += len(it.Calls)
		if renewal, plain := rules.AsPlainRenewal(it.Calls[0].Request); plain && len(it.Calls) == 1 && !it.Retried && !readAll {
			renewing, renewals = append(renewing, it), append(renewals, renewal)
		} else {
			others = append(others, it)
		}
	}
	conflicts := 0
	switch {
	case len(others) == 0:
		s.renew(ctx, renewing, renewals)
	case len(renewing) == 0:
		conflicts = s.readDecideSwap(ctx, others)
	default:
		renewed := make(chan struct{})
		defer func() { <-renewed }()
		s.scope.Go(func() {
			defer close(renewed)
			s.renew(ctx, renewing, renewals)
		})
		conflicts = s.readDecideSwap(ctx, others)
	}
	s.cfg.OnRound(requests, conflicts)
}

// decision is what a round has decided for one name, if its writes land.
type decision struct {
	item    *batch.Item
	decided int // how many of the first calls
	writes  []rules.Write
}

// readDecideSwap finishes the items, and returns how many conflicted.
func (s *Service) readDecideSwap(ctx context.Context, items []*batch.Item) (conflicts int) {
	snap, err := s.readFor(ctx, items)
	if err != nil {
		for _, it := range items {
			s.batcher.Finish(it, batch.Outcome{Err: err})
		}
		return 0
	}

	var decisions []decision
	for i, it := range items {
		draft := rules.NewDraft(snap.Rows[i], snap.Era, snap.Clock)
		decided := decideCalls(draft, it.Calls)
		if s.reportTrouble(draft.Status()); draft.Dirty() {
			decisions = append(decisions, decision{it, decided, draft.Writes()})
		} else {
			s.batcher.Finish(it, batch.Outcome{Answered: decided})
		}
	}
	defer s.pruneInBackground(false)
	if len(decisions) == 0 {
		return 0
	}
	return s.swap(ctx, snap, decisions)
}

// decideCalls gives calls their provisional answers until the draft is full, and counts them.
func decideCalls(draft *rules.Draft, calls []*batch.Call) int {
	for i, c := range calls {
		if draft.Full() {
			return i
		}
		var refusal *rules.Refusal
		switch c.Status, refusal = draft.Decide(c.Request); {
		case refusal == nil:
			c.Err = nil
		case refusal.Code == rules.Unreadable:
			c.Err = fmt.Errorf("%w: %w", ErrUnavailable, refusal) // it is no fact about the lease (G7)
		default:
			c.Err = refusal
		}
	}
	return len(calls)
}

// swap commits the decisions, and answers those that land. The others are made again.
func (s *Service) swap(ctx context.Context, snap rules.Snapshot, decisions []decision) (conflicts int) {
	swap := rules.Swap{DecidedAt: snap.Clock, Era: snap.Era}
	// Hints make commits take turns, which slow ones cannot afford.
	if s.pace.slack() == 0 {
		swap.Server = s.presence.Server()
	}
	for _, d := range decisions {
		swap.Writes = append(swap.Writes, d.writes...)
	}
	landed, err := commit(ctx, s, s.store.Swap, swap)
	for _, d := range decisions {
		if err != nil {
			s.batcher.Finish(d.item, failure(err))
			continue
		}
		if slices.Contains(landed[:len(d.writes)], false) {
			conflicts++
			s.batcher.Finish(d.item, batch.Outcome{Conflicted: true})
		} else {
			s.batcher.Finish(d.item, batch.Outcome{Answered: d.decided})
			s.announce(d.writes)
		}
		landed = landed[len(d.writes):]
	}
	return conflicts
}

// renew answers the plain renewals that land. The others are then read and decided, which tells why.
func (s *Service) renew(ctx context.Context, items []*batch.Item, renewals []rules.PlainRenewal) {
	renewed, err := commit(ctx, s, s.store.Renew, renewals)
	for i, it := range items {
		switch {
		case err != nil:
			s.batcher.Finish(it, failure(err))
		case renewed[i] != nil:
			it.Calls[0].Status, it.Calls[0].Err = rules.NewDraft(rules.Row{Record: renewed[i]}, rules.Era{}, renewed[i].WrittenAt).Status(), nil
			s.batcher.Finish(it, batch.Outcome{Answered: 1})
		default:
			s.batcher.Finish(it, batch.Outcome{Conflicted: true})
		}
	}
	if err == nil {
		s.pruneInBackground(false)
	}
}

// commit makes a batch of writes, and notes how that went. A zero result is a write that did not land.
func commit[Batch any, Result comparable](ctx context.Context, s *Service, write func(context.Context, Batch) ([]Result, error), b Batch) (results []Result, err error) {
	began := time.Now()
	err = s.scope.Try(func() (err error) {
		results, err = write(ctx, b)
		return err
	})
	var none Result
	if err != nil {
		s.failedWrites.Add(1)
	} else if slices.ContainsFunc(results, func(r Result) bool { return r != none }) { // or nothing was committed
		s.pace.note(began)
	}
	return results, err
}

// failure is the outcome of a failed write. One that committed nothing can be tried again.
func failure(err error) batch.Outcome {
	return batch.Outcome{Err: err, Conflicted: errors.Is(err, ErrRolledBack)}
}

// announce tells those who care of changes that have landed.
func (s *Service) announce(writes []rules.Write) {
	for _, w := range writes {
		if w.ConcernsCandidates() || s.waiters.Watched(w.Record.Name) {
			s.waiters.Changed(w.Record.Name)
		}
		s.logChange(&w)
		if retain := w.Record.Retain; retain > 0 && retain < pruneEvery && !w.Delete {
			s.pruneInBackground(true)
		}
	}
}
