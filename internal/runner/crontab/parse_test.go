package crontab

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

// parseRun knows a few flags of `run`. The tests in test/cron use the real ones.
func parseRun(words []string) (RunLine, error) {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	schedule, zone := flags.String("schedule", "", ""), flags.String("timezone", "", "")
	flags.StringP("command", "c", "", "")
	flags.Bool("keep-output", false, "")
	flags.Bool("standby", false, "")
	flags.Bool("triggered", false, "")
	flags.Int("attempts", 0, "")
	for _, name := range []string{"tick", "default-timezone", "retry-for", "value", "url", "slots", "health-cmd", "line", "drain-fd", "lock"} {
		flags.String(name, "", "")
	}
	err := flags.Parse(words)
	return RunLine{Args: flags.Args(), Schedule: *schedule, Timezone: *zone, Given: flags.Changed}, err
}

var (
	userFile   = Options{Group: "g", ParseRun: parseRun, HostZone: func() (string, error) { return "Europe/Oslo", nil }}
	systemFile = Options{Group: "g", ParseRun: parseRun, HostZone: userFile.HostZone, System: true}
)

func mustParse(t *testing.T, content string, options Options) *File {
	t.Helper()
	file, err := Parse(content, options)
	if err != nil {
		t.Fatalf("%q: %v", content, err)
	}
	return file
}

func lastJob(t *testing.T, content string, options Options) *Job {
	t.Helper()
	jobs := mustParse(t, content, options).Jobs
	return jobs[len(jobs)-1]
}

