// Dividing a name's slots among its members. The server tells each member what its share is.

import { campaign } from "./campaign.js";
import { HeldError, invalid, isMisrouted, LeaseError, orWarn, report } from "./errors.js";
import { Holding } from "./holding.js";
import * as time from "./time.js";
import type { Transport } from "./transport.js";
import type { ShareOptions, Term, Work } from "./types.js";
import * as wire from "./wire.js";

/** The server's limit, which bounds the members too. */
const MAX_SLOTS = 256;

interface Advice {
  share: number;
  giveUp: number[];
  adopt: number;
  askAgainInMs: number;
}

/** A worker asks for one slot, and runs its work. Once it is dismissed, it no longer counts towards the share. */
interface Worker {
  dismissal: AbortController;
  granted?: boolean;
  /** Set while its work runs. */
  term?: Term | undefined;
  ended?: Promise<unknown>;
}

/** One call of `share`. It holds a slot of NAME:members. */
export class Member {
  readonly #stop: AbortController;
  readonly #report: (error: unknown) => void;
  readonly #workers = new Set<Worker>();
  /** The last rest of each slot whose work keeps ending early. */
  readonly #rests = new Map<number | undefined, number>();
  #membership: Term | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly name: string,
    private readonly slots: number,
    private readonly options: ShareOptions,
    private readonly work: Work<unknown>,
  ) {
    wire.about(name);
    if (!Number.isInteger(slots) || slots < 1 || slots > MAX_SLOTS) throw invalid("slots", "must be from 1 to 256");
    wire.refuseOptions("share", options, ["tick", "schedule", "slots", "once", "preempt", "wait", "secret"]);
    this.#report = (error) => report(orWarn(options.onError), error);
    this.#stop = time.scope(options.signal);
  }

  async run(): Promise<never> {
    const { signal } = this.#stop;
    const registered = this.#register().catch((error: unknown) => this.#stop.abort(error));
    for (let pause = time.SHORTEST_REST; !signal.aborted; await time.sleep(pause, signal)) {
      // A member that is not on the list keeps what it has.
      if (!this.#membership || this.#membership.signal.aborted) continue;
      try {
        const advice = await this.#ask(this.#membership.slot);
        this.#follow(advice);
        pause = advice.askAgainInMs;
      } catch (error) {
        if (!signal.aborted) this.#report(error);
      }
    }
    for (const { dismissal } of this.#workers) dismissal.abort(signal.reason);
    await Promise.all([registered, ...Array.from(this.#workers, ({ ended }) => ended!)]);
    throw signal.reason;
  }

  /** A dead member drops off the list before its slots expire, so that the others are in the queue for them by then. */
  async #register(): Promise<never> {
    const { holder, retryFor, ttl = "30s" } = this.options;
    const ttlMs = Math.max(Math.floor((time.milliseconds("ttl", ttl) * 2) / 3), 1000);
    const { signal } = this.#stop;
    const options = { holder, retryFor, ttl: `${ttlMs}ms`, slots: MAX_SLOTS, signal, onError: this.#report } as const;
    for (; ; await time.sleep(time.SHORTEST_REST, signal)) {
      try {
        await campaign(this.transport, `${this.name}:members`, options, (term) => {
          this.#membership = term;
          return time.sleep(Infinity, term.signal);
        });
      } catch (error) {
        if (!this.#membership || !isMisrouted(error)) throw error;
        this.#report(error);
      }
    }
  }

  async #ask(member: number | undefined): Promise<Advice> {
    const granted = this.#counted().filter((worker) => worker.granted);
    const held = granted.flatMap(({ term }) => (term && !term.signal.aborted ? [term.slot] : []));
    const fields = { slots: this.slots, member, holding: held.join(), resting: granted.length - held.length };
    const request = wire.post<Advice>(wire.about(this.name, "/share"), fields, (advice) => advice.askAgainInMs > 0);
    return (await this.transport.call(() => request, { signal: this.#stop.signal })).reply;
  }

  #counted(): Worker[] {
    return [...this.#workers].filter(({ dismissal }) => !dismissal.signal.aborted);
  }

  /** A worker that ends is replaced only here, so that a refusal makes no busy loop. */
  #follow({ share, giveUp, adopt }: Advice): void {
    const dismiss = ({ dismissal }: Worker) =>
      dismissal.abort(new DOMException("The slot is wanted by another member.", "AbortError"));
    for (const worker of this.#counted()) if (worker.term && giveUp.includes(worker.term.slot!)) dismiss(worker);
    const missing = share - this.#counted().length;
    const waiting = this.#counted().filter(({ granted }) => !granted);
    if (missing < 0) waiting.slice(missing).forEach(dismiss);
    for (let i = 0; i < missing; i++) this.#hire("forever");
    for (let i = 0; i < adopt; i++) this.#hire("0s");
  }

  #hire(wait: "forever" | "0s"): void {
    const worker: Worker = { dismissal: new AbortController() };
    this.#workers.add(worker);
    worker.ended = this.#employ(worker, wait).finally(() => this.#workers.delete(worker));
  }

  async #employ(worker: Worker, wait: "forever" | "0s"): Promise<void> {
    const { signal } = worker.dismissal;
    let holding: Holding;
    try {
      const options = { ...this.options, slots: this.slots, wait, signal, onError: this.#report };
      holding = await Holding.begin(this.transport, this.name, options);
    } catch (error) {
      if (signal.aborted || error instanceof HeldError) return;
      const isFinal = error instanceof LeaseError && ["invalid", "unauthorized", "forbidden"].includes(error.code);
      return isFinal ? this.#stop.abort(error) : this.#report(error);
    }
    worker.granted = true;
    const { slot } = holding.lease;
    if ([...this.#workers].some(({ term }) => term?.slot === slot)) {
      this.#report(this.#fault(slot, "The work of an earlier term has not returned."));
      await time.sleep(time.SHORTEST_REST, signal);
      await holding.handBack();
      return time.sleep(this.#rest(slot, 0), signal);
    }
    const began = new time.Instant();
    const error = await holding
      .run((term) => this.#work(worker, term), { leader: true })
      .then(
        () => this.#fault(slot, "The work returned before it was told to stop."),
        (error: unknown) => error,
      );
    if (error !== signal.reason) this.#report(error);
    // It counts while it rests, so that the member does not ask again at once.
    if (!holding.loss && !signal.aborted) await time.sleep(this.#rest(slot, began.age()), signal);
  }

  async #work(worker: Worker, term: Term): Promise<void> {
    // The lowest free slot is granted first. One that was freed at once would stand in the way of all the others.
    const longEnough = time.sleep(time.SHORTEST_REST, term.signal);
    const overdue = time.outlasting(term.signal, term.lease.ttlMs!);
    overdue.signal.onabort = () => worker.term && this.#report(this.#fault(term.slot, "The work does not stop."));
    worker.term = term;
    try {
      await this.work(term);
    } finally {
      worker.term = undefined;
      overdue.abort();
      await longEnough;
    }
  }

  /** The length doubles while a slot's work keeps ending early. */
  #rest(slot: number | undefined, lasted: number): number {
    const last = lasted < time.LONGEST_REST ? (this.#rests.get(slot) ?? 0) : 0;
    const rest = Math.min(Math.max(2 * last, time.SHORTEST_REST), time.LONGEST_REST);
    this.#rests.set(slot, rest);
    return rest;
  }

  #fault(slot: number | undefined, detail: string): LeaseError {
    return new LeaseError({ name: `${this.name}:slot-${slot}`, code: "work_failed", detail });
  }
}
