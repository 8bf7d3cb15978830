package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/server/keys"
)

// onFakeClock runs a test in which terms expire without a real wait.
func onFakeClock(t *testing.T, test func(*site), options ...func(*site, *Config)) {
	t.Parallel()
	spec()
	synctest.Test(t, func(t *testing.T) { test(newSite(t, options...)) })
}

func TestALeaseGoesFromHandToHand(t *testing.T) {
	onFakeClock(t, func(s *site) {
		first := s.do("POST /leases/demo/acquire").is(200, `"epoch":1`, `"holder":"192.0.2.1"`, `"ttl_ms":30000`, `"expires_at":"2000-01-01T00:00:30Z"`)
		proof := "secret=" + first.header.Get("Lease-Secret")
		time.Sleep(1500 * time.Millisecond)
		rival := s.do("POST /leases/demo/acquire").is(409, `"code":"held"`, `"expires_in_ms":28500`)
		if first.header.Get("Lease-Epoch") != "1" || rival.header.Get("Retry-After") != "29" {
			t.Errorf("headers %v and %v", first.header, rival.header)
		}
		s.do("POST /leases/demo/renew", proof).is(200, `"expires_in_ms":30000`)
		s.do("GET /leases/demo/check?epoch=1").is(200)
		s.do("DELETE /leases/demo").is(409)
		s.do("POST /leases/demo/release", proof+"&exit_code=2&note=disk+full").is(200, `"state":"free"`, `"outcome":"failed"`)
		s.do("GET /leases/demo/check?epoch=1").is(410, `"reason":"failed"`)

		s.do("POST /leases/demo/acquire", "ttl=5&holder=a&secret="+secret).is(200, `"epoch":2`)
		time.Sleep(5 * time.Second)
		s.do("POST /leases/demo/acquire", "holder=b").is(200, `"epoch":3`)
		s.do("POST /leases/demo/renew", "secret="+secret).is(410, `"reason":"expired"`, `"holder":"b"`)
		s.do("POST /leases/demo/release", "secret="+secret).is(410)
		s.do("POST /leases/demo/revoke", "epoch=3&reason=drain").is(200, `"state":"revoked"`, `"revoke_reason":"drain"`)
		s.do("POST /leases/demo/revoke", "epoch=3&force=true").is(200, `"state":"free"`)
		s.do("GET /leases/demo/history?limit=2").is(200, `"reason":"drain"`, `"outcome":"expired"`).lacks("disk full")

		s.do("DELETE /leases/demo").is(204)
		s.do("GET /leases/demo").is(404)
		s.do("GET /leases/demo/history").is(404)
		s.do("GET /leases").is(200, `"leases":[]`)
		s.do("POST /leases/demo/acquire").is(200, `"epoch":4`).lacks("previous")
		s.do("POST /leases/never/renew", "secret="+secret).is(410, `"reason":"unknown"`).lacks(`"lease"`)

		if n := strings.Count(s.log.String(), "\n"); n != 9 {
			t.Errorf("%d log lines for 6 changes of holder and 3 admin actions:\n%s", n, s.log)
		}
	})
}

func TestALoserWithTheSameLabelSeesNothingThatItCanUse(t *testing.T) {
	onFakeClock(t, func(s *site) {
		s.do("POST /leases/job/acquire", "holder=web&schedule=@daily&secret="+secret).is(200)
		s.do("POST /leases/job/acquire", "holder=web&wait=1&secret=waiting-"+secret).is(409)
		for _, line := range []string{"POST /leases/job/acquire?holder=web", "GET /leases/job", "GET /leases", "GET /leases/job/history",
			"GET /leases/job/check?epoch=1", "GET /metrics", "GET /ui", "GET /ui/leases/job", "POST /leases/job/renew?" + secret} {
			if got := s.do(line).lacks(secret); got.header.Get("Lease-Secret") != "" {
				t.Errorf("%s has a secret in its headers", line)
			}
		}
		s.do("POST /leases/job/release", "epoch=1").is(400, `"field":"secret"`)
		s.do("POST /leases/job/release", "epoch=1&secret=web-web-web-web-web").is(410)
		s.do("GET /leases/job").is(200, `"state":"held"`, `"candidates":[{"holder":"web","priority":0}]`)
		if strings.Contains(s.log.String(), secret) {
			t.Error("the log shows the secret")
		}
	})
}

func TestANameIsDecodedExactlyOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for path, want := range map[string]string{
		"team%2Fjob": "team/job", "team%252Fjob": "team%2Fjob", "100%25": "100%", "a+b%20c": "a+b c", "雪%2F|": "雪/|",
		"Case": "Case", "case": "case", "acquire": "acquire", "...": "...", strings.Repeat("é", 100): strings.Repeat("é", 100),
	} {
		if got := s.do("POST /leases/" + path + "/acquire").is(200).lease().Name; got != want {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
	for _, path := range []string{"", "%20a", "a%20", "%2E", "..", "a%00", "a%0A", "%1B[2J", "%FF", "a%E2%80%AE", "%C2%A0", strings.Repeat("x", 201)} {
		s.do("POST /leases/"+path+"/acquire").is(400, `"field":"name"`)
	}
	s.do("DELETE /leases/").is(400, "name is empty")
	s.do("POST /leases/team/job/acquire").is(404, "%2F")
	s.do("GET /leases/team/job").is(404, "%2F")
	s.do("POST /leases/job/acquire/").is(404, "final slash")
	s.do("GET /nothing").is(404, `"code":"not_found"`)
	for line, allow := range map[string]string{"GET /leases/a/acquire": "POST", "PUT /leases/a": "GET, HEAD, DELETE", "BREW /leases": "GET, HEAD"} {
		if got := s.do(line).is(405, "method_not_allowed").header.Get("Allow"); got != allow {
			t.Errorf("%s allows %q, want %q", line, got, allow)
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const text = `<script>"'\ & ; DROP`
	quoted := url.QueryEscape(text)
	path := "/leases/" + url.PathEscape(text)
	s.do("POST "+path+"/acquire", "schedule=@daily&secret="+secret+"&holder="+quoted+"&value="+quoted+"%0A%09").is(200).lacks("<script>")
	if got := s.do("GET " + path).lease(); got.Name != text || got.Holder != text || got.Value != text+"\n\t" {
		t.Errorf("%+v", got)
	}
	if got := s.do("POST "+path+"/release", "secret="+secret+"&note="+quoted).lease(); got.Previous.Note != text {
		t.Errorf("%+v", got.Previous)
	}
	s.do("GET /metrics").is(200, `leasesvc_lease_overdue{lease="<script>\"'\\ & ; DROP"} 0`)
	if want := `holder="<script>\"'\\ & ; DROP"`; !strings.Contains(s.log.String(), want) {
		t.Errorf("the log lacks %s:\n%s", want, s.log)
	}
}

func TestAListPagesThroughEveryMatchOnce(t *testing.T) {
	onFakeClock(t, func(s *site) {
		for i, name := range []string{"a", "a_1", "a%25", "aZ", "aé", "ab", "b"} {
			s.do(fmt.Sprintf("POST /leases/%s/acquire?ttl=%d", name, 1+i%2*60)).is(200)
		}
		s.do("POST /leases/aZ/revoke", "epoch=1").is(200)
		time.Sleep(time.Second)
		for query, want := range map[string]string{
			"limit=2": "a a% aZ a_1 ab aé b", "limit=3&prefix=a": "a a% aZ a_1 ab aé", "prefix=a_": "a_1", "prefix=a%25": "a%", "prefix=c": "",
			"limit=1&state=held": "a_1 ab", "limit=1&state=revoked": "aZ", "limit=3&state=FREE": "a a% aé b",
		} {
			var names []string
			for after := ""; ; {
				page := decoded[sdk.Page](s.do("GET /leases?" + query + after).is(200))
				for _, l := range page.Leases {
					names = append(names, l.Name)
				}
				if after = "&after=" + url.QueryEscape(page.Next); page.Next == "" {
					break
				}
			}
			if got := strings.Join(names, " "); got != want {
				t.Errorf("%s lists %q, want %q", query, got, want)
			}
		}
	})
}

func TestRenewalsAreAnsweredOneByOneInOrder(t *testing.T) {
	onFakeClock(t, func(s *site) {
		s.do("POST /leases/a/acquire", "secret="+secret).is(200)
		entry := func(name, more string) string { return `{"name":"` + name + `","secret":"` + secret + `"` + more + "}" }
		renew := func(entries ...string) reply {
			return s.do("POST /renewals", `{"Renewals": [`+strings.Join(entries, ",")+"]}")
		}
		type result struct {
			Code, Field string
			TTL         int `json:"ttl_ms"`
		}
		got := decoded[struct{ Results []result }](renew(entry("b", ""), entry("a", `,"ttl":0`), entry("a", `,"ttl":90`), "{}", entry("a", "")).is(200))
		if want := "[{lost  0} {invalid ttl 0} {  90000} {invalid name 0} {  90000}]"; fmt.Sprint(got.Results) != want {
			t.Errorf("results %v, want %s", got.Results, want)
		}
		many := strings.Repeat(entry("a", "")+",", maxEntries)
		renew(many[:len(many)-1]).is(200).lacks(`"code"`)
		renew(many+entry("a", "")).is(400, "1,000")
		renew("1", `[{"a":"}"}]`, entry("a", "")).is(200, "JSON object", `"ttl_ms"`)
		renew().is(200, `{"results":[]}`)
		renew(entry("a", `,"value":"`+strings.Repeat("x", maxBatchBody)+`"`)).is(413)
		for _, body := range []string{"", "{}", "[]", "renewals=a", `{"renewals":{}}`, `{"renewals":[],"renewals":[]}`, `{"renewals":[],"ttl":5}`, `{"renewals":[]}x`} {
			s.do("POST /renewals", body).is(400)
		}
		s.do("POST /renewals?ttl=5", `{"renewals":[]}`).is(400, "ttl")
	})
}

// pieces notes the longest piece in which a reply was written.
type pieces struct {
	*httptest.ResponseRecorder
	longest int
}

func (p *pieces) Write(b []byte) (int, error) {
	p.longest = max(p.longest, len(b))
	return p.ResponseRecorder.Write(b)
}

func TestALongReplyIsNeverHeldWhole(t *testing.T) {
	t.Parallel()
	s, value := newSite(t), strings.Repeat("<", 4096)
	var entries []string
	for i := range 20 {
		s.do(fmt.Sprintf("POST /leases/%d/acquire", i), "ttl=1h&secret="+secret+"&value="+value).is(200)
		entries = append(entries, fmt.Sprintf(`{"name":"%d","secret":%q}`, i, secret))
	}
	for _, r := range []*http.Request{request("GET /leases"), request("POST /renewals", `{"renewals":[`+strings.Join(entries, ",")+"]}")} {
		w := &pieces{ResponseRecorder: httptest.NewRecorder()}
		s.handler.ServeHTTP(w, r)
		got := decoded[struct{ Leases, Results []struct{ Value string } }](reply{t: t, body: w.Body.String()})
		if all := append(got.Leases, got.Results...); len(all) != 20 || all[19].Value != value || w.longest > 2*spillAt ||
			w.Result().Header.Get("Content-Type") != "application/json" {
			t.Errorf("%s: %d entries, in pieces of up to %d bytes, with %v", r.URL, len(all), w.longest, w.Result().Header)
		}
	}
}

func TestADelayedAcquireIsForTheTickOfItsFirstTry(t *testing.T) {
	onFakeClock(t, func(s *site) {
		s.do("POST /leases/n/acquire", "schedule=@hourly&asked_ago=90m").is(200, `"tick":"1999-12-31T22:00:00Z"`)
	})
}

// After an outage, released clients find their tick by reading all that follows
// "the one before it is " as a time and a full stop. With other words they would run the wrong tick.
func TestTheRefusalOfATickOffTheScheduleKeepsTheTextThatReleasedClientsRead(t *testing.T) {
	t.Parallel()
	newSite(t).do("POST /leases/n/acquire", "schedule=@hourly&tick=2020-01-01T03:20:00Z").
		is(400, `"field":"tick"`, `the one before it is 2020-01-01T03:00:00Z."`)
}

func TestAScheduledLeaseShowsItsTicks(t *testing.T) {
	onFakeClock(t, func(s *site) {
		const job = "schedule=0+3+*+*+*&timezone=Europe/Berlin&secret="
		s.do("POST /leases/n/acquire", job+secret).is(200, `"tick":"1999-12-31T02:00:00Z"`, `"next_tick":"2000-01-01T02:00:00Z"`)
		s.do("POST /leases/n/release", "secret="+secret).is(200, `"last_success_at":"2000-01-01T00:00:00Z"`, `"overdue":false`)
		s.do("POST /leases/n/acquire", job+secret+"2").is(409, `"code":"tick_taken"`, `"tick":"1999-12-31T02:00:00Z"`)
		s.do("POST /leases/n/acquire", "tick=2000-01-01T00:05:01Z").is(400, `"field":"tick"`, "5 minutes")
		time.Sleep(3 * time.Hour)
		s.do("GET /leases/n").is(200, `"overdue":true`)
		s.do("GET /metrics").is(200, `leasesvc_lease_overdue{lease="n"} 1`, `leasesvc_lease_last_success_timestamp_seconds{lease="n"} 9.466848e+08`,
			`leasesvc_requests_total{result="tick_taken",route="acquire"} 1`, `leasesvc_request_duration_seconds_count{route="acquire"} 3`,
			"leasesvc_batch_size_count 5", "leasesvc_lost_swaps_total 0", "leasesvc_waiters 0", "leasesvc_pool_max_connections 5")
	})
}

func TestAHungRunIsOverdueInTheMetrics(t *testing.T) {
	onFakeClock(t, func(s *site) {
		s.do("POST /leases/n/acquire", "schedule=@hourly&ttl=24h").is(200)
		time.Sleep(time.Hour + time.Minute)
		s.do("GET /metrics").is(200, `leasesvc_lease_overdue{lease="n"} 0`)
		time.Sleep(2 * time.Minute)
		s.do("GET /metrics").is(200, `leasesvc_lease_overdue{lease="n"} 1`)
	})
}

func TestMetricsAreBoundedButHideNoFailedJob(t *testing.T) {
	onFakeClock(t, func(s *site) {
		for i := range maxLeaseSeries + 2 {
			go s.do(fmt.Sprintf("POST /leases/%03d/acquire", i), "schedule=@daily&secret="+secret)
		}
		synctest.Wait()
		for i := range maxLeaseSeries {
			go func() {
				s.do(fmt.Sprintf("POST /leases/500-lock-%d/acquire?secret=%s", i, secret))
				s.do(fmt.Sprintf("POST /leases/500-lock-%d/release?exit_code=1&secret=%s", i, secret))
			}()
		}
		synctest.Wait()
		s.do("POST /leases/501/release", "exit_code=1&secret="+secret).is(200)
		s.do("GET /metrics").is(200, `{lease="499"}`, `{lease="501"}`, "leasesvc_scheduled_leases_truncated 1").lacks(`{lease="500"}`)
	})
}

func TestOnePrefixsExpectationsPushNoOthersJobOutOfTheMetrics(t *testing.T) {
	onFakeClock(t, func(s *site) {
		for i := range 1100 {
			go s.handler.ServeHTTP(httptest.NewRecorder(), request(fmt.Sprintf("POST /leases/a%%2F%d/expect", i), "schedule=@hourly"))
		}
		synctest.Wait()
		time.Sleep(24 * time.Hour)
		for name, exitCode := range map[string]string{"failed": "1", "fine": "0"} {
			s.do("POST /leases/billing%2F"+name+"/acquire", "schedule=@daily&secret="+secret).is(200)
			s.do("POST /leases/billing%2F"+name+"/release", "exit_code="+exitCode+"&secret="+secret).is(200)
		}
		s.do("GET /metrics").is(200, `trouble{lease="billing/failed",trouble="failed"} 1`, `overdue{lease="billing/fine"} 0`,
			`trouble{lease="a/0",trouble="overdue"} 1`, "leasesvc_troubled_leases_truncated 1")
		s.do("GET /ui").is(200, "billing%2Ffailed")
	})
}

func TestAWaitEndsBeforeThePlatformsDeadline(t *testing.T) {
	onFakeClock(t, func(s *site) {
		s.do("POST /leases/a/acquire").is(200)
		ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
		defer cancel()
		from := time.Now()
		s.send(request("POST /leases/a/acquire?wait=60").WithContext(ctx)).is(409)
		if took := time.Since(from); took != 5*time.Second-deadlineMargin {
			t.Errorf("waited %v", took)
		}
	})
}

func TestG7WithoutItsDatabaseAServerIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.do("GET /readyz").is(200)
	s.db.Close()
	for _, line := range []string{"GET /readyz", "POST /leases/a/acquire", "GET /leases/a", "GET /leases", "POST /leases/a/release?secret=" + secret} {
		s.do(line).is(503, `"code":"unavailable"`)
	}
	s.do("POST /renewals", `{"renewals":[{"name":"a","secret":"`+secret+`"}]}`).is(503, `"code":"unavailable"`)
	s.do("GET /healthz").is(200)
	s.do("GET /metrics").is(200, "leasesvc_database_up 0")
}

func TestOnceRefusesANameWhoseIDIsMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, name := range []string{"webhook/undefined", "charge/None", "event/", "event:null", "event-undefined", "e/<nil>", "e/[object Object]", "e/%!s(<nil>)", "undefined"} {
		s.do("POST /leases/"+url.PathEscape(name)+"/acquire", "once=true").is(400, "an id were missing")
	}
	for _, name := range []string{"e/annull", "e/x-", "e/None/7", "plan/none", "e/0"} {
		s.do("POST /leases/"+url.PathEscape(name)+"/acquire", "once=true").is(200)
	}
}

func TestAResultIsOnlyInADoneRefusalAndAReadKeySeesNoCheckpoint(t *testing.T) {
	t.Parallel()
	s := newSite(t, withKeys)
	worker, reader := s.addKey("worker", keys.Campaign), s.addKey("reader", keys.Read)
	s.do("POST /leases/e/acquire", "once=true&fingerprint=f1&secret="+secret, worker).is(200, `"once":true`, `"fingerprint":"f1"`)
	release := func(fields string) reply { return s.do("POST /leases/e/release", "secret="+secret+fields, worker) }
	release("").is(400, "must say how it ended")
	release("&exit_code=1&result=x").is(400, `"field":"result"`)
	release("&result="+strings.Repeat("x", 16<<10+1)).is(400, "16385 bytes")
	release("&checkpoint=halfway&result=receipt%7F").is(200).lacks("receipt")
	s.do("POST /leases/e/acquire", "once=true&fingerprint=f1", worker).is(409, `"result":"receipt`)
	s.do("POST /leases/e/acquire", "once=true&fingerprint=f2", worker).is(409, `"code":"conflict"`).lacks("receipt")
	for _, line := range []string{"GET /leases/e", "GET /leases", "GET /leases/e/check?epoch=1", "GET /leases/e/history", "GET /ui/leases/e", "GET /ui"} {
		s.do(line, "", reader).lacks("receipt", "halfway")
		s.do(line, "", worker).lacks("receipt")
	}
	s.do("GET /leases/e", "", worker).is(200, "halfway")
	if strings.Contains(s.log.String(), "receipt") {
		t.Error("the log shows the result")
	}
}
