// Package cron is the daemon behind `leasesvc cron run`.
//
// The daemon only decides when to ask for a tick. That a tick runs once, and
// that a job never overlaps itself, is up to the job's lease: every host
// launches `leasesvc run --tick` for every tick, and one of them is granted it.
//
// Four loops run side by side, so that none waits for another's file or
// network: the scheduler, the reloader, the poller and the declarer.
package cron

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/crontab"
)

// DefaultRetryFor is how long after its tick a job may still start.
const DefaultRetryFor = 5 * time.Minute

// Config says what a daemon runs.
type Config struct {
	Group    string
	Client   *leasesvc.Client
	Launcher Launcher
	Log      *slog.Logger

	// Read returns the crontab's text, and Parse reads that text.
	Read  func() (string, error)
	Parse func(content string) (*crontab.File, error)
	// ReadOnce says that the text came from a pipe, and cannot be read again.
	ReadOnce bool
	// Reload has the file read again at once.
	Reload <-chan os.Signal

	// RetryFor is how long after its tick a job may still start.
	RetryFor time.Duration
	// HostClock is time.Now, except in tests.
	HostClock func() time.Time
}

// A Launcher starts jobs on this host.
type Launcher interface {
	// Check returns [crontab.Faults] if some jobs could never be started.
	Check(jobs []*crontab.Job) error
	// Launch returns once the job has ended or been skipped. When ctx ends, it
	// asks the job to stop, and gives it its grace.
	Launch(ctx context.Context, start Start)
}

// A Start is one tick of one job.
type Start struct {
	Job *crontab.Job
	// Tick is zero for @reboot.
	Tick time.Time
	// RetryFor is how long the start may wait for an outage to end.
	RetryFor time.Duration
}

// OnSchedule is false for a retry of a tick from before the schedule was changed.
func (s Start) OnSchedule() bool { return s.Job.Schedule.Latest(s.Tick).Equal(s.Tick) }

type daemon struct {
	Config
	clock *clock
	// file is the crontab in force.
	file atomic.Pointer[crontab.File]

	// A send on one of these wakes a loop, and never blocks.
	wakeScheduler, wakePoller chan struct{}
	listings                  chan listing

	mu       sync.Mutex
	inFlight map[flightKey]bool
	// tasks counts the loops and the launches.
	tasks sync.WaitGroup
}

// Run runs the crontab until ctx ends and the jobs have stopped. It returns an
// error only if the file cannot be used, and then it has run nothing.
func Run(ctx context.Context, config Config) error {
	d := &daemon{
		Config:        config,
		clock:         newClock(config.HostClock),
		wakeScheduler: make(chan struct{}, 1),
		wakePoller:    make(chan struct{}, 1),
		listings:      make(chan listing, 1),
		inFlight:      map[flightKey]bool{},
	}
	content, err := d.Read()
	if err != nil {
		return err
	}
	if err := d.load(content); err != nil {
		return err
	}
	d.Log.Info("MAILTO is not honoured: the output of jobs goes to this log, and to `leasesvc logs`")
	for _, job := range d.file.Load().Jobs {
		if job.Schedule == nil {
			d.launch(ctx, Start{Job: job})
		}
	}
	d.tasks.Go(func() { d.reload(ctx, content) })
	d.tasks.Go(func() { d.poll(ctx) })
	d.tasks.Go(func() { d.declare(ctx) })
	d.schedule(ctx)
	d.Log.Info("stopping: nothing new starts, and running jobs get TERM and their grace")
	d.tasks.Wait()
	return nil
}

// A flightKey is what two launches on this host must not share.
type flightKey struct {
	name string
	tick int64
}

// launch starts a job in the background. It reports false if the same tick is
// under way here, or for a job with no lease to keep it apart, any tick.
func (d *daemon) launch(ctx context.Context, start Start) bool {
	key := flightKey{name: start.Job.Name}
	if start.Job.Kind == crontab.Leased {
		key.tick = start.Tick.Unix()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if ctx.Err() != nil {
		return true
	}
	// A line that calls `run` itself may mean to queue behind its last run.
	if d.inFlight[key] && start.Job.Kind != crontab.SelfLeased {
		return false
	}
	d.inFlight[key] = true
	d.tasks.Go(func() {
		d.Launcher.Launch(ctx, start)
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.inFlight, key)
	})
	return true
}

// usesService reports whether the job's lease is on the daemon's own service.
func usesService(job *crontab.Job) bool { return job.Kind == crontab.Leased && !job.OwnService }

func wake(loop chan<- struct{}) {
	select {
	case loop <- struct{}{}:
	default:
	}
}

// remindEvery is how often a fault that lasts is logged again.
const remindEvery = 5 * time.Minute

// A lastingFault keeps a fault that is met every few seconds from filling the log.
type lastingFault struct{ logged time.Time }

// due reports whether the fault should be logged now.
func (f *lastingFault) due() bool {
	if !f.logged.IsZero() && time.Since(f.logged) < remindEvery {
		return false
	}
	f.logged = time.Now()
	return true
}

// clear reports whether there was a fault.
func (f *lastingFault) clear() bool {
	had := !f.logged.IsZero()
	f.logged = time.Time{}
	return had
}
