package cron

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/crontab"
	"github.com/leasesvc/leasesvc/internal/text"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// lastReportLimit is how long a daemon that is about to exit waits for the service.
const lastReportLimit = 3 * time.Second

// keepReporting tells the service which crontab this host has. The answers tell
// the database's time, the group's current crontab, and the runs that are due.
func (d *daemon) keepReporting(ctx context.Context) {
	var outage, trouble lastingFault
	toldOfNoClock := false
	for {
		select {
		case <-d.wakeReporter: // this very report answers it
		default:
		}
		again, asked, file, state := time.After(rules.ReportEvery), d.clock.read(), d.file.Load(), rules.HostRunning
		if d.draining.Load() {
			state = rules.HostDraining
		}
		group, err := d.report(ctx, state, file)
		// After a refusal the jobs must start all the same, to succeed or to fail aloud.
		if !errors.Is(err, leasesvc.ErrUnavailable) {
			d.clock.set(group.Clock, asked)
		}
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			d.follow(group, file)
			if outage.clear() {
				d.Log.Info("the service answers again")
			}
			if group.Trouble == "" {
				trouble.clear()
			} else if trouble.due() {
				d.Log.Warn("the group needs attention", "trouble", group.Trouble)
			}
			if group.Clock.IsZero() && !toldOfNoClock {
				toldOfNoClock = true
				d.Log.Warn("a proxy on the way drops the header Lease-Clock, so ticks follow this host's clock")
			}
		case outage.due():
			d.Log.Error("cannot report to the service, so jobs may be late or missed; trying again", "error", err)
		}
		wake(d.wakeScheduler)
		select {
		case <-ctx.Done():
			return
		case <-again:
		case <-d.wakeReporter:
		}
	}
}

// follow acts on the answer to a report of that file.
func (d *daemon) follow(group leasesvc.Group, file *crontab.File) {
	if before := d.group.Swap(&group); group.Version == file.Version() {
		if before != nil && before.Version != group.Version {
			d.Log.Info("this host has the group's current crontab", "version", group.Version)
		}
	} else if group.Version != "" && (before == nil || before.Version != group.Version) {
		d.Log.Warn("the group's current crontab is another, so this host runs only the jobs that both have", "version", file.Version(), "current", group.Version)
	}
	for _, due := range group.Due {
		if i := slices.IndexFunc(file.Jobs, func(job *crontab.Job) bool { return job.Name == due.Name }); i >= 0 {
			d.launch(Start{Job: file.Jobs[i], Tick: due.Tick, Triggered: due.Triggered, RetryFor: rules.ReportEvery})
		}
	}
}

// isOutdated reports whether the group's current crontab lacks a line that takes its
// lease in its own way. For any other job with a lease, the service decides that.
func (d *daemon) isOutdated(job *crontab.Job) bool {
	group := d.group.Load()
	return isReported(job) && !usesService(job) && group != nil && group.Version != "" &&
		group.Version != d.file.Load().Version() && !slices.Contains(group.Undeclared, job.Digest())
}

// reportLast is the daemon's last word. Without it, the host soon counts as silent.
func (d *daemon) reportLast() {
	ctx, cancel := context.WithTimeout(context.Background(), lastReportLimit)
	defer cancel()
	if _, err := d.report(ctx, rules.HostStopped, d.file.Load()); err != nil {
		d.Log.Debug("could not tell the service that this host has stopped", "error", err)
	}
}

// report takes a nil file if none has been loaded.
func (d *daemon) report(ctx context.Context, state rules.HostState, file *crontab.File) (leasesvc.Group, error) {
	r := leasesvc.HostReport{Host: d.Host, Instance: d.instance, State: string(state)}
	if fault := d.fault.Load(); fault != nil {
		r.Fault = *fault
	}
	if file != nil {
		r.Version = file.Version()
		for _, job := range file.Jobs {
			if job.HostZone {
				r.Zone = job.Timezone
			}
			if isReported(job) {
				r.Jobs = append(r.Jobs, d.describe(job))
			}
		}
	}
	return d.Client.Report(ctx, d.Group, r)
}

// isReported is false for a line that may be meant for each host: it has no lease, or computes its name.
// It is also false for a call of `run` with a bad name, for which the service would refuse the whole report.
func isReported(job *crontab.Job) bool {
	return job.Kind != crontab.EveryHost && text.Name(job.Name) == nil
}

func (d *daemon) describe(job *crontab.Job) leasesvc.CrontabJob {
	described := leasesvc.CrontabJob{Name: job.Name, Digest: job.Digest()}
	if !usesService(job) {
		return described
	}
	described.Line, described.Program, described.CommandDigest = job.Line, job.Program, job.CommandDigest()
	described.Schedule, described.Failures, described.CatchUp = job.Schedule.String(), job.Failures, d.CatchUp.String()
	described.Timezone, described.DefaultTimezone = job.Zones()
	if job.CatchUp != nil {
		described.CatchUp = job.CatchUp.String()
	}
	if job.Late != 0 {
		described.Late = job.Late.String()
	}
	return described
}

// setFault has the next report say why the latest crontab is not in force, or for nil, that it is.
func (d *daemon) setFault(err error) {
	var fault string
	if err != nil {
		printable := func(r rune) rune {
			if !unicode.IsPrint(r) || r == unicode.ReplacementChar {
				return '?'
			}
			return r
		}
		fault = "its crontab will not load: " + strings.Map(printable, err.Error())
		fault = strings.ToValidUTF8(fault[:min(len(fault), rules.MaxFault)], "")
	}
	if before := d.fault.Swap(&fault); before == nil && fault != "" || before != nil && *before != fault {
		wake(d.wakeReporter)
	}
}
