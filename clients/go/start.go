package leasesvc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
)

const (
	// startRenewals is how often a grant that came too late is renewed. On a slow
	// database, each second try that was sent before can make one of these late too.
	startRenewals = 6
	// startTries is how often at least a term that ended before its work began is sought again.
	startTries = 3
)

var errTooSlow = fmt.Errorf("%w: replies take too long", ErrUnavailable)

// begin returns a confirmed term that is young enough to start work under.
func (c *Client) begin(ctx context.Context, name string, options Options) (*Term, error) {
	if options.Holder == "" {
		host, _ := os.Hostname()
		options.Holder = fmt.Sprintf("%.180s:%d", host, os.Getpid())
	}
	a, err := c.newAcquisition(name, options)
	if err != nil {
		return nil, err
	}
	if options.Secret != "" {
		return nil, a.retrier.subject.label(invalid("secret", "is for Acquire alone: two callers with one secret would both run"))
	}
	a.confirm = a.confirm || options.hasTick() || options.Wait > defaultConfirmWithin

	// wasted is the end of a term that may have used up an attempt without running.
	var wasted error
	for tries := 1; ; tries++ {
		term, err := a.start(ctx)
		problem := problemOf(err)
		switch {
		case wasted != nil && errors.Is(err, ErrTickTaken) && problem.Reason != reasonSucceeded:
			// The attempt that took the tick may be our own, which never ran.
			// That must not pass for a quiet skip.
			return nil, wasted
		case errors.Is(err, errTooSlow) && a.elapsed() < max(a.options.Wait, options.RetryFor):
			wasted = err        // unless it could be handed back
			options.report(err) // the database may yet speed up
			continue
		case !errors.Is(err, ErrLost):
			return term, err
		case ctx.Err() != nil:
			return nil, whyEnded(ctx)
		}
		lost := fmt.Errorf("%w; the term ended before its work could start", err)
		if problem.Reason == outcomeUnstarted {
			a.lapses++
		} else {
			wasted = lost
		}
		if ended := problem.Lease; ended != nil && ended.Previous != nil && ended.Previous.Holder == options.Holder {
			a.keepTick(ended.Previous.Tick)
		}
		if tries >= startTries && a.elapsed() >= max(a.retrier.wait, a.retrier.retryFor) {
			return nil, lost
		}
		options.report(lost)
		if err := sleep(ctx, backoff(tries)); err != nil {
			return nil, err
		}
	}
}

// start acquires one term, and hands it back unless work can begin under it.
func (a *acquisition) start(ctx context.Context) (*Term, error) {
	grant, err := a.acquire(ctx)
	if err != nil {
		return nil, err
	}
	a.keepTick(grant.Tick)
	term := newTerm(a.client, grant, a.retrier.answered.sent, &a.options)
	if err := cmp.Or(a.renewBeforeWork(ctx, term), whyEnded(ctx)); err != nil {
		a.withdraw(ctx)
		return nil, err
	}
	return term, nil
}

// renewBeforeWork confirms a grant that needs it. It also renews one whose request
// spent long in the queue or on the way, since none of that time can be counted on.
//
// A try that is left open would hold up the first renewal under the work, so that calls
// for one more. If even queuedPace leaves one, the work starts all the same.
func (a *acquisition) renewBeforeWork(ctx context.Context, t *Term) error {
	r, oldest, mayLeave := a.retrier, renewAt(t.pacedTTL), 0
	defer func() { r.pace, r.home = callPace(t.ttl), nil }()
	for tries := 0; t.lease.Unconfirmed || a.client.now().since(t.sent) > oldest || r.leftOpen > mayLeave; tries++ {
		if tries == startRenewals {
			return t.subject().label(fmt.Errorf("%w for a TTL of %v", errTooSlow, t.ttl))
		}
		if r.leftOpen > 0 {
			r.pace, mayLeave = queuedPace(t.ttl), 1
		}
		r.home = r.answered.endpoint
		var renewed Grant
		if err := r.call(ctx, t.renewal().request(&renewed)); err != nil {
			return err
		}
		t.lease.Unconfirmed, t.lease.ExpiresAt, t.lease.ExpiresInMillis = false, renewed.ExpiresAt, renewed.ExpiresInMillis
		t.sent, oldest = r.answered.sent, startBy(t.ttl)
	}
	t.home = r.answered.endpoint
	return nil
}
