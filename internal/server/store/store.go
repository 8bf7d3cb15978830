// Package store opens the database that a URL names.
package store

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leasesvc/leasesvc/internal/server/alerts"
	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/server/store/postgres"
	"github.com/leasesvc/leasesvc/internal/server/store/sqlite"
	"github.com/leasesvc/leasesvc/lease"
)

// Store is an open database.
type Store interface {
	lease.Store
	keys.Store
	alerts.Store
	// String says which database this is, without its password.
	String() string
	// Connections counts the connections that are busy, and the most allowed.
	Connections() (busy, limit int)
	Close()
}

// Options are the settings of Open.
type Options struct {
	// Migrate updates the schema. Without it, an old schema is an error.
	Migrate bool
	// MaxConnections is the size of a Postgres pool whose URL names none.
	MaxConnections int
	// Pool, if set, takes the place of the URL. It is not changed.
	Pool *pgxpool.Config
	// NoListen leaves waiters to poll, and saves the connection for notifications.
	NoListen bool
	Logger   *slog.Logger
}

// errURL is the error for a URL of no known kind. It does not quote the URL,
// which may hold a password.
var errURL = errors.New("the database must be given as postgres://USER:PASSWORD@HOST/NAME or sqlite:PATH, with no quotes or other text around it")

// SQLitePath returns the file that a sqlite: URL names.
func SQLitePath(url string) (string, bool) {
	path, ok := strings.CutPrefix(url, "sqlite:")
	return strings.TrimPrefix(path, "//"), ok
}

// IsBadURL reports whether an error of Open lies with the URL, so that trying
// again cannot mend it.
func IsBadURL(err error) bool {
	return errors.Is(err, errURL) || errors.Is(err, postgres.ErrSettings)
}

// reportEvery is how often Open says that it is still waiting.
const reportEvery = 10 * time.Second

// Open connects to a database and checks its schema. It waits for as long as
// the database is at work, since a migration may have to wait behind a reader.
func Open(ctx context.Context, url string, opts Options) (Store, error) {
	if opts.Logger != nil {
		defer reportWaiting(opts.Logger)()
	}
	if path, ok := SQLitePath(url); ok {
		return sqlite.Open(ctx, path, opts.Migrate)
	}
	if opts.Pool != nil || strings.HasPrefix(url, "postgres://") || strings.HasPrefix(url, "postgresql://") {
		return postgres.Open(ctx, url, postgres.Options(opts))
	}
	return nil, errURL
}

func reportWaiting(log *slog.Logger) (stop func()) {
	began, done := time.Now(), make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for {
			select {
			case <-time.After(reportEvery):
				log.Warn("still opening the database: it may be waking, or a migration may be waiting for a long transaction such as pg_dump's",
					"waited", time.Since(began).Round(time.Second))
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}
