package leasesvc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

var (
	errShed          = fmt.Errorf("the slot is wanted by another member: %w", context.Canceled)
	errReturnedEarly = errors.New("the work returned before it was told to stop")
	errStillRunning  = errors.New("the work of an earlier term of this slot has not returned")
)

// A worker asks for one slot, and runs its work.
type worker struct {
	state  workerState
	cancel context.CancelCauseFunc
	term   *Term // set while its work runs
}

type workerState int

const (
	waiting workerState = iota
	working
	// resting follows work that returned by itself. It counts towards the share, so
	// that the member does not ask again at once.
	resting
	// leaving is a worker that has been told to go, and counts no longer.
	leaving
)

func (w *worker) isHolding() bool { return w.state == working && w.term != nil && w.term.Err() == nil }

func (w *worker) dismiss() {
	w.state = leaving
	w.cancel(errShed)
}

// hire needs the mutex. A worker that ends is replaced only on the next advice, so that a refusal makes no busy loop.
func (m *member) hire(wait time.Duration) {
	ctx, cancel := context.WithCancelCause(m.ctx)
	w := &worker{cancel: cancel}
	m.workers = append(m.workers, w)
	m.running.Go(func() {
		defer cancel(nil)
		m.run(ctx, w, wait)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.workers = slices.DeleteFunc(m.workers, func(other *worker) bool { return other == w })
	})
}

// run is a worker's whole life.
func (m *member) run(ctx context.Context, w *worker, wait time.Duration) {
	options := m.options
	options.Wait = wait
	term, err := m.client.begin(ctx, m.name, options)
	switch {
	case err == nil:
	case ctx.Err() != nil, errors.Is(err, ErrHeld):
		return
	case errors.Is(err, ErrInvalid), errors.Is(err, ErrDenied):
		m.fail(refusal{err})
		return
	default:
		options.report(err)
		return
	}

	term.campaign = true
	began := time.Now()
	var workErr error
	lost, err := term.run(ctx, func(ctx context.Context, term *Term) error {
		workErr = m.runWork(ctx, w, term)
		// The lowest free slot is granted first. If work that fails at once were to
		// free its slot at once, that would stand in the way of all the others.
		if left := shortestRest - time.Since(began); left > 0 {
			_ = sleep(ctx, left)
		}
		return workErr
	})
	switch {
	case lost:
		options.report(err)
	case ctx.Err() == nil:
		options.report(cmp.Or(err, term.subject().label(errReturnedEarly)))
		_ = sleep(ctx, m.rest(w, term.Slot(), time.Since(began)))
	case errors.Is(err, ErrUnreleased), refusesCheckpoint(err), workErr != nil && !obeyed(ctx, workErr):
		options.report(err)
	}
}

func (m *member) runWork(ctx context.Context, w *worker, term *Term) error {
	if !m.begin(w, term) {
		term.SetResult(Result{Unstarted: true})
		return term.subject().label(errStillRunning)
	}
	returned, markReturned := context.WithCancel(context.Background())
	defer markReturned()
	m.running.Go(func() {
		<-ctx.Done()
		if sleep(returned, term.ttl) == nil {
			m.options.report(term.subject().label(fmt.Errorf("the work was told to stop %v ago, and has not returned", term.ttl)))
		}
	})
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		w.term = nil
	}()
	return m.work(ctx, term)
}

// begin refuses a slot whose work still runs here, under a term that was lost.
func (m *member) begin(w *worker, term *Term) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w.state == waiting {
		w.state = working
	}
	if slices.ContainsFunc(m.workers, func(other *worker) bool { return other.term != nil && other.term.Slot() == term.Slot() }) {
		return false
	}
	w.term = term
	return true
}

// rest returns a length that doubles while a slot's work keeps ending early.
func (m *member) rest(w *worker, slot int, lasted time.Duration) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	w.state = resting
	if lasted >= longestRest {
		delete(m.rests, slot)
	}
	m.rests[slot] = min(max(2*m.rests[slot], shortestRest), longestRest)
	return m.rests[slot]
}
