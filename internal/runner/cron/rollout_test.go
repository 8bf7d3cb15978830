package cron

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// wantRan takes all runs in order, each as its name's start, its tick and the minute of its own start.
func (w *world) wantRan(want string) {
	w.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	var got []string
	for _, r := range w.runs {
		name, _, _ := strings.Cut(strings.TrimPrefix(r.name, "g/"), "-")
		got = append(got, fmt.Sprintf("%s:%d@%d", name, r.tick.Minute(), r.at.Minute()))
	}
	if got := strings.Join(got, " "); got != want {
		w.Errorf("the runs are %q, want %q", got, want)
	}
}

func (w *world) jobs() []leasesvc.Lease {
	page := must(w.admin.List(w.Context(), leasesvc.ListOptions{Prefix: "g/"}))
	return slices.DeleteFunc(page.Leases, func(l leasesvc.Lease) bool { return l.Line == nil })
}

func (w *world) wantHosts(want string) {
	w.Helper()
	var got []string
	for _, h := range must(w.admin.Group(w.Context(), "g")).Hosts {
		got = append(got, fmt.Sprint(h.Host, ":", h.State, ":", h.Current))
	}
	if got := strings.Join(got, " "); got != want {
		w.Errorf("at %v the hosts are %q, want %q", time.Now(), got, want)
	}
}

func TestBesideAnOlderFileEachTickRunsOnce(t *testing.T) {
	for name, c := range map[string]struct{ before, after, want string }{
		"renamed":       {named("old", "*/2 * * * * job"), named("new", "*/2 * * * * job"), "old:2@2 new:4@4 new:6@6"},
		"edited":        {"*/2 * * * * old\n", "*/2 * * * * new --flag\n", "old:2@2 new:4@4 new:6@6"},
		"rescheduled":   {named("job", "*/2 * * * * job"), named("job", "*/5 * * * * job"), "job:2@2 job:5@5"},
		"deleted":       {"*/2 * * * * old\n@yearly other\n", "@yearly other\n", "old:2@2"},
		"running":       {named("old", "2,4 * * * * sleep 190s"), named("new", "2,4 * * * * sleep 190s"), "old:2@2 new:4@5"},
		"with attempts": {named("old --attempts 2", "1 * * * * sleep 5m"), named("new --attempts 2", "1 * * * * sleep 5m"), "old:1@1"},
		"split":         {"2,4 * * * * sleep 190s\n", "2 * * * * sleep 190s\n4 * * * * sleep 190s\n", "sleep:2@2 sleep:4@5"},
		"merged":        {"4 * * * * sleep 190s\n2 * * * * sleep 190s\n", "2,4 * * * * sleep 190s\n", "sleep:2@2 sleep:4@5"},
		"self-leased":   {"*/2 * * * * leasesvc run old -- job\n", "*/2 * * * * leasesvc run new -- job\n", "old:2@2 new:4@4 new:6@6"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.sweep(10 * time.Second)
				w.until(at("00:00:30"))
				w.start(c.before, 0)
				w.until(at("00:02:30"))
				w.start(c.after, 0)
				w.until(at("00:06:30"))
				w.wantRan(c.want)
				w.wantAlerts("")
			})
		})
	}
}

func TestAJobThatIsEditedTwiceInOneRunWaitsForThatRun(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.start("1,3 0 * * * sleep 5m a\n", 0)
		for i, version := range []string{"b", "c"} {
			w.until(at("00:02:00").Add(time.Duration(i) * 20 * time.Second))
			h.reloadNow("1,3 0 * * * sleep 5m " + version + "\n")
		}
		w.until(at("00:07:00"))
		w.wantRan("sleep:1@1 sleep:3@6")
	})
}

func TestATickInTheGapOfADeployIsRunByTheEditedLine(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.start("3 0 * * * old\n", 0)
		w.until(at("00:02:58"))
		h.drain()
		w.until(at("00:03:01"))
		w.start("3,9 0 * * * old --edited\n", 0)
		w.until(at("00:04:00"))
		w.wantRan("old:3@3")
	})
}

