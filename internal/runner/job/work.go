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

// work runs the command under one term. It returns an error only if the command
// was not started.
func (j *job) work(ctx context.Context, term *leasesvc.Term) error {
	j.ending = nil
	j.ignoreDrain()
	var record leasesvc.Result
	var err error
	if j.Lock == "" {
		record, err = j.runCommand(ctx, tenure{own: term})
	} else {
		record, err = j.runUnderLock(ctx, term)
	}
	if err != nil {
		record = unstarted(err)
	}
	term.SetResult(record)
	return err
}

// runCommand returns what the history is to record, or why the command was not started.
func (j *job) runCommand(ctx context.Context, held tenure) (leasesvc.Result, error) {
	term := held.own
	// Only those that come from now on are meant for this command.
	messages := make(chan os.Signal, 8)
	supervise.NotifyMessages(messages)
	defer signal.Stop(messages)

	defer func() { j.checkpoint.remove() }()
	process, output, err := j.start(ctx, held)
	if err != nil {
		return leasesvc.Result{}, err
	}
	var overdue <-chan time.Time
	if j.MaxRuntime > 0 {
		overdue = time.After(j.MaxRuntime)
	}
	if output != nil {
		j.output = keepOutput(output, term)
	}
	stopSaving := j.keepSaving(term)
	stoppedBy := j.attend(ctx, held, process, messages, overdue)
	stopSaving()
	ending, record := j.conclude(held, process.Wait(), stoppedBy)
	if record.Checkpoint, err = j.checkpoint.changed(); err != nil {
		ending.Err, record.Note = cmp.Or(ending.Err, err), cmp.Or(record.Note, err.Error())
	}
	if output != nil {
		j.output.patienceEnds = overdue
		if stoppedBy != nil {
			j.output.patienceEnds = time.After(passOnPatience)
		}
		if err := j.output.settle(); err != nil {
			record.Note = cmp.Or(record.Note, err.Error())
		}
	}
	j.ending = &ending
	return record, nil
}

// start returns a capture only if the output is to be kept.
func (j *job) start(ctx context.Context, held tenure) (process *supervise.Process, output *capture, err error) {
	if err := cmp.Or(held.lost(), context.Cause(ctx)); err != nil {
		return nil, nil, err
	}
	if j.KeepCheckpoint {
		if j.checkpoint, err = newCheckpointFile(held.own.Checkpoint()); err != nil {
			return nil, nil, fmt.Errorf("--keep-checkpoint needs a temporary file; check TMPDIR: %w", err)
		}
	}
	command := supervise.Command{
		Path:  j.command.path,
		Args:  j.command.args,
		Env:   j.commandEnv(held.own),
		Grace: j.Grace,
		// A success here is final, and nobody is there to see that it came too soon.
		AwaitSession: scheduled(j.Options) || !j.Options.Tick.IsZero() || j.Options.Once,
		OnStuck: func() {
			j.report.Warn("part of the command has survived KILL, perhaps as another user; waiting for it to end")
		},
	}
	if j.KeepOutput {
		if output, err = newCapture(os.Stdout, os.Stderr, newSecrets(os.Environ(), j.command.args)); err != nil {
			j.report.Warn("the output will not be kept: " + err.Error())
		} else {
			command.Stdout, command.Stderr = output.stdout, output.stderr
		}
	}
	deadline, _, _ := held.deadline()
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
func (j *job) attend(ctx context.Context, held tenure, process *supervise.Process, messages <-chan os.Signal, overdue <-chan time.Time) (stoppedBy error) {
	unwell, stopChecks := j.watchHealth(ctx, held.own)
	defer stopChecks()
	for cancelled := ctx.Done(); ; {
		deadline, ownMoved, lockMoved := held.deadline()
		process.SetDeadline(deadline)
		select {
		case <-ownMoved:
		case <-lockMoved:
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
			if lost := held.lost(); lost != nil { // else it was a signal, which comes by itself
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
	// The command gets no key, nor a URL that may hold one as its password.
	return append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return name == "LEASESVC_API_KEY" || name == "LEASESVC_API_KEY_FILE" ||
			name == "LEASESVC_URL" && strings.Contains(value, "@") ||
			slices.ContainsFunc(facts, func(fact string) bool { return strings.HasPrefix(fact, name+"=") })
	}), facts...)
}
