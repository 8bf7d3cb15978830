package lease

import (
	"context"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// Store keeps leases in a database. It holds no lock between calls, and makes
// no decisions beyond the conditions that package rules states.
//
// A call is given up to AnswerLimit. It should fail within a few seconds if the
// database cannot be reached, and wait if that is only slow. An error that the
// database itself reports wraps ErrRejected.
type Store interface {
	// Read returns the named rows with a clock reading taken during the call.
	Read(ctx context.Context, names []string) (rules.Snapshot, error)
	// Swap durably commits those writes whose conditions hold, and reports which.
	// After an error other than ErrRolledBack, any of them may have been committed.
	Swap(ctx context.Context, s rules.Swap) (landed []bool, err error)
	// Renew is Swap for plain renewals. It returns each one's new row, or nil if it did not land.
	Renew(ctx context.Context, renewals []rules.PlainRenewal) ([]*rules.Record, error)
	// Recover makes the era Recovered, and reports whether it did. With ifLost it does so only
	// while Snapshot.HistoryLost holds. If a restart is the only sign of that, the era is Restarted.
	Recover(ctx context.Context, grace time.Duration, ifLost bool) (bool, error)

	// Scan returns visible rows, without their heads. One that cannot be read
	// has only its columns.
	Scan(ctx context.Context, s Scan) (Page, error)
	// Histories returns each lease's ended terms, newest first, without any that cannot be read.
	Histories(ctx context.Context, names []string, limit int) ([][]rules.Ended, error)
	// CountOneUse counts, up to the limit, the names in that range that have a Mark.PruneAt and are no slots.
	CountOneUse(ctx context.Context, from, to string, limit int) (int, error)
	// Prunable returns up to limit names whose Mark.PruneAt has passed, and
	// whether any other's will within the given time.
	Prunable(ctx context.Context, limit int, within time.Duration) (names []string, soon bool, err error)

	// SaveOutputs commits the writes, each of which is for another lease.
	SaveOutputs(ctx context.Context, writes []OutputWrite) error
	// OutputEpochs returns each lease's epochs that have output, newest first.
	OutputEpochs(ctx context.Context, names []string) ([][]int64, error)
	// Output returns the output with that epoch, or for 0 the latest. It has
	// epoch 0 if there is none.
	Output(ctx context.Context, name string, epoch int64) (Output, error)

	// Queues returns each lease's live candidates, the first in line first.
	Queues(ctx context.Context, names []string) ([][]rules.Candidate, error)
	// SyncQueue renews one server's presence and applies its changes. It need not
	// be durable, and should not wait for a slow disk.
	SyncQueue(ctx context.Context, s rules.QueueSync) (rules.QueueSynced, error)
	// Withdraw takes a candidate out of line, and reports whether it was known.
	// Its queued claims have then either been committed, or will never be.
	Withdraw(ctx context.Context, name string, candidate rules.Proof) (bool, error)
	// Listen passes on hints that a lease with a queue has changed, until ctx
	// ends. It may miss any or all of them.
	Listen(ctx context.Context, hint func(name string))
}

// Subset narrows a Scan to rows that have an index of their own. Joined with |,
// they select the rows that are in both.
type Subset int

// Troubled rows are those whose AttentionAt has passed, and Watched ones are
// expected or paused. Lasting ones have no schedule, and were not last written as OneUse.
const (
	All       Subset = 0
	Scheduled Subset = 1
	Troubled  Subset = 2
	Watched   Subset = 4
	Lasting   Subset = 8
)

// ScanLimit bounds the rows that one Scan looks at, whatever it finds.
const ScanLimit = 20_000

// Scan asks for up to Limit rows by name, with From <= name < To.
type Scan struct {
	From, To string
	Subset   Subset
	// Live, if set, keeps only rows with (true) or without an unexpired term.
	Live *bool
	// Like, if set, lets the store leave out the names that do not match this pattern of SQL's LIKE, in any case of ASCII letters.
	Like  string
	Limit int
}

// Page is the answer to a Scan.
type Page struct {
	Clock   time.Time
	Era     rules.Era
	Records []*rules.Record
	// Stopped is the last name looked at, if ScanLimit cut the page short.
	Stopped string
}
