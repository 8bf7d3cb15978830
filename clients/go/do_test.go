package leasesvc_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func TestDoRenewsEverySixthOfTheTTLAndReleasesASuccess(t *testing.T) {
	inWorld(t, func(w *world) {
		client, wire := w.client(nil)
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, lasting(3*ttl)))
		if holder := w.wantEnded("job", 1, "released").Holder; !strings.Contains(holder, ":") {
			w.Errorf("the default holder is %q, want a host and a pid", holder)
		}
		last, gaps := w.began, map[time.Duration]bool{}
		for _, x := range wire.requests("renew") {
			wantBetween(w, "time between renewals", x.at.Sub(last), ttl/7, ttl/6)
			gaps[x.at.Sub(last)], last = true, x.at
		}
		if len(gaps) < 17 || wire.requests("renewals") != nil {
			w.Errorf("%d different gaps and %d gathered calls, want jittered plain renewals", len(gaps), len(wire.requests("renewals")))
		}
	})
}

func TestARefusalNamesTheHolderAndSendsNothingMore(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("job", ttl)
		client, wire := w.client(nil)
		err := client.Do(w.Context(), "job", leasesvc.Options{}, w.never)
		wantErr(w, err, leasesvc.ErrHeld)
		if problem, _ := errors.AsType[*leasesvc.Error](err); problem.Lease.Holder != "rival" || problem.Lease.Epoch != 1 {
			w.Errorf("the refusal shows %+v", problem.Lease)
		}
		if len(wire.requests("acquire")) != 1 || wire.requests("release") != nil {
			w.Error("a plain refusal took more than one request")
		}
	})
}

// G5
func TestThreeHostsOnBothSidesOfATickRunItOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		for hour := 1; hour <= 2; hour++ {
			tick := w.began.Add(time.Duration(hour) * time.Hour)
			var ran []time.Time
			for i, offset := range []time.Duration{-4 * time.Second, time.Second, 7 * time.Second} {
				time.Sleep(time.Until(tick.Add(offset)))
				err := w.direct.Do(w.Context(), "job", leasesvc.Options{Schedule: "@hourly"}, func(ctx context.Context, term *leasesvc.Term) error {
					ran = append(ran, term.Tick())
					if term.Attempt() != 1 || term.Previous().Epoch != term.Epoch()-1 {
						w.Errorf("%v is attempt %d after %+v", term, term.Attempt(), term.Previous())
					}
					return lasting(100*time.Millisecond)(ctx, term)
				})
				if i > 0 {
					wantErr(w, err, leasesvc.ErrTickTaken)
				}
			}
			if len(ran) != 1 || !ran[0].Equal(tick) {
				w.Errorf("ran %v, want only %v", ran, tick)
			}
		}
	})
}

// G4
func TestADroppedReplyIsRetriedIntoTheSameTerm(t *testing.T) {
	for _, route := range []string{"acquire", "renew", "release"} {
		for kind, drop := range map[string]func(*exchange) reply{
			"reset":  (*exchange).dropReply,
			"silent": func(x *exchange) reply { x.pass(); return x.hang() },
		} {
			t.Run(route+"/"+kind, func(t *testing.T) {
				inWorld(t, func(w *world) {
					client, wire := w.client(when(first(route), drop))
					options := leasesvc.Options{TTL: 2 * time.Second, Schedule: "@daily"}
					wantErr(w, client.Do(w.Context(), "job", options, lasting(3*time.Second)))
					w.wantEnded("job", 1, "released")
					if len(wire.requests(route)) < 2 {
						w.Errorf("the %s was not repeated", route)
					}
				})
			})
		}
	}
}

// G6
func TestWorkStopsOnALocalTimerBeforeTheRivalsGrant(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(w.during(time.Second, time.Hour), (*exchange).hang))
		var rival sync.WaitGroup
		var stopped, hard, granted time.Duration
		err := client.Do(w.Context(), "job", leasesvc.Options{}, func(ctx context.Context, term *leasesvc.Term) error {
			rival.Go(func() {
				must(w.direct.Acquire(w.Context(), "job", leasesvc.Options{Wait: time.Minute}))
				granted = w.elapsed()
			})
			<-ctx.Done()
			wantErr(w, context.Cause(ctx), leasesvc.ErrLost)
			deadline, _ := term.Deadline()
			stopped, hard = w.elapsed(), deadline.Sub(w.began)
			return nil
		})
		rival.Wait()
		wantErr(w, err, leasesvc.ErrLost)
		if stopped != ttl*2/3 || hard != ttl*19/20 || granted < ttl {
			w.Errorf("stopped at %v, hard deadline at %v, rival granted at %v", stopped, hard, granted)
		}
	})
}

