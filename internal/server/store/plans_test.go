package store_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/leasesvc/leasesvc/migrations"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// Plans last as long as a connection, and may be made before there are statistics.
func TestFindingAQueuesHeadReadsOneCandidateWheneverItWasPlanned(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), testdb.URL(t)
	open(t, url)
	testdb.Exec(t, url, "ALTER TABLE leasesvc.candidates SET (autovacuum_enabled = off)")
	for _, size := range []int{1, 100, 1000, 2000, 4000, 10_000} {
		conn, err := pgx.Connect(ctx, url)
		must(t, err)
		defer conn.Close(ctx)
		_, err = conn.Exec(ctx, `INSERT INTO leasesvc.candidates
			SELECT 'q', int4send(n), 's', 'h', 0, n, now() + '1 hour', true, false FROM generate_series(1, $1) n ON CONFLICT DO NOTHING`, size)
		must(t, err)

		const touched = "SELECT pg_stat_get_xact_tuples_returned('leasesvc.candidates_pkey'::regclass) + " +
			"pg_stat_get_xact_tuples_returned('leasesvc.candidates_order'::regclass)"
		for _, call := range []string{
			fmt.Sprintf("read((%d, '', 0, 0), '{q}')", migrations.Version),
			`update_leases('[{"name": "q", "old_version": 1, "queue": "q", "claim": "AA==", "queued": true}]', NULL, NULL, true)`,
		} {
			var before, after int
			_, err = conn.Exec(ctx, "BEGIN; SELECT leasesvc.configure(is_local => true)")
			must(t, err)
			must(t, conn.QueryRow(ctx, touched).Scan(&before))
			_, err = conn.Exec(ctx, "SELECT * FROM leasesvc."+call)
			must(t, err)
			must(t, conn.QueryRow(ctx, touched).Scan(&after))
			_, err = conn.Exec(ctx, "COMMIT")
			must(t, err)
			if n := after - before; n < 1 || n > 5 {
				t.Errorf("%.4s read %d index entries of a queue of %d", call, n, size)
			}
		}
	}
}
