package testdb_test

import (
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestDatabasesAreSeparateDurableAndUnprivileged(t *testing.T) {
	t.Parallel()
	direct := testdb.URL(t)
	testdb.Exec(t, direct, "CREATE TABLE mine ()")
	if testdb.Value[bool](t, testdb.URL(t), "SELECT to_regclass('mine') IS NOT NULL") {
		t.Error("a table shows in another test's database")
	}
	const query = `SELECT concat_ws(' ', to_regclass('mine'), current_setting('is_superuser'),
		current_setting('server_encoding'), current_setting('fsync'))`
	for _, url := range []string{direct, testdb.PgBouncer(t, direct)} {
		if got := testdb.Value[string](t, url, query); got != "mine off UTF8 on" {
			t.Errorf("table, superuser, encoding and fsync at %s: %s", url, got)
		}
	}
}

func TestAPromotedStandbyHasWhatWasStreamedToIt(t *testing.T) {
	t.Parallel()
	primary := testdb.NewCluster(t)
	standby := primary.Standby()
	testdb.Exec(t, primary.URL(), "CREATE TABLE streamed AS SELECT 1 AS n")
	testdb.Await(t, standby.URL(), "SELECT n = 1 FROM streamed")
	primary.Crash()
	standby.Promote()
	testdb.Exec(t, standby.URL(), "INSERT INTO streamed VALUES (2)")
	if got := testdb.Value[int](t, standby.URL(), "SELECT sum(n) FROM streamed"); got != 3 {
		t.Errorf("sum = %d, want 3", got)
	}
}

func TestAnAdjustableClusterCommitsAsSlowlyAsItIsTold(t *testing.T) {
	t.Parallel()
	db := testdb.NewAdjustableCluster(t)
	db.SetFlushDelay(300 * time.Millisecond)
	start := time.Now()
	testdb.Exec(t, db.URL(), "CREATE TABLE slow ()")
	if took := time.Since(start); took < 300*time.Millisecond {
		t.Errorf("the commit took only %v", took)
	}
	db.SetFlushDelay(time.Hour)
	db.SetFlushDelay(0)
	testdb.Exec(t, db.URL(), "DROP TABLE slow")
}

func TestAnAdjustableClustersClockSteps(t *testing.T) {
	t.Parallel()
	db := testdb.NewAdjustableCluster(t)
	for _, offset := range []time.Duration{24 * time.Hour, -20500 * time.Millisecond, 0} {
		db.SetClockOffset(offset)
		before := time.Now().Truncate(time.Millisecond)
		got := testdb.Value[time.Time](t, db.URL(), "SELECT clock_timestamp()").Add(-offset)
		if after := time.Now(); got.Before(before) || got.After(after) {
			t.Errorf("less an offset of %v, the clock showed %v between %v and %v", offset, got, before, after)
		}
	}
}
