// One caller's effort to get a lease, across any number of requests.

import type { CallOptions } from "./call.js";
import {
  HeldError,
  invalid,
  LeaseError,
  LostError,
  report,
  TickTakenError,
  unavailable,
  UnavailableError,
} from "./errors.js";
import { randomID } from "./platform.js";
import * as time from "./time.js";
import type { Answer, Transport } from "./transport.js";
import type { Grant, LeaseOptions } from "./types.js";
import * as wire from "./wire.js";

/** How often a late grant is renewed. On a slow database, each earlier second try can make one of these late too. */
const START_RENEWALS = 6;
/** How often at least a term that ended before its work is sought again. */
const START_TRIES = 3;

/** Hands back whatever a secret has won. If this fails, the term expires or the place in the queue lapses. */
export async function withdraw(transport: Transport, name: string, secret: string): Promise<void> {
  const withdrawal = wire.release(name, secret, { unstarted: true });
  const limit = time.scope(undefined, time.HAND_BACK_LIMIT);
  await transport.call(() => withdrawal, { retryFor: 0, signal: limit.signal }).catch(() => {});
  limit.abort();
}

export class Acquisition {
  readonly #began = new time.Instant();
  readonly #fields: LeaseOptions;
  readonly #call: CallOptions<Grant> & { ttl: number; retryFor: number };
  readonly #wait: number;
  /** The time to allow for confirming a grant, or 0 to leave the field out. */
  #confirmWithin: number;
  /** A request that waits no longer than this leaves that field out. */
  readonly #unconfirmedUpTo: number;
  /** The secret may have a term or a place in the queue. */
  #mayHaveWon = false;

  constructor(
    private readonly transport: Transport,
    private readonly name: string,
    options: LeaseOptions,
  ) {
    const { wait = "0s", retryFor, confirmWithin, signal, onError, ...fields } = options;
    // Bad input is refused here, before anything is sent.
    wire.checkSignal(options);
    wire.post(wire.about(name), fields);
    // Most one-use names are free, and a caller seldom goes during so short a wait.
    this.#unconfirmedUpTo = fields.once && confirmWithin === undefined ? time.FIRST_WAIT : -1;
    this.#fields = fields;
    this.#wait = wait === "forever" ? Infinity : time.milliseconds("wait", wait);
    this.#confirmWithin = confirmWithin === undefined ? 0 : time.milliseconds("confirmWithin", confirmWithin);
    this.#call = {
      ttl: time.milliseconds("ttl", fields.ttl ?? "30s"),
      retryFor: retryFor === undefined ? transport.retryFor : time.milliseconds("retryFor", retryFor),
      waiting: () => this.#waitLeft() > 0,
      signal,
      onError,
    };
    if (confirmWithin !== undefined && (this.#confirmWithin < 1000 || this.#confirmWithin > this.#call.ttl)) {
      throw invalid("confirmWithin", "must be from 1s to the TTL");
    }
  }

