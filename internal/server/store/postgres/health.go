package postgres

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/leasesvc/leasesvc/internal/server/store/health"
)

// Health implements health.Reporter.
func (s *Store) Health(ctx context.Context) (report health.Report, err error) {
	// A standby's feedback shows as a session with no database. A vacuum holds nothing back.
	var oldest zeronull.Text
	var micros zeronull.Int8
	var b pgx.Batch
	b.Queue(`SELECT pg_total_relation_size(t), pg_stat_get_dead_tuples(t), oldest.id::text, oldest.micros
		FROM CAST('leasesvc.leases' AS regclass) t LEFT JOIN (
			SELECT id, (extract(epoch FROM clock_timestamp() - since) * 1e6)::bigint AS micros FROM (
				SELECT unnest(ARRAY[backend_xmin, backend_xid]), xact_start FROM pg_stat_activity
					WHERE coalesce(datname = current_database(), true) AND pid <> pg_backend_pid()
					AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
				UNION ALL SELECT xmin, NULL FROM pg_replication_slots
				UNION ALL SELECT transaction, prepared FROM pg_prepared_xacts WHERE database = current_database()
			) held (id, since) WHERE id IS NOT NULL ORDER BY age(id) DESC, since LIMIT 1
		) oldest ON true`).QueryRow(scanInto(&report.TableBytes, &report.DeadRows, &oldest, &micros))
	if err = s.sendRepeatable(ctx, &b); err == nil {
		report.SnapshotAge = max(s.oldestHeld.see(string(oldest)), time.Duration(micros)*time.Microsecond)
	}
	return report, err
}

// oldestHeld remembers since when one transaction id has been the oldest held.
type oldestHeld struct {
	mu    sync.Mutex
	id    string
	since time.Time
}

func (o *oldestHeld) see(id string) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if id == "" || id != o.id {
		o.id, o.since = id, time.Now()
		return 0
	}
	return time.Since(o.since)
}
