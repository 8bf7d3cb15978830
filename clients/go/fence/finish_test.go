package fence_test

import (
	"context"
	"database/sql"
	"errors"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/fence"
	"github.com/leasesvc/leasesvc/clients/go/fence/pgxfence"
	"github.com/leasesvc/leasesvc/clients/go/leasesvctest"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// finish logs the term's epoch, which is also its value.
func (r resource) finish(ctx context.Context, term *leasesvc.Term) (int64, error) {
	if r.pool != nil {
		return pgxfence.Finish(ctx, r.pool, term, pgx.TxOptions{}, func(tx pgx.Tx) (int64, error) {
			_, err := tx.Exec(ctx, insert, term.Epoch())
			return term.Epoch(), err
		})
	}
	return fence.Finish(ctx, r.db, term, r.opts, func(tx *sql.Tx) (int64, error) {
		_, err := tx.Exec(insert, term.Epoch())
		return term.Epoch(), err
	})
}

// deliver has the service forget the event afterwards, as a failover may.
func (r resource) deliver(client *leasesvc.Client, id string, options leasesvc.Options) (int64, error) {
	defer client.Forget(r.t.Context(), "event/"+id) //nolint:errcheck // the next delivery shows it
	return leasesvc.Once(r.t.Context(), client, "event", id, options, r.finish)
}

func (r resource) wantRows(table string, want int) {
	r.t.Helper()
	if got := testdb.Value[int](r.t, r.url, "SELECT count(*) FROM "+table); got != want {
		r.t.Errorf("%s has %d rows, want %d", table, got, want)
	}
}

func TestFinishedWorkIsNotRepeatedNorGivenToAnotherRequest(t *testing.T) { // G14
	atEachIsolationLevel(t, func(t *testing.T, r resource) {
		client := leasesvctest.NewServer(t).Client()
		for range 2 {
			if epoch, err := r.deliver(client, "1", leasesvc.Options{Fingerprint: "body"}); epoch != 1 || err != nil {
				t.Errorf("got %d, %v", epoch, err)
			}
		}
		_, err := r.deliver(client, "1", leasesvc.Options{Fingerprint: "another"})
		if conflict, _ := errors.AsType[*leasesvc.Error](err); conflict == nil || conflict.Code != "conflict" {
			t.Errorf("another request got %v", err)
		}
		r.wantRows("writes", 1)
	})
}

func TestFinishesOfOneTermTakeTurns(t *testing.T) {
	atEachIsolationLevel(t, func(t *testing.T, r resource) {
		err := leasesvctest.NewServer(t).Client().Do(t.Context(), name, leasesvc.Options{Once: true}, func(ctx context.Context, term *leasesvc.Term) error {
			var all sync.WaitGroup
			for range 4 {
				all.Go(func() {
					if _, err := r.finish(ctx, term); err != nil {
						t.Error(err)
					}
				})
			}
			all.Wait()
			return nil
		})
		if r.wantRows("writes", 1); err != nil {
			t.Error(err)
		}
	})
}

func TestFinishRefusesWhatItCouldNotRecord(t *testing.T) {
	t.Parallel()
	r, client := newResource(t, sql.LevelReadCommitted), leasesvctest.NewServer(t).Client()
	do := func(options leasesvc.Options, value any) error {
		return client.Do(t.Context(), name, options, func(ctx context.Context, term *leasesvc.Term) error {
			_, err := fence.Finish(ctx, r.db, term, nil, func(tx *sql.Tx) (any, error) {
				_, err := tx.Exec(insert, 0)
				return value, err
			})
			return err
		})
	}
	for want, err := range map[string]error{"Once or a tick": do(leasesvc.Options{}, 1), "func()": do(leasesvc.Options{Once: true}, func() {})} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	r.wantRows("writes", 0)
}

func TestFinishAndSetResultDoNotUndoEachOther(t *testing.T) {
	t.Parallel()
	r, client := newResource(t, sql.LevelReadCommitted), leasesvctest.NewServer(t).Client()
	for _, when := range []string{"before", "after"} {
		ctx, cancel := context.WithCancel(t.Context())
		err := client.Do(ctx, when, leasesvc.Options{Once: true}, func(ctx context.Context, term *leasesvc.Term) error {
			defer cancel()
			if note := (leasesvc.Result{Note: "mine"}); when == "before" {
				term.SetResult(note)
			} else {
				defer term.SetResult(note)
			}
			_, err := r.finish(ctx, term)
			return err
		})
		if l, _ := client.Get(t.Context(), when); err != nil || !l.Done || l.Previous.Note != "mine" {
			t.Errorf("with a note %s it: %v, %+v", when, err, l.Previous)
		}
	}
}

func TestRecordsGoAwayWithRetain(t *testing.T) {
	t.Parallel()
	r, client := newResource(t, sql.LevelReadCommitted), leasesvctest.NewServer(t).Client()
	deliver := func(id string, retain time.Duration) {
		if _, err := r.deliver(client, id, leasesvc.Options{Retain: retain}); err != nil {
			t.Fatal(err)
		}
	}
	deliver("brief", time.Hour)
	deliver("again", time.Hour)
	deliver("kept", 3*time.Hour)
	if err := r.write(1, nil); err != nil {
		t.Fatal(err)
	}
	testdb.Exec(t, r.url, "TRUNCATE writes", "UPDATE leasesvc.fence_epochs SET expires_at = expires_at - interval '2 hours'")
	deliver("again", time.Hour)
	deliver("kept", time.Hour)
	r.wantRows("writes", 1)
	if names := testdb.Value[string](t, r.url, "SELECT string_agg(name, ' ' ORDER BY name) FROM leasesvc.fence_epochs"); names != "event/again event/kept "+name {
		t.Errorf("the fence has %s", names)
	}
}

// A program of the release may apply its own statement again at each start.
func TestTheReleasedFenceIsUpgradedInPlace(t *testing.T) {
	t.Parallel()
	released, err := exec.Command("git", "show", "1799485:clients/go/fence/fence.sql").Output()
	if err != nil {
		t.Fatal(err)
	}
	url, client := testdb.URL(t), leasesvctest.NewServer(t).Client()
	testdb.Exec(t, url, string(released), "CREATE TABLE writes (seq bigserial, epoch bigint)")
	r := resource{t: t, url: url, db: open(t, url)}
	if _, err := r.deliver(client, "1", leasesvc.Options{}); r.write(7, nil) != nil || err == nil || !strings.Contains(err.Error(), "fence-sql") {
		t.Fatalf("before the upgrade, Finish gave %v", err)
	}
	for _, statement := range []string{fence.SQL(), string(released)} {
		testdb.Exec(t, url, statement)
		if _, err := r.deliver(client, "1", leasesvc.Options{}); err != nil || !errors.Is(r.write(6, nil), fence.ErrStale) {
			t.Errorf("after the upgrade, Finish gave %v, or a stale epoch wrote", err)
		}
	}
	r.wantRows("writes", 3)
}
