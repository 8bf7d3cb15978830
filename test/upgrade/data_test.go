package upgrade

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/readme"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

var (
	yearly = leasesvc.Options{Schedule: "@yearly", Timezone: "Asia/Tokyo"}
	ticked = leasesvc.Options{Tick: time.Now().Truncate(time.Second), Attempts: 2}
)

// writeFormat1 leaves a lease in each state that the first release knows. It returns a check of what they mean.
func (c caller) writeFormat1() func(caller) {
	held := c.acquire("held", leasesvc.Options{Holder: "web-1", Value: "10.0.0.1", Priority: 3})
	c.runYearly("succeeded", yearly.Timezone)
	c.release(c.acquire("failed", ticked), 3)
	c.release(c.acquire("min-hold", leasesvc.Options{MinHold: time.Hour}), 0)
	revoked, forced := c.acquire("revoked", leasesvc.Options{}), c.acquire("forced", leasesvc.Options{})
	c.must(c.Revoke(c.t.Context(), revoked.Name, revoked.Epoch, leasesvc.RevokeOptions{Reason: "maintenance"}))
	c.must(c.Revoke(c.t.Context(), forced.Name, forced.Epoch, leasesvc.RevokeOptions{Force: true}))
	c.release(c.acquire("forgotten", leasesvc.Options{}), 0)
	c.must(nil, c.Forget(c.t.Context(), "forgotten"))

	return func(c caller) {
		c.renew(held) // by a swap, since its row lacks the new columns
		c.renew(held)
		for _, name := range []string{"held", "min-hold", "revoked"} {
			c.wantRefused(name, leasesvc.Options{}, leasesvc.ErrHeld)
		}
		c.wantStatus("POST", "/leases/revoked/renew?secret="+string(revoked.Secret), http.StatusGone)
		c.wantRefused("succeeded", yearly, leasesvc.ErrTickTaken)
		c.release(c.acquire("failed", ticked), 3)
		c.wantRefused("failed", ticked, leasesvc.ErrTickTaken)
		c.wantEpochAbove("forgotten", 1)
	}
}

// writeFormat2 adds what the second release stores.
func (c caller) writeFormat2(database string) func(caller) {
	ctx := c.t.Context()
	pruned := c.acquire("pruned", leasesvc.Options{Retain: 5 * time.Second})
	c.release(pruned, 0)
	c.must(c.Pause(ctx, "paused", leasesvc.PauseOptions{Reason: "maintenance"}))
	c.must(c.Expect(ctx, "job", leasesvc.ExpectOptions{Schedule: "@yearly", Late: time.Hour, Failures: 3, Group: "web"}))
	c.must(c.Expect(ctx, "leader", leasesvc.ExpectOptions{Held: true, Late: time.Hour}))
	saved := c.acquire("saved", leasesvc.Options{})
	c.wantStatus("POST", "/leases/saved/renew?checkpoint=page+7&secret="+string(saved.Secret), http.StatusOK)
	c.must(nil, c.SaveOutput(ctx, saved.Name, saved.Secret, "last words", false))
	c.release(saved, 1)
	c.release(c.acquire("done", leasesvc.Options{Once: true}), 0)
	slot := c.acquire("pool", leasesvc.Options{Slots: 1})
	unconfirmed := c.acquire("unconfirmed", leasesvc.Options{ConfirmWithin: 30 * time.Minute})
	retried := c.acquire("retried", leasesvc.Options{Tick: ticked.Tick})
	c.release(retried, 1)
	c.must(c.Retry(ctx, retried.Name, retried.Epoch))

	// The successor's request ends with this server, and leaves the hand-over behind.
	handed := c.acquire("handed", leasesvc.Options{})
	const successor = "/leases/handed/acquire?holder=next&wait=20s&secret=the-secret-of-the-successor"
	go http.Post(c.url+successor, "", nil) //nolint:errcheck // the server stops under it
	eventually(c.t, "the successor waits", func() bool { return len(c.get("handed").Candidates) == 1 })
	c.must(c.Revoke(ctx, handed.Name, handed.Epoch, leasesvc.RevokeOptions{To: "next"}))
	eventually(c.t, "a row is pruned", func() bool { return !hasRow(c.t, database, "pruned") })

	return func(c caller) {
		c.wantShown("/leases/saved/output", "last words")
		c.wantShown("/metrics", `leasesvc_lease_paused{lease="paused"} 1`)
		c.wantRefused("paused", leasesvc.Options{}, leasesvc.ErrHeld)
		c.wantRefused("done", leasesvc.Options{Once: true}, leasesvc.ErrDone)
		c.wantRefused("pool", leasesvc.Options{Slots: 1}, leasesvc.ErrHeld)
		c.release(slot, 0)
		c.acquire("pool", leasesvc.Options{Slots: 1})
		c.acquire("retried", leasesvc.Options{Tick: ticked.Tick})
		c.wantEpochAbove("pruned", pruned.Epoch)
		if grant := c.acquire("saved", leasesvc.Options{}); grant.Checkpoint != "page 7" {
			c.t.Errorf("the checkpoint became %q", grant.Checkpoint)
		}
		if c.renew(unconfirmed); c.get("unconfirmed").Unconfirmed {
			c.t.Error("a renewal did not confirm the term")
		}
		c.release(handed, 0)
		c.wantStatus("POST", successor, http.StatusOK)
	}
}

