package simulation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// memoryStore is a lease.Store whose calls are instant and never fail.
type memoryStore struct {
	clock func() time.Time

	mu    sync.Mutex
	moved bool
	tables
	// What the open transactions have locked.
	lockedRows    map[string]bool
	lockedEntries map[int]bool
}

// tables is all that a backup holds. Records are shared, and never changed.
type tables struct {
	era       rules.Era
	rows      map[string]*rules.Record
	history   map[historyKey]rules.Ended
	pruneAt   map[string]time.Time
	servers   map[string]presence
	entries   []entry
	lastPlace int64
	lastEntry int
}

type historyKey struct {
	name  string
	index int
}

func newMemoryStore(clock func() time.Time) *memoryStore {
	return &memoryStore{clock: clock, lockedRows: map[string]bool{}, lockedEntries: map[int]bool{}, tables: tables{
		rows: map[string]*rules.Record{}, history: map[historyKey]rules.Ended{}, servers: map[string]presence{},
		pruneAt: map[string]time.Time{},
	}}
}

func (t tables) clone() tables {
	t.rows, t.history, t.servers, t.entries = maps.Clone(t.rows), maps.Clone(t.history), maps.Clone(t.servers), slices.Clone(t.entries)
	t.pruneAt = maps.Clone(t.pruneAt)
	return t
}

func (s *memoryStore) backup() tables {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clone()
}

// restore loses all that was written since the backup. No open transaction may commit.
func (s *memoryStore) restore(backup tables) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables, s.moved = backup.clone(), true
	clear(s.lockedRows)
	clear(s.lockedEntries)
}

func (s *memoryStore) record(name string) *rules.Record {
	if r := s.rows[name]; r != nil {
		return new(*r)
	}
	return &rules.Record{Name: name}
}

func (s *memoryStore) Read(_ context.Context, names []string) (rules.Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	snap := rules.Snapshot{Clock: s.clock(), Era: s.era, Moved: s.moved, Rows: make([]rules.Row, len(names))}
	for i, name := range names {
		snap.Rows[i] = rules.Row{Record: s.record(name), Head: s.queue(name).Head(snap.Clock)}
	}
	return snap, nil
}

func (s *memoryStore) Recover(_ context.Context, grace time.Duration, ifMoved bool) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ifMoved && !s.moved {
		return false, nil
	}
	s.era, s.moved = s.era.Recovered(s.clock(), grace), false
	return true, nil
}

func (s *memoryStore) Scan(_ context.Context, scan lease.Scan) (lease.Page, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	page, looked := lease.Page{Clock: s.clock(), Era: s.era}, 0
	for _, name := range slices.Sorted(maps.Keys(s.rows)) {
		r := s.record(name)
		attention := r.AttentionAt()
		if name < scan.From || name >= scan.To || scan.Subset&lease.Scheduled != 0 && r.Schedule == "" ||
			scan.Subset&lease.Watched != 0 && !r.Mark().Watched ||
			scan.Subset&lease.Troubled != 0 && (attention.IsZero() || attention.After(page.Clock)) {
			continue
		}
		live := r.Holder != "" && r.ExpiresAt.After(page.Clock)
		if !r.Hidden && (scan.Live == nil || *scan.Live == live) {
			page.Records = append(page.Records, r)
		}
		if looked++; looked == lease.ScanLimit {
			page.Stopped = name
		}
		if len(page.Records) == scan.Limit || page.Stopped != "" {
			break
		}
	}
	return page, nil
}

func (s *memoryStore) History(_ context.Context, name string, limit int) (terms []rules.Ended, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, term := range s.history {
		if key.name == name {
			terms = append(terms, term)
		}
	}
	slices.SortFunc(terms, func(a, b rules.Ended) int { return cmp.Compare(b.Epoch, a.Epoch) })
	return terms[:min(len(terms), limit)], nil
}

func (s *memoryStore) Prunable(_ context.Context, limit int, within time.Duration) (names []string, soon bool, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock()
	for _, name := range slices.Sorted(maps.Keys(s.pruneAt)) {
		switch at := s.pruneAt[name]; {
		case at.IsZero():
		case at.After(now):
			soon = soon || at.Sub(now) <= within
		case len(names) < limit:
			names = append(names, name)
		}
	}
	return names, soon, nil
}

// Listen misses every hint, as it may. A connection passes some on.
func (*memoryStore) Listen(ctx context.Context, _ func(string)) { <-ctx.Done() }

func latest(times ...time.Time) time.Time   { return slices.MaxFunc(times, time.Time.Compare) }
func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
