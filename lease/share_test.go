package lease_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// join adds a member of "pool", and then lets the time pass.
func (s server) join(who string, then time.Duration) {
	s.t.Helper()
	a := askSlot(who, rules.MaxSlots, 0)
	a.Name = rules.MembersOf("pool")
	_, err := s.Acquire(s.t.Context(), a)
	expect(s.t, err, "ok")
	time.Sleep(then)
}

// hold takes the lowest n free slots of "pool".
func (s server) hold(n int) {
	s.t.Helper()
	for i := range n {
		_, err := s.Acquire(s.t.Context(), askSlot(fmt.Sprint("work-", i), rules.MaxSlots, 0))
		expect(s.t, err, "ok")
	}
}

// advise is for the member that joined first.
func (s server) advise(slots int, holding ...int) rules.Advice {
	s.t.Helper()
	advice, err := s.Share(s.t.Context(), "pool", rules.Member{Slots: slots, Holding: holding})
	expect(s.t, err, "ok")
	return advice
}

func TestMembersThatKeepJoiningLeaveNoSlotIdleForLong(t *testing.T) {
	for _, gap := range []time.Duration{500 * time.Millisecond, 2 * time.Second} {
		t.Run(gap.String(), func(t *testing.T) {
			twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
				one.join("healthy", time.Second)
				one.hold(1)
				adopts := func(after time.Duration) bool {
					for end := time.Now().Add(after); time.Now().Before(end); {
						who := "crashing-" + time.Now().String()
						one.join(who, gap)
						if time.Now().Before(end) {
							expect(t, one.give(rules.MembersOf("pool"), who), "ok")
						}
					}
					return one.advise(2, 0).Adopt > 0
				}
				same(t, "adopts while a newcomer may take the slot", adopts(4*time.Second), false)
				same(t, "adopts in the end", adopts(10*time.Second), true)
			})
		})
	}
}

func TestAJoinDoesNotKeepAWriterWaiting(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.join("a", time.Second)
		one.hold(2)
		writer := one.stand(t.Context(), ask("pool", "writer", time.Second))
		one.join("b", 0)
		same(t, "given up", fmt.Sprint(one.advise(2, 0, 1).GiveUp), "[0 1]")
		<-writer
	})
}

func TestACandidateThatCannotUseAFreeSlotDoesNotKeepItIdle(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.join("knows of 8", time.Second)
		one.join("knows of 2", 0)
		one.hold(4)
		narrow := one.stand(t.Context(), askSlot("narrow", 2, 10*time.Second))
		time.Sleep(5 * time.Second)
		same(t, "adopted", one.advise(8, 0, 1, 2, 3).Adopt, 4)
		<-narrow
	})
}

func TestNoSlotIsGivenUpDuringAGrace(t *testing.T) {
	for who, slots := range map[string]int{"member": 2, "writer": 0} {
		t.Run(who, func(t *testing.T) {
			twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
				one.join("a", time.Second)
				one.hold(2)
				one.join("b", time.Second)
				if _, err := one.Recover(t.Context(), time.Second, false); err != nil {
					t.Fatal(err)
				}
				waiting := one.stand(t.Context(), askSlot(who, slots, 10*time.Second))
				same(t, "given up in the era's grace", len(one.advise(2, 0, 1).GiveUp), 0)
				time.Sleep(2 * time.Second)
				same(t, "given up in the name's grace", len(one.advise(2, 0, 1).GiveUp), 0)
				_, err := one.EndGrace(t.Context(), "pool", "")
				expect(t, err, "ok")
				same(t, "any given up afterwards", len(one.advise(2, 0, 1).GiveUp) > 0, true)
				<-waiting
			})
		})
	}
}

func TestAPausedSlotIsNotTheOneThatIsGivenUp(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.join("a", time.Second)
		one.hold(2)
		_, err := one.Pause(t.Context(), rules.Pause{Name: "pool:slot-1"})
		expect(t, err, "ok")
		one.join("b", time.Second)
		waiting := one.stand(t.Context(), askSlot("b", 2, time.Second))
		same(t, "given up", fmt.Sprint(one.advise(2, 0, 1).GiveUp), "[0]")
		<-waiting
	})
}
