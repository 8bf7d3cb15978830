package httpapi

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/leasesvc/leasesvc/internal/text"
	"github.com/leasesvc/leasesvc/internal/values"
)

func TestEveryWayOfWritingARequestMeansTheSame(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	utf16 := func(order unicode.Endianness, body string) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(body)
		return encoded
	}
	for i, c := range []struct{ query, body string }{
		{"", `{"ttl":60,"holder":"é 1"}`},
		{"", "ttl=60&holder=%C3%A9+1"},
		{"?ttl=60&holder=é%201", ""},
		{"?TTL=1m", `{"Holder":"\u00e9 1","ttl":"60"}`},
		{"?ttl=60", "ttl=60s&holder=é 1\r\n"},
		{"", "\n\t {\r\n \"ttl\": 6e1, \"holder\": \"é 1\", \"wait\": null, \"preempt\": \"False\"}\r\n"},
		{"", "\ufeff" + `{"ttl":60.0,"holder":"é 1","priority":"0"}`},
		{"", "\ufeffttl= 60000ms &holder=é 1&\n"},
		{"", utf16(unicode.LittleEndian, `{"ttl":60,"holder":"é 1"}`+"\r\n")},
		{"", utf16(unicode.BigEndian, "ttl=60&holder=é 1")},
	} {
		for _, chunked := range []bool{false, true} {
			r := request(fmt.Sprintf("POST /leases/%d%t/acquire%s", i, chunked, c.query), c.body)
			if chunked {
				r.ContentLength = -1
			}
			s.send(r).is(200, `"ttl_ms":60000`, `"holder":"é 1"`)
		}
	}
	for i, tick := range []string{"2020-01-01T03:00:00Z", "2020-01-01T04:00:00+01:00", "2020-01-01 04:00:00+01:00", "2020-01-01t03:00:00.000z", "2020-01-01T04:00:00+0100"} {
		s.do(fmt.Sprintf("POST /leases/t%d/acquire", i), "tick="+tick).is(200, `"tick":"2020-01-01T03:00:00Z"`)
	}
	s.do("POST /leases/z/acquire", "schedule=0\t3  * * SUN&timezone=Etc/GMT+5&secret="+secret+"%0D").is(200, `"timezone":"Etc/GMT+5"`, secret+`"`)
}

func TestBadInputNamesItsFieldAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	long := func(n int) string { return strings.Repeat("x", n) }
	for route, cases := range map[string]map[string][]string{
		"POST /leases/a/acquire": {
			"ttl": {"ttl=", "ttl", `{"ttl":""}`, "ttl=0", "ttl=0.999", "ttl=-5", "ttl=25h", "ttl=1d1s", "ttl=1,5", "ttl=NaN", "ttl=Inf", "ttl=0x10", "ttl=1e99",
				"ttl=5&ttl=6", `{"ttl":5,"TTL":6}`, `{"ttl":[5]}`, `{"ttl":true}`},
			"holder":     {"holder=", "holder=+", "holder=a%0Ab", "holder=%1B[31m", "holder=%E9", "{\"holder\":\"\xe9\"}", `{"holder":"\ud800"}`, `{"holder":"\u0000"}`, "holder=" + long(201)},
			"secret":     {"secret=", "secret=" + long(15), "secret=" + long(129), "secret=abc+" + long(20), "secret=é" + long(20)},
			"value":      {"value=" + long(4097), "value=%00", "value=%1B]0%3Bx", "value=%C2%9B", `{"value":{"a":1}}`},
			"wait":       {"wait=61", "wait=-1", "wait=true"},
			"priority":   {"priority=high", "priority=1.5", "priority=1000001"},
			"preempt":    {"preempt=true", "preempt=true&wait=0", "preempt=yes&wait=1"},
			"schedule":   {"schedule=0 0 3 * * *", "schedule=0 0 31 2 *", "schedule=@reboot", "schedule=+"},
			"timezone":   {"timezone=UTC", "schedule=@daily&timezone=Mars/Base", "schedule=@daily&timezone=../../etc/passwd", "schedule=@daily&timezone=Local"},
			"tick":       {"tick=1700000000", "tick=2020-01-01T03:00:00", "tick=0001-01-01T00:00:00Z", "tick=2020-01-01T03:00:01Z&schedule=@hourly", "tick=9999-01-01T00:00:00Z"},
			"asked_ago":  {"asked_ago=5", "asked_ago=-1&schedule=@daily", "asked_ago=366d&schedule=@daily"},
			"attempts":   {"attempts=2", "attempts=0&schedule=@daily", "attempts=101&schedule=@daily"},
			"min_hold":   {"min_hold=25h"},
			"lock_delay": {"lock_delay=-1s"},
			"ttl_ms":     {"ttl_ms=60", `{"ttl_ms":null}`},
		},
		"POST /leases/a/renew":   {"secret": {""}, "epoch": {"epoch=0&secret=" + secret, "epoch=9007199254740992&secret=" + secret}, "holder": {"holder=a"}},
		"POST /leases/a/release": {"exit_code": {"exit_code=&secret=" + secret, "exit_code=256&secret=" + secret}, "note": {"secret=" + secret + "&note=" + long(1025)}},
		"POST /leases/a/revoke":  {"epoch": {"", "force=true"}, "reason": {"epoch=1&reason="}},
		"GET /leases/a":          {"cursor": {"cursor=1h", "cursor=&wait=1"}},
		"GET /leases/a/check":    {"epoch": {""}},
		"GET /leases/a/history":  {"limit": {"limit=0"}},
		"DELETE /leases/a":       {"force": {"force=true"}},
		"GET /leases":            {"limit": {"limit=1001"}, "state": {"state=open"}, "prefix": {"prefix=", "prefix=%00"}, "after": {"after=%FF"}},
	} {
		for field, bodies := range cases {
			for _, body := range bodies {
				got := s.do(route, body)
				got.asked += " " + body[:min(len(body), 80)]
				got.is(400, `"code":"invalid"`, `"field":"`+field+`"`)
			}
		}
	}
	const acquire = "POST /leases/a/acquire"
	s.do(acquire, "ttl_seconds=60").is(400, "Did you mean ttl?")
	s.do(acquire+"?ttl=5", "ttl=6").is(400, "twice")
	for _, body := range []string{"{", `{ttl:60}`, `{"ttl":60,}`, `{"ttl":60}{}`, `{"ttl" 60}`, `{"ttl":60]`, `'{"ttl":60}'`, "[]", "ttl=5;wait=1", "holder=100%", "{\x00\"\x00"} {
		s.do(acquire, body).is(400, `"code":"invalid"`)
	}
	for _, body := range []string{"// mine\n{}", "```json\n{}\n```", `[{"ttl":60}]`} {
		s.do(acquire, body).is(400, "before its opening brace")
	}
	s.do(acquire, "value="+long(maxBody)).is(413, "too_large")
	chunked := request(acquire, "value="+long(maxBody))
	chunked.ContentLength = -1
	s.send(chunked).is(413)
	s.do(acquire, "x", "Content-Type: multipart/form-data; boundary=x").is(415, "unsupported_type")
	s.do(acquire, "x", "Content-Encoding: gzip").is(415)
	s.do("GET /leases").is(200, `"leases":[]`)

	s.do(acquire, "ttl=24h&holder="+long(200)+"&value="+long(4096)+"&secret="+long(128)).is(200)
}

