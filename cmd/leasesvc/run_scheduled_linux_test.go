package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func TestAScheduledRunGetsATTLThatRidesOutAnOutage(t *testing.T) {
	r := newRig(t)
	const closeTicks = "--schedule=0,1 3 * * *"
	for name, c := range map[string]struct {
		flags []string
		ttl   time.Duration
	}{
		"nightly":      {nightly, 195 * time.Second},
		"each-minute":  {[]string{"--schedule=* * * * *"}, 105 * time.Second},
		"short-gap":    {[]string{closeTicks, "--timezone=UTC", "--tick=2020-01-01T03:00:00Z"}, 105 * time.Second},
		"long-gap":     {[]string{closeTicks, "--timezone=UTC", "--tick=2020-01-01T03:01:00Z"}, 195 * time.Second},
		"slow-confirm": {[]string{"--schedule=@daily", "--confirm-within=5m"}, 5 * time.Minute},
		"chosen":       {[]string{"--schedule=@daily", "--ttl=30"}, 30 * time.Second},
		"unscheduled":  {[]string{"--tick=2020-01-01T03:00:00Z"}, 30 * time.Second},
	} {
		p := r.cli(append([]string{"run", name, "-c", "echo >" + name + "; exec sleep 600"}, c.flags...)...)
		r.untilFile(name)
		lease, err := r.api.Get(t.Context(), name)
		if err != nil || lease.TTLMillis != c.ttl.Milliseconds() {
			t.Errorf("%s: the TTL is %d ms, want %v; %v", name, lease.TTLMillis, c.ttl, err)
		}
		r.must(p.cmd.Process.Kill())
	}
}

func TestARevokeReachesAScheduledRunDespiteItsLongTTL(t *testing.T) {
	r := newRig(t)
	// A sixth of this TTL lies far beyond the rig's patience.
	p := r.run(shScript(untilGo), "--schedule=@daily", "--confirm-within=1h")
	r.untilFile("ready")
	r.cli("revoke", "job").want(0)
	p.want(76, "revoked")
}

func TestAMissingProgramNeedsAttentionIfItHasATick(t *testing.T) {
	r := newRig(t)
	missing := []string{"./gone"}
	r.run(missing).want(127, "not started")
	r.run(missing, "--tick=2020-01-01T03:00:00Z", "--wait=1h", "--preempt").want(127, "./gone", "not started")
	if lease := r.lease(); lease.Trouble != leasesvc.TroubleFailed || !strings.Contains(lease.Previous.Note, "missing") {
		t.Errorf("the trouble is %q, after %+v", lease.Trouble, lease.Previous)
	}
	r.wantOutcomes("unstarted (127)")

	far, network := r.proxied()
	network.BlackHole()
	far.run(missing, "--schedule=@daily", "--retry-for=1h", "--wait=1h").want(127, "not started")
}

func TestAHostWithAMissingProgramCostsNoRivalTheTickEvenIfItsReleaseIsLost(t *testing.T) { // G5
	r := newRig(t)
	relay, releasing := r.relay(), make(chan struct{}, 1)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !strings.HasSuffix(req.URL.Path, "/release") {
			relay.ServeHTTP(w, req)
			return
		}
		select {
		case releasing <- struct{}{}:
		default:
		}
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer front.Close()
	broken := r.run([]string{"./gone"}, "--schedule=@yearly", "--url", front.URL)
	r.until("the broken host tries to release", func() bool { return len(releasing) > 0 })
	r.run([]string{"echo", "ran"}, "--schedule=@yearly").wantOutput("ran\n")
	broken.want(127, "not started")
}
