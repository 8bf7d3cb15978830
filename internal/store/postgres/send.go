package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/migrations"
)

const (
	readOnlyTransaction = "25006"
	tooManyConnections  = "53300"
	lockNotAvailable    = "55P03"
	deadlockDetected    = "40P01"
)

var beginCall = fmt.Sprintf("CALL leasesvc.begin_call(known_schema => %d)", migrations.Version)

var errBroken = errors.New("the connection broke")

// send runs a batch as one transaction. What it has scanned means nothing unless
// it returns nil, since rows arrive before the commit.
func (s *Store) send(ctx context.Context, b *pgx.Batch) error {
	conn, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()

	// The tag shows in pg_stat_activity. SKIP LOCKED and the comparison of versions
	// must see the latest commit, whatever isolation the database has by default.
	tag := "/* leasesvc " + rand.Text() + " */"
	var whole pgx.Batch
	whole.Queue(tag + "SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
	whole.Queue(beginCall)
	whole.QueuedQueries = append(whole.QueuedQueries, b.QueuedQueries...)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(probeEvery, func() { cancel(s.probe(ctx, tag)) }).Stop()
	notes := conn.Conn().PgConn().CustomData()
	delete(notes, warningKey)
	switch err = conn.SendBatch(ctx, &whole).Close(); {
	case err == nil && notes[warningKey] != nil:
		return fmt.Errorf("the commit may not be durable: Postgres warned: %s", notes[warningKey])
	case err == nil:
		return nil
	case conn.Conn().IsClosed(), codeOf(err) == readOnlyTransaction:
		s.pool.Reset() // the other connections lead to the same place
		return fmt.Errorf("%w: %w", errBroken, errors.Join(err, context.Cause(ctx)))
	}
	return classify(err)
}

// sendRepeatable is send for a batch that does no harm if it runs twice. If its
// connection breaks, it gets another. Its scans must then start afresh.
func (s *Store) sendRepeatable(ctx context.Context, b *pgx.Batch) error {
	err := s.send(ctx, b)
	if errors.Is(err, errBroken) && ctx.Err() == nil {
		return s.send(ctx, b)
	}
	return err
}

// selectAll returns the rows of one query.
func selectAll[T any](ctx context.Context, s *Store, scan pgx.RowToFunc[T], query string, args ...any) (all []T, err error) {
	var b pgx.Batch
	b.Queue(query, args...).Query(collectInto(&all, scan))
	err = s.sendRepeatable(ctx, &b)
	return all, err
}

// change commits one statement, and reports whether it changed a row.
func (s *Store) change(ctx context.Context, statement string, args ...any) (changed bool, err error) {
	var b pgx.Batch
	b.Queue(statement, args...).Exec(noteChange(&changed))
	err = s.send(ctx, &b)
	return changed, err
}

// acquire has calls take turns on the connections that are open, if the database allows no more.
func (s *Store) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	for {
		conn, err := s.pool.Acquire(ctx)
		if codeOf(err) != tooManyConnections || s.pool.Stat().AcquiredConns()+s.pool.Stat().IdleConns() == 0 {
			return conn, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

const warningKey = "warning"

func noteWarning(pg *pgconn.PgConn, n *pgconn.Notice) {
	if n.SeverityUnlocalized == "WARNING" {
		pg.CustomData()[warningKey] = n.Message
	}
}

// codeOf returns the SQLSTATE of an error from Postgres, or "".
func codeOf(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// classify marks an error of a statement, and whether it may lie with a single row.
func classify(err error) error {
	code := codeOf(err)
	badData := strings.HasPrefix(code, "22") || strings.HasPrefix(code, "23")
	if badData || code == lockNotAvailable || code == deadlockDetected {
		return fmt.Errorf("%w: %w", lease.ErrRolledBack, err)
	}
	return fmt.Errorf("%w: %w", lease.ErrRejected, err)
}
