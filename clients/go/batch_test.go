package leasesvc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

const trip = 2 * time.Millisecond

// distant makes calls overlap, as any real network does.
func distant(x *exchange) reply { return x.after(trip, x.pass()) }

// otherwiseDistant applies a fault to batches alone.
func otherwiseDistant(fault func(*exchange) reply) func(*exchange) reply {
	return func(x *exchange) reply {
		if x.route == "batch" {
			return fault(x)
		}
		return distant(x)
	}
}

// behindTwo runs the calls at once, while two other acquires are on their way.
func (w *world) behindTwo(client *leasesvc.Client, calls ...func()) {
	var all sync.WaitGroup
	for i := range 2 {
		all.Go(func() {
			must(client.Acquire(w.Context(), fmt.Sprint("ahead-", i, "-", w.elapsed()), leasesvc.Options{}))
		})
	}
	for _, call := range calls {
		synctest.Wait()
		all.Go(call)
	}
	all.Wait()
}

func (w *world) acquiring(client *leasesvc.Client, name string) func() {
	return func() {
		if grant, err := client.Acquire(w.Context(), name, leasesvc.Options{}); err != nil || grant.Name != name || grant.Epoch != 1 {
			w.Errorf("%s: got %+v, %v", name, grant, err)
		}
	}
}

func (w *wire) wantRequests(t testing.TB, route string, want int) {
	t.Helper()
	if got := len(w.requests(route)); got != want {
		t.Errorf("%d requests to %s, want %d", got, route, want)
	}
}

func TestALoneCallGoesAtOnceByItsOwnRoute(t *testing.T) {
	inWorld(t, func(w *world) {
		client, wire := w.client(distant)
		for range 5 {
			grant := must(client.Acquire(w.Context(), "job", leasesvc.Options{}))
			must(client.Release(w.Context(), "job", grant.Secret, leasesvc.Result{}))
		}
		wantBetween(w, "ten calls", w.elapsed(), 10*trip, 10*trip)
		wire.wantRequests(w, "batch", 0)
	})
}

func TestCallsThatOverlapShareARequestAndKeepTheirOwnAnswers(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx := w.Context()
		w.hold("held", ttl)
		mine := w.hold("mine", ttl)
		done := must(w.direct.Acquire(ctx, "event", leasesvc.Options{Once: true}))
		must(w.direct.Release(ctx, "event", done.Secret, leasesvc.Result{Checkpoint: new("42")}))

		client, wire := w.client(distant)
		errs := make([]error, 4)
		var released leasesvc.Lease
		w.behindTwo(client, w.acquiring(client, `team/"né" <b>`),
			func() { _, errs[0] = client.Acquire(ctx, "held", leasesvc.Options{}) },
			func() { _, errs[1] = client.Acquire(ctx, "event", leasesvc.Options{Once: true}) },
			func() { _, errs[2] = client.Acquire(ctx, "bad", leasesvc.Options{Schedule: "often"}) },
			func() { released, errs[3] = client.Release(ctx, "mine", mine.Secret, leasesvc.Result{ExitCode: 3}) })

		for i, want := range [][]error{{leasesvc.ErrHeld}, {leasesvc.ErrDone}, {leasesvc.ErrInvalid}, nil} {
			wantErr(w, errs[i], want...)
		}
		held, _ := errors.AsType[*leasesvc.Error](errs[0])
		result, _ := errors.AsType[*leasesvc.Error](errs[1])
		if held.Lease.Holder != "rival" || result.Checkpoint != "42" || *released.Previous.ExitCode != 3 {
			w.Errorf("got %+v, %+v and %+v", held, result, released)
		}
		wire.wantRequests(w, "acquire", 2)
		wire.wantRequests(w, "batch", 1)
		wantBetween(w, "all calls", w.elapsed(), 2*trip, 2*trip)
	})
}

func TestSlotsAndTheCallersOwnSecretsStayOutOfBatches(t *testing.T) {
	for name, options := range map[string]leasesvc.Options{"slots": {Slots: 2}, "secret": {Secret: "chosen-by-the-caller"}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				client, wire := w.client(distant)
				call := func() { must(client.Acquire(w.Context(), "job", options)) }
				w.behindTwo(client, call, call)
				wire.wantRequests(w, "batch", 0)
			})
		})
	}
}

func TestACrowdIsSplitWithinTheLimitsOfABatch(t *testing.T) {
	for _, value := range []string{"", strings.Repeat(`"`, 4096)} {
		t.Run(fmt.Sprint(len(value)), func(t *testing.T) {
			inWorld(t, func(w *world) {
				client, wire := w.client(distant)
				var all sync.WaitGroup
				for i := range 1100 - len(value)/4 {
					all.Go(func() { must(client.Acquire(w.Context(), fmt.Sprint(i), leasesvc.Options{Value: value})) })
				}
				all.Wait()
				if plain, batches := len(wire.requests("acquire")), len(wire.requests("batch")); plain > 3 || batches < 2 {
					w.Errorf("%d plain requests and %d batches", plain, batches)
				}
			})
		})
	}
}

