package lease_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

func askSlot(who string, slots int, wait time.Duration) rules.Acquire {
	a := ask("pool", who, wait)
	a.Slots = slots
	return a
}

func TestG4OneSecretOnTwoServersAtOnceGetsOneSlot(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		_, err := two.Acquire(t.Context(), askSlot("other", 3, 0))
		expect(t, err, "ok")
		thaw := one.freeze()
		first := one.stand(t.Context(), askSlot("a", 3, 0)) // it has chosen slot 1
		expect(t, two.give("pool:slot-0", "other"), "ok")
		second, err := two.Acquire(t.Context(), askSlot("a", 3, 0))
		expect(t, err, "ok")
		thaw()
		same(t, "the slots granted", (<-first).Status.Name+" "+second.Name, "pool:slot-0 pool:slot-0")
	})
}

func TestSlotsGoToTheirCandidatesInOrderAcrossServers(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		var results []<-chan lease.Result
		for i := range 8 {
			results = append(results, []server{one, two}[i%2].stand(t.Context(), askSlot(fmt.Sprint(i), 2, time.Minute)))
		}
		same(t, "the queue", two.line("pool"), "[2 3 4 5 6 7]")
		expect(t, one.give("pool", "3"), "ok") // it gives up its place
		for _, i := range []int{0, 1, 2, 4, 5, 6, 7} {
			from, got := time.Now(), <-results[i]
			expect(t, got.Err, "ok")
			same(t, "granted within a poll", time.Since(from) <= 100*time.Millisecond, true)
			synctest.Wait()
			if st, _ := one.Get(t.Context(), "pool"); len(st.Slots) > 2 || st.Epoch != 0 {
				t.Fatalf("%d slots are in use, and the name has epoch %d", len(st.Slots), st.Epoch)
			}
			expect(t, one.give(got.Status.Name, fmt.Sprint(i)), "ok")
		}
		expect(t, (<-results[3]).Err, lease.ErrUnplaced.Error())
	})
}

func TestAHandOverWakesItsSuccessorAndSurvivesItsDeath(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		one.take("job", "a")
		b, c, d := one.stand(t.Context(), ask("job", "b", time.Minute)), two.stand(t.Context(), ask("job", "c", time.Minute)),
			two.stand(t.Context(), ask("job", "d", time.Minute))
		_, err := one.Revoke(t.Context(), rules.Revoke{Name: "job", Epoch: 1, To: "c"})
		expect(t, err, "ok")
		expect(t, one.give("job", "a"), "ok")
		outsider := ask("job", "outsider", 0)
		outsider.Priority = 9
		_, err = one.Acquire(t.Context(), outsider)
		expect(t, err, "held")
		same(t, "the successor's epoch", (<-c).Status.Epoch, 2)

		_, err = one.Revoke(t.Context(), rules.Revoke{Name: "job", Epoch: 2, To: "d", Force: true})
		expect(t, err, "ok")
		two.down.Store(true)
		from := time.Now()
		same(t, "the next epoch", (<-b).Status.Epoch, 3)
		same(t, "waited under 3 s", time.Since(from) < 3*time.Second, true)
		expect(t, (<-d).Err, lease.ErrUnavailable.Error())
	})
}

func TestASlotThatWasTakenByItsOwnNameIsPassedOver(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		for i := range 3 {
			one.take(fmt.Sprint("pool:slot-", i), fmt.Sprint("by hand ", i))
		}
		st, err := two.Acquire(t.Context(), askSlot("a", 256, 0))
		expect(t, err, "ok")
		same(t, "the slot granted", st.Name, "pool:slot-3")
		_, err = two.Acquire(t.Context(), askSlot("b", 3, 0))
		expect(t, err, "held")
	})
}

func TestG13APauseCoversASlotThatIsAskedForByItsOwnName(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		one.take("pool:slot-0", "a")
		expect(t, one.give("pool:slot-0", "a"), "ok") // this server remembers the row
		_, err := two.Pause(t.Context(), rules.Pause{Name: "pool", For: 10 * time.Second})
		expect(t, err, "ok")
		_, err = one.Acquire(t.Context(), ask("pool:slot-0", "b", 0))
		expect(t, err, "held")
		from := time.Now()
		_, err = one.Acquire(t.Context(), ask("pool:slot-0", "b", time.Minute))
		expect(t, err, "ok")
		same(t, "waited for the pause", time.Since(from).Round(time.Second), 10*time.Second)
	})
}

// Each of these is decided on rows that another server changes before the swap.
func TestASlowServersGrantRestsOnNothingThatHasChanged(t *testing.T) {
	whole, anySlot, namedSlot := ask("pool", "whole", 0), askSlot("any", 3, 0), ask("pool:slot-1", "named", 0)
	acquire := func(a rules.Acquire) func(server) error {
		return func(s server) error { _, err := s.Acquire(s.t.Context(), a); return err }
	}
	pause := func(s server) error { _, err := s.Pause(s.t.Context(), rules.Pause{Name: "pool"}); return err }
	for name, race := range map[string]struct {
		slow      rules.Acquire
		meanwhile func(server) error
	}{
		"G1: the name after any slot":     {whole, acquire(anySlot)},
		"G1: the name after a named slot": {whole, acquire(namedSlot)},
		"G1: any slot after the name":     {anySlot, acquire(whole)},
		"G1: a named slot after the name": {namedSlot, acquire(whole)},
		"G13: any slot after a pause":     {anySlot, pause},
		"G13: a named slot after a pause": {namedSlot, pause},
	} {
		t.Run(name, func(t *testing.T) {
			twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
				thaw := one.freeze()
				slow := one.stand(t.Context(), race.slow)
				expect(t, race.meanwhile(two), "ok")
				thaw()
				expect(t, (<-slow).Err, "held")
			})
		})
	}
}

func TestG1ASlotsLastRenewalCannotLandAfterTheNameIsGranted(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		one.take("pool:slot-0", "shared")
		time.Sleep(rules.DefaultTTL)
		two.take("pool", "exclusive")
		snap, err := one.Store.Read(t.Context(), []string{"pool:slot-0"})
		expect(t, err, "ok")
		same(t, "the holder in the slot's row", snap.Rows[0].Record.Holder, "")
	})
}

func TestG10SharedAndExclusiveCallersAreServedInOrderOfArrival(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, two server) {
		type caller struct {
			who    string
			result <-chan lease.Result
		}
		// The callers of a wave hold together, and the waves follow one another.
		waves, arrived := [][]int{{3, 3}, {0}, {0}, {3, 3, 3}, {0}, {3}}, 0
		callers := make([][]caller, len(waves))
		for i, wave := range waves {
			for _, slots := range wave {
				arrived++
				who := fmt.Sprint(arrived)
				callers[i] = append(callers[i], caller{who, []server{one, two}[arrived%2].stand(t.Context(), askSlot(who, slots, time.Minute))})
			}
		}
		for _, wave := range callers {
			time.Sleep(time.Second)
			st, _ := one.Get(t.Context(), "pool")
			arrived -= len(wave)
			same(t, "candidates left", len(st.Queue), arrived)
			for _, c := range wave {
				same(t, "grants to "+c.who, len(c.result), 1)
			}
			for _, c := range wave {
				expect(t, one.give((<-c.result).Status.Name, c.who), "ok")
			}
		}
	})
}
