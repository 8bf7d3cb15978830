package dashboard_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesvc/leasesvc/httpapi"
	"github.com/leasesvc/leasesvc/lease/rules"
)

func TestARunningJobShowsItsLengthAndTheTickThatItBlocks(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		s.expect("web/import", "@hourly", "")
		sleepUntil(1, 0)
		s.runTick("web/import", "a", 4*time.Minute, 0, "import finished")
		sleepUntil(2, 0)
		s.acquire(rules.Acquire{Name: "web/import", Holder: "b", Tick: time.Now(), TTL: 24 * time.Hour})
		sleepUntil(2, 30)
		s.visit("GET", "/ui/leases/web/import", "").says(t, 200, "Running for 30m usually 4m", "Nothing has arrived yet").omits(t, "import finished", "left", "in the way")
		sleepUntil(3, 10)
		s.visit("GET", "/ui/leases/web/import", "").says(t, 200, "blocking running", "in the way of the tick of 2000-01-01 03:00:00 UTC")
		s.visit("GET", "/ui", "").says(t, 200, "Running for 1h 10m, and in the way of a tick b 10m ago")
		s.visit("GET", "/ui/groups/web", "").says(t, 200, "for 1h 10m, usually 4m", "No two jobs ran together")
	})
}

func TestARevokeIsNotBlamedOnTheHosts(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		s.expect("job", "@hourly", "")
		sleepUntil(1, 0)
		s.acquire(rules.Acquire{Name: "job", Holder: "h", Tick: time.Now()})
		s.visit("POST", "/ui/leases/job/revoke", "epoch=1&force=true&reason=wrong+file").says(t, http.StatusSeeOther)
		sleepUntil(1, 30)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "The last run was revoked", "Reason: wrong file").omits(t, "Check that a host", "missed a tick")
		s.visit("GET", "/ui", "").says(t, 200, "job revoked The last run was revoked h 30m ago")
		sleepUntil(2, 30)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "missed a tick. Check that a host")
	})
}

func TestATickThatAHungRunBlockedIsNotBlamedOnTheHosts(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		s.expect("job", "@hourly", "")
		sleepUntil(1, 0)
		s.acquire(rules.Acquire{Name: "job", Holder: "h", Tick: time.Now(), TTL: 24 * time.Hour})
		sleepUntil(2, 30)
		s.visit("POST", "/ui/leases/job/revoke", "epoch=1&force=true").says(t, http.StatusSeeOther)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "missed a tick. The last run was in its way").omits(t, "Check that a host")
		sleepUntil(3, 30)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "missed a tick. Check that a host")
	})
}

func TestPausesAndEditsRewriteNoPast(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		sleepUntil(0, 30)
		s.expect("job", "@hourly", "")
		sleepUntil(10, 30)
		s.pause("job", "disk swap", 2*time.Hour)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "Next run in 2h 30m Jan 1, 13:00 UTC")
		s.visit("POST", "/ui/leases/job/pause", "reason=mine").says(t, 409, "That pause stands", "until 2000-01-01 12:30:00 UTC", "Reason: disk swap")
		sleepUntil(11, 30)
		s.pause("job", "migration", 0)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "Next run after the pause", "Reason: disk swap It was to last until Jan 1, 12:30 UTC")
		sleepUntil(13, 30)
		s.visit("POST", "/ui/leases/job/resume", "since=2000-01-01T09:00:00Z").says(t, 409, "another has begun")
		s.visit("POST", "/ui/leases/job/resume", s.resumeForm("job")).says(t, http.StatusSeeOther)
		s.expect("job", "45 * * * *", "")
		sleepUntil(14, 0)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "Ticks that did not run missed 2000-01-01 13:45:00 UTC "+
			"skipped 2 ticks from 2000-01-01 12:00:00 UTC to 2000-01-01 13:00:00 UTC The job was paused: migration "+
			"skipped 2000-01-01 11:00:00 UTC The job was paused: disk swap "+
			"missed 10 ticks from 2000-01-01 01:00:00 UTC to 2000-01-01 10:00:00 UTC Earlier pauses")
	})
}

// resumeForm is what the Resume button would send from the page as it is now.
func (s *site) resumeForm(name string) string {
	field := regexp.MustCompile(`name="since" value="(.*?)"`).FindStringSubmatch(s.visit("GET", "/ui/leases/"+name, "").body)
	if field == nil {
		s.t.Fatal("the page has no Resume")
	}
	return "since=" + url.QueryEscape(field[1])
}

func TestAStaleResumeLeavesThePauseThatReplacedItsOwn(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		s.pause("job", "disk swap", 0)
		for _, reason := range []string{"migration", "audit"} {
			stale := s.resumeForm("job")
			time.Sleep(time.Minute)
			s.pause("job", reason, 0)
			s.visit("POST", "/ui/leases/job/resume", stale).says(t, 409, "The new one stands", "Reason: "+reason)
		}
		s.visit("POST", "/ui/leases/job/resume", s.resumeForm("job")).says(t, http.StatusSeeOther)
	})
}

