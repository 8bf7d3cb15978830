package httpapi

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/keys"
)

const otherSecret = "another-secret-0123456789"

func TestAJobIsExpectedPausedAndRetried(t *testing.T) {
	onFakeClock(t, func(s *site) {
		admin := s.addKey("ops", keys.Admin)
		declared := s.do("POST /leases/job/expect", "schedule=@hourly&late=1m&failures=2&group=web", admin).
			is(200, `"epoch":0`, `"expect":{"late_ms":60000,"failures":2,"group":"web"}`, `"overdue":false`)
		if clock := declared.header.Get("Lease-Clock"); clock != "2000-01-01T00:00:00Z" {
			t.Errorf("the clock is %q", clock)
		}
		s.do("GET /leases?attention=true", "", admin).is(200, `"leases":[]`)
		time.Sleep(62 * time.Minute)
		s.do("GET /leases?attention=true", "", admin).is(200, `"trouble":"overdue"`, `"missed_tick":"2000-01-01T01:00:00Z"`)

		s.do("POST /leases/job/pause", "for=1d&reason=upgrade", admin).is(200, `"paused":{"until":"2000-01-02T01:02:00Z","reason":"upgrade","key":"ops"}`)
		s.do("POST /leases/job/acquire", "schedule=@hourly", admin).is(409, `"code":"tick_taken"`, `"reason":"paused"`)
		s.do("POST /leases/job/acquire", "", admin).is(409, `"code":"held"`, `"reason":"paused"`)
		s.do("POST /leases/job/retry", "epoch=0", admin).is(200, `"retry_tick":"2000-01-01T01:00:00Z"`)
		waited := make(chan reply)
		go func() { waited <- s.do("POST /leases/job/acquire", "wait=10&secret="+otherSecret, admin) }()
		synctest.Wait()
		s.do("POST /leases/job/resume", "", admin).is(200).lacks("paused")
		(<-waited).is(200)
		s.do("POST /leases/job/release", "secret="+otherSecret, admin).is(200, `"overdue":true`).lacks("last_success_at")

		s.do("POST /leases/job/acquire", "schedule=@hourly&tick=2000-01-01T01:00:00.123456Z&confirm_within=5&secret="+secret, admin).
			is(200, `"tick":"2000-01-01T01:00:00Z"`, `"unconfirmed":true`, `"ttl_ms":30000`, `"expires_in_ms":5000`)
		s.do("POST /leases/job/retry", "epoch=2", admin).is(409, `"code":"conflict"`, `"reason":"running"`)
		s.do("POST /leases/job/revoke", "epoch=2&reason=slow", admin).is(200)
		s.do("POST /leases/job/revoke", "epoch=2&force=true", s.addKey("bot", keys.Admin)).
			is(200, `"reason":"slow"`, `"revoked_by":"ops"`, `"forced":true,"revocations":[{"reason":"slow","key":"ops"},{"key":"bot","forced":true}]`)
		s.do("GET /leases/job/history", "", admin).is(200, `"forced":true,"revocations":[`)
		s.do("POST /leases/job/expect", "none=true", admin).is(200, `"epoch":2`).lacks("schedule", "expect")
		s.do("DELETE /leases/job", "", admin).is(204)
		for _, action := range []string{"pause", "retry", "resume", "revoke", "forget"} {
			if line := "action=" + action + " lease=job key=ops"; !strings.Contains(s.log.String(), line) {
				t.Errorf("the log lacks %s", line)
			}
		}
	}, withKeys)
}

func TestATickWhoseHostDiedNeedsAttentionAtOnce(t *testing.T) {
	onFakeClock(t, func(s *site) {
		s.do("POST /leases/job/acquire", "schedule=@daily").is(200)
		s.do("POST /leases/lock/acquire").is(200)
		s.do("GET /leases?attention=true").is(200, `"leases":[]`)
		time.Sleep(30 * time.Second)
		s.do("GET /leases?attention=true").is(200, `"trouble":"failed"`).lacks("lock")
	})
}

