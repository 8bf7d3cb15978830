import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import { inspect } from "node:util";
import { LostError } from "leasesvc";
import { aborted, problem, scene, type Scene } from "./support.js";

scene("the work's value is returned, and its signal then aborts", async ({ client, name }) => {
  const term = await client.withLease(name, {}, (term) => term);
  assert.ok(term.signal.aborted);
  assert.throws(term.check);
  assert.equal(term.remainingMs(), 0);
  await assert.rejects(term.save("late"), LostError);
  assert.equal((await client.get(name)).previous?.exitCode, 0);
});

scene("a term's time counts from the send", async ({ client, name, intercept, jump }) => {
  const delays = [500_000];
  intercept("acquire", (pass) => pass().finally(() => jump(delays.pop() ?? 0)));
  const left = await client.withLease(name, { ttl: "1h" }, (term) => term.remainingMs());
  assert.ok(left > 2_860_000 && left <= 3_420_000 - 500_000, `${left}`);
});

scene("a grant that comes late is renewed before the work", async ({ client, name, sent, intercept, jump }) => {
  intercept("acquire", (pass) => pass().finally(() => jump(700_000)));
  const before = await client.withLease(name, { ttl: "1h" }, () => sent.map(({ route }) => route));
  assert.equal(before.at(-1), "renew");
});

scene("replies that are always too late start no work", async ({ client, name, intercept, jump }) => {
  for (const route of ["acquire", "renew"]) intercept(route, (pass) => pass().finally(() => jump(1_300_000)));
  const holding = client.withLease(name, { ttl: "1h" }, () => assert.fail("it ran"));
  await assert.rejects(holding, { name: "UnavailableError", message: /take too long/ });
  assert.equal((await client.get(name)).previous?.outcome, "unstarted");
});

scene("a check reads the clock, and knows of a loss at two thirds of the TTL", async ({ client, name, jump }) => {
  const holding = client.withLease(name, { ttl: "1h" }, ({ check, signal }) => {
    jump(2_340_000);
    assert.doesNotThrow(check);
    jump(60_000);
    assert.throws(check, LostError);
    assert.ok(signal.reason instanceof LostError);
  });
  await assert.rejects(holding, LostError);
  assert.equal((await client.get(name)).previous?.note, "the lease was lost");
});

scene("the signal aborts after a suspend, though a renewal then succeeds", async ({ client, name, jump }) => {
  const holding = client.withLease(name, { ttl: "1h" }, ({ signal }) => (jump(2_400_000), aborted(signal)));
  await assert.rejects(holding, LostError);
});

scene("work that never looked is told of its loss", async ({ client, name, jump }) => {
  await assert.rejects(
    client.withLease(name, { ttl: "1h" }, () => jump(2_400_000)),
    LostError,
  );
});

scene("a forced revoke leaves no time", async ({ client, name }) => {
  const holding = client.withLease(name, {}, async (term) => {
    await client.revoke(name, { epoch: term.epoch, force: true });
    await assert.rejects(term.publish("x"), LostError);
    assert.equal(term.remainingMs(), 0);
  });
  await assert.rejects(holding, { name: "LostError", reason: "revoked" });
});

scene("renewals go on while aborted work cleans up", async ({ client, name, intercept, jump }) => {
  const caller = new AbortController();
  const holding = client.withLease(name, { ttl: "1h", signal: caller.signal }, () => {
    caller.abort(new Error("shutting down"));
    jump(600_000);
    return new Promise((renewed) => intercept("renew", (pass) => pass().finally(() => renewed(undefined))));
  });
  await assert.rejects(holding, /shutting down/);
  assert.equal((await client.get(name)).previous?.outcome, "failed");
});

scene("work that has succeeded stays so after an error", async ({ client, name }) => {
  const holding = client.withLease(name, { once: true }, ({ setResult }) => {
    setResult({ succeeded: true, checkpoint: "42" });
    throw new Error("afterwards");
  });
  await assert.rejects(holding, /afterwards/);
  await assert.rejects(client.acquire(name, { once: true }), { name: "DoneError", checkpoint: "42" });
});

scene("an error's text and the secret stay in the process", async ({ client, name, sent }) => {
  const holding = client.withLease(name, {}, (term) => {
    assert.ok(!inspect(term, { depth: 9 }).includes(String(sent[0].fields.secret)));
    throw new Error("password");
  });
  await assert.rejects(holding, /password/);
  assert.ok(!JSON.stringify(sent).includes("password"));
});

scene("bad text does not cost the work its success", async ({ client, name }) => {
  const heard: unknown[] = [];
  await client.withLease(name, { onError: (error) => heard.push(error) }, async (term) => {
    await term.save("good");
    for (const text of ["x".repeat(4097), "\0", "\uD800"]) await assert.rejects(term.save(text), { code: "invalid" });
    term.setResult({ note: "x".repeat(100_000) });
  });
  assert.match(String(heard.at(-1)), /LeaseError/);
  const holding = client.withLease(name, {}, (term) => term.setResult({ checkpoint: "\0" }));
  await assert.rejects(holding, { field: "checkpoint" });
  const { checkpoint, previous } = await client.get(name);
  assert.deepEqual([checkpoint, previous?.epoch, previous?.exitCode], ["good", 2, 0]);
});

scene("saves are stored in order", async ({ client, name, intercept }) => {
  let delay = 100;
  intercept("renew", (pass) => new Promise((resolve) => setTimeout(resolve, (delay -= 50))).then(pass));
  await client.withLease(name, {}, async (term) => {
    await Promise.all([term.save("1"), term.save("2")]);
    assert.deepEqual([term.checkpoint, (await client.get(name)).checkpoint], ["2", "2"]);
  });
});

