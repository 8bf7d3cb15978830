package postgres

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// newPool takes over the settings. Of a user's hooks, it keeps those that open and close connections.
func newPool(cfg *pgxpool.Config) (pool *pgxpool.Pool, err error) {
	user := *cfg
	cfg.PrepareConn, cfg.BeforeAcquire, cfg.AfterRelease, cfg.ConnConfig.Tracer = nil, nil, nil, nil //nolint:staticcheck // a user may have set it
	cfg.ShouldPing, cfg.PingTimeout = shouldPing, pingLimit

	var firstHost atomic.Int64
	cfg.BeforeConnect = func(ctx context.Context, c *pgx.ConnConfig) (err error) {
		defer containPanic("BeforeConnect", &err)
		if user.BeforeConnect != nil {
			err = user.BeforeConnect(ctx, c)
		}
		prepareSession(c)
		findPrimary(&c.Config, &firstHost)
		return err
	}
	cfg.AfterConnect = func(ctx context.Context, c *pgx.Conn) (err error) {
		defer containPanic("AfterConnect", &err)
		if user.AfterConnect != nil {
			err = user.AfterConnect(ctx, c)
		}
		c.TypeMap().RegisterType(&pgtype.Type{Name: "timestamptz", OID: pgtype.TimestamptzOID, Codec: &pgtype.TimestamptzCodec{ScanLocation: time.UTC}})
		return err
	}
	cfg.BeforeClose = func(c *pgx.Conn) {
		defer containPanic("BeforeClose", new(error))
		if c.IsClosed() {
			// It broke, and the others are probably as dead. pgx would wait 15 s for its goodbye.
			_ = c.PgConn().Conn().Close()
			pool.Reset()
		}
		if user.BeforeClose != nil {
			user.BeforeClose(c)
		}
	}
	return pgxpool.NewWithConfig(context.Background(), cfg)
}

func prepareSession(c *pgx.ConnConfig) {
	c.DefaultQueryExecMode, c.StatementCacheCapacity = pgx.QueryExecModeSimpleProtocol, 8
	// These are among the few start-up parameters that PgBouncer passes on.
	c.RuntimeParams["client_encoding"] = "UTF8"
	c.RuntimeParams["standard_conforming_strings"] = "on"
	c.RuntimeParams["datestyle"] = "ISO"
	// A cancelled call must return at once, whatever the user's pool prefers.
	c.BuildContextWatcherHandler = func(pg *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: pg.Conn()}
	}
	c.OnNotice = noteWarning
	// Left unset, pgx would hoard notifications that a pooler lets stray here.
	c.OnNotification = passHint
	lookUp, dial := c.LookupFunc, c.DialFunc
	c.LookupFunc = func(ctx context.Context, host string) (_ []string, err error) {
		defer containPanic("LookupFunc", &err)
		return lookUp(ctx, host)
	}
	c.DialFunc = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		defer containPanic("DialFunc", &err)
		conn, err = dial(ctx, network, address)
		if tcp, ok := conn.(*net.TCPConn); ok {
			failIfSilent(tcp)
		}
		return conn, err
	}
}

// findPrimary has pgx try the hosts in turn, until one takes writes. If that took
// long, the first was silent, and later connections begin with the next.
func findPrimary(c *pgconn.Config, firstHost *atomic.Int64) {
	hosts, first, began := hostsOf(c), firstHost.Load(), time.Now()
	i := int(first) % len(hosts)
	order := slices.Concat(slices.Concat(hosts[i:], hosts[:i])...)
	c.Host, c.Port, c.TLSConfig, c.Fallbacks = order[0].Host, order[0].Port, order[0].TLSConfig, order[1:]
	c.ValidateConnect = func(ctx context.Context, pg *pgconn.PgConn) error {
		if time.Since(began) >= silenceLimit {
			firstHost.CompareAndSwap(first, first+1)
		}
		return examine(ctx, pg)
	}
}

// host is one server, with the TLS settings to try on it in turn.
type host []*pgconn.FallbackConfig

func hostsOf(c *pgconn.Config) []host {
	hosts := []host{{{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig}}}
	for _, f := range c.Fallbacks {
		if last := &hosts[len(hosts)-1]; (*last)[0].Host == f.Host && (*last)[0].Port == f.Port {
			*last = append(*last, f)
		} else {
			hosts = append(hosts, host{f})
		}
	}
	return hosts
}

// containPanic is deferred around a user's hooks, which run on goroutines where the user cannot recover.
func containPanic(hook string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s: panic: %v", hook, cause)
	}
}
