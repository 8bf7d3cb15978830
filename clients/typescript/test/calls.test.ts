import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { format, inspect } from "node:util";
import { Client, HeldError, LostError } from "leasesvc";
import { aborted, afterReplay, never, problem, scene, url } from "./support.js";

scene("a term is carried by plain calls", async ({ client, name }) => {
  const { secret, epoch, ttlMs } = await client.acquire(name, { ttl: "1m30s", holder: "a", minHold: "1ms" });
  assert.equal(ttlMs, 90_000);
  await assert.rejects(client.acquire(name), { name: "HeldError", leaseName: name, message: /"a" holds epoch 1$/ });
  assert.equal((await client.renew(name, secret, { value: "v" })).value, "v");
  assert.equal((await client.check(name, { holder: "a" })).epoch, epoch);
  assert.deepEqual(
    (await client.list({ prefix: name, state: "held" })).leases.map((lease) => lease.name),
    [name],
  );
  await client.saveOutput(name, secret, "x".repeat(2_000_000) + "hello");
  const { output, truncated } = await client.output(name);
  assert.ok(output.endsWith("xhello") && truncated);
  assert.equal((await client.revoke(name, { epoch, reason: "why" })).revokeReason, "why");
  await assert.rejects(client.renew(name, secret), LostError);
  await client.release(name, secret, { exitCode: 3 });
  assert.equal((await client.history(name))[0].exitCode, 3);
  await client.forget(name);
  await assert.rejects(client.get(name), { code: "not_found" });
});

scene("a delayed try undoes no later renewal of another process", async (s) => {
  const { secret } = await s.client.acquire(s.name);
  for (const text of "123") await new Client({ urls: [url] }).renew(s.name, secret, { checkpoint: text, value: text });
  assert.deepEqual(await afterReplay(s), ["3 3"]);
});

scene("a delayed try undoes no later save or publish", (s) =>
  s.client.withLease(s.name, {}, async (term) => {
    await Promise.all([term.save("1"), term.publish("1"), term.save("2"), term.publish("2")]);
    assert.deepEqual(await afterReplay(s), ["2 2"]);
  }),
);

scene("a second try stays with its server though another call has left it", async ({ name, sent, intercept }) => {
  const client = new Client({ urls: [url, `${url}/other/..`] });
  const tries = (route: string) => sent.filter((request) => request.route === route).map(({ target }) => target);
  intercept("sweep", (pass) => (tries("sweep").length === 1 ? problem(503, "unavailable") : pass()));
  intercept("acquire", async (pass, { signal }) => {
    if (tries("acquire").length === 1) await Promise.all([client.sweep(), aborted(signal!)]);
    return pass();
  });
  await client.acquire(name, { ttl: "4s" });
  assert.notEqual(tries("sweep")[1], tries("sweep")[0]);
  assert.equal(tries("acquire")[1], tries("acquire")[0]);
});

scene("a job is watched over", async ({ client, name }) => {
  assert.equal((await client.expect(name, { schedule: "@yearly", late: "5m" })).expect?.lateMs, 300_000);
  assert.ok((await client.pause(name, { for: "1h" })).paused?.until);
  await assert.rejects(client.acquire(name, { schedule: "@yearly" }), { name: "TickTakenError", reason: "paused" });
  assert.equal((await client.resume(name)).paused, undefined);
  await client.withLease(name, { schedule: "@yearly" }, (term) => term.setResult({ exitCode: -9 }));
  assert.equal((await client.get(name)).previous?.exitCode, 255);
  assert.ok((await client.retry(name, { epoch: 1 })).retryTick);
  await client.sweep();
});

scene("a batch has a result for each entry", async ({ client, name }) => {
  const [first, second] = await client.batch([
    { op: "acquire", name, ttl: "5s" },
    { op: "acquire", name },
  ]);
  assert.ok("secret" in first && first.ttlMs === 5000 && second instanceof HeldError);
});