// FuzzDecoding holds any input to one of two ends: a 400, or a request that is
// within every limit and in which nothing that was given has been dropped.
func FuzzDecoding(f *testing.F) {
	for _, body := range []string{"", "ttl=60&holder=a", `{"ttl":"1h","value":"\u00e9","wait":1,"preempt":true}`, "schedule=*/5 * * * *&timezone=Asia/Tokyo&attempts=2",
		`{"tick":"2026-12-25T03:00:00Z","secret":"` + secret + `"}`, `{"renewals":[{"name":"a","secret":"` + secret + `"}]}`} {
		f.Add("", []byte(body))
		f.Add(body, []byte("priority=1"))
	}
	f.Fuzz(func(t *testing.T, query string, body []byte) {
		if entries, err := parseEntries(query, body, "renewals", renewalFields); err == nil && len(entries) > maxEntries {
			t.Fatalf("%d renewals", len(entries))
		}
		in := &input{known: acquireFields}
		in.parse(query, body)
		a := in.acquire("name")
		if in.err != nil {
			if in.err.Status != 400 || in.err.Detail == "" {
				t.Fatalf("%+v", in.err)
			}
			return
		}
		var members map[string]json.RawMessage
		if json.Unmarshal(body, &members) == nil {
			for name, raw := range members {
				var want string
				if json.Unmarshal(raw, &want) != nil {
					want = string(raw)
				}
				if string(raw) != "null" && !slices.Contains(in.fields, field{strings.ToLower(strings.TrimSpace(name)), want}) && utf8.Valid(body) {
					t.Fatalf("%q: %s was read as %+v", name, raw, in.fields)
				}
			}
		}
		given, _ := url.ParseQuery(query)
		for name := range given {
			if !in.has(strings.ToLower(strings.TrimSpace(name))) {
				t.Fatalf("%q was dropped", name)
			}
		}
		if in.has("ttl") != (a.TTL >= time.Second) || a.TTL > 24*time.Hour || a.Wait < 0 || a.Wait > maxWait ||
			in.has("holder") != (text.Label(a.Holder) == nil) || in.has("secret") != a.Proposed || len(a.Secret) < values.MinSecret ||
			in.has("schedule") != (a.Schedule != nil) || in.has("tick") == a.Tick.IsZero() || a.Value != nil && text.Free(*a.Value, 4096) != nil {
			t.Fatalf("%+v from %+v", a, in.fields)
		}
	})
}

func TestAValueStillInsideItsQuotesWorksOrIsNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.do("POST /leases/a/acquire", `schedule="0 3 * * ?"&timezone='Asia/Tokyo'&ttl="1d"`).
		is(200, `"schedule":"0 3 * * *"`, `"timezone":"Asia/Tokyo"`, `"ttl_ms":86400000`)

	made := s.do("POST /leases/b/acquire").header.Get("Lease-Secret")
	s.do("POST /leases/b/renew", `secret="`+made+`"`).is(200)
	chosen := `'` + secret + `'`
	s.do("POST /leases/c/acquire", "secret="+chosen).is(200, `"secret":"`+chosen+`"`)

	for _, body := range []string{`'{"ttl":60}'`, `'{ttl:60}'`, `"{\"ttl\":60}"`, "'ttl=60'\r\n", "“ttl=60”"} {
		s.do("POST /leases/d/acquire", body).is(400, "inside quotes")
		s.do("POST /renewals", body).is(400, "inside quotes")
	}
}

func TestANegativeExitCodeIsToldTheShellsNumber(t *testing.T) {
	t.Parallel()
	newSite(t).do("POST /leases/a/release", "exit_code=-9&secret="+secret).is(400, `"field":"exit_code"`, "send 137")
}
