// Every duration that the client chooses, in milliseconds. They are the Go SDK's,
// and follow one rule: a slow server is waited for, and a silent one is left.

import { invalid } from "./errors.js";

/** How long a try stays open beyond its wait. A server works on a request for up to 25 s. */
export const ANSWER_LIMIT = 27_000;
/** How long a try may go unanswered before another is sent beside it. */
export const SECOND_TRY = 2_500;
/** The same for each later try. It puts the third after the slowest write at the default TTL. */
const LATER_TRY = 4_500;
/** Probes of /healthz tell a frozen server from a slow one, within 3 s. */
export const PROBE_EVERY = 900;
export const PROBE_LIMIT = 1_500;
/** How often a try that waits looks at what the probes have found. */
export const HEALTH_CHECK = 100;
/** The most that one request waits. Proxies give a server up after 60 s. */
const LONGEST_WAIT = 25_000;
/** The most that a request waits until one is answered, since its connection may be dead. */
export const FIRST_WAIT = 1_000;
/** A grant is confirmed after a longer wait than this, and has at least this long for it. */
export const CONFIRM_WITHIN = 5_000;
/** How long a release outlasts an outage while its term lasts. It covers the outage that a job rides out. */
export const RELEASE_RETRY = 180_000;
/** How long a call that gives up may spend on handing back what it has won. */
export const HAND_BACK_LIMIT = 15_000;
/** How long a refused key is given to be replaced. */
export const NEW_KEY_LIMIT = 10_000;
/** Timers stand still in a suspended machine, so the clocks are read this often. */
export const CLOCK_CHECK = 250;
/** How long the look for a successor may take, after a transaction has lost its session. */
export const EVICTION_CHECK = 5_000;
/** The pause before the work of `every` or `share` is started again lies between these. */
export const SHORTEST_REST = 1_000;
export const LONGEST_REST = 60_000;
/** However little `every` is to catch up, it starts a tick that is this late. */
export const ALWAYS_IN_TIME = 5_000;
/** A job's long TTL is renewed at the pace of this one, so that a revoke soon reaches it. */
export const DEFAULT_TTL = 30_000;
/** A timer that is set for longer fires at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

// Shares of the TTL, counted from when the last successful request was sent.
export const RENEW_AT = 1 / 6;
export const START_BY = 1 / 3;
export const STOP_WORK_AT = 2 / 3;
export const DEADLINE_AT = 19 / 20;
/** The longest pause before a failed try is repeated, as a share of the TTL. */
export const RETRY_WITHIN = 1 / 16;

/** How long a try goes unanswered before the second is sent, and before each later one. */
export interface Pace {
  second: number;
  later: number;
}

/** One silent server must not use up a short TTL. */
export function callPace(ttl: number): Pace {
  return { second: Math.min(SECOND_TRY, ttl / 4), later: Math.min(LATER_TRY, ttl / 4) };
}

/** Under running work. It sends no second try while writes take a fifth of the TTL, and leaves time for a third. */
export function renewalPace(ttl: number): Pace {
  return { second: ttl / 4, later: ttl / 10 };
}

/** Behind the commit of an earlier request's second try. Otherwise each second try would cause the next. */
export function queuedPace(ttl: number): Pace {
  return { second: ttl / 2, later: ttl / 10 };
}

/** The most that a try may wait. A long wait follows only an answer, which shows that the connection works. */
export function longestWait(answered: boolean, tries: number): number {
  return answered && tries === 0 ? LONGEST_WAIT : FIRST_WAIT;
}

const UNITS: Record<string, number> = { ms: 1, s: 1e3, m: 60e3, h: 3600e3, d: 86400e3 };

export function milliseconds(field: string, duration: unknown): number {
  const text = typeof duration === "string" ? duration.trim() : "";
  const parts = [...text.matchAll(/(\d+(?:\.\d+)?|\.\d+) ?(ms|s|m|h|d) ?/gy)];
  if (!text || parts.map(([part]) => part).join("") !== text) {
    throw invalid(field, 'must be text with a unit, such as "500ms", "30s", "1h30m" or "7d", and not negative');
  }
  return Math.round(parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNITS[unit!]!, 0));
}

/** One reading of both clocks. */
export class Instant {
  readonly steady = performance.now();
  readonly wall = Date.now();

  /** The longer of two counts: a suspended machine stops one clock, and the other can be set back. */
  age(): number {
    return Math.max(performance.now() - this.steady, Date.now() - this.wall);
  }
}

/** The pause after a run of failures. It stays well under the 3 s for which a candidate keeps its place. */
export function backoff(failures: number): number {
  return Math.min(25 * 2 ** failures, 1000) * (0.5 + Math.random() / 2);
}

/** Resolves after the time, or as soon as the signal aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = ms > LONGEST_TIMER ? undefined : setTimeout(wake, Math.max(ms, 0));
    signal?.addEventListener("abort", wake);
    if (signal?.aborted) wake();
  });
}

/** A controller that also aborts with its parent, or after a time. Aborting it removes its timer and its listener. */
export function scope(parent?: AbortSignal, limit?: number): AbortController {
  const controller = new AbortController();
  const follow = () => controller.abort(parent?.reason);
  const timer = limit === undefined ? undefined : setTimeout(() => controller.abort(), limit);
  parent?.addEventListener("abort", follow);
  controller.signal.addEventListener("abort", () => {
    clearTimeout(timer);
    parent?.removeEventListener("abort", follow);
  });
  if (parent?.aborted) follow();
  return controller;
}

/** A controller that aborts some time after its parent, for the same reason. Aborting it removes its timer. */
export function outlasting(parent: AbortSignal | undefined, ms: number): AbortController {
  const controller = new AbortController();
  const link = scope(parent);
  controller.signal.addEventListener("abort", () => link.abort());
  void sleep(Infinity, link.signal)
    .then(() => sleep(ms, controller.signal))
    .then(() => controller.abort(parent?.reason));
  return controller;
}
