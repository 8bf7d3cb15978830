package testproxy

import (
	"bytes"
	"context"
	"net"
	"time"
)

func (p *Proxy) serve(l *link, target string, connectDelay time.Duration) {
	defer p.change(func() { delete(p.links, l) })
	defer l.client.Close()
	defer l.close()
	if !l.sleep(connectDelay) || !p.awaitOpen(l) {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	context.AfterFunc(l.closed, func() { server.Close() })
	p.running.Go(func() {
		p.forward(l, l.client, server)
		p.mu.Lock()
		defer p.mu.Unlock()
		if !p.hideDisconnects {
			server.Close()
		}
	})
	p.forward(l, server, l.client)
}

// sleep reports whether the link is still open after d.
func (l *link) sleep(d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-l.closed.Done():
		return false
	}
}

// A piece is what one read returned.
type piece struct {
	data []byte
	due  time.Time
}

// read takes pieces in while earlier ones are on their way, so that their delays do not add up.
func (p *Proxy) read(l *link, from net.Conn, pieces chan<- piece) {
	defer close(pieces)
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		p.mu.Lock()
		due := time.Now().Add(p.delay)
		p.mu.Unlock()
		select {
		case pieces <- piece{bytes.Clone(buf[:n]), due}:
		case <-l.closed.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (p *Proxy) forward(l *link, from, to net.Conn) {
	pieces := make(chan piece, 64)
	p.running.Go(func() { p.read(l, from, pieces) })
	for next := range pieces {
		if !l.sleep(time.Until(next.due)) {
			return
		}
		data := next.data
		if from == l.client {
			if pass, hit := p.spring(l, data); hit {
				_, _ = to.Write(data[:pass]) // a failure shows again below
				data = data[pass:]
			}
		}
		if !p.awaitOpen(l) {
			return
		}
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}

func (p *Proxy) spring(l *link, data []byte) (pass int, hit bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trap == nil || l.mode != forwarding {
		return 0, false
	}
	if pass, hit = p.trap.match(data); hit {
		l.mode = blackHoled
		close(p.trap.sprung)
		p.trap = nil
	}
	return pass, hit
}

// awaitOpen waits while l is black-holed, and reports whether it may go on.
func (p *Proxy) awaitOpen(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l.mode == blackHoled {
		p.changed.Wait()
	}
	return l.mode == forwarding
}
