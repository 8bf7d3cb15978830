package lease

import (
	"context"
	"errors"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/batch"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// Acquire begins a term, or returns a *Refusal that says why not.
func (s *Service) Acquire(ctx context.Context, a rules.Acquire) (st rules.Status, err error) {
	deadline := time.Now().Add(a.Wait)
	a.Queued = false
	joinsFirst := a.Wait > 0 && s.joinsBeforeAsking(&a)
	if joinsFirst {
		st, err = s.acquireFromQueue(ctx, a, nil, deadline)
	}
	// A request for which the queue has no room may be the holder's own retry.
	if !joinsFirst || foundNoRoom(err) {
		st, err = s.submitCall(s.acquireCall(ctx, a, batch.Ordinary))
		if refusal := rules.RefusalOf(err); a.Wait > 0 && refusal.Retryable() {
			st, err = s.acquireFromQueue(ctx, a, refusal, deadline)
		}
	}
	return s.finishAcquire(ctx, &a, st, err)
}

// joinsBeforeAsking reports whether a request that may wait skips its first try.
// That is futile behind other candidates. While commits are slow, it could outlast
// the place that the caller's last request left.
func (s *Service) joinsBeforeAsking(a *rules.Acquire) bool {
	knowsTick := a.Schedule == nil || !a.Tick.IsZero() // or the first try must name it
	return knowsTick && s.pace.slack() > 0 || s.waiters.Precede(a)
}

func foundNoRoom(err error) bool {
	return errors.Is(err, ErrOverloaded) || refusedAs(err, rules.QueueFull)
}

func (s *Service) acquireCall(ctx context.Context, a rules.Acquire, class batch.Class) *batch.Call {
	// The caller cannot confirm a grant while that is still being committed.
	if a.ConfirmWithin > 0 {
		a.ConfirmWithin += s.pace.slack().Truncate(time.Millisecond)
	}
	return batch.NewCall(ctx, rules.FamilyOf(a.Name), &a, class)
}

// finishAcquire hands back a term whose secret the caller will never learn,
// since that would run nothing.
func (s *Service) finishAcquire(ctx context.Context, a *rules.Acquire, st rules.Status, err error) (rules.Status, error) {
	switch {
	case a.Proposed:
	case err == nil && ctx.Err() != nil:
		s.giveBack(a, batch.Urgent)
		return rules.Status{}, ErrUnavailable
	case errors.Is(err, ErrUnavailable):
		// Most of these were granted nothing, so they do not compete with renewals.
		// It is one try: only a proposed secret is sure to recover a grant.
		s.scope.Go(func() { s.giveBack(a, batch.Ordinary) })
	}
	return st, err
}

func (s *Service) giveBack(a *rules.Acquire, class batch.Class) {
	_, _ = s.submit(s.scope.Context, a.Name, &rules.Release{Name: a.Name, Secret: a.Secret, ExitCode: rules.NoExitCode, Unstarted: true}, class)
}

// Renew extends a term.
func (s *Service) Renew(ctx context.Context, r rules.Renew) (rules.Status, error) {
	return s.submit(ctx, r.Name, &r, batch.Urgent)
}

// Release ends a term, or else withdraws the candidate with that secret. The
// Status of a lease that has never had a term has epoch 0.
func (s *Service) Release(ctx context.Context, r rules.Release) (rules.Status, error) {
	// A candidate that waits here submits it with its own try, so that both share one write.
	c := releaseCall(ctx, rules.FamilyOf(r.Name), &r)
	if !s.waiters.PassToFirst(rules.FamilyOf(r.Name), c) {
		c = releaseCall(ctx, r.Name, &r)
		s.batcher.Submit(c)
	}
	st, err := c.Await()
	if mayBeCandidate(&r, err) {
		return s.withdraw(c, &r)
	}
	return st, err
}

func releaseCall(ctx context.Context, name string, r *rules.Release) *batch.Call {
	// A caller that hangs up on its release still means it.
	return batch.NewCall(context.WithoutCancel(ctx), name, r, batch.Urgent)
}

// mayBeCandidate reports whether a release was refused because its secret was no term's.
func mayBeCandidate(r *rules.Release, err error) bool {
	refusal := rules.RefusalOf(err)
	return refusal != nil && refusal.Reason == rules.Unknown && r.Epoch == 0
}

// withdraw takes the secret's candidate out of the queue, in the time that the release's first try has left.
func (s *Service) withdraw(first *batch.Call, r *rules.Release) (st rules.Status, err error) {
	ctx, cancel := context.WithDeadline(s.scope.Context, first.Deadline())
	defer cancel()
	withdrawn, withdrawErr := writeOutsideRounds(ctx, s, func(ctx context.Context) (bool, error) {
		return s.store.Withdraw(ctx, r.Name, rules.ProofOf(r.Secret))
	})
	s.waiters.Changed(r.Name)
	// The candidate may have been granted the lease since the first try.
	switch st, err = s.submit(ctx, r.Name, r, batch.Urgent); {
	case rules.RefusalOf(err) == nil:
	case withdrawErr != nil:
		return rules.Status{}, withdrawErr
	case withdrawn:
		return st, nil
	}
	return st, err
}

// Check succeeds while the term with that epoch lasts unrevoked.
func (s *Service) Check(ctx context.Context, name string, epoch int64) (rules.Status, error) {
	return s.submit(ctx, name, rules.Check{Epoch: epoch}, batch.Ordinary)
}

// CheckHolder succeeds while that holder leads, unrevoked.
func (s *Service) CheckHolder(ctx context.Context, name, holder string) (rules.Status, error) {
	return s.submit(ctx, name, rules.Check{Holder: holder}, batch.Ordinary)
}

// Get returns a lease with its queue, and its slots that are in use.
func (s *Service) Get(ctx context.Context, name string) (rules.Status, error) {
	return s.submit(ctx, name, rules.Get{WithQueue: true}, batch.Ordinary)
}
