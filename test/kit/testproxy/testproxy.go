// Package testproxy is a loopback TCP proxy that fails as networks do.
package testproxy

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"
)

// A Proxy forwards connections to one target. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	target  string
	mode    mode // of new connections
	links   map[*link]bool
	trap    *trap

	delay, connectDelay time.Duration
	hideDisconnects     bool
}

type mode int

const (
	forwarding mode = iota
	cut
	blackHoled
)

// A link is one client's connection. Its mode is guarded by Proxy.mu.
type link struct {
	client net.Conn
	mode   mode
	// closed ends when the link is cut or over.
	closed context.Context
	close  context.CancelFunc
}

type trap struct {
	match  func(sent []byte) (pass int, hit bool)
	sprung chan struct{}
}

// New starts a proxy to target, a host and port. It closes when the test ends.
func New(t testing.TB, target string) *Proxy {
	t.Helper()
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // whose sockets cannot be unplugged
	listener, err := plain.Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("testproxy: %v", err)
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]bool{}}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(p.accept)
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
		p.running.Wait()
	})
	return p
}

// Addr is the host and port to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every connection, and each new one until Heal.
func (p *Proxy) Cut() { p.change(func() { p.mode = cut; p.setLinks(cut) }) }

// BlackHole keeps all connections open, old and new, but lets nothing through until Heal, not even a close.
func (p *Proxy) BlackHole() { p.change(func() { p.mode = blackHoled; p.setLinks(blackHoled) }) }

// BlackHoleExisting is BlackHole for the connections that are open now. New ones work.
func (p *Proxy) BlackHoleExisting() { p.change(func() { p.setLinks(blackHoled) }) }

// Heal ends a cut or a black hole. Bytes that a black hole held back arrive late, as TCP would deliver them.
func (p *Proxy) Heal() { p.change(func() { p.mode = forwarding; p.setLinks(forwarding) }) }

// SetDelay makes all bytes take this long in each direction, so a round trip takes twice as long.
func (p *Proxy) SetDelay(d time.Duration) { p.change(func() { p.delay = d }) }

// SetConnectDelay holds each new connection for this long before the target hears of it.
func (p *Proxy) SetConnectDelay(d time.Duration) { p.change(func() { p.connectDelay = d }) }

// HideDisconnects keeps the target's side open when a client goes away, as Cloud Run and Lambda do.
func (p *Proxy) HideDisconnects() { p.change(func() { p.hideDisconnects = true }) }

// ShowDisconnects ends HideDisconnects.
func (p *Proxy) ShowDisconnects() { p.change(func() { p.hideDisconnects = false }) }

// Retarget leads new connections to another host and port.
func (p *Proxy) Retarget(target string) { p.change(func() { p.target = target }) }

// BlackHoleAt shows match each piece that a client sends. At the first hit only
// pass bytes go on, that connection is black-holed, and the channel is closed.
func (p *Proxy) BlackHoleAt(match func(sent []byte) (pass int, hit bool)) <-chan struct{} {
	sprung := make(chan struct{})
	p.change(func() { p.trap = &trap{match, sprung} })
	return sprung
}

func (p *Proxy) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Broadcast()
}

func (p *Proxy) setLinks(m mode) {
	for l := range p.links {
		l.mode = m
		if m == cut {
			l.client.Close()
			l.close()
			delete(p.links, l)
		}
	}
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.change(func() {
			if p.mode == cut {
				client.Close()
				return
			}
			l, target, connectDelay := &link{client: client, mode: p.mode}, p.target, p.connectDelay
			l.closed, l.close = context.WithCancel(context.Background())
			p.links[l] = true
			p.running.Go(func() { p.serve(l, target, connectDelay) })
		})
	}
}
