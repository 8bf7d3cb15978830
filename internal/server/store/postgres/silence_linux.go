package postgres

import (
	"net"

	"golang.org/x/sys/unix"
)

// limitUnacknowledged covers the time in which a message is on its way, when TCP sends no keep-alives.
func limitUnacknowledged(c *net.TCPConn) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silenceLimit.Milliseconds()))
		})
	}
}
