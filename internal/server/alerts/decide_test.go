package alerts

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

func TestEachChangeGivesOneEventHoweverOftenItIsLookedAt(t *testing.T) {
	// All are looked at after every step, and again only at the first step, at each | and at the end.
	for steps, want := range map[string]string{
		"lock fail lock fail lock ok":                         "failed recovered",
		"lock 1h lock ok":                                     "",
		"lock fail lock unstart lock revoke":                  "failed",
		"hourly 30m tick ok 59m":                              "",
		"hourly 30m tick fail 5m 55m tick ok":                 "failed recovered",
		"hourly 30m tick 11m":                                 "failed",
		"hourly 33m tick ok":                                  "overdue recovered",
		"hourly 33m tick fail":                                "overdue failed",
		"hourly 30m twice 5m fail 10s twice ok":               "",
		"hourly 30m twice fail twice fail":                    "failed",
		"hourly 30m twice fail 3m | 57m twice ok":             "overdue failed recovered",
		"hourly 30m twice fail 3m | 57m":                      "overdue failed",
		"hourly 30m twice fail | none":                        "failed closed",
		"hourly 30m twice 11m twice ok":                       "failed recovered",
		"hourly 30m twice killed twice ok":                    "failed recovered",
		"tolerant 30m tick killed":                            "failed",
		"hourly 30m hang 61m":                                 "",
		"hourly 30m hang 63m | ok":                            "overdue recovered",
		"hourly 30m hang 63m | killed":                        "overdue failed",
		"hourly 30m hang pause 3h resume 1m":                  "",
		"hourly 30m tick fail | retry tick ok":                "failed recovered",
		"tolerant 30m tick fail 5m 55m tick ok":               "",
		"tolerant 30m tick fail | retry tick fail":            "",
		"tolerant 30m tick fail 1h tick fail":                 "failed",
		"tolerant 30m tick fail 63m":                          "overdue",
		"hourly pause 3h resume 1m":                           "",
		"hourly 33m | pause 1h resume":                        "overdue",
		"hourly 33m | none | hourly 1h":                       "overdue closed overdue",
		"hourly 30m tick fail | none 1h":                      "failed closed",
		"hourly 30m tick fail none":                           "failed closed",
		"hourly 30m tick | none fail":                         "failed closed",
		"hourly 30m tick fail | none | hourly 1m":             "failed closed failed",
		"held lock fail | lock none 1h":                       "failed closed",
		"lock fail | none | lock fail":                        "failed closed failed",
		"hourly 30m tick ok | -24h":                           "overdue",
		"lock fail | lock 1h held 1h":                         "failed",
		"held lock 11m lock 13m lock":                         "overdue recovered",
		"held lock fail lock 1s fail lock 1s fail 5m lock 1m": "failed recovered",
	} {
		for _, always := range []bool{true, false} {
			s := NewStory("job")
			for i, word := range strings.Fields(steps) {
				if word != "|" && !s.Step(word) {
					t.Fatalf("%s: step %d is refused", steps, i)
				}
				if always || i == 0 || word == "|" {
					s.Look()
				}
			}
			s.Look()
			if got := strings.Join(s.Events, " "); got != want {
				t.Errorf("%s (looked at always: %v) gave %q, want %q", steps, always, got, want)
			}
		}
	}
}

func TestAnUnstartedTermIsNoRecovery(t *testing.T) {
	s := NewStory("job")
	for _, word := range strings.Fields("held 3m lock unstart") {
		if s.Step(word); word != "lock" {
			s.Look()
		}
	}
	if got := strings.Join(s.Events, " "); got != "overdue" {
		t.Errorf("the events are %q", got)
	}
}

func TestTroubleThatLastsHasAnAlertAndASuccessHasNone(t *testing.T) {
	for seed := range uint64(1000) {
		random, s, steps := rand.New(rand.NewPCG(seed, 0)), NewStory("job"), ""
		for range 30 {
			word := RandomWord(random, int(seed))
			if random.IntN(4) == 0 {
				word = RandomSpan(random)
			}
			if !s.Step(word) {
				continue
			}
			steps += word + " "
			told := len(s.Events)
			s.Look()
			st := s.status()
			switch {
			case word == "ok" && st.Trouble() == "" && st.Previous.EndedAt.Equal(s.now) && succeeded(st.Previous) && s.memory.Alert != "":
				t.Fatalf("%s: an alert stands after a success", steps)
			case len(s.Events) > told && s.memory.Alert == Overdue && st.State() == rules.StateFree && !st.Overdue():
				t.Fatalf("%s: %s raised overdue, which the lease is not", steps, word)
			}
		}
		s.Step("3h")
		s.Look()
		st := s.status()
		failedForGood := st.Trouble() == rules.TroubleFailed && st.AttemptsLeft() == 0 && !strings.Contains(steps, "tolerant")
		if (failedForGood || st.Overdue() && st.Paused == nil) && s.memory.Alert == "" {
			t.Fatalf("%s: it is %s, and nobody was told: %v", steps, st.Trouble(), s.Events)
		}
	}
}

func TestANewTargetHearsOnlyOfTroubleThatStands(t *testing.T) {
	added := time.Now()
	target, old := Target{ID: 2, CreatedAt: added}, added.Add(-time.Hour)
	toldOthers := memory{Alert: Failed, AlertAt: old, Told: 1}
	if got := eventsFor(target, toldOthers, toldOthers, nil); len(got) != 1 || got[0].Type != Failed {
		t.Errorf("a standing failure gave %v", got)
	}
	if got := eventsFor(target, toldOthers, memory{}, []event{{Type: Recovered, At: added}}); got != nil {
		t.Errorf("a recovery from an unknown failure gave %v", got)
	}
	if got := eventsFor(target, memory{}, memory{}, []event{{Type: Failed, At: old}, {Type: Recovered, At: old}}); got != nil {
		t.Errorf("old history gave %v", got)
	}
}
