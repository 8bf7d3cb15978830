package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// listPrefix returns the leases with the database's clock, and refuses a prefix that has none.
func (c *call) listPrefix(ctx context.Context, prefix string) (leases []leasesvc.Lease, now time.Time, err error) {
	options := leasesvc.ListOptions{Prefix: prefix, Limit: 1000}
	for more := true; more; more = options.After != "" {
		page, err := c.client.List(ctx, options)
		if err != nil {
			return nil, now, err
		}
		leases, now, options.After = append(leases, page.Leases...), cmp.Or(page.Clock, time.Now()), page.Next
	}
	if len(leases) == 0 {
		return nil, now, fmt.Errorf("no lease's name starts with %s%s", prefix, c.prefixHint(ctx, prefix))
	}
	return leases, now, nil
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
