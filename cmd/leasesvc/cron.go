package main

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/leasesvc/leasesvc/internal/runner/crontab"
	"github.com/leasesvc/leasesvc/internal/schedule"
)

func newCronCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cron",
		Short: "Run a crontab on many hosts, with each job once a tick",
		Long: `Run a crontab on many hosts, with each job once a tick.

GROUP is a name for the crontab, and each job's lease is GROUP/NAME. FILE may be -.
A comment on the line above a job sets its name and any flags of run, and
also takes --catch-up, --late and --failures:

  # lease: backup --attempts 2
  0 3 * * *  pg_dump shop | gzip > /srv/shop.gz

Jobs under '# lease: none', and those with @reboot, run on every host.`,
		Example: `  leasesvc cron check shop /etc/shop.crontab
  leasesvc cron run shop /etc/shop.crontab`,
	}
	cmd.AddCommand(newCronRunCommand(), newCronWrapCommand(), newCronCheckCommand(), newCronHostsCommand(), newCronExecCommand())
	return cmd
}

// A crontabSource is the arguments and flags that say which crontab is meant, and how to read it.
type crontabSource struct {
	path    string
	options crontab.Options
}

func (s *crontabSource) addTo(cmd *cobra.Command, zoneUsage string) {
	s.options.ParseRun = parseCrontabRun
	s.options.HostZone = sync.OnceValues(func() (string, error) { return hostZone("/etc", time.Local) })
	cmd.Flags().BoolVar(&s.options.System, "system", false, "each job has a user column, as in /etc/crontab")
	cmd.Flags().StringVar(&s.options.Timezone, "timezone", "", zoneUsage+" (default this host's)")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 2 {
			return errors.New("give a name for the group of jobs, and then the crontab's file or -")
		}
		s.options.Group, s.path = args[0], args[1]
		return refuseBlankFlags(cmd)
	}
}

func parseCrontabRun(words []string) (crontab.RunLine, error) {
	line, err := parseRunFlags(words)
	if err != nil {
		return crontab.RunLine{}, withoutValue(err)
	}
	// `run` would find these only at the tick, and then on every host.
	if o := line.spec.Options; o.ConfirmWithin > o.TTL {
		return crontab.RunLine{}, errors.New("--confirm-within is longer than --ttl")
	}
	if line.given("url") && !crontab.IsComputed(line.conn.urls) {
		if _, err := (&connection{urls: line.conn.urls}).open(); err != nil {
			return crontab.RunLine{}, fmt.Errorf("--url: %w", err)
		}
	}
	return crontab.RunLine{Args: line.args, Schedule: line.spec.Options.Schedule, Timezone: line.spec.Options.Timezone, Given: line.given}, nil
}

// withoutValue rewords the errors in which pflag quotes what it was given. That
// may be a secret, and a crontab's faults are sent to the server.
func withoutValue(err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		switch flag := invalid.GetFlag(); {
		case errors.Is(err, schedule.ErrTimezone):
			return fmt.Errorf("--%s: %w", flag.Name, crontab.ErrZone)
		case flag.Value.Type() == "bool":
			return fmt.Errorf("--%s takes no value", flag.Name)
		default:
			return fmt.Errorf("--%s: %w", flag.Name, invalid.Unwrap())
		}
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("unknown flag: -%.1s", unknown.GetSpecifiedName())
	}
	if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return errors.New("a flag has too many dashes, or no name")
	}
	return err
}

func (s *crontabSource) read() (string, error) {
	if s.path == "-" {
		return crontab.Read(os.Stdin)
	}
	file, err := os.Open(s.path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return crontab.Read(file)
}

func (s *crontabSource) parse(content string) (*crontab.File, error) {
	return crontab.Parse(content, s.options)
}

// load reads the file once, and prints its warnings.
func (s *crontabSource) load(cmd *cobra.Command) (*crontab.File, error) {
	content, err := s.read()
	if err != nil {
		return nil, usageError(err)
	}
	file, err := s.parse(content)
	if err != nil {
		return nil, s.refuse(cmd, err)
	}
	s.print(cmd, "warning: ", file.Warnings)
	if len(file.Jobs) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "leasesvc: warning: the crontab has no jobs")
	}
	return file, nil
}

// refuse gives each fault a line of its own.
func (s *crontabSource) refuse(cmd *cobra.Command, err error) error {
	if faults, ok := errors.AsType[crontab.Faults](err); ok {
		s.print(cmd, "", faults)
		return usageError(nil)
	}
	return usageError(err)
}

func (s *crontabSource) print(cmd *cobra.Command, label string, notes []crontab.Note) {
	name := s.path
	if name == "-" {
		name = "standard input"
	}
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "leasesvc:", printable(fmt.Sprintf("%s: line %d: %s%s", name, note.Line, label, note.Text)))
	}
}
