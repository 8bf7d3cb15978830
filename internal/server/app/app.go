// Package app wires the service, its keys and its HTTP handler onto an open
// database. The binary, Lambda, clients/go/embedded and leasesvctest all use it.
//
// It changes nothing process-wide.
package app

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"time"

	"github.com/leasesvc/leasesvc/httpapi"
	"github.com/leasesvc/leasesvc/internal/server/alerts"
	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/server/store"
	"github.com/leasesvc/leasesvc/internal/server/store/health"
	"github.com/leasesvc/leasesvc/lease"
)

const (
	// DefaultFailoverGrace is how long no term begins after lost history.
	DefaultFailoverGrace = time.Minute
	// MaxFailoverGrace is the longest TTL, so a longer grace would protect nothing.
	MaxFailoverGrace = 24 * time.Hour

	// stopTimeout lets a request that waits for a slow commit get its answer.
	stopTimeout = lease.AnswerLimit + 2*time.Second
)

// Config is the settings of an App. The zero value of each field is usable.
type Config struct {
	// NoAuth asks for no keys. Loopback asks for none until the first is made.
	NoAuth, Loopback bool
	// TrustedProxies may name the caller in X-Forwarded-For.
	TrustedProxies []netip.Prefix
	// NoBackground is for a process that may be frozen after any reply. Work
	// that no request has asked for must not be started there.
	NoBackground bool
	// Version, if set, is shown in the metrics.
	Version string
	// PublicURL, if set, is where alerts link to.
	PublicURL alerts.PublicURL

	// These are as in [lease.Config].
	FailoverGrace          time.Duration
	MaxPending, MaxWaiters int
	Logger                 *slog.Logger
}

// App is the service on its database, behind its handler.
type App struct {
	cfg      Config
	store    store.Store
	service  *lease.Service
	keys     *keys.Ring // nil with NoAuth
	sweeper  *alerts.Sweeper
	handler  http.Handler
	requests requests
}

// New takes over the store, which Close closes. It sends nothing to it but one
// look for alert targets, in the background.
func New(db store.Store, cfg Config) *App {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	a := &App{cfg: cfg, store: db}
	if !cfg.NoAuth {
		a.keys = keys.NewRing(db, cfg.Logger)
	}
	metrics := httpapi.NewMetrics(db.Connections)
	if reporter, ok := db.(health.Reporter); ok {
		metrics.WatchDatabase(reporter)
	}
	if cfg.Version != "" {
		metrics.SetVersion(cfg.Version)
	}
	_, connections := db.Connections()
	a.service = lease.NewService(db, lease.Config{
		FailoverGrace: cfg.FailoverGrace, MaxPending: cfg.MaxPending, MaxWaiters: cfg.MaxWaiters, Connections: connections,
		NoBackground: cfg.NoBackground, Logger: cfg.Logger, OnRound: metrics.OnRound,
	})
	a.sweeper = alerts.Start(alerts.Config{
		Store: db, Service: a.service, Describe: httpapi.LeaseJSON, PublicURL: cfg.PublicURL,
		NoBackground: cfg.NoBackground, Logger: cfg.Logger,
	})
	metrics.Register(alertMetrics{a.sweeper})
	a.handler = a.noticeRequests(httpapi.New(httpapi.Config{
		Service: a.service, Keys: a.keys, Loopback: cfg.Loopback, TrustedProxies: cfg.TrustedProxies,
		Sweep: a.sweeper.Sweep, Metrics: metrics, Logger: cfg.Logger,
	}))
	return a
}

// CheckAccess reads the keys, and warns if a server on the network is open to
// everybody or to nobody.
func (a *App) CheckAccess(ctx context.Context) error {
	if a.keys == nil {
		if !a.cfg.Loopback {
			a.cfg.Logger.Warn("--no-auth: anyone who can reach this server can take and revoke leases")
		}
		return nil
	}
	set, err := a.keys.Current(ctx)
	if err != nil {
		return fmt.Errorf("reading the keys: %w", err)
	}
	if !a.cfg.Loopback && !set.EverMade() {
		a.cfg.Logger.Warn("requests need a key and there is none yet: run 'leasesvc keys create NAME' on this database")
	}
	return nil
}

// Database says which database this is, without its password.
func (a *App) Database() string { return a.store.String() }

// Close answers the waiters, lets the other requests to ServeHTTP finish, and
// closes the database. Terms are not affected. Call it once.
func (a *App) Close() {
	a.service.Drain()
	a.requests.close(stopTimeout)
	if a.keys != nil {
		a.keys.Close()
	}
	a.sweeper.Close()
	a.service.Close()
	a.store.Close()
}
