package alerts

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// maxNote is how many characters of a term's note a line shows.
	maxNote = 200
	// examplesInLine is how many of a summary's names a line shows.
	examplesInLine = 3
)

// author writes messages for the queue.
type author struct {
	describe func(rules.Status) []byte
	base     PublicURL
}

func (a author) message(t Target, e event, st rules.Status) Message {
	if e.Term != nil {
		// Later terms may have ended by now, and the receiver wants to see this one.
		r := *st.Record
		r.Previous, st.Record = e.Term, &r
	}
	m := Message{Target: t.ID, ID: newMessageID(kindOf(st)), Lease: st.Name, Type: e.Type}
	if t.Format != Webhook {
		m.Body = oneLine(eventText(e, st))
		return m
	}
	if e.Type == Closed {
		e.Type = Recovered // which is what a receiver closes an incident for
	}
	m.Body = webhookBody(e, struct {
		Lease  json.RawMessage `json:"lease"`
		Reason closing         `json:"reason,omitzero"`
		URL    string          `json:"url,omitzero"`
	}{a.describe(st), e.Closing, a.base.page(m.Lease)})
	return m
}

// summary reports false if the target has no use for it.
func (a author) summary(t Target, s summary, now time.Time) (Message, bool) {
	m := Message{Target: t.ID, ID: newMessageID(s.Kind), Lease: s.Kind.subject(s.Prefix), Type: Summary, Body: oneLine(summaryText(s))}
	switch {
	case t.Format == Webhook:
		m.Body = webhookBody(event{Type: Summary, At: now}, struct {
			summary
			URL string `json:"url,omitzero"`
		}{s, a.base.page(m.Lease)})
	case t.Format == PagerDuty && s.Standing == 0:
		m.Type = Recovered
	case t.Format == PagerDuty:
		// Recoveries alone must not reopen an incident that somebody has resolved.
		return m, s.Failed+s.Overdue > 0
	}
	return m, true
}

// lockID begins the ID of a plain lock's message, since the queue keeps its kind nowhere else.
const lockID = "msg_lock_"

func newMessageID(kind leaseKind) string {
	if kind == locks {
		return lockID + rand.Text()
	}
	return "msg_" + rand.Text()
}

func webhookBody[Data any](e event, data Data) string {
	return toJSON(struct {
		Type      EventType `json:"type"`
		Timestamp time.Time `json:"timestamp"`
		Data      Data      `json:"data"`
	}{e.Type, e.At.UTC().Truncate(time.Millisecond), data})
}

// toJSON is for this package's own types, which can all be encoded.
func toJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func eventText(e event, st rules.Status) string {
	at := e.At.UTC().Format("2006-01-02 15:04:05 UTC")
	switch {
	case e.Type == Recovered:
		return fmt.Sprintf("%s recovered at %s.", st.Name, at)
	case e.Type == Closed:
		return fmt.Sprintf("%s was %s, so its alert is closed.", st.Name, e.Closing)
	case e.Type == Overdue:
		return fmt.Sprintf("%s has been overdue since %s: %s.", st.Name, at, whyOverdue(st))
	case st.FleetTrouble() != "":
		return fmt.Sprintf("The crontab of %s has needed attention since %s: %s.", st.Name, at, st.FleetTrouble())
	case st.LastFailed():
		return fmt.Sprintf("%s failed at %s%s", st.Name, at, causeOf(st.Previous))
	}
	return fmt.Sprintf("%s failed at %s.", st.Name, at)
}

func whyOverdue(st rules.Status) string {
	switch {
	case st.Trouble() == rules.TroubleUnreadable:
		return "its row is damaged, which 'leasesvc forget' repairs"
	case st.Trouble() == rules.TroubleFuture:
		return "its last tick or success is dated in the future, so check the database's clock and run 'leasesvc recover'"
	case st.Schedule == "":
		return "nobody holds it"
	case st.State() != rules.StateFree && st.Overdue():
		return fmt.Sprintf("a run is in the way of its next tick, and has gone on for %v on %s", st.Now.Sub(st.AcquiredAt).Round(time.Second), st.Holder)
	case st.Line != nil && st.Line.Waiting:
		return "the job that it replaces is still running, or a daemon that reports no version still has that"
	}
	return fmt.Sprintf("a tick of %s (%s) has had no success", st.Schedule, st.Timezone)
}

func causeOf(t *rules.Ended) string {
	cause := fmt.Sprintf("exit code %d", t.ExitCode)
	switch t.Outcome {
	case rules.Expired:
		cause = "the host fell silent in mid-run"
	case rules.Unstarted:
		cause = "the command could not start, " + cause
	}
	cause = fmt.Sprintf(" on %s: %s.", t.Holder, cause)
	if t.Note != "" {
		cause += fmt.Sprintf(" Note: %.*s", maxNote, t.Note)
	}
	return cause
}

func summaryText(s summary) string {
	text := "Further alerts of " + string(s.Kind)
	if s.Prefix != "" {
		text += " under " + s.Prefix
	}
	text += fmt.Sprintf(" are summed up: %d failed, %d overdue, %d recovered.", s.Failed, s.Overdue, s.Recovered)
	if s.Unrecovered > 0 {
		return text + fmt.Sprintf(" The flood is over, though %d have not recovered.", s.Unrecovered)
	}
	text += fmt.Sprintf(" In all, %d are still in trouble.", s.Standing)
	if len(s.Examples) > 0 {
		text += " The new ones include " + strings.Join(s.Examples[:min(len(s.Examples), examplesInLine)], ", ") + "."
	}
	return text
}

// oneLine keeps a note from posing as another alert.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
