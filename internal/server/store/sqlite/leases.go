package sqlite

import (
	"context"
	"database/sql"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const recordColumns = "name, version, epoch, hidden, holder, acquired_at, expires_at, written_at, state"

func scanRecord(rows *sql.Rows) (*rules.Record, error) {
	r := new(rules.Record)
	var state sql.RawBytes
	err := rows.Scan(&r.Name, &r.Version, &r.Epoch, &r.Hidden, &r.Holder, instant{&r.AcquiredAt}, instant{&r.ExpiresAt}, instant{&r.WrittenAt}, &state)
	_ = r.ReadState(state) // a damaged record says so itself
	return r, err
}

// Record implements rules.Tables.
func (t *tx) Record(name string) *rules.Record {
	record := &rules.Record{Name: name}
	t.query(func(rows *sql.Rows) (err error) {
		record, err = scanRecord(rows)
		return err
	}, "SELECT "+recordColumns+" FROM leases WHERE name = ?", name)
	return record
}

// Read implements lease.Store.
func (s *Store) Read(ctx context.Context, names []string) (snap rules.Snapshot, err error) {
	last := s.lastWrite.Load()
	err = transact(ctx, s.reader, func(t *tx) {
		snap.Clock, snap.Era = t.clock(), t.era()
		snap.HistoryLost = t.historyLost(last, snap.Era)
		for _, name := range names {
			snap.Rows = append(snap.Rows, rules.Row{Record: t.Record(name), Head: t.Queue(name).Head(snap.Clock)})
		}
	})
	return snap, err
}

// Scan implements lease.Store.
func (s *Store) Scan(ctx context.Context, scan lease.Scan) (page lease.Page, err error) {
	subset := ""
	if scan.Subset&lease.Scheduled != 0 {
		subset = "AND scheduled"
	}
	if scan.Subset&lease.Lasting != 0 {
		subset += " AND NOT scheduled AND NOT one_use"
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
			record, err := scanRecord(rows)
			page.Records = append(page.Records, record)
			return err
		}, "SELECT "+recordColumns+" FROM leases WHERE name >= ?1 AND name < ?2 "+subset+`
			AND NOT hidden AND (?4 IS NULL OR (holder <> '' AND expires_at > ?3) = ?4) AND (?6 = '' OR name LIKE ?6 ESCAPE '\') ORDER BY name LIMIT ?5`,
			scan.From, scan.To, t.now, scan.Live, scan.Limit, scan.Like)
		if len(page.Records) < scan.Limit {
			page.Stopped = last
		}
	})
	return page, err
}

// CountOneUse implements lease.Store.
func (s *Store) CountOneUse(ctx context.Context, from, to string, limit int) (count int, err error) {
	err = transact(ctx, s.reader, func(t *tx) {
		count = int(t.integer(`SELECT count(*) FROM (SELECT 1 FROM marks
			WHERE name >= ? AND name < ? AND +prune_at > 0 AND name NOT GLOB '*:slot-*' LIMIT ?)`, from, to, limit))
	})
	return count, err
}

// Histories implements lease.Store.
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
