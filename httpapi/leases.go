package httpapi

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// deadlineMargin is left between a wait and the platform's own deadline, for
// the last try and the reply.
const deadlineMargin = time.Second

// waitFor prepares the exchange for a wait, and returns how long that may be.
func (a *api) waitFor(x *exchange, wait time.Duration) (context.Context, time.Duration) {
	ctx := x.r.Context()
	if wait == 0 {
		return ctx, 0
	}
	if deadline, ok := ctx.Deadline(); ok {
		wait = max(min(wait, time.Until(deadline)-deadlineMargin), time.Millisecond)
	}
	// A writer without deadlines has none to move.
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(wait + writeTimeout))
	return lease.WithWaitHook(ctx, func() error {
		if x.waits {
			// The key may have been revoked meanwhile.
			_, err := a.identify(x, false)
			return err
		}
		return x.beginWait()
	}), wait
}

func (a *api) acquire(x *exchange) error {
	in := a.read(x, acquireFields)
	req := a.acquireRequest(x, in, x.name)
	if err := in.check(); err != nil {
		return err
	}
	ctx, wait := a.waitFor(x, req.Wait)
	req.Wait = wait
	st, err := a.Service.Acquire(ctx, req)
	if err == nil {
		x.w.Header()["Lease-Name"] = []string{url.PathEscape(st.Name)}
	}
	return x.replyGrant(st, req.Secret, err)
}

func (a *api) acquireRequest(x *exchange, in *input, name string) rules.Acquire {
	req := in.acquire(name)
	if req.Key = x.key.Name; req.Anonymous {
		req.Holder = a.caller(x.r)
	}
	return req
}

func (a *api) renew(x *exchange) error {
	in := a.read(x, renewFields)
	req := in.renew(x.name)
	if err := in.check(); err != nil {
		return err
	}
	st, err := a.Service.Renew(x.r.Context(), req)
	return x.replyGrant(st, req.Secret, err)
}

func (a *api) release(x *exchange) error {
	in := a.read(x, releaseFields)
	req := in.release(x.name)
	if err := in.check(); err != nil {
		return err
	}
	return x.replyLease(a.Service.Release(x.r.Context(), req))
}

func (a *api) revoke(x *exchange) error {
	in := a.read(x, revokeFields)
	req := in.revoke(x)
	if err := in.check(); err != nil {
		return err
	}
	return x.replyLease(a.Service.Revoke(x.r.Context(), req))
}

func (a *api) get(x *exchange) error {
	in := a.read(x, getFields)
	wait, cursor := get(in, "wait", 0, parseWait), get(in, "cursor", "", parseLabel)
	in.meaningless(cursor != "" && !in.has("wait"), "cursor", "wait")
	if err := in.check(); err != nil {
		return err
	}
	ctx, wait := a.waitFor(x, wait)
	st, err := a.Service.Watch(ctx, x.name, cursor, wait)
	x.tellClock(st.Now)
	return x.replyLong(err, func(s *scale) { s.addLeases(st) }, func(e *encoder) { e.leaseWithQueue(st, x.spill) })
}

func (a *api) check(x *exchange) error {
	in := a.read(x, checkFields)
	epoch, holder := get(in, "epoch", 0, values.Epoch), get(in, "holder", "", parseHolder)
	if in.has("epoch") == in.has("holder") {
		in.fail(invalid("epoch", "is required, or else holder, but not both"))
	}
	if err := in.check(); err != nil {
		return err
	}
	if holder != "" {
		return x.replyLease(a.Service.CheckHolder(x.r.Context(), x.name, holder))
	}
	return x.replyLease(a.Service.Check(x.r.Context(), x.name, epoch))
}

func (a *api) history(x *exchange) error {
	in := a.read(x, historyFields)
	limit := get(in, "limit", defaultLimit, values.Limit)
	if err := in.check(); err != nil {
		return err
	}
	terms, err := a.Service.History(x.r.Context(), x.name, limit)
	return x.replyLong(err, func(s *scale) { s.addTerms(terms) }, func(e *encoder) {
		e.open('{')
		e.key("terms").open('[')
		for i := range terms {
			e.ended(&terms[i])
			x.spill(e)
		}
		e.close(']')
		e.close('}')
	})
}

func (a *api) forget(x *exchange) error {
	if err := a.read(x, nil).check(); err != nil {
		return err
	}
	return x.replyNothing(a.Service.Forget(x.r.Context(), x.name, x.key.Name))
}

func (a *api) list(x *exchange) error {
	in := a.read(x, listFields)
	filter := lease.Filter{
		Prefixes:  x.key.Within(get(in, "prefix", "", parsePrefix)),
		State:     get(in, "state", "", parseState),
		Attention: get(in, "attention", false, values.Bool),
		After:     get(in, "after", "", parsePrefix),
		Limit:     get(in, "limit", defaultLimit, values.Limit),
	}
	if err := in.check(); err != nil {
		return err
	}
	if err := x.reserve(int64(filter.Limit) * leaseBytes); err != nil {
		return err
	}
	page, err := a.Service.List(x.r.Context(), filter)
	x.tellClock(page.Clock)
	return x.replyLong(err, func(s *scale) { s.addLeases(page.Leases...) }, func(e *encoder) {
		e.open('{')
		e.key("leases").open('[')
		for _, st := range page.Leases {
			e.lease(st)
			x.spill(e)
		}
		e.close(']')
		e.text("next", page.Next)
		e.close('}')
	})
}
