import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { gzipSync } from "node:zlib";
import { DoneError, HeldError, LeaseError, LostError, type Term } from "leasesvc";
import { never, problem, scene } from "./support.js";

const tick = new Date("2026-01-01");

scene("an id or a fingerprint that is missing is refused before anything is sent", async ({ client, name, sent }) => {
  for (const id of [undefined, null, "", " ", NaN, Infinity, 2 ** 53, {}, ["a"], true]) {
    await assert.rejects(client.once(name, id as string, never), { code: "invalid", field: "id" });
  }
  await assert.rejects(client.once("", "1", never), { field: "scope" });
  for (const fingerprint of [undefined, null, 7, { a: 1 }] as never[]) {
    await assert.rejects(client.once(name, 1, { fingerprint }, never), { field: "fingerprint" });
  }
  assert.deepEqual(sent, []);
  assert.equal(await client.once(name, 0, ({ lease }) => lease.name), `${name}/0`);
  assert.equal(await client.once(name, 2n ** 64n, ({ lease }) => lease.name), `${name}/18446744073709551616`);
});

scene("text and its bytes are one fingerprint, in every call", async ({ client, name, sent }) => {
  await client.once(name, 1, { fingerprint: "größe" }, () => "first");
  assert.equal(sent[0].fields.fingerprint, createHash("sha256").update("größe").digest("hex"));
  const bytes = new TextEncoder().encode("größe");
  for (const fingerprint of [bytes, bytes.slice().buffer, Buffer.from("-größe").subarray(1)]) {
    assert.equal(await client.once(name, 1, { fingerprint }, never), "first");
  }
  const asked = { once: true, fingerprint: "größe" };
  await assert.rejects(client.acquire(`${name}/1`, asked), { name: "DoneError", result: '"first"' });
  assert.ok((await client.batch([{ op: "acquire", name: `${name}/1`, ...asked }]))[0] instanceof DoneError);
  await assert.rejects(client.once(name, 1, { fingerprint: "" }, never), { code: "conflict" });
});

scene("the first caller gets the value as later ones do", async ({ client, name }) => {
  const odd = "\0\x7f\uFFFD\uD800";
  const values = [undefined, null, 0, "", odd, '"'.repeat(8191), { snake_case: [1], secret: "s" }];
  for (const [id, value] of values.entries()) {
    for (const work of [() => value, never]) assert.deepEqual(await client.once(name, id, work), value);
  }
  const dated: { at: string } = await client.once(name, "date", () => ({ at: tick, absent: undefined }));
  assert.deepEqual(dated, { at: "2026-01-01T00:00:00.000Z" });
});

scene("a value that cannot be stored leaves the name done, and is named", async ({ client, name }) => {
  const cycle: unknown[] = [];
  cycle.push(cycle);
  const values = {
    Map: new Map(),
    Set: { deep: [new Set()] },
    Function: { method() {} },
    BigInt: 1n,
    NaN: [NaN],
    Undefined: [undefined],
    Error: new Error(),
    Uint8Array: new Uint8Array(1),
    Promise: { unawaited: Promise.resolve() },
    "invalid Date": new Date("soon"),
    Hidden: new (class Hidden {})(),
    circular: cycle,
    reserved: { "leasesvc.response": { status: 302 } },
    "16386 bytes": "ü".repeat(8192),
    "\\d{5} bytes": new Response("x".repeat(20_000)),
  };
  for (const [id, value] of Object.entries(values)) {
    const message = new RegExp(`is done.* ${id}`);
    await assert.rejects(
      client.once(name, `${id}!`, () => value),
      { code: "unstorable", message },
    );
    await assert.rejects(client.once(name, `${id}!`, never), DoneError);
  }
});

scene("a response is rebuilt for every caller", async ({ client, name }) => {
  const bodies = [null, Uint8Array.of(0xff, 0, 0xfe), new TextEncoder().encode("\uFEFFreçu")];
  for (const [id, body] of bodies.entries()) {
    const status = body ? 402 : 204;
    for (const work of [() => new Response(body, { status, headers: { "X-Receipt": "7" } }), never]) {
      const response = await client.once(name, id, work);
      assert.deepEqual([response.status, [...response.headers]], [status, [["x-receipt", "7"]]]);
      assert.deepEqual(new Uint8Array(await response.arrayBuffer()), body ?? new Uint8Array());
    }
  }
});

