//go:build linux

package clients

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/fence"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

// effectsDatabase is not the service's.
func effectsDatabase(t *testing.T) string {
	url := testdb.URL(t)
	testdb.Exec(t, url, fence.SQL(), "CREATE TABLE effects (name text, text text)")
	return url
}

// wrote checks the texts that the scene's work has committed.
func (s *scene) wrote(want string) {
	s.Helper()
	query := "SELECT coalesce(string_agg(text, ' ' ORDER BY text), '') FROM effects WHERE name = $name$" + s.name + "$name$"
	if got := testdb.Value[string](s, s.effects, query); got != want {
		s.Errorf("the effects are %q, want %q", got, want)
	}
}

func (s *scene) awaitExpiry() {
	s.until("the term has expired", func(l leasesvc.Lease) bool { return l.State == leasesvc.StateFree })
}

// shares waits until the holders have so many slots each, in any order.
func (s *scene) shares(want ...int) {
	s.Helper()
	s.until(fmt.Sprint("the shares are ", want), func(l leasesvc.Lease) bool {
		counts := map[string]int{}
		for _, slot := range l.Slots {
			counts[slot.Holder]++
		}
		return slices.Equal(slices.Sorted(maps.Values(counts)), want)
	})
}

var once = order{Call: "once"}

// functions are the scenarios of once, transaction, finish, every and share.
var functions = map[string]func(*scene){
	"once gives every caller the first value, and not the checkpoint": func(s *scene) {
		s.start("a", once).leads(1).tell("save step-1").says("save").tell("fail").ends("failed")
		b := s.start("b", once).says("started 2 - step-1")
		s.start("c", once).ends("held")
		d := s.queue("d", order{Call: "once", Options: options{"wait": "5m"}})
		b.tell(`return reçu "1"`).ends(`value reçu "1"`)
		d.ends(`value reçu "1"`)
		s.start("e", order{Call: "once", extra: true}).ends(`value reçu "1"`)
	},

	"once costs two requests, and a duplicate one": func(s *scene) {
		// On a busy machine a request may stay open until it is due a probe. A needless probe comes every time.
		for range 3 {
			front := s.front(nil)
			event := order{Call: "once", URLs: []string{front.url}, Options: options{"wait": "5m", "ttl": "10m"}}
			s.start("a", event).leads(1).tell("return x").ends("value x")
			s.start("b", event).ends("value x")
			probed := min(len(front.saw("healthz")), 1)
			if got := fmt.Sprint(len(front.arrivals)-probed, len(front.saw("acquire")), len(front.saw("release"))); got != "2 2 1" {
				s.Fatalf("the requests were %v", front.arrivals)
			}
			if probed == 0 {
				return
			}
			s.witness.Check()
			s.name, s.witness = s.name+" again", witness.New(s.T)
		}
		s.Error("each of three events had a probe")
	},

	"once refuses another fingerprint, and a missing id": func(s *scene) {
		body := strings.Repeat("größe ", 1000)
		s.start("a", order{Call: "once", Options: options{"fingerprint": body}}).leads(1).tell("return x").ends("value x")
		s.start("b", order{Call: "once", Options: options{"fingerprint": body + "."}}).ends("conflict")
		s.start("c", order{Call: "once", Options: options{"fingerprint": body}, extra: true}).ends("value x")
		s.name += "/"
		s.start("d", once).ends("invalid")
	},

	"once takes a 500 for a failure, and a value that cannot be stored for a success": func(s *scene) {
		s.start("a", once).leads(1).tell("respond 503").ends("status 503")
		s.start("b", once).leads(2).tell("unstorable").ends("unstorable")
		s.start("c", once).ends("done")
		s.history("a failed, b released")
	},

	"work that returns after it was cancelled is done": func(s *scene) {
		a := s.start("a", once).leads(1).tell("deafen").says("deafen").signal(syscall.SIGTERM)
		s.awaitRenewals(1)
		a.tell("return late").ends("value late")
		s.start("b", once).ends("value late")
	},

	"work that returns after its term has expired is done": func(s *scene) {
		a := s.start("a", once).leads(1).tell("deafen").says("deafen").signal(syscall.SIGSTOP)
		s.awaitExpiry()
		a.signal(syscall.SIGCONT).tell("return late").ends("value late")
		s.start("b", once).ends("value late")
	},

	"the refusal of a lease inside the work is the work's failure": func(s *scene) {
		other := must(s.admin.Acquire(s.Context(), s.name+" inner", leasesvc.Options{Once: true, TTL: time.Hour}))
		s.start("a", once).leads(1).tell("nest " + other.Name).ends("failed")
		must(s.admin.Release(s.Context(), other.Name, other.Secret, leasesvc.Result{Value: new(`"inner"`)}))
		s.start("b", once).leads(2).tell("nest " + other.Name).ends("failed")
		s.start("c", order{}).leads(3).tell("nest " + other.Name).ends("failed")
	},

	"a stale holder's transaction is refused, or evicted, as lost": func(s *scene) {
		takeOver := func(holder string, epoch int) *actor {
			must(s.admin.Revoke(s.Context(), s.name, int64(epoch-1), leasesvc.RevokeOptions{Force: true}))
			return s.start(holder, order{Options: options{"ttl": "1h"}}).leads(epoch).tell("deafen").says("deafen")
		}
		a := s.start("a", order{Options: options{"ttl": "1h"}}).leads(1).tell("deafen").says("deafen").tell("transaction a1").says("transaction")
		b := takeOver("b", 2).tell("open b1").says("open").tell("go").says("committed").tell("open b2").says("open")
		a.tell("transaction a2").ends("lost")
		c := takeOver("c", 3).tell("transaction c1").says("transaction")
		b.tell("go").ends("lost")
		c.tell("return").ends("ok")
		s.wrote("a1 b1 c1")
	},

	"what was finished before a crash is not done again": func(s *scene) {
		s.start("a", once).leads(1).tell("finish first").says("finish first").kill()
		s.start("b", order{Call: "once", Options: options{"wait": "5m"}}).leads(2).tell("finish second").says("finish first").tell("return first").ends("value first")
		s.wrote("first")
	},

	"a finish that commits after its term has expired is a success": func(s *scene) {
		job := order{Options: options{"tick": tick, "attempts": 2}}
		a := s.start("a", job).leads(1).tell("deafen").says("deafen").signal(syscall.SIGSTOP)
		s.awaitExpiry()
		a.signal(syscall.SIGCONT).tell("finish first").says("finish first").tell("return").ends("ok")
		s.start("b", job).leads(2).tell("finish second").says("finish first").tell("return").ends("ok")
		s.start("c", order{Options: options{"tick": "2026-01-03T03:00:00Z"}}).leads(3).tell("finish next").says("finish next").tell("return").ends("ok")
		s.wrote("first next")
	},

	"work that has committed and returned is neither lost nor a success, once its term has expired": func(s *scene) {
		outlast := func(a *actor) *actor {
			a.signal(syscall.SIGSTOP)
			s.awaitExpiry()
			return a.signal(syscall.SIGCONT)
		}
		job := order{Options: options{"once": true}}
		a := s.start("a", job).leads(1).tell("deafen").says("deafen").tell("transaction early").says("transaction")
		outlast(a).tell("return").ends("unreleased")
		b := s.start("b", job).leads(2).tell("deafen").says("deafen")
		outlast(b).tell("transaction late").says("transaction").tell("return").ends("unreleased")
		s.start("c", job).leads(3).tell("return").ends("ok")
		s.wrote("early late")
	},

	"a finish whose work returns a 500 is rolled back": func(s *scene) {
		s.start("a", once).leads(1).tell("finish 503").ends("failed")
		s.start("b", once).leads(2).tell("finish second").says("finish second").tell("return x").ends("value x")
		s.wrote("second")
	},

	"every runs a trigger, goes on after a failure, and drains": func(s *scene) {
		a := s.start("a", order{Call: "every", Options: options{"schedule": "0 0 29 2 *"}})
		s.until("the job is declared", func(l leasesvc.Lease) bool { return l.Expect != nil })
		must(s.admin.Trigger(s.Context(), s.name, 0))
		a.leads(1).tell("fail")
		s.awaitExpiry()
		must(s.admin.Trigger(s.Context(), s.name, 1))
		a.leads(2).signal(syscall.SIGTERM)
		began := time.Now()
		s.awaitRenewals(1)
		if l := must(s.admin.Get(s.Context(), s.name)); l.TTLMillis < 180_000 || time.Since(began) > 25*time.Second {
			s.Errorf("the TTL is %d ms, and a renewal took %v", l.TTLMillis, time.Since(began))
		}
		a.tell("finish run").says("finish run").tell("return").ends("cancelled")
		s.history("a failed, a released")
	},

	"every catches up on a tick that passed between two replicas": func(s *scene) {
		tick := time.Now().Add(30 * time.Second).UTC().Truncate(time.Minute).Add(time.Minute)
		job := order{Call: "every", Options: options{"schedule": tick.Format("4 15 * * *")}}
		must(s.admin.Expect(s.Context(), s.name, leasesvc.ExpectOptions{Schedule: tick.Format("4 15 * * *")}))
		time.Sleep(time.Until(tick))
		a := s.start("a", job).leads(1)
		if got := must(s.admin.Get(s.Context(), s.name)).Tick; !got.Equal(tick) {
			s.Errorf("it runs the tick of %v", got)
		}
		a.tell("return")
		s.awaitExpiry()
		a.signal(syscall.SIGTERM).ends("cancelled")
	},

	"members share evenly, yield to a writer, and hand over when they go": func(s *scene) {
		member := order{Call: "share", Options: options{"slots": 5}}
		a := s.start("a", member)
		s.shares(5)
		b := s.start("b", member)
		s.shares(2, 3)
		s.start("writer", order{Options: options{"wait": "5m"}, extra: true}).leads(1).tell("return").ends("ok")
		s.shares(2, 3)
		a.signal(syscall.SIGTERM).ends("cancelled")
		s.shares(5)
		b.signal(syscall.SIGTERM).ends("cancelled")
		s.shares()
	},
}

func TestMembersInThreeLanguagesShareOneNameEvenly(t *testing.T) {
	t.Parallel()
	playAll(t, languages[:1], map[string]func(*scene){"share": func(s *scene) {
		var members []*actor
		for _, s.language = range languages {
			members = append(members, s.start(s.language.name, order{Call: "share", Options: options{"slots": 16}}))
		}
		s.shares(3, 3, 3, 3, 4)
		members[1].kill()
		members[3].signal(syscall.SIGTERM).ends("cancelled")
		s.shares(5, 5, 6)
	}})
}
