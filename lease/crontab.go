package lease

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/batch"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// groupPage has room for the largest crontab.
	groupPage = 2000
	// planSteps lets one report declare an edited job, retire its old self, and then let it start.
	planSteps = 2
	// changesAtOnce leaves the queue for rounds to others too.
	changesAtOnce = 250
)

// rival stands for the daemons that report no version.
var rival = rules.Host{Name: "a daemon that reports no version", Instance: "rival", State: rules.HostRunning}

// Report takes a daemon's report. If that has the group's current crontab, it declares and retires
// jobs to match. It returns the group's row, and those of the daemon's jobs that are due.
func (s *Service) Report(ctx context.Context, host rules.Host, crontab rules.Crontab) (group rules.Status, due []rules.Status, err error) {
	name := rules.GroupRow(crontab.Group)
	if group, err = s.submit(ctx, name, crontab.Report(host), batch.Ordinary); err != nil || host.State != rules.HostRunning {
		return group, nil, err
	}
	rows, err := s.groupRows(ctx, name, &group.Now)
	for step := 0; step < planSteps && err == nil && host.Version != "" && host.Version == group.Fleet.Current; step++ {
		plan := crontab.Plan(group, rows)
		if len(plan.Declare)+len(plan.Retire) == 0 {
			break
		}
		if err = s.carryOut(ctx, name, plan); err == nil {
			rows, err = s.groupRows(ctx, name, &group.Now)
		}
	}
	digests := map[string]string{}
	for _, job := range crontab.Jobs {
		digests[job.Name] = job.Line.Digest
	}
	for _, st := range rows {
		if st.Line.InForce() && st.Line.Digest == digests[st.Name] && st.Due() != (rules.Start{}) {
			due = append(due, st)
		}
	}
	return group, due, err
}

// groupRows are the jobs under a prefix, and the retired ones that those wait for. It
// leaves out the other leases there, of which there may be millions. It moves the clock
// on, since a daemon times its ticks by that.
func (s *Service) groupRows(ctx context.Context, prefix string, clock *time.Time) (rows []rules.Status, err error) {
	f := Filter{Prefixes: []string{prefix}, Subset: Scheduled, Limit: groupPage}
	for more := true; more; more = f.After != "" {
		page, err := s.List(ctx, f)
		if err != nil {
			return nil, err
		}
		rows, f.After, *clock = append(rows, page.Leases...), page.Next, page.Clock
	}
	awaited, err := s.Peek(ctx, rules.AwaitedBy(rows))
	return append(rows, awaited...), err
}

func (s *Service) carryOut(ctx context.Context, group string, plan rules.Plan) error {
	var declare, retire []*batch.Call
	for _, r := range plan.Declare {
		declare = append(declare, batch.NewCall(ctx, r.Name, r, batch.Ordinary))
	}
	if err := s.submitAll(declare); err != nil {
		return err
	}
	for _, r := range plan.Retire {
		s.cfg.Logger.Info("retiring a job that the current crontab lacks", "lease", r.Name)
		retire = append(retire, batch.NewCall(ctx, r.Name, r, batch.Ordinary))
	}
	if plan.Rival {
		retire = append(retire, batch.NewCall(ctx, group, &rules.Report{Host: rival}, batch.Ordinary))
	}
	return s.submitAll(retire)
}

// submitAll returns the first fault. A lease that refuses, as a damaged one does, holds up no other.
func (s *Service) submitAll(calls []*batch.Call) (first error) {
	for some := range slices.Chunk(calls, changesAtOnce) {
		s.batcher.Submit(some...)
		for _, c := range some {
			if _, err := c.Await(); rules.RefusalOf(err) == nil {
				first = cmp.Or(first, err)
			}
		}
	}
	return first
}

// Group returns the row that has a group's hosts.
func (s *Service) Group(ctx context.Context, group string) (rules.Status, error) {
	st, err := s.submit(ctx, rules.GroupRow(group), rules.Get{}, batch.Ordinary)
	if err == nil && st.Fleet == nil || refusedAs(err, rules.NotFound) {
		err = &rules.Refusal{Code: rules.NotFound, Detail: "No daemon has reported for this group."}
	}
	return st, err
}

// Attend declares a job for a program that is ready to run it.
func (s *Service) Attend(ctx context.Context, a rules.Attend) (rules.Status, error) {
	return s.submit(ctx, a.Name, &a, batch.Ordinary)
}

// Trigger asks a live host for one run of a job.
func (s *Service) Trigger(ctx context.Context, t rules.Trigger) (rules.Status, error) {
	job, err := s.submit(ctx, t.Name, rules.Get{}, batch.Ordinary)
	if err != nil {
		return job, err
	}
	if t.Hosted, err = s.Hosted(ctx, job); err != nil {
		return job, err
	}
	return s.administer(ctx, "trigger", t.Name, t.Key, &t)
}

// Hosted reports whether a live host has the job's crontab, or a program attends to it.
func (s *Service) Hosted(ctx context.Context, job rules.Status) (bool, error) {
	if attended := job.Attended(job.Now); attended || !job.Line.InForce() {
		return attended, nil
	}
	group, err := s.Group(ctx, job.Line.Group)
	if rules.RefusalOf(err) != nil {
		return false, nil
	}
	return err == nil && group.Fleet.Serves(group.Now), err
}
