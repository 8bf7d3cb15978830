package rules

import (
	"cmp"
	"time"
)

// Renew extends a term, and confirms it.
type Renew struct {
	Name   string
	Secret string
	Epoch  int64         // 0 for any
	TTL    time.Duration // 0 keeps the term's
	Value  *string       // nil keeps the term's
	// Checkpoint, if not nil, replaces the lease's.
	Checkpoint *string
}

func (r *Renew) apply(d *Draft) *Refusal {
	proof := ProofOf(r.Secret)
	switch {
	case !d.heldWith(proof, r.Epoch):
		s, _ := d.spentWith(proof, r.Epoch)
		return d.refuseLost(s.outcome)
	case d.Term.Revocation != "":
		return d.refuseLost(d.Term.Revocation)
	}
	d.renew(r.TTL, r.Value)
	d.saveCheckpoint(r.Checkpoint)
	return nil
}

func (d *Draft) saveCheckpoint(checkpoint *string) {
	if checkpoint != nil {
		d.Checkpoint = *checkpoint
	}
}

func (d *Draft) renew(ttl time.Duration, value *string) {
	d.requireCommit()
	d.Term.unconfirmed, d.Term.TTL = false, cmp.Or(ttl, d.Term.TTL)
	if value != nil {
		d.Term.Value = *value
	}
	d.extendBy(d.Term.TTL)
}

// extendBy never moves an expiry earlier, since the holder may be counting on it.
func (d *Draft) extendBy(span time.Duration) {
	d.ExpiresAt = later(d.ExpiresAt, d.now.Add(span))
}

// expire ends a term whose time has run out.
func (d *Draft) expire() {
	term, at := d.Term, d.ExpiresAt
	if term.unconfirmed {
		// Work starts only after a renewal, so none was done.
		d.endTerm(Unstarted, at, false)
		d.undoStart(term.Tick)
		return
	}
	d.endTerm(Expired, at, false)
	if term.lockDelay > 0 {
		d.AvailableAt = later(d.AvailableAt, at.Add(term.lockDelay))
	}
}
