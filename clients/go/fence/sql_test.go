package fence_test

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/leasesvc/leasesvc/clients/go/fence"
	"github.com/leasesvc/leasesvc/clients/go/fence/pgxfence"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// A quote in the name shows that it stays text.
const name = "o'clock/job"

// resource is a fenced database with a log of the epochs that wrote to it.
type resource struct {
	t    *testing.T
	url  string
	db   *sql.DB
	opts *sql.TxOptions
	// pool, if set, carries the writes in place of db.
	pool *pgxpool.Pool
}

func open(t *testing.T, url string) *sql.DB {
	db, err := sql.Open("pgx", url)
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { db.Close() })
	return db
}

func newResource(t *testing.T, level sql.IsolationLevel) resource {
	url := testdb.URL(t)
	testdb.Exec(t, url, fence.SQL(), "CREATE TABLE writes (seq bigserial, epoch bigint)",
		// The database's default must not matter to Advance.
		fmt.Sprintf("ALTER ROLE CURRENT_USER SET default_transaction_isolation = '%s'", level))
	return resource{t: t, url: url, db: open(t, url), opts: &sql.TxOptions{Isolation: level}}
}

// native makes the writes go through pgxfence.
func (r resource) native() resource {
	pool, err := pgxpool.New(r.t.Context(), r.url+"&pool_max_conns=8")
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(pool.Close)
	r.pool = pool
	return r
}

func atEachIsolationLevel(t *testing.T, test func(*testing.T, resource)) {
	t.Parallel()
	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		t.Run(level.String(), func(t *testing.T) {
			t.Parallel()
			test(t, newResource(t, level))
		})
	}
	t.Run("pgx", func(t *testing.T) {
		t.Parallel()
		test(t, newResource(t, sql.LevelRepeatableRead).native())
	})
}

const insert = "INSERT INTO writes (epoch) VALUES ($1)"

// fenced runs work in a fenced transaction, with a function that logs the epoch.
func (r resource) fenced(epoch int64, work func(log func() error) error) error {
	ctx := r.t.Context()
	if r.pool != nil {
		options := pgx.TxOptions{IsoLevel: pgx.TxIsoLevel(strings.ToLower(r.opts.Isolation.String()))}
		return pgxfence.Tx(ctx, r.pool, name, epoch, options, func(tx pgx.Tx) error {
			return work(func() error { _, err := tx.Exec(ctx, insert, epoch); return err })
		})
	}
	return fence.Tx(ctx, r.db, name, epoch, r.opts, func(tx *sql.Tx) error {
		return work(func() error { _, err := tx.Exec(insert, epoch); return err })
	})
}

// write logs epoch twice in one fenced transaction, and calls pause in between.
func (r resource) write(epoch int64, pause func()) error {
	return r.fenced(epoch, func(log func() error) error {
		if err := log(); err != nil {
			return err
		}
		if pause != nil {
			pause()
		}
		return log()
	})
}

// stall opens a write and returns, once it is inside the fence, the function that finishes it.
func (r resource) stall(epoch int64) (finish func() error) {
	inside, resume, done := make(chan bool), make(chan bool), make(chan error, 1)
	go func() { done <- r.write(epoch, func() { close(inside); <-resume }) }()
	select {
	case <-inside:
	case err := <-done:
		r.t.Fatalf("epoch %d did not get in: %v", epoch, err)
	}
	return func() error { close(resume); return <-done }
}

func (r resource) wantLog(want string) {
	r.t.Helper()
	if got := testdb.Value[string](r.t, r.url, "SELECT string_agg(epoch::text, ' ' ORDER BY seq) FROM writes"); got != want {
		r.t.Errorf("committed writes = %s, want %s", got, want)
	}
}

func (r resource) awaitWaiters(n int) {
	testdb.Await(r.t, r.url, fmt.Sprintf(
		"SELECT count(*) = %d FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", n))
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("error = %v, want %v", got, want)
	}
}

