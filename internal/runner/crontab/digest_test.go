package crontab

import (
	"strings"
	"testing"
)

const digested = "A=b\n# nightly\n# lease: x --attempts 2 --late 1h\n0 3 * * * root cd /srv && ./job a%in\n"

func TestEachDigestChangesWithWhatItStandsFor(t *testing.T) {
	const (
		nothing = iota
		version
		job
		command
	)
	was := mustParse(t, digested, systemFile)
	for _, c := range []struct {
		from, to string
		reach    int
	}{
		{"nightly", "each night", nothing},
		{"\n", "\r\n", nothing},
		{"0 3", " 0\t3", nothing},
		{"--late 1h", "--late=60m # why", nothing},
		{"%in\n", "%in\nB=c\n", nothing},
		{"A=b", "A=c", version},
		{"# nightly", "\n", version},
		{"1h", "2h", version},
		{"1h", "1h --failures 2", version},
		{"1h", "1h --catch-up 0", version},
		{": x", ": y", job},
		{"0 3", "0 4", job},
		{"--attempts 2", "--attempts 3", job},
		{"1h", "1h --timezone=Europe/Oslo", job},
		{"A=b", "CRON_TZ=Europe/Oslo", job},
		{"root", "nobody", command},
		{"job a", "job b", command},
		{"%in", "%out", command},
		{"a%in", "ai%n", command},
	} {
		is := mustParse(t, strings.ReplaceAll(digested, c.from, c.to), systemFile)
		got := [3]bool{is.Version() != was.Version(), is.Jobs[0].Digest() != was.Jobs[0].Digest(), is.Jobs[0].CommandDigest() != was.Jobs[0].CommandDigest()}
		if want := [3]bool{c.reach >= version, c.reach >= job, c.reach >= command}; got != want {
			t.Errorf("%q for %q changed %v of the version, the job and the command, want %v", c.to, c.from, got, want)
		}
	}
	if got := mustParse(t, "A=b\n# no jobs", userFile).Version(); got != "" {
		t.Errorf("a file with no jobs has the version %q", got)
	}
}

// Hosts on two releases must agree on these. Never change one to make this test pass.
func TestDigestsAreTheSameOnEveryHostAndInEveryRelease(t *testing.T) {
	elsewhere := systemFile
	elsewhere.HostZone = func() (string, error) { return "Asia/Tokyo", nil }
	for _, options := range []Options{systemFile, elsewhere} {
		file := mustParse(t, digested, options)
		if got := file.Jobs[0].CommandDigest() + " " + file.Jobs[0].Digest() + " " + file.Version(); got != "dc1696e692d8 41601c7075ed 489fe99a54cf" {
			t.Errorf("got %s", got)
		}
	}
}

func TestWrappingKeepsTheVersionAndThePrograms(t *testing.T) {
	for _, zone := range []string{"", "UTC"} {
		options := systemFile
		options.Timezone = zone
		wrapped, _, _ := wrap(t, sample, options)
		was, is := mustParse(t, sample, options), mustParse(t, wrapped, options)
		if is.Version() != was.Version() {
			t.Errorf("with the zone %q, wrapping changed the version", zone)
		}
		for i, want := range []string{"tar", "mail", "logrotate", "warm-up", "leasesvc"} {
			if was.Jobs[i].Program != want || is.Jobs[i].Program != want {
				t.Errorf("the program is %s, and wrapped %s, want %s", was.Jobs[i].Program, is.Jobs[i].Program, want)
			}
		}
	}
}
