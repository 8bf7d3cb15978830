package lambdahttp_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/leasesvc/leasesvc/internal/server/alerts"
	"github.com/leasesvc/leasesvc/internal/server/app"
	"github.com/leasesvc/leasesvc/internal/server/lambdahttp"
	"github.com/leasesvc/leasesvc/internal/server/store/sqlite"
)

func TestASweepHasDeliveredItsAlertsWhenItIsAnswered(t *testing.T) {
	var delivered atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { delivered.Add(1) }))
	defer receiver.Close()
	ctx := t.Context()
	db, err := sqlite.Open(ctx, filepath.Join(t.TempDir(), "leases.db"), true)
	must(t, err)
	target, err := alerts.NewTarget("pager", receiver.URL, alerts.Webhook, "jobs-")
	must(t, err)
	must(t, alerts.Add(ctx, db, target))
	a := app.New(db, app.Config{NoAuth: true, NoBackground: true})
	defer a.Close()
	fail := func(name string) {
		grant := call(ctx, t, a, functionURL("POST", "/leases/"+name+"/acquire", "")).expect(t, 200)
		call(ctx, t, a, functionURL("POST", "/leases/"+name+"/release", "exit_code=1&secret="+grant.Secret)).expect(t, 200)
	}

	fail("jobs-a")
	fail("outside-the-prefix")
	template, err := os.ReadFile("../../../deploy/lambda.yaml")
	must(t, err)
	scheduled := regexp.MustCompile(`Input: '(.*)'`).FindSubmatch(template)[1]
	_, err = lambdahttp.Handler{HTTP: a, Sweep: a.Sweep}.Invoke(ctx, scheduled)
	if err != nil || delivered.Load() != 1 {
		t.Errorf("the template's event delivered %d: %v", delivered.Load(), err)
	}

	fail("jobs-b")
	call(ctx, t, a, functionURL("POST", "/sweep", "")).expect(t, 204)
	if delivered.Load() != 2 {
		t.Errorf("after POST /sweep, %d were delivered", delivered.Load())
	}
}
