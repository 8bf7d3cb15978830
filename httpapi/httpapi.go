// Package httpapi serves a lease.Service over HTTP, as openapi.yaml describes.
//
// Programs that only use leases want the SDK in clients/go.
package httpapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/leasesvc/leasesvc/internal/server/connlimit"
	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/server/quota"
	"github.com/leasesvc/leasesvc/internal/text"
	"github.com/leasesvc/leasesvc/lease"
)

// Config is what the handler needs.
type Config struct {
	Service *lease.Service
	// Keys is nil for a server that asks for none.
	Keys *keys.Ring
	// Loopback lets the server do without keys until the first one is made,
	// for requests that show no sign of a proxy.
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
	room    room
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
	{"POST", "/leases/{name}/trigger", "trigger", keys.Admin, true, (*api).trigger},
	{"POST", "/leases/{name}/attend", "attend", keys.Campaign, false, (*api).attend},
	{"POST", "/leases/{name}/share", "share", keys.Campaign, false, (*api).share},
	{"POST", "/groups/{group}/report", "report", keys.Campaign, false, (*api).report},
	{"GET", "/groups/{group}", "group", keys.Read, false, (*api).group},
	{"POST", "/leases/{name}/end-grace", "end_grace", keys.Admin, true, (*api).endGrace},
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
	w       http.ResponseWriter
	r       *http.Request
	key     *keys.Key
	name    string // of the lease in the path
	room    *room
	holds   holds
	vital   bool
	conn    *connlimit.Conn
	waits   bool
	spilled bool // the reply has begun
}

// New returns the handler for all routes.
func New(cfg Config) http.Handler {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if cfg.Metrics == nil {
		cfg.Metrics = NewMetrics(nil)
	}
	a := &api{Config: cfg, mux: chi.NewRouter()}
	a.room.limits = cfg.Service.Limits()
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
	return a
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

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
		x := &exchange{w: w, r: r, conn: connlimit.Of(r), vital: rt.vital, room: &a.room, holds: a.room.holdsFor(quota.Party{})}
		x.conn.Begin()
		keep := connlimit.KeepOrdinary
		defer func() { x.conn.End(keep) }()
		defer x.holds.release()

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
		if err == nil && rt.role != "" {
			err = x.enter()
		}
		if err == nil {
			err = rt.handle(a, x)
		}
		switch {
		case x.vital && rt.role == "":
			keep = connlimit.KeepProbe // every standby probes, and a probe can always dial again
		case errors.Is(err, errOverQuota):
			keep = 0 // or a key's refused requests would crowd the others out
		case x.vital && admitted:
			keep = connlimit.KeepVital
		}
		result := "ok"
		if err != nil {
			p := a.problemFor(err)
			if err := x.replyProblem(p); err != nil {
				p = a.problemFor(err) // it held a lease, and there was no room for that
				_ = x.replyProblem(p)
			}
			result = p.Code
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
		"/expect, /output, /pause, /resume, /retry, /trigger, /attend, /share and /end-grace. " +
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
