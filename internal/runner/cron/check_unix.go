//go:build unix

package cron

import (
	"errors"
	"io"
	"os"
	"os/user"
	"strings"

	"github.com/leasesvc/leasesvc/internal/runner/crontab"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

// Check refuses a job that could not run as its user. A missing shell is only
// warned of, since other hosts may have it.
func (l *processLauncher) Check(jobs []*crontab.Job) error {
	users, shells := map[string]bool{"": true}, map[string]bool{}
	for _, job := range jobs {
		if _, err := supervise.LookPath(job.Shell()); err != nil && !shells[job.Shell()] {
			l.Log.Warn("this host lacks the job's SHELL, and leaves such jobs to the others", "line", job.Line, "error", err)
		}
		if !users[job.User] {
			if err := l.tryUser(job.User); err != nil {
				return crontab.Faults{{Line: job.Line, Text: err.Error()}}
			}
		}
		if job.HealthCheck && job.User != "" && !isOwnUser(job.User) {
			return crontab.Faults{{Line: job.Line, Text: "--health-cmd would run as the daemon's user, and not as the job's"}}
		}
		users[job.User], shells[job.Shell()] = true, true
	}
	return nil
}

// tryUser has a child become the user, since even root may lack the right to.
func (l *processLauncher) tryUser(name string) error {
	c, err := l.children.start([]string{"cron", "exec", "--user=" + name}, l.Env)
	if err != nil {
		return err
	}
	complaint, _ := io.ReadAll(c.stderr)
	for _, pipe := range []*os.File{c.stdin, c.stdout, c.stderr, c.started} {
		pipe.Close()
	}
	if <-c.exitCode != 0 {
		return errors.New(strings.TrimSpace(strings.TrimPrefix(string(complaint), "leasesvc:")))
	}
	return nil
}

func isOwnUser(name string) bool {
	own, err := user.Current()
	return err == nil && own.Username == name
}
