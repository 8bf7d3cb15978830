package dashboard

import (
	"strconv"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// Form is one of an admin's forms, with its fields as they were typed.
type Form struct {
	// Action is revoke, pause, resume, retry or trigger.
	Action, Name string
	// Epoch, Tick and Since name the term, tick and pause that the page showed, so that a stale page acts on no other.
	Epoch, Tick, Since string
	Reason, For        string
	Force              bool
}

// shownForm is a Form as its template needs it. Row is nil if the form is to be sent again.
type shownForm struct {
	Form
	Root string
	Row  *row
}

// Form is an empty form for what the page shows.
func (r *row) Form(action string) shownForm {
	form := Form{Action: action, Name: r.Name, Epoch: strconv.FormatInt(r.Epoch, 10)}
	switch action {
	case "retry":
		form.Tick = r.TickToRetry().UTC().Format(time.RFC3339Nano)
	case "resume":
		form.Since = r.PausedAsNowSince().UTC().Format(time.RFC3339Nano)
	}
	return shownForm{form, r.Root, r}
}

// Queued reports whether a run that an admin asked for is still to come.
func (r *row) Queued() bool {
	return !r.RetiredJob() && (!r.RetryTick().IsZero() || r.TriggerWaiting())
}

// TickToRetry is the tick that Run again would reopen, or zero if there is none.
// It asks the rule itself, on a draft that is never written.
func (r *row) TickToRetry() time.Time {
	if !r.RetryTick().IsZero() || r.RetiredJob() {
		return time.Time{}
	}
	after, refusal := rules.NewDraft(rules.Row{Record: r.Record}, rules.Era{}, r.Now).Decide(&rules.Retry{Epoch: r.Epoch})
	tick := after.RetryTick()
	// A healthy job's new tick is about to be started anyway.
	justCome := r.Trouble() == "" && r.Now.Sub(tick) < startAllowance && (r.Previous == nil || !r.Previous.Tick.Equal(tick))
	if refusal != nil || justCome {
		return time.Time{}
	}
	return tick
}
