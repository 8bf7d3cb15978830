package postgres

import (
	"cmp"
	"context"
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

var errBroken = errors.New("the connection broke")

// statement is a call of read, swap or renew, which look after their own transactions.
type statement struct {
	sql string
	// pooledSQL, if set, takes its place behind a pooler.
	pooledSQL string
}

// query runs a statement. It is prepared if the session is our own.
func (s *Store) query(ctx context.Context, scan func(pgx.Rows) error, st statement, args ...any) error {
	return s.use(ctx, func(ctx context.Context, conn *pgx.Conn, session *session) error {
		mode, sql := pgx.QueryExecModeCacheStatement, st.sql
		if session.pooled {
			mode, sql = pgx.QueryExecModeSimpleProtocol, cmp.Or(st.pooledSQL, sql)
		} else if !session.configured {
			if _, err := conn.Exec(ctx, session.tag+"SELECT leasesvc.configure(is_local => false)"); err != nil {
				return err
			}
			session.configured = true
		}
		rows, _ := conn.Query(ctx, session.tag+sql, append([]any{mode}, args...)...) // the rows have the error
		defer rows.Close()
		return scan(rows)
	})
}

// send runs a batch as one transaction, in one simple-protocol message.
func (s *Store) send(ctx context.Context, b *pgx.Batch) error {
	return s.use(ctx, func(ctx context.Context, conn *pgx.Conn, session *session) error {
		var whole pgx.Batch
		whole.Queue(session.tag + "SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
		whole.Queue("SELECT leasesvc.begin_call(known_schema => $1)", migrations.Version)
		whole.QueuedQueries = append(whole.QueuedQueries, b.QueuedQueries...)
		return conn.SendBatch(ctx, &whole).Close()
	})
}

// use makes one call on a connection. What that has scanned means nothing unless use returns nil.
func (s *Store) use(ctx context.Context, call func(context.Context, *pgx.Conn, *session) error) error {
	conn, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	session := sessionOf(conn.Conn().PgConn())
	session.warning = ""

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(probeEvery, func() { cancel(s.probe(ctx, session.tag)) }).Stop()
	switch err = call(ctx, conn.Conn(), session); {
	case err == nil && session.warning != "":
		return fmt.Errorf("the commit may not be durable: Postgres warned: %s", session.warning)
	case err == nil:
		return nil
	case conn.Conn().IsClosed(), codeOf(err) == readOnlyTransaction:
		s.pool.Reset() // the other connections lead to the same place
		return fmt.Errorf("%w: %w", errBroken, errors.Join(err, context.Cause(ctx)))
	}
	return classify(err)
}

type repeatableKey struct{}

// repeatable gives a second connection to a call that does no harm if it runs twice.
func repeatable(ctx context.Context, call func(context.Context) error) error {
	ctx = context.WithValue(ctx, repeatableKey{}, true)
	err := call(ctx)
	if errors.Is(err, errBroken) && ctx.Err() == nil {
		return call(ctx)
	}
	return err
}

// shouldPing spends a trip on checking an idle connection only for a call that has no second chance.
func shouldPing(ctx context.Context, p pgxpool.ShouldPingParams) bool {
	return p.IdleDuration > time.Second && ctx.Value(repeatableKey{}) == nil
}

// sendRepeatable is send for such a batch. Its scans must start afresh each time.
func (s *Store) sendRepeatable(ctx context.Context, b *pgx.Batch) error {
	return repeatable(ctx, func(ctx context.Context) error { return s.send(ctx, b) })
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
