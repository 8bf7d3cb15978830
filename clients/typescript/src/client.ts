import { Acquisition } from "./acquire.js";
import { campaign } from "./campaign.js";
import { errorFor, invalid, LeaseError, LostError } from "./errors.js";
import { every } from "./every.js";
import { Holding } from "./holding.js";
import { once, onceName } from "./once.js";
import { randomID } from "./platform.js";
import { Member } from "./share.js";
import * as time from "./time.js";
import { Transport } from "./transport.js";
import type * as api from "./types.js";
import type { Abortable, Duration, Grant, Lease } from "./types.js";
import * as wire from "./wire.js";

/** Talks to leasesvc. It runs nothing between calls, so it can be kept across a function's invocations. */
export class Client {
  readonly #transport: Transport;

  /** Without `urls`, its first call reads LEASESVC_URL, and LEASESVC_API_KEY_FILE or LEASESVC_API_KEY. */
  constructor(options: api.ClientOptions = {}) {
    this.#transport = new Transport(options);
  }

  /**
   * Acquires the lease, renews it while the work runs, and releases it with the outcome. It returns what the work
   * returns and throws what the work throws. `HeldError`, `TickTakenError` and `DoneError` are refusals.
   */
  async withLease<T>(name: string, options: api.LeaseOptions, work: api.Work<T>): Promise<T> {
    checkCall(options, work);
    return (await Holding.begin(this.#transport, name, options)).run(work);
  }

  /**
   * Runs the work under the lease SCOPE/ID until it succeeds, and gives its value to every caller. Work that returns
   * has succeeded, unless its value is a `Response` or a `{ statusCode }` from 500 to 599. A caller that finds it
   * running gets `HeldError`, or with `wait`, its value.
   */
  once<T>(scope: string, id: api.ID, work: api.Work<T>): Promise<api.Stored<T>>;
  once<T>(scope: string, id: api.ID, options: api.OnceOptions, work: api.Work<T>): Promise<api.Stored<T>>;
  async once(scope: string, id: api.ID, first?: api.OnceOptions | api.Work<unknown>, second?: api.Work<unknown>) {
    const name = onceName(scope, id);
    const [options = {}, work] = typeof first === "function" && !second ? [{}, first] : [first, second];
    checkCall(options, work);
    return once(this.#transport, name, options, work!);
  }

  /**
   * `withLease` for a leader and its standbys. It waits for ever, through outages, and queues again after a loss.
   * It ends when the work does without a loss, when the signal aborts, or on a refusal that waiting cannot mend.
   */
  async campaign<T>(name: string, options: api.CampaignOptions, work: api.Work<T>): Promise<T> {
    checkCall(options, work);
    wire.refuseOptions("campaign", options, ["tick", "schedule"]);
    return campaign(this.#transport, name, options, work);
  }

  /**
   * Runs the work at each tick, on one of the replicas that call this. Faults and the work's errors go to `onError`.
   * It throws the signal's reason once running work has ended, or a refusal that waiting cannot mend.
   */
  async every(name: string, options: api.EveryOptions, work: api.Work<unknown>): Promise<never> {
    checkCall(options, work);
    return every(this.#transport, name, options, work);
  }

  /**
   * Divides 1 to 256 slots evenly among all who call this, and runs the work for each that this member gets. The work
   * should go on until its signal aborts. The call ends as `every` does.
   */
  async share(name: string, slots: number, options: api.ShareOptions, work: api.Work<unknown>): Promise<never> {
    checkCall(options, work);
    return new Member(this.#transport, name, slots, options, work).run();
  }

  /**
   * Yields the lease once it exists, and again whenever its epoch, state or value has changed.
   * It outlasts outages, which go to `onError`, and ends when the signal aborts.
   */
  async *observe(name: string, options: Pick<api.LeaseOptions, "signal" | "onError"> = {}): AsyncGenerator<Lease> {
    let last: Lease | undefined;
    for (let idle = 1, answered = false; !options.signal?.aborted; idle++, answered = true) {
      const asked = new time.Instant();
      let lease = last;
      try {
        const build = (tries: number) => {
          const wait = time.longestWait(answered, tries);
          const fields = { wait: `${wait}ms`, cursor: last?.cursor || undefined };
          return { ...wire.get(wire.about(name), fields, wire.isLease(name)), wait };
        };
        lease = (await this.#transport.call(build, { ...options, retryFor: Infinity })).reply;
      } catch (error) {
        if (options.signal?.aborted) return;
        if (!(error instanceof LeaseError && error.code === "not_found")) throw error;
        // The lease is unknown or was forgotten. That is news only if it was held.
        if (last) lease = { name, state: "free", epoch: last.epoch, cursor: "" };
        if (last?.state === "free") last = lease;
      }
      if (lease && lease.cursor !== last?.cursor) {
        [last, idle] = [lease, 0];
        yield lease;
      } else if (asked.age() < time.FIRST_WAIT) await time.sleep(time.backoff(idle), options.signal);
    }
  }

  /** Begins a term, and leaves renewing and releasing to the caller. Most programs want `withLease`. */
  async acquire(name: string, { secret, ...options }: api.LeaseOptions & { secret?: string } = {}): Promise<Grant> {
    const acquisition = new Acquisition(this.#transport, name, await wire.guarded(options));
    const acquire = (secret: string) => acquisition.acquire(secret);
    return (await (secret === undefined ? acquisition.withNewSecret(acquire) : acquire(secret))).reply;
  }

  /** Extends a term. It throws `LostError` if the term is revoked or over. */
  async renew(name: string, secret: string, options: api.RenewOptions & Abortable = {}): Promise<Grant> {
    // A sequence keeps a delayed try from undoing a later change. The server refuses one that is too low and names
    // the term's, so a term may pass between processes.
    let sequence = (options.ttl ?? options.value ?? options.checkpoint) === undefined ? undefined : Date.now();
    for (;;) {
      try {
        return await this.#call(wire.renewal(name, secret, { ...options, sequence }), options);
      } catch (error) {
        const reached = error instanceof LeaseError && error.reason === "superseded" && error.lease?.sequence;
        if (!sequence || !reached || reached < sequence || options.signal?.aborted) throw error;
        sequence = reached + 1;
      }
    }
  }

  /** Ends a term, or leaves the queue. Repeating it is harmless. */
  async release(name: string, secret: string, options: api.ReleaseOptions & Abortable = {}): Promise<Lease> {
    return this.#call(wire.release(name, secret, options), options);
  }

  /** Makes up to 1,000 requests in one. Each gets a grant, a lease or an error, in order. */
  async batch(entries: readonly api.BatchEntry[], options: Abortable = {}): Promise<(Grant | Lease | LeaseError)[]> {
    const requests = await Promise.all(
      entries.map(async (entry) => {
        const secret = entry.secret ?? (entry.op === "acquire" ? await randomID() : undefined);
        return wire.encode({ ...(entry.op === "acquire" ? await wire.guarded(entry) : entry), secret });
      }),
    );
    type Reply = { results?: (Lease | api.Problem)[] };
    const accept = (reply: Reply) => reply.results?.length === entries.length;
    const { results = [] } = await this.#call(wire.post({ path: "/batch" }, { requests }, accept), options);
    return results.map((result, i) => ("code" in result ? errorFor({ ...result, name: entries[i]!.name }) : result));
  }

  async get(name: string, options: Abortable = {}): Promise<Lease> {
    return this.#call(wire.get(wire.about(name), {}, wire.isLease(name)), options);
  }

  /** Throws `LostError` unless that term, or that holder, has the lease unrevoked. */
  async check(name: string, options: ({ epoch: number } | { holder: string }) & Abortable): Promise<Lease> {
    return this.#call(wire.get(wire.about(name, "/check"), options, wire.isLease(name)), options);
  }

  /** Returns one page of leases, by name. */
  async list(options: api.ListOptions & Abortable = {}): Promise<api.Page> {
    return this.#call(
      wire.get<api.Page>({ path: "/leases" }, options, (page) => Array.isArray(page.leases)),
      options,
    );
  }

  /** Returns ended terms, newest first. */
  async history(name: string, options: { limit?: number } & Abortable = {}): Promise<api.EndedTerm[]> {
    const accept = (reply: { terms: api.EndedTerm[] }) => Array.isArray(reply.terms);
    return (await this.#call(wire.get(wire.about(name, "/history"), options, accept), options)).terms;
  }

  /** Makes a term's holder stop. `to` hands the lease to the candidate with that holder. */
  async revoke(
    name: string,
    options: { epoch: number; reason?: string; force?: boolean; to?: string } & Abortable,
  ): Promise<Lease> {
    return this.#change(name, "/revoke", options).catch((error: unknown) => {
      options.signal?.throwIfAborted();
      // An earlier try may have done it, and lost its reply.
      if (error instanceof LostError && error.reason === "revoked" && error.lease && !options.to) return error.lease;
      throw error;
    });
  }

  /** Hides a free lease, and drops its history and schedule. */
  async forget(name: string, options: Abortable = {}): Promise<void> {
    return this.#call({ ...wire.about(name), method: "DELETE" }, options);
  }

  /** Declares a job, or a lease that must always be held. */
  async expect(name: string, options: api.ExpectOptions & Abortable): Promise<Lease> {
    return this.#change(name, "/expect", options);
  }

  /** Keeps terms from beginning. A running one goes on. */
  async pause(name: string, options: { for?: Duration; reason?: string } & Abortable = {}): Promise<Lease> {
    return this.#change(name, "/pause", options);
  }

  async resume(name: string, options: Abortable = {}): Promise<Lease> {
    return this.#change(name, "/resume", options);
  }

  /** Gives the latest tick one more attempt. The epoch is the lease's latest. */
  async retry(name: string, options: { epoch: number } & Abortable): Promise<Lease> {
    return this.#change(name, "/retry", options);
  }

  /** Has one replica or host run the job now. With the lease's latest epoch, a repeat never adds a run. */
  async trigger(name: string, options: { epoch?: number } & Abortable = {}): Promise<Lease> {
    return this.#change(name, "/trigger", options);
  }

  /** Keeps the last 16 KiB of what a term's job printed. */
  async saveOutput(name: string, secret: string, text: string, options: Abortable = {}): Promise<void> {
    const output = text.slice(-16 * 1024);
    return this.#call(wire.post(wire.about(name, "/output"), { secret, output, truncated: output !== text }), options);
  }

  async output(name: string, options: { epoch?: number } & Abortable = {}): Promise<api.Output> {
    const accept = (reply: api.Output) => typeof reply.output === "string";
    return this.#call(wire.get(wire.about(name, "/output"), options, accept), options);
  }

  /** Has a server send due alerts and prune, on a platform that gives it no time between requests. */
  async sweep(options: Abortable = {}): Promise<void> {
    return this.#call(wire.post({ path: "/sweep" }, {}), options);
  }

  #change(name: string, route: string, options: Abortable): Promise<Lease> {
    return this.#call(wire.post(wire.about(name, route), options, wire.isLease(name)), options);
  }

  async #call<T>(request: wire.Request<T>, { signal }: Abortable): Promise<T> {
    return (await this.#transport.call(() => request, { signal })).reply;
  }
}

function checkCall(options: unknown, work: unknown): asserts options is Abortable {
  if (typeof work !== "function") throw invalid("work", "must be a function, and come last, after the options");
  if (typeof options !== "object" || !options) throw invalid("options", "must be an object");
  wire.checkSignal(options);
}
