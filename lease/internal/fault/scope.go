package fault

import (
	"context"
	"errors"
	"sync"
)

// Scope is the life of a service's background work.
type Scope struct {
	// Context bounds store calls, which no caller may cancel: a cancelled
	// statement may have committed, and takes others' writes with it.
	Context context.Context
	Log     *Log

	cancel  context.CancelFunc
	mu      sync.RWMutex // keeps Go from overlapping the start of Close
	running sync.WaitGroup
}

// NewScope returns a scope that reports to the log.
func NewScope(log *Log) *Scope {
	s := &Scope{Log: log}
	s.Context, s.cancel = context.WithCancel(context.Background())
	return s
}

// Go runs f in the background, and logs a panic. Close waits for f, unless it has begun.
func (s *Scope) Go(f func()) {
	contained := func() {
		if err := Contain(func() error { f(); return nil }); err != nil {
			s.Log.Report(err)
		}
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.Context.Err() != nil {
		go contained()
	} else {
		s.running.Go(contained)
	}
}

// Call is Try within AnswerLimit.
func (s *Scope) Call(f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(s.Context, AnswerLimit)
	defer cancel()
	return s.Try(func() error { return f(ctx) })
}

// Try runs store calls. It logs their error, and returns only its kind.
func (s *Scope) Try(f func() error) error {
	err := Contain(f)
	if err == nil {
		return nil
	}
	s.Log.Report(err)
	for _, kind := range []error{ErrRolledBack, ErrRejected} {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return ErrUnavailable
}

// Close ends the context, and waits for the background work.
func (s *Scope) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.running.Wait()
}
