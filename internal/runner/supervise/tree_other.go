//go:build !linux

package supervise

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// A localTree has no guard, so its deadline holds only while this process runs.
// It cannot tell sessions apart, so all of its group counts as the command's own work.
type localTree struct {
	cmd *exec.Cmd

	mu       sync.Mutex
	group    *group // nil once empty, when its id may be reused
	deadline time.Time
	killedAt time.Time
	outlived bool // the command has exited, and the group was not empty
	cutShort bool
}

func startTree(command Command, deadline time.Time) (tree, error) {
	if remaining(deadline) <= 0 {
		return nil, ErrTooLate
	}
	cmd := &exec.Cmd{Path: command.Path, Args: command.Args, Env: command.Env, Stdout: command.Stdout, Stderr: command.Stderr}
	if !command.Background {
		cmd.Stdin = os.Stdin
	}
	g, err := startGroup(cmd)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		return nil, &ExecError{command.Args[0], failed.Err}
	} else if err != nil {
		return nil, err
	}
	return &localTree{cmd: cmd, group: g, deadline: deadline}, nil
}

func (t *localTree) signal(sig syscall.Signal, relayed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.group != nil {
		t.group.signal(sig, relayed)
		t.cutShort = t.outlived
	}
}

func (t *localTree) forward(sig syscall.Signal) {
	_ = t.cmd.Process.Signal(sig) // it may have ended
}

func (t *localTree) killAt(deadline time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deadline = deadline
}

func (t *localTree) wait(on events) Result {
	ended := make(chan error, 1)
	go func() { ended <- t.cmd.Wait() }()
	// Polling notices a suspend, which a timer would sleep through.
	poll := time.NewTicker(20 * time.Millisecond)
	defer poll.Stop()

	var result Result
	for running := true; running; {
		select {
		case <-poll.C:
			result.Killed = t.enforce(on.stuck) || result.Killed
		case err := <-ended:
			running = false
			if t.cmd.ProcessState == nil {
				result.Code, result.Err = 1, err
			} else {
				result.Code = exitCode(t.cmd.ProcessState.Sys().(syscall.WaitStatus))
			}
		}
	}
	for !t.closeIfEmpty() {
		on.outlived()
		t.enforce(on.stuck)
		<-poll.C
	}
	result.CutShort = t.cutShort // nothing sets it once the group is closed
	return result
}

func (t *localTree) enforce(stuck func()) (killed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if remaining(t.deadline) > 0 {
		return false
	}
	t.group.kill()
	t.cutShort = t.outlived
	if t.killedAt = cmp.Or(t.killedAt, time.Now()); time.Since(t.killedAt) > stuckAfter {
		stuck()
	}
	return true
}

func (t *localTree) closeIfEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outlived = !t.group.empty(); t.outlived {
		return false
	}
	t.group.close()
	t.group = nil
	return true
}
