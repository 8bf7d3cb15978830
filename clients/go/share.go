package leasesvc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxSlots is the server's limit, and so also bounds the members.
	maxSlots = 256
	// maxSlotsName is the server's limit on a name that has slots.
	maxSlotsName  = 191
	membersSuffix = ":members"
)

// Share divides the slots of a name, 1 to 256 of them, among all who call it. It
// calls work for each slot that this member gets, on a goroutine of its own;
// [Term.Slot] says which. Shares differ by one at most, and no slot moves unless
// a member comes or goes.
//
// Work should go on until its context ends, which is also how a slot is handed to
// another member. The slot is released only when work has returned. If work
// returns sooner, the slot is taken again after a pause, here or elsewhere.
//
// Like [Client.Campaign], it waits through outages, and gives faults, losses and
// the errors of work to [Options.OnError]. It returns when ctx ends or the server
// refuses in a way that waiting cannot mend, and not before all work has returned.
func (c *Client) Share(ctx context.Context, name string, slots int, options Options, work func(context.Context, *Term) error) error {
	if err := checkShare(name, slots, &options); err != nil {
		return err
	}
	options.Slots = slots
	options.OnError = oneAtATime(options.orLog(ctx, name))
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	m := &member{client: c, ctx: ctx, fail: stop, name: name, options: options, work: naming(work), rests: map[int]time.Duration{}}
	m.running.Go(func() { stop(m.register(ctx)) })
	for pause := shareLookEvery; sleep(ctx, pause) == nil; {
		if advice, err := m.ask(ctx); err == nil {
			m.follow(advice)
			pause = time.Duration(advice.AskAgainMillis) * time.Millisecond
		} else if ctx.Err() == nil {
			options.report(err)
		}
	}
	m.running.Wait()
	if cause := context.Cause(ctx); errors.As(cause, new(refusal)) {
		return errors.Unwrap(cause)
	}
	return whyEnded(ctx)
}

// refusal is the cause with which Share stops itself.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func checkShare(name string, slots int, o *Options) error {
	if err := checkName(name); err != nil {
		return err
	}
	var err error
	switch longest := maxSlotsName - len(membersSuffix); {
	case len(name) > longest:
		err = invalid("name", fmt.Sprintf("must be at most %d bytes for Share", longest))
	case slots < 1 || slots > maxSlots:
		err = invalid("slots", fmt.Sprintf("must be from 1 to %d", maxSlots))
	case o.Slots != 0 && o.Slots != slots:
		err = invalid("slots", "differs between the argument and the options")
	case o.hasTick() || o.Once || o.Preempt || o.Secret != "":
		err = invalid("slots", "cannot be shared with a tick, Once, Preempt or a Secret")
	default:
		err = o.check()
	}
	return subject{name, o.Holder}.label(err)
}

func oneAtATime(report func(error)) func(error) {
	var mu sync.Mutex
	return func(err error) {
		mu.Lock()
		defer mu.Unlock()
		report(err)
	}
}

// member is one call of Share. It holds a slot of NAME:members, and the server tells it what its share is.
type member struct {
	client  *Client
	ctx     context.Context
	fail    context.CancelCauseFunc
	name    string
	options Options
	work    func(context.Context, *Term) error
	running sync.WaitGroup
	// membership is the latest term of a slot of NAME:members.
	membership atomic.Pointer[Term]

	mu      sync.Mutex
	workers []*worker
	rests   map[int]time.Duration // the last, by slot
}

// register keeps this member on the list until ctx ends or the server refuses.
// A dead member drops off it before its slots expire, so that the others are in
// the queue by then for just as many as they should have.
func (m *member) register(ctx context.Context) error {
	o := &m.options
	ttl := max((o.ttl() * 2 / 3).Truncate(time.Millisecond), shortestTTL)
	options := Options{Holder: o.Holder, TTL: ttl, Slots: maxSlots, RetryFor: o.RetryFor, OnError: o.OnError}
	for {
		err := m.client.Campaign(ctx, m.name+membersSuffix, options, func(ctx context.Context, term *Term) error {
			m.membership.Store(term)
			<-ctx.Done()
			return nil
		})
		// Once we have been a member, a badly set proxy may be only one of many.
		if !isMisrouted(err) || m.membership.Load() == nil {
			return refusal{err}
		}
		o.report(err)
		if err := sleep(ctx, longestBackoff); err != nil {
			return err
		}
	}
}

// advice is the server's answer to a member.
type advice struct {
	Share          int   `json:"share"`
	GiveUp         []int `json:"give_up"`
	Adopt          int   `json:"adopt"`
	AskAgainMillis int64 `json:"ask_again_in_ms"`
}

// ask advises a member that is not on the list to keep what it has.
func (m *member) ask(ctx context.Context) (got advice, err error) {
	own := m.membership.Load()
	if own == nil || own.Err() != nil {
		return advice{AskAgainMillis: shareLookEvery.Milliseconds()}, nil
	}
	var holding []string
	idle := 0
	m.mu.Lock()
	for _, w := range m.workers {
		if w.isHolding() {
			holding = append(holding, strconv.Itoa(w.term.Slot()))
		} else if w.state == working || w.state == resting {
			idle++
		}
	}
	m.mu.Unlock()
	f := fields{{"member", strconv.Itoa(own.Slot())}}.
		number("slots", int64(m.options.Slots)).
		text("holding", strings.Join(holding, ",")).
		number("resting", int64(idle))
	accept := into(&got, func(a *advice) bool { return a.AskAgainMillis > 0 })
	err = m.client.retrier().callOn(ctx, m.name, post(leasePath(m.name)+"/share", f, accept))
	return got, err
}

func (m *member) follow(a advice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	missing := a.Share
	for _, w := range m.workers {
		if w.isHolding() && slices.Contains(a.GiveUp, w.term.Slot()) {
			w.dismiss()
		}
		if w.state != leaving {
			missing--
		}
	}
	for _, w := range slices.Backward(m.workers) {
		if missing < 0 && w.state == waiting {
			w.dismiss()
			missing++
		}
	}
	for range missing {
		m.hire(Forever)
	}
	for range a.Adopt {
		m.hire(0)
	}
}
