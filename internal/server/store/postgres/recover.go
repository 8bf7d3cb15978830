package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/migrations"
)

// witness is a write that this server saw committed. A row's version only
// rises, so a database that shows a lower one has gone back in time. No
// database lacks the zero witness.
type witness struct {
	name           string
	version, floor int64
}

func (s *Store) keepWitness(r *rules.Record, floor int64) {
	s.lastWrite.Store(&witness{name: r.Name, version: r.Version, floor: floor})
}

// Recover implements lease.Store.
func (s *Store) Recover(ctx context.Context, grace time.Duration, ifLost bool) (done bool, err error) {
	last := s.lastWrite.Load()
	var b pgx.Batch
	b.Queue("SELECT leasesvc.recover(caller => ($1, $2, $3, $4), if_lost => $5, grace => $6, floor_step => $7)",
		migrations.Version, last.name, last.version, last.floor, ifLost, grace, rules.FloorStep).QueryRow(scanInto(&done))
	if err = s.send(ctx, &b); err == nil {
		s.lastWrite.CompareAndSwap(last, &witness{})
	}
	return done, err
}
