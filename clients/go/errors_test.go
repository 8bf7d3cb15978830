package leasesvc_test

import (
	"context"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func wantText(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || strings.Count(err.Error(), part) != 1 {
			t.Errorf("%v does not say %s once", err, part)
		}
	}
}

func TestErrorsNameTheLeaseAndTheHolderAndFitWhatWasDone(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, me := w.Context(), leasesvc.Options{Holder: "me"}
		rival := w.hold("held", time.Hour)
		err := w.direct.Do(ctx, "held", leasesvc.Options{Holder: "me", Wait: time.Minute}, w.never)
		wantText(w, err, `lease "held"`, `"rival" holds epoch 1`, `"me"`, "after waiting 1m0s")
		if _, bare := err.(*leasesvc.Error); !bare || strings.Contains(err.Error(), "join the queue") { //nolint:errorlint // callers may assert the type
			w.Errorf("got the %T %v", err, err)
		}
		w.release(rival)
		_, err = w.direct.Renew(ctx, leasesvc.Renewal{Name: "held", Secret: rival.Secret})
		wantText(w, err, `lease "held"`, `"rival" held epoch 1`)
		wantText(w, w.direct.RenewAll(ctx, []leasesvc.Renewal{{Name: "held", Secret: rival.Secret}})[0].Err, `lease "held"`)
		_, err = w.direct.Get(ctx, "unknown")
		wantText(w, err, `lease "unknown"`)
		wantText(w, w.direct.Do(ctx, "job", leasesvc.Options{Holder: "me", TTL: 1}, w.never), `lease "job"`, `"me"`)

		for _, route := range []string{"acquire", "renew", "release"} {
			client, _ := w.client(when(on(route), reset))
			wantText(w, client.Do(ctx, "job of "+route, me, lasting(ttl)), `lease "job of `+route+`"`, `"me"`, errReset.Error())
		}
		err = w.direct.Do(ctx, "job", me, func(ctx context.Context, term *leasesvc.Term) error {
			must(w.direct.Revoke(ctx, "job", 1, leasesvc.RevokeOptions{Reason: "drain"}))
			return lasting(ttl)(ctx, term)
		})
		wantText(w, err, `lease "job"`, `"drain"`)
	})
}

func decodeSlashes(x *exchange) reply {
	x.Request = x.Clone(x.Context())
	x.URL.RawPath = ""
	return x.pass()
}

func TestAProxyThatDecodesTheSlashIsBlamedAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(decodeSlashes)
		for _, name := range []string{"team/job", "team/acquire", "team/job/"} {
			_, err := client.Get(w.Context(), name)
			errs := []error{err, client.Campaign(w.Context(), name, leasesvc.Options{}, w.never)}
			for _, err := range client.Observe(w.Context(), name) {
				errs = append(errs, err)
			}
			for _, err := range errs {
				wantErr(w, err, leasesvc.ErrUnavailable)
				wantText(w, err, "A proxy", name)
			}
		}
		wantBetween(w, "took", w.elapsed(), 0, 0)

		client, _ = w.client(when(func(x *exchange) bool { return x.Host == hostA }, decodeSlashes), hostA, hostB)
		wantErr(w, client.Do(w.Context(), "team/job", leasesvc.Options{}, lasting(0)))
	})
}

func second[T any](_ T, err error) error { return err }
