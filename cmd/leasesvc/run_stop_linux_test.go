package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

// escapee is a shell whose grandchild is a witness that ignores TERM, has called
// setsid, and has been orphaned.
func (r *rig) escapee(id string) []string {
	return shScript(`echo $PPID >guard; (setsid "$@" &); exec sleep 600`, r.witness.Command(id, witness.Options{Stubborn: true})...)
}

// successor queues behind the running term. Its witness runs for long enough to
// meet a survivor.
func (r *rig) successor() *launched {
	r.t.Helper()
	p := r.run(r.witness.Command("next", witness.Options{For: 300 * time.Millisecond}), "--wait=2m")
	r.untilCandidates(1)
	return p
}

func TestNoSignalToRunLetsTheCommandOverlapItsSuccessor(t *testing.T) { // G6
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGKILL, syscall.SIGSTOP} {
		for target, send := range map[string]func(*launched, syscall.Signal){"process": (*launched).signal, "group": (*launched).signalGroup} {
			t.Run(unix.SignalName(sig)+" to its "+target, func(t *testing.T) {
				r := newRig(t)
				p := r.run(r.escapee("first"), shortTTL, "--grace=0.5")
				r.witness.Await("first")
				next := r.successor()
				send(p, sig)
				next.want(0)
				r.wantWitnesses("first", "next")
				switch sig {
				case syscall.SIGKILL:
					r.wantOutcomes("expired", "released")
				case syscall.SIGSTOP:
					p.signal(syscall.SIGCONT)
					p.want(76, "lost")
				default:
					p.want(128 + int(sig))
					r.wantOutcomes(fmt.Sprintf("failed (%d)", 128+sig), "released")
				}
			})
		}
	}
}

func TestKillingTheGuardDoesNotFreeTheCommand(t *testing.T) { // G6
	r := newRig(t)
	p := r.run(r.escapee("first"))
	r.witness.Await("first")
	next := r.successor()
	guard, err := strconv.Atoi(strings.TrimSpace(r.read("guard")))
	r.must(err)
	r.must(syscall.Kill(guard, syscall.SIGKILL))
	p.want(137, "guard process died")
	next.want(0)
	r.wantWitnesses("first", "next")
}

func TestASilentNetworkStopsTheWholeTreeBeforeTheRivalsGrant(t *testing.T) { // G6
	r := newRig(t)
	far, network := r.proxied()
	p := far.run(r.escapee("first"), shortTTL)
	r.witness.Await("first")
	next := r.successor()
	network.BlackHole()
	next.want(0)
	p.want(76, "lost", "not renewed")
	r.wantWitnesses("first", "next")
	if last, granted := r.witness.Spans()[0].Last, r.lease().Previous.AcquiredAt; !last.Before(granted) {
		t.Errorf("the tree ran until %v, past the grant at %v", last, granted)
	}
}

func TestALostLeaseIsAFailureEvenIfTheCommandExitsZero(t *testing.T) { // G6
	r := newRig(t)
	p := r.run(r.witness.Command("first", witness.Options{Linger: 200 * time.Millisecond}), "--ttl=12")
	r.witness.Await("first")
	next := r.successor()
	r.cli("revoke", "job", "--reason", "maintenance").want(0)
	p.want(76, "lost", "revoked (maintenance)")
	next.want(0)
	r.wantWitnesses("first", "next")
	r.wantOutcomes("revoked (76)", "released")
}

func TestATermThatIsAlreadyOverGetsNoGrace(t *testing.T) {
	r := newRig(t)
	// The first renewal finds the loss. The term's own deadline lies beyond the rig's patience.
	p := r.run(r.escapee("first"), "--ttl=60", "--grace=1h")
	r.witness.Await("first")
	_, err := r.api.Revoke(context.Background(), "job", 1, leasesvc.RevokeOptions{Force: true})
	r.must(err)
	p.want(76, "lost")
}

func TestPassingFaultsNeverInterruptTheCommand(t *testing.T) { // G8
	r := newRig(t)
	far, network := r.proxied()
	p := far.run(shScript(untilGo), "--ttl=12")
	r.untilFile("ready")
	renewed := func() {
		t.Helper()
		r.untilRenewedPast(r.lease().ExpiresAt)
	}
	<-network.BlackHoleAt(func(sent []byte) (int, bool) { return 0, bytes.Contains(sent, []byte("/renew")) })
	renewed()
	network.BlackHoleExisting()
	renewed()
	r.server.Restart()
	renewed()
	r.write("go", "")
	p.want(0)
	r.wantOutcomes("released")
}

