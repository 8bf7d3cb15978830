package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/values"
)

func newRevokeCommand() *cobra.Command {
	var (
		epoch   int64
		options leasesvc.RevokeOptions
	)
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Make the holder give a lease up",
		Long: `Make the holder give a lease up. Its next renewal is refused, and the term lasts
until it releases or expires, so nothing overlaps. Needs an admin key.

Without --epoch it revokes the current term; on a terminal it shows the holder and
asks first. Without a terminal, --force needs --epoch. Exits 76 if the term is
already over.

With --to, the next term goes to the candidate with that --holder. It then waits, and
says who won. Exits 1 if that is somebody else, or nobody.`,
		Example: `  leasesvc revoke primary --reason 'kernel upgrade'
  leasesvc revoke primary --to db-2
  leasesvc revoke primary --epoch 7 --force`,
	}
	parsedFlag(cmd, &epoch, values.Epoch, "epoch", "revoke this term and no other, without asking")
	cmd.Flags().StringVar(&options.Reason, "reason", "", "`TEXT` for the holder and the history")
	cmd.Flags().BoolVar(&options.Force, "force", false, "end the term now, though its work may then overlap the next holder's")
	cmd.Flags().StringVar(&options.To, "to", "", "hand over to the waiting candidate with this holder's `LABEL`, and wait for the next term")
	return asClient(cmd, func(ctx context.Context, c *call) (err error) {
		if epoch == 0 {
			if epoch, err = confirmTerm(ctx, c, options); err != nil {
				return err
			}
		}
		lease, err := c.client.Revoke(ctx, c.name, epoch, options)
		if err != nil || options.To == "" {
			return c.showLease(lease, err)
		}
		return reportHandover(ctx, c, epoch, options.To)
	})
}

// confirmTerm returns the epoch that the user saw and agreed to, so that a term
// which begins while they think is left alone.
func confirmTerm(ctx context.Context, c *call, options leasesvc.RevokeOptions) (int64, error) {
	canAsk := term.IsTerminal(int(os.Stdin.Fd()))
	if options.Force && !canAsk {
		return 0, usageError(errors.New("--force needs --epoch when there is no terminal to ask on"))
	}
	lease, err := c.client.Get(ctx, c.name)
	switch {
	case err != nil:
		return 0, err
	case lease.State == leasesvc.StateFree:
		return 0, &exitError{exitLost, errors.New("the lease is free, so there is nothing to revoke")}
	case !canAsk:
		return lease.Epoch, nil
	}
	prompt := c.cmd.ErrOrStderr()
	if err := writeTable(prompt, describe(lease)); err != nil {
		return 0, err
	}
	if options.Force {
		fmt.Fprint(prompt, "\nWith --force, this holder's work may overlap the next one's.")
	}
	if options.To != "" {
		fmt.Fprintf(prompt, "\nThe next term is for %s.", printable(options.To))
	}
	fmt.Fprintf(prompt, "\nRevoke epoch %d from %s? [y/N] ", lease.Epoch, printable(lease.Holder))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of input is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return 0, errors.New("nothing was revoked")
	}
	return lease.Epoch, nil
}
