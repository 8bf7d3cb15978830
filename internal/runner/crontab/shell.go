package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/charmap"
	"mvdan.cc/sh/v3/syntax"
)

// A script is a job's command, parsed. It has no statements if it could not be.
type script struct {
	*syntax.File
}

// parseScript tries POSIX second, for the few lines that Bash reads otherwise, such as ((a); b).
func parseScript(source string) (script, error) {
	// A shell takes any bytes, and the parser only UTF-8. So each byte is parsed
	// as a character, which unquote turns back.
	source, _ = charmap.ISO8859_1.NewDecoder().String(source)
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(source), "")
	if err == nil {
		return script{file}, nil
	}
	if file, posixErr := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(source), ""); posixErr == nil {
		return script{file}, nil
	}
	return script{&syntax.File{}}, err
}

// parseCommand refuses only a command that breaks off, which no shell would run.
// About other errors the parser may be stricter than the shell.
func (p *parser) parseCommand(job *Job, hasInput bool) (script, error) {
	parsed, err := parseScript(job.Command)
	if err == nil || !job.hasBourneShell() {
		return parsed, nil
	}
	problem := "it has syntax of another shell"
	if parseErr, ok := errors.AsType[syntax.ParseError](err); ok {
		problem = withoutWords(parseErr.Text)
	}
	switch {
	case !syntax.IsIncomplete(err):
		p.warn("the shell may not understand the command: %.200s", problem)
	case hasInput:
		return parsed, fmt.Errorf(`the command ends at its first bare %%, and is then incomplete (%.200s); write \%% for a percent sign`, problem)
	default:
		return parsed, fmt.Errorf("the command is incomplete: %.200s", problem)
	}
	return parsed, nil
}

var (
	quotedInError = regexp.MustCompile("`[^`]*`" + `|"([^"\\]|\\.)*"`)
	wordInError   = regexp.MustCompile(`[\pL\pN_]+`)
)

// withoutWords takes the command's own words, which may be secrets, out of the parser's error.
func withoutWords(problem string) string {
	return quotedInError.ReplaceAllStringFunc(problem, func(quoted string) string {
		return wordInError.ReplaceAllStringFunc(quoted, func(word string) string {
			if syntax.IsKeyword(word) {
				return word
			}
			return "…"
		})
	})
}

// calls lists the simple commands in order, without those inside words.
func (s script) calls() (calls []*syntax.CallExpr) {
	syntax.Walk(s.File, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			calls = append(calls, call)
		}
		_, isWord := node.(*syntax.Word)
		return !isWord
	})
	return calls
}

// computed stands for a part of a word that the shell works out when the job
// runs. No line can hold it.
const computed = "\x00"

var (
	bareEscape   = regexp.MustCompile(`\\(.)`)
	quotedEscape = regexp.MustCompile("\\\\([\"$`\\\\])")
)

// unquote returns words as their program would get them.
func unquote(words []*syntax.Word) []string {
	texts := make([]string, len(words))
	for i, word := range words {
		if texts[i] = unquoteParts(word.Parts, bareEscape); strings.HasPrefix(word.Lit(), "~") {
			texts[i] = computed + texts[i][1:]
		}
		texts[i], _ = charmap.ISO8859_1.NewEncoder().String(texts[i])
	}
	return texts
}

func unquoteParts(parts []syntax.WordPart, escape *regexp.Regexp) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(escape.ReplaceAllString(part.Value, "$1"))
		case *syntax.DblQuoted:
			text.WriteString(unquoteParts(part.Parts, quotedEscape))
		case *syntax.SglQuoted:
			if part.Dollar {
				text.WriteString(computed)
			} else {
				text.WriteString(part.Value)
			}
		default:
			text.WriteString(computed)
		}
	}
	return text.String()
}

// IsComputed reports whether a word that ParseRun was given has a part that only the shell can work out.
func IsComputed(word string) bool { return strings.Contains(word, computed) }

// plainWords returns the words of a script that is one command, and has no other shell syntax.
func (s script) plainWords() (words []string, ok bool) {
	if len(s.Stmts) != 1 {
		return nil, false
	}
	stmt := s.Stmts[0]
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 || len(stmt.Redirs) > 0 || stmt.Background || stmt.Negated {
		return nil, false
	}
	words = unquote(call.Args)
	return words, !slices.ContainsFunc(words, IsComputed)
}

var needsNoQuotes = regexp.MustCompile(`^[\w@+:,./-][\w@+=:,./-]*$`)

// singleQuote works in every Bourne shell and for any bytes, which syntax.Quote does not.
func singleQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// quoteForCron writes a word so that it survives both cron and the shell.
func quoteForCron(word string) string {
	if needsNoQuotes.MatchString(word) {
		return word
	}
	return singleQuote(escapeCommand.Replace(word))
}

// quoteForAnyCron also survives a cron that undoes no escapes. It puts each \%
// outside the quotes, where the shell undoes it, and keeps backslashes apart.
func quoteForAnyCron(word string) string {
	if needsNoQuotes.MatchString(word) {
		return word
	}
	quoted := strings.ReplaceAll(singleQuote(word), "%", `'\%'`)
	return backslashes.ReplaceAllStringFunc(quoted, func(run string) string { return strings.Join(strings.Split(run, ""), "''") })
}

var backslashes = regexp.MustCompile(`\\+`)

func quoteEach(words []string, quote func(string) string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}
