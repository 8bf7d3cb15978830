package rules

import (
	"cmp"
	"time"
)

// Release ends a term, be it of a slot of that name, or withdraws a candidate.
type Release struct {
	Name      string
	Secret    string
	Epoch     int64 // 0 for any
	ExitCode  int   // or NoExitCode
	Note      string
	Unstarted bool
	// Result, if not nil, goes with an ExitCode of 0. A term with Once leaves it for later callers.
	Result *string
	// Checkpoint, if not nil, replaces the lease's.
	Checkpoint *string
	// Sequence is as in Renew. If it is below the term's, the Checkpoint is left out.
	Sequence int64
}

func (r *Release) apply(d *Draft) *Refusal {
	if slot := d.slotNamed(r.Name); slot != nil {
		return d.decideInSlot(slot, r)
	}
	proof := ProofOf(r.Secret)
	if !d.heldWith(proof, r.Epoch) {
		s, ok := d.spentWith(proof, r.Epoch)
		if slot := d.slotWith(proof); !ok && slot != nil {
			return d.decideInSlot(slot, r)
		}
		if r.takeLateResult(d, s) {
			return nil
		}
		if !ok || !s.released {
			return d.refuseLost(s.outcome)
		}
		// This is a repeat. It is written again, because the first try's commit
		// may be visible here without being durable (G3).
		d.requireCommit()
		return nil
	}
	if refusal := r.refuseSilence(d); refusal != nil {
		return refusal
	}

	d.requireCommit()
	if r.Sequence == 0 || r.Sequence >= d.Term.Sequence {
		d.saveCheckpoint(r.Checkpoint)
	}
	term := d.Term
	ended := d.endTerm(r.outcome(), d.now, true)
	ended.ExitCode, ended.Note = r.ExitCode, r.Note
	switch r.outcome() {
	case Unstarted:
		d.undoStart(term)
	case Released:
		d.lastTick.closed = d.lastTick.closed || !term.Tick.IsZero()
		if r.ExitCode == 0 || d.silenceIsSuccess(term) {
			if ended.ExitCode, d.Done = 0, term.once; d.Done {
				d.once.result = r.Result
			}
			d.succeed(term.Tick)
		}
	}
	return nil
}

func (r *Release) outcome() Outcome {
	switch {
	case r.Unstarted:
		return Unstarted
	case r.ExitCode > 0:
		return Failed
	}
	return Released
}

// silenceIsSuccess reports whether a release with no exit code counts as a
// success. It does not from a holder that was told to stop, nor from somebody
// who took a job's lease by hand, perhaps only to keep the job out.
func (d *Draft) silenceIsSuccess(term Term) bool {
	isJob := d.Schedule != "" || !d.lastTick.at.IsZero()
	return term.Revocation == "" && (!isJob || !term.Tick.IsZero() || term.Triggered)
}

func (d *Draft) succeed(tick time.Time) {
	d.LastSuccessAt = d.now
	if !tick.IsZero() {
		d.lastTick.revoked = false
	}
	excused := later(d.now, tick)
	if d.Previous.Triggered { // it uses up no tick that it was in the way of
		excused = d.Previous.AcquiredAt
	}
	if next := d.tickAfter(excused); !next.IsZero() {
		d.dueAt = cmp.Or(d.catchUpTick(d.now), next)
	}
}

// undoStart follows a term in which nothing ran, which must not keep the next
// host from running it.
func (d *Draft) undoStart(term Term) {
	d.AvailableAt = time.Time{}
	if term.Triggered {
		d.trigger.waiting = !d.Previous.Failure() && d.Paused == nil && d.Schedule != ""
	}
	if tick := term.Tick; !tick.IsZero() && tick.Equal(d.lastTick.at) {
		d.lastTick.started--
		if d.Previous.ExitCode > 0 {
			d.lastTick.retry = 0 // or hosts would try a broken command for ever
		}
	}
}
