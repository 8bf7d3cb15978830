// The actor for the TypeScript client. See ../../doc.go.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";
import * as leasesvc from "leasesvc";
import type { Pool, PoolClient } from "pg";

const order = JSON.parse(process.argv[2]!);
const commands: string[] = [];
const ownError = new Error("the work's own error");

const cancel = new AbortController();
const input = createInterface({ input: process.stdin });
const apiKey = order.keyFile && (() => readFileSync(order.keyFile, "utf8"));
const client = new leasesvc.Client({ urls: order.urls, retryFor: order.retryFor, apiKey });
const options = { ...order.options, signal: cancel.signal };
const pause = () => new Promise((resolve) => setTimeout(resolve, 50));

// Most scenes have no use for the driver, which takes time to load.
let pool: Pool | undefined;
const database = async () => (pool ??= new (await import("pg")).Pool({ connectionString: order.database }));

async function insert(tx: PoolClient, term: leasesvc.Term, text: string): Promise<string> {
  await tx.query("INSERT INTO effects VALUES ($1, $2)", [term.lease.name, text]);
  return text;
}

async function steps(term: leasesvc.Term): Promise<unknown> {
  console.log(`started ${term.epoch} ${term.slot ?? "-"} ${term.checkpoint ?? "-"}`);
  for (let deaf = false; ;) {
    if (!deaf) {
      const now = Date.now(); // before the check, so that a freeze between the two is no overlap
      if (order.check) term.check();
      term.signal.throwIfAborted();
      appendFileSync(order.witness, `${order.options.holder} ${term.epoch} ${process.pid} ${now}000000\n`);
    }
    let [verb, ...words] = commands.shift()?.split(" ") ?? [];
    const text = words.join(" ");
    if (verb === "return") return text;
    if (verb === "fail") throw ownError;
    if (verb === "respond") return new Response("down", { status: Number(text) });
    if (verb === "unstorable") return new Map();
    if (verb === "nest") await client.withLease(text, { once: true }, work);
    if (verb === "save") await term.save(text);
    if (verb === "publish") await term.publish(text);
    if (verb === "block") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(text) * 1000);
    if (verb === "deafen") deaf = true;
    if (verb === "transaction") await term.transaction(await database(), (tx) => insert(tx, term, text));
    if (verb === "finish") {
      const value = text === "503" ? new Response("down", { status: 503 }) : text;
      verb += ` ${await term.finish(await database(), (tx) => insert(tx, term, text).then(() => value))}`;
    }
    if (verb === "open") {
      verb = await term.transaction(await database(), async (tx) => {
        await insert(tx, term, text);
        console.log("open");
        while (commands.shift() === undefined) await pause();
        return "committed";
      });
    }
    if (verb) console.log(verb);
    else await pause();
  }
}

async function work(term: leasesvc.Term): Promise<void> {
  const checkpoint = await steps(term);
  if (checkpoint) term.setResult({ checkpoint: String(checkpoint) });
}

function deliver(id: string, point: string): Promise<string> {
  const dieIf = (here: string) => point === here && process.kill(process.pid, "SIGKILL");
  return client.once(order.name, id, options, async (term) => {
    const value = await term.finish(await database(), async (tx) => {
      const text = await insert(tx, term, randomUUID());
      dieIf("inside");
      return text;
    });
    dieIf("committed");
    return value;
  });
}

const describe = (value: unknown) => (value instanceof Response ? `status ${value.status}` : `value ${value}`);

/** Returns the outcome, unless that is ok. */
async function call(): Promise<string | void> {
  const { name } = order;
  const { signal } = cancel;
  const observe = async () => {
    for await (const _ of client.observe(name, { signal }));
  };
  for (let i = 0; i < order.observers; i++) void observe();
  switch (order.call) {
    case "campaign":
      return client.campaign(name, options, work);
    case "every":
      return client.every(name, options, work);
    case "share": {
      const { slots, ...others } = options;
      return client.share(name, slots, others, ({ signal }) => signal.aborted || once(signal, "abort"));
    }
    case "once": {
      const slash = name.lastIndexOf("/");
      return describe(await client.once(name.slice(0, slash), name.slice(slash + 1), options, steps));
    }
    case "deliver":
      for await (const line of input) {
        const [id, point] = line.split(" ");
        console.log(await deliver(id, point).then(describe, outcome));
      }
      return;
    case "observe":
      for await (const lease of client.observe(name, { signal })) {
        console.log(`observed ${lease.state} ${lease.epoch} ${lease.value ?? "-"}`);
      }
      return signal.throwIfAborted();
  }
  return client.withLease(name, options, work);
}

function outcome(error: unknown): string {
  if (error === ownError) return "failed";
  if (error === cancel.signal.reason) return "cancelled";
  if (error instanceof leasesvc.HeldError) return "held";
  if (error instanceof leasesvc.TickTakenError) return "tick_taken";
  if (error instanceof leasesvc.DoneError) return `done ${error.checkpoint ?? ""}`.trim();
  if (error instanceof leasesvc.LostError) return "lost";
  if (error instanceof leasesvc.UnavailableError) return "unavailable";
  if (error instanceof leasesvc.UnreleasedError) return "unreleased";
  if (error instanceof leasesvc.LeaseError) return error.code === "work_failed" ? "failed" : error.code;
  throw error;
}

process.on("SIGTERM", () => cancel.abort());
if (order.call !== "deliver") input.on("line", (line) => commands.push(line));
console.log("ready");
console.log(`ended ${(await call().catch(outcome)) ?? "ok"}`);
await pool?.end();
