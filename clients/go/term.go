package leasesvc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

var errEnded = fmt.Errorf("the term's work has returned: %w", context.Canceled)

// Term is one unbroken time with a lease, as its work sees it. It is safe for
// concurrent use.
type Term struct {
	client *Client
	lease  Lease
	// secret is a function so that no way of printing a term can show it.
	secret func() Secret
	ttl    time.Duration
	// pacedTTL is the TTL whose pace the renewals keep. Options.RenewEvery may make it shorter.
	pacedTTL time.Duration
	onError  func(error)
	cancel   context.CancelCauseFunc
	// campaign says that the term is a leader's, for which being cancelled is no failure.
	campaign bool
	// once makes it a failure after all, since a success would be final.
	once bool
	// saving is held during a Save or a Publish, so that they are stored in order. It guards sequence.
	saving   chan struct{}
	sequence int64
	// committed says that the work has committed a fenced transaction.
	committed atomic.Bool

	// The rest is guarded by the keeper's mutex.

	sent   instant       // when the last successful request left
	lost   error         // why the work was told to stop
	over   bool          // the server said that the term has ended
	cutOff time.Time     // the hard deadline, once it can no longer move
	ended  bool          // the work has returned
	moved  chan struct{} // closed when the hard deadline moves; made on demand
	result Result
	// saved is the latest checkpoint known to be stored. offered is the latest that
	// Save was given, which the release carries.
	saved   string
	offered *string
	renewalPlan
}

func newTerm(c *Client, grant Grant, sent instant, options *Options) *Term {
	secret, ttl := grant.Secret, time.Duration(grant.TTLMillis)*time.Millisecond
	return &Term{
		client:   c,
		lease:    grant.Lease,
		secret:   func() Secret { return secret },
		ttl:      ttl,
		pacedTTL: pacedTTL(ttl, options.RenewEvery),
		onError:  options.OnError,
		saving:   make(chan struct{}, 1),
		sent:     sent,
		saved:    grant.Checkpoint,
	}
}

// Epoch is the term's number, and its fencing token. It can exceed 32 bits.
func (t *Term) Epoch() int64 { return t.lease.Epoch }

// Tick is the scheduled time that the term is for, or zero.
func (t *Term) Tick() time.Time { return t.lease.Tick }

// Attempt counts the starts of the tick, from 1. It is 0 without a tick.
func (t *Term) Attempt() int { return t.lease.Attempt }

// Slot is the number of the term's slot, from 0. It is -1 for a lease that is no slot.
func (t *Term) Slot() int {
	if t.lease.Slot == nil {
		return -1
	}
	return *t.lease.Slot
}

// Previous is the term before this one. It is zero if there was none.
func (t *Term) Previous() EndedTerm {
	if t.lease.Previous == nil {
		return EndedTerm{}
	}
	return *t.lease.Previous
}

// Lease is the lease as it was granted.
func (t *Term) Lease() Lease { return t.lease }

// String names the lease and the epoch.
func (t *Term) String() string { return fmt.Sprintf("%q epoch %d", t.lease.Name, t.lease.Epoch) }

// Err is nil until the lease is lost or the work has returned. It reads the
// clocks, so after a pause it knows of a loss a moment before the context does.
func (t *Term) Err() error {
	k := t.client.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.ended {
		return cmp.Or(t.lost, errEnded)
	}
	t.checkAge(t.client.now())
	return t.lost
}

// Deadline returns the hard deadline, by which the work must have stopped
// because a rival may be granted the lease soon after, and a channel that is
// closed when the deadline next moves. Each renewal moves it later. It jumps to
// the present if the server says that the term is over, and once it has passed
// it never moves again.
func (t *Term) Deadline() (deadline time.Time, moved <-chan struct{}) {
	k := t.client.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.moved == nil {
		t.moved = make(chan struct{})
	}
	return t.hardDeadline(t.client.now()), t.moved
}

// SetResult chooses what the release will record. An exit code of 0 becomes 1
// if the work fails, panics, loses the lease or is cancelled in Do, in Every or
// with Once, unless Succeeded is set. One outside 0 to 255 becomes 255.
//
// Each call replaces the last, but the Value is kept apart: a result that has only a
// Value leaves the rest as it is, and one that has none leaves the Value.
func (t *Term) SetResult(result Result) {
	t.amendResult(func(current *Result) {
		value := cmp.Or(result.Value, current.Value)
		if result.Value == nil || result != (Result{Value: value}) {
			*current = result
		}
		current.Value = value
	})
}