// The right answers are what Debian's cron 3.0pl1-162 gave to a SHELL that printed them.
func TestPercentSignsAndBackslashesAreReadAsDebianReadsThem(t *testing.T) {
	for written, want := range map[string][2]string{
		`a\%b`:                 {`a%b`, ""},
		`a\\%b`:                {`a\`, "b\n"},
		`a\\\%b`:               {`a\%b`, ""},
		`a\\b \n \\\\ c`:       {`a\b \n \\ c`, ""},
		`a%in\%x%y\\z\\%w\n`:   {`a`, "in%x\n" + `y\\z\\` + "\n" + `w\n` + "\n"},
		`a%`:                   {`a`, ""},
		`a%%`:                  {`a`, "\n"},
		`a  `:                  {`a  `, ""},
		`a\`:                   {`a\`, ""},
		`a%b\`:                 {`a`, "b\\\n"},
		`a %b%`:                {`a `, "b\n"},
		"a\tb # not a comment": {"a\tb # not a comment", ""},
	} {
		job := lastJob(t, "\t* *\t* * *  "+written, userFile)
		if got := [2]string{job.Command, job.Input}; got != want {
			t.Errorf("%s gave %q, want %q", written, got, want)
		}
	}
}

func TestVariables(t *testing.T) {
	for line, want := range map[string]string{
		`A=b c  `: `A=b c`, ` A = b`: `A=b`, `A=" b "`: `A= b `, `A='b' `: `A=b`, `A=b"c"`: `A=b"c"`,
		`A=`: `A=`, `A=""`: `A=`, `"A B"=c`: `A B=c`, `A=b # c`: `A=b # c`, `A=$HOME ~`: `A=$HOME ~`,
		`A=a=b`: `A=a=b`, `A=b\%c%d`: `A=b\%c%d`, "A=caf\xe9": "A=caf\xe9",
	} {
		if got := lastJob(t, line+"\n@daily X=1 job", userFile).Variables; !slices.Equal(got, []string{want}) {
			t.Errorf("%s gave %q, want %q", line, got, want)
		}
	}
}

func TestVariablesAndZonesHoldForTheLinesBelowThem(t *testing.T) {
	file := mustParse(t, `@daily a
SHELL=/bin/bash
TZ=Asia/Tokyo
@daily b
CRON_TZ=America/Lima
@daily c
# lease: --timezone UTC
@daily d
CRON_TZ=
SHELL=/bin/zsh
@daily e`, userFile)
	var got []string
	for _, job := range file.Jobs {
		got = append(got, job.Shell()+" "+job.Timezone)
	}
	want := []string{"/bin/sh Europe/Oslo", "/bin/bash Europe/Oslo", "/bin/bash America/Lima", "/bin/bash UTC", "/bin/zsh Europe/Oslo"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLeaseComments(t *testing.T) {
	for above, want := range map[string]struct {
		kind  Kind
		name  string
		flags []string
	}{
		"# lease: backup --attempts 2":       {Leased, "g/backup", []string{"--attempts", "2"}},
		"#Lease:backup # why":                {Leased, "g/backup", nil},
		`  # lease: "two words" --value '%'`: {Leased, "g/two words", []string{"--value", "%"}},
		"# lease: --attempts=2":              {Leased, "g/job-", []string{"--attempts=2"}},
		"# lease: None":                      {EveryHost, "g/job-", nil},
		"# lease: old\n#0 3 * * * old":       {Leased, "g/job-", nil},
		"#\u00a0lease:\u00a0none":            {EveryHost, "g/job-", nil},
		"# leases are good":                  {Leased, "g/job-", nil},
	} {
		job := lastJob(t, above+"\n@daily job", userFile)
		if job.Kind != want.kind || !strings.HasPrefix(job.Name, want.name) || job.Unnamed != (job.Name != want.name) || !slices.Equal(job.Flags, want.flags) {
			t.Errorf("%s gave %+v, want %+v", above, job, want)
		}
	}
	if job := lastJob(t, "@reboot job", userFile); job.Kind != EveryHost || job.Schedule != nil {
		t.Errorf("@reboot gave %+v", job)
	}
}

func TestFlagsThatTheDaemonMustKnowOfAreNoted(t *testing.T) {
	if job := lastJob(t, "# lease: --url https://elsewhere --health-cmd true\n@daily job", userFile); !job.OwnService || !job.HealthCheck {
		t.Errorf("got %+v", job)
	}
}

func TestHowAFileWasSavedChangesNothing(t *testing.T) {
	const clean = "A=b\n# lease: x --attempts 2\n@daily one\n\n0 3 * * * two%input\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	want := mustParse(t, clean, userFile)
	for _, saved := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSuffix(clean, "\n"), utf16} {
		content, err := Read(strings.NewReader(saved))
		if got := mustParse(t, content, userFile); err != nil || !reflect.DeepEqual(got.Jobs, want.Jobs) || !slices.Equal(got.lines, want.lines) {
			t.Errorf("%q was read differently (%v)", saved, err)
		}
	}
}

func wantFault(t *testing.T, err error, line int, text string) {
	t.Helper()
	faults, _ := errors.AsType[Faults](err)
	if len(faults) != 1 || faults[0].Line != line || !strings.Contains(faults[0].Text, text) {
		t.Errorf("got %v, want one fault on line %d about %q", err, line, text)
	}
}

func TestAFaultNamesItsLineAndCause(t *testing.T) {
	const run = "0 3 * * * leasesvc run x --schedule '0 3 * * *' "
	for lines, want := range map[string]string{
		"61 * * * * job":                  "minute",
		"* * * * job":                     "five schedule fields",
		"* * * * job now":                 "day of week",
		"*/5 * * * * * job":               "seconds",
		"0 0 12 * * MON job":              "a field too many",
		"0 0 12 * * mon-fri job":          "a field too many",
		"0 3 * * /opt/job now":            "five schedule fields",
		"0\u00a03 * * * job now":          "U+00A0",
		"\u00a0":                          "U+00A0",
		"\ufeff# a second file":           "U+FEFF",
		"\ufeffSHELL=/bin/bash":           "U+FEFF",
		"CRON_TZ=UTC # why":               "a zone alone",
		"# lease: x --slots 2":            "--slots cannot",
		"@every 5m job":                   "@every",
		"@daily %input":                   "no command",
		"export A=b":                      "without export",
		"hello":                           "neither",
		`A="b" # why`:                     "quote",
		"CRON_TZ=Mars/Olympus":            "CRON_TZ",
		"@daily a\x00":                    "NUL",
		"@daily a\r@daily b":              "carriage return",
		"@daily tar cf $(date +%F).tar .": `write \%`,
		"@daily echo 'open":               "incomplete",
		"@daily a &&":                     "incomplete",
		"@daily a\n@daily  a ":            "line 2 is named g/a-",
		"# lease: none\n@daily a\n# lease: none\n@daily a":    "make the lines differ",
		"# lease: first\n@hourly b":                           "line 1 is named g/first",
		"# lease:":                                            "NAME",
		"# lease: $NAME":                                      "shell syntax",
		"# lease: x > y":                                      "shell syntax",
		"# lease: for the backup":                             "not a flag",
		"# lease: x --attemps 2":                              "--attemps",
		"# lease: x --schedule @daily":                        "--schedule cannot",
		"# lease: x --timezone Mars":                          "time zone",
		"# lease: none --attempts 2\n@daily b":                "no flags",
		"# lease: " + strings.Repeat("n", 199) + "\n@daily b": "limit is 200",
		"@daily " + strings.Repeat("x", maxLineBytes):         "64 KiB",

		run + "-- a && b":                                          "b is outside the lease",
		run + "-- dump | gzip >> file":                             "gzip is outside the lease",
		run + "-- dump > file":                                     "empties the file",
		run + "-- dump && . ./upload":                              ". is outside the lease",
		run + "-c 'a' ; b":                                         "b is outside the lease",
		"0 3 * * * a; " + run[10:] + "-- b":                        "a is outside the lease",
		run + "job":                                                "needs a name",
		run + "--attempts x -- job":                                "--attempts",
		run + "-- a\n" + run + "-- b":                              "line 2 is named x",
		"0 4 * * * " + run[10:] + "-- job":                         "not the line's schedule",
		"0 4 * * * leasesvc run g/y --schedule '0 3 * * *' -c job": "not the line's schedule",
	} {
		file, err := Parse("@daily leasesvc run g/first --schedule @daily -c good\n"+lines, userFile)
		wantFault(t, err, 2+strings.Count(lines, "\n"), want)
		if file != nil {
			t.Errorf("%q gave jobs as well as a fault", lines)
		}
	}
	_, err := Parse("@daily /bin/job now", systemFile)
	wantFault(t, err, 1, "user's name")
	_, err = Parse("@daily root", systemFile)
	wantFault(t, err, 1, "no command")
}

func TestAMistypedLineDoesNotPutItsSecretInAMessage(t *testing.T) {
	for _, line := range []string{
		"0 3 * * PASSWORD=hunter2 job", "CRON_TZ=UTC 0 3 * * * job hunter2", "TZ=UTC 0 3 * * * job hunter2", `A="hunter2`,
		"LEASESVC_URL=https://:hunter2@host # why", "@daily curl https://host/hunter2%20a", "job hunter2", "@daily job 'hunter2",
	} {
		file, err := Parse(line, userFile)
		said := fmt.Sprint(err)
		if err == nil {
			said = fmt.Sprint(file.Warnings)
		}
		if !strings.Contains(said, "line 1") || strings.Contains(said, "hunter2") {
			t.Errorf("%s gave %s", line, said)
		}
	}
}

func TestWarnings(t *testing.T) {
	for content, want := range map[string]string{
		"@daily root /bin/job":                                            "--system",
		"# lease: x\n\n@daily job":                                        "no effect",
		"# lease none\n@daily job":                                        "with the colon",
		"# lease=x --attempts 2\n@daily job":                              "with the colon",
		"# Lease reports go out daily\n@daily job":                        "",
		"@daily . ./env && leasesvc run x --schedule @daily -- a || true": "",
		"@daily job\n# lease: x":                                          "no effect",
		"@daily job >/dev/null 2>&1 &":                                    "remove the &",
		"@daily a & b & wait":                                             "",
		"@reboot server &":                                                "",
		"PATH=$PATH:/opt/bin":                                             "does not expand",
		"HOME=~/app":                                                      "does not expand",
		"SHELL=/bin/bash # for source":                                    "keeps a comment",
		"TZ=UTC 0 3 * * * job":                                            "no job is run",
		"A=b @daily job":                                                  "no job is run",
		"@daily job # lease: none":                                        "on the line above",
		"@daily \u00a0job":                                                "U+00A0",
		"0 0 */2 * fri job":                                               "both",
		"@daily job; fi":                                                  "may not understand",
		"@daily leasesvc run x -- job":                                    "each host may run",
		"@daily leasesvc run 'x ' --schedule @daily -- job":               "refuse its name",
		"@daily leasesvc run x --schedule @daily -- a >> log":             ">> is outside",
		"# lease: y\n@daily leasesvc run g/x --schedule @daily -c a":      "wrapped already",

		"@daily sync /srv":                               "",
		"@daily mon --check":                             "",
		"@daily sendmail ops%Hello":                      "",
		"PASSWORD=$ecret #1\nWHEN=0 3 * * *":             "",
		"SHELL=/usr/bin/python3\n@daily print('it\\'s')": "",
		"@daily ((a); b)":                                "",
		"@daily cd /srv && $HOME/bin/leasesvc run x --schedule '0 0 * * *' -- a $(date) >/dev/null 2>&1": "",
		`@daily nice leasesvc run "$N" --tick "$(date -I)" --attempts $A -- a`:                           "",
		"# lease: none\n@daily leasesvc run x -- a | logger":                                             "",
	} {
		wantWarning(t, content, want)
	}
}

func TestSystemOnAFileWithNoUserColumnIsWarnedOf(t *testing.T) {
	warnings := mustParse(t, "@daily cd /srv && job\n@daily sh job\n@daily root job\n@daily elsewhere job", systemFile).Warnings
	if len(warnings) != 2 || warnings[1].Line != 2 || !strings.Contains(warnings[1].Text, "leave out --system") {
		t.Errorf("the warnings are %v", warnings)
	}
}

func TestOnlyALineThatCallsRunIsLeftToItself(t *testing.T) {
	for command, want := range map[string]Kind{
		"/usr/local/bin/leasesvc run x --schedule @daily -- job": SelfLeased,
		"~/go/bin/leasesvc run other/x --schedule @daily -c job": SelfLeased,
		"echo leasesvc run x":   Leased,
		"leasesvc status x":     Leased,
		"job $(leasesvc run x)": Leased,
	} {
		if got := lastJob(t, "@daily "+command, userFile).Kind; got != want {
			t.Errorf("%s is of kind %d, want %d", command, got, want)
		}
	}
}

// endless is a stream of comment lines, of 4 bytes each.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = "# x\n"[(e.read+i)%4]
	}
	e.read += len(p)
	return len(p), nil
}