func TestALowerEpochIsRefusedOnceAHigherOneHasBegun(t *testing.T) {
	atEachIsolationLevel(t, func(t *testing.T, r resource) {
		const afterLostHistory = 1 << 52
		wantErr(t, r.write(1, nil), nil)
		wantErr(t, r.write(afterLostHistory, nil), nil)
		wantErr(t, r.write(1, nil), fence.ErrStale)
		wantErr(t, r.write(2, nil), fence.ErrStale)
		wantErr(t, fence.Advance(t.Context(), r.db, name, 2), fence.ErrStale)
		wantErr(t, fence.Advance(t.Context(), r.db, "another lease", 2), nil)
		r.wantLog("1 1 4503599627370496 4503599627370496")
	})
}

func TestTransactionsOfOneEpochRunConcurrently(t *testing.T) {
	atEachIsolationLevel(t, func(t *testing.T, r resource) {
		first, second := r.stall(1), r.stall(1)
		wantErr(t, fence.Advance(t.Context(), r.db, name, 1), nil)
		wantErr(t, errors.Join(second(), first()), nil)
		r.wantLog("1 1 1 1")
	})
}

func TestASuccessorWaitsForAnOpenTransactionAndLateComersAreRefused(t *testing.T) {
	atEachIsolationLevel(t, func(t *testing.T, r resource) {
		finish := r.stall(1)
		advanced, late := make(chan error), make(chan error)
		go func() {
			_, err := r.db.Exec("CALL leasesvc.fence_advance($1, 2, grace_ms => 600000)", name)
			advanced <- err
		}()
		r.awaitWaiters(1)
		go func() { late <- r.write(1, nil) }() // its snapshot predates the advance
		r.awaitWaiters(2)

		wantErr(t, finish(), nil)
		wantErr(t, <-advanced, nil)
		wantErr(t, <-late, fence.ErrStale)
		wantErr(t, r.write(2, nil), nil)
		r.wantLog("1 1 2 2")
	})
}

func TestAFrozenHolderIsEvictedAndCommitsNothing(t *testing.T) {
	atEachIsolationLevel(t, func(t *testing.T, r resource) {
		bystander := func(tx *sql.Tx) error {
			thaw := r.stall(1)
			wantErr(t, r.write(2, nil), nil)
			if thaw() == nil {
				t.Error("the frozen holder committed after its successor")
			}
			return nil
		}
		wantErr(t, fence.Tx(t.Context(), r.db, "another lease", 1, r.opts, bystander), nil)
		r.wantLog("2 2")
	})
}

func TestRacingHoldersNeverInterleave(t *testing.T) {
	atEachIsolationLevel(t, func(t *testing.T, r resource) {
		const lastEpoch = 12
		var latest atomic.Int64
		latest.Store(1)
		var holders sync.WaitGroup
		for range 6 {
			holders.Go(func() {
				// Each holder keeps its epoch until it is refused.
				for epoch, writes := latest.Load(), 0; epoch < lastEpoch; writes++ {
					err := r.write(epoch, nil)
					switch {
					case errors.Is(err, fence.ErrStale):
						epoch = latest.Load()
					case err != nil && latest.Load() == epoch: // else it was evicted
						t.Errorf("epoch %d: %v", epoch, err)
						return
					case writes%4 == 3 && latest.CompareAndSwap(epoch, epoch+1):
						epoch++
						if epoch == lastEpoch {
							wantErr(t, r.write(epoch, nil), nil)
						}
					}
				}
			})
		}
		holders.Wait()
		const backwards = "SELECT count(*) FROM (SELECT epoch < lag(epoch) OVER (ORDER BY seq) AS back FROM writes) w WHERE back"
		if n := testdb.Value[int](t, r.url, backwards); n > 0 {
			t.Errorf("%d writes follow one of a higher epoch", n)
		}
		if n := testdb.Value[int](t, r.url, "SELECT count(DISTINCT epoch) FROM writes"); n < lastEpoch/2 {
			t.Errorf("only %d epochs wrote", n)
		}
	})
}

func TestFailedWorkIsRolledBack(t *testing.T) {
	t.Parallel()
	r := newResource(t, sql.LevelReadCommitted)
	failure := errors.New("work failed")
	for _, r := range []resource{r, r.native()} {
		wantErr(t, r.fenced(1, func(log func() error) error { return errors.Join(log(), failure) }), failure)
		wantErr(t, r.write(1, nil), nil)
	}
	r.wantLog("1 1 1 1")
}