func (t *Term) amendResult(amend func(*Result)) {
	k := t.client.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	amend(&t.result)
}

// Publish replaces the value that observers see. An empty one clears it.
func (t *Term) Publish(ctx context.Context, value string) error {
	renewal := t.renewal()
	renewal.Value = &value
	return t.change(ctx, renewal, func(error) {})
}

// change sends a renewal that carries news, after those before it. The next waits for settle.
func (t *Term) change(ctx context.Context, renewal Renewal, settle func(error)) error {
	select {
	case t.saving <- struct{}{}:
		defer func() { <-t.saving }()
	case <-ctx.Done():
		return whyEnded(ctx)
	}
	t.sequence++ // even if this fails, since a try may still be on its way
	renewal.sequence = t.sequence
	err := t.renewNow(ctx, renewal)
	settle(err)
	return err
}

// renewNow sends a renewal that carries news, without waiting for the keeper.
func (t *Term) renewNow(ctx context.Context, renewal Renewal) error {
	if err := t.Err(); err != nil {
		return err
	}
	r := t.client.retrierFor(t.subject(), t.ttl)
	t.client.keeper.mu.Lock()
	r.pace, r.home = renewalPace(t.pacedTTL), t.home
	t.client.keeper.mu.Unlock()
	err := r.call(ctx, renewal.request(new(Grant)))
	// The error may be the context's cause, which says nothing of this term.
	if err == nil || ctx.Err() == nil && errors.Is(err, ErrLost) {
		t.client.keeper.record(t, r.answered, err)
	}
	return err
}

func (t *Term) subject() subject { return subject{t.lease.Name, t.lease.Holder} }

func (t *Term) renewal() Renewal {
	return Renewal{Name: t.lease.Name, Secret: t.secret(), Epoch: t.lease.Epoch}
}

// The methods below need the keeper's mutex.

// stopAt is when the work will be told to stop unless a renewal succeeds.
func (t *Term) stopAt(now instant) time.Time {
	return now.mono.Add(stopWorkAt(t.ttl) - now.since(t.sent))
}

func (t *Term) hardDeadline(now instant) time.Time {
	if !t.cutOff.IsZero() {
		return t.cutOff
	}
	return now.mono.Add(deadlineAt(t.ttl) - now.since(t.sent))
}

// checkAge stops the work if the term has gone too long without a renewal (G6).
func (t *Term) checkAge(now instant) {
	if t.lost != nil || t.stopAt(now).After(now.mono) {
		return
	}
	why := "no answer"
	if t.lastFault != nil {
		why = t.lastFault.Error()
	}
	t.lose(fmt.Errorf("%w: not renewed for %v of its %v TTL: %s", ErrLost, now.since(t.sent).Round(time.Millisecond), t.ttl, why))
}

func (t *Term) lose(cause error) {
	if t.lost == nil {
		t.lost = t.subject().label(cause)
		t.cancel(t.lost)
		t.emit(EventLost, t.lost)
	}
}

// extend counts the term from a later successful request. Work that was told
// to stop stays stopped, but gains time to clean up.
func (t *Term) extend(sent, now instant) {
	if !sent.mono.After(t.sent.mono) {
		return
	}
	if deadline := t.hardDeadline(now); !deadline.After(now.mono) {
		t.cutOff = deadline
	}
	t.sent = sent
	if t.cutOff.IsZero() {
		t.announce()
	}
}

// refuse takes in a 410. A revoked term lasts until its expiry; any other has
// ended, and a rival may be at work already.
func (t *Term) refuse(problem *Error, now instant) {
	t.lose(problem)
	if l := problem.Lease; l != nil && l.State == StateRevoked && l.Epoch == t.lease.Epoch {
		return
	}
	t.over = true
	if t.hardDeadline(now).After(now.mono) {
		t.cutOff = now.mono
		t.announce()
	}
}

func (t *Term) announce() {
	if t.moved != nil {
		close(t.moved)
		t.moved = nil
	}
}
