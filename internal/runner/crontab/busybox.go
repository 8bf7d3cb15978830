package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxBusyBoxEntries is how many jobs and variables it reads for a user other than root.
const maxBusyBoxEntries = 255

// WrapForBusyBox is [File.Wrap] for BusyBox's crond. That gives a job none of the
// crontab's variables but SHELL and PATH, so each line gets a copy of them. It
// also leaves % and \ alone, and takes lines of any length.
func (f *File) WrapForBusyBox(program string) (content string, warnings []Note, err error) {
	if f.options.System {
		return "", nil, errors.New("BusyBox's crond reads no user column; give each user a crontab")
	}
	content, warnings, err = f.rewrite(func(job *Job) (string, error) { return f.busyBoxCommand(job, program) }, busyBoxWarnings)
	if err != nil {
		return "", nil, err
	}
	for i, job := range f.Jobs {
		if i+len(job.Variables) >= maxBusyBoxEntries {
			warnings = append(warnings, Note{job.Line, "BusyBox's crond stops reading before this line, unless the crontab is root's"})
			break
		}
	}
	return content, append(warnings, f.secretWarnings()...), nil
}

func (f *File) busyBoxCommand(job *Job, program string) (string, error) {
	for _, variable := range job.exported() {
		if err := checkExport(variable); err != nil {
			return "", err
		}
	}
	command, input := cutInput(job.written)
	switch {
	case !job.takesBourneQuotes():
		return "", errors.New("the variables are written for a Bourne shell, which SHELL does not seem to be")
	case job.cronOptions != "":
		return "", errors.New("BusyBox's crond takes no option before the command; remove it")
	case job.Input != "":
		return "", errors.New(`BusyBox's crond gives a job no input; pipe it into the command, or write \% for a percent sign`)
	case job.Kind != Leased || job.wrapped:
		return job.exports() + command + input, nil
	}
	words, err := f.wordsBeforeCommand(job, program)
	if err != nil {
		return "", err
	}
	command = quoteEach(append(words, "-c", job.Command), quoteForAnyCron)
	if strings.Contains(command, "#") {
		return "", errors.New("BusyBox's crond ends a line at any #, even in quotes; give a comment a line of its own, or move the command into a script")
	}
	return job.exports() + command, nil
}

var apiKey = regexp.MustCompile(`\blsk_\w{16}`)

func checkExport(variable string) error {
	switch name, value, _ := strings.Cut(variable, "="); {
	case name == "LEASESVC_API_KEY" && value != "", name == "LEASESVC_URL" && strings.Contains(value, "@"), apiKey.MatchString(value):
		return fmt.Errorf("%.100s holds an API key, %s", name, keyOnCommandLine)
	case !shellName.MatchString(name):
		return fmt.Errorf("a shell cannot set a variable named %.100s", name)
	case strings.Contains(value, "#"):
		return fmt.Errorf("the value of %.100s holds a #, at which BusyBox's crond would end the line; set it in a file that the job reads", name)
	}
	return nil
}

var secretVariable = regexp.MustCompile(`(?i)^\w*(PASSWORD|PASSWD|PASS|_PWD|SECRET|TOKEN|KEY)=.|://[^/]*:[^/]*@`)

// secretWarnings names each variable once, at the first job that has it.
func (f *File) secretWarnings() (warnings []Note) {
	counted := 0
	for _, job := range f.Jobs {
		for _, variable := range job.Variables[counted:] {
			if name, _, _ := strings.Cut(variable, "="); secretVariable.MatchString(variable) {
				text := fmt.Sprintf("%.100s looks like a secret, and ps and crond's log will show it in the line; set it in a file that the job reads", name)
				warnings = append(warnings, Note{job.Line, text})
			}
		}
		counted = len(job.Variables)
	}
	return warnings
}

func busyBoxWarnings(job *Job) (warnings []string) {
	if strings.Contains(job.fields, "?") {
		warnings = append(warnings, "BusyBox's crond does not know ? in a schedule; write *")
	}
	// We quote a command that we wrap, but not one that stays as it is.
	if command, _ := cutInput(job.written); (job.Kind != Leased || job.wrapped) && !slices.Equal(allWords(command), allWords(unescapeCommand.Replace(command))) {
		warnings = append(warnings, `BusyBox's crond keeps the backslash of a \% in quotes, and both of a \\; move them out of the line, or wrap the original crontab`)
	}
	return warnings
}

// allWords includes those inside substitutions.
func allWords(source string) []string {
	var words []*syntax.Word
	parsed, _ := parseScript(source) // what does not parse has none
	syntax.Walk(parsed.File, func(node syntax.Node) bool {
		if word, ok := node.(*syntax.Word); ok {
			words = append(words, word)
		}
		return true
	})
	return unquote(words)
}
