package crontab

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// maxCronCommand is the longest command, input included, that Debian's cron
// takes. One byte more, and it ignores the whole file.
const maxCronCommand = 998

// wrapFlags come before a job's own, which therefore win. `run` itself stops
// retrying at the next tick.
var wrapFlags = []string{"--retry-for", "5m", "--keep-output"}

// Wrap returns the crontab with each job's whole command inside `run … -c`.
// Program is the full path of leasesvc. The error is [Faults].
func (f *File) Wrap(program string) (content string, warnings []Note, err error) {
	return f.rewrite(func(job *Job) (string, error) { return f.wrapCommand(job, program) }, debianWarnings)
}

// rewrite gives each job a new command.
func (f *File) rewrite(commandOf func(*Job) (string, error), warningsOf func(*Job) []string) (content string, warnings []Note, err error) {
	lines := slices.Clone(f.lines)
	var faults Faults
	if i := slices.IndexFunc(f.Jobs, (*Job).lacksService); i >= 0 {
		warnings = append(warnings, Note{f.Jobs[i].Line, "no LEASESVC_URL is set above this job, so it will look for the service on its own host; set it at the top, with LEASESVC_API_KEY_FILE"})
	}
	size := len(strings.Join(lines, "\n")) + 1
	for _, job := range f.Jobs {
		for _, text := range slices.Concat(warningsOf(job), job.wrapWarnings()) {
			warnings = append(warnings, Note{job.Line, text})
		}
		command, err := commandOf(job)
		if err != nil && len(faults) < maxFaults {
			faults = append(faults, Note{job.Line, err.Error()})
		}
		lines[job.Line-1] = strings.TrimSuffix(lines[job.Line-1], job.copiedExports+job.written) + command
		// Otherwise the result could not be read back.
		if size += len(lines[job.Line-1]) - len(f.lines[job.Line-1]); size > maxBytes || len(lines[job.Line-1]) > maxLineBytes {
			return "", nil, append(faults, Note{job.Line, "wrapped, the file passes the limit of 1 MiB here, or the line that of 64 KiB"})
		}
	}
	if faults != nil {
		return "", nil, faults
	}
	// Debian's cron ignores a file whose last line has no newline.
	return strings.Join(append(lines, ""), "\n"), warnings, nil
}

// lacksService reports whether cron would give the job's `run` no address.
func (j *Job) lacksService() bool {
	url, _ := j.Variable("LEASESVC_URL")
	return j.Kind == Leased && !j.OwnService && url == ""
}

func (f *File) wrapCommand(job *Job, program string) (string, error) {
	if job.Kind != Leased || job.wrapped {
		return job.copiedExports + job.written, nil
	}
	words, err := f.wordsBeforeCommand(job, program)
	if err != nil {
		return "", err
	}
	// The command keeps its escapes, so cron hands on what it did before.
	command, input := cutInput(job.written)
	wrapped := job.copiedExports + quoteEach(words, quoteForCron) + " -c " + singleQuote(command) + input
	if len(wrapped) > maxCronCommand {
		return "", fmt.Errorf("wrapped, the command has %d bytes, and Debian's cron ignores a file with one over %d; move it into a script", len(wrapped), maxCronCommand)
	}
	return wrapped, nil
}

// keyInURL is for flags that are joined by newlines.
var keyInURL = regexp.MustCompile(`(?m)^--url[=\n].*@`)

const keyOnCommandLine = "which ps and cron's log would show in the line; put it in a file, and set LEASESVC_API_KEY_FILE"

// wordsBeforeCommand are those of the job's `leasesvc run`, up to its -c.
func (f *File) wordsBeforeCommand(job *Job, program string) ([]string, error) {
	if keyInURL.MatchString(strings.Join(job.Flags, "\n")) {
		return nil, errors.New("--url holds an API key, " + keyOnCommandLine)
	}
	zone, err := f.zoneToWrite(job)
	if err != nil {
		return nil, err
	}
	words := slices.Concat([]string{program, "run", job.Name, "--schedule", job.fields}, wrapFlags, job.Flags)
	if zone != "" {
		words = append(words, job.ZoneFlag(), zone)
	}
	return words, nil
}

