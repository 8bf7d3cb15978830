package main

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/runner/cron"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

func newCronRunCommand() *cobra.Command {
	var source crontabSource
	var conn connection
	var verbose bool
	cmd := &cobra.Command{
		Use:   "run GROUP FILE",
		Short: "Run a crontab in place of cron; start it on every host",
		Long: `Run a crontab in place of cron. Start it on every host or container, and each job
runs once a tick, on one of them.

It logs to standard error, and passes each job's output on with the job's name.
It reloads the file when that changes, and on HUP. On TERM it starts nothing new,
passes the signal to running jobs, and waits for them for their --grace.`,
		Example: "  LEASESVC_URL=https://leases.example.com leasesvc cron run shop /etc/shop.crontab",
	}
	source.addTo(cmd, "the IANA `ZONE` of jobs with no CRON_TZ")
	conn.addFlags(cmd)
	conn.retryFor = cron.DefaultRetryFor
	retryFor := cmd.Flag("retry-for")
	retryFor.DefValue, retryFor.Usage = retryFor.Value.String(), "how long a job outlasts an outage, at most until its next tick [$LEASESVC_RETRY_FOR]"
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "also log each tick that this host skips")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		level := slog.LevelInfo
		if verbose {
			level = slog.LevelDebug
		}
		return runCron(cmd, &source, conn, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level})))
	}
	return cmd
}

func runCron(cmd *cobra.Command, source *crontabSource, conn connection, log *slog.Logger) error {
	debug.SetGCPercent(25) // little is live, and the daemon holds its memory for months

	config := cron.Config{
		Group: source.options.Group, Log: log, Read: source.read, Parse: source.parse,
		RetryFor: conn.retryFor, HostClock: time.Now,
	}
	info, err := os.Stat(source.path)
	if config.ReadOnce = source.path == "-" || err == nil && !info.Mode().IsRegular(); config.ReadOnce {
		// Reading before signals are caught lets Ctrl-C end a wait for the pipe.
		content, err := source.read()
		config.Read = func() (string, error) { return content, err }
	}

	conn.retryFor = 10 * time.Second // the flag is for the jobs; the daemon's own calls are repeated anyway
	if config.Client, err = conn.open(); err != nil {
		return usageError(err)
	}
	if config.Launcher, err = cron.NewLauncher(cron.LauncherConfig{
		Env: runEnvironment(conn), Log: log, Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(), Printable: printable,
	}); err != nil {
		return usageError(err)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)
	defer stop()
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	config.Reload = reload
	if err := cron.Run(ctx, config); err != nil {
		return source.refuse(cmd, err)
	}
	return nil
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
