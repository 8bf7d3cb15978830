package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/httpapi"
	"github.com/leasesvc/leasesvc/internal/server/alerts"
	"github.com/leasesvc/leasesvc/internal/server/store"
	"github.com/leasesvc/leasesvc/lease"
)

type serveFlags struct {
	cmd      *cobra.Command
	database *databaseFlag

	listen, tlsCert, tlsKey string
	noMigrate, noAuth       bool
	trustedProxies          []string
	proxies                 []netip.Prefix
	publicURL               string
	linkBase                alerts.PublicURL

	failoverGrace, shutdownDelay, idleTimeout time.Duration
	maxConnections, maxWaiters, maxPending    int

	logFormat string
	logLevel  slog.Level
}

func addServeFlags(cmd *cobra.Command) *serveFlags {
	f := &serveFlags{cmd: cmd, database: addDatabaseFlag(cmd)}
	addFailoverGraceFlag(cmd, &f.failoverGrace)
	set := cmd.Flags()
	set.StringVar(&f.listen, "listen", "", "HOST:PORT to listen on (default $PORT on all addresses, else 127.0.0.1:8080)")
	set.BoolVar(&f.noMigrate, "no-migrate", false, "fail if the schema is out of date, and do not update it")
	set.BoolVar(&f.noAuth, "no-auth", false, "ask for no API keys")
	set.StringVar(&f.tlsCert, "tls-cert", "", "serve HTTPS with this PEM certificate chain")
	set.StringVar(&f.tlsKey, "tls-key", "", "the PEM private key for --tls-cert")
	set.StringSliceVar(&f.trustedProxies, "trusted-proxies", nil, "addresses or CIDR ranges whose X-Forwarded-For is believed")
	set.StringVar(&f.publicURL, "public-url", "", "the `URL` at which people reach this service; alerts then link to a job's page")
	f.maxConnections, f.maxWaiters, f.maxPending = httpapi.DefaultMaxConnections, lease.DefaultMaxWaiters, lease.DefaultMaxPending
	numberFlag(cmd, &f.maxConnections, "max-connections", "limit on connections, apart from those that wait")
	numberFlag(cmd, &f.maxWaiters, "max-waiters", "limit on waiting and watching requests")
	numberFlag(cmd, &f.maxPending, "max-pending", "limit on acquires and reads queued for the database")
	durationFlag(cmd, &f.shutdownDelay, "shutdown-delay", "on TERM, keep serving this long with /readyz failing, for a load balancer to notice")
	f.idleTimeout = httpapi.DefaultIdleTimeout
	durationFlag(cmd, &f.idleTimeout, "idle-timeout", "close a connection that is idle this long")
	set.StringVar(&f.logFormat, "log-format", "text", "text or json")
	set.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "info, warn or error")
	bindEnv(cmd, "listen", "no-migrate", "no-auth", "tls-cert", "tls-key", "trusted-proxies", "public-url",
		"max-connections", "max-waiters", "max-pending", "shutdown-delay", "idle-timeout", "log-format", "log-level")
	return f
}

func (f *serveFlags) check() error {
	for _, proxy := range f.trustedProxies {
		proxy = strings.TrimSpace(proxy)
		prefix, err := netip.ParsePrefix(proxy)
		if addr, addrErr := netip.ParseAddr(proxy); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return usageError(fmt.Errorf("--trusted-proxies takes addresses and ranges such as 10.0.0.0/8, not %q", proxy))
		}
		f.proxies = append(f.proxies, prefix)
	}
	var err error
	if f.linkBase, err = alerts.ParsePublicURL(f.publicURL); err != nil {
		return usageError(fmt.Errorf("--public-url %w", err))
	}
	_, isFile := store.SQLitePath(f.database.given())
	serverless := onLambda() || os.Getenv("K_SERVICE") != ""

	var complaint string
	switch {
	case f.cmd.Flags().Changed("listen") && !strings.Contains(f.listen, ":"):
		complaint = "--listen must be HOST:PORT, such as 127.0.0.1:8080, or :8080 for all addresses"
	case (f.tlsCert == "") != (f.tlsKey == ""), f.tlsCert == "" && f.cmd.Flags().Changed("tls-cert"):
		complaint = "--tls-cert and --tls-key each need a file"
	case min(f.maxConnections, f.maxWaiters, f.maxPending) < 1:
		complaint = "--max-connections, --max-waiters and --max-pending must be at least 1"
	case f.idleTimeout < time.Second:
		complaint = "--idle-timeout must be at least 1s"
	case f.logFormat != "text" && f.logFormat != "json":
		complaint = "--log-format must be text or json"
	case serverless && (isFile || f.database.given() == ""):
		complaint = "Lambda and Cloud Run need a postgres:// database: each instance would have its own SQLite file, and its own leader"
	default:
		return checkFailoverGrace(f.failoverGrace)
	}
	return usageError(errors.New(complaint))
}

func (f *serveFlags) address() string {
	if f.listen != "" {
		return f.listen
	}
	if port := strings.TrimSpace(os.Getenv("PORT")); port != "" {
		return ":" + port
	}
	return "127.0.0.1:8080"
}
