package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Listen implements lease.Store, on a connection of its own.
func (s *Store) Listen(ctx context.Context, hint func(name string)) {
	for !s.noListen && s.listenOnce(ctx, hint) {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
	}
}

// listenOnce runs until its connection fails, and reports whether to try another.
func (s *Store) listenOnce(ctx context.Context, hint func(name string)) (again bool) {
	pool, err := newPool(s.single.Copy())
	if err != nil {
		return false
	}
	defer pool.Close()
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return true
	}
	defer conn.Release()

	var pid uint32
	if conn.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&pid) != nil {
		return true
	}
	// A pooler invents the process id that it gives us. LISTEN would be deaf
	// there, and would stay behind on a session that others share.
	pg := conn.Conn().PgConn()
	if pid != pg.PID() {
		return false
	}
	pg.CustomData()[hintKey] = hint
	for _, err = conn.Exec(ctx, "LISTEN leasesvc"); err == nil; {
		err = pg.WaitForNotification(ctx)
	}
	return true
}

const hintKey = "hint"

func passHint(pg *pgconn.PgConn, n *pgconn.Notification) {
	if hint, listening := pg.CustomData()[hintKey].(func(string)); listening {
		hint(n.Payload)
	}
}
