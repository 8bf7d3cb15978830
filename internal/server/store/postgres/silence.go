package postgres

import (
	"context"
	"errors"
	"net"
	"time"
)

// A slow database is waited for, and a dead one is not. TCP tells them apart: the
// host of a slow one still acknowledges packets. So does a proxy whose far side
// is dead, and for that there is the probe.
const (
	// silenceLimit is how long packets may go unacknowledged.
	silenceLimit = 2500 * time.Millisecond
	// wakingLimit bounds connecting. It is twice what Aurora Serverless usually takes to wake.
	wakingLimit = 30 * time.Second
	// pingLimit bounds pgx's check of a connection that has been idle.
	pingLimit  = time.Second
	probeEvery = time.Second
)

var errNotRunning = errors.New("the database is not running the call, so its connection is dead")

// failIfSilent does what the system allows. Otherwise the caller's own limit ends a call.
func failIfSilent(c *net.TCPConn) {
	_ = c.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 2})
	limitUnacknowledged(c)
}

// With track_activities off, Postgres shows no query, but still shows who is in a
// transaction. After a SET ROLE, it shows nothing of our own sessions.
const isRunning = `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND datname = current_database() AND (
	state = 'active' AND starts_with(query, $1) OR state = 'disabled' AND coalesce(backend_xid, backend_xmin) IS NOT NULL
	OR state IS NULL AND usename = session_user))`

// probe returns when ctx ends, or once Postgres has twice said that it is not
// running the message with that tag. Once could be an answer that is on its way.
func (s *Store) probe(ctx context.Context, tag string) error {
	for misses := 0; ; {
		// The call's end must not break the probe's connection.
		limited, cancel := context.WithTimeout(context.Background(), silenceLimit)
		running := true
		_ = s.probes.QueryRow(limited, isRunning, tag).Scan(&running) // no answer proves nothing
		cancel()
		if running {
			misses = 0
		} else if misses++; misses == 2 {
			return errNotRunning
		}
		select {
		case <-time.After(probeEvery):
		case <-ctx.Done():
			return nil
		}
	}
}
