package dashboard

import (
	"fmt"
	"time"

	"github.com/leasesvc/leasesvc/httpapi/internal/attention"
	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// row is a lease as the pages show it.
type row struct {
	rules.Status
	Root string
	// zone is the schedule's, in which all of the lease's times are shown.
	zone *time.Location

	// Only the list fills these.
	Waiting int
	Recent  strip
}

func (v Visit) newRow(st rules.Status) *row {
	r := &row{Status: st, Root: v.Root, zone: time.UTC}
	if st.Timezone != "" {
		if zone, err := schedule.LoadZone(st.Timezone); err == nil {
			r.zone = zone
		}
	}
	return r
}

// Running reports whether a term is open.
func (r *row) Running() bool { return r.State() != rules.StateFree }

// Failed leaves out a lease that somebody has since taken up.
func (r *row) Failed() bool { return !r.Running() && r.LastFailed() }

// Unreadable reports whether only the row's columns are known.
func (r *row) Unreadable() bool { return r.Trouble() == rules.TroubleUnreadable }

// IsJob reports whether the lease runs at ticks.
func (r *row) IsJob() bool { return attention.IsJob(r.Status) }

// SlotOf is the name whose slot this lease is, or empty.
func (r *row) SlotOf() string {
	if name, _, ok := rules.SlotOf(r.Name); ok {
		return name
	}
	return ""
}

// Left is the time until the term expires.
func (r *row) Left() time.Duration { return r.ExpiresAt.Sub(r.Now) }

// Badges are the words for the lease's state, the most urgent first.
func (r *row) Badges() []string {
	var badges []string
	add := func(badge string, applies bool) {
		if applies {
			badges = append(badges, badge)
		}
	}
	add("unreadable", r.Unreadable())
	add("future", r.Trouble() == rules.TroubleFuture)
	add("crontab", r.Trouble() == rules.TroubleCrontab)
	add("overdue", r.Overdue())
	add("failed", r.Failed())
	add(string(r.State()), r.Running())
	add("paused", r.Paused != nil)
	add("retrying", !r.RetryTick().IsZero())
	add("done", r.Done)
	add("slots", r.HasSlots()) // in place of "free", which would suggest that there is room
	add("free", len(badges) == 0)
	return badges
}

// Stamp words a time in full.
func (r *row) Stamp(t time.Time) string { return t.In(r.zone).Format("2006-01-02 15:04:05 MST") }

// ShortStamp words a time that is near.
func (r *row) ShortStamp(t time.Time) string { return t.In(r.zone).Format("Jan 2, 15:04 MST") }

// withOpenTerm puts the open term, as if it ended now, before the ended ones.
func (r *row) withOpenTerm(terms []rules.Ended) []rules.Ended {
	if !r.Running() {
		return terms
	}
	open := rules.Ended{Epoch: r.Epoch, Holder: r.Holder, AcquiredAt: r.AcquiredAt, EndedAt: r.Now, Outcome: rules.Outcome(r.State()), Tick: r.Term.Tick}
	return append([]rules.Ended{open}, terms...)
}

// endedBefore drops the terms that ended after the lease was read, so that a
// page shows one instant.
func (r *row) endedBefore(terms []rules.Ended) []rules.Ended {
	for len(terms) > 0 && (terms[0].Epoch > r.Epoch || terms[0].Epoch == r.Epoch && r.Running()) {
		terms = terms[1:]
	}
	return terms
}

// describe is the label of a term in a chart.
func (r *row) describe(term rules.Ended) string {
	outcome := string(term.Outcome)
	if term.ExitCode > 0 {
		outcome += fmt.Sprint(" with exit ", term.ExitCode)
	}
	return fmt.Sprintf("Epoch %d, %s: %s, %s from %s", term.Epoch, term.Holder, outcome, span(lasted(term)), r.Stamp(term.AcquiredAt))
}

func lasted(term rules.Ended) time.Duration { return term.EndedAt.Sub(term.AcquiredAt) }
