// Command leasesvc serves leases over HTTP, runs commands under them and
// inspects them.
package main

import (
	"os"

	"github.com/spf13/cobra"
)

func main() {
	root := newRootCommand()
	// Lambda starts a custom runtime with no arguments.
	if onLambda() && len(os.Args) == 1 {
		root.SetArgs([]string{"serve"})
	}
	os.Exit(execute(root))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "leasesvc",
		Short: "Leader election, locks and once-per-tick cron jobs over HTTP",
		Example: `  leasesvc serve
  leasesvc run nightly --schedule '0 3 * * *' -c './backup && ./upload'
  leasesvc status nightly`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("leasesvc {{.Version}}\n")
	root.AddCommand(
		newServeCommand(),
		newMigrateCommand(),
		newRecoverCommand(),
		newKeysCommand(),
		newAlertsCommand(),
		newFenceSQLCommand(),
		newRunCommand(),
		newCronCommand(),
		newLsCommand(),
		newStatusCommand(),
		newCheckCommand(),
		newHistoryCommand(),
		newWatchCommand(),
		newAcquireCommand(),
		newRenewCommand(),
		newReleaseCommand(),
		newRevokeCommand(),
		newForgetCommand(),
		newExpectCommand(),
		newLogsCommand(),
		newPauseCommand(),
		newResumeCommand(),
		newRetryCommand(),
		newTriggerCommand(),
		newEndGraceCommand(),
		newVersionCommand(),
	)
	return root
}