func TestAnEditedLineKeepsItsPauseAndItsSettingsThereAndBack(t *testing.T) {
	inWorld(t, func(w *world) {
		const before, after = "* * * * * job a\n@yearly job c\n", "# moved\n* * * * * job b\n@yearly job c\n"
		edited := func() leasesvc.Lease {
			jobs := w.jobs()
			return jobs[slices.IndexFunc(jobs, func(l leasesvc.Lease) bool { return l.Schedule == "* * * * *" })]
		}
		w.until(at("00:00:10"))
		h := w.start(before, 0)
		w.until(at("00:00:20"))
		first := edited().Name
		must(w.admin.Expect(w.Context(), first, leasesvc.ExpectOptions{Schedule: "* * * * *", Late: time.Hour}))
		must(w.admin.Pause(w.Context(), first, leasesvc.PauseOptions{Reason: "why"}))
		h.write(after)
		w.until(at("00:02:30"))
		second := edited()
		if second.Name == first || second.Paused == nil || second.Paused.Reason != "why" || second.Expect.LateMillis != 3600_000 {
			w.Fatalf("the edited job is %+v", second)
		}
		must(w.admin.Resume(w.Context(), second.Name))
		h.write(before)
		w.until(at("00:03:30"))
		w.wantTicks(first, "00:03")
		w.wantRan("job:3@3")
	})
}

func TestAnotherProgramInAPausedJobsPlaceRuns(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.start(named("newsletter", "1 0 * * * mailer"), 0)
		w.until(at("00:00:10"))
		must(w.admin.Pause(w.Context(), "g/newsletter", leasesvc.PauseOptions{}))
		h.write(named("backup", "1 0 * * * pg_dump"))
		w.until(at("00:01:10"))
		w.wantRan("backup:1@1")
	})
}

func TestRestartingTheOnlyHostWithTheNewFileIsNoRollback(t *testing.T) {
	inWorld(t, func(w *world) {
		w.startOn("old", "UTC", "@yearly old\n", 0)
		time.Sleep(time.Second)
		h := w.startOn("new", "UTC", "@monthly new\n", 0)
		time.Sleep(time.Minute)
		h.drain()
		time.Sleep(15 * time.Second)
		w.startOn("new", "UTC", "@monthly new\n", 0)
		time.Sleep(time.Minute)
		w.wantHosts("new:running:true old:running:false")
	})
}

func TestTheOnlyHostWithTheNewFileRaisesAnAlertIfItComesBackLate(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sweep(10 * time.Second)
		w.startOn("old", "UTC", "@yearly old\n", 0)
		time.Sleep(time.Second)
		h := w.startOn("new", "UTC", "@monthly new\n", 0)
		time.Sleep(time.Minute)
		h.drain()
		time.Sleep(5 * time.Minute)
		w.startOn("new", "UTC", "@monthly new\n", 0)
		time.Sleep(11 * time.Minute)
		if text := w.wantAlerts("g/ failed"); !strings.Contains(text, "new has not had the current crontab") {
			w.Error(text)
		}
	})
}

func TestARollbackEndsWhenNoLiveHostHasTheCurrentVersion(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sweep(10 * time.Second)
		v1, v2 := named("old", "* * * * * job"), named("new", "* * * * * job")
		w.until(at("00:00:30"))
		w.startOn("a", "UTC", v1, 0)
		w.until(at("00:01:30"))
		b := w.startOn("b", "UTC", v2, 0)
		w.until(at("00:02:30"))
		w.wantHosts("a:running:false b:running:true")
		w.until(at("00:02:59"))
		b.drain()
		w.startOn("b", "UTC", v1, 0)
		w.until(at("00:03:40"))
		w.wantHosts("a:running:true b:running:true")
		w.startOn("c", "UTC", v2, 0) // a pod that was left behind
		w.until(at("00:04:30"))
		w.wantRan("old:1@1 new:2@2 old:3@3 old:4@4")
		w.wantAlerts("")
	})
}

func TestNoOutageHandsTheGroupToAnOlderFile(t *testing.T) {
	inWorld(t, func(w *world) {
		w.startOn("old", "UTC", "@yearly old\n", 0)
		time.Sleep(9 * time.Second)
		w.startOn("new", "UTC", "@yearly new\n", 0)
		for outage := 5 * time.Second; outage < time.Minute; outage += time.Second {
			time.Sleep(37 * time.Second)
			w.down.Store(true)
			time.Sleep(outage)
			w.down.Store(false)
		}
		time.Sleep(15 * time.Second)
		w.wantHosts("new:running:true old:running:false")
	})
}

