package lease_test

import (
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/leasesvc/leasesvc/internal/server/store/postgres"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// BenchmarkSharedCommits has 64 clients acquire and release on Postgres, with
// no HTTP between. One operation is one such cycle.
func BenchmarkSharedCommits(b *testing.B) {
	db, err := postgres.Open(b.Context(), testdb.URL(b), postgres.Options{Migrate: true})
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	var rounds, cycles atomic.Int64
	service := lease.NewService(db, lease.Config{OnRound: func(int, int) { rounds.Add(1) }})
	defer service.Close()

	b.ReportAllocs()
	b.ResetTimer()
	var clients sync.WaitGroup
	for i := range 64 {
		clients.Go(func() {
			for name := fmt.Sprint("lease-", i); cycles.Add(1) <= int64(b.N); {
				secret := rand.Text()
				_, err := service.Acquire(b.Context(), rules.Acquire{Name: name, Holder: "client", Secret: secret})
				if err == nil {
					_, err = service.Release(b.Context(), rules.Release{Name: name, Secret: secret})
				}
				if err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	clients.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "cycles/s")
	b.ReportMetric(float64(2*b.N)/float64(rounds.Load()), "requests/commit")
}
