package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func newStatusCommand() *cobra.Command {
	var within time.Duration
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show a lease, its holder and its queue",
		Example: `  leasesvc status nightly

  # For monitoring: fails if nobody ran the job last night
  leasesvc status nightly --succeeded-within 25h`,
	}
	parsedFlag(cmd, &within, parseLimitedTime, "succeeded-within", "exit 1 unless a term ended in success within this long; a run by hand counts too")
	return asClient(cmd, func(ctx context.Context, c *call) error {
		lease, err := c.client.Get(ctx, c.name)
		if err != nil {
			return err
		}
		if err := show(c, lease, describe(lease)); err != nil || within == 0 {
			return err
		}
		if lease.LastSuccessAt.IsZero() {
			return errors.New("it has never succeeded")
		}
		if lease.Trouble == leasesvc.TroubleFuture {
			return errors.New("its record is dated in the future, so the time of its last success is unknown")
		}
		if age := time.Since(lease.LastSuccessAt); age > within {
			return fmt.Errorf("it last succeeded %s ago, which is not within %s", span(age), span(within))
		}
		return nil
	})
}
