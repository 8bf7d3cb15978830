package rules

import (
	"errors"
	"time"
)

// Code names a kind of refusal.
type Code string

// The kinds of refusal, as the HTTP API spells them.
const (
	Held       Code = "held"
	TickTaken  Code = "tick_taken"
	Lost       Code = "lost"
	Recovering Code = "recovering"
	QueueFull  Code = "queue_full"
	NotFound   Code = "not_found"
	Conflict   Code = "conflict"
	Done       Code = "done"
)

// The kinds of refusal that the HTTP API words in other ways.
const (
	// TickAhead is a tick too far in the future by the database's clock.
	TickAhead Code = "tick_ahead"
	// NoSuchTick is a tick that is not one of its schedule's.
	NoSuchTick Code = "no_such_tick"
	// Unexplained is a release that must say how its term ended.
	Unexplained Code = "unexplained"
	// Unplaced is a queued request that is no longer in the queue.
	Unplaced Code = "unplaced"
	// Unreadable is a lease whose row this server cannot read.
	Unreadable Code = "unreadable"
)

// Cause narrows down a refusal other than Lost.
type Cause string

// The causes, as the HTTP API spells them in a problem's reason.
const (
	CauseSucceeded        Cause = "succeeded"
	CauseStarting         Cause = "starting"
	CauseRunning          Cause = "running"
	CauseFailed           Cause = "failed"
	CauseRevoked          Cause = "revoked"
	CauseSuperseded       Cause = "superseded"
	CausePaused           Cause = "paused"
	CauseDone             Cause = "done"
	CauseFull             Cause = "full"
	CauseSlotsHeld        Cause = "slots_held"
	CauseNameHeld         Cause = "name_held"
	CauseNoCandidate      Cause = "no_candidate"
	CauseAmbiguous        Cause = "ambiguous"
	CauseWouldBePreempted Cause = "would_be_preempted"
	CauseRecovering       Cause = "recovering"
	CauseStale            Cause = "stale"
	CauseUnreadable       Cause = "unreadable"
	CauseNoTick           Cause = "no_tick"
	CauseNoHost           Cause = "no_host"
	CauseFingerprint      Cause = "fingerprint"
	CauseNoTrigger        Cause = "no_trigger"
	CauseOutdated         Cause = "outdated"
	CauseReplacing        Cause = "replacing"
)

// Refusal is a fact about a lease that stands in a request's way.
type Refusal struct {
	Code   Code
	Detail string
	Reason Outcome // for Lost
	Cause  Cause
	Tick   time.Time // the tick that was asked for
	// Lease has no Record if there is no such lease.
	Lease Status
	// RetryAfter is the time until the obstacle lapses by itself.
	RetryAfter time.Duration

	retryable bool
	reserved  bool
}

func (r *Refusal) Error() string { return string(r.Code) + ": " + r.Detail }

// RefusalOf returns the refusal within err, or nil.
func RefusalOf(err error) *Refusal {
	r, _ := errors.AsType[*Refusal](err)
	return r
}

// Retryable reports whether waiting may help. It is false for nil.
func (r *Refusal) Retryable() bool { return r != nil && r.retryable }

// Reserved reports whether only the head of the queue is in the way.
func (r *Refusal) Reserved() bool { return r.reserved }

func (r *Refusal) because(cause Cause) *Refusal {
	if r != nil {
		r.Cause = cause
	}
	return r
}

func (d *Draft) refuse(code Code, detail string) *Refusal {
	r := &Refusal{Code: code, Detail: detail}
	if d.exists() {
		r.Lease = d.Status()
	}
	return r
}

// refuseUntil is nil once the end has come.
func (d *Draft) refuseUntil(end time.Time, code Code, detail string) *Refusal {
	if !d.now.Before(end) {
		return nil
	}
	r := d.refuse(code, detail)
	r.RetryAfter, r.retryable = end.Sub(d.now), true
	return r
}

// refuseLost also commits an expiry that is so far only a comparison with the
// clock, so that a renewal still in flight cannot bring the term back.
func (d *Draft) refuseLost(reason Outcome) *Refusal {
	if d.stored.open() && !d.open() {
		d.markDirty()
	}
	detail := "The term is over. Stop the work, and acquire again with a new secret."
	switch reason {
	case Unknown:
		detail = "No current or recent term matches. Stop the work, and check the name, secret and epoch."
	case Revoked, Preempted:
		detail = "The term was " + string(reason) + ". Stop the work, then release it."
	}
	r := d.refuse(Lost, detail)
	r.Reason = reason
	return r
}
