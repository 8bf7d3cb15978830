package dashboard_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/lease/rules"
)

var columnTag = regexp.MustCompile(`<rect class="(\w+)" x="[\d.]+%" y="[\d.]+%" width="[\d.]+%" height="([\d.]+)%"`)

// columns returns the outcome and height of each column in a page's charts, newest first.
func columns(r reply) string {
	var found []string
	for _, m := range columnTag.FindAllStringSubmatch(r.body, -1) {
		found = append(found, m[1]+" "+m[2])
	}
	return strings.Join(found, ", ")
}

func sleepUntil(hour, minute int) {
	time.Sleep(time.Until(time.Date(2000, 1, 1, hour, minute, 0, 0, time.UTC)))
}

func TestAJobShowsItsRunsItsMissedTicksAndItsZone(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		sleepUntil(0, 30)
		s.expect("web/report", "0 * * * *", "Asia/Tokyo")
		sleepUntil(1, 0)
		s.runTick("web/report", "a", 80*time.Minute, 0, "")
		sleepUntil(3, 0)
		s.runTick("web/report", "b", 20*time.Minute, 3, "")
		sleepUntil(4, 30)

		page := s.visit("GET", "/ui/leases/web%2Freport", "").says(t, 200,
			"The last run failed with exit code 3 on b , 1h 10m ago", "Asia/Tokyo", "Next run in 30m Jan 1, 14:00 JST",
			"No success since the tick 1h 30m ago Jan 1, 12:00 JST", "Last run took 20m usually 1h 20m",
			"did not run missed 2000-01-01 13:00:00 JST missed 2000-01-01 11:00:00 JST An earlier run was still going. Runs",
			"Run again gives the tick of 2000-01-01 13:00:00 JST")
		if got, want := columns(page), "failed 25, succeeded 100"; got != want {
			t.Errorf("the chart of durations has %q, want %q", got, want)
		}
		list := s.visit("GET", "/ui/groups/web", "").says(t, 200, "0 * * * * Asia/Tokyo", "in 30m Jan 1, 14:00 JST")
		if got, want := columns(list), "failed 100, succeeded 55"; got != want {
			t.Errorf("the list's strip has %q, want %q", got, want)
		}

		time.Sleep(30 * 24 * time.Hour)
		s.visit("GET", "/ui/leases/web%2Freport", "").says(t, 200, "721 ticks from 2000-01-01 13:00:00 JST to 2000-01-31 13:00:00 JST")
		time.Sleep(300 * 24 * time.Hour)
		s.visit("GET", "/ui/leases/web%2Freport", "").says(t, 200, "5,000 ticks", "Earlier ticks were not looked at")
	})
}

func TestTicksFromBeforeAScheduleAppliedAreNotMissed(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		for _, run := range []struct {
			hour, minute int
			spec         string
		}{{1, 7, "7 1 * * *"}, {9, 0, "0 * * * *"}, {11, 0, "0 * * * *"}} {
			sleepUntil(run.hour, run.minute)
			s.release("job", s.acquire(rules.Acquire{Name: "job", Holder: "h", Schedule: s.cron(run.spec, "")}), 0, "")
		}
		s.expect("new", "* * * * *", "")
		time.Sleep(time.Minute / 2)
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "did not run missed 2000-01-01 10:00:00 UTC Runs").omits(t, "Run again")
		s.visit("GET", "/ui/leases/new", "").says(t, 200, "Last success never").omits(t, "did not run", "Run again")
	})
}

func TestTheFirstPageHasGroupsThenOtherJobsThenLeadersBeforeFreeLocks(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		for i := range 120 {
			s.expect(fmt.Sprintf("web/%03d", i), "@daily", "")
		}
		s.expect("nightly", "@daily", "")
		s.run("a/lock", "h", 0)
		s.acquire(rules.Acquire{Name: "top", Holder: "h"})
		page := s.visit("GET", "/ui", "").says(t, 200, "Nothing needs attention. Groups 1 web 120 jobs Jobs in no group 1")
		if _, got := listed(page.body); !slices.Equal(got, []string{"nightly", "top", "a/lock"}) {
			t.Errorf("the rows are %q", got)
		}
		last := s.visit("GET", "/ui/groups/web?page=3", "").says(t, 200, "page 3 of 3", "Previous page")
		if _, got := listed(last.body); len(got) != 20 || got[0] != "web/100" || strings.Contains(last.body, "Next page") {
			t.Errorf("the last page has %q", got)
		}
	})
}

