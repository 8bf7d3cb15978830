package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/values"
)

func newRetryCommand() *cobra.Command {
	var epoch int64
	cmd := &cobra.Command{
		Use:   "retry NAME",
		Short: "Give a job's latest tick one more attempt",
		Long: `Give a job's latest tick one more attempt, if it failed, was revoked or was missed.
This starts nothing itself. A host under 'leasesvc cron run' starts the job within
15 seconds; elsewhere, the next 'leasesvc run' for that tick does. Needs an admin key.

Exits 1 if the tick has succeeded or is running.`,
		Example: `  leasesvc retry nightly
  leasesvc retry nightly --epoch 7`,
	}
	parsedFlag(cmd, &epoch, values.EpochOrNone, "epoch", "refuse unless this is the lease's latest epoch, so that repeating the command is safe")
	return asClient(cmd, func(ctx context.Context, c *call) (err error) {
		if epoch, err = c.epochOrLatest(ctx, epoch); err != nil {
			return err
		}
		return c.showLease(c.client.Retry(ctx, c.name, epoch))
	})
}

// epochOrLatest is the value of --epoch, or without that flag the lease's latest.
func (c *call) epochOrLatest(ctx context.Context, epoch int64) (int64, error) {
	if c.cmd.Flags().Changed("epoch") {
		return epoch, nil
	}
	lease, err := c.client.Get(ctx, c.name)
	return lease.Epoch, err
}
