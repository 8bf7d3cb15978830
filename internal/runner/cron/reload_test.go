package cron

import (
	"testing"
	"time"
)

func TestAReloadAtATickNeitherSkipsItNorStopsAJob(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:30"))
		const line = "* * * * * sleep 1s"
		h := w.start(named("job", line, "removed", "1 0 * * * sleep 10m"), 0)
		for minute, offset := range []time.Duration{time.Second, -time.Nanosecond, 0, time.Nanosecond} {
			time.Sleep(time.Until(at("00:01:00").Add(time.Duration(minute)*time.Minute + offset)))
			h.reloadNow(named("job", line))
		}
		w.until(at("00:04:30"))
		w.wantTicks("g/job", "00:01 00:02 00:03 00:04")
		if runs := w.runsOf("g/removed"); len(runs) != 1 || runs[0].stopped || w.get("g/removed").Holder == "" {
			w.Errorf("the job that left the file is not running: %+v", runs)
		}
		h.wantLogged("loaded the crontab", 5)
	})
}

func TestAReloadKeepsATickThatWaitsForTheService(t *testing.T) {
	inWorld(t, func(w *world) {
		w.down.Store(true)
		h := w.start(named("job", "1 0 * * * job"), 0)
		w.until(at("00:02:00"))
		h.reloadNow(named("job", "1 0 * * * job", "added", "1 0 * * * job"))
		w.until(at("00:03:00"))
		w.down.Store(false)
		w.until(at("00:04:00"))
		w.wantTicks("g/job", "00:01")
		w.wantTicks("g/added", "")
	})
}

func TestAFaultOrAMissingFileLeavesTheOldOneInForceLoudly(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:30"))
		h := w.start(named("old", "*/4 * * * * job"), 0)
		w.until(at("00:00:40"))
		h.write(named("new", "*/4 * * * * job") + "61 * * * * job\n")
		w.until(at("00:07:30"))
		h.wantLogged(`error="line 3: minute`, 2)
		h.content.Store(nil)
		w.until(at("00:08:30"))
		h.wantLogged("cannot read", 1)
		h.write(named("new", "*/4 * * * * job"))
		w.until(at("00:12:30"))
		w.wantTicks("g/old", "00:04 00:08")
		w.wantTicks("g/new", "00:12")
	})
}

func TestAFileThatTheHostRefusedIsLoadedOnceTheHostCanRunIt(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.start(named("old", "@yearly job"), 0)
		w.until(at("00:00:10"))
		h.lacksUser.Store(true)
		h.write(named("new", "* * * * * job"))
		w.until(at("00:02:10"))
		h.lacksUser.Store(false)
		w.until(at("00:03:30"))
		w.wantTicks("g/new", "00:03")
		h.wantLogged(`error="unknown user`, 1)
		h.wantLogged("loaded the crontab", 2)
	})
}

func TestAFileThatIsStillBeingWrittenIsNotRun(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(at("00:00:30"))
		whole := named("job", "* * * * * job")
		h := w.start(whole, 0)
		w.until(at("00:00:58.5"))
		h.write(named("half", "* * * * * job"))
		w.until(at("00:00:59.5"))
		h.write(whole)
		w.until(at("00:01:30"))
		w.wantTicks("g/job", "00:01")
		w.wantTicks("g/half", "")
	})
}
