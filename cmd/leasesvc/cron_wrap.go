package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"
)

func newCronWrapCommand() *cobra.Command {
	var source crontabSource
	var busyBox bool
	cmd := &cobra.Command{
		Use:   "wrap GROUP FILE",
		Short: "Print a crontab with each job under a lease, for your own cron",
		Long: `Print a crontab with each job's whole command inside 'leasesvc run … -c', for
those who keep their cron. Wrapping the result again changes nothing.

The jobs find the service through LEASESVC_URL and LEASESVC_API_KEY_FILE, so set
those at the top of the crontab. BusyBox's crond does not pass them on, so for it
give --busybox. On a fault it prints nothing and exits 64.`,
		Example: "  leasesvc cron wrap shop shop.crontab > wrapped && crontab wrapped",
	}
	source.addTo(cmd, "the IANA `ZONE` in which your cron reads schedules")
	cmd.Flags().BoolVar(&busyBox, "busybox", false, "for BusyBox's crond, as on Alpine: write the crontab's variables into each line")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := source.load(cmd)
		if err != nil {
			return err
		}
		program, err := installedPath()
		if err != nil {
			return err
		}
		wrap := file.Wrap
		if busyBox {
			wrap = file.WrapForBusyBox
		}
		wrapped, warnings, err := wrap(program)
		if err != nil {
			return source.refuse(cmd, err)
		}
		source.print(cmd, "warning: ", warnings)
		_, err = io.WriteString(cmd.OutOrStdout(), wrapped)
		return err
	}
	return cmd
}

// installedPath is the path by which this program was started. Where that is a
// link, its target often has a version in its name, and is gone after an upgrade.
func installedPath() (string, error) {
	if path, err := exec.LookPath(os.Args[0]); err == nil {
		return filepath.Abs(path)
	}
	return os.Executable()
}
