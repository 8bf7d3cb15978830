package rules

import (
	"cmp"
	"time"
)

// Pause keeps terms from beginning. A running one goes on, and a Trigger that waits is dropped.
type Pause struct {
	Name   string
	For    time.Duration // 0 for until resumed
	Reason string
	Key    string
	// KeepOther refuses to replace a pause, other than one that this request has made before.
	KeepOther bool
}

// Resume ends a pause, if there is one.
type Resume struct {
	Name string
	Key  string
	// Since, unless it is zero, is the PausedAsNowSince of the only pause that may be ended.
	Since time.Time
}

// Paused is a pause that is in force.
type Paused struct {
	Since  time.Time
	Until  time.Time // zero for until resumed
	Reason string
	Key    string
}

// pausedRetryAfter is the advice to a caller when a pause has no end.
const pausedRetryAfter = time.Minute

func (p *Pause) apply(d *Draft) *Refusal {
	paused := &Paused{Since: d.now, Reason: p.Reason, Key: p.Key}
	if p.For > 0 {
		paused.Until = d.now.Add(p.For)
	}
	old := d.Paused
	amends := old != nil && old.Key == p.Key && old.Reason == p.Reason
	if old != nil && p.KeepOther {
		if !amends || max(old.Until.Sub(old.Since), 0) != p.For {
			return d.refuse(Conflict, "Somebody has paused it meanwhile. That pause stands.").because(CausePaused)
		}
		paused.Until = old.Until
	}
	d.requireCommit()
	if old != nil {
		paused.Since = old.Since
	}
	if old != nil && !amends {
		d.rememberPause(d.now)
	}
	d.Paused, d.Hidden, d.trigger.waiting = paused, false, false
	return nil
}

func (r *Resume) apply(d *Draft) *Refusal {
	if refusal := (Get{}).apply(d); refusal != nil {
		return refusal
	}
	if d.Paused != nil && !r.Since.IsZero() && !r.Since.Equal(d.PausedAsNowSince()) {
		return d.refuse(Conflict, "That pause has ended, and another has begun. The new one stands.").because(CausePaused)
	}
	d.requireCommit()
	if d.Paused != nil {
		d.endPause(d.now)
	}
	return nil
}

// endPause excuses what could not happen during the pause.
func (d *Draft) endPause(at time.Time) {
	d.dueAt = d.dueAfterPause(at)
	if s := d.parsedSchedule(); s != nil {
		if tick := s.Latest(at.Add(-time.Microsecond)); !tick.Before(d.Paused.Since) {
			d.pausedTick = tick
		}
	}
	if e := d.Expectation; e != nil && e.Held {
		restarted := *e
		restarted.Since = at
		d.Expectation = &restarted
	}
	d.rememberPause(at)
	d.Paused = nil
}

// dueAfterPause is the tick that is due once the pause has ended. A job that
// was overdue before it was paused stays so.
func (r *Record) dueAfterPause(end time.Time) time.Time {
	if r.Schedule == "" || !r.dueAt.Add(r.Late()).After(r.Paused.Since) {
		return r.dueAt
	}
	return later(r.dueAt, r.tickAfter(end.Add(-time.Microsecond)))
}

// pause is the lease's own, or for a slot that of its name. It is nil if neither is in force.
func (d *Draft) pause() *Paused {
	return cmp.Or(d.Paused, d.family().Paused)
}

func (d *Draft) refusePaused(tick time.Time) *Refusal {
	paused := d.pause()
	switch {
	case paused == nil:
		return nil
	case !tick.IsZero():
		return d.refuseTaken(CausePaused)
	}
	end := paused.Until
	if end.IsZero() {
		end = d.now.Add(pausedRetryAfter)
	}
	return d.refuseUntil(end, Held, "The lease is paused. No term begins until it is resumed.").because(CausePaused)
}
