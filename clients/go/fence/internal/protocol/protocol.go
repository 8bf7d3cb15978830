// Package protocol is the client's side of fence.sql, for any Postgres driver.
package protocol

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/internal/stored"
)

// ErrStale is fence.ErrStale.
var ErrStale error = staleError{}

type staleError struct{}

func (staleError) Error() string        { return "fence: stale epoch" }
func (staleError) Is(target error) bool { return target == leasesvc.ErrLost }

// The SQLSTATEs that the fence raises.
const (
	codeStale       = "LF001"
	codeNotAdvanced = "LF002"
	codeConflict    = "LF003"
	codeOldSnapshot = "40001"
	codeEvicted     = "57P01"
)

// askLimit bounds the look for a successor, after a transaction has lost its session.
const askLimit = 5 * time.Second

// DB is a pool or a connection, whose transactions are of type Tx.
type DB[Tx any] struct {
	Exec  func(ctx context.Context, sql string, args ...any) error
	Begin func(context.Context) (Tx, error)
	// Query runs a statement that returns one text, or NULL.
	Query            func(ctx context.Context, tx Tx, sql string, args ...any) (*string, error)
	Commit, Rollback func(Tx, context.Context) error
}

// Advance is fence.Advance.
func (db DB[Tx]) Advance(ctx context.Context, name string, epoch int64) error {
	return explain(db.Exec(ctx, "CALL leasesvc.fence_advance($1, $2)", name, epoch))
}

// Transact is fence.Tx.
func (db DB[Tx]) Transact(ctx context.Context, name string, epoch int64, work func(Tx) error) error {
	return db.fenced(ctx, name, epoch, entry{
		sql: "SELECT leasesvc.fence($1, $2)::text", args: []any{name, epoch},
		advance: func() error { return db.Advance(ctx, name, epoch) },
	}, func(tx Tx, _ *string) error { return work(tx) })
}

// Finish is fence.Finish.
func Finish[T, Tx any](ctx context.Context, db DB[Tx], term *leasesvc.Term, work func(Tx) (T, error)) (value T, err error) {
	l := term.Lease()
	var text string
	run := func(tx Tx) (err error) {
		if value, err = work(tx); err != nil {
			return err
		}
		if status := stored.FailingStatus(value); status != 0 {
			return fmt.Errorf("fence: rolled back, since the work returned the status %d", status)
		}
		text, value, err = stored.Encode(value)
		return err
	}
	var tick *time.Time
	if !l.Tick.IsZero() {
		tick = &l.Tick
	}
	args := []any{l.Name, l.Epoch, tick, l.Fingerprint}
	switch {
	case l.Triggered: // it has no tick, and is never repeated
		err = db.Transact(ctx, l.Name, l.Epoch, run)
	case tick == nil && !l.Once:
		err = errors.New("fence: Finish needs a term with Once or a tick; use Tx for any other")
	default:
		err = db.fenced(ctx, l.Name, l.Epoch, entry{
			sql: "SELECT leasesvc.fence_finished($1, $2, $3, $4)", args: args, advanceFirst: true,
			advance: func() error {
				return explain(db.Exec(ctx, "CALL leasesvc.fence_advance($1, $2, 2000, $3)", l.Name, l.Epoch, l.RetainMillis))
			},
		}, func(tx Tx, result *string) (err error) {
			if result != nil {
				text = *result
				value, err = stored.Decode[T](text)
			} else if err = run(tx); err == nil {
				_, err = db.Query(ctx, tx, "SELECT leasesvc.fence_finish($1, $2, $3, $4, $5, $6)::text", append(args, text, l.RetainMillis)...)
			}
			return err
		})
	}
	if err != nil {
		var none T
		return none, err
	}
	term.SetResult(leasesvc.Result{Value: &text})
	return value, nil
}

// An entry is how a transaction gets inside the fence.
type entry struct {
	sql     string
	args    []any
	advance func() error
	// advanceFirst spares a try that would most likely find the fence behind.
	advanceFirst bool
}

// fenced gives work what the entry's statement returned.
func (db DB[Tx]) fenced(ctx context.Context, name string, epoch int64, e entry, work func(Tx, *string) error) error {
	tx, returned, err := db.enter(ctx, e)
	if err != nil {
		return err
	}
	defer db.Rollback(tx, ctx) //nolint:errcheck // it does nothing after a commit
	if err = work(tx, returned); err == nil {
		if err = db.Commit(tx, ctx); err == nil {
			stored.NoteCommit(ctx, name, epoch)
			return nil
		}
	} else if db.Rollback(tx, ctx) == nil {
		return err
	}
	if ctx.Err() == nil && db.wasEvicted(ctx, name, epoch, err) {
		return fmt.Errorf("%w: %w", ErrStale, err)
	}
	return err
}

func (db DB[Tx]) enter(ctx context.Context, e entry) (tx Tx, returned *string, err error) {
	for try := 1; ; try++ {
		// Advancing also settles whether a changed epoch is a later one.
		if e.advanceFirst || try > 1 {
			if err := e.advance(); err != nil {
				return tx, nil, err
			}
		}
		if tx, err = db.Begin(ctx); err != nil {
			return tx, nil, err
		}
		if returned, err = db.Query(ctx, tx, e.sql, e.args...); err == nil {
			return tx, returned, nil
		}
		_ = db.Rollback(tx, ctx)
		if code := sqlState(err); try == 3 || code != codeNotAdvanced && code != codeOldSnapshot {
			return tx, nil, explain(err)
		}
	}
}

// wasEvicted asks on another connection whether a successor has ended the session. With none, it goes by the error.
func (db DB[Tx]) wasEvicted(ctx context.Context, name string, epoch int64, cause error) bool {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	err := db.Exec(ctx, "SELECT leasesvc.fence($1, $2)", name, epoch)
	return sqlState(err) == codeStale || err != nil && sqlState(cause) == codeEvicted
}

// explain says what an error from one of the fence's statements means.
func explain(err error) error {
	switch sqlState(err) {
	case codeStale:
		return fmt.Errorf("%w: %w", ErrStale, err)
	case codeConflict:
		return &leasesvc.Error{Status: http.StatusConflict, Code: "conflict", Reason: "fingerprint", Detail: "This name was finished with another fingerprint."}
	case "3F000", "42883": // no such schema, no such function
		return fmt.Errorf("fence: not installed in this database, or not up to date; apply `leasesvc fence-sql`: %w", err)
	}
	return err
}

// sqlState works with pgx and lib/pq, and imports neither.
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}
