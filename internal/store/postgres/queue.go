package postgres

import (
	"context"
	"strconv"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// Queues implements lease.Store.
func (s *Store) Queues(ctx context.Context, names []string) ([][]rules.Candidate, error) {
	m := newMessage().sql(`SET LOCAL jit = off; SELECT n, encode(proof, 'hex'), holder, priority, leasesvc.micros(lapses_at), preempt, slots
		FROM unnest(`).args(textArray(names)).sql(`::text[]) WITH ORDINALITY w (name, n), LATERAL (
			SELECT proof, max(holder) holder, max(priority) priority, min(place) place, max(lapses_at) lapses_at,
				bool_or(preempt) preempt, max(slots) slots
			FROM leasesvc.live_candidates c WHERE c.name = w.name GROUP BY proof
		) c ORDER BY priority DESC, place`)
	queues := make([][]rules.Candidate, len(names))
	err := s.read(ctx, m, func(r *row) {
		var c rules.Candidate
		queue := &queues[r.int()-1]
		copy(c.Proof[:], r.bytes())
		c.Holder, c.Priority, c.LapsesAt = r.text(), int(r.int()), r.time()
		c.Preempt, c.Slots = r.bool(), int(r.int())
		*queue = append(*queue, c)
	})
	return queues, err
}

// SyncQueue implements lease.Store.
func (s *Store) SyncQueue(ctx context.Context, q rules.QueueSync) (synced rules.QueueSynced, err error) {
	var names, proofs, holders, priorities, spans, restated, preempts, slots, leaveNames, leaveProofs, lingers array
	for _, j := range q.Joins {
		names.text(j.Name)
		proofs.bytes(j.Candidate.Proof[:])
		holders.text(j.Candidate.Holder)
		priorities.int(int64(j.Candidate.Priority))
		spans.int(j.For.Microseconds())
		restated.bool(j.Restated)
		preempts.bool(j.Candidate.Preempt)
		slots.int(int64(j.Candidate.Slots))
	}
	for _, l := range q.Leaves {
		leaveNames.text(l.Name)
		leaveProofs.bytes(l.Proof[:])
		lingers.int(l.Linger.Microseconds())
	}
	m := newMessage().sql("SELECT * FROM leasesvc.sync_candidates(").args(
		q.Server, integer(q.Beat), strconv.FormatBool(q.Reset), micros(rules.Linger), integer(rules.MaxCandidates),
	).arraysOrNulls(&names, &proofs, &holders, &priorities, &spans, &restated, &preempts, &slots, &leaveNames, &leaveProofs, &lingers).sql(")")
	err = s.send(ctx, m, func(r *row) {
		synced.LastBeat = r.int()
		for _, n := range r.ints() {
			synced.Refused = append(synced.Refused, int(n-1))
		}
	})
	return synced, err
}

// Withdraw implements lease.Store. The row stays until it is swept, so
// that a retry gets the same answer.
func (s *Store) Withdraw(ctx context.Context, name string, candidate rules.Proof) (known bool, err error) {
	m := newWrite().sql(`UPDATE leasesvc.candidates SET lingers = true, withdrawn = true WHERE name = `).args(name).
		sql(" AND proof = ").args(bytea(candidate[:])).sql(" RETURNING true")
	err = s.send(ctx, m, func(*row) { known = true })
	return known, err
}