func TestTextThatJSONWouldAlterIsRefusedAsItIsAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(distant)
		var err error
		w.behindTwo(client, w.acquiring(client, "a"), w.acquiring(client, "b"),
			func() { _, err = client.Acquire(w.Context(), "c", leasesvc.Options{Value: "\xff"}) })
		wantErr(w, err, leasesvc.ErrInvalid)
	})
}

func TestRenewalsNeverWaitForAcquires(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(func(x *exchange) reply {
			if x.route == "acquire" || bytes.Contains(x.body, []byte(`"acquire"`)) {
				return x.after(500*time.Millisecond, x.pass())
			}
			return distant(x)
		})
		calls := []func(){w.acquiring(client, "a"), w.acquiring(client, "b")}
		for i := range 5 {
			grant := w.hold(fmt.Sprint("held-", i), ttl)
			calls = append(calls, func() {
				must(client.Renew(w.Context(), leasesvc.Renewal{Name: grant.Name, Secret: grant.Secret}))
				wantBetween(w, "a renewal", w.elapsed(), trip, 2*trip)
			})
		}
		w.behindTwo(client, calls...)
	})
}

func TestSlowRequestsHoldUpLaterCallsOnlyBriefly(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(func(x *exchange) bool { return strings.Contains(x.URL.Path, "ahead") },
			func(x *exchange) reply { return x.after(time.Second, x.pass()) }))
		w.behindTwo(client, func() {
			w.acquiring(client, "a")()
			wantBetween(w, "the call", w.elapsed(), 0, 10*time.Millisecond)
		})
	})
}

func TestEachCallOfAFailedBatchIsRetriedWithItsOwnSecret(t *testing.T) {
	for name, fault := range map[string]func(*exchange) reply{
		"lost reply": (*exchange).dropReply,
		"silence":    (*exchange).hang,
		"502":        func(*exchange) reply { return canned(http.StatusBadGateway, "text/html", "<html>") },
		"short list": func(x *exchange) reply {
			x.pass()
			return canned(http.StatusOK, "application/json", `{"results":[{}]}`)
		},
		"no grants": func(*exchange) reply { return canned(http.StatusOK, "application/json", `{"results":[{},{}]}`) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				client, wire := w.client(otherwiseDistant(fault))
				w.behindTwo(client, w.acquiring(client, "a"), w.acquiring(client, "b"))
				wire.wantRequests(w, "batch", 1)
			})
		})
	}
}

func TestCallsGoAloneWhereThereAreNoBatchesUntilThatMayHaveChanged(t *testing.T) {
	for name, refuse := range map[string]func(*exchange) reply{
		"wrong route": func(x *exchange) reply { x.URL.Path = "/unheard-of"; return x.pass() },
		"proxy":       func(*exchange) reply { return canned(http.StatusServiceUnavailable, "text/html", "<html>") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				client, wire := w.client(otherwiseDistant(refuse))
				for i, wantBatches := range []int{1, 1, 2} {
					w.behindTwo(client, w.acquiring(client, fmt.Sprint("a", i)), w.acquiring(client, fmt.Sprint("b", i)))
					wire.wantRequests(w, "batch", wantBatches)
					time.Sleep(40 * time.Second)
				}
			})
		})
	}
}

func TestACallerWhoLeavesABatchCostsTheOthersNothingAndKeepsNoLease(t *testing.T) {
	inWorld(t, func(w *world) {
		// The batch is slow on the way there, so the first withdrawal overtakes it.
		client, wire := w.client(otherwiseDistant(func(x *exchange) reply {
			pause(x.Context(), 500*time.Millisecond)
			return x.pass()
		}))
		leaving := func(name string, after time.Duration) func() {
			return func() {
				ctx, cancel := context.WithCancel(w.Context())
				time.AfterFunc(after, cancel)
				_, err := client.Acquire(ctx, name, leasesvc.Options{})
				wantErr(w, err, context.Canceled)
				wantBetween(w, "leaving", w.elapsed(), after, after+trip)
			}
		}
		w.behindTwo(client, leaving("unsent", trip/2), leaving("sent", 100*time.Millisecond), w.acquiring(client, "stays"))
		time.Sleep(time.Second)

		wire.wantRequests(w, "batch", 1)
		w.wantEnded("sent", 1, "unstarted")
		_, err := w.direct.Get(w.Context(), "unsent")
		wantErr(w, err, leasesvc.ErrNotFound)
	})
}

func TestABatchIsBrokenOffWhenAllItsCallersHaveLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		client, wire := w.client(otherwiseDistant((*exchange).hang))
		ctx, cancel := context.WithTimeout(w.Context(), 100*time.Millisecond)
		defer cancel()
		leaving := func() { _, _ = client.Acquire(ctx, "job", leasesvc.Options{}) }
		w.behindTwo(client, leaving, leaving)
		if wire.requests("batch")[0].Context().Err() == nil {
			w.Error("the request is still open")
		}
		time.Sleep(time.Second) // for the second withdrawals
	})
}
