package lambdahttp_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/leasesvc/leasesvc/clients/go/leasesvctest"
	"github.com/leasesvc/leasesvc/internal/server/lambdahttp"
)

type event = events.APIGatewayV2HTTPRequest

// functionURL is the event for a request, which keeps the path as it was sent.
func functionURL(method, target, form string) event {
	e := event{Version: "2.0", Headers: map[string]string{"content-type": "application/x-www-form-urlencoded"}}
	e.RawPath, e.RawQueryString, _ = strings.Cut(target, "?")
	e.Body, e.IsBase64Encoded = base64.StdEncoding.EncodeToString([]byte(form)), true
	e.RequestContext.DomainName, e.RequestContext.Stage = "id.lambda-url.eu-west-1.on.aws", "$default"
	e.RequestContext.HTTP.Method, e.RequestContext.HTTP.SourceIP = method, "2001:db8::7"
	return e
}

// gateway is the event from a stage of an HTTP API, which decodes the path.
func gateway(method, target, form string) event {
	e := functionURL(method, target, "")
	path, _ := url.PathUnescape(e.RawPath)
	e.RawPath, e.Body, e.IsBase64Encoded = "/prod"+path, form, false
	e.RequestContext.DomainName, e.RequestContext.Stage = "id.execute-api.eu-west-1.amazonaws.com", "prod"
	return e
}

// answer is a reply, with the members of its body that the tests look at.
type answer struct {
	events.APIGatewayV2HTTPResponse `json:"-"`

	Name, Holder, Value, Secret, Code string
	Epoch                             int64
	Candidates, Terms                 []struct{ Holder string }
}

func parseAnswer(t *testing.T, payload []byte) (a answer) {
	t.Helper()
	if err := json.Unmarshal(payload, &a.APIGatewayV2HTTPResponse); err != nil || a.StatusCode == 0 {
		t.Errorf("not an HTTP reply: %s", payload)
	}
	if a.Body != "" && strings.Contains(a.Headers["Content-Type"], "json") {
		if err := json.Unmarshal([]byte(a.Body), &a); err != nil {
			t.Errorf("%v: %s", err, a.Body)
		}
	}
	return a
}

