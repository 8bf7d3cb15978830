package crontab

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSettingsAreKeptApartFromTheFlagsOfRun(t *testing.T) {
	for comment, want := range map[string]struct {
		Settings
		flags []string
	}{
		"x":                     {},
		"x --catch-up 0":        {Settings{CatchUp: new(time.Duration(0))}, nil},
		"--catch-up=365d":       {Settings{CatchUp: new(365 * 24 * time.Hour)}, nil},
		"x --late 1h --late 90": {Settings{Late: 90 * time.Second}, nil},
		"x --value --late":      {Settings{}, []string{"--value", "--late"}},
		"x --keep-output --failures=3 --attempts 2 --late 30m": {Settings{Late: 30 * time.Minute, Failures: 3}, []string{"--keep-output", "--attempts", "2"}},
	} {
		content := "LEASESVC_URL=https://leases.example.com\n# lease: " + comment + "\n@daily job"
		wrapped, warnings, _ := wrap(t, content, userFile)
		if warned := len(warnings) == 1 && strings.Contains(warnings[0].Text, "no effect under another cron"); warned != (want.Settings != Settings{}) {
			t.Errorf("%s: wrap warned of %v", comment, warnings)
		}
		for _, form := range []string{content, wrapped} {
			file := mustParse(t, form, userFile)
			if job := file.Jobs[0]; !reflect.DeepEqual(job.Settings, want.Settings) || !slices.Equal(job.Flags, want.flags) || len(file.Warnings) > 0 {
				t.Errorf("%s gave %+v and %v", form, job, file.Warnings)
			}
		}
	}
}

func TestABadSettingOrAHiddenFlagIsAFault(t *testing.T) {
	for flags, want := range map[string]string{
		"--catch-up 366d": "--catch-up must be 0 to 365d",
		"--catch-up -1s":  "--catch-up must be",
		"--late 0":        "--late must be 1s to 365d",
		"--late=":         "--late must be",
		"--failures 101":  "--failures must be",
		"--failures":      "--failures needs a value",
		"--line 3":        "--line cannot",
		"--triggered":     "--triggered cannot",
		"--drain-fd=3":    "--drain-fd cannot",
	} {
		_, err := Parse("# lease: x "+flags+"\n@daily job", userFile)
		wantFault(t, err, 1, want)
	}
	_, err := Parse("# lease: none --catch-up 0\n@daily job", userFile)
	wantFault(t, err, 2, "no flags")
}
