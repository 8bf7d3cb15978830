// Runs the TypeScript in docs/recipes.md. Each block takes the place of the comment that has its heading.

import assert from "node:assert/strict";
import process from "node:process";
import { test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { Client } from "leasesvc";
import pg from "pg";

const client = new Client();
const times = <T>(count: number, call: (i: number) => Promise<T>) =>
  Promise.all(Array.from({ length: count }, (_, i) => call(i)));

async function until(holds: () => unknown): Promise<void> {
  while (!(await holds())) await pause(20);
}

const queued = (name: string, count: number) =>
  until(async () => (await client.get(name).catch(() => undefined))?.candidates?.length === count);

test("five run, and two wait", async () => {
  let [calls, open] = [0, false];
  const callPartner = (_: AbortSignal) => (calls++, until(() => open));
  const all = times(7, async () => {
    // At most five at a time
  });
  await until(() => calls >= 5);
  await queued("partner", 2);
  assert.equal(calls, 5);
  open = true;
  await all;
});

test("readers run together, and a writer waits for them", async () => {
  const inside: boolean[] = [];
  let open = false;
  const use = async (writes: boolean) => {
    const useCatalog = () => (inside.push(writes), until(() => open));
    // Many readers, or one writer
  };
  const readers = times(3, () => use(false));
  await until(() => inside.length === 3);
  const writer = use(true);
  await queued("catalog", 1);
  open = true;
  await Promise.all([readers, writer]);
  assert.deepEqual(inside, [false, false, false, true]);
});

test("transfers in both directions all end, one at a time", async () => {
  let total = 0;
  const transfer = async (_from: string, _to: string, _: AbortSignal) => void (total = await pause(10, total + 1));
  await times(8, async (i) => {
    const [from, to] = i % 2 ? "ab" : "ba";
    // Take two locks without a deadlock
  });
  assert.equal(total, 8);
});

test("a second replica resumes each shard", async () => {
  const replica = async () => {
    const shutdown = new AbortController();
    const { signal } = shutdown;
    const firsts = new Map<number | undefined, string | undefined>();
    const seen = new Set<number | undefined>();
    const consume = async (slot: number | undefined, cursor: string | undefined, _: AbortSignal) => {
      if (firsts.has(slot)) seen.add(slot);
      else firsts.set(slot, cursor);
      if (seen.size === 32) shutdown.abort(new RangeError());
      return pause(200, `after ${slot}`);
    };
    await assert.rejects(async () => {
      // Spread shards over replicas, and resume each
    }, RangeError);
    return [...firsts];
  };
  assert.ok((await replica()).every(([, cursor]) => cursor === undefined));
  assert.ok((await replica()).every(([slot, cursor]) => cursor === `after ${slot}`));
});

test("three deliveries are handled once", async () => {
  let calls = 0;
  const handle = (_id: string, _: AbortSignal) => pause(100, ++calls);
  const deliver = async (id: string) => {
    // Handle an event once
  };
  assert.deepEqual(await times(3, () => deliver("7")), [1, 1, 1]);
});

test("three deliveries leave one row", async () => {
  const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
  await pool.query("CREATE TABLE orders (id serial, event text)");
  const deliver = async (id: string) => {
    // Write rows exactly once
  };
  assert.deepEqual(await times(3, () => deliver("7")), [1, 1, 1]);
  assert.equal((await pool.query("SELECT FROM orders")).rowCount, 1);
  await pool.end();
});

test("one of two replicas runs the job", async () => {
  const shutdown = new AbortController();
  const { signal } = shutdown;
  let runs = 0;
  const report = async (_tick: string | undefined, _: AbortSignal) => {
    runs++;
    await pause(1000);
    shutdown.abort(new RangeError());
  };
  const replicas = times(2, () =>
    assert.rejects(async () => {
      // Run a job on one replica
    }, RangeError),
  );
  await until(() => client.trigger("report").catch(() => false));
  await replicas;
  assert.equal(runs, 1);
});
