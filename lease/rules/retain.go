package rules

import "time"

const (
	// MinRetain is far more than a decision may be old, so that none spans a
	// row's whole life.
	MinRetain = 5 * time.Second
	// defaultOnceRetain is how long a name that is done is remembered.
	defaultOnceRetain = 7 * 24 * time.Hour
)

// Prune deletes the row of a lease whose Retain has run out. For any other, it
// only corrects the Mark that made it seem due.
type Prune struct{}

func (Prune) apply(d *Draft) *Refusal {
	if d.write.OldVersion > 0 {
		d.requireCommit()
		d.doubtsMark, d.write.Delete = true, d.lapsed && d.Hidden && !d.now.Before(d.neededUntil())
	}
	return nil
}

// retainedUntil is the earliest time at which the lease becomes unknown, or zero
// for never. A lease that has more to remember than its terms is spared.
func (r *Record) retainedUntil() time.Time {
	switch {
	case r.Retain == 0, !r.lastTick.at.IsZero(), r.Expectation != nil, r.Fleet != nil, r.slotsUsed > 0:
		return time.Time{}
	case r.Paused != nil:
		return r.Paused.Until
	case r.open():
		return r.ExpiresAt.Add(r.Retain)
	case r.Previous != nil:
		return later(r.Previous.EndedAt.Add(r.Retain), r.AvailableAt)
	}
	return r.WrittenAt // it is unknown already
}

// OneUse reports whether the name comes and goes. There may be millions of those, so overviews only count them.
func (r *Record) OneUse() bool {
	return r.Paused == nil && !r.retainedUntil().IsZero() && FamilyOf(r.Name) == r.Name
}

// lapseIfDue makes the lease unknown on time, whenever its row may be deleted.
func (d *Draft) lapseIfDue() {
	until := d.retainedUntil()
	if until.IsZero() || d.now.Before(until) || d.head != nil {
		return
	}
	d.cloneRecord()
	d.forget()
	d.lapsed = true
}
