package rules

import (
	"cmp"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
)

// Line is what a job's row knows of its line in a crontab. It has no argument, since those may be secrets.
type Line struct {
	Group string
	// Generation is the Fleet's, when the job was declared or retired. No earlier one can undo that.
	Generation int64

	Program string
	// Command stands for what the line runs.
	Command string

	// The rest is empty once the job is retired.

	Number int
	// Digest stands for the whole line.
	Digest string
	// Late and Failures are 0 unless the line's comment sets them.
	Late     time.Duration
	Failures int

	// Replaces names the jobs that this one was before an edit, a line for each.
	Replaces string
	// Waiting keeps the job from starting while one of those may run, and at least until WaitUntil.
	Waiting   bool
	WaitUntil time.Time
}

// InForce reports whether a crontab has the job. It is false for nil.
func (l *Line) InForce() bool { return l != nil && l.Digest != "" }

func (l *Line) outranks(other *Line) bool {
	return l != nil && l.Group == other.Group && l.Generation > other.Generation
}

// isSameWork is false if a job only has another's place in the file. It then gets no pause from that, which would be silent.
func (l *Line) isSameWork(old *Record) bool {
	former := old.formerLine()
	return former.Command == l.Command || former.Program == l.Program
}

// Declare puts a line of a group's current crontab in force. [Crontab.Plan] makes these.
type Declare struct {
	Name     string
	Line     Line
	Schedule *schedule.Schedule
	Timezone string // as in Acquire
	CatchUp  time.Duration
	// Succeeds is the job that this one takes the place of now.
	Succeeds *Record
	// Follows are the replaced jobs, once none can run any more.
	Follows []*Record
}

func (c *Declare) apply(d *Draft) *Refusal {
	if d.Line.outranks(&c.Line) {
		return nil
	}
	old := cmp.Or(d.Line, &Line{})
	// Several hosts plan at once, from what they have read. The first to land has done this already.
	if old.Digest == c.Line.Digest && c.Succeeds != nil {
		return nil
	}
	d.declare(d.inLeaseZone(c.Schedule, c.Timezone), c.CatchUp)
	if r := c.Succeeds; r != nil {
		d.takeOver(r, &c.Line)
		old = cmp.Or(r.Line, &Line{})
	}
	for _, r := range c.Follows {
		d.follow(r, &c.Line)
	}
	// What was set by hand stays, unless a comment sets it, or did until now.
	e := *d.Expectation
	if e.Group = c.Line.Group; c.Line.Late != 0 || old.Late != 0 {
		e.Late = cmp.Or(c.Line.Late, defaultLate)
	}
	if c.Line.Failures != 0 || old.Failures != 0 {
		e.Failures = max(c.Line.Failures, 1)
	}
	d.Expectation, d.Line = &e, new(c.Line)
	return nil
}

// takeOver gives a job what an operator had set on its old self, and what that still owed.
func (d *Draft) takeOver(old *Record, line *Line) {
	if old.Expectation != nil {
		e := *d.Expectation
		e.Late, e.Failures = old.Expectation.Late, old.Expectation.Failures
		d.Expectation = &e
	}
	// A job that comes back in a rollback may still have a pause that its successor has ended.
	if line.isSameWork(old) && (old.Paused != nil || d.Line != nil) {
		d.Paused = old.Paused
	}
	if owed := old.owedTick(d.now); !owed.Equal(old.Term.Tick) {
		d.keepOwing(owed)
	}
}

// follow takes in what became of an old self after the takeOver, now that it can run no more.
func (d *Draft) follow(old *Record, line *Line) {
	if last := old.lastTick; last.at.After(d.lastTick.at) || last.at.Equal(d.lastTick.at) && last.started > d.lastTick.started {
		if d.lastTick = last; !d.dueAt.After(last.at) && d.AttemptsLeft() == 0 {
			d.dueAt = d.tickAfter(last.at)
		}
	}
	if !line.isSameWork(old) {
		return
	}
	if p := old.Paused; p != nil && d.Paused == nil && Micros(p.Since) >= line.Generation {
		d.Paused = p
	}
	if old.trigger.waiting {
		d.trigger.waiting, d.trigger.askedAt = true, d.now
	}
}

// Retire ends a job that its group's current crontab lacks.
type Retire struct {
	Name string
	// Line has only the Group and the Generation.
	Line Line
	// Followed says that another job now has its pause and its trigger.
	Followed bool
	// Kept says that the crontab now runs the job in its own way, so it is still expected.
	Kept bool
}

func (r *Retire) apply(d *Draft) *Refusal {
	if d.Line.outranks(&r.Line) {
		return nil
	}
	d.requireCommit()
	line := r.Line
	if d.Line != nil {
		line.Program, line.Command = d.Line.Program, d.Line.Command
	}
	if d.Line = &line; r.Followed {
		d.Paused, d.trigger.waiting = nil, false
	}
	if !r.Kept {
		d.retire()
	}
	return nil
}

// refuseLine keeps a host from running a line that is not the current crontab's, or a tick from a
// pause. A host that has woken by another zone than the lease's is told of the lease's ticks by Due.
func (a *Acquire) refuseLine(d *Draft, tick time.Time) *Refusal {
	switch {
	case a.Line == "":
	case d.Line == nil || d.Line.Digest != a.Line || !a.Tick.IsZero() && !a.Tick.Equal(tick):
		return d.refuseTaken(CauseOutdated)
	case d.Line.Waiting:
		return d.refuseTaken(CauseReplacing)
	case tick.After(d.lastTick.at) && !tick.After(d.pausedTick):
		return d.refuseTaken(CausePaused)
	}
	return nil
}
