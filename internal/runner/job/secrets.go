package job

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"
)

// maxLearned bounds what the output can teach, since a log may show a new token on each line.
const maxLearned = 1000

// secrets are the values that kept output must not show.
type secrets struct {
	values map[string]bool
	// limit is how many values there may be.
	limit int
}

// newSecrets finds those of an environment and a command line.
func newSecrets(environment, args []string) *secrets {
	s := &secrets{values: map[string]bool{}}
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		if namesASecret(name) {
			s.add(value)
		}
		s.addPlaces([]byte(value))
	}
	for _, arg := range args {
		if name, value, _ := strings.Cut(arg, "="); !strings.ContainsAny(name, whitespace) && namesASecret(name) {
			s.add(value) // as after env, where the whole argument is one assignment
		}
		s.addPlaces([]byte(" " + arg)) // a shell line, which is not as env prints it
	}
	s.limit = len(s.values) + maxLearned
	return s
}

// learnFrom takes note of the secrets that some whole lines of output show.
func (s *secrets) learnFrom(lines []byte) {
	for p := range secretPlaces(lines) {
		if len(s.values) >= s.limit {
			return
		}
		s.addPlace(lines, p)
	}
}

func (s *secrets) addPlaces(text []byte) {
	for p := range secretPlaces(text) {
		s.addPlace(text, p)
	}
}

// addPlace adds each value that the text of a place may stand for.
func (s *secrets) addPlace(text []byte, p place) {
	value := string(text[p.start:p.end])
	if startsQuoted(text[p.start:p.end]) {
		value = strings.TrimPrefix(value, "$")
		value = strings.TrimSuffix(value[1:], value[:1])
	} else if command := strings.IndexAny(value, ";&|)"); command >= 0 {
		s.add(value[:command])
	}
	if strings.HasPrefix(value, "$(") || strings.HasPrefix(value, "${") { // the shell has yet to work it out
		return
	}
	s.add(strings.ReplaceAll(value, `'\''`, "'"))
	if decoded, err := url.PathUnescape(value); err == nil {
		s.add(decoded)
	}
}

// add takes a value and each of its lines, also as a trace, JSON or a URL would spell them.
func (s *secrets) add(value string) {
	for _, part := range append(strings.Split(value, "\n"), value) {
		if part = strings.TrimSpace(part); isPlain(part) {
			continue
		}
		quoted := strconv.Quote(part)
		for _, spelling := range []string{part, strings.ReplaceAll(part, "'", `'\''`), quoted[1 : len(quoted)-1], url.QueryEscape(part)} {
			s.values[spelling] = true
		}
	}
}

// longest is how far before some text a secret that reaches into it may be announced.
func (s *secrets) longest() int {
	longest := 2 * longestShownSecret // a value, and as much again for its name or its URL
	for value := range s.values {
		longest = max(longest, len(value))
	}
	return longest
}

// find tells for each byte of the text whether it is part of a secret.
func (s *secrets) find(text []byte) (hidden []bool) {
	hidden = make([]bool, len(text))
	hide := func(start, end int) {
		for i := start; i < end; i++ {
			hidden[i] = true
		}
	}
	for p := range secretPlaces(text) {
		hide(p.start, p.end)
	}
	for value := range s.values {
		hiddenTo := 0
		for at := range occurrences(text, value) {
			hide(max(at, hiddenTo), at+len(value))
			hiddenTo = at + len(value)
		}
	}
	return hidden
}

// settled is the length of the text without any end that more could make a secret of.
func (s *secrets) settled(text []byte) int {
	length := len(text)
	for p := range secretPlaces(text) {
		if p.open {
			length = min(length, p.start)
		}
	}
	for value := range s.values {
		whole := []byte(value)
		for at := max(len(text)-len(value)+1, 0); at < length; at++ {
			if bytes.HasPrefix(whole, text[at:]) {
				length = at
			}
		}
	}
	return length
}
