package rules

import "time"

// Era is what holds for all leases: the traces of lost history, and of pruning.
type Era struct {
	// Floor is below all new epochs. A recovery raises it, and so does a restart of
	// the database, which may have been from a copy (G2).
	Floor int64
	// Recovery tells one recovery from the next. It is the floor that the last one set.
	Recovery    int64
	RecoveredAt time.Time
	// GraceUntil is when the shortest graces end.
	GraceUntil time.Time
	// Pruned is the highest epoch or version that a deleted row had. A new row's
	// start above it, so that neither ever repeats for a name.
	Pruned int64
}

// FloorStep is added to the epoch floor when the clock is found to be
// behind it. Otherwise the floor becomes the clock, in microseconds, and no
// more: a floor ahead of the clock could itself be lost, and then be repeated.
const FloorStep = 1 << 24

// Restarted is the era after a restart of the database, with no sign of a loss.
func (e Era) Restarted(clock time.Time) Era {
	if floor := Micros(clock); floor > e.Floor {
		e.Floor = floor
	} else {
		e.Floor += FloorStep
	}
	return e
}

// Recovered is the era after lost history. An operator who gives no grace says that no
// forgotten holder is at work, and so ends those that are running. A server does not.
func (e Era) Recovered(clock time.Time, grace time.Duration, byOperator bool) Era {
	e = e.Restarted(clock)
	e.Recovery = e.Floor
	switch {
	case grace > 0:
		e.RecoveredAt, e.GraceUntil = clock, later(e.GraceUntil, clock.Add(grace))
	case byOperator || !e.hasGrace():
		e.RecoveredAt, e.GraceUntil = clock, clock
	}
	return e
}

func (e Era) hasGrace() bool { return e.GraceUntil.After(e.RecoveredAt) }

// Witness is a write that a server saw committed. A row's version only rises, so
// a database that shows a lower one has gone back in time. The zero Witness is never missing.
type Witness struct {
	Name              string
	Version, Recovery int64
}

// MissingFrom reports whether the write has been lost, with no recovery since.
// Postgres has the same conditions in SQL.
func (w *Witness) MissingFrom(t Tables, era Era) bool {
	if w.Version == 0 || era.Recovery != w.Recovery {
		return era.Recovery < w.Recovery
	}
	version := t.Record(w.Name).Version
	return version < w.Version && (version > 0 || era.Pruned < w.Version)
}
