// Package supervise runs a command so that neither it nor any descendant
// outlives a deadline, whatever happens to the process that started it. That is
// guarantee G6 in docs/reference/guarantees.md.
//
// On Linux the command's parent is a guard: a second copy of this program, in a
// process group of its own. It adopts orphans, takes deadlines over a socket and
// kills every descendant when one passes or the socket closes. The starter does
// the same for the guard. Elsewhere the starter alone does the work, with a
// process group or a job object.
//
// A process supervises one command at a time. Meanwhile it starts no others, apart
// from short ones with [Command.Background].
package supervise

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// ErrTooLate means that the deadline passed before the command could start.
var ErrTooLate = errors.New("the deadline passed before the command could start")

// A Command inherits the open descriptors and the working directory.
type Command struct {
	Path string   // from [LookPath]
	Args []string // including the command's name
	Env  []string
	// Stdout and Stderr, if set, take the place of this process's own.
	Stdout, Stderr *os.File
	Grace          time.Duration // from asking the tree to stop until killing it
	// Background keeps the command away from standard input, and out of the terminal's job.
	Background bool
	// AwaitSession waits for the descendants that are still in the command's session
	// once it has exited. Others, and without this all, are stopped after a moment.
	AwaitSession bool
	// OnStuck, if set, is called once if the tree survives being killed, as
	// another user's process or one in a hung system call can.
	OnStuck func()
}

// stuckAfter is how long a killed tree may take to die before that is reported.
const stuckAfter = 5 * time.Second

// settleFor is how long descendants that outlive the command have to end by
// themselves. A shell does not wait for the gzip in `tar c . > >(gzip >out)`.
const settleFor = 2 * time.Second

// A Result tells how a command ended.
type Result struct {
	Code     int   // the exit code, or 128 plus the signal
	Killed   bool  // the deadline or the grace ended the command
	Outlived bool  // it left descendants behind, which had to be stopped
	CutShort bool  // it had exited, and descendants in its own session were then stopped or killed
	Err      error // supervision broke down, so the tree was killed
}

// A tree is a command and its descendants, as one platform controls them.
type tree interface {
	// signal reaches every process. A relayed signal is one that this process
	// received, and that some of the tree may have received along with it.
	signal(sig syscall.Signal, relayed bool)
	// forward reaches the command alone.
	forward(sig syscall.Signal)
	killAt(deadline time.Time)
	// wait returns once the tree is empty.
	wait(on events) Result
}

// events tell how a tree is ending. Each may be called more than once.
type events struct {
	outlived     func() // the command has exited, and descendants remain
	onlyDetached func() // after that: none of them is in the command's session
	stuck        func() // some have survived KILL
}

// A Process is a running command and its descendants.
type Process struct {
	command Command
	done    chan struct{}
	result  Result
	// settling is nil until the descendants' last moment has begun. Only the goroutine that waits uses it.
	settling *time.Timer

	mu       sync.Mutex
	tree     tree
	deadline time.Time
	graceEnd time.Time // zero until the tree is asked to stop
	termSent bool
	outlived bool
}

// Start starts the command, which is killed at the deadline unless that is
// moved. After an error, the command has not run at all.
func Start(command Command, deadline time.Time) (*Process, error) {
	command.Stdout, command.Stderr = cmp.Or(command.Stdout, os.Stdout), cmp.Or(command.Stderr, os.Stderr)
	t, err := startTree(command, deadline)
	if cannot, ok := errors.AsType[*ExecError](err); ok && errors.Is(cannot.Err, syscall.ENOEXEC) && isText(command.Path) {
		// A script with no #! line is the shell's, as under cron and flock.
		command.Path, command.Args = "/bin/sh", append([]string{"sh", "--", command.Path}, command.Args[1:]...)
		t, err = startTree(command, deadline)
	}
	if err != nil {
		return nil, err
	}
	p := &Process{command: command, done: make(chan struct{}), tree: t, deadline: deadline}
	go func() {
		p.result = t.wait(events{p.onOutlived, p.settle, sync.OnceFunc(p.reportStuck)})
		p.result.Outlived = p.settling != nil && !p.settling.Stop()
		close(p.done)
	}()
	return p, nil
}

func (p *Process) onOutlived() {
	p.mu.Lock()
	p.outlived = true
	stopping := !p.graceEnd.IsZero()
	p.mu.Unlock()
	if stopping {
		p.Terminate()
	} else if !p.command.AwaitSession {
		p.settle()
	}
}

// settle gives the descendants a moment to end by themselves.
func (p *Process) settle() {
	if p.settling == nil {
		p.settling = time.AfterFunc(min(settleFor, p.command.Grace), p.Terminate)
	}
}

// SetDeadline moves the deadline either way. One in the past kills at once.
func (p *Process) SetDeadline(deadline time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deadline = deadline
	p.arm()
}

// Terminate sends TERM to the tree, unless it has had one, and starts the grace.
func (p *Process) Terminate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.termSent {
		p.stop(syscall.SIGTERM, false)
	}
}

// Relay passes on a signal that this process received, and starts the grace.
func (p *Process) Relay(sig syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stop(sig, true)
	if p.outlived && !p.termSent { // a shell's background jobs ignore INT and QUIT
		p.stop(syscall.SIGTERM, false)
	}
}

// Forward passes one of the signals of [NotifyMessages] to the command alone,
// since it would kill descendants that do not expect it. No KILL follows.
func (p *Process) Forward(sig syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tree.forward(sig)
}

// Done is closed once the command and all its descendants are gone.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for Done, and tells how the command ended.
func (p *Process) Wait() Result {
	<-p.done
	return p.result
}

func (p *Process) stop(sig syscall.Signal, relayed bool) {
	p.termSent = p.termSent || sig == syscall.SIGTERM
	p.tree.signal(sig, relayed)
	if p.graceEnd.IsZero() {
		p.graceEnd = time.Now().Add(p.command.Grace)
		p.arm()
	}
}

// reportStuck does not wait, since the report may go to a stderr that nobody reads.
func (p *Process) reportStuck() {
	if p.command.OnStuck != nil {
		go p.command.OnStuck()
	}
}

func (p *Process) arm() {
	if !p.graceEnd.IsZero() && remaining(p.graceEnd) < remaining(p.deadline) {
		p.tree.killAt(p.graceEnd)
	} else {
		p.tree.killAt(p.deadline)
	}
}

// remaining counts on both clocks, since a suspended machine stops the monotonic one.
func remaining(deadline time.Time) time.Duration {
	return min(time.Until(deadline), time.Until(deadline.Round(0)))
}

// Notify delivers TERM, INT, HUP and QUIT to c. One that was ignored at start,
// as under nohup, stays ignored, so that the command inherits that too.
func Notify(c chan<- os.Signal) {
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
}

// NotifyMessages delivers to c the signals that tell a program something without
// asking it to stop: USR1, USR2 and WINCH.
func NotifyMessages(c chan<- os.Signal) {
	for _, sig := range messageSignals {
		signal.Notify(c, sig)
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
