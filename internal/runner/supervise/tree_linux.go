package supervise

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"time"
)

// A guardedTree is the starter's side of a guard.
type guardedTree struct {
	socket    *os.File
	guardGone chan struct{}
	// inherited were this process's descendants before the command, as after a
	// shell's exec. They are not ours to kill.
	inherited []proc
	canary    *canary // nil unless the command shares this process's group
}

func startTree(command Command, deadline time.Time) (tree, error) {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil, errors.New("/proc is not mounted for this process, so descendants could not be found")
	}
	if err := adoptOrphans(); err != nil {
		return nil, fmt.Errorf("becoming a subreaper: %w", err)
	}
	t := &guardedTree{guardGone: make(chan struct{})}
	if hasChildren() {
		t.inherited = descendants(nil)
	}
	// On a terminal the command must stay in the shell's job to read the keyboard,
	// and to obey Ctrl-Z and fg. Anywhere else a group of its own is safer.
	group := 0
	if !command.Background && hasTerminal() {
		group = syscall.Getpgrp()
	}
	if err := t.startGuard(command, group); err != nil {
		return nil, fmt.Errorf("starting the guard process: %w", err)
	}
	if group != 0 {
		t.canary = newCanary()
	}
	t.killAt(deadline)

	// If the guard dies without a word, the command may have run: wait deals with that.
	m, err := receive(t.socket)
	if err != nil || m.Kind == started {
		return t, nil
	}
	t.close()
	switch errno := syscall.Errno(m.Value); {
	case m.Kind == tooLate:
		return nil, ErrTooLate
	case m.Kind == setupFailed:
		return nil, fmt.Errorf("setting up the guard process: %w", errno)
	case errno == syscall.ENOENT:
		return nil, &ExecError{command.Args[0], fmt.Errorf("%w (check its #! line, also for a Windows line ending)", errno)}
	default:
		return nil, &ExecError{command.Args[0], errno}
	}
}

func (t *guardedTree) startGuard(command Command, group int) error {
	var input uintptr
	if command.Background {
		nothing, err := os.Open(os.DevNull)
		if err != nil {
			return err
		}
		defer nothing.Close()
		input = nothing.Fd()
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(pair[1])
	t.socket = os.NewFile(uintptr(pair[0]), "guard")
	// A copy is inherited under its own number. Moving it to 3 would replace a
	// descriptor that the caller meant for the command.
	theirs, err := syscall.Dup(pair[1])
	if err != nil {
		t.socket.Close()
		return err
	}
	defer syscall.Close(theirs)
	args := append([]string{guardName, strconv.Itoa(theirs), strconv.Itoa(group), command.Path}, command.Args...)
	// /proc/self/exe is this very program, even after an upgrade has replaced its file.
	pid, err := syscall.ForkExec("/proc/self/exe", args, &syscall.ProcAttr{
		Env:   command.Env,
		Files: []uintptr{input, command.Stdout.Fd(), command.Stderr.Fd()},
		// A guard that is stopped when this process dies must wake to kill the tree.
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGCONT},
	})
	if err != nil {
		t.socket.Close()
		return err
	}
	go t.keepAwake(pid)
	return nil
}

// keepAwake continues the guard whenever something stops it, until it ends.
func (t *guardedTree) keepAwake(guard int) {
	defer close(t.guardGone)
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(guard, &status, syscall.WUNTRACED, nil)
		if !errors.Is(err, syscall.EINTR) && (err != nil || !status.Stopped()) {
			return
		}
		_ = syscall.Kill(guard, syscall.SIGCONT)
	}
}

func (t *guardedTree) signal(sig syscall.Signal, relayed bool) {
	if relayed && t.canary != nil && t.canary.diedOf(sig) {
		send(t.socket, signalDetached, int64(sig))
	} else {
		send(t.socket, signalAll, int64(sig))
	}
}

func (t *guardedTree) forward(sig syscall.Signal) {
	// WINCH kills no canary, and a second one does no harm.
	if sig == syscall.SIGWINCH || t.canary == nil || !t.canary.diedOf(sig) {
		send(t.socket, signalCommand, int64(sig))
	}
}

func (t *guardedTree) killAt(deadline time.Time) {
	now := bootTime() // read first, so that a pause between the two readings errs early
	send(t.socket, setDeadline, now+int64(max(remaining(deadline), -time.Hour)))
}

func (t *guardedTree) wait(on events) Result {
	defer t.close()
	var result Result
	for {
		m, err := receive(t.socket)
		switch {
		case errors.Is(err, syscall.ECONNRESET):
			// The guard left an order unread. Its last reports still follow.
		case errors.Is(err, io.EOF):
			t.killOrphans(on.stuck)
			return Result{Code: 128 + int(syscall.SIGKILL), Err: errors.New("the guard process died")}
		case err != nil:
			t.socket.Close() // which tells the guard to kill
			t.killOrphans(on.stuck)
			return Result{Code: 128 + int(syscall.SIGKILL), Err: fmt.Errorf("reading from the guard process: %w", err)}
		case m.Kind == outlived:
			on.outlived()
		case m.Kind == onlyDetached:
			on.onlyDetached()
		case m.Kind == cutShort:
			result.CutShort = true
		case m.Kind == stuck:
			on.stuck()
		case m.Kind == emptied:
			return result
		default:
			result = Result{Code: int(m.Value), Killed: m.Kind == killed}
		}
	}
}

// killOrphans does a dead guard's work: its children have become ours.
func (t *guardedTree) killOrphans(onStuck func()) {
	<-t.guardGone
	t.canary.close()
	killDescendants(t.inherited, func(orphans []proc) bool {
		for _, p := range orphans {
			_, _ = syscall.Wait4(p.pid, nil, syscall.WNOHANG|syscall.WALL, nil)
		}
		return len(orphans) == 0
	}, onStuck)
}

func (t *guardedTree) close() {
	<-t.guardGone
	t.socket.Close()
	t.canary.close()
}

func hasTerminal() bool {
	tty, err := syscall.Open("/dev/tty", syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err == nil {
		syscall.Close(tty)
	}
	return err == nil
}
