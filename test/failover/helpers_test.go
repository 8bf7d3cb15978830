package failover

import (
	"cmp"
	"encoding/json"
	"flag"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can run at once.
	_ = flag.Set("test.parallel", "6")
	os.Exit(m.Run())
}

// A reply is a lease, a grant or a problem.
type reply struct {
	Status     int       `json:"status"` // 0 if there was no answer
	Code       string    `json:"code"`
	Detail     string    `json:"detail"`
	State      string    `json:"state"`
	Holder     string    `json:"holder"`
	Epoch      int64     `json:"epoch"`
	Secret     string    `json:"secret"`
	AcquiredAt time.Time `json:"acquired_at"`
	Lease      *reply    `json:"lease"`
	RetryAfter string    `json:"-"`
}

const secret = "a-secret-that-the-caller-proposes"

// client outlasts the 25 s for which a server works on a request, after a wait of as long.
var client = &http.Client{Timeout: time.Minute}

func get(s *testbin.Server, path string) reply { return read(client.Get(s.URL + path)) }

// post takes the part of the path after /leases/.
func post(s *testbin.Server, path string) reply {
	return read(client.Post(s.URL+"/leases/"+path, "", nil))
}

func read(response *http.Response, err error) (r reply) {
	if err != nil {
		return reply{Detail: err.Error()}
	}
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&r) // /readyz need not be JSON
	r.Status, r.RetryAfter = response.StatusCode, response.Header.Get("Retry-After")
	return r
}

func (r reply) want(t *testing.T, status int) reply {
	t.Helper()
	if r.Status != status {
		t.Fatalf("got %+v, want status %d", r, status)
	}
	return r
}

func (r reply) wantEpoch(t *testing.T, epoch int64) reply {
	t.Helper()
	if r.want(t, 200); r.Epoch != epoch {
		t.Fatalf("got epoch %d, want %d", r.Epoch, epoch)
	}
	return r
}

func (r reply) wantUnavailable(t *testing.T) {
	t.Helper()
	if r.Status != 503 || r.Code != "unavailable" || r.RetryAfter == "" {
		t.Fatalf("got %+v, want 503 unavailable with Retry-After", r)
	}
}

// settled posts until the outcome is known. It does not wait out a grace.
func settled(t *testing.T, s *testbin.Server, path string) (r reply) {
	t.Helper()
	eventually(t, path+" is answered", func() bool {
		r = post(s, path)
		return r.Status != 0 && r.Code != "unavailable"
	})
	return r
}

func awaitReadiness(t *testing.T, s *testbin.Server, status int) {
	t.Helper()
	eventually(t, "/readyz answers "+http.StatusText(status), func() bool { return get(s, "/readyz").Status == status })
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// succeed runs the binary to its end.
func succeed(t *testing.T, args ...string) {
	t.Helper()
	testbin.Current(t).Run(t, 0, args...)
}

// via returns databaseURL with other hosts.
func via(databaseURL string, addrs ...string) string {
	u, _ := url.Parse(databaseURL)
	u.Host = strings.Join(addrs, ",")
	return u.String()
}

// proxied returns a proxy to the database, and the URL that leads through it in plain text.
func proxied(t *testing.T, databaseURL string) (*testproxy.Proxy, string) {
	u, _ := url.Parse(databaseURL)
	proxy := testproxy.New(t, u.Hostname()+":"+cmp.Or(u.Port(), "5432"))
	u.Host, u.RawQuery = proxy.Addr(), "sslmode=disable"
	return proxy, u.String()
}
