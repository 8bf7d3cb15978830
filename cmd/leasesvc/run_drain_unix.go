//go:build unix

package main

import (
	"fmt"
	"os"
	"syscall"
)

// inheritedPipe takes over a descriptor, so that no command inherits it in turn.
func inheritedPipe(fd int) (*os.File, error) {
	var stat syscall.Stat_t
	if syscall.Fstat(fd, &stat) != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFIFO {
		return nil, fmt.Errorf("descriptor %d is not an open pipe", fd)
	}
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "drain"), nil
}
