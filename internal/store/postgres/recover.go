package postgres

import (
	"context"
	"strconv"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// witness is a write that this server saw committed. A row's version only
// rises, so a database that shows a lower one has gone back in time.
type witness struct {
	name           string
	version, floor int64
}

// args are the arguments of leasesvc.checked_era. No database lacks version 0.
func (w *witness) args() []string {
	if w == nil {
		return []string{"", "0", "0"}
	}
	return []string{w.name, integer(w.version), integer(w.floor)}
}

// Recover implements lease.Store.
func (s *Store) Recover(ctx context.Context, grace time.Duration, ifMoved bool) (done bool, err error) {
	last := s.lastWrite.Load()
	m := newMessage().sql("SELECT leasesvc.recover(").args(micros(grace), integer(rules.FloorStep), strconv.FormatBool(ifMoved)).
		sql(" AND NOT lacks_witness) FROM leasesvc.checked_era(").args(last.args()...).sql(")")
	err = s.send(ctx, m, func(r *row) { done = r.bool() })
	if err == nil {
		s.lastWrite.CompareAndSwap(last, nil)
	}
	return done, err
}
