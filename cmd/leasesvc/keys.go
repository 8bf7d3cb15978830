package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/server/store"
)

func newKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Create, list and revoke API keys",
		Long:  "Create, list and revoke API keys, in the database itself. Every server follows within 5 s.",
	}
	cmd.AddCommand(newKeysCreateCommand(), newKeysListCommand(), newKeysRevokeCommand())
	return cmd
}

func newKeysCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a key and print it, this once",
		Example: `  leasesvc keys create ops --role admin
  leasesvc keys create billing-cron --prefix billing/ > billing.key`,
		Args: cobra.ExactArgs(1),
	}
	database := addDatabaseFlag(cmd)
	role := cmd.Flags().String("role", string(keys.Campaign), "read, campaign or admin")
	prefixes := cmd.Flags().StringArray("prefix", nil, "allow only the lease names that start with this; repeat it for several (default: all names)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		key, token, err := keys.New(args[0], keys.Role(strings.ToLower(*role)), *prefixes)
		if err != nil {
			return usageError(err)
		}
		return database.use(true, func(ctx context.Context, db store.Store) error {
			if err := keys.Add(ctx, db, key); err != nil {
				return err
			}
			if database.given() == "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "leasesvc: no --database was given, so the key is in", printable(db.String()))
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), token)
			return err
		})
	}
	return cmd
}

type listedKey struct {
	Name      string    `json:"name"`
	Role      keys.Role `json:"role"`
	Prefixes  []string  `json:"prefixes"`
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

func newKeysListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List all keys, revoked ones too", Example: "  leasesvc keys list --json", Args: noArgs}
	database := addDatabaseFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return database.use(false, func(ctx context.Context, db store.Store) error {
			all, err := db.Keys(ctx)
			if err != nil {
				return err
			}
			listed := make([]listedKey, len(all))
			for i, k := range all {
				listed[i] = listedKey{k.Name, k.Role, k.Prefixes, k.CreatedAt, k.RevokedAt}
			}
			if *asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
					Keys []listedKey `json:"keys"`
				}{listed})
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tROLE\tPREFIXES\tCREATED\tREVOKED")
			for _, k := range listed {
				prefixes, revoked := strings.Join(k.Prefixes, ", "), "-"
				if prefixes == "" {
					prefixes = "(all)"
				}
				if !k.RevokedAt.IsZero() {
					revoked = k.RevokedAt.Format(time.RFC3339)
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", printable(k.Name), k.Role, printable(prefixes), k.CreatedAt.Format(time.RFC3339), revoked)
			}
			return table.Flush()
		})
	}
	return cmd
}

func newKeysRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke NAME", Short: "Revoke a key for good", Example: "  leasesvc keys revoke billing-cron", Args: cobra.ExactArgs(1)}
	database := addDatabaseFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return database.use(false, func(ctx context.Context, db store.Store) error {
			revoked, err := db.RevokeKey(ctx, args[0])
			if err == nil && !revoked {
				err = errors.New("no unrevoked key has that name: give its name from 'leasesvc keys list', not the key itself")
			}
			return err
		})
	}
	return cmd
}
