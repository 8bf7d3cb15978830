package crontab

import (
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
	}
}

var (
	trailingLeaseComment = regexp.MustCompile(`(?i)\s#\s*lease\s*:`)
	// beforeMeantPercent is the end of a command at a format for date, or inside a URL.
	beforeMeantPercent = regexp.MustCompile(`(\s\+|://\S*)$`)
)

func (p *parser) warnOfCommand(job *Job) {
	program, _ := cutWord(job.Command)
	if invisible := nameInvisible(program); invisible != "" {
		p.warn("the command's first word holds %s", invisible)
	}
	if trailingLeaseComment.MatchString(job.Command) {
		p.warn("a `# lease:` comment has no effect after the command; put it on the line above")
	}
	if job.Input != "" && beforeMeantPercent.MatchString(job.Command) {
		p.warn(`the command ends at its first bare %%, and the rest is its input; write \%% for a percent sign`)
	}
}
