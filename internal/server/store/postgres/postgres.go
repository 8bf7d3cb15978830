// Package postgres keeps leases in Postgres, directly or through a pooler. The
// functions that it calls are in migrations/functions.sql.
//
// Every call commits before Postgres waits for anything more from the server. So a
// server that is frozen or cut off holds no lock. Behind a pooler, nothing depends
// on the state of a session.
package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// Options are the settings of Open; see store.Options.
type Options struct {
	Migrate        bool
	MaxConnections int
	Pool           *pgxpool.Config
	NoListen       bool
	Logger         *slog.Logger
}

// Store is a pool of connections to one database. Between calls it sends no
// query, so that a database which sleeps when idle can do so.
type Store struct {
	pool *pgxpool.Pool
	// probes has one connection, so that a question about a call never waits behind calls.
	probes *pgxpool.Pool
	// single is the settings for a pool of one.
	single   *pgxpool.Config
	name     string
	noListen bool

	lastWrite  atomic.Pointer[rules.Witness]
	oldestHeld oldestHeld
}

// Open connects and checks the schema.
func Open(ctx context.Context, url string, opts Options) (*Store, error) {
	cfg, err := configure(url, opts)
	if err != nil {
		return nil, err
	}
	s := &Store{name: describe(&cfg.ConnConfig.Config), noListen: opts.NoListen}
	s.lastWrite.Store(&rules.Witness{})
	s.single = cfg.Copy()
	s.single.MaxConns, s.single.MinConns, s.single.MinIdleConns = 1, 0, 0
	if s.pool, err = newPool(cfg); err != nil {
		return nil, err
	}
	if s.probes, err = newPool(s.single.Copy()); err != nil {
		s.pool.Close()
		return nil, err
	}
	if err := s.prepare(ctx, opts); err != nil {
		s.Close()
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	return s, nil
}

func (s *Store) prepare(ctx context.Context, opts Options) error {
	if err := s.migrate(ctx, opts.Migrate); err != nil {
		return explainRefusal(err)
	}
	var timeline bool
	var b pgx.Batch
	b.Queue("SELECT (leasesvc.database_identity())[2] IS NOT NULL").QueryRow(scanInto(&timeline))
	err := s.send(ctx, &b)
	if err == nil && opts.Logger != nil && !timeline {
		opts.Logger.Info("this Postgres withholds its timeline, so each of its restarts counts as a failover")
	}
	return err
}

// String says which database this is, without its password.
func (s *Store) String() string { return s.name }

// Connections counts the calls that use a connection, and the most allowed.
func (s *Store) Connections() (busy, limit int) {
	stat := s.pool.Stat()
	return int(stat.AcquiredConns()), int(stat.MaxConns())
}

// Close closes the connections. It does not wait long for those to a database that is silent.
func (s *Store) Close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.pool.Close()
		s.probes.Close()
	}()
	select {
	case <-closed:
	case <-time.After(silenceLimit):
	}
}
