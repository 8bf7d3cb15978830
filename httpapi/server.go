package httpapi

import (
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/connlimit"
	"github.com/leasesvc/leasesvc/lease"
)

const (
	// DefaultMaxConnections does not count connections that are used for waiting.
	DefaultMaxConnections = 3000
	// DefaultIdleTimeout outlasts the idle timeouts of common clients and load
	// balancers, so that they are the ones to close.
	DefaultIdleTimeout = 2 * time.Minute

	headerTimeout = 5 * time.Second
	readTimeout   = 10 * time.Second
	// writeTimeout leaves 15 s for the reply after the longest work on a request.
	writeTimeout = lease.AnswerLimit + 15*time.Second
)

// NewServer returns a server for the handler, with its timeouts and limits.
//
// Past maxConnections, a new connection displaces an idle one. If there is
// none, only vital routes are served, and past a quarter more, new connections
// wait their turn or are turned away. Up to maxWaiters further connections may be in use for waiting.
func NewServer(handler http.Handler, maxConnections, maxWaiters int, log *slog.Logger) *http.Server {
	var http1 http.Protocols
	// With one request to a connection, limiting connections limits requests.
	http1.SetHTTP1(true)
	server := &http.Server{
		Handler:           allowLateReads(handler),
		Protocols:         &http1,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       DefaultIdleTimeout,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	connlimit.Apply(server, maxConnections, maxWaiters)
	return server
}

// allowLateReads starts the timeouts again if the handler is slow to turn to
// the body. It checks the key first, which may wait for a database that is
// waking, and that delay is not the client's fault.
func allowLateReads(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			body := &lateBody{ReadCloser: r.Body, w: w, arrived: time.Now()}
			r = r.WithContext(r.Context()) // a handler may not change the server's request
			r.Body = body
		}
		next.ServeHTTP(w, r)
	})
}

type lateBody struct {
	io.ReadCloser
	w       http.ResponseWriter
	arrived time.Time
	begun   bool
}

func (b *lateBody) Read(p []byte) (int, error) {
	if !b.begun && time.Since(b.arrived) > time.Second {
		control := http.NewResponseController(b.w)
		_ = control.SetReadDeadline(time.Now().Add(readTimeout))
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	}
	b.begun = true
	return b.ReadCloser.Read(p)
}
