// Getting one answer from a set of servers, any of which may be slow, frozen or gone.

import { isMisrouted, LeaseError, report, UnavailableError } from "./errors.js";
import type { Server } from "./server.js";
import * as time from "./time.js";
import type { Answer, Transport } from "./transport.js";
import type { Abortable } from "./types.js";
import type { Request } from "./wire.js";

export interface CallOptions<T> extends Abortable {
  /** The TTL of the term that the call is about. Pauses must not use it up. */
  ttl?: number;
  pace?: time.Pace;
  /** How long new tries are sent after an outage began. */
  retryFor?: number;
  /** An outage is also outlasted for as long as this holds. */
  waiting?: () => boolean;
  /** Takes an answer that overtakes a later try. The call then goes on for that try's. */
  onEarlyAnswer?: (answer: Answer<T>) => void;
  onError?: ((error: unknown) => void) | undefined;
}

/** Makes each try anew, and is told how many were sent. */
export type Build<T> = (tries: number) => Request<T>;

/** One sending of a request. */
interface Try {
  server: Server;
  number: number;
  began: number;
}

/**
 * Repeats a request until a server answers it, or an outage has lasted too long.
 * An unanswered try stays open while another is sent, and the first answer wins.
 */
export class Call<T> {
  readonly #open: AbortController;
  readonly #pace: time.Pace;
  /** The unanswered tries whose servers have not fallen silent. */
  readonly #live = new Set<Try>();
  #latest: Try | undefined;
  #nextTry: ReturnType<typeof setTimeout> | undefined;
  #tries = 0;
  #faults = 0;
  #unanswered = 0;
  #latestAnswered = 0;
  #misrouted = 0;
  #outage: time.Instant | undefined;
  #keyRefused: time.Instant | undefined;
  #resolve!: (answer: Answer<T>) => void;
  #reject!: (error: unknown) => void;

  constructor(
    private readonly transport: Transport,
    private readonly build: Build<T>,
    private readonly options: CallOptions<T>,
  ) {
    this.#open = time.scope(options.signal);
    this.#pace = options.pace ?? time.callPace(options.ttl ?? Infinity);
  }

  async run(): Promise<Answer<T>> {
    const { signal } = this.#open;
    signal.throwIfAborted();
    try {
      return await new Promise((resolve, reject) => {
        [this.#resolve, this.#reject] = [resolve, reject];
        signal.addEventListener("abort", () => this.#reject(signal.reason));
        this.#send();
      });
    } finally {
      // A caller with a short deadline must move on too, or each of its calls would go to the same frozen server.
      const last = this.#latest;
      const unheard = last && last.server.heardAt < last.began;
      if (signal.aborted && unheard && !this.options.onEarlyAnswer) this.transport.leave(last.server);
      clearTimeout(this.#nextTry);
      this.#open.abort();
    }
  }

  #send(server = this.transport.current): void {
    const request = this.build(this.#tries++);
    const sent: Try = { server, number: this.#tries, began: performance.now() };
    this.#latest = sent;
    this.#live.add(sent);
    this.#sendAgainIn((request.wait ?? 0) + (this.#unanswered ? this.#pace.later : this.#pace.second));
    this.transport
      .exchange(sent.server, request, this.#open.signal, (silence) => this.#fail(sent, silence))
      .then(
        (answer) => this.#receive(sent, answer),
        (error) => (this.#anotherTryMayHelp(error) ? this.#fail(sent, error) : this.#reject(error)),
      );
  }

  /** Follows the pause after a fault, or a try that is still unanswered. */
  #sendAgainIn(ms: number): void {
    clearTimeout(this.#nextTry);
    this.#nextTry = setTimeout(() => {
      const latest = this.#latest;
      if (!latest || !this.#live.has(latest)) return this.#send();
      // The second try stays, wherever other calls have moved.
      // On a slow database, two servers would make each other's writes fail.
      const stays = this.#unanswered++ === 0;
      if (!stays) this.transport.leave(latest.server);
      if (this.#mayRetry()) this.#send(stays ? latest.server : this.transport.current);
    }, ms);
  }

  #receive(sent: Try, answer: Omit<Answer<T>, "leftOpen">): void {
    if (this.#open.signal.aborted) return;
    this.#live.delete(sent);
    // An older try's answer adds no time, and must not put off the next try.
    if (sent.number < this.#latestAnswered) return;
    this.#latestAnswered = sent.number;
    const leftOpen = this.#live.size;
    const early = [...this.#live].some((other) => other.number > sent.number);
    if (!early || !this.options.onEarlyAnswer) return this.#resolve({ ...answer, leftOpen });
    this.options.onEarlyAnswer({ ...answer, leftOpen });
    this.#unanswered = 0;
    this.#sendAgainIn(this.#pace.second);
  }

  #fail(sent: Try, error: unknown): void {
    if (this.#open.signal.aborted || !this.#live.delete(sent)) return;
    this.transport.leave(sent.server);
    this.#faults++;
    if (this.#mayRetry()) {
      if (sent === this.#latest) this.#sendAgainIn(this.#pauseAfter(error));
      report(this.options.onError, error);
    } else if (this.#live.size === 0) this.#reject(error);
  }

  #anotherTryMayHelp(error: unknown): boolean {
    if (!(error instanceof LeaseError)) return false;
    if (isMisrouted(error)) return ++this.#misrouted < this.transport.servers.length; // the next URL may be right
    if (error.status !== 401) return error instanceof UnavailableError && error.code !== "recovering";
    // The key is read again. One that has worked may be in the middle of its rotation.
    const again = !this.#keyRefused || (this.transport.keyHasWorked && this.#keyRefused.age() < time.NEW_KEY_LIMIT);
    this.#keyRefused ??= new time.Instant();
    return again && this.transport.readKey !== undefined;
  }

  /** Holds at least until every server has had a try. */
  #mayRetry(): boolean {
    const { waiting, retryFor = this.transport.retryFor } = this.options;
    this.#outage ??= new time.Instant();
    return this.#tries < this.transport.servers.length || waiting?.() || this.#outage.age() < retryFor;
  }

  /** There is no pause until every server has failed. */
  #pauseAfter(error: unknown): number {
    const rounds = Math.floor(this.#faults / this.transport.servers.length);
    const asked = error instanceof LeaseError && error.code === "overloaded" ? Math.min(error.retryAfter ?? 0, 2) : 0;
    return rounds && Math.min(time.backoff(rounds) + asked * 1000, (this.options.ttl ?? Infinity) * time.RETRY_WITHIN);
  }
}
