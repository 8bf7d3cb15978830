package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

var (
	errMaxRuntime = errors.New("stopped by --max-runtime")
	errDeadline   = errors.New("the command was stopped: its lease was about to end")
	errOutlived   = errors.New("the command left processes behind, which were stopped")
)

// work runs the command under one term. It returns an error only if the command
// was not started.
func (j *job) work(ctx context.Context, term *leasesvc.Term) error {
	j.ending = nil
	j.ignoreDrain()
	// Only those that come from now on are meant for this command.
	messages := make(chan os.Signal, 8)
	supervise.NotifyMessages(messages)
	defer signal.Stop(messages)

	defer func() { j.checkpoint.remove() }()
	process, output, err := j.start(ctx, term)
	if err != nil {
		result := leasesvc.Result{Unstarted: true, Note: "the command was not started"}
		if cannot, ok := errors.AsType[*supervise.ExecError](err); ok {
			result.ExitCode = cannot.Code()
		}
		term.SetResult(result)
		return err
	}
	var overdue <-chan time.Time
	if j.MaxRuntime > 0 {
		overdue = time.After(j.MaxRuntime)
	}
	stopSaving := j.keepSaving(term)
	stoppedBy := j.attend(ctx, term, process, messages, overdue)
	stopSaving()
	ending, record := j.conclude(term, process.Wait(), stoppedBy)
	if record.Checkpoint, err = j.checkpoint.changed(); err != nil {
		ending.Err, record.Note = cmp.Or(ending.Err, err), cmp.Or(record.Note, err.Error())
	}
	if output != nil {
		j.output = &keptOutput{capture: output, term: term, patienceEnds: overdue}
		if stoppedBy != nil {
			j.output.patienceEnds = time.After(passOnPatience)
		}
		if err := j.output.settle(); err != nil {
			record.Note = cmp.Or(record.Note, err.Error())
		}
	}
	j.ending = &ending
	term.SetResult(record)
	return nil
}

// conclude says how the command ended, to the caller and for the history.
func (j *job) conclude(term *leasesvc.Term, result supervise.Result, stoppedBy error) (Ending, leasesvc.Result) {
	code := result.Code
	got, signalled := errors.AsType[SignalError](stoppedBy)
	unwell, isUnwell := errors.AsType[*unwellError](stoppedBy)
	switch {
	case result.Err != nil:
		return Ending{code, fmt.Errorf("the command was killed: %w", result.Err)}, leasesvc.Result{ExitCode: code, Note: result.Err.Error()}
	case signalled && j.Standby && !j.Options.Once && code == 0 && term.Err() == nil:
		// That is how a leader is meant to end. With Once, it would mark unfinished work as done.
		return Ending{}, leasesvc.Result{Succeeded: true, Note: got.Error()}
	case signalled: // work that was cut short is no success, however it exits
		return Ending{Code: code}, leasesvc.Result{ExitCode: cmp.Or(code, got.Code()), Note: got.Error()}
	case errors.Is(stoppedBy, errMaxRuntime):
		return Ending{ExitTimedOut, fmt.Errorf("the command was %w, after %v", errMaxRuntime, j.MaxRuntime)},
			leasesvc.Result{ExitCode: ExitTimedOut, Note: errMaxRuntime.Error()}
	case isUnwell:
		return Ending{ExitUnwell, fmt.Errorf("the command was %w", unwell)}, leasesvc.Result{ExitCode: ExitUnwell, Note: unwell.note()}
	case stoppedBy != nil, result.Killed:
		return Ending{ExitLost, errDeadline},
			leasesvc.Result{ExitCode: cmp.Or(code, ExitLost), Note: "stopped because the lease was lost"}
	case result.Outlived: // often just an agent or a shared connection, so the exit code stands
		return Ending{code, errOutlived}, leasesvc.Result{ExitCode: code, Note: errOutlived.Error()}
	}
	return Ending{Code: code}, leasesvc.Result{ExitCode: code}
}

