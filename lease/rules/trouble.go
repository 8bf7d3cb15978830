package rules

import "time"

// Trouble is why a lease needs somebody's attention.
type Trouble string

// The kinds of trouble. A lease that has several shows the first.
const (
	TroubleUnreadable Trouble = "unreadable"
	TroubleFuture     Trouble = "future" // its last tick or success is dated in the future
	TroubleOverdue    Trouble = "overdue"
	TroubleFailed     Trouble = "failed"
	TroubleCrontab    Trouble = "crontab" // see Record.FleetTrouble
)

// Trouble is empty if all is well. A failure counts until another term begins,
// or the job is retired.
func (s Status) Trouble() Trouble {
	switch {
	case s.unreadable != nil:
		return TroubleUnreadable
	case s.FleetTrouble() != "":
		return TroubleCrontab
	case s.Retain > 0 && s.Expectation == nil: // names for one use come and go
		return ""
	case s.datedAhead(s.Now):
		return TroubleFuture
	case s.Overdue():
		return TroubleOverdue
	case !s.open() && s.LastFailed() && !s.Retired():
		return TroubleFailed
	}
	return ""
}

// LastFailed reports whether the last ended term was a job that went wrong.
func (r *Record) LastFailed() bool { return r.Previous != nil && r.Previous.Failure() }

// Overdue reports whether nothing runs, though a tick has gone by with no success or
// a holder is expected. It also does if a run is in the way of a tick that is late.
func (s Status) Overdue() bool {
	if s.open() {
		tick := s.BlockedTick()
		return !tick.IsZero() && s.Now.Sub(tick) > s.Late()
	}
	at := s.OverdueAt()
	return !at.IsZero() && s.Now.After(at)
}

// MissedTick is the first tick since the last success, or the BlockedTick, while the job is overdue.
func (s Status) MissedTick() time.Time {
	switch {
	case !s.Overdue():
		return time.Time{}
	case s.open():
		return s.BlockedTick()
	}
	return s.dueAt
}

// AttemptsLeft is how often the last tick may still be started.
func (r *Record) AttemptsLeft() int {
	if r.lastTick.closed {
		return 0
	}
	return max(r.lastTick.allowed-r.lastTick.started, 0)
}

// AttentionAt is the earliest time at which the lease can be in Trouble unless
// something is written, or zero for never. Stores index it.
//
// Renewals must not change an indexed column, so a term whose expiry would be
// trouble counts from its start. Look at the Status of what the index finds.
func (r *Record) AttentionAt() time.Time {
	switch {
	case r.FleetTrouble() != "":
		return r.WrittenAt
	case r.Retain > 0 && r.Expectation == nil:
		return time.Time{}
	case r.datedAhead(r.WrittenAt):
		return r.WrittenAt
	case r.Retired() && !r.open():
		return time.Time{}
	case r.LastFailed():
		return earlier(r.Previous.EndedAt, r.WrittenAt)
	case r.open() && (r.Schedule != "" || !r.Term.Tick.IsZero() || r.Expectation != nil && r.Expectation.Held):
		return r.AcquiredAt
	}
	return r.OverdueAt()
}
