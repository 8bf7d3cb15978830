package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/server/alerts"
	"github.com/leasesvc/leasesvc/internal/server/store"
)

func newAlertsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alerts",
		Short: "Be told when a job fails, is overdue or recovers",
		Long:  "Add, list, test and remove the targets of alerts, in the database itself.",
	}
	cmd.AddCommand(newAlertsAddCommand(), newAlertsListCommand(), newAlertsTestCommand(), newAlertsRemoveCommand())
	return cmd
}

func newAlertsAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME URL",
		Short: "Add a target, and print a webhook's signing secret, this once",
		Long: `Add a target, and print a webhook's signing secret, this once.

With - for the URL it is read from stdin, which keeps it out of your shell's history.`,
		Example: `  leasesvc alerts add pager https://example.com/hooks/leasesvc > signing.secret
  leasesvc alerts add billing-chat - --format slack --prefix billing/ < slack.url`,
		Args: cobra.ExactArgs(2),
	}
	database := addDatabaseFlag(cmd)
	format := cmd.Flags().String("format", string(alerts.Webhook), "webhook or slack")
	prefix := cmd.Flags().String("prefix", "", "send only the alerts of lease names that start with this (default: all names)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An empty one, from an unset variable, would send every lease's alerts.
		if cmd.Flags().Changed("prefix") && *prefix == "" {
			return usageError(errors.New("--prefix is empty"))
		}
		address := args[1]
		if address == "-" {
			typed, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), 64<<10))
			if err != nil {
				return err
			}
			address = strings.TrimPrefix(string(typed), "\ufeff")
		}
		target, err := alerts.NewTarget(args[0], address, alerts.Format(strings.ToLower(*format)), *prefix)
		if err != nil {
			return usageError(err)
		}
		return database.use(true, func(ctx context.Context, db store.Store) error {
			if err := alerts.Add(ctx, db, target); err != nil {
				return err
			}
			if database.given() == "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "leasesvc: no --database was given, so the target is in", printable(db.String()))
			}
			fmt.Fprintln(cmd.ErrOrStderr(), "leasesvc: added. An idle server learns of a first target at its next request, so send one now, such as 'leasesvc ls'.")
			if target.Secret != "" {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), target.Secret)
			}
			return err
		})
	}
	return cmd
}

func newAlertsTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "test NAME", Short: "Send a target a test message, from this machine", Example: "  leasesvc alerts test pager", Args: cobra.ExactArgs(1),
	}
	database := addDatabaseFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return database.use(false, func(ctx context.Context, db store.Store) error {
			target, err := alerts.Find(ctx, db, args[0])
			if err != nil {
				return err
			}
			if err := alerts.SendTest(ctx, target); err != nil {
				return fmt.Errorf("the test message was not delivered: %w", err)
			}
			fmt.Fprintln(cmd.ErrOrStderr(), "leasesvc: the receiver took the test message")
			return nil
		})
	}
	return cmd
}

func newAlertsRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove NAME", Short: "Remove a target, and the alerts that wait for it", Example: "  leasesvc alerts remove pager", Args: cobra.ExactArgs(1),
	}
	database := addDatabaseFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return database.use(false, func(ctx context.Context, db store.Store) error {
			if _, err := alerts.Find(ctx, db, args[0]); err != nil {
				return err
			}
			return db.RemoveTarget(ctx, args[0])
		})
	}
	return cmd
}
