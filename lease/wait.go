package lease

import (
	"context"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/batch"
	"github.com/leasesvc/leasesvc/lease/internal/fault"
	"github.com/leasesvc/leasesvc/lease/internal/waiting"
	"github.com/leasesvc/leasesvc/lease/rules"
)

type waitHookKey struct{}

// WithWaitHook returns a context whose request calls hook when it begins to
// wait, and again before each further try. An error ends the request.
func WithWaitHook(ctx context.Context, hook func() error) context.Context {
	return context.WithValue(ctx, waitHookKey{}, hook)
}

func runWaitHook(ctx context.Context) error {
	if hook, ok := ctx.Value(waitHookKey{}).(func() error); ok {
		return hook()
	}
	return nil
}

// acquireFromQueue queues a request and asks whenever it might win. It has had
// the first refusal, or with none it has not asked yet.
func (s *Service) acquireFromQueue(ctx context.Context, a rules.Acquire, first *rules.Refusal, deadline time.Time) (st rules.Status, err error) {
	full := &rules.Refusal{Code: rules.QueueFull, Detail: "1,000 candidates are already waiting for this lease. Try again later.", RetryAfter: time.Second}
	if a.Queued = true; first != nil {
		a.Tick, full.Tick, full.Lease = first.Tick, first.Tick, first.Lease
	}
	w, err := s.waiters.Add(rules.FamilyOf(a.Name), &a, "")
	if err != nil {
		return st, err
	}
	defer func() { s.waiters.Remove(w, err != nil) }()
	if err := runWaitHook(ctx); err != nil {
		return st, err
	}
	w.NoteRefusal(first)

	place := waiting.Key{Name: a.Name, Proof: rules.ProofOf(a.Secret)}
	// The last try may wait for a commit to the same lease.
	until := deadline.Add(AnswerLimit)
	joined := s.presence.Join(place, rules.Candidate{Proof: place.Proof, Holder: a.Holder, Priority: a.Priority, Preempt: a.Preempt, Slots: a.Slots}, until)
	defer func() { s.leaveQueue(w, place, a.Proposed, err) }()
	if err := joined.Wait(); err != nil {
		return st, err
	}
	if joined.Refused(place) {
		return st, full
	}
	s.waiters.Activate(w, first != nil)

	st, err = s.await(ctx, w, deadline,
		func() *batch.Call { return s.acquireCall(ctx, a, batch.Resumed) },
		func(_ rules.Status, refusal *rules.Refusal) bool { return refusal.Retryable() })
	if refusedAs(err, rules.Unplaced) {
		err = ErrUnplaced
	}
	return st, err
}

// leaveQueue follows a wait that ended with err. The place lingers only for a
// caller that could ask again with the same secret.
func (s *Service) leaveQueue(w *waiting.Waiter, place waiting.Key, proposed bool, err error) {
	if err == nil {
		s.presence.LeaveGranted(place)
		return
	}
	refusal := rules.RefusalOf(err)
	var linger time.Duration
	if proposed && (fault.Is(err) || refusal.Retryable()) {
		w.NoteRefusal(refusal)
		linger = w.Linger()
	}
	left := s.presence.Leave(place, linger)
	// A caller told "held" must not find itself still in the way.
	if refusal != nil {
		_ = left.Wait()
	}
}

// Watch is Get, but waits until the lease exists with another cursor.
func (s *Service) Watch(ctx context.Context, name, cursor string, wait time.Duration) (rules.Status, error) {
	deadline, get := time.Now().Add(wait), rules.Get{WithQueue: true}
	unchanged := func(st rules.Status, refusal *rules.Refusal) bool {
		return refusal == nil && st.Cursor() == cursor || refusal != nil && refusal.Code == rules.NotFound
	}
	st, err := s.submit(ctx, name, get, batch.Ordinary)
	if wait == 0 || fault.Is(err) || !unchanged(st, rules.RefusalOf(err)) {
		return st, err
	}
	w, err := s.waiters.Add(name, nil, cursor)
	if err != nil {
		return rules.Status{}, err
	}
	defer s.waiters.Remove(w, false)
	if err := runWaitHook(ctx); err != nil {
		return rules.Status{}, err
	}
	s.waiters.Activate(w, true)
	return s.await(ctx, w, deadline, func() *batch.Call { return batch.NewCall(ctx, name, get, batch.Resumed) }, unchanged)
}

// await makes a call each time that w is woken, while the answer says to go on
// waiting. It makes a last one at the deadline, so that the answer is never an old one.
func (s *Service) await(ctx context.Context, w *waiting.Waiter, deadline time.Time,
	newCall func() *batch.Call, goOn func(rules.Status, *rules.Refusal) bool,
) (rules.Status, error) {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	for {
		var calls []*batch.Call
		select {
		case release := <-w.Releases():
			calls = append(calls, release)
		case <-w.Woken():
		case <-timer.C:
		case <-ctx.Done():
		case <-s.draining.Done():
		}
		if err := s.mayTry(ctx); err != nil {
			s.batcher.Submit(calls...)
			return rules.Status{}, err
		}
		last, own := !time.Now().Before(deadline), newCall()
		s.batcher.Submit(append(calls, own)...)
		if st, err := own.Await(); last || fault.Is(err) || !goOn(st, rules.RefusalOf(err)) {
			return st, err
		}
	}
}

// mayTry looks at the reasons to stop waiting in a set order, since several may hold at once.
func (s *Service) mayTry(ctx context.Context) error {
	switch {
	case ctx.Err() != nil:
		return ErrUnavailable
	case s.draining.Err() != nil:
		return ErrStopping
	}
	return runWaitHook(ctx)
}
