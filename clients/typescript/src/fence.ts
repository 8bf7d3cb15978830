// The client's side of fence.sql, for node-postgres.

import { invalid, LeaseError, LostError } from "./errors.js";
import { failingStatus, restore, store } from "./stored.js";
import * as time from "./time.js";
import type { Database, Lease } from "./types.js";

type Pool = Database & { connect(): Promise<Database & { release(broken: boolean): void }> };
type Body<T> = (connection: Database) => T | Promise<T>;

// The SQLSTATEs that the fence raises.
const STALE = "LF001";
const NOT_ADVANCED = "LF002";
const CONFLICT = "LF003";
const OLD_SNAPSHOT = "40001";
const EVICTED = "57P01";
const NOT_INSTALLED = ["3F000", "42883"];
const ABORTED = "25P02";

const FENCE = "SELECT leasesvc.fence($1, $2)";
/** Two transactions on one connection would run into each other. */
const inUse = new WeakSet<Database>();
const ignore = () => {};

export function transaction<T>(db: Database, lease: Lease, work: Body<T>): Promise<T> {
  return connected(db, lease, async (connection) => {
    await enter(connection, lease, FENCE, [lease.name, lease.epoch], false);
    const value = await work(connection);
    await checkOpen(connection, lease);
    await commit(connection, lease);
    return value;
  });
}

export function finish(db: Database, lease: Lease, work: Body<unknown>): Promise<{ value: unknown; text: string }> {
  const { name, epoch, tick, triggered, fingerprint = "", retainMs = 0 } = lease;
  if (!lease.once && !tick && !triggered) throw invalid("finish", "needs once or a tick: use transaction here");
  const key = [name, epoch, tick ?? null, fingerprint];
  return connected(db, lease, async (connection) => {
    // A triggered run has no tick, and is never repeated.
    const known = triggered
      ? await enter(connection, lease, FENCE, [name, epoch], false)
      : await enter(connection, lease, "SELECT leasesvc.fence_finished($1, $2, $3, $4) AS result", key, true);
    if (typeof known === "string") {
      await commit(connection, lease);
      return { text: known, value: restore(known) };
    }
    const stored = await recordable(lease, await work(connection));
    await checkOpen(connection, lease);
    const record = "SELECT leasesvc.fence_finish($1, $2, $3, $4, $5, $6)";
    if (!triggered) await connection.query(record, [...key, stored.text, retainMs]);
    await commit(connection, lease);
    return stored;
  });
}

/** A 500 is thrown, since work that ignored it would succeed with nothing committed. */
export function recordable(lease: Lease, value: unknown): Promise<{ value: unknown; text: string }> {
  const status = failingStatus(value);
  if (status) throw rolledBack(lease, `the work returned the status ${status}`);
  return store(lease.name, value, "The transaction was rolled back");
}

/** Lends a connection, rolls back after a failure, and tells an eviction from other failures. */
async function connected<T>(db: Database, lease: Lease, use: Body<T>): Promise<T> {
  if (typeof db?.query !== "function" || typeof db.on !== "function") {
    throw invalid("db", "must be a node-postgres Pool, Client or PoolClient");
  }
  const pooled = "totalCount" in db ? await (db as unknown as Pool).connect() : undefined;
  const connection = pooled ?? db;
  if (inUse.has(connection)) throw invalid("db", "is already in a transaction");
  inUse.add(connection);
  // An eviction is also an event, which ends the process if nobody listens. It may come just after a commit, so these stay.
  for (const emitter of [db, connection]) emitter.off("error", ignore).on("error", ignore);
  const faults: unknown[] = [];
  const hear = (error: unknown) => void faults.push(error);
  connection.on("error", hear);

  let [ours, broken] = [false, false];
  let failure: unknown;
  try {
    if (!pooled && (await stateOf(connection)) !== "idle") throw invalid("db", "is already in a transaction");
    ours = true;
    return await use(connection);
  } catch (error) {
    failure = error;
    if (ours) await connection.query("ROLLBACK").catch((error: unknown) => (hear(error), (broken = true)));
    if (!broken) throw error;
  } finally {
    connection.off("error", hear);
    inUse.delete(connection);
    pooled?.release(broken);
  }
  throw (await wasEvicted(db, lease, [failure, ...faults])) ? stale(lease, failure) : failure;
}

