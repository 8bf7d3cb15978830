package leasesvc_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func entries(x *exchange) int { return bytes.Count(x.body, []byte(`"secret"`)) }

func TestRenewalsOfManyTermsAreGatheredUpToTheLimit(t *testing.T) {
	const terms = 1050
	inWorld(t, func(w *world) {
		client, wire := w.client(nil)
		var holders sync.WaitGroup
		for i := range terms {
			holders.Go(func() {
				time.Sleep(time.Duration(i%5) * 100 * time.Millisecond)
				if err := client.Do(w.Context(), fmt.Sprint("job-", i), leasesvc.Options{}, lasting(ttl/3+time.Second)); err != nil {
					w.Error(err)
				}
			})
		}
		holders.Wait()
		var renewed, largest int
		for _, x := range wire.requests("renewals") {
			renewed, largest = renewed+entries(x), max(largest, entries(x))
		}
		if calls := len(wire.requests("renewals")) + len(wire.requests("renew")); calls > 6 || largest != 1000 || renewed < 2*terms {
			w.Errorf("%d calls renewed %d terms, at most %d at once", calls, renewed, largest)
		}
	})
}

func TestGatheredTermsKeepTheirOwnFates(t *testing.T) {
	inWorld(t, func(w *world) {
		client, wire := w.client(when(w.during(time.Minute, time.Hour), (*exchange).hang))
		var holders sync.WaitGroup
		for name, c := range map[string]struct{ ttl, from, to time.Duration }{
			"revoked": {30 * time.Second, 20 * time.Second, 25 * time.Second},
			"short":   {30 * time.Second, 75 * time.Second, 80 * time.Second},
			"long":    {36 * time.Second, 78 * time.Second, 84 * time.Second},
		} {
			holders.Go(func() {
				wantErr(w, client.Do(w.Context(), name, leasesvc.Options{TTL: c.ttl}, func(ctx context.Context, _ *leasesvc.Term) error {
					<-ctx.Done()
					wantBetween(w, name+" stopped", w.elapsed(), c.from, c.to)
					return nil
				}), leasesvc.ErrLost)
			})
		}
		time.Sleep(20 * time.Second)
		must(w.direct.Revoke(w.Context(), "revoked", 1, leasesvc.RevokeOptions{}))
		holders.Wait()
		if wire.requests("renewals") == nil {
			w.Error("nothing was gathered")
		}
	})
}

func TestOneSlowRenewalHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(func(x *exchange) bool { return x.route == "renewals" && x.nth <= 2 }, (*exchange).hang))
		var holders sync.WaitGroup
		for i, ttl := range []time.Duration{time.Second, ttl, ttl} {
			holders.Go(func() {
				wantErr(w, client.Do(w.Context(), fmt.Sprint("job-", i), leasesvc.Options{TTL: ttl}, lasting(15*time.Second)))
			})
		}
		holders.Wait()
	})
}

// G8
func TestGatheredRenewalsLeaveAServerThatHasLostItsDatabase(t *testing.T) {
	inWorld(t, func(w *world) {
		const fault = `{"status":503,"code":"unavailable","detail":"no database"}`
		client, _ := w.client(when(func(x *exchange) bool { return x.route == "renewals" && x.Host == hostA }, func(*exchange) reply {
			return canned(http.StatusServiceUnavailable, "application/problem+json", fault)
		}), hostA, hostB)
		var holders sync.WaitGroup
		for _, name := range []string{"a", "b"} {
			holders.Go(func() { wantErr(w, client.Do(w.Context(), name, leasesvc.Options{}, lasting(ttl))) })
		}
		holders.Wait()
	})
}

func TestRenewAllSplitsByTheBodyLimitAndKeepsTheOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		client, wire := w.client(nil)
		grant, value := w.hold("job", ttl), strings.Repeat("<", 4096) // six bytes each in JSON
		var renewals []leasesvc.Renewal
		for range 16 {
			renewals = append(renewals,
				leasesvc.Renewal{Name: "job", Secret: grant.Secret, Value: &value, TTL: time.Minute},
				leasesvc.Renewal{Name: "", Secret: grant.Secret},
				leasesvc.Renewal{Name: "job", Secret: grant.Secret, Value: &value, Epoch: 2},
				leasesvc.Renewal{Name: "unknown", Secret: grant.Secret, Value: &value})
		}
		for i, result := range client.RenewAll(w.Context(), renewals) {
			wantErr(w, result.Err, [][]error{nil, {leasesvc.ErrInvalid}, {leasesvc.ErrLost}, {leasesvc.ErrLost}}[i%4]...)
			if result.Err == nil && (result.Grant.Value != value || result.Grant.TTLMillis != 60000) {
				w.Errorf("result %d has a TTL of %d ms and %d bytes of value", i, result.Grant.TTLMillis, len(result.Grant.Value))
			}
		}
		if n := len(wire.requests("renewals")); n != 2 {
			w.Errorf("took %d requests, want 2", n)
		}
	})
}
