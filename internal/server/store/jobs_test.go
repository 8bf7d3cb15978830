package store_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func serve(t testing.TB, url string) *lease.Service {
	service := lease.NewService(open(t, url), lease.Config{})
	t.Cleanup(service.Close)
	return service
}

func execute(t *testing.T, url, script string) {
	if strings.HasPrefix(url, "sqlite:") {
		execSQLite(t, url, script)
	} else {
		testdb.Exec(t, url, "SET search_path = leasesvc", script)
	}
}

func bothStores(t *testing.T, test func(t *testing.T, url string)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); test(t, sqliteURL(t)) })
	t.Run("postgres", func(t *testing.T) { t.Parallel(); test(t, testdb.URL(t)) })
}

func TestTheLastTenOutputsAreKeptWithTheLatestFailures(t *testing.T) {
	bothStores(t, func(t *testing.T, url string) {
		ctx, s := t.Context(), serve(t, url)
		const hostile = "'); -- \\ $1 ünï\n"
		for epoch := 1; epoch <= 15; epoch++ {
			secret := fmt.Sprint(epoch)
			_, err := s.Acquire(ctx, rules.Acquire{Name: "job", Holder: "h", Secret: secret})
			must(t, err)
			_, err = s.Release(ctx, rules.Release{Name: "job", Secret: secret, ExitCode: map[int]int{2: 1, 3: 1}[epoch]})
			must(t, err)
			must(t, s.SaveOutput(ctx, "job", secret, hostile+secret, false, false))
		}
		epochs, err := s.OutputEpochs(ctx, "job")
		if want := []int64{15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 3}; err != nil || !slices.Equal(epochs, want) {
			t.Fatalf("kept %v, %v; want %v", epochs, err, want)
		}
		for asked, want := range map[int64]int64{0: 15, 3: 3} {
			if o, err := s.Output(ctx, "job", asked); err != nil || o != (lease.Output{Epoch: want, Text: fmt.Sprint(hostile, want)}) {
				t.Errorf("output %d: %+v, %v", asked, o, err)
			}
		}
		must(t, s.Forget(ctx, "job", ""))
		if epochs, err = s.OutputEpochs(ctx, "job"); err != nil || len(epochs) > 0 {
			t.Fatalf("after forgetting: %v, %v", epochs, err)
		}
	})
}

func TestOutputsThatShareACommitEachSpareTheirOwnLeasesFailure(t *testing.T) {
	bothStores(t, func(t *testing.T, url string) {
		ctx, s := t.Context(), serve(t, url)
		var jobs sync.WaitGroup
		for failed := range int64(4) { // the first never fails
			jobs.Go(func() {
				name := fmt.Sprint("job-", 9-failed)
				for epoch := int64(1); epoch <= 14; epoch++ {
					secret := fmt.Sprint(epoch)
					_, acquireErr := s.Acquire(ctx, rules.Acquire{Name: name, Holder: "h", Secret: secret})
					_, releaseErr := s.Release(ctx, rules.Release{Name: name, Secret: secret, ExitCode: map[int64]int{failed: 1}[epoch]})
					if err := errors.Join(acquireErr, releaseErr, s.SaveOutput(ctx, name, secret, name, false, false)); err != nil {
						t.Error(err)
					}
				}
				epochs, err := s.OutputEpochs(ctx, name)
				if want := cmp.Or(failed, 5); err != nil || slices.Min(epochs) != want {
					t.Errorf("%s kept %v, %v; want %d as the oldest", name, epochs, err, want)
				}
			})
		}
		jobs.Wait()
	})
}

func TestADamagedRowIsListedBesideTheOthersAndRepairedAboveItsEpoch(t *testing.T) {
	bothStores(t, func(t *testing.T, url string) {
		ctx, s := t.Context(), serve(t, url)
		for _, name := range []string{"bad", "bad", "good"} {
			secret := fmt.Sprint(time.Now())
			_, err := s.Acquire(ctx, rules.Acquire{Name: name, Holder: "h", Secret: secret})
			must(t, err)
			_, err = s.Release(ctx, rules.Release{Name: name, Secret: secret})
			must(t, err)
		}
		_, err := s.Pause(ctx, rules.Pause{Name: "bad"})
		must(t, err)
		execute(t, url, `DELETE FROM marks; UPDATE leases SET state = substr(state, 1, 3), version = version + 1 WHERE name = 'bad';
			UPDATE history SET term = substr(term, 1, 3) WHERE name = 'good'`)

		listing, err := s.List(ctx, lease.Filter{Prefixes: []string{""}, Limit: 10})
		leases := listing.Leases
		if err != nil || len(leases) != 2 || leases[0].Trouble() != rules.TroubleUnreadable || leases[1].Trouble() != "" || s.Counts().UnreadableRows != 1 {
			t.Fatalf("listed %+v, %v", leases, err)
		}
		if terms, err := s.History(ctx, "good", 10); err != nil || len(terms) != 1 {
			t.Fatalf("a history with a damaged entry: %v, %v", terms, err)
		}
		must(t, s.Forget(ctx, "bad", ""))
		if st, err := s.Acquire(ctx, rules.Acquire{Name: "bad", Holder: "h", Secret: "new"}); err != nil || st.Epoch != 3 {
			t.Fatalf("after the repair: %+v, %v", st.Record, err)
		}
	})
}

