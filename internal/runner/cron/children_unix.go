//go:build unix

package cron

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// children starts processes and reaps them. As PID 1 the daemon must also reap
// orphans that it never started, and waiting for any process would steal the
// results of os/exec. So all waiting is done here.
type children struct {
	program string

	mu      sync.Mutex
	running map[int]chan<- int
}

func newChildren(program string) *children {
	c := &children{program: program, running: map[int]chan<- int{}}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for {
			c.reap()
			<-ended
		}
	}()
	return c
}

// A child is a process, and our ends of its pipes.
type child struct {
	pid      int
	exitCode <-chan int

	stdin, stdout, stderr, started *os.File
}

// start runs leasesvc with args, in a session of its own. More are the descriptors after startedFD.
func (c *children) start(args, env []string, more ...uintptr) (_ *child, err error) {
	var ours []*os.File
	var theirs []uintptr
	for fd := range startedFD + 1 {
		var our, their *os.File
		if our, their, err = os.Pipe(); err != nil {
			return nil, err
		}
		if fd == 0 {
			our, their = their, our
		}
		defer func() {
			if their.Close(); err != nil {
				our.Close()
			}
		}()
		ours, theirs = append(ours, our), append(theirs, their.Fd())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	pid, err := syscall.ForkExec(c.program, append([]string{"leasesvc"}, args...), &syscall.ProcAttr{Env: env, Files: append(theirs, more...), Sys: childAttributes()})
	if err != nil {
		return nil, err
	}
	exitCode := make(chan int, 1)
	c.running[pid] = exitCode
	return &child{pid, exitCode, ours[0], ours[1], ours[2], ours[startedFD]}, nil
}

// terminate sends TERM, unless the child is reaped and its id may be another's.
func (c *children) terminate(pid int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running[pid] != nil {
		_ = syscall.Kill(pid, syscall.SIGTERM)
	}
}

func (c *children) reap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		code := status.ExitStatus()
		if status.Signaled() {
			code = 128 + int(status.Signal())
		}
		if exitCode := c.running[pid]; exitCode != nil {
			exitCode <- code
			delete(c.running, pid)
		}
	}
}
