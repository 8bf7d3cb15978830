package job

import (
	"cmp"
	"context"
	"fmt"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// lookLimit bounds the read that precedes an acquire. That serves only a
// warning, so an outage or a slow database must not delay the job for it.
const lookLimit = time.Second

// scheduled reports whether the run is one of a job that recurs. A triggered one has no schedule,
// and only the digest of its crontab's line.
func scheduled(o leasesvc.Options) bool { return o.Schedule != "" || o.Line != "" }

func scheduleOf(o leasesvc.Options) (*schedule.Schedule, error) {
	return schedule.Parse(o.Schedule, cmp.Or(o.Timezone, o.DefaultTimezone))
}

// RideOutOutages gives a scheduled run a TTL that outlasts an outage, and renewals
// that hear of a revoke soon all the same. It leaves any other run alone.
func (s *Spec) RideOutOutages(now time.Time) {
	o := &s.Options
	if !scheduled(*o) {
		return
	}
	ticks, _ := scheduleOf(*o) // nil if there is none
	o.TTL = max(rules.RunTTL(ticks, cmp.Or(o.Tick, now)), o.ConfirmWithin)
	o.RenewEvery = rules.RunRenewEvery
}

// retryLimit cuts the time for retries short, so that they end by the next tick.
func retryLimit(o leasesvc.Options, now time.Time) time.Duration {
	ticks, err := scheduleOf(o)
	if err != nil { // there is no schedule, or one that the server will refuse
		return o.RetryFor
	}
	if !o.Tick.IsZero() { // it may come from a better clock than this host's
		return min(o.RetryFor, ticks.Next(o.Tick).Sub(o.Tick))
	}
	return min(o.RetryFor, ticks.Next(ticks.Meant(now)).Sub(now))
}

// warnAboutSchedule must look before the acquire, which replaces the schedule.
func (j *job) warnAboutSchedule(ctx context.Context) {
	o := j.Options
	ours, err := scheduleOf(o)
	if err != nil {
		return
	}
	if warning := ours.Warning(); warning != "" {
		j.report.Warn("warning: " + warning)
	}
	ctx, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	lease, err := j.client.Get(ctx, j.Name)
	if err != nil {
		return
	}
	zone := lease.Timezone
	if o.Timezone == "" {
		zone = ours.Zone() // it gives way to the lease's, so only the fields can differ
	}
	if theirs, err := schedule.Parse(lease.Schedule, zone); err == nil && !theirs.SameTicks(ours) {
		j.report.Warn(fmt.Sprintf("warning: the schedule was %q in %s, and is now %q in %s; hosts that disagree may each run the job",
			theirs, cmp.Or(lease.Timezone, "UTC"), ours, ours.Zone()))
	}
}