func TestOutputIsKeptFromItsEndAsText(t *testing.T) {
	onFakeClock(t, func(s *site) {
		s.do("POST /leases/job/acquire", "secret="+secret).is(200)
		s.do("GET /leases/job/output").is(404, "No such output")
		s.do("POST /leases/job/output", "output=x&secret="+otherSecret).is(410)
		s.do("POST /leases/job/output", "output=%00%FF%1B[2J<b>&secret="+secret).is(204)
		s.do("GET /leases/job/output").is(200, `{"epoch":1,"output":"��\u001b[2J\u003cb\u003e","truncated":false}`)

		s.do("POST /leases/job/release", "secret="+secret).is(200)
		s.do("POST /leases/job/output", "secret="+secret+"&output=start"+url.QueryEscape(strings.Repeat("雪", 30_000))).is(204)
		got := decoded[struct {
			Output    string
			Truncated bool
		}](s.do("GET /leases/job/output?epoch=1").is(200))
		if got.Output != strings.Repeat("雪", 16<<10/3) || !got.Truncated {
			t.Errorf("kept %d bytes, truncated: %v", len(got.Output), got.Truncated)
		}
		s.do("POST /leases/job/output", "secret="+secret+"&output="+strings.Repeat("x", maxOutputBody)).is(413)
	})
}

func TestSlotsCheckpointsAndOnceOverHTTP(t *testing.T) {
	onFakeClock(t, func(s *site) {
		grant := s.do("POST /leases/a%2Fb/acquire", "slots=1&holder=web&secret="+secret).is(200, `"name":"a/b:slot-0"`, `"slot":0`)
		slot := "/leases/" + grant.header.Get("Lease-Name")
		s.do("POST /leases/a%2Fb/acquire", "slots=1").is(409, `"code":"held"`, `"reason":"full"`)
		s.do("POST "+slot+"/renew", "checkpoint=17&secret="+secret).is(200, `"checkpoint":"17"`)
		s.do("GET " + slot + "/check?holder=web").is(200)
		s.do("GET " + slot + "/check?holder=other").is(410)
		s.do("POST "+slot+"/revoke", "epoch=1&to=nobody").is(409, `"reason":"no_candidate"`)
		s.do("GET /leases/a%2Fb").is(200, `"epoch":0`, `"slots":[{"name":"a/b:slot-0","state":"held","holder":"web"`).lacks(secret)
		s.do("POST /leases/a%2Fb/release", "secret="+secret).is(200, `"slot":0`, `"state":"free"`)
		s.do("GET /leases/a%2Fb").is(200, `"slots":[]`)

		s.do("POST /leases/event/acquire", "once=true&retain=1m&secret="+secret).is(200, `"retain_ms":60000`)
		s.do("POST /leases/event/release", "checkpoint=paid&exit_code=0&secret="+secret).is(200, `"done":true`)
		s.do("POST /leases/event/acquire", "once=true").is(409, `"code":"done"`, `"checkpoint":"paid"`)
		s.do("POST /leases/event/acquire").is(409, `"code":"held"`, `"reason":"done"`)
		time.Sleep(time.Minute)
		s.do("GET /leases/event").is(404)
		s.do("GET /leases").is(200).lacks("event")
		s.do("POST /sweep").is(204)
		s.do("POST /leases/new/acquire").is(200, `"epoch":3`)
	})
}