func TestAnOldPodThatKeepsRestartingNeverRulesAndIsReported(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sweep(10 * time.Second)
		v1, v2 := named("old", "*/4 * * * * job"), named("new", "*/4 * * * * job")
		w.until(at("00:00:10"))
		pod := w.startOn("pod", "UTC", v1, 0)
		w.until(at("00:00:20"))
		w.startOn("good", "UTC", v2, 0)
		for range 12 {
			pod.kill()
			time.Sleep(time.Minute)
			pod = w.startOn("pod", "UTC", v1, 0)
			time.Sleep(5 * time.Second)
		}
		w.wantRan("new:4@4 new:8@8 new:12@12")
		w.wantHosts("good:running:true pod:running:false")
		if text := w.wantAlerts("g/ failed"); !strings.Contains(text, "pod has not had the current crontab") {
			w.Error(text)
		}
		pod.drain()
		w.startOn("pod", "UTC", v2, 0)
		time.Sleep(30 * time.Second)
		w.wantAlerts("g/ recovered")
	})
}

func TestTwoCrontabsInOneGroupRaiseAnAlert(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sweep(10 * time.Second)
		w.startOn("same", "UTC", "@daily backup\n", 0)
		time.Sleep(time.Second)
		w.startOn("same", "UTC", "@weekly report\n", 0)
		w.until(at("00:09:50"))
		w.wantAlerts("")
		w.until(at("00:10:30"))
		page := must(w.admin.List(w.Context(), leasesvc.ListOptions{Attention: true}))
		if text := w.wantAlerts("g/ failed"); !strings.Contains(text, "a group of its own") || len(page.Leases) != 1 || page.Leases[0].Trouble != leasesvc.TroubleCrontab {
			w.Errorf("%s, and these need attention: %+v", text, page.Leases)
		}
	})
}

func TestTheSilenceOfTheOnlyHostWithANewJobIsLoud(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sweep(10 * time.Second)
		w.start("@yearly both\n", 0)
		time.Sleep(time.Second)
		h := w.startOn("new", "UTC", "@yearly both\n1 0 * * * added\n", 0)
		w.until(at("00:00:55"))
		h.kill()
		w.until(at("00:02:00"))
		if text := w.wantAlerts("g/ failed"); !strings.Contains(text, "new: it fell silent") {
			w.Error(text)
		}
	})
}

func TestAFileThatWillNotLoadRaisesAnAlertUntilItIsMended(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sweep(10 * time.Second)
		const good = "* * * * * job\n"
		w.until(at("00:00:10"))
		h := w.start(good, 0)
		w.until(at("00:00:20"))
		h.write(good + "typo\n")
		w.until(at("00:01:15"))
		if text := w.wantAlerts("g/ failed"); !strings.Contains(text, "host-1: its crontab will not load: line 2") {
			w.Error(text)
		}
		h.write(good)
		w.until(at("00:01:45"))
		w.wantAlerts("g/ recovered")
		w.startOn("pod", "UTC", good+"typo\n", 0)
		w.until(at("00:02:15"))
		w.wantAlerts("g/ failed")
		w.startOn("another-pod", "UTC", good+"@yearly mended\n", 0)
		w.until(at("00:02:45"))
		w.wantAlerts("g/ recovered")
		w.wantRan("job:1@1 job:2@2")
	})
}

// The released daemon is played by its requests: it declares what is missing, retires what it lacks, and sends no line.
func TestADaemonThatReportsNoVersionKeepsItsJobAndIsReported(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sweep(10 * time.Second)
		ctx := w.Context()
		for w.until(at("00:00:03")); time.Now().Before(at("00:12:00")); time.Sleep(10 * time.Second) {
			if old, _ := w.admin.Get(ctx, "g/old"); old.Expect == nil {
				must(w.admin.Expect(ctx, "g/old", leasesvc.ExpectOptions{Schedule: "5,13 0 * * *", Group: "g"}))
			}
			_, _ = w.admin.Expect(ctx, "g/added", leasesvc.ExpectOptions{None: true, Group: "g"})
			switch {
			case time.Now().Equal(at("00:00:13")):
				time.AfterFunc(2*time.Second, func() {
					w.start(named("new", "5,13 0 * * * old", "added", "7 0 * * * added"), 0)
				})
			case time.Now().Equal(at("00:05:03")):
				grant := must(w.admin.Acquire(ctx, "g/old", leasesvc.Options{Schedule: "5,13 0 * * *"}))
				must(w.admin.Release(ctx, "g/old", grant.Secret, leasesvc.Result{}))
			}
		}
		if trouble := must(w.admin.Group(ctx, "g")).Trouble; !strings.Contains(trouble, "a daemon that reports no version") {
			w.Errorf("the trouble is %q", trouble)
		}
		w.until(at("00:14:00"))
		w.wantRan("added:7@7 new:13@13")
	})
}
