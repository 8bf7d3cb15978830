package elections

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/httpapi"
	"github.com/leasesvc/leasesvc/internal/server/store/postgres"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// fakeTimeStore sets Postgres's clock to the test's before each call that reads
// it. Fake time stands still while a query is in flight.
type fakeTimeStore struct {
	lease.Store
	set func()
}

func (s fakeTimeStore) Read(ctx context.Context, names []string) (rules.Snapshot, error) {
	s.set()
	return s.Store.Read(ctx, names)
}

func (s fakeTimeStore) Swap(ctx context.Context, swap rules.Swap) ([]bool, error) {
	s.set()
	return s.Store.Swap(ctx, swap)
}

func (s fakeTimeStore) Renew(ctx context.Context, renewals []rules.PlainRenewal) ([]*rules.Record, error) {
	s.set()
	return s.Store.Renew(ctx, renewals)
}

func (s fakeTimeStore) SyncQueue(ctx context.Context, q rules.QueueSync) (rules.QueueSynced, error) {
	s.set()
	return s.Store.SyncQueue(ctx, q)
}

// Listen would wait on a socket, and so stop fake time for good.
func (fakeTimeStore) Listen(context.Context, func(string)) {}

// cable joins a client to a server until it is cut, after which nothing answers.
type cable struct {
	server   http.Handler
	cut      atomic.Bool
	lastSent atomic.Pointer[time.Time]
}

func (c *cable) RoundTrip(r *http.Request) (*http.Response, error) {
	if c.cut.Load() {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	c.lastSent.Store(new(time.Now()))
	r = r.Clone(r.Context())
	if r.Body == nil {
		r.Body = http.NoBody
	}
	w := httptest.NewRecorder()
	c.server.ServeHTTP(w, r)
	return w.Result(), nil
}

func TestKubernetesACutOffLeaderStopsBy10sAndIsReplacedBy15s(t *testing.T) {
	t.Parallel()
	url := testdb.URL(t)
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		must := func(err error) {
			if err != nil {
				panic(err)
			}
		}
		conn, err := pgx.Connect(ctx, url)
		must(err)
		defer conn.Close(t.Context())
		var mu sync.Mutex
		exec := func(sql string) {
			mu.Lock()
			defer mu.Unlock()
			must(conn.PgConn().Exec(t.Context(), sql).Close())
		}
		set := func() { exec(fmt.Sprint("UPDATE fake SET micros = ", time.Now().UnixMicro())) }

		var cables [2]cable
		var clients [2]*leasesvc.Client
		for i := range cables {
			db, err := postgres.Open(ctx, url, postgres.Options{Migrate: true})
			must(err)
			defer db.Close()
			service := lease.NewService(fakeTimeStore{db, set}, lease.Config{})
			defer service.Close()
			cables[i].server = httpapi.New(httpapi.Config{Service: service})
			clients[i], err = leasesvc.New(leasesvc.Config{URLs: []string{"http://server"}, Transport: &cables[i]})
			must(err)
		}
		exec(`SET synchronous_commit = off; CREATE TABLE fake AS SELECT 1::bigint AS micros;
			CREATE OR REPLACE FUNCTION leasesvc.clock() RETURNS timestamptz LANGUAGE sql STABLE AS $$ SELECT timestamptz 'epoch' + micros * interval '1 microsecond' FROM fake $$`)

		var candidates sync.WaitGroup
		defer candidates.Wait()
		defer stop()
		led, stopped := make(chan int64, 2), make(chan error, 2)
		for _, client := range clients {
			candidates.Go(func() {
				_ = client.Campaign(ctx, name, leasesvc.Options{TTL: 15 * time.Second}, func(ctx context.Context, term *leasesvc.Term) error {
					led <- term.Epoch()
					<-ctx.Done()
					stopped <- context.Cause(ctx)
					return nil
				})
			})
			time.Sleep(3 * time.Second)
		}
		<-led
		synctest.Wait()
		cables[0].cut.Store(true)
		renewed := *cables[0].lastSent.Load()

		if cause := <-stopped; !errors.Is(cause, leasesvc.ErrLost) || time.Since(renewed) > 10*time.Second {
			t.Errorf("G6: the leader stopped %v after its last renewal, with %v", time.Since(renewed), cause)
		}
		epoch := <-led
		if took := time.Since(renewed); epoch != 2 || took < 15*time.Second-time.Microsecond || took > 15*time.Second+50*time.Millisecond {
			t.Errorf("G1: epoch %d led %v after that renewal", epoch, took)
		}
	})
}
