package leasesvc_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// settling is the time within which a join or a clean exit must have been dealt with.
const settling = 5 * time.Second

// group is the members that share "orders", and what their work has seen.
type group struct {
	*world
	slots int

	mu     sync.Mutex
	owner  map[int]*sharer
	starts int
}

type sharer struct {
	options leasesvc.Options
	slots   int
	work    func(context.Context, *leasesvc.Term) error
	fault   func(*exchange) reply

	dead   atomic.Bool
	cancel context.CancelFunc
	done   chan error
	heard  errorLog
}

type errorLog struct {
	mu     sync.Mutex
	errors []error
}

func (l *errorLog) add(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.errors = append(l.errors, err)
}

func (l *errorLog) matching(text string) []error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.errors), func(err error) bool { return !strings.Contains(err.Error(), text) })
}

func inGroup(t *testing.T, slots int, test func(g *group)) {
	inWorld(t, func(w *world) { test(&group{world: w, slots: slots, owner: map[int]*sharer{}}) })
}

func untilStopped(ctx context.Context, _ *leasesvc.Term) error {
	<-ctx.Done()
	return ctx.Err()
}

// join starts a member. Unless told otherwise, all have the same label.
func (g *group) join(s *sharer) *sharer {
	time.Sleep(130 * time.Millisecond) // so that no two members look at the same instant
	if s.work == nil {
		s.work = untilStopped
	}
	if s.slots == 0 {
		s.slots = g.slots
	}
	client, _ := g.client(func(x *exchange) reply {
		switch {
		case s.dead.Load():
			return reset(x)
		case s.fault != nil:
			return s.fault(x)
		}
		return x.pass()
	})
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel, s.done, s.options.OnError = cancel, make(chan error, 1), s.heard.add
	go func() {
		defer close(s.done)
		s.done <- client.Share(ctx, "orders", s.slots, s.options, func(ctx context.Context, term *leasesvc.Term) error {
			g.own(term.Slot(), s)
			defer g.own(term.Slot(), nil)
			return s.work(ctx, term)
		})
	}()
	g.Cleanup(func() { _ = s.leave() })
	return s
}

func (g *group) own(slot int, s *sharer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if s != nil {
		if g.starts++; g.owner[slot] != nil {
			g.Errorf("slot %d has two owners at %v", slot, g.elapsed())
		}
	}
	g.owner[slot] = s
}

func (s *sharer) leave() error {
	s.cancel()
	return <-s.done
}

// kill stops a member, which tells nobody.
func (s *sharer) kill() {
	s.dead.Store(true)
	s.cancel()
}

// after waits, and then returns the members' shares and how many works have started meanwhile.
func (g *group) after(d time.Duration, members ...*sharer) (shares []int, starts int) {
	time.Sleep(d)
	synctest.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	shares = make([]int, len(members))
	for _, s := range g.owner {
		if i := slices.Index(members, s); i >= 0 {
			shares[i]++
		}
	}
	starts, g.starts = g.starts, 0
	return shares, starts
}

func (g *group) want(d time.Duration, members []*sharer, wantStarts int, wantShares ...int) {
	g.Helper()
	if shares, starts := g.after(d, members...); !slices.Equal(shares, wantShares) || starts != wantStarts && wantStarts >= 0 {
		g.Fatalf("at %v the shares are %v after %d starts, want %v after %d", g.elapsed(), shares, starts, wantShares, wantStarts)
	}
}

// counters count up in each slot, and resume from its checkpoint.
type counters struct {
	*testing.T
	mu      sync.Mutex
	highest [32]int
	repeats int
}

func (c *counters) work(ctx context.Context, term *leasesvc.Term) error {
	n, _ := strconv.Atoi(term.Checkpoint())
	for ctx.Err() == nil {
		n++
		c.mu.Lock()
		if highest := &c.highest[term.Slot()]; n > *highest+1 {
			c.Errorf("slot %d skipped from %d to %d", term.Slot(), *highest, n)
		} else if n <= *highest {
			c.repeats++
		} else {
			*highest = n
		}
		c.mu.Unlock()
		// Most terms are told to stop between a step and its Save.
		pause(ctx, 15*time.Second)
		if err := term.Save(ctx, strconv.Itoa(n)); err != nil {
			return err
		}
	}
	return nil
}

func (c *counters) repeated() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.repeats
}

