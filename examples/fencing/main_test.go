package main

import (
	"strings"
	"testing"

	"github.com/leasesvc/leasesvc/clients/go/leasesvctest"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

const want = `Without the fence:
  A holds epoch 1 and reads 0
  A pauses, and its term expires
  B holds epoch 2 and reads 0
  B writes 100
  A writes 100
  accepted 200, balance 100, lost 100
With the fence:
  A holds epoch 1 and reads 0
  A pauses, and its term expires
  B holds epoch 2 and reads 0
  B writes 100
  A is refused: its epoch is stale
  accepted 100, balance 100, lost 0
`

func TestAPausedHolderLosesAnUpdateOnlyWithoutTheFence(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, leasesvctest.NewServer(t).URL, testdb.URL(t)); err != nil {
		t.Fatal(err)
	}
	if out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}
