// Package testproc helps tests run real processes: it finds them ports, and
// cleans up after them even if the test process is killed.
package testproc

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
)

// A Cleanup is a shell script that runs when this process ends, however it ends.
type Cleanup struct {
	watcher *exec.Cmd
	trigger func() error
}

// pending keeps each pipe reachable, since a collected pipe would close.
var pending sync.Map

// AtExit arranges for sh to run script, with args as $1, $2 and so on.
func AtExit(script string, args ...string) (*Cleanup, error) {
	watcher := exec.Command("sh", append([]string{"-c", "read -r _; " + script, "sh"}, args...)...)
	watcher.Dir = "/"
	// In a group of its own, the watcher outlives a Ctrl-C.
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := watcher.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watcher.Start(); err != nil {
		return nil, err
	}
	c := &Cleanup{watcher: watcher, trigger: pipe.Close}
	pending.Store(c, true)
	return c, nil
}

// Run runs the script now and waits for it.
func (c *Cleanup) Run() {
	_ = c.trigger()
	_ = c.watcher.Wait()
	pending.Delete(c)
}

// Cancel drops the script without running it.
func (c *Cleanup) Cancel() {
	_ = c.watcher.Process.Kill()
	c.Run()
}

// SharedDir makes a folder that every user may read, since tests that run as
// root start Postgres and others as ordinary users. It lasts until this process ends.
func SharedDir() (string, error) {
	dir, err := os.MkdirTemp("", "leasesvc-test-")
	if err != nil {
		return "", err
	}
	if _, err := AtExit(`rm -rf "$1"`, dir); err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

var handedOut sync.Map

// FreeAddr returns an unused loopback address. Its port is below the ephemeral
// range, so no outgoing connection takes it while its server restarts.
func FreeAddr() (string, error) {
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(22000))
		if _, used := handedOut.LoadOrStore(addr, true); used {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil {
			return addr, l.Close()
		}
	}
	return "", errors.New("no free loopback port")
}

// SkipIfShort leaves a test out of 'scripts/test -short', which is quick and needs only Go and one Postgres.
func SkipIfShort(t testing.TB, because string) {
	t.Helper()
	if flag.Parsed() && flag.Lookup("test.short") != nil && testing.Short() {
		t.Skip("not short: " + because)
	}
}
