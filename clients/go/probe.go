package leasesvc

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

var errSilent = errors.New("the server stopped answering")

// health is what tells one server's silence from its slowness.
type health struct {
	// replies counts the answers to tries.
	replies atomic.Int64
	// probedAt is when a probe last found the server alive.
	probedAt atomic.Pointer[time.Time]

	probe *probe // guarded by servers.mu
}

// probe watches a server on behalf of all the requests that wait on it.
type probe struct {
	waiters int
	ctx     context.Context
	cancel  context.CancelFunc
}

// watchAfter is how long a try is open before its server is watched. With no
// other server to go to, that is of use only once the answer is due.
func (s *servers) watchAfter(r *request) time.Duration {
	if s.count == 1 {
		return r.wait + probeEvery
	}
	return probeEvery
}

// watch calls onSilence if the server stops answering before ctx ends.
func (s *servers) watch(ctx context.Context, to address, key string, onSilence func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := to.health
	if h.probe == nil || h.probe.ctx.Err() != nil {
		ctx, cancel := context.WithCancel(context.Background())
		h.probe = &probe{ctx: ctx, cancel: cancel}
		go func() {
			defer cancel()
			s.probeUntilSilent(ctx, to, key)
		}()
	}
	p := h.probe
	p.waiters++
	unsubscribe := context.AfterFunc(p.ctx, onSilence)
	context.AfterFunc(ctx, func() {
		unsubscribe()
		s.mu.Lock()
		defer s.mu.Unlock()
		if p.waiters--; p.waiters == 0 {
			p.cancel()
		}
	})
}

func (s *servers) probeUntilSilent(ctx context.Context, to address, key string) {
	for {
		if last := to.health.probedAt.Load(); last != nil {
			if pause := between(probeEvery*7/8, probeEvery) - time.Since(*last); pause > 0 && sleep(ctx, pause) != nil {
				return
			}
		}
		e := s.endpointOf(to)
		answered := e.answers(ctx, key)
		if s.done(e); !answered || ctx.Err() != nil {
			return
		}
		to.health.probedAt.Store(new(time.Now()))
	}
}

// answers reports whether the server is anything but silent. One that refuses
// the connection may be draining, and will answer its waiters itself. One that
// answers other requests is only busy, and moving its waiters would add to that.
func (e *endpoint) answers(ctx context.Context, key string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	replies := e.health.replies.Load()
	if response, err := e.send(ctx, &request{method: http.MethodGet, path: "/healthz"}, key); err == nil {
		_, _ = io.CopyN(io.Discard, response.Body, 4096)
		response.Body.Close()
	}
	return ctx.Err() == nil || e.health.replies.Load() > replies
}
