// These also need DATABASE_URL, with the fence and the table effects, and UNFENCED_URL without.

import assert from "node:assert/strict";
import process from "node:process";
import { LostError, type Term } from "leasesvc";
import pg from "pg";
import { never, scene, type Scene } from "./support.js";

const connectionString = process.env.DATABASE_URL;

interface Fenced extends Scene {
  pool: pg.Pool;
  single: pg.Client;
  insert: (tx: pg.ClientBase) => Promise<string>;
  rows: () => Promise<number | null>;
}

function fenced(title: string, play: (scene: Fenced) => Promise<void>): void {
  scene(title, async (s) => {
    const [pool, single] = [new pg.Pool({ connectionString, max: 2 }), new pg.Client({ connectionString })];
    await single.connect();
    const insert = (tx: pg.ClientBase) => tx.query("INSERT INTO effects VALUES ($1)", [title]).then(() => "inserted");
    const rows = async () => (await pool.query("SELECT FROM effects WHERE name = $1", [title])).rowCount;
    try {
      await play({ ...s, pool, single, insert, rows });
      assert.equal(pool.idleCount, pool.totalCount);
    } finally {
      await Promise.all([pool.end(), single.end()]);
    }
  });
}

fenced("the work gets a pool's client, or the client itself", async ({ client, name, pool, single }) => {
  const borrowed = await pool.connect();
  await client.withLease(name, {}, async (term) => {
    assert.equal(await term.transaction(pool, (tx) => typeof tx.release), "function");
    assert.equal(await term.transaction(borrowed, (tx): pg.PoolClient => tx), borrowed);
    // @ts-expect-error Only a pool's client can be released.
    assert.equal(await term.transaction(single, (tx) => tx.release ?? tx), single);
    await assert.rejects(term.transaction({} as pg.Pool, never), { field: "db" });
    await assert.rejects(term.finish(pool, never), { field: "finish" });
  });
  borrowed.release();
});

fenced("a client that is in a transaction is refused, and left in it", async (s) => {
  await s.client.once(s.name, 1, async (term) => {
    const refused = async () => {
      for (const call of [term.transaction, term.finish]) await assert.rejects(call(s.single, never), /already in a/);
    };
    await Promise.all([term.transaction(s.single, () => {}), refused()]);
    await s.single.query("BEGIN");
    await s.insert(s.single);
    await refused();
    assert.equal(await s.rows(), 0);
    await s.single.query("COMMIT; BEGIN");
    await assert.rejects(s.single.query("SELECT 1/0"));
    await refused();
  });
  assert.equal(await s.rows(), 1);
});

fenced("a transaction that did not commit is no success", async ({ client, name, pool, insert, rows }) => {
  const swallowed = (tx: pg.PoolClient) => tx.query("SELECT 1/0").catch(() => {});
  const endings: [(tx: pg.PoolClient) => unknown, object][] = [
    [() => Promise.reject(new RangeError()), RangeError],
    [swallowed, { code: "rolled_back" }],
    [(tx) => tx.query("ROLLBACK").then(() => {}), { field: "work" }],
  ];
  await client.once(name, 1, async (term) => {
    for (const [end, want] of endings) {
      const work = (tx: pg.PoolClient) => insert(tx).then(() => end(tx));
      for (const call of [term.transaction, term.finish]) await assert.rejects(call(pool, work), want);
    }
    // This one fails just before the commit.
    const late = (tx: pg.PoolClient) => void tx.query("SELECT 1").then(() => swallowed(tx));
    await assert.rejects(
      term.transaction(pool, (tx) => insert(tx).then(() => late(tx))),
      { code: "rolled_back" },
    );
    await assert.rejects(
      term.finish(pool, (tx) => insert(tx).then(() => new Set())),
      /rolled back.*Set/,
    );
    await assert.rejects(
      term.finish(pool, (tx) => insert(tx).then(() => ({ statusCode: 500 }))),
      { code: "rolled_back", message: /status 500/ },
    );
    assert.equal(await rows(), 0);
    assert.equal(await term.finish(pool, insert), "inserted");
  });
  assert.equal(await rows(), 1);
});

