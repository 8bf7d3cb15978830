package lease

import (
	"context"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// Share says what one of the members that share a name's slots should do. It changes nothing.
func (s *Service) Share(ctx context.Context, name string, m rules.Member) (rules.Advice, error) {
	var both [2]rules.Status
	for i, name := range []string{name, rules.MembersOf(name)} {
		var err error
		if both[i], err = s.Get(ctx, name); err != nil && !refusedAs(err, rules.NotFound) {
			return rules.Advice{}, err
		}
	}
	return m.Advise(both[0], both[1]), nil
}
