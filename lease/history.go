package lease

import (
	"context"
	"slices"

	"github.com/leasesvc/leasesvc/lease/internal/batch"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// History returns a lease's ended terms, newest first.
func (s *Service) History(ctx context.Context, name string, limit int) ([]rules.Ended, error) {
	st, err := s.decide(ctx, name, rules.Get{}, batch.Ordinary)
	if err != nil {
		return nil, err
	}
	limit = min(limit, rules.HistoryKept)
	terms, err := query(ctx, s, func(ctx context.Context) ([]rules.Ended, error) { return s.store.History(ctx, name, limit) })
	if err != nil {
		return nil, err
	}
	return withUnwritten(st, terms, limit), nil
}

// withUnwritten adds an expiry that nothing has written yet, which is history too.
func withUnwritten(st rules.Status, terms []rules.Ended, limit int) []rules.Ended {
	if p := st.Previous; p != nil && (len(terms) == 0 || terms[0].Epoch < p.Epoch) {
		terms = slices.Insert(terms, 0, *p)
	}
	return terms[:min(len(terms), limit)]
}

// Histories is History for leases that have just been listed.
func (s *Service) Histories(ctx context.Context, leases []rules.Status, limit int) ([][]rules.Ended, error) {
	store, ok := s.store.(HistoryStore)
	if !ok {
		return nil, errNoCapability
	}
	names := make([]string, len(leases))
	for i, st := range leases {
		names[i] = st.Name
	}
	all, err := query(ctx, s, func(ctx context.Context) ([][]rules.Ended, error) { return store.Histories(ctx, names, limit) })
	for i := range all {
		all[i] = withUnwritten(leases[i], all[i], limit)
	}
	return all, err
}

// HistoryStore is a Store that reads many histories at once.
type HistoryStore interface {
	// Histories is Store.History for each of the names.
	Histories(ctx context.Context, names []string, limit int) ([][]rules.Ended, error)
}
