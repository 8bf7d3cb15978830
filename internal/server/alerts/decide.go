package alerts

import (
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// EventType is the type of a webhook.
type EventType string

// The events. Only 'leasesvc alerts test' sends a Test.
const (
	Failed    EventType = "lease.failed"
	Overdue   EventType = "lease.overdue"
	Recovered EventType = "lease.recovered"
	// Closed ends an alert that no run will mend. A webhook gets it as Recovered.
	Closed  EventType = "lease.closed"
	Summary EventType = "alert.summary"
	Test    EventType = "alert.test"
)

func (e EventType) ends() bool { return e == Recovered || e == Closed }

// closing is why an alert was Closed.
type closing string

const (
	retired   closing = "retired"
	forgotten closing = "forgotten"
)

// steadyAfter is how long a new leader must last to mend a failure, so that a
// leader which crashes at each start raises one alert.
const steadyAfter = 10 * time.Second

// lookAtRunsEvery lets a sweep see a change of schedule or pause under a running job, which it takes for a renewal.
const lookAtRunsEvery = time.Minute

// event is one change of a lease's health.
type event struct {
	Type EventType
	At   time.Time
	// Term is the ended term that caused it, if one did.
	Term    *rules.Ended
	Closing closing
}

// memory is what one look at a lease passes on to the next. It is stored as JSON.
type memory struct {
	// Replayed is the epoch of the last ended term that has been taken into account.
	Replayed int64 `json:"replayed,omitzero"`
	// Alert is the standing one, Failed or Overdue, which began at AlertAt.
	Alert   EventType `json:"alert,omitzero"`
	AlertAt time.Time `json:"alert_at,omitzero"`
	// Told is as in State.
	Told int64 `json:"told,omitzero"`
	// Summed has the targets that heard of that alert only in a summary, with its flood.
	Summed map[int64]floodRef `json:"summed_in,omitempty"`

	// Expected is set if the lease had a schedule or an expectation, and Led if that was of a holder.
	Expected bool `json:"expected,omitzero"`
	Led      bool `json:"led,omitzero"`
	// Shelved is set if retiring closed a failure, which declaring the job again brings back.
	Shelved bool `json:"shelved,omitzero"`

	// Failures is how many there have been in a row. A tick counts once, however
	// many attempts it had, and FailedTick is the last that did.
	Failures   int       `json:"failures,omitzero"`
	FailedTick time.Time `json:"failed_tick,omitzero"`
	// NextChance is the tick after that failure. The job is not late before then.
	NextChance time.Time `json:"next_chance,omitzero"`
	// Undecided is a tick's failure that another attempt may still mend.
	Undecided *rules.Ended `json:"undecided,omitzero"`

	// OverdueAt is when the lease is reported overdue unless a term begins first.
	OverdueAt time.Time `json:"overdue_at,omitzero"`
}

// decide returns the events between two looks at a lease, oldest first. The
// terms are those that have ended in between, oldest first. It is pure.
func decide(before memory, st rules.Status, terms []rules.Ended) (memory, []event) {
	r := replay{memory: before, st: st}
	if x := st.Expectation; st.OverdueAt().IsZero() || x != nil && x.Since.Add(x.Late).After(r.OverdueAt) {
		r.OverdueAt = time.Time{} // what was expected then is not expected now
	}
	// A job that is retired in mid-run is closed when the run ends. A leader's term need never end.
	if st.State() == rules.StateFree || r.Led || r.mustBeHeld() {
		wasExpected := r.Expected || r.Alert == Overdue
		r.Expected, r.Led = st.Schedule != "" || st.Expectation != nil, r.mustBeHeld()
		if wasExpected && !r.Expected {
			r.retire()
		}
	}
	for i := range terms {
		r.ended(&terms[i])
	}
	if st.State() == rules.StateFree {
		r.free()
		if st.Retired() {
			r.retire()
		}
	} else {
		r.running()
	}
	return r.memory, r.events
}

// closed is the event that ends the standing alert, if there is one.
func (m memory) closed(why closing, now time.Time) []event {
	if m.Alert == "" {
		return nil
	}
	return []event{{Type: Closed, At: now, Closing: why}}
}

// damaged is decide for a row that cannot be read, and under which nothing can run.
func damaged(before memory, now time.Time) (memory, []event) {
	r := replay{memory: before}
	if r.OverdueAt = (time.Time{}); r.Alert == "" {
		r.raise(event{Type: Overdue, At: now})
	}
	return r.memory, r.events
}

// decideGroup is decide for the row that has a crontab's hosts.
func decideGroup(before memory, st rules.Status) (memory, []event) {
	r := replay{memory: before}
	if st.FleetTrouble() == "" {
		r.recover(st.WrittenAt, nil)
	} else if r.Alert == "" {
		r.raise(event{Type: Failed, At: st.WrittenAt})
	}
	return r.memory, r.events
}

// replay follows one lease through its terms.
type replay struct {
	memory
	st     rules.Status
	events []event
}

func (r *replay) ended(t *rules.Ended) {
	r.began(t.AcquiredAt, t.Tick)
	if t.Outcome != rules.Unstarted && t.Outcome != rules.Revoked {
		r.led(t.AcquiredAt, t.EndedAt)
	}
	switch {
	case succeeded(t):
		r.Failures, r.Undecided, r.FailedTick, r.NextChance = 0, nil, time.Time{}, time.Time{}
		r.recover(t.EndedAt, t)
	case t.Failure() && (t.Tick.IsZero() || cutShort(t)):
		r.Undecided = nil
		r.countFailure(t)
	case t.Failure():
		r.Undecided = t
	case t.Outcome == rules.Revoked && !t.Tick.IsZero():
		r.Undecided = nil // an admin has closed the tick
	}
	r.Replayed, r.Shelved = t.Epoch, false
	if r.mustBeHeld() {
		r.OverdueAt = later(t.EndedAt, r.st.Expectation.Since).Add(r.st.Late())
	}
}

// began notes the start of a term, which closes all earlier ticks.
func (r *replay) began(at, tick time.Time) {
	if r.Undecided != nil && tick.After(r.Undecided.Tick) {
		r.countUndecided()
	}
	r.checkOverdue(at)
	r.OverdueAt = time.Time{}
}

// led notes that somebody held the lease between two times. That is a recovery
// only if a holder was expected by then.
func (r *replay) led(from, until time.Time) {
	if r.Alert == Failed {
		from = from.Add(steadyAfter)
	}
	if r.mustBeHeld() && !until.Before(from) && until.After(r.st.Expectation.Since) {
		r.recover(later(from, r.st.Expectation.Since), nil)
	}
}

func (r *replay) running() {
	r.began(r.st.AcquiredAt, r.st.Term.Tick)
	if r.st.State() == rules.StateHeld && !r.st.Term.Unconfirmed() {
		r.led(r.st.AcquiredAt, r.st.Now)
	}
	if tick := r.st.BlockedTick(); !tick.IsZero() {
		r.OverdueAt = tick.Add(r.st.Late())
		r.checkOverdue(r.st.Now)
	}
}

func (r *replay) free() {
	// An attempt that an admin has added comes after the failure, and does not undo it.
	if r.Undecided != nil && (r.st.AttemptsLeft() == 0 || !r.st.RetryTick().IsZero() || r.st.Retired() || r.isPassed(r.st)) {
		r.countUndecided()
	}
	switch trouble := r.st.Trouble(); {
	case r.Alert != "" || !r.Expected:
	case r.Shelved && r.st.LastFailed():
		r.raise(event{Type: Failed, At: r.st.Now})
	case trouble == rules.TroubleFuture && r.st.Schedule != "" && r.st.Paused == nil:
		r.raise(event{Type: Overdue, At: r.st.Now}) // its ticks are skipped, and none is ever late
	}
	r.OverdueAt = r.st.OverdueAt()
	if r.OverdueAt.IsZero() || r.st.Paused != nil {
		r.OverdueAt = time.Time{}
		return
	}
	r.OverdueAt = later(r.OverdueAt, r.NextChance.Add(r.st.Late()))
	if r.Undecided != nil {
		// A long attempt ends when the tick is late already. The next one needs time too.
		r.OverdueAt = later(r.OverdueAt, r.Undecided.EndedAt.Add(r.st.Late()))
	}
	r.checkOverdue(r.st.Now)
}

// passedAt is when a newer tick makes the undecided attempt the last, or zero for never.
func (m memory) passedAt(st rules.Status) time.Time {
	s, err := schedule.Parse(st.Schedule, st.Timezone)
	if m.Undecided == nil || err != nil {
		return time.Time{}
	}
	return s.Next(m.Undecided.Tick)
}

func (m memory) isPassed(st rules.Status) bool {
	at := m.passedAt(st)
	return !at.IsZero() && !st.Now.Before(at)
}

func (r *replay) checkOverdue(now time.Time) {
	if r.Alert == "" && !r.OverdueAt.IsZero() && now.After(r.OverdueAt) {
		r.raise(event{Type: Overdue, At: r.OverdueAt})
	}
}

func (r *replay) countUndecided() {
	r.countFailure(r.Undecided)
	r.Undecided = nil
}

func (r *replay) countFailure(t *rules.Ended) {
	if t.Tick.IsZero() || !t.Tick.Equal(r.FailedTick) {
		r.Failures++
	}
	if !t.Tick.IsZero() {
		r.FailedTick = t.Tick
		if s, err := schedule.Parse(r.st.Schedule, r.st.Timezone); err == nil {
			r.NextChance = s.Next(later(t.Tick, t.EndedAt))
		}
	}
	tolerated := r.st.Expectation != nil && r.Failures < r.st.Expectation.Failures && !cutShort(t)
	if !tolerated && r.Alert != Failed {
		r.raise(event{Type: Failed, At: t.EndedAt, Term: t})
	}
}

func (r *replay) raise(e event) {
	r.Alert, r.AlertAt = e.Type, e.At
	r.events = append(r.events, e)
}

func (r *replay) recover(at time.Time, term *rules.Ended) {
	if r.Alert != "" {
		r.Alert, r.AlertAt = "", time.Time{}
		r.events = append(r.events, event{Type: Recovered, At: at, Term: term})
	}
}

func (r *replay) retire() {
	r.events = append(r.events, r.closed(retired, r.st.Now)...)
	r.Shelved = r.Shelved || r.Alert == Failed
	r.Alert, r.AlertAt = "", time.Time{}
}

func (r *replay) mustBeHeld() bool { return r.st.Expectation != nil && r.st.Expectation.Held }

// lookAt is when time alone may change what decide returns, or zero for never.
func (m memory) lookAt(st rules.Status) time.Time {
	switch {
	case st.State() != rules.StateFree:
		if m.Alert != "" && st.Expectation != nil && st.Expectation.Held {
			return st.Now.Add(time.Second) // the new leader has yet to prove itself
		}
		if m.Alert == "" && hasTicks(st) {
			return sooner(m.OverdueAt, st.Now.Add(lookAtRunsEvery))
		}
	case st.Paused != nil:
		return sooner(st.Paused.Until, m.passedAt(st))
	case m.Alert == "":
		return sooner(m.OverdueAt, m.passedAt(st))
	default:
		return m.passedAt(st)
	}
	return time.Time{}
}

// eventsFor picks what one target hears. It hears of no trouble that was over
// before it was added, and of no recovery from trouble that it was not told of.
func eventsFor(t Target, before, after memory, events []event) (picked []event) {
	told := before.isKnownTo(t)
	for _, e := range events {
		if e.Type.ends() && told || !e.Type.ends() && !e.At.Before(t.CreatedAt) {
			picked = append(picked, e)
			told = !e.Type.ends()
		}
	}
	if after.Alert != "" && !told {
		picked = append(picked, event{Type: after.Alert, At: after.AlertAt})
	}
	return picked
}

// isKnownTo reports whether an alert stands that the target has been told of.
func (m memory) isKnownTo(t Target) bool { return m.Alert != "" && t.ID <= m.Told }

func succeeded(t *rules.Ended) bool { return t.Outcome == rules.Released && t.ExitCode == 0 }

// cutShort reports whether a job's run was ended from outside: its host fell silent, or its exit code is
// that of a signal, a health check, a lost lease or a time limit.
// It may have left work half done, so nothing excuses it.
func cutShort(t *rules.Ended) bool {
	const unwell, lost, timedOut, firstSignal, lastSignal = 70, 76, 124, 129, 192
	stopped := t.ExitCode == unwell || t.ExitCode == lost || t.ExitCode == timedOut || firstSignal <= t.ExitCode && t.ExitCode <= lastSignal
	return (!t.Tick.IsZero() || t.Triggered) && (t.Outcome == rules.Expired || t.Outcome == rules.Failed && stopped)
}

// sooner takes a zero time for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
