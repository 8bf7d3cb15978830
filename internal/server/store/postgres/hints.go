package postgres

import (
	"context"
	"time"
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

	// Behind a pooler LISTEN would be deaf, and would stay behind on a session that others share.
	pg := conn.Conn().PgConn()
	if sessionOf(pg).pooled {
		return false
	}
	sessionOf(pg).hint = hint
	for _, err = conn.Exec(ctx, "LISTEN leasesvc"); err == nil; {
		err = pg.WaitForNotification(ctx)
	}
	return true
}
