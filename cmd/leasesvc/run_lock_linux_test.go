package main

import (
	"strings"
	"syscall"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

const (
	underLock = "--lock=db"
	someTick  = "--tick=2020-01-01T03:00:00Z"
)

func (r *rig) lock() leasesvc.Lease {
	r.t.Helper()
	lease, err := r.api.Get(r.t.Context(), "db")
	r.must(err)
	return lease
}

func (r *rig) holdLock() (release func()) {
	r.t.Helper()
	secret := r.cli("acquire", "db", "--ttl=5m", "-q").want(0)
	return func() { r.cli("release", "db", "--secret", secret).want(0) }
}

func (r *rig) untilLockIsWanted() {
	r.t.Helper()
	r.until("a run waits for the lock", func() bool { return len(r.lock().Candidates) == 1 })
}

func TestARunHoldsItsTickWhileItWaitsForItsLockThroughAnOutageAndADrain(t *testing.T) {
	r := newRig(t)
	release := r.holdLock()
	p, drain := r.runDrainable(shScript(untilGo+"; exit 3"), underLock, "--schedule=@yearly", "--retry-for=0")
	r.untilLockIsWanted()
	r.run([]string{"echo", "ran"}, underLock, "--schedule=@yearly").wantOutput("")
	drain()
	r.server.Restart()
	if r.read("ready") != "" {
		t.Error("the command started without its lock")
	}
	release()
	r.untilFile("ready")
	if own, lock := r.lease(), r.lock(); lock.Holder != own.Holder || lock.TTLMillis != own.TTLMillis {
		t.Errorf("the lock is %+v, and the job's lease %+v", lock, own)
	}
	r.write("go", "")
	p.want(3)
	r.wantOutcomes("failed (3)")
	if lock := r.lock(); outcomeOf(lock.Previous) != "released" || lock.State != leasesvc.StateFree {
		t.Errorf("the lock is %s, after %+v", lock.State, lock.Previous)
	}
}

func TestMaxRuntimeLeavesOutTheWaitForTheLock(t *testing.T) {
	r := newRig(t)
	release := r.holdLock()
	p := r.run([]string{"echo", "ran"}, underLock, shortTTL, "--max-runtime=3")
	r.untilLockIsWanted()
	r.untilRenewedPast(r.lease().ExpiresAt.Add(3 * time.Second))
	release()
	p.wantOutput("ran\n")
}

func TestARunThatEndsWhileItWaitsForItsLockHandsTheTickBack(t *testing.T) { // G5
	r := newRig(t)
	release := r.holdLock()
	ran := []string{"echo", "ran"}
	p := r.run(ran, underLock, someTick)
	r.untilLockIsWanted()
	p.signal(syscall.SIGTERM)
	p.want(143, "not started")
	r.wantOutcomes("unstarted")

	p = r.run(ran, underLock, "--ttl=12")
	r.untilLockIsWanted()
	r.cli("revoke", "job").want(0)
	if got := p.want(76, "not started", "revoked"); got != "" || len(r.lock().Candidates) != 0 {
		t.Errorf("it printed %q, and the lock is %+v", got, r.lock())
	}
	release()
	r.run(ran, underLock, someTick).wantOutput("ran\n")
}

func TestALostLockIsNeverASuccess(t *testing.T) { // G6
	r := newRig(t)
	p := r.run(r.witness.Command("first", witness.Options{Linger: time.Millisecond}), underLock, "--ttl=12")
	r.witness.Await("first")
	r.cli("revoke", "db", "--reason=maintenance").want(0)
	p.want(76, `the lock "db" was lost`, "revoked (maintenance)")

	// With this TTL, only the release finds the loss.
	p = r.run(shScript(untilGo), underLock, "--ttl=1h")
	r.untilFile("ready")
	_, err := r.api.Revoke(t.Context(), "db", r.lock().Epoch, leasesvc.RevokeOptions{Force: true})
	r.must(err)
	r.write("go", "")
	p.want(76, `the lock "db" was lost`)
	r.wantOutcomes("failed (76)", "failed (76)")
}

func TestTheCommandIsKilledByItsLocksDeadlineWhileItsOwnLeaseIsRenewed(t *testing.T) { // G6
	r := newRig(t)
	p := r.run(r.escapee("first"), underLock, shortTTL, "--grace=1h")
	r.witness.Await("first")
	next := r.cli(append([]string{"run", "db", "--wait=2m", "--"}, r.witness.Command("next", witness.Options{For: 300 * time.Millisecond})...)...)
	r.untilLockIsWanted()
	r.cli("revoke", "db").want(0)
	next.want(0)
	p.want(76, `the lock "db" was lost`)
	r.wantWitnesses("first", "next")
}

func TestAStandbyThatLosesItsLockStandsByAgain(t *testing.T) {
	r := newRig(t)
	p := r.run(shScript(`[ $LEASE_EPOCH = 2 ] && exit; echo >ready; exec sleep 600`), underLock, "--standby", "--ttl=12")
	r.untilFile("ready")
	r.cli("revoke", "db").want(0)
	p.want(0, "standing by again", `the lock "db" was lost`)
	r.wantOutcomes("failed (143)", "released")
}

func TestALockThatIsRefusedForGoodIsALoudFailure(t *testing.T) {
	r := newRig(t)
	r.cli("run", "done", "--once", "--", "true").want(0)
	r.run([]string{"true"}, "--lock=done", someTick, "--skip-exit-code=0").want(69, "not started", `the lock "done" was refused`)
	r.wantOutcomes("unstarted (69)")

	keyed := r.with("LEASESVC_API_KEY=" + r.createKey("narrow", "--prefix=job"))
	r.until("the server wants a key", func() bool { _, err := r.api.Get(t.Context(), "job"); return err != nil })
	keyed.run([]string{"true"}, underLock, someTick).want(77, "not started", `the lock "db" was refused`)
	keyed.cli("history", "job").wantLines(`2 .* unstarted +77 .*the lock "db" was refused`)
}

func TestTheLockIsChecked(t *testing.T) {
	r := newRig(t)
	r.run([]string{"true"}, "--lock=job").want(64, "own lease")
	r.run([]string{"true"}, "--lock=job:slot-0").want(64, "own lease")
	for complaint, words := range map[string][]string{
		"only once":     {"--lock=a", "--lock=b"},
		"is empty":      {"--lock="},
		"not printable": {"--lock=a\tb"},
	} {
		if _, err := parseCrontabRun(words); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%q: got %v", words, err)
		}
	}
}
