package rules

import (
	"cmp"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
)

const (
	// DefaultCatchUp is how late a tick may start if no host could start it on time.
	DefaultCatchUp = time.Hour
	// rideOut is the outage that a running job survives.
	rideOut = 2 * time.Minute
	// RunRenewEvery lets a revoke reach a job within 10 s, however long its TTL is.
	RunRenewEvery = 5 * time.Second
)

// RunTTL is the TTL under which a run that begins at that time rides out an outage, or else
// the time between its ticks, since a dead host keeps the next run out for as long. The
// schedule may be nil. Work stops at two thirds of a TTL, and renewals need time on either side.
func RunTTL(s *schedule.Schedule, at time.Time) time.Duration {
	outage := rideOut
	if s != nil {
		tick := s.Meant(at)
		outage = min(outage, s.Next(tick).Sub(tick))
	}
	return (outage + 2*RunRenewEvery) * 3 / 2
}

// Start is a run that a host should begin now: a tick, or else the one that a Trigger asked for.
type Start struct {
	Tick      time.Time
	Triggered bool
}

// Due is the zero Start unless the job is free to run, and owes a run.
func (s Status) Due() Start {
	if s.open() || s.Paused != nil || s.AvailableAt.After(s.Now) || s.Line != nil && s.Line.Waiting {
		return Start{}
	}
	if tick := cmp.Or(s.RetryTick(), s.catchUpTick(s.Now)); !tick.IsZero() {
		return Start{Tick: tick}
	}
	return Start{Triggered: s.trigger.waiting}
}

// catchUpTick is the owed tick while that is not too late.
func (r *Record) catchUpTick(now time.Time) time.Time {
	tick := r.owedTick(now)
	if tick.IsZero() {
		return tick
	}
	since := tick
	if p := r.Previous; p != nil && p.Tick.Equal(tick) {
		if p.Outcome == Unstarted && p.Failure() {
			return time.Time{} // or hosts would try a broken command for ever
		}
		if p.Outcome != Unstarted {
			since = p.EndedAt // a long attempt does not use up the time of the next
		}
	}
	if now.Sub(since) >= r.Expectation.CatchUp {
		return time.Time{}
	}
	return tick
}

// owedTick is the latest tick, if it was expected and may still be started.
func (r *Record) owedTick(now time.Time) time.Time {
	s := r.parsedSchedule()
	if s == nil || r.Expectation == nil {
		return time.Time{}
	}
	switch tick := s.Latest(now); {
	case tick.Equal(r.lastTick.at) && r.AttemptsLeft() > 0:
		return tick
	case tick.After(later(r.lastTick.at, r.pausedTick)) && !tick.Before(r.Expectation.Since) && (r.Paused == nil || tick.Before(r.Paused.Since)):
		return tick
	}
	return time.Time{}
}

// declare expects a run at each tick, and keeps the settings that the job has.
func (d *Draft) declare(s *schedule.Schedule, catchUp time.Duration) {
	owed, e := d.owedTick(d.now), Expectation{Late: defaultLate, Failures: 1}
	if d.Expectation != nil {
		e = *d.Expectation
	}
	d.requireCommit()
	if changed := d.setSchedule(s, s.Next(later(d.now, d.lastTick.at))); changed || e.Held || e.Since.IsZero() {
		e.Since = d.now
	}
	e.Held, e.CatchUp = false, catchUp
	d.Expectation, d.Hidden, d.retiredIn = &e, false, 0
	d.keepOwing(owed)
}

// keepOwing carries a tick over from an earlier declaration, if this one has it too.
func (d *Draft) keepOwing(tick time.Time) {
	if tick.After(d.lastTick.at) && tick.Before(d.Expectation.Since) && d.parsedSchedule().Latest(d.now).Equal(tick) {
		e := *d.Expectation
		e.Since = tick
		d.Expectation, d.dueAt = &e, earlier(d.dueAt, tick)
	}
}

// Attend says that a program is ready to run a job. While programs with another schedule attend to it,
// only one that is Starting declares its own, and not if that is the one which theirs displaced.
type Attend struct {
	Name     string
	Schedule *schedule.Schedule
	Timezone string // as in Acquire
	CatchUp  time.Duration
	Starting bool
}

func (a *Attend) apply(d *Draft) *Refusal {
	s := d.inLeaseZone(a.Schedule, a.Timezone)
	declared := d.Expectation != nil && d.Schedule != ""
	ours := declared && s.String() == d.Schedule && s.Zone() == d.Timezone
	switch {
	case ours && d.Expectation.CatchUp == a.CatchUp && d.now.Sub(d.attendedAt).Abs() < ReportEvery:
	case declared && !ours && d.Attended(d.now) && (!a.Starting || d.displaced == s.String()+" "+s.Zone()):
	default:
		before := d.Schedule + " " + d.Timezone
		d.declare(s, a.CatchUp)
		if d.attendedAt = d.now; declared && !ours {
			d.displaced = before
		}
	}
	return nil
}

// Attended reports whether a program attends to the job. One that runs it is too busy to say so.
func (r *Record) Attended(now time.Time) bool {
	return !r.attendedAt.IsZero() && (now.Sub(r.attendedAt) < silentAfter || !r.Term.Tick.IsZero() || r.Term.Triggered)
}

// LookAgainIn is how long a program that attends to the job may rest.
func (s Status) LookAgainIn() time.Duration {
	if next := s.tickAfter(s.Now); !next.IsZero() {
		return min(next.Sub(s.Now), ReportEvery)
	}
	return ReportEvery
}

// RunTTL is [RunTTL] for the lease's own schedule.
func (s Status) RunTTL() time.Duration { return RunTTL(s.parsedSchedule(), s.Now) }