// G6
func TestALateReplyCountsFromWhenItsRequestWasSent(t *testing.T) {
	const ttl, delay = 4 * time.Second, 1900 * time.Millisecond
	inWorld(t, func(w *world) {
		client, wire := w.client(when(on("renew"), func(x *exchange) reply {
			if x.nth == 1 {
				return x.after(delay, x.pass())
			}
			return x.hang()
		}))
		err := client.Do(w.Context(), "job", leasesvc.Options{TTL: ttl}, func(ctx context.Context, term *leasesvc.Term) error {
			<-ctx.Done()
			sent := wire.requests("renew")[0].at
			deadline, _ := term.Deadline()
			if time.Since(sent) != ttl*2/3 || deadline.Sub(sent) != ttl*19/20 {
				w.Errorf("stopped %v, and must be dead %v, after the renewal was sent", time.Since(sent), deadline.Sub(sent))
			}
			return nil
		})
		wantErr(w, err, leasesvc.ErrLost)
	})
}

func TestAGrantThatArrivesLateIsRenewedBeforeTheWorkStarts(t *testing.T) {
	inWorld(t, func(w *world) {
		client, wire := w.client(when(on("acquire"), func(x *exchange) reply { return x.after(2700*time.Millisecond, x.pass()) }))
		options := leasesvc.Options{TTL: 3 * time.Second, Wait: time.Minute}
		wantErr(w, client.Do(w.Context(), "job", options, func(ctx context.Context, term *leasesvc.Term) error {
			if n := len(wire.requests("renew")); n != 1 {
				w.Errorf("the work started after %d renewals, want 1", n)
			}
			return lasting(5*time.Second)(ctx, term)
		}))
		w.wantEnded("job", 1, "released")
	})
}

// G6
func TestAGrantThatArrivesAfterItsExpiryStartsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		early := func(x *exchange) bool { return x.route == "acquire" && w.elapsed() < 4*time.Second }
		client, _ := w.client(when(early, func(x *exchange) reply {
			if x.nth > 1 {
				return x.hang()
			}
			granted := x.without("confirm_within").pass()
			time.Sleep(4 * time.Second)
			w.hold("job", time.Hour)
			return granted
		}))
		options := leasesvc.Options{TTL: 3 * time.Second, Wait: 5 * time.Second}
		wantErr(w, client.Do(w.Context(), "job", options, w.never), leasesvc.ErrHeld)
	})
}

func TestATermThatIsAlwaysTooOldToUseGivesItsTickBack(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(func(x *exchange) reply { return x.after(700*time.Millisecond, x.pass()) })
		options := leasesvc.Options{TTL: 2 * time.Second, Schedule: "@daily"}
		wantErr(w, client.Do(w.Context(), "job", options, w.never), leasesvc.ErrUnavailable)
		w.wantEnded("job", 1, "unstarted")
		wantErr(w, w.direct.Do(w.Context(), "job", options, lasting(0)))
	})
}

func TestARetriedAcquireWhoseTermHasExpired(t *testing.T) {
	outage := func(w *world) *leasesvc.Client {
		client, _ := w.client(when(w.during(0, 3*time.Second), func(x *exchange) reply {
			if x.nth == 1 {
				return x.without("confirm_within").dropReply()
			}
			return reset(x)
		}))
		return client
	}
	t.Run("starts a new term", func(t *testing.T) {
		inWorld(t, func(w *world) {
			wantErr(w, outage(w).Do(w.Context(), "job", leasesvc.Options{TTL: time.Second}, lasting(0)))
			w.wantEnded("job", 2, "released")
		})
	})
	t.Run("is loud if that used up the tick", func(t *testing.T) {
		inWorld(t, func(w *world) {
			options := leasesvc.Options{TTL: time.Second, Schedule: "@daily"}
			wantErr(w, outage(w).Do(w.Context(), "job", options, w.never), leasesvc.ErrLost)
		})
	})
}

func TestASwallowedRenewalAndAnOutageNeverInterruptTheWork(t *testing.T) {
	inWorld(t, func(w *world) {
		outage := when(w.during(40*time.Second, 53*time.Second), reset)
		client, _ := w.client(func(x *exchange) reply {
			if first("renew")(x) {
				return x.hang()
			}
			return outage(x)
		})
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, lasting(3*ttl)))
		w.wantEnded("job", 1, "released")
	})
}

func TestRenewalsGoOnThroughThreeTTLsOfCleaningUp(t *testing.T) {
	inWorld(t, func(w *world) {
		shutdown := errors.New("shutting down")
		ctx, cancel := context.WithCancelCause(w.Context())
		err := w.direct.Do(ctx, "job", leasesvc.Options{}, func(ctx context.Context, term *leasesvc.Term) error {
			cancel(shutdown)
			<-ctx.Done()
			time.Sleep(3 * ttl)
			must(w.direct.Check(w.Context(), "job", term.Epoch()))
			return nil
		})
		wantErr(w, err, shutdown, context.Canceled)
		if ended := w.wantEnded("job", 1, "failed"); ended.EndedAt.Sub(w.began) != 3*ttl {
			w.Errorf("released at %v", ended.EndedAt)
		}
	})
}

