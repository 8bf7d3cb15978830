package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/runner/job"
	"github.com/leasesvc/leasesvc/internal/text"
	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// A runLine is the command line of one `run`.
type runLine struct {
	spec         job.Spec
	conn         connection
	verbose      bool
	skipExitCode int
	drainFD      int
	locks        []string

	cmd *cobra.Command
	// args are the words that are not flags: the lease's name, then the command.
	args []string
}

func newRunCommand() *cobra.Command { return newRunLine().cmd }

func newRunLine() *runLine {
	r := &runLine{spec: job.Spec{Grace: 10 * time.Second, Health: job.Health{Every: 10 * time.Second, Failures: 3}}}
	r.cmd = &cobra.Command{
		Use:   "run NAME [flags] {-c LINE | -- COMMAND [ARGUMENT...]}",
		Short: "Run a shell line or a command under a lease",
		Long: `Run a shell line or a command under a lease. If the lease is lost, it and its
descendants are stopped before anyone else can be granted the lease.

With -c, the whole line is under the lease. With --, only one command is: your shell
keeps any &&, | or > for itself, and acts on it even where the command is skipped.

The command gets LEASE_NAME, LEASE_EPOCH, LEASE_TICK, LEASE_ATTEMPT, LEASE_PREVIOUS,
LEASE_SLOT, LEASE_CHECKPOINT and LEASE_CHECKPOINT_FILE.

The exit code is the command's own, or:
    0  skipped: the tick is taken, or done       76  the lease or the lock was lost
   75  skipped: the lease is held                77  the key was refused
   64  bad usage                                124  --max-runtime passed
   69  no server answered                  126, 127  cannot execute, not found
   70  --health-cmd kept failing`,
		Example: `  # One run a night, with the same crontab line on every host
  leasesvc run nightly --schedule '0 3 * * *' -c 'pg_dump shop | gzip > shop.gz'

  # One at a time, waiting up to ten minutes for a turn
  leasesvc run deploy --wait 10m -c './build && ./deploy --all'

  # At most five at a time; and one success for each event
  leasesvc run partner --slots 5 --wait 10m -- ./call-partner
  leasesvc run "event/${id:?}" --once -- ./handle "$id"

  # One live instance, with the others ready to take over.
  # No shell is started, so any &&, | or > after the command is outside the lease.
  leasesvc run scheduler --standby -- ./scheduler`,
		Args: func(_ *cobra.Command, args []string) error { return notStarted(r.takeArgs(args)) },
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return r.conn.completeName(cmd, args, typed)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			report := &runReport{line: r}
			return report.conclude(r.run(cmd.Context(), report))
		},
	}
	r.cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return notStarted(err) })
	r.conn.addFlags(r.cmd)
	addAcquireFlags(r.cmd, &r.spec.Options, "host:pid")
	flags := r.cmd.Flags()
	flags.StringVarP(&r.spec.ShellLine, "command", "c", "", "run this `LINE` with $SHELL, or else /bin/sh")
	ttl := flags.Lookup("ttl")
	ttl.DefValue = "0" // which help leaves out
	ttl.Usage += " (default 30s, or with --schedule enough to ride out an outage of 2m, or of the time between ticks if that is shorter)"
	flags.StringArrayVar(&r.locks, "lock", nil, "also hold the lease with this `NAME` while the command runs, and wait for it first")
	flags.BoolVar(&r.spec.Standby, "standby", false, "wait for ever, through outages, and queue again after a loss; not with a tick or --wait")
	flags.BoolVar(&r.spec.KeepOutput, "keep-output", false, "pass the output on, and keep its last 16 KiB for 'leasesvc logs'")
	flags.BoolVar(&r.spec.KeepCheckpoint, "keep-checkpoint", false, "save what the command writes to $LEASE_CHECKPOINT_FILE, for the next holder")
	parsedFlag(r.cmd, &r.spec.MaxRuntime, parseLimitedTime, "max-runtime", "stop the command after this long")
	durationFlag(r.cmd, &r.spec.Grace, "grace", "the time from TERM to KILL, cut short if the lease would end first")
	health := &r.spec.Health
	flags.StringVar(&health.Line, "health-cmd", "", "check the command with this shell `LINE`, and stop it if that keeps failing")
	parsedFlag(r.cmd, &health.Every, values.TTL, "health-every", "the time between health checks, and the longest that one may take: 1s to 24h")
	parsedFlag(r.cmd, &health.Failures, values.Failures, "health-failures", "how many health checks in a row must fail: 1 to 100")
	durationFlag(r.cmd, &health.Start, "health-start", "ignore failed health checks for this long, or until one has passed")
	parsedFlag(r.cmd, &r.skipExitCode, values.ExitCode, "skip-exit-code", "exit with this `CODE` after any kind of skip")
	flags.BoolVarP(&r.verbose, "verbose", "v", false, "report skips and retries, also when not on a terminal")
	r.addDaemonFlags()
	return r
}

