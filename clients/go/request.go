package leasesvc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// maxReply leaves room for a thousand leases with the largest values.
	maxReply = 64 << 20

	// Fields travel as a form, which keeps every byte. JSON would replace
	// invalid UTF-8 before the server could refuse it.
	formType = "application/x-www-form-urlencoded"
	jsonType = "application/json"
)

// request is what one try sends to a server.
type request struct {
	method, path      string
	contentType, body string
	// fields are sent as a form if there is no body.
	fields fields
	// op and name are set for an operation, which may travel in a batch.
	op, name string
	// wait is how long the server may keep the request before it must answer.
	wait time.Duration
	// accept decodes a 2xx, and reports whether it is the answer to this request.
	accept func(*reply) bool
}

// reply is what came back from one try.
type reply struct {
	status int
	header http.Header
	body   []byte
	// result takes the place of both for an entry of a batch.
	result *result
	// After a 401, newKey says that there is another key to try, and keyErr why not.
	newKey bool
	keyErr error
}

func (r *reply) mediaType() string {
	kind, _, _ := mime.ParseMediaType(r.header.Get("Content-Type"))
	return kind
}

func (r *reply) isProblem() bool { return r.mediaType() == "application/problem+json" }

// into accepts a 200 whose JSON passes the check, and stores it in out.
func into[T any](out *T, check func(*T) bool) func(*reply) bool {
	return func(r *reply) bool {
		var decoded T
		if r.status != http.StatusOK || json.Unmarshal(r.body, &decoded) != nil || !check(&decoded) {
			return false
		}
		*out = decoded
		return true
	}
}

// withClock also stores the database's clock, or zero if the reply does not have it.
func withClock(out *time.Time, accept func(*reply) bool) func(*reply) bool {
	return func(r *reply) bool {
		if !accept(r) {
			return false
		}
		*out, _ = time.Parse(time.RFC3339, r.header.Get("Lease-Clock"))
		return true
	}
}

// send goes straight to the transport, so a redirect is never followed: it
// would turn a POST into a GET, or carry the secret elsewhere.
func (e *endpoint) send(ctx context.Context, r *request, key string) (*http.Response, error) {
	body := cmp.Or(r.body, r.fields.form())
	req, err := http.NewRequestWithContext(ctx, r.method, e.base+r.path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "leasesvc-go")
	if r.contentType != "" {
		req.Header.Set("Content-Type", r.contentType)
	}
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	} else if e.basicAuth != "" {
		req.Header.Set("Authorization", e.basicAuth)
	}
	return e.transport.RoundTrip(req)
}

// exchange makes one try, and keeps it open for limit beyond the request's wait.
// If the server falls silent meanwhile, it calls onSilence on another goroutine.
func (c *Client) exchange(ctx context.Context, e *endpoint, r *request, limit time.Duration, onSilence func()) (*reply, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer c.servers.done(e)
	timeout := time.AfterFunc(r.wait+limit, func() { cancel(noAnswer(r.wait + limit)) })
	defer timeout.Stop()
	key := c.key.get()
	watch := time.AfterFunc(c.servers.watchAfter(r), func() { c.servers.watch(ctx, e.address, key, onSilence) })
	defer watch.Stop()

	response, err := e.send(ctx, r, key)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	e.health.replies.Add(1)
	answer := &reply{status: response.StatusCode, header: response.Header}
	if answer.body, err = io.ReadAll(io.LimitReader(response.Body, maxReply)); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	switch {
	case answer.status == http.StatusUnauthorized:
		answer.newKey, answer.keyErr = c.key.replace(ctx, key)
	case answer.status < http.StatusInternalServerError:
		c.key.accepted.Store(true)
	}
	return answer, nil
}

func noAnswer(within time.Duration) error {
	return fmt.Errorf("no answer within %v", within.Round(time.Millisecond))
}

// interpret turns the outcome of a try into an answer or a fault. After a fault,
// the next try goes to the next server.
func (c *Client) interpret(e *endpoint, r *request, answer *reply, err error) error {
	if err == nil {
		err = r.decode(answer)
	}
	if !isFault(err) {
		return err
	}
	if problemOf(err).Status != 0 {
		c.servers.leave(e)
	} else {
		c.servers.retire(e)
	}
	return fmt.Errorf("%s: %w", e.base, err)
}

// decode believes only what leasesvc itself would say. A proxy's 200 is no
// grant, and its 409 no refusal (G7).
func (r *request) decode(answer *reply) error {
	if answer.result != nil && answer.result.Code != "" {
		return answer.result.problem()
	}
	if answer.status/100 == 2 && r.accept(answer) {
		return nil
	}
	var problem Error
	if answer.status < http.StatusBadRequest || !answer.isProblem() ||
		json.Unmarshal(answer.body, &problem) != nil || problem.Status != answer.status || problem.Code == "" {
		return fmt.Errorf("the reply (HTTP %d, type %q) is not from leasesvc: check the URL and any proxy", answer.status, answer.mediaType())
	}
	if misrouted := r.misrouted(&problem); misrouted != nil {
		return misrouted
	}
	seconds, _ := strconv.Atoi(answer.header.Get("Retry-After"))
	problem.retryAfter = retryAfter(seconds)
	if answer.keyErr != nil && !errors.Is(answer.keyErr, context.Canceled) {
		problem.Detail += " Reading the key again failed: " + answer.keyErr.Error()
	}
	return &problem
}

// misrouted recognizes a refusal that comes from a proxy's having changed the
// path, and so says nothing about the lease.
func (r *request) misrouted(problem *Error) *Error {
	route, _, _ := strings.Cut(r.path, "?")
	noRoute := problem.Status == http.StatusNotFound && strings.HasPrefix(problem.Detail, "No such route") && !strings.Contains(problem.Detail, "/openapi.yaml")
	if !strings.Contains(route, "%2F") || !noRoute && problem.Status != http.StatusMethodNotAllowed {
		return nil
	}
	return &Error{Status: http.StatusBadGateway, Code: codeProxy, Detail: "A proxy on the way decoded the %2F that stands for the slash " +
		"in this name. Have it pass the path on unchanged. In nginx, give proxy_pass no path, not even a final slash."}
}
