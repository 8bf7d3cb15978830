//go:build unix

package cron

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/leasesvc/leasesvc/internal/runner/crontab"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

const (
	// unleasedGrace is the time from TERM to KILL for a job that has no `run`
	// to keep it. It is the default of --grace.
	unleasedGrace = 10 * time.Second
	// passOnFor is how long the end of a job waits for its output. A process that
	// a job with no lease leaves behind may keep the pipes open for ever.
	passOnFor = 2 * time.Second
)

// A processLauncher runs each job in a leasesvc process of its own, since one
// process can supervise only one command.
type processLauncher struct {
	LauncherConfig
	children      *children
	starts, stops pacer
	// These are the ends of the pipe that each `run` has as drainFD.
	drainReader, drainWriter *os.File
}

// NewLauncher takes over the reaping of this process's children.
func NewLauncher(config LauncherConfig) (Launcher, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	drainReader, drainWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed log must not end the daemon
	return &processLauncher{config, newChildren(program), newPacer(startTurn), newPacer(stopTurn), drainReader, drainWriter}, nil
}

func (l *processLauncher) Drain() { l.drainWriter.Close() }

func (l *processLauncher) Launch(ctx context.Context, start Start) {
	job := start.Job
	name := logName(job)
	log := l.Log.With("job", name)
	if start.Triggered {
		log = log.With("triggered", true)
	} else if !start.Tick.IsZero() {
		log = log.With("tick", start.Tick.UTC().Format(time.RFC3339))
	}
	// A host that lacks the shell must leave the tick to the others.
	if _, err := supervise.LookPath(job.Shell()); err != nil {
		log.Error("not started", "error", err)
		return
	}
	due := time.Now()
	endTurn, ok := l.starts.await(ctx)
	defer endTurn()
	if !ok {
		return
	}
	start.RetryFor = max(start.RetryFor-time.Since(due), time.Second)
	var drain []uintptr
	if job.Kind == crontab.Leased {
		drain = append(drain, l.drainReader.Fd())
	}
	c, err := l.children.start(arguments(start, l.children.program), slices.Concat(l.Env, carriedVariables(job)), drain...)
	if err != nil {
		log.Error("not started", "error", err)
		return
	}
	l.starts.endAtLimit(endTurn, c.waitedForCPU)
	passedOn := l.connect(c, name, job.Input)
	alive, exited := context.WithCancel(context.Background())
	var working atomic.Bool
	stopped := make(chan struct{})
	cancelStop := context.AfterFunc(ctx, func() {
		defer close(stopped)
		// A `run` that has yet to start its job must not get the time to.
		if job.Kind == crontab.Leased && working.Load() {
			l.stopInTurn(alive, c)
		} else {
			l.stop(job, c)
		}
	})

	began := awaitStart(c, job, log)
	working.Store(true)
	endTurn()
	code := <-c.exitCode
	exited()
	took := time.Since(began).Round(time.Millisecond)
	if !cancelStop() {
		<-stopped
	}
	select {
	case <-passedOn:
	case <-time.After(passOnFor):
	}
	switch started := !began.IsZero(); {
	case started && code == 0:
		log.Info("ended", "exit_code", code, "took", took)
	case started:
		log.Error("failed", "exit_code", code, "took", took)
	case code == 0, ctx.Err() != nil:
		log.Debug("skipped") // if nobody runs the tick, `run` has said so itself
	default:
		log.Error("not started", "exit_code", code)
	}
}

// connect feeds the child its input and passes on its output, until the returned channel is closed.
func (l *processLauncher) connect(c *child, name, input string) <-chan struct{} {
	go func() {
		defer c.stdin.Close()
		_, _ = c.stdin.WriteString(input) // a job need not read it
	}()
	var streams sync.WaitGroup
	for from, to := range map[*os.File]io.Writer{c.stdout: l.Stdout, c.stderr: l.Stderr} {
		streams.Go(func() {
			defer from.Close()
			l.passOutput(to, name, from)
		})
	}
	passedOn := make(chan struct{})
	go func() {
		streams.Wait()
		close(passedOn)
	}()
	return passedOn
}

// awaitStart returns when the job's shell started, or zero if it never did.
func awaitStart(c *child, job *crontab.Job, log *slog.Logger) time.Time {
	defer c.started.Close()
	line, err := bufio.NewReader(c.started).ReadString('\n')
	if err != nil {
		return time.Time{}
	}
	began := time.Now()
	if job.Kind == crontab.Leased {
		epoch, attempt, _ := strings.Cut(strings.TrimSpace(line), " ")
		log = log.With("epoch", epoch, "attempt", attempt)
	}
	log.Info("started")
	return began
}

// stopInTurn returns once the child is no longer alive.
func (l *processLauncher) stopInTurn(alive context.Context, c *child) {
	endTurn, _ := l.stops.await(alive)
	defer endTurn()
	l.stops.endAtLimit(endTurn, c.waitedForCPU)
	l.children.terminate(c.pid)
	<-alive.Done()
}

// stop leaves a leased job to its `run`, which knows the job's grace and all its processes.
func (l *processLauncher) stop(job *crontab.Job, c *child) {
	if job.Kind == crontab.Leased {
		l.children.terminate(c.pid)
		return
	}
	// The shell dies at once, and its commands may still be cleaning up. Only
	// signal 0 tells when the last of a process group has gone.
	graceEnd := time.Now().Add(unleasedGrace)
	for err := syscall.Kill(-c.pid, syscall.SIGTERM); err == nil; err = syscall.Kill(-c.pid, 0) {
		if time.Now().After(graceEnd) {
			_ = syscall.Kill(-c.pid, syscall.SIGKILL)
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}
