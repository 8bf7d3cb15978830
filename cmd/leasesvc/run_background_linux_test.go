package main

import (
	"syscall"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/witness"
)

// afterShell waits until the shell that started it in the background is gone.
const afterShell = "while kill -0 $$ 2>/dev/null; do sleep 0.02; done; "

func TestBackgroundWorkIsPartOfAJobWhoseSuccessIsFinal(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--schedule=@yearly", "--tick=2020-01-01T03:00:00Z", "--once"} {
		t.Run(flag, func(t *testing.T) {
			r := newRig(t)
			r.write("slow.sh", untilGo+"; echo all >finished")
			// Dash reads this as two commands, the first in the background.
			p := r.cli("run", "job", flag, shortTTL, "--grace=0", "-c", "./slow.sh &> /dev/null")
			r.untilFile("ready")
			for range 2 {
				r.untilRenewedPast(r.lease().ExpiresAt)
			}
			r.write("go", "")
			p.want(0)
			if got := r.read("finished"); got != "all\n" {
				t.Errorf("the work wrote %q", got)
			}
			r.wantOutcomes("released")
		})
	}
}

func TestADetachedDaemonIsStoppedOnceTheJobsOwnWorkIsDone(t *testing.T) {
	r := newRig(t)
	p := r.run(shScript(`setsid "$@" & (`+afterShell+untilGo+`; echo all >finished) &`, r.witness.Command("agent", witness.Options{Stubborn: true})...),
		"--schedule=@yearly", "--grace=0")
	r.witness.Await("agent")
	r.untilFile("ready")
	r.write("go", "")
	p.want(0, "left processes behind, which were stopped")
	if got := r.read("finished"); got != "all\n" {
		t.Errorf("the work wrote %q", got)
	}
	r.wantOutcomes("released")
}

func TestBackgroundWorkThatIsStoppedIsNoSuccess(t *testing.T) { // G6
	t.Parallel()
	work := shScript(`(` + afterShell + `echo >ready; exec sleep 600) &`)
	t.Run("max-runtime", func(t *testing.T) {
		r := newRig(t)
		r.run(work, "--once", "--max-runtime=1").want(124, "--max-runtime")
		r.wantOutcomes("failed (124)")
	})
	t.Run("a signal that it ignores", func(t *testing.T) {
		r := newRig(t)
		p := r.run(work, "--once", "--grace=1h")
		r.untilFile("ready")
		p.signal(syscall.SIGINT)
		p.want(0)
		r.wantOutcomes("failed (130)")
	})
	t.Run("a revoke", func(t *testing.T) {
		r := newRig(t)
		p := r.run(work, "--once", "--ttl=12")
		r.untilFile("ready")
		r.cli("revoke", "job").want(0)
		p.want(76, "revoked")
		r.wantOutcomes("revoked (76)")
	})
	t.Run("a run that does not wait for it", func(t *testing.T) {
		r := newRig(t)
		r.run(work, "--grace=0.2").want(0, "cut short")
		r.wantOutcomes("failed (1)")
	})
}
