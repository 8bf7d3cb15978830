package supervise

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A proc is a process as /proc showed it at one moment.
type proc struct {
	pid, parent, group, session int
	state                       string
	// born tells it from a later process with the same pid.
	born string
}

func readProc(pid int) (p proc, ok bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The program's name comes first, in brackets, and may itself contain any.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if err != nil || len(fields) < 20 {
		return p, false
	}
	p.pid, p.state, p.born = pid, fields[0], fields[19]
	p.parent, _ = strconv.Atoi(fields[1])
	p.group, _ = strconv.Atoi(fields[2])
	p.session, _ = strconv.Atoi(fields[3])
	return p, true
}

// exists is false once the process is reaped, when its pid may be a stranger's.
func (p proc) exists() bool {
	now, ok := readProc(p.pid)
	return ok && now.born == p.born
}

// worksInSession is true of a live process that has not detached itself, as a daemon does.
func (p proc) worksInSession() bool { return p.session == startSession && p.state != "Z" }

func includes(procs []proc, pid int) bool {
	return slices.ContainsFunc(procs, func(p proc) bool { return p.pid == pid && p.exists() })
}

// descendants lists this process's descendants, parents first, zombies included.
// It leaves out the spared ones and their descendants. One that forks or loses
// its parent meanwhile may be missed.
func descendants(spared []proc) []proc {
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		return walk(scannedChildren(), spared)
	}
	return walk(listedChildren, spared)
}

func walk(childrenOf func(pid int) []int, spared []proc) (found []proc) {
	self := os.Getpid()
	inTree := map[int]bool{self: true}
	add := func(pids []int) {
		for _, pid := range pids {
			if inTree[pid] || includes(spared, pid) {
				continue
			}
			if p, ok := readProc(pid); ok && inTree[p.parent] {
				inTree[pid], found = true, append(found, p)
			}
		}
	}
	// A second pass finds those that were adopted during the first, and any
	// that the kernel left out of a list because a sibling ended as it was read.
	for range 2 {
		add(childrenOf(self))
		for i := 0; i < len(found); i++ {
			if pids := childrenOf(found[i].pid); len(pids) > 0 && found[i].exists() {
				add(pids)
			}
		}
	}
	return found
}

// listedChildren reads the kernel's own lists, oldest first. Its cost does not
// grow with the host's other processes, such as a thousand other jobs.
func listedChildren(parent int) (pids []int) {
	lists, _ := filepath.Glob("/proc/" + strconv.Itoa(parent) + "/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list) // its thread may have ended
		for field := range strings.FieldsSeq(string(text)) {
			if pid, err := strconv.Atoi(field); err == nil && pid > 1 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// scannedChildren reads all of /proc, for a kernel that has no such lists.
func scannedChildren() func(parent int) []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // on an error the callers come back, or kill what they know
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := readProc(pid); ok {
				children[p.parent] = append(children[p.parent], pid)
			}
		}
	}
	return func(parent int) []int { return children[parent] }
}

func hasChildren() bool {
	var info unix.Siginfo
	return !errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
}

// adoptOrphans keeps descendants whose parent dies within this process's tree.
func adoptOrphans() error {
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}