// everything is what the server says of each lease and its history, by path.
func (c caller) everything() map[string]any {
	page, err := c.List(c.t.Context(), leasesvc.ListOptions{})
	c.must(nil, err)
	all := map[string]any{"the number of leases": len(page.Leases)}
	for _, lease := range page.Leases {
		for _, path := range []string{"/leases/" + lease.Name, "/leases/" + lease.Name + "/history"} {
			var reply map[string]any
			c.must(nil, json.Unmarshal([]byte(c.wantStatus("GET", path, http.StatusOK)), &reply))
			all[path] = reply
		}
	}
	return all
}

// includes reports whether now has all that before had, apart from what time alone changes.
func includes(now, before any) bool {
	switch before := before.(type) {
	case map[string]any:
		now, _ := now.(map[string]any)
		for field, value := range before {
			if field != "expires_in_ms" && field != "candidates" && !includes(now[field], value) {
				return false
			}
		}
		return true
	case []any:
		now, _ := now.([]any)
		for i := range min(len(now), len(before)) {
			if !includes(now[i], before[i]) {
				return false
			}
		}
		return len(now) == len(before)
	}
	return reflect.DeepEqual(now, before)
}

func upgrade(c caller, server *testbin.Server) {
	before := c.everything()
	server.Stop()
	server.RestartAs(testbin.Current(c.t))
	now := c.everything()
	for path, want := range before {
		if !includes(now[path], want) {
			c.t.Errorf("%s was\n%+v\nand is now\n%+v", path, want, now[path])
		}
	}
}

func TestEveryKindOfLeaseOpensWholeAndTheReadmesStepsWork(t *testing.T) {
	eachReleaseAndStore(t, func(t *testing.T, format int, release testbin.Binary, database string) {
		server := release.Serve(t, database)
		c := newCaller(t, server.URL)
		checks := []func(caller){c.writeFormat1()}
		if format >= 2 {
			checks = append(checks, c.writeFormat2(database))
		}
		upgrade(c, server)
		for _, check := range checks {
			check(c)
		}
		readme.FollowSteps(t, server.URL)
		readme.FollowCronStep(t, server.URL)
	})
}

