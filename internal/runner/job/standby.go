package job

import (
	"context"
	"errors"
	"fmt"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

// standBy campaigns until the command ends by itself. The SDK queues again after
// a loss. This does so after the command was found unwell, after its lock was lost,
// and after the guard acted on a deadline whose renewal reached it too late.
func (j *job) standBy(ctx context.Context, options leasesvc.Options, work func(context.Context, *leasesvc.Term) error) error {
	for {
		err := j.client.Campaign(ctx, j.Name, options, work)
		why := err
		if j.ending != nil {
			why = j.ending.Err
		}
		_, unwell := errors.AsType[*unwellError](why)
		late := errors.Is(why, errDeadline) || errors.Is(why, supervise.ErrTooLate)
		lock, _ := errors.AsType[*LockError](why)
		lockLost := lock != nil && lock.Code() == ExitLost
		if ctx.Err() != nil || !unwell && !late && !lockLost {
			j.explainLeaving(ctx)
			return err
		}
		j.report.Warn("standing by again: " + why.Error())
		j.ending = nil
		j.saveOutput(ctx)
		if unwell {
			options.Priority = j.lowestPriority(ctx, options.Priority)
		}
	}
}

// explainLeaving speaks of an end that nobody may have meant, and that no error
// tells of. TERM and INT are how a standby is meant to end.
func (j *job) explainLeaving(ctx context.Context) {
	got, signalled := errors.AsType[SignalError](context.Cause(ctx))
	switch {
	case signalled && !got.deliberate():
		j.report.Warn("no longer standing by: " + got.Error())
	case !signalled && j.ending != nil && j.ending.Code != 0 && j.ending.Err == nil:
		j.report.Warn(fmt.Sprint("no longer standing by: the command exited ", j.ending.Code))
	}
}

// lowestPriority returns the lowest among our own, the holder's and the candidates'.
// With a higher one, a host that is unwell would pass them, or preempt them.
func (j *job) lowestPriority(ctx context.Context, own int) int {
	lease, err := j.client.Get(ctx, j.Name)
	// A queue can look empty for the moment in which its head is granted the lease.
	if err == nil && len(lease.Candidates) == 0 {
		lease, err = j.client.Get(ctx, j.Name)
	}
	if err != nil {
		return own
	}
	lowest := own
	if lease.State != leasesvc.StateFree {
		lowest = min(lowest, lease.Priority)
	}
	for _, candidate := range lease.Candidates {
		lowest = min(lowest, candidate.Priority)
	}
	return lowest
}
