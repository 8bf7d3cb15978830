//go:build unix

package dashboard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// shop is a server on Postgres, whose jobs run under the real binary.
type shop struct {
	*site
	t          *testing.T
	dir        string
	connection []string
	// spec has its next tick far off, so only the page can start a run.
	spec  string
	admin string
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	s := &shop{site: open(t, testdb.URL(t)).serve(""), t: t, dir: t.TempDir()}
	s.spec = fmt.Sprintf("0 %d * * *", time.Now().UTC().Add(-6*time.Hour).Hour())
	s.connection = []string{"--url", s.url, "--api-key-file", s.file("key", s.key("hosts", keys.Campaign)), "--timezone", "UTC"}
	s.admin = strings.Replace(s.url, "//", "//anyone:"+s.key("on-call", keys.Admin)+"@", 1)
	return s
}

func (s *shop) file(name, content string) string {
	path := filepath.Join(s.dir, name)
	must(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// line is a job's two lines in a crontab. Its script finds the test's files in its folder.
func (s *shop) line(name, script string) string {
	return fmt.Sprintf("# lease: %s --holder web-1\n%s sh %s --token=hunter2\n", name, s.spec, s.file(name+".sh", "cd "+s.dir+"\n"+script))
}

func (s *shop) startHost(name, crontab string) *testbin.Process {
	return testbin.Start(s.t, append([]string{"cron", "run", "shop", s.file(name+".crontab", crontab)}, s.connection...)...)
}

func (b *tab) runNow() {
	b.t.Helper()
	b.await(`$("#trigger") != null`, "true")
	b.do(chromedp.Click("#trigger summary"), chromedp.Click("#run-now"))
}

func TestAnAdminReadsWhyAJobFailedAndRunsItAgainOnACronHost(t *testing.T) {
	s := newShop(t)
	line := s.line("report", `echo "tick $LEASE_TICK"; test -e mended || { echo "disk full" >&2; exit 3; }`)
	run := append([]string{"run", "shop/report", "--schedule", s.spec, "--keep-output", "--holder", "web-1"}, s.connection...)
	testbin.Current(t).Run(t, 3, append(run, "--", "sh", filepath.Join(s.dir, "report.sh"))...)
	for i := range 500 {
		s.once(fmt.Sprint("event/", i))
	}
	s.acquire(rules.Acquire{Name: "billing/leader", Holder: "api-1"})
	s.startHost("web-1", line)

	b := newTab(t, s.admin+"/ui")
	b.do(chromedp.EmulateViewport(360, 640))
	b.await(`$("#group-shop").innerText.replace(/\s+/g, " ")`, "shop 1 job on 1 host 1 failed")
	b.expect(`$$("#live > *").map(e => e.id)`, "troubled,groups,locks,one-use")
	b.expect(`/^shop\/report failed The last run failed, exit 3 web-1 (just now|.*s ago)$/.test($("#troubled tbody").innerText.trim().replace(/\s+/g, " "))`, "true")
	b.expect(`[$("#troubled h2").innerText, $("#one-use a").innerText, $("#locks tbody a").innerText]`, "Needs attention 1,500 one-use names,billing/leader")
	b.expect(`$("#groups").getBoundingClientRect().top < innerHeight`, "true")

	b.do(chromedp.SendKeys("#q", "REPO\u00a0"+kb.Enter))
	b.await(`$$("#found-job tbody a").map(a => a.innerText)`, "shop/report")
	b.do(chromedp.Click("#found-job tbody a"))
	b.await(`$("#output pre").textContent.includes("disk full")`, "true")
	b.expect(`[$("#line dd").textContent, /hunter2|\bepoch|\bterms?\b|released/i.test($("main").innerText)]`, "shline 2,false")
	tick, err := b.eval(`$("#output pre").textContent.match(/tick \S+/)[0]`)
	must(t, err)
	s.file("mended", "")
	b.do(chromedp.Click("#run-again"))
	b.await(`[$("#term-2 .outcome").textContent, $("#output-2 pre").textContent.trim(), $("#failure")]`, "succeeded,"+tick+",")
}

func TestARunShowsItsOutputAsItComesAndWhatIsBeingReadStays(t *testing.T) {
	s := newShop(t)
	s.startHost("web-1", s.line("import", `
		wait_for() { until rm "$1" 2>/dev/null; do sleep .05; done; }
		echo x >> runs; run=$(wc -l < runs)
		seq 100; printf '\033[38:5:2m10%%\r100%%\033(B\033[m run %s began\n' $run
		wait_for more; echo "run $run goes on"
		wait_for end; echo "run $run finished"`))
	const lastLine = `$("#output pre").textContent.trim().split("\n").pop()`
	b := newTab(t, s.admin+"/ui/leases/shop%2Fimport")
	b.runNow()
	b.await(`[$(".badge").textContent, $("#holder dd").textContent, `+lastLine+`]`, "running,web-1,100% run 1 began")
	s.file("more", "")
	b.await(lastLine, "run 1 goes on")

	// The reader selects a line and scrolls up. The run ends, and the next begins.
	b.expect(`(text => (getSelection().setBaseAndExtent(text, 0, text, 1), $(".scroller").scrollTop = -300))($("#output pre").firstChild)`, "-300")
	s.file("end", "")
	b.await(`$(".badge").textContent`, "succeeded")
	_, err := s.service.Trigger(t.Context(), rules.Trigger{Name: "shop/import"})
	must(t, err)
	b.await(`$("#newer").textContent`, "A newer run has begun. Show its output")
	b.expect(`[getSelection(), $(".scroller").scrollTop, `+lastLine+`]`, "1,-300,run 1 goes on")
	b.expect(`(getSelection().empty(), $(".scroller").scrollTop = 0)`, "0")
	b.await(lastLine, "run 1 finished")

	// It stays even once the server has dropped it.
	testdb.Exec(t, s.database, "DELETE FROM leasesvc.outputs WHERE epoch = 1")
	b.await(`$("#term-1 a")`, "null")
	b.expect(lastLine, "run 1 finished")

	b.do(chromedp.Click("#to-latest"))
	b.await(`[/usually/.test($("#age").innerText), `+lastLine+`]`, "true,100% run 2 began")
	b.do(chromedp.Click(".revoke summary"), chromedp.SendKeys(".revoke [name=reason]", "wrong file"+kb.Enter))
	b.await(`/^The last run was revoked by key on-call.*wrong file$/.test($("#revoked").textContent)`, "true")

	b.do(chromedp.Click("#pause-lease summary"), chromedp.SendKeys(".pause [name=for]", "1h 30m"+kb.Enter))
	b.await(`[$("#paused") != null, $("#trigger")]`, "true,")
	if p := s.get("shop/import").Paused; p.Until.Sub(p.Since) != 90*time.Minute {
		t.Errorf("the pause is %+v", p)
	}
	b.do(chromedp.Click("#resume"))
	b.await(`[$("#paused"), $("#trigger") != null]`, ",true")
}

func TestAJobWithNoHostIsMissedUntilAHostCatchesUp(t *testing.T) {
	s := newShop(t)
	const crontab = "# lease: mail --late 1s\n* * * * * true\n"
	host := s.startHost("web-1", crontab)
	b := newTab(t, s.admin+"/ui")
	b.await(`$("#group-shop .counts .quiet").innerText`, "1 job on 1 host")
	host.Stop()
	// Real processes keep real time, and no schedule ticks more often than this one.
	time.Sleep(time.Until(s.get("shop/mail").NextTick()))

	b.await(`$("#group-shop .counts").innerText`, "1 job on 0 hosts 1 missed")
	b.expect(`$("#troubled tbody").innerText.trim().split(/\s+/, 8).join(" ")`, "shop/mail missed No success since the tick of")
	b.do(chromedp.Click("#troubled tbody a"))
	b.await(`[$("#title .badge").innerText, $("#missed").innerText]`,
		"missed,This job has missed a tick. Check that a host still runs it and can reach this server.")

	s.startHost("web-2", crontab)
	b.await(`[$("#title .badge").innerText, $("#missed")]`, "succeeded,")
}

func TestARunsLengthIsShownAgainstThatOfEarlierSuccesses(t *testing.T) {
	s := newShop(t)
	s.startHost("web-1", s.line("import", `until rm end 2>/dev/null; do sleep .05; done; test ! -e fail`))
	b := newTab(t, s.admin+"/ui/leases/shop%2Fimport")
	runFor := func(seconds int) {
		t.Helper()
		b.await(fmt.Sprintf(`$("#age dd").textContent.match(/^(\d+)s/)[1] >= %d`, seconds), "true")
	}
	end := func(outcome string) time.Duration {
		t.Helper()
		s.file("end", "")
		b.await(`$("#title .badge").innerText`, outcome)
		run := s.get("shop/import").Previous
		return run.EndedAt.Sub(run.AcquiredAt)
	}

	b.runNow()
	runFor(1)
	b.expect(`[$("#age small").innerText, $("#age progress")]`, "no recent success to go by,")
	usual := end("succeeded")
	usually := fmt.Sprint("usually ", usual.Truncate(time.Second))

	s.file("fail", "")
	b.runNow()
	runFor(int(usual/time.Second) + 1)
	b.expect(`[$("#age small").innerText, $("#age progress").max, $("#age progress").className]`, fmt.Sprintf("%s,%d,over", usually, usual.Milliseconds()))
	longer := end("failed")
	b.expect(`[...$("#length dd").childNodes].map(e => e.textContent)`, fmt.Sprintf("%v,%s", longer.Truncate(time.Second), usually))
}

func TestMarkupInAJobsHostAndOutputStaysText(t *testing.T) {
	s := newShop(t)
	const (
		output = `</pre><img src=x onerror=alert(1)>&amp;`
		parsed = `$$("main img, main marquee")`
	)
	s.startHost("web-1", fmt.Sprintf("# lease: report --holder '\"><marquee>host'\n%s echo '%s'; exit 3\n", s.spec, output))
	b := newTab(t, s.admin+"/ui/leases/shop%2Freport")
	b.runNow()
	b.await(`[$("#failure bdi").textContent, $("#output pre").textContent.trim(), `+parsed+`]`, `"><marquee>host,`+output+",")

	b.do(chromedp.Click("#group"))
	b.await(`[$("#jobs td bdi").textContent, `+parsed+`]`, `"><marquee>host,`)
	b.do(chromedp.Navigate(s.admin + "/ui"))
	b.await(`[$("#troubled").textContent.includes("<marquee>host"), `+parsed+`]`, "true,")
}

func TestAGroupShowsItsJobsItsHostsVersionsAndWhatRanTogether(t *testing.T) {
	s := newShop(t)
	const hold = `until test -e end; do sleep .05; done`
	crontab := s.line("backup", hold) + s.line("report", hold)
	s.startHost("web-1", crontab)
	b := newTab(t, s.admin+"/ui")
	b.await(`$("#group-shop .counts").innerText`, "2 jobs on 1 host")
	s.startHost("web-2", crontab+s.line("sitemap", "true"))
	b.do(chromedp.Click("#group-shop a"))
	b.await(`$$("#hosts tbody tr").map(r => r.cells[1].innerText + " " + r.cells[2].lastChild.innerText).sort()`, "running current,running not current")
	b.expect(`new Set($$("#hosts code").map(e => e.innerText)).size`, "2")

	for _, job := range []string{"backup", "report"} {
		_, err := s.service.Trigger(t.Context(), rules.Trigger{Name: "shop/" + job})
		must(t, err)
	}
	b.await(`$$("#jobs .badge").map(e => e.innerText)`, "running,running,not run yet")
	s.file("end", "")
	b.await(`$$("#jobs .badge").map(e => e.innerText)`, "succeeded,succeeded,not run yet")
	b.expect(`[$$("#day .lanes a").map(a => a.innerText), $$("#day rect.succeeded").length]`, "shop/backup,shop/report,2")
	b.expect(`$("#busiest").innerText.endsWith("2 jobs ran together: shop/backup, shop/report.")`, "true")
	b.expect(`/\bepoch|\bterms?\b|released/i.test($("main").innerText)`, "false")

	reader := strings.Replace(s.url, "//", "//anyone:"+s.key("reader", keys.Read, "shop/back")+"@", 1)
	b = newTab(t, reader+"/ui/groups/shop")
	b.expect(`[$$("#jobs tbody a").map(a => a.innerText), /report|sitemap/.test($("main").innerText), $("#hosts")]`, "shop/backup,false,")
	b.do(chromedp.Click("#jobs tbody a"))
	b.await(`[$("h1").innerText, $("#actions")]`, "shop/backup,")
}
