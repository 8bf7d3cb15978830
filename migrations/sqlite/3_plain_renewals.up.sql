-- Servers of earlier releases name this column in every read and write, and so can do neither.
ALTER TABLE era RENAME COLUMN epoch_floor TO floor;

DROP TRIGGER leases_format;
DROP TRIGGER leases_new_version;
DROP TRIGGER leases_first_epoch;
DROP VIEW places;
ALTER TABLE marks DROP COLUMN format;
ALTER TABLE marks DROP COLUMN format_until;

-- Format 1 did not say since when an entry lingers.
UPDATE candidates SET lingers_from = 1 WHERE lingers AND lingers_from = 0;
