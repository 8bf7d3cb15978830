package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/internal/text"
)

// runWords returns the words after `leasesvc run`, if that is what the call is.
func runWords(call *syntax.CallExpr) (words []string, ok bool) {
	words = skipLaunchers(unquote(call.Args))
	if len(words) < 2 || !strings.HasPrefix(path.Base(words[0]), "leasesvc") || words[1] != "run" {
		return nil, false
	}
	return words[2:], true
}

func runCalls(command script) (calls [][]string) {
	for _, call := range command.calls() {
		if words, ok := runWords(call); ok {
			calls = append(calls, words)
		}
	}
	return calls
}

// checkRunCalls looks for the usual mistakes in a line that calls `leasesvc run`,
// and names the job after its first lease.
func (p *parser) checkRunCalls(job *Job, command script) error {
	if err := p.checkOutsideLease(command); err != nil {
		return fmt.Errorf("%w; put the whole line in quotes after -c, or write `# lease: none` above it if this is meant", err)
	}
	for _, words := range runCalls(command) {
		run, err := p.options.ParseRun(words)
		switch {
		case err != nil && slices.ContainsFunc(words, IsComputed):
			continue // the word may well be right once the shell has worked it out
		case err != nil:
			return fmt.Errorf("leasesvc run: %w", err)
		case len(run.Args) == 0 || !run.Given("command") && (len(run.Args) == 1 || !slices.Contains(words, "--")):
			return errors.New("leasesvc run needs a name, and then -c and a shell line, or -- and a command")
		}
		if name := run.Args[0]; !IsComputed(name) {
			job.Name = cmp.Or(job.Name, name)
			if err := text.Name(name); err != nil {
				p.warn("leasesvc run will refuse its name, which %v", err)
			}
		}
		if err := p.checkRunSchedule(job, run); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) checkRunSchedule(job *Job, run RunLine) error {
	if run.Schedule == "" {
		if !slices.ContainsFunc([]string{"tick", "standby", "min-hold"}, run.Given) {
			p.warn("without --schedule the lease only prevents overlap, so each host may run the job in turn")
		}
		return nil
	}
	if IsComputed(run.Schedule + run.Timezone) {
		return nil
	}
	if err := checkZone(run.Timezone); err != nil {
		return fmt.Errorf("--timezone: %w", err)
	}
	if !job.hasSchedule(run.Schedule) {
		return fmt.Errorf("--schedule is not the line's schedule, %q, so runs would be skipped or overdue", job.fields)
	}
	return nil
}

// hasSchedule compares meanings, so that @daily is 0 0 * * *.
func (j *Job) hasSchedule(spec string) bool {
	other, err := schedule.Parse(spec, "UTC")
	return err == nil && other.SameTicks(j.Schedule)
}

// checkOutsideLease finds what the shell does on every host, also on those that skip the job.
func (p *parser) checkOutsideLease(command script) (err error) {
	runsToCome := len(runCalls(command))
	syntax.Walk(command.File, func(node syntax.Node) bool {
		if err != nil {
			return false
		}
		switch node := node.(type) {
		case *syntax.Word:
			return false
		case *syntax.CallExpr:
			if len(node.Args) == 0 {
				break
			}
			program, _ := cutWord(skipLaunchers(unquote(node.Args))[0]) // quotes may hold arguments too
			program = path.Base(program)
			allowed := preparations
			if runsToCome == 0 { // nothing is left to prepare, and `. ./upload` is work
				allowed = []string{":", "true", "false"}
			}
			if _, leased := runWords(node); leased {
				runsToCome--
			} else if !slices.Contains(allowed, program) {
				err = fmt.Errorf("%.100s is outside the lease, so every host runs it", strings.ReplaceAll(program, computed, "$…"))
			}
		case *syntax.Redirect:
			err = p.checkRedirect(node)
		}
		return true
	})
	return err
}

func (p *parser) checkRedirect(redirect *syntax.Redirect) error {
	if strings.HasPrefix(unquote([]*syntax.Word{redirect.Word})[0], "/dev/") {
		return nil
	}
	switch redirect.Op {
	case syntax.RdrOut, syntax.RdrClob, syntax.RdrAll:
		return fmt.Errorf("%s is outside the lease, so each host that skips the job still empties the file", redirect.Op)
	case syntax.AppOut, syntax.AppAll:
		p.warn("%s is outside the lease, so every host opens the file, also when it skips the job", redirect.Op)
	}
	return nil
}
