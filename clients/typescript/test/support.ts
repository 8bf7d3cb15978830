// The tests run against a new server at LEASESVC_URL, and tamper with `fetch` and the wall clock.

import assert from "node:assert/strict";
import process from "node:process";
import { test } from "node:test";
import { Client } from "leasesvc";

export const url = process.env.LEASESVC_URL!;

type Fields = Record<string, unknown>;

export interface Scene {
  client: Client;
  /** A lease for this test alone. */
  name: string;
  /** Each request so far, by the last word of its path. */
  sent: { route: string; fields: Fields; target: string }[];
  /** Replaces the answers to one route. `pass` asks the real server. */
  intercept: (route: string, answer: (pass: () => Promise<Response>, init: RequestInit) => Promise<Response>) => void;
  /** Moves the wall clock and no timer, as a suspended machine does. */
  jump: (ms: number) => void;
}

export function scene(name: string, play: (scene: Scene) => Promise<void>): void {
  test(name, async () => {
    const [realFetch, realNow] = [globalThis.fetch, Date.now];
    const answers = new Map<string, Parameters<Scene["intercept"]>[1]>();
    const sent: Scene["sent"] = [];
    let skew = 0;
    Date.now = () => realNow() + skew;
    globalThis.fetch = (target, init = {}) => {
      const route = new URL(String(target)).pathname.split("/").pop()!;
      if (route !== "healthz")
        sent.push({ route, fields: JSON.parse(String(init.body ?? "{}")), target: String(target) });
      const pass = () => realFetch(target, init);
      return answers.get(route)?.(pass, init) ?? pass();
    };
    try {
      const client = new Client({ urls: [url] });
      await play({ client, name, sent, intercept: answers.set.bind(answers), jump: (ms) => (skew += ms) });
    } finally {
      [globalThis.fetch, Date.now] = [realFetch, realNow];
    }
  });
}

export async function problem(status: number, code: string, more: Fields = {}): Promise<Response> {
  const headers = { "Content-Type": "application/problem+json" };
  return new Response(JSON.stringify({ status, code, detail: "No.", ...more }), { status, headers });
}

/** Delivers each renewal again, as a proxy that had held it up would. It returns each checkpoint and value. */
export async function afterReplay({ client, name, sent }: Scene): Promise<string[]> {
  const seen = new Set<string>();
  for (const { target, fields } of sent.filter(({ route }) => route === "renew")) {
    await (await fetch(target, { method: "POST", body: JSON.stringify(fields) })).text();
    const { checkpoint, value } = await client.get(name);
    seen.add(`${checkpoint} ${value}`);
  }
  return [...seen];
}

export const aborted = (signal: AbortSignal) =>
  new Promise((resolve) => (signal.aborted ? resolve(undefined) : signal.addEventListener("abort", resolve)));

export const never = (): never => assert.fail("it ran");
