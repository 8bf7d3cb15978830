package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/migrations"
)

// write is the type leasesvc.write. A field that is left out is NULL there.
type write struct {
	N          int       `json:"n"`
	OldVersion int64     `json:"old_version"`
	LiveUntil  time.Time `json:"live_until,omitzero"`
	Follows    []int     `json:"follows,omitzero"`

	Name        string    `json:"name"`
	Version     int64     `json:"version"`
	Epoch       int64     `json:"epoch"`
	Hidden      bool      `json:"hidden"`
	Holder      string    `json:"holder,omitzero"`
	AcquiredAt  time.Time `json:"acquired_at,omitzero"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	WrittenAt   time.Time `json:"written_at"`
	AttentionAt time.Time `json:"attention_at,omitzero"`
	Scheduled   bool      `json:"scheduled"`
	OneUse      bool      `json:"one_use"`
	RenewableBy []byte    `json:"renewable_by,omitzero"`
	TTL         interval  `json:"ttl,omitzero"`
	Deleted     bool      `json:"deleted,omitzero"`

	Queue string `json:"queue"`
	*claim
}

type claim struct {
	Proof    []byte `json:"claim"`
	Priority int    `json:"priority"`
	Queued   bool   `json:"queued"`
	Chosen   bool   `json:"chosen"`
}

// ofWrite begins a record that goes with a write.
type ofWrite struct {
	N    int    `json:"n"`
	Name string `json:"name"`
}

type ending struct {
	ofWrite
	Position int    `json:"position"`
	Epoch    int64  `json:"epoch"`
	Term     []byte `json:"term"`
}

type mark struct {
	ofWrite
	Watched bool      `json:"watched"`
	PruneAt time.Time `json:"prune_at,omitzero"`
}

// swapArguments are those of leasesvc.swap that follow from the writes.
type swapArguments struct {
	writes                          []write
	states                          [][]byte
	queues                          []string
	anyNew, anyFollower, anyDeleted bool
	forgotten                       []ofWrite
	endings                         []ending
	marks                           []mark
}

func (a *swapArguments) add(n int, w *rules.Write) {
	r := w.Record
	row := write{
		N: n, OldVersion: w.OldVersion, LiveUntil: w.LiveUntil,
		Name: r.Name, Version: r.Version, Epoch: r.Epoch, Hidden: r.Hidden, Holder: r.Holder,
		AcquiredAt: r.AcquiredAt, ExpiresAt: r.ExpiresAt, WrittenAt: r.WrittenAt,
		AttentionAt: r.AttentionAt(), Scheduled: r.Schedule != "", OneUse: r.OneUse(),
		Deleted: w.Delete, Queue: w.Queue(),
	}
	for followed := n - w.Follows; followed < n; followed++ {
		row.Follows = append(row.Follows, followed)
	}
	if proof, renewable := r.RenewableBy(); renewable {
		row.RenewableBy, row.TTL = proof[:], interval(r.Term.TTL)
	}
	if c := w.Claim; c != nil {
		row.claim = &claim{Proof: c.Proof[:], Priority: c.Priority, Queued: c.Queued, Chosen: c.Chosen}
	}
	a.writes, a.states, a.queues = append(a.writes, row), append(a.states, r.AppendState(make([]byte, 0, 512))), append(a.queues, row.Queue)
	a.anyNew, a.anyFollower, a.anyDeleted = a.anyNew || w.OldVersion == 0, a.anyFollower || w.Follows > 0, a.anyDeleted || w.Delete

	of := ofWrite{n, r.Name}
	if w.DropHistory {
		a.forgotten = append(a.forgotten, of)
	}
	for _, h := range w.History {
		a.endings = append(a.endings, ending{of, h.Position, h.Term.Epoch, h.Term.AppendState(nil)})
	}
	if m := w.Mark; m != nil {
		a.marks = append(a.marks, mark{of, m.Watched, m.PruneAt})
	}
}

// Swap implements lease.Store.
func (s *Store) Swap(ctx context.Context, swap rules.Swap) ([]bool, error) {
	a := swapArguments{writes: make([]write, 0, len(swap.Writes))}
	for n := range swap.Writes {
		a.add(n, &swap.Writes[n])
	}
	var landed []int
	last := s.lastWrite.Load()
	err := s.query(ctx, func(rows pgx.Rows) (err error) {
		landed, err = pgx.CollectOneRow(rows, pgx.RowTo[[]int])
		return err
	}, statement{sql: `CALL leasesvc.swap(caller => ($1, $2, $3, $4),
			decided_at => $5, max_delay => $6, known_floor => $7, known_pruned => $8, server_id => $9,
			writes => $10, states => $11, queues => $12, any_new => $13, any_follower => $14, any_deleted => $15,
			forgotten => $16, endings => $17, marks => $18)`},
		migrations.Version, last.Name, last.Version, last.Recovery,
		swap.DecidedAt, rules.MaxSwapDelay, swap.Era.Floor, swap.Era.Pruned, swap.Server,
		records(a.writes), a.states, a.queues, a.anyNew, a.anyFollower, a.anyDeleted,
		records(a.forgotten), records(a.endings), records(a.marks))
	if err != nil {
		return nil, err
	}
	if len(landed) > 0 && !swap.Writes[landed[0]].Delete {
		s.keepWitness(swap.Writes[landed[0]].Record, swap.Era.Recovery)
	}
	all := make([]bool, len(swap.Writes))
	for _, n := range landed {
		all[n] = true
	}
	return all, nil
}
