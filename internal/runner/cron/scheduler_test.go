package cron

import (
	"cmp"
	"errors"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func TestItDoesNotCatchUpOnATickFromBeforeTheJobWasDeclared(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("03:00:30"))
		// To this host it is not yet three.
		h := w.start(named("early", "0 3 * * * job"), -2*time.Minute)
		w.until(at("03:02:30"))
		h.write(named("early", "2 3 * * * job", "added", "2 3 * * * job", "coming", "3 3 * * * job"))
		w.until(at("03:05:00"))
		w.wantTicks("g/early", "")
		w.wantTicks("g/added", "")
		w.wantTicks("g/coming", "03:03")
	})
}

func TestAWrongClockDoesNotMoveATick(t *testing.T) {
	for _, skew := range []time.Duration{7 * time.Minute, -7 * time.Minute, 3 * time.Second} {
		t.Run(skew.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.until(at("00:00:58"))
				h := w.start(named("job", "* * * * * job"), skew)
				w.until(at("00:02:33"))
				h.skew.Store(int64(-skew)) // somebody sets it, wrongly again
				w.until(at("00:04:30"))
				w.wantTicks("g/job", "00:01 00:02 00:03 00:04")
				for _, r := range w.runsOf("g/job") {
					if late := r.at.Sub(r.tick); late < 0 || late > 100*time.Millisecond {
						w.Errorf("the tick of %v started %v after it", r.tick, late)
					}
				}
			})
		})
	}
}

func TestTicksFollowTheHostsClockIfAProxyDropsTheDatabases(t *testing.T) {
	inWorld(t, func(w *world) {
		w.tellsNoTime.Store(true)
		w.until(at("00:00:30"))
		h := w.start(named("job --catch-up 0", "* * * * * job"), -10*time.Second)
		w.until(at("00:02:05"))
		w.wantTicks("g/job", "00:01")
		w.until(at("00:02:11"))
		w.wantTicks("g/job", "00:01 00:02")
		h.wantLogged("Lease-Clock", 1)
		w.wantSchedules(map[string]string{"g/job": "* * * * *"})
	})
}

func TestAfterAnOutageEachDeclaredJobRunsItsLatestTick(t *testing.T) {
	content := named("minutely", "* * * * * job", "early", "1 0 * * * job", "late", "4 0 * * * job")
	for name, fromStart := range map[string]bool{"from the start": true, "later": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.until(at("00:00:05"))
				first := w.start(content, 0)
				w.until(at("00:00:10"))
				first.stop()
				w.down.Store(fromStart)
				h := w.start(content, 3*time.Minute)
				w.until(at("00:00:30"))
				w.down.Store(true)
				w.until(at("00:07:30"))
				w.down.Store(false)
				w.until(at("00:09:30"))
				w.wantTicks("g/minutely", "00:07 00:08 00:09")
				w.wantTicks("g/early", "00:01")
				w.wantTicks("g/late", "00:04")
				h.wantLogged("cannot report", 2)
				h.wantLogged("answers again", 1)
			})
		})
	}
}

func TestAJobWithNoLeaseRunsWhileTheServiceIsDownAndNeverTwice(t *testing.T) {
	inWorld(t, func(w *world) {
		w.down.Store(true)
		w.until(at("00:00:30"))
		h := w.start(named("none", "* * * * * sleep 1s", "boot", "@reboot job"), 0)
		w.until(at("00:02:30"))
		h.skew.Store(int64(-2 * time.Minute))
		h.reloadNow(named("none", "* * * * * sleep 1s", "boot", "@reboot job"))
		w.until(at("00:05:30"))
		w.wantTicks(w.runs[1].name, "00:01 00:02 00:03")
		if got := len(w.runsOf("g/boot")); got != 1 {
			w.Errorf("@reboot ran %d times", got)
		}
	})
}

