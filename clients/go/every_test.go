package leasesvc_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// replicas call Every for "report". A world begins at midnight, UTC.
type replicas struct {
	*world
	heard errorLog

	mu   sync.Mutex
	runs []string
}

func withReplicas(t *testing.T, test func(r *replicas)) {
	inWorld(t, func(w *world) { test(&replicas{world: w}) })
}

// start runs a replica until the test ends, or stop is called.
func (r *replicas) start(options leasesvc.Options, fault func(*exchange) reply, work func(context.Context, *leasesvc.Term) error) (stop func()) {
	client, _ := r.client(fault)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	options.OnError = r.heard.add
	if r.elapsed() == 0 {
		time.Sleep(time.Millisecond) // or midnight would be the first tick
	}
	go func() {
		defer close(done)
		err := client.Every(ctx, "report", options, func(ctx context.Context, term *leasesvc.Term) error {
			r.mu.Lock()
			r.runs = append(r.runs, fmt.Sprintf("%v+%v", term.Tick().Sub(r.began), time.Since(term.Tick()).Truncate(5*time.Second)))
			r.mu.Unlock()
			return work(ctx, term)
		})
		if !errors.Is(err, context.Canceled) {
			r.Errorf("Every returned %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	r.Cleanup(stop)
	return stop
}

// wantRuns waits until the world is so old, and checks each run's tick and its delay, in steps of 5 s.
func (r *replicas) wantRuns(at time.Duration, want ...string) {
	r.Helper()
	time.Sleep(at - r.elapsed())
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.runs, want) {
		r.Fatalf("at %v the runs are %v, want %v; heard %v", at, r.runs, want, r.heard.matching(""))
	}
	r.runs = nil
}

func (r *replicas) wantHeard(text string, times int) {
	r.Helper()
	if len(r.heard.matching(text)) != times {
		r.Errorf("heard %v, want %q %d times", r.heard.matching(""), text, times)
	}
}

var everyFive = leasesvc.Options{Schedule: "*/5  * * * ?"}

func TestEveryRunsEachTickOnceAmongThreeReplicasAndNoneFromBeforeTheFirst(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		time.Sleep(time.Second)
		for range 3 {
			r.start(everyFive, nil, lasting(time.Second))
		}
		r.wantRuns(4 * time.Minute)
		if lease := r.get("report"); lease.Expect == nil || lease.Schedule != "*/5 * * * *" {
			r.Errorf("the job is not declared: %+v", lease)
		}
		r.wantRuns(16*time.Minute, "5m0s+0s", "10m0s+0s", "15m0s+0s")
		r.wantHeard("", 0)
	})
}

func TestAfterAnOutageEveryStartsOnlyTheLatestTickAndOnlyInTime(t *testing.T) {
	for _, c := range []struct {
		options leasesvc.Options
		until   time.Duration
		want    []string
	}{
		{everyFive, 5*time.Minute + 30*time.Second, []string{"5m0s+30s"}},
		{everyFive, 17 * time.Minute, []string{"15m0s+2m0s"}},
		{leasesvc.Options{Schedule: "*/5 * * * *", RetryFor: time.Minute}, 7 * time.Minute, nil},
		{leasesvc.Options{Schedule: "5 0 * * *"}, 64 * time.Minute, []string{"5m0s+59m0s"}},
		{leasesvc.Options{Schedule: "5 0 * * *"}, 66 * time.Minute, nil},
		{leasesvc.Options{Schedule: "5 0 * * *", CatchUp: 2 * time.Hour}, 66 * time.Minute, []string{"5m0s+1h1m0s"}},
		{leasesvc.Options{Schedule: "5 0 * * *", CatchUp: -1}, 5*time.Minute + 30*time.Second, nil},
	} {
		t.Run(fmt.Sprint(c.until), func(t *testing.T) {
			withReplicas(t, func(r *replicas) {
				r.start(c.options, when(r.during(4*time.Minute, c.until), reset), lasting(0))
				r.wantRuns(c.until+time.Minute, c.want...)
				if overdue := r.get("report").Overdue; overdue != (c.want == nil && c.until > 6*time.Minute) {
					r.Errorf("overdue is %v", overdue)
				}
			})
		})
	}
}

func TestEveryOutlastsAnOutageAtItsStartAndOneOfAcquiresAlone(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		atStart, later := r.during(0, time.Minute), r.during(4*time.Minute, 6*time.Minute)
		r.start(everyFive, when(func(x *exchange) bool { return atStart(x) || later(x) && x.route == "acquire" }, reset), lasting(0))
		r.wantRuns(11*time.Minute, "5m0s+1m0s", "10m0s+0s")
	})
}

