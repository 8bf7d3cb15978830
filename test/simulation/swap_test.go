package simulation

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

func (s *memoryStore) Swap(_ context.Context, swap rules.Swap) (rules.Landing, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	landing, tx := s.beginSwap(s.clock(), swap)
	return landing, s.commit(tx)
}

// transaction is changes that hold their locks, and that nobody sees yet.
type transaction struct {
	clock     time.Time
	writes    []*rules.Write
	versions  []int64 // that the writes leave
	entries   []int   // the ids of those that it takes out of their queues
	withdraws bool    // they are kept, and marked
}

// beginSwap decides which writes land. As in Postgres, one that meets a lock loses.
func (s *memoryStore) beginSwap(clock time.Time, swap rules.Swap) (rules.Landing, transaction) {
	open := openSwap{s, transaction{clock: clock}}
	if s.moved {
		swap.Floor = -1
	}
	landing := swap.Apply(&open, clock, s.era)
	return landing, open.transaction
}

// openSwap is the rules.Tables of one transaction.
type openSwap struct {
	*memoryStore
	transaction transaction
}

func (o *openSwap) Record(name string) *rules.Record { return o.record(name) }
func (o *openSwap) Queue(name string) rules.Queue    { return o.queue(name) }

func (o *openSwap) Put(w *rules.Write, row *rules.Record) bool {
	var claimed []int
	if w.Claim != nil {
		claimed = o.entriesOf(w.Queue(), w.Claim.Proof)
	}
	if o.lockedRows[row.Name] || o.anyLocked(claimed) {
		return false
	}
	tx := &o.transaction
	tx.writes, tx.entries, tx.versions = append(tx.writes, w), append(tx.entries, claimed...), append(tx.versions, row.Version)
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
	for i, w := range tx.writes {
		if err := s.write(w, tx.versions[i], tx.clock); err != nil {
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

func (s *memoryStore) write(w *rules.Write, version int64, clock time.Time) error {
	in := *w.Record
	w.Stamp(&in, clock)
	// As in Postgres, the state passes through its codec, and a write that is
	// marked ExpiryOnly does not store it.
	state := &in
	if w.ExpiryOnly {
		state = s.record(in.Name)
	}
	r := &rules.Record{
		Name: in.Name, Version: version, Epoch: in.Epoch, Hidden: in.Hidden, Holder: in.Holder,
		AcquiredAt: in.AcquiredAt, ExpiresAt: in.ExpiresAt, WrittenAt: in.WrittenAt,
	}
	if err := r.ReadState(state.AppendState(nil)); err != nil {
		return err
	}
	s.rows[r.Name] = r
	if w.Remark {
		s.pruneAt[r.Name] = r.Mark().PruneAt
	}
	if w.Delete {
		delete(s.rows, r.Name)
		delete(s.pruneAt, r.Name)
		s.era.Pruned = max(s.era.Pruned, w.Pruned())
	}
	if w.DropHistory {
		maps.DeleteFunc(s.history, func(k historyKey, _ rules.Ended) bool { return k.name == r.Name })
	}
	for _, ended := range w.History {
		s.history[historyKey{r.Name, ended.Index}] = *ended.Term
	}
	return nil
}
