-- All that servers call in Postgres. Each upgrade runs this file after the numbered
-- migrations, so a change to it needs a new migration, be it an empty one.
--
-- A lease is read with read, and written with swap or renew. Those two are procedures,
-- so that they commit by themselves: they then hold no lock while Postgres waits for
-- the rest of a prepared statement, or for a frozen server to take the answer.
--
-- Plans last as long as a connection, and may be made while the tables are empty.
-- The settings pin them to indexes, and so does each LATERAL with a LIMIT.

DROP ROUTINE IF EXISTS leasesvc.configure, leasesvc.configured, leasesvc.require_usable, leasesvc.begin_call, leasesvc.clock,
  leasesvc.database_identity, leasesvc.planned_identity, leasesvc.differs, leasesvc.pruned, leasesvc.checked_era, leasesvc.recover,
  leasesvc.live_candidates, leasesvc.head, leasesvc.read, leasesvc.pooled_read, leasesvc.renew, leasesvc.queue_admits, leasesvc.may_land,
  leasesvc.update_leases, leasesvc.insert_leases, leasesvc.delete_leases, leasesvc.swap, leasesvc.note_terms, leasesvc.sync_queue;
DROP FUNCTION IF EXISTS leasesvc.note_deletion, leasesvc.note_truncation CASCADE;
DROP TYPE IF EXISTS leasesvc.caller, leasesvc.snapshot_row, leasesvc.write;

