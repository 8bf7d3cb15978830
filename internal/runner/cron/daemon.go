// Package cron is the daemon behind `leasesvc cron run`.
//
// The daemon only decides when to ask for a tick. That a tick runs once, and
// that a job never overlaps itself, is up to the job's lease: every host
// launches `leasesvc run --tick` for every tick, and one of them is granted it.
//
// The service also decides which version of the crontab counts, and which missed
// ticks are due: see package rules.
//
// Three loops run side by side, so that none waits for another's file or
// network: the scheduler, the reloader and the reporter.
package cron

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/crontab"
)

// DefaultRetryFor is the default of Config.RetryFor.
const DefaultRetryFor = 5 * time.Minute

// Config says what a daemon runs.
type Config struct {
	Group string
	// Host is this machine's name, for people.
	Host     string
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

	// RetryFor is how long a start at its tick waits for an outage to end.
	RetryFor time.Duration
	// CatchUp is how late a missed tick may start, unless its job's comment says otherwise.
	CatchUp time.Duration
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
	// Drain has each launch give up, now and later, unless it has been granted its lease or needs none.
	Drain()
}

// A Start is one tick of one job.
type Start struct {
	Job *crontab.Job
	// Tick is zero for @reboot, and for a run that was Triggered.
	Tick      time.Time
	Triggered bool
	// RetryFor is how long the start may wait for an outage to end.
	RetryFor time.Duration
}

// onSchedule is false for a retry of a tick from before the schedule was changed.
func (s Start) onSchedule() bool { return !s.Triggered && s.Job.Schedule.Latest(s.Tick).Equal(s.Tick) }

type daemon struct {
	Config
	instance string
	clock    *clock
	// file is the crontab in force, and fault says why a later one is not.
	file  atomic.Pointer[crontab.File]
	fault atomic.Pointer[string]
	// group is the answer to the latest report.
	group atomic.Pointer[leasesvc.Group]

	// A send on one of these wakes a loop, and never blocks.
	wakeScheduler, wakeReporter, jobEnded chan struct{}

	// running is the context of the jobs.
	running  context.Context
	mu       sync.Mutex
	draining atomic.Bool
	inFlight map[*Start]bool
	// tasks counts the loops and the launches.
	tasks sync.WaitGroup
}

// Run runs the crontab until ctx ends. It then waits for the running jobs, and stops them
// if stop ends. It returns an error only if the file cannot be used, and then it has run nothing.
func Run(ctx, stop context.Context, config Config) error {
	running, stopJobs := context.WithCancel(stop)
	defer stopJobs()
	d := &daemon{
		Config:        config,
		instance:      rand.Text()[:8],
		clock:         newClock(config.HostClock),
		wakeScheduler: make(chan struct{}, 1),
		wakeReporter:  make(chan struct{}, 1),
		jobEnded:      make(chan struct{}, 1),
		running:       running,
		inFlight:      map[*Start]bool{},
	}
	defer d.reportLast()
	content, err := d.Read()
	if err == nil {
		err = d.load(content)
	}
	if err != nil {
		d.setFault(err)
		return err
	}
	d.Log.Info("MAILTO is not honoured: the output of jobs goes to this log, and to `leasesvc logs`")
	for _, job := range d.file.Load().Jobs {
		if job.Schedule == nil {
			d.launch(Start{Job: job})
		}
	}
	d.tasks.Go(func() { d.reload(ctx, content) })
	d.tasks.Go(func() { d.keepReporting(running) })
	d.schedule(ctx)
	d.drain(stop)
	stopJobs()
	d.tasks.Wait()
	return nil
}

// clashes reports whether two launches on one host must not overlap: they are for one
// tick, or the job has no lease to keep them apart. A line that calls `run` itself may
// mean to queue behind its last run.
func (s *Start) clashes(other *Start) bool {
	job := s.Job
	return job.Name == other.Job.Name && (job.Kind == crontab.EveryHost || job.Kind == crontab.Leased && s.Tick.Equal(other.Tick))
}

// launch starts a job in the background. It reports false if that clashes with one under way.
func (d *daemon) launch(start Start) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.draining.Load() {
		return true
	}
	for other := range d.inFlight {
		if start.clashes(other) {
			return false
		}
	}
	d.inFlight[&start] = true
	d.tasks.Go(func() {
		d.Launcher.Launch(d.running, start)
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.inFlight, &start)
		wake(d.jobEnded)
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
