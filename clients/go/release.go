package leasesvc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
)

// finish releases a term whose work has returned, and says how it all ended.
func (t *Term) finish(ctx context.Context, workErr error) (lost bool, err error) {
	loss, stopped := t.client.keeper.remove(t), whyEnded(ctx)
	t.cancel(errEnded)
	result := t.resultAfter(ctx, workErr, loss)
	released, unreleased := t.release(ctx, result)
	switch {
	case loss != nil:
		unreleased = nil
	case errors.Is(unreleased, ErrLost):
		loss, unreleased = unreleased, nil
		t.emit(EventLost, loss)
	case t.campaign && workErr != nil && stopped == nil:
		// A fence can tell a leader of a revoke before a renewal does.
		if loss = t.revokedIn(released); loss != nil {
			t.emit(EventLost, loss)
		}
	}
	t.emit(EventEnded, unreleased)
	if result.Value != nil && workErr == nil {
		if err := cmp.Or(loss, unreleased); err != nil && t.onError != nil {
			t.onError(err)
		}
		return false, nil
	}
	if loss != nil && workErr == nil && !t.campaign && t.committed.Load() {
		// Only the loss's text is kept: a caller that saw ErrLost would repeat what has been committed.
		return true, fmt.Errorf("%s, under work that committed a transaction and returned; %w", loss.Error(), ErrUnreleased)
	}
	if result.Succeeded && !t.campaign {
		stopped = nil
	}
	return loss != nil, join(join(join(fromWork(workErr), loss), stopped), unreleased)
}

// resultAfter is what the release records. The text of the work's error is left
// out, since others can read the history.
func (t *Term) resultAfter(ctx context.Context, workErr, loss error) Result {
	k := t.client.keeper
	k.mu.Lock()
	result := t.result
	result.Checkpoint = cmp.Or(result.Checkpoint, t.offered)
	k.mu.Unlock()
	if result.ExitCode < 0 || result.ExitCode > 255 {
		result.ExitCode = 255
	}
	if workErr != nil && !result.Succeeded || result.ExitCode != 0 || result.Unstarted {
		result.Value = nil
	}
	if result.ExitCode != 0 || result.Unstarted {
		result.Succeeded = false
		return result
	}

	var failure string
	stopped := ctx.Err() != nil
	switch {
	case result.Succeeded, result.Value != nil:
	case loss != nil:
		failure = "the lease was lost"
	case stopped && (!t.campaign || t.once):
		failure = "the work was cancelled"
	case stopped && obeyed(ctx, workErr):
		// The leader has stepped down as it was asked to.
	case errors.Is(workErr, errPanicked):
		failure = errPanicked.Error()
	case workErr != nil:
		failure = "the work returned an error"
	}
	if failure != "" {
		result.ExitCode, result.Note = 1, cmp.Or(result.Note, failure)
	}
	return result
}

// obeyed reports whether the work's error says only that its context has ended.
func obeyed(ctx context.Context, workErr error) bool {
	return errors.Is(workErr, ctx.Err()) || errors.Is(workErr, context.Cause(ctx))
}

// release ends the term. Its error is [ErrLost], [ErrUnreleased], or says that
// the checkpoint was refused.
func (t *Term) release(ctx context.Context, result Result) (released Lease, err error) {
	k := t.client.keeper
	k.mu.Lock()
	over, left := t.over, max(t.ttl-t.client.now().since(t.sent), 0)
	k.mu.Unlock()
	if over && result.Value == nil { // a value may still be taken
		return Lease{}, nil
	}
	// Past the expiry there is nothing left to release, but the answer to a try
	// that was sent in time may still be on its way.
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), left+handBackLimit, t.subject().label(ErrUnavailable))
	defer cancel()
	r := t.client.retrierFor(t.subject(), t.ttl)
	r.retryFor = min(max(r.retryFor, releaseRetryFor), max(left, secondTryAfter))

	err = r.call(ctx, releaseRequest(&released, t.lease.Name, t.secret(), result))
	// A bad note, value or checkpoint must not cost the work its success.
	var unsaved error
	for {
		if result.Checkpoint != nil && refusesCheckpoint(err) {
			result.Checkpoint, unsaved = nil, fromWork(fmt.Errorf("%w; the work ran, but its checkpoint was not saved", err))
		} else if result.Value != nil && (problemOf(err).Field == "result" || problemOf(err).Code == "too_large") {
			result.Value, unsaved = nil, fromWork(fmt.Errorf("%w; the work ran, but its result was not saved", err))
		} else if result.Note != "" && errors.Is(err, ErrInvalid) {
			if t.onError != nil {
				t.onError(fmt.Errorf("%w; releasing without the note", err))
			}
			result.Note = ""
		} else {
			break
		}
		err = r.call(ctx, releaseRequest(&released, t.lease.Name, t.secret(), result))
	}
	if err == nil || errors.Is(err, ErrLost) {
		return released, cmp.Or(err, unsaved)
	}
	// Only the cause's text is kept: ErrUnavailable would say that nothing ran.
	return released, fmt.Errorf("%s; %w", err.Error(), ErrUnreleased)
}

// revokedIn returns the loss if the reply to the release shows that the term had
// been revoked or preempted.
func (t *Term) revokedIn(released Lease) error {
	ended := released.Previous
	if ended == nil || ended.Epoch != t.lease.Epoch || ended.Outcome != outcomeRevoked && ended.Outcome != outcomePreempted {
		return nil
	}
	return t.subject().label(&Error{
		Status: http.StatusGone, Code: codeLost, Reason: ended.Outcome, Detail: "The term was " + ended.Outcome + ".", Lease: &released,
	})
}
