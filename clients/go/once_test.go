package leasesvc_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func returning[T any](value T) func(context.Context, *leasesvc.Term) (T, error) {
	return func(context.Context, *leasesvc.Term) (T, error) { return value, nil }
}

func TestOnceStoresTheLargestValueAndNamesTheSizeOfALargerOne(t *testing.T) {
	inWorld(t, func(w *world) {
		largest := strings.Repeat("<é\x7f", 4095) + ".."
		for _, offered := range []string{largest, "another"} {
			if got, err := leasesvc.Once(w.Context(), w.direct, "event", "1", leasesvc.Options{}, returning(offered)); got != largest || err != nil {
				w.Errorf("got %d bytes, %v", len(got), err)
			}
		}
		_, err := leasesvc.Once(w.Context(), w.direct, "event", "2", leasesvc.Options{}, returning(largest+"."))
		wantText(w.T, err, "16385 bytes")
		_, err = leasesvc.Once(w.Context(), w.direct, "event", "2", leasesvc.Options{}, returning(""))
		wantErr(w, err, leasesvc.ErrDone)
		_, err = leasesvc.Once(w.Context(), w.direct, "event", "1", leasesvc.Options{}, returning(0))
		wantText(w.T, err, "is no int")
	})
}

func TestDuplicatesThatShareABatchGetTheValue(t *testing.T) {
	inWorld(t, func(w *world) {
		must(leasesvc.Once(w.Context(), w.direct, "event", "1", leasesvc.Options{}, returning(7)))
		client, wire := w.client(distant)
		duplicate := func() {
			if got, err := leasesvc.Once(w.Context(), client, "event", "1", leasesvc.Options{}, returning(8)); got != 7 || err != nil {
				w.Errorf("got %d, %v", got, err)
			}
		}
		w.behindTwo(client, duplicate, duplicate)
		wire.wantRequests(w, "batch", 1)
	})
}

func TestOnceKeepsWhatTheWorkChoseToRecord(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, exitCode := range []int{3, 0} {
			must(leasesvc.Once(w.Context(), w.direct, "event", "1", leasesvc.Options{}, func(_ context.Context, term *leasesvc.Term) (int, error) {
				term.SetResult(leasesvc.Result{ExitCode: exitCode, Note: "mine", Checkpoint: new("page 2")})
				return exitCode, nil
			}))
			if l := must(w.direct.Get(w.Context(), "event/1")); l.Done != (exitCode == 0) || l.Previous.Note != "mine" || l.Checkpoint != "page 2" {
				w.Fatalf("after the exit code %d: %+v, %+v", exitCode, l, l.Previous)
			}
		}
	})
}

func TestOnceTakesNoNumberBeyondHTTPsForAStatus(t *testing.T) {
	inWorld(t, func(w *world) {
		type answer struct{ StatusCode int }
		for _, offered := range []answer{{600}, {200}} {
			if got := must(leasesvc.Once(w.Context(), w.direct, "event", "1", leasesvc.Options{}, returning(offered))); got.StatusCode != 600 {
				w.Errorf("got %v", got)
			}
		}
	})
}

func TestWorkThatFailsOnAnotherLeasesReleaseHasNotRunToItsEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := leasesvc.Once(w.Context(), w.direct, "event", "1", leasesvc.Options{}, func(context.Context, *leasesvc.Term) (int, error) {
			return 0, leasesvc.ErrUnreleased
		})
		if err == nil || errors.Is(err, leasesvc.ErrUnreleased) {
			w.Errorf("got %v", err)
		}
	})
}

func TestOnceReturnsTheValueOfWorkThatItCouldNotRecord(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(on("release"), reset))
		var heard errorLog
		got, err := leasesvc.Once(w.Context(), client, "event", "1", leasesvc.Options{OnError: heard.add}, returning(7))
		if got != 7 || err != nil || len(heard.matching("was not released")) != 1 {
			w.Errorf("got %d, %v, and heard %v", got, err, heard.matching(""))
		}
	})
}

func TestOnceRecordsWorkThatOutlastedAnOutageAndItsTerm(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(w.during(time.Second, time.Minute), reset))
		quiet := leasesvc.Options{OnError: func(error) {}}
		first, err := leasesvc.Once(w.Context(), client, "event", "1", quiet, func(context.Context, *leasesvc.Term) (int, error) {
			time.Sleep(2 * time.Minute)
			return 7, nil
		})
		if second := must(leasesvc.Once(w.Context(), w.direct, "event", "1", quiet, returning(8))); first != 7 || err != nil || second != 7 {
			w.Errorf("got %d, %v, and then %d", first, err, second)
		}
	})
}