/** Begins a transaction inside the fence, and returns the `result` of the statement that got it there. */
async function enter(connection: Database, lease: Lease, sql: string, values: unknown[], advanceFirst: boolean) {
  const { name, epoch, retainMs = 0 } = lease;
  for (let tries = 1; ; tries++) {
    try {
      // Advancing also settles whether a changed epoch is a later one.
      if (advanceFirst || tries > 1) {
        await connection.query("CALL leasesvc.fence_advance($1, $2, 2000, $3)", [name, epoch, retainMs]);
      }
      await connection.query("BEGIN");
      return ((await connection.query(sql, values)).rows[0] as { result?: unknown }).result;
    } catch (error) {
      if (tries === 3 || ![NOT_ADVANCED, OLD_SNAPSHOT].includes(sqlState(error))) throw explain(lease, error);
      await connection.query("ROLLBACK");
    }
  }
}

/** Outside a transaction, the two times are equal. Only recent versions of the driver could say so themselves. */
async function stateOf(connection: Database): Promise<"idle" | "open" | "aborted"> {
  try {
    return (await connection.query("SELECT 1 WHERE now() <> statement_timestamp()")).rows.length ? "open" : "idle";
  } catch (error) {
    if (sqlState(error) === ABORTED) return "aborted";
    throw error;
  }
}

/** After a ROLLBACK of the work's own, what follows would be committed without the work. */
async function checkOpen(connection: Database, lease: Lease): Promise<void> {
  const state = await stateOf(connection);
  if (state === "aborted") throw rolledBack(lease);
  if (state === "idle") throw invalid("work", "must not end its transaction with COMMIT or ROLLBACK");
}

async function commit(connection: Database, lease: Lease): Promise<void> {
  if ((await connection.query("COMMIT")).command !== "COMMIT") throw rolledBack(lease);
}

/** Asks on another connection whether a successor has ended the session. With none, it goes by the errors. */
async function wasEvicted(db: Database, lease: Lease, faults: unknown[]): Promise<boolean> {
  const terminated = faults.some((fault) => sqlState(fault) === EVICTED);
  const asking = new AbortController();
  const answer = db.query(FENCE, [lease.name, lease.epoch]).then(
    () => false,
    (error: unknown) => terminated || sqlState(error) === STALE,
  );
  const tooLate = time.sleep(time.EVICTION_CHECK, asking.signal).then(() => terminated);
  return Promise.race([answer, tooLate]).finally(() => asking.abort());
}

/** Says what an error from one of the fence's statements means. */
function explain(lease: Lease, error: unknown): unknown {
  const [{ name }, state] = [lease, sqlState(error)];
  if (state === STALE) return stale(lease, error);
  if (state === CONFLICT) {
    const detail = "This name was finished with another fingerprint.";
    return new LeaseError({ name, code: "conflict", reason: "fingerprint", detail }, error);
  }
  const detail = "The fence is not installed in this database, or not up to date: apply `leasesvc fence-sql`.";
  return NOT_INSTALLED.includes(state) ? new LeaseError({ name, code: "no_fence", detail }, error) : error;
}

function stale({ name, epoch }: Lease, cause: unknown): LostError {
  return new LostError({ name, reason: "stale", detail: `A later term has shut epoch ${epoch} out.` }, cause);
}

function rolledBack({ name }: Lease, why = "a statement in the transaction had failed"): LeaseError {
  return new LeaseError({ name, code: "rolled_back", detail: `Nothing was committed, since ${why}.` });
}

/** Query builders wrap the driver's error. */
function sqlState(error: unknown): string {
  const { code, cause } = (error ?? {}) as { code?: string; cause?: { code?: string } };
  return code ?? cause?.code ?? "";
}
