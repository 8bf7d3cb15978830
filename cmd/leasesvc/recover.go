package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/server/store"
)

func newRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Make a restored or replaced database safe to use",
		Long: `Make a restored or replaced database safe to use.

Later epochs jump above any that the database may have forgotten, and no term
begins until the grace is over. Run it before the servers start, after restoring
a copy of the database's files or moving to another database. Servers notice a
Postgres failover, a point-in-time recovery or a restored dump by themselves.

Run it too after the database's clock has been ahead: it clears the ticks and
successes that are dated in the future, which would keep their jobs from running.

It creates nothing: on a new database, run 'leasesvc migrate' first.`,
		Example: "  leasesvc recover --database sqlite:/var/lib/leasesvc/leases.db --failover-grace 5m",
		Args:    noArgs,
	}
	database := addDatabaseFlag(cmd)
	cmd.Flag("database").Usage = "postgres://… or sqlite:PATH (default $DATABASE_URL) [$LEASESVC_DATABASE]"
	var grace time.Duration
	addFailoverGraceFlag(cmd, &grace)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkFailoverGrace(grace); err != nil {
			return err
		}
		// Success on some other database would leave the real one unsafe.
		if database.given() == "" {
			return usageError(errors.New("give --database: the one that the servers use"))
		}
		return database.use(false, func(ctx context.Context, db store.Store) error {
			if _, err := db.Recover(ctx, grace, false); err != nil {
				return err
			}
			now, err := db.Read(ctx, nil)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: new epochs are above %d, and no term begins before %s\n",
				printable(db.String()), now.Era.Floor, now.Era.GraceUntil.Format(time.RFC3339))
			return err
		})
	}
	return cmd
}
