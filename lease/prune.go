package lease

import (
	"context"
	"sync"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/batch"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	pruneBatch = 256
	// Requests start a search this often. It is repeated while more leases will
	// fall due within that time, and then stops, so that an idle database can sleep.
	pruneEvery = 30 * time.Second
	prunePause = time.Second
)

// pruning is when this server last looked for leases to prune.
type pruning struct {
	mu      sync.Mutex
	running bool
	nextAt  time.Time
}

// pruneInBackground starts pruning if it is time to, or a lease will be due soon.
func (s *Service) pruneInBackground(dueSoon bool) {
	p := &s.pruning
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.cfg.NoBackground || p.running || !dueSoon && time.Now().Before(p.nextAt) {
		return
	}
	p.running = true
	s.scope.Go(func() {
		ctx := s.scope.Context
		for soon, err := s.prune(ctx); soon && err == nil; soon, err = s.prune(ctx) {
			select {
			case <-time.After(prunePause):
			case <-ctx.Done():
			}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.running, p.nextAt = false, time.Now().Add(pruneEvery)
	})
}

// Prune deletes the rows of leases whose retain has run out, for a few seconds
// at most. A server that has time between requests does that by itself.
func (s *Service) Prune(ctx context.Context) error {
	_, err := s.prune(ctx)
	return err
}

// prune reports whether there will be more to do soon.
func (s *Service) prune(ctx context.Context) (soon bool, err error) {
	for stopAt := time.Now().Add(5 * time.Second); time.Now().Before(stopAt); {
		names, err := writeOutsideRounds(ctx, s, func(ctx context.Context) (names []string, err error) {
			names, soon, err = s.store.Prunable(ctx, pruneBatch, pruneEvery)
			return names, err
		})
		calls := make([]*batch.Call, len(names))
		for i, name := range names {
			calls[i] = batch.NewCall(ctx, name, rules.Prune{}, batch.Ordinary)
			calls[i].Impatient = true
		}
		s.batcher.Submit(calls...)
		anyWritten := false
		for _, c := range calls {
			_, err := c.Await()
			anyWritten = anyWritten || err == nil
		}
		if err != nil || len(names) < pruneBatch {
			return soon, err
		}
		if !anyWritten {
			return false, nil // the same names would only come again
		}
	}
	return true, nil
}
