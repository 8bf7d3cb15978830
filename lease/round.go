package lease

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/batch"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// decision is what a round has decided for one name.
type decision struct {
	*batch.Share
	draft   *rules.Draft
	decided []*batch.Call // the first of the share's calls, which the draft covers
	// guessed is set if the row was not read: it was remembered, or taken to be new.
	guessed bool
	// unwritten is set if its write was lost, and the answers then needed none.
	unwritten bool
}

func decideAll(share *batch.Share, row rules.Row, era rules.Era, clock time.Time) decision {
	d := decision{Share: share, draft: rules.NewDraft(row, era, clock)}
	for i, c := range share.Calls {
		if d.draft.Full() {
			break
		}
		var refusal *rules.Refusal
		switch c.Status, refusal = d.draft.Decide(c.Request); {
		case refusal == nil:
			c.Err = nil
		case refusal.Code == rules.Unreadable:
			c.Err = fmt.Errorf("%w: %w", ErrUnavailable, refusal) // it is no fact about the lease (G7)
		default:
			c.Err = refusal
		}
		d.decided = share.Calls[:i+1]
	}
	return d
}

func (d decision) answer() { d.Answer(len(d.decided)) }

// round reads, decides and swaps once for each share.
func (s *Service) round(shares []*batch.Share) {
	requests, lost := 0, 0
	for _, share := range shares {
		share.DropAbandoned()
		requests += len(share.Calls)
	}
	err := s.scope.Call(func(ctx context.Context) error {
		decisions, swap, err := s.decideRound(ctx, shares)
		if err != nil || len(decisions) == 0 {
			return err
		}
		if len(decisions) < len(shares) {
			for _, d := range decisions {
				d.Writing = true
			}
			s.batcher.Dismiss(shares)
		}
		lost, err = s.swap(ctx, decisions, swap)
		return err
	})
	if err != nil {
		for _, share := range shares {
			s.cache.Drop(share.Name)
			share.Fail()
		}
	}
	s.cfg.OnRound(requests, lost)
	if err == nil {
		s.pruneInBackground(false)
	}
}

// decideRound answers the shares that need no write, and returns the others.
func (s *Service) decideRound(ctx context.Context, shares []*batch.Share) (writing []decision, _ rules.Swap, _ error) {
	clock, era, guessed := s.cache.Guess()
	// While commits are slow, a read costs far less than a lost swap.
	slow := s.pace.slack() > 0
	swap := rules.Swap{DecidedAt: clock, Floor: era.Floor, Pruned: era.Pruned, Quiet: slow, Server: s.presence.Server()}
	var unread []*batch.Share
	var names []string
	var unknown []bool
	for _, share := range shares {
		if len(share.Calls) == 0 {
			continue
		}
		if guessed && !slow {
			if d, ok := s.decideFromCache(share, era, clock); ok {
				writing = append(writing, d)
				continue
			}
		}
		unread, names = append(unread, share), append(names, share.Name)
		unknown = append(unknown, s.cache.Get(share.Name, era).Record == nil)
	}
	if len(unread) == 0 {
		return writing, swap, nil
	}

	snap, err := s.readRelated(ctx, names, func(i int, row rules.Row, needs *rules.Needs) {
		for _, c := range unread[i].Calls {
			needs.Add(row, c.Request)
		}
	})
	if err != nil {
		return nil, rules.Swap{}, err
	}
	// Guesses that the read has outdated go again in the next round.
	writing = slices.DeleteFunc(writing, func(d decision) bool {
		return !swap.Current(snap.Clock, snap.Era) || d.draft.IsNew() && swap.Pruned != snap.Era.Pruned
	})
	swap.DecidedAt, swap.Floor, swap.Pruned = snap.Clock, snap.Era.Floor, snap.Era.Pruned
	for i, share := range unread {
		if _, acquires := share.Calls[0].Request.(*rules.Acquire); acquires && unknown[i] {
			s.cache.NoteUnknown(snap.Rows[i].Record.Version > 0)
		}
		d := decideAll(share, snap.Rows[i], snap.Era, snap.Clock)
		if s.reportTrouble(d.draft.Status()); d.draft.Dirty() {
			writing = append(writing, d)
		} else {
			d.answer()
		}
	}
	return writing, swap, nil
}

// decideFromCache reports whether the share can do without a read: every answer
// must be a success, since only those have a swap to check them.
func (s *Service) decideFromCache(share *batch.Share, era rules.Era, clock time.Time) (decision, bool) {
	// After two losses it may be the guess at the clock that is wrong, and no read-back mends that.
	if share.Losses() > 1 {
		return decision{}, false
	}
	row := s.cache.Get(share.Name, era)
	if row.Record == nil {
		if share.Losses() > 0 || !s.cache.ExpectsNewNames() {
			return decision{}, false
		}
		row.Record = &rules.Record{Name: share.Name}
	}
	// Only a true reading may show that the clock has been set back.
	if row.Record.WrittenAt.Sub(clock) > rules.MaxSwapDelay ||
		slices.ContainsFunc(share.Calls, func(c *batch.Call) bool { return !rules.NeedsNoRead(row.Record, c.Request) }) {
		return decision{}, false
	}
	d := decideAll(share, row, era, clock)
	d.guessed = true
	return d, !slices.ContainsFunc(d.decided, func(c *batch.Call) bool { return c.Err != nil })
}
