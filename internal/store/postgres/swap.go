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
	Follows    *int      `json:"follows,omitzero"`

	Name        string    `json:"name"`
	Version     int64     `json:"version"`
	Epoch       int64     `json:"epoch"`
	Hidden      bool      `json:"hidden"`
	Holder      string    `json:"holder,omitzero"`
	AcquiredAt  time.Time `json:"acquired_at,omitzero"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	WrittenAt   time.Time `json:"written_at"`
	State       []byte    `json:"state"`
	AttentionAt time.Time `json:"attention_at,omitzero"`
	Scheduled   bool      `json:"scheduled"`
	RenewableBy []byte    `json:"renewable_by,omitzero"`
	TTL         interval  `json:"ttl,omitzero"`

	Queue string `json:"queue"`
	*claim
	History     []historyEntry `json:"history,omitzero"`
	DropHistory bool           `json:"drop_history,omitzero"`
	*mark
	Deleted bool `json:"deleted,omitzero"`
}

type claim struct {
	Proof    []byte `json:"claim"`
	Priority int    `json:"priority"`
	Queued   bool   `json:"queued"`
	Chosen   bool   `json:"chosen"`
}

type historyEntry struct {
	Position int    `json:"position"`
	Epoch    int64  `json:"epoch"`
	Term     []byte `json:"term"`
}

type mark struct {
	Watched bool      `json:"watched"`
	PruneAt time.Time `json:"prune_at,omitzero"`
}

func encodeWrite(n int, w *rules.Write) write {
	r := w.Record
	out := write{
		N: n, OldVersion: w.OldVersion, LiveUntil: w.LiveUntil,
		Name: r.Name, Version: r.Version, Epoch: r.Epoch, Hidden: r.Hidden, Holder: r.Holder,
		AcquiredAt: r.AcquiredAt, ExpiresAt: r.ExpiresAt, WrittenAt: r.WrittenAt,
		State: r.AppendState(nil), AttentionAt: r.AttentionAt(), Scheduled: r.Schedule != "",
		Queue: w.Queue(), DropHistory: w.DropHistory, Deleted: w.Delete,
	}
	if w.Follows {
		out.Follows = new(n - 1)
	}
	if proof, renewable := r.RenewableBy(); renewable {
		out.RenewableBy, out.TTL = proof[:], interval(r.Term.TTL)
	}
	if c := w.Claim; c != nil {
		out.claim = &claim{Proof: c.Proof[:], Priority: c.Priority, Queued: c.Queued, Chosen: c.Chosen}
	}
	for _, h := range w.History {
		out.History = append(out.History, historyEntry{Position: h.Position, Epoch: h.Term.Epoch, Term: h.Term.AppendState(nil)})
	}
	if m := w.Mark; m != nil {
		out.mark = &mark{Watched: m.Watched, PruneAt: m.PruneAt}
	}
	return out
}

// Swap implements lease.Store.
func (s *Store) Swap(ctx context.Context, swap rules.Swap) ([]bool, error) {
	var writes, followers []write
	for n := range swap.Writes {
		if w := &swap.Writes[n]; w.Follows {
			followers = append(followers, encodeWrite(n, w))
		} else {
			writes = append(writes, encodeWrite(n, w))
		}
	}
	var landed []int
	last := s.lastWrite.Load()
	err := s.query(ctx, func(rows pgx.Rows) (err error) {
		landed, err = pgx.CollectOneRow(rows, pgx.RowTo[[]int])
		return err
	}, `CALL leasesvc.swap(caller => ($1, $2, $3, $4), decided_at => $5, max_delay => $6, known_floor => $7,
			known_pruned => $8, server_id => $9, writes => $10, followers => $11)`,
		migrations.Version, last.name, last.version, last.floor, swap.DecidedAt, rules.MaxSwapDelay, swap.Era.Floor,
		swap.Era.Pruned, swap.Server, records(writes), records(followers))
	if err != nil {
		return nil, err
	}
	if len(landed) > 0 && !swap.Writes[landed[0]].Delete {
		s.keepWitness(swap.Writes[landed[0]].Record, swap.Era.Floor)
	}
	all := make([]bool, len(swap.Writes))
	for _, n := range landed {
		all[n] = true
	}
	return all, nil
}