func TestEveryOutlastsABadlySetProxyOnceItHasBegun(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(w.during(4*time.Minute+40*time.Second, 5*time.Minute+10*time.Second), decodeSlashes))
		var heard errorLog
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(w.Context(), 6*time.Minute)
		defer cancel()
		err := client.Every(ctx, "team/report", leasesvc.Options{Schedule: "*/5 * * * *", OnError: heard.add}, lasting(0))
		wantErr(w, err, context.DeadlineExceeded)
		if w.wantEnded("team/report", 1, "released"); len(heard.matching("A proxy")) == 0 {
			w.Errorf("heard only %v", heard.matching(""))
		}
	})
}

func TestATickThatComesDuringARunFollowsIt(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		for range 2 {
			r.start(leasesvc.Options{Schedule: "* * * * *"}, nil, lasting(91*time.Second))
		}
		r.wantRuns(2*time.Minute+50*time.Second, "1m0s+0s", "2m0s+30s")
		r.wantHeard("", 0)
	})
}

func TestEveryDrainsAndItsSuccessorCatchesUp(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		stop := r.start(everyFive, nil, lasting(15*time.Second))
		r.wantRuns(5*time.Minute+time.Second, "5m0s+0s")
		stop()
		r.wantEnded("report", 1, "released")
		time.Sleep(11*time.Minute - r.elapsed())
		stop = r.start(everyFive, nil, lasting(time.Hour))
		r.wantRuns(12*time.Minute, "10m0s+1m0s")
		stop()
		if r.wantEnded("report", 2, "failed"); r.elapsed() != 12*time.Minute+20*time.Second {
			r.Errorf("the work was stopped at %v", r.elapsed())
		}
	})
}

func TestEverysWorkRidesOutTwoMinutesAndCanBeTriggered(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		stop := r.start(leasesvc.Options{Schedule: "5 * * * *"}, when(r.during(5*time.Minute+4*time.Second, 7*time.Minute+4*time.Second), reset), lasting(3*time.Minute))
		r.wantRuns(9*time.Minute, "5m0s+0s")
		r.wantEnded("report", 1, "released")
		must(r.direct.Trigger(r.Context(), "report", 1))
		time.Sleep(4 * time.Minute)
		if !r.wantEnded("report", 2, "released").Triggered {
			r.Error("the second run was not the triggered one")
		}
		stop()
		time.Sleep(time.Minute)
		if _, err := r.direct.Trigger(r.Context(), "report", 2); errorOf(err).Reason != "no_host" {
			r.Errorf("with no replica, the trigger gave %v", err)
		}
	})
}

func TestEveryUsesATicksAttemptsAndThenAnAdminsRetry(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		r.start(leasesvc.Options{Schedule: "5 * * * *", Attempts: 2}, nil, func(_ context.Context, term *leasesvc.Term) error {
			if term.Attempt() < 3 {
				return errors.New("no disk")
			}
			return nil
		})
		r.wantRuns(7*time.Minute+time.Second, "5m0s+0s", "5m0s+0s")
		r.wantHeard(`lease "report": no disk`, 2)
		must(r.direct.Retry(r.Context(), "report", 2))
		time.Sleep(15 * time.Second)
		if ended := r.wantEnded("report", 3, "released"); ended.Attempt != 3 {
			r.Errorf("the last term was %+v", ended)
		}
	})
}

func TestAReplicaStandsByForTheAttemptOfOneThatDies(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		options := leasesvc.Options{Schedule: "5 * * * *", Attempts: 2, TTL: 30 * time.Second}
		r.start(options, when(r.during(5*time.Minute+time.Second, time.Hour), reset), lasting(time.Hour))
		r.start(options, func(x *exchange) reply { pause(x.Context(), 100*time.Millisecond); return x.pass() }, lasting(0))
		r.wantRuns(6*time.Minute, "5m0s+0s", "5m0s+30s")
		if ended := r.wantEnded("report", 2, "released"); ended.Attempt != 2 {
			r.Errorf("the last term was %+v", ended)
		}
	})
}

