package dashboard

import (
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// ticksSearched bounds the work for a job that has been dead for long.
	ticksSearched = 500
	missedShown   = 8
	// startAllowance is how long hosts get to start a tick before a page calls it missed.
	startAllowance = time.Minute
)

// missedTicks are the ticks for which no run started, newest first.
type missedTicks struct {
	Latest []missedTick
	// Earlier counts the others. With AtLeast, the search gave up before their end.
	Earlier int
	AtLeast bool
}

type missedTick struct {
	At time.Time
	// Why is empty if nothing that is still known explains it.
	Why string
}

func findMissedTicks(r *row, terms []rules.Ended) missedTicks {
	var missed missedTicks
	s, err := schedule.Parse(r.Schedule, r.Timezone)
	if err != nil {
		return missed
	}
	from := r.accountedFrom(s, terms)
	terms = r.withOpenTerm(terms)
	tick := s.Latest(r.Now.Add(-startAllowance))
	for range ticksSearched {
		if tick.IsZero() || tick.Before(from) {
			return missed
		}
		started := slices.ContainsFunc(terms, func(t rules.Ended) bool {
			return t.Tick.Equal(tick) && (t.Outcome != rules.Unstarted || t.Failure())
		})
		if !started && len(missed.Latest) < missedShown {
			missed.Latest = append(missed.Latest, missedTick{tick, r.whyMissed(tick, terms)})
		} else if !started {
			missed.Earlier++
		}
		tick = s.Latest(tick.Add(-time.Second))
	}
	missed.AtLeast = true
	return missed
}

// accountedFrom is the time from which the schedule applied and the history is whole.
func (r *row) accountedFrom(s *schedule.Schedule, terms []rules.Ended) time.Time {
	if e := r.Expectation; e != nil {
		if len(terms) == rules.HistoryKept && terms[len(terms)-1].AcquiredAt.After(e.Since) {
			return terms[len(terms)-1].AcquiredAt
		}
		return e.Since
	}
	from := r.Now
	if due := r.MissedTick(); !due.IsZero() && len(terms) < rules.HistoryKept {
		from = due
	}
	for _, term := range r.withOpenTerm(terms) {
		if term.Tick.IsZero() {
			continue
		}
		if !s.Latest(term.Tick).Equal(term.Tick) {
			break // it had another schedule then
		}
		if term.Tick.Before(from) {
			from = term.Tick
		}
	}
	return from
}

func (r *row) whyMissed(tick time.Time, terms []rules.Ended) string {
	if r.Paused != nil && !tick.Before(r.Paused.Since) {
		return "paused"
	}
	if slices.ContainsFunc(terms, func(t rules.Ended) bool { return t.AcquiredAt.Before(tick) && t.EndedAt.After(tick) }) {
		return "an earlier run was still going"
	}
	return ""
}

// TickToRetry is the tick that Run again would reopen, or zero if there is none.
// It asks the rule itself, on a draft that is never written.
func (r *row) TickToRetry() time.Time {
	if !r.RetryTick().IsZero() {
		return time.Time{}
	}
	after, refusal := rules.NewDraft(rules.Row{Record: r.Record}, rules.Era{}, r.Now).Decide(&rules.Retry{Epoch: r.Epoch})
	tick := after.RetryTick()
	// A healthy job's new tick is about to be started anyway.
	justCome := r.Trouble() == "" && r.Now.Sub(tick) < startAllowance && (r.Previous == nil || !r.Previous.Tick.Equal(tick))
	if refusal != nil || justCome {
		return time.Time{}
	}
	return tick
}
