package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/job"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

// A runReport prints what `run` has to say, and chooses its exit code.
type runReport struct {
	line      *runLine
	lastFault time.Time
	graceSeen time.Time
}

func (r *runReport) Warn(message string) {
	sayOfLease(r.line.cmd, r.line.spec.Name, message)
}

func (r *runReport) Mention(message string) {
	if r.chatty() {
		r.Warn(message)
	}
}

// Retrying speaks once a minute at most. A standby never gives up, and a grace that
// outlasts a minute may last for hours, so those speak even where no terminal is.
func (r *runReport) Retrying(fault error) {
	var longGrace bool
	if problem, answered := errors.AsType[*leasesvc.Error](fault); answered && problem.Code == "recovering" {
		r.graceSeen = cmp.Or(r.graceSeen, time.Now())
		longGrace = time.Since(r.graceSeen) > time.Minute
	}
	if (r.line.spec.Standby || r.chatty() || longGrace) && time.Since(r.lastFault) > time.Minute {
		r.lastFault = time.Now()
		r.Warn("still trying: " + fault.Error())
	}
}

func (r *runReport) AwaitingAttempt(refusal *leasesvc.Error) {
	r.Mention("waiting to take over if this tick's run fails: " + whyHeld(refusal))
}

func (r *runReport) StandingByAgain(loss error) {
	r.Warn("the lease was lost, so standing by again: " + explain(loss).Error())
}

// chatty is false under cron, which mails any output.
func (r *runReport) chatty() bool { return r.line.verbose || term.IsTerminal(int(os.Stderr.Fd())) }

// conclude turns the end of a job into an exit code and at most one line.
func (r *runReport) conclude(end *job.Ending, err error) error {
	unrecorded := errors.Is(err, leasesvc.ErrUnreleased)
	if end == nil {
		return r.concludeUnstarted(err)
	}
	if lock, ok := errors.AsType[*job.LockError](end.Err); ok {
		end.Err = r.explainLock(lock)
	}
	switch {
	case errors.Is(err, leasesvc.ErrLost):
		return r.exit(exitLost, fmt.Errorf("the lease was lost while the command ran: %w", explain(err)))
	case unrecorded && end.Err != nil:
		return r.exit(end.Code, fmt.Errorf("%w; %w", end.Err, err))
	case unrecorded:
		return r.exit(end.Code, err)
	}
	return r.exit(end.Code, end.Err)
}

func (r *runReport) concludeUnstarted(err error) error {
	refusal, _ := errors.AsType[*leasesvc.Error](err)
	if cannot, ok := errors.AsType[*supervise.ExecError](err); ok {
		if r.line.spec.ShellLine == "" && needsShell(cannot) {
			err = fmt.Errorf("%w; for builtins, variables and other shell syntax, put the whole line in quotes after -c", err)
		}
		return r.exit(cannot.Code(), notStarted(err))
	}
	if lock, ok := errors.AsType[*job.LockError](err); ok {
		return r.exit(lock.Code(), notStarted(r.explainLock(lock)))
	}
	if got, ok := errors.AsType[job.SignalError](err); ok {
		if r.line.spec.Standby {
			return r.exit(got.Code(), nil) // that is how a standby is meant to end
		}
		return r.exit(got.Code(), notStarted(err))
	}
	switch {
	case errors.Is(err, job.ErrDrained):
		return r.skip(0, false, "")
	case errors.Is(err, leasesvc.ErrTickTaken):
		return r.skip(0, r.chatty() || datedInFuture(refusal), whyTaken(refusal))
	case errors.Is(err, leasesvc.ErrDone):
		return r.skip(0, r.chatty(), whyDone(refusal))
	case errors.Is(err, leasesvc.ErrHeld) && !refusal.Tick.IsZero() && !refusal.TickStarted():
		return r.skip(exitHeld, true, fmt.Sprintf("nobody has run the tick of %s, but %s", clock(refusal.Tick), whyHeld(refusal)))
	case errors.Is(err, leasesvc.ErrHeld):
		// A run without --once that meets a done name is not losing to a rival: it runs nowhere.
		return r.skip(exitHeld, r.chatty() || refusal.Reason == "done", whyHeld(refusal))
	case errors.Is(err, leasesvc.ErrNotFound): // an acquire has no unknown names
		return r.exit(exitUnavailable, notStarted(fmt.Errorf("check --url: %w", err)))
	}
	return r.exit(exitCodeOf(err), notStarted(r.line.conn.explain(err)))
}

func (r *runReport) explainLock(lock *job.LockError) error {
	return errors.New(ofLease(lock.Summary(), r.line.conn.explain(lock.Err).Error()))
}

// needsShell reports whether a shell might have understood what is no program:
// anything but the plain path of a file.
func needsShell(cannot *supervise.ExecError) bool {
	return cannot.Name == "." || cannot.Code() == 127 && (!strings.Contains(cannot.Name, "/") || strings.ContainsAny(cannot.Name, "= $~;|&<>("))
}

func (r *runReport) skip(code int, aloud bool, why string) error {
	if aloud {
		r.Warn("skipped: " + why)
	}
	if r.line.given("skip-exit-code") {
		code = r.line.skipExitCode
	}
	return r.exit(code, nil)
}

func (r *runReport) exit(code int, err error) error {
	if err != nil {
		err = errors.New(ofLease(r.line.spec.Name, err.Error()))
	}
	return &exitError{code, err}
}
