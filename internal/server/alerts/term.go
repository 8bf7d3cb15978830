package alerts

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	sweeperLease = lease.Reserved + "alerts"
	// sweeperTTL outlasts a renewal and a sweep that each wait 6 s for their
	// commit, and still lets another server take over within an alert's 30 s.
	sweeperTTL = 20 * time.Second
	renewEvery = 5 * time.Second
)

// term is one server's hold on the sweeper's lease. That only saves work and
// repeated deliveries: it is CommitSweep that keeps events from being doubled.
type term struct {
	service *lease.Service
	secret  string
	// renewedAt is when the last grant was asked for, or zero without a term.
	renewedAt time.Time
}

// hold begins or extends the term, and reports false if another server sweeps.
func (t *term) hold(ctx context.Context) (bool, error) {
	now := time.Now()
	if now.Sub(t.renewedAt) < renewEvery {
		return true, nil
	}
	if t.secret == "" {
		t.secret = rand.Text()
	}
	// Repeating an acquire renews its term.
	_, err := t.service.Acquire(ctx, rules.Acquire{Name: sweeperLease, Holder: "sweeper", Secret: t.secret, Proposed: true, TTL: sweeperTTL})
	if refusal := rules.RefusalOf(err); refusal != nil {
		t.secret, t.renewedAt = "", time.Time{}
		if refusal.Code == rules.Unreadable {
			// No admin can name this lease to repair it.
			return false, t.service.Forget(ctx, sweeperLease, "")
		}
		return false, nil
	}
	if err == nil {
		t.renewedAt = now
	}
	return err == nil, err
}

// release lets another server sweep at once.
func (t *term) release(ctx context.Context) {
	if t.secret != "" {
		_, _ = t.service.Release(ctx, rules.Release{Name: sweeperLease, Secret: t.secret})
	}
	t.secret, t.renewedAt = "", time.Time{}
}
