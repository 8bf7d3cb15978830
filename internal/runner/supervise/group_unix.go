//go:build unix && !linux

package supervise

import (
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// A group is the command's process group. A descendant that leaves it escapes.
type group struct {
	id         int
	foreground bool // it has borrowed the terminal on standard input
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	owner, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	g := &group{foreground: cmd.Stdin != nil && err == nil && owner == syscall.Getpgrp()}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: g.foreground}
	if err := cmd.Start(); err != nil {
		g.close()
		return nil, err
	}
	g.id = cmd.Process.Pid
	return g, nil
}

func (g *group) signal(sig syscall.Signal, _ bool) {
	_ = syscall.Kill(-g.id, sig)
	_ = syscall.Kill(-g.id, syscall.SIGCONT)
}

func (g *group) kill() { _ = syscall.Kill(-g.id, syscall.SIGKILL) }

func (g *group) empty() bool { return syscall.Kill(-g.id, 0) != nil }

func (g *group) close() {
	if g.foreground {
		signal.Ignore(syscall.SIGTTOU) // or taking the terminal back would stop us
		_ = unix.IoctlSetPointerInt(0, unix.TIOCSPGRP, syscall.Getpgrp())
	}
}
