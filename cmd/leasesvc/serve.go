package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/server/app"
	"github.com/leasesvc/leasesvc/internal/server/store"
)

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve leases over HTTP",
		Long: `Serve leases over HTTP. Any number of servers may share one Postgres.

API keys are required, unless the server listens on loopback and no key was
ever made, or --no-auth is given.`,
		Example: `  leasesvc serve
  leasesvc serve --listen :8080 --database postgres://leasesvc@db/app`,
		Args: noArgs,
	}
	flags := addServeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := flags.check(); err != nil {
			return err
		}
		if onLambda() {
			return serveLambda(cmd.Context(), flags, newLogger(cmd.ErrOrStderr(), flags.logFormat, flags.logLevel))
		}
		out := newLogWriter(cmd.ErrOrStderr())
		defer out.close()
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		// A second signal ends the process at once.
		context.AfterFunc(ctx, stop)
		return serve(ctx, flags, newLogger(out, flags.logFormat, flags.logLevel))
	}
	return cmd
}

// openApp adds the flags' settings to those that depend on the platform.
func openApp(ctx context.Context, f *serveFlags, opts store.Options, cfg app.Config) (*app.App, error) {
	opts.Migrate, opts.Logger = !f.noMigrate, cfg.Logger
	db, err := f.database.open(ctx, opts)
	if err != nil {
		return nil, err
	}
	cfg.NoAuth, cfg.TrustedProxies, cfg.Version = f.noAuth, f.proxies, buildVersion()
	cfg.FailoverGrace, cfg.MaxPending, cfg.MaxWaiters = f.failoverGrace, f.maxPending, f.maxWaiters
	cfg.PublicURL = f.linkBase
	a := app.New(db, cfg)
	if err := a.CheckAccess(ctx); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

func serve(ctx context.Context, f *serveFlags, log *slog.Logger) error {
	tuneCollector()

	tlsConfig, err := f.tlsConfig(log)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.address())
	if err != nil {
		return fmt.Errorf("%w (choose the address with --listen HOST:PORT)", err)
	}
	defer listener.Close()
	loopback := listener.Addr().(*net.TCPAddr).IP.IsLoopback()
	if !loopback && f.database.given() == "" {
		return usageError(errors.New("a server on the network needs --database: two servers with a file each would elect two leaders. " +
			"Give postgres://…, or sqlite:PATH if this is the only one"))
	}
	a, err := openApp(ctx, f, store.Options{}, app.Config{Loopback: loopback, Logger: log})
	if err != nil {
		return err
	}
	defer a.Close()

	scheme := "http"
	if tlsConfig != nil {
		scheme, listener = "https", tls.NewListener(listener, tlsConfig)
	}
	log.Info("listening", "url", scheme+"://"+listener.Addr().String(), "database", a.Database(), "version", buildVersion())
	return a.Serve(ctx, listener, app.ServeOptions{MaxConnections: f.maxConnections, IdleTimeout: f.idleTimeout, ShutdownDelay: f.shutdownDelay})
}
