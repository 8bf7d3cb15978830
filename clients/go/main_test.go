package leasesvc_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/leasesvc/leasesvc/httpapi"
	"github.com/leasesvc/leasesvc/internal/server/store/sqlite"
	"github.com/leasesvc/leasesvc/lease"
)

// serverURL leads to the server of the examples, which have no *testing.T to
// give to leasesvctest.
var serverURL string

func TestMain(m *testing.M) {
	code := runWithServer(m)
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runWithServer(m *testing.M) int {
	dir := must(os.MkdirTemp("", "leasesvc-examples-"))
	defer os.RemoveAll(dir)
	store := must(sqlite.Open(context.Background(), filepath.Join(dir, "leases.db"), true))
	defer store.Close()
	service := lease.NewService(store, lease.Config{})
	defer service.Close()
	server := httptest.NewServer(httpapi.New(httpapi.Config{Service: service}))
	defer server.Close()
	serverURL = server.URL
	return m.Run()
}
