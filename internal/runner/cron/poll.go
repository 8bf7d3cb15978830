package cron

import (
	"context"
	"errors"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// pollEvery keeps the promise that a retried job starts within 15 s.
const pollEvery = 10 * time.Second

// A listing is the group's leases, by name.
type listing map[string]leasesvc.Lease

// poll lists the group's leases, which tells the database's time, the ticks that
// an admin wants run again, and what is declared.
func (d *daemon) poll(ctx context.Context) {
	var outage lastingFault
	toldOfNoClock := false
	for {
		select {
		case <-d.wakePoller: // this very poll answers it
		default:
		}
		again := time.After(pollEvery)
		leases, clocked, err := d.list(ctx)
		wake(d.wakeScheduler)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			if outage.due() {
				d.Log.Error("cannot list the group's leases, so jobs may be late or missed; trying again", "error", err)
			}
		default:
			d.startRetries(ctx, leases)
			select {
			case d.listings <- leases:
			default: // the declarer is busy, and will get a later one
			}
		}
		if err == nil && !clocked && !toldOfNoClock {
			toldOfNoClock = true
			d.Log.Warn("a proxy on the way drops the header Lease-Clock, so ticks follow this host's clock")
		}
		if err == nil && outage.clear() {
			d.Log.Info("the service answers again")
		}
		select {
		case <-ctx.Done():
			return
		case <-again:
		case <-d.wakePoller:
		}
	}
}

// list also sets the clock, and reports whether the replies told the time.
func (d *daemon) list(ctx context.Context) (leases listing, clocked bool, err error) {
	leases, clocked = listing{}, true
	options := leasesvc.ListOptions{Prefix: d.Group + "/", Limit: 1000}
	for {
		asked := d.clock.read()
		page, err := d.Client.List(ctx, options)
		// After a refusal the jobs must start all the same, to succeed or to fail aloud.
		if !errors.Is(err, leasesvc.ErrUnavailable) {
			d.clock.set(page.Clock, asked)
		}
		if err != nil {
			return nil, false, err
		}
		for _, lease := range page.Leases {
			leases[lease.Name] = lease
		}
		clocked = clocked && !page.Clock.IsZero()
		if options.After = page.Next; page.Next == "" {
			return leases, clocked, nil
		}
	}
}

func (d *daemon) startRetries(ctx context.Context, leases listing) {
	for _, job := range d.file.Load().Jobs {
		lease := leases[job.Name]
		if usesService(job) && !lease.RetryTick.IsZero() && lease.Paused == nil && lease.State == leasesvc.StateFree {
			d.launch(ctx, Start{job, lease.RetryTick, pollEvery})
		}
	}
}
