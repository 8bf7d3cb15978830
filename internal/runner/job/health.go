package job

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

// Health says how to tell a command that is alive from one that is well.
type Health struct {
	// Line is run by the user's shell, and passes if it exits 0. If it is empty, nothing is checked.
	Line string
	// Every is the time from one check's start to the next, and so the limit for each.
	Every time.Duration
	// Failures is how many checks in a row must fail.
	Failures int
	// Start is how long failures are ignored, unless a check has passed.
	Start time.Duration
}

// A failedCheck is one health check that did not pass.
type failedCheck struct {
	how      string // such as "exited 1"
	lastLine string // of what it printed
}

func (f failedCheck) printed() string {
	if f.lastLine == "" {
		return ""
	}
	return fmt.Sprintf(", and printed %.200q", f.lastLine)
}

// An unwellError is the reason to stop a command whose checks keep failing.
type unwellError struct {
	failures int
	last     failedCheck
}

func (e *unwellError) Error() string { return e.note() + e.last.printed() }

// note leaves out what the check printed, which may hold secrets: any key can read the history.
func (e *unwellError) note() string {
	if e.failures == 1 {
		return "stopped by --health-cmd: the check " + e.last.how
	}
	return fmt.Sprintf("stopped by --health-cmd: %d checks in a row failed; the last %s", e.failures, e.last.how)
}

// watchHealth checks the command until it is found unwell, or ctx ends. Once stop
// has returned, nothing is left of any check.
func (j *job) watchHealth(ctx context.Context, term *leasesvc.Term) (unwell <-chan *unwellError, stop func()) {
	if j.Health.Line == "" {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	verdict := make(chan *unwellError, 1)
	var checking sync.WaitGroup
	checking.Go(func() {
		if err := j.checkUntilUnwell(ctx, j.commandEnv(term)); err != nil {
			verdict <- err
		}
	})
	return verdict, func() {
		cancel()
		checking.Wait()
	}
}

func (j *job) checkUntilUnwell(ctx context.Context, env []string) *unwellError {
	countFrom := time.Now().Add(j.Health.Start)
	next := time.After(j.Health.Every)
	for failures := 0; ; {
		select {
		case <-next:
		case <-ctx.Done():
			return nil
		}
		began := time.Now()
		next = time.After(j.Health.Every)
		failed := j.check(ctx, env)
		switch {
		case ctx.Err() != nil:
			return nil
		case failed == nil:
			failures, countFrom = 0, began
		case !began.Before(countFrom):
			if failures++; failures == j.Health.Failures {
				return &unwellError{failures, *failed}
			}
			// A stderr that nobody reads must not hold up the checks, or the release.
			go j.report.Mention(fmt.Sprintf("a health check %s%s (failure %d of %d)", failed.how, failed.printed(), failures, j.Health.Failures))
		}
	}
}

// check runs the health command once. It is supervised as the command is, so
// that neither a hang nor the death of this process leaves any of it behind.
func (j *job) check(ctx context.Context, env []string) *failedCheck {
	source, sink, err := os.Pipe()
	if err != nil {
		return &failedCheck{how: "could not start: " + err.Error()}
	}
	defer source.Close()
	command := supervise.Command{Path: j.healthCommand.path, Args: j.healthCommand.args, Env: env, Stdout: sink, Stderr: sink, Background: true}
	process, err := supervise.Start(command, time.Now().Add(j.Health.Every))
	sink.Close()
	if err != nil {
		return &failedCheck{how: "could not start: " + err.Error()}
	}
	defer context.AfterFunc(ctx, func() { process.SetDeadline(time.Now()) })()

	printed := tail{limit: leasesvc.MaxOutput}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(&printed, source) // what was read before an error will do
	}()
	// A check on a dead disk or mount may survive KILL, and must fail all the same.
	var result supervise.Result
	select {
	case <-process.Done():
		result = process.Wait()
	case <-time.After(j.Health.Every + passOnPatience):
		result.Killed = true
	}
	if result.Code == 0 && !result.Killed {
		return nil
	}
	select {
	case <-copied:
	case <-time.After(passOnPatience):
	}
	text := strings.TrimSpace(string(printed.bytes()))
	failed := &failedCheck{how: fmt.Sprint("exited ", result.Code), lastLine: text[strings.LastIndexByte(text, '\n')+1:]}
	if result.Killed {
		failed.how = fmt.Sprintf("was killed after %v", j.Health.Every)
	}
	return failed
}
