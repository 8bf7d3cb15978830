package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// untilKept waits until the output of a term of "job" has the text.
func (r *rig) untilKept(epoch int64, text string) {
	r.t.Helper()
	r.until("the kept output has "+text, func() bool {
		output, _ := r.api.Output(r.t.Context(), "job", epoch) // there may be none yet
		return strings.Contains(output.Text, text)
	})
}

func TestTheLastThingPrintedIsTheLastThingKept(t *testing.T) {
	r := newRig(t)
	var epoch int64
	for _, lines := range []int{41, 20000} {
		for _, script := range []string{"seq %d; echo FATAL >&2; exit 1", "seq %d >/dev/stderr; echo FATAL >/dev/stdout; exit 1"} {
			for range 5 {
				p := r.run(shScript(fmt.Sprintf(script, lines)), "--keep-output")
				p.wait()
				if epoch++; !strings.HasSuffix(r.output(epoch).Text, fmt.Sprint("\n", lines, "\nFATAL\n")) {
					t.Errorf("FATAL is not last after "+script, lines)
				}
				if r.read(p.stdout) != "FATAL\n" && r.read(p.stderr) != "FATAL\n" {
					t.Error("the streams were not passed on apart")
				}
			}
		}
	}
}

func TestSecretsArePassedOnButNotKept(t *testing.T) {
	r := newRig(t).with("STRIPE_KEY=sk_live_4eC39", "LEASESVC_CRONTAB_PGPASSWORD=from-the-crontab", "DB=postgres://app:in-a-url@db/shop")
	r.write("vault", "from-the-vault")
	for i, shell := range []string{"sh", "bash"} {
		p := r.run([]string{shell, "-xc", `A_TOKEN=in-the-line; B_TOKEN=$(cat vault)
			echo $STRIPE_KEY $LEASESVC_CRONTAB_PGPASSWORD $DB $A_TOKEN $B_TOKEN`}, "--keep-output")
		if p.wait(); r.read(p.stdout) != "sk_live_4eC39 from-the-crontab postgres://app:in-a-url@db/shop in-the-line from-the-vault\n" {
			t.Errorf("%s passed on %q", shell, r.read(p.stdout))
		}
		kept := r.output(int64(i + 1)).Text
		if strings.Count(kept, "*** *** postgres://app:***@db/shop *** ***\n") != 2 || strings.Count(kept, "_TOKEN=***\n") != 2 {
			t.Errorf("%s kept %q", shell, kept)
		}
	}
}

func TestOutputOutlivesAKilledRunWithoutHalfASecret(t *testing.T) {
	r := newRig(t).with("STRIPE_KEY=sk_live_4eC39")
	p := r.run(shScript(`printf 'working\nsk_live_4'; exec sleep 600`), "--keep-output")
	r.untilKept(1, "working")
	p.signal(syscall.SIGKILL)
	p.wait()
	if got := r.output(1).Text; got != "working\n" {
		t.Errorf("kept %q", got)
	}
}

func TestASlowInterimSaveNeitherDelaysTheReleaseNorIsOvertakenByTheFinalOne(t *testing.T) {
	r := newRig(t)
	var held atomic.Int32
	var overtaken atomic.Bool
	relay, deliver := r.relay(), make(chan struct{})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if strings.HasSuffix(req.URL.Path, "/output") {
			held.Add(1)
			if req.ContentLength > 1000 { // only the final text is so long
				select {
				case <-deliver:
				default:
					overtaken.Store(true)
				}
			}
			<-deliver
		}
		relay.ServeHTTP(w, req)
	}))
	defer front.Close()
	letThrough := sync.OnceFunc(func() { close(deliver) })
	defer letThrough()
	p := r.run(shScript("echo first; "+untilGo+"; seq 1000"), "--keep-output", "--url", front.URL)
	r.until("an interim save is held up", func() bool { return held.Load() > 0 })
	r.write("go", "")
	r.untilEnded(1)
	r.until("another save is sent", func() bool { return held.Load() > 1 })
	letThrough()
	p.want(0)
	if overtaken.Load() {
		t.Error("the final save was sent before the interim one was over")
	}
}

func TestFollowPrintsARunOnceThroughAnOutageAndEndsWithIt(t *testing.T) {
	r := newRig(t)
	r.run([]string{"echo", "earlier"}, "--keep-output").want(0)
	if got := r.cli("logs", "job", "--follow").want(0, "epoch 1"); got != "earlier\n" {
		t.Errorf("with nothing running, it printed %q", got)
	}
	p := r.run(shScript(untilGo+"; echo one; printf tw; until [ -e end ]; do sleep 0.05; done; echo o; printf three"), "--keep-output")
	r.untilFile("ready")
	far, network := r.proxied()
	follower := far.cli("logs", "job", "--follow", "--retry-for=0")
	follower.untilSaid("epoch 2")
	r.write("go", "")
	r.untilFile(follower.stdout)
	network.Cut()
	follower.untilSaid("still trying")
	r.write("end", "")
	p.want(0)
	r.run([]string{"echo", "later"}, "--keep-output").want(0)
	network.Heal()
	if code, got := follower.wait(), r.read(follower.stdout); code != 0 || got != "one\ntwo\nthree\n" {
		t.Errorf("exit code %d, after %q", code, got)
	}
	follower.untilSaid("epoch 2 has ended: released, with exit code 0")
}

func TestFollowJoinsSavesAndSaysWhenItHasMissedAStretch(t *testing.T) {
	r := newRig(t)
	p := r.run(shScript(`echo >ready; for step in 1 2 3; do until [ -e $step ]; do sleep 0.05; done; cat $step; done`), "--keep-output")
	r.untilFile("ready")
	follower := r.cli("logs", "job", "-f")
	follower.untilSaid("epoch 1")
	r.shell(`seq 1 3000 >next; mv next 1`).want(0)
	r.until("the first part is printed", func() bool { return strings.HasSuffix(r.read(follower.stdout), "\n3000\n") })
	r.shell(`seq 3001 5000 >next; mv next 2`).want(0)
	r.until("the second part is printed", func() bool { return strings.HasSuffix(r.read(follower.stdout), "\n5000\n") })
	if r.read(follower.stdout) != r.read("1")+r.read("2") || strings.Contains(r.read(follower.stderr), "missing") {
		t.Error("saves that overlap were not joined")
	}
	r.shell(`seq 5001 20000 >next; mv next 3`).want(0)
	p.want(0)
	if follower.wait() != 0 || !strings.HasSuffix(r.read(follower.stdout), "\n20000\n") || !strings.Contains(r.read(follower.stderr), "missing") {
		t.Error("it did not tell of the gap, and go on after it")
	}
}

func TestFollowSaysThatARunKeptNoOutput(t *testing.T) {
	r := newRig(t)
	r.run([]string{"echo", "earlier"}, "--keep-output").want(0)
	r.run(shScript(untilGo))
	r.untilFile("ready")
	follower := r.cli("logs", "job", "--follow")
	follower.untilSaid("epoch 2")
	r.write("go", "")
	follower.untilSaid("--keep-output")
	if code, got := follower.wait(), r.read(follower.stdout); code != 1 || got != "" {
		t.Errorf("exit code %d, after %q", code, got)
	}
	r.cli("logs", "job", "--follow", "--json").want(64, "--json")
}
