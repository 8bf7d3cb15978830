package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/server/store"
)

func newMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "migrate",
		Short:   "Create or update the database's schema",
		Long:    "Create or update the database's schema. 'serve' does this itself unless it has --no-migrate.",
		Example: "  leasesvc migrate --database postgres://owner@db/app",
		Args:    noArgs,
	}
	database := addDatabaseFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return database.use(true, func(_ context.Context, db store.Store) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), printable(db.String()), "is up to date")
			return err
		})
	}
	return cmd
}
