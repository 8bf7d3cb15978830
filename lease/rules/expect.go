package rules

import (
	"cmp"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
)

// defaultLate is how late a tick or a holder may be before the lease is overdue.
const defaultLate = 2 * time.Minute

// Expect declares a job by its Schedule, or a lease that must always be Held.
// With neither, it retires the lease: it drops the schedule and the expectation,
// and the last run's failure is no longer trouble.
type Expect struct {
	Name     string
	Schedule *schedule.Schedule
	Timezone string // as in Acquire
	Held     bool
	Late     time.Duration // 0 for the default
	Failures int           // 0 for one
	// Group names the declarer. If it is set, only that group's expectation is dropped.
	Group string
}

// Expectation is what an Expect has declared.
type Expectation struct {
	Held bool
	Late time.Duration
	// Failures is how many in a row raise an alert.
	Failures int
	Group    string
	// CatchUp is how late a tick is still Due. It is 0 unless a Declare or an Attend has set it.
	CatchUp time.Duration
	// Since is when it began to apply. Nothing before then was missed.
	Since time.Time
}

func (e *Expect) apply(d *Draft) *Refusal {
	if e.Schedule == nil && !e.Held {
		return e.drop(d)
	}
	if e.Held && d.slotsUsed > 0 && d.Epoch == 0 {
		return d.refuse(Conflict, "Only the slots of this name have ever been held. Expect one of those, such as "+SlotName(d.Name, 0)+".")
	}
	d.requireCommit()
	old := d.Expectation
	restarts := old == nil || old.Held != e.Held
	if e.Held {
		d.dropExpectation()
	} else if s := d.inLeaseZone(e.Schedule, e.Timezone); d.setSchedule(s, s.Next(later(d.now, d.lastTick.at))) {
		restarts = true
	}
	declared := &Expectation{Held: e.Held, Late: cmp.Or(e.Late, defaultLate), Failures: max(e.Failures, 1), Group: e.Group, Since: d.now}
	if !restarts {
		declared.Since = old.Since
	}
	if old != nil {
		declared.CatchUp = old.CatchUp
	}
	d.Expectation, d.Hidden, d.retiredIn = declared, false, 0
	return nil
}

func (e *Expect) drop(d *Draft) *Refusal {
	if refusal := (Get{}).apply(d); refusal != nil {
		return refusal
	}
	d.requireCommit()
	// A group that has a current crontab retires its jobs by that alone.
	if e.Group == "" || d.Expectation != nil && d.Expectation.Group == e.Group && !d.Line.InForce() {
		d.retire()
	}
	return nil
}

func (d *Draft) retire() {
	d.dropExpectation()
	// No later run will mend the last one, even if that has yet to fail.
	if !d.open() && d.LastFailed() || !d.Term.Tick.IsZero() || d.Term.Triggered {
		d.retiredIn = d.Epoch
	}
}

// Retired reports whether the latest term was the last of a job that is no longer expected.
func (r *Record) Retired() bool { return r.retiredIn != 0 && r.retiredIn == r.Epoch }

func (d *Draft) dropExpectation() {
	d.rememberSchedule()
	d.Expectation, d.Schedule, d.Timezone, d.dueAt = nil, "", "", time.Time{}
	d.attendedAt = time.Time{}
}

// Late is how late a tick or a holder may be before the lease is overdue.
func (r *Record) Late() time.Duration {
	if r.Expectation != nil {
		return r.Expectation.Late
	}
	return defaultLate
}

// OverdueAt is the time after which the lease is overdue whenever it is free,
// unless something is written. It is zero for never.
func (r *Record) OverdueAt() time.Time {
	due := r.dueAt
	if e := r.Expectation; e != nil && e.Held {
		due = later(e.Since, r.lastEndedAt())
	}
	if due.IsZero() {
		return due
	}
	if r.Schedule != "" && !r.datedAhead(r.WrittenAt) {
		due = later(due, r.LastSuccessAt) // a tick that a run was in the way of
	}
	if p := r.Paused; p != nil && due.Add(r.Late()).After(p.Since) {
		if p.Until.IsZero() {
			return time.Time{}
		}
		due = later(p.Until, r.dueAfterPause(p.Until))
	}
	return due.Add(r.Late())
}

// BlockedTick is the first tick that the open term keeps from starting, or zero if there will be none.
func (r *Record) BlockedTick() time.Time {
	if !r.open() || r.Paused != nil {
		return time.Time{}
	}
	since := later(later(r.AcquiredAt, r.Term.Tick), r.pausedTick)
	if r.Expectation != nil {
		since = later(since, r.Expectation.Since)
	}
	return r.tickAfter(since)
}