func TestATickThatALongRunCoversFollowsItIfTheJobHasALease(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:30"))
		leased := named("long", "* * * * * sleep 90s")
		h := w.start(leased+named("none", "1-4 * * * * sleep 90s"), 0)
		w.until(at("00:04:40"))
		w.wantTicks("g/long", "00:01 00:02 00:04")
		w.wantTicks(w.runs[0].name, "00:01 00:03")
		h.wantLogged("has not ended", 2)
	})
}

// On waking, a host finds that its own clock and the database's have leapt, and
// the monotonic one has not. Here the first two are held back until then.
func TestASuspendedHostRunsNoBacklog(t *testing.T) {
	inWorld(t, func(w *world) {
		const suspension = 4 * time.Hour
		w.until(at("04:58:10"))
		w.databaseSkew.Store(int64(-suspension))
		h := w.start(named("minutely --catch-up 0", "* * * * * job", "nightly", "0 3 * * * job"), -suspension)
		w.until(at("05:00:42"))
		w.databaseSkew.Store(0)
		h.skew.Store(0)
		w.until(at("05:02:30"))
		w.wantTicks("g/minutely", "00:59 01:00 05:00 05:01 05:02")
		w.wantTicks("g/nightly", "")
		h.wantLogged("suspended", 1)
	})
}

func TestDrainingStartsNothingNewAndWaitsForAllButRebootJobs(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:30"))
		h := w.start(named("long", "1 0 * * * sleep 10m", "short", "* * * * * job", "boot", "@reboot sleep 24h"), 0)
		w.until(at("00:01:10"))
		h.drain()
		w.wantTicks("g/short", "00:01")
		if ended := w.get("g/long").Previous; ended.Outcome != "released" || !w.runsOf("g/boot")[0].stopped || time.Now().After(at("00:11:01")) {
			w.Errorf("at %v the job has ended as %+v", time.Now(), ended)
		}
		h.wantLogged("waiting_for=g/long", 10)
	})
}

func TestASecondSignalStopsTheJobs(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:30"))
		h := w.start(named("job", "* * * * * sleep 50s"), 0)
		w.until(at("00:01:10"))
		h.term()
		w.until(at("00:01:20"))
		h.stop()
		if runs := w.runsOf("g/job"); len(runs) != 1 || !runs[0].stopped || w.get("g/job").Previous.Outcome != "failed" {
			w.Errorf("the daemon ended before its job was stopped and released: %+v", runs)
		}
	})
}

func TestOnlyTheLatestTickIsCaughtUpInTimeAndNoneFromAPause(t *testing.T) {
	inWorld(t, func(w *world) {
		content := named("often", "*/10 * * * * job", "recent", "20 0 * * * job", "old", "5 0 * * * job", "patient --catch-up 2h", "5 0 * * * job",
			"never --catch-up 0", "14 1 * * * job", "paused", "30 0 * * * job", "paused-later", "20 0 * * * job")
		w.until(at("00:00:30"))
		h := w.start(content, 0)
		w.until(at("00:01:00"))
		h.drain()
		w.until(at("00:25:00"))
		must(w.admin.Pause(w.Context(), "g/paused", leasesvc.PauseOptions{For: 10 * time.Minute}))
		must(w.admin.Pause(w.Context(), "g/paused-later", leasesvc.PauseOptions{For: 10 * time.Minute}))
		w.until(at("01:14:02"))
		w.start(content, 0)
		w.start(content, 0)
		w.until(at("01:14:03"))
		for name, want := range map[string]string{"often": "01:10", "recent": "00:20", "old": "", "patient": "00:05", "never": "", "paused": "", "paused-later": "00:20"} {
			w.wantTicks("g/"+name, want)
		}
	})
}

