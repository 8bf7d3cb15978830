package httpapi

import (
	"context"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/keys"
)

func TestEveryRouteHonoursKeysRolesAndPrefixes(t *testing.T) {
	// Written out, so that a slip in the routes table is not copied here.
	needs := map[string]keys.Role{
		"POST /leases/{name}/acquire": keys.Campaign, "POST /leases/{name}/renew": keys.Campaign, "POST /leases/{name}/release": keys.Campaign,
		"POST /renewals": keys.Campaign, "POST /batch": keys.Campaign, "POST /leases/{name}/revoke": keys.Admin, "DELETE /leases/{name}": keys.Admin,
		"GET /leases/{name}": keys.Read, "GET /leases/{name}/check": keys.Read, "GET /leases/{name}/history": keys.Read,
		"GET /leases": keys.Read, "GET /metrics": keys.Read, "GET /ui": keys.Read, "GET /ui/leases/{name}": keys.Read,
		"POST /leases/{name}/expect": keys.Campaign, "POST /leases/{name}/output": keys.Campaign, "GET /leases/{name}/output": keys.Campaign,
		"POST /leases/{name}/pause": keys.Admin, "POST /leases/{name}/resume": keys.Admin, "POST /leases/{name}/retry": keys.Admin,
		"POST /leases/{name}/trigger": keys.Admin, "POST /leases/{name}/attend": keys.Campaign, "POST /leases/{name}/share": keys.Campaign,
		"POST /groups/{group}/report": keys.Campaign, "GET /groups/{group}": keys.Read,
		"POST /sweep": keys.Campaign, "POST /leases/{name}/end-grace": keys.Admin,
		"POST /ui/leases/{name}/revoke": keys.Admin, "POST /ui/leases/{name}/trigger": keys.Admin, "GET /ui/groups/*": keys.Read,
		"POST /ui/leases/{name}/pause": keys.Admin, "POST /ui/leases/{name}/resume": keys.Admin, "POST /ui/leases/{name}/retry": keys.Admin,
		"GET /ui/": keys.Read, "GET /ui/leases": keys.Read, "GET /ui/leases/": keys.Read, "GET /ui/leases/{group}/*": keys.Read,
		"GET /healthz": "", "GET /readyz": "", "GET /openapi.yaml": "", "GET /": "", "GET /ui/assets/{file}": "",
	}
	onFakeClock(t, func(s *site) {
		by := map[keys.Role]string{}
		for _, role := range []keys.Role{keys.Read, keys.Campaign, keys.Admin} {
			by[role] = s.addKey(string(role), role, "other/", "team/")
		}
		foreign, revoked := s.addKey("foreign", keys.Admin, "elsewhere/"), s.addKey("revoked", keys.Admin)
		_, _ = s.db.RevokeKey(s.t.Context(), "revoked")
		s.do("POST /leases/team%2Fclassified/acquire", "holder=undercover&schedule=@daily&secret="+secret, by[keys.Campaign]).is(200)

		for _, rt := range routes {
			role, listed := needs[rt.method+" "+rt.pattern]
			if !listed {
				t.Errorf("%s %s is not in this test", rt.method, rt.pattern)
			}
			line := rt.method + " " + strings.NewReplacer("{name}", "team%2Fclassified", "/groups/{group}", "/groups/team", "/groups/*", "/groups/team").Replace(rt.pattern)
			try := func(key string, want int) {
				got := s.do(line, "", key).lacks(strings.TrimPrefix(by[keys.Admin], "Authorization: Bearer "), secret)
				if refused := got.status == 401 || got.status == 403; refused && got.status != want || !refused && want != 0 {
					t.Errorf("%s with %.30q: %d, want %d", line, key, got.status, want)
				}
				if want != 0 || key == foreign {
					got.lacks("undercover", `classified"`)
				}
			}
			when := func(refused bool, status int) int { return map[bool]int{true: status}[refused] }
			for _, key := range []string{"", revoked, "Authorization: Bearer wrong"} {
				try(key, when(role != "", 401))
			}
			try(by[keys.Read], when(role == keys.Campaign || role == keys.Admin, 403))
			try(by[keys.Campaign], when(role == keys.Admin, 403))
			try(by[keys.Admin], 0)
			try(foreign, when(strings.Contains(line, "/team"), 403))
		}

		for _, line := range []string{"GET /leases", "GET /leases?prefix=te", "GET /leases?prefix=team/c", "GET /metrics"} {
			s.do(line, "", by[keys.Read]).is(200, "classified")
			s.do(line, "", foreign).is(200).lacks("classified")
		}
		s.do("POST /renewals", `{"renewals":[{"name":"team/classified","secret":"`+secret+`"}]}`, foreign).is(200, "forbidden").lacks("undercover")
		s.do("POST /leases/team%2Fclassified/revoke", "epoch=1&force=1", by[keys.Admin]).is(200, `"key":"campaign"`, `"revoked_by":"admin"`)
		if log := s.log.String(); strings.Contains(log, "lsk_") || strings.Contains(log, secret) {
			t.Errorf("the log shows a credential:\n%s", log)
		}
	}, withKeys)
}

