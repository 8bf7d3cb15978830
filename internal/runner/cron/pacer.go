package cron

import (
	"context"
	"sync"
	"time"
)

const (
	// maxStarting is how many `run` processes may be asking for their leases at
	// once. Each takes 4 MB, and hundreds of jobs can be due in the same minute.
	maxStarting = 16
	// turnLimit keeps a `run` that waits, for its lease or for the service, from
	// holding up the others. The largest crontab is still started within 32 s.
	turnLimit = 500 * time.Millisecond
)

// A pacer spreads the starts of jobs that are due together.
type pacer chan struct{}

func newPacer() pacer { return make(pacer, maxStarting) }

// await returns once it is the caller's turn, or with false when ctx has ended.
// The turn lasts until done is called, or for turnLimit.
func (p pacer) await(ctx context.Context) (done func(), ok bool) {
	select {
	case p <- struct{}{}:
	case <-ctx.Done():
		return func() {}, false
	}
	done = sync.OnceFunc(func() { <-p })
	time.AfterFunc(turnLimit, done)
	return done, ctx.Err() == nil
}
