package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"

	openapi "github.com/leasesvc/leasesvc"
	sdk "github.com/leasesvc/leasesvc/clients/go"
)

func TestTheDocumentIsValidAndServed(t *testing.T) {
	t.Parallel()
	doc, err := openapi3.NewLoader().LoadFromData([]byte(openapi.Document))
	if err == nil {
		err = doc.Validate(t.Context(), openapi3.EnableExamplesValidation())
	}
	if err != nil {
		t.Fatal(err)
	}
	newSite(t).do("GET /openapi.yaml").is(200, openapi.Document)
}

func TestTheDocumentAndTheServerHaveTheSameRoutesAndFields(t *testing.T) {
	t.Parallel()
	doc, _ := spec()
	fields := map[string][]string{
		"acquire": acquireFields, "renew": renewFields, "release": releaseFields, "revoke": revokeFields,
		"get": getFields, "check": checkFields, "history": historyFields, "list": listFields, "forget": nil,
		"expect": expectFields, "pause": pauseFields, "resume": nil, "retry": epochField, "saveOutput": saveOutputFields, "output": epochField,
		"trigger": epochField, "attend": attendFields, "share": shareFields, "report": append([]string{"jobs"}, reportFields...),
	}
	var documented, served []string
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			documented = append(documented, method+" "+path)
			var names []string
			for _, p := range op.Parameters {
				names = append(names, p.Value.Name)
			}
			want, known := fields[op.OperationID]
			if known && op.RequestBody != nil {
				for name := range op.RequestBody.Value.Content["application/json"].Schema.Value.Properties {
					names = append(names, name)
				}
			}
			if body := op.RequestBody; body != nil && len(body.Value.Content["application/json"].Schema.Value.Required) > 0 && !body.Value.Required {
				t.Errorf("%s: a generated client could leave out the body, which has required fields", op.OperationID)
			}
			if slices.Sort(names); known && !slices.Equal(names, slices.Sorted(slices.Values(want))) {
				t.Errorf("%s: documented fields %v, served %v", op.OperationID, names, want)
			}
		}
	}
	for _, rt := range routes[:len(routes)-len(uiRoutes)] {
		served = append(served, rt.method+" "+rt.pattern)
	}
	slices.Sort(documented)
	if slices.Sort(served); !slices.Equal(documented, served) {
		t.Errorf("documented: %v\nserved: %v", documented, served)
	}
}

// validating checks each request against the document before it is served.
type validating struct{ *site }

func (v validating) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	served := func() *http.Request {
		copied := httptest.NewRequest(r.Method, r.URL.RequestURI(), bytes.NewReader(body))
		copied.Header = r.Header
		return copied
	}
	_, router := spec()
	checked := served()
	route, params, err := router.FindRoute(checked)
	if err == nil {
		err = openapi3filter.ValidateRequest(r.Context(), &openapi3filter.RequestValidationInput{
			Request: checked, PathParams: params, Route: route,
			Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true},
		})
	}
	if err != nil {
		v.t.Errorf("%s %s %s breaks openapi.yaml: %v", r.Method, r.URL, body, err)
	}
	got := v.send(served())
	return &http.Response{StatusCode: got.status, Header: got.header, Body: io.NopCloser(bytes.NewBufferString(got.body)), Request: r}, nil
}

func TestTheSDKsRequestsAndTheirRepliesFollowTheDocument(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	client, err := sdk.New(sdk.Config{URLs: []string{"http://localhost"}, Transport: validating{newSite(t)}})
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	must(err)
	grant, err := client.Acquire(ctx, "team/job", sdk.Options{Holder: "h", TTL: time.Minute, Value: "v", Wait: time.Second, Priority: 2,
		Preempt: true, Schedule: "@daily", Timezone: "Asia/Tokyo", Attempts: 2, LockDelay: time.Second})
	must(err)
	renewal := sdk.Renewal{Name: grant.Name, Secret: grant.Secret, Epoch: grant.Epoch, TTL: time.Hour, Value: new("w")}
	must(errOf(client.Renew(ctx, renewal)), client.RenewAll(ctx, []sdk.Renewal{renewal, {Name: "other", Secret: secret}})[0].Err,
		errOf(client.Check(ctx, grant.Name, 1)), errOf(client.Watch(ctx, grant.Name, grant.Cursor, time.Second)),
		errOf(client.Revoke(ctx, grant.Name, 1, sdk.RevokeOptions{Reason: "why"})), errOf(client.Get(ctx, grant.Name)),
		errOf(client.Release(ctx, grant.Name, grant.Secret, sdk.Result{ExitCode: 3, Note: "n"})), errOf(client.History(ctx, grant.Name, 5)),
		errOf(client.List(ctx, sdk.ListOptions{Prefix: "t", State: "free", Limit: 5, After: "a"})), client.Forget(ctx, grant.Name))
	must(errOf(client.Report(ctx, "team", sdk.HostReport{Host: "h", Instance: "i", State: "running", Version: "v", Fault: "f", Zone: "UTC", Jobs: []sdk.CrontabJob{
		{Name: "team/a", Line: 1, Program: "p", Digest: "d", CommandDigest: "c", Schedule: "@daily", DefaultTimezone: "UTC", CatchUp: "1h", Late: "1m", Failures: 2},
		{Name: "own", Digest: "e"},
	}})), errOf(client.Group(ctx, "team")), errOf(client.Trigger(ctx, "team/a", 0)), errOf(client.Get(ctx, "team/")),
		errOf(client.Acquire(ctx, "team/a", sdk.Options{Triggered: true, Line: "d"})))
}

func errOf[T any](_ T, err error) error { return err }
