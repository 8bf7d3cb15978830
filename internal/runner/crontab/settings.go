package crontab

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/leasesvc/leasesvc/internal/values"
)

// Settings are the flags of a `# lease:` comment that are for `cron run` itself, and not for `run`.
type Settings struct {
	// CatchUp is nil unless the comment gives it, since 0 turns catching up off.
	CatchUp *time.Duration
	// Late and Failures are zero unless the comment gives them.
	Late     time.Duration
	Failures int
}

var settingFlags = map[string]func(s *Settings, value string) error{
	"--catch-up": func(s *Settings, value string) error {
		span, err := values.UpToAYear(value)
		s.CatchUp = &span
		return err
	},
	"--late": func(s *Settings, value string) (err error) {
		s.Late, err = values.LongSpan(value)
		return err
	},
	"--failures": func(s *Settings, value string) (err error) {
		s.Failures, err = values.Failures(value)
		return err
	},
}

// cutSettings takes the settings out of a comment's flags. The rest are for `run`.
func (p *parser) cutSettings(words []string) (settings Settings, rest []string, err error) {
	for i := 0; i < len(words); i++ {
		flag, value, hasValue := strings.Cut(words[i], "=")
		set, isSetting := settingFlags[flag]
		if !isSetting || p.awaitsValue(rest) {
			rest = append(rest, words[i])
			continue
		}
		if !hasValue {
			if i++; i == len(words) {
				return settings, nil, fmt.Errorf("%s needs a value", flag)
			}
			value = words[i]
		}
		if err := set(&settings, value); err != nil {
			return settings, nil, fmt.Errorf("%s %w", flag, err)
		}
	}
	return settings, rest, nil
}

// awaitsValue reports whether the next word is the value of the last flag, as in `--value --late`.
func (p *parser) awaitsValue(flags []string) bool {
	if len(flags) == 0 {
		return false
	}
	_, err := p.options.ParseRun(flags)
	_, awaits := errors.AsType[*pflag.ValueRequiredError](err)
	return awaits
}
