// Package leasesvctest runs a real leasesvc inside a test, on a database file
// of its own and with no keys. It can also take a lease from its holder, so
// that a test need not wait for a TTL to pass.
package leasesvctest

import (
	"database/sql"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/app"
	"github.com/leasesvc/leasesvc/internal/server/store/sqlite"
)

// Server is a running leasesvc.
type Server struct {
	// URL is its address on loopback, for leasesvc.Config.
	URL string

	service *service
}

// service is what a Server has apart from its socket.
type service struct {
	t       testing.TB
	app     *app.App
	file    string
	clients clients
}

// NewServer starts a server that stops when the test ends.
func NewServer(t testing.TB) *Server {
	t.Helper()
	s := newService(t)
	server := httptest.NewServer(s.app)
	t.Cleanup(func() {
		s.app.Close() // first, since it answers the waiters
		server.Close()
	})
	return &Server{URL: server.URL, service: s}
}

// NewLocal is NewServer without the socket, so its URL is empty and it is
// reached only through [Server.Client]. Made inside a testing/synctest bubble,
// it keeps the bubble's time, so that terms expire without a real wait.
func NewLocal(t testing.TB) *Server {
	t.Helper()
	s := newService(t)
	t.Cleanup(s.app.Close)
	return &Server{service: s}
}

// NewHandler is [NewLocal] for a test that brings its own client or listener.
func NewHandler(t testing.TB) http.Handler {
	t.Helper()
	return NewLocal(t).service.app
}

func newService(t testing.TB) *service {
	t.Helper()
	file := filepath.Join(t.TempDir(), "leases.db")
	store, err := sqlite.Open(t.Context(), file, true)
	if err != nil {
		t.Fatalf("leasesvctest: %v", err)
	}
	return &service{t: t, app: app.New(store, app.Config{NoAuth: true}), file: file}
}

// Expire ends the lease's term now, as if its holder had not renewed in time.
// A holder that uses a client from [Server.Client] is told at once, and any
// other at its next renewal. The test fails if nobody holds the lease.
func (s *Server) Expire(name string) {
	t := s.service.t
	t.Helper()
	held, err := s.service.expire(name)
	switch {
	case err != nil:
		t.Errorf("leasesvctest: expiring %q: %v", name, err)
	case !held:
		t.Errorf("leasesvctest: nobody holds %q, so it cannot expire", name)
	default:
		s.service.clients.renewNow()
	}
}

// expire writes to the database behind the service's back, since no request
// may shorten a term. The new version voids the row that the service has cached.
func (s *service) expire(name string) (held bool, err error) {
	file := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(s.file), "/"), RawQuery: "_pragma=busy_timeout(30000)"}
	db, err := sql.Open("sqlite", file.String())
	if err != nil {
		return false, err
	}
	defer db.Close()
	result, err := db.Exec(`UPDATE leases SET expires_at = ?1, version = version + 1 WHERE name = ?2 AND holder <> '' AND expires_at > ?1`,
		time.Now().UnixMicro(), name)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}
