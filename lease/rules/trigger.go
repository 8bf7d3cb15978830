package rules

import "time"

// triggerKept is how long a trigger waits for a host. Nobody would expect its run after that.
const triggerKept = 10 * time.Minute

// Trigger asks for one run of a job that uses no tick. It waits for a run that is
// under way. A repeat is harmless: see Trigger.repeats.
type Trigger struct {
	Name string
	// Epoch, if not nil, is the latest that the caller has seen.
	Epoch *int64
	Key   string
	// Hosted is set by the service if a live host has the job's crontab.
	Hosted bool
}

// triggerState is the latest Trigger.
type triggerState struct {
	waiting bool
	askedAt time.Time
	epoch   int64 // of the term that last ran one
}

func (t *Trigger) apply(d *Draft) *Refusal {
	if refusal := (Get{}).apply(d); refusal != nil {
		return refusal
	}
	switch {
	case t.repeats(d):
		d.requireCommit() // the first try's commit may not be durable yet (G3)
	case d.Paused != nil:
		return d.refuse(Conflict, "The job is paused. Resume it first.").because(CausePaused)
	case d.Schedule == "" || !t.Hosted && !d.Attended(d.now):
		return d.refuse(Conflict, "No live host has this job, so nothing would run it. Only 'leasesvc cron run' and Every start a job when asked.").
			because(CauseNoHost)
	default:
		d.requireCommit()
		d.trigger.waiting, d.trigger.askedAt = true, d.now
	}
	return nil
}

// repeats reports whether a triggered run waits, is running, or has begun since the caller looked.
func (t *Trigger) repeats(d *Draft) bool {
	return d.trigger.waiting || d.Term.Triggered || t.Epoch != nil && d.trigger.epoch > *t.Epoch
}

// TriggerWaiting reports whether a Trigger has asked for a run that has yet to begin.
func (r *Record) TriggerWaiting() bool { return r.trigger.waiting }

// dropStaleTrigger does not count the time for which a run was in the way.
func (d *Draft) dropStaleTrigger() {
	if !d.trigger.waiting || d.open() || d.Line != nil && d.Line.Waiting {
		return
	}
	if d.now.Sub(later(later(d.trigger.askedAt, d.AvailableAt), d.lastEndedAt())) > triggerKept {
		d.cloneRecord()
		d.trigger.waiting = false
	}
}

func (d *Draft) refuseUntriggered(triggered bool) *Refusal {
	if triggered && !d.trigger.waiting {
		return d.refuseTaken(CauseNoTrigger)
	}
	return nil
}
