package store_test

import (
	"context"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestADeadDatabaseFailsEveryCallAndIsFoundAgainThoughConnectingIsSlow(t *testing.T) {
	t.Parallel()
	url, proxy := viaProxy(t, testdb.URL(t))
	db := open(t, withOption(t, url, "pool_max_conns=2"))
	proxy.Unplug(t)
	wantGivenUp(t, "on an open connection", db)
	var calls sync.WaitGroup
	for range 6 {
		calls.Go(func() { wantGivenUp(t, "with no connection left", db) })
	}
	calls.Wait()

	proxy.SetConnectDelay(3 * time.Second)
	proxy.PlugIn(t)
	ctx, cancel := context.WithTimeout(t.Context(), verdictLimit)
	defer cancel()
	for commit(ctx, db) != nil {
		must(t, ctx.Err())
	}
}

// Here the message has been acknowledged, so only keep-alives can tell.
func TestADatabaseThatDiesDuringACommitIsGivenUpOn(t *testing.T) {
	t.Parallel()
	cluster := testdb.NewSlowDiskCluster(t)
	url, proxy := viaProxy(t, cluster.URL())
	db := open(t, url)
	cluster.SetFlushDelay(time.Minute)
	var call sync.WaitGroup
	call.Go(func() { wantGivenUp(t, "in a commit", db) })
	testdb.Await(t, cluster.URL(), "SELECT count(*) > 0 FROM pg_stat_activity WHERE state = 'active' AND query LIKE '/* leasesvc%'")
	proxy.Unplug(t)
	call.Wait()
}

func TestOnlyTheFirstConnectionWaitsForAHostThatIsGone(t *testing.T) {
	t.Parallel()
	direct := testdb.URL(t)
	both, first := viaProxy(t, direct)
	_, second := viaProxy(t, direct)
	u, err := url.Parse(both)
	must(t, err)
	u.Host += "," + second.Addr()
	first.Unplug(t)
	db := open(t, u.String())

	// Were the first host tried now, it would answer, and this trap would spring.
	first.PlugIn(t)
	sprung := swallow(first, "")
	second.Cut()
	second.Heal()
	_, err = db.Keys(t.Context())
	must(t, err)
	select {
	case <-sprung:
		t.Error("a new connection began with the host that had been silent")
	default:
	}
}
