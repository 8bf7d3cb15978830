-- Servers of earlier releases name this column in every read and write, and so can do neither.
ALTER TABLE era RENAME COLUMN epoch_floor TO floor;

DROP TRIGGER leases_format;
DROP TRIGGER leases_new_version;
DROP TRIGGER leases_first_epoch;
DROP VIEW places;
ALTER TABLE marks DROP COLUMN format;
ALTER TABLE marks DROP COLUMN format_until;

-- The dashboard finds leaders and locks without reading the one-use names.
ALTER TABLE leases ADD COLUMN one_use INTEGER NOT NULL DEFAULT 0;
CREATE INDEX leases_lasting ON leases (name) WHERE NOT scheduled AND NOT one_use;

-- Format 1 did not say since when an entry lingers.
UPDATE candidates SET lingers_from = 1 WHERE lingers AND lingers_from = 0;

-- The floor now rises at a restart too, so the last recovery has columns of its own.
ALTER TABLE era ADD COLUMN recovery INTEGER NOT NULL DEFAULT 0;
ALTER TABLE era ADD COLUMN recovered_at INTEGER NOT NULL DEFAULT 0;
UPDATE era SET recovery = floor, recovered_at = min(floor, grace_until);

-- A trigger, so that no epoch repeats after a row was deleted by hand either.
CREATE TRIGGER note_deletion AFTER DELETE ON leases BEGIN
  UPDATE era SET pruned = max(pruned, old.epoch, old.version);
END;
