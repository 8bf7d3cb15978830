package alerts

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// The exported names here are for the tests in package alerts_test, which may import the stores.

// StoryStart is half past an hour.
var StoryStart = time.Date(2030, 1, 1, 0, 30, 0, 0, time.UTC)

// Story is one lease under the real rules, on a clock of its own. Each of its
// words is a request, or a time that passes.
type Story struct {
	// Events are those that its looks have raised.
	Events []string

	now     time.Time
	record  *rules.Record
	history []rules.Ended // newest first
	memory  memory
}

func NewStory(name string) *Story { return &Story{now: StoryStart, record: &rules.Record{Name: name}} }

// Request is what a word asks of the lease as it is now.
func (s *Story) Request(word string) rules.Request {
	name, epoch := s.record.Name, s.record.Epoch
	hourly, _ := schedule.Parse("0 * * * *", "UTC")
	next, current := strings.Repeat("s", int(epoch+1)), strings.Repeat("s", int(epoch))
	const ttl = 10 * time.Minute
	return map[string]rules.Request{
		"hourly":   &rules.Expect{Name: name, Schedule: hourly},
		"tolerant": &rules.Expect{Name: name, Schedule: hourly, Failures: 2},
		"held":     &rules.Expect{Name: name, Held: true},
		"none":     &rules.Expect{Name: name},
		"pause":    &rules.Pause{Name: name},
		"nap":      &rules.Pause{Name: name, For: 20 * time.Minute},
		"resume":   &rules.Resume{Name: name},
		"retry":    &rules.Retry{Name: name, Epoch: epoch},
		"lock":     &rules.Acquire{Name: name, Holder: "h", Secret: next, TTL: ttl},
		"tick":     &rules.Acquire{Name: name, Holder: "h", Secret: next, TTL: ttl, Schedule: hourly},
		"twice":    &rules.Acquire{Name: name, Holder: "h", Secret: next, TTL: ttl, Schedule: hourly, Attempts: 2},
		"bare":     &rules.Acquire{Name: name, Holder: "h", Secret: next, TTL: ttl, Tick: s.now.Truncate(time.Hour)},
		"hang":     &rules.Acquire{Name: name, Holder: "h", Secret: next, TTL: 24 * time.Hour, Schedule: hourly},
		"killed":   &rules.Release{Name: name, Secret: current, ExitCode: 137},
		"ok":       &rules.Release{Name: name, Secret: current},
		"fail":     &rules.Release{Name: name, Secret: current, ExitCode: 1},
		"unstart":  &rules.Release{Name: name, Secret: current, ExitCode: rules.NoExitCode, Unstarted: true},
		"revoke":   &rules.Revoke{Name: name, Epoch: epoch, Force: true},
	}[word]
}

func (s *Story) status() rules.Status {
	return believedStatus(rules.Row{Record: s.record}, rules.Era{}, s.now)
}

// Step reports false, and changes nothing, if the rules refuse the word.
func (s *Story) Step(word string) bool {
	if span, err := time.ParseDuration(word); err == nil {
		s.now = s.now.Add(span)
		return true
	}
	d := rules.NewDraft(rules.Row{Record: s.record}, rules.Era{}, s.now)
	if _, refusal := d.Decide(s.Request(word)); refusal != nil {
		return false
	}
	write := d.Writes()[0]
	s.record = write.Record
	for _, entry := range write.History {
		s.history = slices.Insert(s.history, 0, *entry.Term)
	}
	return true
}

func (s *Story) Look() {
	l := look{before: s.memory, status: s.status(), history: s.history}
	var events []event
	s.memory, events = decide(l.before, l.status, l.newTerms())
	for _, e := range events {
		s.Events = append(s.Events, strings.TrimPrefix(string(e.Type), "lease."))
	}
}

var (
	// kinds are the words of a job, a leader, a plain lock, and a job with no schedule.
	kinds = [][]string{
		strings.Fields("hourly tolerant none pause nap resume resume retry lock tick tick twice twice hang killed ok fail fail unstart revoke"),
		strings.Fields("held held none pause nap resume resume lock lock ok fail fail unstart revoke"),
		strings.Fields("lock ok fail unstart revoke"),
		strings.Fields("bare bare retry lock ok fail unstart revoke"),
	}
	spans = strings.Fields("3s 15s 3m 10m 11m 30m 1h")
)

// RandomWord is a request that suits the nth lease. The rules may refuse it.
func RandomWord(random *rand.Rand, n int) string {
	words := kinds[n%len(kinds)]
	return words[random.IntN(len(words))]
}

func RandomSpan(random *rand.Rand) string { return spans[random.IntN(len(spans))] }
