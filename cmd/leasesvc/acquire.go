package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/job"
)

func newAcquireCommand() *cobra.Command {
	var (
		options leasesvc.Options
		secret  secretFlags
		quiet   bool
	)
	cmd := &cobra.Command{
		Use:   "acquire NAME",
		Short: "Take a lease and print the term's secret",
		Long: `Take a lease and print the term's secret. Nothing renews the term: it ends after
--ttl unless you do. Exits 75 if the lease is held or done, or the tick is taken.

After --confirm-within, renew before you start the work. To propose a secret, give
--secret or --secret-file: this command ignores LEASESVC_SECRET.`,
		Example: `  LEASESVC_SECRET=$(leasesvc acquire deploy --ttl 10m --quiet) || exit
  export LEASESVC_SECRET
  ./deploy
  leasesvc release deploy --exit-code $?`,
	}
	addAcquireFlags(cmd, &options, "this host's name")
	secret.addProposalFlags(cmd, "propose the term's `SECRET`, so that repeating the command is safe")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print the secret alone")
	asClient(cmd, func(ctx context.Context, c *call) error {
		err := fillZone(options.Schedule, options.Timezone, &options.DefaultTimezone)
		if err != nil {
			return err
		}
		if options.Secret, err = secret.optional(); err != nil {
			return err
		}
		options.Holder = cmp.Or(options.Holder, hostName())
		ctx, stop := job.UntilSignal(ctx) // so that an interrupted wait leaves the queue
		defer stop()
		grant, err := c.client.Acquire(ctx, c.name, options)
		if got, ok := errors.AsType[job.SignalError](err); ok {
			return &exitError{got.Code(), err}
		} else if err != nil {
			return err
		}
		if quiet {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), string(grant.Secret))
			return err
		}
		return show(c, grant, append(describe(grant.Lease), []string{"Secret", string(grant.Secret)}))
	})
	cmd.MarkFlagsMutuallyExclusive("quiet", "json")
	return cmd
}