func TestShareTakes32SlotsFromOneMemberToFiveAndBackToTwo(t *testing.T) {
	inGroup(t, 32, func(g *group) {
		count := &counters{T: g.T}
		var m []*sharer
		for _, shares := range [][]int{{32}, {16, 16}, {11, 11, 10}, {8, 8, 8, 8}, {7, 7, 6, 6, 6}} {
			m = append(m, g.join(&sharer{work: count.work}))
			g.want(settling, m, shares[len(m)-1], shares...) // only the newcomer's slots move
		}
		g.want(2*settling, m, 0, 7, 7, 6, 6, 6)

		wantErr(g, m[0].leave(), context.Canceled)
		g.want(settling, m, 7, 0, 8, 8, 8, 8)
		if count.repeated() != 0 {
			g.Errorf("clean hand-overs repeated %d steps", count.repeated())
		}
		m[2].kill()
		g.want(ttl+time.Second, m, 8, 0, 11, 0, 11, 10)
		wantErr(g, m[4].leave(), context.Canceled)
		g.want(settling, m, 10, 0, 16, 0, 16, 0)
		g.want(2*settling, m, 0, 0, 16, 0, 16, 0)

		if count.repeated() != 8 {
			g.Errorf("%d steps were repeated, want the unsaved one of each of the dead member's 8 slots", count.repeated())
		}
		for i, s := range m {
			if heard := s.heard.matching(""); i != 2 && len(heard) > 0 {
				g.Errorf("member %d reported %v", i, heard)
			}
		}
		for slot := range 32 {
			for _, term := range must(g.direct.History(g.Context(), fmt.Sprint("orders:slot-", slot), 0)) {
				if term.Outcome != "released" && term.Outcome != "expired" {
					g.Errorf("slot %d has a term that ended as %s", slot, term.Outcome)
				}
			}
		}
	})
}

func TestMembersThatStartTogetherMoveNothingAndThoseWithNoSlotAreListed(t *testing.T) {
	inGroup(t, 3, func(g *group) {
		var m []*sharer
		for i := range 5 {
			m = append(m, g.join(&sharer{options: leasesvc.Options{Holder: fmt.Sprint("host-", i)}}))
			time.Sleep(170 * time.Millisecond)
		}
		g.want(settling, m, 3, 1, 1, 1, 0, 0)
		if listed := g.get("orders:members").Slots; len(listed) != 5 || listed[4].Holder != "host-4" {
			g.Errorf("the members are %+v", listed)
		}
		wantErr(g, m[1].leave(), context.Canceled)
		// The newcomer fills the gap in the list, but is still the youngest.
		m = append(m, g.join(&sharer{}))
		g.want(settling, m, 1, 1, 0, 1, 1, 0, 0)
	})
}

func TestNoSlotIsTakenWhileMembersAreStillArriving(t *testing.T) {
	inGroup(t, 6, func(g *group) {
		var m []*sharer
		for range 3 {
			m = append(m, g.join(&sharer{}))
			time.Sleep(670 * time.Millisecond)
		}
		g.want(settling, m, 6, 2, 2, 2)
	})
}

func TestASlotMovesOnlyWhenItsWorkHasReturned(t *testing.T) {
	inGroup(t, 2, func(g *group) {
		const short = 6 * time.Second
		slow := g.join(&sharer{options: leasesvc.Options{TTL: short}, work: func(ctx context.Context, _ *leasesvc.Term) error {
			<-ctx.Done()
			time.Sleep(2 * short)
			return nil
		}})
		g.want(settling, []*sharer{slow}, 2, 2)
		m := []*sharer{slow, g.join(&sharer{})}
		g.want(2*short, m, 0, 2, 0)
		g.want(settling, m, 1, 1, 1)
		if heard := slow.heard.matching("has not returned"); len(heard) != 1 {
			g.Errorf("heard %v", slow.heard.matching(""))
		}
	})
}

func TestAMemberThatCannotAskIsGivenNothingAndItsShareIsAdopted(t *testing.T) {
	inGroup(t, 9, func(g *group) {
		var mended atomic.Bool
		stuck := &sharer{fault: when(func(x *exchange) bool { return x.URL.Path == "/leases/orders/acquire" && !mended.Load() }, reset)}
		m := []*sharer{g.join(stuck), g.join(&sharer{options: leasesvc.Options{Priority: 1}}), g.join(&sharer{})}
		if shares, starts := g.after(10*time.Second, m...); starts != 9 || shares[1]+shares[2] != 9 || min(shares[1], shares[2]) != 4 {
			g.Fatalf("the shares are %v after %d starts", shares, starts)
		}
		if _, starts := g.after(ttl); starts != 0 {
			g.Fatalf("%d slots moved at rest", starts)
		}
		mended.Store(true)
		g.want(settling, m, 3, 3, 3, 3)
	})
}

