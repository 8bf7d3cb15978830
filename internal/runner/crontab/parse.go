package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/internal/text"
)

const blanks = " \t"

// A parser holds what the lines so far mean for the next one.
type parser struct {
	File
	line      int
	variables []string
	cronZone  string
	// comment is the `# lease:` comment on the line above, if any.
	comment    *leaseComment
	lineOfName map[string]int
	words      map[string]wordUse
	// unusedVariable is the line of the first variable that has no job below it yet, or 0.
	unusedVariable int
	warnedOfZone   bool
}

// Parse reads a crontab. The error is [Faults] if lines are at fault.
func Parse(content string, options Options) (*File, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	if len(content) > maxBytes {
		return nil, Faults{{1 + strings.Count(content[:maxBytes], "\n"), "the file passes the limit of 1 MiB here"}}
	}
	p := &parser{File: File{options: options}, lineOfName: map[string]int{}, words: map[string]wordUse{}}
	var faults Faults
	for line := range strings.Lines(content) {
		line = strings.TrimRight(line, "\r\n")
		p.lines = append(p.lines, line)
		p.line++
		if err := p.parseLine(line); err != nil {
			faults = append(faults, Note{p.line, err.Error()})
			if len(faults) == maxFaults || errors.Is(err, errTooMany) {
				break
			}
		}
	}
	if faults != nil {
		return nil, faults
	}
	p.warnOfUnusedComment(p.comment)
	p.warnOfUnusedVariables()
	return &p.File, nil
}

func (o *Options) check() error {
	if err := text.Name(o.Group); err != nil {
		return fmt.Errorf("the group %w", err)
	}
	if strings.HasPrefix(o.Group, "-") || strings.HasSuffix(o.Group, "/") {
		return errors.New("the group must not begin with - or end with /")
	}
	return checkZone(o.Timezone)
}

func checkZone(name string) error {
	if _, err := schedule.LoadZone(name); err != nil {
		return ErrZone
	}
	return nil
}

// ErrZone does not repeat the name, which may be a misplaced secret.
var ErrZone = errors.New("unknown time zone; use an IANA name such as Europe/Berlin or UTC")

func (p *parser) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, Note{p.line, fmt.Sprintf(format, args...)})
}

var errTooMany = errors.New("a crontab may have at most 1,000 jobs and 1,000 variables")

func (p *parser) parseLine(line string) (err error) {
	above := p.comment
	p.comment = nil
	line = strings.TrimLeft(line, blanks)
	switch {
	case len(line) > maxLineBytes:
		return errors.New("the line is longer than the limit of 64 KiB")
	case strings.ContainsRune(line, 0):
		return errors.New("the line holds a NUL byte; save the file as UTF-8 text")
	case strings.ContainsRune(line, '\r'):
		return errors.New("the line holds a carriage return; end lines with LF or CRLF")
	case line == "":
	case line[0] == '#':
		p.comment, err = p.parseComment(withPlainBlanks(line))
	case assignment.MatchString(line):
		err = p.parseVariable(line)
	default:
		if err = p.parseJob(line, above); err != nil && nameInvisible(line) != "" {
			err = fmt.Errorf("%w; the line holds %s", err, nameInvisible(line))
		}
		return err
	}
	p.warnOfUnusedComment(above)
	return err
}

var assignment = regexp.MustCompile(`^("[^"=]+"|'[^'=]+'|[^ \t="']+)[ \t]*=(.*)$`)

func (p *parser) parseVariable(line string) error {
	parts := assignment.FindStringSubmatch(line)
	name, value := strings.Trim(parts[1], `"'`), strings.Trim(parts[2], blanks)
	if invisible := nameInvisible(name); invisible != "" {
		return fmt.Errorf("the variable's name holds %s", invisible)
	}
	if value != "" && (value[0] == '"' || value[0] == '\'') {
		inner, rest, closed := strings.Cut(value[1:], value[:1])
		if !closed || rest != "" {
			return fmt.Errorf("the value of %.100s opens a quote, so it must end where that quote closes; not even a comment may follow", name)
		}
		value = inner
	}
	if len(p.variables) == maxVariables {
		return errTooMany
	}
	if name == "CRON_TZ" {
		if strings.ContainsAny(value, blanks) {
			return errors.New("CRON_TZ takes a zone alone; give a comment or a job a line of its own")
		}
		if err := checkZone(value); err != nil {
			return fmt.Errorf("CRON_TZ: %w", err)
		}
		p.warnOfJobsAboveZone(value)
		p.cronZone = value
	}
	if value != "" { // an empty one only tidies up
		p.unusedVariable = cmp.Or(p.unusedVariable, p.line)
	}
	p.warnOfVariable(name, value)
	p.variables = append(p.variables, name+"="+value)
	return nil
}

