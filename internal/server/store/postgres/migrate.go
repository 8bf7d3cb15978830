package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leasesvc/leasesvc/migrations"
)

// migrate updates the schema, or only checks it.
func (s *Store) migrate(ctx context.Context, apply bool) error {
	return s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		if apply {
			return migrations.Postgres().Apply(migrator{ctx, conn})
		}
		return migrations.Postgres().Check(migrator{ctx, conn})
	})
}

// migrator keeps to one connection, since its transaction spans several calls.
type migrator struct {
	ctx  context.Context
	conn *pgxpool.Conn
}

func (m migrator) Exec(script string) error {
	return m.conn.Conn().PgConn().Exec(m.ctx, script).Close()
}

func (m migrator) QueryInt(query string) (n int, err error) {
	err = m.conn.QueryRow(m.ctx, query).Scan(&n)
	return n, err
}
