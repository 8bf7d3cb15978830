// Keeping a term while its work runs, and releasing it with the outcome.

import { Acquisition, withdraw } from "./acquire.js";
import type { CallOptions } from "./call.js";
import { fromWork, LeaseError, LostError, orWarn, report, UnreleasedError } from "./errors.js";
import * as fence from "./fence.js";
import { typeOf } from "./platform.js";
import { failingStatus, isResponse, MAX_RESULT } from "./stored.js";
import * as time from "./time.js";
import type { Answer, Transport } from "./transport.js";
import type {
  Connection,
  Grant,
  Lease,
  LeaseOptions,
  ReleaseOptions,
  RenewOptions,
  Result,
  Stored,
  Term,
  Work,
} from "./types.js";
import * as wire from "./wire.js";

export class Holding {
  /** Why the term was lost, if it was. */
  loss: LostError | undefined;
  readonly #grant: Grant;
  /** The grant without its secret, so that logging a term cannot show it. */
  readonly lease: Lease & { secret?: string };
  /** The TTL whose pace the renewals keep. */
  readonly #paced: number;
  readonly #work = new AbortController();
  readonly #background = new AbortController();
  /** When the last successful request left. */
  #sent: time.Instant;
  #lastFault: unknown;
  /** The server has said that the term is over, so a rival may be at work. */
  #over = false;
  #result: Result = {};
  /** The latest text that `save` was given. The release carries it, since a revoked term can write in no other way. */
  #offered: string | undefined;
  /** Set once the work needs only to return in order to succeed. */
  #completed: { result: string | undefined } | undefined;
  /** A fenced transaction has committed. */
  #committed = false;

  /** `brisk` renews a long TTL as often as the default one. */
  static async begin(transport: Transport, name: string, options: LeaseOptions, brisk = false): Promise<Holding> {
    const asked = await wire.guarded({ ...options, holder: options.holder ?? transport.holder });
    return new Holding(transport, await new Acquisition(transport, name, asked).begin(), options, brisk);
  }

  private constructor(
    private readonly transport: Transport,
    granted: Answer<Grant>,
    private readonly options: LeaseOptions,
    brisk: boolean,
  ) {
    this.#grant = granted.reply;
    this.#sent = granted.sent;
    this.#paced = Math.min(granted.reply.ttlMs, brisk ? time.DEFAULT_TTL : Infinity);
    this.lease = { ...granted.reply };
    delete this.lease.secret;
  }

