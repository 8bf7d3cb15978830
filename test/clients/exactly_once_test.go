//go:build linux

package clients

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

var events = flag.Int("events", 200, "how many events each language handles in TestEachEventLeavesOneRow")

const (
	handlers   = 4
	deliveries = 3
	minKills   = 5
)

func TestEachEventLeavesOneRowThroughKillsAndAFailover(t *testing.T) { // G14
	for _, l := range []language{languages[0], languages[1], python} {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			l.project()
			primary := testdb.NewCluster(t)
			link, replication := testproxy.New(t, primary.Addr()), testproxy.New(t, primary.Addr())
			database := must(url.Parse(primary.URL()))
			database.Host = link.Addr()
			server := testbin.Serve(t, database.String(), "--failover-grace", "1s")
			standby := primary.StandbyVia(replication.Addr())
			s := &sender{
				scene:  &scene{T: t, language: l, name: "event", servers: [2]*testbin.Server{server}, effects: effectsDatabase(t), witness: witness.New(t)},
				values: map[int]string{},
			}

			// The standby lacks all of the second round, and the third is delivered after the failover.
			s.deliverAll(0, *events/2, 2)
			replication.Cut()
			s.deliverAll(*events/2, *events, 2)
			var last sync.WaitGroup
			last.Go(func() { s.deliverAll(0, *events, deliveries-2) })
			primary.Crash()
			standby.Promote()
			link.Retarget(standby.Addr())
			last.Wait()

			rows := strings.Fields(testdb.Value[string](t, s.effects, "SELECT string_agg(name || '=' || text, ' ') FROM effects"))
			for _, row := range rows {
				var id int
				var text string
				if must(fmt.Sscanf(row, "event/%d=%s", &id, &text)); s.values[id] != text {
					t.Errorf("the row %s is not what its deliveries got, which is %s", row, s.values[id])
				}
			}
			// A term after the failover has a large epoch, so these names had been forgotten.
			forgotten := testdb.Value[int](t, s.effects, "SELECT count(*) FROM leasesvc.fence_epochs WHERE epoch > 1e15")
			t.Logf("%d rows, %d kills, %d events forgotten", len(rows), s.kills.Load(), forgotten)
			if len(rows) != *events || len(s.values) != *events {
				t.Errorf("%d events left %d rows and %d values", *events, len(rows), len(s.values))
			}
			if s.kills.Load() < minKills || forgotten < *events/2 {
				t.Error("too few handlers were killed or events forgotten for this run to show anything")
			}
		})
	}
}

// A sender delivers events, and repeats each delivery until it succeeds.
type sender struct {
	*scene
	kills  atomic.Int64
	mu     sync.Mutex
	values map[int]string
}

// deliverAll sends the copies of an event at about the same time, to different handlers.
func (s *sender) deliverAll(from, to, copies int) {
	ids := make(chan int, (to-from)*copies)
	for i := range cap(ids) {
		ids <- from + i/copies
	}
	close(ids)
	// Starting a handler costs as much as hundreds of deliveries, which bounds the kills.
	killOneIn := max(*events/50, 40)
	// How often each handler rolls depends on timing, so some events are sure to meet a kill.
	sureEvery, points := max(*events/minKills, 1), []string{"inside", "committed", "anywhere"}
	var running sync.WaitGroup
	for n := range handlers {
		running.Go(func() {
			dice := rand.New(rand.NewPCG(uint64(from+copies), uint64(n)))
			var handler *actor
			for id := range ids {
				for began, answer := time.Now(), ""; !s.accept(id, answer); {
					if time.Since(began) > patience {
						s.Errorf("event %d got only %q", id, answer)
						return
					}
					if handler == nil {
						handler = s.start("handler", order{Call: "deliver", Options: options{"ttl": "2s", "wait": "30s"}})
					}
					point := "never"
					if answer == "" && id%sureEvery == 0 {
						point = points[id/sureEvery%len(points)]
					} else if dice.IntN(killOneIn) == 0 {
						point = points[dice.IntN(len(points))]
					}
					if answer = handler.deliver(id, point, dice); strings.HasPrefix(answer, "signal: killed") || point == "anywhere" {
						s.kills.Add(1)
						handler = nil
					}
				}
			}
			if handler != nil {
				handler.kill()
			}
		})
	}
	running.Wait()
}

func (a *actor) deliver(id int, point string, dice *rand.Rand) string {
	if point != "anywhere" {
		return <-a.tell(fmt.Sprint(id, " ", point)).lines
	}
	a.tell(fmt.Sprint(id, " never"))
	time.Sleep(time.Duration(dice.IntN(20_000)) * time.Microsecond)
	_ = a.cmd.Process.Kill()
	return <-a.lines
}

// accept reports whether a delivery has succeeded, and checks that it got what the others did.
func (s *sender) accept(id int, answer string) bool {
	value, succeeded := strings.CutPrefix(answer, "value ")
	if !succeeded {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if first, known := s.values[id]; known && first != value {
		s.Errorf("event %d gave %s, and then %s", id, first, value)
	}
	s.values[id] = value
	return true
}
