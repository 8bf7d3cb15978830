package sqlite

import (
	"context"
	"database/sql"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const recordColumns = "name, version, epoch, hidden, holder, acquired_at, expires_at, written_at, state"

// scanRecord returns the row with the error, if any, that concerns it alone.
func scanRecord(rows *sql.Rows) (rules.Row, error) {
	r := new(rules.Record)
	var acquired, expires, written int64
	var state sql.RawBytes
	if err := rows.Scan(&r.Name, &r.Version, &r.Epoch, &r.Hidden, &r.Holder, &acquired, &expires, &written, &state); err != nil {
		return rules.Row{}, err
	}
	r.AcquiredAt, r.ExpiresAt, r.WrittenAt = rules.FromMicros(acquired), rules.FromMicros(expires), rules.FromMicros(written)
	return rules.Row{Record: r, Err: r.ReadState(state)}, nil
}

func (t *tx) row(name string) rules.Row {
	row := rules.Row{Record: &rules.Record{Name: name}}
	t.query(func(r *sql.Rows) error {
		found, err := scanRecord(r)
		if err == nil {
			row = found
		}
		return err
	}, "SELECT "+recordColumns+" FROM leases WHERE name = ?", name)
	return row
}

func (t *tx) era() (era rules.Era) {
	var grace int64
	t.query(func(r *sql.Rows) error { return r.Scan(&era.Floor, &grace, &era.Pruned) }, "SELECT epoch_floor, grace_until, pruned FROM era")
	era.GraceUntil = rules.FromMicros(grace)
	return era
}

// Read implements lease.Store. A file cannot tell that it was restored, so the
// snapshot is never Moved.
func (s *Store) Read(ctx context.Context, names []string) (snap rules.Snapshot, err error) {
	err = transact(ctx, s.reader, func(t *tx) {
		snap.Clock, snap.Era = t.clock(), t.era()
		for _, name := range names {
			row := t.row(name)
			row.Head = t.Queue(name).Head(snap.Clock)
			snap.Rows = append(snap.Rows, row)
		}
	})
	return snap, err
}

// Recover implements lease.Store.
func (s *Store) Recover(ctx context.Context, grace time.Duration, ifMoved bool) (done bool, err error) {
	err = transact(ctx, s.writer, func(t *tx) {
		era := t.era().Recovered(t.clock(), grace)
		done = !ifMoved && t.exec("UPDATE era SET epoch_floor = ?, grace_until = ?", era.Floor, rules.Micros(era.GraceUntil))
	})
	return done, err
}

// Scan implements lease.Store.
func (s *Store) Scan(ctx context.Context, scan lease.Scan) (page lease.Page, err error) {
	subset := ""
	if scan.Subset&lease.Scheduled != 0 {
		subset = "AND scheduled"
	}
	if scan.Subset&lease.Troubled != 0 {
		subset += " AND attention_at > 0 AND attention_at <= ?3"
	}
	if scan.Subset&lease.Watched != 0 {
		subset += " AND name IN (SELECT name FROM marks WHERE watched)"
	}
	err = transact(ctx, s.reader, func(t *tx) {
		page.Clock, page.Era = t.clock(), t.era()
		// The last name that this scan may look at comes from an index alone.
		last := ""
		t.query(func(rows *sql.Rows) error { return rows.Scan(&last) },
			"SELECT name FROM leases WHERE name >= ?1 AND name < ?2 "+subset+" ORDER BY name LIMIT 1 OFFSET ?4",
			scan.From, scan.To, t.now, lease.ScanLimit-1)
		if last != "" {
			scan.To = last + "\x01"
		}
		t.query(func(rows *sql.Rows) error {
			row, err := scanRecord(rows)
			page.Records = append(page.Records, row.Record)
			return err
		}, "SELECT "+recordColumns+" FROM leases WHERE name >= ?1 AND name < ?2 "+subset+`
			AND NOT hidden AND (?4 IS NULL OR (holder <> '' AND expires_at > ?3) = ?4) ORDER BY name LIMIT ?5`,
			scan.From, scan.To, t.now, scan.Live, scan.Limit)
		if len(page.Records) < scan.Limit {
			page.Stopped = last
		}
	})
	return page, err
}

// History implements lease.Store.
func (s *Store) History(ctx context.Context, name string, limit int) ([]rules.Ended, error) {
	all, err := s.Histories(ctx, []string{name}, limit)
	return all[0], err
}

// Histories implements lease.HistoryStore.
func (s *Store) Histories(ctx context.Context, names []string, limit int) ([][]rules.Ended, error) {
	all := make([][]rules.Ended, len(names))
	err := transact(ctx, s.reader, func(t *tx) {
		for i, name := range names {
			t.query(func(rows *sql.Rows) error {
				var state sql.RawBytes
				var e rules.Ended
				err := rows.Scan(&state)
				if err == nil && e.ReadState(state) == nil {
					all[i] = append(all[i], e)
				}
				return err
			}, "SELECT term FROM history WHERE name = ? ORDER BY epoch DESC LIMIT ?", name, limit)
		}
	})
	return all, err
}
