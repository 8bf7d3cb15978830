package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// BenchmarkRunTrue times `run NAME -- true`, from start to exit, against a server on Postgres.
func BenchmarkRunTrue(b *testing.B) {
	r := newRigOn(b, testdb.URL(b))
	var times []time.Duration
	var cpu time.Duration
	for b.Loop() {
		cmd := exec.Command(testbin.Path(b), "run", "job", "--", "true")
		cmd.Env = r.env
		start := time.Now()
		r.must(cmd.Run())
		times = append(times, time.Since(start))
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	slices.Sort(times)
	b.ReportMetric(cpu.Seconds()*1e3/float64(len(times)), "cpu-ms/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1e3, "p50-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1e3, "p99-ms")
}

// BenchmarkRunMemory adds up a holding run and its guard. RSS counts the binary's
// pages, which the two share, twice; PSS shares them out, with the server too.
func BenchmarkRunMemory(b *testing.B) {
	r := newRigOn(b, testdb.URL(b))
	p := r.run(shScript("echo $PPID >guard; exec sleep 600"), shortTTL)
	r.untilFile("guard")
	for b.Loop() {
		time.Sleep(time.Second) // of renewals
	}
	for _, field := range []string{"Rss", "Pss"} {
		total := 0.0
		for _, pid := range []string{fmt.Sprint(p.cmd.Process.Pid), strings.TrimSpace(r.read("guard"))} {
			rollup, err := os.ReadFile("/proc/" + pid + "/smaps_rollup")
			r.must(err)
			_, rest, _ := strings.Cut(string(rollup), "\n"+field+":")
			var kibibytes float64
			_, err = fmt.Sscan(rest, &kibibytes)
			r.must(err)
			total += kibibytes * 1024 / 1e6
		}
		b.ReportMetric(total, strings.ToUpper(field)+"-MB")
	}
}
