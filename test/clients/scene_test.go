//go:build linux

package clients

import (
	"bytes"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

const (
	// ttl leaves a busy machine 3 s between telling the work to stop and a rival's start.
	ttl = 9 * time.Second
	// patience bounds every wait.
	patience = 60 * time.Second
)

func TestScenarios(t *testing.T) {
	playAll(t, languages, allScenarios())
}

func allScenarios() map[string]func(*scene) {
	all := maps.Clone(scenarios)
	maps.Copy(all, secondTries)
	maps.Copy(all, functions)
	return all
}

func playAll(t *testing.T, languages []language, scenarios map[string]func(*scene)) {
	database, effects := testdb.URL(t), effectsDatabase(t)
	servers := [2]*testbin.Server{testbin.Serve(t, database), testbin.Serve(t, database)}
	// Builds come first, so that they take no time from a holder.
	goProject()
	for _, l := range languages {
		l.project()
	}
	for name, play := range scenarios {
		for _, l := range languages {
			t.Run(name+"/"+l.name, func(t *testing.T) {
				t.Parallel()
				s := &scene{T: t, language: l, name: name + "/" + l.name + " ü?", servers: servers, effects: effects, witness: witness.New(t)}
				s.manage(servers[1].URL, "")
				play(s)
				s.witness.Check()
			})
		}
	}
}

// A scene is one scenario in one language. It has a lease of its own, whose name needs escaping.
type scene struct {
	*testing.T
	language language
	name     string
	// servers share one Postgres.
	servers [2]*testbin.Server
	// effects is the URL of the database that the work writes to.
	effects string
	admin   *leasesvc.Client
	witness *witness.Log
}

// manage says where the scene itself looks at the lease.
func (s *scene) manage(url, key string) {
	s.admin = must(leasesvc.New(leasesvc.Config{URLs: []string{url}, APIKey: key}))
	s.Cleanup(s.admin.Close)
}

// proxy returns a way to the first server that can be made to fail, and its URL.
func (s *scene) proxy() (*testproxy.Proxy, []string) {
	p := testproxy.New(s, s.servers[0].Addr())
	return p, []string{"http://" + p.Addr()}
}

// loseReply lets the next request for the route reach the server, and then silences its connection.
func loseReply(p *testproxy.Proxy, route string) <-chan struct{} {
	var begun bool // the body may come apart from the head
	return p.BlackHoleAt(func(sent []byte) (int, bool) {
		begun = begun || bytes.Contains(sent, []byte(route+" HTTP/"))
		return len(sent), begun && bytes.Contains(sent, []byte("secret"))
	})
}

// holdBack keeps the next request that matches the pattern from the server, until the proxy is healed.
func holdBack(p *testproxy.Proxy, pattern string) <-chan struct{} {
	matches := regexp.MustCompile(pattern).Match
	return p.BlackHoleAt(func(sent []byte) (int, bool) { return 0, matches(sent) })
}

func (s *scene) await(event <-chan struct{}) {
	s.Helper()
	select {
	case <-event:
	case <-time.After(patience):
		s.Fatal("the awaited request never came")
	}
}

func (s *scene) until(what string, holds func(leasesvc.Lease) bool) {
	s.Helper()
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		lease, err := s.admin.Get(s.Context(), s.name)
		if err == nil && holds(lease) {
			return
		}
		if err != nil && !errors.Is(err, leasesvc.ErrNotFound) || time.Since(began) > patience {
			s.Fatalf("waiting until %s: %+v, %v", what, lease, err)
		}
	}
}

// queue starts an actor, and waits until it is a candidate.
func (s *scene) queue(holder string, o order) *actor {
	s.Helper()
	if o.Options == nil {
		o.Options = options{"wait": "5m"}
	}
	a := s.start(holder, o)
	s.awaitCandidate(holder)
	return a
}

func (s *scene) awaitCandidate(holder string) {
	s.Helper()
	s.until(holder+" is queued", func(l leasesvc.Lease) bool {
		return slices.ContainsFunc(l.Candidates, func(c leasesvc.Candidate) bool { return c.Holder == holder })
	})
}

// awaitRenewals returns once the running term has been renewed n more times.
func (s *scene) awaitRenewals(n int) {
	s.Helper()
	last := must(s.admin.Get(s.Context(), s.name))
	s.until("the term is renewed", func(l leasesvc.Lease) bool {
		if l.Epoch != last.Epoch || l.State != leasesvc.StateHeld {
			s.Fatalf("the term has ended: %+v", l.Previous)
		}
		if l.ExpiresAt.After(last.ExpiresAt) {
			last, n = l, n-1
		}
		return n == 0
	})
}

func (s *scene) revoke(epoch int64) {
	must(s.admin.Revoke(s.Context(), s.name, epoch, leasesvc.RevokeOptions{}))
}

// history checks each ended term's holder and outcome, oldest first.
func (s *scene) history(want string) {
	s.Helper()
	var got []string
	for _, term := range slices.Backward(must(s.admin.History(s.Context(), s.name, 0))) {
		got = append(got, term.Holder+" "+term.Outcome)
	}
	if strings.Join(got, ", ") != want {
		s.Fatalf("the history is %q, want %q", got, want)
	}
}
