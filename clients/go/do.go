package leasesvc

import (
	"context"
	"errors"
	"fmt"

	"github.com/leasesvc/leasesvc/clients/go/internal/stored"
)

// Do acquires the lease, runs work on the calling goroutine while renewing it,
// and releases it once work has returned.
//
// The work's context ends if ctx does or if the lease is lost; [context.Cause]
// says which. Renewals go on until work returns, so it may clean up under the
// lease. The release records a success if work returned nil with its context
// still live, or has set [Result.Succeeded].
//
// If work was not called, the error is [ErrHeld], [ErrTickTaken] or [ErrDone] for
// a refusal, and anything else is a fault. If it was, the error holds work's own,
// joined with whichever applies of [ErrLost], [ErrUnreleased] and, unless the
// work has set Succeeded, the cause of ctx's end. Work that has committed a fenced
// transaction and returned nil gets ErrUnreleased in place of ErrLost.
func (c *Client) Do(ctx context.Context, name string, options Options, work func(context.Context, *Term) error) error {
	term, err := c.begin(ctx, name, options)
	if err != nil {
		return err
	}
	_, err = term.run(ctx, work)
	return err
}

// Campaign is [Client.Do] for a leader and its standbys. It waits for the lease
// for ever, through outages, and after a loss it queues again and calls work
// anew. Faults and losses go to [Options.OnError].
//
// It returns when work returns without having lost the lease, when ctx ends, or
// when the server refuses in a way that waiting cannot mend, such as
// [ErrInvalid] or [ErrDenied]. It takes no schedule or tick.
//
// Ending ctx is how a leader steps down, so the term is recorded as released if
// work then returns nil or the context's error. With [Options.Once] it is recorded
// as failed, since work that was cut short must not make the name done.
func (c *Client) Campaign(ctx context.Context, name string, options Options, work func(context.Context, *Term) error) error {
	if options.hasTick() {
		return subject{name, options.Holder}.label(invalid("tick", "and schedule are for Do and Every: a campaign would take its own lost tick for a skip"))
	}
	options.Wait = Forever
	options.OnError = options.orLog(ctx, name)
	for setbacks := 1; ; setbacks++ {
		term, err := c.begin(ctx, name, options)
		again := mayMend(err)
		if err == nil {
			setbacks, term.campaign, term.once = 1, true, options.Once
			again, err = term.run(ctx, work)
		}
		if !again {
			return err
		}
		if ctx.Err() != nil {
			return join(err, whyEnded(ctx))
		}
		options.report(err)
		if err := sleep(ctx, backoff(setbacks)); err != nil {
			return err
		}
	}
}

// naming makes the errors of work name their lease, for a log that hears of many.
func naming(work func(context.Context, *Term) error) func(context.Context, *Term) error {
	return func(ctx context.Context, term *Term) error {
		if err := work(ctx, term); err != nil {
			return fmt.Errorf("%s%w", term.subject().prefix(), err)
		}
		return nil
	}
}

var errPanicked = errors.New("the work panicked")

// run calls work and then releases the term, also if work panics. It reports
// whether the term was lost.
func (t *Term) run(parent context.Context, work func(context.Context, *Term) error) (lost bool, err error) {
	ctx, cancel := context.WithCancelCause(stored.WatchCommits(parent, t.lease.Name, t.lease.Epoch, &t.committed))
	t.cancel = cancel
	t.emit(EventGranted, nil)
	t.client.keeper.add(t)
	workErr := errPanicked
	defer func() { lost, err = t.finish(parent, workErr) }()
	workErr = work(ctx, t)
	return false, nil
}