// zoneToWrite is empty where `run` finds cron's zone by itself, so that the
// result does not depend on the machine that wrapped it.
func (f *File) zoneToWrite(job *Job) (string, error) {
	cronZone, _ := job.Variable("CRON_TZ")
	_, setsTZ := job.Variable("TZ")
	switch {
	case job.zoneInFlags:
		return "", nil
	case f.options.Timezone != "":
		return f.options.Timezone, nil
	case cronZone != "":
		return "", errors.New("some crons honour CRON_TZ and Debian's ignores it; give --timezone with the zone in which yours reads this schedule")
	case setsTZ: // cron does not read the schedule in TZ, but `run` would
		return job.Timezone, nil
	}
	return "", nil
}

var (
	refusedByDebian = regexp.MustCompile(`\?|(^|[ ,])\w+/`)
	rangeToSunday   = regexp.MustCompile(`(?i)([1-6]|mon|tue|wed|thu|fri|sat)[a-z]*-(0|sun)[^ ]*$`)
)

// debianWarnings are about what we understand, and the cron that gets the wrapped file may not.
func debianWarnings(j *Job) (warnings []string) {
	if refusedByDebian.MatchString(j.fields) {
		warnings = append(warnings, "Debian's cron ignores a file with such a schedule; write * for ?, and a step after a range, such as 5-59/10")
	}
	if rangeToSunday.MatchString(j.fields) {
		warnings = append(warnings, "Debian's cron never fires on a range of days that ends in 0 or sun; end it in 7, as in 6-7")
	}
	if j.cronOptions != "" {
		warnings = append(warnings, "Debian's cron takes an option before the command, such as -n, for a part of it; cronie knows -n")
	}
	return warnings
}

// wrapWarnings hold under any cron.
func (j *Job) wrapWarnings() (warnings []string) {
	if j.Kind == Leased && !j.takesBourneQuotes() {
		warnings = append(warnings, "the wrapped line is quoted for a Bourne shell, which SHELL does not seem to be")
	}
	if j.Settings != (Settings{}) {
		warnings = append(warnings, "--catch-up, --late and --failures have no effect under another cron than `leasesvc cron run`; `leasesvc expect` sets the last two")
	}
	return warnings
}

// takesBourneQuotes holds for more shells than those whose commands we can parse.
func (j *Job) takesBourneQuotes() bool {
	return j.hasBourneShell() || slices.Contains([]string{"ksh", "mksh", "zsh"}, path.Base(j.Shell()))
}

// unwrap reads a line in the form that Wrap writes back into its job, and
// reports whether it had that form. The program may have any name.
func (p *parser) unwrap(job *Job, command script) bool {
	words, plain := command.plainWords()
	const head, tail = 5, 2 // PROGRAM run NAME --schedule SCHEDULE, and -c LINE
	if !plain || len(words) < head+tail || words[1] != "run" || !strings.HasPrefix(words[2], p.leaseName("")) ||
		words[3] != "--schedule" || !job.hasSchedule(words[4]) || words[len(words)-tail] != "-c" {
		return false
	}
	flags := words[head : len(words)-tail]
	if len(flags) >= len(wrapFlags) && slices.Equal(flags[:len(wrapFlags)], wrapFlags) {
		flags = flags[len(wrapFlags):]
	}
	if n := len(flags) - 2; n >= 0 && flags[n] == "--default-timezone" {
		flags = flags[:n] // it only repeats the host's zone
	}
	run, err := p.parseFlags(flags)
	if err != nil {
		return false // checkRunCalls reports it
	}
	job.setFlags(flags, run)
	job.wrapped, job.Name, job.Command = true, words[2], words[len(words)-1]
	return true
}
