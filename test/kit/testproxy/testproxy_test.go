package testproxy_test

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

func echoProxy(t *testing.T) *testproxy.Proxy {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				_, _ = io.Copy(c, c)
			}()
		}
	}()
	return testproxy.New(t, l.Addr().String())
}

func dial(t *testing.T, p *testproxy.Proxy) net.Conn {
	c, err := net.Dial("tcp", p.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

// expect sends a byte and checks what comes of it: "echo", "silence" or "closed".
func expect(t *testing.T, c net.Conn, want string) {
	t.Helper()
	wait := 30 * time.Second
	if want == "silence" {
		wait = 50 * time.Millisecond
	}
	_ = c.SetDeadline(time.Now().Add(wait))
	_, _ = c.Write([]byte{1})
	got := "closed"
	if _, err := c.Read(make([]byte, 1)); err == nil {
		got = "echo"
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		got = "silence"
	}
	if got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestEachFaultHitsTheRightConnectionsUntilHealed(t *testing.T) {
	for name, tc := range map[string]struct {
		fault              func(*testproxy.Proxy)
		old, new, oldLater string
	}{
		"Cut":               {(*testproxy.Proxy).Cut, "closed", "closed", "closed"},
		"BlackHole":         {(*testproxy.Proxy).BlackHole, "silence", "silence", "echo"},
		"BlackHoleExisting": {(*testproxy.Proxy).BlackHoleExisting, "silence", "echo", "echo"},
	} {
		t.Run(name, func(t *testing.T) {
			p := echoProxy(t)
			old := dial(t, p)
			expect(t, old, "echo")
			tc.fault(p)
			expect(t, old, tc.old)
			expect(t, dial(t, p), tc.new)
			p.Heal()
			expect(t, old, tc.oldLater)
			expect(t, dial(t, p), "echo")
		})
	}
}

func TestDelaysApplyToEachDirectionAndToConnecting(t *testing.T) {
	p := echoProxy(t)
	p.SetDelay(40 * time.Millisecond)
	p.SetConnectDelay(100 * time.Millisecond)
	start := time.Now()
	expect(t, dial(t, p), "echo")
	if took := time.Since(start); took < 180*time.Millisecond {
		t.Errorf("connecting and one round trip took only %v", took)
	}
}

func TestAHiddenDisconnectLeavesTheTargetsSideOpen(t *testing.T) {
	target, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer target.Close()
	p := testproxy.New(t, target.Addr().String())
	p.HideDisconnects()
	dial(t, p).Close()
	accepted, err := target.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	_ = accepted.SetDeadline(time.Now().Add(100 * time.Millisecond))
	if _, err := accepted.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the target read %v", err)
	}
}
