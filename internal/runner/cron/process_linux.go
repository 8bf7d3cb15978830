package cron

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// ownProgram is this very program, even after an upgrade has replaced its file.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

// childAttributes keep Ctrl-C from a child, and have it sent TERM if the daemon dies.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
}

func killWithParent() {
	_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL), 0, 0, 0) // fails only for a bad signal
}
