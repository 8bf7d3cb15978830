package cron

import "errors"

var errNeedsUnix = errors.New("cron run needs a Unix system; on Windows, have the Task Scheduler start `leasesvc run --schedule`")

// NewLauncher always fails on Windows.
func NewLauncher(LauncherConfig) (Launcher, error) { return nil, errNeedsUnix }

// Exec always fails on Windows.
func Exec(string, []string) error { return errNeedsUnix }
