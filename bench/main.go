// Command bench measures leasesvc against etcd and against its own targets.
//
//	go -C bench run . compare
//
// It starts every server itself, as a process of its own on loopback, with
// fsync on. Results go to stdout as Markdown, and progress to stderr. A missed
// target is a result; an unexpected reply or a lost lease fails the run.
//
// It needs Linux, for /proc, and the Postgres and PgBouncer that the tests use.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

// A command declares its flags, and returns what to run once they are parsed.
type command struct {
	name, summary string
	declare       func(*flag.FlagSet) func(*rig)
}

var commands = []command{
	{"compare", "the same work against leasesvc, etcd, a bare UPDATE and a handler that does nothing", compare},
	{"contended", "64 waiters on one lock, against etcd's mutex", contended},
	{"trips", "trips to a distant database, round robin over three servers", trips},
	{"rows", "a million lease rows against a thousand", rows},
	{"waiters", "the cost of waiting and watching requests", waiters},
	{"slots", "a long queue for many slots against one for a plain lock", slots},
	{"soak", "many leases held through the SDK for a long time", soak},
	{"retain", "a million one-use names, which must not pile up", retain},
	{"flood", "holders under a flood of acquires", flood},
	{"readers", "the memory that slow readers of large replies cost", readers},
	{"handover", "from the end of a term to the next grant, across two servers", handover},
	{"idle", "the memory of an idle server", idle},
	{"startup", "from the start of the process to its first grant", startup},
	// The benchmarks start these two as child processes.
	{"serve-nothing", "", serveNothing},
	{"serve-bare", "", serveBare},
	{"hold", "", hold},
}

func main() {
	log.SetFlags(log.Ltime)
	// The load generator shares the cores, so it spends memory to save time.
	debug.SetGCPercent(400)
	for _, c := range commands {
		if len(os.Args) > 1 && os.Args[1] == c.name {
			flags := flag.NewFlagSet(c.name, flag.ExitOnError)
			r, run := newRig(flags), c.declare(flags)
			must(flags.Parse(os.Args[2:]))
			if flags.NArg() > 0 {
				fail("unexpected argument %q", flags.Arg(0))
			}
			run(r)
			exit(0, "")
		}
	}
	fmt.Fprint(os.Stderr, "Usage: go -C bench run . COMMAND [flags]    (-h lists a command's flags)\n\n")
	for _, c := range commands {
		if c.summary != "" {
			fmt.Fprintf(os.Stderr, "  %-9s %s\n", c.name, c.summary)
		}
	}
	os.Exit(2)
}

// positive declares a flag that must be above zero.
func positive[T int | time.Duration](flags *flag.FlagSet, name string, value T, usage string, parse func(string) (T, error)) *T {
	flags.Func(name, fmt.Sprintf("%s (default %v)", usage, value), func(s string) (err error) {
		if value, err = parse(s); err == nil && value <= 0 {
			err = fmt.Errorf("%v is not above zero", value)
		}
		return err
	})
	return &value
}

func countFlag(flags *flag.FlagSet, name string, value int, usage string) *int {
	return positive(flags, name, value, usage, strconv.Atoi)
}

func timeFlag(flags *flag.FlagSet, name string, value time.Duration, usage string) *time.Duration {
	return positive(flags, name, value, usage, time.ParseDuration)
}

// split reads a comma-separated list.
func split(list string) []string {
	return strings.Fields(strings.ReplaceAll(list, ",", " "))
}
