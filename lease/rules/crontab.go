package rules

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// replacedKept bounds the old selves that a job waits for, when it is edited again and again during one run.
const replacedKept = 8

// Crontab is one version of a group's file, as a daemon reports it.
type Crontab struct {
	Group string
	// Jobs are in the file's order. One with no Schedule takes its lease in its own way.
	Jobs []Declare
}

// Report is the report of a host that has this crontab.
func (c *Crontab) Report(host Host) *Report {
	r := &Report{Host: host}
	for _, job := range c.Jobs {
		if job.Schedule == nil {
			r.Undeclared = append(r.Undeclared, job.Line.Digest)
		}
	}
	return r
}

// Plan is the requests that bring a group's rows closer to its current crontab.
// The declarations come first, so that a plan that breaks off leaves the next one enough to go on.
type Plan struct {
	Declare []*Declare
	Retire  []*Retire
	// Rival says that somebody keeps declaring a retired job, as a daemon that reports no version does.
	Rival bool
}

// Plan is empty once the rows agree with the crontab. Those are the group's scheduled ones, and the ones AwaitedBy them.
func (c *Crontab) Plan(group Status, rows []Status) (plan Plan) {
	p := planner{group: group, name: c.Group, rows: map[string]Status{}, inFile: map[string]*Declare{}}
	ours := Line{Group: c.Group, Generation: group.Fleet.Generation}
	for _, st := range rows {
		if p.rows[st.Name] = st; st.Line.outranks(&ours) {
			return Plan{} // another version has become current since the report
		}
	}
	var added []*Declare
	replaced := map[string]bool{}
	for i := range c.Jobs {
		job := &c.Jobs[i]
		p.inFile[job.Name] = job
		if st := p.row(job.Name); job.Schedule != nil && !p.declared(st) {
			added = append(added, job)
		} else if st.Line != nil {
			for _, name := range st.Line.oldSelves() {
				replaced[name] = true
			}
		}
	}
	p.oldSelves = pairEdits(added, slices.DeleteFunc(slices.Clone(rows), func(st Status) bool { return !p.removed(st) || replaced[st.Name] }))

	for _, job := range c.Jobs {
		if job.Schedule == nil {
			continue
		}
		if p.complete(&job); !job.isInForce(p.row(job.Name)) {
			plan.Declare = append(plan.Declare, &job)
		}
		for _, old := range job.Follows {
			if job.Line.isSameWork(old) && (old.Paused != nil || old.trigger.waiting) {
				plan.Retire = append(plan.Retire, &Retire{Name: old.Name, Line: ours, Followed: true})
			}
		}
	}
	for _, st := range rows {
		job := p.inFile[st.Name]
		if kept := job != nil && job.Schedule == nil && st.Line.InForce(); kept || p.removed(st) {
			plan.Retire = append(plan.Retire, &Retire{Name: st.Name, Line: ours, Kept: kept})
			plan.Rival = plan.Rival || st.Line != nil && !st.Line.InForce() && st.Line.Generation == ours.Generation
		}
	}
	return plan
}

// A planner is one call of Plan. Its maps are by the names of jobs.
type planner struct {
	group  Status
	name   string
	rows   map[string]Status
	inFile map[string]*Declare
	// oldSelves has the new jobs that take the place of others, the likeliest first.
	oldSelves map[string][]Status
}

func (p *planner) row(name string) Status {
	if st, known := p.rows[name]; known {
		return st
	}
	return Status{Record: &Record{Name: name}}
}

// declared reports whether the group has declared the job, with a version or without.
func (p *planner) declared(st Status) bool {
	return st.Line.InForce() && st.Line.Group == p.name || st.Expectation != nil && st.Expectation.Group == p.name
}

func (p *planner) removed(st Status) bool { return p.declared(st) && p.inFile[st.Name] == nil }

// complete adds to a job what its line does not say.
func (p *planner) complete(job *Declare) {
	fleet, st, l := p.group.Fleet, p.row(job.Name), &job.Line
	l.Group, l.Generation = p.name, fleet.Generation
	if selves := p.oldSelves[job.Name]; selves != nil {
		for _, old := range selves {
			if l.Replaces += old.Name + "\n"; old.Line != nil && old.Line.Waiting {
				l.Replaces += old.Line.Replaces
			}
		}
		st = selves[0]
		job.Succeeds, l.Waiting = st.Record, true
	} else if st.Line != nil {
		l.Replaces, l.Waiting, l.WaitUntil = st.Line.Replaces, st.Line.Waiting, st.Line.WaitUntil
	}
	p.awaitOldSelves(job)
	// A zone that nobody chose lasts while some host has it.
	if job.Timezone == "" && st.Timezone != "" {
		if fleet.hasZone(st.Timezone) {
			job.Schedule = st.inLeaseZone(job.Schedule, "")
		} else {
			job.Timezone = job.Schedule.Zone()
		}
	}
}

