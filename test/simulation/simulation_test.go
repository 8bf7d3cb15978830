package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/storetest"
)

// enoughSeeds exercise every kind many times over.
const enoughSeeds = 40

var (
	seeds      = flag.Uint64("seeds", enoughSeeds, "how many seeds to simulate")
	firstSeed  = flag.Uint64("first-seed", 1, "the seed to start from")
	freshSeeds = flag.Uint64("fresh", 8, "how many random seeds TestFreshSeeds simulates")
	oneSeed    = flag.Uint64("seed", 0, "play only this seed, and print its trace")
)

// String is the trace, one event to a line.
func (r report) String() string {
	var trace strings.Builder
	for _, e := range r.trace {
		fmt.Fprintln(&trace, e)
	}
	return trace.String()
}

// fail reports the violations, and returns how many there are.
func (r report) fail(t *testing.T, seed uint64) int {
	t.Helper()
	for _, v := range r.violations {
		t.Errorf("-seed %d breaks %s at %v: %s", seed, v.rule, v.at, v.what)
	}
	if len(r.violations) > 0 && !replays {
		t.Logf("Only a run of scripts/simulate is sure to come again, so this is the trace:\n%s", r)
	}
	return len(r.violations)
}

// Each run also tries what no run has tried before.
func TestFreshSeeds(t *testing.T) {
	needsReplay(t)
	for range *freshSeeds {
		seed := 1 + rand.Uint64N(1e12)
		// It is printed at once, so that it is known after a panic or a hang too.
		fmt.Println("fresh seed", seed)
		simulate(t, seed).fail(t, seed)
	}
}

// Every guarantee, the queue's order, and a leader once the faults stop.
func TestGuaranteesHoldUnderFaults(t *testing.T) {
	first, count := *firstSeed, *seeds
	if *oneSeed != 0 {
		first, count = *oneSeed, 1
	}
	totals, failures := map[kind]int{}, 0
	var slowest time.Duration
	for seed := first; seed < first+count; seed++ {
		r := simulate(t, seed)
		if *oneSeed != 0 {
			fmt.Print(r)
		}
		if failures += r.fail(t, seed); failures == 10 {
			t.FailNow()
		}
		for k, n := range r.counts {
			totals[k] += n
		}
		slowest = max(slowest, r.leaderAfter)
	}

	var table strings.Builder
	for _, k := range kinds {
		fmt.Fprintf(&table, "\n%10d  %s", totals[k], k)
		if totals[k] == 0 && count >= enoughSeeds {
			t.Errorf("never happened in %d seeds: %s", count, k)
		}
	}
	t.Logf("%d seeds; the slowest calm took %v to agree on a leader%s", count, slowest.Round(time.Millisecond), &table)
}

func TestMemoryStoreKeepsTheRulesOfAStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) lease.Store {
		return newMemoryStore(func() time.Time { return rules.FromMicros(time.Now().UnixMicro()) })
	})
}
