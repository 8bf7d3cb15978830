package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leasesvc/leasesvc/lease/rules"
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
	State       bytea     `json:"state"`
	AttentionAt time.Time `json:"attention_at,omitzero"`
	Scheduled   bool      `json:"scheduled"`
	RenewableBy bytea     `json:"renewable_by,omitzero"`
	TTL         interval  `json:"ttl,omitzero"`

	Queue string `json:"queue"`
	*claim
	History     []historyEntry `json:"history,omitzero"`
	DropHistory bool           `json:"drop_history,omitzero"`
	*mark
	Deleted bool `json:"deleted,omitzero"`
}

type claim struct {
	Proof    bytea `json:"claim"`
	Priority int   `json:"priority"`
	Queued   bool  `json:"queued"`
	Chosen   bool  `json:"chosen"`
}

type historyEntry struct {
	Position int   `json:"position"`
	Epoch    int64 `json:"epoch"`
	Term     bytea `json:"term"`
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
	var b pgx.Batch
	last := s.lastWrite.Load()
	b.Queue(`SELECT leasesvc.swap(witness => ($1, $2, $3), decided_at => $4, max_delay => $5, known_floor => $6, known_pruned => $7,
			server_id => $8, writes => $9, followers => $10)`,
		last.name, last.version, last.floor, swap.DecidedAt, interval(rules.MaxSwapDelay), swap.Era.Floor, swap.Era.Pruned,
		swap.Server, records(writes), records(followers),
	).QueryRow(scanInto(&landed))
	if err := s.send(ctx, &b); err != nil {
		return nil, err
	}
	if len(landed) > 0 && !swap.Writes[landed[0]].Delete {
		s.keepWitness(swap.Writes[landed[0]].Record, swap.Era)
	}
	return flags(len(swap.Writes), landed), nil
}

type renewal struct {
	N     int      `json:"n"`
	Name  string   `json:"name"`
	Proof bytea    `json:"proof"`
	Epoch int64    `json:"epoch,omitzero"`
	TTL   interval `json:"ttl,omitzero"`
}

// Renew implements lease.Store.
func (s *Store) Renew(ctx context.Context, plain []rules.PlainRenewal) (_ []bool, after rules.Snapshot, _ error) {
	renewals, names := make([]renewal, len(plain)), make([]string, len(plain))
	for n, r := range plain {
		renewals[n], names[n] = renewal{N: n, Name: r.Name, Proof: r.Proof[:], Epoch: r.Epoch, TTL: interval(r.TTL)}, r.Name
	}
	var landed []int
	var b pgx.Batch
	last := s.lastWrite.Load()
	b.Queue("SELECT leasesvc.renew(witness => ($1, $2, $3), renewals => $4)", last.name, last.version, last.floor, records(renewals)).
		QueryRow(scanInto(&landed))
	// This pair commits the message's own transaction early. Postgres would otherwise
	// keep the locks for as long as a frozen server failed to take a long answer.
	b.Queue("BEGIN")
	b.Queue("COMMIT")
	b.Queue(beginCall)
	s.queueRead(&b, names, &after)
	if err := s.sendRepeatable(ctx, &b); err != nil {
		return nil, after, err
	}
	if len(landed) > 0 && !after.HistoryLost {
		s.keepWitness(after.Rows[landed[0]].Record, after.Era)
	}
	return flags(len(plain), landed), after, nil
}

// flags returns n of them, with those at the positions set.
func flags(n int, positions []int) []bool {
	all := make([]bool, n)
	for _, i := range positions {
		all[i] = true
	}
	return all
}
