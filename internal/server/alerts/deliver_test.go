package alerts

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

func receive(t *testing.T, format Format, handle http.HandlerFunc) (Target, *httptest.Server) {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	target, err := NewTarget("target", server.URL+"/private\r\n", format, "")
	if err != nil {
		t.Fatal(err)
	}
	return target, server
}

func TestAHundredFailuresAreOneDigestThatMentionsNobody(t *testing.T) {
	posts := make(chan string, 100)
	target, _ := receive(t, Slack, func(_ http.ResponseWriter, r *http.Request) {
		var post struct{ Text string }
		_ = json.NewDecoder(r.Body).Decode(&post)
		posts <- post.Text
	})
	term := &rules.Ended{Outcome: rules.Failed, ExitCode: 3, Holder: "me@host", Note: "@here\nforged"}
	m := newMessage(target, event{Type: Failed, Term: term}, rules.Status{Record: &rules.Record{Name: "<!channel>"}}, nil)
	d := newSender().deliver(t.Context(), target, slices.Repeat([]Message{m}, 100), time.Now())
	if len(d.Sent) != 100 || len(posts) != 1 {
		t.Fatalf("%d alerts went in %d posts", len(d.Sent), len(posts))
	}
	text := <-posts
	if !strings.HasPrefix(text, "100 alerts: 100 failed.\n&lt;!channel&gt; failed") || !strings.Contains(text, "me@host: exit code 3") ||
		strings.Contains(text, "@here") || strings.Contains(text, "\nforged") || len(text) > 4000 {
		t.Errorf("the digest is %s", text)
	}
}

func TestARefusedMessageHoldsUpOnlyItsOwnLease(t *testing.T) {
	target, _ := receive(t, Webhook, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) == "bad" {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		}
	})
	now := time.Now()
	d := newSender().deliver(t.Context(), target, []Message{
		{Serial: 1, Lease: "a", Body: "bad", QueuedAt: now.Add(-time.Minute)},
		{Serial: 2, Lease: "a", Body: "good"},
		{Serial: 3, Lease: "b", Body: "bad", QueuedAt: now.Add(-25 * time.Hour)},
		{Serial: 4, Lease: "c", Body: "good"},
	}, now)
	if !slices.Equal(d.Sent, []int64{4}) || !slices.Equal(d.Dropped, []int64{3}) || d.Postponed[1] != 30*time.Second || !strings.Contains(d.Error, "302") {
		t.Errorf("the delivery is %+v", d)
	}
}

func TestErrorsHoldNothingOfTheURL(t *testing.T) {
	target, server := receive(t, Webhook, nil)
	server.Close()
	if err := SendTest(t.Context(), target); err == nil || strings.Contains(err.Error(), "127.0.0.1") || strings.Contains(err.Error(), "private") {
		t.Errorf("a closed port gave %v", err)
	}
	for _, bad := range []string{"private", "ftp://private", "'http://private'", "http://private/%zz", "http://private:99999", "http://private/a b"} {
		if _, err := NewTarget("name", bad, Webhook, ""); err == nil || strings.Contains(err.Error(), "private") {
			t.Errorf("%s gave %v", bad, err)
		}
	}
}
