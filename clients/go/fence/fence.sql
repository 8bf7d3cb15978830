-- Installs or upgrades leasesvc.fence and its kin. It is one statement, so it
-- is atomic, and it may be applied again, also by several processes at once.
DO $install$
BEGIN
  PERFORM pg_advisory_xact_lock(hashtextextended('leasesvc.fence install', 0));

  -- Unlike IF NOT EXISTS, these tests need no right to create, and print nothing.
  IF to_regnamespace('leasesvc') IS NULL THEN
    CREATE SCHEMA leasesvc;
  END IF;
  IF to_regclass('leasesvc.fence_epochs') IS NULL THEN
    CREATE TABLE leasesvc.fence_epochs (name text COLLATE "C" PRIMARY KEY, epoch bigint NOT NULL);
  END IF;
  -- A result says that the name's work is finished, or with a tick, that tick's.
  -- Only the rows of leases that have a retain expire.
  IF to_regclass('leasesvc.fence_epochs_expiry') IS NULL THEN
    ALTER TABLE leasesvc.fence_epochs ADD COLUMN IF NOT EXISTS result text, ADD COLUMN IF NOT EXISTS tick timestamptz,
      ADD COLUMN IF NOT EXISTS fingerprint text, ADD COLUMN IF NOT EXISTS expires_at timestamptz;
    CREATE INDEX fence_epochs_expiry ON leasesvc.fence_epochs (expires_at) WHERE expires_at IS NOT NULL;
  END IF;

  -- Call first in each guarded transaction, outside any savepoint.
  -- Raises LF001 for a stale epoch, and LF002 for one that awaits fence_advance.
  CREATE OR REPLACE FUNCTION leasesvc.fence(lease_name text, lease_epoch bigint)
  RETURNS void LANGUAGE plpgsql AS $fence$
  DECLARE
    highest bigint;
  BEGIN
    -- This lock queues newcomers behind a waiting successor, and shows it whom to evict.
    PERFORM pg_advisory_xact_lock_shared(hashtextextended(lease_name, lease_epoch));
    -- This lock is the safety: the epoch cannot change until the transaction ends.
    PERFORM FROM leasesvc.fence_epochs WHERE name = lease_name AND epoch = lease_epoch FOR SHARE;
    IF FOUND THEN
      RETURN;
    END IF;

    SELECT epoch INTO highest FROM leasesvc.fence_epochs WHERE name = lease_name;
    IF highest > lease_epoch THEN
      RAISE 'epoch % of lease "%" is stale: epoch % has begun', lease_epoch, lease_name, highest
        USING ERRCODE = 'LF001';
    END IF;
    RAISE 'epoch % of lease "%" has not begun here', lease_epoch, lease_name
      USING ERRCODE = 'LF002', HINT = 'CALL leasesvc.fence_advance(name, epoch) first, outside a transaction.';
  END $fence$;

  -- Call once after acquiring, outside a transaction. It gives the transactions of
  -- the last epoch grace_ms to finish, then ends their sessions.
  CREATE OR REPLACE PROCEDURE leasesvc.fence_advance(lease_name text, lease_epoch bigint, grace_ms int DEFAULT 2000)
  LANGUAGE plpgsql AS $advance$
  DECLARE
    highest  bigint;
    old_lock bigint;
    wait_ms  int := greatest(grace_ms, 1);
  BEGIN
    -- This fails inside a caller's transaction, which would hold the locks below too long.
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    IF current_setting('synchronous_commit') = 'off' THEN
      SET LOCAL synchronous_commit = on;
    END IF;

    FOR attempt IN 1..20 LOOP
      BEGIN
        PERFORM set_config('lock_timeout', wait_ms::text, true);
        INSERT INTO leasesvc.fence_epochs VALUES (lease_name, lease_epoch) ON CONFLICT DO NOTHING;
        SELECT epoch INTO highest FROM leasesvc.fence_epochs WHERE name = lease_name;
        IF highest = lease_epoch THEN
          RETURN;
        ELSIF highest > lease_epoch THEN
          RAISE 'epoch % of lease "%" is stale: epoch % has begun', lease_epoch, lease_name, highest
            USING ERRCODE = 'LF001';
        END IF;

        old_lock := hashtextextended(lease_name, highest);
        PERFORM pg_advisory_xact_lock(old_lock);
        UPDATE leasesvc.fence_epochs SET epoch = lease_epoch WHERE name = lease_name AND epoch = highest;
        IF FOUND THEN
          UPDATE leasesvc.fence_epochs SET result = NULL, expires_at = NULL
           WHERE name = lease_name AND expires_at IS NOT NULL AND (result IS NULL OR expires_at <= now());
          RETURN;
        END IF;
      EXCEPTION WHEN lock_not_available THEN
        -- The lock's key includes the old epoch, so no newer transaction is hit.
        PERFORM pg_terminate_backend(pid) FROM pg_locks
         WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ShareLock' AND granted
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
           AND ((classid::bigint << 32) | objid::bigint) = old_lock
           AND pid <> pg_backend_pid();
        wait_ms := 200;
      END;
    END LOOP;
    RAISE 'the fence of lease "%" is still locked by an older transaction', lease_name
      USING ERRCODE = 'lock_not_available';
  END $advance$;

  -- The same, for a lease that has a retain. Its row expires, and it deletes a few that have.
  -- Until the work is finished, the row stays for at least a day, so that it outlasts its term.
  CREATE OR REPLACE PROCEDURE leasesvc.fence_advance(lease_name text, lease_epoch bigint, grace_ms int, retain_ms bigint)
  LANGUAGE plpgsql AS $advance$
  BEGIN
    CALL leasesvc.fence_advance(lease_name, lease_epoch, grace_ms);
    IF retain_ms > 0 THEN
      UPDATE leasesvc.fence_epochs SET expires_at = now() + greatest(retain_ms * interval '1 ms', interval '1 day')
       WHERE name = (SELECT name FROM leasesvc.fence_epochs WHERE name = lease_name AND expires_at IS NULL FOR UPDATE SKIP LOCKED);
      DELETE FROM leasesvc.fence_epochs WHERE name = ANY (ARRAY(
        SELECT name FROM leasesvc.fence_epochs WHERE expires_at <= now() AND name <> lease_name
         ORDER BY expires_at LIMIT 100 FOR UPDATE SKIP LOCKED));
    END IF;
  END $advance$;

  -- Call in place of fence, first in the last transaction of a once name or a tick. It returns the
  -- result that fence_finish has recorded for that, or NULL. Raises LF003 if that had another fingerprint.
  CREATE OR REPLACE FUNCTION leasesvc.fence_finished(lease_name text, lease_epoch bigint, lease_tick timestamptz, lease_fingerprint text)
  RETURNS text LANGUAGE plpgsql AS $finished$
  DECLARE
    known leasesvc.fence_epochs;
  BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended(lease_name, lease_epoch));
    -- The row is locked for writing first, so that two such transactions of one term take turns.
    SELECT * INTO known FROM leasesvc.fence_epochs WHERE name = lease_name AND epoch = lease_epoch FOR UPDATE;
    IF NOT FOUND THEN
      PERFORM leasesvc.fence(lease_name, lease_epoch);
      RAISE 'the fence of lease "%" has just changed', lease_name USING ERRCODE = 'serialization_failure';
    END IF;
    IF known.result IS NULL THEN
      RETURN NULL;
    ELSIF known.tick > lease_tick THEN
      RAISE 'a later tick of lease "%" has finished', lease_name USING ERRCODE = 'LF001';
    ELSIF known.tick IS DISTINCT FROM lease_tick THEN
      RETURN NULL;
    ELSIF known.fingerprint <> nullif(lease_fingerprint, '') THEN
      RAISE 'lease "%" was finished with another fingerprint', lease_name USING ERRCODE = 'LF003';
    END IF;
    RETURN known.result;
  END $finished$;

  -- Call last in that transaction, if fence_finished returned NULL.
  CREATE OR REPLACE FUNCTION leasesvc.fence_finish(
    lease_name text, lease_epoch bigint, lease_tick timestamptz, lease_fingerprint text, work_result text, retain_ms bigint)
  RETURNS void LANGUAGE plpgsql AS $finish$
  BEGIN
    PERFORM leasesvc.fence(lease_name, lease_epoch);
    UPDATE leasesvc.fence_epochs SET result = coalesce(work_result, ''), tick = lease_tick, fingerprint = nullif(lease_fingerprint, ''),
      expires_at = clock_timestamp() + nullif(retain_ms, 0) * interval '1 ms' WHERE name = lease_name;
  END $finish$;
END $install$;