for (const kind of ["pool", "single"] as const) {
  for (const during of ["a statement", "a pause"]) {
    fenced(`a ${kind} that is evicted during ${during} is lost`, async (s) => {
      const successor = () => s.pool.query("CALL leasesvc.fence_advance($1, 2, 1)", [s.name]);
      let evicted: Promise<unknown> | undefined;
      const holding = s.client.withLease(s.name, {}, (term) =>
        term.transaction(s[kind], async (tx) => {
          await s.insert(tx);
          evicted = successor();
          await (during === "a pause" ? evicted : tx.query("SELECT pg_sleep(60)"));
        }),
      );
      await assert.rejects(holding, { name: "LostError", reason: "stale" });
      await evicted;
      assert.deepEqual(await Promise.all([s.rows(), s.rows()]), [0, 0]);
    });
  }
}

fenced("a session that ends with no successor is no loss, and is not used again", async (s) => {
  const released: unknown[] = [];
  s.pool.on("release", (broken) => released.push(broken));
  await s.client.withLease(s.name, {}, async (term) => {
    const ended = term.transaction(s.pool, (tx) => tx.query("SELECT pg_terminate_backend(pg_backend_pid())"));
    await assert.rejects(ended, { code: "57P01" });
    assert.equal(released[0], true);
    await term.transaction(s.pool, s.insert);
  });
  assert.equal(await s.rows(), 1);
});

fenced("work that returns after a late commit is not told that it was lost", async (s) => {
  const late = (term: Term) => term.transaction(s.pool, (tx) => (s.jump(2_400_000), s.insert(tx)));
  const holding = s.client.withLease(s.name, { ttl: "1h" }, late);
  await assert.rejects(holding, { name: "UnreleasedError", reason: "committed" });
  assert.equal(await s.client.once(s.name, 1, { ttl: "1h", onError() {} }, late), "inserted");
  assert.equal(await s.rows(), 2);
});

fenced("after a finish, an abort fails nothing, and a throw repeats nothing", async (s) => {
  const caller = new AbortController();
  const job = { tick: new Date("2026-01-01"), attempts: 2, signal: caller.signal };
  const large = "x".repeat(20_000);
  const first = s.client.withLease(s.name, job, async (term) => {
    await term.finish(s.pool, (tx) => s.insert(tx).then(() => large));
    throw new RangeError();
  });
  await assert.rejects(first, RangeError);
  const second = s.client.withLease(s.name, job, (term) => term.finish(s.pool, never).finally(() => caller.abort()));
  assert.equal(await second, large);
  assert.deepEqual([await s.rows(), (await s.client.get(s.name)).previous?.exitCode], [1, 0]);
});

fenced("the fence knows a fingerprint that the service has forgotten", async ({ client, name, pool }) => {
  await pool.query("INSERT INTO leasesvc.fence_epochs VALUES ($1, 1, '7', NULL, 'other')", [`${name}/1`]);
  const finishing = client.once(name, 1, { fingerprint: "a" }, (term) => term.finish(pool, never));
  await assert.rejects(finishing, { code: "conflict", reason: "fingerprint" });
});

fenced("the row of a lease with retain expires, and a stale term is refused", async ({ client, name, pool }) => {
  await client.withLease(name, { retain: "1h" }, async (term) => {
    await term.transaction(pool, () => {});
    const { rows } = await pool.query("SELECT expires_at FROM leasesvc.fence_epochs WHERE name = $1", [name]);
    assert.ok(rows[0].expires_at > new Date());
    await pool.query("CALL leasesvc.fence_advance($1, 2)", [name]);
    await assert.rejects(term.transaction(pool, never), LostError);
  });
});

scene("a database with no fence says how to install it", async ({ client, name }) => {
  const bare = new pg.Pool({ connectionString: process.env.UNFENCED_URL });
  await client.withLease(name, {}, (term) =>
    assert.rejects(term.transaction(bare, never), { code: "no_fence", message: /leasesvc fence-sql/ }),
  );
  await bare.end();
});