func TestSlotsThatWereShedForAMemberThatDiedAreTakenBack(t *testing.T) {
	inGroup(t, 4, func(g *group) {
		var newcomer atomic.Pointer[sharer]
		m := []*sharer{g.join(&sharer{work: func(ctx context.Context, _ *leasesvc.Term) error {
			<-ctx.Done()
			newcomer.Load().kill()
			time.Sleep(time.Second)
			return nil
		}})}
		g.want(settling, m, 4, 4)
		newcomer.Store(g.join(&sharer{}))
		g.want(12*time.Second, m, 2, 4) // long before the dead member is off the list
		g.want(ttl, m, 0, 4)
	})
}

func TestSlotsLeaveAMemberWhoseWorkKeepsFailing(t *testing.T) {
	inGroup(t, 4, func(g *group) {
		broken := errors.New("no disk")
		m := []*sharer{g.join(&sharer{}), g.join(&sharer{work: func(context.Context, *leasesvc.Term) error { return broken }})}
		g.after(time.Minute)
		served := 0
		for range 60 {
			if shares, _ := g.after(time.Second, m...); shares[0] == 4 {
				served++
			}
		}
		if heard := m[1].heard.matching("orders:slot-"); served < 30 || len(heard) == 0 || len(heard) > 50 || !errors.Is(heard[0], broken) {
			g.Errorf("all slots were served for %d s of 60, with %d errors: %v", served, len(heard), heard)
		}
	})
}

func TestOneSlotThatAlwaysFailsKeepsNoOtherFromRunning(t *testing.T) {
	inGroup(t, 6, func(g *group) {
		var others, tries atomic.Int64
		work := func(ctx context.Context, term *leasesvc.Term) error {
			if term.Slot() == 0 {
				tries.Add(1)
				return nil
			}
			others.Add(1)
			return untilStopped(ctx, term)
		}
		m := []*sharer{g.join(&sharer{work: work}), g.join(&sharer{work: work}), g.join(&sharer{work: work}), g.join(&sharer{work: work})}
		g.after(2 * settling)
		wantErr(g, m[3].leave(), context.Canceled)
		g.after(ttl)
		settled, tried := others.Load(), tries.Load()
		served := 0
		for range 30 {
			if shares, _ := g.after(time.Second, m...); shares[0]+shares[1]+shares[2] >= 5 {
				served++
			}
		}
		// A member that was left short may still be given a healthy slot.
		if moved, tried := others.Load()-settled, tries.Load()-tried; served < 15 || moved > 3 || tried < 2 || tried > 25 {
			g.Errorf("the healthy slots were served for %d s of 30, %d moved, and slot 0 was tried %d times", served, moved, tried)
		}
		if len(m[0].heard.matching("returned before"))+len(m[1].heard.matching("returned before"))+len(m[2].heard.matching("returned before")) == 0 {
			g.Error("nobody reported it")
		}
	})
}

func TestWorkThatOutlivesItsTermIsNotStartedTwiceInOneMember(t *testing.T) {
	inGroup(t, 2, func(g *group) {
		stuck, unstick := context.WithCancel(g.Context())
		defer unstick()
		m := []*sharer{g.join(&sharer{work: func(ctx context.Context, term *leasesvc.Term) error {
			if <-ctx.Done(); term.Slot() == 0 {
				<-stuck.Done()
			}
			return nil
		}})}
		g.want(settling, m, 2, 2)
		m[0].dead.Store(true)
		g.want(ttl, m, 0, 1)
		m[0].dead.Store(false)
		g.want(ttl, m, 1, 2) // slot 1 runs again
		unstick()
		g.want(ttl, m, 1, 2)
		if len(m[0].heard.matching("earlier term")) == 0 {
			g.Error("it was not reported")
		}
	})
}

func TestMembersMayDisagreeOnTheNumberOfSlots(t *testing.T) {
	inGroup(t, 4, func(g *group) {
		m := []*sharer{g.join(&sharer{})}
		g.want(settling, m, 4, 4)
		m = append(m, g.join(&sharer{slots: 8}))
		if shares, _ := g.after(3*settling, m...); shares[0]+shares[1] != 8 {
			g.Fatalf("the shares are %v", shares)
		}
		m = append(m, g.join(&sharer{slots: 2}))
		shares, _ := g.after(3*settling, m...)
		g.want(2*settling, m, 0, shares...)
		if shares[0]+shares[1]+shares[2] != 8 {
			g.Errorf("the shares are %v", shares)
		}
	})
}

