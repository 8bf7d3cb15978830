package crontab

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const program = "/usr/bin/leasesvc"

func wrap(t *testing.T, content string, options Options) (string, []Note, error) {
	t.Helper()
	return mustParse(t, content, options).Wrap(program)
}

const sample = `# m h dom mon dow user command
LEASESVC_URL=https://leases.example.com
SHELL=/bin/bash

# lease: backup --attempts 2 --value '50% done'
 0  3	* * *	root	cd /srv && tar cf $(date +\%F).tar . # it's nightly
# lease: mail
@daily ops mail -s 'Hi there' ops%Dear 'ops',%100\% done
# lease: none
@hourly root logrotate
@reboot root warm-up
@daily root leasesvc run old --schedule @daily -- job
`

func TestWrapChangesOnlyTheCommandsOfLeasedJobs(t *testing.T) {
	const want = `# m h dom mon dow user command
LEASESVC_URL=https://leases.example.com
SHELL=/bin/bash

# lease: backup --attempts 2 --value '50% done'
 0  3	* * *	root	/usr/bin/leasesvc run g/backup --schedule '0 3 * * *' --retry-for 5m --keep-output --attempts 2 --value '50\% done' -c 'cd /srv && tar cf $(date +\%F).tar . # it'\''s nightly'
# lease: mail
@daily ops /usr/bin/leasesvc run g/mail --schedule @daily --retry-for 5m --keep-output -c 'mail -s '\''Hi there'\'' ops'%Dear 'ops',%100\% done
# lease: none
@hourly root logrotate
@reboot root warm-up
@daily root leasesvc run old --schedule @daily -- job
`
	for _, content := range []string{sample, strings.TrimSpace(strings.ReplaceAll(sample, "\n", "\r\n")), want} {
		file := mustParse(t, content, systemFile)
		if got, warnings, err := file.Wrap(program); got != want || err != nil || len(warnings)+len(file.Warnings) > 0 {
			t.Errorf("got\n%s%v, %v, %v", got, file.Warnings, warnings, err)
		}
	}
}

func TestWrapWritesAZoneOnlyWhereRunCouldNotFindIt(t *testing.T) {
	for _, c := range []struct{ above, given, want string }{
		{"", "", ""},
		{"", "UTC", " --timezone UTC"},
		{"TZ=Asia/Tokyo", "", " --default-timezone Europe/Oslo"},
		{"CRON_TZ=Asia/Tokyo", "UTC", " --timezone UTC"},
		{"CRON_TZ=Asia/Tokyo\n# lease: --timezone Asia/Tokyo", "UTC", " --timezone Asia/Tokyo"},
	} {
		options := userFile
		options.Timezone = c.given
		wrapped, _, err := wrap(t, c.above+"\n@daily job", options)
		if got := regexp.MustCompile(` --\S*timezone \S+`).FindString(wrapped[strings.Index(wrapped, "@daily"):]); err != nil || got != c.want {
			t.Errorf("%+v gave %q, %v", c, wrapped, err)
		}
		if again, _, err := wrap(t, wrapped, userFile); again != wrapped {
			t.Errorf("%+v: a second pass gave %q, %v", c, again, err)
		}
	}
	_, _, err := wrap(t, "@daily a\nCRON_TZ=Asia/Tokyo\n@daily b", userFile)
	wantFault(t, err, 3, "--timezone")
}

func TestWrapRefusesALineThatWouldMakeCronIgnoreTheFile(t *testing.T) {
	const start = "# lease: a\n@daily a%"
	short, _, _ := wrap(t, start, userFile)
	room := 998 - len(strings.TrimSpace(short[strings.Index(short, program):]))
	if _, _, err := wrap(t, start+strings.Repeat("x", room), userFile); err != nil {
		t.Error(err)
	}
	_, _, err := wrap(t, start+strings.Repeat("x", room+1), userFile)
	wantFault(t, err, 2, "999 bytes")
}

func TestWrapWarnsOfWhatDebianReadsOtherwise(t *testing.T) {
	for content, want := range map[string]int{
		"5/10 * * * * a": 1, "0 3 * * ? a": 1, "0 0 * * sat-sun a": 1, "0 0 * * 1,5-0 a": 1, "SHELL=/usr/bin/fish\n@daily a": 1,
		"5-59/10 */2 * * 6-7 a": 0, "0 1-05 * * sun-sat a": 0,
	} {
		if _, warnings, err := wrap(t, "LEASESVC_URL=https://leases.example.com\n"+content, userFile); len(warnings) != want || err != nil {
			t.Errorf("%q gave %v, %v", content, warnings, err)
		}
	}
}

func TestWrapWarnsOnceOfJobsThatWouldNotFindTheService(t *testing.T) {
	_, warnings, _ := wrap(t, "@reboot a\n@daily b\n@daily c\nLEASESVC_URL=https://leases.example.com\n@daily d", userFile)
	if len(warnings) != 1 || warnings[0].Line != 2 || !strings.Contains(warnings[0].Text, "LEASESVC_URL") {
		t.Errorf("got %v", warnings)
	}
}

// FuzzParse checks that a fault has a line, and that a wrapped file is read back as the same jobs.
func FuzzParse(f *testing.F) {
	f.Add(sample, true, false)
	f.Add(busyBoxSample, false, true)
	f.Add("CRON_TZ=UTC\r\nA = 'b '\n# lease: --timezone UTC\n*/5 * * * mon a\\\\%b\\%c\\", false, false)
	f.Add("@daily test -x a || ( b \"$(c `d`)\" \\'e\\' >> f 2>&1 ) # \xff\t\\", false, false)
	f.Add("@daily nice -n 1 leasesvc run $x -c 'a' > /dev/null", false, false)
	f.Fuzz(func(t *testing.T, content string, system, busyBox bool) {
		options := userFile
		options.System = system && !busyBox
		wrapFile := (*File).Wrap
		if busyBox {
			wrapFile = (*File).WrapForBusyBox
		}
		file, err := Parse(content, options)
		var wrapped string
		if err == nil {
			wrapped, _, err = wrapFile(file, program)
		}
		if err != nil {
			faults, _ := errors.AsType[Faults](err)
			if len(faults) == 0 || faults[0].Line < 1 || faults[len(faults)-1].Line > 1+strings.Count(content, "\n") {
				t.Fatalf("the error names no line of the file: %v", err)
			}
			return
		}
		reread := mustParse(t, wrapped, options)
		if again, _, err := wrapFile(reread, "/elsewhere/leasesvc"); again != wrapped || len(reread.Jobs) != len(file.Jobs) {
			t.Fatalf("a second pass changed\n%q to\n%q (%v)", wrapped, again, err)
		}
		for i, was := range file.Jobs {
			is := reread.Jobs[i]
			if is.Kind != was.Kind || is.Name != was.Name || is.User != was.User || is.Timezone != was.Timezone ||
				is.Program != was.Program || is.Digest() != was.Digest() ||
				is.Command != was.Command || is.Input != was.Input || !slices.Equal(is.Variables, was.Variables) {
				t.Fatalf("wrapping changed\n%+v to\n%+v", was, is)
			}
		}
	})
}
