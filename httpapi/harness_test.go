package httpapi

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	openapi "github.com/leasesvc/leasesvc"
	sdk "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/server/store/sqlite"
	"github.com/leasesvc/leasesvc/lease"
)

const secret = "0123456789abcdef-secret"

// spec is openapi.yaml, made strict: a reply may hold no member that it omits.
var spec = sync.OnceValues(func() (*openapi3.T, routers.Router) {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(openapi.Document))
	if err != nil {
		panic(err)
	}
	schemas := doc.Components.Schemas
	schemas["Lease"].Value.Properties["secret"] = schemas["Secret"]
	for _, name := range []string{"Lease", "EndedTerm", "Problem"} {
		schemas[name].Value.AdditionalProperties.Has = new(false)
	}
	router, err := gorillamux.NewRouter(doc)
	if err != nil {
		panic(err)
	}
	return doc, router
})

type site struct {
	t       testing.TB
	db      *sqlite.Store
	service *lease.Service
	handler http.Handler
	log     *syncBuffer
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// newSite is a server on SQLite. Each option may change its configuration.
func newSite(t testing.TB, options ...func(*site, *Config)) *site {
	db, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db"), true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	s := &site{t: t, db: db, log: new(syncBuffer)}
	cfg := Config{Metrics: NewMetrics(db.Connections), Logger: slog.New(slog.NewTextHandler(s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))}
	s.service = lease.NewService(db, lease.Config{Logger: cfg.Logger, OnRound: cfg.Metrics.OnRound})
	t.Cleanup(s.service.Close)
	cfg.Service = s.service
	for _, option := range options {
		option(s, &cfg)
	}
	s.handler = New(cfg)
	return s
}

func withKeys(s *site, cfg *Config) { cfg.Keys = keys.NewRing(s.db, cfg.Logger) }

func (s *site) addKey(name string, role keys.Role, prefixes ...string) (authorization string) {
	key, token, err := keys.New(name, role, prefixes)
	if err == nil {
		err = keys.Add(s.t.Context(), s.db, key)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return "Authorization: Bearer " + token
}

type reply struct {
	t      testing.TB
	asked  string
	status int
	header http.Header
	body   string
}

// request is "METHOD /path", then perhaps a body, then "Name: value" headers.
// The body is labelled as curl -d would.
func request(line string, rest ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	rest = append(rest, "")
	r := httptest.NewRequest(method, target, strings.NewReader(rest[0]))
	r.Host = "localhost:8080"
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, h := range rest[1:] {
		if name, value, _ := strings.Cut(h, ": "); name == "Host" {
			r.Host = value
		} else if name != "" {
			r.Header.Set(name, value)
		}
	}
	return r
}

func (s *site) do(line string, rest ...string) reply {
	s.t.Helper()
	return s.send(request(line, rest...))
}

// send checks every reply against openapi.yaml.
func (s *site) send(r *http.Request) reply {
	s.t.Helper()
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, r)
	got := reply{s.t, r.Method + " " + r.URL.String(), w.Code, w.Header(), w.Body.String()}
	if w.Header().Get("Cache-Control") != "no-store" && !strings.HasPrefix(r.URL.Path, "/ui/assets/") {
		s.t.Errorf("%s may be cached", got.asked)
	}
	_, router := spec()
	route, params, err := router.FindRoute(r)
	if err != nil {
		return got
	}
	in := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r, PathParams: params, Route: route},
		Status:                 w.Code, Header: w.Header(), Body: io.NopCloser(strings.NewReader(got.body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	}
	if err := openapi3filter.ValidateResponse(r.Context(), in); err != nil {
		s.t.Errorf("%s: the reply %d %.300s breaks openapi.yaml: %.600v", got.asked, w.Code, got.body, err)
	}
	return got
}

// is checks the status, and that the body holds each of the texts.
func (r reply) is(status int, texts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Errorf("%s: %d %.400s, want %d", r.asked, r.status, r.body, status)
	}
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			r.t.Errorf("%s: %.600s lacks %s", r.asked, r.body, text)
		}
	}
	return r
}

func (r reply) lacks(texts ...string) reply {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.body, text) {
			r.t.Errorf("%s: %.600s shows %s", r.asked, r.body, text)
		}
	}
	return r
}

func decoded[T any](r reply) (v T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &v); err != nil {
		r.t.Fatalf("%s: %v in %s", r.asked, err, r.body)
	}
	return v
}

func (r reply) lease() sdk.Lease { return decoded[sdk.Lease](r) }
