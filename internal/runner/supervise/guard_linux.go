package supervise

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardName leaves out the program's name, so that killing that by name spares the guard.
const guardName = "lease-guard"

// lookEvery is how often descendants that outlive the command are looked at. No
// signal tells of one that leaves the session, or of the end of a grandchild.
const lookEvery = 200 * time.Millisecond

// Any program that imports this package can be its own guard. Taking over here
// also spares the guard the time and memory of initialising the rest of it.
func init() {
	if len(os.Args) > 4 && os.Args[0] == guardName {
		socket, _ := strconv.Atoi(os.Args[1])
		group, _ := strconv.Atoi(os.Args[2])
		runGuard(socket, group, os.Args[3], os.Args[4:])
		syscall.Exit(0)
	}
}

type guard struct {
	starter  *os.File
	timer    int // a timerfd: Go's own timers stand still during a suspend
	command  int // its pid, or 0 once reaped
	group    int // the command's process group
	ownGroup bool
	killing  bool
	// sessionBusy says that the command has exited, and that its session was not empty at the last look.
	sessionBusy bool
	looks       <-chan time.Time // nil unless the session is being watched
}

// runGuard runs the command in the given process group, or for 0 in a new one,
// and returns once it has no descendants.
func runGuard(socket, group int, path string, args []string) {
	runtime.LockOSThread() // the command's parent-death signal is tied to this thread
	syscall.CloseOnExec(socket)
	_ = os.WriteFile("/proc/self/comm", []byte(guardName), 0) // only a label for ps

	// Catching, unlike ignoring, is not inherited by the command.
	Notify(make(chan os.Signal, 1))
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, syscall.SIGCHLD)

	g := &guard{starter: os.NewFile(uintptr(socket), "starter"), group: group, ownGroup: group == 0}
	if !g.start(path, args) {
		return
	}
	g.watch(childEnded)
	send(g.starter, emptied, 0)
}

func (g *guard) start(path string, args []string) bool {
	first, err := receive(g.starter)
	if err != nil {
		return false
	}
	if g.timer, err = unix.TimerfdCreate(unix.CLOCK_BOOTTIME, unix.TFD_CLOEXEC); err == nil {
		err = adoptOrphans()
	}
	if err != nil {
		return g.refuse(setupFailed, err)
	}
	if first.Value <= bootTime() {
		return g.refuse(tooLate, nil)
	}
	g.setTimer(first.Value)
	g.command, err = syscall.ForkExec(path, args, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pgid: g.group, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		return g.refuse(execFailed, err)
	}
	if g.ownGroup {
		g.group = g.command
	} else {
		leaveSession(g.group)
	}
	send(g.starter, started, 0)
	return true
}

// leaveSession keeps the guard from counting as the shell of the command's group.
// If the group's real shell had gone, the command's end would orphan it, and if
// the starter was stopped just then, the kernel would send the whole group HUP.
func leaveSession(group int) {
	_ = syscall.Setpgid(0, group) // the leader of a group cannot start a session
	if _, err := syscall.Setsid(); err != nil {
		_ = syscall.Setpgid(0, 0)
	}
}

func (g *guard) refuse(why kind, err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	send(g.starter, why, int64(errno))
	return false
}

func (g *guard) setTimer(deadline int64) {
	at := unix.ItimerSpec{Value: unix.NsecToTimespec(max(deadline, 1))} // 0 would disarm it
	if unix.TimerfdSettime(g.timer, unix.TFD_TIMER_ABSTIME, &at, nil) != nil {
		g.killing = true
	}
}

func (g *guard) watch(childEnded <-chan os.Signal) {
	orders, expired := make(chan message), make(chan struct{})
	go func() {
		defer close(orders)
		for m, err := receive(g.starter); err == nil; m, err = receive(g.starter) {
			orders <- m
		}
	}()
	go func() {
		defer close(expired)
		_, _ = os.NewFile(uintptr(g.timer), "timer").Read(make([]byte, 8))
	}()
	for !g.killing {
		select {
		case <-childEnded:
			if g.reap() {
				return
			}
		case <-g.looks:
			g.look()
		case <-expired:
			g.killing = true
		case m, open := <-orders:
			switch {
			case !open:
				g.killing = true
			case m.Kind == setDeadline:
				g.setTimer(m.Value)
			case m.Kind == signalCommand:
				if g.command != 0 {
					_ = syscall.Kill(g.command, syscall.Signal(m.Value))
				}
			default:
				g.signal(syscall.Signal(m.Value), m.Kind == signalDetached)
			}
		}
	}
	g.killAll()
}

// look reports the session empty only when two looks in a row find it so, since
// one can miss a process that forks and exits.
func (g *guard) look() {
	wasBusy := g.sessionBusy
	if g.sessionBusy = slices.ContainsFunc(descendants(nil), proc.worksInSession); !g.sessionBusy && !wasBusy {
		send(g.starter, onlyDetached, 0)
		g.looks = nil
	}
}

// killAll ends only when the kernel says that no child is left, so a process
// that one round misses is found by the next.
func (g *guard) killAll() {
	if g.sessionBusy { // a fresh look would delay the kill
		defer send(g.starter, cutShort, 0)
	}
	if g.ownGroup && g.command != 0 {
		_ = syscall.Kill(-g.group, syscall.SIGKILL)
	}
	killDescendants(nil, func([]proc) bool { return g.reap() }, sync.OnceFunc(func() { send(g.starter, stuck, 0) }))
}

// signal reaches each descendant once, and wakes stopped ones so that they can act on it.
// With groupReached, the command's process group has had the signal already.
func (g *guard) signal(sig syscall.Signal, groupReached bool) {
	procs := descendants(nil)
	if g.sessionBusy = g.command == 0 && slices.ContainsFunc(procs, proc.worksInSession); g.sessionBusy {
		send(g.starter, cutShort, 0)
	}
	for _, p := range procs {
		target, inGroup := p.pid, p.group == g.group
		if inGroup && groupReached || !p.exists() {
			continue
		}
		if inGroup && g.ownGroup {
			target, groupReached = -g.group, true
		}
		_ = syscall.Kill(target, sig)
		_ = syscall.Kill(target, syscall.SIGCONT)
	}
}

// reap collects the dead, and reports whether no descendant is left.
func (g *guard) reap() (empty bool) {
	commandEnded := false
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		switch {
		case err != nil:
			return true
		case pid == 0:
			if commandEnded {
				send(g.starter, outlived, 0)
				g.sessionBusy, g.looks = true, time.Tick(lookEvery)
			}
			return false
		case pid == g.command:
			how := exited
			if g.killing && status.Signaled() {
				how = killed
			}
			send(g.starter, how, int64(exitCode(status)))
			g.command, commandEnded = 0, true
		}
	}
}
