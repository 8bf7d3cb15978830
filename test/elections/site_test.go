package elections

import (
	"cmp"
	"context"
	"flag"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

const name = "leader"

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can run at once.
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

// site is two servers on one Postgres.
type site struct {
	*testing.T
	// ctx ends with the test, or when it has plainly hung.
	ctx     context.Context
	servers [2]*testbin.Server
	// clients prefer the server with the same index.
	clients [2]*leasesvc.Client
	traffic *traffic
	running sync.WaitGroup
}

func newSite(t *testing.T) *site {
	database := testdb.URL(t)
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	s := &site{T: t, ctx: ctx, servers: [2]*testbin.Server{testbin.Serve(t, database), testbin.Serve(t, database)}}
	transport := &http.Transport{MaxIdleConnsPerHost: 500}
	s.traffic = &traffic{RoundTripper: transport, unanswered: make(chan struct{}, 1)}
	for i := range s.clients {
		s.clients[i] = must(leasesvc.New(leasesvc.Config{
			URLs:      []string{s.servers[i].URL, s.servers[1-i].URL},
			Transport: s.traffic,
		}))
	}
	t.Cleanup(func() {
		cancel()
		s.running.Wait()
		transport.CloseIdleConnections()
	})
	return s
}

// traffic watches what the site's clients send, and what comes of it.
type traffic struct {
	http.RoundTripper
	// wokenInVain counts the candidates that were refused before their wait was over.
	wokenInVain atomic.Int32
	// unanswered signals a request that reached no server.
	unanswered chan struct{}
}

func (tr *traffic) RoundTrip(r *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := tr.RoundTripper.RoundTrip(r)
	if err != nil {
		select {
		case tr.unanswered <- struct{}{}:
		default:
		}
	} else if response.StatusCode == http.StatusConflict && time.Since(sent) < waitOf(r) {
		tr.wokenInVain.Add(1)
	}
	return response, err
}

func waitOf(r *http.Request) time.Duration {
	form := must(url.ParseQuery(string(must(io.ReadAll(must(r.GetBody()))))))
	return must(time.ParseDuration(cmp.Or(form.Get("wait"), "0s")))
}

// awaitNoWaiters returns once no request is waiting on the first server.
func (s *site) awaitNoWaiters() {
	s.Helper()
	s.until("the first server has no waiters", func(leasesvc.Lease) bool {
		response := must(http.Get(s.servers[0].URL + "/metrics"))
		defer response.Body.Close()
		return strings.Contains(string(must(io.ReadAll(response.Body))), "\nleasesvc_waiters 0\n")
	})
}

// behindProxy returns a client that can be cut off from its only server.
func (s *site) behindProxy() (*leasesvc.Client, *testproxy.Proxy) {
	proxy := testproxy.New(s, s.servers[0].Addr())
	return must(leasesvc.New(leasesvc.Config{URLs: []string{"http://" + proxy.Addr()}})), proxy
}

// node is a candidate that campaigns until it is told to resign.
type node struct {
	// leads gets each term as its work begins, and deposed as that work's
	// context ends.
	leads, deposed chan *leasesvc.Term
	// resign makes the work return, which it does not do before.
	resign func()
}

func (s *site) campaign(client *leasesvc.Client, options leasesvc.Options) *node {
	stay, resign := context.WithCancel(s.ctx)
	n := &node{leads: make(chan *leasesvc.Term, 1), deposed: make(chan *leasesvc.Term, 1), resign: resign}
	options.OnError = func(err error) { s.Logf("%s: %v", options.Holder, err) }
	s.running.Go(func() {
		err := client.Campaign(stay, name, options, func(ctx context.Context, term *leasesvc.Term) error {
			n.leads <- term
			<-ctx.Done()
			n.deposed <- term
			<-stay.Done()
			return nil
		})
		if stay.Err() == nil {
			s.Errorf("%s stopped campaigning: %v", options.Holder, err)
		}
	})
	return n
}

// queue starts a campaign, and waits until the node is in the queue.
func (s *site) queue(client *leasesvc.Client, options leasesvc.Options) *node {
	s.Helper()
	n := s.campaign(client, options)
	s.until(options.Holder+" is queued", func(l leasesvc.Lease) bool {
		return slices.ContainsFunc(l.Candidates, func(c leasesvc.Candidate) bool { return c.Holder == options.Holder })
	})
	return n
}

// until polls, because a change of the queue wakes no watcher. A long queue is
// costly to read, so it is read less often.
func (s *site) until(what string, holds func(leasesvc.Lease) bool) {
	s.Helper()
	for {
		lease, err := s.clients[1].Get(s.ctx, name)
		if err != nil {
			s.Fatalf("waiting until %s: %v", what, err)
		}
		if holds(lease) {
			return
		}
		time.Sleep(20*time.Millisecond + time.Duration(len(lease.Candidates))*time.Millisecond/4)
	}
}

func next[T any](s *site, events <-chan T) T {
	s.Helper()
	select {
	case event := <-events:
		return event
	case <-s.ctx.Done():
		s.Fatal("the awaited event never came")
		panic("unreachable")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
