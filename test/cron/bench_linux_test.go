package cron

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// BenchmarkDaemon starts a daemon with 200 jobs against a server on Postgres. It
// times one job from its tick to its command, and then reads the idle daemon's
// memory. The last daemon is first left for three polls.
func BenchmarkDaemon(b *testing.B) {
	var others strings.Builder
	for i := range 199 {
		fmt.Fprintf(&others, "# lease: other-%d --attempts 2\n0 0 29 2 * cd /srv && ./job %[1]d >> log 2>&1\n", i)
	}
	var delays []time.Duration
	var daemon *process
	for b.Loop() {
		if daemon != nil {
			daemon.stop()
		}
		// On the last daemon's site, the job would count as an edit of one that has had this tick.
		s := newSiteOn(b, testdb.URL(b))
		near := s.nearTick(2 * time.Second)
		file := s.crontab(near.schedule, others.String()+"SCHEDULE date +\\%s\\%N > started")
		daemon = s.start(nil, s.cronRun(near.url, file)...)
		daemon.untilLogged("msg=ended")
		started := time.Unix(0, must(strconv.ParseInt(s.untilLine("started"), 10, 64)))
		delays = append(delays, started.Add(near.ahead()).Sub(near.tick))
	}
	slices.Sort(delays)
	b.ReportMetric(delays[len(delays)/2].Seconds()*1e3, "start-p50-ms")
	b.ReportMetric(delays[len(delays)-1].Seconds()*1e3, "start-max-ms")

	time.Sleep(30 * time.Second)
	status := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", daemon.cmd.Process.Pid))))
	for field, unit := range map[string]string{"VmRSS": "RSS-MB", "RssAnon": "own-MB"} {
		_, rest, _ := strings.Cut(status, field+":")
		b.ReportMetric(must(strconv.ParseFloat(strings.Fields(rest)[0], 64))*1024/1e6, unit)
	}
}
