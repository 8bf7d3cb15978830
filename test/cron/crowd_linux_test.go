package cron

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// A crowd is a daemon whose jobs all fall due at one tick.
type crowd struct {
	*process
	near nearTick
	jobs int
}

// startCrowd gives each job a line that prints its name, and then runs the rest.
func (s *site) startCrowd(jobs int, rest string) crowd {
	var lines strings.Builder
	for i := range jobs {
		fmt.Fprintf(&lines, "# lease: job-%d\nSCHEDULE echo $LEASE_NAME; %s\n", i, rest)
	}
	near := s.nearTick(2 * time.Second)
	return crowd{s.start(nil, s.cronRun(near.url, s.crontab(near.schedule, lines.String()), "--drain", "0")...), near, jobs}
}

// untilAll waits until each job has logged the event, or its failure. It calls look meanwhile.
func (c crowd) untilAll(event string, look func()) {
	c.Helper()
	for seen, deadline := 0, time.Now().Add(3*patience); seen < c.jobs; time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("only %d of %d jobs have %s", seen, c.jobs, event)
		}
		look()
		log := c.log()
		seen = strings.Count(log, "msg="+event+" ") + strings.Count(log, "level=ERROR msg=failed ") + strings.Count(log, `msg="not started"`)
	}
}

// wantKept checks that every job ran once, ended with the code, and kept its own output.
func (c crowd) wantKept(code int) {
	c.Helper()
	ran, kept := 0, 0
	for i := range c.jobs {
		name := fmt.Sprint("g/job-", i)
		if term := must(c.admin.Get(c.Context(), name)).Previous; term != nil && term.Attempt == 1 && term.ExitCode != nil && *term.ExitCode == code {
			ran++
		}
		if output, _ := c.admin.Output(c.Context(), name, 0); output.Text == name+"\n" {
			kept++
		}
	}
	if ran != c.jobs || kept != c.jobs {
		c.Errorf("of %d jobs, %d ended with the exit code %d, and %d kept their output", c.jobs, ran, code, kept)
	}
	if complaints := strings.Count(c.log(), ": leasesvc: "); complaints > 0 {
		c.Errorf("`run` complained %d times", complaints)
	}
}

// memoryOf counts a process and its descendants, and the bytes that they hold besides mapped files.
func memoryOf(pid string) (processes, bytes int) {
	var size, resident, shared int
	statm, _ := os.ReadFile("/proc/" + pid + "/statm")
	if _, err := fmt.Sscan(string(statm), &size, &resident, &shared); err != nil {
		return 0, 0 // it has ended
	}
	processes, bytes = 1, (resident-shared)*os.Getpagesize()
	for _, list := range must(filepath.Glob("/proc/" + pid + "/task/*/children")) {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			p, b := memoryOf(child)
			processes, bytes = processes+p, bytes+b
		}
	}
	return processes, bytes
}

func TestJobsThatAreStoppedTogetherAllKeepTheirOutput(t *testing.T) {
	c := newSite(t).startCrowd(40, "exec sleep 600")
	c.until("every job's line", func() bool { return strings.Count(c.log(), ": g/job-") == c.jobs })
	c.stop()
	c.wantKept(143)
}

// eachCrowd runs a benchmark at three sizes, each time with a new server on Postgres.
func eachCrowd(b *testing.B, rest string, measure func(*testing.B, crowd)) {
	for _, jobs := range []int{100, 400, 1000} {
		b.Run(fmt.Sprint("jobs=", jobs), func(b *testing.B) {
			for b.Loop() {
				measure(b, newSiteOn(b, testdb.URL(b)).startCrowd(jobs, rest))
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkCrowdRuns times short jobs from their tick until the last has ended,
// and reads the most memory that the daemon and its descendants held.
func BenchmarkCrowdRuns(b *testing.B) {
	eachCrowd(b, "true", func(b *testing.B, c crowd) {
		var mostProcesses, mostBytes int
		c.untilAll("ended", func() {
			processes, bytes := memoryOf(fmt.Sprint(c.cmd.Process.Pid))
			mostProcesses, mostBytes = max(mostProcesses, processes), max(mostBytes, bytes)
		})
		b.ReportMetric((time.Since(c.near.tick) + c.near.ahead()).Seconds(), "all-ended-s")
		b.ReportMetric(float64(mostBytes)/1e6, "peak-MB")
		b.ReportMetric(float64(mostProcesses), "peak-processes")
		c.stop()
		c.wantKept(0)
	})
}

// BenchmarkCrowdStops times a daemon from its TERM to its exit, while all its jobs run.
func BenchmarkCrowdStops(b *testing.B) {
	eachCrowd(b, "exec sleep 600", func(b *testing.B, c crowd) {
		c.untilAll("started", func() {})
		_, bytes := memoryOf(fmt.Sprint(c.cmd.Process.Pid))
		began := time.Now()
		c.stop()
		b.ReportMetric(time.Since(began).Seconds(), "stop-s")
		b.ReportMetric(float64(bytes)/1e6, "running-MB")
		b.ReportMetric((c.cmd.ProcessState.UserTime()+c.cmd.ProcessState.SystemTime()).Seconds()*1e3/float64(c.jobs), "cpu-ms/job")
		c.wantKept(143)
	})
}
