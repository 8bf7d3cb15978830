package rules

import "time"

// Mark is what a store must know of a row beyond its columns. Most rows have
// none, so marks have a table of their own.
type Mark struct {
	// Watched is set for a lease that is expected or paused. A sweep for alerts must also
	// find a group in trouble, and a retired failure that had no tick, and has no other way.
	Watched bool
	// PruneAt is when to try a Prune, or zero for never.
	PruneAt time.Time
}

// Mark is zero for a row that needs none.
func (r *Record) Mark() Mark {
	m := Mark{Watched: r.Expectation != nil || r.Paused != nil || r.Retired() && r.LastFailed() && r.Previous.Tick.IsZero() || r.FleetTrouble() != ""}
	if retained := r.retainedUntil(); !retained.IsZero() {
		m.PruneAt = later(retained, r.WrittenAt.Add(MinRetain))
	}
	return m
}
