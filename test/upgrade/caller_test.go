package upgrade

import (
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can run at once.
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

// onBothStores runs a test on a new database of each kind.
func onBothStores(t *testing.T, test func(t *testing.T, database string)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) {
		t.Parallel()
		test(t, "sqlite:"+filepath.Join(t.TempDir(), "leases.db"))
	})
	t.Run("Postgres", func(t *testing.T) {
		t.Parallel()
		test(t, testdb.URL(t))
	})
}

// eachReleaseAndStore runs a test for each release, which writes the given format.
func eachReleaseAndStore(t *testing.T, test func(t *testing.T, format int, release testbin.Binary, database string)) {
	t.Parallel()
	for i, release := range testbin.Releases(t) {
		t.Run(fmt.Sprint("format ", i+1), func(t *testing.T) {
			onBothStores(t, func(t *testing.T, database string) { test(t, i+1, release, database) })
		})
	}
}

// hasRow asks the database, since a server calls a lease unknown before it has deleted the row.
func hasRow(t *testing.T, database, name string) (found bool) {
	path, isSQLite := strings.CutPrefix(database, "sqlite:")
	if !isSQLite {
		return testdb.Value[bool](t, database, "SELECT count(*) > 0 FROM leasesvc.leases WHERE name = '"+name+"'")
	}
	db, err := sql.Open("sqlite", "file:"+path+"?mode=ro&_pragma=busy_timeout(30000)")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if err := db.QueryRowContext(t.Context(), "SELECT count(*) > 0 FROM leases WHERE name = ?", name).Scan(&found); err != nil {
		t.Fatal(err)
	}
	return found
}

// A caller talks to one server, and ends the test if it is refused.
type caller struct {
	*leasesvc.Client
	t   *testing.T
	url string
}

func newCaller(t *testing.T, url string) caller {
	client, err := leasesvc.New(leasesvc.Config{URLs: []string{url}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return caller{client, t, url}
}

func (c caller) must(_ any, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c caller) get(name string) leasesvc.Lease {
	c.t.Helper()
	lease, err := c.Get(c.t.Context(), name)
	c.must(nil, err)
	return lease
}

// acquire takes the lease for an hour.
func (c caller) acquire(name string, options leasesvc.Options) leasesvc.Grant {
	c.t.Helper()
	options.TTL = time.Hour
	grant, err := c.Acquire(c.t.Context(), name, options)
	c.must(nil, err)
	return grant
}

func (c caller) renew(grant leasesvc.Grant) {
	c.t.Helper()
	c.must(c.Renew(c.t.Context(), leasesvc.Renewal{Name: grant.Name, Secret: grant.Secret}))
}

func (c caller) release(grant leasesvc.Grant, exitCode int) {
	c.t.Helper()
	c.must(c.Release(c.t.Context(), grant.Name, grant.Secret, leasesvc.Result{ExitCode: exitCode}))
}

// runYearly goes around the client, which at times adds a field to a schedule that released servers refuse.
func (c caller) runYearly(name, timezone string) {
	c.t.Helper()
	const secret = "secret=the-secret-of-a-yearly-job"
	c.wantStatus("POST", "/leases/"+name+"/acquire?ttl=1h&schedule=@yearly&timezone="+timezone+"&"+secret, http.StatusOK)
	c.wantStatus("POST", "/leases/"+name+"/release?exit_code=0&"+secret, http.StatusOK)
}

func (c caller) wantRefused(name string, options leasesvc.Options, want error) {
	c.t.Helper()
	if grant, err := c.Acquire(c.t.Context(), name, options); !errors.Is(err, want) {
		c.t.Fatalf("acquiring %s gave %+v, %v; want %v", name, grant, err, want)
	}
}

func (c caller) wantEpochAbove(name string, epoch int64) {
	c.t.Helper()
	if grant := c.acquire(name, leasesvc.Options{}); grant.Epoch <= epoch {
		c.t.Errorf("G2: %s has epoch %d after %d", name, grant.Epoch, epoch)
	}
}

// wantStatus makes one request, with no retry.
func (c caller) wantStatus(method, path string, status int) (body string) {
	c.t.Helper()
	request, err := http.NewRequest(method, c.url+path, nil)
	c.must(nil, err)
	response, err := http.DefaultClient.Do(request)
	c.must(nil, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.must(nil, err)
	if response.StatusCode != status {
		c.t.Errorf("%s %s gave %d, want %d:\n%s", method, path, response.StatusCode, status, text)
	}
	return string(text)
}

// wantShown checks that a GET succeeds and mentions the text.
func (c caller) wantShown(path, text string) {
	c.t.Helper()
	if body := c.wantStatus("GET", path, http.StatusOK); !strings.Contains(body, text) {
		c.t.Errorf("GET %s lacks %q:\n%s", path, text, body)
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
