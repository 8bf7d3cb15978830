//go:build linux

package clients

import (
	"context"
	"fmt"
	"path"
	"strings"
	"sync"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

// secondTries are the scenarios for the rule of second tries and probes, which docs/reference/timing.md states.
var secondTries = map[string]func(*scene){
	"a slow server is waited for beyond the time for retries": func(s *scene) {
		slow := s.front(func(_ context.Context, route string, _ int) {
			if route != "healthz" {
				time.Sleep(4 * time.Second)
			}
		})
		s.start("a", order{URLs: []string{slow.url}, RetryFor: "1s", Options: options{"ttl": "1m"}}).leads(1).tell("return").ends("ok")
		s.history("a released")
	},

	"a second try stays with its server, and a third goes to the next": func(s *scene) {
		first := s.front(func(ctx context.Context, route string, _ int) {
			if route == "acquire" {
				<-ctx.Done()
			}
		})
		next := s.front(nil)
		s.start("a", order{URLs: []string{first.url, next.url}, Options: options{"ttl": "1m"}}).leads(1).tell("return").ends("ok")
		tries := first.saw("acquire")
		if len(tries) != 2 || len(next.saw("acquire")) != 1 || len(next.saw("release")) == 0 {
			s.Fatalf("the first server got %v, and the next %v and %v", tries, next.saw("acquire"), next.saw("release"))
		}
		s.gap(tries[1], next.saw("acquire")[0], 4500*time.Millisecond)
	},

	"a slow answer does not delay a later second try": func(s *scene) {
		f := s.front(func(ctx context.Context, route string, number int) {
			if route == "acquire" {
				time.Sleep(4 * time.Second)
			} else if route == "release" && number == 1 {
				<-ctx.Done()
			}
		})
		s.start("a", order{URLs: []string{f.url}, Options: options{"ttl": "1m"}}).leads(1).tell("return").ends("ok")
		s.gap(f.saw("release")[0], f.saw("release")[1], 2500*time.Millisecond)
	},

	"a renewal's second try that is still open serves as the next renewal": func(s *scene) {
		second, over := make(chan struct{}), make(chan struct{})
		f := s.front(func(ctx context.Context, route string, number int) {
			if route == "renew" && number == 1 {
				select {
				case <-second:
				case <-ctx.Done():
				}
			} else if route == "renew" && number == 2 {
				close(second)
				<-ctx.Done()
			} else if route == "renew" && number == 3 {
				close(over)
			}
		})
		a := s.start("a", order{URLs: []string{f.url}, Options: options{"ttl": "30s"}}).leads(1)
		s.await(over)
		a.tell("return").ends("ok")
		renewals := f.saw("renew")
		s.gap(renewals[0], renewals[1], 7500*time.Millisecond)
		s.gap(renewals[1], renewals[2], 7500*time.Millisecond)
	},

	"work starts though each second try takes a slow commit of its own": func(s *scene) {
		var row sync.Mutex
		f := s.front(func(_ context.Context, route string, _ int) {
			if route == "acquire" || route == "renew" {
				row.Lock()
				defer row.Unlock()
				time.Sleep(3500 * time.Millisecond)
			}
		})
		s.start("a", order{URLs: []string{f.url}, Options: options{"ttl": "18s"}}).leads(1).tell("return").ends("ok")
		s.history("a released")
	},

	"an observer's first request is short, so a dead connection is soon left": func(s *scene) {
		watch := path.Base(s.name)
		f := s.front(func(ctx context.Context, route string, number int) {
			if route == watch && number == 1 {
				<-ctx.Done()
			}
		})
		s.start("a", extra).leads(1)
		s.start("o", order{Call: "observe", URLs: []string{f.url}}).says("observed held 1 -")
		for _, try := range f.saw(watch)[:2] {
			if wait, err := time.ParseDuration(fmt.Sprint(try.fields["wait"])); err != nil || wait > time.Second {
				s.Errorf("before any answer it sent %v", try.fields)
			}
		}
	},

	"eight quiet waits on one server make no probes": func(s *scene) {
		f := s.front(nil)
		if probes, _ := s.probesOfEightWaits(f, f.url); probes > 0 {
			s.Errorf("it made %d probes", probes)
		}
	},

	"eight quiet waits with another server to go to share their probes": func(s *scene) {
		f := s.front(nil)
		probes, took := s.probesOfEightWaits(f, f.url, s.servers[1].URL)
		if probes == 0 || probes > 2+int(took/(750*time.Millisecond)) {
			s.Errorf("it made %d probes in %v, want about one a second", probes, took)
		}
	},

	"a wait outlasts an outage, and says how long ago it began": func(s *scene) {
		const outage = 4 * time.Second
		due := time.Now().UTC().Add(-12 * time.Hour).Truncate(time.Hour)
		f := s.front(nil)
		p := testproxy.New(s, strings.TrimPrefix(f.url, "http://"))
		lost, began := holdBack(p, "/acquire"), time.Now()
		job := options{"schedule": fmt.Sprintf("0 %d * * *", due.Hour()), "wait": "5m"}
		a := s.start("a", order{URLs: []string{"http://" + p.Addr()}, RetryFor: "1s", Options: job})
		s.await(lost)
		p.Cut()
		time.Sleep(outage)
		p.Heal()
		a.leads(1)
		asked := f.saw("acquire")[0]
		if ago, err := time.ParseDuration(fmt.Sprint(asked.fields["asked_ago"])); err != nil || ago < outage || ago > asked.at.Sub(began) {
			s.Errorf("after an outage of %v it sent %v", outage, asked.fields)
		}
		if got := must(s.admin.Get(s.Context(), s.name)).Tick; !got.Equal(due) {
			s.Errorf("the tick is %v, want %v", got, due)
		}
	},
}

// gap checks the time between two tries. A busy machine may hold up either.
func (s *scene) gap(earlier, later arrival, want time.Duration) {
	s.Helper()
	if got := later.at.Sub(earlier.at); (got - want).Abs() > 1500*time.Millisecond {
		s.Errorf("a try followed another after %v, want %v", got, want)
	}
}

// probesOfEightWaits has one client wait for the lease and observe it seven times, and counts its probes for 6 s.
func (s *scene) probesOfEightWaits(f *front, urls ...string) (probes int, took time.Duration) {
	s.start("a", order{Options: options{"ttl": "1m"}, extra: true}).leads(1)
	s.queue("b", order{URLs: urls, Observers: 7})
	// Each observer asks once for the lease, and then waits for a change.
	s.until("all are in long waits", func(leasesvc.Lease) bool {
		return len(f.saw("acquire")) >= 2 && len(f.saw(path.Base(s.name))) >= 14
	})
	began, before := time.Now(), len(f.saw("healthz"))
	time.Sleep(6 * time.Second)
	return len(f.saw("healthz")) - before, time.Since(began)
}
