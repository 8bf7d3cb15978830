// Package job is what `leasesvc run` does: it gets a lease, keeps a command
// within the lease's terms, and records how the command ended.
//
// It takes over the signals of its process, which runs one job and nothing else.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

// The exit codes of a command that was stopped, after sysexits.h and timeout(1).
const (
	exitUnwell   = 70
	ExitLost     = 76
	exitTimedOut = 124
)

// The exit codes of a lock that was refused, which are those of any refused call.
const (
	exitInvalid     = 64
	exitUnavailable = 69
	exitDenied      = 77
)

// A Spec says what to run, and under which lease.
type Spec struct {
	Name    string
	Options leasesvc.Options
	// Lock, if set, names a second lease. It is waited for under the first, and
	// held while the command runs.
	Lock string
	// Standby waits for ever, and queues again after a loss, or when the command is unwell.
	Standby bool
	// Drain, if set, is read to its end. A job whose work has not begun by then
	// gives up with [ErrDrained], and any other goes on.
	Drain io.Reader

	// Command is a program and its arguments. ShellLine takes its place, and is
	// run by the user's shell.
	Command   []string
	ShellLine string

	Grace      time.Duration // from TERM to KILL
	MaxRuntime time.Duration // zero for no limit
	KeepOutput bool
	// KeepCheckpoint saves what the command writes to LEASE_CHECKPOINT_FILE.
	KeepCheckpoint bool
	Health         Health
}

// A Reporter is told what happens before the job is over.
type Reporter interface {
	// Warn is told of something that a person should look into.
	Warn(message string)
	// Mention is told of something that is harmless, and would recur at every run.
	Mention(message string)
	// Retrying is told of each fault that is tried again.
	Retrying(fault error)
	// AwaitingAttempt is told that the tick runs elsewhere, and that this job
	// waits to take over if that run fails.
	AwaitingAttempt(refusal *leasesvc.Error)
	// StandingByAgain is told that a standby has lost the lease.
	StandingByAgain(loss error)
}

// An Ending is how a command ended.
type Ending struct {
	Code int
	// Err says what the exit code does not, and is often nil.
	Err error
}

// A job is one call of [Run].
type job struct {
	Spec
	client *leasesvc.Client
	report Reporter

	command, healthCommand program
	stops                  chan os.Signal
	// drainOrBegin lets only the first of a drain and the work's beginning count.
	drainOrBegin sync.Once

	// ending is nil until the command has run under the latest term.
	ending *Ending
	// checkpoint is the running term's, if it is to be kept.
	checkpoint *checkpointFile
	// output is the latest term's, until it is saved.
	output *keptOutput
	saving sync.WaitGroup
}

// Run runs the job. The ending is nil if the command was not started, and then
// the error says why. With an ending, the error is about the lease: it was lost,
// or not released.
func Run(ctx context.Context, client *leasesvc.Client, spec Spec, report Reporter) (*Ending, error) {
	j := &job{Spec: spec, client: client, report: report, stops: make(chan os.Signal, 8)}
	// Looking first makes a broken host fail loudly, even when it would have lost.
	if err := j.findPrograms(); err != nil {
		j.recordUnstartable(ctx, err)
		return nil, err
	}
	ctx, stop := UntilSignal(ctx) // first, or a signal could be caught and not end the wait
	defer stop()
	supervise.Notify(j.stops)
	ctx, stopDrain := j.untilDrained(ctx)
	defer stopDrain()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed stderr must not end the renewals

	debug.SetGCPercent(25) // little is live, and a standby may hold its memory for months
	runtime.GOMAXPROCS(1)  // more would only wake each other, and a host may have a thousand of these

	options := j.Options
	options.OnError = func(err error) { j.onError(ctx, err) }
	var err error
	if j.Standby {
		err = j.standBy(ctx, options, j.work)
	} else {
		j.warnAboutSchedule(ctx)
		options.AwaitAttempt, options.RetryFor = true, retryLimit(options, time.Now())
		err = client.Do(ctx, j.Name, options, j.work)
	}
	j.saveOutput(ctx)
	j.saving.Wait()
	return j.ending, err
}

// A program is a file to execute, and its arguments from its name on.
type program struct {
	path string
	args []string
}

func (j *job) findPrograms() (err error) {
	if j.ShellLine != "" {
		j.command, err = inShell("-c", j.ShellLine)
	} else {
		j.command.args = j.Command
		j.command.path, err = supervise.LookPath(j.Command[0])
	}
	if err == nil && j.Health.Line != "" {
		j.healthCommand, err = inShell("--health-cmd", j.Health.Line)
	}
	return err
}

func inShell(flag, line string) (program, error) {
	shell := cmp.Or(os.Getenv("SHELL"), "/bin/sh")
	path, err := supervise.LookPath(shell)
	if err != nil {
		return program{}, fmt.Errorf("%s needs the shell that SHELL names, or /bin/sh without it: %w", flag, err)
	}
	return program{path, []string{shell, "-c", line}}, nil
}

func (j *job) onError(ctx context.Context, err error) {
	refusal, _ := errors.AsType[*leasesvc.Error](err)
	switch {
	case j.Standby && errors.Is(err, leasesvc.ErrLost):
		j.ending = nil
		j.saveOutput(ctx)
		j.report.StandingByAgain(err)
	case errors.Is(err, leasesvc.ErrHeld):
		j.report.AwaitingAttempt(refusal)
	default:
		j.report.Retrying(err)
	}
}
