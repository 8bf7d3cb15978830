// Package lambdahttp serves an http.Handler from the events of Lambda function
// URLs and API Gateway HTTP APIs, in payload format 2.0.
package lambdahttp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"

	"github.com/leasesvc/leasesvc/httpapi"
)

const (
	// gatewayTimeout is just inside the 30 s after which API Gateway gives up.
	gatewayTimeout = 29 * time.Second
	// maxPayload is the largest reply that Lambda passes on.
	maxPayload = 6 << 20
)

// Handler is a lambda.Handler.
type Handler struct {
	HTTP http.Handler
	// Sweep, if set, answers the event {"leasesvc": "sweep"}. That needs no key,
	// since only a caller that IAM lets invoke the function can send it.
	Sweep func(context.Context) error
}

// Invoke answers one event.
func (h Handler) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	var e struct {
		event
		Task string `json:"leasesvc"`
	}
	err := json.Unmarshal(payload, &e)
	if err == nil && e.Task == "sweep" && h.Sweep != nil {
		return []byte("null"), h.Sweep(ctx)
	}
	if err != nil || e.Version != "2.0" || e.RequestContext.HTTP.Method == "" {
		return nil, errors.New("leasesvc takes events in payload format 2.0, from a function URL or an API Gateway HTTP API")
	}
	if e.viaGateway() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, gatewayTimeout)
		defer cancel()
	}
	r, err := e.request(ctx)
	if err != nil {
		return refuse(http.StatusBadRequest, "invalid", err.Error()+".")
	}
	w := &recorder{header: http.Header{}}
	h.HTTP.ServeHTTP(w, r)
	if r.Method == http.MethodHead {
		w.body.Reset()
	}
	// Redirects are relative, and a stage's root may come without its slash.
	if to := w.header.Get("Location"); to != "" && e.RawPath == e.stagePrefix() {
		w.header.Set("Location", e.RawPath+"/"+to)
	}
	reply, err := w.encode()
	if len(reply) > maxPayload {
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "The reply is over Lambda's limit of 6 MiB. Ask about fewer leases at a time.")
	}
	return reply, err
}

type event events.APIGatewayV2HTTPRequest

func (e *event) viaGateway() bool {
	domain := e.RequestContext.DomainName
	return domain != "" && !strings.Contains(domain, ".lambda-url.")
}

// stagePrefix is the part of the path that names a stage, if there is one.
func (e *event) stagePrefix() string {
	prefix := "/" + e.RequestContext.Stage
	if prefix != "/" && strings.HasPrefix(e.RawPath+"/", prefix+"/") {
		return prefix
	}
	return ""
}

func (e *event) request(ctx context.Context) (*http.Request, error) {
	raw := cmp.Or(strings.TrimPrefix(e.RawPath, e.stagePrefix()), "/")
	if e.viaGateway() {
		// Decoded once too often or too seldom, it would name another lease.
		if plain, err := url.PathUnescape(raw); err == nil && plain != raw {
			return nil, errors.New("API Gateway decodes the path, so a name with % in it is ambiguous here: use a function URL, or another name")
		}
		raw = httpapi.EscapeAgain(e.RequestContext.HTTP.Method, raw)
	}
	path, err := url.PathUnescape(raw)
	if err != nil {
		return nil, errors.New("the path is not URL-encoded: write % as %25")
	}
	body := []byte(e.Body)
	if e.IsBase64Encoded {
		if body, err = base64.StdEncoding.DecodeString(e.Body); err != nil {
			return nil, fmt.Errorf("the event's body is not base64: %w", err)
		}
	}
	r := &http.Request{
		Method: e.RequestContext.HTTP.Method,
		URL:    &url.URL{Path: path, RawPath: raw, RawQuery: e.RawQueryString},
		Proto:  "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        make(http.Header, len(e.Headers)),
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		RemoteAddr:    e.RequestContext.HTTP.SourceIP,
	}
	for name, value := range e.Headers {
		r.Header.Set(name, value)
	}
	r.Host = cmp.Or(r.Header.Get("Host"), e.RequestContext.DomainName)
	return r.WithContext(ctx), nil
}

// recorder is an http.ResponseWriter that keeps the reply.
type recorder struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (w *recorder) Header() http.Header         { return w.header }
func (w *recorder) Write(p []byte) (int, error) { return w.body.Write(p) }
func (w *recorder) WriteHeader(status int)      { w.status = cmp.Or(w.status, status) }

func (w *recorder) encode() ([]byte, error) {
	reply := events.LambdaFunctionURLResponse{StatusCode: cmp.Or(w.status, http.StatusOK), Headers: map[string]string{}, Body: w.body.String()}
	// A header has one line here. Only WWW-Authenticate is ever given two, and
	// its first is the one that browsers need.
	for name := range w.header {
		reply.Headers[name] = w.header.Get(name)
	}
	if !utf8.ValidString(reply.Body) {
		reply.Body, reply.IsBase64Encoded = base64.StdEncoding.EncodeToString(w.body.Bytes()), true
	}
	return json.Marshal(reply)
}

// refuse answers with a problem, as the API itself would.
func refuse(status int, code, detail string) ([]byte, error) {
	w := &recorder{status: status, header: http.Header{"Content-Type": {"application/problem+json"}, "Cache-Control": {"no-store"}}}
	err := json.NewEncoder(w).Encode(struct {
		Type   string `json:"type"`
		Title  string `json:"title"`
		Status int    `json:"status"`
		Code   string `json:"code"`
		Detail string `json:"detail"`
	}{"about:blank", http.StatusText(status), status, code, detail})
	if err != nil {
		return nil, err
	}
	return w.encode()
}