scene("a forced revoke whose reply is lost succeeds", async ({ client, name, intercept }) => {
  const { epoch } = await client.acquire(name);
  intercept("revoke", async (pass) => (await (await pass()).text(), pass()));
  assert.equal((await client.revoke(name, { epoch, force: true })).state, "free");
});

scene("bad input is refused before anything is sent", async ({ client, name, sent }) => {
  const work = () => assert.fail("it ran");
  const calls = {
    // @ts-expect-error A bare number could be seconds or milliseconds.
    ttl: () => client.withLease(name, { ttl: 30000 }, work),
    // @ts-expect-error So could a number in quotes.
    wait: () => client.withLease(name, { wait: "30" }, work),
    // @ts-expect-error The options are missing.
    work: () => client.withLease(name, work),
    // @ts-expect-error Two callers with one secret would both run.
    secret: () => client.withLease(name, { secret: "0123456789abcdef" }, work),
    value: () => client.withLease(name, { value: "x".repeat(200_000) }, work),
    retain: () => client.withLease(name, { retain: "-1s" }, work),
    tick: () => client.withLease(name, { tick: new Date("soon") }, work),
    slots: () => client.withLease(name, { slots: NaN }, work),
    confirmWithin: () => client.withLease(name, { confirmWithin: "1m" }, work),
    name: () => client.get(".."),
    urls: async () => new Client({ urls: ["localhost:8080"] }),
    apiKey: async () => new Client({ urls: [url], apiKey: "two\nlines" }),
  };
  for (const [field, call] of Object.entries(calls)) await assert.rejects(call, { code: "invalid", field });
  assert.deepEqual(sent, []);
  // @ts-expect-error The server refuses a misspelt option.
  await assert.rejects(client.withLease(name, { onse: true }, work), /"onse" is unknown/);
});

scene("a wait is asked for 25 s at a time, under one secret", async ({ client, name, sent, intercept }) => {
  intercept("acquire", (pass) => (sent.length < 3 ? problem(409, "held") : pass()));
  await client.acquire(name, { wait: "1h" });
  assert.deepEqual(
    sent.slice(0, 3).map(({ fields }) => fields.wait),
    ["1000ms", "25000ms", "25000ms"],
  );
  assert.equal(new Set(sent.map(({ fields }) => fields.secret)).size, 1);
});

scene("a key is read again after a 401, even at the end of a long outage", async ({ name, intercept, jump }) => {
  const keys = ["\uFEFFKEY='old'\r\n", "new"];
  const client = new Client({ urls: [url], apiKey: async () => keys.shift()! });
  const answers = [problem(503, "unavailable"), problem(401, "unauthorized"), problem(403, "forbidden")];
  const seen: unknown[] = [];
  intercept("acquire", (_, { headers }) => {
    seen.push(new Headers(headers).get("Authorization"));
    jump(60_000);
    return answers.shift()!;
  });
  await assert.rejects(client.acquire(name, { wait: "1h" }), { code: "forbidden" });
  assert.deepEqual(seen, ["Bearer old", "Bearer old", "Bearer new"]);
});

scene("a cache that ignores every option answers no request", async ({ client, name, intercept }) => {
  const stored = new Map<string, Response>();
  for (const route of ["renew", "check"]) {
    intercept(route, async (pass, { body, headers, cache, signal }) => {
      assert.ok(cache === "no-store" && signal);
      assert.match(new Headers(headers).get("Cache-Control")!, /no-cache/);
      const key = JSON.stringify([route, body, headers]);
      if (!stored.has(key)) stored.set(key, await pass());
      return stored.get(key)!.clone();
    });
  }
  const { secret, epoch } = await client.acquire(name);
  const calls = [() => client.renew(name, secret), () => client.check(name, { epoch })];
  for (const call of calls) await call();
  await client.release(name, secret);
  for (const call of calls) await assert.rejects(call, LostError);
});

