package leasesvc_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// slowWrites answers every POST late, as a server does whose commits are slow.
func slowWrites(d time.Duration) func(*exchange) reply {
	return when(func(x *exchange) bool { return x.Method == http.MethodPost }, func(x *exchange) reply { return x.after(d, x.pass()) })
}

func TestSlowCommitsCostNoTermAndFewSecondTries(t *testing.T) {
	for _, delay := range []time.Duration{time.Second, 3 * time.Second, ttl / 5} {
		t.Run(delay.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				client, wire := w.client(slowWrites(delay), hostA, hostB)
				options := leasesvc.Options{OnError: func(err error) { w.Error(err) }}
				wantErr(w, client.Do(w.Context(), "job", options, lasting(2*time.Minute)))
				w.wantEnded("job", 1, "released")
				if renewals, releases := len(wire.requests("renew")), len(wire.requests("release")); renewals > 28 || releases > 2 {
					w.Errorf("sent %d renewals and %d releases", renewals, releases)
				}
			})
		})
	}
}

// One row takes one commit at a time, so each second try delays the request after it.
func TestSecondTriesDoNotPileUpBehindSlowCommits(t *testing.T) {
	for _, slowFrom := range []time.Duration{0, time.Second} {
		t.Run(slowFrom.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				row := w.oneRow(func(int) time.Duration { return ttl / 5 })
				client, wire := w.client(when(w.during(slowFrom, leasesvc.Forever), row), hostA, hostB)
				wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, lasting(5*time.Minute)))
				for _, x := range slices.Concat(wire.requests("acquire"), wire.requests("renew")) {
					if x.Host != hostA {
						w.Errorf("at %v, a second server was made to race for the row", x.at.Sub(w.began))
					}
				}
				w.wantEnded("job", 1, "released")
			})
		})
	}
}

func TestAHolderLeavesALiveServerThatNeverHearsFromItsDatabase(t *testing.T) {
	for _, ttl := range []time.Duration{time.Second, 8 * time.Second, ttl} {
		t.Run(ttl.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				stuck := func(x *exchange) bool { return x.Host == hostA && x.route != "healthz" && w.elapsed() > ttl }
				client, _ := w.client(when(stuck, (*exchange).hang), hostA, hostB)
				wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{TTL: ttl}, lasting(4*ttl)))
			})
		})
	}
}

func TestAHolderOnTheSlowestDatabaseSurvivesALostRenewal(t *testing.T) {
	inWorld(t, func(w *world) {
		slow := slowWrites(ttl / 5)
		client, _ := w.client(func(x *exchange) reply {
			if x.route == "renew" && x.nth%4 == 0 {
				return x.hang()
			}
			return slow(x)
		})
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, lasting(2*time.Minute)))
	})
}

// G8
func TestAFrozenServerIsLeftWithinThreeSecondsEvenAfterSlowAnswers(t *testing.T) {
	inWorld(t, func(w *world) {
		var frozen atomicHost
		slow := slowWrites(ttl / 5)
		client, wire := w.client(func(x *exchange) reply {
			if frozen.is(x.Host) {
				return x.hang()
			}
			return slow(x)
		}, hostA, hostB)
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, func(ctx context.Context, term *leasesvc.Term) error {
			for range 2 {
				_, renewed := term.Deadline()
				<-renewed
			}
			time.Sleep(time.Second)
			renewals := wire.requests("renew")
			frozen.set(renewals[len(renewals)-1].Host)
			return lasting(ttl)(ctx, term)
		}))
		renewals := wire.requests("renew")
		for i, x := range renewals {
			if x.at.After(frozen.since) && frozen.is(x.Host) {
				wantBetween(w, "the next renewal followed after", renewals[i+1].at.Sub(x.at), 0, 3*time.Second)
			}
		}

		frozen.set(renewals[len(renewals)-1].Host)
		began := time.Now()
		must(client.Get(w.Context(), "job"))
		wantBetween(w, "a call took", time.Since(began), time.Second, 3*time.Second)
	})
}

// atomicHost names one server, from some moment on.
type atomicHost struct {
	mu    sync.Mutex
	host  string
	since time.Time
}

