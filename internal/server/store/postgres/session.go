package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// session is what the store knows of one connection.
type session struct {
	// tag is a comment that begins each message, and so shows in pg_stat_activity.
	tag string
	// pooled is set if each transaction may run in another session, which has
	// neither our prepared statements nor our LISTEN.
	pooled bool
	// configured is set once the session has the settings of leasesvc.configure.
	configured bool
	// warning is the last one that Postgres sent.
	warning string
	// hint, if set, hears of notifications.
	hint func(name string)
}

func sessionOf(pg *pgconn.PgConn) *session {
	s, known := pg.CustomData()["leasesvc"].(*session)
	if !known {
		s = &session{tag: "/* leasesvc " + rand.Text() + " */"}
		pg.CustomData()["leasesvc"] = s
	}
	return s
}

// examine refuses a node that takes no writes. A pooler shows by the process id that it has invented.
func examine(ctx context.Context, pg *pgconn.PgConn) error {
	results, err := pg.Exec(ctx, "SELECT current_setting('transaction_read_only'), pg_backend_pid()").ReadAll()
	if err != nil {
		return err
	}
	row := results[0].Rows[0]
	if string(row[0]) == "on" {
		return errors.New("this Postgres node is read-only")
	}
	sessionOf(pg).pooled = string(row[1]) != strconv.FormatUint(uint64(pg.PID()), 10)
	return nil
}

func noteWarning(pg *pgconn.PgConn, n *pgconn.Notice) {
	if n.SeverityUnlocalized == "WARNING" {
		sessionOf(pg).warning = n.Message
	}
}

func passHint(pg *pgconn.PgConn, n *pgconn.Notification) {
	if hint := sessionOf(pg).hint; hint != nil {
		hint(n.Payload)
	}
}