func (p *parser) parseJob(line string, comment *leaseComment) error {
	if len(p.Jobs) == MaxJobs {
		return errTooMany
	}
	job := &Job{Line: p.line, Variables: slices.Clip(p.variables)}
	p.unusedVariable = 0
	if err := p.splitColumns(job, line); err != nil {
		return err
	}
	command, input := cutInput(job.written)
	job.Command, job.Input = unescapeCommand.Replace(command), unescapeInput(input)
	if strings.Trim(job.Command, blanks) == "" {
		return errors.New("the job has no command")
	}
	// The schedule is read first because a line with a field too few or too many
	// has no sensible command either.
	if err := p.readSchedule(job, "UTC"); err != nil {
		return err
	}
	script, err := p.parseCommand(job, input != "")
	if err != nil {
		return err
	}
	if err := p.chooseLease(job, script, cmp.Or(comment, &leaseComment{})); err != nil {
		return err
	}
	if job.wrapped {
		script, _ = parseScript(job.Command) // what does not parse has nothing to check
	}
	job.Program = mainProgram(script)
	if err := p.checkCommand(job, script); err != nil {
		return err
	}
	if err := cmp.Or(p.checkLock(job), p.chooseZone(job)); err != nil {
		return err
	}
	if first, taken := p.lineOfName[job.Name]; taken {
		remedy := "give one of them another name, with `# lease: NAME` on the line above"
		if job.Kind == EveryHost && job.Schedule != nil { // a name would give it a lease
			remedy = "make the lines differ, such as by a comment at the end of one"
		}
		return fmt.Errorf("the job on line %d is named %s too; %s", first, job.Name, remedy)
	}
	if job.Name != "" { // a line that calls `run` may compute its name
		p.lineOfName[job.Name] = p.line
	}
	p.Jobs = append(p.Jobs, job)
	return nil
}

var (
	userName = regexp.MustCompile(`^[\w][\w.@-]{0,63}\$?$`)
	// scheduleField takes a day's name only in capitals or in a list, since mon is a program too.
	scheduleField = regexp.MustCompile(`^([\d*?][\d*/,-]*|MON|TUE|WED|THU|FRI|SAT|SUN|(?i:(mon|tue|wed|thu|fri|sat|sun)([,-][a-z]{3})+))$`)
	// commandWord is no field, and must not be repeated as one: it may set a password.
	commandWord = regexp.MustCompile(`^[/.$]|=`)
	// cutField is a field that ends or begins where a blank has cut it in two, as in `1 - 5` or `*/ 5`.
	cutField = regexp.MustCompile(`(?i)^(([\d*][\d*/,-]*|[a-z]{3}([,-][a-z]{3})*)[,/-]|[,–—-]([\d,/-]*|(mon|tue|wed|thu|fri|sat|sun)[a-z,-]*)|/\d*)$`)
	dayName  = regexp.MustCompile(`(?i)^(mon|tue|wed|thu|fri|sat|sun)$`)
	// unlogged is a job that cronie keeps out of syslog.
	unlogged = regexp.MustCompile(`^-[\d*@]`)
	// cronOptions are those of cronie and the BSDs: no mail on success, no log, and no overlap.
	// They need nothing of us, since we send no mail and a lease prevents overlap.
	cronOptions = regexp.MustCompile(`^(-[nqs]+([ \t]+|$))+`)
)

// splitColumns finds the schedule, the user and the command.
func (p *parser) splitColumns(job *Job, line string) error {
	if unlogged.MatchString(line) {
		line = line[1:]
	}
	fields := make([]string, 5)
	switch first, _ := cutWord(line); {
	case first == "export":
		return errors.New("a crontab sets a variable with NAME=value, without export")
	case first[0] == '@':
		fields = fields[:1]
	case !strings.ContainsAny(first[:1], "0123456789*"):
		return errors.New("this is neither a comment, a NAME=value nor a job, which begins with its schedule")
	}
	for i := range fields {
		fields[i], line = cutWord(line)
	}
	job.fields = strings.TrimRight(strings.Join(fields, " "), " ")
	next, rest := cutWord(line)
	switch {
	case len(fields) == 5 && (slices.ContainsFunc(fields, cutField.MatchString) || cutField.MatchString(next) || dayName.MatchString(fields[4]) && dayName.MatchString(next)):
		return errors.New("a blank ends a field of the schedule; write a range, list or step without blanks, as in 1-5, mon,fri or */5")
	case next == "", slices.ContainsFunc(fields, commandWord.MatchString):
		return errors.New("a job needs five schedule fields, or a shorthand such as @daily, and then a command")
	case scheduleField.MatchString(next):
		return errors.New("the schedule has a field too many; there are five, and none for seconds or years")
	case p.options.System && !userName.MatchString(next):
		return errors.New("with --system, a user's name must follow the schedule")
	case p.options.System:
		job.User, line = next, rest
		p.warnOfMissingUserColumn(next)
	default:
		p.warnOfUserColumn(next, rest)
	}
	job.cronOptions = cronOptions.FindString(line)
	job.written = line[len(job.cronOptions):]
	p.cutExports(job)
	return nil
}

func cutWord(line string) (word, rest string) {
	if i := strings.IndexAny(line, blanks); i >= 0 {
		return line[:i], strings.TrimLeft(line[i:], blanks)
	}
	return line, ""
}

func (p *parser) readSchedule(job *Job, zone string) (err error) {
	if !strings.EqualFold(job.fields, "@reboot") {
		job.Schedule, err = schedule.Parse(job.fields, zone)
	}
	return err
}

// chooseZone gives the job the first of its own zone, CRON_TZ, the file's and the host's.
func (p *parser) chooseZone(job *Job) (err error) {
	if job.Schedule == nil {
		return nil
	}
	if job.Timezone = cmp.Or(job.Timezone, p.cronZone, p.options.Timezone); job.Timezone == "" {
		job.HostZone = true
		if job.Timezone, err = p.options.HostZone(); err != nil {
			return err
		}
	}
	if warning := job.Schedule.Warning(); warning != "" {
		p.warn("%s", warning)
	}
	return p.readSchedule(job, job.Timezone)
}