scene("a runtime that refuses the cache option is not given it", async ({ client, name, intercept }) => {
  const RealRequest = Request;
  const refuse = (init?: RequestInit) => assert.equal(init?.cache, undefined);
  intercept("acquire", async (pass, init) => (refuse(init), pass()));
  globalThis.Request = new Proxy(Request, {
    construct: (_, [url, init]) => (refuse(init), new RealRequest(url, init)),
  });
  try {
    assert.equal((await client.acquire(name, { retryFor: "0s" })).epoch, 1);
  } finally {
    globalThis.Request = RealRequest;
  }
});

scene("Next.js gets back the error that keeps a route out of its build", async ({ client, name, intercept }) => {
  const dynamic = Object.assign(new Error("Dynamic server usage"), { digest: "DYNAMIC_SERVER_USAGE" });
  intercept("acquire", () => Promise.reject(dynamic));
  await assert.rejects(client.acquire(name), (error) => error === dynamic);
});

scene("a URL with a wrong path is passed over", async ({ name }) => {
  assert.equal((await new Client({ urls: [`${url}/wrong`, url] }).acquire(name)).epoch, 1);
  await assert.rejects(new Client({ urls: [`${url}/wrong`] }).observe(name).next(), { code: "unsupported" });
});

scene("a guard that has gone missing, or has the wrong type, is refused with its cause", async (s) => {
  const { client, name } = s;
  for (const field of ["tick", "schedule", "once", "fingerprint"]) {
    for (const value of [undefined, null]) {
      const [options, want] = [{ [field]: value }, { field, message: new RegExp(`is ${value}`) }];
      await assert.rejects(client.withLease(name, options, never), want);
      await assert.rejects(client.acquire(name, options), want);
      await assert.rejects(client.batch([{ op: "acquire", name, ...options }]), want);
    }
  }
  const number = 42 as never;
  for (const field of ["tick", "value", "holder", "schedule"]) {
    await assert.rejects(client.withLease(name, { [field]: number }, never), { field, message: /string.* Number/ });
  }
  for (const field of ["checkpoint", "note", "result"]) {
    await assert.rejects(client.release(name, "s", { [field]: number }), { field, message: /string.* Number/ });
  }
  assert.deepEqual(s.sent, []);
  await client.withLease(name, {}, (term) => assert.rejects(term.save(number), /checkpoint must be a string/));
});

scene("a console does not show a grant's secret, and a copy keeps it", async ({ client, name }) => {
  const grant = await client.acquire(name);
  const { secret } = grant;
  const others = [await client.renew(name, secret), await client.batch([{ op: "renew", name, secret }])];
  const shown =
    inspect([grant, others, client], { depth: 9, showHidden: true }) + format("%s %o %O", grant, grant, grant);
  assert.ok(secret.length >= 16 && shown.includes(name) && !shown.includes(secret), shown);
  assert.deepEqual([{ ...grant }.secret, JSON.parse(JSON.stringify(grant)).secret], [secret, secret]);
});

scene("an error names the cause when TLS fails", async ({ name }) => {
  const handshakeFailure = Uint8Array.of(21, 3, 3, 0, 2, 2, 40); // a fatal alert, which needs no certificate
  const server = createServer((socket) =>
    socket.on("error", () => {}).once("data", () => socket.end(handshakeFailure)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    const client = new Client({
      urls: [`https://127.0.0.1:${(server.address() as AddressInfo).port}`],
      retryFor: "0s",
    });
    const message = /could not be reached \(.*handshake ?failure.*\)$/i;
    await assert.rejects(client.get(name), { name: "UnavailableError", message });
  } finally {
    await once(server.close(), "close");
  }
});

scene("an error names the code of a cause that has no text", async ({ name, intercept }) => {
  // This is how Node 20 fails when a host has two addresses, as localhost does.
  const cause = Object.assign(new AggregateError([]), { code: "ECONNREFUSED" });
  intercept("acquire", () => Promise.reject(new TypeError("fetch failed", { cause })));
  const client = new Client({ urls: [url], retryFor: "0s" });
  await assert.rejects(client.acquire(name), { message: /could not be reached \(ECONNREFUSED\)$/ });
});
