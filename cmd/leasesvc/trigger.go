package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/values"
)

func newTriggerCommand() *cobra.Command {
	var epoch int64
	cmd := &cobra.Command{
		Use:   "trigger NAME",
		Short: "Run a job now, once, on one host",
		Long: `Have one host under 'leasesvc cron run' or Every start the job within 15 seconds, with its
own line, user and environment. The run uses up no tick, and waits for one that is under way.
While a triggered run waits or goes on, repeating this adds no other. Needs an admin key.

Exits 1 if the job is paused, or if no live host has it.`,
		Example: `  leasesvc trigger shop/backup && leasesvc logs shop/backup --follow`,
	}
	parsedFlag(cmd, &epoch, values.EpochOrNone, "epoch", "do nothing if a triggered run has begun after the term with this epoch")
	return asClient(cmd, func(ctx context.Context, c *call) (err error) {
		if epoch, err = c.epochOrLatest(ctx, epoch); err != nil {
			return err
		}
		return c.showLease(c.client.Trigger(ctx, c.name, epoch))
	})
}
