// Package pgxfence is package fence's Tx and Finish for programs that use pgx without
// database/sql. Both use the fence that fence.SQL installs, so holders may use either.
package pgxfence

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/fence/internal/protocol"
)

// DB is a *pgxpool.Pool, or a *pgx.Conn that is not in a transaction.
type DB interface {
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
	Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error)
}

// Advance shuts earlier epochs of the lease out of db. It waits 2 s for their
// open transactions, then ends their sessions. [Tx] does this when needed, so
// call it only to read, outside Tx, data that the last holder must no longer change.
func Advance(ctx context.Context, db DB, name string, epoch int64) error {
	return adapt(db, pgx.TxOptions{}).Advance(ctx, name, epoch)
}

// Tx runs work, at most once, in a transaction that commits before any of a
// later epoch begins, or not at all. The options must not be read-only.
//
// If a later epoch has begun, or evicts this transaction, the error wraps fence.ErrStale.
func Tx(ctx context.Context, db DB, name string, epoch int64, options pgx.TxOptions, work func(pgx.Tx) error) error {
	return adapt(db, options).Transact(ctx, name, epoch, work)
}

// Finish is [Tx] for the last transaction of a term that has Once or a tick. It records the
// work's value in that transaction, and a later term's Finish returns that without calling work.
func Finish[T any](ctx context.Context, db DB, term *leasesvc.Term, options pgx.TxOptions, work func(pgx.Tx) (T, error)) (T, error) {
	return protocol.Finish(ctx, adapt(db, options), term, work)
}

func adapt(db DB, options pgx.TxOptions) protocol.DB[pgx.Tx] {
	return protocol.DB[pgx.Tx]{
		Exec: func(ctx context.Context, sql string, args ...any) error {
			_, err := db.Exec(ctx, sql, args...)
			return err
		},
		Begin: func(ctx context.Context) (pgx.Tx, error) { return db.BeginTx(ctx, options) },
		Query: func(ctx context.Context, tx pgx.Tx, sql string, args ...any) (text *string, err error) {
			err = tx.QueryRow(ctx, sql, args...).Scan(&text)
			return text, err
		},
		Commit:   pgx.Tx.Commit,
		Rollback: pgx.Tx.Rollback,
	}
}
