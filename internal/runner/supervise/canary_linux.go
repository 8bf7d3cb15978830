package supervise

import (
	"io"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A canary tells a signal to this process from one to its whole group, such as
// Ctrl-C, which the command has had too and must not get twice. Go does not
// show a signal's sender, so an idle cat sits in the group: only a signal to the
// group kills it. Without /bin/cat every signal is passed on.
type canary struct {
	mu    sync.Mutex
	cat   *exec.Cmd
	input io.Closer
}

func newCanary() *canary {
	c := &canary{}
	c.startCat()
	return c
}

func (c *canary) startCat() {
	cat := &exec.Cmd{Path: "/bin/cat", Args: []string{"cat"}, Env: []string{}}
	input, err := cat.StdinPipe()
	if err != nil || cat.Start() != nil {
		return
	}
	_ = unix.Prlimit(cat.Process.Pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil) // QUIT would dump core
	c.cat, c.input = cat, input
}

// diedOf reports whether the group got sig since the last call.
func (c *canary) diedOf(sig syscall.Signal) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cat == nil {
		return false
	}
	status := c.stopCat()
	c.startCat()
	return status.Signaled() && status.Signal() == sig
}

// stopCat needs no timing: a pending signal kills cat before it sees its input end.
func (c *canary) stopCat() (status syscall.WaitStatus) {
	c.input.Close()
	_ = c.cat.Process.Signal(syscall.SIGCONT)
	if _ = c.cat.Wait(); c.cat.ProcessState != nil {
		status = c.cat.ProcessState.Sys().(syscall.WaitStatus)
	}
	c.cat = nil
	return status
}

func (c *canary) close() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cat != nil {
		c.stopCat()
	}
}
