package lease

import (
	"context"
	"errors"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// swap commits the decisions, answers those that land, and returns how many writes lost.
func (s *Service) swap(ctx context.Context, decisions []decision, swap rules.Swap) (lost int, _ error) {
	swap.Writes = make([]rules.Write, 0, len(decisions))
	owners := make([]*decision, 0, len(decisions)) // of each write
	for i := range decisions {
		swap.Writes = decisions[i].draft.AppendWrites(swap.Writes)
		for len(owners) < len(swap.Writes) {
			owners = append(owners, &decisions[i])
		}
	}
	doubtful := s.cache.Doubtful()
	var readBack []*decision
	for i, d := range owners {
		w := &swap.Writes[i]
		// The answer must owe nothing to the remembered expiry, which a step back may have moved.
		ownExpiry := !w.Record.ExpiresAt.After(swap.DecidedAt.Add(w.Extend))
		w.AnyVersion = d.guessed && doubtful && w.ExpiryOnly && w.Extend > 0 && ownExpiry
		// Reading back spares a lost guess its read, and shows who is next in a queue.
		if d.guessed && (doubtful || d.draft.IsNew()) || isTurn(w) {
			readBack, swap.ReadBack = append(readBack, d), append(swap.ReadBack, d.Name)
		}
	}
	sent := time.Now()
	landing, err := s.store.Swap(ctx, swap)
	if err != nil {
		return len(swap.Writes), s.swapFailed(decisions, err)
	}

	s.cache.NoteClock(landing.Clock, sent)
	if len(landing.Lost) < len(swap.Writes) { // or nothing was committed
		s.pace.note(sent)
	}
	for _, i := range landing.Lost {
		owners[i].Lost = true
	}
	for i, d := range owners {
		s.settle(d, &swap.Writes[i], swap.Floor, landing.Clock)
	}
	if snap := landing.Read; snap != nil && !snap.Moved {
		s.remember(*snap)
		for i, d := range readBack {
			s.useReadBack(d, snap.Rows[i], snap)
		}
	}
	for _, d := range decisions {
		if !d.Lost {
			d.answer()
		}
	}
	// After the answers, so that the callers do not wait for this.
	for i, d := range owners {
		if w := &swap.Writes[i]; !d.Lost && !d.unwritten && !w.ExpiryOnly {
			s.announce(w)
		}
	}
	return len(landing.Lost), nil
}

// isTurn reports whether the write grants the lease to the head of its own queue.
func isTurn(w *rules.Write) bool { return w.Claim != nil && w.Claim.Queued && !w.Claim.Chosen }

// settle brings the answers and the cache in line with what became of a write.
func (s *Service) settle(d *decision, w *rules.Write, floor int64, clock time.Time) {
	switch {
	case d.guessed && d.draft.IsNew():
		s.cache.NoteUnknown(d.Lost)
	case d.guessed && d.Lost:
		s.cache.NoteStale()
	}
	if d.Lost || w.Delete {
		s.cache.Drop(w.Record.Name)
		return
	}
	w.Stamp(w.Record, clock)
	d.showFinalTimes(w.Record)
	row := rules.Row{Record: w.Record}
	if w.Claim == nil {
		row.Head = d.draft.Head()
	}
	s.cache.Put(row, floor)
}

// useReadBack answers a lost guess whose true answers need no write. Any other
// goes again, from the row that is now in the cache.
func (s *Service) useReadBack(d *decision, row rules.Row, snap *rules.Snapshot) {
	if !d.Lost {
		if row.Record.Version > d.draft.Version {
			s.cache.NoteStale()
		}
		return
	}
	var needs rules.Needs
	for _, c := range d.Calls {
		needs.Add(row, c.Request)
	}
	if again := decideAll(d.Share, row, snap.Era, snap.Clock); needs == (rules.Needs{}) && !again.draft.Dirty() {
		d.decided, d.Lost, d.unwritten = again.decided, false, true
		s.reportTrouble(again.draft.Status())
	}
}

// swapFailed returns the error unless the decisions can be made again.
func (s *Service) swapFailed(decisions []decision, err error) error {
	s.failedWrites.Add(1)
	if !errors.Is(err, ErrRolledBack) {
		return err
	}
	for _, d := range decisions {
		d.Lost, d.RolledBack = true, true
		s.cache.Drop(d.Name)
	}
	if len(decisions) == 1 {
		s.scope.Log.Report(err)
	}
	return nil
}

// showFinalTimes gives each answer about the row's open term the stamped times.
func (d *decision) showFinalTimes(final *rules.Record) {
	for _, c := range d.decided {
		st := &c.Status
		if st.Name != final.Name || st.Epoch != final.Epoch || st.Holder == "" || final.Holder == "" {
			continue
		}
		if st.Record != final {
			r := *st.Record
			r.AcquiredAt, r.ExpiresAt = final.AcquiredAt, final.ExpiresAt
			st.Record = &r
		}
		st.Now = final.WrittenAt
	}
}

// announce tells those who care of a change that has landed.
func (s *Service) announce(w *rules.Write) {
	// A turn that is still running changes nothing for the candidates behind it.
	if name := w.Record.Name; !isTurn(w) || w.Record.Holder == "" || s.waiters.Watched(name) {
		s.waiters.Changed(name)
	}
	s.logChange(w)
	if retain := w.Record.Retain; retain > 0 && retain < pruneEvery && !w.Delete {
		s.pruneInBackground(true)
	}
}
