// Package crontab reads a crontab as crontab(5) describes it, gives each job a
// lease, and rewrites the file for those who keep their cron.
//
// Where crons differ, it follows Debian's.
package crontab

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/leasesvc/leasesvc/internal/schedule"
)

// The limits of one file.
const (
	maxBytes     = 1 << 20
	maxLineBytes = 64 << 10
	MaxJobs      = 1000
	// maxVariables bounds the environment that each job is started with.
	maxVariables = 1000
)

// A Kind says what keeps a job from running on every host.
type Kind int

const (
	// Leased jobs run once a tick, under their lease. A line that Wrap wrote is
	// read back as the job that it was made from.
	Leased Kind = iota
	// EveryHost jobs have `# lease: none` or @reboot, and no lease.
	EveryHost
	// SelfLeased jobs call `leasesvc run` in their own way, and run as written.
	SelfLeased
)

// A Job is one line that has a schedule.
type Job struct {
	Line int
	Kind Kind
	// Name is the whole name of the lease. An EveryHost job has one for the log.
	Name string
	// Unnamed means that the name was made from the line, and changes with it.
	Unnamed bool
	// Program is the main program's name. It holds no argument, so it may be shown to anyone.
	Program string

	// Schedule is nil for @reboot.
	Schedule *schedule.Schedule
	Timezone string
	// HostZone means that nobody chose the Timezone, so it gives way to the lease's.
	HostZone bool
	// User is empty unless the file has a user column.
	User string
	// Command is what the shell is given, and Input is its standard input.
	Command, Input string
	// Variables are the NAME=value lines above the job, in order.
	Variables []string
	// Flags are for `leasesvc run`.
	Flags []string
	// OwnService means that Flags name a server.
	OwnService bool
	// HealthCheck means that Flags hold a second command, which `run` starts itself.
	HealthCheck bool
	Settings

	// written is the command with its input and escapes, as the line has it.
	written string
	// fields is the schedule as the line has it, with single spaces.
	fields  string
	wrapped bool
	// cronOptions are those between the schedule and the command, such as cronie's -n.
	cronOptions string
	// copiedExports is what WrapForBusyBox has put before the command.
	copiedExports string
	// zoneInFlags means that Flags hold --timezone.
	zoneInFlags bool
}

// Zones returns the job's zone as a request gives it: as a chosen one, or as a default.
func (j *Job) Zones() (timezone, defaultTimezone string) {
	if j.HostZone {
		return "", j.Timezone
	}
	return j.Timezone, ""
}

// ZoneFlag is the flag of `run` that takes the job's zone.
func (j *Job) ZoneFlag() string {
	if j.HostZone {
		return "--default-timezone"
	}
	return "--timezone"
}

// Variable returns the value that the crontab gives a variable for this job.
func (j *Job) Variable(name string) (value string, set bool) {
	for i := len(j.Variables) - 1; i >= 0; i-- {
		if value, set = strings.CutPrefix(j.Variables[i], name+"="); set {
			return value, true
		}
	}
	return "", false
}

// Shell is the program that runs the job's command.
func (j *Job) Shell() string {
	if shell, _ := j.Variable("SHELL"); shell != "" {
		return shell
	}
	return "/bin/sh"
}

// hasBourneShell reports whether the job's shell is one whose commands we can parse.
func (j *Job) hasBourneShell() bool {
	return slices.Contains([]string{"sh", "dash", "ash", "bash"}, path.Base(j.Shell()))
}

// A File is a crontab that has no fault.
type File struct {
	Jobs []*Job
	// Warnings are about lines that work, but probably not as they were meant to.
	Warnings []Note

	options Options
	lines   []string
}

// A Note is a fault or a warning about one line.
type Note struct {
	Line int
	Text string
}

func (n Note) String() string { return fmt.Sprintf("line %d: %s", n.Line, n.Text) }

// Faults is the error for a file that cannot be used.
type Faults []Note

// maxFaults is enough to mend in one go. A file that is no crontab has one on each line.
const maxFaults = 20

func (f Faults) Error() string {
	texts := make([]string, len(f))
	for i, note := range f {
		texts[i] = note.String()
	}
	return strings.Join(texts, "; ")
}

// Options say how to read a file.
type Options struct {
	Group string
	// System says that each job has a user column.
	System bool
	// Timezone is the zone of jobs that name none. Without it, HostZone is asked.
	Timezone string
	HostZone func() (string, error)
	// ParseRun reads the words that follow `leasesvc run`.
	ParseRun func(words []string) (RunLine, error)
}

// A RunLine is what the words after `leasesvc run` say.
type RunLine struct {
	// Args are the words that are not flags: the lease's name, then the command.
	Args               []string
	Schedule, Timezone string
	Given              func(flag string) bool
}

// Read returns a file's text without its byte-order mark. It stops just past
// maxBytes, so that Parse can name the line at which the limit is passed.
func Read(r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	return string(text), err
}
