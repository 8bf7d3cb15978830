package failover

import (
	"fmt"
	"strings"
	"testing"

	"github.com/leasesvc/leasesvc/clients/go/fence"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestTenServersStartAtOnceOnAnEmptyDatabase(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"directly", "through PgBouncer"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			direct := testdb.URL(t)
			database := direct
			if route == "through PgBouncer" {
				database = testdb.PgBouncer(t, direct)
			}
			var servers []*testbin.Server
			// The link holds every server back until all have been launched.
			link, database := proxied(t, database)
			link.BlackHole()
			for range 10 {
				servers = append(servers, testbin.Launch(t, database))
			}
			link.Heal()

			for i, s := range servers {
				s.AwaitListening()
				awaitReadiness(t, s, 200)
				// A first start is not lost history: there is no grace, and epochs begin at 1.
				settled(t, s, fmt.Sprint("job-", i, "/acquire?secret=", secret)).wantEpoch(t, 1)
			}
			testdb.Await(t, direct, `SELECT count(*) = 0 FROM pg_locks WHERE locktype = 'advisory'
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
		})
	}
}

// The server is killed after its first message to Postgres, then after its second, and so on.
func TestAServerKilledAtAnyPointOfItsMigrationLeavesNothingToRepair(t *testing.T) {
	t.Parallel()
	database := testdb.URL(t)
	link, throughLink := proxied(t, database)
	killedInMigration := false
	for last := 1; ; last++ {
		messages, migrating := 0, false
		reached := link.BlackHoleAt(func(sent []byte) (pass int, hit bool) {
			messages++
			migrating = migrating || strings.Contains(string(sent), "CREATE TABLE")
			return len(sent), messages == last
		})
		s := testbin.Launch(t, throughLink)
		listens := false
		eventually(t, "the server listens or is stopped", func() bool {
			select {
			case <-reached:
				killedInMigration = killedInMigration || migrating
				return true
			default:
				listens = strings.Contains(s.Logs(), "msg=listening")
				return listens || !s.Running()
			}
		})
		if !s.Running() {
			t.Fatalf("start %d failed", last)
		}
		s.Kill()
		link.Cut()
		link.Heal()
		if listens {
			break
		}
	}
	if !killedInMigration {
		t.Error("no kill came in the middle of a migration")
	}
	settled(t, testbin.Serve(t, database, "--no-migrate"), "job/acquire?secret="+secret).wantEpoch(t, 1)
}

func TestAnApplicationsOwnTablesAreUntouched(t *testing.T) {
	t.Parallel()
	database := testdb.URL(t)
	testdb.Exec(t, database,
		"CREATE TABLE schema_migrations AS SELECT 20240131::bigint AS version, true AS dirty",
		"CREATE TABLE leases AS SELECT 'a flat' AS name")
	const describe = `SELECT concat_ws(' ', (SELECT json_agg(m) FROM schema_migrations m), (SELECT json_agg(l) FROM leases l),
		(SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace))`
	before := testdb.Value[string](t, database, describe)

	settled(t, testbin.Serve(t, database), "job/acquire?secret="+secret).wantEpoch(t, 1)
	if after := testdb.Value[string](t, database, describe); after != before {
		t.Errorf("schema public was %s, and is now %s", before, after)
	}
}

func TestAServerRefusesToStartOnANewerSchemaAndSaysSo(t *testing.T) {
	t.Parallel()
	database := testdb.URL(t)
	running := testbin.Serve(t, database)
	testdb.Exec(t, database, "UPDATE leasesvc.schema_version SET version = 999")

	late := testbin.Launch(t, database)
	if code := late.Wait(); code == 0 || !strings.Contains(late.Logs(), "later release") {
		t.Errorf("exit code %d, and output:\n%s", code, late.Logs())
	}
	awaitReadiness(t, running, 503)
	refused := post(running, "job/acquire")
	if refused.wantUnavailable(t); strings.Contains(refused.Detail, "in time") {
		t.Errorf("an error was reported as a timeout: %s", refused.Detail)
	}
}

func TestTheFenceCanShareTheServicesDatabaseWhicheverComesFirst(t *testing.T) {
	t.Parallel()
	printer := testbin.Start(t, "fence-sql")
	if code := printer.Wait(); code != 0 || printer.Logs() != fence.SQL() {
		t.Fatalf("fence-sql: exit code %d, output:\n%s", code, printer.Logs())
	}
	for _, fenceFirst := range []bool{true, false} {
		database := testdb.URL(t)
		if fenceFirst {
			testdb.Exec(t, database, printer.Logs())
		}
		s := testbin.Serve(t, database)
		settled(t, s, "job/acquire?secret="+secret).wantEpoch(t, 1)
		testdb.Exec(t, database, printer.Logs(), "CALL leasesvc.fence_advance('job', 1)", "SELECT leasesvc.fence('job', 1)")
		settled(t, s, "job/renew?secret="+secret).wantEpoch(t, 1)
	}
}