func TestBadInputForTheNewerRulesNamesItsField(t *testing.T) {
	s := newSite(t)
	for request, field := range map[string]string{
		"acquire?confirm_within=31":        "confirm_within",
		"acquire?ttl=5&confirm_within=6":   "confirm_within",
		"acquire?confirm_within=0.5":       "confirm_within",
		"acquire?slots=257":                "slots",
		"acquire?slots=2&once=true":        "slots",
		"acquire?slots=2&schedule=@daily":  "slots",
		"acquire?slots=2&wait=1&preempt=1": "slots",
		"acquire?once=1&schedule=@daily":   "once",
		"acquire?retain=4":                 "retain",
		"acquire?retain=5&schedule=@daily": "retain",
		"expect":                           "schedule",
		"expect?held=false":                "schedule",
		"expect?held=1&schedule=@daily":    "held",
		"expect?none=1&held=1":             "none",
		"expect?held=1&timezone=UTC":       "timezone",
		"expect?held=1&failures=0":         "failures",
		"pause?for=0":                      "for",
		"retry":                            "epoch",
		"output?secret=" + secret:          "output",
		"renew?secret=" + secret + "&checkpoint=" + strings.Repeat("x", 4097): "checkpoint",
	} {
		s.do("POST /leases/job/"+request).is(400, `"field":"`+field+`"`)
	}
	s.do("POST /leases/"+strings.Repeat("n", 192)+"/acquire?slots=2").is(400, `"field":"name"`)
	s.do("GET /leases/job/check?epoch=1&holder=a").is(400)
	s.do("GET /leases").is(200, `"leases":[]`)
}

func TestABatchAnswersEachEntryByItselfAndOneNamesInOrder(t *testing.T) {
	onFakeClock(t, func(s *site) {
		entry := func(op, name, rest string) string { return `{"op":"` + op + `","name":"` + name + `"` + rest + `}` }
		ours, theirs := `,"secret":"`+secret+`"`, `,"secret":"`+otherSecret+`"`
		cases := []struct{ entry, want string }{
			{entry("release", "team/a", ours), `"code":"lost"`},
			{entry("acquire", "team/a", ours), `"epoch":1`},
			{entry("ACQUIRE", "team/a", theirs), `"retry_after":30`},
			{entry("renew", "team/a", ours+`,"ttl":60`), `"ttl_ms":60000`},
			{entry("release", "team/a", ours+`,"exit_code":3`), `"outcome":"failed"`},
			{entry("acquire", "team/a", theirs), `"epoch":2`},
			{entry("acquire", "team/pool", `,"slots":2`), `"name":"team/pool:slot-0"`},
			{entry("acquire", "elsewhere", ""), `"code":"forbidden"`},
			{entry("acquire", "team/b", `,"wait":5`), `"field":"wait"`},
			{entry("acquire", "team/b", `,"exit_code":0`), `"field":"exit_code"`},
			{entry("revoke", "team/a", ""), `"field":"op"`},
			{`{"name":"team/b"}`, `"field":"op"`},
			{`7`, `"code":"invalid"`},
		}
		var entries []string
		for _, c := range cases {
			entries = append(entries, c.entry)
		}
		key := s.addKey("team", keys.Campaign, "team/")
		got := decoded[struct{ Results []json.RawMessage }](s.do("POST /batch", `{"requests":[`+strings.Join(entries, ",")+`]}`, key).is(200))
		for i, c := range cases {
			if !strings.Contains(string(got.Results[i]), c.want) {
				t.Errorf("%s: %s lacks %s", c.entry, got.Results[i], c.want)
			}
		}
		s.do("GET /leases/team%2Fa", "", key).is(200, `"state":"held"`, `"epoch":2`, `"key":"team"`)
		s.do("GET /leases/team%2Fb", "", key).is(404)
		s.do("POST /batch", `{"requests":[`+strings.Repeat(entry("acquire", "team/c", "")+",", 1000)+`{}]}`, key).is(400, "1,000")
		s.do("POST /batch", `{"requests":[]}`, key).is(200, `{"results":[]}`)
	}, withKeys)
}

func TestAnEntryOfABatchMayHaveAnyFieldOfItsRoute(t *testing.T) {
	for op, fields := range entryFields {
		for _, field := range fields {
			if !slices.Contains(anyEntryField, field) {
				t.Errorf("%s in a batch cannot have %s", op, field)
			}
		}
	}
}
