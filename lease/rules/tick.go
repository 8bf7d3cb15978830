package rules

import (
	"cmp"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
)

// maxTickLead stops a mistyped tick from blocking the ticks before it.
const maxTickLead = 5 * time.Minute

// tickState is the newest tick that was granted, or reopened by a retry (G5).
type tickState struct {
	at      time.Time
	started int  // attempts used
	allowed int  // attempts in all
	closed  bool // it succeeded, or somebody revoked it
	revoked bool // it was the latter
	retry   int  // the number of the attempt that a Retry asked for, or 0
	// overtook is the tick before it, if a Retry of that was still waiting.
	overtook time.Time
}

var tickTakenDetail = map[Cause]string{
	CauseSuperseded: "A later tick has been started. Skip this one.",
	CauseSucceeded:  "This tick has succeeded. Skip it.",
	CauseRevoked:    "This tick was revoked. Skip it.",
	CauseStarting:   "This tick's last attempt has been granted, and comes back if it is not confirmed. Ask again shortly.",
	CauseRunning:    "This tick's last attempt is running. Skip it.",
	CauseFailed:     "This tick has failed, and has no attempt left. Skip it.",
	CausePaused:     "The lease is paused. Skip this tick.",
	CauseOutdated:   "The group's current crontab does not have this line, or not at this time. Skip it.",
	CauseReplacing:  "The job that this line replaces may still run. Skip it; the tick is caught up afterwards.",
	CauseNoTrigger:  "No triggered run waits. Skip it.",
}

// chooseTick returns the tick that the request means, and the schedule whose tick
// that is. A zone that nobody chose gives way to the lease's, or hosts in two
// zones would each run the job.
func (a *Acquire) chooseTick(d *Draft) (time.Time, *schedule.Schedule, *Refusal) {
	if a.Schedule == nil {
		return a.Tick, nil, nil
	}
	asked := cmp.Or(a.Tick, d.now.Add(-a.AskedAgo))
	own, shared := a.Schedule.Meant(asked), d.inLeaseZone(a.Schedule, a.Timezone)
	tick := shared.Meant(asked)
	switch {
	case !a.Tick.IsZero() && !a.Tick.Equal(own) && !a.Tick.Equal(tick):
		// Released clients read the tick out of this text.
		return a.Tick, nil, &Refusal{Code: NoSuchTick,
			Detail: "tick is not one of the schedule's ticks; the one before it is " + shared.Latest(a.Tick).Format(time.RFC3339) + "."}
	case !a.Tick.IsZero() && a.Tick.Equal(d.lastTick.at):
		return a.Tick, shared, nil // another attempt, perhaps at a tick from before the zone changed
	case shared != a.Schedule && asked.Sub(own) <= d.Late() && d.unattendedAt(own):
		// No host keeps the lease's hours any more, and this one is on time for its own.
		return own, a.Schedule, nil
	}
	return tick, shared, nil
}

// inLeaseZone reads the lease's own schedule in the lease's zone, unless the caller
// chose one. Another schedule was not written for that zone, and brings its own.
func (r *Record) inLeaseZone(s *schedule.Schedule, chosen string) *schedule.Schedule {
	if chosen == "" && r.Timezone != "" && r.Timezone != s.Zone() {
		moved, err := schedule.Parse(s.String(), r.Timezone)
		if theirs := r.parsedSchedule(); err == nil && theirs != nil && moved.SameTicks(theirs) {
			return moved
		}
	}
	return s
}

// unattendedAt reports whether, by then, a tick has become late with no grant, and no pause or earlier run to excuse it.
func (d *Draft) unattendedAt(t time.Time) bool {
	since := later(d.lastTick.at, d.lastEndedAt())
	if d.Expectation != nil {
		since = later(since, d.Expectation.Since)
	}
	return t.Sub(later(d.tickAfter(since), d.dueAt)) > d.Late()
}

func (d *Draft) refuseTick(tick time.Time) *Refusal {
	last := d.lastTick
	switch {
	case tick.IsZero():
	case tick.Sub(d.now) > maxTickLead:
		return &Refusal{Code: TickAhead, Detail: "tick is more than 5 minutes ahead of the database's clock, which reads " +
			d.now.Format(time.RFC3339) + "."}
	case tick.Before(last.at):
		refusal := d.refuseTaken(CauseSuperseded)
		if d.datedAhead(d.now) {
			refusal.Detail = "The last tick is dated in the future, so a clock has been wrong. No tick runs until an operator runs 'leasesvc recover'."
		}
		return refusal
	case tick.Equal(last.at) && (last.closed || last.started >= last.allowed):
		return d.refuseTaken(d.lastTickFate())
	}
	return nil
}

func (d *Draft) refuseTaken(cause Cause) *Refusal {
	return d.refuse(TickTaken, tickTakenDetail[cause]).because(cause)
}

// lastTickFate says what has become of the last tick's latest attempt.
func (r *Record) lastTickFate() Cause {
	last, p := r.lastTick, r.Previous
	running := r.open() && r.Term.Tick.Equal(last.at)
	// A row in format 1 does not say why its tick was closed.
	endedRevoked := p != nil && p.Tick.Equal(last.at) && p.Outcome == Revoked && p.ExitCode != 0
	switch {
	case last.closed && (last.revoked || running || endedRevoked):
		return CauseRevoked
	case last.closed:
		return CauseSucceeded
	case running && r.Term.unconfirmed:
		return CauseStarting
	case running:
		return CauseRunning
	}
	return CauseFailed
}

// startTick uses one attempt. A tick's first grant fixes how many it has.
func (d *Draft) startTick(tick time.Time, attempts int) {
	if tick.After(d.lastTick.at) {
		d.lastTick = tickState{at: tick, allowed: max(attempts, 1), overtook: d.RetryTick()}
	}
	d.lastTick.started++
	d.Term.Tick, d.Term.Attempt = tick, d.lastTick.started
}

// setSchedule reports whether the schedule is a new one, which is first due at the given tick.
func (d *Draft) setSchedule(s *schedule.Schedule, due time.Time) bool {
	spec, zone := s.String(), s.Zone()
	if spec == d.Schedule && zone == d.Timezone {
		return false
	}
	d.rememberSchedule()
	d.Schedule, d.Timezone, d.dueAt = spec, zone, due
	return true
}

// parsedSchedule is nil without a schedule. One that was stored has parsed
// before, so only a zone that this release lacks can make it nil otherwise.
func (r *Record) parsedSchedule() *schedule.Schedule {
	if r.Schedule == "" {
		return nil
	}
	s, _ := schedule.Parse(r.Schedule, r.Timezone)
	return s
}

func (r *Record) tickAfter(t time.Time) time.Time {
	if s := r.parsedSchedule(); s != nil {
		return s.Next(t)
	}
	return time.Time{}
}

// LastTick is the newest tick that was granted or reopened, or zero.
func (r *Record) LastTick() time.Time { return r.lastTick.at }
