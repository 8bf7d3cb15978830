package cron

import (
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasesvc/leasesvc/internal/runner/crontab"
)

// The pipes that a child has beside the usual three.
const (
	// startedFD is where [Exec] tells the daemon that this host runs the job. An
	// exit code cannot tell: a skipped `run` exits 0 too.
	startedFD = 3
	// drainFD ends when the daemon drains. Unlike a signal, that cannot catch a job as it starts.
	drainFD = 4
)

// LauncherConfig says how jobs reach the service, and where their output goes.
type LauncherConfig struct {
	// Env is the environment of `run`. It names the service and the key, which
	// flags would show to everybody in ps.
	Env            []string
	Log            *slog.Logger
	Stdout, Stderr io.Writer
	// Format makes a line of the log from one of a job's output. If it is nil, that is passed on as it is.
	Format func(job, line string) string
}

// arguments are those of the leasesvc process that runs a job. Self is its own path.
func arguments(start Start, self string) []string {
	job := start.Job
	shell := []string{"cron", "exec", "--user=" + job.User, "--", job.Shell(), "-c", job.Command}
	if job.Kind != crontab.Leased {
		return shell
	}
	run := []string{"run", job.Name, "--retry-for", start.RetryFor.Round(time.Millisecond).String(), "--keep-output", "--drain-fd", strconv.Itoa(drainFD)}
	if start.Triggered {
		run = append(run, "--triggered")
	} else {
		run = append(run, "--tick", start.Tick.UTC().Format(time.RFC3339))
	}
	if usesService(job) {
		run = append(run, "--line", job.Digest())
	}
	flags := job.Flags
	if start.onSchedule() {
		run = append(run, "--schedule", job.Schedule.String(), job.ZoneFlag(), job.Timezone)
	} else {
		flags = withoutZone(flags)
	}
	// The daemon alone reads the exit code, and any other for a skip would be logged as a fault.
	return slices.Concat(run, flags, []string{"--skip-exit-code", "0", "--", self}, shell)
}

// withoutZone is for a start that names no schedule, and so may name no zone.
func withoutZone(flags []string) []string {
	flags = slices.Clone(flags)
	for i := slices.Index(flags, "--timezone"); i >= 0 && i+1 < len(flags); i = slices.Index(flags, "--timezone") {
		flags = slices.Delete(flags, i, i+2)
	}
	return slices.DeleteFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--timezone=") })
}
