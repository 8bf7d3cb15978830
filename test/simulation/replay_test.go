package simulation

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// replays is set by scripts/simulate, whose runtime leaves nothing to chance.
var replays = os.Getenv("LEASESVC_TEST_REPLAYS") != ""

func needsReplay(t *testing.T) {
	t.Helper()
	if !replays {
		t.Skip("scripts/simulate runs this")
	}
}

// Each seed is played here, after the others, and again alone in a new process.
func TestEverySeedReplaysItsTraceExactly(t *testing.T) {
	needsReplay(t)
	var previous string
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		r := simulate(t, seed)
		r.fail(t, seed)
		trace := r.String()
		if trace == previous {
			t.Errorf("seeds %d and %d give one trace", seed-1, seed)
		}
		previous = trace

		out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=Guarantees", fmt.Sprint("-seed=", seed)).CombinedOutput()
		alone := string(out)
		for line := range strings.Lines(trace) {
			var same bool
			if alone, same = strings.CutPrefix(alone, line); !same {
				other, _, _ := strings.Cut(alone, "\n")
				t.Errorf("seed %d does not replay (error: %v)\namong others: %salone:        %s", seed, err, line, other)
				break
			}
		}
	}
}
