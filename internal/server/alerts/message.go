package alerts

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// maxDigest keeps a chat message under the 4,000 characters at which Slack splits it.
	maxDigest = 3500
	// maxNote is how many characters of a term's note a chat line shows.
	maxNote = 200
)

func newMessage(t Target, e event, st rules.Status, describe func(rules.Status) []byte) Message {
	if e.Term != nil {
		// Later terms may have ended by now, and the receiver wants to see this one.
		r := *st.Record
		r.Previous, st.Record = e.Term, &r
	}
	m := Message{Target: t.ID, ID: newMessageID(), Lease: st.Name, Type: e.Type}
	if t.Format == Slack {
		m.Body = chatLine(e, st)
	} else {
		m.Body = webhookBody(e, map[string]json.RawMessage{"lease": describe(st)})
	}
	return m
}

func newMessageID() string { return "msg_" + rand.Text() }

func webhookBody(e event, data map[string]json.RawMessage) string {
	body, _ := json.Marshal(struct {
		Type      EventType                  `json:"type"`
		Timestamp time.Time                  `json:"timestamp"`
		Data      map[string]json.RawMessage `json:"data"`
	}{e.Type, e.At.UTC().Truncate(time.Millisecond), data})
	return string(body)
}

// chatLine is plain text on one line, so that a note cannot pose as another alert.
func chatLine(e event, st rules.Status) string {
	at := e.At.UTC().Format("2006-01-02 15:04:05 UTC")
	var line string
	switch {
	case e.Type == Recovered:
		line = fmt.Sprintf("%s recovered at %s.", st.Name, at)
	case e.Type == Overdue && st.Schedule == "":
		line = fmt.Sprintf("%s has been overdue since %s: nobody holds it.", st.Name, at)
	case e.Type == Overdue:
		line = fmt.Sprintf("%s has been overdue since %s: a tick of %s (%s) has had no success.", st.Name, at, st.Schedule, st.Timezone)
	case st.LastFailed():
		line = fmt.Sprintf("%s failed at %s%s", st.Name, at, causeOf(st.Previous))
	default:
		line = fmt.Sprintf("%s failed at %s.", st.Name, at)
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, line)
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

// chatText is one message's line, or else a digest of them all.
func chatText(messages []Message) string {
	if len(messages) == 1 {
		return messages[0].Body
	}
	count := map[EventType]int{}
	for _, m := range messages {
		count[m.Type]++
	}
	var totals []string
	for _, kind := range []EventType{Failed, Overdue, Recovered} {
		if count[kind] > 0 {
			totals = append(totals, fmt.Sprintf("%d %s", count[kind], strings.TrimPrefix(string(kind), "lease.")))
		}
	}
	digest := fmt.Sprintf("%d alerts: %s.", len(messages), strings.Join(totals, ", "))
	for i, m := range messages {
		if len(digest)+len(m.Body) > maxDigest {
			return digest + fmt.Sprintf("\nThere are %d more. 'leasesvc ls --attention' lists all leases that are in trouble.", len(messages)-i)
		}
		digest += "\n" + m.Body
	}
	return digest
}

var (
	slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// Other chats that take Slack's format make a mention of any word that begins with @.
	bareMention = regexp.MustCompile(`\B@|_@`)
)

// slackBody turns off all markup, so that names and notes stay text and mention nobody.
func slackBody(text string) string {
	const zeroWidthSpace = "\u200b"
	body, _ := json.Marshal(struct {
		Text        string `json:"text"`
		Markup      bool   `json:"mrkdwn"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{Text: bareMention.ReplaceAllString(slackEscaper.Replace(text), "${0}"+zeroWidthSpace)})
	return string(body)
}
