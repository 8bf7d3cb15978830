package simulation

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"
)

// To the server that wakes, each of its swaps looks like a slow commit.
func TestAFreezeWithSwapsInFlightDoesNotMakeADepartedCandidateLinger(t *testing.T) {
	const seed, freeze, swaps = 1, 9 * time.Second, 3
	play(t, seed, func(w *world) report {
		w.climate = climate{maxTTL: 30 * time.Second, rate: 1}
		w.locked(func() {
			for i := range w.servers {
				w.startServer(i)
			}
		})
		call := func(server int, path, form string) int {
			values, _ := url.ParseQuery(form)
			c := plainCaller{network{w, w.newProcess("curl", server)}, roll(seed, path), serverNames[server : server+1]}
			status, _ := c.call("POST", path, values)
			return status
		}
		expect := func(server int, path, form string, want int) {
			if status := call(server, path, form); status != want {
				t.Errorf("%s?%s got %d, want %d", path, form, status, want)
			}
		}
		expect(1, "lock/acquire", "holder=first&secret=0000000000000001&ttl=30s", http.StatusOK)

		w.locked(func() { w.flush = 400 * time.Millisecond })
		for i := range swaps {
			w.running.Go(func() {
				call(0, fmt.Sprint("other", i, "/acquire"), fmt.Sprint("holder=other&secret=100000000000000", i))
			})
			time.Sleep(15 * time.Millisecond)
		}
		w.locked(func() {
			for i := range swaps {
				if !w.store.lockedRows[fmt.Sprint("other", i)] {
					t.Errorf("swap %d is not in flight", i)
				}
			}
			w.flush = 0
			w.servers[0].pausedUntil, w.servers[0].troubledUntil = time.Now().Add(freeze), time.Now().Add(freeze)
		})
		time.Sleep(freeze + time.Second)

		expect(0, "lock/acquire", "holder=departed&secret=0000000000000002&wait=100ms", http.StatusConflict)
		expect(1, "lock/release", "secret=0000000000000001", http.StatusOK)
		expect(1, "lock/acquire", "holder=next&secret=0000000000000003&wait="+maxDelay.String(), http.StatusOK)
		return w.finish()
	}).fail(t, seed)
}
