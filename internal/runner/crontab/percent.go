package crontab

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// cutInput splits a command as written at its first bare %, which stays with the input.
func cutInput(written string) (command, input string) {
	for i := 0; i < len(written); i++ {
		switch written[i] {
		case '\\':
			i++
		case '%':
			return written[:i], written[i:]
		}
	}
	return written, ""
}

// Debian's cron halves a doubled backslash in the command, but not in the input.
var (
	unescapeCommand = strings.NewReplacer(`\\`, `\`, `\%`, `%`)
	escapeCommand   = strings.NewReplacer(`\`, `\\`, `%`, `\%`)
	inputLines      = strings.NewReplacer(`\\`, `\\`, `\%`, `%`, `%`, "\n")
)

// unescapeInput turns what follows a command into whole lines.
func unescapeInput(written string) string {
	input := inputLines.Replace(strings.TrimPrefix(written, "%"))
	if input != "" && !strings.HasSuffix(input, "\n") {
		input += "\n"
	}
	return input
}

// A percentSign is a way to tell, from the text on both sides of the first bare
// %, that it is a part of the command.
type percentSign struct{ before, after *regexp.Regexp }

func percentBetween(before, after string) percentSign {
	return percentSign{regexp.MustCompile(`(?:` + before + `)$`), regexp.MustCompile(`^%(?:` + after + `)`)}
}

var (
	// plainPercents stop a file from loading, so no real input may look like one.
	plainPercents = []percentSign{
		percentBetween(`\s\+|\bg?date\s([^;&|]*\s)?\+\S*`, ``),                           // date +%F
		percentBetween(`([\s=:,]|\s-\w)[+-]?\d+(\.\d+)?`, `$|[\s,;|&)]`),                 // --keep 20% /data
		percentBetween(`://\S*`, `[0-7][[:xdigit:]]|[[:xdigit:]]{2}%[[:xdigit:]]{2}`),    // /a%20b
		percentBetween(`\w=`, `[-\d.]*[A-Za-z]{1,2}\b`),                                  // --format=%H
		percentBetween(`\w[-_./]`, `[A-Za-z]($|[-_./%]|\s+[-/>|&])`),                     // dump-%F.sql
		percentBetween(``, `[Yy][-_./]?%m|[dm][-_./]?%[md]\b|H[-_.:]?%M|0\dd\b|\{\w+\}`), // %Y%m%d, %03d, %{http_code}
	}
	// likelyPercents may also begin an input, so they only get a warning.
	likelyPercents = []percentSign{
		percentBetween(`://\S*|\s\+\S*|\s-[\w-]\S+|=\S*`, ``),         // in a URL, an option or a value
		percentBetween(`\s-[\w-]+\s*`, `[-\d.]*[A-Za-z]?($|[\s%\\])`), // -f %e, -I %
		percentBetween(`\s\d+`, `\S+\s+--?\w`),                        // -l 10%FREE -s
		percentBetween(``, `.*(2>&1|>\s*/\S+)\s*$`),                   // the line goes on to a redirection
	}
	// readsNoInput are programs to which no one would give an input.
	readsNoInput = strings.Fields(`: [ cd date df du echo expr false ls mkdir ping printf seq sleep stat test touch true`)
)

// checkPercent finds a bare % that cuts a command short, as under cron. BusyBox
// and supercronic would run such a command whole, so their users do not expect it.
func (p *parser) checkPercent(job *Job, command script) error {
	_, input := cutInput(job.written)
	if input == "" || endsInComment(job.Command) {
		return nil
	}
	matches := func(sign percentSign) bool {
		return sign.before.MatchString(job.Command) && sign.after.MatchString(input)
	}
	const advice = `the command ends at its first bare %, and the rest is its input; write \% for a percent sign`
	switch {
	case slices.ContainsFunc(plainPercents, matches), job.Input != "" && job.hasBourneShell() && command.ignoresInput():
		return errors.New(advice)
	case job.Input != "" && slices.ContainsFunc(likelyPercents, matches):
		p.warn("%s", advice)
	}
	return nil
}

// endsInComment relies on an open quote being an error anywhere else.
func endsInComment(command string) bool {
	_, err := parseScript(command + " '")
	return err == nil
}

func (s script) ignoresInput() bool {
	ignores := len(s.Stmts) > 0
	syntax.Walk(s.File, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			ignores = ignores && (len(node.Args) == 0 || slices.Contains(readsNoInput, path.Base(unquote(node.Args)[0])))
		case *syntax.CmdSubst: // $(</dev/stdin) calls no program
			ignores = false
		}
		return ignores
	})
	return ignores
}
