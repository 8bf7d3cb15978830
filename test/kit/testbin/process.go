package testbin

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

// patience bounds every wait. It is long because test machines are busy.
const patience = 90 * time.Second

// A Process runs the binary in the background. It is killed when the test ends,
// or the test process does. Its methods are not safe for concurrent use.
type Process struct {
	t       testing.TB
	path    string
	args    []string
	logFile string
	logFrom int // where the log of the current run begins
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start runs the current binary with args.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return Current(t).Start(t, args...)
}

// Start runs this binary with args.
func (b Binary) Start(t testing.TB, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, path: b.Path, args: args, logFile: filepath.Join(t.TempDir(), "log")}
	p.launch()
	t.Cleanup(func() {
		p.Kill()
		if logs := p.Logs(); t.Failed() && logs != "" {
			t.Logf("end of the log of `leasesvc %s`, pid %d:\n%s", args[0], p.PID(), logs[max(0, len(logs)-3000):])
		}
	})
	return p
}

// Run runs this binary to its end, fails the test unless it exits with this code, and returns what it printed.
func (b Binary) Run(t testing.TB, exitCode int, args ...string) string {
	t.Helper()
	return b.Start(t, args...).WantExit(exitCode)
}

// WantExit waits for the process to end, fails the test unless it does so with this code, and returns what it printed.
func (p *Process) WantExit(code int) string {
	p.t.Helper()
	if got := p.Wait(); got != code {
		p.t.Fatalf("`leasesvc %s` exited with %d, want %d", strings.Join(p.args, " "), got, code)
	}
	return p.Logs()
}

func (p *Process) launch() {
	p.t.Helper()
	log, err := os.OpenFile(p.logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(p.t, err)
	defer log.Close()
	p.logFrom = len(p.Logs())

	cmd, exited := exec.Command(p.path, p.args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	must(p.t, cmd.Start())
	cleanup, err := testproc.AtExit(`kill -KILL "$1"`, strconv.Itoa(cmd.Process.Pid))
	must(p.t, err)
	go func() {
		_ = cmd.Wait()
		cleanup.Cancel()
		close(exited)
	}()
	p.cmd, p.exited = cmd, exited
}

// PID is the id of the current process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Logs is all that the process has printed, across restarts.
func (p *Process) Logs() string {
	logs, _ := os.ReadFile(p.logFile)
	return string(logs)
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait waits for the process to end and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("testbin: `leasesvc %s` did not end", p.args[0])
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Terminate sends SIGTERM and returns the exit code.
func (p *Process) Terminate() int {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	return p.Wait()
}

// Stop sends SIGTERM, and fails the test unless the process then exits with code 0.
func (p *Process) Stop() {
	p.t.Helper()
	if p.Terminate() != 0 {
		p.t.Errorf("testbin: after SIGTERM, `leasesvc %s` ended with %v", p.args[0], p.cmd.ProcessState)
	}
}

// Freeze sends SIGSTOP.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// signal fails the test if the process has ended, and says how it did.
func (p *Process) signal(sig syscall.Signal) {
	p.t.Helper()
	err := p.cmd.Process.Signal(sig)
	if errors.Is(err, os.ErrProcessDone) {
		<-p.exited
		p.t.Fatalf("testbin: `leasesvc %s`, pid %d, has already ended with %v", p.args[0], p.PID(), p.cmd.ProcessState)
	}
	must(p.t, err)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testbin: %v", err)
	}
}
