package rules

import (
	"testing"
	"time"
)

// A group is one crontab's rows, for plans that overlap or break off. Each version has one job, and is named after it.
type group struct {
	*testing.T
	rows map[string]*table
	now  time.Time
}

func newGroup(t *testing.T) *group {
	g := &group{t, map[string]*table{}, noon.Add(-time.Second)}
	g.deploy("a")
	return g
}

func (g *group) play(name string, req Request) (Status, *Refusal) {
	if g.rows[name] == nil {
		g.rows[name] = newTable()
		g.rows[name].record.Name = name
	}
	g.now = g.now.Add(time.Millisecond)
	g.rows[name].now = g.now
	return g.rows[name].play(req)
}

// do plays a request that must not be refused.
func (g *group) do(name string, req Request) {
	if _, refusal := g.play(name, req); refusal != nil {
		g.Fatalf("%T for %s: %v", req, name, refusal)
	}
}

func (g *group) crontab(job string) *Crontab {
	return &Crontab{"g", []Declare{{
		Name: job, Schedule: mustParse(g, "@hourly", "UTC"), CatchUp: time.Hour, Line: Line{Number: 1, Program: "p", Command: "c", Digest: job},
	}}}
}

func (g *group) report(job string) Status {
	st, _ := g.play("g/", g.crontab(job).Report(Host{Name: job, Instance: job, State: HostRunning, Version: job, Zone: "UTC"}))
	return st
}

func (g *group) plan(job string, reported Status) Plan {
	var rows []Status
	for _, row := range g.rows {
		rows = append(rows, Status{Record: row.record, Now: g.now})
	}
	return g.crontab(job).Plan(reported, rows)
}

func (g *group) carryOut(p Plan) {
	for _, r := range p.Declare {
		g.do(r.Name, r)
	}
	for _, r := range p.Retire {
		g.do(r.Name, r)
	}
}

func (g *group) deploy(job string) {
	reported := g.report(job)
	g.carryOut(g.plan(job, reported))
	g.carryOut(g.plan(job, reported))
}

// beginDeploy breaks off after the declarations.
func (g *group) beginDeploy(job string) {
	g.carryOut(Plan{Declare: g.plan(job, g.report(job)).Declare})
}

// runs counts the jobs that are granted the run.
func (g *group) runs(start Start, jobs ...string) (n int) {
	for _, job := range jobs {
		if _, refusal := g.play(job, &Acquire{Name: job, Holder: job, Secret: g.now.String(), Line: job, Tick: start.Tick, Triggered: start.Triggered}); refusal == nil {
			n++
		}
	}
	return n
}

func TestAPlanThatALaterVersionHasOvertakenStartsNoSecondJob(t *testing.T) {
	g := newGroup(t)
	reported := g.report("b")
	late := g.plan("b", reported)
	g.deploy("c")
	g.carryOut(late)
	g.carryOut(g.plan("b", reported))
	if n := g.runs(Start{Tick: noon}, "a", "b", "c"); n != 1 {
		t.Errorf("the tick ran %d times", n)
	}
}

func TestWhatAnAdminDoesDuringAnEditIsHandedOverOnce(t *testing.T) {
	g := newGroup(t)
	g.beginDeploy("b")
	g.do("a", &Pause{})
	if g.deploy("b"); g.rows["b"].record.Paused == nil || g.rows["a"].record.Paused != nil {
		t.Error("the pause has not moved")
	}

	for _, takenByTheOldSelf := range []bool{false, true} {
		g, runs := newGroup(t), 0
		g.do("a", &Trigger{Hosted: true})
		if g.beginDeploy("b"); takenByTheOldSelf {
			runs = g.runs(Start{Triggered: true}, "a")
			g.do("a", &Revoke{Epoch: 1, Force: true})
		}
		g.deploy("b")
		if runs += g.runs(Start{Triggered: true}, "a", "b"); runs != 1 {
			t.Errorf("the trigger ran %d times", runs)
		}
	}
}

func TestALateDeclarationDoesNotBringBackARetiredJob(t *testing.T) {
	g := newGroup(t)
	late := g.plan("b", g.report("b"))
	g.deploy("b")
	g.deploy("c")
	for _, r := range late.Declare {
		g.do(r.Name, r)
	}
	if g.rows["b"].record.Line.InForce() {
		t.Error("the job of an earlier version is in force again")
	}
}

func TestATickFromAPauseIsRefusedToAHostThatAsksLate(t *testing.T) {
	g := newGroup(t)
	g.do("a", &Pause{})
	g.now = noon.Add(time.Second)
	g.do("a", &Resume{})
	if g.runs(Start{Tick: noon}, "a") != 0 {
		t.Error("the tick ran")
	}
}

func TestAnOldPodThatKeepsRestartingNeverBringsItsVersionBack(t *testing.T) {
	g := newGroup(t)
	g.deploy("b")
	for range 10 {
		g.now = g.now.Add(time.Minute) // the host of b is silent
		if current := g.report("a").Fleet.Current; current != "b" {
			t.Fatalf("version %s is current", current)
		}
	}
	for range 2 {
		g.now = g.now.Add(ReportEvery)
		g.report("a")
	}
	if current := g.rows["g/"].record.Fleet.Current; current != "a" {
		t.Errorf("with a steady host, version %s is still current", current)
	}
}
