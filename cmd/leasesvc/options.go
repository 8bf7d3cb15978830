package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

var (
	parseSlots  = values.IntegerIn(1, rules.MaxSlots)
	parseRetain = values.DurationIn(rules.MinRetain, 365*values.Day, "5s to 365d")
)

// addAcquireFlags defines the fields of an acquire, which `run` shares.
func addAcquireFlags(cmd *cobra.Command, o *leasesvc.Options, defaultHolder string) {
	flags := cmd.Flags()
	o.TTL = 30 * time.Second
	flags.StringVar(&o.Holder, "holder", "", "a `LABEL` for people (default "+defaultHolder+")")
	parsedFlag(cmd, &o.TTL, values.TTL, "ttl", "how long the term outlives its last renewal, 1s to 24h")
	flags.StringVar(&o.Value, "value", "", "`TEXT` to publish, such as this host's address")
	durationFlag(cmd, &o.Wait, "wait", "queue for this long if the lease is held, and outlast an outage as long")
	parsedFlag(cmd, &o.Priority, values.Priority, "priority", "the queue serves the highest first")
	flags.BoolVar(&o.Preempt, "preempt", false, "while waiting, revoke a holder of lower priority that also set this")
	addScheduleFlags(cmd, &o.Schedule, &o.Timezone, &o.DefaultTimezone, "ask for the current tick of this `CRON` schedule, which is granted once")
	parsedFlag(cmd, &o.Tick, values.Tick, "tick", "ask for the tick at this RFC 3339 `TIME`")
	parsedFlag(cmd, &o.Attempts, values.Attempts, "attempts", "how often one tick may be started (default 1)")
	parsedFlag(cmd, &o.ConfirmWithin, values.TTL, "confirm-within", "let the grant lapse, and give its attempt back, unless it is renewed this soon")
	parsedFlag(cmd, &o.MinHold, values.Hold, "min-hold", "keep others out for this long from the start, even after a release")
	parsedFlag(cmd, &o.LockDelay, values.Hold, "lock-delay", "keep others out for this long if the term expires")
	parsedFlag(cmd, &o.Slots, parseSlots, "slots", "allow this many holders at once, each with a lease NAME:slot-N")
	flags.BoolVar(&o.Once, "once", false, "grant the name until one term succeeds, and never after that")
	flags.StringVar(&o.Fingerprint, "fingerprint", "", "with --once, refuse the name if it was first used with another `TEXT`")
	parsedFlag(cmd, &o.Retain, parseRetain, "retain", "delete the lease once it has been free for this long (default 7d with --once, else never)")
}

func addScheduleFlags(cmd *cobra.Command, spec, zone, defaultZone *string, usage string) {
	parsedFlag(cmd, spec, parseScheduleFlag, "schedule", usage)
	parsedFlag(cmd, zone, parseZoneFlag, "timezone", "the schedule's IANA `ZONE` (default the lease's, or else --default-timezone)")
	parsedFlag(cmd, defaultZone, parseZoneFlag, "default-timezone", "the `ZONE` of this host's scheduler, which gives way to the lease's (default this host's)")
}

// parseScheduleFlag returns the plain spelling, as the server stores it.
func parseScheduleFlag(text string) (string, error) {
	ticks, err := schedule.Parse(text, "")
	switch {
	case err == nil:
		return ticks.String(), nil
	case len(strings.Fields(text)) == 1 && !strings.Contains(text, "@"):
		return "", fmt.Errorf("%w; put the whole schedule in quotes, so that the shell does not split it", err)
	}
	return "", err
}

func parseZoneFlag(text string) (string, error) {
	name, err := values.Zone(text)
	if err == nil {
		_, err = schedule.LoadZone(name)
	}
	return name, err
}

// fillZone offers this host's zone for a schedule that has none, as cron would use it.
func fillZone(spec, zone string, defaultZone *string) (err error) {
	if spec == "" || zone != "" || *defaultZone != "" {
		return nil
	}
	if *defaultZone, err = hostZone("/etc", time.Local); err != nil {
		return usageError(err)
	}
	return nil
}

// secretFlags say where a term's secret comes from.
type secretFlags struct{ text, file string }

// addFlags is for commands about a term that exists.
func (f *secretFlags) addFlags(cmd *cobra.Command) {
	f.addProposalFlags(cmd, "the term's `SECRET`; ps shows a flag, but not the variable")
	bindEnv(cmd, "secret")
}

// addProposalFlags reads no variable: a secret left in the environment by one
// acquire would give the next the same term.
func (f *secretFlags) addProposalFlags(cmd *cobra.Command, usage string) {
	cmd.Flags().StringVar(&f.text, "secret", "", usage)
	cmd.Flags().StringVar(&f.file, "secret-file", "", "read the secret from `FILE`")
	cmd.MarkFlagsMutuallyExclusive("secret", "secret-file")
}

func (f *secretFlags) optional() (_ leasesvc.Secret, err error) {
	text := strings.TrimSpace(f.text)
	if f.file != "" {
		text, err = readTextFile("--secret-file", f.file)
	}
	if err != nil || text == "" {
		return "", err
	}
	if text, err = values.Secret(text); err != nil {
		return "", usageError(fmt.Errorf("the secret %w", err))
	}
	return leasesvc.Secret(text), nil
}

func (f *secretFlags) required() (leasesvc.Secret, error) {
	secret, err := f.optional()
	if err == nil && secret == "" {
		err = usageError(errors.New("give the secret that acquire printed, in LEASESVC_SECRET, --secret-file or --secret"))
	}
	return secret, err
}

// blameQuotes adds the likely cause to the refusal of a secret that matches no term.
func blameQuotes(err error, secret leasesvc.Secret) error {
	if refusal, ok := errors.AsType[*leasesvc.Error](err); ok && refusal.Reason == "unknown" && values.Quoted(string(secret)) {
		return &exitError{exitLost, errors.New("no term matches the secret, which is still inside quotes")}
	}
	return err
}

func hostName() string {
	name, _ := os.Hostname() // without one, the server labels the holder with its address
	return name
}
