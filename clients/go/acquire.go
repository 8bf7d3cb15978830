package leasesvc

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"
)

// Acquire asks for a lease and leaves renewing and releasing to the caller.
// Most programs want [Client.Do] or [Client.Campaign] instead.
//
// It returns [ErrHeld], [ErrTickTaken] or [ErrDone] when refused. With
// [Options.Slots], renew and release the name in the grant.
//
// It waits out the grace that follows a database failover, and a rival whose
// start of the tick is not yet confirmed. Retries repeat the secret, so they
// cannot start a second term.
// If it gives up with a secret of its own making, it tries to hand back any term
// or place in the queue that the secret may have won.
func (c *Client) Acquire(ctx context.Context, name string, options Options) (Grant, error) {
	a, err := c.newAcquisition(name, options)
	if err != nil {
		return Grant{}, err
	}
	return a.acquire(ctx)
}

// acquisition is one caller's effort to get a lease, across any number of requests.
type acquisition struct {
	client  *Client
	name    string
	options Options // its Tick is set once it is known
	retrier *retrier

	secret Secret
	// mayHaveWon is set while the secret may have a term or a place in the queue.
	mayHaveWon bool
	// confirm says to send confirm_within.
	confirm bool
	// lapses counts the grants that ran out before they were confirmed.
	lapses int
}

func (c *Client) newAcquisition(name string, options Options) (*acquisition, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	r := c.retrierFor(subject{name, options.Holder}, options.ttl())
	if err := options.check(); err != nil {
		return nil, r.subject.label(err)
	}
	r.retryFor, r.wait, r.onFault = cmp.Or(options.RetryFor, c.retryFor), options.Wait, options.OnError
	// Slots are granted one after another, and would hold up a batch. A batch may
	// also outlive this call, and a term for the caller's own secret is not ours to hand back.
	r.alone = options.Slots > 0 || strings.Contains(name, slotInfix) || options.Secret != ""
	return &acquisition{client: c, name: name, options: options, retrier: r, confirm: options.ConfirmWithin != 0}, nil
}

func (a *acquisition) elapsed() time.Duration { return time.Since(a.retrier.began) }

// acquire asks for one term, under one secret.
func (a *acquisition) acquire(ctx context.Context) (Grant, error) {
	a.secret, a.mayHaveWon = cmp.Or(a.options.Secret, Secret(rand.Text())), false
	grant, err := a.askUntilSettled(ctx)
	// A secret from the caller may belong to work that is already running.
	if err != nil && a.mayHaveWon && a.options.Secret == "" {
		a.withdraw(ctx)
	}
	return grant, err
}

func (a *acquisition) askUntilSettled(ctx context.Context) (Grant, error) {
	for answered, hasty := false, 0; ; answered = true {
		grant, err := a.ask(ctx, answered)
		if err == nil {
			return grant, nil
		}
		if ctx.Err() != nil {
			return Grant{}, whyEnded(ctx)
		}
		if !a.worthAskingAgain(err) {
			return Grant{}, err
		}
		// Asking again at once keeps the place in the queue, but must not
		// become a busy loop if the answers come at once too.
		if time.Since(a.retrier.answered.sent.mono) >= firstWait {
			hasty = 0
		} else if hasty++; hasty > 1 {
			if err := sleep(ctx, backoff(hasty)); err != nil {
				return Grant{}, err
			}
		}
	}
}

// ask gets one answer to the acquire. It waits long only if the last try was answered.
func (a *acquisition) ask(ctx context.Context, answered bool) (grant Grant, err error) {
	r, mayHaveWon := a.retrier, a.mayHaveWon
	err = r.callEach(ctx, func() *request {
		a.mayHaveWon = true
		return a.request(&grant, answered && r.tries == 0)
	})
	if err != nil && r.answered != nil && r.tries == 1 && (r.answered.request.wait == 0 || !mayPass(err)) {
		a.mayHaveWon = mayHaveWon // a plain refusal leaves nothing behind
	}
	return grant, err
}

// keepTick keeps later requests on the tick that the server named for the first.
func (a *acquisition) keepTick(tick time.Time) {
	if a.options.Schedule != "" && a.options.Tick.IsZero() {
		a.options.Tick = tick
	}
}

