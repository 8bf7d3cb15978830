package simulation

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

func (s *memoryStore) Swap(_ context.Context, swap rules.Swap) ([]bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	landed, tx := s.beginSwap(s.clock(), swap)
	return landed, s.commit(tx)
}

func (s *memoryStore) Renew(_ context.Context, renewals []rules.PlainRenewal) ([]*rules.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	renewed, tx := s.beginRenewals(s.clock(), renewals)
	return renewed, s.commit(tx)
}

func namesOf(renewals []rules.PlainRenewal) (names []string) {
	for _, r := range renewals {
		names = append(names, r.Name)
	}
	return names
}

// transaction is changes that hold their locks, and that nobody sees yet.
type transaction struct {
	writes    []*rules.Write
	entries   []int // the ids of those that it takes out of their queues
	withdraws bool  // they are kept, and marked
}

// beginSwap decides which writes land. As in Postgres, one that meets a lock loses.
func (s *memoryStore) beginSwap(clock time.Time, swap rules.Swap) ([]bool, transaction) {
	if s.historyLost {
		return make([]bool, len(swap.Writes)), transaction{}
	}
	open := openTables{memoryStore: s}
	landed := swap.Apply(&open, clock, s.era)
	return landed, open.transaction
}

func (s *memoryStore) beginRenewals(clock time.Time, renewals []rules.PlainRenewal) ([]*rules.Record, transaction) {
	open, renewed := openTables{memoryStore: s}, make([]*rules.Record, len(renewals))
	for i, r := range renewals {
		if !s.historyLost {
			renewed[i] = r.Apply(&open, clock)
		}
	}
	return renewed, open.transaction
}

// openTables is the rules.Tables of one transaction.
type openTables struct {
	*memoryStore
	transaction transaction
}

func (o *openTables) Record(name string) *rules.Record { return o.record(name) }
func (o *openTables) Queue(name string) rules.Queue    { return o.queue(name) }

func (o *openTables) Put(w *rules.Write) bool {
	var claimed []int
	if w.Claim != nil {
		claimed = o.entriesOf(w.Queue(), w.Claim.Proof)
	}
	if o.lockedRows[w.Record.Name] || o.anyLocked(claimed) {
		return false
	}
	tx := &o.transaction
	tx.writes, tx.entries = append(tx.writes, w), append(tx.entries, claimed...)
	o.setLocks(*tx, true)
	return true
}

func (s *memoryStore) setLocks(tx transaction, locked bool) {
	for _, w := range tx.writes {
		s.lockedRows[w.Record.Name] = locked
	}
	for _, id := range tx.entries {
		s.lockedEntries[id] = locked
	}
}

func (s *memoryStore) commit(tx transaction) error {
	s.setLocks(tx, false)
	for _, w := range tx.writes {
		if err := s.write(w); err != nil {
			return err
		}
	}
	for _, id := range tx.entries {
		switch i := slices.IndexFunc(s.entries, func(e entry) bool { return e.id == id }); {
		case i < 0:
		case tx.withdraws:
			s.entries[i].Withdrawn = true
		default:
			s.entries = slices.Delete(s.entries, i, i+1)
		}
	}
	return nil
}

func (s *memoryStore) write(w *rules.Write) error {
	// As in Postgres, the state passes through its codec.
	in := w.Record
	r := &rules.Record{
		Name: in.Name, Version: in.Version, Epoch: in.Epoch, Hidden: in.Hidden, Holder: in.Holder,
		AcquiredAt: in.AcquiredAt, ExpiresAt: in.ExpiresAt, WrittenAt: in.WrittenAt,
	}
	if err := r.ReadState(in.AppendState(nil)); err != nil {
		return err
	}
	s.rows[r.Name] = r
	if w.Mark != nil {
		s.pruneAt[r.Name] = w.Mark.PruneAt
	}
	if w.Delete {
		delete(s.rows, r.Name)
		delete(s.pruneAt, r.Name)
		s.era.Pruned = max(s.era.Pruned, r.Epoch, w.OldVersion)
	}
	if w.DropHistory {
		maps.DeleteFunc(s.history, func(k historyKey, _ rules.Ended) bool { return k.name == r.Name })
	}
	for _, ended := range w.History {
		s.history[historyKey{r.Name, ended.Position}] = *ended.Term
	}
	return nil
}
