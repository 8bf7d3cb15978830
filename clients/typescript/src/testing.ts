// Help for the tests of programs that use the client.

import { LostError } from "./errors.js";
import { recordable } from "./fence.js";
import { builtin } from "./platform.js";
import type { Connection, Lease, Result, Stored, Term } from "./types.js";

export interface FakeTerm extends Term {
  /** Aborts the signal with a `LostError`. Checks, saves and transactions then throw it. */
  readonly lose: () => void;
  /** What was last published. */
  readonly value: string | undefined;
  /** What `setResult` was given. */
  readonly result: Result;
}

/** Makes a term that needs no server. Its transactions send no SQL: they call the work with `db` itself. */
export function fakeTerm(fields: Partial<Lease> = {}): FakeTerm {
  const lease: Lease = { name: "test", state: "held", epoch: 1, cursor: "", ttlMs: 30_000, ...fields };
  const loss = new AbortController();
  const check = () => loss.signal.throwIfAborted();
  const checked = <T>(step: () => T | Promise<T>) => Promise.resolve().then(check).then(step);
  let finished: { value: unknown } | undefined;
  const term: { -readonly [Member in keyof FakeTerm]: FakeTerm[Member] } = {
    lease,
    epoch: lease.epoch,
    slot: lease.slot,
    checkpoint: lease.checkpoint,
    value: lease.value,
    result: {},
    signal: loss.signal,
    check,
    lose: () => loss.abort(new LostError({ name: lease.name, reason: "expired" })),
    remainingMs: () => (loss.signal.aborted ? 0 : lease.ttlMs!),
    save: (checkpoint) => checked(() => void (term.checkpoint = checkpoint)),
    publish: (value) => checked(() => void (term.value = value)),
    setResult: (result) => void Object.assign(term.result, result),
    transaction: (db, work) => checked(() => work(db as Connection<typeof db>)),
    finish: (db, work) =>
      checked(async () => {
        finished ??= await recordable(lease, await term.transaction(db, work));
        return finished.value as Stored<Awaited<ReturnType<typeof work>>>;
      }),
  };
  return term;
}

export interface TestServer {
  url: string;
  /** Ends the server, and deletes its file. */
  stop: () => Promise<void>;
}

/** Starts `leasesvc serve` on loopback, with a temporary file and no keys. By default the binary is found on PATH. */
export async function startServer({ binary = "leasesvc" }: { binary?: string } = {}): Promise<TestServer> {
  const files = await builtin("node:fs/promises");
  const { spawn } = await builtin("node:child_process");
  const { process } = globalThis;
  const folder = await files.mkdtemp(`${(await builtin("node:os")).tmpdir()}/leasesvc-`);
  // A developer's own settings must not reach it.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("LEASESVC_")));
  const args = ["serve", "--listen", "127.0.0.1:0", "--database", `sqlite:${folder}/leases.db`];
  const child = spawn(binary, args, { env, stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  child.on("error", (error) => (log += error.message));
  const closed = new Promise<void>((resolve) => child.on("close", () => resolve()));
  const kill = () => void child.kill("SIGKILL");
  process.once("exit", kill);
  const stop = async () => {
    process.off("exit", kill);
    kill();
    await closed;
    await files.rm(folder, { recursive: true, force: true });
  };
  const listening = new Promise<string>((resolve) => {
    child.stderr.on("data", (chunk) => {
      log = log.slice(-4096) + String(chunk);
      const url = /msg=listening url=(\S+)\s/.exec(log)?.[1];
      if (url) resolve(url);
    });
  });
  const url = await Promise.race([listening, closed]);
  if (url) return { url, stop };
  await stop();
  throw new Error(`${binary} did not start: ${log}`);
}
