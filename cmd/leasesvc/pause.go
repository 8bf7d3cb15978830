package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/values"
)

func newPauseCommand() *cobra.Command {
	var options leasesvc.PauseOptions
	var prefix string
	var create bool
	cmd := &cobra.Command{
		Use:   "pause {NAME | --prefix TEXT}",
		Short: "Keep any term from beginning",
		Long: `Keep any term from beginning. A running one goes on. Ticks that fall in the pause are
skipped, and do not make the job overdue. Needs an admin key.

With --prefix it pauses each job, which is a lease with a schedule or an expectation.
It leaves one that is paused for at least as long already, and one that is made later.`,
		Example: `  leasesvc pause nightly --for 2d --reason 'moving the warehouse'
  leasesvc pause --prefix shop/ --for 2h`,
	}
	parsedFlag(cmd, &options.For, values.LongSpan, "for", "end the pause after this long (default until resumed)")
	cmd.Flags().StringVar(&options.Reason, "reason", "", "`TEXT` for whoever is refused")
	cmd.Flags().StringVar(&prefix, "prefix", "", "pause every job whose name starts with `TEXT`")
	cmd.Flags().BoolVar(&create, "create", false, "pause NAME even if no such lease exists yet")
	cmd.MarkFlagsMutuallyExclusive("prefix", "create")
	asClient(cmd, func(ctx context.Context, c *call) error {
		if prefix != "" {
			return c.pausePrefix(ctx, prefix, options)
		}
		before, err := c.leaseToPause(ctx, create)
		if err != nil {
			return err
		}
		after, err := c.client.Pause(ctx, c.name, options)
		if p := before.Paused; p != nil && err == nil {
			end := "it was resumed"
			if !p.Until.IsZero() {
				end = p.Until.UTC().Format(time.RFC3339)
			}
			c.say(fmt.Sprintf("this replaces a pause that was to last until %s, with the reason %q", end, p.Reason))
		}
		return c.showLease(after, err)
	})
	cmd.Args = nameOrPrefix
	return cmd
}

func newResumeCommand() *cobra.Command {
	var prefix string
	cmd := &cobra.Command{
		Use:   "resume {NAME | --prefix TEXT}",
		Short: "End a pause",
		Long:  "End a pause. Needs an admin key.",
		Example: `  leasesvc resume nightly
  leasesvc resume --prefix shop/`,
	}
	cmd.Flags().StringVar(&prefix, "prefix", "", "resume every paused lease whose name starts with `TEXT`")
	asClient(cmd, func(ctx context.Context, c *call) error {
		if prefix != "" {
			return c.resumePrefix(ctx, prefix)
		}
		// Only `pause --create` pauses a name like a group's.
		if strings.HasSuffix(c.name, "/") {
			if lease, err := c.client.Get(ctx, c.name); errors.Is(err, leasesvc.ErrNotFound) || err == nil && lease.Paused == nil {
				return usageError(errors.New("this names no job; to resume all jobs under it, give it as --prefix"))
			}
		}
		lease, err := c.client.Resume(ctx, c.name)
		if errors.Is(err, leasesvc.ErrNotFound) {
			return errors.New("no such lease" + c.nameHint(ctx))
		}
		return c.showLease(lease, err)
	})
	cmd.Args = nameOrPrefix
	return cmd
}

func nameOrPrefix(cmd *cobra.Command, args []string) error {
	switch prefix := cmd.Flag("prefix"); {
	case !prefix.Changed:
		return oneName(cmd, args)
	case len(args) > 0:
		return errors.New("give either a name or --prefix")
	case strings.TrimSpace(prefix.Value.String()) == "": // an unset shell variable must not mean every lease
		return errors.New("--prefix is empty")
	}
	return nil
}

// leaseToPause refuses an unknown name, since the server pauses any, and a typo would pause nothing that runs.
func (c *call) leaseToPause(ctx context.Context, create bool) (leasesvc.Lease, error) {
	if !create && strings.HasSuffix(c.name, "/") {
		return leasesvc.Lease{}, usageError(errors.New("this names no job; to pause all jobs under it, give it as --prefix"))
	}
	lease, err := c.client.Get(ctx, c.name)
	switch {
	case !errors.Is(err, leasesvc.ErrNotFound):
		return lease, err
	case create:
		return lease, nil
	}
	return lease, fmt.Errorf("no such lease, and --create was not given%s", c.nameHint(ctx))
}
