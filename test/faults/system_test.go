package faults

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/holders"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

// A network is the proxies through which one party reaches several others.
type network []*testproxy.Proxy

func newNetwork(t *testing.T, targets ...string) (n network) {
	for _, target := range targets {
		n = append(n, testproxy.New(t, target))
	}
	return n
}

func (n network) urls() (urls []string) {
	for _, p := range n {
		urls = append(urls, "http://"+p.Addr())
	}
	return urls
}

func (n network) each(do func(*testproxy.Proxy)) {
	for _, p := range n {
		do(p)
	}
}

type server struct {
	*testbin.Server
	toDatabase network
}

type runner struct {
	*testbin.Process
	id      string
	network network
}

// A system is everything that runs in the test.
type system struct {
	t *testing.T

	nodes       [2]*testdb.Cluster
	primary     int // index into nodes; the other is its standby
	replication *testproxy.Proxy
	restarts    []instant // or promotions
	lossy       []span    // commits made at these times may be lost
	steps       []span    // the database's clock stepped at these times

	forgotten []string // leases whose grant for an hour was lost in a failover

	servers []server
	front   network // from the callers to the servers
	callers *callers
	sharers *sharers
	counter *counter
	steady  *holders.Group
	runners []*runner
	log     *witness.Log

	stopClients func()
}

func startSystem(t *testing.T) *system {
	s := &system{t: t, log: witness.New(t), counter: newCounter(t)}
	s.nodes[0] = testdb.NewAdjustableCluster(t)
	s.replication = testproxy.New(t, s.nodes[0].Addr())
	s.nodes[1] = s.nodes[0].StandbyVia(s.replication.Addr())

	var addrs []string
	for range 3 {
		n := newNetwork(t, s.nodes[0].Addr(), s.nodes[1].Addr())
		url := strings.Replace(s.nodes[0].URL(), s.nodes[0].Addr(), n[0].Addr()+","+n[1].Addr(), 1)
		sv := testbin.Serve(t, url, "--failover-grace", failoverGrace.String())
		s.servers, addrs = append(s.servers, server{sv, n}), append(addrs, sv.Addr())
	}

	// One server is always spared, and no fault keeps the database away for long. So holders
	// that know every server, and have the default TTL, must keep their terms throughout.
	s.steady = holders.Start(t, 12, 0, leasesvc.Config{URLs: newNetwork(t, addrs...).urls()})

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	s.front = newNetwork(t, addrs...)
	s.callers = startCallers(ctx, t, &running, s.front.urls())
	s.sharers = startSharers(ctx, &running, s.callers)
	for i := range addrs {
		// Each holder prefers another server.
		own := append(addrs[i:len(addrs):len(addrs)], addrs[:i]...)
		h := &holder{counter: s.counter, network: newNetwork(t, own...), stop: ctx.Done()}
		running.Go(func() { h.campaign(ctx) })
		r := &runner{id: fmt.Sprint("runner-", i), network: newNetwork(t, own...)}
		s.startRunner(r)
		s.runners = append(s.runners, r)
	}
	s.stopClients = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(s.stopClients)
	return s
}

// startRunner guards a witness that only SIGKILL can stop.
func (s *system) startRunner(r *runner) {
	args := []string{"run", "witnessed", "--standby", "--ttl", holderTTL.String(), "--holder", r.id,
		"--url", strings.Join(r.network.urls(), ","), "--"}
	r.Process = testbin.Start(s.t, append(args, s.log.Command(r.id, witness.Options{Stubborn: true})...)...)
}

