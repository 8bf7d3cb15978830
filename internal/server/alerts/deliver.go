package alerts

import (
	"context"
	"slices"
	"time"
)

const (
	// A delivery takes up to batchLimit messages. It begins no request after
	// batchTime, or after batchFailures, and the next delivery takes the rest.
	batchLimit    = 1000
	batchTime     = 5 * time.Second
	batchFailures = 3

	// chatGap lies between two posts to a chat, and gathers alerts into digests.
	chatGap = 10 * time.Second

	minRetryWait = time.Second
	// retryFor is the age at which a message that fails again is dropped.
	retryFor = 24 * time.Hour
)

// resting reports whether the target is a chat that has just had a post.
func (t Target) resting(now time.Time) bool {
	return t.Format == Slack && now.Sub(later(t.SentAt, t.FailedAt)).Abs() < chatGap
}

// deliver sends messages in order. Once one has failed, the later ones of its
// lease stay behind it. The clock is the database's.
func (s sender) deliver(ctx context.Context, t Target, messages []Message, clock time.Time) Delivery {
	d := Delivery{Target: t.ID, Postponed: map[int64]time.Duration{}}
	perRequest := 1
	if t.Format == Slack {
		perRequest = batchLimit
	}
	began, stuck := time.Now(), map[string]bool{}
	for request := range slices.Chunk(messages, perRequest) {
		if len(stuck) >= batchFailures || time.Since(began) > batchTime {
			break
		}
		if stuck[request[0].Lease] {
			continue
		}
		err := s.send(ctx, t, request)
		if err != nil && ctx.Err() != nil {
			break // this server is stopping, which says nothing of the receiver
		}
		for _, m := range request {
			switch age := clock.Sub(m.QueuedAt); {
			case err == nil:
				d.Sent = append(d.Sent, m.Serial)
			case age > retryFor:
				d.Dropped = append(d.Dropped, m.Serial)
			default:
				d.Postponed[m.Serial] = min(max(age/2, minRetryWait), MaxRetryWait)
			}
		}
		if err != nil {
			d.Error, stuck[request[0].Lease] = err.Error(), true
		}
	}
	return d
}
