package cron

import (
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func (w *world) wantSchedules(want map[string]string) {
	w.Helper()
	for name, schedule := range want {
		lease, _ := w.admin.Get(w.Context(), name) // a retired job that never ran is unknown
		if lease.Schedule != schedule || schedule == "" && lease.Expect != nil {
			w.Errorf("%s has the schedule %q and expects %+v, want %q", name, lease.Schedule, lease.Expect, schedule)
		}
	}
}

func TestItDeclaresItsJobsAndRetiresOnlyItsOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx := w.Context()
		must(w.admin.Expect(ctx, "g/by-hand", leasesvc.ExpectOptions{Schedule: "@daily"}))
		must(w.admin.Expect(ctx, "g/sub/job", leasesvc.ExpectOptions{Schedule: "@daily", Group: "g/sub"}))
		must(w.admin.Acquire(ctx, "g/by-run", leasesvc.Options{Schedule: "@daily"}))
		others := map[string]string{"g/by-hand": "@daily", "g/sub/job": "@daily", "g/by-run": "@daily"}

		h := w.start(named("kept", "@weekly job", "dropped", "@monthly job"), 0)
		w.until(at("00:00:01"))
		w.wantSchedules(map[string]string{"g/kept": "@weekly", "g/dropped": "@monthly"})

		h.write("# nothing but a comment\n")
		w.until(at("00:11:00"))
		w.wantSchedules(map[string]string{"g/kept": "@weekly", "g/dropped": "@monthly"})

		must(w.admin.Expect(ctx, "g/kept", leasesvc.ExpectOptions{Schedule: "@weekly", Late: time.Hour, Failures: 3}))
		h.write(named("kept", "@yearly job"))
		w.until(at("00:11:05"))
		w.wantSchedules(map[string]string{"g/kept": "@yearly", "g/dropped": ""})
		w.wantSchedules(others)
		if got, want := *w.get("g/kept").Expect, (leasesvc.Expectation{LateMillis: 3600_000, Failures: 3, Group: "g"}); got != want {
			w.Errorf("the job expects %+v, want %+v", got, want)
		}
	})
}

func TestDeclarationsSettleAfterAnOutageAndARollout(t *testing.T) {
	inWorld(t, func(w *world) {
		w.down.Store(true)
		old := w.start(named("old", "@weekly job"), 0)
		w.until(at("00:01:00"))
		w.down.Store(false)
		w.until(at("00:01:30"))
		w.wantSchedules(map[string]string{"g/old": "@weekly"})

		w.start(named("new", "@weekly job"), 0)
		w.until(at("00:01:31"))
		w.wantSchedules(map[string]string{"g/old": "", "g/new": "@weekly"})
		w.until(at("00:09:00"))
		w.wantSchedules(map[string]string{"g/old": "", "g/new": "@weekly"})
		old.wantLogged("current crontab is another", 1)
	})
}

func TestACommentsSettingsHoldUntilTheyAreRemoved(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.start(named("job --late 1h --failures 3 --catch-up 5m", "@weekly job"), 0)
		w.until(at("00:00:01"))
		if l := w.get("g/job"); l.Expect.LateMillis != 3600_000 || l.Expect.Failures != 3 || l.CatchUpMillis != 300_000 || *l.Line != (leasesvc.Line{Number: 2, Program: "job"}) {
			w.Errorf("declared %+v, %+v, %+v", l, l.Expect, l.Line)
		}
		h.write(named("job", "@weekly job"))
		w.until(at("00:00:05"))
		if l := w.get("g/job"); l.Expect.LateMillis != 120_000 || l.Expect.Failures != 1 || l.CatchUpMillis != 3600_000 {
			w.Errorf("declared %+v, %+v", l, l.Expect)
		}
	})
}

func TestARetriedTickStartsOnceWithinFifteenSeconds(t *testing.T) {
	inWorld(t, func(w *world) {
		content := named("job", "1 0 * * * fail")
		hosts := []*host{w.start(content, 0), w.start(content, time.Hour)}
		w.until(at("00:08:00"))
		for _, h := range hosts { // the failed tick is no tick of the new schedule
			h.write(named("job", "2 0 * * * fail"))
		}
		w.until(at("00:09:02.1")) // just after a poll
		must(w.admin.Retry(w.Context(), "g/job", 1))
		time.Sleep(15 * time.Second)
		w.wantTicks("g/job", "00:01 00:01")
		w.until(at("00:10:30"))
		w.wantTicks("g/job", "00:01 00:01")
		if ended := w.get("g/job").Previous; ended.Outcome != "released" || ended.Attempt != 2 {
			w.Errorf("the retry ended as %+v", ended)
		}
	})
}

func TestAMissedTickCanBeRetried(t *testing.T) {
	inWorld(t, func(w *world) {
		content := named("job --catch-up 0", "1 0 * * * job")
		h := w.start(content, 0)
		w.until(at("00:00:30"))
		h.stop()
		w.until(at("00:10:00"))
		w.start(content, 0)
		w.until(at("00:11:00"))
		w.wantTicks("g/job", "")
		must(w.admin.Retry(w.Context(), "g/job", 0))
		time.Sleep(15 * time.Second)
		w.wantTicks("g/job", "00:01")
	})
}

func TestALineWithABadNameCostsNoOtherJobItsRuns(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:30"))
		h := w.start(named("job", "*/5 * * * * old"), 0)
		w.until(at("00:01:00"))
		h.write("@weekly leasesvc run 'report ' -- report\n" + named("job", "*/5 * * * * new", "added", "*/5 * * * * added"))
		w.until(at("00:11:00"))
		w.wantTicks("g/job", "00:05 00:10")
		w.wantTicks("g/added", "00:05 00:10")
		h.wantLogged("cannot report", 0)
	})
}