func TestReplicasFollowTheNewestScheduleWhileAnyHasIt(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		must(r.direct.Expect(r.Context(), "report", leasesvc.ExpectOptions{Schedule: "@daily", Late: time.Hour, Failures: 3}))
		r.start(leasesvc.Options{Schedule: "32,39 5 * * *", Timezone: "Asia/Kolkata"}, nil, lasting(0))
		time.Sleep(time.Second)
		stopNew := r.start(leasesvc.Options{Schedule: "3,6,8 * * * *"}, nil, lasting(0))
		r.wantRuns(7*time.Minute, "3m0s+0s", "6m0s+0s")
		r.wantHeard("following the schedule", 1)
		stopNew()
		r.wantRuns(10*time.Minute, "9m0s+0s")
		if lease := r.get("report"); lease.Timezone != "Asia/Kolkata" || lease.Expect.LateMillis != 3_600_000 || lease.Expect.Failures != 3 {
			r.Errorf("declared %s in %s with %+v", lease.Schedule, lease.Timezone, lease.Expect)
		}
	})
}

func TestAnOldReplicaThatKeepsRestartingDoesNotTakeTheScheduleBack(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		old := leasesvc.Options{Schedule: "@daily"}
		r.start(old, nil, lasting(0))()
		r.start(everyFive, nil, lasting(0))
		for range 11 {
			time.Sleep(50 * time.Second)
			stop := r.start(old, nil, lasting(0))
			time.Sleep(time.Second)
			stop()
			time.Sleep(9 * time.Second)
		}
		r.wantRuns(12*time.Minute, "5m0s+0s", "10m0s+0s")
	})
}

func TestEveryWithNoZoneFollowsTheLeases(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		declare := func(zone string) {
			must(r.direct.Expect(r.Context(), "report", leasesvc.ExpectOptions{Schedule: "40 * * * *", Timezone: zone}))
		}
		declare("Asia/Kolkata") // 5:30 ahead
		r.start(leasesvc.Options{Schedule: "40 * * * *"}, nil, lasting(0))
		r.wantRuns(50*time.Minute, "10m0s+0s")
		declare("Asia/Kathmandu") // 5:45 ahead
		r.wantRuns(2*time.Hour, "55m0s+0s", "1h55m0s+0s")
		declare("UTC")
		r.wantRuns(3*time.Hour, "2h40m0s+0s")
		r.wantHeard("", 0)
	})
}

func TestEveryGoesOnAfterAPauseAndAfterItsLeaseIsForgotten(t *testing.T) {
	withReplicas(t, func(r *replicas) {
		must(r.direct.Pause(r.Context(), "report", leasesvc.PauseOptions{For: 7 * time.Minute}))
		r.start(everyFive, nil, lasting(0))
		r.wantRuns(11*time.Minute, "10m0s+0s")
		wantErr(r, r.direct.Forget(r.Context(), "report"))
		r.wantRuns(16*time.Minute, "15m0s+0s")
		r.wantHeard("", 0)
	})
}

func TestEveryEndsAtOnceOnInputThatCannotWork(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, c := range []struct {
			field   string
			options leasesvc.Options
		}{
			{"schedule", leasesvc.Options{}},
			{"schedule", leasesvc.Options{Schedule: "61 * * * *"}},
			{"schedule", leasesvc.Options{Schedule: "@daily", Once: true}},
			{"timezone", leasesvc.Options{Schedule: "@daily", Timezone: "Mars/Olympus"}},
			{"ttl", leasesvc.Options{Schedule: "@daily", TTL: time.Millisecond}},
			{"attempts", leasesvc.Options{Schedule: "@daily", Attempts: 101}},
			{"holder", leasesvc.Options{Schedule: "@daily", Holder: "two\nlines"}},
			{"value", leasesvc.Options{Schedule: "@daily", Value: "\xff"}},
			{"priority", leasesvc.Options{Schedule: "@daily", Priority: 1 << 30}},
			{"preempt", leasesvc.Options{Schedule: "@daily", Preempt: true}},
			{"min_hold", leasesvc.Options{Schedule: "@daily", MinHold: -time.Second}},
			{"lock_delay", leasesvc.Options{Schedule: "@daily", LockDelay: 25 * time.Hour}},
		} {
			err := w.direct.Every(w.Context(), "report", c.options, w.never)
			if wantErr(w, err, leasesvc.ErrInvalid); errorOf(err).Field != c.field || w.elapsed() > time.Second {
				w.Fatalf("%+v: %v after %v", c, err, w.elapsed())
			}
			if _, err := w.direct.Acquire(w.Context(), "other", c.options); c.field != "schedule" && errorOf(err).Field != c.field {
				w.Errorf("%+v: the server disagrees: %v", c, err)
			}
		}
		_, err := w.direct.Get(w.Context(), "report")
		wantErr(w, err, leasesvc.ErrNotFound) // nothing was declared
	})
}
