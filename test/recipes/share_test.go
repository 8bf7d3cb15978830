//go:build linux

package recipes

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// shards is the resource that the replicas consume. Each cursor is a count.
type shards struct {
	t *testing.T

	mu      sync.Mutex
	busy    [32]bool
	replica [32]int // the last to consume each, from 1
	count   [32]int
}

func (s *shards) consume(ctx context.Context, replica, shard int, cursor string) (string, error) {
	n, _ := strconv.Atoi(cursor)
	s.mu.Lock()
	if s.busy[shard] || n != s.count[shard] {
		s.t.Errorf("replica %d took shard %d at %d; it is at %d, and busy is %v", replica, shard, n, s.count[shard], s.busy[shard])
	}
	s.busy[shard], s.replica[shard], s.count[shard] = true, replica, n+1
	s.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-time.After(time.Second):
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy[shard] = false
	return strconv.Itoa(n + 1), nil
}

// awaitShares takes the shares of the replicas from 1, and logs how long they took.
func (s *shards) awaitShares(want ...int) {
	s.t.Helper()
	began := time.Now()
	await(s.t, "the shares have settled", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		shares := make([]int, len(want)+1)
		for _, replica := range s.replica {
			shares[replica]++
		}
		return slices.Equal(shares[1:], want)
	})
	s.t.Logf("%v after %v", want, time.Since(began).Round(10*time.Millisecond))
}

// The tests of the SDK hold Share to its times, on a fake clock. This one has
// real servers, one of which is killed, and Postgres.
func TestShardsFollowTheReplicasAndNeitherSkipNorRepeat(t *testing.T) {
	t.Parallel()
	database := testdb.URL(t)
	servers := []*testbin.Server{testbin.Serve(t, database), testbin.Serve(t, database)}
	s := &shards{t: t}
	start := func(replica int) (stop func()) {
		client, err := leasesvc.New(leasesvc.Config{URLs: []string{servers[replica%2].URL, servers[(replica+1)%2].URL}})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() {
			defer client.Close()
			err := spread(ctx, client, func(ctx context.Context, shard int, cursor string) (string, error) {
				return s.consume(ctx, replica, shard, cursor)
			})
			if !errors.Is(err, context.Canceled) {
				t.Errorf("replica %d: %v", replica, err)
			}
		})
		stop = func() {
			cancel()
			running.Wait()
		}
		t.Cleanup(stop)
		return stop
	}

	stopFirst := start(1)
	s.awaitShares(32)
	start(2)
	s.awaitShares(16, 16)
	start(3)
	s.awaitShares(11, 11, 10)
	servers[0].Kill()
	stopFirst()
	s.awaitShares(0, 16, 16)
}
