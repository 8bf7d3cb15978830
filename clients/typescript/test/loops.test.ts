import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import { format } from "node:util";
import { aborted, never, problem, scene, type Scene } from "./support.js";

const schedule = "0 0 29 2 *";
const tick = "2026-01-01T00:00:00Z";

/** Has each attend answered with this run. */
function makeDue({ intercept }: Scene, due: object): void {
  intercept("attend", async (pass) => Response.json({ ...(await (await pass()).json()), due }));
}

scene("every and share refuse bad input at once", async ({ client, name, sent }) => {
  const calls = {
    schedule: () => client.every(name, { schedule: undefined as never }, never),
    // @ts-expect-error It is misspelt.
    atempts: () => client.every(name, { schedule, atempts: 2 }, never),
    ttl: () => client.every(name, { schedule, ttl: 30 as never }, never),
    drain: () => client.every(name, { schedule, drain: "-1s" }, never),
    slots: () => client.share(name, 257, {}, never),
    // @ts-expect-error A slot is used again and again.
    once: () => client.share(name, 2, { once: true }, never),
  };
  for (const [field, call] of Object.entries(calls)) await assert.rejects(call, { code: "invalid", field });
  assert.deepEqual(sent, []);
  await assert.rejects(client.every(name, { schedule: "often" }, never), { field: "schedule" });
  await assert.rejects(client.share(name, 2, { priority: 1e9 }, never), { field: "priority" });
});

scene("every outlasts a fault, runs a trigger, and stops the work after its drain", async (s) => {
  const [caller, heard] = [new AbortController(), [] as unknown[]];
  const faults = [problem(429, "queue_full")];
  s.intercept("attend", (pass) => faults.shift() ?? pass());
  const options = { schedule, catchUp: "0s", drain: "500ms", signal: caller.signal } as const;
  let drained = 0;
  const job = s.client.every(s.name, { ...options, onError: (error) => heard.push(error) }, async (term) => {
    assert.ok(term.lease.triggered);
    const began = performance.now();
    caller.abort(new RangeError());
    await aborted(term.signal);
    drained = performance.now() - began;
  });
  while (!(await s.client.trigger(s.name).catch(() => false))) await pause(50);
  await assert.rejects(job, RangeError);
  assert.ok(drained > 450 && drained < 10_000, `${drained}`);
  assert.deepEqual(
    [(heard[0] as Error).name, (await s.client.get(s.name)).previous?.outcome],
    ["LeaseError", "failed"],
  );
  // A grant that nobody heard would otherwise use the trigger up.
  assert.equal(s.sent.find(({ route }) => route === "acquire")?.fields.confirm_within, "5000ms");
  const attends = s.sent.filter(({ route }) => route === "attend").map(({ fields }) => fields);
  assert.deepEqual(attends.at(0), { schedule, catch_up: "5000ms", starting: true });
});

scene("a replica stands by for the next attempt", async (s) => {
  const caller = new AbortController();
  const first = await s.client.acquire(s.name, { tick, attempts: 2 });
  makeDue(s, { tick, ttl_ms: 200_000 });
  let attempt: number | undefined;
  const job = s.client.every(s.name, { schedule, attempts: 2, signal: caller.signal }, ({ lease }) => {
    attempt = lease.attempt;
    caller.abort(new RangeError());
  });
  while (!(await s.client.get(s.name)).candidates?.length) await pause(50);
  await s.client.release(s.name, first.secret, { exitCode: 1 });
  await assert.rejects(job, RangeError);
  assert.deepEqual([attempt, (await s.client.get(s.name)).previous?.outcome], [2, "released"]);
});

scene("a job's release outlasts an outage of two minutes", async (s) => {
  const caller = new AbortController();
  makeDue(s, { tick, ttl_ms: 200_000 });
  let faults = 3;
  s.intercept("release", (pass) => (faults-- > 0 ? (s.jump(60_000), problem(503, "unavailable")) : pass()));
  const job = s.client.every(s.name, { schedule, signal: caller.signal }, () => caller.abort(new RangeError()));
  await assert.rejects(job, RangeError);
  assert.equal((await s.client.get(s.name)).previous?.outcome, "released");
});

scene("a slot whose work fails is reported, rests and is taken again", async ({ client, name }) => {
  const [caller, heard, starts] = [new AbortController(), [] as unknown[], [] as number[]];
  const failure = new RangeError();
  let running = 0;
  const options = { signal: caller.signal, onError: (error: unknown) => heard.push(error) };
  const member = client.share(name, 2, options, async ({ slot, signal }) => {
    if (slot === 0 && starts.push(performance.now()) === 1) throw failure;
    if (++running === 2) caller.abort(new TypeError());
    await aborted(signal);
    await pause(100);
    running--;
  });
  await assert.rejects(member, TypeError);
  assert.deepEqual([heard, running, (await client.get(name)).slots], [[failure], 0, []]);
  assert.ok(starts[1] - starts[0] > 1900, `${starts}`);
});

scene("a slot's work does not run beside its earlier self", async ({ client, name, intercept }) => {
  // As when another member has left, the share grows while the lost slot's work still runs.
  let [share, runs] = [1, 0];
  intercept("share", async () => Response.json({ share, give_up: [], adopt: 0, ask_again_in_ms: 100 }));
  const [caller, handedBack] = [new AbortController(), new AbortController()];
  const onError = (error: unknown) => /earlier term/.test(String(error)) && handedBack.abort();
  const member = client.share(name, 2, { signal: caller.signal, onError }, async (term) => {
    if (++runs > 1) return handedBack.abort();
    await client.revoke(term.lease.name, { epoch: term.epoch, force: true });
    await term.publish("x").catch(() => {});
    share = 2;
    await aborted(handedBack.signal);
  });
  await aborted(handedBack.signal);
  caller.abort(new RangeError());
  await assert.rejects(member, RangeError);
  assert.equal(runs, 1);
});

scene("a routine loss is logged as one line, with no stack", async ({ client, name }) => {
  const [realWarn, logged] = [console.warn, [] as string[]];
  console.warn = (...parts: unknown[]) => void logged.push(format(...parts));
  let terms = 0;
  try {
    await client.campaign(name, {}, async (term) => {
      if (++terms > 1) return;
      await client.revoke(name, { epoch: term.epoch });
      await term.publish("too late");
    });
  } finally {
    console.warn = realWarn;
  }
  assert.equal(logged.length, 1);
  assert.match(logged[0], /^leasesvc: lease ".*revoked.*$/);
});
