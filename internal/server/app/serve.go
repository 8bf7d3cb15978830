package app

import (
	"context"
	"net"
	"time"

	"github.com/leasesvc/leasesvc/httpapi"
)

// ServeOptions are the settings of Serve.
type ServeOptions struct {
	MaxConnections int
	// IdleTimeout closes a connection that has carried no request for so long.
	IdleTimeout time.Duration
	// ShutdownDelay is how long requests are still served after /readyz begins
	// to fail, so that a load balancer has time to notice.
	ShutdownDelay time.Duration
}

// Serve answers requests on the listener until ctx ends, and then lets those in
// progress finish.
func (a *App) Serve(ctx context.Context, listener net.Listener, opts ServeOptions) error {
	// The server counts its own requests, so it needs only the inner handler.
	server := httpapi.NewServer(a.handler, opts.MaxConnections, int(a.service.Limits().Waiters), a.cfg.Logger)
	server.IdleTimeout = opts.IdleTimeout
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	a.cfg.Logger.Info("shutting down")
	a.service.Drain()
	time.Sleep(opts.ShutdownDelay)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if server.Shutdown(closing) != nil {
		return server.Close()
	}
	return nil
}
