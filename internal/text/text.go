// Package text says what counts as clean text. Its errors read as the end of a
// sentence that begins with the field's name.
package text

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxLabel is the longest name or holder, in bytes.
const maxLabel = 200

// Name checks a lease's name.
func Name(s string) error {
	if s == "." || s == ".." {
		return errors.New(`must not be "." or ".."`)
	}
	return Label(s)
}

// Label checks a short text that names something.
func Label(s string) error {
	if strings.HasSuffix(s, " ") {
		return errors.New("must not end with a space")
	}
	return Prefix(s)
}

// Holder checks a holder's label. Unlike a name, it may have the unseen characters that join emoji and letters.
func Holder(s string) error {
	if len(s) > maxLabel {
		return Label(s)
	}
	return Label(strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Join_Control, unicode.Other_Grapheme_Extend) {
			return -1
		}
		return r
	}, s))
}

// Prefix checks the start of a label.
func Prefix(s string) error {
	switch {
	case s == "":
		return errors.New("is empty")
	case s[0] == ' ':
		return errors.New("must not begin with a space")
	}
	return check(s, maxLabel, unicode.IsPrint)
}

// Free checks a value or a note, which may also hold tabs and line breaks.
func Free(s string, maxBytes int) error {
	return check(s, maxBytes, func(r rune) bool { return !unicode.IsControl(r) || r == '\t' || r == '\n' || r == '\r' })
}

func check(s string, maxBytes int, allowed func(rune) bool) error {
	if len(s) > maxBytes {
		return fmt.Errorf("is %d bytes long, and the limit is %d", len(s), maxBytes)
	}
	for _, r := range s {
		// Decoders leave U+FFFD where they met broken text, so it is refused too.
		if r == utf8.RuneError {
			return errors.New("is not valid UTF-8")
		}
		if !allowed(r) {
			return fmt.Errorf("contains %U, which is not printable", r)
		}
	}
	return nil
}