func (h *atomicHost) set(host string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.host, h.since = host, time.Now()
}

func (h *atomicHost) is(host string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.host == host
}

// G8
func TestAFrozenServerBehindABalancerCostsUnderThreeSeconds(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(first("acquire"), (*exchange).hang))
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, lasting(0)))
		wantBetween(w, "took", w.elapsed(), 0, 3*time.Second)
	})
}

func TestAWakingDatabaseIsWaitedForBeyondRetryFor(t *testing.T) {
	inWorld(t, func(w *world) {
		client, wire := w.client(when(on("acquire"), func(x *exchange) reply {
			pause(x.Context(), 24*time.Second-w.elapsed())
			return x.pass()
		}))
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, lasting(ttl)))
		w.wantEnded("job", 1, "released")
		if n := len(wire.requests("acquire")); n > 3 {
			w.Errorf("sent %d tries", n)
		}
	})
}

func TestASlowTryIsWaitedForThoughEveryLaterOneFails(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(on("leases"), func(x *exchange) reply {
			if x.nth > 1 {
				return reset(x)
			}
			return x.after(24*time.Second, x.pass())
		}))
		wantErr(w, second(client.List(w.Context(), leasesvc.ListOptions{})))
	})
}

func TestACallEndsThoughItsServerNeverAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		hangs    func(*exchange) bool
		from, to time.Duration
	}{
		"frozen": {func(*exchange) bool { return true }, 10 * time.Second, 13 * time.Second},
		"alive":  {on("job"), 25 * time.Second, 37 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				client, _ := w.client(when(c.hangs, (*exchange).hang))
				_, err := client.Get(w.Context(), "job")
				wantErr(w, err, leasesvc.ErrUnavailable)
				wantBetween(w, "gave up", w.elapsed(), c.from, c.to)
			})
		})
	}
}

func TestAnAnswerCountsThoughItsServerWasTakenForFrozen(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(func(x *exchange) reply { return x.after(4*time.Second, x.pass()) })
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, lasting(2*ttl)))
	})
}

func TestAWaitOutlastsRepliesThatAreTooSlowToStartUnder(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(w.during(0, 2*time.Minute), slowWrites(ttl*2/5)))
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{Schedule: "* * * * *", Wait: time.Hour}, lasting(0)))
		if ended := w.get("job").Previous; !ended.Tick.Equal(w.began) || ended.Attempt != 1 || ended.Epoch == 1 {
			w.Errorf("ran as %+v", ended)
		}
	})
}

func TestAWithdrawalOutlastsASlowCommit(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(func(x *exchange) reply {
			switch x.route {
			case "acquire":
				return x.after(ttl/5, x.pass())
			case "release":
				if late := x.after(ttl/5, reply{}); late.err != nil {
					return late // it was given up, and commits nothing
				}
			}
			return x.pass()
		})
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		wantErr(w, client.Do(ctx, "job", leasesvc.Options{}, w.never), context.DeadlineExceeded)
		w.wantEnded("job", 1, "unstarted")
	})
}

func TestATryThatLostTheRaceLeavesNoTermBehind(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(on("acquire"), func(x *exchange) reply {
			if x.nth == 1 {
				x.pass()
				return x.hang()
			}
			return problem(http.StatusConflict, "held", "")
		}))
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, w.never), leasesvc.ErrHeld)
		w.wantEnded("job", 1, "unstarted")
	})
}

func TestNoRequestWaitsForOver25Seconds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("job", time.Hour)
		client, _ := w.client(func(x *exchange) reply {
			if wait, _ := time.ParseDuration(x.form.Get("wait") + x.URL.Query().Get("wait")); wait > 25*time.Second {
				w.Errorf("%s asks to wait for %v", x.URL, wait)
			}
			return x.pass()
		})
		ctx, cancel := context.WithTimeout(w.Context(), 2*time.Minute)
		defer cancel()
		var waiters sync.WaitGroup
		waiters.Go(func() { _ = client.Campaign(ctx, "job", leasesvc.Options{}, w.never) })
		waiters.Go(func() {
			for range client.Observe(ctx, "job") {
			}
		})
		must(client.Watch(ctx, "job", w.get("job").Cursor, time.Minute))
		wantBetween(w, "Watch returned", w.elapsed(), time.Minute, time.Minute)
		time.AfterFunc(40*time.Second, func() { w.hold("new", ttl) })
		must(client.Watch(ctx, "new", "", time.Minute))
		waiters.Wait()
	})
}

