package app

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"runtime/debug"

	"github.com/leasesvc/leasesvc/internal/server/keys"
)

// RoundTrip serves a request from this process, with no socket and no need for
// a key. It makes the App an [http.RoundTripper].
func (a *App) RoundTrip(request *http.Request) (*http.Response, error) {
	// As over a network, the handler learns that the caller has gone and nothing
	// else. The caller's context may hold the state of its own router.
	ctx, hangUp := context.WithCancel(keys.FromOwnProcess(context.Background()))
	defer hangUp()
	r := request.Clone(ctx)
	r.RemoteAddr = "127.0.0.1:0"
	r.Header.Set("Authorization", "Bearer own-process")
	if r.Body == nil {
		r.Body = http.NoBody
	}
	if err := request.Context().Err(); err != nil {
		_ = r.Body.Close()
		return nil, err
	}

	w := &reply{header: http.Header{}}
	served := make(chan error, 1)
	go func() { served <- a.serveRecovering(w, r) }()
	select {
	case <-request.Context().Done():
		return nil, request.Context().Err()
	case err := <-served:
		if err != nil {
			return nil, err
		}
	}
	return &http.Response{
		StatusCode: cmp.Or(w.status, http.StatusOK), Header: w.header,
		Body: io.NopCloser(&w.body), ContentLength: int64(w.body.Len()), Request: request,
	}, nil
}

// serveRecovering lets a panic cost one request, as net/http's server does.
func (a *App) serveRecovering(w http.ResponseWriter, r *http.Request) (err error) {
	defer r.Body.Close()
	defer func() {
		if cause := recover(); cause != nil {
			a.cfg.Logger.Error("a request panicked", "panic", cause, "stack", string(debug.Stack()))
			err = errors.New("the service panicked on this request: see its log")
		}
	}()
	a.ServeHTTP(w, r)
	return nil
}

// reply is an [http.ResponseWriter] that keeps what is written to it.
type reply struct {
	status int
	header http.Header
	body   bytes.Buffer
}

func (w *reply) Header() http.Header         { return w.header }
func (w *reply) WriteHeader(status int)      { w.status = cmp.Or(w.status, status) }
func (w *reply) Write(p []byte) (int, error) { return w.body.Write(p) }
