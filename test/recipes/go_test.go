package recipes

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/fence"
	"github.com/leasesvc/leasesvc/clients/go/leasesvctest"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// examples returns the page's code blocks in one language.
func examples(t *testing.T, page, language string, want int) (blocks []string) {
	t.Helper()
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, "../../docs/"+page), -1) {
		blocks = append(blocks, m[1])
	}
	if len(blocks) != want {
		t.Fatalf("the page has %d examples in %s, and %d are tested", len(blocks), language, want)
	}
	return blocks
}

func TestThePageShowsTheCodeThatIsRun(t *testing.T) {
	source := strings.ReplaceAll(read(t, "examples_test.go"), "\n\t", "\n")
	for _, example := range examples(t, "recipes.md", "go", 7) {
		if !strings.Contains(source, " {\n"+example+"}\n") {
			t.Errorf("no function in examples_test.go has the body\n%s", example)
		}
	}
}

func TestAtMostFiveAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, began := leasesvctest.NewLocal(t), time.Now()
		var inside atomic.Int64
		var callers sync.WaitGroup
		for range 15 {
			callers.Go(func() {
				err := limit(t.Context(), server.Client(), func(context.Context) error {
					defer inside.Add(-1)
					if inside.Add(1) > 5 {
						t.Error("a sixth caller got in")
					}
					time.Sleep(time.Second)
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		if took := time.Since(began); took < 3*time.Second || took >= 5*time.Second {
			t.Errorf("three rounds of a second took %v", took)
		}
	})
}

func TestReadersShareAndAWriterIsAloneAndNeitherStarves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, began := leasesvctest.NewLocal(t), time.Now()
		var lock sync.RWMutex
		var callers sync.WaitGroup
		for i := range 8 {
			writes, enter, leave := i < 2, lock.TryRLock, lock.RUnlock
			if writes {
				enter, leave = lock.TryLock, lock.Unlock
			}
			callers.Go(func() {
				for client := server.Client(); time.Since(began) < 15*time.Second; {
					asked := time.Now()
					err := readOrWrite(t.Context(), client, writes, func(context.Context, *leasesvc.Term) error {
						if !enter() {
							return errors.New("a writer is not alone")
						}
						defer leave()
						time.Sleep(time.Second + time.Duration(i)*30*time.Millisecond)
						return nil
					})
					// Two writers part the readers into three spells at most. One by one, all would take 9 s.
					if took := time.Since(asked); err != nil || took > 6*time.Second {
						t.Errorf("a turn took %v: %v", took, err)
						return
					}
				}
			})
		}
		callers.Wait()
	})
}

func TestAnEventIsHandledUntilThatSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := leasesvctest.NewLocal(t)
		var calls, failures atomic.Int64
		handle := func(context.Context, string) (string, error) {
			time.Sleep(time.Second)
			if calls.Add(1) == 1 {
				return "", errors.New("no disk")
			}
			return "receipt", nil
		}
		var deliveries sync.WaitGroup
		for range 4 {
			deliveries.Go(func() {
				if receipt, _ := deliver(t.Context(), server.Client(), "17", handle); receipt != "receipt" {
					failures.Add(1)
				}
			})
		}
		deliveries.Wait()
		if calls.Load() != 2 || failures.Load() != 1 {
			t.Errorf("%d calls, and %d deliveries failed", calls.Load(), failures.Load())
		}
		if lease, err := server.Client().Get(t.Context(), "event/17"); err != nil || !lease.Done || lease.RetainMillis != (72*time.Hour).Milliseconds() {
			t.Errorf("%+v, %v", lease, err)
		}
	})
}

func TestAJobRunsOnOneReplicaWithASecondAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := leasesvctest.NewLocal(t)
		time.Sleep(time.Second) // or midnight would be the first tick
		ctx, cancel := context.WithTimeout(t.Context(), 11*time.Minute)
		defer cancel()
		var mu sync.Mutex
		var ticks []string
		var replicas sync.WaitGroup
		for range 3 {
			replicas.Go(func() {
				err := schedule(ctx, server.Client(), func(_ context.Context, tick time.Time) error {
					mu.Lock()
					defer mu.Unlock()
					if ticks = append(ticks, tick.Format("15:04")); len(ticks) == 1 {
						return errors.New("no disk")
					}
					return nil
				})
				if !errors.Is(err, context.DeadlineExceeded) {
					t.Error(err)
				}
			})
		}
		replicas.Wait()
		if got := strings.Join(ticks, " "); got != "00:05 00:05 00:10" {
			t.Errorf("ran for %s", got)
		}
	})
}

func TestTransfersInBothDirectionsNeitherOverlapNorDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := leasesvctest.NewLocal(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var inside atomic.Int64
		var callers sync.WaitGroup
		for i := range 9 {
			from, to := "abc"[i%3:][:1], "bca"[i%3:][:1]
			callers.Go(func() {
				err := transfer(ctx, server.Client(), from, to, func(context.Context) error {
					defer inside.Add(-1)
					if inside.Add(1) > 1 {
						return errors.New("two transfers share an account")
					}
					time.Sleep(time.Second)
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
	})
}

func TestAnOrderIsWrittenOnceThoughTheServiceForgetsIt(t *testing.T) {
	url, client := testdb.URL(t), leasesvctest.NewServer(t).Client()
	testdb.Exec(t, url, fence.SQL(), "CREATE TABLE orders (number bigserial, event text)")
	db, _ := sql.Open("pgx", url)
	defer db.Close()
	for range 2 {
		if number, err := order(t.Context(), client, db, "17"); number != 1 || err != nil || client.Forget(t.Context(), "order/17") != nil {
			t.Errorf("got %d, %v", number, err)
		}
	}
}