func TestAKeyThatIsRevokedDuringAWaitWinsAndSeesNothing(t *testing.T) {
	onFakeClock(t, func(s *site) {
		good, doomed := s.addKey("good", keys.Campaign), s.addKey("doomed", keys.Campaign)
		cursor := s.do("POST /leases/a/acquire", "", good).is(200).lease().Cursor
		replies := make(chan reply)
		for _, line := range []string{"POST /leases/a/acquire?wait=60&secret=" + secret, "GET /leases/a?wait=60&cursor=" + cursor} {
			go func() { replies <- s.do(line, "", doomed) }()
		}
		synctest.Wait()
		_, _ = s.db.RevokeKey(s.t.Context(), "doomed")
		(<-replies).is(401)
		(<-replies).is(401)
		synctest.Wait()
		s.do("POST /leases/a/acquire", "", good).is(200, `"epoch":2`)
	}, withKeys)
}

func TestAKeyMayBeABasicPassword(t *testing.T) {
	t.Parallel()
	s := newSite(t, withKeys)
	token := strings.TrimPrefix(s.addKey("k", keys.Read), "Authorization: Bearer ")
	s.do("GET /leases", "", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("anyone:"+token))).is(200)
	s.do("GET /leases", "", "Authorization: bearer  "+token).is(200)
	if challenge := s.do("GET /leases").is(401).header.Get("WWW-Authenticate"); !strings.HasPrefix(challenge, "Basic") {
		t.Errorf("a browser would not ask for the key: %q", challenge)
	}
}

func TestLoopbackIsOpenToLocalhostUntilTheFirstKey(t *testing.T) {
	onFakeClock(t, func(s *site) {
		for _, host := range []string{"localhost", "LOCALHOST:1", "127.0.0.1:8080", "[::1]:8080", "app.localhost"} {
			s.do("GET /leases", "", "Host: "+host).is(200)
		}
		for _, host := range []string{"evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "10.0.0.1"} {
			s.do("GET /leases", "", "Host: "+host).is(403)
		}
		s.do("GET /healthz", "", "Host: 10.0.0.1").is(200)
		s.do("POST /leases/a/acquire", "", "Origin: https://evil.example").is(403)
		s.do("POST /leases/a/acquire", "", "Sec-Fetch-Site: same-site").is(403)
		s.do("POST /leases/a/acquire", "", "Origin: http://localhost:8080").is(200)

		s.do("GET /leases", "", "Host: proxy.example", "Authorization: Bearer lsk_none").is(403)
		s.do("GET /leases", "", "Host: proxy.example", s.addKey("k", keys.Admin)).is(200) // the first key works at once
		_, _ = s.db.RevokeKey(s.t.Context(), "k")
		time.Sleep(5 * time.Second)
		s.do("GET /leases").is(401)
	}, withKeys, func(_ *site, cfg *Config) { cfg.Loopback = true })
}

func TestWithNoKeysYetAnySignOfAProxyIsRefused(t *testing.T) {
	onFakeClock(t, func(s *site) {
		for _, header := range strings.Fields(`Forwarded Via X-Forwarded-For X-Forwarded-Host X-Forwarded-Proto X-Forwarded-Port X-Forwarded-Prefix
			X_Forwarded_For Forwarded-For X-Real-IP X-Client-IP Client-IP True-Client-IP X-Cluster-Client-IP CF-Connecting-IP CF-Ray CDN-Loop
			Fastly-Client-IP Fly-Request-Id X-Original-URL X-Originating-IP X-Remote-Addr X-Envoy-Expected-Rq-Timeout-Ms X-Varnish X-ARR-LOG-ID
			Max-Forwards Proxy-Connection Tailscale-User-Login X-Azure-Ref X-Amzn-Request-Context X-Scheme`) {
			s.do("POST /leases/a/pause", "", header+": 127.0.0.1").is(403, http.CanonicalHeaderKey(header), "keys create", "--no-auth")
		}
		s.do("GET /leases", "", "X-Forwarded-For: ").is(403)
		for sign, change := range map[string]func(*http.Request){
			"HTTP/1.0":  func(r *http.Request) { r.ProtoMinor = 0 },
			"whole URL": func(r *http.Request) { r.RequestURI = "http://localhost/metrics" },
			"not loopback": func(r *http.Request) {
				*r = *r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv6loopback}))
			},
		} {
			r := request("GET /metrics")
			change(r)
			s.send(r).is(403, sign)
		}
		s.do("GET /leases/a").is(404)
		s.do("GET /readyz", "", "Via: 1.1 proxy").is(200)
		for _, header := range strings.Fields("User-Agent Referer Traceparent X-Request-Id X-Amzn-Trace-Id X-Requested-With Sec-Ch-Ua Cookie Connection") {
			s.do("GET /leases", "", header+": x").is(200)
		}
	}, withKeys, func(_ *site, cfg *Config) { cfg.Loopback = true })
}

