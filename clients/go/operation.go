package leasesvc

import (
	"bytes"
	"encoding/json"
	"net/http"
	"time"
)

// The operations that can travel alone, or as entries of a list.
const (
	opAcquire = "acquire"
	opRenew   = "renew"
	opRelease = "release"
)

// operation is the request for op. A release's answer is a grant with no secret.
func operation(op, name string, f fields, take func(*Grant) bool) *request {
	req := post(leasePath(name)+"/"+op, f, func(r *reply) bool {
		if r.result != nil {
			return take(&r.result.Grant)
		}
		var grant Grant
		return r.status == http.StatusOK && json.Unmarshal(r.body, &grant) == nil && take(&grant)
	})
	req.op, req.name = op, name
	return req
}

// keepIf stores a grant in out if it passes the check.
func keepIf(out *Grant, check func(*Grant) bool) func(*Grant) bool {
	return func(g *Grant) bool {
		if !check(g) {
			return false
		}
		*out = *g
		return true
	}
}

// postEntries posts entries as the one member of a JSON object.
func postEntries(path, member string, entries [][]byte) *request {
	body := `{"` + member + `":[` + string(bytes.Join(entries, []byte(","))) + "]}"
	return &request{method: http.MethodPost, path: path, contentType: jsonType, body: body}
}

// result is the answer to one entry: a grant, a lease or, if it has a code, a problem.
type result struct {
	Grant
	Status     int     `json:"status"`
	Code       string  `json:"code"`
	Detail     string  `json:"detail"`
	Field      string  `json:"field"`
	Reason     string  `json:"reason"`
	RetryAfter int     `json:"retry_after"`
	Result     *string `json:"result"`
	Current    *Lease  `json:"lease"`
}

func (r *result) problem() *Error {
	return &Error{
		Status: r.Status, Code: r.Code, Detail: r.Detail, Field: r.Field, Reason: r.Reason,
		Tick: r.Tick, Checkpoint: r.Checkpoint, Result: r.Result, Lease: r.Current, retryAfter: retryAfter(r.RetryAfter),
	}
}

// results decodes the answer to a list of count entries. It is nil for any other reply.
func (r *reply) results(count int) []result {
	var list struct {
		Results []result `json:"results"`
	}
	list.Results = make([]result, 0, count)
	if r.status != http.StatusOK || json.Unmarshal(r.body, &list) != nil || len(list.Results) != count {
		return nil
	}
	return list.Results
}

// retryAfter is how much of a server's Retry-After the client obeys.
func retryAfter(seconds int) time.Duration {
	return time.Duration(min(max(seconds, 0), 2)) * time.Second
}