-- The settings that all of this relies on, whatever the database's defaults. A server
-- makes them once for a session of its own. Behind a pooler, each call makes them.
CREATE FUNCTION leasesvc.configure(is_local boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM set_config('leasesvc.configured', 'on', is_local),
    set_config('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, is_local),
    -- A commit that gave up on its standby says so only in a warning.
    set_config('client_min_messages', 'warning', is_local),
    -- A write must see the latest commit.
    set_config('default_transaction_isolation', 'read committed', is_local),
    set_config('lock_timeout', '250ms', is_local), set_config('bytea_output', 'hex', is_local),
    set_config('plan_cache_mode', 'force_generic_plan', is_local), set_config('jit', 'off', is_local),
    set_config('enable_seqscan', 'off', is_local), set_config('enable_sort', 'off', is_local);
END $$;

CREATE FUNCTION leasesvc.configured() RETURNS boolean LANGUAGE sql
AS $$ SELECT current_setting('leasesvc.configured', true) IS NOT DISTINCT FROM 'on' $$;

CREATE FUNCTION leasesvc.require_usable(known_schema integer, stored_schema integer) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF current_setting('transaction_read_only') = 'on' THEN
    RAISE 'this Postgres node is read-only, and its data may be of any age' USING ERRCODE = 'read_only_sql_transaction';
  ELSIF known_schema <> stored_schema THEN
    RAISE 'the database has the schema of another release: upgrade this server';
  END IF;
  RETURN true;
END $$;

-- Every call but read, swap and renew begins with this. Those others may sort, and wait for a lock.
CREATE FUNCTION leasesvc.begin_call(known_schema integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM leasesvc.configure(is_local => true) WHERE NOT leasesvc.configured();
  PERFORM leasesvc.require_usable(known_schema, version), set_config('lock_timeout', '0', true), set_config('enable_sort', 'on', true)
  FROM leasesvc.schema_version;
END $$;

-- The time at which the server's message arrived: after the request did, and
-- before any row is read.
CREATE FUNCTION leasesvc.clock() RETURNS timestamptz LANGUAGE sql STABLE
AS $$ SELECT statement_timestamp() $$;

-- Lost history ----------------------------------------------------------------

-- Where the data lives: system id, timeline, database and table. A part that a
-- managed service withholds is null.
CREATE FUNCTION leasesvc.database_identity() RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE system_id text; timeline text;
BEGIN
  BEGIN
    system_id := (pg_control_system()).system_identifier;
  EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_function THEN NULL;
  END;
  BEGIN
    -- Not pg_control_checkpoint(), which is stale after a promotion.
    timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
  EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_function
    OR object_not_in_prerequisite_state THEN NULL;
  END;
  RETURN ARRAY[system_id, timeline,
    (SELECT oid::text FROM pg_database WHERE datname = current_database()),
    'leasesvc.leases'::regclass::oid::text];
END $$;

-- Declared immutable so that a plan keeps its value. None of it can change
-- under a writable connection, except the table, which voids plans that name it.
CREATE FUNCTION leasesvc.planned_identity(leases regclass) RETURNS text[] LANGUAGE plpgsql IMMUTABLE
AS $$ BEGIN RETURN leasesvc.database_identity(); END $$;

CREATE FUNCTION leasesvc.differs(a text[], b text[]) RETURNS boolean LANGUAGE sql IMMUTABLE
AS $$ SELECT (a[1] <> b[1] OR a[2] <> b[2] OR a[3] <> b[3] OR a[4] <> b[4]) IS TRUE $$;

CREATE FUNCTION leasesvc.pruned() RETURNS bigint LANGUAGE plpgsql STABLE
AS $$ BEGIN RETURN (SELECT coalesce(max(through), 0) FROM leasesvc.prunings); END $$;

-- What the calling server knows. The witness is a write that it saw committed: a
-- restored copy of the files has the same identity, but lacks that write.
CREATE TYPE leasesvc.caller AS (schema integer, witness text, witness_version bigint, witness_recovery bigint);

-- A restart may have been from a copy of the files. Where the timeline is withheld, it may also have been a failover.
CREATE FUNCTION leasesvc.checked_era(caller leasesvc.caller) RETURNS TABLE (
  epoch_floor bigint, recovery bigint, recovered_at timestamptz, grace_until timestamptz, restarted boolean, went_back boolean
) LANGUAGE sql STABLE AS $$
  SELECT e.epoch_floor, e.recovery, e.recovered_at, e.grace_until, restarted,
    leasesvc.differs(e.identity, leasesvc.planned_identity('leasesvc.leases'))
    OR restarted AND (e.identity[2] IS NULL OR (leasesvc.planned_identity('leasesvc.leases'))[2] IS NULL)
    OR e.xmin::text::bigint <> e.written_by % 4294967296
    -- This is Witness.MissingFrom in Go.
    OR e.recovery < caller.witness_recovery
    OR e.recovery = caller.witness_recovery AND caller.witness_version >
      coalesce((SELECT version FROM leasesvc.leases WHERE name = caller.witness), leasesvc.pruned())
  FROM leasesvc.era e, LATERAL (SELECT e.started_at IS DISTINCT FROM pg_postmaster_start_time()) r (restarted)
  WHERE e.only_row AND leasesvc.require_usable(caller.schema, (SELECT version FROM leasesvc.schema_version))
  LIMIT 1
$$;

-- This is Era.Restarted and Era.Recovered in Go. Of several servers that notice one loss, the first recovers.
CREATE FUNCTION leasesvc.recover(caller leasesvc.caller, if_lost boolean, grace interval, floor_step bigint)
RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
DECLARE
  now timestamptz := leasesvc.clock();
  micros bigint := round(date_part('epoch', now) * 1e6::float8);
  signs record;
BEGIN
  PERFORM FROM leasesvc.era FOR UPDATE;
  SELECT restarted, went_back OR NOT if_lost AS lost INTO STRICT signs FROM leasesvc.checked_era(caller);
  UPDATE leasesvc.era SET
    identity = leasesvc.database_identity(), started_at = pg_postmaster_start_time(), written_by = txid_current(),
    epoch_floor = CASE WHEN micros > epoch_floor THEN micros ELSE epoch_floor + floor_step END
  WHERE signs.restarted OR signs.lost;
  UPDATE leasesvc.era SET recovery = epoch_floor WHERE signs.lost;
  UPDATE leasesvc.era SET recovered_at = now, grace_until = CASE grace WHEN '0' THEN now ELSE greatest(grace_until, now + grace) END
  WHERE signs.lost AND (grace > '0' OR NOT if_lost OR (grace_until > recovered_at) IS NOT TRUE);
  RETURN signs.lost;
END $$;

-- Reading ---------------------------------------------------------------------

-- This is Entry.live in Go. An entry that is dated ahead of the clock would outlast its caller, so it has lapsed.
CREATE FUNCTION leasesvc.live_candidates(queue text) RETURNS TABLE (
  proof bytea, server text, holder text, priority integer, place bigint, preempt boolean, slots integer, lapses_at timestamptz
) LANGUAGE sql STABLE AS $$
  SELECT c.proof, c.server, c.holder, c.priority, c.place, c.preempt, c.slots, l.lapses_at
  FROM leasesvc.candidates c, LATERAL (
    SELECT CASE WHEN NOT c.lingers THEN
      (SELECT least(c.alive_until, s.alive_until) FROM leasesvc.servers s
        WHERE s.id = c.server AND s.alive_until <= leasesvc.clock() + interval '5.9 seconds')
    WHEN c.lingers_from > leasesvc.clock() + interval '3 seconds' THEN NULL
    ELSE c.alive_until END
  ) l (lapses_at)
  WHERE c.name = queue AND l.lapses_at > leasesvc.clock() AND NOT c.withdrawn
$$;

CREATE FUNCTION leasesvc.head(queue text)
RETURNS TABLE (proof bytea, server text, priority integer, place bigint, slots integer, lapses_at timestamptz) LANGUAGE sql STABLE AS $$
  SELECT proof, server, priority, place, slots, lapses_at FROM leasesvc.live_candidates(queue) WHERE place > 0 ORDER BY priority DESC, place LIMIT 1
$$;

-- One row for each name, with its position from 1, or one row for the era alone.
CREATE TYPE leasesvc.snapshot_row AS (
  version bigint, epoch bigint, hidden boolean, holder text, acquired_at timestamptz, expires_at timestamptz, written_at timestamptz, state bytea,
  n bigint, head_proof bytea, head_priority integer, head_place bigint, head_slots integer, head_lapses_at timestamptz,
  clock timestamptz, epoch_floor bigint, recovery bigint, recovered_at timestamptz, grace_until timestamptz, pruned bigint, history_lost boolean
);

-- It is one statement, so that what was pruned covers every lease that is missing.
CREATE FUNCTION leasesvc.read(caller leasesvc.caller, names text[]) RETURNS SETOF leasesvc.snapshot_row LANGUAGE sql STABLE AS $$
  SELECT l.version, l.epoch, l.hidden, l.holder, l.acquired_at, l.expires_at, l.written_at, l.state,
    wanted.n, h.proof, h.priority, h.place, h.slots, h.lapses_at,
    leasesvc.clock(), e.epoch_floor, e.recovery, e.recovered_at, e.grace_until,
    (SELECT coalesce(max(through), 0) FROM leasesvc.prunings), e.restarted OR e.went_back
  FROM leasesvc.checked_era(caller) e
    LEFT JOIN (
      unnest(names) WITH ORDINALITY wanted (name, n)
      LEFT JOIN LATERAL (SELECT * FROM leasesvc.leases WHERE name = wanted.name LIMIT 1) l ON true
      LEFT JOIN leasesvc.head(wanted.name) h ON true
    ) ON true
$$;

-- Behind a pooler no statement is prepared, so this keeps the plan.
CREATE FUNCTION leasesvc.pooled_read(caller leasesvc.caller, names text[]) RETURNS SETOF leasesvc.snapshot_row LANGUAGE plpgsql AS $$
BEGIN
  PERFORM leasesvc.configure(is_local => true);
  RETURN QUERY SELECT * FROM leasesvc.read(caller, names);
END $$;

-- Renewing --------------------------------------------------------------------

-- This is PlainRenewal.Apply in Go. It answers with the rows that it has renewed.
CREATE PROCEDURE leasesvc.renew(caller leasesvc.caller, renewals json, INOUT answer json = NULL) LANGUAGE plpgsql AS $$
DECLARE now timestamptz := leasesvc.clock();
BEGIN
  IF NOT leasesvc.configured() THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM leasesvc.configure(is_local => true);
  END IF;
  WITH renewed AS (
    UPDATE leasesvc.leases l SET version = l.version + 1, written_at = now, expires_at = greatest(l.expires_at, now + l.ttl)
    FROM leasesvc.checked_era(caller) era,
      json_to_recordset(renewals) r (n integer, name text, proof text, epoch bigint, ttl interval),
      LATERAL (
        SELECT ctid FROM leasesvc.leases
        WHERE name = r.name AND renewable_by = decode(r.proof, 'base64') AND epoch = coalesce(r.epoch, epoch) AND ttl = coalesce(r.ttl, ttl)
          AND written_at <= now AND now < expires_at
        FOR NO KEY UPDATE SKIP LOCKED
      ) locked
    WHERE l.ctid = locked.ctid AND NOT (era.restarted OR era.went_back)
    RETURNING r.n, l.version, l.epoch, l.holder, l.acquired_at, l.expires_at, l.written_at, encode(l.state, 'base64') AS state, era.recovery
  ) SELECT json_agg(renewed) INTO answer FROM renewed;
  COMMIT;
END $$;

-- Swapping --------------------------------------------------------------------

-- This is Write in Go. It comes as JSON, with its hashes in base64. Its state is long, and comes apart, as states[n + 1].
CREATE TYPE leasesvc.write AS (
  n integer,
  -- The conditions. A new row has old_version 0. A write that follows others names their n.
  old_version bigint, live_until timestamptz, follows integer[],
  -- The row, or its deletion
  name text COLLATE "C", version bigint, epoch bigint, hidden boolean, holder text, acquired_at timestamptz, expires_at timestamptz,
  written_at timestamptz, attention_at timestamptz, scheduled boolean, one_use boolean, renewable_by text, ttl interval, deleted boolean,
  -- The request that a term begins for, if one does
  queue text, claim text, priority integer, queued boolean, chosen boolean
);

-- This is Queue.admits in Go.
CREATE FUNCTION leasesvc.queue_admits(w leasesvc.write) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  claimed bytea := decode(w.claim, 'base64');
  head record;
BEGIN
  -- A claim needs the locks on all of its candidate's entries. A withdrawal then
  -- comes either before the next statement, or after the commit.
  IF (SELECT count(*) FROM leasesvc.candidates WHERE name = w.queue AND proof = claimed) >
    (SELECT count(*) FROM (SELECT FROM leasesvc.candidates WHERE name = w.queue AND proof = claimed FOR UPDATE SKIP LOCKED) locked) THEN
    RETURN false;
  END IF;
  IF w.chosen THEN
    RETURN NOT w.queued OR EXISTS (SELECT FROM leasesvc.live_candidates(w.queue) WHERE proof = claimed);
  END IF;
  SELECT * INTO head FROM leasesvc.head(w.queue);
  IF NOT FOUND THEN
    RETURN NOT w.queued;
  END IF;
  RETURN head.proof = claimed OR NOT w.queued AND w.priority > head.priority;
END $$;

-- A write's conditions, apart from its version. In the first pass followed is null, and only writes that follow
-- none may land. In the second it lists those that did, and only writes that follow some of them may.
CREATE FUNCTION leasesvc.may_land(w leasesvc.write, followed integer[], queues_in_use boolean) RETURNS boolean LANGUAGE sql AS $$
  SELECT CASE
    WHEN (w.follows IS NULL) <> (followed IS NULL) OR NOT w.follows <@ followed THEN false
    WHEN leasesvc.clock() >= w.live_until THEN false
    WHEN w.claim IS NULL THEN true
    WHEN queues_in_use THEN leasesvc.queue_admits(w)
    ELSE NOT w.queued
  END
$$;

-- The compare-and-swap. Of two writes that read one version, the second finds the row locked or changed.
CREATE FUNCTION leasesvc.update_leases(writes json, states bytea[], followed integer[], queues_in_use boolean) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE landed integer[];
BEGIN
  WITH updated AS (
    UPDATE leasesvc.leases l SET
      version = w.version, epoch = w.epoch, hidden = w.hidden, holder = w.holder, acquired_at = w.acquired_at,
      expires_at = w.expires_at, written_at = w.written_at, state = states[w.n + 1], attention_at = w.attention_at,
      scheduled = w.scheduled, one_use = w.one_use, renewable_by = decode(w.renewable_by, 'base64'), ttl = w.ttl
    FROM json_populate_recordset(NULL::leasesvc.write, writes) w, LATERAL (
      SELECT ctid FROM leasesvc.leases WHERE name = w.name AND version = w.old_version FOR NO KEY UPDATE SKIP LOCKED
    ) locked
    WHERE l.ctid = locked.ctid AND w.old_version > 0 AND w.deleted IS NULL AND leasesvc.may_land(w, followed, queues_in_use)
    RETURNING w.n
  ) SELECT ARRAY(SELECT n FROM updated) INTO landed;
  RETURN landed;
END $$;

-- For a new name, the primary key lets only one write win. This is the one write that can wait for
-- another batch. If that is slow to commit, the rows go one by one, and only those in its way conflict.
CREATE FUNCTION leasesvc.insert_leases(writes json, states bytea[], followed integer[], queues_in_use boolean, known_pruned bigint) RETURNS integer[]
LANGUAGE plpgsql SET lock_timeout = '20ms' AS $$
DECLARE landed integer[];
BEGIN
  WITH new AS (
    SELECT * FROM json_populate_recordset(NULL::leasesvc.write, writes) w WHERE old_version = 0 AND leasesvc.may_land(w, followed, queues_in_use)
  ), inserted AS (
    INSERT INTO leasesvc.leases
      (name, version, epoch, hidden, holder, acquired_at, expires_at, written_at, state, attention_at, scheduled, one_use, renewable_by, ttl)
    SELECT name, version, epoch, hidden, holder, acquired_at, expires_at, written_at, states[n + 1],
      attention_at, scheduled, one_use, decode(renewable_by, 'base64'), ttl
    FROM new ORDER BY name
    ON CONFLICT DO NOTHING RETURNING name
  ) SELECT ARRAY(SELECT n FROM new WHERE name IN (SELECT name FROM inserted) IS TRUE) INTO landed;
  -- Only now is it sure to show a deletion that made room for one of these.
  IF leasesvc.pruned() <> known_pruned THEN
    RAISE serialization_failure;
  END IF;
  RETURN landed;
EXCEPTION
  WHEN serialization_failure THEN
    RETURN '{}';
  WHEN lock_not_available THEN
    RETURN ARRAY(SELECT unnest(leasesvc.insert_leases(json_build_array(w), states, followed, queues_in_use, known_pruned))
      FROM json_array_elements(writes) w WHERE w ->> 'old_version' = '0' AND (SELECT json_array_length(writes) > 1));
END $$;

CREATE FUNCTION leasesvc.delete_leases(writes json) RETURNS SETOF integer LANGUAGE sql AS $$
  DELETE FROM leasesvc.leases l USING json_populate_recordset(NULL::leasesvc.write, writes) w, LATERAL (
    SELECT ctid FROM leasesvc.leases WHERE name = w.name AND version = w.old_version FOR UPDATE SKIP LOCKED
  ) locked
  WHERE l.ctid = locked.ctid AND w.deleted RETURNING w.n
$$;

-- These are triggers, so that no epoch repeats after rows were removed by hand either.
CREATE FUNCTION leasesvc.note_deletion() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE highest bigint := (SELECT max(greatest(epoch, version)) FROM deleted);
BEGIN
  IF highest > leasesvc.pruned() THEN
    INSERT INTO leasesvc.prunings VALUES (highest);
    DELETE FROM leasesvc.prunings WHERE ctid = ANY (ARRAY(SELECT ctid FROM leasesvc.prunings WHERE through < highest FOR UPDATE SKIP LOCKED));
  END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER note_deletion AFTER DELETE ON leasesvc.leases REFERENCING OLD TABLE AS deleted EXECUTE FUNCTION leasesvc.note_deletion();

-- An era that names no transaction counts as lost history.
CREATE FUNCTION leasesvc.note_truncation() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN UPDATE leasesvc.era SET written_by = -1; RETURN NULL; END $$;
CREATE TRIGGER note_truncation AFTER TRUNCATE ON leasesvc.leases EXECUTE FUNCTION leasesvc.note_truncation();

-- This is Swap.Apply in Go. It answers with the n of the writes that landed. The last three
-- lists go with the writes that they name. Each step is skipped if no write needs it.
CREATE PROCEDURE leasesvc.swap(
  caller leasesvc.caller, decided_at timestamptz, max_delay interval, known_floor bigint, known_pruned bigint, server_id text,
  writes json, states bytea[], queues text[], any_new boolean, any_follower boolean, any_deleted boolean,
  forgotten json, endings json, marks json, INOUT landed integer[] = NULL
) LANGUAGE plpgsql AS $$
DECLARE
  now timestamptz := leasesvc.clock();
  in_time boolean; queues_in_use boolean; noting boolean;
  followed integer[];
  names text[];
BEGIN
  IF NOT leasesvc.configured() THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM leasesvc.configure(is_local => true);
  END IF;
  SELECT epoch_floor = known_floor AND NOT (restarted OR went_back) AND decided_at <= now AND now < decided_at + max_delay,
    EXISTS (SELECT FROM leasesvc.candidates WHERE name = ANY (queues)),
    (SELECT note_until > now FROM leasesvc.alert_sweep WHERE only_row)
  INTO STRICT in_time, queues_in_use, noting FROM leasesvc.checked_era(caller);
  IF NOT in_time THEN
    RETURN;
  END IF;

  -- A second pass is for the writes that follow others.
  FOR pass IN 0 .. any_follower::integer LOOP
    IF any_new THEN
      landed := landed || leasesvc.insert_leases(writes, states, followed, queues_in_use, known_pruned);
    END IF;
    landed := landed || leasesvc.update_leases(writes, states, followed, queues_in_use);
    followed := landed;
  END LOOP;
  IF any_deleted THEN
    landed := landed || ARRAY(SELECT leasesvc.delete_leases(writes));
  END IF;

  IF forgotten IS NOT NULL THEN
    names := ARRAY(SELECT name FROM json_to_recordset(forgotten) f (n integer, name text) WHERE n = ANY (landed));
    PERFORM leasesvc.note_terms(names, forgetting => true) WHERE noting;
    DELETE FROM leasesvc.history WHERE name = ANY (names);
    DELETE FROM leasesvc.outputs WHERE name = ANY (names);
  END IF;

  IF endings IS NOT NULL THEN
    INSERT INTO leasesvc.history (name, slot, epoch, term)
    SELECT name, position, epoch, decode(term, 'base64')
    FROM json_to_recordset(endings) e (n integer, name text, position smallint, epoch bigint, term text) WHERE n = ANY (landed)
    ON CONFLICT (name, slot) DO UPDATE SET epoch = excluded.epoch, term = excluded.term;
  END IF;
  IF endings IS NOT NULL AND noting THEN
    names := ARRAY(SELECT DISTINCT name FROM json_to_recordset(endings) e (n integer, name text) WHERE n = ANY (landed));
    PERFORM leasesvc.note_terms(names, forgetting => false);
  END IF;

  IF marks IS NOT NULL THEN
    WITH new AS (
      SELECT *, watched OR prune_at IS NOT NULL AS needed
      FROM json_to_recordset(marks) m (n integer, name text, watched boolean, prune_at timestamptz) WHERE n = ANY (landed)
    ), unmarked AS (
      DELETE FROM leasesvc.marks WHERE name = ANY (ARRAY(SELECT name FROM new WHERE NOT needed))
    )
    INSERT INTO leasesvc.marks AS m (name, watched, prune_at) SELECT name, watched, prune_at FROM new WHERE needed
    ON CONFLICT (name) DO UPDATE SET watched = excluded.watched, prune_at = excluded.prune_at WHERE m IS DISTINCT FROM excluded;
  END IF;

  IF queues_in_use THEN
    DELETE FROM leasesvc.candidates WHERE ctid = ANY (ARRAY(
      SELECT c.ctid FROM json_populate_recordset(NULL::leasesvc.write, writes) w, LATERAL (
        SELECT ctid FROM leasesvc.candidates WHERE name = w.queue AND proof = decode(w.claim, 'base64') FOR UPDATE SKIP LOCKED
      ) c WHERE w.n = ANY (landed)));
    -- NOTIFY makes commits take turns, so it is kept for changes that another server waits for.
    PERFORM pg_notify('leasesvc', w.name) FROM json_populate_recordset(NULL::leasesvc.write, writes) w, leasesvc.head(w.queue) h
    WHERE w.n = ANY (landed) AND w.holder IS NULL AND server_id NOT IN ('', h.server);
  END IF;
  COMMIT;
END $$;

-- Sweeps for alerts poll the jobs. Other leases are too many, so a term of theirs is
-- noted if it has failed, or follows one that has. Call it before forgetting a history.
CREATE FUNCTION leasesvc.note_terms(names text[], forgetting boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO leasesvc.alert_notes (name, forgotten)
  SELECT t.name, CASE WHEN forgetting THEN coalesce(l.epoch, h.epoch) ELSE 0 END
  FROM unnest(names) t (name)
    LEFT JOIN LATERAL (SELECT epoch, scheduled, attention_at FROM leasesvc.leases WHERE name = t.name LIMIT 1) l ON true
    LEFT JOIN LATERAL (SELECT max(epoch) AS epoch FROM leasesvc.history WHERE name = t.name AND forgetting) h ON true
  WHERE (NOT forgetting OR h.epoch IS NOT NULL)
    AND (l.attention_at IS NOT NULL AND NOT l.scheduled
      OR (SELECT troubled OR forgetting FROM leasesvc.alert_states WHERE name = t.name)
      OR (SELECT true FROM leasesvc.alert_notes WHERE name = t.name LIMIT 1));
END $$;

-- Waiting ---------------------------------------------------------------------

-- One server's heartbeat, with the candidates that have joined and left there: QueueSync in Go.
--
-- A heartbeat that waited for a slow disk would have lapsed when it was seen. So it waits
-- neither for its own commit, nor for an entry that a grant or a withdrawal has locked.
CREATE FUNCTION leasesvc.sync_queue(
  server_id text, new_beat bigint, reset boolean, linger interval, max_candidates integer, joins json, leaves json,
  OUT last_beat bigint, OUT needs_resync boolean, OUT refused integer[]
) LANGUAGE plpgsql SET enable_bitmapscan = off SET lock_timeout = '1500ms' AS $$
DECLARE
  now timestamptz := leasesvc.clock();
  change record;
  entry record;
  kept_place bigint;
  full_queues text[] := '{}';
  unused text := set_config('synchronous_commit', 'off', true);
BEGIN
  needs_resync := false;
  last_beat := coalesce((SELECT beat FROM leasesvc.servers WHERE id = server_id), 0);
  INSERT INTO leasesvc.servers AS s VALUES (server_id, new_beat, now + linger)
  ON CONFLICT (id) DO UPDATE SET beat = excluded.beat, alive_until = excluded.alive_until WHERE s.beat < excluded.beat;
  IF NOT FOUND THEN RETURN; END IF;

  FOR change IN SELECT *, decode(candidate, 'base64') AS proof FROM json_to_recordset(leaves) l (name text, candidate text, linger interval) LOOP
    SELECT ctid INTO entry FROM leasesvc.candidates
    WHERE (name, proof, server) = (change.name, change.proof, server_id) AND NOT lingers FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
      needs_resync := needs_resync OR EXISTS (
        SELECT FROM leasesvc.candidates WHERE (name, proof, server) = (change.name, change.proof, server_id) AND NOT lingers);
    ELSIF change.linger IS NULL THEN
      DELETE FROM leasesvc.candidates WHERE ctid = entry.ctid;
    ELSE
      UPDATE leasesvc.candidates SET lingers = true, lingers_from = now, alive_until = now + change.linger WHERE ctid = entry.ctid;
    END IF;
  END LOOP;

  IF reset THEN
    UPDATE leasesvc.candidates SET lingers = true, lingers_from = now, alive_until = least(alive_until, now + linger)
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM leasesvc.candidates WHERE server = server_id AND NOT lingers FOR UPDATE SKIP LOCKED));
    needs_resync := needs_resync OR EXISTS (SELECT FROM leasesvc.candidates WHERE server = server_id AND NOT lingers);
  END IF;

  IF joins IS NOT NULL THEN
    -- Joins take turns, so that the limit holds across servers.
    PERFORM pg_advisory_xact_lock(hashtextextended('leasesvc queue', 0));
  END IF;
  FOR change IN SELECT *, decode(candidate, 'base64') AS proof FROM json_to_recordset(joins)
    j (n integer, name text, candidate text, holder text, priority integer, preempt boolean, slots integer, span interval, restated boolean)
  LOOP
    kept_place := NULL;
    IF EXISTS (SELECT FROM leasesvc.candidates WHERE name = change.name AND proof = change.proof) THEN
      SELECT withdrawn INTO entry FROM leasesvc.candidates
      WHERE (name, proof, server) = (change.name, change.proof, server_id) FOR UPDATE SKIP LOCKED;
      IF NOT FOUND AND EXISTS (SELECT FROM leasesvc.candidates WHERE (name, proof, server) = (change.name, change.proof, server_id)) THEN
        needs_resync := true;
        CONTINUE;
      END IF;
      CONTINUE WHEN entry.withdrawn AND change.restated;
      kept_place := (SELECT min(place) FROM leasesvc.live_candidates(change.name) WHERE proof = change.proof);
    END IF;

    -- Counting the live candidates is costly, and needless while there are few entries.
    IF kept_place IS NULL AND (change.name = ANY (full_queues)
      OR (SELECT count(*) FROM leasesvc.candidates WHERE name = change.name) >= max_candidates
      AND (SELECT count(DISTINCT proof) FROM leasesvc.live_candidates(change.name)) >= max_candidates
    ) THEN
      full_queues := full_queues || change.name;
      refused := refused || change.n;
      CONTINUE;
    END IF;

    INSERT INTO leasesvc.candidates (name, proof, server, holder, priority, preempt, slots, place, alive_until, lingers, withdrawn)
    VALUES (change.name, change.proof, server_id, change.holder, change.priority, change.preempt, change.slots,
      coalesce(kept_place, nextval('leasesvc.places')), now + change.span, false, false)
    ON CONFLICT (name, proof, server) DO UPDATE SET holder = excluded.holder, priority = excluded.priority, preempt = excluded.preempt,
      slots = excluded.slots, place = excluded.place, alive_until = excluded.alive_until, lingers = false, withdrawn = false;
  END LOOP;

  -- Lapsed rows count for nothing, so sweeping them is only housekeeping.
  IF new_beat % 32 = 1 THEN
    DELETE FROM leasesvc.candidates WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM leasesvc.candidates WHERE alive_until < now - interval '10 seconds' FOR UPDATE SKIP LOCKED));
    DELETE FROM leasesvc.servers WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM leasesvc.servers WHERE alive_until < now - interval '1 hour' FOR UPDATE SKIP LOCKED));
  END IF;
END $$;

-- Servers may run as a role that was granted the use of the tables, in a database where
-- new functions are not open to all. The fence's functions are not ours to grant.
DO $$
DECLARE routine regprocedure; grantee text;
BEGIN
  FOR routine, grantee IN
    SELECT DISTINCT p.oid, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
    FROM pg_class c, aclexplode(c.relacl) a, pg_proc p
    WHERE c.oid = 'leasesvc.leases'::regclass AND a.privilege_type = 'UPDATE'
      AND p.pronamespace = c.relnamespace AND p.proname NOT LIKE 'fence%' AND pg_has_role(p.proowner, 'USAGE')
  LOOP
    EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO %s', routine, grantee);
  END LOOP;
END $$;
