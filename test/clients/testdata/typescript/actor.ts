// The actor for the TypeScript client. See ../../doc.go.

import { appendFileSync, readFileSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";
import * as leasesvc from "leasesvc";

const order = JSON.parse(process.argv[2]!);
const commands: string[] = [];
const ownError = new Error("the work's own error");

async function work(term: leasesvc.Term): Promise<void> {
  console.log(`started ${term.epoch} ${term.slot ?? "-"} ${term.checkpoint ?? "-"}`);
  for (;;) {
    const now = Date.now(); // before the check, so that a freeze between the two is no overlap
    if (order.check) term.check();
    term.signal.throwIfAborted();
    appendFileSync(order.witness, `${order.options.holder} ${term.epoch} ${process.pid} ${now}000000\n`);
    const [verb, text = ""] = commands.shift()?.split(" ") ?? [];
    if (verb === "return") return term.setResult(text ? { checkpoint: text } : {});
    if (verb === "fail") throw ownError;
    if (verb === "save") await term.save(text);
    if (verb === "publish") await term.publish(text);
    if (verb === "block") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(text) * 1000);
    if (verb) console.log(verb);
    else await new Promise((resolve) => setTimeout(resolve, 50));
  }
}

async function call(signal: AbortSignal): Promise<void> {
  const apiKey = order.keyFile && (() => readFileSync(order.keyFile, "utf8"));
  const client = new leasesvc.Client({ urls: order.urls, retryFor: order.retryFor, apiKey });
  const observe = async () => {
    for await (const _ of client.observe(order.name, { signal }));
  };
  for (let i = 0; i < order.observers; i++) void observe();
  if (order.call === "campaign") return client.campaign(order.name, { ...order.options, signal }, work);
  if (order.call !== "observe") return client.withLease(order.name, { ...order.options, signal }, work);
  for await (const lease of client.observe(order.name, { signal })) {
    console.log(`observed ${lease.state} ${lease.epoch} ${lease.value ?? "-"}`);
  }
  signal.throwIfAborted();
}

function outcome(error: unknown): string {
  if (error === ownError) return "failed";
  if (error === cancel.signal.reason) return "cancelled";
  if (error instanceof leasesvc.HeldError) return "held";
  if (error instanceof leasesvc.TickTakenError) return "tick_taken";
  if (error instanceof leasesvc.DoneError) return `done ${error.checkpoint}`;
  if (error instanceof leasesvc.LostError) return "lost";
  if (error instanceof leasesvc.UnavailableError) return "unavailable";
  if (error instanceof leasesvc.UnreleasedError) return "unreleased";
  throw error;
}

const cancel = new AbortController();
process.on("SIGTERM", () => cancel.abort());
createInterface({ input: process.stdin }).on("line", (line) => commands.push(line));
console.log("ready");
console.log(`ended ${await call(cancel.signal).then(() => "ok", outcome)}`);
