package sharing

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

const (
	partner = "partner"
	slots   = 5
	callers = 100
)

// A turnTaker waits for a slot, passes the gate and releases.
type turnTaker func(ctx context.Context) error

func (s *site) withSDK(g *gate, caller int) turnTaker {
	client := s.client(caller)
	options := leasesvc.Options{Slots: slots, Wait: patience, OnError: func(error) { g.disturb(caller) }}
	return func(ctx context.Context) error {
		return client.Do(ctx, partner, options, func(_ context.Context, term *leasesvc.Term) error {
			g.pass(caller, term.Lease().Name, term.Epoch())
			return nil
		})
	}
}

func (s *site) withPlainHTTP(g *gate, caller int) turnTaker {
	leases, secret := s.urls(caller)[0]+"/leases/", rand.Text()
	return func(ctx context.Context) error {
		for {
			reply, err := post(ctx, fmt.Sprintf("%s%s/acquire?slots=%d&wait=60&secret=%s", leases, partner, slots, secret))
			switch {
			case err != nil:
				return err
			case reply.StatusCode == http.StatusConflict:
			case reply.StatusCode == http.StatusServiceUnavailable:
				g.disturb(caller)
			case reply.StatusCode == http.StatusOK:
				slot := reply.Header.Get("Lease-Name")
				epoch, _ := strconv.ParseInt(reply.Header.Get("Lease-Epoch"), 10, 64) // the gate refuses 0
				g.pass(caller, slot, epoch)
				_, err := post(ctx, leases+slot+"/release?secret="+secret)
				return err
			default:
				return errors.New(reply.Status)
			}
		}
	}
}

// post returns a reply without its body.
func post(ctx context.Context, url string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return nil, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	return reply, reply.Body.Close()
}

// lineUp fills the slots, has the callers join the queue one by one, and frees the slots.
// wait returns when all of them have ended.
func (s *site) lineUp(ctx context.Context, newCaller func(*gate, int) turnTaker) (g *gate, wait func()) {
	g = &gate{t: s.T, inside: map[string]int{}, epochs: map[string]int64{}, filled: make(chan struct{})}
	var blocks []leasesvc.Grant
	for range slots {
		grant, err := s.observer.Acquire(ctx, partner, leasesvc.Options{Slots: slots, TTL: time.Hour})
		s.must(err)
		blocks = append(blocks, grant)
	}
	var running sync.WaitGroup
	defer s.Cleanup(running.Wait) // before the clients are closed
	for caller := range callers {
		call := newCaller(g, caller)
		running.Go(func() {
			if err := call(ctx); err != nil && ctx.Err() == nil {
				s.Errorf("caller %d: %v", caller, err)
			}
		})
		s.awaitCandidates(partner, caller+1)
	}
	for _, grant := range blocks {
		_, err := s.observer.Release(ctx, grant.Name, grant.Secret, leasesvc.Result{})
		s.must(err)
	}
	return g, running.Wait
}

var countedWrites = regexp.MustCompile(`(?m)^leasesvc_requests_total\{.*route="[^"]*(?:acquire|renew|release|batch)[^"]*"\} (\d+)$`)

// requests is how many acquires, renewals and releases the servers have answered, in any way.
func (s *site) requests() (total int) {
	for _, server := range s.servers {
		for _, match := range countedWrites.FindAllStringSubmatch(page(server.URL+"/metrics"), -1) {
			n, err := strconv.Atoi(match[1])
			s.must(err)
			total += n
		}
	}
	return total
}

// G10
func TestAHundredCallersAreServedInOrderWithFewRequests(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.URL(t))
	for _, kind := range []struct {
		name      string
		newCaller func(*gate, int) turnTaker
		requests  int
	}{
		{"plain HTTP", s.withPlainHTTP, 2},
		// It keeps its first wait short, to find a dead server soon, and it confirms the grant.
		{"the SDK", s.withSDK, 4},
	} {
		before, began := s.requests(), time.Now()
		g, wait := s.lineUp(t.Context(), kind.newCaller)
		linedUp := time.Now()
		wait()
		g.check()

		perTurn := float64(s.requests()-before-2*slots) / callers
		t.Logf("%s: %.2f requests a turn, and %v for all the turns", kind.name, perTurn, time.Since(linedUp).Round(time.Millisecond))
		// On a slow machine, a long wait takes several requests.
		most := float64(kind.requests+int(time.Since(began)/(15*time.Second))) + 0.5
		if perTurn < 1.9 || perTurn > most {
			t.Errorf("%s: a turn took %.2f requests, want 2 to %.1f", kind.name, perTurn, most)
		}
	}
}

// G10
func TestAHundredCallersKeepToTheirSlotsUnderFaults(t *testing.T) {
	database := testdb.NewCluster(t)
	t.Parallel()
	s := newSite(t, database.URL())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	g, wait := s.lineUp(ctx, func(g *gate, caller int) turnTaker {
		takeTurn := s.withSDK(g, caller)
		return func(ctx context.Context) error {
			for {
				if err := takeTurn(ctx); err != nil {
					return err
				}
			}
		}
	})
	awaitTurns := func(more int) {
		before, _ := g.progress()
		s.eventually(fmt.Sprint(more, " more turns have ended"), func() bool { turns, _ := g.progress(); return turns >= before+more })
	}

	// The last server is spared until everybody has had a turn, so its callers must keep their order.
	awaitTurns(15)
	s.servers[0].Kill()
	awaitTurns(15)
	s.servers[0].Restart()
	s.servers[1].Freeze()
	awaitTurns(30)
	s.servers[1].Thaw()
	s.eventually("everybody has had a turn", func() bool { _, all := g.progress(); return all })

	s.servers[2].Restart()
	awaitTurns(30)
	database.Crash()
	database.Start()
	awaitTurns(callers)
	stop()
	wait()
	g.check()
}