// start returns a capture only if the output is to be kept.
func (j *job) start(ctx context.Context, term *leasesvc.Term) (process *supervise.Process, output *capture, err error) {
	if err := cmp.Or(term.Err(), context.Cause(ctx)); err != nil {
		return nil, nil, err
	}
	if j.KeepCheckpoint {
		if j.checkpoint, err = newCheckpointFile(term.Checkpoint()); err != nil {
			return nil, nil, fmt.Errorf("--keep-checkpoint needs a temporary file; check TMPDIR: %w", err)
		}
	}
	command := supervise.Command{
		Path:  j.command.path,
		Args:  j.command.args,
		Env:   j.commandEnv(term),
		Grace: j.Grace,
		OnStuck: func() {
			j.report.Warn("part of the command has survived KILL, perhaps as another user; waiting for it to end")
		},
	}
	if j.KeepOutput {
		if output, err = newCapture(os.Stdout, os.Stderr); err != nil {
			j.report.Warn("the output will not be kept: " + err.Error())
		} else {
			command.Stdout, command.Stderr = output.stdout, output.stderr
		}
	}
	deadline, _ := term.Deadline()
	process, err = supervise.Start(command, deadline)
	if err != nil && output != nil {
		output.finish()
	}
	if errors.Is(err, supervise.ErrTooLate) {
		err = fmt.Errorf("%w: %w", leasesvc.ErrLost, err)
	}
	return process, output, err
}

// attend passes deadlines and signals to the process until its tree is gone. It
// returns the first reason for which it was asked to stop, if any.
func (j *job) attend(ctx context.Context, term *leasesvc.Term, process *supervise.Process, messages <-chan os.Signal, overdue <-chan time.Time) (stoppedBy error) {
	unwell, stopChecks := j.watchHealth(ctx, term)
	defer stopChecks()
	for cancelled := ctx.Done(); ; {
		deadline, moved := term.Deadline()
		process.SetDeadline(deadline)
		select {
		case <-moved:
		case sig := <-j.stops:
			stoppedBy = cmp.Or(stoppedBy, error(SignalError{sig.(syscall.Signal)}))
			process.Relay(sig.(syscall.Signal))
		case sig := <-messages:
			process.Forward(sig.(syscall.Signal))
		case <-overdue:
			stoppedBy = cmp.Or(stoppedBy, errMaxRuntime)
			process.Terminate()
		case verdict := <-unwell:
			if stoppedBy == nil {
				stoppedBy = verdict
				process.Terminate()
			}
		case <-cancelled:
			cancelled = nil
			if lost := term.Err(); lost != nil { // else it was a signal, which comes by itself
				stoppedBy = cmp.Or(stoppedBy, lost)
				process.Terminate()
			}
		case <-process.Done():
			// A signal sent to the command too may have ended it before we heard.
			if flushSignals(); stoppedBy == nil && len(j.stops) > 0 {
				return SignalError{(<-j.stops).(syscall.Signal)}
			}
			return stoppedBy
		}
	}
}

// commandEnv is our own environment without the API key, and with the term's
// facts. Those that do not apply are empty, so that none is inherited from an
// enclosing run.
func (j *job) commandEnv(term *leasesvc.Term) []string {
	var tick, attempt, slot, checkpointPath string
	if term.Slot() >= 0 {
		slot = strconv.Itoa(term.Slot())
	}
	if j.checkpoint != nil {
		checkpointPath = j.checkpoint.path
	}
	if !term.Tick().IsZero() {
		tick, attempt = term.Tick().UTC().Format(time.RFC3339Nano), strconv.Itoa(term.Attempt())
	}
	facts := []string{
		"LEASE_NAME=" + term.Lease().Name,
		"LEASE_EPOCH=" + strconv.FormatInt(term.Epoch(), 10),
		"LEASE_TICK=" + tick,
		"LEASE_ATTEMPT=" + attempt,
		"LEASE_PREVIOUS=" + term.Previous().Outcome,
		"LEASE_SLOT=" + slot,
		"LEASE_CHECKPOINT=" + term.Lease().Checkpoint,
		"LEASE_CHECKPOINT_FILE=" + checkpointPath,
	}
	return append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return name == "LEASESVC_API_KEY" || name == "LEASESVC_API_KEY_FILE" ||
			name == "LEASESVC_URL" && strings.Contains(value, "@") ||
			slices.ContainsFunc(facts, func(fact string) bool { return strings.HasPrefix(fact, name+"=") })
	}), facts...)
}
