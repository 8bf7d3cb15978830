package main

import (
	"context"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

func TestAStandbyThatIsStoppedOnPurposeIsReleasedHoweverItsCommandExits(t *testing.T) {
	r := newRig(t)
	for _, code := range []int{0, 3} {
		ready := "ready" + strconv.Itoa(code)
		p := r.run(shScript(`trap "exit $1" TERM; echo >$2; while :; do sleep 0.05; done 2>/dev/null`, strconv.Itoa(code), ready), "--standby")
		r.untilFile(ready)
		p.signal(syscall.SIGTERM)
		p.want(code)
	}
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT} {
		p := r.run(shScript(`ulimit -c 0; sleep 600 & echo >"$1"; exec sleep 600`, sig.String()), "--standby")
		r.untilFile(sig.String())
		p.signal(sig)
		if code := p.wait(); code != 128+int(sig) {
			t.Errorf("after %v, the exit code is %d", sig, code)
		}
	}
	r.wantOutcomes("released", "released", "released", "released", "failed (131)")
}

func TestAWaitOrRetryForOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"wait": {"--wait=2m", "--retry-for=0"}, "retry-for": {"--retry-for=5m"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			far, network := r.proxied()
			network.Cut()
			p := far.run([]string{"echo", "ran"}, append(flags, "--schedule=@yearly", "-v")...)
			p.untilSaid("still trying")
			// This one starts later, so by its end the first has outlasted the default.
			far.run([]string{"true"}).want(69, "not started")
			network.Heal()
			if got := p.want(0, "still trying"); got != "ran\n" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestASignalWhileWaitingLeavesTheQueue(t *testing.T) {
	r := newRig(t)
	r.cli("acquire", "job", "--ttl=5m").want(0)
	waiter, standby := r.run([]string{"true"}, "--wait=1h"), r.run([]string{"true"}, "--standby")
	r.untilCandidates(2)
	waiter.signal(syscall.SIGTERM)
	standby.signal(syscall.SIGTERM)
	waiter.want(143, "not started", "SIGTERM")
	standby.want(143)
	r.untilCandidates(0)
}

func TestAStandbySaysWhyItEndsUnlessThatWasMeant(t *testing.T) {
	r := newRig(t)
	r.run(shScript("kill -KILL $$"), "--standby").want(137, "no longer standing by", "exited 137")
	leader := r.run(shScript("echo >ready; exec sleep 600"), "--standby")
	r.untilFile("ready")
	waiter := r.run([]string{"true"}, "--standby")
	r.untilCandidates(1)
	for _, p := range []*launched{waiter, leader} {
		p.signal(syscall.SIGHUP)
		p.want(129, "no longer standing by", "SIGHUP")
	}
}

func TestAStandbyOutlastsOutagesAndLossesButNotItsCommand(t *testing.T) {
	r := newRig(t)
	far, network := r.proxied()
	network.Cut()
	p := far.run(shScript(`[ "$LEASE_EPOCH" = 1 ] && exec "$@"; exit 7`, r.witness.Command("first", witness.Options{})...), shortTTL, "--standby")
	p.untilSaid("still trying")
	network.Heal()
	r.witness.Await("first")
	r.cli("revoke", "job").want(0)
	if code := p.wait(); code != 7 || !strings.Contains(r.read(p.stderr), "standing by again") {
		t.Errorf("exit code %d", code)
	}
	r.wantOutcomes("revoked (143)", "failed (7)")
}

func TestBullyTheHighestLivePriorityLeads(t *testing.T) { // G1, G2, G6
	t.Parallel()
	database := testdb.URL(t)
	r := newRigOn(t, database)
	servers := []string{r.server.URL, testbin.Serve(t, database).URL}
	standby := func(priority int) *launched {
		id := strconv.Itoa(priority)
		return r.run(r.witness.Command(id, witness.Options{}), shortTTL, "--standby", "--preempt", "--priority", id, "--holder", id, "--url", servers[priority%2])
	}
	settlesOn := func(id string, candidates int) {
		t.Helper()
		r.until(id+" leads", func() bool {
			lease, err := r.api.Get(context.Background(), "job")
			spans := r.witness.Spans()
			return err == nil && lease.Holder == id && len(lease.Candidates) == candidates && len(spans) > 0 && spans[len(spans)-1].Epoch == lease.Epoch
		})
	}
	hosts := map[int]*launched{}
	for priority := 1; priority <= 5; priority++ {
		hosts[priority] = standby(priority)
	}
	settlesOn("5", 4)
	settled := len(r.witness.Spans())
	hosts[5].signal(syscall.SIGKILL)
	settlesOn("4", 3)
	hosts[4].signal(syscall.SIGKILL)
	settlesOn("3", 2)
	standby(5)
	settlesOn("5", 3)

	r.witness.Check()
	if since := r.witness.Spans()[settled:]; len(since) != 3 {
		t.Errorf("the leaders after 5 were %v, want 4, 3 and 5 alone", since)
	}
}

func TestRunSaysThatItWaitsForAGraceAndStartsWhenAnAdminEndsThat(t *testing.T) {
	r := newRig(t)
	r.cli("recover", "--database", r.database, "--failover-grace=1ms").want(0)
	waiter := r.run([]string{"echo", "ran"}, "--ttl=1h", "-v")
	waiter.untilSaid("leasesvc end-grace")
	r.cli("end-grace", "job").want(0)
	if out := waiter.want(0, "still trying"); out != "ran\n" {
		t.Errorf("it printed %q", out)
	}
}