// addDaemonFlags defines the flags that only `cron run` gives.
func (r *runLine) addDaemonFlags() {
	flags := r.cmd.Flags()
	flags.StringVar(&r.spec.Options.Line, "line", "", "run only if the group's current crontab has the line with this `DIGEST`")
	flags.BoolVar(&r.spec.Options.Triggered, "triggered", false, "ask for the run that a trigger has called for, in place of a tick")
	parsedFlag(r.cmd, &r.drainFD, values.IntegerIn(3, math.MaxInt32), "drain-fd", "skip the run if this inherited pipe ends before the work has begun")
	for _, name := range []string{"line", "triggered", "drain-fd"} {
		flags.Lookup(name).Hidden = true
	}
}

// parseRunFlags reads and checks flags of `run` that stand somewhere else, such
// as in a crontab. It asks no server, and reads no variable or file.
func parseRunFlags(words []string) (*runLine, error) {
	r := newRunLine()
	if err := r.cmd.Flags().Parse(words); err != nil {
		return nil, err
	}
	r.args = r.cmd.Flags().Args()
	return r, r.check()
}

func (r *runLine) given(flag string) bool { return r.cmd.Flags().Changed(flag) }

func (r *runLine) takeArgs(args []string) error {
	dash := r.cmd.ArgsLenAtDash()
	switch {
	case !r.given("command") && (dash != 1 || len(args) < 2):
		return errors.New("give the name of one lease, then -- and the command, or -c and a shell line")
	case r.given("command") && dash >= 0 && len(args) > 1:
		return errors.New("give either -c and a shell line, or -- and a command")
	case r.given("command") && len(args) != 1:
		return errors.New("give the name of one lease, then -c and the whole shell line in quotes")
	}
	r.args, r.spec.Name, r.spec.Command = args, args[0], args[1:]
	return nil
}

// check refuses flags that cannot be meant.
func (r *runLine) check() error {
	if err := refuseBlankFlags(r.cmd); err != nil {
		return err
	}
	for _, flag := range []string{"schedule", "tick", "wait", "line", "triggered", "drain-fd"} {
		if r.spec.Standby && r.given(flag) {
			return usageError(fmt.Errorf("--standby waits for ever and has no tick, so it cannot be combined with --%s", flag))
		}
	}
	for _, flag := range []string{"health-every", "health-failures", "health-start"} {
		if r.given(flag) && !r.given("health-cmd") {
			return usageError(fmt.Errorf("--%s needs --health-cmd", flag))
		}
	}
	if err := r.readLockFlag(); err != nil {
		return usageError(err)
	}
	return nil
}

func (r *runLine) readLockFlag() error {
	if len(r.locks) == 0 {
		return nil
	}
	own, lock := r.spec.Name, r.locks[0]
	switch err := text.Name(lock); {
	case len(r.locks) > 1:
		return errors.New("--lock may be given only once, since runs that take two locks could wait for each other for ever")
	case err != nil:
		return fmt.Errorf("--lock: the name %w", err)
	case own == lock, own == rules.FamilyOf(lock), lock == rules.FamilyOf(own): // a name and its slots keep each other out
		return errors.New("--lock names the run's own lease, so the run would wait for itself")
	}
	r.spec.Lock = lock
	return nil
}

func (r *runLine) run(ctx context.Context, report job.Reporter) (*job.Ending, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	if err := fillZone(r.spec.Options.Schedule, r.spec.Options.Timezone, &r.spec.Options.DefaultTimezone); err != nil {
		return nil, err
	}
	if !r.given("ttl") {
		r.spec.RideOutOutages(time.Now())
	}
	if r.given("drain-fd") {
		pipe, err := inheritedPipe(r.drainFD)
		if err != nil {
			return nil, usageError(fmt.Errorf("--drain-fd: %w", err))
		}
		r.spec.Drain = pipe
	}
	r.spec.Options.RetryFor = r.conn.retryFor
	client, err := r.conn.open()
	if err != nil {
		return nil, err
	}
	return job.Run(ctx, client, r.spec, report)
}

func notStarted(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the command was not started: %w", err)
}
