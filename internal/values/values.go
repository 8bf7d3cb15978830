// Package values reads single values as people and programs write them, so that
// the command line and the HTTP API read each one alike.
//
// An error continues a sentence that begins with the value's name. It never
// quotes the value, which may be a secret.
package values

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is always 24 hours, whatever the clocks do.
const Day = 24 * time.Hour

// The values that are both a field and a flag, with their limits.
var (
	UpToAYear = DurationIn(0, 365*Day, "0 to 365d")
	TTL       = DurationIn(time.Second, Day, "1s to 24h")
	Hold      = DurationIn(0, Day, "0 to 24h")
	Epoch     = IntegerIn[int64](1, maxExact)
	Sequence  = IntegerIn[int64](1, maxExact)
	Priority  = IntegerIn(-1_000_000, 1_000_000)
	Attempts  = IntegerIn(1, 100)
	Limit     = IntegerIn(1, 1000)
	Failures  = IntegerIn(1, 100)
	// LongSpan is for how long a lease is paused, or may be late.
	LongSpan = DurationIn(time.Second, 365*Day, "1s to 365d")
	// EpochOrNone also takes 0, the epoch of a lease that has had no term.
	EpochOrNone = IntegerIn[int64](0, maxExact)
)

// MaxDuration is about the longest that Go can count.
const MaxDuration = 290 * 365 * Day

// Duration reads a duration that has no limit of its own.
var Duration = DurationIn(0, MaxDuration, "0 to 290 years")

// maxExact is the largest integer that every JSON library keeps exact.
const maxExact = 1<<53 - 1

// Unquote drops the white space around a value, and one pair of quotes. Docker's
// --env-file, jq without -r and Windows' cmd all leave the quotes on.
func Unquote(s string) string {
	s = strings.TrimSpace(s)
	for _, pair := range [][2]string{{`"`, `"`}, {"'", "'"}, {"“", "”"}, {"‘", "’"}} {
		if rest, opened := strings.CutPrefix(s, pair[0]); opened {
			if inner, closed := strings.CutSuffix(rest, pair[1]); closed {
				return strings.TrimSpace(inner)
			}
		}
	}
	return s
}

// Quoted reports whether a value is still inside its quotes.
func Quoted(s string) bool { return Unquote(s) != strings.TrimSpace(s) }

// decimal refuses what ParseFloat alone would take, such as "Inf" and hex.
func decimal(s string) (float64, bool) {
	f, err := strconv.ParseFloat(s, 64)
	return f, err == nil && strings.Trim(s, "0123456789.eE+-") == ""
}

// IntegerIn returns a parser of decimal integers within the bounds. It also takes
// 7.0 and 1e3, which is how some languages write integers.
func IntegerIn[T int | int64](low, high T) func(string) (T, error) {
	complaint := fmt.Errorf("must be a whole number from %d to %d", low, high)
	return func(s string) (T, error) {
		f, ok := decimal(Unquote(s))
		if !ok || f != math.Trunc(f) || f < float64(low) || f > float64(high) {
			return 0, complaint
		}
		return T(f), nil
	}
}

var (
	exitCode      = IntegerIn(0, 255)
	negatedSignal = IntegerIn(-127, -1)
)

// ExitCode reads an exit code. Python reports a death by signal as a negative one.
func ExitCode(s string) (int, error) {
	code, err := exitCode(s)
	if err == nil {
		return code, nil
	}
	if negated, notSignal := negatedSignal(s); notSignal == nil {
		return 0, fmt.Errorf("%w; for a death by signal %d, send %d, as a shell reports it", err, -negated, 128-negated)
	}
	return 0, err
}

// DurationIn returns a parser of seconds (30, 1.5) and of units (500ms, 1d12h).
// Its error describes the bounds in the given words.
func DurationIn(low, high time.Duration, bounds string) func(string) (time.Duration, error) {
	complaint := errors.New("must be " + bounds + ", in seconds (30, 1.5) or with units (500ms, 30s, 1h30m, 7d)")
	return func(s string) (time.Duration, error) {
		seconds, ok := secondsOf(betweenUnits.ReplaceAllString(Unquote(s), "$1$2"))
		if !ok || seconds < low.Seconds() || seconds > high.Seconds() {
			return 0, complaint
		}
		// Up to the millisecond, so that no promise is shorter than was asked for.
		d := time.Duration(math.Round(seconds*1e6)) * time.Microsecond
		return (d + time.Millisecond - 1).Truncate(time.Millisecond), nil
	}
}

var (
	withDays = regexp.MustCompile(`^([\d.]+)d(\d.*)?$`)
	// betweenUnits matches the space in "1h 30m", as the dashboard writes it.
	betweenUnits = regexp.MustCompile(`([a-z])\pZ+(\d)`)
)

func secondsOf(s string) (float64, bool) {
	if seconds, ok := decimal(s); ok {
		return seconds, true
	}
	if d, err := time.ParseDuration(s); err == nil {
		return d.Seconds(), true
	}
	parts := withDays.FindStringSubmatch(s)
	if parts == nil {
		return 0, false
	}
	days, ok := decimal(parts[1])
	rest, err := time.ParseDuration("0h" + parts[2]) // the prefix makes "1d0" need its unit too
	return days*Day.Seconds() + rest.Seconds(), ok && err == nil
}

// Bool reads true, false, 1 or 0.
func Bool(s string) (bool, error) {
	switch strings.ToLower(Unquote(s)) {
	case "true", "1":
		return true, nil
	case "false", "0":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

// A space before the offset is either for the eye, or a + that a form has decoded.
var spacedOffset = strings.NewReplacer(" UTC", "Z", "  ", "+", " +", "+", " -", "-", " ", "+")

// Tick reads an RFC 3339 time, also as date(1), Postgres and Python print one.
func Tick(s string) (time.Time, error) {
	s = strings.ToUpper(Unquote(s))
	if len(s) > 10 && s[10] == ' ' {
		s = s[:10] + "T" + s[11:]
	}
	s = spacedOffset.Replace(s)
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, offset := range []string{"Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse("2006-01-02T"+clock+offset, s); err == nil && t.Unix() > 0 {
				return t.UTC().Truncate(time.Millisecond), nil
			}
		}
	}
	return time.Time{}, errors.New("must be an RFC 3339 time with its zone, after 1970, such as 2026-12-25T03:00:00Z")
}