// mayPass reports whether a refusal can give way to a grant, so that the server
// may have queued the request.
func mayPass(refusal error) bool {
	problem := problemOf(refusal)
	return errors.Is(refusal, ErrHeld) && problem.Reason != reasonDone || problem.Code == codeRecovering || problem.Reason == reasonStarting
}

func (a *acquisition) worthAskingAgain(refusal error) bool {
	problem, o := problemOf(refusal), &a.options
	a.keepTick(problem.Tick)
	switch {
	case a.retrier.answered == nil || !mayPass(refusal):
		return false
	case problem.Code == codeRecovering:
		o.report(refusal)
	case problem.Reason == reasonStarting:
		// The rival's grant is soon confirmed, or else lapses and leaves us the attempt.
	case a.elapsed() < o.Wait:
	case o.AwaitAttempt && o.Attempts > 1 && problem.TickStarted():
		o.report(refusal)
		o.Wait, a.retrier.wait = Forever, Forever
	default:
		if o.Wait > 0 {
			problem.waited = a.elapsed()
		}
		return false
	}
	return true
}

func (a *acquisition) request(out *Grant, waitLong bool) *request {
	o := &a.options
	wait := waitLeft(o.Wait, a.retrier.began, waitLong)
	f := make(fields, 0, 4).
		text("secret", string(a.secret)).
		text("holder", o.Holder).
		duration("ttl", o.TTL).
		text("value", o.Value).
		duration("wait", wait).
		number("priority", int64(o.Priority)).
		flag("preempt", o.Preempt).
		text("schedule", o.Schedule).
		text("timezone", o.Timezone).
		text("default_timezone", o.DefaultTimezone).
		number("attempts", int64(o.Attempts)).
		flag("triggered", o.Triggered).
		text("line", o.Line).
		duration("confirm_within", a.confirmWithin(wait)).
		duration("min_hold", o.MinHold).
		duration("lock_delay", o.LockDelay).
		number("slots", int64(o.Slots)).
		flag("once", o.Once).
		text("fingerprint", digestOf(o.Fingerprint)).
		duration("retain", o.Retain)
	if !o.Tick.IsZero() {
		f = f.text("tick", o.Tick.UTC().Format(time.RFC3339Nano))
	} else if o.Schedule != "" {
		f = f.duration("asked_ago", a.elapsed().Truncate(time.Millisecond))
	}
	name, secret := a.name, a.secret
	req := operation(opAcquire, name, f, keepIf(out, func(g *Grant) bool {
		if o.Slots > 0 {
			return g.isSlotOf(name) && *g.Slot < o.Slots && g.proves(g.Name, secret)
		}
		return g.proves(name, secret)
	}))
	req.wait = wait
	return req
}

// confirmWithin is the field's value, or zero to leave it out. Each lapse doubles it.
func (a *acquisition) confirmWithin(wait time.Duration) time.Duration {
	ttl := a.options.ttl()
	// Most one-use names are free, and a caller seldom goes during so short a wait.
	spared := a.options.Once && a.options.ConfirmWithin == 0 && wait <= firstWait
	if !a.confirm || spared || ttl < shortestTTL {
		return 0
	}
	within := cmp.Or(a.options.ConfirmWithin, defaultConfirmWithin)
	return min(within<<min(a.lapses, 10), ttl)
}

// withdraw hands back whatever the secret has won. It asks each server at most
// once: the term would expire, and the place lapse, without it.
func (a *acquisition) withdraw(ctx context.Context) {
	secret, subject, ttl := a.secret, a.retrier.subject, a.options.ttl()
	handBack := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handBackLimit)
		defer cancel()
		r := a.client.retrierFor(subject, ttl)
		r.retryFor, r.alone = 0, true
		_ = r.call(ctx, releaseRequest(new(Lease), a.name, secret, Result{Unstarted: true}))
	}
	// A batch goes on for its other callers, and this release may overtake it.
	if last := a.retrier.lastBatch; last != nil && last.Err() == nil {
		context.AfterFunc(last, handBack)
	}
	handBack()
}
