package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

func newLsCommand() *cobra.Command {
	var options leasesvc.ListOptions
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List leases",
		Example: `  leasesvc ls
  leasesvc ls --attention
  leasesvc ls --prefix billing/ --state held
  leasesvc ls --json | jq -r '.leases[] | select(.overdue) | .name'`,
		Args: noArgs,
	}
	cmd.Flags().StringVar(&options.Prefix, "prefix", "", "only names that start with `TEXT`")
	cmd.Flags().BoolVar(&options.Attention, "attention", false, "only leases in trouble, such as failed or overdue jobs")
	parsedFlag(cmd, (*string)(&options.State), values.State, "state", "only leases in this `STATE`: held, revoked or free")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions([]string{"held", "revoked", "free"}, cobra.ShellCompDirectiveNoFileComp)))
	return asClient(cmd, func(ctx context.Context, c *call) error {
		all, err := c.listAll(ctx, options)
		if err != nil {
			return err
		}
		return show(c, all, listRows(all.Leases))
	})
}

// listAll joins all pages into one, which has the clock of the last.
func (c *call) listAll(ctx context.Context, options leasesvc.ListOptions) (leasesvc.Page, error) {
	all := leasesvc.Page{Leases: []leasesvc.Lease{}}
	options.Limit = 1000
	for more := true; more; more = options.After != "" {
		page, err := c.client.List(ctx, options)
		if err != nil {
			return leasesvc.Page{}, err
		}
		all.Leases, all.Clock, options.After = append(all.Leases, page.Leases...), page.Clock, page.Next
	}
	return all, nil
}

// listRows has a column for checkpoints only if there are any.
func listRows(leases []leasesvc.Lease) [][]string {
	slotsInUse := map[string]int{}
	for _, l := range leases {
		if name, _, isSlot := rules.SlotOf(l.Name); isSlot && l.State != leasesvc.StateFree {
			slotsInUse[name]++
		}
	}
	rows := [][]string{{"NAME", "STATE", "HOLDER", "EPOCH", "EXPIRES", "PREVIOUS", "LAST SUCCESS", "NEXT TICK"}}
	for _, l := range leases {
		rows = append(rows, []string{
			l.Name, stateOf(l), holdersOf(l, slotsInUse[l.Name]), strconv.FormatInt(l.Epoch, 10), expiry(l),
			outcomeOf(l.Previous), relative(l.LastSuccessAt), relative(l.NextTick),
		})
	}
	if slices.ContainsFunc(leases, func(l leasesvc.Lease) bool { return l.Checkpoint != "" }) {
		rows[0] = append(rows[0], "CHECKPOINT")
		for i, l := range leases {
			rows[i+1] = append(rows[i+1], excerpt(l.Checkpoint))
		}
	}
	return rows
}

func holdersOf(l leasesvc.Lease, slotsInUse int) string {
	text := l.Holder
	if l.Successor != "" {
		text += " (next: " + l.Successor + ")"
	}
	if slotsInUse > 0 {
		text += fmt.Sprintf(" (slots in use: %d)", slotsInUse)
	}
	return strings.TrimSpace(text)
}
