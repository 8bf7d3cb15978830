package httpapi

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/leasesvc/leasesvc/internal/text"
	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// The parsers of the fields that package values lacks. An error continues a sentence
// that begins with the field's name, and never quotes the value, which may be a secret.

const maxWait = time.Minute

var (
	parseWait   = values.DurationIn(0, maxWait, "0 to 60s")
	parseSlots  = values.IntegerIn(1, rules.MaxSlots)
	parseRetain = values.DurationIn(rules.MinRetain, 365*values.Day, "5s to 365d")
	parseValue  = freeText(4 << 10)
	parseNote   = freeText(1 << 10)
	parseCron   = freeText(512)
	parseLabel  = checked(text.Label)
	parseHolder = checked(text.Holder)
	parseName   = checked(text.Name)
	parsePrefix = checked(text.Prefix)
)

func checked(check func(string) error) func(string) (string, error) {
	return func(s string) (string, error) { return s, check(s) }
}

func freeText(maxBytes int) func(string) (string, error) {
	return checked(func(s string) error { return text.Free(s, maxBytes) })
}

func parseState(s string) (rules.State, error) {
	state, err := values.State(s)
	return rules.State(state), err
}

// parseResult takes any character, since a result is shown nowhere.
func parseResult(s string) (string, error) {
	switch {
	case len(s) > rules.MaxResult:
		return "", fmt.Errorf("is %d bytes long, and the limit is %d", len(s), rules.MaxResult)
	case !utf8.ValidString(s):
		return "", errors.New("is not valid UTF-8")
	}
	return s, nil
}
