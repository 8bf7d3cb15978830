package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

// countedCheck is a health command that sees its own number, from 1, in $n.
func countedCheck(line string) string {
	return "--health-cmd=echo >>checks; n=$(wc -l <checks); " + line
}

func (r *rig) checks() int { return strings.Count(r.read("checks"), "\n") }

// wantGone checks that the processes whose ids are in the file have ended.
func (r *rig) wantGone(file string) {
	r.t.Helper()
	r.untilFile(file)
	for pid := range strings.FieldsSeq(r.read(file)) {
		r.until("process "+pid+" has ended", func() bool {
			stat, err := os.ReadFile("/proc/" + pid + "/stat")
			return err != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestOnlyFailedChecksInARowStopTheCommand(t *testing.T) {
	r := newRig(t)
	p := r.run([]string{"sleep", "600"}, countedCheck(`echo first; printf 'pass\033word\n' >&2; [ $n = 2 ] || exit 7`), "--health-every=2", "--health-failures=2")
	if out := p.want(70, "2 checks in a row failed", "exited 7", `"pass\x1bword"`); out != "" || r.checks() != 4 {
		t.Errorf("after %d checks, stdout has %q", r.checks(), out)
	}
	r.wantOutcomes("failed (70)")
	if note := r.lease().Previous.Note; note != "stopped by --health-cmd: 2 checks in a row failed; the last exited 7" {
		t.Errorf("the history says %q", note)
	}
}

func TestFailuresAreIgnoredAtTheStartUntilACheckPasses(t *testing.T) {
	r := newRig(t)
	r.run([]string{"sleep", "600"}, countedCheck(`[ $n -ge 3 ] && [ ! -e passed ] && echo $n >passed`),
		"--health-every=1", "--health-failures=1", "--health-start=1h").want(70, "the check")
	if r.read("passed") == "" {
		t.Errorf("the command was stopped after %d checks, before one had passed", r.checks())
	}
}

func TestTheStartPeriodEnds(t *testing.T) {
	r := newRig(t)
	r.run([]string{"sleep", "600"}, "--health-cmd=false", "--health-every=1", "--health-failures=1", "--health-start=1.5").want(70, "the check")
}

// hungCheck ignores TERM, and has a child in another session.
const hungCheck = `--health-cmd=trap '' TERM; setsid sleep 600 & echo $$ $! >>pids; wait`

func TestAHungCheckFailsAndIsKilled(t *testing.T) {
	r := newRig(t)
	r.run([]string{"sleep", "600"}, hungCheck, "--health-every=2", "--health-failures=1").want(70, "was killed after 2s")
	r.wantGone("pids")
}

func TestNoCheckOutlivesRun(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*launched){
		"the command ends": func(p *launched) { p.write("go", "\n"); p.want(0) },
		"run is killed":    func(p *launched) { p.signal(syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			p := r.run(shScript(untilGo), hungCheck, "--health-every=2", "--health-failures=100")
			r.untilFile("pids")
			end(p)
			r.wantGone("pids")
		})
	}
}

func TestACheckGetsTheTermsVariablesButNotTheCommandsInput(t *testing.T) {
	r := newRig(t)
	r.shell(`echo input | "$0" run job --health-every=1 --health-failures=100 --health-cmd='echo "$LEASE_EPOCH$(cat)" >new; mv new seen' \
		-c 'until [ -e seen ]; do sleep 0.05; done; cat seen -'`).wantOutput("1\ninput\n")
}

func TestAnUnwellStandbyQueuesBehindTheOthersWhateverItsPriority(t *testing.T) {
	r := newRig(t)
	standby := func(id string, flags ...string) *launched {
		return r.run(r.witness.Command(id, witness.Options{}), append(flags, "--standby", "--preempt", "--holder", id)...)
	}
	unwell := standby("a", "--priority=9", "--health-cmd=[ ! -e ill ]", "--health-every=1")
	r.witness.Await("a")
	standby("b", "--priority=2")
	standby("c", "--priority=2")
	r.untilCandidates(2)
	r.write("ill", "")
	unwell.untilSaid("standing by again: the command was stopped by --health-cmd")
	var lease leasesvc.Lease
	r.until("it queues again", func() bool {
		lease = r.lease()
		return lease.Epoch > 1 && len(lease.Candidates) == 2
	})
	if lease.Epoch != 2 || lease.RevokeReason != "" || lease.Candidates[1].Holder != "a" {
		t.Errorf("the lease is %+v", lease)
	}
}

func TestAnUnwellStandbyIsNotMisledByAReadThatFallsInAGrant(t *testing.T) {
	r := newRig(t)
	var misled atomic.Bool
	relay := r.relay()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method != http.MethodGet || req.URL.Path != "/leases/job" || misled.Swap(true) {
			relay.ServeHTTP(w, req)
			return
		}
		// The row is from before the grant, and the queue from after it.
		reply := httptest.NewRecorder()
		relay.ServeHTTP(reply, req)
		var lease map[string]any
		if err := json.Unmarshal(reply.Body.Bytes(), &lease); err != nil {
			t.Error(err)
		}
		lease["state"], lease["candidates"] = "free", []any{}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(lease)
	}))
	t.Cleanup(front.Close)
	r.run(r.witness.Command("a", witness.Options{}), "--standby", "--preempt", "--holder=a", "--priority=9",
		"--health-cmd=[ ! -e ill ]", "--health-every=1", "--health-failures=1", "--url", front.URL)
	r.witness.Await("a")
	r.run(r.witness.Command("b", witness.Options{}), "--standby", "--preempt", "--holder=b", "--priority=2")
	r.untilCandidates(1)
	r.write("ill", "")
	var lease leasesvc.Lease
	r.until("it queues again", func() bool {
		lease = r.lease()
		return lease.Epoch > 1 && len(lease.Candidates) == 1
	})
	if !misled.Load() || lease.Epoch != 2 || lease.Candidates[0].Priority != 2 {
		t.Errorf("misled is %v, and the lease is %+v", misled.Load(), lease)
	}
}

func TestHealthFlagsAreChecked(t *testing.T) {
	r := newRig(t)
	for flag, phrase := range map[string]string{
		"--health-every=5": "needs --health-cmd", "--health-failures=2": "needs --health-cmd", "--health-start=1m": "needs --health-cmd",
		"--health-cmd= ": "is empty", "--health-every=0": "1s to 24h", "--health-failures=0": "1 to 100",
	} {
		r.run([]string{"true"}, flag).want(64, phrase)
	}
}
