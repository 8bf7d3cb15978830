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
func (c *Crontab) Plan(fleet *Fleet, rows []Status) (p Plan) {
	byName, inFile := map[string]Status{}, map[string]*Declare{}
	for _, st := range rows {
		byName[st.Name] = st
	}
	var added []*Declare
	for i := range c.Jobs {
		job := &c.Jobs[i]
		inFile[job.Name] = job
		if st, known := byName[job.Name]; job.Schedule != nil && (!known || !c.declares(st)) {
			added = append(added, job)
		}
	}
	replaced := map[string]bool{}
	for _, job := range c.Jobs {
		if st, known := byName[job.Name]; known && st.Line != nil {
			for _, name := range st.Line.oldSelves() {
				replaced[name] = true
			}
		}
	}
	var removed []Status
	for _, st := range rows {
		if inFile[st.Name] == nil && c.declares(st) && !replaced[st.Name] {
			removed = append(removed, st)
		}
	}
	oldSelves := pairEdits(added, removed)

	for _, job := range c.Jobs {
		st := byName[job.Name]
		if job.Schedule == nil || st.Record != nil && st.unreadable != nil {
			continue
		}
		job.Line.Group, job.Line.Generation = c.Group, fleet.Generation
		if old, edited := oldSelves[job.Name]; edited {
			job.Succeeds, job.Line.Waiting, job.Line.Replaces = old.Record, true, old.Name+"\n"
			if old.Line != nil && old.Line.Waiting {
				job.Line.Replaces += old.Line.Replaces
			}
			replaced[old.Name] = true
			if job.Timezone == "" && fleet.hasZone(old.Timezone) {
				job.Schedule = old.inLeaseZone(job.Schedule, "")
			}
		} else if st.Record != nil && st.Line != nil {
			job.Line.Replaces, job.Line.Waiting, job.Line.WaitUntil = st.Line.Replaces, st.Line.Waiting, st.Line.WaitUntil
		}
		c.awaitOldSelves(&job, st.Now, byName, inFile)
		// A zone that nobody chose lasts only while some host has it.
		if job.Timezone == "" && st.Record != nil && st.Timezone != "" && !fleet.hasZone(st.Timezone) {
			job.Timezone = job.Schedule.Zone()
		}
		if !job.isInForce(st) {
			p.Declare = append(p.Declare, &job)
		}
	}
	for _, st := range rows {
		job := inFile[st.Name]
		if job == nil && c.declares(st) || job != nil && job.Schedule == nil && st.Line.InForce() {
			p.Retire = append(p.Retire, &Retire{st.Name, Line{Group: c.Group, Generation: fleet.Generation}, replaced[st.Name], job != nil})
			p.Rival = p.Rival || st.Line != nil && !st.Line.InForce() && st.Line.Generation == fleet.Generation
		}
	}
	return p
}

// declares reports whether the group has declared the job, with a version or without.
func (c *Crontab) declares(st Status) bool {
	return st.Line.InForce() && st.Line.Group == c.Group || st.Expectation != nil && st.Expectation.Group == c.Group
}

// awaitOldSelves keeps a job Waiting while one that it replaces may run. A daemon that reports no
// version cannot be refused. It declares its jobs again at each poll, so a retirement must outlast that.
func (c *Crontab) awaitOldSelves(job *Declare, now time.Time, rows map[string]Status, inFile map[string]*Declare) {
	l := &job.Line
	names, wasWaiting := l.oldSelves(), l.Waiting
	l.Replaces, l.Waiting = "", now.Before(l.WaitUntil)
	var follows []*Record
	for _, name := range names[:min(len(names), replacedKept)] {
		if inFile[name] != nil {
			continue
		}
		l.Replaces += name + "\n"
		old, known := rows[name]
		if !known {
			continue
		}
		follows = append(follows, old.Record)
		if l.Waiting = l.Waiting || c.declares(old) || wasWaiting && old.open(); c.declares(old) && !old.Line.InForce() {
			l.WaitUntil = old.Now.Add(steadyAfter)
		}
	}
	if wasWaiting && !l.Waiting {
		job.Follows, l.WaitUntil = follows, time.Time{}
	}
}

func (c *Declare) isInForce(st Status) bool {
	if st.Record == nil || st.Line == nil || st.Expectation == nil {
		return false
	}
	e := st.Expectation
	return *st.Line == c.Line && st.Schedule == c.Schedule.String() && st.Timezone == cmp.Or(c.Timezone, st.Timezone) &&
		e.Group == c.Line.Group && e.CatchUp == c.CatchUp && e.Late == cmp.Or(c.Line.Late, e.Late) && e.Failures == cmp.Or(c.Line.Failures, e.Failures)
}

// pairEdits finds the job that each new one was before it was renamed or edited: one with the
// same command, or else with two out of the same program, schedule and line number.
func pairEdits(added []*Declare, removed []Status) map[string]Status {
	oldSelves := map[string]Status{}
	slices.SortStableFunc(removed, func(a, b Status) int { return lineOf(a).Number - lineOf(b).Number })
	for _, same := range []struct{ command, program, schedule, number bool }{
		{command: true, schedule: true}, {command: true}, {program: true, schedule: true}, {program: true, number: true}, {schedule: true, number: true},
	} {
		for _, job := range added {
			if _, paired := oldSelves[job.Name]; paired {
				continue
			}
			spec := job.Schedule.String()
			i := slices.IndexFunc(removed, func(st Status) bool {
				old := lineOf(st)
				return (!same.command || old.Command == job.Line.Command) && (!same.program || old.Program == job.Line.Program) &&
					(!same.schedule || st.Schedule == spec) && (!same.number || old.Number == job.Line.Number)
			})
			if i >= 0 {
				oldSelves[job.Name], removed = removed[i], slices.Delete(removed, i, i+1)
			}
		}
	}
	return oldSelves
}

// lineOf has only the program for a job that was declared with no version: a generated name begins with that.
func lineOf(st Status) Line {
	if st.Line.InForce() {
		return *st.Line
	}
	name := st.Name[strings.LastIndexByte(st.Name, '/')+1:]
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
