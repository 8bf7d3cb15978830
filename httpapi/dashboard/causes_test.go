package dashboard_test

import (
	"net/http"
	"net/url"
	"testing"
	"time"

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
		s.visit("POST", "/ui/leases/job/resume", "since=2000-01-01T10:30:00Z").says(t, http.StatusSeeOther)
		s.expect("job", "45 * * * *", "")
		sleepUntil(14, 0)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "Ticks that did not run missed 2000-01-01 13:45:00 UTC "+
			"skipped 2 ticks from 2000-01-01 12:00:00 UTC to 2000-01-01 13:00:00 UTC The job was paused: migration "+
			"skipped 2000-01-01 11:00:00 UTC The job was paused: disk swap "+
			"missed 10 ticks from 2000-01-01 01:00:00 UTC to 2000-01-01 10:00:00 UTC Earlier pauses")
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
		} {
			s.runTick("job", "h", time.Minute, 0, printed)
			s.visit("GET", "/ui/leases/job", "").says(t, 200, "UTC on h "+want+" Last run took")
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
