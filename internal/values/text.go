package values

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/leasesvc/leasesvc/internal/text"
)

// The length of a term's secret.
const (
	MinSecret = 16
	maxSecret = 128
)

// madeSecret is the form of the secrets that servers and the SDK make.
var madeSecret = regexp.MustCompile(`^[A-Z2-7]{26}$`)

// Secret drops the line ending that comes with a header cut out in a shell. It
// drops quotes only from around a secret of our making, since they may be part
// of one that a caller chose.
func Secret(s string) (string, error) {
	s = strings.Trim(s, "\t\r\n")
	switch {
	case Quoted(s) && madeSecret.MatchString(Unquote(s)):
		return Unquote(s), nil
	case strings.Contains(s, " "):
		return "", errors.New("must not contain a space; in a form or a query, write + as %2B")
	case len(s) < MinSecret || len(s) > maxSecret || strings.ContainsFunc(s, func(r rune) bool { return r < '!' || r > '~' }):
		return "", fmt.Errorf("must be %d to %d visible ASCII characters", MinSecret, maxSecret)
	}
	return s, nil
}

// assignment matches a line of an environment file, but not base64's padding.
var assignment = regexp.MustCompile(`^(?:export\s+)?[A-Za-z_]\w*\s*=\s*([^=].*)$`)

// Key reads an API key, also in quotes or as a line of an environment file.
func Key(s string) string {
	s = Unquote(s)
	if !strings.Contains(s, "=") { // this spares nearly every request the search
		return s
	}
	return Unquote(assignment.ReplaceAllString(s, "$1"))
}

// Zone reads the name of a time zone, without asking whether it exists.
func Zone(s string) (string, error) {
	s = strings.Replace(Unquote(s), "GMT ", "GMT+", 1) // a form has decoded the +
	return s, text.Label(s)
}

// State reads the state of a lease.
func State(s string) (string, error) {
	switch state := strings.ToLower(Unquote(s)); state {
	case "held", "revoked", "free":
		return state, nil
	}
	return "", errors.New("must be held, revoked or free")
}
