//go:build unix

package install

import (
	"fmt"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// BenchmarkStartToFirstGrant runs from exec to a 200, on a migrated Postgres.
func BenchmarkStartToFirstGrant(b *testing.B) {
	binary, database, home := testbin.Path(b), testdb.URL(b), b.TempDir()
	_, stop := serve(b, binary, home, "--database", database)
	stop()
	for i := 0; b.Loop(); i++ {
		url, stop := serve(b, binary, home, "--database", database)
		expect(b, "POST", fmt.Sprintf("%s/leases/job-%d/acquire", url, i), 200)
		b.StopTimer()
		stop()
		b.StartTimer()
	}
}