scene("an attempt that was used up unrun is no quiet skip", async ({ client, name, intercept }) => {
  intercept("renew", async (pass) => (await client.revoke(name, { epoch: 1, force: true }), pass()));
  const holding = client.withLease(name, { tick: new Date("2026-01-01") }, () => assert.fail("it ran"));
  await assert.rejects(holding, LostError);
});

scene("a campaign outlasts a full queue, a failover's grace and a throwing onError", async (s) => {
  const answers = [problem(429, "queue_full"), problem(503, "recovering"), problem(503, "overloaded")];
  s.intercept("acquire", (pass) => answers.shift() ?? pass());
  const onError = () => assert.fail("on purpose");
  assert.equal(await s.client.campaign(s.name, { onError }, ({ epoch }) => epoch), 1);
  s.intercept("acquire", () => problem(403, "forbidden"));
  await assert.rejects(
    s.client.campaign(s.name, {}, () => {}),
    { code: "forbidden" },
  );
});

scene("the loss of an outer lease ends the wait for an inner one", async ({ client, name, sent, intercept }) => {
  const holding = client.withLease(name, {}, async ({ epoch, signal, publish }) => {
    await client.revoke(name, { epoch, force: true });
    // The inner lease is granted, and the outer one is lost before the reply arrives.
    intercept("acquire", (pass) => pass().finally(() => publish("x").catch(() => {})));
    const heard: unknown[] = [];
    const inner = client.withLease(`${name} too`, { signal, onError: (error) => heard.push(error) }, () => {});
    await assert.rejects(inner, { name: "LostError", leaseName: name });
    assert.equal(heard.filter((error) => error === signal.reason).length, 0);
    assert.equal(sent.at(-1)?.fields.unstarted, true);
    await assert.rejects(client.revoke(`${name} too`, { epoch: 1, signal }), LostError);
  });
  await assert.rejects(holding, LostError);
});

scene("an attempt that could not be handed back is no quiet skip", async ({ client, name, intercept, jump }) => {
  intercept("renew", (pass) => pass().finally(() => jump(1_300_000)));
  intercept("release", () => problem(503, "unavailable"));
  const options = { tick: new Date("2026-01-01"), ttl: "1h", wait: "forever" } as const;
  const holding = client.withLease(name, options, () => assert.fail("it ran"));
  await assert.rejects(holding, { name: "UnavailableError" });
});

scene("after slow answers, a third renewal still has time to land", async ({ client, name, intercept, jump }) => {
  const realSetTimeout = setTimeout;
  const gaps: number[] = [];
  const hurry = (step: () => void, ms: number) => realSetTimeout(step, [7500, 3000].includes(ms) ? gaps.push(ms) : ms);
  intercept("acquire", (pass) => pass().finally(() => jump(4000)));
  await client.withLease(name, { ttl: "30s" }, async () => {
    globalThis.setTimeout = hurry as typeof setTimeout;
    let tries = 0;
    jump(2000);
    await new Promise((third) => intercept("renew", () => new Promise(() => ++tries === 3 && third(undefined))));
    globalThis.setTimeout = realSetTimeout;
  });
  assert.deepEqual(gaps.slice(0, 2), [7500, 3000]);
});

scene("stepping down does not finish work that is to be done once", async ({ client, name }) => {
  const caller = new AbortController();
  await assert.rejects(client.campaign(name, { once: true, signal: caller.signal }, () => caller.abort()));
  assert.equal((await client.get(name)).previous?.outcome, "failed");
});

/** Keeps each renewal open until the test answers it. */
function holdRenewals({ intercept }: Scene) {
  const open: (() => Promise<void>)[] = [];
  intercept("renew", async (pass) => {
    const text = await (await pass()).text();
    return new Promise((answer) => open.push(() => (answer(new Response(text)), pause(100))));
  });
  return async (number: number) => {
    while (open.length < number) await pause(10);
    return open[number - 1];
  };
}

scene("a renewal's answer that a newer one has overtaken adds no time, and puts off no try", async (s) => {
  const realSetTimeout = setTimeout;
  const tries: (() => void)[] = [];
  await s.client.withLease(s.name, { ttl: "1h" }, async (term) => {
    // The test sends the second try and each later one by hand.
    const byHand = (step: () => void, ms: number) =>
      [900_000, 360_000].includes(ms) ? void tries.push(step) : realSetTimeout(step, ms);
    globalThis.setTimeout = byHand as typeof setTimeout;
    try {
      const renewal = holdRenewals(s);
      const answers = [];
      for (const number of [1, 2, 3]) {
        s.jump(600_000);
        tries.at(-1)?.();
        answers.push(await renewal(number));
      }
      await answers[1]();
      const [planned, left] = [tries.length, term.remainingMs()];
      await answers[0]();
      assert.equal(tries.length, planned);
      assert.ok(term.remainingMs() <= left && term.remainingMs() > left - 60_000);
    } finally {
      globalThis.setTimeout = realSetTimeout;
    }
  });
});

scene("a renewal's answer that a save has overtaken changes no time", (s) =>
  s.client.withLease(s.name, { ttl: "1h" }, async (term) => {
    const renewal = holdRenewals(s);
    s.jump(600_000);
    const older = await renewal(1);
    s.jump(300_000);
    await Promise.all([term.save("x"), renewal(2).then((answer) => answer())]);
    await older();
    assert.ok(term.remainingMs() > 3_300_000, `${term.remainingMs()}`);
  }),
);
