package rules

import (
	"slices"
	"time"
)

// PastKept is how many ended pauses a lease remembers, and how many earlier schedules. No grant
// depends on them: they tell people why a tick did not run. They are few, since each renewal rewrites the row.
const PastKept = 8

// PastPause is a pause that has run out, was resumed, or was replaced by another.
type PastPause struct {
	Paused
	EndedAt time.Time
}

// PastSchedule is a schedule that was changed or dropped.
type PastSchedule struct {
	Schedule, Timezone string
	// Since is zero if the schedule was never declared.
	Since, Until time.Time
}

// ScheduleSince is when the lease's schedule began to apply, or zero if that is not known.
func (r *Record) ScheduleSince() (since time.Time) {
	if r.Expectation != nil {
		since = r.Expectation.Since
	}
	if len(r.PastSchedules) > 0 {
		since = later(since, r.PastSchedules[0].Until)
	}
	return since
}

// PausedAsNowSince is when the pause in force was made. If it replaced another, that is later than its Since.
func (r *Record) PausedAsNowSince() time.Time {
	if len(r.PastPauses) > 0 && r.PastPauses[0].Since.Equal(r.Paused.Since) {
		return r.PastPauses[0].EndedAt
	}
	return r.Paused.Since
}

func (d *Draft) rememberPause(endedAt time.Time) {
	d.PastPauses = withLatest(d.PastPauses, PastPause{*d.Paused, endedAt})
}

func (d *Draft) rememberSchedule() {
	if d.Schedule != "" {
		d.PastSchedules = withLatest(d.PastSchedules, PastSchedule{d.Schedule, d.Timezone, d.ScheduleSince(), d.now})
	}
}

func withLatest[T any](past []T, latest T) []T {
	return slices.Concat([]T{latest}, past[:min(len(past), PastKept-1)])
}
