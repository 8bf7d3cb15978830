-- Without these functions, servers of earlier releases can neither read nor write.
-- The table is locked first, as those servers do, so that the two cannot deadlock.
LOCK leasesvc.leases;
DROP TRIGGER note_dropped ON leasesvc.history;
DROP FUNCTION leasesvc.read, leasesvc.read_leases, leasesvc.swap, leasesvc.swap_format_1, leasesvc.write_leases,
  leasesvc.renew_leases, leasesvc.sync_queue, leasesvc.sync_candidates, leasesvc.head, leasesvc.checked_era,
  leasesvc.recover, leasesvc.pruned, leasesvc.note_terms, leasesvc.note_dropped_terms, leasesvc.durably,
  leasesvc.planned_identity, leasesvc.identity, leasesvc.differs, leasesvc.micros, leasesvc.instant;
DROP VIEW leasesvc.live_candidates;
DROP FUNCTION leasesvc.clock;
DROP TYPE leasesvc.write, leasesvc.ending;

-- What a plain renewal must know of the state: the hash of the secret that may
-- renew, and the term's TTL. A row that lacks them gets them with its next swap.
ALTER TABLE leasesvc.leases ADD COLUMN renewable_by bytea, ADD COLUMN ttl interval;

-- The dashboard finds leaders and locks without reading the one-use names. Those that
-- are here already stay in the index until they are pruned: marking them could take minutes.
ALTER TABLE leasesvc.leases ADD COLUMN one_use boolean NOT NULL DEFAULT false;
CREATE INDEX leases_lasting ON leasesvc.leases (name) WHERE NOT scheduled AND NOT one_use;

ALTER TABLE leasesvc.marks DROP COLUMN format, DROP COLUMN format_until;

-- The floor now rises at a restart too, so the last recovery has columns of its own.
-- Started_at is when Postgres started, as the era last saw it. Written_by is the
-- transaction that wrote this row: in one that was loaded from a dump, xmin differs.
ALTER TABLE leasesvc.era ADD COLUMN recovery bigint NOT NULL DEFAULT 0, ADD COLUMN recovered_at timestamptz,
  ADD COLUMN started_at timestamptz, ADD COLUMN written_by bigint;
UPDATE leasesvc.era SET recovery = epoch_floor,
  recovered_at = CASE WHEN epoch_floor > 0 THEN least(to_timestamp(epoch_floor / 1e6::float8), grace_until) END,
  started_at = CASE WHEN NOT EXISTS (SELECT FROM leasesvc.leases) AND NOT EXISTS (SELECT FROM leasesvc.prunings)
    OR EXISTS (SELECT FROM leasesvc.leases WHERE written_at > pg_postmaster_start_time()) THEN pg_postmaster_start_time() END,
  written_by = txid_current();
