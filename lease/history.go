package lease

import (
	"context"
	"slices"

	"github.com/leasesvc/leasesvc/lease/internal/batch"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// History returns a lease's ended terms, newest first.
func (s *Service) History(ctx context.Context, name string, limit int) ([]rules.Ended, error) {
	st, err := s.submit(ctx, name, rules.Get{}, batch.Ordinary)
	if err != nil {
		return nil, err
	}
	all, err := s.Histories(ctx, []rules.Status{st}, min(limit, rules.HistoryKept))
	if err != nil {
		return nil, err
	}
	return all[0], nil
}

// Histories is History for leases that have just been read.
func (s *Service) Histories(ctx context.Context, leases []rules.Status, limit int) ([][]rules.Ended, error) {
	names := make([]string, len(leases))
	for i, st := range leases {
		names[i] = st.Name
	}
	all, err := readOutsideRounds(ctx, s, func(ctx context.Context) ([][]rules.Ended, error) { return s.store.Histories(ctx, names, limit) })
	for i := range all {
		all[i] = withUnwritten(leases[i], all[i], limit)
	}
	return all, err
}

// withUnwritten adds an expiry that nothing has written yet, which is history too.
func withUnwritten(st rules.Status, terms []rules.Ended, limit int) []rules.Ended {
	if p := st.Previous; p != nil && (len(terms) == 0 || terms[0].Epoch < p.Epoch) {
		terms = slices.Insert(terms, 0, *p)
	}
	return terms[:min(len(terms), limit)]
}
