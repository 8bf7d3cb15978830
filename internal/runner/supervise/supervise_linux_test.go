package supervise

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These tests are serial, because a process supervises one command at a time.
// What happens when the starter itself is hit is tested on the real binary.

const patience = 30 * time.Second

// script starts sh in a new directory, and waits for it to write the file "ready".
func script(t *testing.T, grace time.Duration, text string) *Process {
	t.Helper()
	t.Chdir(t.TempDir())
	p, err := Start(Command{Path: "/bin/sh", Args: []string{"sh", "-c", text}, Env: os.Environ(), Grace: grace}, time.Now().Add(patience))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.SetDeadline(time.Time{}); p.Wait() })
	for start := time.Now(); !strings.HasSuffix(read("ready"), "\n"); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatal("the script never got ready")
		}
	}
	return p
}

func read(name string) string {
	data, _ := os.ReadFile(name)
	return string(data)
}

func pidIn(t *testing.T, name string) int {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(read(name)))
	if err != nil || pid <= 1 {
		t.Fatalf("%s holds %q", name, read(name))
	}
	return pid
}

func finish(t *testing.T, p *Process) Result {
	t.Helper()
	select {
	case <-p.Done():
	case <-time.After(patience * 2 / 3):
		t.Fatal("the tree is still running")
	}
	return p.Wait()
}

func checkGone(t *testing.T, pidFile string) {
	t.Helper()
	if pid := pidIn(t, pidFile); syscall.Kill(pid, syscall.SIGKILL) == nil {
		t.Errorf("process %d survived", pid)
	}
}

// daemon leaves behind an orphan that has a session of its own and ignores TERM.
const daemon = `(setsid sh -c 'trap "" TERM; echo $$ >ready; exec sleep 60' &); `

func TestTheDeadlineKillsEveryDescendant(t *testing.T) { // G6
	p := script(t, patience, daemon+"exec sleep 60")
	p.SetDeadline(time.Now().Add(50 * time.Millisecond))
	if got := finish(t, p); got.Code != 137 || !got.Killed {
		t.Errorf("got %+v", got)
	}
	checkGone(t, "ready")
}

func TestAMovedDeadlineSparesTheCommand(t *testing.T) {
	p := script(t, patience, "echo >ready; until [ -e go ]; do sleep 0.05; done; exit 3")
	first := time.Now().Add(3 * time.Second)
	p.SetDeadline(first)
	p.SetDeadline(time.Now().Add(patience))
	select {
	case <-p.Done():
	case <-time.After(time.Until(first.Add(time.Second / 2))): // a later end only makes the test stricter
	}
	if err := os.WriteFile("go", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if got := finish(t, p); got != (Result{Code: 3}) {
		t.Errorf("got %+v", got)
	}
}

func TestTheDeadlineCutsTheGraceShort(t *testing.T) { // G6
	p := script(t, time.Hour, "trap '' TERM; echo >ready; exec sleep 60")
	p.SetDeadline(time.Now().Add(200 * time.Millisecond))
	p.Terminate()
	if got := finish(t, p); !got.Killed {
		t.Errorf("got %+v", got)
	}
}

func TestRenewalsDoNotExtendTheGrace(t *testing.T) {
	p := script(t, 100*time.Millisecond, "trap '' TERM; echo >ready; exec sleep 60")
	p.Terminate()
	p.SetDeadline(time.Now().Add(time.Hour))
	if got := finish(t, p); !got.Killed {
		t.Errorf("got %+v", got)
	}
}

func TestNothingStartsAfterTheDeadline(t *testing.T) { // G6
	t.Chdir(t.TempDir())
	_, err := Start(Command{Path: "/bin/sh", Args: []string{"sh", "-c", "echo >ran"}}, time.Now())
	if !errors.Is(err, ErrTooLate) || read("ran") != "" {
		t.Errorf("got %v, ran %q", err, read("ran"))
	}
}

func TestDescendantsThatOutliveTheCommandGetTermAndThenKill(t *testing.T) {
	p := script(t, 4*time.Second, `setsid sh -c 'trap "echo TERM >>got" TERM; echo $$ >ready; while :; do sleep 60 & wait; done' &
		until [ -s ready ]; do sleep 0.01; done; exit 4`)
	if got := finish(t, p); got != (Result{Code: 4, Outlived: true}) || read("got") != "TERM\n" {
		t.Errorf("got %+v and signals %q", got, read("got"))
	}
	checkGone(t, "ready")
}

func TestADeadlineThatKillsAwaitedWorkIsReported(t *testing.T) { // G6
	t.Chdir(t.TempDir())
	const line = `(while kill -0 $$; do sleep 0.01; done; echo >ready; exec sleep 60) 2>/dev/null &`
	p, err := Start(Command{Path: "/bin/sh", Args: []string{"sh", "-c", line}, Env: os.Environ(), AwaitSession: true}, time.Now().Add(patience))
	if err != nil {
		t.Fatal(err)
	}
	for start := time.Now(); read("ready") == "" && time.Since(start) < patience; {
		time.Sleep(2 * time.Millisecond)
	}
	p.SetDeadline(time.Now())
	if got := finish(t, p); got != (Result{CutShort: true}) {
		t.Errorf("got %+v", got)
	}
}

func TestDescendantsThatAreAboutToEndAreLeftToFinish(t *testing.T) {
	p := script(t, patience, `(while kill -0 $$; do sleep 0.01; done; sleep 0.1; echo all >flushed) 2>/dev/null & echo >ready`)
	if got := finish(t, p); got != (Result{}) || read("flushed") != "all\n" {
		t.Errorf("got %+v and output %q", got, read("flushed"))
	}
}

func TestAStoppedCommandIsWokenToHearItsSignal(t *testing.T) {
	p := script(t, time.Hour, `trap 'exit 5' TERM; echo $$ >ready; while :; do sleep 0.01; done 2>/dev/null`)
	if err := syscall.Kill(pidIn(t, "ready"), syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	p.Terminate()
	if got := finish(t, p); got.Code != 5 {
		t.Errorf("got %+v", got)
	}
}

func TestForkingDoesNotOutrunTheKill(t *testing.T) { // G6
	// Each generation starts the next in a new session and exits, at most 2,000 times.
	p := script(t, patience, `echo 'echo $1 >>trail; [ $1 = 20 ] && echo >ready; [ $1 -lt 2000 ] && setsid sh hop $(($1 + 1)) &' >hop
		sh hop 0; exec sleep 60`)
	p.SetDeadline(time.Now())
	finish(t, p)
	// This process adopts orphans, so any survivor would be its child.
	if hasChildren() || strings.Contains(read("trail"), "2000") {
		t.Errorf("the forking went on, for %d generations", strings.Count(read("trail"), "\n"))
	}
}

func TestKillingTheGuardKillsTheTreeAndNothingElse(t *testing.T) { // G6
	elder := startStrangers(t, 1)[0]
	p := script(t, patience, "echo $PPID >guard; "+daemon+"exec sleep 60")
	if err := syscall.Kill(pidIn(t, "guard"), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if got := finish(t, p); got.Err == nil || got.Code != 137 {
		t.Errorf("got %+v", got)
	}
	checkGone(t, "ready")
	if err := syscall.Kill(elder, 0); err != nil {
		t.Errorf("an earlier child was killed too: %v", err)
	}
}

func TestTheGuardShrugsOffOtherSignals(t *testing.T) { // G6
	p := script(t, patience, "echo $PPID >ready; exec sleep 60")
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGTSTP, syscall.SIGSTOP} {
		if err := syscall.Kill(pidIn(t, "ready"), sig); err != nil {
			t.Fatal(err)
		}
	}
	p.SetDeadline(time.Now().Add(100 * time.Millisecond))
	if got := finish(t, p); got != (Result{Code: 137, Killed: true}) {
		t.Errorf("got %+v", got)
	}
}

// startStrangers starts children of this process that no guard has to do with.
func startStrangers(t *testing.T, n int) (pids []int) {
	for range n {
		stranger := exec.Command("sleep", "60")
		if err := stranger.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = stranger.Process.Kill(); _ = stranger.Wait() })
		pids = append(pids, stranger.Process.Pid)
	}
	return pids
}

