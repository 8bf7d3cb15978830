package main

import (
	"context"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/values"
)

func newReleaseCommand() *cobra.Command {
	var (
		result leasesvc.Result
		secret secretFlags
	)
	cmd := &cobra.Command{
		Use:   "release NAME",
		Short: "End a term",
		Long: `End a term. Repeating this is harmless. Exits 76 if the term had already ended otherwise.

Without --exit-code, letting go of a scheduled job's lease that was taken with no tick
does not count as a run of the job. A term with --once needs --exit-code, --result or --unstarted.`,
		Example: `  leasesvc release deploy --secret-file deploy.secret
  leasesvc release deploy --exit-code 1 --note 'disk full'  # with LEASESVC_SECRET set`,
	}
	secret.addFlags(cmd)
	parsedFlag(cmd, &result.ExitCode, values.ExitCode, "exit-code", "the work's exit `CODE`; only 0 is a success")
	cmd.Flags().StringVar(&result.Note, "note", "", "`TEXT` for the history")
	cmd.Flags().BoolVar(&result.Unstarted, "unstarted", false, "the work never began, so give the tick's attempt back")
	replacementFlag(cmd, &result.Checkpoint, "checkpoint", "`TEXT` to leave for later holders; an empty one clears it")
	replacementFlag(cmd, &result.Value, "result", "`TEXT` that says the work has succeeded, for later callers of a name with --once")
	return asClient(cmd, func(ctx context.Context, c *call) error {
		proof, err := secret.required()
		if err != nil {
			return err
		}
		result.NoExitCode = !cmd.Flags().Changed("exit-code")
		lease, err := c.client.Release(ctx, c.name, proof, result)
		return c.showLease(lease, blameQuotes(err, proof))
	})
}
