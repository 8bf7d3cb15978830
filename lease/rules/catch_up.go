package rules

import (
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
)

const (
	// DefaultCatchUp is how late a tick may start if no host could start it on time.
	DefaultCatchUp = time.Hour
	// rideOut is the outage that a running job survives.
	rideOut = 2 * time.Minute
	// RunRenewEvery lets a revoke reach a job within 10 s, however long its TTL is.
	RunRenewEvery = 5 * time.Second
)

// RunTTL is the TTL under which a run that begins at that time rides out an outage, or else
// the time between its ticks, since a dead host keeps the next run out for as long. The
// schedule may be nil. Work stops at two thirds of a TTL, and renewals need time on either side.
func RunTTL(s *schedule.Schedule, at time.Time) time.Duration {
	outage := rideOut
	if s != nil {
		tick := s.Meant(at)
		outage = min(outage, s.Next(tick).Sub(tick))
	}
	return outage*3/2 + 5*RunRenewEvery
}
