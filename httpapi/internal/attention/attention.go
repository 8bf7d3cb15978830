// Package attention chooses the leases that the dashboard and the metrics show,
// when there are too many for all. No prefix crowds out another.
package attention

import (
	"cmp"
	"context"
	"slices"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// These bound the rows that a scrape or a page reads, however many there are.
const (
	pageSize      = 250
	troubledPages = 20
	samplePages   = 8
)

// Find returns the most urgent leases in trouble, and whether there may be others.
// If wanted is not nil, it returns only those that it accepts.
func Find(ctx context.Context, s *lease.Service, prefixes []string, limit int, wanted func(rules.Status) bool) (found []rules.Status, more bool, err error) {
	keep := func(page []rules.Status) {
		if wanted != nil {
			page = slices.DeleteFunc(page, func(st rules.Status) bool { return !wanted(st) })
		}
		var cut bool
		found, cut = MostUrgent(append(found, page...), limit)
		more = more || cut
	}
	// Failed plain locks pile up for ever. If they outlast a survey, the jobs get their own.
	for _, subset := range []lease.Subset{lease.All, lease.Scheduled, lease.Watched} {
		unread, err := s.Survey(ctx, lease.Filter{Prefixes: prefixes, Subset: subset, Attention: true, Limit: pageSize}, troubledPages, keep)
		if err != nil {
			return nil, false, err
		}
		if subset == lease.All && !unread {
			return found, more, nil
		}
	}
	return found, true, nil
}

// Sample returns leases of the subset, and whether there may be others.
func Sample(ctx context.Context, s *lease.Service, prefixes []string, subset lease.Subset, limit int) (found []rules.Status, more bool, err error) {
	unread, err := s.Survey(ctx, lease.Filter{Prefixes: prefixes, Subset: subset, Limit: pageSize}, samplePages, func(page []rules.Status) {
		more = more || len(found)+len(page) > limit
		found = Share(append(found, page...), limit)
	})
	return found, more || unread, err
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
	slices.SortFunc(leases, byUrgency)
	if len(leases) <= limit {
		return leases, false
	}
	// Plain locks get the room that the others leave, or else a fifth of it.
	firstLock, _ := slices.BinarySearchFunc(leases, failedLock, func(st rules.Status, r int) int { return rank(st) - r })
	locks := share(leases[firstLock:], max(limit-firstLock, limit/5))
	leases = slices.Concat(share(leases[:firstLock], limit-len(locks)), locks)
	slices.SortFunc(leases, byUrgency)
	return leases, true
}

// Share keeps some leases of each prefix, and sorts them by name.
func Share(leases []rules.Status, limit int) []rules.Status {
	slices.SortFunc(leases, ByName)
	leases = share(leases, limit)
	slices.SortFunc(leases, ByName)
	return leases
}

// share cuts leases down to the limit, from the prefixes that have the most.
func share(leases []rules.Status, limit int) []rules.Status {
	if len(leases) <= limit {
		return leases
	}
	return slices.Clone(inTurns(leases, 0)[:limit])
}

// inTurns reorders leases whose names agree up to an offset, so that the prefixes
// which follow it take turns. Among equals it keeps the order.
func inTurns(leases []rules.Status, offset int) (ordered []rules.Status) {
	var parts []string
	members := map[string][]rules.Status{}
	for _, st := range leases {
		part := lease.FirstPart(st.Name[offset:])
		if members[part] == nil {
			parts = append(parts, part)
		}
		members[part] = append(members[part], st)
	}
	for _, part := range parts {
		if part != "" && len(members[part]) > 1 {
			members[part] = inTurns(members[part], offset+len(part))
		}
	}
	for turn := 0; len(parts) > 0; turn++ {
		for _, part := range parts {
			ordered = append(ordered, members[part][turn])
		}
		parts = slices.DeleteFunc(parts, func(part string) bool { return len(members[part]) == turn+1 })
	}
	return ordered
}

// ByName puts slot 2 before slot 10.
func ByName(a, b rules.Status) int {
	return cmp.Or(cmp.Compare(rules.FamilyOf(a.Name), rules.FamilyOf(b.Name)), len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name))
}

func byUrgency(a, b rules.Status) int { return cmp.Or(rank(a)-rank(b), ByName(a, b)) }

// The ranks of trouble, the most urgent first.
const (
	needsOperator = iota
	overdue
	failedJob
	failedLock
)

func rank(st rules.Status) int {
	switch trouble := st.Trouble(); {
	case trouble == rules.TroubleUnreadable || trouble == rules.TroubleFuture:
		return needsOperator
	case trouble == rules.TroubleOverdue:
		return overdue
	case IsJob(st) || st.Expectation != nil:
		return failedJob
	}
	return failedLock
}

// IsJob reports whether the lease runs at ticks, unlike a lock or an election.
func IsJob(st rules.Status) bool {
	return st.Schedule != "" || !st.Term.Tick.IsZero() || st.Previous != nil && !st.Previous.Tick.IsZero()
}
