package job

import (
	"bytes"
	"iter"
)

// longestShownSecret bounds a secret that is known only by its place in the output.
const longestShownSecret = 8 << 10

const whitespace = " \t\r\n"

// A place is a part of some text that holds a secret, whatever its value.
type place struct {
	start, end int
	// open says that more text could move its end.
	open bool
}

// secretPlaces finds the values of NAME=value, and the passwords of URLs.
func secretPlaces(text []byte) iter.Seq[place] {
	return func(yield func(place) bool) {
		for at := range occurrences(text, "=") {
			if p, ok := assignedAt(text, at); ok && !yield(p) {
				return
			}
		}
		for at := range occurrences(text, "://") {
			if p, ok := passwordAt(text, at+len("://")); ok && !yield(p) {
				return
			}
		}
	}
}

func occurrences(text []byte, of string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at, sought := 0, []byte(of); ; at++ {
			ahead := bytes.Index(text[at:], sought)
			if at += ahead; ahead < 0 || !yield(at) {
				return
			}
		}
	}
}

// assignedAt finds the value after an equals sign, if the name before it marks a secret.
func assignedAt(text []byte, equals int) (p place, ok bool) {
	name := equals
	for name > 0 && isNameByte(text[name-1]) {
		name--
	}
	if !namesASecret(string(text[name:equals])) {
		return p, false
	}
	before := byte('\n')
	if name > 0 {
		before = text[name-1]
	}
	value := text[equals+1 : min(equals+1+longestShownSecret, len(text))]
	var length int
	switch {
	case before == '\n' && !bytes.ContainsFunc(text[name:equals], isLower) && !startsQuoted(value): // as env prints it
		length = lengthUntil(value, "\r\n")
	case before == '\'' || before == '"': // as a trace quotes a whole argument
		length, p.open = quotedLength(value, before)
	default:
		length, p.open = wordLength(value, before == '?' || before == '&')
	}
	p.start, p.end = equals+1, equals+1+length
	p.open = p.open && len(value) < longestShownSecret
	return p, length > 0
}

// wordLength reads a word as a shell does, or a parameter of a URL's query.
// dash traces a value without quotes, so of a fetched secret only the first word is found there.
func wordLength(text []byte, inQuery bool) (n int, open bool) {
	if inQuery {
		return lengthUntil(text, whitespace+`&"'`), false
	}
	if !startsQuoted(text) {
		return lengthUntil(text, whitespace), false
	}
	for n < len(text) && !open {
		switch c := text[n]; {
		case c == '\'' || c == '"':
			var inside int
			inside, open = quotedLength(text[n+1:], c)
			if n += 1 + inside; !open {
				n++
			}
		case c == '\\':
			n += 2
		case bytes.IndexByte([]byte(whitespace+";"), c) >= 0:
			return n, false
		default:
			n++
		}
	}
	return min(n, len(text)), open
}

// quotedLength counts up to the closing quote. Without one, it is open, and takes only the line.
func quotedLength(text []byte, quote byte) (n int, open bool) {
	for ; n < len(text); n++ {
		switch {
		case quote == '\'' && bytes.HasPrefix(text[n:], []byte(`'\''`)):
			n += 3
		case quote == '"' && text[n] == '\\':
			n++
		case text[n] == quote:
			return n, false
		}
	}
	return lengthUntil(text, "\r\n"), true
}

// passwordAt finds the password of a URL whose user would begin there. People leave
// an @ or a slash in it unescaped, and some programs let them.
func passwordAt(text []byte, user int) (p place, ok bool) {
	url := text[user:min(user+longestShownSecret, len(text))]
	url = url[:lengthUntil(url, whitespace+`"<>`)]
	colon := lengthUntil(url, ":/[")
	if colon == len(url) || url[colon] != ':' {
		return p, false
	}
	rest := url[colon+1:]
	if afterPort := bytes.TrimLeft(rest, "0123456789"); len(afterPort) < len(rest) && bytes.HasPrefix(afterPort, []byte("/")) {
		return p, false
	}
	length := bytes.LastIndexByte(rest[:lengthUntil(rest, "/")], '@')
	if length < 0 {
		length = bytes.IndexByte(rest, '@')
	}
	p = place{start: user + colon + 1, open: user+len(url) == len(text)}
	p.end = p.start + max(length, 0)
	return p, length > 0 || p.open
}

func lengthUntil(text []byte, anyOf string) int {
	if n := bytes.IndexAny(text, anyOf); n >= 0 {
		return n
	}
	return len(text)
}

func startsQuoted(text []byte) bool {
	text = bytes.TrimPrefix(text, []byte("$"))
	return len(text) > 0 && (text[0] == '\'' || text[0] == '"')
}

func isLower(r rune) bool { return 'a' <= r && r <= 'z' }

func isNameByte(c byte) bool {
	return isLower(rune(c)) || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '-' || c == '.'
}
