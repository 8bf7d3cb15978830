package postgres

import (
	"context"
	"strconv"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// Read implements lease.Store.
func (s *Store) Read(ctx context.Context, names []string) (rules.Snapshot, error) {
	m := newMessage()
	snap := s.appendRead(m, names)
	err := s.read(ctx, m, func(r *row) { r.snapshot(snap) })
	return *snap, err
}

// appendRead returns the snapshot that the rows of its statement are to fill.
func (s *Store) appendRead(m *message, names []string) *rules.Snapshot {
	m.sql("SELECT * FROM leasesvc.read_leases(").args(textArray(names)).sql(",").args(s.lastWrite.Load().args()...).sql(")")
	snap := &rules.Snapshot{Rows: make([]rules.Row, len(names))}
	for i, name := range names {
		snap.Rows[i].Record = &rules.Record{Name: name}
	}
	return snap
}

// snapshot takes in one row of leasesvc.read_leases.
func (r *row) snapshot(snap *rules.Snapshot) {
	switch position := r.int(); {
	case position == 0:
		r.skip(recordColumns + headColumns)
		snap.Clock = r.time()
		snap.Era = rules.Era{Floor: r.int(), GraceUntil: r.time(), Pruned: r.int()}
		snap.Moved = r.bool()
	case r.values[0] != nil:
		at := &snap.Rows[position-1]
		at.Err = r.record(at.Record)
	default:
		r.skip(recordColumns)
		head := new(rules.Candidate)
		copy(head.Proof[:], r.bytes())
		head.Priority, head.LapsesAt = int(r.int()), r.time()
		snap.Rows[position-1].Head = head
	}
}

const recordColumns, headColumns = 8, 3

// record returns an error that concerns this row alone.
func (r *row) record(rec *rules.Record) error {
	rec.Version, rec.Epoch, rec.Hidden, rec.Holder = r.int(), r.int(), r.bool(), r.text()
	rec.AcquiredAt, rec.ExpiresAt, rec.WrittenAt = r.time(), r.time(), r.time()
	return rec.ReadState(r.bytes())
}

// Scan implements lease.Store.
func (s *Store) Scan(ctx context.Context, scan lease.Scan) (lease.Page, error) {
	m := newMessage()
	if scan.Subset&lease.Troubled == 0 {
		// Without statistics, the planner might sort the whole table.
		m.sql("SET LOCAL enable_sort = off;")
	}
	m.sql(`SET LOCAL jit = off;
		SELECT leasesvc.micros(leasesvc.clock()), epoch_floor, leasesvc.micros(grace_until) FROM leasesvc.identity(), leasesvc.era;
		SELECT name, wanted, n, version, epoch, hidden, holder,
			leasesvc.micros(acquired_at), leasesvc.micros(expires_at), leasesvc.micros(written_at), encode(state, 'hex')
		FROM (SELECT *, row_number() OVER (ORDER BY name ROWS UNBOUNDED PRECEDING) AS n, NOT hidden`)
	if scan.Live != nil {
		m.sql(" AND (holder IS NOT NULL AND expires_at > leasesvc.clock()) = ").args(strconv.FormatBool(*scan.Live))
	}
	m.sql(" AS wanted FROM leasesvc.leases WHERE name >= ").args(scan.From).sql(" AND name < ").args(scan.To)
	if scan.Subset&lease.Scheduled != 0 {
		m.sql(" AND scheduled")
	}
	if scan.Subset&lease.Troubled != 0 {
		m.sql(" AND attention_at <= leasesvc.clock()")
	}
	if scan.Subset&lease.Watched != 0 {
		m.sql(" AND name IN (SELECT name FROM leasesvc.marks WHERE watched AND name >= ").args(scan.From).sql(")")
	}
	m.sql(" ORDER BY name LIMIT ").args(integer(lease.ScanLimit)).
		sql(") seen WHERE wanted OR n = ").args(integer(lease.ScanLimit)).sql(" ORDER BY name LIMIT ").args(integer(scan.Limit))

	var page lease.Page
	err := s.read(ctx, m, func(r *row) {
		if page.Clock.IsZero() {
			page.Clock, page.Era.Floor, page.Era.GraceUntil = r.time(), r.int(), r.time()
			return
		}
		rec := &rules.Record{Name: r.text()}
		wanted := r.bool()
		if r.int() == lease.ScanLimit {
			page.Stopped = rec.Name
		}
		if wanted {
			_ = r.record(rec) // the record says so itself
			page.Records = append(page.Records, rec)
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
	m := newMessage().sql("SET LOCAL jit = off; SELECT n, encode(term, 'hex') FROM unnest(").args(textArray(names)).
		sql(`::text[]) WITH ORDINALITY w (name, n), LATERAL (
			SELECT epoch, term FROM leasesvc.history h WHERE h.name = w.name ORDER BY epoch DESC LIMIT `).args(integer(limit)).
		sql(") h ORDER BY epoch DESC")
	all := make([][]rules.Ended, len(names))
	err := s.read(ctx, m, func(r *row) {
		var e rules.Ended
		if terms := &all[r.int()-1]; e.ReadState(r.bytes()) == nil {
			*terms = append(*terms, e)
		}
	})
	return all, err
}

// Prunable implements lease.PruneStore.
func (s *Store) Prunable(ctx context.Context, limit int, within time.Duration) (names []string, soon bool, err error) {
	m := newMessage().sql("SET LOCAL enable_sort = off; SELECT name, prune_at <= leasesvc.clock() FROM leasesvc.marks WHERE prune_at <= leasesvc.clock() + ").
		args(micros(within)).sql("::bigint * interval '1 microsecond' ORDER BY prune_at LIMIT ").args(integer(limit))
	err = s.read(ctx, m, func(r *row) {
		if name, due := r.text(), r.bool(); due {
			names = append(names, name)
		} else {
			soon = true
		}
	})
	return names, soon, err
}
