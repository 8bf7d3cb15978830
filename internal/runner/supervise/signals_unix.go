//go:build unix

package supervise

import (
	"os"
	"syscall"
)

var messageSignals = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH}