func (a answer) expect(t *testing.T, status int) answer {
	t.Helper()
	if a.StatusCode != status {
		t.Fatalf("got %d, want %d: %s", a.StatusCode, status, a.Body)
	}
	return a
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func call(ctx context.Context, t *testing.T, h http.Handler, e event) answer {
	t.Helper()
	payload, err := json.Marshal(e)
	must(t, err)
	payload, err = lambdahttp.Handler{HTTP: h}.Invoke(ctx, payload)
	must(t, err)
	return parseAnswer(t, payload)
}

// G1: one name is one lease, whichever way its requests come.
func TestANameMeansTheSameLeaseThroughEitherFrontDoor(t *testing.T) {
	t.Parallel()
	h := leasesvctest.NewHandler(t)
	send := func(e event, status int) answer { t.Helper(); return call(t.Context(), t, h, e).expect(t, status) }
	for _, name := range []string{"job", "prod", "team/job", "/a//b/", "a/acquire", "é +#&", "100%"} {
		path := "/leases/" + url.PathEscape(name)
		grant := send(gateway("POST", path+"/acquire?ttl=1h", `{"value": "ü"}`), 200)
		if grant.Name != name || grant.Value != "ü" || grant.Holder != "2001:db8::7" || grant.Headers["Lease-Secret"] != grant.Secret {
			t.Errorf("the grant of %q is %+v", name, grant)
		}
		send(functionURL("POST", path+"/acquire", ""), 409)
		send(gateway("GET", path, ""), 200)
		send(gateway("GET", "/ui"+path, ""), 200)
		send(gateway("GET", path+"/check?epoch=1", ""), 200)
		if to := send(gateway("POST", "/ui"+path+"/revoke", "epoch=1"), 303).Headers["Location"]; to != "./../../../ui"+path {
			t.Errorf("the revoke of %q leads to %s", name, to)
		}
		send(gateway("POST", path+"/output", "output=x&secret="+grant.Secret), 204)
		send(gateway("GET", path+"/output", ""), 200)
		send(gateway("POST", "/groups/"+url.PathEscape(name)+"/report?host=h&instance=i", `{"jobs": []}`), 200)
		send(gateway("GET", "/groups/"+url.PathEscape(name), ""), 200)
		send(functionURL("POST", path+"/release", "secret="+grant.Secret), 200)
		if terms := send(gateway("GET", path+"/history", ""), 200).Terms; len(terms) != 1 {
			t.Errorf("the history of %q is %v", name, terms)
		}
		send(gateway("DELETE", path, ""), 204)
	}

	if name := send(functionURL("POST", "/leases/a%2541%3F/acquire", ""), 200).Name; name != "a%41?" {
		t.Errorf("a function URL decoded the name to %q", name)
	}
	send(gateway("POST", "/leases/a%2541/acquire", ""), 400)
}

func TestEventsAreHeldToTheSameRulesAsRequests(t *testing.T) {
	t.Parallel()
	h := leasesvctest.NewHandler(t)
	send := func(e event, status int) answer { t.Helper(); return call(t.Context(), t, h, e).expect(t, status) }
	if to := send(gateway("GET", "", ""), 302).Headers["Location"]; to != "/prod/./ui" {
		t.Errorf("the stage's root leads to %s", to)
	}
	if body := send(functionURL("HEAD", "/healthz", ""), 200).Body; body != "" {
		t.Errorf("HEAD got the body %q", body)
	}
	send(functionURL("POST", "/leases/a%zz/acquire", ""), 400)
	send(functionURL("POST", "/leases/a/b/acquire", ""), 404)
	send(functionURL("POST", "/leases/a/acquire", strings.Repeat("x", 65<<10)), 413)

	e := functionURL("POST", "/leases/a/acquire", "\xff\xfev\x00a\x00l\x00u\x00e\x00=\x00\xe9\x00")
	e.Headers["x-forwarded-for"] = "192.0.2.1"
	if grant := send(e, 200); grant.Value != "é" || grant.Holder != "2001:db8::7" {
		t.Errorf("a UTF-16 form with a forwarding header gave %+v", grant)
	}
	e.Headers["sec-fetch-site"] = "cross-site"
	send(e, 403)

	for _, payload := range []string{`{"httpMethod": "GET", "path": "/healthz"}`, `{"version": "2.0"}`, `[]`} {
		if _, err := (lambdahttp.Handler{HTTP: h}).Invoke(t.Context(), []byte(payload)); err == nil || !strings.Contains(err.Error(), "format 2.0") {
			t.Errorf("%s: %v", payload, err)
		}
	}
}

func TestAReplyOverLambdasLimitBecomesAProblem(t *testing.T) {
	t.Parallel()
	// Each quote doubles in the payload.
	quotes := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(strings.Repeat(`"`, 3<<20))) })
	if a := call(t.Context(), t, quotes, functionURL("GET", "/leases", "")).expect(t, 413); a.Code != "too_large" {
		t.Errorf("the code is %q", a.Code)
	}
}

func TestAWaitEndsBeforeThePlatformGivesUp(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		h := leasesvctest.NewHandler(t)
		call(t.Context(), t, h, functionURL("POST", "/leases/a/acquire", "ttl=1h")).expect(t, 200)
		for _, c := range []struct {
			event          func(method, target, form string) event
			timeout, waits time.Duration
		}{
			{functionURL, 3 * time.Second, 2 * time.Second},
			{functionURL, time.Hour, 31 * time.Second},
			{gateway, time.Hour, 28 * time.Second},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			start := time.Now()
			call(ctx, t, h, c.event("POST", "/leases/a/acquire", "wait=31")).expect(t, 409)
			cancel()
			if took := time.Since(start); took != c.waits {
				t.Errorf("with a timeout of %v, the wait took %v, want %v", c.timeout, took, c.waits)
			}
		}
	})
}