func TestADelayedReplyDoesNotStretchTheTerm(t *testing.T) { // G6
	r := newRig(t)
	var renewals atomic.Int32
	deliver := make(chan struct{})
	relay := r.relay()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch {
		case !strings.HasSuffix(req.URL.Path, "/renew"):
			relay.ServeHTTP(w, req)
		case renewals.Add(1) > 1:
			w.WriteHeader(http.StatusBadGateway)
		default: // the first renewal lands at once, but its reply is held back
			reply := httptest.NewRecorder()
			relay.ServeHTTP(reply, req)
			<-deliver
			_, _ = reply.Body.WriteTo(w)
		}
	}))
	defer front.Close()
	release := sync.OnceFunc(func() { close(deliver) })
	defer release()
	p := r.run(r.escapee("first"), shortTTL, "--url", front.URL)
	r.witness.Await("first")
	next := r.successor()
	r.until("half of the renewed term is gone", func() bool {
		lease := r.lease()
		return renewals.Load() > 0 && (lease.Epoch > 1 || lease.ExpiresInMillis < lease.TTLMillis/2)
	})
	release()
	next.want(0)
	p.want(76, "lost")
	r.wantWitnesses("first", "next")
}

func TestRenewalsLeaveADeadHTTP2ConnectionForANewOne(t *testing.T) {
	r := newRig(t)
	front, ca := r.tlsFront()
	network := testproxy.New(t, front.Listener.Addr().String())
	p := r.run(shScript(untilGo), "--ttl=12", "--url=https://"+network.Addr(), "--ca-file", ca)
	r.untilFile("ready")
	network.BlackHoleExisting()
	for range 2 { // the first may have been under way
		r.untilRenewedPast(r.lease().ExpiresAt)
	}
	r.write("go", "")
	p.want(0)
}

func TestAGrantThatArrivesTooLateStartsNothing(t *testing.T) { // G6
	r := newRig(t)
	secret := r.cli("acquire", "job", "-q").want(0)
	late := r.run(r.witness.Command("late", witness.Options{For: 300 * time.Millisecond}), shortTTL, "--wait=2m")
	r.untilCandidates(1)
	late.signal(syscall.SIGSTOP) // its grant will sit unread until the term is over
	r.cli("release", "job", "--secret", secret).want(0)
	r.until("the stopped host is granted", func() bool { return r.lease().Epoch == 2 })
	rival := r.run(shScript(`"$@" & until [ -e go ]; do sleep 0.02; done; kill $!; wait`, r.witness.Command("rival", witness.Options{})...), "--wait=2m")
	r.witness.Await("rival")

	late.signal(syscall.SIGCONT)
	r.untilCandidates(1)
	r.write("go", "")
	rival.want(0)
	late.want(0)
	r.wantWitnesses("rival", "late")
}

func TestTheLeaseIsRenewedThroughALongCleanUp(t *testing.T) { // G6
	r := newRig(t)
	p := r.run(shScript(`trap 'echo >stopping' TERM; echo >ready; until [ -e go ]; do sleep 0.05; done 2>/dev/null`), shortTTL, "--grace=1h")
	r.untilFile("ready")
	next := r.successor()
	p.signal(syscall.SIGTERM)
	r.untilFile("stopping")
	promised := r.lease()
	r.untilRenewedPast(promised.ExpiresAt.Add(time.Duration(promised.TTLMillis) * time.Millisecond))
	r.wantWitnesses()
	r.write("go", "")
	p.want(0)
	next.want(0)
	r.wantOutcomes("failed (143)", "released") // work that was stopped is no success
}

func TestDescendantsAreStoppedBeforeTheRelease(t *testing.T) { // G6
	r := newRig(t)
	daemon := r.witness.Command("daemon", witness.Options{Stubborn: true})
	p := r.run(shScript(`setsid "$@" & until [ -e go ]; do sleep 0.02; done`, daemon...), "--grace=0.5")
	r.witness.Await("daemon")
	next := r.successor()
	r.write("go", "")
	p.want(0, "left processes behind")
	next.want(0)
	r.wantWitnesses("daemon", "next")
	r.cli("history", "job").wantLines(`1 .* released +0 +the command left processes behind`)
}

func TestMaxRuntimeStopsAHungCommand(t *testing.T) {
	r := newRig(t)
	r.run(r.witness.Command("polite", witness.Options{Linger: time.Millisecond}), "--max-runtime=0.5").want(124, "--max-runtime")
	r.run(r.escapee("stubborn"), "--max-runtime=500ms", "--grace=0.2", "--standby").want(124, "--max-runtime")
	r.run([]string{"true"}, "--max-runtime=1m").want(0)
	r.wantOutcomes("failed (124)", "failed (124)", "released")
}

func TestUserSignalsReachTheCommandAloneAndStopNothing(t *testing.T) {
	r := newRig(t)
	p := r.run(shScript(`for s in USR1 USR2 WINCH; do trap "echo $s >>got" $s; done
		sleep 600 & `+untilGo+`; kill $!; wait $! 2>/dev/null; echo $?`), "--grace=0")
	r.untilFile("ready")
	want := ""
	for _, sig := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH} {
		p.signal(sig)
		want += strings.TrimPrefix(unix.SignalName(sig), "SIG") + "\n"
		r.until("the command has got "+want, func() bool { return r.read("got") == want })
	}
	r.write("go", "")
	p.wantOutput("143\n") // its child lived to get the TERM
	r.wantOutcomes("released")
}
