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
	// Sequence, unless it is 0, says where the request stands among its term's.
	Sequence int64
}

func (r *Renew) apply(d *Draft) *Refusal {
	proof := ProofOf(r.Secret)
	switch {
	case !d.heldWith(proof, r.Epoch):
		s, _ := d.spentWith(proof, r.Epoch)
		return d.refuseLost(s.outcome)
	case d.Term.Revocation != "":
		return d.refuseLost(d.Term.Revocation)
	case r.overtaken(d):
		return d.refuse(Conflict, "A renewal with this sequence or a higher one has been applied. If this one is newer, send it with a higher sequence.").
			because(CauseSuperseded)
	}
	before := d.Term
	d.renew(r.TTL, r.Value)
	d.saveCheckpoint(r.Checkpoint)
	t := &d.Term
	t.Sequence = max(t.Sequence, r.Sequence)
	t.ttlAmended, t.valueAmended = t.ttlAmended || t.TTL != before.TTL, t.valueAmended || t.Value != before.Value
	return nil
}

// overtaken reports whether the renewal would undo a later one (G11). A repeat of the latest undoes nothing.
func (r *Renew) overtaken(d *Draft) bool {
	t := &d.Term
	differs := r.TTL != 0 && r.TTL != t.TTL || r.Value != nil && *r.Value != t.Value || r.Checkpoint != nil && *r.Checkpoint != d.Checkpoint
	return r.Sequence != 0 && (r.Sequence < t.Sequence || r.Sequence == t.Sequence && differs)
}

func (d *Draft) saveCheckpoint(checkpoint *string) {
	if checkpoint != nil {
		d.Checkpoint = *checkpoint
	}
}

func (d *Draft) renew(ttl time.Duration, value *string) {
	d.requireCommit()
	if ttl != 0 && ttl < d.Term.TTL {
		d.rememberSpan(d.Term.span())
	}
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
		d.undoStart(term)
		return
	}
	d.endTerm(Expired, at, false)
	if term.lockDelay > 0 {
		d.AvailableAt = later(d.AvailableAt, at.Add(term.lockDelay))
	}
}
