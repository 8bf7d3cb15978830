package main

import (
	"flag"
	"math/rand/v2"
	"net/http"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func handover(flags *flag.FlagSet) func(*rig) {
	releases := countFlag(flags, "releases", 100, "hand-overs by release, for each kind of connection")
	expiries := countFlag(flags, "expiries", 30, "hand-overs by expiry, likewise; each takes a second")

	return func(r *rig) {
		paths := []struct {
			name, databaseURL string
			limit             time.Duration
		}{
			{"direct", r.database(), 10 * time.Millisecond},
			{"through PgBouncer", testdb.PgBouncer(asTest{}, r.database()), 150 * time.Millisecond},
		}
		binary := r.binary()
		timesTable("From the end of a term on one server to the grant on another")
		for _, path := range paths {
			a, b := r.serve(binary, path.databaseURL), r.serve(binary, path.databaseURL)
			var afterReleases, afterExpiries []time.Duration
			for _, name := range numbered("released", *releases) {
				afterReleases = append(afterReleases, afterRelease(a, b, name))
			}
			timesRow("release, "+path.name, afterReleases, 50, path.limit)
			for _, name := range numbered("expired", *expiries) {
				afterExpiries = append(afterExpiries, afterExpiry(a, b, name))
			}
			timesRow("expiry, "+path.name, afterExpiries, 99, 50*time.Millisecond)
			a.stop()
			b.stop()
		}
	}
}

// afterRelease counts from the sending of the release, so its commit is included.
func afterRelease(a, b server, name string) time.Duration {
	secret := a.holdAll([]string{name})[0].Secret
	granted := make(chan time.Time)
	go func() { granted <- b.succeed(name) }()
	await("the candidate to queue", func() bool {
		return len(call[leasesvc.Lease](a.leaseURL(name), nil, http.StatusOK).Candidates) > 0
	})
	pause()
	sent := time.Now()
	a.release(name, proof{Secret: secret})
	return (<-granted).Sub(sent)
}

// afterExpiry can compare the database's clock with its own, as they share a machine.
func afterExpiry(a, b server, name string) time.Duration {
	term := call[leasesvc.Lease](a.leaseURL(name)+"/acquire", acquireRequest{Holder: holder, TTL: "1s"}, http.StatusOK)
	pause()
	return b.succeed(name).Sub(term.ExpiresAt)
}

// succeed queues for the lease, and returns when its grant arrived.
func (s server) succeed(name string) time.Time {
	s.acquire(name, acquireRequest{Holder: "successor", Wait: longestWait})
	return time.Now()
}

// pause keeps the samples out of step with any polling in the server.
func pause() { time.Sleep(rand.N(300 * time.Millisecond)) }
