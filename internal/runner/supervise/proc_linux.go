package supervise

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type proc struct{ pid, parent, group, session int }

// descendants lists this process's descendants, parents first, zombies included.
// It leaves out the spared ones and their descendants.
func descendants(spared []proc) []proc {
	children := map[int][]proc{}
	entries, _ := os.ReadDir("/proc") // on an error the callers come back, or kill what they know
	for _, entry := range entries {
		if p, ok := readProc(entry.Name()); ok && !includes(spared, p.pid) {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	found := children[os.Getpid()]
	delete(children, os.Getpid())
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
		delete(children, found[i].pid) // a scan is not atomic, so allow for a cycle
	}
	return found
}

func includes(procs []proc, pid int) bool {
	return slices.ContainsFunc(procs, func(p proc) bool { return p.pid == pid })
}

func readProc(name string) (p proc, ok bool) {
	pid, err := strconv.Atoi(name)
	if err != nil {
		return p, false
	}
	stat, err := os.ReadFile("/proc/" + name + "/stat")
	// The program's name comes first, in brackets, and may itself contain any.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if err != nil || len(fields) < 4 {
		return p, false
	}
	p.pid = pid
	p.parent, _ = strconv.Atoi(fields[1])
	p.group, _ = strconv.Atoi(fields[2])
	p.session, _ = strconv.Atoi(fields[3])
	return p, true
}

// killRound kills the given descendants. A fork can slip past a list of pids
// but not past a signal to its group, so it also kills each group that must be
// the tree's own: those in sessions that the tree made.
func killRound(procs []proc) {
	session, _ := unix.Getsid(0)
	for _, p := range procs {
		if p.session != session && p.group > 1 {
			_ = syscall.Kill(-p.group, syscall.SIGKILL)
		}
		_ = syscall.Kill(p.pid, syscall.SIGKILL)
	}
}

// killChildren kills this process's own children, and the groups that they lead,
// newest first. On a busy machine a scan of /proc is so slow that a process which
// forks and exits can stay ahead of it, but each such fork is soon adopted here.
func killChildren(spared []proc) {
	lists, _ := filepath.Glob("/proc/self/task/*/children") // not every kernel has them
	for _, list := range lists {
		pids, _ := os.ReadFile(list)
		for _, text := range slices.Backward(strings.Fields(string(pids))) {
			if pid, err := strconv.Atoi(text); err == nil && pid > 1 && !includes(spared, pid) {
				_ = syscall.Kill(pid, syscall.SIGKILL)
				_ = syscall.Kill(-pid, syscall.SIGKILL)
			}
		}
	}
}

// pauseAfterKill spaces out rounds of killing: quick at first, and cheap if a process
// turns out to be unkillable.
func pauseAfterKill(round int) {
	time.Sleep(min(time.Duration(round)*200*time.Microsecond, 250*time.Millisecond))
}

func hasChildren() bool {
	var info unix.Siginfo
	return !errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
}

// adoptOrphans keeps descendants whose parent dies within this process's tree.
func adoptOrphans() error {
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}
