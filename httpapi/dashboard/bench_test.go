package dashboard_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// BenchmarkPages draws pages among 1,000,000 one-use names with random ids, and 1,000 jobs in 10 groups, of which
// 20 have failed. Then it times renewals, in turns with and without a first page that refreshes as a browser's does.
func BenchmarkPages(b *testing.B) {
	s := open(b, testdb.URL(b)).serve("")
	s.once("seed/once")
	s.copyRow("seed/once", "md5(n::text)", 1_000_000)
	for i := range 1000 {
		name := fmt.Sprintf("team-%d/job-%d", i%10, i)
		for run := range 12 {
			tick := time.Now().Add(time.Duration(run-12) * time.Hour)
			s.release(name, s.acquire(rules.Acquire{Name: name, Holder: "h", Tick: tick}), map[bool]int{true: 1}[i < 20], "")
		}
		s.expect(name, "@yearly", "")
	}
	secret := s.acquire(rules.Acquire{Name: "leader", Holder: "h"})
	testdb.Exec(b, s.database, "VACUUM ANALYZE")

	draw := func(path string) {
		if r := s.request("GET", "/ui"+path, ""); r.StatusCode != http.StatusOK {
			b.Error(r.body)
		}
	}
	for _, page := range [][2]string{{"first", ""}, {"search", "?q=JOB-777"}, {"group", "/groups/team-3"}, {"job", "/leases/team-3/job-3"}, {"search-all", "?kind=once&q=none"}} {
		b.Run(page[0], func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				times = append(times, timed(func() { draw(page[1]) }))
			}
			report(b, "", times)
		})
	}
	b.Run("renewals", func(b *testing.B) {
		var times [2][]time.Duration
		for turn := 0; b.Loop(); turn++ {
			end, opened := time.Now().Add(2*time.Second), turn%2
			if opened == 1 {
				go draw("")
			}
			for ; time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
				times[opened] = append(times[opened], timed(func() { s.request("POST", "/leases/leader/renew", "secret="+secret).says(b, http.StatusOK) }))
			}
		}
		report(b, "alone-", times[0])
		report(b, "open-", times[1])
	})
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func report(b *testing.B, label string, times []time.Duration) {
	if slices.Sort(times); times != nil {
		b.ReportMetric(times[len(times)/2].Seconds()*1e3, label+"p50-ms")
		b.ReportMetric(times[len(times)*99/100].Seconds()*1e3, label+"p99-ms")
	}
}
