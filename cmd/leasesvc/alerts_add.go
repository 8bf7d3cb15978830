package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/server/alerts"
	"github.com/leasesvc/leasesvc/internal/server/store"
)

const (
	// A server that gets requests sweeps within quickSweep. A takeover, or a
	// platform that sweeps once a minute, takes up to slowSweep more.
	quickSweep = 8 * time.Second
	slowSweep  = 70 * time.Second
	// wakeTime is how long one server has to answer.
	wakeTime = 5 * time.Second
)

func newAlertsAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME URL",
		Short: "Add a target, and print a webhook's signing secret, this once",
		Long: `Add a target, and print a webhook's signing secret, this once. Then wait until a
server sweeps for its alerts, and exit 69 if none does.

With - for the URL it is read from stdin, which keeps it out of your shell's history.
With --format pagerduty, the integration key can take the URL's place.`,
		Example: `  leasesvc alerts add ops https://example.com/hooks/leasesvc > signing.secret
  leasesvc alerts add billing-chat - --prefix billing/ < slack.url
  leasesvc alerts add pager - --format pagerduty < integration.key`,
		Args: cobra.ExactArgs(2),
	}
	database := addDatabaseFlag(cmd)
	format := cmd.Flags().String("format", "", alerts.Formats+" (default: that of a well-known host, else webhook)")
	prefix := cmd.Flags().String("prefix", "", "send only the alerts of lease names that start with this (default: all names)")
	noWait := cmd.Flags().Bool("no-wait", false, "only store the target, for servers that start later")
	var servers connection
	cmd.Flags().StringVar(&servers.urls, "url", defaultURL, "the `URL` of a server to tell of the target; list each one behind a balancer, comma-separated")
	cmd.Flags().StringVar(&servers.caFile, "ca-file", "", "with --url, trust only the certificate authorities in this PEM `FILE`")
	bindEnv(cmd, "url", "ca-file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An empty prefix, from an unset variable, would send every lease's alerts.
		for _, flag := range []string{"prefix", "format"} {
			if cmd.Flags().Changed(flag) && cmd.Flag(flag).Value.String() == "" {
				return usageError(fmt.Errorf("--%s is empty", flag))
			}
		}
		address, err := readAddress(args[1], cmd.InOrStdin())
		if err != nil {
			return err
		}
		target, err := alerts.NewTarget(args[0], address, alerts.Format(strings.ToLower(*format)), *prefix)
		if err != nil {
			return usageError(err)
		}
		clients, err := openEach(servers)
		if err != nil {
			return err
		}
		say := func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), "leasesvc:", text) }
		return database.use(true, func(ctx context.Context, db store.Store) error {
			if err := alerts.Add(ctx, db, target); err != nil {
				return err
			}
			if database.given() == "" {
				say("no --database was given, so the target is in " + printable(db.String()))
			}
			say("added, with the format " + string(target.Format))
			if *format == "" && target.MayBeTeams() {
				say("if this is a Teams workflow, it will post nothing: remove the target, and add it with --format teams")
			}
			if target.Format == alerts.Webhook {
				if _, err := fmt.Fprintln(cmd.OutOrStdout(), target.Secret); err != nil {
					return err
				}
			}
			if *noWait {
				return nil
			}
			return awaitSweeper(cmd.Context(), db, wake(ctx, clients), say)
		})
	}
	return cmd
}

func readAddress(arg string, stdin io.Reader) (string, error) {
	if arg != "-" {
		return arg, nil
	}
	typed, err := io.ReadAll(io.LimitReader(transform.NewReader(stdin, unicode.BOMOverride(transform.Nop)), 64<<10))
	return string(typed), err
}

// openEach has a client for each server, since one client would stop at the first that answers.
func openEach(servers connection) (clients []*leasesvc.Client, err error) {
	for _, servers.urls = range servers.eachURL() {
		client, err := servers.open()
		if err != nil {
			return nil, usageError(fmt.Errorf("--url: %w", err))
		}
		clients = append(clients, client)
	}
	return clients, nil
}

// wake has idle servers look for targets, and reports whether any answered. Any
// request does that, even one that is refused for want of a key.
func wake(ctx context.Context, clients []*leasesvc.Client) (answered bool) {
	for _, client := range clients {
		ctx, cancel := context.WithTimeout(ctx, wakeTime)
		_, err := client.List(ctx, leasesvc.ListOptions{Limit: 1})
		cancel()
		problem, refused := errors.AsType[*leasesvc.Error](err)
		answered = answered || err == nil || refused && problem.Status < http.StatusInternalServerError
	}
	return answered
}

func awaitSweeper(ctx context.Context, db store.Store, answered bool, say func(string)) error {
	overview, err := db.AlertOverview(ctx)
	if err != nil {
		return err
	}
	swept, err := alerts.AwaitSweep(ctx, db, quickSweep)
	if !swept && err == nil && (answered || overview.Clock.Sub(overview.SweptAt) < sweepOverdue) {
		say("waiting for a server to sweep, which on Lambda takes up to a minute")
		swept, err = alerts.AwaitSweep(ctx, db, slowSweep)
	}
	why := "no server answered at --url. Start a server on this database, or send one a request, such as 'leasesvc ls --url URL'"
	switch {
	case err != nil:
		why = "the database could not be read: " + err.Error()
	case swept:
		say("a server is sweeping for its alerts")
		if len(overview.Targets) == 1 {
			say("a standby server that is not in --url can take over only after a restart or a request other than /healthz")
		}
		return nil
	case answered:
		why = "the server at --url does not sweep " + db.String() + ". Check that it uses this database, and that on Lambda its sweeps are scheduled"
	}
	return &exitError{exitUnavailable, errors.New("the target is stored, but no server is sweeping for its alerts yet: " + why)}
}
