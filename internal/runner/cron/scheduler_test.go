package cron

import (
	"testing"
	"time"
)

func TestItDoesNotCatchUpOnATickFromBeforeItStarted(t *testing.T) {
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
		h := w.start(named("job", "* * * * * job"), -10*time.Second)
		w.until(at("00:02:05"))
		w.wantTicks("g/job", "00:01")
		w.until(at("00:02:11"))
		w.wantTicks("g/job", "00:01 00:02")
		h.wantLogged("Lease-Clock", 1)
		w.wantSchedules(map[string]string{"g/job": "* * * * *"})
	})
}

func TestAJobOutlastsAnOutageForFiveMinutesOrUntilItsNextTick(t *testing.T) {
	content := named("minutely", "* * * * * job", "early", "1 0 * * * job", "late", "4 0 * * * job")
	for name, fromStart := range map[string]bool{"from the start": true, "later": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.until(at("00:00:10"))
				w.down.Store(fromStart)
				h := w.start(content, 3*time.Minute)
				w.until(at("00:00:30"))
				w.down.Store(true)
				w.until(at("00:07:30"))
				w.down.Store(false)
				w.until(at("00:09:30"))
				w.wantTicks("g/minutely", "00:07 00:08 00:09")
				w.wantTicks("g/early", "")
				w.wantTicks("g/late", "00:04")
				h.wantLogged("cannot list", 2)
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

func TestALongJobSkipsTheTicksThatItCovers(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:30"))
		leased := named("long", "* * * * * sleep 90s")
		w.start(leased, 0)
		h := w.start(leased+named("none", "1-4 * * * * sleep 90s"), 0)
		w.until(at("00:04:40"))
		w.wantTicks("g/long", "00:01 00:03")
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
		h := w.start(named("minutely", "* * * * * job", "nightly", "0 3 * * * job"), -suspension)
		w.until(at("05:00:42"))
		w.databaseSkew.Store(0)
		h.skew.Store(0)
		w.until(at("05:02:30"))
		w.wantTicks("g/minutely", "00:59 01:00 05:00 05:01 05:02")
		w.wantTicks("g/nightly", "")
		h.wantLogged("suspended", 1)
	})
}

func TestStoppingStartsNothingNewAndWaitsForRunningJobs(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:30"))
		h := w.start(named("job", "* * * * * sleep 50s"), 0)
		w.until(at("00:01:10"))
		h.stop()
		if runs := w.runsOf("g/job"); len(runs) != 1 || !runs[0].stopped || w.get("g/job").Previous == nil {
			w.Errorf("the daemon ended before its job was stopped and released: %+v", runs)
		}
		w.until(at("00:03:00"))
		w.wantTicks("g/job", "00:01")
	})
}