// awaitOldSelves keeps a job Waiting while one that it replaces may run. A daemon that reports no
// version cannot be refused. It declares its jobs again at each poll, so a retirement must outlast that.
func (p *planner) awaitOldSelves(job *Declare) {
	l, now := &job.Line, p.group.Now
	names, wasWaiting := slices.DeleteFunc(l.oldSelves(), func(name string) bool { return p.inFile[name] != nil }), l.Waiting
	l.Replaces, l.Waiting = "", now.Before(l.WaitUntil)
	var follows []*Record
	for _, name := range names[:min(len(names), replacedKept)] {
		old := p.row(name)
		l.Replaces, follows = l.Replaces+name+"\n", append(follows, old.Record)
		l.Waiting = l.Waiting || p.declared(old) || wasWaiting && old.open()
		if p.declared(old) && !old.Line.InForce() {
			l.WaitUntil = now.Add(steadyAfter)
		}
	}
	if wasWaiting && !l.Waiting {
		job.Follows, l.WaitUntil = follows, time.Time{}
	}
}

func (c *Declare) isInForce(st Status) bool {
	e := st.Expectation
	return st.Line != nil && *st.Line == c.Line && st.Schedule == c.Schedule.String() && st.Timezone == cmp.Or(c.Timezone, st.Timezone) &&
		e != nil && e.Group == c.Line.Group && e.CatchUp == c.CatchUp && e.Late == cmp.Or(c.Line.Late, e.Late) && e.Failures == cmp.Or(c.Line.Failures, e.Failures)
}

// likenesses tell a renamed or edited line from a new one, the surest first. Of a job that was
// declared with no version, only the schedule and perhaps the program are known.
var likenesses = []func(same sameness) bool{
	func(s sameness) bool { return s.command && s.schedule },
	func(s sameness) bool { return s.command },
	func(s sameness) bool { return s.program && s.schedule },
	func(s sameness) bool { return s.number && (s.program || s.schedule) },
	func(s sameness) bool { return s.unversioned && s.schedule },
}

type sameness struct{ command, program, schedule, number, unversioned bool }

// pairEdits finds the jobs that each added one was before, if any. Among equals it goes by the file's order.
func pairEdits(added []*Declare, removed []Status) map[string][]Status {
	oldSelves := map[string][]Status{}
	slices.SortStableFunc(removed, func(a, b Status) int { return a.formerLine().Number - b.formerLine().Number })
	unpaired := slices.Clone(removed)
	for _, alike := range likenesses {
		for _, job := range added {
			if _, paired := oldSelves[job.Name]; paired {
				continue
			}
			l, spec := &job.Line, job.Schedule.String()
			i := slices.IndexFunc(unpaired, func(st Status) bool {
				old := st.formerLine()
				return alike(sameness{old.Command == l.Command, old.Program == l.Program, st.Schedule == spec, old.Number == l.Number, !old.InForce()})
			})
			if i >= 0 {
				oldSelves[job.Name] = []Status{unpaired[i]}
				unpaired = slices.Delete(unpaired, i, i+1)
			}
		}
	}
	// A line may also have been split in two, or two merged.
	for _, job := range added {
		candidates := unpaired
		if oldSelves[job.Name] == nil {
			candidates = removed
		}
		for _, st := range candidates {
			if st.formerLine().Command == job.Line.Command {
				oldSelves[job.Name] = append(oldSelves[job.Name], st)
			}
		}
	}
	return oldSelves
}

// formerLine has only the program for a job that was declared with no version: a generated name begins with that.
func (r *Record) formerLine() Line {
	if r.Line != nil && r.Line.Command != "" {
		return *r.Line
	}
	name := r.Name[strings.LastIndexByte(r.Name, '/')+1:]
	return Line{Program: name[:max(strings.LastIndexByte(name, '-'), 0)]}
}

// AwaitedBy names the old selves that jobs are waiting for, apart from those among the jobs.
func AwaitedBy(jobs []Status) (names []string) {
	for _, st := range jobs {
		if st.Line != nil && st.Line.Waiting {
			names = append(names, st.Line.oldSelves()...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return slices.ContainsFunc(jobs, func(st Status) bool { return st.Name == name })
	})
}

func (l *Line) oldSelves() []string {
	return strings.FieldsFunc(l.Replaces, func(r rune) bool { return r == '\n' })
}
