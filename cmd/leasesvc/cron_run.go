package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/cron"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// cronRunFlags are what `cron run` has beside its crontab and its connection.
type cronRunFlags struct {
	verbose, rawOutput bool
	logFormat          string
	catchUp, drain     time.Duration
}

func newCronRunCommand() *cobra.Command {
	var source crontabSource
	var conn connection
	f := cronRunFlags{logFormat: "text", catchUp: rules.DefaultCatchUp}
	cmd := &cobra.Command{
		Use:   "run GROUP FILE",
		Short: "Run a crontab in place of cron; start it on every host",
		Long: `Run a crontab in place of cron. Start it on every host or container, and each job
runs once a tick, on one of them.

It logs to standard error, and passes each job's output on with the job's name.
It reloads the file when that changes, and on HUP. On TERM or INT it starts nothing new,
and waits for its running jobs. A second signal, or the end of --drain, stops them.`,
		Example: "  LEASESVC_URL=https://leases.example.com leasesvc cron run shop /etc/shop.crontab",
	}
	source.addTo(cmd, "the IANA `ZONE` of jobs with no CRON_TZ")
	conn.addFlags(cmd)
	conn.retryFor = cron.DefaultRetryFor
	retryFor := cmd.Flag("retry-for")
	retryFor.DefValue, retryFor.Usage = retryFor.Value.String(), "how long a job outlasts an outage, at most until its next tick [$LEASESVC_RETRY_FOR]"
	parsedFlag(cmd, &f.catchUp, values.UpToAYear, "catch-up", "how late a tick may start that no host could start on time; 0 for never")
	durationFlag(cmd, &f.drain, "drain", "how long to wait for running jobs after TERM or INT (default for ever)")
	parsedFlag(cmd, &f.logFormat, parseLogFormat, "log-format", "the log's `FORMAT`: text or json")
	cmd.Flags().BoolVar(&f.rawOutput, "raw-output", false, "pass the jobs' output on as it is, with no name before each line")
	cmd.Flags().BoolVarP(&f.verbose, "verbose", "v", false, "also log each tick that this host skips")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return runCron(cmd, &source, conn, f) }
	return cmd
}

func (f cronRunFlags) logger(to io.Writer) *slog.Logger {
	level := slog.LevelInfo
	if f.verbose {
		level = slog.LevelDebug
	}
	return newLogger(to, f.logFormat, level)
}

// outputFormat makes a line of the log from one of a job's output. It is nil for --raw-output.
func (f cronRunFlags) outputFormat() func(job, line string) string {
	switch {
	case f.rawOutput:
		return nil
	case f.logFormat == "json":
		return func(job, line string) string {
			var record strings.Builder
			f.logger(&record).Info("output", "job", job, "text", line)
			return strings.TrimSuffix(record.String(), "\n")
		}
	}
	return func(job, line string) string { return job + ": " + strings.TrimSuffix(printableLines(line), "\n") }
}

// untilSignals returns a context that TERM or INT ends, and one that ends when the jobs must
// stop too: at a second such signal, at QUIT, or when the time to drain is over.
func untilSignals(parent context.Context, drainFor time.Duration) (first, stop context.Context) {
	stop, stopJobs := context.WithCancel(parent)
	first, drain := context.WithCancel(stop)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)
	go func() {
		defer stopJobs()
		got := <-signals
		if drain(); got != syscall.SIGQUIT {
			select {
			case <-signals:
			case <-time.After(drainFor):
			}
		}
	}()
	return first, stop
}

func runCron(cmd *cobra.Command, source *crontabSource, conn connection, f cronRunFlags) error {
	debug.SetGCPercent(25) // little is live, and the daemon holds its memory for months

	log := f.logger(cmd.ErrOrStderr())
	config := cron.Config{
		Group: source.options.Group, Host: cmp.Or(hostName(), "unknown"), Log: log, Read: source.read, Parse: source.parse,
		RetryFor: conn.retryFor, CatchUp: f.catchUp, HostClock: time.Now,
	}
	info, err := os.Stat(source.path)
	if config.ReadOnce = source.path == "-" || err == nil && !info.Mode().IsRegular(); config.ReadOnce {
		// Reading before signals are caught lets Ctrl-C end a wait for the pipe.
		content, err := source.read()
		config.Read = func() (string, error) { return content, err }
	}

	conn.retryFor = defaultRetryFor // the flag is for the jobs; the daemon's own calls are repeated anyway
	if config.Client, err = conn.open(); err != nil {
		return usageError(err)
	}
	if config.Launcher, err = cron.NewLauncher(cron.LauncherConfig{
		Env: runEnvironment(conn), Log: log, Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(), Format: f.outputFormat(),
	}); err != nil {
		return usageError(err)
	}
	if !cmd.Flags().Changed("drain") {
		f.drain = leasesvc.Forever
	}
	ctx, stop := untilSignals(cmd.Context(), f.drain)
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	config.Reload = reload
	switch err := cron.Run(ctx, stop, config); {
	case err == nil:
		return nil
	case f.logFormat == "json":
		log.Error("the crontab cannot be used", "error", err)
		return usageError(nil)
	default:
		return source.refuse(cmd, err)
	}
}

// runEnvironment hands the daemon's connection to each `run` that it starts.
func runEnvironment(conn connection) []string {
	for name, value := range map[string]string{"LEASESVC_URL": conn.urls, "LEASESVC_API_KEY_FILE": conn.keyFile, "LEASESVC_CA_FILE": conn.caFile} {
		if value != "" {
			_ = os.Setenv(name, value) // cannot fail: an argument holds no NUL
		}
	}
	return os.Environ()
}

// newCronExecCommand is how the daemon starts a job's shell. See [cron.Exec].
func newCronExecCommand() *cobra.Command {
	var user string
	cmd := &cobra.Command{Use: "exec", Hidden: true}
	cmd.Flags().StringVar(&user, "user", "", "become this user first")
	cmd.RunE = func(_ *cobra.Command, command []string) error {
		err := cron.Exec(user, command)
		if cannot, ok := errors.AsType[*supervise.ExecError](err); ok {
			return &exitError{cannot.Code(), err}
		}
		return err
	}
	return cmd
}

func parseLogFormat(text string) (string, error) {
	if text != "text" && text != "json" {
		return "", errors.New("must be text or json")
	}
	return text, nil
}
