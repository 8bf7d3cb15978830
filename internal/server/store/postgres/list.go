package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// Scan implements lease.Store.
func (s *Store) Scan(ctx context.Context, scan lease.Scan) (page lease.Page, err error) {
	var b pgx.Batch
	subset := ""
	if scan.Subset&lease.Scheduled != 0 {
		subset += " AND scheduled"
	}
	if scan.Subset&lease.Lasting != 0 {
		subset += " AND NOT scheduled AND NOT one_use"
	}
	if scan.Subset&lease.Watched != 0 {
		subset += " AND name IN (SELECT name FROM leasesvc.marks WHERE watched AND name >= $1)"
	}
	if scan.Subset&lease.Troubled != 0 {
		subset += " AND attention_at <= leasesvc.clock()"
	} else {
		b.Queue("SET LOCAL enable_sort = off") // without statistics, the planner might sort the whole table
	}
	b.Queue("SELECT leasesvc.clock(), recovery, recovered_at, grace_until FROM leasesvc.era").
		QueryRow(scanInto(&page.Clock, &page.Era.Recovery, orZero(&page.Era.RecoveredAt), orZero(&page.Era.GraceUntil)))
	b.Queue(`SELECT version, epoch, hidden, holder, acquired_at, expires_at, written_at, state, name, wanted, last FROM (
			SELECT *, row_number() OVER (ORDER BY name ROWS UNBOUNDED PRECEDING) = $3 AS last,
				NOT hidden AND ((holder IS NOT NULL AND expires_at > leasesvc.clock()) = $4) IS NOT FALSE AND ($6 = '' OR name ILIKE $6) AS wanted
			FROM leasesvc.leases WHERE name >= $1 AND name < $2`+subset+` ORDER BY name LIMIT $3
		) seen WHERE wanted OR last ORDER BY name LIMIT $5`,
		scan.From, scan.To, lease.ScanLimit, scan.Live, scan.Limit, scan.Like,
	).Query(func(rows pgx.Rows) error {
		page.Records, page.Stopped = nil, ""
		var stored storedRow
		var name string
		var wanted, last bool
		_, err := pgx.ForEachRow(rows, append(stored.targets(), &name, &wanted, &last), func() error {
			if wanted {
				page.Records = append(page.Records, stored.record(name))
			}
			if last {
				page.Stopped = name
			}
			return nil
		})
		return err
	})
	err = s.sendRepeatable(ctx, &b)
	return page, err
}

// Histories implements lease.Store.
func (s *Store) Histories(ctx context.Context, names []string, limit int) (all [][]rules.Ended, err error) {
	var b pgx.Batch
	b.Queue(`SELECT ARRAY(SELECT term FROM leasesvc.history WHERE name = wanted.name ORDER BY epoch DESC LIMIT $2)
		FROM unnest($1::text[]) WITH ORDINALITY wanted (name, n) ORDER BY n`, names, limit,
	).Query(collectInto(&all, func(row pgx.CollectableRow) (terms []rules.Ended, err error) {
		states, err := pgx.RowTo[[][]byte](row)
		for _, state := range states {
			if e := new(rules.Ended); e.ReadState(state) == nil {
				terms = append(terms, *e)
			}
		}
		return terms, err
	}))
	err = s.sendRepeatable(ctx, &b)
	return all, err
}

// CountOneUse implements lease.Store.
func (s *Store) CountOneUse(ctx context.Context, from, to string, limit int) (count int, err error) {
	var b pgx.Batch
	b.Queue("SET LOCAL enable_sort = off")
	b.Queue(`SELECT count(*) FROM (SELECT FROM leasesvc.marks
		WHERE name >= $1 AND name < $2 AND prune_at IS NOT NULL AND name NOT LIKE '%:slot-%' ORDER BY name LIMIT $3) counted`,
		from, to, limit).QueryRow(scanInto(&count))
	err = s.sendRepeatable(ctx, &b)
	return count, err
}

// Prunable implements lease.Store.
func (s *Store) Prunable(ctx context.Context, limit int, within time.Duration) (names []string, soon bool, err error) {
	var b pgx.Batch
	b.Queue("SET LOCAL enable_sort = off")
	b.Queue(`SELECT array_agg(name) FILTER (WHERE due), bool_or(NOT due) IS TRUE FROM (
			SELECT name, prune_at <= leasesvc.clock() AS due FROM leasesvc.marks
			WHERE prune_at <= leasesvc.clock() + $1::interval ORDER BY prune_at LIMIT $2
		) next`, within, limit).QueryRow(scanInto(&names, &soon))
	err = s.sendRepeatable(ctx, &b)
	return names, soon, err
}
