package upgrade

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/holders"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// G1 and G13. Both releases accept a newer schema, and decide on rows that they remember.
func TestAnOlderServerFailsClosedOnceTheDatabaseIsMigrated(t *testing.T) {
	eachReleaseAndStore(t, func(t *testing.T, _ int, release testbin.Binary, database string) {
		server := release.Serve(t, database)
		old := newCaller(t, server.URL)
		running := old.acquire("running", leasesvc.Options{})
		old.release(old.acquire("free", leasesvc.Options{}), 0)
		old.release(old.acquire("paused", leasesvc.Options{}), 0)

		current := newCaller(t, testbin.Serve(t, database).URL)
		current.must(current.Pause(t.Context(), "paused", leasesvc.PauseOptions{}))
		before := current.everything()
		wantClosed := func() {
			for _, path := range []string{
				"free/acquire", "paused/acquire", "new/acquire", "free/acquire?wait=1s",
				"running/renew?secret=" + string(running.Secret), "running/release?secret=" + string(running.Secret), "running/revoke?epoch=1&force=true",
			} {
				old.wantStatus("POST", "/leases/"+path, http.StatusServiceUnavailable)
			}
			old.wantStatus("GET", "/readyz", http.StatusServiceUnavailable)
		}
		wantClosed()

		// Started again, it either exits or stays closed.
		server.Stop()
		server = release.Launch(t, database)
		eventually(t, "it listens or exits", func() bool { return !server.Running() || strings.Contains(server.Logs(), "msg=listening") })
		if old.url = server.URL; server.Running() {
			wantClosed()
		}
		if now := current.everything(); !includes(now, before) {
			t.Errorf("the leases were\n%+v\nand are now\n%+v", before, now)
		}
		current.renew(running)
	})
}

// It does not run in parallel: the others would take the processors from these short terms.
func TestHoldersAndCandidatesGoOnThroughAMigrationThatWaitsBehindAReader(t *testing.T) {
	testbin.Path(t) // any build is over before the terms begin
	for i, release := range testbin.Releases(t) {
		t.Run(fmt.Sprint("format ", i+1), func(t *testing.T) { upgradeUnderHolders(t, release) })
	}
}

func upgradeUnderHolders(t *testing.T, release testbin.Binary) {
	database := testdb.URL(t)
	old := release.Serve(t, database)

	// The reader holds what pg_dump would.
	reader, err := pgx.Connect(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close(t.Context())
	if _, err := reader.Exec(t.Context(), "BEGIN; TABLE leasesvc.leases; TABLE leasesvc.history"); err != nil {
		t.Fatal(err)
	}
	const version = "SELECT version FROM leasesvc.schema_version"
	before := testdb.Value[int](t, database, version)
	upgraded := testbin.Launch(t, database)
	testdb.Await(t, database, `SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'`)

	urls := []string{old.URL, upgraded.URL}
	live := holders.Start(t, 10, 4*time.Second, leasesvc.Config{URLs: urls})
	run := func(args ...string) *testbin.Process {
		return release.Start(t, append([]string{"run", "leader", "--standby", "--ttl", "4s", "--url", strings.Join(urls, ",")}, args...)...)
	}
	leader := run("--", "sh", "-c", "echo leading; exec sleep 600")
	eventually(t, "the released client leads", func() bool { return strings.Contains(leader.Logs(), "leading") })
	standby := run("--", "sh", "-c", "echo epoch $LEASE_EPOCH")
	for end := time.Now().Add(5 * time.Second); time.Now().Before(end); {
		live.AwaitRenewals()
	}
	if strings.Contains(upgraded.Logs(), "msg=listening") || testdb.Value[int](t, database, version) != before {
		t.Fatal("the migration did not wait for the reader")
	}

	if _, err := reader.Exec(t.Context(), "COMMIT"); err != nil {
		t.Fatal(err)
	}
	upgraded.AwaitListening()
	for end := time.Now().Add(5 * time.Second); time.Now().Before(end); { // longer than a term
		live.AwaitRenewals()
	}
	if lease := newCaller(t, upgraded.URL).get("leader"); lease.Epoch != 1 || lease.State != leasesvc.StateHeld || len(lease.Candidates) != 1 {
		t.Errorf("the upgraded server sees %+v", lease)
	}
	leader.Terminate()
	if printed := standby.WantExit(0); !strings.Contains(printed, "epoch 2") {
		t.Errorf("the standby printed %q", printed)
	}
}

// SQLite has one server, which is stopped and started again.
func TestHoldersKeepTheirTermsWhileTheOnlyServerIsReplaced(t *testing.T) {
	eachReleaseAndStore(t, func(t *testing.T, _ int, release testbin.Binary, database string) {
		testbin.Path(t)
		server := release.Serve(t, database)
		live := holders.Start(t, 5, 0, leasesvc.Config{URLs: []string{server.URL}})
		server.Stop()
		server.RestartAs(testbin.Current(t))
		live.AwaitRenewals()
	})
}

func TestARoleWithOnlyGrantedRightsServesAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	cluster, releases := testdb.NewCluster(t), testbin.Releases(t)
	testdb.Exec(t, cluster.AdminURL(), "CREATE ROLE server LOGIN", "ALTER DEFAULT PRIVILEGES FOR ROLE app REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC")
	releases[len(releases)-1].Run(t, 0, "migrate", "--database", cluster.URL())
	testdb.Exec(t, cluster.URL(), "GRANT USAGE ON SCHEMA leasesvc TO server", "GRANT ALL ON ALL TABLES IN SCHEMA leasesvc TO server",
		"GRANT ALL ON ALL SEQUENCES IN SCHEMA leasesvc TO server", "GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA leasesvc TO server")

	testbin.Current(t).Run(t, 0, "migrate", "--database", cluster.URL())
	c := newCaller(t, testbin.Serve(t, strings.Replace(cluster.URL(), "//app:", "//server:", 1), "--no-migrate").URL)
	grant := c.acquire("job", leasesvc.Options{})
	c.renew(grant)
	c.release(grant, 0)
}

// These are the manual's steps.
func TestRestoringABackupGoesBackToTheLastRelease(t *testing.T) {
	t.Parallel()
	database, dump, releases := testdb.URL(t), filepath.Join(t.TempDir(), "dump"), testbin.Releases(t)
	run := func(program string, args ...string) {
		if out, err := exec.Command(testdb.Program(t, program), args...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", program, err, out)
		}
	}
	release := releases[len(releases)-1]
	server := release.Serve(t, database)
	c := newCaller(t, server.URL)
	c.release(c.acquire("job", leasesvc.Options{}), 0)
	run("pg_dump", "--format=custom", "--schema=leasesvc", "--file", dump, database)
	server.RestartAs(testbin.Current(t))
	forgotten := c.acquire("job", leasesvc.Options{})

	server.Stop()
	testdb.Exec(t, database, "DROP SCHEMA leasesvc CASCADE")
	run("pg_restore", "--no-owner", "--single-transaction", "--dbname", database, dump)
	release.Run(t, 0, "recover", "--database", database, "--failover-grace", "0")
	server.RestartAs(release)
	c.wantEpochAbove("job", forgotten.Epoch)
}
