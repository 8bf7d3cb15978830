package store_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/internal/testkit/testdb"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// counted counts a server's reads and swaps.
type counted struct {
	lease.Store
	trips *atomic.Int32
}

func (c counted) Read(ctx context.Context, names []string) (rules.Snapshot, error) {
	c.trips.Add(1)
	return c.Store.Read(ctx, names)
}

func (c counted) Swap(ctx context.Context, swap rules.Swap) (rules.Landing, error) {
	c.trips.Add(1)
	return c.Store.Swap(ctx, swap)
}

// A busy machine can make a guess too old, so each case is judged by most of its tries.
func TestMostRequestsTakeOneTripToPostgresAlsoRoundRobin(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), testdb.URL(t)
	var trips atomic.Int32
	var servers [3]*lease.Service
	for i := range servers {
		servers[i] = lease.NewService(counted{open(t, url), &trips}, lease.Config{})
		defer servers[i].Close()
		must(t, servers[i].Ready(ctx))
	}
	const tries = 30
	expect := func(what string, most int32, request func(s *lease.Service, i int) error) {
		within := 0
		for i := range tries {
			trips.Store(0)
			if must(t, request(servers[i%3], i)); trips.Load() <= most {
				within++
			}
		}
		if within < tries*2/3 {
			t.Errorf("%s: only %d of %d took at most %d trips", what, within, tries, most)
		}
	}
	expect("a new name", 1, func(s *lease.Service, i int) error {
		_, err := s.Acquire(ctx, rules.Acquire{Name: fmt.Sprint(i), Holder: "h", Secret: "s", TTL: time.Hour})
		return err
	})
	expect("a renewal", 1, func(s *lease.Service, _ int) error {
		_, err := s.Renew(ctx, rules.Renew{Name: "0", Secret: "s"})
		return err
	})
	expect("a refusal", 1, func(s *lease.Service, i int) error {
		if _, err := s.Acquire(ctx, rules.Acquire{Name: fmt.Sprint((i + 1) % tries), Holder: "h", Secret: "rival"}); rules.RefusalOf(err) == nil {
			return fmt.Errorf("a rival got %w", err)
		}
		return nil
	})
	expect("a release", 2, func(s *lease.Service, i int) error {
		_, err := servers[(i+1)%3].Renew(ctx, rules.Renew{Name: fmt.Sprint(i), Secret: "s"})
		if trips.Store(0); err == nil {
			_, err = s.Release(ctx, rules.Release{Name: fmt.Sprint(i), Secret: "s"})
		}
		return err
	})
}

// Such a renewal writes a version that its server did not know.
func TestARestoreIsNoticedAfterARenewalThatLandedOnALaterVersion(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), testdb.URL(t)
	var servers [2]*lease.Service
	for i := range servers {
		servers[i] = lease.NewService(open(t, url), lease.Config{FailoverGrace: time.Minute})
		defer servers[i].Close()
	}
	acquire := func(name, secret string) error {
		_, err := servers[0].Acquire(ctx, rules.Acquire{Name: name, Holder: secret, Secret: secret, TTL: time.Minute})
		return err
	}
	renewOn := func(order ...int) {
		for _, i := range order {
			_, err := servers[i].Renew(ctx, rules.Renew{Name: "renewed", Secret: "holder"})
			must(t, err)
		}
	}
	must(t, acquire("renewed", "holder"))
	renewOn(1, 0, 1, 1)
	testdb.Exec(t, url, "CREATE TABLE leasesvc.backup AS SELECT * FROM leasesvc.leases")
	must(t, acquire("forgotten", "first"))
	renewOn(0)
	testdb.Exec(t, url, "DELETE FROM leasesvc.leases", "INSERT INTO leasesvc.leases SELECT * FROM leasesvc.backup")

	if err := acquire("forgotten", "second"); rules.RefusalOf(err) == nil || rules.RefusalOf(err).Code != rules.Recovering {
		t.Errorf("a second holder got %v, want to be told of the recovery", err)
	}
}
