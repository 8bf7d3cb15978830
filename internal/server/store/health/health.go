// Package health describes what slows a database down while its calls still
// succeed. It stands apart from the stores, so that it brings in no driver.
package health

import (
	"context"
	"time"
)

// Reporter is a store that can report on its database. Only Postgres does.
type Reporter interface {
	// Health makes one small query.
	Health(ctx context.Context) (Report, error)
}

// Report is the state of the table of leases. Every renewal leaves a dead row
// there, which Postgres cannot clear away while an older snapshot is held.
type Report struct {
	// SnapshotAge is how long the oldest snapshot, transaction or replication
	// slot has been holding dead rows back, at least. Postgres tells the age only
	// of our own role's sessions, so others count from the report that first saw them.
	SnapshotAge time.Duration
	// TableBytes includes the indexes.
	TableBytes int64
	// DeadRows is Postgres's estimate.
	DeadRows int64
}
