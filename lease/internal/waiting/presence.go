package waiting

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/fault"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	heartbeat = time.Second
	// grantedDelay lets the news of a grant travel with the next change.
	grantedDelay = 20 * time.Millisecond
)

// Key names a place in a queue. Retries with one secret share it.
type Key struct {
	Name  string
	Proof rules.Proof
}

type place struct {
	candidate rules.Candidate
	until     time.Time
	arrival   int64
	requests  int
}

// Update is the changes that go to the store together.
type Update struct {
	changed []Key
	linger  map[Key]time.Duration // has every changed key
	joined  map[Key]bool
	timed   bool // a timer will send it, if nothing else does

	done    chan struct{}
	err     error
	refused map[Key]bool
}

func newUpdate() *Update {
	return &Update{linger: map[Key]time.Duration{}, joined: map[Key]bool{}, refused: map[Key]bool{}, done: make(chan struct{})}
}

// Wait returns once the update has been stored, or has failed.
func (u *Update) Wait() error {
	timer := time.NewTimer(fault.AnswerLimit)
	defer timer.Stop()
	select {
	case <-u.done:
		return u.err
	case <-timer.C:
		return fault.ErrUnavailable
	}
}

// Refused reports, after Wait, whether the key's queue was full.
func (u *Update) Refused(key Key) bool { return u.refused[key] }

// Presence mirrors one server's candidates into the stored queue. They live as
// long as the server's one heartbeat row does, however many they are.
type Presence struct {
	scope  *fault.Scope
	store  func(context.Context, rules.QueueSync) (rules.QueueSynced, error)
	server string
	signal chan struct{}

	mu       sync.Mutex
	places   map[Key]*place
	arrivals int64
	next     *Update
	syncing  bool
	beat     int64
	// unsure is set when the stored queue may differ from places: after a
	// failed call, or lost history. The next sync then states all of it.
	unsure bool
}

// NewPresence returns a presence that sends nothing until a candidate joins.
func NewPresence(scope *fault.Scope, store func(context.Context, rules.QueueSync) (rules.QueueSynced, error)) *Presence {
	return &Presence{
		scope: scope, store: store, server: rand.Text(), signal: make(chan struct{}, 1),
		places: map[Key]*place{}, next: newUpdate(),
	}
}

// Join adds a request that waits until the given time at most.
func (p *Presence) Join(key Key, c rules.Candidate, until time.Time) *Update {
	p.mu.Lock()
	defer p.mu.Unlock()
	pl := p.places[key]
	if pl == nil {
		p.arrivals++
		pl = &place{arrival: p.arrivals}
		p.places[key] = pl
	}
	if until.After(pl.until) {
		pl.until = until
	}
	pl.candidate = c
	pl.requests++
	p.next.joined[key] = true
	defer notify(p.signal)
	return p.change(key, 0)
}

// Leave ends what Join began. The place stays for the linger.
func (p *Presence) Leave(key Key, linger time.Duration) *Update {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer notify(p.signal)
	return p.leave(key, linger)
}

// LeaveGranted is Leave for a request that has won. There is no hurry, since the
// grant has removed its place, unless a copy of the request joined again since.
func (p *Presence) LeaveGranted(key Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if u := p.leave(key, 0); !u.timed {
		u.timed = true
		time.AfterFunc(grantedDelay, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.next == u {
				notify(p.signal)
			}
		})
	}
}

// Server is the name under which this server's candidates are stored.
func (p *Presence) Server() string { return p.server }

func (p *Presence) leave(key Key, linger time.Duration) *Update {
	pl := p.places[key]
	if pl.requests--; pl.requests == 0 {
		delete(p.places, key)
	}
	return p.change(key, linger)
}

func (p *Presence) change(key Key, linger time.Duration) *Update {
	u := p.next
	if _, known := u.linger[key]; !known {
		u.changed = append(u.changed, key)
	}
	u.linger[key] = linger
	if !p.syncing {
		p.syncing = true
		p.scope.Go(p.run)
	}
	return u
}

func (p *Presence) run() {
	timer := time.NewTimer(heartbeat)
	defer timer.Stop()
	for {
		select {
		case <-p.signal:
		case <-timer.C:
		case <-p.scope.Context.Done():
		}
		timer.Reset(heartbeat)
		if !p.sync() {
			return
		}
	}
}

// sync sends one update, and reports whether there is a reason to go on.
func (p *Presence) sync() bool {
	p.mu.Lock()
	u := p.next
	p.next = newUpdate()
	select {
	case <-p.signal: // it announced changes that are in u
	default:
	}
	p.beat++
	msg := p.describe(u)
	p.mu.Unlock()

	var synced rules.QueueSynced
	u.err = p.scope.Call(func(ctx context.Context) (err error) {
		synced, err = p.store(ctx, msg)
		return err
	})
	for _, i := range synced.Refused {
		u.refused[Key{msg.Joins[i].Name, msg.Joins[i].Candidate.Proof}] = true
	}
	close(u.done)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.unsure = u.err != nil || synced.NeedsResync || !msg.Reset && synced.LastBeat != msg.Beat-1
	p.syncing = len(p.places) > 0 && p.scope.Context.Err() == nil || len(p.next.changed) > 0
	return p.syncing
}

func (p *Presence) describe(u *Update) rules.QueueSync {
	msg := rules.QueueSync{Server: p.server, Beat: p.beat, Reset: p.unsure}
	var joins []Key
	for _, key := range u.changed {
		if p.places[key] != nil {
			joins = append(joins, key)
		} else {
			msg.Leaves = append(msg.Leaves, rules.Leave{Name: key.Name, Proof: key.Proof, Linger: u.linger[key]})
		}
	}
	if msg.Reset {
		joins = slices.SortedFunc(maps.Keys(p.places), func(a, b Key) int {
			return cmp.Compare(p.places[a].arrival, p.places[b].arrival)
		})
	}
	for _, key := range joins {
		pl := p.places[key]
		msg.Joins = append(msg.Joins, rules.Join{
			Name: key.Name, Candidate: pl.candidate, For: max(time.Until(pl.until), 0) + rules.Linger, Restated: !u.joined[key],
		})
	}
	return msg
}
