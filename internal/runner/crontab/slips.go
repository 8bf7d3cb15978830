package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// This file finds what people often type, and cron reads otherwise than they meant.

// isInvisible finds what comes with text that is pasted from a page, or joined from several files.
func isInvisible(r rune) bool {
	return !strings.ContainsRune(blanks, r) && (unicode.IsSpace(r) || unicode.Is(unicode.Cf, r))
}

// nameInvisible describes the first invisible character of a text, if it has one.
func nameInvisible(text string) string {
	for _, r := range text {
		if isInvisible(r) {
			return fmt.Sprintf("the invisible character %U, which cron does not take for a blank", r)
		}
	}
	return ""
}

// withPlainBlanks is for comments, which cron does not read. On many keyboards
// the key for # turns a following space into a no-break space.
func withPlainBlanks(comment string) string { return strings.ReplaceAll(comment, "\u00a0", " ") }

// markerWithoutColon is `# lease backup`, with flags or without.
var markerWithoutColon = regexp.MustCompile(`(?i)^#\s*lease(\s+|\s*=\s*)\S+(\s+--.*|\s*)$`)

func (p *parser) warnOfComment(comment string) {
	if markerWithoutColon.MatchString(comment) {
		p.warn("this is an ordinary comment; to name the job below, write `# lease: NAME`, with the colon")
	}
}

var (
	// jobInValue is a line such as `TZ=UTC 0 3 * * * job`.
	jobInValue = regexp.MustCompile(`^\S+\s+(@[a-z]+|([\d*][\d*/,-]*\s+){4}\S+)\s+\S`)
	// shellInValue is what a shell would expand or drop, and cron keeps.
	shellInValue = regexp.MustCompile(`\$[A-Za-z{(]|^~|\s#`)
	nearCronZone = regexp.MustCompile(`(?i)^cron(tab)?[_-]?(tz|time_?zone)$`)
	// settings decide whether and where a job runs. Other values may hold anything.
	settings = []string{"HOME", "PATH", "SHELL", "TZ", "LEASESVC_URL", "LEASESVC_API_KEY_FILE", "LEASESVC_CA_FILE"}
)

// warnOfVariable never repeats the value, which may be a secret.
func (p *parser) warnOfVariable(name, value string) {
	switch {
	case jobInValue.MatchString(value):
		p.warn("the whole line is the value of %.100s, so no job is run; give the variable a line of its own", name)
	case slices.Contains(settings, name) && shellInValue.MatchString(value):
		p.warn("cron does not expand $ or ~ in a variable, and keeps a comment after it; write out the value of %s alone", name)
	case name == "RANDOM_DELAY" && strings.Trim(value, "0") != "":
		p.warn("only cronie honours RANDOM_DELAY, and `cron run` starts each job at its tick; to spread jobs out, give them different minutes")
	case name != "CRON_TZ" && nearCronZone.MatchString(name):
		p.warn("%s does not set the zone of the schedules; CRON_TZ does", name)
	}
}

// warnOfJobsAboveZone is for those who take the first CRON_TZ to hold for the whole file.
func (p *parser) warnOfJobsAboveZone(zone string) {
	if i := slices.IndexFunc(p.Jobs, func(job *Job) bool { return job.HostZone }); i >= 0 && zone != "" && !p.warnedOfZone {
		p.warnedOfZone = true
		p.warn("CRON_TZ holds only for the jobs below it, so the job on line %d follows the host's zone; set CRON_TZ at the top, or give --timezone", p.Jobs[i].Line)
	}
}

// warnOfUnusedVariables is for those who come from supercronic, where a variable holds for the whole file.
func (p *parser) warnOfUnusedVariables() {
	warned := slices.ContainsFunc(p.Warnings, func(note Note) bool { return note.Line == p.unusedVariable })
	if p.unusedVariable != 0 && len(p.Jobs) > 0 && !warned {
		p.Warnings = append(p.Warnings, Note{p.unusedVariable, "a variable holds only for the jobs below it, and there are none; move it up"})
	}
}

var (
	trailingLeaseComment = regexp.MustCompile(`(?i)\s#\s*lease\s*:`)
	// doubledBackslash leaves out longer runs, whose writer knows that they are halved.
	doubledBackslash = regexp.MustCompile(`(^|[^\\])\\\\([^\\]|$)`)
)

// checkCommand takes the command that does the work, which in a wrapped line is the one after -c.
func (p *parser) checkCommand(job *Job, command script) error {
	program, _ := cutWord(job.Command)
	if strings.HasPrefix(program, "-") {
		return errors.New("the command begins with an option, not a program; only cron's own -n, -q and -s may come first")
	}
	if invisible := nameInvisible(program); invisible != "" {
		p.warn("the command's first word holds %s", invisible)
	}
	if trailingLeaseComment.MatchString(job.Command) {
		p.warn("a `# lease:` comment has no effect after the command; put it on the line above")
	}
	if written, _ := cutInput(job.written); doubledBackslash.MatchString(written) {
		p.warn(`\\ becomes one backslash before the shell sees it, as under Debian's cron, though other crons pass on both; write \ for one, or \\\\ for two`)
	}
	p.warnOfBash(job, command)
	return p.checkPercent(job, command)
}
