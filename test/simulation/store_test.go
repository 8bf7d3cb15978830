package simulation

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// memoryStore is a lease.Store whose calls are instant and never fail.
type memoryStore struct {
	noOutputs
	clock func() time.Time

	mu          sync.Mutex
	historyLost bool // it is so after a restart too
	wentBack    bool // there is a sign of that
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
	name     string
	position int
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
// A copy of the files leaves no sign but the restart.
func (s *memoryStore) restore(backup tables, noticeable bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables, s.historyLost, s.wentBack = backup.clone(), true, s.wentBack || noticeable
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
	return s.read(s.clock(), names), nil
}

func (s *memoryStore) read(clock time.Time, names []string) rules.Snapshot {
	snap := rules.Snapshot{Clock: clock, Era: s.era, HistoryLost: s.historyLost, Rows: make([]rules.Row, len(names))}
	for i, name := range names {
		snap.Rows[i] = rules.Row{Record: s.record(name), Head: s.queue(name).Head(snap.Clock)}
	}
	return snap
}

func (s *memoryStore) Recover(_ context.Context, grace time.Duration, ifLost bool) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	done := s.wentBack || !ifLost
	if done {
		s.era = s.era.Recovered(s.clock(), grace, !ifLost)
	} else if s.historyLost {
		s.era = s.era.Restarted(s.clock())
	}
	s.historyLost, s.wentBack = false, false
	return done, nil
}

func (s *memoryStore) Scan(_ context.Context, scan lease.Scan) (lease.Page, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	page, looked := lease.Page{Clock: s.clock(), Era: s.era}, 0
	for _, name := range slices.Sorted(maps.Keys(s.rows)) {
		r := s.record(name)
		attention := r.AttentionAt()
		if name < scan.From || name >= scan.To || scan.Subset&lease.Scheduled != 0 && r.Schedule == "" ||
			scan.Subset&lease.Lasting != 0 && (r.Schedule != "" || r.OneUse()) ||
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

func (s *memoryStore) Histories(_ context.Context, names []string, limit int) (histories [][]rules.Ended, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		var terms []rules.Ended
		for key, term := range s.history {
			if key.name == name {
				terms = append(terms, term)
			}
		}
		slices.SortFunc(terms, func(a, b rules.Ended) int { return cmp.Compare(b.Epoch, a.Epoch) })
		histories = append(histories, terms[:min(len(terms), limit)])
	}
	return histories, nil
}

func (s *memoryStore) CountOneUse(_ context.Context, from, to string, limit int) (count int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, at := range s.pruneAt {
		if name >= from && name < to && !at.IsZero() && rules.FamilyOf(name) == name {
			count++
		}
	}
	return min(count, limit), nil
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

// noOutputs is the part of a store that no simulated caller uses.
type noOutputs struct{}

func (noOutputs) SaveOutputs(context.Context, []lease.OutputWrite) error {
	return errors.ErrUnsupported
}

func (noOutputs) OutputEpochs(context.Context, []string) ([][]int64, error) {
	return nil, errors.ErrUnsupported
}

func (noOutputs) Output(context.Context, string, int64) (lease.Output, error) {
	return lease.Output{}, errors.ErrUnsupported
}

func latest(times ...time.Time) time.Time   { return slices.MaxFunc(times, time.Time.Compare) }
func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
