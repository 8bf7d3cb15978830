package crontab

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Nothing in this file may change what it returns, not even by adding to a list.
// Hosts on two releases would give one job two names, and each would run it.

// generatedName is the main program's name and a hash of the line.
func generatedName(job *Job, cronZone string, command script) string {
	line := strings.Join([]string{job.User, cronZone, job.fields, strings.TrimRight(job.written, blanks)}, "\n")
	sum := sha256.Sum256([]byte(line))
	return fmt.Sprintf("%s-%x", mainProgram(command), sum[:3])
}

// preparations are commands that only set the scene for the main one, or decide whether it runs.
var preparations = strings.Fields(`. : [ cd command export false hash mkdir pushd set sleep source test true type ulimit umask unset which`)

var notInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// mainProgram names the first command that is no preparation.
func mainProgram(command script) string {
	name := ""
	for _, call := range command.calls() {
		// Quotes around a whole command must not bring its arguments into the name.
		program, _ := cutWord(skipLaunchers(unquote(call.Args))[0])
		program = path.Base(program)
		if !slices.Contains(preparations, program) {
			name = program
			break
		}
		if name == "" {
			name = program
		}
	}
	name = notInName.ReplaceAllString(name, "-")
	if name = strings.Trim(name[:min(len(name), 40)], ".-"); name == "" {
		return "job"
	}
	return name
}

// A launcher is a program that starts another, which follows its own arguments.
type launcher struct {
	switches string // one-letter options that stand alone
	options  string // one-letter options that take a value
	operands int
}

var launchers = map[string]launcher{
	"chronic": {switches: "ev"},
	"env":     {switches: "i", options: "u"},
	"exec":    {},
	"flock":   {switches: "nsxo", options: "wE", operands: 1},
	"ionice":  {switches: "t", options: "cn"},
	"nice":    {options: "n"},
	"nohup":   {},
	"sudo":    {switches: "EHin", options: "ug"},
	"timeout": {options: "ks", operands: 1},
}

// skipLaunchers returns the words from the program that does the work. It stops
// at a launcher whose options it does not know, rather than take an argument for a program.
func skipLaunchers(words []string) []string {
	for {
		l, ok := launchers[path.Base(words[0])]
		if !ok {
			return words
		}
		rest := l.skipArguments(words[1:])
		if len(rest) == 0 {
			return words
		}
		words = rest
	}
}

func (l launcher) skipArguments(words []string) []string {
	for operands := l.operands; len(words) > 0; words = words[1:] {
		option, isOption := strings.CutPrefix(words[0], "-")
		switch {
		case isOption && option != "" && strings.Trim(option, l.switches) == "":
		case isOption && option != "" && strings.Contains(l.options, option[:1]):
			if len(option) == 1 && len(words) > 1 {
				words = words[1:]
			}
		case isOption:
			return nil
		case operands > 0:
			operands--
		case strings.Contains(words[0], "="):
		case strings.ContainsAny(words[0], blanks): // a line for a shell, as after sudo -i
			return nil
		default:
			return words
		}
	}
	return nil
}