  /** Ends a term under which nothing has run. */
  handBack(): Promise<void> {
    return withdraw(this.transport, this.#grant.name, this.#grant.secret);
  }

  /** From now on the work succeeds if it returns, whatever becomes of the lease or the signal. */
  complete(result?: string): void {
    this.#completed = { result };
  }

  /** Runs the work and releases the term. For a leader, being aborted is no failure. */
  async run<T>(work: Work<T>, { leader = false, signal = this.options.signal } = {}): Promise<T> {
    const { name, once, tick, triggered } = this.#grant;
    const stop = () => this.#work.abort(signal?.reason);
    signal?.addEventListener("abort", stop);
    if (signal?.aborted) stop();
    const background = Promise.all([this.#keepRenewing(), this.#watchClocks()]);
    const [outcome] = await Promise.allSettled([(async () => work(this.#term()))()]);
    signal?.removeEventListener("abort", stop);
    this.#checkAge();
    const stopped = this.#work.signal.aborted;
    const why: unknown = this.#work.signal.reason;
    const returned = outcome.status === "fulfilled";
    const value = returned ? outcome.value : undefined;
    // Aborting would cut off a body that was fetched with the signal, and is yet to be read.
    if (!isResponse(value) && typeOf(value) !== "ReadableStream") this.#work.abort();
    this.#background.abort(new LostError({ name, detail: "The work has returned." }));
    await background;

    const failed = !returned && !(stopped && isAbort(outcome.reason, why));
    const status = once || tick || triggered ? failingStatus(value) : undefined;
    const completed = returned && !status ? this.#completed : undefined;
    const { succeeded, exitCode = 0, note, checkpoint = this.#offered } = this.#result;
    const result: ReleaseOptions = { note, checkpoint, exitCode: exitCode === (exitCode & 255) ? exitCode : 255 };
    if (!succeeded && !completed && (failed || status || this.loss || (stopped && !leader))) {
      // The error's text is left out, since others can read the history.
      const fault = failed ? "threw an error" : status ? `returned the status ${status}` : "was aborted";
      result.note ??= this.loss ? "the lease was lost" : `the work ${fault}`;
      result.exitCode ||= 1;
    }
    if (result.exitCode === 0) result.result = completed?.result;
    const [release] = await Promise.allSettled([this.#release(result, failed)]);
    const mishap: unknown = this.loss ?? (release.status === "rejected" ? release.reason : undefined);

    if (completed || status) {
      if (mishap) report(orWarn(this.options.onError), mishap);
      return value as T;
    }
    // The work's own error comes first, then a loss, then a failed release.
    if (failed) throw fromWork(name, outcome.reason);
    if (this.loss && returned && this.#committed && !leader) {
      // A caller that saw a LostError would repeat what has been committed.
      const detail = "The work has returned and its transactions have committed, but the lease was lost meanwhile.";
      throw new UnreleasedError({ name, reason: "committed", detail }, this.loss);
    }
    if (this.loss) throw this.loss;
    if ((stopped && !succeeded) || !returned) throw why;
    if (release.status === "rejected") throw release.reason;
    return outcome.value;
  }

  #term(): Term {
    const { lease } = this;
    let checkpoint = lease.checkpoint;
    let changing = Promise.resolve();
    let sequence = 0;
    const check = () => {
      this.#checkAge();
      this.#work.signal.throwIfAborted();
      this.#background.signal.throwIfAborted();
    };
    // Changes go one at a time, so that they are stored in order. The sequence keeps a delayed try from undoing one.
    const change = (fields: RenewOptions) => {
      const send = () => {
        this.#checkAge();
        if (this.loss) throw this.loss;
        return this.#renew({ ...fields, sequence: ++sequence }, {});
      };
      return (changing = changing.then(send, send));
    };
    return {
      epoch: lease.epoch,
      slot: lease.slot,
      signal: this.#work.signal,
      lease,
      get checkpoint() {
        return checkpoint;
      },
      check,
      remainingMs: () =>
        this.#over || this.#background.signal.aborted ? 0 : Math.max(this.#until(time.DEADLINE_AT), 0),
      save: async (text) => {
        wire.checkText("checkpoint", text); // a bad one must not take the place of a good one
        this.#offered = text;
        await change({ checkpoint: text });
        checkpoint = text;
      },
      publish: (value) => change({ value }),
      setResult: (result) => void Object.assign(this.#result, result),
      transaction: async (db, work) => {
        const value = await fence.transaction(db, lease, (connection) => work(connection as Connection<typeof db>));
        this.#committed = true;
        return value;
      },
      finish: async (db, work) => {
        const { value, text } = await fence.finish(db, lease, (connection) =>
          work(connection as Connection<typeof db>),
        );
        this.complete(wire.byteLength(text) > MAX_RESULT ? undefined : text);
        return value as Stored<Awaited<ReturnType<typeof work>>>;
      },
    };
  }

  /** The time until the term reaches this share of its TTL without a renewal. */
  #until(share: number): number {
    return this.#grant.ttlMs * share - this.#sent.age();
  }

  #checkAge(): void {
    if (this.loss || this.#background.signal.aborted || this.#until(time.STOP_WORK_AT) > 0) return;
    const { name, ttlMs } = this.#grant;
    const detail = `It was not renewed for ${Math.round(this.#sent.age())}ms of its TTL of ${ttlMs}ms.`;
    this.#lose(new LostError({ name, detail }, this.#lastFault));
  }

  #lose(error: LostError): void {
    this.loss ??= error;
    this.#work.abort(this.loss);
  }

  /** This is apart from the renewals, so that no request can delay it. */
  async #watchClocks(): Promise<void> {
    const { signal } = this.#background;
    while (!signal.aborted && !this.loss) {
      await time.sleep(Math.min(this.#until(time.STOP_WORK_AT), time.CLOCK_CHECK), signal);
      this.#checkAge();
    }
  }

  /** Goes on after the work is told to stop, so that it can clean up under the lease. */
  async #keepRenewing(): Promise<void> {
    const { signal } = this.#background;
    const onError = (error: unknown) => {
      this.#lastFault = error;
      report(this.options.onError, error);
    };
    while (!signal.aborted && !this.#over) {
      const due = this.#paced * time.RENEW_AT - this.#sent.age();
      if (due > 0) {
        await time.sleep(Math.min(due, time.CLOCK_CHECK), signal);
        continue;
      }
      try {
        // A second try that is still open when the first is answered serves as the next renewal.
        await this.#renew({}, { retryFor: Infinity, onEarlyAnswer: (answer) => this.#extend(answer), onError });
      } catch (error) {
        if (!signal.aborted && !(error instanceof LostError)) onError(error);
        // A revoked term goes on asking, to learn if it is ended by force.
        await time.sleep(this.#paced * (this.loss ? time.RENEW_AT : time.RETRY_WITHIN), signal);
      }
    }
  }

  async #renew(fields: RenewOptions & { sequence?: number }, options: CallOptions<Grant>): Promise<void> {
    const { name, secret, epoch, ttlMs: ttl } = this.#grant;
    const request = wire.renewal(name, secret, { ...fields, epoch });
    const call = { ...options, ttl, pace: time.renewalPace(this.#paced), signal: this.#background.signal };
    try {
      this.#extend(await this.transport.call(() => request, call));
    } catch (error) {
      if (error instanceof LostError && error.status) {
        // A revoked term lasts until it is released or expires.
        this.#over ||= !(error.lease?.state === "revoked" && error.lease.epoch === epoch);
        this.#lose(error);
      }
      throw error;
    }
  }

  #extend({ sent }: Answer<Grant>): void {
    this.#checkAge(); // an answer that comes too late does not undo a loss
    if (sent.steady > this.#sent.steady) this.#sent = sent;
    this.#lastFault = undefined;
  }

  async #release(result: ReleaseOptions, failed: boolean): Promise<void> {
    if (this.#over && result.result === undefined) return; // a result is taken even after an expiry
    const { name, secret, epoch, ttlMs: ttl } = this.#grant;
    const retryFor = Math.min(time.RELEASE_RETRY, Math.max(this.#until(1), time.SECOND_TRY));
    try {
      const { reply } = await this.transport.call(() => wire.release(name, secret, result), { ttl, retryFor });
      // A fence can tell the work of a revoke before a renewal does.
      const outcome = reply.previous?.epoch === epoch && reply.previous.outcome;
      if (failed && (outcome === "revoked" || outcome === "preempted")) {
        const detail = `The term was ${outcome}.`;
        this.#lose(new LostError({ name, reason: outcome, detail, lease: reply }));
      }
    } catch (error) {
      if (error instanceof LostError) return this.#lose(error);
      const field = error instanceof LeaseError && error.field;
      if ((field === "note" || field === "checkpoint") && result[field] !== undefined) {
        // Bad text must not cost the work its success.
        await this.#release({ ...result, [field]: undefined }, failed);
        if (field === "checkpoint") throw error;
        return report(this.options.onError, error);
      }
      const detail = "The work ran, but the lease was not released.";
      throw new UnreleasedError({ name, detail }, error);
    }
  }
}

/** Reports whether the work threw only because its signal aborted for this reason. */
function isAbort(thrown: unknown, reason: unknown): boolean {
  const { name, cause } = (thrown ?? {}) as Partial<Error>;
  return thrown === reason || name === "AbortError" || cause === reason;
}
