package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/internal/testkit/storetest"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// enoughSeeds exercise every kind many times over.
const enoughSeeds = 40

// maxReplays bounds the search for one of a seed's variants: see the package
// comment.
const maxReplays = 500

var (
	seeds      = flag.Uint64("seeds", enoughSeeds, "how many seeds to simulate")
	firstSeed  = flag.Uint64("first-seed", 1, "the seed to start from")
	freshSeeds = flag.Uint64("fresh", 8, "how many random seeds TestFreshSeeds simulates")
	oneSeed    = flag.Uint64("seed", 0, "replay this seed until it fails, and log its trace")
)

// lines is the trace, with the events of one instant in a fixed order.
func (r report) lines() []string {
	lines := make([]string, len(r.trace))
	for i, e := range r.trace {
		lines[i] = e.String()
	}
	slices.Sort(lines)
	return lines
}

// fail reports the violations, and returns how many there are.
func (r report) fail(t *testing.T, seed uint64) int {
	t.Helper()
	for _, v := range r.violations {
		t.Errorf("-seed %d breaks %s at %v: %s", seed, v.rule, v.at, v.what)
	}
	return len(r.violations)
}

// Each run also tries what no run has tried before.
func TestFreshSeeds(t *testing.T) {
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
			for tries := 1; tries < maxReplays && len(r.violations) == 0; tries++ {
				r = simulate(t, seed)
			}
			t.Log("\n" + strings.Join(r.lines(), "\n"))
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
