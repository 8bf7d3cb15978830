package deploy

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// wantKnownFlags has the binary read a command line, without acting on it.
func wantKnownFlags(t *testing.T, args []string) {
	t.Helper()
	t.Run("the binary knows the flags", func(t *testing.T) {
		testbin.Current(t).Run(t, 0, slices.Concat(args, []string{"--help"})...)
	})
}

// timeToStop is the longest that a command may take after TERM: what its flag allows, and what follows that.
func timeToStop(t *testing.T, args []string) time.Duration {
	t.Helper()
	flag, after := "--drain", 10*time.Second+30*time.Second // the jobs' grace, and recording their ends
	if args[0] == "serve" {
		flag, after = "--shutdown-delay", 27*time.Second
	}
	value := regexp.MustCompile(flag + `[ =](\S+)`).FindStringSubmatch(strings.Join(args, " "))
	if value == nil {
		t.Fatalf("%q has no %s", args, flag)
	}
	return must(time.ParseDuration(value[1])) + after
}
