package cron

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// A fleetJob has its ticks as a rule of its own, so that the test does not rest on the code that it checks.
type fleetJob struct {
	schedule string
	due      func(t time.Time) bool
}

func everyMinutes(n int) fleetJob {
	return fleetJob{fmt.Sprintf("*/%d * * * *", n), func(t time.Time) bool { return t.Minute()%n == 0 }}
}

// only takes times in UTC. In 2000, Berlin's clocks changed at 01:00 UTC on 26 March and 29 October.
func only(schedule string, ticks ...string) fleetJob {
	return fleetJob{schedule, func(t time.Time) bool { return slices.Contains(ticks, t.UTC().Format("Jan 15:04")) }}
}

func TestThreeHostsRunEachOfAThousandTicksOnce(t *testing.T) {
	jobs := []fleetJob{
		only("30 2 * * *", "Mar 01:00", "Oct 00:30"), // skipped in spring, repeated in autumn
		only("*/30 2 * * *", "Oct 00:30", "Oct 01:00", "Oct 01:30"),
		only("5 3 * * *", "Mar 01:05"),
		only("55 1,2 * * sun", "Mar 00:55", "Mar 01:00", "Oct 00:55"),
		only("@hourly", "Mar 01:00", "Oct 01:00"),
	}
	for _, n := range []int{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 5} {
		jobs = append(jobs, everyMinutes(n))
	}
	content := "CRON_TZ=Europe/Berlin\n"
	for i, job := range jobs {
		content += named(fmt.Sprint(i), job.schedule+" sleep 2s")
	}
	inWorld(t, func(w *world) {
		want := map[string][]time.Time{}
		for _, night := range []struct {
			from    time.Time
			minutes int
		}{
			{time.Date(2000, 3, 26, 0, 52, 0, 0, time.UTC), 15},
			{time.Date(2000, 10, 29, 0, 29, 0, 0, time.UTC), 62},
		} {
			for minute := range night.minutes {
				tick := night.from.Add(time.Duration(minute) * time.Minute)
				for i, job := range jobs {
					if name := fmt.Sprint("g/", i); job.due(tick) {
						want[name] = append(want[name], tick)
					}
				}
			}
			w.passRoughNight(content, night.from, night.minutes)
			for i := range jobs { // or the next night would begin by catching up
				must(w.admin.Expect(w.Context(), fmt.Sprint("g/", i), leasesvc.ExpectOptions{None: true}))
			}
		}

		total, late, winners := 0, 0, map[*host]bool{}
		for name, ticks := range want {
			runs := w.runsOf(name)
			if !slices.EqualFunc(runs, ticks, func(r run, tick time.Time) bool { return r.tick.Equal(tick) }) {
				w.Errorf("%s ran %d times for its %d ticks", name, len(runs), len(ticks))
			}
			for _, r := range runs {
				total, winners[r.host] = total+1, true
				if r.at.Before(r.tick) {
					w.Errorf("%s started at %v, before its tick", name, r.at)
				}
				if r.at.Sub(r.tick) > time.Second {
					late++
				}
			}
		}
		// Only the ticks that fell in an outage, or followed the kill, may be late.
		if len(want) != 20 || total < 1000 || late == 0 || late > 4*len(jobs) || len(winners) != 8 {
			w.Errorf("%d jobs ran %d ticks on %d hosts, %d of them late", len(want), total, len(winners), late)
		}
	})
}

// passRoughNight runs three hosts, two with wrong clocks, through reloads, a kill and an outage.
func (w *world) passRoughNight(content string, from time.Time, minutes int) {
	w.until(from.Add(-30 * time.Second))
	hosts := []*host{w.start(content, 0), w.start(content, 4*time.Minute), w.start(content, -3*time.Minute)}
	for minute := range minutes {
		tick := from.Add(time.Duration(minute) * time.Minute)
		// A changed file is loaded at the second reading, which is the tick itself.
		w.until(tick.Add(-1500 * time.Millisecond))
		for _, h := range hosts {
			switch minute % 7 {
			case 2:
				h.write(strings.Repeat("\n", minute) + content)
			case 4:
				h.write(content + "a fault\n")
			}
		}
		w.down.Store(minute == 12)
		time.Sleep(time.Until(tick))
		if minute%7 == 6 {
			for _, h := range hosts {
				h.reloadNow(content)
			}
		}
		w.until(tick.Add(time.Second))
		switch minute {
		case 3:
			runs := w.runsOf("g/5")
			i := slices.Index(hosts, runs[len(runs)-1].host)
			hosts[i].kill()
			hosts[i] = w.start(content, time.Duration(hosts[i].skew.Load()))
		case 12:
			w.until(tick.Add(40 * time.Second))
			w.down.Store(false)
		}
	}
	time.Sleep(10 * time.Second)
	for _, h := range hosts {
		h.stop()
	}
}

func TestHostsInTwoZonesRunAJobOnceAndALoneOneTakesItAlong(t *testing.T) {
	inWorld(t, func(w *world) {
		content := named("job", "45 0,1 * * * job")
		first := w.start(content, 0)
		w.until(at("00:01:00"))
		second := w.startIn("Atlantic/Cape_Verde", content, 0) // an hour behind
		w.until(at("02:46:00"))
		w.wantTicks("g/job", "00:45 01:45")
		if zone := w.get("g/job").Timezone; zone != "UTC" {
			w.Errorf("the zone became %s", zone)
		}
		first.stop()
		second.stop()
		// A day on, the first host is forgotten.
		w.until(at("00:30:00").Add(48 * time.Hour))
		w.startIn("Atlantic/Cape_Verde", content, 0)
		w.until(at("02:46:00").Add(48 * time.Hour))
		w.wantTicks("g/job", "00:45 01:45 01:45 02:45")
	})
}
