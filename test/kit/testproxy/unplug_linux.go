package testproxy

import (
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Unplug is BlackHole for a host that is gone: the kernel drops each packet,
// so nothing is acknowledged, and connecting gets no answer. PlugIn ends it.
func (p *Proxy) Unplug(t testing.TB) {
	p.BlackHole()
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	p.eachSocket(t, func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll)
	})
}

// PlugIn is Heal for Unplug. The host has forgotten its connections meanwhile.
func (p *Proxy) PlugIn(t testing.TB) {
	p.Cut()
	p.eachSocket(t, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0) })
	p.Heal()
}

func (p *Proxy) eachSocket(t testing.TB, set func(fd int) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sockets := []syscall.Conn{p.listener.(syscall.Conn)}
	for l := range p.links {
		sockets = append(sockets, l.client.(syscall.Conn))
	}
	for _, socket := range sockets {
		// An error here is from a socket that has just been closed.
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				if err := set(int(fd)); err != nil {
					t.Errorf("testproxy: %v", err)
				}
			})
		}
	}
}
