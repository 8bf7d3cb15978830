package rules

import "time"

// Snapshot is some rows as they were read, with the database's clock.
type Snapshot struct {
	Clock time.Time
	Era   Era
	// HistoryLost is set if the database may have forgotten commits: the data lives
	// in another database or timeline than it was written in, or a write is missing.
	// No write lands until a recovery.
	HistoryLost bool
	// Rows follow the order of the names. An unknown name has a Record with
	// only the name in it.
	Rows []Row
}

// Row is a lease with the first live candidate in its queue, if any.
type Row struct {
	Record *Record
	Head   *Candidate
	// Related is added by the service, if a request Needs it.
	Related *Related
}

// Era is what holds for all leases: the traces of lost history, and of pruning.
type Era struct {
	Floor      int64 // new epochs are above it
	GraceUntil time.Time
	// Pruned is the highest epoch or version that a deleted row had. A new row's
	// start above it, so that neither ever repeats for a name.
	Pruned int64
}

// FloorStep is added to the epoch floor by a recovery that finds the clock
// behind it. Otherwise the floor becomes the clock, in microseconds, and no
// more: a floor ahead of the clock could itself be lost, and then be repeated.
const FloorStep = 1 << 24

// Recovered is the era after a recovery.
func (e Era) Recovered(clock time.Time, grace time.Duration) Era {
	if floor := Micros(clock); floor > e.Floor {
		e.Floor = floor
	} else {
		e.Floor += FloorStep
	}
	e.GraceUntil = later(e.GraceUntil, clock.Add(grace))
	return e
}