// The first release could write a row that the second had extended, and left the extension as it was.
func TestRowsThatBothReleasesWroteOpenWhole(t *testing.T) {
	onBothStores(t, func(t *testing.T, database string) {
		releases, ctx := testbin.Releases(t), t.Context()
		server := releases[1].Serve(t, database)
		c := newCaller(t, server.URL)
		confirmed := c.acquire("confirmed", leasesvc.Options{ConfirmWithin: 30 * time.Minute})
		revoked := c.acquire("revoked", ticked)
		c.must(c.Revoke(ctx, revoked.Name, revoked.Epoch, leasesvc.RevokeOptions{}))
		c.must(c.Expect(ctx, "job", leasesvc.ExpectOptions{Schedule: "@yearly", Group: "web"}))
		retained := c.acquire("retained", leasesvc.Options{Retain: time.Hour})

		server.RestartAs(releases[0])
		c.renew(confirmed)
		c.release(revoked, 0)
		c.runYearly("job", "UTC")
		c.release(retained, 0)
		c.release(c.acquire("retained", leasesvc.Options{}), 0)

		upgrade(c, server)
		if c.get("confirmed").Unconfirmed || c.get("job").Expect == nil || c.get("retained").RetainMillis != 0 {
			t.Errorf("the leases are %+v, %+v and %+v", c.get("confirmed"), c.get("job"), c.get("retained"))
		}
		if lease, err := c.Retry(ctx, revoked.Name, revoked.Epoch); err == nil {
			t.Errorf("G5: a tick that had succeeded was reopened: %+v", lease)
		}
	})
}

func TestKeysAndARecoveryOutliveAnUpgrade(t *testing.T) {
	eachReleaseAndStore(t, func(t *testing.T, _ int, release testbin.Binary, database string) {
		onDatabase := func(args ...string) string { return release.Run(t, 0, append(args, "--database", database)...) }
		onDatabase("migrate")
		onDatabase("recover", "--failover-grace", "1h")
		key := regexp.MustCompile(`lsk_\S+`)
		confined, revoked := key.FindString(onDatabase("keys", "create", "web", "--prefix", "web/")), key.FindString(onDatabase("keys", "create", "old"))
		onDatabase("keys", "revoke", "old")

		address := testbin.Serve(t, database).Addr()
		as := func(key string) caller { return caller{t: t, url: fmt.Sprintf("http://:%s@%s", key, address)} }
		as(revoked).wantStatus("GET", "/leases", http.StatusUnauthorized)
		as(confined).wantStatus("POST", "/leases/other/acquire", http.StatusForbidden)
		if body := as(confined).wantStatus("POST", "/leases/web%2Fa/acquire", http.StatusServiceUnavailable); !strings.Contains(body, "recovering") {
			t.Errorf("during the grace: %s", body)
		}
	})
}

func TestAnAlertThatWasNotDeliveredBeforeAnUpgradeIsDeliveredAndResolvedAfterIt(t *testing.T) {
	onBothStores(t, func(t *testing.T, database string) {
		var up atomic.Bool
		refused, accepted := make(chan string, 100), make(chan string, 100)
		receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); up.Load() {
				accepted <- string(body)
			} else {
				w.WriteHeader(http.StatusInternalServerError)
				refused <- string(body)
			}
		}))
		defer receiver.Close()
		release := testbin.Releases(t)[1]
		release.Run(t, 0, "migrate", "--database", database)
		release.Run(t, 0, "alerts", "add", "pager", receiver.URL, "--database", database)
		server := release.Serve(t, database)
		c := newCaller(t, server.URL)
		c.release(c.acquire("job", leasesvc.Options{Tick: ticked.Tick}), 1)
		eventually(t, "the alert is tried", func() bool { return len(refused) > 0 })

		upgrade(c, server)
		up.Store(true)
		c.release(c.acquire("job", leasesvc.Options{Tick: ticked.Tick.Add(time.Second)}), 0)
		eventually(t, "two alerts arrive", func() bool { return len(accepted) == 2 })
		if first, second := <-accepted, <-accepted; first != <-refused || !strings.Contains(second, "lease.recovered") {
			t.Errorf("the receiver got %s and %s", first, second)
		}
	})
}