func TestAGuardsWorkDoesNotGrowWithTheHostsProcesses(t *testing.T) {
	const strangers = 100
	startStrangers(t, strangers)
	// The child says when it is ready, since one that began after the TERM would be left its grace.
	p := script(t, patience, `trap 'cat /proc/$PPID/io >after; exit' TERM; cat /proc/$PPID/io >before; sh -c 'echo >ready; exec sleep 60' & wait`)
	p.Terminate()
	finish(t, p)
	reads := func(file string) (n int) {
		_, counts, _ := strings.Cut(read(file), "syscr:")
		if _, err := fmt.Sscan(counts, &n); err != nil {
			t.Fatalf("%s holds %q", file, read(file))
		}
		return n
	}
	if got := reads("after") - reads("before"); got >= 2*strangers { // a file takes two reads
		t.Errorf("to signal two processes, the guard read %d times", got)
	}
}

func TestAKernelWithoutListsOfChildrenShowsTheSameTree(t *testing.T) { // G6
	script(t, patience, daemon+"exec sleep 60")
	for _, childrenOf := range []func(int) []int{listedChildren, scannedChildren()} {
		if found := walk(childrenOf, nil); !includes(found, pidIn(t, "ready")) || includes(found, os.Getppid()) {
			t.Errorf("found %v", found)
		}
	}
}

func TestAProcessThatTookOverAPidIsNeitherKilledNorSpared(t *testing.T) { // G6
	pid := startStrangers(t, 1)[0]
	earlier, _ := readProc(pid)
	earlier.born = "1"
	if !includes(descendants([]proc{earlier}), pid) {
		t.Error("it was spared")
	}
	earlier.kill()
	var status syscall.WaitStatus
	_ = syscall.Kill(pid, syscall.SIGTERM) // the first fatal signal is the one reported
	if _, err := syscall.Wait4(pid, &status, 0, nil); err != nil || status.Signal() != syscall.SIGTERM {
		t.Errorf("it ended by %v: %v", status.Signal(), err)
	}
}

func TestLookPathGivesTheShellsCodes(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "plain"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]int{"no-such-command": 127, dir + "/missing": 127, dir + "/plain": 126, dir: 126} {
		_, err := LookPath(name)
		if cannot, ok := errors.AsType[*ExecError](err); !ok || cannot.Code() != want {
			t.Errorf("%s: got %v, want code %d", name, err, want)
		}
	}
}
