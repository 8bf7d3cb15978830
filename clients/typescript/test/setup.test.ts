// These also need `leasesvc` on PATH.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import process from "node:process";
import { test } from "node:test";
import { Client, DoneError, HeldError, LostError, type Term } from "leasesvc";
import * as testing from "leasesvc/testing";
import { never, scene, url } from "./support.js";

scene("a client with no arguments reads the environment at its first call", async ({ name, intercept }) => {
  const { env } = process;
  const folder = mkdtempSync(`${tmpdir()}/key-`);
  const keys: unknown[] = [];
  intercept("sweep", async (_, { headers }) => {
    keys.push(new Headers(headers).get("Authorization"));
    return new Response(null, { status: 204 });
  });
  try {
    env.LEASESVC_URL = "";
    const early = new Client();
    await assert.rejects(early.once(name, 1, never), { code: "invalid", message: /LEASESVC_URL/ });
    env.LEASESVC_URL = `${url}/wrong, ${url}`;
    assert.equal(await early.once(name, 1, () => "ran"), "ran");

    env.LEASESVC_API_KEY = "variable";
    await new Client().sweep();
    env.LEASESVC_API_KEY_FILE = `${folder}/key`;
    await assert.rejects(new Client().sweep(), /LEASESVC_API_KEY_FILE.*(ENOENT|No such file)/);
    writeFileSync(`${folder}/key`, "file\n");
    for (const options of [{}, { apiKey: "given" }, { urls: [url] }]) await new Client(options).sweep();
    assert.deepEqual(keys, ["Bearer variable", "Bearer file", "Bearer given", null]);
  } finally {
    Object.assign(env, { LEASESVC_URL: url, LEASESVC_API_KEY: "", LEASESVC_API_KEY_FILE: "" });
    rmSync(folder, { recursive: true });
  }
});

test("a fake term keeps what it is given, until it is lost", async () => {
  const fake = testing.fakeTerm({ epoch: 7, checkpoint: "a" });
  const term: Term = fake;
  const db = { query: never, on: never, off: never };
  await Promise.all([term.save("b"), term.publish("v"), term.setResult({ note: "n" })]);
  assert.deepEqual([term.epoch, term.checkpoint, fake.value, fake.result], [7, "b", "v", { note: "n" }]);
  assert.equal(await term.transaction(db, (tx) => tx), db);
  for (const work of [() => new Date(0), never]) assert.equal(await term.finish(db, work), "1970-01-01T00:00:00.000Z");
  fake.lose();
  assert.ok(term.signal.reason instanceof LostError && term.remainingMs() === 0);
  assert.throws(term.check, LostError);
  for (const call of [() => term.save("c"), () => term.transaction(db, never)]) await assert.rejects(call, LostError);
});

test("errors are constructed with few arguments or none", () => {
  const done = new DoneError({ result: "7" });
  assert.deepEqual([new HeldError().code, done.code, done.result], ["held", "done", "7"]);
});

test("a test's server starts empty and stops, and a missing binary is named", async () => {
  process.env.LEASESVC_TLS_CERT = "must not be read";
  const server = await testing.startServer();
  const client = new Client({ urls: [server.url], retryFor: "0s" });
  assert.deepEqual((await client.list()).leases, []);
  await server.stop();
  await assert.rejects(client.list(), { name: "UnavailableError" });
  await assert.rejects(testing.startServer({ binary: "./absent" }), /absent did not start.*ENOENT/);
});