func TestTheLimitsOnAcquiringDoNotLimitTheWork(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("job", 8*time.Second)
		wantErr(w, w.direct.Do(w.Context(), "job", leasesvc.Options{Wait: 9 * time.Second}, lasting(3*ttl)))
		w.wantEnded("job", 2, "released")
	})
}

// G6
func TestARevokedTermKeepsItsDeadlineAndIsReleasedOnceTheWorkHasEnded(t *testing.T) {
	inWorld(t, func(w *world) {
		err := w.direct.Do(w.Context(), "job", leasesvc.Options{}, func(ctx context.Context, term *leasesvc.Term) error {
			must(w.direct.Revoke(ctx, "job", term.Epoch(), leasesvc.RevokeOptions{Reason: "drain"}))
			<-ctx.Done()
			wantBetween(w, "heard of the revoke", w.elapsed(), 0, ttl/6)
			time.Sleep(ttl / 2)
			if deadline, _ := term.Deadline(); deadline.Sub(w.began) != ttl*19/20 || w.get("job").State != leasesvc.StateRevoked {
				w.Errorf("while cleaning up, the deadline is %v and the lease %s", deadline, w.get("job").State)
			}
			return nil
		})
		wantErr(w, err, leasesvc.ErrLost)
		if problem, _ := errors.AsType[*leasesvc.Error](err); problem.Reason != "revoked" {
			w.Errorf("the reason is %q", problem.Reason)
		}
		w.wantEnded("job", 1, "revoked")
	})
}

func TestTheHardDeadlineMovesWithEachRenewalAndJumpsWhenTheTermIsOver(t *testing.T) {
	for name, gentlyFirst := range map[string]bool{"forced": false, "revoked, then forced": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				err := w.direct.Do(w.Context(), "job", leasesvc.Options{}, func(ctx context.Context, term *leasesvc.Term) error {
					deadline, moved := term.Deadline()
					for range 3 {
						wantBetween(w, "time left", time.Until(deadline), ttl*19/20, ttl*19/20)
						<-moved
						deadline, moved = term.Deadline()
					}
					if gentlyFirst {
						must(w.direct.Revoke(ctx, "job", 1, leasesvc.RevokeOptions{}))
						<-ctx.Done()
					}
					must(w.direct.Revoke(w.Context(), "job", 1, leasesvc.RevokeOptions{Force: true}))
					forced := time.Now()
					<-moved
					deadline, _ = term.Deadline()
					wantBetween(w, "time left", time.Until(deadline), 0, 0)
					wantBetween(w, "heard of it after", time.Since(forced), 0, ttl/6)
					wantErr(w, context.Cause(ctx), leasesvc.ErrLost)
					time.Sleep(ttl)
					return nil
				})
				wantErr(w, err, leasesvc.ErrLost)
			})
		})
	}
}

func TestWorkThatWasToldToStopStaysStoppedWhenRenewalsResume(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(when(w.during(time.Second, 22*time.Second), reset))
		err := client.Do(w.Context(), "job", leasesvc.Options{}, func(ctx context.Context, term *leasesvc.Term) error {
			time.Sleep(2 * ttl)
			must(w.direct.Check(w.Context(), "job", 1))
			wantErr(w, term.Publish(w.Context(), "back"), leasesvc.ErrLost)
			return nil
		})
		wantErr(w, err, leasesvc.ErrLost)
		if !strings.Contains(err.Error(), errReset.Error()) {
			w.Errorf("%q does not say why the renewals failed", err)
		}
	})
}

// G6
func TestTimeSpentSuspendedCountsAgainstTheTerm(t *testing.T) {
	for _, c := range []struct {
		name                string
		wallJump, stopAfter time.Duration
	}{
		{"past the TTL", time.Hour, 0},
		{"half the TTL", ttl / 2, ttl / 6},
		{"the wall clock is set back", -time.Hour, ttl * 2 / 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				client, _ := w.client(when(on("renew"), (*exchange).hang))
				suspend := leasesvc.Suspender(client)
				wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, func(ctx context.Context, term *leasesvc.Term) error {
					suspend(c.wallJump)
					<-ctx.Done()
					wantBetween(w, "stopped", w.elapsed(), c.stopAfter, c.stopAfter+250*time.Millisecond)
					deadline, _ := term.Deadline()
					wantBetween(w, "time left", time.Until(deadline), -time.Hour, ttl*19/20-ttl*2/3)
					return nil
				}), leasesvc.ErrLost)
			})
		})
	}
}

func TestAShortSuspensionIsFollowedByARenewalAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		client, _ := w.client(nil)
		suspend := leasesvc.Suspender(client)
		time.AfterFunc(time.Second, func() { suspend(ttl * 3 / 5) })
		wantErr(w, client.Do(w.Context(), "job", leasesvc.Options{}, lasting(ttl)))
	})
}

func TestDoRefusesASecretBecauseTwoCallersCouldShareIt(t *testing.T) {
	inWorld(t, func(w *world) {
		wantErr(w, w.direct.Do(w.Context(), "job", leasesvc.Options{Secret: "0123456789abcdef"}, w.never), leasesvc.ErrInvalid)
	})
}
