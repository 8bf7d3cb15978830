package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/values"
)

func newLogsCommand() *cobra.Command {
	var epoch int64
	var follow bool
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print the output that was kept of a run",
		Long: `Print the last 16 KiB of a run's output, as kept by 'run --keep-output' or 'cron run'.
Secrets are masked, and control characters are shown as escapes. A read key may not do this.`,
		Example: `  leasesvc logs nightly
  leasesvc logs nightly --epoch 7
  leasesvc logs nightly --follow`,
	}
	parsedFlag(cmd, &epoch, values.Epoch, "epoch", "the term, as history lists it (default the latest with output kept)")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "if the term is running, print its output as it comes, until it ends")
	return asClient(cmd, func(ctx context.Context, c *call) error {
		if follow {
			if c.json {
				return usageError(errors.New("--follow prints text, so it cannot be combined with --json"))
			}
			lease, err := c.client.Get(ctx, c.name)
			if epoch == 0 && lease.TriggerWaiting {
				return c.followTriggered(ctx, lease.Epoch)
			}
			if err != nil && !errors.Is(err, leasesvc.ErrNotFound) {
				return err
			}
			if running := runningEpoch(lease); running != 0 && (epoch == 0 || epoch == running) {
				return (&follower{call: c, epoch: running}).follow(ctx)
			}
		}
		output, err := c.client.Output(ctx, c.name, epoch)
		switch {
		case errors.Is(err, leasesvc.ErrNotFound):
			return errors.New("no such output is kept; only runs with --keep-output have any, and only the last 10 and the latest failure keep it" + c.slotsHint(ctx))
		case err != nil:
			return err
		case c.json:
			return writeJSON(cmd.OutOrStdout(), output)
		case output.Text == "":
			c.say(fmt.Sprintf("epoch %d printed nothing", output.Epoch))
		case output.Truncated:
			c.say(fmt.Sprintf("the end of the output of epoch %d", output.Epoch))
		case epoch == 0:
			c.say(fmt.Sprintf("the output of epoch %d", output.Epoch))
		}
		_, err = io.WriteString(cmd.OutOrStdout(), printableLines(output.Text))
		return err
	})
}

// printableLines is printable for text that keeps its lines and tabs.
func printableLines(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		for i, cell := range cells {
			cells[i] = printable(cell)
		}
		b.WriteString(strings.Join(cells, "\t") + "\n")
	}
	return b.String()
}