// failOver crashes the primary, promotes the standby, and gives that a standby of its own.
func (s *system) failOver(loseCommits bool) {
	old, next := s.nodes[s.primary], s.nodes[1-s.primary]
	old.SetFlushDelay(0) // the steps below wait for traffic
	if !loseCommits {
		testdb.Exec(s.t, old.AdminURL(), "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
		testdb.Await(s.t, old.AdminURL(), "SELECT count(*) > 0 FROM pg_stat_replication WHERE sync_state = 'sync'")
		s.awaitTraffic() // commits that began before the change have ended
	} else {
		s.useFreshNames()
		s.awaitTraffic()
		defer s.useFreshNames()
	}
	from := now()
	lsn := testdb.Value[string](s.t, old.AdminURL(), "SELECT pg_current_wal_lsn()::text")
	testdb.Await(s.t, next.AdminURL(), "SELECT pg_last_wal_receive_lsn() >= '"+lsn+"'")
	if loseCommits {
		s.replication.BlackHole()
		s.awaitTraffic()
		name := fmt.Sprint("long-", len(s.forgotten))
		s.insist(name + "/end-grace") // that of an earlier failover
		if code := s.insist(name + "/acquire?ttl=1h&secret=that-of-the-first-holder"); code != "" {
			s.t.Errorf("%s was refused: %s", name, code)
		}
		s.forgotten = append(s.forgotten, name)
	}
	old.Crash()
	s.replication.Cut()
	s.restarts = append(s.restarts, now())
	if loseCommits {
		s.lossy = append(s.lossy, span{from: from, to: now()})
	}
	next.Promote()
	s.primary = 1 - s.primary
	s.replaceStandby()
}

func (s *system) replaceStandby() {
	primary := s.nodes[s.primary]
	s.replication.Retarget(primary.Addr())
	s.replication.Heal()
	s.replaceNode(1-s.primary, primary.StandbyVia(s.replication.Addr()))
}

func (s *system) replaceNode(i int, node *testdb.Cluster) {
	s.nodes[i].Remove()
	s.nodes[i] = node
	for _, sv := range s.servers {
		sv.toDatabase[i].Retarget(node.Addr())
	}
}

func (s *system) crashDatabase() {
	s.nodes[s.primary].Crash()
	s.restarts = append(s.restarts, now())
	s.nodes[s.primary].Start()
}

// restoreCopy puts back older files while the servers are down. Nothing shows that they are older.
func (s *system) restoreCopy() {
	s.useFreshNames()
	s.awaitTraffic()
	defer s.useFreshNames()
	from := now()
	older := s.nodes[s.primary].Backup()
	s.awaitTraffic()
	for _, sv := range s.servers {
		sv.Kill()
	}
	s.replication.Cut()
	s.replaceNode(s.primary, older)
	s.restarts, s.lossy = append(s.restarts, now()), append(s.lossy, span{from: from, to: now()})
	runOut := time.After(holderTTL) // no grace follows, so the forgotten terms must run out first
	older.Start()
	<-runOut
	for _, sv := range s.servers {
		sv.Restart()
	}
	s.replaceStandby() // last, since a backup can take longer than the steady holders can wait
}

// insist posts to one server after another until the outcome is known, and returns a refusal's code.
func (s *system) insist(path string) (code string) {
	var tries int
	eventually(s.t, path+" is answered", func() bool {
		tries++
		status, r := s.callers.fetch(http.MethodPost, s.front.urls()[tries%len(s.front)]+"/leases/"+path)
		code = r.Code
		return status != unknown || code == "recovering"
	})
	return code
}

// slowCommits lasts until the returned function is called.
func (s *system) slowCommits(flush time.Duration) (heal func()) {
	s.nodes[s.primary].SetFlushDelay(flush)
	return func() { s.nodes[s.primary].SetFlushDelay(0) }
}

// stepClockBack is never undone, since that would be a step forward.
func (s *system) stepClockBack(by time.Duration) {
	from := now()
	behind := s.callers.clockBehind.Add(by.Microseconds())
	s.nodes[s.primary].SetClockOffset(-time.Duration(behind) * time.Microsecond)
	s.steps = append(s.steps, span{from: from, to: now()})
	s.useFreshNames()
}

// useFreshNames sets apart the names that meet a loss of commits or a step of the clock, which are checked only
// in part. On a slow machine a name lasts for many faults, so otherwise none might be left to check in full.
func (s *system) useFreshNames() {
	s.callers.mu.Lock()
	clear(s.callers.current[:])
	s.callers.mu.Unlock()
	s.sharers.mu.Lock()
	s.sharers.pool = nil
	s.sharers.mu.Unlock()
}

// awaitTraffic waits until the callers have had many more grants.
func (s *system) awaitTraffic() {
	want := s.callers.granted.Load() + 50
	eventually(s.t, "leases are granted", func() bool { return s.callers.granted.Load() >= want })
}
