package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

const (
	// changesAtOnce lets the server save many changes in one commit.
	changesAtOnce = 32
	// maxFailuresInARow means that the server or the key is at fault, and that each further try would only wait.
	maxFailuresInARow = 32
)

var errNotTried = errors.New("not tried, after too many failures in a row")

// A prefixReport is what `pause --prefix` and `resume --prefix` print as JSON.
type prefixReport struct {
	Changed   []leasesvc.Lease `json:"changed"`
	Unchanged []leasesvc.Lease `json:"unchanged"`
	Failed    []failedChange   `json:"failed"`
}

type failedChange struct {
	Name  string `json:"name"`
	Error string `json:"error"`
}

func (c *call) pausePrefix(ctx context.Context, prefix string, options leasesvc.PauseOptions) error {
	leases, now, err := c.listPrefix(ctx, prefix)
	if err != nil {
		return err
	}
	var due, left []leasesvc.Lease
	for _, lease := range leases {
		switch {
		case !isJob(lease):
		case outlasts(lease.Paused, now, options.For):
			left = append(left, lease)
		default:
			due = append(due, lease)
		}
	}
	if len(due)+len(left) == 0 {
		return fmt.Errorf("no lease under %s has a schedule or an expectation; pause others by their names", prefix)
	}
	return c.changeEach(due, left, "paused", func(lease leasesvc.Lease) (leasesvc.Lease, error) {
		own := options
		if lease.Paused != nil { // a longer pause is no cause to lose the reason
			own.Reason = cmp.Or(own.Reason, lease.Paused.Reason)
		}
		return c.client.Pause(ctx, lease.Name, own)
	})
}

// isJob leaves out a group's own row, whose name ends in a slash.
func isJob(lease leasesvc.Lease) bool {
	return lease.Schedule != "" || lease.Expect != nil && !strings.HasSuffix(lease.Name, "/")
}

// outlasts reports whether a pause ends no sooner than a new one would. A span of 0 has no end.
func outlasts(pause *leasesvc.Pause, now time.Time, span time.Duration) bool {
	return pause != nil && (pause.Until.IsZero() || span > 0 && !pause.Until.Before(now.Add(span)))
}

func (c *call) resumePrefix(ctx context.Context, prefix string) error {
	leases, _, err := c.listPrefix(ctx, prefix)
	if err != nil {
		return err
	}
	leases = slices.DeleteFunc(leases, func(lease leasesvc.Lease) bool { return lease.Paused == nil })
	if len(leases) == 0 && !c.json {
		return show(c, leases, [][]string{{"Nothing under " + prefix + " is paused"}})
	}
	return c.changeEach(leases, nil, "resumed", func(lease leasesvc.Lease) (leasesvc.Lease, error) {
		return c.client.Resume(ctx, lease.Name)
	})
}

// listPrefix returns the leases with the database's clock, and refuses a prefix that has none.
func (c *call) listPrefix(ctx context.Context, prefix string) (leases []leasesvc.Lease, now time.Time, err error) {
	all, err := c.listAll(ctx, leasesvc.ListOptions{Prefix: prefix})
	if err == nil && len(all.Leases) == 0 {
		err = fmt.Errorf("no lease's name starts with %s%s", prefix, c.prefixHint(ctx, prefix))
	}
	return all.Leases, cmp.Or(all.Clock, time.Now()), err
}

// changeEach changes the leases that are due, and prints what became of them and of those that were left.
func (c *call) changeEach(due, left []leasesvc.Lease, verb string, change func(leasesvc.Lease) (leasesvc.Lease, error)) error {
	changed, errs := changeSideBySide(due, change)
	report := prefixReport{[]leasesvc.Lease{}, append([]leasesvc.Lease{}, left...), []failedChange{}}
	rows := [][]string{{"NAME", "RESULT", "DETAIL"}}
	for i, lease := range due {
		if errs[i] != nil {
			report.Failed = append(report.Failed, failedChange{lease.Name, explain(errs[i]).Error()})
			rows = append(rows, []string{lease.Name, "failed", explain(errs[i]).Error()})
			continue
		}
		report.Changed = append(report.Changed, changed[i])
		rows = append(rows, []string{lease.Name, verb, pauseOf(changed[i].Paused)})
	}
	for _, lease := range left {
		rows = append(rows, []string{lease.Name, verb + " already", pauseOf(lease.Paused)})
	}
	if err := show(c, report, rows); err != nil {
		return err
	}
	if first := cmp.Or(errs...); first != nil {
		return &exitError{exitCodeOf(first), fmt.Errorf("%d of %d were not %s: %w", len(report.Failed), len(due), verb, first)}
	}
	return nil
}

func changeSideBySide(leases []leasesvc.Lease, change func(leasesvc.Lease) (leasesvc.Lease, error)) ([]leasesvc.Lease, []error) {
	changed, errs := make([]leasesvc.Lease, len(leases)), make([]error, len(leases))
	var running sync.WaitGroup
	var failuresInARow atomic.Int32
	turns := make(chan struct{}, changesAtOnce)
	for i, lease := range leases {
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			if failuresInARow.Load() >= maxFailuresInARow {
				errs[i] = errNotTried
			} else if changed[i], errs[i] = change(lease); errs[i] != nil {
				failuresInARow.Add(1)
			} else {
				failuresInARow.Store(0)
			}
		})
	}
	running.Wait()
	return changed, errs
}
