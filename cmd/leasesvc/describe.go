package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// describe lists what is known of a lease, as rows of a label and a value.
func describe(l leasesvc.Lease) [][]string {
	rows := [][]string{
		{"Name", l.Name},
		{"Crontab", lineOf(l.Line)},
		{"State", stateOf(l)},
		{"Trouble", troubleOf(l)},
		{"Paused", pauseOf(l.Paused)},
		{"Reason", l.RevokeReason},
		{"Holder", l.Holder},
		{"Successor", l.Successor},
		{"Epoch", strconv.FormatInt(l.Epoch, 10)},
		{"Value", l.Value},
		{"Checkpoint", l.Checkpoint},
		{"Priority", nonZero(l.Priority)},
		{"Acquired", moment(l.AcquiredAt)},
		{"Expires", expiry(l)},
		{"Available", moment(l.AvailableAt)},
		{"Tick", clock(l.Tick)},
	}
	if l.Attempts > 1 {
		rows = append(rows, []string{"Attempt", fmt.Sprintf("%d of %d", l.Attempt, l.Attempts)})
	}
	if l.Schedule != "" {
		rows = append(rows, []string{"Schedule", l.Schedule + " (" + cmp.Or(l.Timezone, "UTC") + ")"})
	}
	rows = append(rows,
		[]string{"Expected", expectationOf(l.Expect)},
		[]string{"Retry", retryOf(l)},
		[]string{"Trigger", triggerOf(l)},
		[]string{"Next tick", moment(l.NextTick)},
		[]string{"Last success", moment(l.LastSuccessAt)},
		[]string{"Retained", retentionOf(l)})
	if p := l.Previous; p != nil {
		rows = append(rows,
			[]string{"Previous", fmt.Sprintf("epoch %d, %s, %s %s", p.Epoch, p.Holder, outcomeOf(p), relative(p.EndedAt))},
			[]string{"Note", remarks(p)})
	}
	for _, slot := range l.Slots {
		rows = append(rows, []string{
			"Slot " + strings.TrimPrefix(slot.Name, l.Name+":slot-"),
			fmt.Sprintf("%s (%s, epoch %d, expires %s)", slot.Holder, stateOf(slot), slot.Epoch, expiry(slot)),
		})
	}
	for i, candidate := range l.Candidates {
		rows = append(rows, []string{fmt.Sprintf("Candidate %d", i+1), candidateOf(candidate)})
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

// stateOf is one word without spaces, such as "free,paused,failed".
func stateOf(l leasesvc.Lease) string {
	words := []string{string(l.State)}
	if l.Unconfirmed {
		words = append(words, "unconfirmed")
	}
	if l.Done {
		words = append(words, "done")
	}
	if l.Paused != nil {
		words = append(words, "paused")
	}
	if l.Trouble != "" {
		words = append(words, string(l.Trouble))
	}
	if l.Overdue && l.Trouble != leasesvc.TroubleOverdue {
		words = append(words, "overdue")
	}
	return strings.Join(words, ",")
}

func candidateOf(c leasesvc.Candidate) string {
	if c.Slots > 0 {
		return fmt.Sprintf("%s (priority %d, for a slot of %d)", c.Holder, c.Priority, c.Slots)
	}
	return fmt.Sprintf("%s (priority %d)", c.Holder, c.Priority)
}

func retentionOf(l leasesvc.Lease) string {
	if l.RetainMillis == 0 {
		return ""
	}
	return "until it has been free for " + span(time.Duration(l.RetainMillis)*time.Millisecond)
}

// troubleOf says what is wrong, and what to do next.
func troubleOf(l leasesvc.Lease) string {
	switch {
	case l.Trouble == leasesvc.TroubleFuture:
		return "a tick or a success is dated in the future; 'leasesvc recover' clears it"
	case l.Trouble == leasesvc.TroubleUnreadable:
		return "the stored lease is damaged; 'leasesvc forget' repairs it"
	case l.Trouble == leasesvc.TroubleCrontab:
		return l.CrontabTrouble + "; 'leasesvc cron hosts' shows more"
	case !l.MissedTick.IsZero() && l.State != leasesvc.StateFree:
		return "this run is in the way of the tick of " + moment(l.MissedTick) + "; 'leasesvc revoke' stops it"
	case !l.MissedTick.IsZero():
		return "no success since the tick of " + moment(l.MissedTick)
	case l.Trouble == leasesvc.TroubleOverdue && l.Expect != nil && l.Expect.Held:
		return "it should have a holder, and has none"
	case l.Trouble == leasesvc.TroubleFailed:
		return "the last term failed; 'leasesvc logs' shows its output, if that was kept"
	}
	return string(l.Trouble)
}

func pauseOf(p *leasesvc.Pause) string {
	if p == nil {
		return ""
	}
	text := "until " + cmp.Or(clock(p.Until), "resumed")
	if p.Reason != "" || p.Key != "" {
		text += ": " + signed(cmp.Or(p.Reason, "no reason given"), p.Key)
	}
	return text
}

func expectationOf(e *leasesvc.Expectation) string {
	if e == nil {
		return ""
	}
	text := "a run at each tick"
	if e.Held {
		text = "a holder at all times"
	}
	text += ", at most " + span(time.Duration(e.LateMillis)*time.Millisecond) + " late"
	if e.Failures > 1 {
		text += fmt.Sprintf("; an alert after %d failures in a row", e.Failures)
	}
	if e.Group != "" {
		text += " (group " + e.Group + ")"
	}
	return text
}

func retryOf(l leasesvc.Lease) string {
	if l.RetryTick.IsZero() {
		return ""
	}
	return "the tick of " + clock(l.RetryTick) + " waits for a host to start it"
}

func triggerOf(l leasesvc.Lease) string {
	switch {
	case l.Triggered:
		return "this run was triggered, and uses no tick"
	case l.TriggerWaiting && l.State != leasesvc.StateFree:
		return "a run will start when this one has ended"
	case l.TriggerWaiting:
		return "a run waits for a host to start it"
	}
	return ""
}

func lineOf(line *leasesvc.Line) string {
	if line == nil {
		return ""
	}
	text := fmt.Sprintf("line %d: %s", line.Number, line.Program)
	if line.Waiting {
		text += " (it waits until the job that it replaces can run no more)"
	}
	return text
}

// expiry uses the server's count, so this host's clock plays no part.
func expiry(l leasesvc.Lease) string {
	if l.State == leasesvc.StateFree {
		return ""
	}
	return "in " + span(time.Duration(l.ExpiresInMillis)*time.Millisecond)
}

func outcomeOf(t *leasesvc.EndedTerm) string {
	switch {
	case t == nil:
		return ""
	case t.ExitCode != nil && *t.ExitCode != 0:
		return fmt.Sprintf("%s (%d)", endOf(t), *t.ExitCode)
	}
	return endOf(t)
}

func endOf(t *leasesvc.EndedTerm) string {
	if t.Forced {
		return t.Outcome + " by force"
	}
	return t.Outcome
}

// remarks joins what each revoker and then the holder said about a term's end.
func remarks(t *leasesvc.EndedTerm) string {
	revocations := []leasesvc.Revocation{{Reason: t.Reason, Key: t.RevokedBy}}
	if t.Revocations != nil {
		revocations = *t.Revocations
	}
	var said []string
	for _, r := range revocations {
		switch {
		case r.Forced:
			said = append(said, signed(strings.TrimSuffix("forced: "+r.Reason, ": "), r.Key))
		case r.Reason != "" || r.Key != "":
			said = append(said, signed(cmp.Or(r.Reason, "revoked"), r.Key))
		}
	}
	if t.Triggered {
		said = append(said, "triggered")
	}
	if t.Note != "" {
		said = append(said, t.Note)
	}
	return strings.Join(said, "; ")
}

// signed adds the name of the key that said something, if there was one.
func signed(text, key string) string {
	if key == "" {
		return text
	}
	return text + " (key " + key + ")"
}

func nonZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}
