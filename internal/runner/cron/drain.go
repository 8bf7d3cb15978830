package cron

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasesvc/leasesvc/internal/runner/crontab"
)

// sayWaitingEvery is how often a draining daemon logs what it waits for.
const sayWaitingEvery = time.Minute

// drain starts nothing new, and returns when the running jobs have ended, or must be stopped.
// It does not wait for @reboot jobs, which are often meant never to end.
func (d *daemon) drain(stop context.Context) {
	d.mu.Lock()
	d.draining.Store(true)
	d.mu.Unlock()
	d.Launcher.Drain()
	wake(d.wakeReporter)
	remind := time.NewTicker(sayWaitingEvery)
	defer remind.Stop()
	for say := true; ; {
		jobs := d.awaitedJobs()
		if len(jobs) == 0 {
			return
		}
		if say {
			d.Log.Info("draining: nothing new starts, and a second signal stops the jobs", "waiting_for", strings.Join(jobs, ", "))
		}
		select {
		case <-d.jobEnded:
			say = false
		case <-remind.C:
			say = true
		case <-stop.Done():
			d.Log.Warn("stopping: running jobs get TERM and their grace", "jobs", strings.Join(jobs, ", "))
			return
		}
	}
}

func (d *daemon) awaitedJobs() (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for start := range d.inFlight {
		if start.Job.Schedule != nil {
			names = append(names, logName(start.Job))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// logName is the job's name, unless its line computes that.
func logName(job *crontab.Job) string { return cmp.Or(job.Name, fmt.Sprint("line ", job.Line)) }