func TestMembersYieldToAWriterAndComeBack(t *testing.T) {
	inGroup(t, 4, func(g *group) {
		m := []*sharer{g.join(&sharer{}), g.join(&sharer{})}
		g.want(settling, m, 4, 2, 2)
		writer := must(g.direct.Acquire(g.Context(), "orders", leasesvc.Options{Wait: settling}))
		g.want(2*settling, m, 0, 0, 0)
		g.release(writer)
		g.want(settling, m, 4, 2, 2)
	})
}

func TestNoSlotIsGivenUpDuringAPause(t *testing.T) {
	inGroup(t, 4, func(g *group) {
		m := []*sharer{g.join(&sharer{})}
		g.want(settling, m, 4, 4)
		must(g.direct.Pause(g.Context(), "orders", leasesvc.PauseOptions{}))
		m = append(m, g.join(&sharer{}))
		g.want(2*settling, m, 0, 4, 0)
		must(g.direct.Resume(g.Context(), "orders"))
		g.want(2*settling, m, 2, 2, 2)
	})
}

func TestAShortOutageMovesNothingAndALongOneIsOutlasted(t *testing.T) {
	inGroup(t, 4, func(g *group) {
		short, long := g.during(10*time.Second, 20*time.Second), g.during(time.Minute, 2*time.Minute)
		down := when(func(x *exchange) bool { return short(x) || long(x) }, reset)
		m := []*sharer{g.join(&sharer{fault: down}), g.join(&sharer{fault: down})}
		g.want(time.Minute-time.Second, m, 4, 2, 2)
		g.want(time.Minute, m, 0, 0, 0)
		g.want(2*settling, m, -1, 2, 2)
	})
}

func TestShareOutlastsABadlySetProxyOnceItHasBegun(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(w.during(settling, 4*settling), decodeSlashes))
		var heard errorLog
		time.AfterFunc(settling, func() {
			must(w.direct.Revoke(w.Context(), "team/orders:members:slot-0", 1, leasesvc.RevokeOptions{Force: true}))
		})
		ctx, cancel := context.WithTimeout(w.Context(), 8*settling+2*ttl)
		defer cancel()
		err := client.Share(ctx, "team/orders", 2, leasesvc.Options{TTL: 3 * time.Second, OnError: heard.add}, lasting(time.Hour))
		wantErr(w, err, context.DeadlineExceeded)
		if len(heard.matching("A proxy")) == 0 || w.get("team/orders:members:slot-0").Epoch != 2 {
			w.Errorf("it has not joined again, after %v", heard.matching(""))
		}
	})
}

func TestShareEndsOnInputThatCannotWork(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, c := range []struct {
			name    string
			slots   int
			options leasesvc.Options
			field   string
		}{
			{"", 2, leasesvc.Options{}, "name"},
			{strings.Repeat("n", 184), 2, leasesvc.Options{}, "name"},
			{"orders", 0, leasesvc.Options{}, "slots"},
			{"orders", 257, leasesvc.Options{}, "slots"},
			{"orders", 2, leasesvc.Options{Slots: 3}, "slots"},
			{"orders", 2, leasesvc.Options{Once: true}, "slots"},
			{"orders", 2, leasesvc.Options{Schedule: "@daily"}, "slots"},
			{"orders", 2, leasesvc.Options{TTL: time.Millisecond}, "ttl"},
			{"orders", 2, leasesvc.Options{Holder: "a\x00"}, "holder"},
		} {
			err := w.direct.Share(w.Context(), c.name, c.slots, c.options, w.never)
			if wantErr(w, err, leasesvc.ErrInvalid); errorOf(err).Field != c.field {
				w.Errorf("%+v: %v", c, err)
			}
		}
		if left := must(w.direct.List(w.Context(), leasesvc.ListOptions{State: leasesvc.StateHeld})).Leases; len(left) > 0 {
			w.Errorf("still held: %+v", left)
		}
	})
}

func TestShareTakesTheLongestName(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithTimeout(w.Context(), settling)
		defer cancel()
		var started atomic.Int64
		err := w.direct.Share(ctx, strings.Repeat("n", 183), 11, leasesvc.Options{}, func(ctx context.Context, term *leasesvc.Term) error {
			started.Add(1)
			return untilStopped(ctx, term)
		})
		if wantErr(w, err, context.DeadlineExceeded); started.Load() != 11 {
			w.Errorf("%d slots were started", started.Load())
		}
	})
}

func errorOf(err error) *leasesvc.Error {
	found, _ := errors.AsType[*leasesvc.Error](err)
	return found
}
