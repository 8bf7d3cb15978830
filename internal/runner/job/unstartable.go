package job

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

// recordLimit is how long a host that cannot run its job tries to say so.
const recordLimit = 3 * time.Second

// unstarted is the record of a term whose command did not start. Only an exit
// code makes it a failure. The note names no program, since a slip such as
// `-- KEY=… ./job` would put a secret there.
func unstarted(why error) leasesvc.Result {
	result := leasesvc.Result{Unstarted: true, Note: "the command was not started"}
	if cannot, ok := errors.AsType[*supervise.ExecError](why); ok {
		result.ExitCode = cannot.Code()
		result.Note += ": its program is missing, or cannot be executed"
	} else if refused, ok := errors.AsType[*LockError](why); ok {
		result.ExitCode = refused.Code()
		result.Note += ": " + refused.Summary()
	}
	return result
}

// recordUnstartable records that this host cannot run the tick, or a job whose
// program is gone everywhere would leave no trace. The grant is never confirmed,
// so rivals wait for it, and it costs them no attempt even if the release is lost.
func (j *job) recordUnstartable(ctx context.Context, why error) {
	o := j.Options
	if o.Schedule == "" && o.Tick.IsZero() {
		return
	}
	if o.Holder == "" {
		host, _ := os.Hostname()
		o.Holder = fmt.Sprintf("%.180s:%d", host, os.Getpid())
	}
	o.Wait, o.Preempt, o.MinHold, o.LockDelay = 0, false, 0, 0
	o.ConfirmWithin, o.RetryFor = min(recordLimit, o.TTL), time.Nanosecond
	o.Secret = leasesvc.Secret(rand.Text()) // or Acquire would wait on a silent server to hand the grant back
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	if grant, err := j.client.Acquire(ctx, j.Name, o); err == nil {
		_, _ = j.client.Release(ctx, grant.Name, grant.Secret, unstarted(why)) // the caller has a worse error to tell
	}
}
