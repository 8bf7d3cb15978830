// Package cron tries `leasesvc cron` as real processes, and beside Debian's cron.
//
// Some tests make namespaces and change users. They run as root, or else in a
// user namespace, which needs Debian's package uidmap.
//
// It checks G5. Wrapped crontabs also run under BusyBox's crond, which has been tried in version 1.35.
package cron