func outages(w *world, until time.Duration) map[string]func(*exchange) reply {
	noDatabase := func(*exchange) reply { return problem(http.StatusServiceUnavailable, "unavailable", "") }
	return map[string]func(*exchange) reply{
		"no server":   when(w.during(0, until), reset),
		"frozen":      when(w.during(0, until), (*exchange).hang),
		"no database": when(w.during(0, until), noDatabase),
	}
}

func TestAnOutageOfTheFirstRequestIsOutlastedAndKeepsItsTick(t *testing.T) {
	const outage = 4 * time.Minute
	for kind := range outages(&world{}, 0) {
		for i, options := range []leasesvc.Options{
			{Schedule: "* * * * *", Wait: 5 * time.Minute},
			{Schedule: "*/3 * * * *", RetryFor: 5 * time.Minute}, // the minute of the call is no tick
		} {
			t.Run(fmt.Sprint(kind, "/", i), func(t *testing.T) {
				inWorld(t, func(w *world) {
					time.Sleep(time.Minute)
					client, _ := w.client(outages(w, outage)[kind])
					wantErr(w, client.Do(w.Context(), "job", options, lasting(10*time.Minute)))
					if got, want := w.wantEnded("job", 1, "released").Tick.Sub(w.began), []time.Duration{time.Minute, 0}[i]; got != want {
						w.Errorf("ran the tick of %v, want %v", got, want)
					}
				})
			})
		}
	}
}

func TestAnOutageIsOutlastedNoLongerThanAsked(t *testing.T) {
	for _, options := range []leasesvc.Options{{Wait: time.Minute}, {RetryFor: time.Minute}, {RetryFor: time.Minute, Schedule: "@daily"}} {
		t.Run("", func(t *testing.T) {
			inWorld(t, func(w *world) {
				client, _ := w.client(when(on("acquire"), reset))
				wantErr(w, client.Do(w.Context(), "job", options, w.never), leasesvc.ErrUnavailable)
				wantBetween(w, "gave up", w.elapsed(), time.Minute, time.Minute+time.Second)
			})
		})
	}
}

// The second try stays with such a server, so the third must still come in time.
func TestATermOutlastsAServerThatHasLostItsDatabaseAfterSlowWrites(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(func(x *exchange) reply {
			switch {
			case x.route == "healthz":
				return x.pass()
			case x.route == "acquire":
				return x.after(ttl/7, x.pass())
			case x.URL.Host == hostA && x.route == "renew" && x.nth == 1:
				return x.after(ttl/5, x.pass())
			case x.URL.Host == hostA:
				return x.hang()
			}
			return x.after(ttl/10, x.pass())
		}, hostA, hostB)
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, lasting(2*ttl)))
	})
}

func TestAnAttemptThatWasTooSlowToStartDoesNotPassForASkip(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(func(x *exchange) reply {
			switch x.route {
			case "renew":
				return x.after(ttl*2/5, x.pass())
			case "release":
				return reset(x)
			}
			return x.pass()
		})
		options := leasesvc.Options{Schedule: "@daily", RetryFor: 10 * ttl, OnError: func(error) {}}
		wantErr(w, client.Do(w.Context(), "job", options, w.never), leasesvc.ErrUnavailable)
	})
}

func TestWorkStartsOnceTheWritesThatHadPiledUpAreThrough(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(func(x *exchange) reply {
			switch {
			case x.route == "healthz":
				return x.pass()
			case x.route == "renew" && x.nth <= 4:
				return x.after(ttl*2/5, x.pass())
			}
			return x.after(ttl/5, x.pass())
		})
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{Schedule: "@daily"}, lasting(ttl)))
	})
}