func TestARunningJobRidesOutTwoMinutesAndHearsOfARevokeWithinTenSeconds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:30"))
		w.start(named("long", "1 0 * * * sleep 1h", "ending", "1 0 * * * sleep 10s"), 0)
		w.until(at("00:01:04"))
		w.down.Store(true)
		w.until(at("00:03:04"))
		w.down.Store(false)
		w.until(at("00:05:00"))
		if ended := w.get("g/ending").Previous; w.runsOf("g/long")[0].stopped || ended == nil || ended.Outcome != "released" {
			w.Fatalf("the runs are %+v, and one ended as %+v", w.runs, ended)
		}
		must(w.admin.Revoke(w.Context(), "g/long", 1, leasesvc.RevokeOptions{}))
		if w.until(at("00:05:10")); !w.runsOf("g/long")[0].stopped {
			w.Error("the revoked job runs on")
		}
	})
}

func TestAHungJobIsOverdueAndNeedsAttention(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sweep(10 * time.Second)
		w.until(at("00:00:30"))
		w.start(named("a-well", "1 0 * * * sleep 1h", "b-well", "1 0 * * * sleep 1h", "hung", "* * * * * sleep 24h"), 0)
		w.until(at("00:03:55"))
		w.wantAlerts("")
		w.until(at("00:04:15"))
		if text := w.wantAlerts("g/hung overdue"); !strings.Contains(text, "a run is in the way") {
			w.Error(text)
		}
		page := must(w.admin.List(w.Context(), leasesvc.ListOptions{Attention: true, Limit: 1}))
		if len(page.Leases) != 1 || !page.Leases[0].MissedTick.Equal(at("00:02:00")) {
			w.Errorf("these need attention: %+v", page)
		}
	})
}

func TestATriggerRunsOnceAfterTheRunUnderWayAndUsesNoTick(t *testing.T) {
	inWorld(t, func(w *world) {
		content := named("job", "1,4 0 * * * sleep 100s")
		hosts := []*host{w.start(content, 0), w.start(content, 0)}
		trigger := func(epoch int64) string {
			_, err := w.admin.Trigger(w.Context(), "g/job", epoch)
			refusal, _ := errors.AsType[*leasesvc.Error](err)
			return cmp.Or(refusal, &leasesvc.Error{}).Reason
		}
		// The repeats come while it waits, while it runs, and after it.
		for _, clock := range []string{"00:01:30", "00:01:31", "00:03:30", "00:08:00"} {
			if w.until(at(clock)); trigger(1) != "" {
				w.Error("refused at", clock)
			}
		}
		w.until(at("00:10:00"))
		w.wantTicks("g/job", "00:01 00:00 00:04")
		if history := must(w.admin.History(w.Context(), "g/job", 0)); !history[1].Triggered || history[0].Triggered {
			w.Errorf("the history is %+v", history)
		}
		must(w.admin.Pause(w.Context(), "g/job", leasesvc.PauseOptions{For: time.Second}))
		paused := trigger(3)
		hosts[0].drain()
		hosts[1].kill()
		if w.until(at("00:11:00")); paused != "paused" || trigger(3) != "no_host" {
			w.Errorf("refused as %q, and then as %q", paused, trigger(3))
		}
	})
}

func TestATickThatATriggerKeptFromRunningIsOverdue(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sweep(10 * time.Second)
		w.start(named("job --catch-up 0", "1 0 * * * sleep 30s"), 0)
		w.until(at("00:00:45"))
		must(w.admin.Trigger(w.Context(), "g/job", 0))
		w.until(at("00:04:00"))
		w.wantAlerts("g/job overdue")
	})
}

func TestATriggerThatNoHostTakesDoesNotRunHoursLater(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:01"))
		h := w.start("# lease: job\n@yearly job\n", 0)
		w.until(at("00:00:05"))
		h.kill()
		must(w.admin.Trigger(w.Context(), "g/job", 0))
		w.until(at("09:00:00"))
		w.start("# lease: job\n@yearly job\n", 0)
		w.until(at("09:01:00"))
		w.wantRan("")
	})
}
