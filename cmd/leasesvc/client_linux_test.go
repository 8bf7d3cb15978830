package main

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"unicode"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

// wantLines is want for a success whose stdout matches each pattern at the start of some line.
func (p *launched) wantLines(patterns ...string) {
	p.t.Helper()
	out := p.want(0)
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(out) {
			p.t.Errorf("%q: no line matches %q in\n%s", p.cmd.Args[1:], pattern, out)
		}
	}
}

func decodeOutput[Reply any](p *launched) (reply Reply) {
	p.t.Helper()
	p.must(json.Unmarshal([]byte(p.want(0)), &reply))
	return reply
}

func TestAScriptCanAcquireRenewAndRelease(t *testing.T) {
	r := newRig(t)
	grant := decodeOutput[leasesvc.Grant](r.cli("acquire", "job", "--holder=web-1", "--ttl=90.5", "--value=v1", "--json"))
	if grant.Epoch != 1 || grant.TTLMillis != 90500 {
		t.Errorf("got %+v", grant)
	}
	holder := r.with("LEASESVC_SECRET=" + string(grant.Secret))
	holder.cli("acquire", "job", "--holder=web-1").want(75, "web-1") // a secret left in the environment is no way in
	r.cli("renew", "job").want(64, "LEASESVC_SECRET")
	holder.cli("renew", "job", "--epoch=2").want(76, "lost")
	holder.cli("renew", "job", "--ttl=1h", "--value=v2").wantLines(`Value +v2$`, `Expires +in (1h|59m)`)
	if lease := decodeOutput[leasesvc.Grant](holder.cli("renew", "job", "--value=", "--json")); lease.Value != "" || lease.Secret != "" {
		t.Errorf("got %+v", lease)
	}
	file := r.write("secret", string(grant.Secret)+"\r\n")
	r.cli("release", "job", "--secret-file", file, "--exit-code=3", "--note=disk full").wantLines(`State +free`, `Previous +epoch 1, web-1, failed \(3\)`, `Note +disk full`)
	holder.cli("renew", "job").want(76, "over (failed)")

	for range 2 { // G4
		r.cli("acquire", "job", "--secret=0123456789abcdef", "--tick=2020-01-01T00:00:00Z").wantLines(`Epoch +2$`, `Secret +0123456789abcdef$`)
	}
	r.cli("acquire", "job", "--tick=2020-01-01T00:00:00Z").want(75, "tick")
}

func TestStatusHistoryAndLsTellTheStoryOfAJob(t *testing.T) {
	r := newRig(t).with("TZ=Asia/Tokyo")
	r.cli("status", "job", "--succeeded-within=25h").want(1, "job")
	r.run(shScript("exit 3"), "--holder=web-1", "--schedule=0 3 * * *", "--tick=2020-01-01T03:00:00+09:00").want(3)
	r.cli("status", "job", "--succeeded-within=25h").want(1, "never succeeded")
	r.run([]string{"true"}, "--holder=web-2", "--schedule=0 3 * * *").want(0)
	r.cli("status", "job", "--succeeded-within=25h").wantLines(`Schedule +0 3 \* \* \* \(Asia/Tokyo\)`, `Next tick +\S+ 03:00:00 JST \(`, `Last success `)
	r.cli("status", "job", "--succeeded-within=1ms").want(1, "last succeeded")

	r.cli("history", "job").wantLines(`EPOCH +TICK`, `2 .* web-2 .* released +0 `, `1 +2020-01-01 03:00:00 JST +1 +web-1 .* \d+m?s +failed +3 `)
	if got := decodeOutput[struct{ Terms []leasesvc.EndedTerm }](r.cli("history", "job", "--limit=1", "--json")); len(got.Terms) != 1 || got.Terms[0].Epoch != 2 {
		t.Errorf("got %+v", got)
	}
	r.cli("acquire", "team/other", "--holder=web-3").want(0)
	r.cli("ls").wantLines(`NAME +STATE`, `job +free +- +2 +- +released `, `team/other +held +web-3 +1 +in \d+s `)
	for _, filter := range []string{"--prefix=team/", "--state=held"} {
		if page := decodeOutput[leasesvc.Page](r.cli("ls", filter, "--json")); len(page.Leases) != 1 || page.Leases[0].Name != "team/other" {
			t.Errorf("%s: got %+v", filter, page)
		}
	}
	r.cli("forget", "team/other").want(75, "web-3")
	r.cli("forget", "job").wantOutput("Forgot job\n")
	r.cli("ls", "--prefix=job", "--json").wantOutput(`{"leases":[]}` + "\n")
}

