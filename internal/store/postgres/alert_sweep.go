package postgres

import (
	"context"

	"github.com/leasesvc/leasesvc/internal/alerts"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// ChangedLeases implements alerts.Store. Each part has an index, so leases that
// are not polled cost nothing, however many have failed.
func (s *Store) ChangedLeases(ctx context.Context, q alerts.ChangeQuery) (changes []alerts.Change, err error) {
	m := newMessage().sql(`SET LOCAL jit = off; SET LOCAL enable_seqscan = off; SET LOCAL work_mem = '32MB';
		SELECT name, (SELECT memory FROM leasesvc.alert_states WHERE name = n.name), id, forgotten
		FROM leasesvc.alert_notes n ORDER BY id LIMIT `).args(integer(q.Limit)).sql(`;
		WITH scheduled AS MATERIALIZED (
			SELECT name, version, epoch, expires_at FROM leasesvc.leases WHERE scheduled
		), states AS MATERIALIZED (
			SELECT name, version, epoch, look_at, told FROM leasesvc.alert_states WHERE polled
		), others AS (
			SELECT name FROM states
			UNION ALL SELECT name FROM leasesvc.marks WHERE watched
			UNION ALL SELECT name FROM leasesvc.leases WHERE holder IS NOT NULL AND NOT scheduled
				AND attention_at <= leasesvc.clock() AND attention_at > leasesvc.instant(`).args(integer(max(rules.Micros(q.Since), 1))).sql(`)
			EXCEPT SELECT name FROM scheduled
		), polled AS (
			SELECT * FROM scheduled
			UNION ALL SELECT o.name, l.* FROM others o
				LEFT JOIN LATERAL (SELECT version, epoch, expires_at FROM leasesvc.leases WHERE name = o.name LIMIT 1) l ON true
		), compared AS MATERIALIZED (
			-- A full join is never planned as a nested loop, whatever the statistics say.
			SELECT l.name, l.epoch IS DISTINCT FROM s.epoch OR s.look_at <= leasesvc.clock()
				OR s.told > 0 AND s.told < `).args(integer(q.NewestTarget)).sql(`
				OR l.version <> s.version AND (l.expires_at > `).fromNow(-alerts.ExpiryDoubt).sql(`) IS NOT TRUE AS changed
			FROM polled l FULL JOIN states s ON s.name = l.name
		)
		SELECT name, (SELECT memory FROM leasesvc.alert_states WHERE name = c.name), 0, 0
		FROM compared c WHERE changed LIMIT `).args(integer(q.Limit))
	err = s.read(ctx, m, func(r *row) {
		changes = append(changes, alerts.Change{Name: r.text(), Memory: []byte(r.text()), Note: r.int(), Forgotten: r.int()})
	})
	return changes, err
}

// CommitSweep implements alerts.Store.
func (s *Store) CommitSweep(ctx context.Context, sweep alerts.Sweep) (landed bool, err error) {
	const ifLanded = " EXISTS (SELECT FROM landed)"
	var notes array
	for _, id := range sweep.Notes {
		notes.int(id)
	}
	m := newWrite().sql("SET LOCAL jit = off; WITH landed AS (UPDATE leasesvc.alert_sweep SET serial = serial + 1 + ").args(integer(len(sweep.Messages))).
		sql(", swept_at = leasesvc.instant(").args(integer(rules.Micros(sweep.SweptAt))).sql("), note_until = ").fromNow(alerts.NoteFor).
		sql(" WHERE serial = ").args(integer(sweep.Serial)).sql(" RETURNING true").
		sql("), noted AS (DELETE FROM leasesvc.alert_notes WHERE id = ANY (").arrays(&notes).sql(") AND" + ifLanded).
		sql("), gone AS (DELETE FROM leasesvc.alert_states WHERE name = ANY (").args(textArray(sweep.Gone)).sql(") AND" + ifLanded).
		sql("), stated AS (INSERT INTO leasesvc.alert_states (name, version, epoch, told, look_at, polled, troubled, memory) ").
		selectStates(sweep.States).sql(" WHERE" + ifLanded + ` ON CONFLICT (name) DO UPDATE SET
			version = excluded.version, epoch = excluded.epoch, told = excluded.told, look_at = excluded.look_at,
			polled = excluded.polled, troubled = excluded.troubled, memory = excluded.memory`).
		sql("), queued AS (INSERT INTO leasesvc.alert_messages (target, serial, id, lease, type, body, queued_at) ").
		selectMessages(sweep).sql(" WHERE" + ifLanded + ") SELECT FROM landed;")
	if len(sweep.Messages) > 0 {
		m.dropOverflow()
	}
	err = s.send(ctx, m, func(*row) { landed = true })
	return landed, err
}

func (m *message) selectStates(states []alerts.State) *message {
	var names, versions, epochs, tolds, lookAts, polleds, troubleds, memories array
	for _, s := range states {
		names.text(s.Name)
		versions.int(s.Version)
		epochs.int(s.Epoch)
		tolds.int(s.Told)
		lookAts.time(s.LookAt)
		polleds.bool(s.Polled)
		troubleds.bool(s.Troubled)
		memories.text(string(s.Memory))
	}
	return m.sql("SELECT name, version, epoch, told, leasesvc.instant(look_at), polled, troubled, memory FROM unnest(").
		arrays(&names).sql("::text[], ").arrays(&versions).sql("::bigint[], ").arrays(&epochs).sql("::bigint[], ").
		arrays(&tolds).sql("::bigint[], ").arrays(&lookAts).sql("::bigint[], ").arrays(&polleds).sql("::boolean[], ").
		arrays(&troubleds).sql("::boolean[], ").arrays(&memories).
		sql("::text[]) s (name, version, epoch, told, look_at, polled, troubled, memory)")
}

func (m *message) selectMessages(sweep alerts.Sweep) *message {
	var targets, serials, ids, leases, types, bodies array
	for i, queued := range sweep.Messages {
		targets.int(queued.Target)
		serials.int(sweep.Serial + 1 + int64(i))
		ids.text(queued.ID)
		leases.text(queued.Lease)
		types.text(string(queued.Type))
		bodies.text(queued.Body)
	}
	return m.sql("SELECT *, leasesvc.clock() FROM unnest(").arrays(&targets).sql("::bigint[], ").arrays(&serials).sql("::bigint[], ").
		arrays(&ids).sql("::text[], ").arrays(&leases).sql("::text[], ").arrays(&types).sql("::text[], ").arrays(&bodies).sql("::text[])")
}

// dropOverflow locks a target before its messages, as RecordDelivery does.
func (m *message) dropOverflow() {
	m.sql(`WITH overflowing AS MATERIALIZED (
			SELECT t.id, last.serial FROM leasesvc.alert_targets t, LATERAL (
				SELECT serial FROM leasesvc.alert_messages WHERE target = t.id ORDER BY serial DESC LIMIT 1 OFFSET `).args(integer(alerts.MaxQueued)).
		sql(`) last FOR NO KEY UPDATE OF t
		), dropped AS (
			DELETE FROM leasesvc.alert_messages m USING overflowing o WHERE m.target = o.id AND m.serial <= o.serial RETURNING m.target
		)
		UPDATE leasesvc.alert_targets t SET dropped = t.dropped + d.count
		FROM (SELECT target, count(*) FROM dropped GROUP BY target) d WHERE t.id = d.target`)
}
