package leasesvc

import (
	"context"
	"errors"
	"slices"
	"time"
)

// renew makes one try at renewing a round's terms.
func (k *keeper) renew(ctx context.Context, r *round) {
	c, e := k.client, r.endpoint
	renewals := make([]Renewal, len(r.terms))
	var longestTTL time.Duration
	for i, t := range r.terms {
		renewals[i], longestTTL = t.renewal(), max(longestTTL, t.ttl)
	}
	try := func(req *request) error {
		// An answer that takes longer than the TTL is of no use.
		answer, err := c.exchange(ctx, e, req, min(longestTTL, answerLimit), func() {
			silence := c.interpret(e, req, nil, errSilent)
			k.takeResults(r, slices.Repeat([]RenewalResult{{Err: silence}}, len(r.terms)))
		})
		if ctx.Err() != nil {
			return ctx.Err() // no term is left, and the server is not to blame
		}
		return c.interpret(e, req, answer, err)
	}
	results := make([]RenewalResult, len(renewals))
	if len(renewals) == 1 {
		results[0].Err = try(renewals[0].request(&results[0].Grant))
	} else {
		for _, part := range pack(renewals, results) {
			if err := try(part.request(renewals, results)); err != nil {
				part.fail(results, err)
			}
		}
	}
	k.takeResults(r, results)
}

// takeResults takes in a round's results, and plans the retries of those that failed.
func (k *keeper) takeResults(r *round, results []RenewalResult) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.client.now()
	var pause time.Duration // shared, so that the retries are gathered too
	for i, t := range r.terms {
		err := results[i].Err
		switch {
		case t.ended:
		case err == nil || errors.Is(err, ErrLost):
			k.takeAnswer(t, r.endpoint, r.sent, now, err)
		case t.pending == r, errors.Is(err, errSilent) && t.pending.sentTo(r.endpoint):
			t.renewalFailed(err)
			t.failures++
			if pause == 0 {
				pause = backoff(t.failures)
			}
			t.due = now.mono.Add(min(pause, t.ttl/16))
			t.early = t.due
			k.replan(t, now)
		default:
			t.lastFault = err // another try has been sent already
		}
	}
}

func (t *Term) renewalFailed(err error) {
	t.home, t.pending, t.lastFault = nil, nil, err
	t.emit(EventRenewalFailed, t.subject().label(err))
}

// record takes in the answer to a renewal that the term sent by itself.
func (k *keeper) record(t *Term, answered *try, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !t.ended {
		k.takeAnswer(t, answered.endpoint, answered.sent, k.client.now(), err)
	}
}

// takeAnswer takes in a grant, or with an error, a 410.
func (k *keeper) takeAnswer(t *Term, from *endpoint, sent, now instant, err error) {
	t.checkAge(now)
	if err == nil && sent.mono.Before(t.sent.mono) {
		return // it adds no time, and must not put off the next try
	}
	later := t.pending
	t.home, t.pending, t.unanswered, t.failures, t.lastFault = from, nil, 0, 0, nil
	if err == nil {
		t.extend(sent, now)
		t.planRenewal(now)
		if later != nil && later.sent.mono.After(sent.mono) {
			// A second try is still open, and serves as the next renewal. One row
			// takes one commit at a time, so a third would only queue behind it.
			t.pending = later
			if overdue := now.mono.Add(renewalPace(t.pacedTTL).second); overdue.After(t.due) {
				t.due, t.early = overdue, overdue
			}
		}
	} else {
		// A revoked term goes on asking, to learn if it is ended by force.
		t.refuse(problemOf(err), now)
		t.due = now.mono.Add(renewAt(t.pacedTTL))
		t.early = t.due
	}
	k.replan(t, now)
}
