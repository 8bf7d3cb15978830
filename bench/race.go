package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A contender is one way of doing a work, with what its turns have measured.
type contender struct {
	name, kind string
	server     *process
	clients    int
	// step is what each client repeats. It returns how many operations that was.
	step func(client int) int

	rates      []float64 // operations a second, by round
	latencies  []time.Duration
	operations int
	used       cpu
}

// A race runs contenders in turn, for several rounds.
type race struct {
	rounds, clients *int
	turn            *time.Duration
}

func declareRace(flags *flag.FlagSet, turn time.Duration) race {
	return race{
		rounds:  countFlag(flags, "rounds", 5, "rounds, each with a turn for every contender"),
		clients: countFlag(flags, "clients", 64, "clients, each with one call in flight"),
		turn:    timeFlag(flags, "turn", turn, "length of one turn"),
	}
}

func (p race) run(r *rig, title string, contenders []*contender) {
	for _, c := range contenders {
		c.drive(*p.turn / 3) // opens connections and fills caches
	}
	for round := range *p.rounds {
		log.Printf("%s: round %d of %d", title, round+1, *p.rounds)
		// In a fixed order, one contender would always get another's background work.
		for _, i := range rand.Perm(len(contenders)) {
			c := contenders[i]
			before := r.readCPU(os.Getpid(), c.server.pid)
			operations, latencies, elapsed := c.drive(*p.turn)
			c.used = c.used.plus(r.readCPU(os.Getpid(), c.server.pid).minus(before))
			c.rates = append(c.rates, float64(operations)/elapsed.Seconds())
			c.latencies = append(c.latencies, latencies...)
			c.operations += operations
		}
	}

	table(title, "Contender", "Per second: median (range)", "p50", "p99", "CPU µs each: load", "server", "Postgres")
	for _, c := range contenders {
		each := func(d time.Duration) string { return fmt.Sprintf("%.1f", d.Seconds()*1e6/float64(c.operations)) }
		row(c.name, spread("%.0f", c.rates), millis(percentile(c.latencies, 50)), millis(percentile(c.latencies, 99)),
			each(c.used.load), each(c.used.server), each(c.used.postgres))
	}
}

// drive starts steps for the given time. Those under way then finish, and count.
func (c *contender) drive(length time.Duration) (operations int, latencies []time.Duration, elapsed time.Duration) {
	// One timer for the turn costs less than a deadline on every call.
	defer time.AfterFunc(length+patience, func() { fail("%s stopped answering", c.name) }).Stop()
	counts, times := make([]int, c.clients), make([][]time.Duration, c.clients)
	began := time.Now()
	parallel(c.clients, c.clients, func(client int) {
		for at := time.Since(began); ; {
			counts[client] += c.step(client)
			now := time.Since(began)
			times[client] = append(times[client], now-at)
			if at = now; at >= length {
				return
			}
		}
	})
	elapsed = time.Since(began)
	for _, n := range counts {
		operations += n
	}
	return operations, slices.Concat(times...), elapsed
}

// fastest returns the contender of this kind with the best median, or nil.
func fastest(contenders []*contender, kind string) (best *contender) {
	for _, c := range contenders {
		if c.kind == kind && (best == nil || median(c.rates) > median(best.rates)) {
			best = c
		}
	}
	return best
}

// A ratio compares two contenders of one race.
type ratio struct {
	work     string
	of, base *contender
}

func printRatios(all []ratio) {
	table("Ratios", "Work", "Rate of", "Against", "Ratio: median (range)")
	for _, r := range all {
		row(r.work, r.of.name, r.base.name, spread("%.2f", ratios(r.of.rates, r.base.rates)))
	}
}

// parallel calls do for each of 0 to n-1, on so many goroutines.
func parallel(n, goroutines int, do func(i int)) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	wg.Wait()
}
