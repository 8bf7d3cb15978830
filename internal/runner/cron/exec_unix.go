//go:build unix

package cron

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

// Exec turns this process into a job's shell. It is the step between `run`,
// which keeps the daemon's user and key, and the job, which gets neither.
//
// With no command it only becomes the user, which shows that it can.
func Exec(userName string, command []string) error {
	runtime.LockOSThread() // the parent-death signal belongs to a thread
	parent := os.Getppid()
	account, _ := user.Current() // a container may run as a user that has no name
	if userName != "" {
		var err error
		if account, err = user.Lookup(userName); err != nil {
			return err
		}
		if err := become(account); err != nil {
			return fmt.Errorf("cannot become the user %s: %w", userName, err)
		}
	}
	if len(command) == 0 {
		return nil
	}
	// Changing the user has cleared the signal that our parent asked for.
	if killWithParent(); os.Getppid() != parent {
		return errors.New("the process that started the job is gone")
	}
	variables := jobEnvironment(os.Environ(), account, userName != "")
	// Cron too goes on without a home, as the user nobody has none.
	_ = os.Chdir(variables["HOME"])
	delete(variables, "PWD")
	var env []string
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	shell, err := supervise.LookPath(command[0])
	if err != nil {
		return err
	}
	started := os.NewFile(startedFD, "started")
	fmt.Fprintln(started, os.Getenv("LEASE_EPOCH"), os.Getenv("LEASE_ATTEMPT"))
	started.Close()
	return &supervise.ExecError{Name: command[0], Err: syscall.Exec(shell, command, env)}
}

func become(account *user.User) error {
	if account.Uid == strconv.Itoa(os.Geteuid()) {
		return nil
	}
	groups, err := account.GroupIds()
	if err != nil {
		return err
	}
	var ids []int
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.Atoi(text)
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}
	uid, gid := ids[0], ids[1]
	// A job can open /dev/stdout only if the pipe is its own.
	for fd := range 3 {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO {
			_ = unix.Fchown(fd, uid, gid)
		}
	}
	if err := syscall.Setgroups(ids[1:]); err != nil {
		return err
	}
	if err := syscall.Setgid(gid); err != nil {
		return err
	}
	return syscall.Setuid(uid)
}
