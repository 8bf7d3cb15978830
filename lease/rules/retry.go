package rules

import "time"

// Retry gives the latest tick one more attempt, if it failed, was revoked or
// was missed. Naming the epoch makes a repeat harmless: until a term begins the
// attempt is still there, and afterwards the epoch is an old one.
type Retry struct {
	Name  string
	Epoch int64
	// Tick, unless it is zero, is the only one that may be reopened.
	Tick time.Time
	Key  string
}

func (r *Retry) apply(d *Draft) *Refusal {
	if refusal := (Get{}).apply(d); refusal != nil {
		return refusal
	}
	tick := d.lastTick
	if missed := d.missedLatestTick(); !missed.IsZero() {
		tick = tickState{at: missed}
	}
	switch {
	case d.open():
		return d.refuse(Conflict, "The job is running. Wait for it to end.").because(CauseRunning)
	case r.Epoch != d.Epoch:
		return d.refuse(Conflict, "This is not the lease's latest epoch. Look at the lease again.").because(CauseStale)
	case !r.Tick.IsZero() && !r.Tick.Equal(tick.at):
		return d.refuse(Conflict, "A later tick has come, and only the latest can run again.").because(CauseSuperseded)
	case tick.at.IsZero():
		return d.refuse(Conflict, "No tick of this lease has come yet. To run a job now, trigger it.").because(CauseNoTick)
	case tick.closed && d.lastTickFate() == CauseSucceeded:
		return d.refuse(Conflict, "The latest tick has succeeded, and never runs again.").because(CauseSucceeded)
	}
	next := tick.started + 1
	if tick.closed || tick.allowed < next {
		tick.allowed = next
	}
	tick.closed, tick.revoked, tick.retry = false, false, next
	d.requireCommit()
	d.lastTick = tick
	return nil
}

// missedLatestTick is the schedule's latest tick, if it was expected and never granted.
func (d *Draft) missedLatestTick() time.Time {
	s := d.parsedSchedule()
	if s == nil {
		return time.Time{}
	}
	latest := s.Latest(d.now)
	if !latest.After(d.lastTick.at) || d.Expectation != nil && latest.Before(d.Expectation.Since) {
		return time.Time{}
	}
	return latest
}

// RetryTick is the tick that a Retry has reopened, until somebody starts it.
func (r *Record) RetryTick() time.Time {
	if last := r.lastTick; !last.closed && last.started < last.retry {
		return last.at
	}
	return time.Time{}
}

// OvertakenRetry is the tick that a Retry had reopened, if the LastTick began first.
func (r *Record) OvertakenRetry() time.Time { return r.lastTick.overtook }
