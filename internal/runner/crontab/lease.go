package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/leasesvc/leasesvc/internal/text"
)

// A leaseComment is `# lease: NAME FLAGS`, where either part may be missing.
type leaseComment struct {
	line  int
	name  string
	flags []string
	run   RunLine
	Settings
}

const noLease = "none"

var leaseMarker = regexp.MustCompile(`(?i)^#[ \t]*lease[ \t]*:`)

// parseComment returns nil for an ordinary comment.
func (p *parser) parseComment(line string) (*leaseComment, error) {
	marker := leaseMarker.FindString(line)
	if marker == "" {
		p.warnOfComment(line)
		return nil, nil
	}
	const form = "write `# lease: NAME`, and then any flags of run"
	parsed, _ := parseScript("run " + line[len(marker):]) // what does not parse has no plain words
	words, plain := parsed.plainWords()
	if !plain || len(words) == 1 {
		return nil, errors.New(form + ", with no variables or other shell syntax")
	}
	comment := &leaseComment{line: p.line, flags: words[1:]}
	if !strings.HasPrefix(words[1], "-") {
		comment.name, comment.flags = words[1], words[2:]
		if err := text.Name(comment.name); err != nil {
			return nil, fmt.Errorf("the job's name %w", err)
		}
	}
	if strings.EqualFold(comment.name, noLease) {
		comment.name = noLease
	}
	var err error
	if comment.Settings, comment.flags, err = p.cutSettings(comment.flags); err != nil {
		return nil, err
	}
	if comment.run, err = p.parseFlags(comment.flags); err != nil {
		return nil, fmt.Errorf("%w; %s", err, form)
	}
	return comment, nil
}

// parseFlags reads flags of `run` that a job may add to those of its line.
func (p *parser) parseFlags(flags []string) (RunLine, error) {
	if len(flags) == 0 {
		return RunLine{}, nil
	}
	run, err := p.options.ParseRun(flags)
	if err != nil {
		return run, err
	}
	if len(run.Args) > 0 || slices.Contains(flags, "--") {
		return run, errors.New("a word after the name is not a flag")
	}
	for _, flag := range []string{"schedule", "tick", "default-timezone", "standby", "command"} {
		if run.Given(flag) {
			return run, fmt.Errorf("--%s cannot be given, since the job's line says when and what to run", flag)
		}
	}
	for _, flag := range []string{"slots", "once", "fingerprint", "retain"} {
		if run.Given(flag) {
			return run, fmt.Errorf("--%s cannot be given, since it does not go with a schedule", flag)
		}
	}
	for _, flag := range []string{"line", "triggered", "drain-fd"} {
		if run.Given(flag) {
			return run, fmt.Errorf("--%s cannot be given, since only `cron run` sets it", flag)
		}
	}
	return run, checkZone(run.Timezone)
}

func (p *parser) warnOfUnusedComment(comment *leaseComment) {
	if comment != nil {
		p.Warnings = append(p.Warnings, Note{comment.line, "this comment has no effect, since the next line is not a job"})
	}
}

// chooseLease sets the job's kind, name and flags.
func (p *parser) chooseLease(job *Job, command script, comment *leaseComment) error {
	switch {
	case comment.name == noLease || job.Schedule == nil:
		if len(comment.flags) > 0 || comment.Settings != (Settings{}) {
			return errors.New("a job that runs on every host has no lease, so the comment above it can have no flags")
		}
		job.Kind = EveryHost
	case p.unwrap(job, command):
		if comment.name != "" && job.Name != p.leaseName(comment.name) || !strings.Contains(strings.Join(job.Flags, "\n"), strings.Join(comment.flags, "\n")) {
			p.warn("the line is wrapped already, so the change to the comment above it has no effect; edit the line too")
		}
		job.Settings = comment.Settings
		return checkName(job.Name)
	case len(runCalls(command)) > 0:
		if comment.line != 0 {
			p.warn("the line calls `leasesvc run` itself, so the comment above it has no effect")
		}
		job.Kind = SelfLeased
		return p.checkRunCalls(job, command)
	default:
		job.Settings = comment.Settings
		job.setFlags(comment.flags, comment.run)
		if n := len(command.Stmts); n > 0 && command.Stmts[n-1].Background {
			p.warn("the command ends in &, so its exit code is lost, and a failure counts as a success; remove the &")
		}
	}
	name := comment.name
	if job.Unnamed = name == "" || name == noLease; job.Unnamed {
		name = generatedName(job, p.cronZone, command)
	}
	job.Name = p.leaseName(name)
	return checkName(job.Name)
}

// checkLock is needed because a lock's name is taken as it is, while the job's gets the group before it.
func (p *parser) checkLock(job *Job) error {
	for i, flag := range job.Flags {
		name, isLock := strings.CutPrefix(flag, "--lock=")
		if flag == "--lock" && i+1 < len(job.Flags) {
			name, isLock = job.Flags[i+1], true
		}
		if isLock && name == job.Name {
			return errors.New("--lock names the job's own lease, which it holds already")
		}
		if prefix := p.leaseName(""); isLock && !strings.HasPrefix(name, prefix) {
			p.warn("--lock takes a lease's whole name, and this one does not begin with %s, so a key for that prefix alone cannot take it", prefix)
		}
	}
	return nil
}

func (p *parser) leaseName(name string) string { return p.options.Group + "/" + name }

func checkName(name string) error {
	if err := text.Name(name); err != nil {
		return fmt.Errorf("the name of the job's lease %w", err)
	}
	return nil
}

func (j *Job) setFlags(flags []string, run RunLine) {
	if len(flags) > 0 {
		j.Flags, j.OwnService, j.HealthCheck = flags, run.Given("url"), run.Given("health-cmd")
		j.Timezone, j.zoneInFlags = run.Timezone, run.Timezone != ""
	}
}
