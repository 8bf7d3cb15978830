package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// Swap implements lease.Store.
func (s *Store) Swap(ctx context.Context, swap rules.Swap) ([]bool, error) {
	landed, last := make([]bool, len(swap.Writes)), s.lastWrite.Load()
	err := transact(ctx, s.writer, func(t *tx) {
		if era := t.era(); !t.historyLost(last, era) {
			landed = swap.Apply(t, t.clock(), era)
		}
	})
	if i := slices.Index(landed, true); err == nil && i >= 0 && !swap.Writes[i].Delete {
		s.keepWitness(swap.Writes[i].Record, swap.Era)
	}
	return landed, err
}

// Renew implements lease.Store.
func (s *Store) Renew(ctx context.Context, renewals []rules.PlainRenewal) ([]*rules.Record, error) {
	renewed, last := make([]*rules.Record, len(renewals)), s.lastWrite.Load()
	var era rules.Era
	err := transact(ctx, s.writer, func(t *tx) {
		if era = t.era(); t.historyLost(last, era) {
			return
		}
		for i, r := range renewals {
			renewed[i] = r.Apply(t, t.clock())
		}
	})
	if r := cmp.Or(renewed...); err == nil && r != nil {
		s.keepWitness(r, era)
	}
	return renewed, err
}

// Put implements rules.Tables.
func (t *tx) Put(w *rules.Write) bool {
	r := w.Record
	if m := w.Mark; m != nil && *m == (rules.Mark{}) {
		t.exec("DELETE FROM marks WHERE name = ?", r.Name)
	} else if m != nil {
		t.exec("REPLACE INTO marks (name, watched, prune_at) VALUES (?, ?, ?)", r.Name, m.Watched, rules.Micros(m.PruneAt))
	}
	if w.Delete {
		t.dropHistory(r.Name)
		return t.exec("DELETE FROM leases WHERE name = ?", r.Name)
	}
	query := `UPDATE leases SET version = ?2, epoch = ?3, hidden = ?4, holder = ?5, acquired_at = ?6, expires_at = ?7,
		written_at = ?8, state = ?9, attention_at = ?10, scheduled = ?11, one_use = ?12 WHERE name = ?1`
	if w.OldVersion == 0 {
		query = "INSERT INTO leases (" + recordColumns + ", attention_at, scheduled, one_use) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)"
	}
	t.exec(query, r.Name, r.Version, r.Epoch, r.Hidden, r.Holder, rules.Micros(r.AcquiredAt), rules.Micros(r.ExpiresAt),
		rules.Micros(r.WrittenAt), r.AppendState(nil), rules.Micros(r.AttentionAt()), r.Schedule != "", r.OneUse())
	if w.DropHistory {
		t.dropHistory(r.Name)
	}
	for _, entry := range w.History {
		t.exec("REPLACE INTO history (name, slot, epoch, term) VALUES (?, ?, ?, ?)", r.Name, entry.Position, entry.Term.Epoch, entry.Term.AppendState(nil))
	}
	if w.Claim != nil {
		t.exec("DELETE FROM candidates WHERE name = ? AND proof = ?", w.Queue(), w.Claim.Proof[:])
	}
	return true
}

func (t *tx) dropHistory(name string) {
	t.exec("DELETE FROM history WHERE name = ?", name)
	t.exec("DELETE FROM outputs WHERE name = ?", name)
}

// Prunable implements lease.Store.
func (s *Store) Prunable(ctx context.Context, limit int, within time.Duration) (names []string, soon bool, err error) {
	err = transact(ctx, s.reader, func(t *tx) {
		t.query(func(rows *sql.Rows) error {
			names = append(names, "")
			return rows.Scan(&names[len(names)-1])
		}, "SELECT name FROM marks WHERE prune_at > 0 AND prune_at <= ? ORDER BY prune_at LIMIT ?", t.now, limit)
		soon = t.integer("SELECT 1 FROM marks WHERE prune_at > 0 AND prune_at BETWEEN ? AND ? LIMIT 1", t.now, t.now+within.Microseconds()) == 1
	})
	return names, soon, err
}
