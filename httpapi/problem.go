package httpapi

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// problem is an error reply, as in RFC 9457.
type problem struct {
	Status int
	Code   string
	Detail string
	Field  string

	refusal *rules.Refusal
}

func (p *problem) Error() string { return p.Detail }

// invalid words a 400. The complaint continues a sentence that the field begins.
func invalid(field, complaint string) *problem {
	return &problem{Status: http.StatusBadRequest, Code: "invalid", Field: field, Detail: field + " " + complaint + "."}
}

func malformed(detail string) *problem {
	return &problem{Status: http.StatusBadRequest, Code: "invalid", Detail: detail}
}

func unauthorized(detail string) *problem {
	return &problem{Status: http.StatusUnauthorized, Code: "unauthorized", Detail: detail}
}

func forbidden(detail string) *problem {
	return &problem{Status: http.StatusForbidden, Code: "forbidden", Detail: detail}
}

func notFound(detail string) *problem {
	return &problem{Status: http.StatusNotFound, Code: string(rules.NotFound), Detail: detail}
}

func unavailable(code, detail string) *problem {
	return &problem{Status: http.StatusServiceUnavailable, Code: code, Detail: detail}
}

var refusalStatus = map[rules.Code]int{
	rules.Held:       http.StatusConflict,
	rules.TickTaken:  http.StatusConflict,
	rules.Conflict:   http.StatusConflict,
	rules.Done:       http.StatusConflict,
	rules.Lost:       http.StatusGone,
	rules.Recovering: http.StatusServiceUnavailable,
	rules.QueueFull:  http.StatusTooManyRequests,
	rules.NotFound:   http.StatusNotFound,
}

func (a *api) problemFor(err error) *problem {
	if r, ok := errors.AsType[*rules.Refusal](err); ok {
		switch r.Code {
		case rules.TickAhead, rules.NoSuchTick:
			return &problem{Status: http.StatusBadRequest, Code: "invalid", Field: "tick", Detail: r.Detail}
		case rules.Unexplained:
			return &problem{Status: http.StatusBadRequest, Code: "invalid", Field: "exit_code", Detail: r.Detail}
		case rules.Unreadable:
			return &problem{Status: http.StatusServiceUnavailable, Code: "unavailable", Detail: r.Detail, refusal: r}
		}
		return &problem{Status: refusalStatus[r.Code], Code: string(r.Code), Detail: r.Detail, refusal: r}
	}
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	switch {
	case errors.Is(err, lease.ErrOverloaded):
		return unavailable("overloaded", "This server has too much to do. Try again shortly, with the same secret.")
	case errors.Is(err, lease.ErrStopping):
		return unavailable("unavailable", "This server is shutting down. Ask another at once, with the same secret, to keep your place.")
	case errors.Is(err, lease.ErrUnplaced):
		return unavailable("unavailable", "This request was withdrawn, or its place in the queue lapsed. Ask again if you still want the lease.")
	case errors.Is(err, lease.ErrRejected):
		return unavailable("unavailable", "The database reported an error, which is in the server's log. The outcome is unknown. Try again with the same secret.")
	case !errors.Is(err, lease.ErrUnavailable):
		a.Logger.Error("request failed", "error", err)
	}
	return unavailable("unavailable", "The database did not answer in time, so the outcome is unknown. Try again with the same secret.")
}

// retryAfter is in whole seconds, or 0 where asking again would not help.
func (p *problem) retryAfter() int64 {
	if p.Code != string(rules.Held) && p.Status != http.StatusServiceUnavailable && p.Status != http.StatusTooManyRequests {
		return 0
	}
	wait := time.Second
	if p.refusal != nil {
		wait = max(wait, p.refusal.RetryAfter)
	}
	return int64((wait + time.Second - 1) / time.Second)
}

func (x *exchange) replyProblem(p *problem) error {
	h := x.w.Header()
	if seconds := p.retryAfter(); seconds > 0 {
		h["Retry-After"] = []string{strconv.FormatInt(seconds, 10)}
	}
	if p.Status == http.StatusUnauthorized {
		h["Www-Authenticate"] = []string{`Basic realm="leasesvc", charset="UTF-8"`, `Bearer realm="leasesvc"`}
	}
	if x.replyProblemPage(p) {
		return nil
	}
	e := x.newEncoder()
	e.problem(p, 0)
	return x.reply(p.Status, problemJSON, e)
}
