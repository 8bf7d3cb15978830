package dashboard

import (
	"iter"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// ticksSearched bounds the work for a job that has been dead for long.
	ticksSearched = 5000
	// startAllowance is how long hosts get to start a tick before a page calls it missed.
	startAllowance = time.Minute
)

// gaps are the ticks for which no run started, newest first.
type gaps struct {
	Stretches []*gap
	// Cut is set if the lease may have had earlier ticks than those that were looked at.
	Cut bool
}

// gap is ticks in a row that did not run for one cause.
type gap struct {
	First, Last time.Time
	Ticks       int
	cause
}

// cause is zero if nothing that is known explains a gap.
type cause struct {
	Pause *rules.PastPause
	// Blocked says that an earlier run was still going.
	Blocked bool
}

func findGaps(r *row, ended []rules.Ended) (g gaps) {
	terms, pauses := r.withOpenTerm(ended), r.pauses()
	started := map[int64]bool{}
	for _, t := range terms {
		if t.Outcome != rules.Unstarted || t.Failure() {
			started[t.Tick.Unix()] = true
		}
	}
	g.Cut = len(ended) == rules.HistoryKept || len(r.PastPauses) == rules.PastKept || len(r.PastSchedules) == rules.PastKept
	searched := 0
	var open *gap
	for tick := range r.pastTicks(ended) {
		if searched++; searched > ticksSearched {
			g.Cut = true
			break
		}
		if started[tick.Unix()] {
			open = nil
			continue
		}
		if why := causeOf(tick, terms, pauses); open == nil || open.cause != why {
			open = &gap{Last: tick, cause: why}
			g.Stretches = append(g.Stretches, open)
		}
		open.First, open.Ticks = tick, open.Ticks+1
	}
	return g
}

// pastTicks goes back through the ticks of the lease's schedule and of its earlier ones, as far as their fate is known.
func (r *row) pastTicks(ended []rules.Ended) iter.Seq[time.Time] {
	var horizon time.Time
	if len(ended) == rules.HistoryKept {
		horizon = ended[len(ended)-1].AcquiredAt
	}
	if len(r.PastPauses) == rules.PastKept {
		horizon = slices.MaxFunc([]time.Time{horizon, r.PastPauses[rules.PastKept-1].Since}, time.Time.Compare)
	}
	current := rules.PastSchedule{Schedule: r.Schedule, Timezone: r.Timezone, Since: r.ScheduleSince(), Until: r.Now.Add(-startAllowance)}
	return func(yield func(time.Time) bool) {
		for _, period := range slices.Concat([]rules.PastSchedule{current}, r.PastSchedules) {
			s, err := schedule.Parse(period.Schedule, period.Timezone)
			if err != nil {
				continue
			}
			if period.Since.IsZero() {
				period.Since = firstRunBy(s, r.withOpenTerm(ended), period.Until)
			}
			for tick := s.Latest(period.Until.Add(-time.Microsecond)); !tick.Before(period.Since) && tick.After(horizon); tick = s.Latest(tick.Add(-time.Second)) {
				if !yield(tick) {
					return
				}
			}
		}
	}
}

// firstRunBy is when a schedule that nobody declared began to apply, as far as the runs up to a time tell.
func firstRunBy(s *schedule.Schedule, terms []rules.Ended, until time.Time) time.Time {
	first := until
	for _, term := range terms {
		if term.Tick.IsZero() || !term.AcquiredAt.Before(until) {
			continue
		}
		if !s.Latest(term.Tick).Equal(term.Tick) {
			break // it had another schedule then
		}
		first = term.Tick
	}
	return first
}

func causeOf(tick time.Time, terms []rules.Ended, pauses []rules.PastPause) cause {
	// A pause that replaced another has its start, so the oldest that fits is the one.
	for i, p := range slices.Backward(pauses) {
		if covers(p, tick) {
			return cause{Pause: &pauses[i]}
		}
	}
	return cause{Blocked: slices.ContainsFunc(terms, func(t rules.Ended) bool { return blocks(t, tick) })}
}