func TestASinglePgxConnectionIsFencedToo(t *testing.T) {
	t.Parallel()
	r, ctx := newResource(t, sql.LevelReadCommitted), t.Context()
	conn, err := pgx.Connect(ctx, r.url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	nothing := func(pgx.Tx) error { return nil }
	wantErr(t, pgxfence.Tx(ctx, conn, name, 2, pgx.TxOptions{}, nothing), nil)
	wantErr(t, r.write(1, nil), fence.ErrStale)
	wantErr(t, r.write(3, nil), nil)
	wantErr(t, pgxfence.Tx(ctx, conn, name, 2, pgx.TxOptions{}, nothing), fence.ErrStale)
	wantErr(t, pgxfence.Advance(ctx, conn, name, 2), fence.ErrStale)
}

func TestMisuseInSQLFailsClosed(t *testing.T) {
	t.Parallel()
	r := newResource(t, sql.LevelReadCommitted)
	testdb.Exec(t, r.url, "CALL leasesvc.fence_advance('job', 5)")
	for statement, code := range map[string]string{
		"SELECT leasesvc.fence('job', 4)":                          "LF001",
		"SELECT leasesvc.fence('job', 6)":                          "LF002",
		"SELECT leasesvc.fence('job', NULL)":                       "LF002",
		"SELECT leasesvc.fence(NULL, 5)":                           "LF002",
		"CALL leasesvc.fence_advance('job', NULL)":                 "23502",
		"BEGIN; CALL leasesvc.fence_advance('job', 6); COMMIT":     "2D000",
		"BEGIN READ ONLY; SELECT leasesvc.fence('job', 5); COMMIT": "25006",
	} {
		if _, err := open(t, r.url).Exec(statement); err == nil || !strings.Contains(err.Error(), code) {
			t.Errorf("%s: error = %v, want %s", statement, err, code)
		}
	}
}

func TestInstallingAgainOrAtOnceKeepsTheEpochs(t *testing.T) {
	t.Parallel()
	db := open(t, testdb.URL(t))
	if err := fence.Advance(t.Context(), db, name, 2); err == nil || !strings.Contains(err.Error(), "leasesvc fence-sql") {
		t.Errorf("before installing, error = %v, want one that says how to install", err)
	}
	install := func() {
		var installers sync.WaitGroup
		for range 5 {
			installers.Go(func() {
				_, err := db.Exec(fence.SQL())
				wantErr(t, err, nil)
			})
		}
		installers.Wait()
	}
	install()
	wantErr(t, fence.Advance(t.Context(), db, name, 2), nil)
	install()
	wantErr(t, fence.Advance(t.Context(), db, name, 1), fence.ErrStale)
}

func TestTheFenceWorksThroughPgBouncer(t *testing.T) {
	t.Parallel()
	r := newResource(t, sql.LevelReadCommitted)
	r.db = open(t, testdb.PgBouncer(t, r.url)+"&default_query_exec_mode=exec")
	wantErr(t, r.write(1, nil), nil)
	wantErr(t, r.write(2, nil), nil)
	wantErr(t, r.write(1, nil), fence.ErrStale)
	r.wantLog("1 1 2 2")
}

func TestAnotherRoleNeedsOnlyTheDocumentedGrants(t *testing.T) {
	t.Parallel()
	r := newResource(t, sql.LevelReadCommitted)
	otherURL := testdb.URL(t)
	other := testdb.Value[string](t, otherURL, "SELECT current_user::text")
	owner := testdb.Value[string](t, r.url, "SELECT current_user::text")
	testdb.Exec(t, r.url, "GRANT USAGE ON SCHEMA leasesvc TO "+other,
		"GRANT SELECT, INSERT, UPDATE ON leasesvc.fence_epochs TO "+other)
	defer testdb.Exec(t, r.url, "DROP SCHEMA leasesvc CASCADE") // or the role could not be dropped

	db := open(t, otherURL+"&dbname="+owner) // each database is named after its owner
	nothing := func(*sql.Tx) error { return nil }
	wantErr(t, fence.Tx(t.Context(), db, name, 1, nil, nothing), nil)
	wantErr(t, fence.Tx(t.Context(), db, name, 2, nil, nothing), nil)
	wantErr(t, r.write(1, nil), fence.ErrStale)
}