type countedKeys struct {
	keys.Store
	loads atomic.Int32
	down  atomic.Bool
}

func (c *countedKeys) Keys(ctx context.Context) ([]keys.Key, error) {
	if c.loads.Add(1); c.down.Load() {
		return nil, errors.New("down")
	}
	return c.Store.Keys(ctx)
}

func TestKeysAreCheckedFromMemoryThatIsNeverFiveSecondsOld(t *testing.T) {
	var db countedKeys
	onFakeClock(t, func(s *site) {
		old := s.addKey("old", keys.Read)
		for range 50 {
			s.do("GET /leases", "", old).is(200)
		}
		if n := db.loads.Load(); n != 1 {
			t.Errorf("%d loads for a good key", n)
		}
		for range 1000 {
			go s.do("GET /leases", "", "Authorization: Bearer wrong")
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Second)
		synctest.Wait()
		if n := db.loads.Load(); n > 6 {
			t.Errorf("%d loads for a second of wrong keys", n)
		}

		fresh := s.addKey("new", keys.Read)
		s.do("GET /leases", "", fresh).is(200)
		_, _ = s.db.RevokeKey(s.t.Context(), "old")
		time.Sleep(5 * time.Second)
		s.do("GET /leases", "", old).is(401)

		// G7: an outage must not read as a refused key.
		db.down.Store(true)
		time.Sleep(5 * time.Second)
		s.do("GET /leases", "", fresh).is(503)
		s.do("GET /metrics", "", fresh).is(200)
		s.do("GET /metrics").is(401)
		s.do("GET /readyz").is(503)
		if n := strings.Count(s.log.String(), "cannot read the keys"); n != 1 {
			t.Errorf("the outage is logged %d times", n)
		}
	}, func(s *site, cfg *Config) { db.Store, cfg.Keys = s.db, keys.NewRing(&db, cfg.Logger) })
}

func TestOnlyATrustedProxyNamesTheCaller(t *testing.T) {
	t.Parallel()
	a := &api{Config: Config{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}}
	for _, c := range []struct{ peer, forwarded, want string }{
		{"192.0.2.1:9", "198.51.100.7", "192.0.2.1"},
		{"10.0.0.1:9", "", "10.0.0.1"},
		{"10.0.0.1:9", "203.0.113.9, 198.51.100.7:443, 10.0.0.2", "198.51.100.7"},
		{"[::ffff:10.0.0.1]:9", "2001:db8::1", "2001:db8::1"},
		{"10.0.0.1:9", "198.51.100.7, <b>", "10.0.0.1"},
	} {
		r := request("GET /", "", "X-Forwarded-For: "+c.forwarded)
		if r.RemoteAddr = c.peer; a.caller(r) != c.want {
			t.Errorf("%+v gives %s", c, a.caller(r))
		}
	}
}

func TestAKeyWorksInQuotesAndAWrongOneIsNotCalledMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t, withKeys)
	key := strings.TrimPrefix(s.addKey("ops", keys.Read), "Authorization: Bearer ")
	for _, written := range []string{`"` + key + `"`, "'" + key + "'", "LEASESVC_API_KEY=" + key, `export KEY="` + key + `"`} {
		s.do("GET /leases", "", "Authorization: Bearer "+written).is(200)
	}
	s.do("GET /leases").is(401, "Send a key")
	s.do("GET /leases", "", "Authorization: Bearer "+key+"X").is(401, "unknown")
	s.do("GET /leases", "", "Authorization: "+key).is(401, "holds no key in a form")
}
