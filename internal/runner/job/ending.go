package job

import (
	"cmp"
	"errors"
	"fmt"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

var (
	errMaxRuntime = errors.New("stopped by --max-runtime")
	errDeadline   = errors.New("the command was stopped: its lease was about to end")
	errOutlived   = errors.New("the command left processes behind, which were stopped")
	errCutShort   = errors.New("the command left processes behind, whose work was cut short")
)

// conclude says how the command ended, to the caller and for the history.
func (j *job) conclude(held tenure, result supervise.Result, stoppedBy error) (Ending, leasesvc.Result) {
	code := result.Code
	got, signalled := errors.AsType[SignalError](stoppedBy)
	unwell, isUnwell := errors.AsType[*unwellError](stoppedBy)
	switch {
	case result.Err != nil:
		return Ending{code, fmt.Errorf("the command was killed: %w", result.Err)}, leasesvc.Result{ExitCode: code, Note: result.Err.Error()}
	case signalled && j.stepsDown(got, code) && held.lost() == nil:
		return Ending{Code: code}, leasesvc.Result{Succeeded: true, Note: got.Error()}
	case signalled: // work that was cut short is no success, however it exits
		return Ending{Code: code}, stopped(code, got.Code(), got.Error())
	case errors.Is(stoppedBy, errMaxRuntime):
		return Ending{exitTimedOut, fmt.Errorf("the command was %w, after %v", errMaxRuntime, j.MaxRuntime)},
			leasesvc.Result{ExitCode: exitTimedOut, Note: errMaxRuntime.Error()}
	case isUnwell:
		return Ending{exitUnwell, fmt.Errorf("the command was %w", unwell)}, leasesvc.Result{ExitCode: exitUnwell, Note: unwell.note()}
	case stoppedBy != nil, result.Killed, result.CutShort && !result.Outlived:
		return Ending{ExitLost, errDeadline}, stopped(code, ExitLost, "stopped because the lease was lost")
	case result.CutShort:
		return Ending{code, errCutShort}, leasesvc.Result{ExitCode: cmp.Or(code, 1), Note: errCutShort.Error()}
	case result.Outlived: // often just an agent or a shared connection, so the exit code stands
		return Ending{code, errOutlived}, leasesvc.Result{ExitCode: code, Note: errOutlived.Error()}
	}
	return Ending{Code: code}, leasesvc.Result{ExitCode: code}
}

// stopped records an exit code that says so, even if the command chose an ordinary one. Alerts go by that.
func stopped(code, instead int, why string) leasesvc.Result {
	switch {
	case code > 128:
		return leasesvc.Result{ExitCode: code, Note: why}
	case code != 0:
		why += fmt.Sprint("; the command exited ", code)
	}
	return leasesvc.Result{ExitCode: instead, Note: why}
}

// stepsDown reports whether a signal has ended a leader as leaders are meant to end.
// With Once, that would mark unfinished work as done.
func (j *job) stepsDown(got SignalError, code int) bool {
	return j.Standby && !j.Options.Once && (got.deliberate() || code == 0)
}
