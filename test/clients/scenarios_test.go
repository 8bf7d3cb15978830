//go:build linux

package clients

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"syscall"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

const tick = "2026-01-02T03:00:00Z"

var extra = order{extra: true}

// scenarios is what every SDK must do. After each, the witnesses must show no overlap.
var scenarios = map[string]func(*scene){
	"a holder keeps rivals out beyond its TTL, and a long wait is followed by a whole term": func(s *scene) {
		a := s.start("a", order{}).leads(1)
		b := s.queue("b", order{})
		s.start("c", order{Options: options{"wait": "1500ms"}}).ends("held")
		s.awaitRenewals(5)
		a.tell("return").ends("ok")
		b.leads(2).tell("fail").ends("failed")
		s.history("a released, b failed")
	},

	"lost replies start no second term and end none": func(s *scene) {
		p, urls := s.proxy()
		lost := loseReply(p, "/acquire")
		a := s.start("a", order{URLs: urls}).leads(1)
		s.await(lost)
		s.await(loseReply(p, "/renew"))
		s.awaitRenewals(3)
		lost = loseReply(p, "/release")
		a.tell("return").ends("ok")
		s.await(lost)
		s.history("a released")
	},

	"a holder and a candidate leave a silent server": func(s *scene) {
		p, urls := s.proxy()
		urls = append(urls, s.servers[1].URL)
		a := s.start("a", order{URLs: urls}).leads(1)
		b := s.queue("b", order{URLs: urls})
		s.awaitRenewals(2) // b is now in a long wait
		p.BlackHole()
		silenced := time.Now()
		s.awaitRenewals(2)
		a.tell("return").ends("ok")
		b.leads(2)
		if took := time.Since(silenced); took > 20*time.Second {
			s.Errorf("b took %v, so it sat out its wait", took)
		}
	},

	"a holder that is cut off stops before its rival starts": func(s *scene) {
		p, urls := s.proxy()
		a := s.start("a", order{URLs: urls}).leads(1)
		b := s.queue("b", extra)
		p.BlackHole()
		b.leads(2)
		s.awaitRenewals(1) // time for an overlap to show
		p.Heal()
		a.ends("lost")
		s.history("a expired")
	},

	"a revoke stops the work, and its last checkpoint is kept": func(s *scene) {
		p, urls := s.proxy()
		a := s.start("a", order{}).leads(1)
		b := s.queue("b", order{URLs: urls})
		s.revoke(1)
		a.ends("lost")
		b.leads(2).tell("save 1").says("save")
		saving := holdBack(p, "checkpoint")
		b.tell("save 2")
		s.await(saving)
		s.revoke(2)
		p.Heal()
		b.ends("lost")
		s.history("a revoked, b revoked")
		s.start("c", extra).says("started 3 - 2")
	},

	"a campaign stands again after a loss, and steps down when cancelled": func(s *scene) {
		p, urls := s.proxy()
		a := s.start("a", order{Call: "campaign"}).leads(1)
		b := s.queue("b", order{Call: "campaign", URLs: urls})
		s.revoke(1)
		b.leads(2)
		s.awaitCandidate("a")
		// A fence would fail the work like this, before a renewal has heard of the revoke.
		releasing := holdBack(p, "/release")
		b.tell("fail")
		s.await(releasing)
		s.revoke(2)
		p.Heal()
		a.leads(3).signal(syscall.SIGTERM).ends("cancelled")
		b.leads(4).tell("return").ends("ok")
		s.history("a revoked, b revoked, a released, b released")
	},

	"work that blocks keeps its term, or else knows at once that it is lost": func(s *scene) {
		a := s.start("a", order{Check: true}).leads(1)
		b := s.queue("b", extra)
		a.tell("block 11").says("block")
		if s.language.oneThread {
			a.ends("lost")
		} else {
			a.tell("return").ends("ok")
		}
		b.leads(2)
	},

	"a frozen process takes no step after its thaw": func(s *scene) {
		p, urls := s.proxy()
		a := s.start("a", order{URLs: urls, Check: true}).leads(1)
		b := s.queue("b", extra)
		a.signal(syscall.SIGSTOP)
		b.leads(2)
		p.Cut() // only its clocks can tell it
		a.signal(syscall.SIGCONT).ends("lost")
	},

	"cancelling leaves the queue, or fails the work": func(s *scene) {
		p, urls := s.proxy()
		p.HideDisconnects()
		a := s.start("a", order{}).leads(1)
		b := s.queue("b", order{URLs: urls})
		s.awaitRenewals(2) // b is now in a long wait
		b.signal(syscall.SIGTERM).ends("cancelled")
		if queue := must(s.admin.Get(s.Context(), s.name)).Candidates; len(queue) > 0 {
			s.Errorf("the queue still holds %v", queue)
		}
		a.signal(syscall.SIGTERM).ends("cancelled")
		s.history("a failed")
	},

	"a failed release is reported, and never hides the work's error": func(s *scene) {
		p, urls := s.proxy()
		a := s.start("a", order{URLs: urls, Options: options{"slots": 2}}).says("started 1 0 -")
		b := s.start("b", order{URLs: urls, Options: options{"slots": 2}, Witness: witness.New(s).Path()}).says("started 1 1 -")
		p.Cut()
		a.tell("fail")
		b.tell("return").ends("unreleased")
		a.ends("failed")
	},

	"a tick runs until it succeeds": func(s *scene) {
		job := order{Options: options{"tick": tick, "attempts": 3}}
		s.start("a", job).leads(1).tell("fail").ends("failed")
		s.start("b", job).leads(2).tell("return").ends("ok")
		s.start("c", job).ends("tick_taken")
	},

	"a grant that nobody heard costs no attempt": func(s *scene) {
		p, urls := s.proxy()
		p.HideDisconnects()
		a := s.start("a", extra).leads(1)
		b := s.queue("b", order{URLs: urls, Options: options{"tick": tick, "wait": "5m"}})
		s.awaitRenewals(2) // b is now in a long wait
		b.kill()
		a.tell("return").ends("ok")
		s.until("the dead candidate is granted a term", func(l leasesvc.Lease) bool { return l.Epoch == 2 })
		s.start("c", order{Options: options{"tick": tick}}).leads(3)
		s.history("a released, b unstarted")
	},

	"once runs until it succeeds, and then gives its result": func(s *scene) {
		event := order{Options: options{"once": true}}
		s.start("a", event).leads(1).tell("save half").says("save").tell("fail").ends("failed")
		s.start("b", event).says("started 2 - half").tell("return receipt").ends("ok")
		s.start("c", event).ends("done receipt")
		s.start("d", order{Options: options{"wait": "5m"}}).ends("held")
	},

	"slots admit that many holders": func(s *scene) {
		second := witness.New(s)
		s.start("a", order{Options: options{"slots": 2}, extra: true}).says("started 1 0 -")
		b := s.start("b", order{Options: options{"slots": 2}, Witness: second.Path()}).says("started 1 1 -")
		c := s.queue("c", order{Options: options{"slots": 2, "wait": "5m"}, Witness: second.Path()})
		b.tell("save mine").says("save").tell("return").ends("ok")
		c.says("started 2 1 mine").tell("return").ends("ok")
		second.Check()
	},

	"an observer follows the leader through a broken connection": func(s *scene) {
		p, urls := s.proxy()
		o := s.start("o", order{Call: "observe", URLs: urls})
		a := s.start("a", order{Options: options{"value": "first"}}).leads(1)
		o.says("observed held 1 first")
		p.Cut()
		a.tell("publish second").says("publish")
		p.Heal()
		o.says("observed held 1 second")
		a.tell("return").ends("ok")
		o.says("observed free 1 -").signal(syscall.SIGTERM).ends("cancelled")
	},

	"a holder and a candidate outlive their key": func(s *scene) {
		database, file := testdb.URL(s), s.TempDir()+"/key"
		keys := func(args ...string) string {
			out := testbin.Current(s).Run(s, 0, append([]string{"keys", "--database", database}, args...)...)
			return regexp.MustCompile(`lsk_\S+`).FindString(out)
		}
		old, next := keys("create", "old"), keys("create", "next")
		urls := []string{testbin.Serve(s, database).URL}
		s.manage(urls[0], next)
		write(file, old+"\n")
		a := s.start("a", order{URLs: urls, KeyFile: file}).leads(1)
		b := s.queue("b", order{URLs: urls, KeyFile: file})
		write(file, "LEASESVC_API_KEY=\""+next+"\"\r\n")
		keys("revoke", "old")
		stale := must(leasesvc.New(leasesvc.Config{URLs: urls, APIKey: old}))
		defer stale.Close()
		s.until("the old key is refused", func(leasesvc.Lease) bool {
			_, err := stale.Get(s.Context(), s.name)
			return err != nil
		})
		s.awaitRenewals(1)
		a.tell("return").ends("ok")
		b.leads(2)
	},

	"only leasesvc's own answers are believed": func(s *scene) {
		var urls []string
		for _, status := range []int{http.StatusOK, http.StatusConflict, http.StatusTemporaryRedirect} {
			impostor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Location", s.servers[0].URL+r.RequestURI)
				w.WriteHeader(status)
				fmt.Fprintf(w, `{"name":%q,"state":"held","epoch":1,"ttl_ms":9000,"cursor":"1","secret":"another's",`+
					`"status":%d,"code":"held","detail":"No."}`, s.name, status)
			}))
			defer impostor.Close()
			urls = append(urls, impostor.URL)
		}
		s.start("a", order{URLs: urls, RetryFor: "500ms"}).ends("unavailable")
		if _, err := s.admin.Get(s.Context(), s.name); !errors.Is(err, leasesvc.ErrNotFound) {
			s.Errorf("the redirect was followed: %v", err)
		}
	},

	"a gateway is used only if its certificate is trusted": func(s *scene) {
		urls, file := s.gateway()
		s.start("a", order{URLs: urls, RetryFor: "500ms"}).ends("unavailable")
		trust := []string{"SSL_CERT_FILE=" + file, "NODE_EXTRA_CA_CERTS=" + file, "DENO_CERT=" + file}
		s.start("b", order{URLs: urls, env: trust}).leads(1).tell("return").ends("ok")
	},
}
