package alerts_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesvc/leasesvc/httpapi"
	"github.com/leasesvc/leasesvc/internal/server/alerts"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func addTarget(t *testing.T, db alerts.Store, name string, format alerts.Format, prefix string, handle http.HandlerFunc) {
	t.Helper()
	receiver := httptest.NewServer(handle)
	t.Cleanup(receiver.Close)
	target, err := alerts.NewTarget(name, receiver.URL, format, prefix)
	must(t, err)
	must(t, alerts.Add(t.Context(), db, target))
}

func startSweeper(t *testing.T, cfg alerts.Config) *alerts.Sweeper {
	cfg.Describe = httpapi.LeaseJSON
	sweeper := alerts.Start(cfg)
	t.Cleanup(sweeper.Close)
	return sweeper
}

func fail(t *testing.T, service *lease.Service, name string) {
	secret := rand.Text()
	ask(t, service, &rules.Acquire{Name: name, Holder: "h", Secret: secret, TTL: time.Hour})
	ask(t, service, &rules.Release{Name: name, Secret: secret, ExitCode: 1})
}

func TestAStuckReceiverDelaysNoLeaseAndNoOtherReceiver(t *testing.T) {
	t.Parallel()
	db, service := open(t, sqliteURL(t))
	stuck, letGo, posts := make(chan struct{}), make(chan struct{}), make(chan string, 100)
	// Neither receiver answers unless the other is being sent to.
	addTarget(t, db, "stuck", alerts.Webhook, "job-00", func(_ http.ResponseWriter, r *http.Request) {
		close(stuck)
		<-letGo
	})
	addTarget(t, db, "chat", alerts.Slack, "job-", func(_ http.ResponseWriter, r *http.Request) {
		<-stuck
		fail(t, service, "meanwhile")
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
		close(letGo)
	})
	var jobs sync.WaitGroup
	for i := range 100 {
		jobs.Go(func() { fail(t, service, fmt.Sprintf("job-%02d", i)) })
	}
	jobs.Wait()

	must(t, startSweeper(t, alerts.Config{Store: db, Service: service, NoBackground: true}).Sweep(t.Context()))
	overview, err := db.AlertOverview(t.Context())
	must(t, err)
	for _, target := range overview.Targets {
		if target.Queued > 0 || target.SentAt.IsZero() {
			t.Fatalf("%s has %d alerts left: %s", target.Name, target.Queued, target.Error)
		}
	}
	if post := <-posts; len(posts) > 0 || !strings.Contains(post, "100 alerts: 100 failed.") {
		t.Errorf("the chat got %d more posts after %s", len(posts), post)
	}
}

// countedStore counts the query with which every round of a sweeper begins.
type countedStore struct {
	alerts.Store
	rounds atomic.Int64
}

func (s *countedStore) AlertOverview(ctx context.Context) (alerts.Overview, error) {
	s.rounds.Add(1)
	return s.Store.AlertOverview(ctx)
}

func TestASweeperIsQuietBeforeTheFirstTargetAndAfterTheLast(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		db, service := open(t, sqliteURL(t))
		counted := &countedStore{Store: db}
		sweeper := startSweeper(t, alerts.Config{Store: counted, Service: service})
		expect := func(when string, busy bool) {
			t.Helper()
			time.Sleep(5 * time.Second)
			before := counted.rounds.Load()
			time.Sleep(10 * time.Second)
			if queries := counted.rounds.Load() - before; (queries > 0) != busy {
				t.Errorf("%s there were %d queries", when, queries)
			}
		}
		expect("with no target", false)
		sweeper.NoticeRequest()
		expect("after a request", false)
		must(t, alerts.Add(t.Context(), db, alerts.Target{Name: "pager"}))
		sweeper.NoticeRequest()
		expect("with a target", true)
		must(t, db.RemoveTarget(t.Context(), "pager"))
		expect("after its removal", false)
	})
}

// No user can name the sweeper's lease, so nobody else could repair it.
func TestASweeperRepairsItsOwnDamagedLease(t *testing.T) {
	t.Parallel()
	url := testdb.URL(t)
	db, service := open(t, url)
	var delivered atomic.Int64
	addTarget(t, db, "pager", alerts.Webhook, "", func(http.ResponseWriter, *http.Request) { delivered.Add(1) })
	sweeper := startSweeper(t, alerts.Config{Store: db, Service: service, NoBackground: true})
	must(t, sweeper.Sweep(t.Context()))
	testdb.Exec(t, url, `UPDATE leasesvc.leases SET state = '\x01', version = version + 1`)
	fail(t, service, "job")
	for range 2 {
		must(t, sweeper.Sweep(t.Context()))
	}
	if delivered.Load() != 1 {
		t.Errorf("%d alerts were delivered", delivered.Load())
	}
}