func TestLimits(t *testing.T) {
	var jobs strings.Builder
	for i := range MaxJobs {
		fmt.Fprintf(&jobs, "@daily job%d\n", i)
	}
	mustParse(t, jobs.String(), userFile)
	_, err := Parse(jobs.String()+"@daily one more\n@daily and another", userFile)
	wantFault(t, err, MaxJobs+1, "1,000 jobs")
	_, err = Parse(strings.Repeat("A=b\n", maxVariables+2), userFile)
	wantFault(t, err, maxVariables+1, "1,000 variables")

	content, _ := Read(&endless{})
	mustParse(t, content[:maxBytes], userFile)
	_, err = Parse(content, userFile)
	wantFault(t, err, maxBytes/4+1, "1 MiB")

	_, err = Parse(strings.Repeat("no crontab\n", 1000), userFile)
	if faults, _ := errors.AsType[Faults](err); len(faults) != maxFaults {
		t.Errorf("got %d faults, want %d", len(faults), maxFaults)
	}
}

func TestABadGroupOrZoneIsRefused(t *testing.T) {
	for _, o := range []Options{{Group: ""}, {Group: "a/"}, {Group: "-a"}, {Group: "a\n"}, {Group: "a", Timezone: "Mars"}} {
		if _, err := Parse("", o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
}
