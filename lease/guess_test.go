package lease_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// slowClock is a database whose clock falls behind every guess, as while it is
// being slewed. It reads back, as Postgres does.
type slowClock struct {
	lease.Store
	justRead atomic.Bool
}

func (s *slowClock) Read(ctx context.Context, names []string) (rules.Snapshot, error) {
	s.justRead.Store(true)
	return s.Store.Read(ctx, names)
}

func (s *slowClock) Swap(ctx context.Context, swap rules.Swap) (rules.Landing, error) {
	if !s.justRead.Swap(false) {
		swap.DecidedAt = swap.DecidedAt.Add(time.Millisecond)
	}
	landing, err := s.Store.Swap(ctx, swap)
	if err != nil {
		return landing, err
	}
	snap, err := s.Store.Read(ctx, swap.ReadBack)
	landing.Read = &snap
	return landing, err
}

func TestGuessesThatKeepLosingGiveWayToARead(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		service := lease.NewService(&slowClock{Store: one.Store}, lease.Config{})
		defer service.Close()
		if _, err := service.Acquire(t.Context(), rules.Acquire{Name: "a", Holder: "h", Secret: "s"}); err != nil {
			t.Fatal(err)
		}
		for i := range 3 {
			if _, err := service.Renew(t.Context(), rules.Renew{Name: "a", Secret: "s"}); err != nil {
				t.Fatalf("renewal %d: %v", i, err)
			}
		}
	})
}

// lastWrite remembers the last write that was sent.
type lastWrite struct {
	lease.Store
	write rules.Write
}

func (s *lastWrite) Swap(ctx context.Context, swap rules.Swap) (rules.Landing, error) {
	s.write = swap.Writes[0]
	return s.Store.Swap(ctx, swap)
}

// A later version may expire sooner, if the clock has been set back. The answer
// would then promise more than is stored.
func TestARenewalThatRepeatsARememberedExpiryNeedsItsOwnVersion(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		store := &lastWrite{Store: one.Store}
		one.Service = lease.NewService(store, lease.Config{})
		defer one.Close()
		one.take("a", "h")
		for _, s := range []server{two, one, one} {
			expect(t, s.keep("a", "h"), "ok")
		}
		if !store.write.AnyVersion {
			t.Error("a plain renewal needs its own version, though rows have been stale")
		}
		for range 2 {
			_, err := one.Renew(t.Context(), rules.Renew{Name: "a", Secret: "h", TTL: time.Second})
			expect(t, err, "ok")
		}
		if store.write.AnyVersion {
			t.Error("a renewal that keeps the remembered expiry may land on any version")
		}
	})
}
