package rules

import "time"

// maxClockRetreat is how far a row's last write may be ahead of the clock and
// still be taken for the present. It is more than a decision may be old.
const maxClockRetreat = 3 * time.Second

// rewind follows a clock that has been set back. The row is treated as if it
// had been written just now, so a term keeps all the time that it was promised,
// and no more. This is committed, or the term would never get nearer its end.
func (d *Draft) rewind() {
	step := d.WrittenAt.Sub(d.now)
	back := func(t time.Time) time.Time {
		if t.IsZero() {
			return t
		}
		return t.Add(-step)
	}
	d.requireCommit()
	d.AcquiredAt, d.ExpiresAt, d.AvailableAt = earlier(d.AcquiredAt, d.now), back(d.ExpiresAt), back(d.AvailableAt)
	d.dueAt = earlier(d.dueAt, d.tickAfter(later(d.now, d.lastTick.at)))
	d.pausedTick = earlier(d.pausedTick, d.now)
	if d.Paused != nil && d.Paused.Since.After(d.now) {
		p := *d.Paused
		p.Since, p.Until = d.now, back(p.Until)
		d.Paused = &p
	}
	if d.Handover != nil {
		h := *d.Handover
		h.Until = back(h.Until)
		d.Handover = &h
	}
	if d.Expectation != nil {
		e := *d.Expectation
		e.Since = earlier(e.Since, d.now)
		d.Expectation = &e
	}
}

// datedAhead reports whether the last tick or success is so far after t that a
// clock must have been wrong. Such a tick bars all the ticks before it.
func (r *Record) datedAhead(t time.Time) bool {
	return later(r.lastTick.at, r.LastSuccessAt).Sub(t) > maxTickLead+maxClockRetreat
}

// clearFutureDates carries out what a recovery means for this row. The rules
// cannot tell which of two clocks was wrong, so they leave that to an operator.
// A recovery's floor is above every earlier epoch.
func (d *Draft) clearFutureDates() {
	if d.Epoch > d.era.Recovery || !d.datedAhead(later(d.now, d.era.RecoveredAt)) {
		return
	}
	d.requireCommit()
	if d.lastTick.at.After(d.now) {
		d.lastTick = tickState{}
	}
	if d.LastSuccessAt.After(d.now) {
		d.LastSuccessAt = time.Time{}
	}
	d.dueAt, d.pausedTick = d.tickAfter(d.now), earlier(d.pausedTick, d.now)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Micros is how times travel to and from a store: microseconds since 1970,
// with 0 for the zero time.
func Micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// FromMicros is the inverse of Micros.
func FromMicros(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.UnixMicro(n).UTC()
}
