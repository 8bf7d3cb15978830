package crontab

import (
	"regexp"
	"slices"
	"strings"
)

// exportsMark begins the copy of the variables that WrapForBusyBox puts before a
// command. The shell ignores it, and it tells the copy from an export of the job's own.
const exportsMark = ": crontab; export "

var (
	exportsInLine = regexp.MustCompile(`^` + exportsMark + `('[^']*'|\\.|[^'\\;])+; (cd; )?`)
	shellName     = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// exported returns the variables that are in force for the job, each once.
func (j *Job) exported() (variables []string) {
	seen := map[string]bool{"LOGNAME": true} // no crontab overrides it
	for _, variable := range slices.Backward(j.Variables) {
		if name, _, _ := strings.Cut(variable, "="); !seen[name] {
			seen[name] = true
			variables = append(variables, variable)
		}
	}
	slices.Reverse(variables)
	return variables
}

// exports has the shell do what other crons do with the variables before they start it.
func (j *Job) exports() string {
	var words []string
	for _, variable := range j.exported() {
		name, value, _ := strings.Cut(variable, "=")
		words = append(words, name+"="+quoteForAnyCron(value))
	}
	if len(words) == 0 {
		return ""
	}
	exports := exportsMark + strings.Join(words, " ") + "; "
	if home, _ := j.Variable("HOME"); home != "" {
		exports += "cd; "
	}
	return exports
}

// cutExports drops the copy, so that the line is the job that it was made from.
func (p *parser) cutExports(job *Job) {
	job.copiedExports = exportsInLine.FindString(job.written)
	job.written = job.written[len(job.copiedExports):]
	if job.copiedExports != "" && job.copiedExports != job.exports() {
		p.warn("the line's copy of the variables differs from those above it, which `cron run` goes by; renew it with `cron wrap --busybox`")
	}
}
