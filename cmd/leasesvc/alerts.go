package main

import (
	"context"
	"fmt"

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

func newAlertsTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "test NAME", Short: "Send a target a test message, from this machine", Example: "  leasesvc alerts test pager", Args: cobra.ExactArgs(1),
		Long: `Send a target a test message, from this machine, and exit 1 if the receiver does not
take it. With PagerDuty, this opens an incident and resolves it at once.`,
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
