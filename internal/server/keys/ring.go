package keys

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesvc/leasesvc/lease"
)

const (
	// refreshAfter is the age at which a request has the keys read again, without
	// waiting for them. So a busy server never waits, and an idle one asks nothing.
	refreshAfter = 2 * time.Second
	// trustFor bounds how long a revoked key goes on working.
	trustFor = 4500 * time.Millisecond
	// loadGap bounds the load that wrong keys put on the database.
	loadGap = 250 * time.Millisecond
	// loadTimeout is only a backstop, since the store gives up on a dead database.
	loadTimeout = lease.AnswerLimit
	logGap      = 10 * time.Second
)

// Set is the keys as they were at one moment.
type Set struct {
	byHash   map[[sha256.Size]byte]*Key
	everMade bool
	loadedAt time.Time
}

// ownProcess is the set for a request that FromOwnProcess has marked.
var ownProcess = &Set{everMade: true}

type ownProcessKey struct{}

// FromOwnProcess marks the context of a request that never left this process.
// Any token then stands for [Anyone]: a program that can open the database has
// every right already.
func FromOwnProcess(ctx context.Context) context.Context {
	return context.WithValue(ctx, ownProcessKey{}, true)
}

// Find returns the unrevoked key for a token, or nil.
func (s *Set) Find(token string) *Key {
	if s == ownProcess {
		return Anyone
	}
	return s.byHash[sha256.Sum256([]byte(token))]
}

// EverMade reports whether any key exists or has existed.
func (s *Set) EverMade() bool { return s.everMade }

// age asks the wall clock too, since a frozen machine may stop the other.
func age(since time.Time) time.Duration {
	now := time.Now()
	return max(now.Sub(since), now.Round(0).Sub(since))
}

// Ring is a server's copy of the keys. Only requests make it read them.
type Ring struct {
	store Store
	log   *slog.Logger
	set   atomic.Pointer[Set]

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	sent     *load // in progress
	next     *load // not yet sent, so it will see every key made until now
	sentAt   time.Time
	loggedAt time.Time
}

// load is one query, which any number of requests may wait for.
type load struct {
	done chan struct{}
	set  *Set
	err  error
}

// NewRing returns a ring that loads the keys when it is first asked.
func NewRing(store Store, log *slog.Logger) *Ring {
	r := &Ring{store: store, log: log}
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// Close ends any query in progress. Later ones fail.
func (r *Ring) Close() {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.running.Wait()
}

// Current returns a set that is recent enough to trust.
func (r *Ring) Current(ctx context.Context) (*Set, error) {
	if ctx.Value(ownProcessKey{}) != nil {
		return ownProcess, nil
	}
	if s := r.set.Load(); s != nil {
		if old := age(s.loadedAt); old < trustFor {
			if old > refreshAfter {
				r.refresh()
			}
			return s, nil
		}
	}
	r.mu.Lock()
	l := r.sent
	if l == nil || age(r.sentAt) >= trustFor {
		l = r.schedule()
	}
	r.mu.Unlock()
	return l.wait(ctx)
}

// Last returns the latest set, however old, or nil.
func (r *Ring) Last() *Set { return r.set.Load() }

// Reload returns the keys as of some moment after the call. Concurrent callers
// share one query.
func (r *Ring) Reload(ctx context.Context) (*Set, error) {
	r.mu.Lock()
	l := r.schedule()
	r.mu.Unlock()
	return l.wait(ctx)
}

func (r *Ring) refresh() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sent == nil && age(r.sentAt) >= loadGap {
		r.schedule()
	}
}

// schedule returns the next load. It needs the mutex.
func (r *Ring) schedule() *load {
	if r.next != nil {
		return r.next
	}
	l := &load{done: make(chan struct{}), err: r.life.Err()}
	if l.err != nil {
		close(l.done)
		return l
	}
	r.next = l
	previous, pause := r.sent, time.Until(r.sentAt.Add(loadGap))
	r.running.Go(func() {
		defer close(l.done)
		// The time spent behind the previous load counts, since requests wait for both.
		ctx, cancel := context.WithTimeout(r.life, loadTimeout)
		defer cancel()
		time.Sleep(pause)
		if previous != nil {
			<-previous.done
		}
		r.run(ctx, l)
	})
	return l
}

func (r *Ring) run(ctx context.Context, l *load) {
	sentAt := time.Now()
	r.mu.Lock()
	r.sent, r.next, r.sentAt = l, nil, sentAt
	r.mu.Unlock()

	if l.set, l.err = r.read(ctx, sentAt); l.err == nil {
		r.set.Store(l.set)
	}

	r.mu.Lock()
	r.sent = nil
	worthLogging := l.err != nil && r.life.Err() == nil && time.Since(r.loggedAt) > logGap
	if worthLogging {
		r.loggedAt = time.Now()
	}
	r.mu.Unlock()
	if worthLogging {
		r.log.Error("cannot read the keys from the database", "error", l.err)
	}
}

func (r *Ring) read(ctx context.Context, sentAt time.Time) (set *Set, err error) {
	// Nobody else can recover on this goroutine, and the process may be a user's.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	all, err := r.store.Keys(ctx)
	if err != nil {
		return nil, err
	}
	set = &Set{byHash: map[[sha256.Size]byte]*Key{}, everMade: len(all) > 0, loadedAt: sentAt}
	for i, k := range all {
		if k.RevokedAt.IsZero() {
			set.byHash[k.Hash] = &all[i]
		}
	}
	return set, nil
}

func (l *load) wait(ctx context.Context) (*Set, error) {
	select {
	case <-l.done:
		return l.set, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
