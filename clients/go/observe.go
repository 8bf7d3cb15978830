package leasesvc

import (
	"context"
	"errors"
	"iter"
	"time"
)

// Observe yields the lease as it is, once it exists, and again whenever its
// epoch, state or value has changed, expiry included. Changes in quick
// succession may be seen as one.
//
// While no server answers, it yields [ErrUnavailable] once in each
// [Config.RetryFor] and goes on. Any other error is the last thing it yields,
// and so is one that blames a proxy. It stops, with no error, when ctx ends.
func (c *Client) Observe(ctx context.Context, name string) iter.Seq2[Lease, error] {
	return func(yield func(Lease, error) bool) {
		var last Lease
		for idle := 0; ; {
			asked := time.Now()
			lease, err := c.Watch(ctx, name, last.Cursor, longestWait)
			hasty := time.Since(asked) < firstWait
			if ctx.Err() != nil {
				return
			}
			// A server waits on an unknown name, so a 404 that comes at once to a
			// first request is about the URL, and is passed on.
			if errors.Is(err, ErrNotFound) && (last.Cursor != "" || !hasty) {
				lease, err = Lease{Name: name, State: StateFree, Epoch: last.Epoch}, nil
				if last.State == StateFree {
					last.Cursor = "" // it was forgotten, which is no news
				}
			}
			switch {
			case err != nil:
				if !yield(Lease{}, err) || !isOutage(err) {
					return
				}
			case lease.Cursor != last.Cursor:
				last, idle = lease, 0
				if !yield(lease, nil) {
					return
				}
				continue
			}
			if idle++; hasty && sleep(ctx, backoff(idle)) != nil {
				return
			}
		}
	}
}
