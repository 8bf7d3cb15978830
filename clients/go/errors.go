package leasesvc

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// Test for these with [errors.Is]. Where the server gave the answer,
// [errors.As] finds an [*Error] too.
var (
	// ErrHeld means that the lease is held, reserved for its queue, or within
	// a minimum hold or a lock delay.
	ErrHeld = errors.New("lease is held")
	// ErrTickTaken means that the tick has succeeded or has no attempt left.
	ErrTickTaken = errors.New("tick is taken")
	// ErrDone means that a term with [Options.Once] has succeeded. Its result is
	// in [Error.Result].
	ErrDone = errors.New("already done")
	// ErrLost means that the term ended, was revoked, or was not renewed in time.
	ErrLost = errors.New("lease lost")
	// ErrUnavailable means that no server gave an answer in time. It says
	// nothing about the lease.
	ErrUnavailable = errors.New("lease service unavailable")
	// ErrUnreleased means that the work ran but its release was not confirmed, or that
	// the term was lost under work that committed a fenced transaction and returned nil.
	// The term will expire, and its tick may not count as a success.
	ErrUnreleased = errors.New("the work ran, but the lease was not released")
	// ErrNotFound means that the lease was never acquired, or was forgotten.
	ErrNotFound = errors.New("lease not found")
	// ErrInvalid means that the request is wrong, and retrying will not help.
	ErrInvalid = errors.New("invalid request")
	// ErrDenied means that the API key is missing, wrong or not allowed to do this.
	ErrDenied = errors.New("access denied")
)

// Error is a problem that the server reported, or bad input that the client
// refused in the same form without asking.
type Error struct {
	Status int `json:"status"`
	// Code is stable: held, tick_taken, lost, invalid, queue_full and so on.
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// Field names the input at fault.
	Field string `json:"field,omitzero"`
	// Reason refines the code. For a lost term it is an outcome, or "unknown". For
	// a taken tick it is succeeded, running, failed, revoked, superseded or paused.
	Reason string `json:"reason,omitzero"`
	// Tick is the tick that a refused acquire asked for.
	Tick time.Time `json:"tick,omitzero"`
	// Checkpoint and Result come with [ErrDone]. Result is the successful term's [Result.Value], or nil.
	Checkpoint string  `json:"checkpoint,omitzero"`
	Result     *string `json:"result,omitzero"`
	// Lease is the lease at the time, with its holder. It may be nil.
	Lease *Lease `json:"lease,omitzero"`

	retryAfter time.Duration
	subject    subject
	waited     time.Duration
}

// The codes, reasons and outcomes that the client acts on.
const (
	codeHeld       = "held"
	codeTickTaken  = "tick_taken"
	codeDone       = "done"
	codeLost       = "lost"
	codeRecovering = "recovering"
	codeOverloaded = "overloaded"
	// codeProxy is the client's own, for a fault in a proxy's settings.
	codeProxy = "proxy"

	reasonStarting   = "starting"
	reasonSucceeded  = "succeeded"
	reasonDone       = "done"
	reasonSuperseded = "superseded"

	outcomeUnstarted = "unstarted"
	outcomeRevoked   = "revoked"
	outcomePreempted = "preempted"
)

// Is matches the problem to the package's sentinel errors.
func (e *Error) Is(target error) bool {
	switch e.Status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		return target == ErrInvalid
	case http.StatusUnauthorized, http.StatusForbidden:
		return target == ErrDenied
	case http.StatusNotFound:
		return target == ErrNotFound && e.Code == "not_found"
	case http.StatusConflict:
		return target == ErrHeld && e.Code == codeHeld || target == ErrTickTaken && e.Code == codeTickTaken ||
			target == ErrDone && e.Code == codeDone
	case http.StatusGone:
		return target == ErrLost && e.Code == codeLost
	}
	return target == ErrUnavailable && e.Status >= http.StatusInternalServerError
}

// TickStarted reports whether the refused tick is running, or was the last to
// run. If not, an [ErrHeld] means that nobody has run it.
func (e *Error) TickStarted() bool {
	if e.Lease == nil || e.Tick.IsZero() {
		return false
	}
	last := e.Lease.Previous
	return e.Lease.Tick.Equal(e.Tick) || last != nil && last.Tick.Equal(e.Tick) && last.Outcome != outcomeUnstarted
}

func invalid(field, detail string) *Error {
	return &Error{Status: http.StatusBadRequest, Code: "invalid", Field: field, Detail: field + " " + detail}
}

// problemOf returns the server's answer within err, or an empty one.
func problemOf(err error) *Error {
	if problem, ok := errors.AsType[*Error](err); ok {
		return problem
	}
	return &Error{}
}

// isFault reports whether a try failed without settling anything, so that
// another may do better.
func isFault(err error) bool {
	problem := problemOf(err)
	return err != nil && (problem.Status == 0 || problem.Status >= http.StatusInternalServerError && problem.Code != codeRecovering)
}

// isMisrouted reports whether a fault comes from a proxy's settings, which waiting does not mend.
func isMisrouted(err error) bool { return problemOf(err).Code == codeProxy }

// isOutage reports whether a call failed in a way that waiting may mend.
func isOutage(err error) bool { return errors.Is(err, ErrUnavailable) && !isMisrouted(err) }

// mayMend reports whether a caller that waits for ever should ask again.
func mayMend(err error) bool {
	return errors.Is(err, ErrLost) || isOutage(err) || problemOf(err).Status == http.StatusTooManyRequests
}

// verdicts are the errors by which Do says that it did not call the work, or that the work ran to its end.
var verdicts = []error{ErrHeld, ErrTickTaken, ErrDone, ErrUnavailable, ErrNotFound, ErrInvalid, ErrDenied, ErrUnreleased}

// fromWork keeps a work that failed on some other lease from passing for a skip.
func fromWork(err error) error {
	if slices.ContainsFunc(verdicts, func(target error) bool { return errors.Is(err, target) }) {
		return &workError{err}
	}
	return err
}

type workError struct{ error }

func (e *workError) Is(target error) bool {
	return !slices.Contains(verdicts, target) && errors.Is(e.error, target)
}

func (e *workError) As(target any) bool { return errors.As(e.error, target) }

// join adds more to err on the same line, unless err already holds it.
func join(err, more error) error {
	if err == nil || more == nil || errors.Is(err, more) {
		return cmp.Or(err, more)
	}
	return fmt.Errorf("%w; %w", err, more)
}