func TestOutputIsThatOfTheTermNamedAndNeverForAReadKey(t *testing.T) {
	t.Parallel()
	s := open(t, withPast(t, time.Hour, func(s *site) {
		for _, output := range []string{"first words", "second words"} {
			s.runTick("team/job", "h", time.Minute, 1, output)
		}
		s.runTick("team/died", "h", time.Minute, 0, "all is well")
		s.acquire(rules.Acquire{Name: "team/died", Holder: "h", Tick: time.Now().Truncate(time.Minute), TTL: time.Minute})
	})).serve("")
	worker, reader, stranger := s.key("worker", keys.Campaign), s.key("reader", keys.Read), s.key("stranger", keys.Read, "other/")
	as := func(token, path string) reply {
		return s.request("GET", path, "", "Authorization", "Bearer "+token, "Accept", "text/html")
	}
	as(worker, "/ui/leases/team%2Fjob").says(t, 200, "Output of the last run", "second words").omits(t, "first words", "Run again", "Pause…")
	as(worker, "/ui/leases/team%2Fjob?output=1").says(t, 200, "Output of an earlier run", "first words", "A newer run has ended")
	as(worker, "/ui/leases/team%2Fdied").says(t, 200, "The last run fell silent", "None is kept").omits(t, "all is well")
	for _, path := range []string{"/ui/leases/team%2Fjob", "/ui/leases/team%2Fjob?output=1", "/ui/leases/team/job?output=1"} {
		as(reader, path).says(t, 200, "it takes a campaign or admin key").omits(t, "words")
	}
	as(reader, "/ui/leases/unknown").says(t, 404, "once something uses it").omits(t, "cquir")
	as(stranger, "/ui").says(t, 200, "Your key can only read").omits(t, "cquir")
}

func TestPauseResumeAndRunAgainAreSafeToSendTwice(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		twice := func(action, form string) reply {
			t.Helper()
			for range 2 {
				s.visit("POST", "/ui/leases/job/"+action, form).says(t, http.StatusSeeOther)
			}
			return s.visit("GET", "/ui/leases/job", "")
		}
		tick := time.Now()
		s.runTick("job", "h", time.Second, 1, "")

		refused := s.visit("POST", "/ui/leases/job/pause", "reason=disk+swap&for=soon").says(t, 400, "Nothing was changed")
		if !strings.Contains(refused.body, `value="disk swap"`) || !strings.Contains(refused.body, `value="soon"`) || s.get("job").Paused != nil {
			t.Errorf("a wrong duration lost the form, or paused the job:\n%s", refused.body)
		}
		twice("pause", "reason=disk+swap&for=2h").says(t, 200, "until 2000-01-01 02:00:01 UTC", "Reason: disk swap", "Resume")
		twice("resume", "")
		twice("pause", "reason=&for=").says(t, 200, "until it is resumed")
		twice("resume", "").says(t, 200, "Pause…").omits(t, "Paused")
		twice("retry", "epoch=1").says(t, 200, "The tick of 2000-01-01 00:00:00 UTC is waiting to run again").omits(t, "Run again")

		// A second click may also arrive during the run that the first one caused, or after it.
		secret := s.acquire(rules.Acquire{Name: "job", Holder: "h", Tick: tick})
		s.visit("POST", "/ui/leases/job/retry", "epoch=1").says(t, 409, "A run has already started")
		s.release("job", secret, 1, "")
		s.visit("POST", "/ui/leases/job/retry", "epoch=1").says(t, 409, "A run has already started")
		if left := s.get("job").AttemptsLeft(); left != 0 {
			t.Errorf("the clicks left %d more attempts", left)
		}
	})
}

func TestHistoryLabelsNotesAndEachReasonWithItsAuthor(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		revoke := func(r rules.Revoke) {
			r.Name = "job"
			_, err := s.service.Revoke(t.Context(), r)
			must(t, err)
		}
		secret := s.acquire(rules.Acquire{Name: "job", Holder: "h"})
		revoke(rules.Revoke{Epoch: 1, Key: "ops", Reason: "deploy"})
		s.release("job", secret, 0, "stopped at row 7")
		s.acquire(rules.Acquire{Name: "job", Holder: "h"})
		revoke(rules.Revoke{Epoch: 2, Key: "ops", Reason: "stuck"})
		revoke(rules.Revoke{Epoch: 2, Key: "on-call", Reason: "still stuck", Force: true})
		s.visit("GET", "/ui/leases/job", "").says(t, 200, "revoked by force", "revoked h",
			"Revoked by key ops , reason: stuck Forced by key on-call , reason: still stuck",
			"Note: stopped at row 7 Revoked by key ops , reason: deploy")
	})
}

