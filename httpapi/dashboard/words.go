package dashboard

import (
	"cmp"
	"fmt"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// A job has runs, which succeed or fail. Only locks and elections have terms and epochs.

// stillOpen stands for the outcome of a term that has not ended.
const stillOpen rules.Outcome = "held"

// word is a state or an outcome. Its Tone is the class that gives it a colour.
type word struct{ Tone, Text string }

func plain(text string) word { return word{text, text} }

// Outcome words how a term ended.
func (r *row) Outcome(term rules.Ended) word {
	switch {
	case !r.IsJob():
	case term.Outcome == stillOpen:
		return plain("running")
	case term.ExitCode == 0 && term.Outcome != rules.Unstarted:
		return plain("succeeded")
	case term.Outcome == rules.Expired:
		return word{"expired", "fell silent"}
	case term.Outcome == rules.Unstarted && term.Failure():
		return word{"failed", "could not start"}
	case term.Outcome == rules.Unstarted:
		return word{"unstarted", "did not start"}
	}
	return plain(string(term.Outcome))
}

// Ending is Outcome with any exit code.
func (r *row) Ending(term rules.Ended) word {
	w := r.Outcome(term)
	if term.ExitCode > 0 {
		w.Text += fmt.Sprint(", exit ", term.ExitCode)
	}
	return w
}

// Badges are the words for the lease's state, the most urgent first.
func (r *row) Badges() (badges []word) {
	add := func(badge word, applies bool) {
		if applies {
			badges = append(badges, badge)
		}
	}
	job := r.IsJob()
	add(plain("unreadable"), r.Unreadable())
	add(plain("future"), r.Trouble() == rules.TroubleFuture)
	add(plain("crontab"), r.Trouble() == rules.TroubleCrontab)
	add(plain("retired"), r.RetiredJob())
	add(plain("failed"), r.Failed())
	add(plain("missed"), r.Missed())
	add(plain("overdue"), r.Schedule == "" && r.Overdue())
	add(plain("blocking"), r.Running() && r.Overdue())
	add(plain("running"), job && r.State() == rules.StateHeld)
	add(plain("stopping"), job && r.State() == rules.StateRevoked)
	add(plain("revoked"), job && r.Revoked())
	add(plain(string(r.State())), !job && r.Running())
	add(plain("paused"), r.Paused != nil)
	add(plain("queued"), r.Queued())
	add(plain("done"), r.Done)
	add(word{"slots", r.SlotsUsed()}, r.HasSlots()) // in place of "free", which would suggest that there is room
	switch {
	case badges != nil:
		return badges
	case !job:
		return []word{plain("free")}
	case r.Previous == nil:
		return []word{{"free", "not run yet"}}
	}
	return []word{r.Outcome(*r.Previous)}
}

// SlotsUsed words how full the name is, as far as that is known.
func (r *row) SlotsUsed() string {
	switch {
	case r.slotsInUse != nil && r.SlotCount > 0:
		return fmt.Sprintf("%d of %d in use", *r.slotsInUse, r.SlotCount)
	case r.slotsInUse != nil:
		return fmt.Sprintf("%d in use", *r.slotsInUse)
	case r.SlotCount > 0:
		return countOf(r.SlotCount, "slot")
	}
	return "slots"
}

// Noun is what the pages call one of the lease's terms.
func (r *row) Noun() string {
	if r.IsJob() {
		return "run"
	}
	return "term"
}

// incident is a lease's trouble in a line. Host and Since may be unknown.
type incident struct {
	What, Host string
	Since      time.Time
}

// Incident is for a lease that is in trouble.
func (r *row) Incident() incident {
	last := cmp.Or(r.Previous, &rules.Ended{})
	switch {
	case r.Unreadable():
		return incident{What: "This row cannot be read. Unless a later release wrote it, repair it with 'leasesvc forget'."}
	case r.FleetTrouble() != "":
		return incident{What: r.FleetTrouble()}
	case r.Trouble() == rules.TroubleFuture:
		return incident{What: "Its last tick or success is dated in the future."}
	case r.Running():
		return incident{"Running for " + span(r.Age()) + ", and in the way of a tick", r.Holder, r.Blocking()}
	case r.Missed():
		return incident{"No success since the tick of " + r.ShortStamp(r.MissedTick()), last.Holder, r.MissedTick()}
	case r.Failed():
		return incident{"The last " + r.Noun() + " " + r.Ending(*last).Text, last.Holder, last.EndedAt}
	case r.Revoked():
		return incident{"The last " + r.Noun() + " was " + string(last.Outcome), last.Holder, last.EndedAt}
	}
	return incident{"It should be held, and is not", last.Holder, r.OverdueAt().Add(-r.Late())}
}

// describe is the label of a term in a chart.
func (r *row) describe(term rules.Ended) string {
	label := fmt.Sprintf("%s: %s, %s from %s", term.Holder, r.Ending(term).Text, span(lasted(term)), r.Stamp(term.AcquiredAt))
	if r.IsJob() {
		return label
	}
	return fmt.Sprintf("Epoch %d, %s", term.Epoch, label)
}

// count is how many there are. With More, counting stopped there.
type count struct {
	N    int
	More bool
}

func (c count) String() string {
	digits := fmt.Sprint(c.N) // no count reaches a million
	if c.N >= 1000 {
		digits = fmt.Sprintf("%d,%03d", c.N/1000, c.N%1000)
	}
	if c.More {
		return "at least " + digits
	}
	return digits
}

// Of words the count with its noun.
func (c count) Of(noun string) string {
	if c.N != 1 {
		noun += "s"
	}
	return c.String() + " " + noun
}

func countOf(n int, noun string) string { return count{N: n}.Of(noun) }
