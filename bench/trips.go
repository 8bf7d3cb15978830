package main

import (
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

// trips sends requests round robin to three servers whose database is far away.
// The delay dwarfs all other work, so a request's time counts its trips.
func trips(flags *flag.FlagSet) func(*rig) {
	delay := timeFlag(flags, "delay", 20*time.Millisecond, "the delay each way between servers and database")
	samples := countFlag(flags, "samples", 100, "requests of each kind")

	return func(r *rig) {
		database, err := url.Parse(r.database())
		must(err)
		proxy := testproxy.New(asTest{}, database.Host)
		database.Host = proxy.Addr()
		var servers [3]server
		for i := range servers {
			servers[i] = r.serve(r.binary(), database.String())
			servers[i].cycle("warm")
		}
		proxy.SetDelay(*delay)

		table(fmt.Sprintf("Trips to a database %v away", 2**delay), "Request", "p50", "Mean trips", "Most", "Target", "Result")
		measure := func(name string, target float64, prepare, request func(i int)) {
			var times []time.Duration
			var counts []float64
			sum := 0.0
			for i := range *samples {
				prepare(i)
				began := time.Now()
				request(i)
				times = append(times, time.Since(began))
				counts = append(counts, float64(times[i]/(2**delay)))
				sum += counts[i]
			}
			row(name, millis(percentile(times, 50)), fmt.Sprintf("%.2f", sum/float64(*samples)), fmt.Sprint(slices.Max(counts)),
				fmt.Sprint(target), verdict(median(counts) <= target))
		}
		names, secrets, nothing := numbered("far", *samples), make([]string, *samples), func(int) {}
		renew := func(through, i int) {
			call[answer](servers[through%3].leaseURL(names[i])+"/renew", proof{Secret: secrets[i]}, http.StatusOK).mustGrant()
		}
		measure("a new name", 2, nothing, func(i int) {
			secrets[i] = servers[i%3].acquire(names[i], acquireRequest{Holder: holder, TTL: forGood}).Secret
		})
		measure("renewals of one term", 1, nothing, func(i int) { renew(i, 0) })
		measure("a release, after a renewal elsewhere", 2, func(i int) { renew(i+1, i) }, func(i int) {
			servers[i%3].release(names[i], proof{Secret: secrets[i]})
		})
	}
}
