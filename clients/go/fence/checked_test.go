package fence_test

import (
	"net/http"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/fence"
	"github.com/leasesvc/leasesvc/clients/go/leasesvctest"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

func TestCheckedAdmitsOnlyTheLiveTermAndFailsClosed(t *testing.T) {
	t.Parallel()
	proxy := testproxy.New(t, leasesvctest.NewServer(t).URL[len("http://"):])
	client, err := leasesvc.New(leasesvc.Config{URLs: []string{"http://" + proxy.Addr()}, RetryFor: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	accept := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	h := fence.Checked(client, name, accept)
	wantStatus(t, h, 412, "1")

	first, err := client.Acquire(t.Context(), name, leasesvc.Options{TTL: time.Hour})
	wantErr(t, err, nil)
	wantStatus(t, h, 412, "999") // a made-up epoch shuts nobody out
	wantStatus(t, h, 200, "1")

	_, err = client.Release(t.Context(), name, first.Secret, leasesvc.Result{})
	wantErr(t, err, nil)
	wantStatus(t, h, 412, "1")

	_, err = client.Acquire(t.Context(), name, leasesvc.Options{TTL: time.Hour})
	wantErr(t, err, nil)
	wantStatus(t, fence.Checked(client, name, accept), 412, "1") // a restart forgets nothing
	wantStatus(t, h, 200, "2")

	proxy.Cut()
	wantStatus(t, h, 503, "2")
}