func TestLsListsEveryPage(t *testing.T) {
	r := newRig(t)
	var wg sync.WaitGroup
	for worker := range 77 {
		wg.Go(func() {
			for i := range 13 {
				if _, err := r.api.Acquire(context.Background(), fmt.Sprint(worker, "-", i), leasesvc.Options{}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if got := len(decodeOutput[leasesvc.Page](r.cli("ls", "--json")).Leases); got != 1001 {
		t.Errorf("got %d leases", got)
	}
}

func TestWatchFollowsChangesThroughARestart(t *testing.T) {
	r := newRig(t)
	text, lines := r.cli("watch", "job"), r.cli("watch", "job", "--json")
	sees := func(inText, inJSON string) {
		t.Helper()
		r.until("watch prints "+inText, func() bool {
			return strings.Contains(r.read(text.stdout), inText) && strings.Contains(r.read(lines.stdout), inJSON)
		})
	}
	holder := r.with("LEASESVC_SECRET=" + r.cli("acquire", "job", "--holder=web-1", "--ttl=5m", "-q").want(0))
	sees("held     epoch 1  web-1\n", `"holder":"web-1"`)
	r.server.Restart()
	holder.cli("renew", "job", "--value=10.0.0.1").want(0)
	sees("web-1  10.0.0.1\n", `"value":"10.0.0.1"`)
	holder.cli("release", "job").want(0)
	sees("free     epoch 1  web-1  released\n", `"state":"free"`)
}

func TestAForcedRevokeMustNameItsTermWithoutATerminal(t *testing.T) {
	r := newRig(t)
	r.cli("acquire", "job", "--ttl=5m").want(0)
	r.cli("revoke", "job", "--force").want(64, "--epoch")
	r.cli("revoke", "job", "--epoch=0").want(64, "--epoch")
	r.cli("revoke", "job", "--epoch=1", "--force", "--reason=stuck").wantLines(`State +free`, `Note +stuck`)
	r.cli("revoke", "job").want(76, "free")
}

func TestHostileTextStaysTextInATerminal(t *testing.T) {
	r := newRig(t)
	obeyed := func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }
	shown := 0
	for i, text := range []string{"\x1b[2J", "\u009b2J", "\u202egnp", "a\nb", "\r", "\x7f", "<b>'\"$(x)"} {
		name := fmt.Sprint("job", i)
		var all []*launched
		for _, args := range [][]string{
			{"acquire", name, "--ttl=5m", "--secret=0123456789abcdef"}, {"renew", name, "--secret=0123456789abcdef", "--value", text},
			{"status", name}, {"status", name, "--json"}, {"release", name, "--secret=0123456789abcdef", "--note", text}, {"history", name},
			{"acquire", name + text, "--holder", text}, {"run", name + text, "-v", "--", "true"}, {text},
		} {
			all = append(all, r.cli(args...))
			all[len(all)-1].wait()
		}
		for _, p := range all {
			if out := r.read(p.stdout) + r.read(p.stderr); strings.ContainsFunc(out, obeyed) || strings.Contains(out, "a\nb") {
				t.Errorf("%q printed %q", p.cmd.Args[1:], out)
			} else if strings.Contains(r.read(p.stdout), `a\nb`) {
				shown++
			}
		}
	}
	if shown == 0 {
		t.Error("the server let none of the text through, so nothing was tested")
	}
}

func TestClientsFailOverAndTrustAPrivateAuthority(t *testing.T) {
	r := newRig(t)
	front, ca := r.tlsFront()
	nobody, err := testproc.FreeAddr()
	r.must(err)
	r.cli("ls", "--url", "http://"+nobody+", "+front.URL+"/,", "--ca-file", ca).wantLines("NAME")
	r.cli("ls", "--ca-file", r.write("junk", "junk")).want(64, "no PEM")
}

func TestLeaseNamesAreCompleted(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"nightly", "night$(reboot)", "weekly"} {
		r.cli("acquire", name).want(0)
	}
	for _, command := range []string{"status", "run"} {
		p := r.cli("__complete", command, "ni")
		if p.wait(); r.read(p.stdout) != "nightly\n:4\n" {
			t.Errorf("%s: got %q", command, r.read(p.stdout))
		}
	}
	r.cli("completion", "bash").wantLines("# bash completion")
}

func TestAMistypedCommandLineExits64(t *testing.T) {
	r := newRig(t)
	r.cli("statsu").want(64, "unknown command", "status")
	r.cli("completion", "csh").want(64, "csh")
	r.cli("status").want(64, "one lease", "leasesvc status --help")
	r.cli("status", "").want(64, "name")
	r.cli("ls", "--state=busy").want(64, "state")
	r.cli("version").wantLines(`leasesvc \S+$`)
}
