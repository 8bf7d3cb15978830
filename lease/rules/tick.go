package rules

import (
	"cmp"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
)

const (
	// earlyAllowance lets a host whose clock is fast ask for the coming tick.
	earlyAllowance = 30 * time.Second
	// maxTickLead stops a mistyped tick from blocking the ticks before it.
	maxTickLead = 5 * time.Minute
)

// tickState is the newest tick that was granted, or reopened by a retry (G5).
type tickState struct {
	at      time.Time
	started int  // attempts used
	allowed int  // attempts in all
	closed  bool // it succeeded, or somebody revoked it
	revoked bool // it was the latter
	retry   int  // the number of the attempt that a Retry asked for, or 0
}

var tickTakenDetail = map[Cause]string{
	CauseSuperseded: "A later tick has been started. Skip this one.",
	CauseSucceeded:  "This tick has succeeded. Skip it.",
	CauseRevoked:    "This tick was revoked. Skip it.",
	CauseStarting:   "This tick's last attempt has been granted, and comes back if it is not confirmed. Ask again shortly.",
	CauseRunning:    "This tick's last attempt is running. Skip it.",
	CauseFailed:     "This tick has failed, and has no attempt left. Skip it.",
	CausePaused:     "The lease is paused. Skip this tick.",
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
		d.lastTick = tickState{at: tick, allowed: max(attempts, 1)}
	}
	d.lastTick.started++
	d.Term.Tick, d.Term.Attempt = tick, d.lastTick.started
}

// setSchedule reports whether the schedule is a new one, which is first due at the given tick.
func (d *Draft) setSchedule(s *schedule.Schedule, timezone string, due time.Time) bool {
	spec, zone := s.String(), cmp.Or(timezone, "UTC")
	if spec == d.Schedule && zone == d.Timezone {
		return false
	}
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
