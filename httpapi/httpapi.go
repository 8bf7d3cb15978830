// Package httpapi serves a lease.Service over HTTP, as openapi.yaml describes.
//
// Programs that only use leases want the SDK in clients/go.
package httpapi

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/leasesvc/leasesvc/internal/server/connlimit"
	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/text"
	"github.com/leasesvc/leasesvc/lease"
)

// Config is what the handler needs.
type Config struct {
	Service *lease.Service
	// Keys is nil for a server that asks for none.
	Keys *keys.Ring
	// Loopback lets the server do without keys until the first one is made.
	Loopback bool
	// TrustedProxies may name the caller in X-Forwarded-For.
	TrustedProxies []netip.Prefix
	// Sweep, if set, does the work that POST /sweep asks for.
	Sweep func(context.Context) error
	// Metrics and Logger are optional.
	Metrics *Metrics
	Logger  *slog.Logger
}

type api struct {
	Config
	mux     *chi.Mux
	origins http.CrossOriginProtection
	// buffered is the bytes that requests in progress have reserved.
	buffered atomic.Int64
}

// route is one method and path. Whatever applies to all of them is in serve.
type route struct {
	method, pattern string
	label           string    // in metrics
	role            keys.Role // empty if always open
	// vital routes keep leaders in place and the server observable, so they
	// are served on a server that has too many connections.
	vital  bool
	handle func(*api, *exchange) error
}

var routes = append([]route{
	{"POST", "/leases/{name}/acquire", "acquire", keys.Campaign, false, (*api).acquire},
	{"POST", "/leases/{name}/renew", "renew", keys.Campaign, true, (*api).renew},
	{"POST", "/leases/{name}/release", "release", keys.Campaign, true, (*api).release},
	{"POST", "/leases/{name}/revoke", "revoke", keys.Admin, true, (*api).revoke},
	{"GET", "/leases/{name}", "get", keys.Read, false, (*api).get},
	{"GET", "/leases/{name}/check", "check", keys.Read, false, (*api).check},
	{"GET", "/leases/{name}/history", "history", keys.Read, false, (*api).history},
	{"DELETE", "/leases/{name}", "forget", keys.Admin, false, (*api).forget},
	{"POST", "/leases/{name}/expect", "expect", keys.Campaign, false, (*api).expect},
	{"POST", "/leases/{name}/output", "save_output", keys.Campaign, false, (*api).saveOutput},
	{"GET", "/leases/{name}/output", "output", keys.Campaign, false, (*api).output},
	{"POST", "/leases/{name}/pause", "pause", keys.Admin, true, (*api).pause},
	{"POST", "/leases/{name}/resume", "resume", keys.Admin, true, (*api).resume},
	{"POST", "/leases/{name}/retry", "retry", keys.Admin, true, (*api).retry},
	{"POST", "/sweep", "sweep", keys.Campaign, false, (*api).sweep},
	{"GET", "/leases", "list", keys.Read, false, (*api).list},
	{"POST", "/renewals", "renewals", keys.Campaign, true, (*api).renewals},
	{"POST", "/batch", "batch", keys.Campaign, true, (*api).batch},
	{"GET", "/metrics", "metrics", keys.Read, true, (*api).metrics},
	{"GET", "/healthz", "healthz", "", true, (*api).healthz},
	{"GET", "/readyz", "readyz", "", true, (*api).readyz},
	{"GET", "/openapi.yaml", "openapi", "", false, (*api).openapi},
}, uiRoutes...)

// exchange is one request and its reply.
type exchange struct {
	w        http.ResponseWriter
	r        *http.Request
	key      *keys.Key
	name     string // of the lease in the path
	reserved int64
	vital    bool
	conn     *connlimit.Conn
	waits    bool
	spilled  bool // the reply has begun
}

// New returns the handler for all routes.
func New(cfg Config) http.Handler {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if cfg.Metrics == nil {
		cfg.Metrics = NewMetrics(nil)
	}
	a := &api{Config: cfg, mux: chi.NewRouter()}
	cfg.Metrics.watch(cfg.Service)

	a.mux.Use(routeOnEscapedPath)
	for _, rt := range routes {
		handler := a.serve(rt)
		a.mux.Method(rt.method, rt.pattern, handler)
		if rt.method == http.MethodGet {
			a.mux.Method(http.MethodHead, rt.pattern, handler)
		}
	}
	a.mux.NotFound(a.serve(route{label: "other", handle: (*api).notFound}))
	a.mux.MethodNotAllowed(a.serve(route{label: "other", handle: (*api).methodNotAllowed}))
	return a.mux
}

