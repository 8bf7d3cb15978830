package rules

import "slices"

// Revoke tells a term's holder to stop.
type Revoke struct {
	Name   string
	Epoch  int64
	Reason string
	Force  bool
	Key    string
	// To, if set, is the holder of the candidate that gets the next term.
	To string
}

// Revocation is one order to stop, with the key that gave it.
type Revocation struct {
	Reason string
	Key    string
	Forced bool
}

// revocationsKept bounds a term's list. Past it, the newest replaces the last.
const revocationsKept = 4

// revocations is behind a pointer, so that Term and Ended stay comparable. It
// is nil if their own fields for one reason and one key say it all.
type revocations *[]Revocation

func listRevocations(all revocations, only Revocation) []Revocation {
	if all == nil {
		return []Revocation{only}
	}
	return *all
}

// Revocations lists the orders to stop that the term was given, oldest first.
func (e *Ended) Revocations() []Revocation {
	if e.Outcome != Revoked && e.Outcome != Preempted {
		return nil
	}
	return slices.Clone(listRevocations(e.revocations, Revocation{Reason: e.Reason, Key: e.RevokedBy}))
}

// Forced reports whether a revoke ended the term without waiting for its holder.
func (e *Ended) Forced() bool {
	return e.revocations != nil && slices.ContainsFunc(*e.revocations, func(r Revocation) bool { return r.Forced })
}

func (r *Revoke) apply(d *Draft) *Refusal {
	if !d.open() || d.Epoch != r.Epoch {
		return d.refuseLost(d.outcomeOf(r.Epoch))
	}
	if r.To != "" {
		if refusal := d.handOver(r.To); refusal != nil {
			return refusal
		}
	}
	d.revoke(Revoked, Revocation{Reason: r.Reason, Key: r.Key, Forced: r.Force})
	if !d.Term.Tick.IsZero() {
		d.lastTick.closed, d.lastTick.revoked = true, true
	}
	if r.Force {
		d.endTerm(Revoked, d.now, false)
	}
	return nil
}

func (d *Draft) revoke(how Outcome, order Revocation) {
	d.requireCommit()
	t := &d.Term
	var all []Revocation
	if t.Revocation != "" {
		all = listRevocations(t.revocations, Revocation{Reason: t.RevokeReason, Key: t.RevokedBy})
	}
	if !slices.Contains(all, order) {
		all = append(slices.Clone(all[:min(len(all), revocationsKept-1)]), order)
	}
	if len(all) > 1 || order.Forced {
		t.revocations = &all
	}
	// The reason that is shown stays with the key that gave it.
	if order.Reason != "" || t.RevokeReason == "" {
		t.RevokeReason, t.RevokedBy = order.Reason, order.Key
	}
	t.Revocation = how
}
