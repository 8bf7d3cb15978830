package keys

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowStore holds one key, and answers as of the moment at which it is asked.
type slowStore struct {
	Store
	key     Key
	takes   time.Duration
	revoked atomic.Bool
	loads   atomic.Int32
}

func (s *slowStore) Keys(ctx context.Context) ([]Key, error) {
	s.loads.Add(1)
	key := s.key
	if s.revoked.Load() {
		key.RevokedAt = time.Now()
	}
	select {
	case <-time.After(s.takes):
		return []Key{key}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// withRing gives a test a way to ask whether the store's key works.
func withRing(t *testing.T, takes time.Duration, test func(t *testing.T, store *slowStore, works func() bool)) {
	synctest.Test(t, func(t *testing.T) {
		key, token, err := New("k", Read, nil)
		if err != nil {
			t.Fatal(err)
		}
		store := &slowStore{key: key, takes: takes}
		ring := NewRing(store, slog.New(slog.DiscardHandler))
		defer ring.Close()
		test(t, store, func() bool {
			set, err := ring.Current(t.Context())
			if err != nil {
				t.Error(err)
			}
			return err == nil && set.Find(token) != nil
		})
	})
}

func TestABusyServerNeverWaitsForTheKeysAndAnIdleOneNeverAsks(t *testing.T) {
	withRing(t, 500*time.Millisecond, func(t *testing.T, store *slowStore, works func() bool) {
		works()
		for range 600 {
			if asked := time.Now(); !works() || time.Since(asked) > 0 {
				t.Fatalf("a request waited %v, or its key was refused", time.Since(asked))
			}
			time.Sleep(100 * time.Millisecond)
		}
		busy := store.loads.Load()
		time.Sleep(time.Hour)
		if idle := store.loads.Load() - busy; busy > 31 || idle > 0 {
			t.Errorf("%d loads in a busy minute, and %d in an idle hour", busy, idle)
		}
	})
}

func TestARevokedKeyFailsForEveryRequestThatComesFiveSecondsLater(t *testing.T) {
	for _, takes := range []time.Duration{0, time.Second, 3 * time.Second, 10 * time.Second} {
		for _, gap := range []time.Duration{100 * time.Millisecond, 1900 * time.Millisecond, 5 * time.Second} {
			withRing(t, takes, func(t *testing.T, store *slowStore, works func() bool) {
				go works()
				synctest.Wait()
				store.revoked.Store(true)
				for since := time.Duration(0); since < 8*time.Second; since += gap {
					go func() {
						if works() && since >= 5*time.Second {
							t.Errorf("loads take %v, requests are %v apart: the key works after %v", takes, gap, since)
						}
					}()
					time.Sleep(gap)
				}
				time.Sleep(time.Minute)
			})
		}
	}
}

func TestRequestsShareTheLoadThatWaitsForAWakingDatabase(t *testing.T) {
	withRing(t, 15*time.Second, func(t *testing.T, store *slowStore, works func() bool) {
		go works()
		time.Sleep(time.Second)
		if !works() || store.loads.Load() != 1 {
			t.Errorf("the key was refused, or %d loads were made", store.loads.Load())
		}
	})
}