func TestAFormThatGets503SaysThatTheOutcomeIsUnknown(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		s.acquire(rules.Acquire{Name: "job", Holder: "h"})
		s.store.Close()
		for action, form := range map[string]string{"revoke": "epoch=1&force=true", "pause": "", "resume": "", "retry": "epoch=1"} {
			page := s.visit("POST", "/ui/leases/job/"+action, form).says(t, 503, "The outcome is unknown")
			if !strings.Contains(page.body, "/job/"+action+`"`) {
				t.Errorf("%s cannot be sent again from its page", action)
			}
		}
	})
}

func TestATickThatExpiresOnTheLastOfManyLeasesIsTroubleAtOnce(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		for i := range 98 {
			s.acquire(rules.Acquire{Name: fmt.Sprint("lock-", i), Holder: "h"})
		}
		s.acquire(rules.Acquire{Name: "z-scheduled", Holder: "h", Schedule: s.cron("@daily", ""), TTL: 5 * time.Second})
		s.acquire(rules.Acquire{Name: "z-tick", Holder: "h", Tick: time.Now(), TTL: 5 * time.Second})
		if troubled, _ := listed(s.visit("GET", "/ui", "").body); len(troubled) > 0 {
			t.Errorf("%v need attention while they run", troubled)
		}
		time.Sleep(5 * time.Second)
		if troubled, _ := listed(s.visit("GET", "/ui", "").body); !slices.Equal(troubled, []string{"z-scheduled", "z-tick"}) {
			t.Errorf("%v need attention", troubled)
		}
		s.visit("GET", "/metrics", "").says(t, 200,
			`leasesvc_lease_trouble{lease="z-scheduled",trouble="failed"} 1`, `leasesvc_lease_trouble{lease="z-tick",trouble="failed"} 1`)
	})
}

func TestAPageShowsSlotsCheckpointsSuccessorsAndDone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.acquire(rules.Acquire{Name: "pool", Holder: "a", Slots: 3})
	s.acquire(rules.Acquire{Name: "pool", Holder: "b", Slots: 3})
	s.visit("GET", "/ui/leases/pool", "").says(t, 200, "pool 2 of 3 in use", "Slots 2 of 3 in use pool:slot-0 a held, epoch 1 pool:slot-1 b").omits(t, "free", "Epoch 0")
	s.visit("GET", "/ui/leases/pool:slot-1", "").says(t, 200, "Slot of pool")
	s.visit("GET", "/ui", "").says(t, 200, "pool 2 of 3 in use").omits(t, "pool free")
	s.release("idle:slot-0", s.acquire(rules.Acquire{Name: "idle", Holder: "a", Slots: 3}), 0, "")
	s.visit("GET", "/ui/leases/idle", "").says(t, 200, "No slot is held.")

	_, err := s.service.Renew(t.Context(), rules.Renew{Name: "sync", Secret: s.acquire(rules.Acquire{Name: "sync", Holder: "h"}), Checkpoint: new("row 7")})
	must(t, err)
	s.visit("GET", "/ui/leases/sync", "").says(t, 200, "Checkpoint row 7")

	secret := s.acquire(rules.Acquire{Name: "event", Holder: "h", Once: true})
	_, err = s.service.Release(t.Context(), rules.Release{Name: "event", Secret: secret, Checkpoint: new("<b>42</b>")})
	must(t, err)
	s.visit("GET", "/ui/leases/event", "").says(t, 200, "event done", "was to run once", "Retained 7d", "Checkpoint <b>42</b>")

	s.acquire(rules.Acquire{Name: "leader", Holder: "old"})
	s.enqueue("leader", "new")
	_, err = s.service.Revoke(t.Context(), rules.Revoke{Name: "leader", Epoch: 1, To: "new"})
	must(t, err)
	s.visit("GET", "/ui/leases/leader", "").says(t, 200, "Successor new")

	s.release("order", s.acquire(rules.Acquire{Name: "order", Holder: "h", Retain: time.Hour}), 1, "")
	s.visit("GET", "/ui", "").says(t, 200, "Nothing needs attention", "2 one-use names")
	s.visit("GET", "/ui?kind=once", "").says(t, 200, "failed, exit 1")
}
