package cron

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/leasesvc/leasesvc/internal/runner/crontab"
)

// readEvery is how often the file is read. Comparing its text notices every way
// of changing it, such as the swapped link of a ConfigMap.
const readEvery = time.Second

// loadAgainEvery is how often a refused text is tried again. The fault may be the
// host's, such as a user that is added after the file.
const loadAgainEvery = 30 * time.Second

// load puts a crontab in force, unless it has a fault.
func (d *daemon) load(content string) error {
	file, err := d.Parse(content)
	if err != nil {
		return err
	}
	if err := d.Launcher.Check(file.Jobs); err != nil {
		return err
	}
	d.file.Store(file)
	d.setFault(nil)
	wake(d.wakeScheduler)
	wake(d.wakeReporter)
	d.Log.Info("loaded the crontab", "group", d.Group, "jobs", len(file.Jobs), "version", file.Version())
	for _, warning := range slices.Concat(file.Warnings, daemonWarnings(file)) {
		d.Log.Warn(warning.Text, "line", warning.Line)
	}
	if len(file.Jobs) == 0 {
		d.Log.Warn("the crontab has no jobs, so none is run, and none is retired")
	}
	return nil
}

// daemonWarnings are about lines that mean something else here than under cron.
func daemonWarnings(file *crontab.File) (warnings []crontab.Note) {
	warned := false
	for _, job := range file.Jobs {
		switch {
		case job.Kind == crontab.SelfLeased:
			warnings = append(warnings, crontab.Note{Line: job.Line, Text: "this line calls `leasesvc run` itself, so it runs as written, and needs its own API key"})
		case !warned && usesService(job) && slices.ContainsFunc(job.Variables, func(v string) bool { return strings.HasPrefix(v, ownPrefix) }):
			warned = true
			warnings = append(warnings, crontab.Note{Line: job.Line, Text: "the crontab's LEASESVC_ variables do not apply to `cron run`, which has its own flags and environment"})
		}
	}
	return warnings
}

// reload keeps the file in force up to date. The first text is loaded already.
func (d *daemon) reload(ctx context.Context, first string) {
	ticker := time.NewTicker(readEvery)
	defer ticker.Stop()
	var unreadable, faulty lastingFault
	var problem error
	failedReads := 0
	var triedAt time.Time
	lastRead, lastTried := first, first
	for {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-d.Reload:
			asked = true
		}
		if d.ReadOnce {
			if asked {
				d.Log.Warn("not reloaded: the crontab came from a pipe")
			}
			continue
		}
		content, err := d.Read()
		if err != nil {
			if unreadable.due() || asked {
				d.Log.Error("cannot read the crontab, so the old one stays in force", "error", err)
			}
			// An editor may take the file away for a moment.
			if failedReads++; failedReads > 1 {
				d.setFault(err)
			}
			continue
		}
		failedReads = 0
		unreadable.clear()
		// A text must be read twice, so that half of a file that is being written never runs.
		settled := content == lastRead
		lastRead = content
		news := asked || settled && content != lastTried
		if news || settled && problem != nil && time.Since(triedAt) >= loadAgainEvery {
			lastTried, triedAt, problem = content, time.Now(), d.load(content)
		}
		if d.setFault(problem); news {
			faulty.clear()
		}
		if problem != nil && faulty.due() {
			d.Log.Error("the crontab has a fault, so the old one stays in force", "error", problem)
		}
	}
}