func TestTicksThatAPauseSkippedAfterAFailureAreNotMissed(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		onlyFailed := func() {
			t.Helper()
			s.visit("GET", "/ui/leases/shop/job", "").says(t, 200, "The last run failed").omits(t, "missed a tick")
			s.visit("GET", "/ui", "").says(t, 200, "The last run failed, exit 1").omits(t, "missed")
		}
		s.expect("shop/job", "@hourly", "")
		sleepUntil(1, 0)
		s.runTick("shop/job", "h", time.Minute, 1, "")
		sleepUntil(1, 30)
		s.pause("shop/job", "mending it", 2*time.Hour)
		sleepUntil(2, 30)
		onlyFailed()
		sleepUntil(3, 45)
		onlyFailed()
		sleepUntil(4, 30)
		s.pause("shop/job", "", 0)
		sleepUntil(5, 30)
		s.visit("GET", "/ui/leases/shop/job", "").says(t, 200, "missed a tick. That was before it was paused")
	})
}

func TestAGroupWhoseHostsHaveAllFallenSilentIsNotCalledWell(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		sleepUntil(0, 10)
		s.report("shop", "web-1", "v1", "backup")
		s.visit("GET", "/ui", "").says(t, 200, "Nothing needs attention")
		time.Sleep(5 * time.Minute)
		s.visit("GET", "/ui", "").says(t, 200, "No host is running the crontab of shop").omits(t, "Nothing needs attention")
		s.report("shop", "web-2", "v1", "backup")
		s.visit("GET", "/ui", "").says(t, 200, "Nothing needs attention").omits(t, "No host")

		// The hosts now run the jobs from their own cron.
		sleepUntil(1, 0)
		s.runTick("shop/backup", "h", time.Minute, 0, "")
		s.visit("GET", "/ui", "").says(t, 200, "Nothing needs attention")
		s.visit("GET", "/ui/groups/shop", "").says(t, 200, "web-2 silent").omits(t, "No host")
	})
}

func TestTheLastOfManyGroupsIsListedAndItsLossOfHostsIsTold(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		for i := range 999 {
			s.expect(fmt.Sprint("group-", i, "/job"), "@yearly", "")
		}
		s.report("shop", "web-1", "v1", "backup")
		time.Sleep(5 * time.Minute)
		s.visit("GET", "/ui", "").says(t, 200, "Groups 1,000", "shop 1 job", "No host is running the crontab of shop").omits(t, "These are the first")
	})
}

func TestAnEarlierPauseKeepsItsWholeReason(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		reason := strings.Repeat("The disk is being swapped. ", 30) + "Do not resume."
		s.pause("job", reason, 0)
		s.pause("job", "migration", 0)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "Reason: "+reason)
	})
}

func TestAPageSaysWhatDropsAnExtraRun(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		const warning = "The extra run that is waiting will be dropped"
		s.report("shop", "web-1", "v1", "job")
		s.visit("GET", "/ui/leases/shop/job", "").says(t, 200, "Its ticks will be skipped").omits(t, warning)
		s.visit("POST", "/ui/leases/shop%2Fjob/trigger", "epoch=0").says(t, http.StatusSeeOther)
		time.Sleep(5 * time.Minute)
		s.visit("GET", "/ui/leases/shop/job", "").says(t, 200, warning, "An extra run is dropped if it finds no host within ten minutes")
	})
}

func TestTheListOfTicksSaysWhenEarlierOnesAreForgotten(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		const forgotten = "Earlier ticks were not looked at"
		for hour := range rules.PastKept + 2 {
			sleepUntil(hour, 50)
			s.expect("edited", fmt.Sprint(hour, " * * * *"), "")
			s.expect("paused", "@hourly", "")
			s.pause("paused", "", 20*time.Minute)
			if hour == 2 {
				s.visit("GET", "/ui/leases/edited", "").says(t, 200, "Ticks that did not run").omits(t, forgotten)
				s.visit("GET", "/ui/leases/paused", "").says(t, 200, "Ticks that did not run").omits(t, forgotten)
			}
		}
		s.visit("GET", "/ui/leases/edited", "").says(t, 200, forgotten)
		s.visit("GET", "/ui/leases/paused", "").says(t, 200, forgotten)
	})
}

func TestAPauseThatIsNoLongerRememberedIsNotShownAsAnOutage(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		s.expect("job", "@hourly", "")
		for hour := range rules.PastKept + 2 {
			sleepUntil(hour, 50)
			s.pause("job", "", 20*time.Minute)
		}
		time.Sleep(30 * time.Minute)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "skipped 2000-01-01 03:00:00 UTC").omits(t, "missed 2000", "missed 2 ticks")
	})
}