// routeOnEscapedPath leaves decoding to serve. Left alone, chi decodes some
// paths and not others.
func routeOnEscapedPath(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		chi.RouteContext(r.Context()).RoutePath = escapedPath(r)
		next.ServeHTTP(w, r)
	})
}

func escapedPath(r *http.Request) string {
	if r.URL.RawPath != "" {
		return r.URL.RawPath
	}
	return r.URL.EscapedPath()
}

var noStore = []string{"no-store"}

func (a *api) serve(rt route) http.HandlerFunc {
	named := strings.Contains(rt.pattern, "{name}")
	meter := a.Metrics.route(rt.label)
	return func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		w.Header()["Cache-Control"] = noStore
		x := &exchange{w: w, r: r, conn: connlimit.Of(r), vital: rt.vital}
		x.conn.Begin()
		keep := connlimit.KeepOrdinary
		defer func() { x.conn.End(keep) }()
		defer a.unreserve(x)

		var err error
		if !rt.vital && x.conn.Surplus() {
			w.Header().Set("Connection", "close")
			err = lease.ErrOverloaded
		}
		if err == nil && rt.role != "" {
			err = a.admit(x, rt)
		}
		admitted := err == nil
		if err == nil && named {
			err = x.takeName()
		}
		if err == nil {
			err = rt.handle(a, x)
		}
		switch {
		case x.vital && rt.role == "":
			keep = connlimit.KeepProbe // every standby probes, and a probe can always dial again
		case x.vital && admitted:
			keep = connlimit.KeepVital
		}
		result := "ok"
		if err != nil {
			p := a.problemFor(err)
			result = p.Code
			x.replyProblem(p)
		}
		meter.observe(result, time.Since(start), x.waits)
	}
}

func (x *exchange) takeName() (err error) {
	if x.name, err = url.PathUnescape(chi.URLParam(x.r, "name")); err == nil {
		err = text.Name(x.name)
	}
	if err != nil {
		return invalid("name", err.Error())
	}
	return x.mayUse(x.name)
}

// maxBuffered bounds the memory of large requests and replies in progress.
const maxBuffered = 64 << 20

// reserve counts bytes against maxBuffered until the exchange ends. Half is
// kept for renewals.
func (a *api) reserve(x *exchange, bytes int64) error {
	// Small ones are bounded by the number of connections.
	if bytes <= 4<<10 {
		return nil
	}
	limit := int64(maxBuffered / 2)
	if x.vital && x.r.Method == http.MethodPost {
		limit = maxBuffered
	}
	if a.buffered.Add(bytes) > limit {
		a.buffered.Add(-bytes)
		return lease.ErrOverloaded
	}
	x.reserved += bytes
	return nil
}

// unreserve also comes before a wait, which has no more use for its body.
func (a *api) unreserve(x *exchange) {
	if x.reserved > 0 {
		a.buffered.Add(-x.reserved)
		x.reserved = 0
	}
}

func (a *api) notFound(x *exchange) error {
	rest, isLease := strings.CutPrefix(escapedPath(x.r), "/leases/")
	switch {
	case !isLease:
		return notFound("No such route. /openapi.yaml lists them all.")
	case rest == "" || rest[0] == '/':
		return invalid("name", "is empty")
	case strings.HasSuffix(rest, "/"):
		return notFound("No such route. Leave out the final slash.")
	}
	return notFound("No such route. After the name comes one of /acquire, /renew, /release, /revoke, /check, /history, " +
		"/expect, /output, /pause, /resume and /retry. " +
		"Write a slash inside a name as %2F, as in /leases/team%2Fjob.")
}

func (a *api) methodNotAllowed(x *exchange) error {
	var allowed []string
	for _, method := range []string{"GET", "HEAD", "POST", "DELETE"} {
		if a.mux.Match(chi.NewRouteContext(), method, escapedPath(x.r)) {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return a.notFound(x)
	}
	x.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return &problem{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Detail: "Use " + strings.Join(allowed, " or ") + " for this path."}
}
