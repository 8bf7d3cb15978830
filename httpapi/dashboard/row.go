package dashboard

import (
	"context"
	"strings"
	"time"

	"github.com/leasesvc/leasesvc/httpapi/internal/attention"
	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// row is a lease as the pages show it.
type row struct {
	rules.Status
	Root string
	// zone is the schedule's, in which all of the lease's times are shown.
	zone *time.Location
	// slotsInUse is nil if the page has not counted them.
	slotsInUse *int

	// addQueuesAndTerms fills these. Usual is 0 if no recent term has succeeded.
	Waiting int
	Recent  strip
	Usual   time.Duration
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

func (v Visit) rows(leases []rules.Status) []*row {
	rows := make([]*row, len(leases))
	for i, st := range leases {
		rows[i] = v.newRow(st)
	}
	return rows
}

// addQueuesAndTerms completes the rows of a table, and returns up to limit ended terms of each.
func addQueuesAndTerms(ctx context.Context, s *lease.Service, rows []*row, limit int) ([][]rules.Ended, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	names, leases := make([]string, len(rows)), make([]rules.Status, len(rows))
	for i, r := range rows {
		names[i], leases[i] = r.Name, r.Status
	}
	sizes, err := s.QueueSizes(ctx, names)
	if err != nil {
		return nil, err
	}
	histories, err := s.Histories(ctx, leases, limit)
	for i, terms := range histories {
		r := rows[i]
		histories[i] = r.endedBefore(terms)
		r.Waiting, r.Recent, r.Usual = sizes[r.Name], newStrip(r, histories[i]), usualLength(histories[i])
	}
	return histories, err
}

// Running reports whether a term is open.
func (r *row) Running() bool { return r.State() != rules.StateFree }

// Failed leaves out a lease that somebody has since taken up.
func (r *row) Failed() bool { return !r.Running() && r.LastFailed() }

// Revoked reports whether the latest term was cut short, and has ended without a success.
func (r *row) Revoked() bool {
	p := r.Previous
	return !r.Running() && p != nil && (p.Outcome == rules.Revoked || p.Outcome == rules.Preempted) && p.ExitCode != 0
}

// Missed reports whether a job is overdue for a tick that nobody started.
func (r *row) Missed() bool {
	if r.Schedule == "" || r.Running() || !r.Overdue() {
		return false
	}
	// A run that went wrong is enough to make it overdue.
	return !r.Failed() && !r.Revoked() || r.latestLateTick().After(r.LastTick())
}

// MissedBehindRun reports whether the last run was still going at the latest tick that is late.
func (r *row) MissedBehindRun() bool {
	return r.Previous != nil && blocks(*r.Previous, r.latestLateTick())
}

// latestLateTick leaves out the ticks that a pause has skipped. It is zero if there is none.
func (r *row) latestLateTick() time.Time {
	s, err := schedule.Parse(r.Schedule, r.Timezone)
	if err != nil {
		return time.Time{}
	}
	tick := s.Latest(r.Now.Add(-r.Late()))
	for _, p := range r.pauses() {
		if covers(p, tick) {
			tick = s.Latest(p.Since.Add(-time.Microsecond))
		}
	}
	if tick.Before(r.ScheduleSince()) {
		return time.Time{}
	}
	return tick
}

func blocks(run rules.Ended, tick time.Time) bool {
	return run.AcquiredAt.Before(tick) && run.EndedAt.After(tick)
}

// pauses are the one in force, as if it ended now, and the earlier ones.
func (r *row) pauses() []rules.PastPause {
	if r.Paused == nil {
		return r.PastPauses
	}
	return append([]rules.PastPause{{Paused: *r.Paused, EndedAt: r.Now}}, r.PastPauses...)
}

func covers(p rules.PastPause, tick time.Time) bool {
	return !tick.Before(p.Since) && tick.Before(p.EndedAt)
}

// Blocking is the tick that has come and waits for the open term, or zero.
func (r *row) Blocking() time.Time {
	if tick := r.BlockedTick(); !tick.After(r.Now) {
		return tick
	}
	return time.Time{}
}

// NextRun is the next tick that no pause will skip, or zero.
func (r *row) NextRun() time.Time {
	st := r.Status
	if p := r.Paused; p != nil && p.Until.IsZero() {
		return time.Time{}
	} else if p != nil {
		st.Now = p.Until.Add(-time.Microsecond)
	}
	return st.NextTick()
}

// Unreadable reports whether only the row's columns are known.
func (r *row) Unreadable() bool { return r.Trouble() == rules.TroubleUnreadable }

// IsJob reports whether the lease runs at ticks, or did.
func (r *row) IsJob() bool { return attention.IsJob(r.Status) || r.RetiredJob() }

// RetiredJob reports whether the lease has lost its schedule, and has not been used since.
func (r *row) RetiredJob() bool {
	if r.Schedule != "" || r.Expectation != nil {
		return false
	}
	latest := r.withOpenTerm(nil)
	if r.Previous != nil {
		latest = append(latest, *r.Previous)
	}
	return len(r.PastSchedules) > 0 && (latest == nil || !latest[0].AcquiredAt.After(r.PastSchedules[0].Until))
}

// Group is the job's crontab, or else its name up to the first slash. It is empty if there is neither.
func (r *row) Group() string {
	switch {
	case r.Line != nil:
		return r.Line.Group
	case r.Expectation != nil && strings.HasPrefix(r.Name, rules.GroupRow(r.Expectation.Group)):
		return r.Expectation.Group
	}
	return r.Name[:max(strings.Index(r.Name, "/"), 0)]
}

// SlotOf is the name whose slot this lease is, or empty.
func (r *row) SlotOf() string {
	if name, _, ok := rules.SlotOf(r.Name); ok {
		return name
	}
	return ""
}

// Left is the time until the term expires.
func (r *row) Left() time.Duration { return r.ExpiresAt.Sub(r.Now) }

// Age is how long the open term has lasted.
func (r *row) Age() time.Duration { return r.Now.Sub(r.AcquiredAt) }

// Stamp words a time in full.
func (r *row) Stamp(t time.Time) string { return t.In(r.zone).Format("2006-01-02 15:04:05 MST") }

// ShortStamp words a time that is near.
func (r *row) ShortStamp(t time.Time) string { return t.In(r.zone).Format("Jan 2, 15:04 MST") }

// withOpenTerm puts the open term, as if it ended now, before the ended ones.
func (r *row) withOpenTerm(terms []rules.Ended) []rules.Ended {
	if !r.Running() {
		return terms
	}
	open := rules.Ended{
		Epoch: r.Epoch, Holder: r.Holder, AcquiredAt: r.AcquiredAt, EndedAt: r.Now, Outcome: stillOpen, ExitCode: rules.NoExitCode, Tick: r.Term.Tick,
	}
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

func lasted(term rules.Ended) time.Duration { return term.EndedAt.Sub(term.AcquiredAt) }
