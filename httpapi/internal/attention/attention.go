// Package attention finds the leases that are in trouble, for the dashboard and
// the metrics.
package attention

import (
	"cmp"
	"context"
	"slices"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// scanSize bounds each of the three scans that Find may make.
const scanSize = 500

// Find returns the most urgent leases in trouble, and whether there may be others.
func Find(ctx context.Context, s *lease.Service, prefixes []string, limit int) (found []rules.Status, more bool, err error) {
	filter := lease.Filter{Prefixes: prefixes, Attention: true, Limit: scanSize}
	first, err := s.List(ctx, filter)
	if err != nil {
		return nil, false, err
	}
	if found, filter.After = first.Leases, first.Next; filter.After == "" {
		found, more = MostUrgent(found, limit)
		return found, more, nil
	}
	// Failed plain locks pile up for ever, and must not crowd out the jobs.
	for _, filter.Subset = range []lease.Subset{lease.Scheduled, lease.Watched} {
		later, err := s.List(ctx, filter)
		if err != nil {
			return nil, false, err
		}
		found, _ = MostUrgent(append(found, later.Leases...), limit)
	}
	return found, true, nil
}

// MostUrgent keeps each troubled lease once, the most urgent first, and reports
// whether the limit left any out. It reuses the slice.
func MostUrgent(leases []rules.Status, limit int) (_ []rules.Status, cut bool) {
	seen := map[string]bool{}
	leases = slices.DeleteFunc(leases, func(st rules.Status) bool {
		drop := seen[st.Name] || st.Trouble() == ""
		seen[st.Name] = true
		return drop
	})
	slices.SortFunc(leases, func(a, b rules.Status) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Name, b.Name)) })
	return leases[:min(len(leases), limit)], len(leases) > limit
}

func rank(st rules.Status) int {
	switch trouble := st.Trouble(); {
	case trouble == rules.TroubleUnreadable || trouble == rules.TroubleFuture:
		return 0 // only an operator can mend these
	case trouble == rules.TroubleOverdue:
		return 1
	case IsJob(st):
		return 2
	}
	return 3
}

// IsJob reports whether the lease runs at ticks, unlike a lock or an election.
func IsJob(st rules.Status) bool {
	return st.Schedule != "" || !st.Term.Tick.IsZero() || st.Previous != nil && !st.Previous.Tick.IsZero()
}
