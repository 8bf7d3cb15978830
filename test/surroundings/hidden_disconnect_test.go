package surroundings

import (
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

// A client's first wait is short. This matches the next, which outlasts the test's steps.
var longWait = regexp.MustCompile(`wait=\d\d`)

func TestAKilledWaiterWhoseDisconnectIsHiddenCostsNoTermAndNoAttempt(t *testing.T) {
	t.Parallel()
	tick := thisSecond()
	for kind, c := range map[string]struct {
		flags []string
		want  string
	}{
		"tick":    {[]string{"--tick", tick, "--wait", "5m", "--ttl", "1h"}, "job " + tick + " 1"},
		"standby": {[]string{"--standby", "--ttl", "1h"}, "job"},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testdb.URL(t))
			release, jobs := s.occupy("job"), s.newLedger()
			front := testproxy.New(t, s.servers[0].Addr())
			front.HideDisconnects()
			var waiting atomic.Bool
			front.BlackHoleAt(func(sent []byte) (int, bool) {
				waiting.CompareAndSwap(false, longWait.Match(sent))
				return 0, false // it only watches
			})
			s.urls = []string{"http://" + front.Addr()}

			doomed := jobs.run("job", append(c.flags, "--holder", "doomed")...)
			s.eventually("the first candidate is in a long wait", waiting.Load)
			s.awaitCandidates("job", 1)
			live := jobs.run("job", append(c.flags, "--holder", "live")...)
			s.awaitCandidates("job", 2)
			doomed.Kill()
			release()

			live.WantExit(0)
			jobs.want(c.want)
			terms := s.history("job")
			if len(terms) != 3 || terms[1].Holder != "doomed" || terms[1].Outcome != "unstarted" {
				t.Fatalf("the history is %+v", terms)
			}
			// The servers allow longer when their writes are slow, which a busy machine can make them.
			if lasted := terms[1].EndedAt.Sub(terms[1].AcquiredAt); lasted > 15*time.Second {
				t.Errorf("the dead candidate's term lasted %v", lasted)
			}
			t.Logf("the live candidate led %v after the release", terms[2].AcquiredAt.Sub(terms[0].EndedAt))
		})
	}
}
