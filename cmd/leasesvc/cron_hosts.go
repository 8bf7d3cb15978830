package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func newCronHostsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hosts GROUP",
		Short: "List the hosts that run a crontab, and which version each has",
		Long: `List the hosts that have run a group's crontab in the last day. One version of the file is
current, and a host with another runs only the jobs that both have.`,
		Example: "  leasesvc cron hosts shop",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give the name of one group")
			}
			return nil
		},
	}
	return asClient(cmd, func(ctx context.Context, c *call) error {
		group, err := c.client.Group(ctx, c.name)
		if errors.Is(err, leasesvc.ErrNotFound) {
			return errors.New("no daemon has reported for this group")
		} else if err != nil {
			return err
		}
		rows := [][]string{{"HOST", "STATE", "VERSION", "LAST SEEN", "FAULT"}}
		for _, h := range group.Hosts {
			version := cmp.Or(h.Version, "none")
			if h.Current {
				version += " (current)"
			}
			rows = append(rows, []string{h.Host, h.State, version, relative(h.SeenAt), h.Fault})
		}
		if group.Trouble != "" && !c.json {
			defer c.say("needs attention: " + group.Trouble)
		}
		return show(c, group, rows)
	})
}