func TestRunAgainDoesWhatItSaysOrSaysWhyNot(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		page := func() reply { return s.visit("GET", "/ui/leases/shop/job", "") }
		runAgain := func(form string) reply { return s.visit("POST", "/ui/leases/shop%2Fjob/retry", form) }
		s.report("shop", "web-1", "v1", "job")
		sleepUntil(1, 0)
		s.runTick("shop/job", "h", time.Minute, 1, "")
		sleepUntil(2, 30)
		runAgain("epoch=1&tick=2000-01-01T01:00:00Z").says(t, 409, "A later tick has come")
		page().omits(t, "waiting to run again")

		runAgain("epoch=1&tick=2000-01-01T02:00:00Z").says(t, http.StatusSeeOther)
		page().says(t, 200, "No live host has this job, so it waits", "If the tick of Jan 1, 03:00 UTC comes first").omits(t, "15 s", "Run now…")
		s.report("shop", "web-1", "v1", "job")
		page().says(t, 200, "within 15 s")
		sleepUntil(3, 0)
		s.runTick("shop/job", "h", time.Minute, 1, "")
		page().says(t, 200, "The tick of 2000-01-01 02:00:00 UTC did not run again")

		runAgain("epoch=2").says(t, http.StatusSeeOther)
		s.report("shop", "web-1", "v2", "other", "job2")
		s.report("shop", "web-1", "v2", "other", "job2")
		page().says(t, 200, "This job is retired", "So no host will run the tick of 2000-01-01 03:00:00 UTC again").omits(t, "Run again", "15 s")
	})
}

func TestOutputReadsAsOnATerminal(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		for printed, want := range map[string]string{
			"a\x1b(B\x1b[mb": "ab", "\x1b[38:2::255:0:0mred\x1b[4:3m": "red", "\x1b]8;;https://a.example\x1b\\link\x1b]8;;\x1b\\": "link",
			"\x1b]0;title\atext": "text", "10%\r50%\r100%\r\ndone": "100% done", "a long line\r\x1b[Kok": "ok", "one\ntwo\n\x1b[2A\x1b[2K1\n": "1 two", "|\b/\b.": ".",
			"\x1b[2 q\x1b[?25l\x1b[!pa\x1bc\x0f": "a", "\x1b]0;cut short\nthe error": "the error", "a\x1b[9223372036854775807Cb": "ab",
			strings.Repeat("x", 159) + " y": strings.Repeat("x", 159) + " y",
		} {
			s.runTick("job", "h", time.Minute, 0, printed)
			s.visit("GET", "/ui/leases/job", "").says(t, 200, "UTC on h "+want+" Last run took")
		}
	})
}

func TestOutputTakesLittleMemoryHoweverItMovesTheCursor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // not in parallel, since it counts the whole process's memory
		s := open(t, newDatabase(t))
		s.url, s.client = "http://localhost", direct{httpapi.New(httpapi.Config{Service: s.service})}
		for _, printed := range []string{
			strings.Repeat("\n", 16000),
			strings.Repeat("\n", 300) + "\x1b7" + strings.Repeat("x\x1b8", 300),
			"\n\x1b[9223372036854775807B",
		} {
			s.runTick("job", "h", time.Minute, 0, printed+"\nlast words")
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			s.visit("GET", "/ui/leases/job", "").says(t, 200, "last words")
			runtime.ReadMemStats(&after)
			if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 15 {
				t.Errorf("%d bytes of output took %d MiB to show", len(printed), used)
			}
		}
	})
}

func TestAnAlertsLinkToAGroupsRowOpensTheGroup(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		s.report("team/shop", "web-1", "v1", "backup")
		_, _, err := s.service.Report(t.Context(), rules.Host{Name: "web-2", Instance: "b", State: rules.HostRunning, Fault: "line 3 is wrong"}, rules.Crontab{Group: "team/shop"})
		must(t, err)
		s.visit("GET", "/ui", "").says(t, 200, "team/shop/ crontab web-2: line 3 is wrong")
		for _, path := range []string{"/ui/leases/team%2Fshop%2F", "/ui/groups/team%2Fshop", "/ui/groups/team/shop/?page=7"} {
			s.visit("GET", path, "").says(t, 200, "1 job on 2 hosts", "This group's crontab needs attention", "web-1 running v1 current")
		}
		time.Sleep(time.Minute)
		s.visit("GET", "/ui/groups/team/shop", "").says(t, 200, "No host is running this crontab", "web-1 silent")
		s.visit("GET", "/ui/groups/team", "").says(t, 404, "No group has this name")
	})
}

func TestAHolderMayHaveJoinedEmojiAndANameMayNot(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		const coder = "👩\u200d💻"
		s.request("POST", "/leases/job/acquire", "holder="+url.QueryEscape(coder)).says(t, 200)
		s.visit("GET", "/ui", "").says(t, 200, coder)
		s.request("POST", "/leases/other/acquire", "holder=%E2%80%8D").says(t, 400)
		s.request("POST", "/leases/"+url.PathEscape(coder)+"/acquire", "").says(t, 400, "U+200D")
	})
}
