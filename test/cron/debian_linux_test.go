package cron

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// probe prints all that a job can see of how it was started.
const probe = `#!/bin/sh
printf 'argument [%s]\n' "$@"
printf 'input ['; cat; echo '.]'
env | sort
echo end
`

// shapes has, for each job of testdata/shapes.crontab, a part of what it must print.
var shapes = map[string]string{
	"chain":   "ARGUMENT [ HELLO  'WORLD']",
	"test":    "PWD=HOME/sub\n",
	"assign":  "VAR=x y\n",
	"quotes":  `[its $HOME]` + "\n" + `argument [it's "$HOME 100% \% # kept"]` + "\n" + `argument ['a\b']` + "\n" + `argument [c\d]`,
	"date":    "[1970-01-01]\nargument [5%]",
	"input":   "input [first 'line'\n\n100% \"$HOME\" \\\\ done\n.]",
	"comment": "argument [comment]\ninput",
	"source":  "[two]\nargument [/bin/bash]",
}

// startDebianCron runs the real cron on the files in cron.d, two seconds before
// a minute ends. Its mounts hide this machine's crontabs, and keep its locks and
// logs away. Jobs do not inherit the faked time.
func (s *site) startDebianCron() {
	s.write("crontab", "")
	s.write("pam", "auth required pam_permit.so\naccount required pam_permit.so\nsession required pam_permit.so\n")
	s.start(nil, inContainer("sh", "-ec", `cd "$0"
		mount --bind cron.d /etc/cron.d
		mount --bind crontab /etc/crontab
		mount --bind pam /etc/pam.d/cron
		for dir in /run /var/spool/cron /dev/shm; do mount -t tmpfs none $dir; done
		exec faketime -f '@2030-01-01 02:59:58' /usr/sbin/cron -f -L 0`, s.dir)...)
}

// shapesIn returns the crontab with a home of its own, in which its jobs find the probe.
func (s *site) shapesIn(home string) string {
	s.check(os.Chmod(s.write(home+"/sub/probe", probe), 0o755))
	s.write(home+"/sub/settings", "words=(one two); export SOURCED=yes\n")
	return "HOME=" + filepath.Join(s.dir, home) + "\nLEASESVC_URL=" + s.url + "\nLEASESVC_API_KEY_FILE=" + s.keyFile + "\n" +
		string(must(os.ReadFile("testdata/shapes.crontab")))
}

// backslashWarning is due for the job "quotes", which shows what becomes of \\.
var backslashWarning = regexp.MustCompile(`^leasesvc: standard input: line 18: warning: \\\\ becomes one backslash.*\n`)

func (s *site) wrap(content string, flags ...string) string {
	wrapped, stderr, code := leasesvcCron(s, content, append([]string{"wrap", "g", "-", "--system"}, flags...)...)
	if code != 0 || backslashWarning.ReplaceAllString(stderr, "") != "" {
		s.Fatalf("wrap exited %d: %s", code, stderr)
	}
	return wrapped
}

// leaseOnly are the lines that a lease is meant to change: it adds the term, and withholds the key.
var leaseOnly = regexp.MustCompile(`(?m)^(LEASE_\w+|LEASESVC_API_KEY_FILE)=.*\n`)

// seen waits for a job, and returns what it printed with the site's own names taken out.
func (s *site) seen(home, job string) (common string, leased bool) {
	s.Helper()
	var text string
	s.until(home+"/"+job, func() (complete bool) {
		text = s.read(home + "/" + job + ".out")
		end := strings.Index(strings.ToLower(text), "\nend\n")
		text = text[:max(end, 0)]
		return end >= 0
	})
	for name, value := range map[string]string{"HOME": filepath.Join(s.dir, home), "URL": s.url} {
		text = regexp.MustCompile("(?i)"+regexp.QuoteMeta(value)).ReplaceAllString(text, name)
	}
	return leaseOnly.ReplaceAllString(text+"\n", ""), strings.Contains(strings.ToLower(text), "lease_name=g/"+job)
}

func TestEachJobSeesWhatItSeesUnwrappedUnderDebiansCron(t *testing.T) {
	t.Parallel()
	debian := newSite(t)
	debian.write("cron.d/plain", debian.shapesIn("plain"))
	wrapped := debian.wrap(debian.shapesIn("wrapped"))
	if again := debian.wrap(wrapped); again != wrapped {
		t.Errorf("a second pass gave:\n%s", again)
	}
	debian.write("cron.d/wrapped", wrapped)
	debian.startDebianCron()

	// Each way has a service of its own, since they all use the same names.
	ways := map[string]*site{"wrapped": debian, "daemon": newSite(t), "daemon-wrapped": newSite(t)}
	for _, way := range []string{"daemon", "daemon-wrapped"} {
		s := ways[way]
		near := s.nearTick(time.Second)
		content := strings.ReplaceAll(s.shapesIn(way), "* * * * *", near.schedule)
		if way == "daemon-wrapped" {
			content = s.wrap(content)
		}
		s.start(nil, inContainer(s.cronRun(near.url, s.write("jobs", content), "--system", "--timezone", "UTC")...)...)
	}

	for _, job := range slices.Sorted(maps.Keys(shapes)) {
		want, _ := debian.seen("plain", job)
		wantAll(t, want, shapes[job])
		for way, s := range ways {
			if got, leased := s.seen(way, job); got != want || !leased {
				t.Errorf("%s, as %s (leased: %v), saw\n%s\nand under plain cron\n%s", job, way, leased, got, want)
			}
			// The crontab's TZ is for its jobs, and must not become the schedule's zone.
			if ended := s.untilEnded("g/"+job, 1); ended.Outcome != "released" || must(s.admin.Get(t.Context(), "g/"+job)).Timezone != "UTC" {
				t.Errorf("%s, as %s, ended as %+v or in another zone", job, way, ended)
			}
		}
	}
}
