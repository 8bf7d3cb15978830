// Package fence makes a resource refuse a holder whose lease has passed to another.
//
// A lease cannot stop a paused process or a write in flight. A fence can: each
// write carries its term's epoch, and the resource refuses an epoch lower than
// the highest that it has seen. [Tx] and [Finish] guard a Postgres database, as package
// pgxfence does for native pgx. [Highest] and [Checked] guard an HTTP handler, and
// [Transport] is their client side.
package fence

import (
	"context"
	"database/sql"
	_ "embed"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/fence/internal/protocol"
)

// ErrStale means that a later term has reached the resource. Stop working: no retry can succeed.
// It also matches [leasesvc.ErrLost].
var ErrStale = protocol.ErrStale

//go:embed fence.sql
var installSQL string

// SQL returns the statement that installs the fence in a Postgres database, as
// `leasesvc fence-sql` prints it. It may be applied at every start.
func SQL() string { return installSQL }

// Advance shuts earlier epochs of the lease out of db. It waits 2 s for their
// open transactions, then ends their sessions. [Tx] does this when needed, so
// call it only to read, outside Tx, data that the last holder must no longer change.
func Advance(ctx context.Context, db *sql.DB, name string, epoch int64) error {
	return adapt(db, nil).Advance(ctx, name, epoch)
}

// Tx runs work, at most once, in a transaction that commits before any of a
// later epoch begins, or not at all. Transactions of one epoch run concurrently.
// opts may be nil, and must not be read-only. Pass the work's context, or one derived
// from it. The driver's errors must have a SQLState method.
//
// If a later epoch has begun, or evicts this transaction, the error wraps [ErrStale].
func Tx(ctx context.Context, db *sql.DB, name string, epoch int64, opts *sql.TxOptions, work func(*sql.Tx) error) error {
	return adapt(db, opts).Transact(ctx, name, epoch, work)
}

// Finish is [Tx] for the last transaction of a term that has Once or a tick. It records
// in that transaction that the work is done, with its value as JSON. A later term's Finish
// returns that value and does not call work, so no crash or failover repeats the effect.
// A value whose StatusCode is from 500 to 599 is a failure: Finish rolls back, and returns an error.
//
// It calls [leasesvc.Term.SetResult], so that once it has committed, the
// term's work succeeds by returning nil, whatever becomes of the lease.
func Finish[T any](ctx context.Context, db *sql.DB, term *leasesvc.Term, opts *sql.TxOptions, work func(*sql.Tx) (T, error)) (T, error) {
	return protocol.Finish(ctx, adapt(db, opts), term, work)
}

func adapt(db *sql.DB, opts *sql.TxOptions) protocol.DB[*sql.Tx] {
	return protocol.DB[*sql.Tx]{
		Exec: func(ctx context.Context, query string, args ...any) error {
			_, err := db.ExecContext(ctx, query, args...)
			return err
		},
		Begin: func(ctx context.Context) (*sql.Tx, error) { return db.BeginTx(ctx, opts) },
		Query: func(ctx context.Context, tx *sql.Tx, query string, args ...any) (text *string, err error) {
			err = tx.QueryRowContext(ctx, query, args...).Scan(&text)
			return text, err
		},
		Commit:   func(tx *sql.Tx, _ context.Context) error { return tx.Commit() },
		Rollback: func(tx *sql.Tx, _ context.Context) error { return tx.Rollback() },
	}
}