  /** Returns a confirmed grant that is young enough to start work under. */
  async begin(): Promise<Answer<Grant>> {
    if ("secret" in this.#fields) throw invalid("secret", "is for acquire alone: two callers with one would both run");
    const isJob = this.#fields.schedule || this.#fields.tick || "triggered" in this.#fields;
    if (isJob || this.#wait > time.CONFIRM_WITHIN) {
      this.#confirmWithin ||= time.CONFIRM_WITHIN;
    }
    let wasted: LeaseError | undefined;
    for (let tries = 1; ; tries++) {
      try {
        return await this.withNewSecret(async (secret) => this.#renewBeforeWork(await this.acquire(secret)));
      } catch (error) {
        // An abort's reason may be another lease's error, which must not be taken for an answer.
        this.#call.signal?.throwIfAborted();
        // The attempt that took the tick may be our own, which never ran. That must not pass for a skip.
        if (wasted && error instanceof TickTakenError && error.reason !== "succeeded") throw wasted;
        if (error instanceof LostError) {
          if (error.reason === "unstarted") this.#confirmWithin *= 2;
          else wasted = error;
          if (tries >= START_TRIES && this.#began.age() >= Math.max(this.#wait, this.#call.retryFor)) throw error;
        } else if (error instanceof UnavailableError && this.#waitLeft() > 0) wasted = error;
        else throw error;
        report(this.#call.onError, error);
        await time.sleep(time.backoff(tries), this.#call.signal);
      }
    }
  }

  /** Proposes a secret, so that retries cannot start a second term. On failure, hands back whatever it has won. */
  async withNewSecret(use: (secret: string) => Promise<Answer<Grant>>): Promise<Answer<Grant>> {
    const secret = await randomID();
    this.#mayHaveWon = false;
    try {
      return await use(secret);
    } catch (error) {
      if (this.#mayHaveWon) await withdraw(this.transport, this.name, secret);
      throw error;
    }
  }

  #waitLeft(): number {
    return Math.max(this.#wait - this.#began.age(), 0);
  }

  /** Asks until the lease is granted, or refused for good. */
  async acquire(secret: string): Promise<Answer<Grant>> {
    for (let answered = false, hasty = 0; ; answered = true) {
      const asked = new time.Instant();
      try {
        return await this.#ask(secret, answered);
      } catch (error) {
        this.#call.signal?.throwIfAborted();
        if (!(error instanceof LeaseError) || !this.#worthAskingAgain(error)) throw error;
      }
      // Asking again at once keeps the place in the queue, but must not become a busy loop.
      hasty = asked.age() < time.FIRST_WAIT ? hasty + 1 : 0;
      if (hasty > 1) await time.sleep(time.backoff(hasty), this.#call.signal);
    }
  }

  async #ask(secret: string, answered: boolean): Promise<Answer<Grant>> {
    const fields = this.#fields;
    let leavesTrace = this.#mayHaveWon;
    const build = (tries: number): wire.Request<Grant> => {
      this.#mayHaveWon = true;
      leavesTrace ||= tries > 0;
      const wait = Math.min(this.#waitLeft(), time.longestWait(answered, tries));
      // After an outage, the server would otherwise name a later tick than the caller's.
      const askedAgo = fields.schedule && !fields.tick && Math.floor(performance.now() - this.#began.steady);
      const request = wire.post(
        wire.about(this.name, "/acquire"),
        {
          ...fields,
          secret,
          askedAgo: askedAgo ? `${askedAgo}ms` : undefined,
          // `preempt` needs a wait, even when ours has just run out.
          wait: this.#wait > 0 ? `${Math.ceil(wait) || 1}ms` : undefined,
          confirmWithin:
            this.#confirmWithin && wait > this.#unconfirmedUpTo
              ? `${Math.min(Math.ceil(this.#confirmWithin), this.#call.ttl)}ms`
              : undefined,
        },
        wire.isGrant(this.name, secret),
      );
      return { ...request, wait };
    };

    const answer = await this.transport.call(build, this.#call).catch((error: unknown) => {
      const refused = error instanceof LeaseError && error.status && !(error instanceof UnavailableError);
      const mayBeQueued = refused && this.#wait > 0 && (error instanceof HeldError || error.reason === "starting");
      if (refused && !this.#call.signal?.aborted) this.#mayHaveWon = leavesTrace || !!mayBeQueued;
      throw error;
    });
    fields.tick ??= answer.reply.tick;
    return answer;
  }

  #worthAskingAgain(refusal: LeaseError): boolean {
    this.#fields.tick ??= refusal.tick; // later requests are for the same tick
    // A rival's unconfirmed start is soon confirmed, or else lapses and leaves us the attempt.
    if (refusal.reason === "starting") return true;
    if (refusal.code !== "recovering")
      return refusal instanceof HeldError && refusal.reason !== "done" && this.#waitLeft() > 0;
    report(this.#call.onError, refusal);
    return true;
  }

  /** Confirms a grant that needs it. Also renews one that spent long in the queue, since that time may be gone. */
  async #renewBeforeWork(answer: Answer<Grant>): Promise<Answer<Grant>> {
    const { name, secret, epoch, ttlMs } = answer.reply;
    let oldest = ttlMs * time.RENEW_AT;
    let pace: time.Pace | undefined;
    // A try that is left open would hold up the first renewal under the work, so that calls for one more.
    // If even `queuedPace` leaves one, the work starts all the same.
    const crowded = () => answer.leftOpen > (pace ? 1 : 0);
    for (let tries = 0; answer.reply.unconfirmed || answer.sent.age() > oldest || crowded(); tries++) {
      if (tries === START_RENEWALS) throw unavailable(name, `replies take too long for a TTL of ${ttlMs}ms`);
      if (answer.leftOpen) pace = time.queuedPace(ttlMs);
      answer = await this.transport.call(() => wire.renewal(name, secret, { epoch }), { ...this.#call, pace });
      oldest = ttlMs * time.START_BY;
    }
    this.#call.signal?.throwIfAborted();
    return answer;
  }
}
