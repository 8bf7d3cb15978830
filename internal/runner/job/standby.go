package job

import (
	"context"
	"errors"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// standBy campaigns until the command ends by itself. The SDK queues again
// after a loss, and this does so after the command was found unwell.
func (j *job) standBy(ctx context.Context, options leasesvc.Options) error {
	for {
		err := j.client.Campaign(ctx, j.Name, options, j.work)
		if j.ending == nil || ctx.Err() != nil {
			return err
		}
		if _, unwell := errors.AsType[*unwellError](j.ending.Err); !unwell {
			return err
		}
		j.report.Warn("standing by again: " + j.ending.Err.Error())
		j.ending = nil
		j.saveOutput(ctx)
		options.Priority = j.lowestPriority(ctx, options.Priority)
	}
}

// lowestPriority returns the lowest among our own, the holder's and the candidates'.
// With a higher one, a host that is unwell would pass them, or preempt them.
func (j *job) lowestPriority(ctx context.Context, own int) int {
	lease, err := j.client.Get(ctx, j.Name)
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