func TestWatchedLeasesAreThoseExpectedOrPaused(t *testing.T) {
	bothStores(t, func(t *testing.T, url string) {
		ctx, s := t.Context(), serve(t, url)
		for _, name := range []string{"expected", "paused", "resumed", "plain"} {
			_, err := s.Acquire(ctx, rules.Acquire{Name: name, Holder: "h", Secret: "s"})
			must(t, err)
		}
		for _, step := range []func() (rules.Status, error){
			func() (rules.Status, error) { return s.Expect(ctx, rules.Expect{Name: "expected", Held: true}) },
			func() (rules.Status, error) { return s.Pause(ctx, rules.Pause{Name: "paused"}) },
			func() (rules.Status, error) { return s.Pause(ctx, rules.Pause{Name: "resumed"}) },
			func() (rules.Status, error) { return s.Resume(ctx, rules.Resume{Name: "resumed"}) },
			func() (rules.Status, error) { return s.Renew(ctx, rules.Renew{Name: "paused", Secret: "s"}) },
		} {
			_, err := step()
			must(t, err)
		}
		listing, err := s.List(ctx, lease.Filter{Prefixes: []string{""}, Subset: lease.Watched, Limit: 10})
		leases := listing.Leases
		if err != nil || len(leases) != 2 || leases[0].Name != "expected" || leases[1].Name != "paused" {
			t.Fatalf("listed %+v, %v", leases, err)
		}
	})
}

func TestG1PruningNeedsNoStepAndNoServerGrantsOverTheNextRow(t *testing.T) {
	bothStores(t, func(t *testing.T, url string) {
		ctx, db, other := t.Context(), open(t, url), serve(t, url)
		first := lease.NewService(db, lease.Config{NoBackground: true})
		defer first.Close()
		_, err := first.Acquire(ctx, rules.Acquire{Name: "event", Holder: "h", Secret: "first", Retain: rules.MinRetain})
		must(t, err)
		_, err = first.Release(ctx, rules.Release{Name: "event", Secret: "first"})
		must(t, err)
		_, err = other.Get(ctx, "event") // any request sets its pruning going
		must(t, err)

		for limit := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
			snap, err := db.Read(ctx, []string{"event"})
			must(t, err)
			if snap.Rows[0].Record.Version == 0 {
				break
			}
			if time.Now().After(limit) {
				t.Fatal("the row was never pruned")
			}
		}
		if st, err := other.Acquire(ctx, rules.Acquire{Name: "event", Holder: "h", Secret: "second"}); err != nil || st.Epoch < 2 {
			t.Fatalf("the next term: %+v, %v", st.Record, err)
		}
		_, err = other.Renew(ctx, rules.Renew{Name: "event", Secret: "second"}) // its second write, as the release was
		must(t, err)
		if _, err = first.Acquire(ctx, rules.Acquire{Name: "event", Holder: "rival", Secret: "third"}); rules.RefusalOf(err) == nil {
			t.Fatalf("a rival got %v", err)
		}
	})
}

func TestCallersOnThreeServersNeverExceedTheirSlots(t *testing.T) {
	t.Parallel()
	const slots = 5
	url := testdb.URL(t)
	servers := []*lease.Service{serve(t, url), serve(t, url), serve(t, url)}
	var inUse [slots]atomic.Int32
	var callers sync.WaitGroup
	for i := range 60 {
		callers.Go(func() {
			s, secret := servers[i%3], fmt.Sprint(i)
			st, err := untilAnswered(t.Context(), s, rules.Acquire{Name: "pool", Holder: secret, Secret: secret, Proposed: true, Slots: slots, TTL: time.Hour, Wait: time.Minute})
			if err != nil {
				t.Error(err)
				return
			}
			_, slot, _ := rules.SlotOf(st.Name)
			if inUse[slot].Add(1) > 1 {
				t.Errorf("%s has two holders", st.Name)
			}
			if _, err = s.Renew(t.Context(), rules.Renew{Name: st.Name, Secret: secret}); err == nil {
				inUse[slot].Add(-1)
				_, err = s.Release(t.Context(), rules.Release{Name: []string{st.Name, "pool"}[i%2], Secret: secret})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
}

// untilAnswered repeats a request that a busy machine has cost its place.
func untilAnswered(ctx context.Context, s *lease.Service, a rules.Acquire) (st rules.Status, err error) {
	for range 10 {
		if st, err = s.Acquire(ctx, a); err == nil {
			break
		}
	}
	return st, err
}