scene("a body that was fetched with the term's signal arrives whole", async ({ client, name }) => {
  const body = gzipSync("whole");
  const upstream = createServer((request, response) => {
    response.writeHead(Number(request.url!.slice(1)), { "Content-Encoding": "gzip", Connection: "close" });
    response.write(body.subarray(0, 5));
    setTimeout(() => response.end(body.subarray(5)), 200);
  });
  await new Promise<void>((listening) => upstream.listen(0, "127.0.0.1", listening));
  const { port } = upstream.address() as AddressInfo;
  const get = (status: number, { signal }: Term) => fetch(`http://127.0.0.1:${port}/${status}`, { signal });
  try {
    const stored = await client.once(name, 1, (term) => get(200, term));
    assert.deepEqual([await stored.text(), stored.headers.get("Content-Encoding")], ["whole", null]);
    assert.equal(await (await client.once(name, 2, (term) => get(503, term))).text(), "whole");
    assert.equal(await (await client.withLease(name, {}, (term) => get(200, term))).text(), "whole");
    const stream = await client.withLease(name, {}, async (term) => (await get(200, term)).body);
    assert.equal(await new Response(stream).text(), "whole");
  } finally {
    upstream.close();
  }
});

scene("a 500 is returned as it is, and is no success", async ({ client, name }) => {
  for (const [id, value] of [new Response("down", { status: 500 }), { statusCode: 503 }].entries()) {
    assert.equal(await client.once(name, id, () => value), value);
    assert.equal(await client.withLease(`${name}/${id}`, { once: true }, () => value), value);
    assert.equal(await client.once(name, id, ({ epoch }) => epoch), 3);
    assert.equal(await client.withLease(name, { tick, attempts: 3 }, () => value), value);
  }
  assert.equal(await client.withLease(name, { tick, attempts: 3 }, ({ epoch }) => epoch), 3);
  for (const work of [() => ({ statusCode: 600 }), never]) await client.once(name, "no status", work);
});

scene("a bare release is no success, and one with a result is", async ({ client, name }) => {
  const { secret } = await client.acquire(name, { once: true });
  await assert.rejects(client.release(name, secret), { code: "invalid", message: /must say how it ended/ });
  await assert.rejects(client.release(name, secret, { exitCode: null as never }), { field: "exitCode" });
  await client.release(name, secret, { result: "no JSON" });
  await assert.rejects(client.acquire(name, { once: true }), { name: "DoneError", result: "no JSON" });
});

scene("what becomes of the lease after the work is reported, and not thrown", async (s) => {
  const heard: unknown[] = [];
  const options = { ttl: "1h", onError: (error: unknown) => heard.push((error as Error).name) } as const;
  assert.equal(await s.client.once(s.name, 1, options, () => (s.jump(2_400_000), "late")), "late");
  assert.equal(await s.client.once(s.name, 1, never), "late");
  s.intercept("release", () => problem(403, "forbidden"));
  assert.equal(await s.client.once(s.name, 2, options, () => "unreleased"), "unreleased");
  assert.deepEqual(heard, ["LostError", "UnreleasedError"]);
});

scene("a result is sent though a renewal has heard of the expiry", async ({ client, name, intercept }) => {
  intercept("renew", () => problem(410, "lost", { reason: "expired" }));
  await client.once(name, 1, { onError() {} }, async (term) => {
    await assert.rejects(term.save("x"), LostError);
    return "late";
  });
  assert.equal(await client.once(name, 1, never), "late");
});

scene("no refusal that the work met passes for the outer lease's", async ({ client, name }) => {
  await client.acquire(`${name} held`);
  await client.withLease(`${name} ticked`, { tick }, () => {});
  await client.once(name, "done", { fingerprint: "a" }, () => {});
  const inner = {
    held: () => client.withLease(`${name} held`, {}, never),
    tick_taken: () => client.withLease(`${name} ticked`, { tick }, never),
    done: () => client.withLease(`${name}/done`, { once: true }, never),
    conflict: () => client.once(name, "done", { fingerprint: "b" }, never),
    unstorable: () => client.once(name, Math.random(), () => 1n),
  };
  for (const [code, work] of Object.entries<() => Promise<unknown>>(inner)) {
    const isWrapped = (error: LeaseError) =>
      error.constructor === LeaseError && error.code === "work_failed" && (error.cause as LeaseError).code === code;
    await assert.rejects(client.once(name, "outer", work), isWrapped);
    await assert.rejects(client.withLease(name, {}, work), isWrapped);
    await assert.rejects(client.campaign(name, {}, work), isWrapped);
  }
  const again = client.withLease(name, {}, () => client.withLease(name, {}, never));
  await assert.rejects(again, (error) => !(error instanceof HeldError));
});
