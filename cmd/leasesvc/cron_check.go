package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/runner/crontab"
)

// A checkedJob is one line of `cron check --json`.
type checkedJob struct {
	Line     int       `json:"line"`
	Name     string    `json:"name"`
	Schedule string    `json:"schedule"`
	Timezone string    `json:"timezone"`
	Command  string    `json:"command"`
	Input    string    `json:"input,omitzero"`
	User     string    `json:"user,omitzero"`
	NextTick time.Time `json:"next_tick,omitzero"`
	// EveryHost means that the job has no lease, and its name is only for the log.
	EveryHost bool `json:"every_host,omitzero"`
}

func newCronCheckCommand() *cobra.Command {
	var source crontabSource
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check GROUP FILE",
		Short: "List a crontab's jobs and their next ticks, or its faults",
		Long: `List a crontab's jobs and their next ticks. It needs no server.

On a fault it names the line and exits 64. That includes mistakes in lines that
call 'leasesvc run' already. Warnings go to standard error, and do not change the
exit code. Whether a word looks like a user column depends partly on this host's
users and programs.`,
		Example: "  crontab -l | leasesvc cron check shop -",
	}
	source.addTo(cmd, "the IANA `ZONE` of jobs with no CRON_TZ")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each job")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := source.load(cmd)
		if err != nil {
			return err
		}
		defer printCheckNotes(cmd.ErrOrStderr(), file.Jobs)
		if asJSON {
			return writeJobsAsJSON(cmd.OutOrStdout(), file.Jobs)
		}
		return writeJobsAsTable(cmd.OutOrStdout(), file.Jobs, source.options.System)
	}
	return cmd
}

// printCheckNotes tells of what is no mistake, but may come as a surprise.
func printCheckNotes(out io.Writer, jobs []*crontab.Job) {
	if slices.ContainsFunc(jobs, func(job *crontab.Job) bool { return job.Kind == crontab.Leased && job.Unnamed }) {
		fmt.Fprintln(out, "leasesvc: note: an unnamed line starts a new history when it is edited; `# lease: NAME` above it keeps one")
	}
	if slices.ContainsFunc(jobs, func(job *crontab.Job) bool { to, _ := job.Variable("MAILTO"); return to != "" }) {
		fmt.Fprintln(out, "leasesvc: note: `cron run` sends no mail to MAILTO; `leasesvc alerts add` tells of failed jobs")
	}
}

func describeJob(job *crontab.Job) checkedJob {
	checked := checkedJob{
		Line: job.Line, Name: job.Name, Schedule: "@reboot", Timezone: job.Timezone,
		Command: job.Command, Input: job.Input, User: job.User, EveryHost: job.Kind == crontab.EveryHost,
	}
	if job.Schedule != nil {
		checked.Schedule, checked.NextTick = job.Schedule.String(), job.Schedule.Next(time.Now())
	}
	return checked
}

func writeJobsAsJSON(out io.Writer, jobs []*crontab.Job) error {
	for _, job := range jobs {
		if err := writeJSON(out, describeJob(job)); err != nil {
			return err
		}
	}
	return nil
}

func writeJobsAsTable(out io.Writer, jobs []*crontab.Job, hasUsers bool) error {
	rows := [][]string{{"LINE", "NAME", "SCHEDULE", "ZONE", "NEXT TICK", "USER", "COMMAND"}}
	for _, job := range jobs {
		checked := describeJob(job)
		name := cmp.Or(job.Name, "(computed)")
		if checked.EveryHost {
			name += " (every host)"
		}
		rows = append(rows, []string{strconv.Itoa(job.Line), name, checked.Schedule, job.Timezone, clock(checked.NextTick), job.User, job.Command})
	}
	if !hasUsers {
		column := slices.Index(rows[0], "USER")
		for i := range rows {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
	}
	return writeTable(out, rows)
}
