package kubelock_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/klog/v2"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/kubelock"
	"github.com/leasesvc/leasesvc/clients/go/leasesvctest"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

const name = "controller"

// spell is one time as leader, as client-go's callbacks saw it.
type spell struct {
	who   *controller
	epoch int64
	began time.Time
	ctx   context.Context
}

// controller runs the real leaderelection, and runs it again after each loss.
type controller struct {
	stop func()
}

// cluster is the controllers of one test.
type cluster struct {
	*testing.T
	// unit scales the usual timings of 15, 10 and 2 seconds.
	unit   time.Duration
	spells chan spell
}

func newCluster(t *testing.T, unit time.Duration) *cluster {
	return &cluster{T: t, unit: unit, spells: make(chan spell, 10)}
}

func (c *cluster) start(client *leasesvc.Client, identity string) *controller {
	me, lock := &controller{}, kubelock.New(client, name, identity)
	elector := must(leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, ReleaseOnCancel: true,
		LeaseDuration: 15 * c.unit, RenewDeadline: 10 * c.unit, RetryPeriod: 2 * c.unit,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) { c.spells <- spell{me, lock.Epoch(), time.Now(), ctx} },
			OnStoppedLeading: func() {
				if epoch := lock.Epoch(); epoch != 0 {
					c.Errorf("%s has epoch %d after it stopped leading", identity, epoch)
				}
			},
		},
	}))
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	var running sync.WaitGroup
	me.stop = func() { cancel(); running.Wait() }
	c.Cleanup(me.stop)
	running.Go(func() {
		for ctx.Err() == nil {
			elector.Run(ctx)
		}
	})
	return me
}

// next waits for a spell with this epoch, and checks that the last has ended (G6).
func (c *cluster) next(epoch int64, last *spell) *spell {
	c.Helper()
	select {
	case s := <-c.spells:
		if s.epoch != epoch {
			c.Fatalf("a controller leads with epoch %d, want %d", s.epoch, epoch)
		}
		if last != nil && last.ctx.Err() == nil {
			c.Fatalf("epoch %d began while epoch %d still led", epoch, last.epoch)
		}
		return &s
	case <-time.After(time.Minute):
		c.Fatalf("nobody leads with epoch %d", epoch)
		return nil
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestClientGoElectsAndFailsOverWithTwoServersOnOnePostgres(t *testing.T) {
	t.Parallel()
	database := testdb.URL(t)
	a, b := testbin.Serve(t, database), testbin.Serve(t, database)
	connect := func(urls ...string) *leasesvc.Client { return must(leasesvc.New(leasesvc.Config{URLs: urls})) }
	c := newCluster(t, time.Second/3)

	stranded := c.start(connect(a.URL), "stranded")
	first := c.next(1, nil)
	c.start(connect(a.URL, b.URL), "pod-1")
	c.start(connect(b.URL, a.URL), "pod-2")

	a.Kill()
	second := c.next(2, first)
	second.who.stop()
	third := c.next(3, second)
	if second.who == stranded || third.who == stranded || third.who == second.who {
		t.Error("the lease did not pass through all three controllers")
	}
	terms := must(connect(b.URL).History(t.Context(), name, 0))
	if len(terms) != 2 || terms[0].Outcome != "released" || terms[1].Outcome != "expired" {
		t.Errorf("the history is %+v, want an expiry and then a release", terms)
	}
}

// link leads to an in-process server until it is cut.
type link struct {
	handler http.Handler
	cut     atomic.Bool
}

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	if l.cut.Load() {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	recorder := httptest.NewRecorder()
	served := httptest.NewRequestWithContext(r.Context(), r.Method, r.URL.String(), r.Body)
	served.Header = r.Header
	l.handler.ServeHTTP(recorder, served)
	return recorder.Result(), nil
}

func onFakeClock(t *testing.T, test func(c *cluster, connect func() (*leasesvc.Client, *link))) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		handler := leasesvctest.NewHandler(t)
		test(newCluster(t, time.Second), func() (*leasesvc.Client, *link) {
			l := &link{handler: handler}
			return must(leasesvc.New(leasesvc.Config{URLs: []string{"http://localhost"}, Transport: l})), l
		})
	})
}

// G6
func TestACutOffLeaderStopsInTimeEvenWithReleaseOnCancel(t *testing.T) {
	onFakeClock(t, func(c *cluster, connect func() (*leasesvc.Client, *link)) {
		client, link := connect()
		c.start(client, "a")
		first := c.next(1, nil)
		client, _ = connect()
		c.start(client, "b")
		time.Sleep(61 * time.Second)
		if first.ctx.Err() != nil || len(c.spells) > 0 {
			c.Fatal("a healthy leader was deposed")
		}
		link.cut.Store(true)
		cut := time.Now()
		<-first.ctx.Done()
		if stopped := time.Since(cut); stopped > 12*time.Second {
			c.Errorf("the leader stopped %v after the cut", stopped)
		}
		if replaced := c.next(2, first).began.Sub(cut); replaced > 20*time.Second {
			c.Errorf("it was replaced %v after the cut", replaced)
		}
	})
}

func TestALostTermIsNeverReacquiredWithinOneSpell(t *testing.T) {
	onFakeClock(t, func(c *cluster, connect func() (*leasesvc.Client, *link)) {
		client, _ := connect()
		c.start(client, "a")
		first := c.next(1, nil)
		must(client.Revoke(c.Context(), name, 1, leasesvc.RevokeOptions{Force: true}))
		time.Sleep(9 * time.Second)
		if lease := must(client.Get(c.Context(), name)); first.ctx.Err() != nil || lease.State != leasesvc.StateFree {
			c.Fatalf("the lease is %+v, and the spell %v; want it left free while client-go still leads", lease, first.ctx.Err())
		}
		c.next(2, first)
	})
}

// G6
func TestARevokedLeaderIsReplacedOnlyOnceItHasStopped(t *testing.T) {
	onFakeClock(t, func(c *cluster, connect func() (*leasesvc.Client, *link)) {
		client, _ := connect()
		c.start(client, "a")
		first := c.next(1, nil)
		revoked := must(client.Revoke(c.Context(), name, 1, leasesvc.RevokeOptions{}))
		// A release would come before client-go stops the work, so there must be none.
		lease := must(client.Watch(c.Context(), name, revoked.Cursor, time.Minute))
		if lease.Previous.EndedAt.Before(revoked.ExpiresAt) {
			c.Errorf("the term ended at %v, before its expiry at %v", lease.Previous.EndedAt, revoked.ExpiresAt)
		}
		c.next(2, first)
	})
}

func TestTwoControllersWithOneIdentityAreRivals(t *testing.T) {
	onFakeClock(t, func(c *cluster, connect func() (*leasesvc.Client, *link)) {
		client, _ := connect()
		c.start(client, "twin")
		first := c.next(1, nil)
		record, _, err := kubelock.New(client, name, "twin").Get(c.Context())
		if err != nil || record.HolderIdentity == "twin" || record.LeaseDurationSeconds != 15 {
			c.Errorf("the twin reads %+v, %v", record, err)
		}
		twin := c.start(client, "twin")
		time.Sleep(time.Minute)
		twin.stop()
		if _, err := client.Check(c.Context(), name, 1); err != nil || first.ctx.Err() != nil || len(c.spells) > 0 {
			c.Errorf("the twin disturbed the leader: %v", err)
		}
	})
}
