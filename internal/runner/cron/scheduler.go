package cron

import (
	"context"
	"time"

	"github.com/leasesvc/leasesvc/internal/runner/crontab"
)

const (
	// lookEvery bounds a sleep, since timers stand still while a host is suspended.
	lookEvery = time.Second
	// alwaysInTime is how late a tick may start even if RetryFor is zero.
	alwaysInTime = 5 * time.Second
	// repeatLimit is how far the time may go back before a job with no lease
	// runs its ticks again. Cron has the same rule.
	repeatLimit = 3 * time.Hour
)

// A plan is where one job stands in its schedule.
type plan struct {
	job *crontab.Job
	// loaded and handledAt are on the monotonic clock, so that the instants can
	// be found again after the time is corrected.
	loaded, handledAt time.Time
	// Ticks up to handled are dealt with, and next is the first after it.
	handled, next time.Time
	lastStarted   time.Time
}

func (d *daemon) schedule(ctx context.Context) {
	var file *crontab.File
	var plans []*plan
	for {
		now, checked, jumped := d.clock.now()
		if jumped {
			d.Log.Warn("this host's clock jumped, or the host was suspended; asking the service for the time")
			wake(d.wakeReporter)
		}
		if loaded := d.file.Load(); loaded != file {
			file, plans = loaded, replan(plans, loaded.Jobs, now)
		}
		sleep := lookEvery
		for _, p := range plans {
			// A host that is fast would take a tick early, and so void the ticks
			// before it. Waiting costs nothing: no lease can be had meanwhile.
			if checked || !usesService(p.job) {
				d.startIfDue(p, now)
				sleep = min(sleep, p.next.Sub(now))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-d.wakeScheduler:
		case <-time.After(sleep):
		}
	}
}

// replan carries each job's progress over to a new file, so that a reload
// neither skips nor repeats a tick.
func replan(old []*plan, jobs []*crontab.Job, now time.Time) (plans []*plan) {
	byName := map[string]plan{}
	for _, p := range old {
		byName[p.job.Name] = *p
	}
	for _, job := range jobs {
		if job.Schedule == nil {
			continue
		}
		p, known := byName[job.Name]
		if !known {
			p = plan{loaded: time.Now(), handledAt: time.Now(), handled: now}
		}
		p.job, p.next = job, job.Schedule.Next(p.handled)
		plans = append(plans, &p)
	}
	return plans
}

// startIfDue starts the job's latest tick, however many have gone by.
func (d *daemon) startIfDue(p *plan, now time.Time) {
	schedule := p.job.Schedule
	if handled := now.Add(-time.Since(p.handledAt)); p.handled.Sub(handled) > jumpLimit {
		p.handled, p.next = handled, schedule.Next(handled)
	}
	if p.handledAt = time.Now(); now.After(p.handled) {
		p.handled = now
	}
	if now.Before(p.next) {
		return
	}
	tick := schedule.Latest(now)
	p.next = schedule.Next(now)
	left := min(tick.Add(d.RetryFor).Sub(now), p.next.Sub(now))
	switch {
	case tick.Before(now.Add(-time.Since(p.loaded) - jumpLimit)):
		// The time was corrected forwards, past a tick from before the job was loaded.
	case p.job.Kind != crontab.Leased && !tick.After(p.lastStarted) && p.lastStarted.Sub(tick) < repeatLimit:
		// The time was corrected backwards, and no lease would refuse the repeat.
	case left < -alwaysInTime && usesService(p.job):
		// The service says whether it is to be caught up.
	case left < -alwaysInTime:
		d.Log.Warn("too late to start this tick here", "job", p.job.Name, "tick", tick)
	case d.isOutdated(p.job):
		d.Log.Warn("skipped: the group's current crontab does not have this line", "job", p.job.Name, "tick", tick)
	default:
		p.lastStarted = tick
		if !d.launch(Start{Job: p.job, Tick: tick, RetryFor: max(left, time.Second)}) && p.job.Kind == crontab.EveryHost {
			d.Log.Warn("skipped: its last run on this host has not ended", "job", p.job.Name, "tick", tick)
		}
	}
}
