import type { Lease, Problem } from "./types.js";

/** Any error of this client. Those without a class of their own differ in `code`, such as `invalid` or `not_found`. */
export class LeaseError extends Error {
  /** Each class has its own, so that a test can construct one with no arguments. */
  protected static readonly usualCode: string = "invalid";
  override name = "LeaseError";
  readonly code: string;
  /** The lease that the call was about. */
  readonly leaseName: string | undefined;
  /** The HTTP status, if a server gave this answer. */
  readonly status: number | undefined;
  readonly reason: string | undefined;
  /** The input at fault. */
  readonly field: string | undefined;
  /** The tick that a refused acquire asked for. */
  readonly tick: string | undefined;
  /** With `DoneError`, the text that the successful release gave as its result. */
  readonly result: string | undefined;
  /** With `DoneError`, the last checkpoint. */
  readonly checkpoint: string | undefined;
  readonly lease: Lease | undefined;
  /** The seconds that the server asks the caller to wait. */
  readonly retryAfter: number | undefined;

  constructor(problem: Partial<Problem> = {}, cause?: unknown) {
    const { code = new.target.usualCode, detail = code } = problem;
    super(describe({ ...problem, code, detail }), cause === undefined ? {} : { cause });
    this.code = code;
    this.result = problem.result;
    this.leaseName = problem.name;
    this.status = problem.status;
    this.reason = problem.reason;
    this.field = problem.field;
    this.tick = problem.tick;
    this.checkpoint = problem.checkpoint;
    this.lease = problem.lease;
    this.retryAfter = problem.retryAfter;
  }
}

/** Somebody else has the lease, or it is paused or reserved. */
export class HeldError extends LeaseError {
  protected static override readonly usualCode = "held";
  override name = "HeldError";
}

/** The tick has succeeded, or has no attempt left. */
export class TickTakenError extends LeaseError {
  protected static override readonly usualCode = "tick_taken";
  override name = "TickTakenError";
}

/** A term with `once` has succeeded already. */
export class DoneError extends LeaseError {
  protected static override readonly usualCode = "done";
  override name = "DoneError";
}

/** The term ended, was revoked, or was not renewed in time. */
export class LostError extends LeaseError {
  protected static override readonly usualCode = "lost";
  override name = "LostError";
}

/** No server answered in time. That says nothing about the lease. */
export class UnavailableError extends LeaseError {
  protected static override readonly usualCode = "unavailable";
  override name = "UnavailableError";
}

/** The work returned, but may not count as a success: its release failed, or its term was lost around a commit. */
export class UnreleasedError extends LeaseError {
  protected static override readonly usualCode = "unreleased";
  override name = "UnreleasedError";
}

export function errorFor(problem: Problem): LeaseError {
  const { status = 0, code } = problem;
  if (status >= 500) return new UnavailableError(problem);
  if (code === "held") return new HeldError(problem);
  if (code === "tick_taken") return new TickTakenError(problem);
  if (code === "done") return new DoneError(problem);
  if (code === "lost") return new LostError(problem);
  return new LeaseError(problem);
}

export function invalid(field: string, detail: string): LeaseError {
  return new LeaseError({ code: "invalid", field, detail: `${field} ${detail}` });
}

export function unavailable(name: string | undefined, detail: string, cause?: unknown): UnavailableError {
  return new UnavailableError({ name, detail }, cause);
}

/** Reports whether waiting may mend a failure to get the lease. */
export function mayMend(error: unknown): boolean {
  if (error instanceof LostError || error instanceof UnavailableError) return true;
  return error instanceof LeaseError && error.status === 429;
}

/** Reports whether the request reached no route. After an earlier answer, that may be the fault of just one proxy. */
export function isMisrouted(error: unknown): boolean {
  return error instanceof LeaseError && error.code === "unsupported";
}

/** Keeps what the work met, as on another lease, from passing for this lease's refusal. A loss is no refusal. */
export function fromWork(name: string, thrown: unknown): unknown {
  if (!(thrown instanceof LeaseError) || thrown instanceof LostError) return thrown;
  if (thrown.reason === "fingerprint" && thrown.leaseName === name) return thrown; // from `finish`
  return new LeaseError({ name, code: "work_failed", detail: `The work failed: ${thrown.message}` }, thrown);
}

/** Names the lease and its holder. A refusal's advice is left out, since it is for callers that have no client. */
function describe({ name, code, detail, lease }: Problem): string {
  const isRefusal = ["held", "tick_taken", "done", "lost"].includes(code);
  let text = (isRefusal ? detail.split(". ")[0]! : detail).replace(/\.$/, "");
  if (lease?.holder) text += `; ${JSON.stringify(lease.holder)} holds epoch ${lease.epoch}`;
  if (lease?.trouble === "future") text += "; ticks are skipped until `leasesvc recover` clears a date in the future";
  return name === undefined ? text : `lease ${JSON.stringify(name.slice(0, 200))}: ${text}`;
}

/** For faults that nobody would hear of otherwise. */
export function orWarn(onError: ((error: unknown) => void) | undefined): (error: unknown) => void {
  // A hand-over or a restart is routine, and with its stack would look like a crash.
  const routine = (error: unknown) => error instanceof LostError || error instanceof UnavailableError;
  return onError ?? ((error) => console.warn("leasesvc:", routine(error) ? error.message : error));
}

/** Calls the caller's `onError`. If that throws, renewals and retries must still go on. */
export function report(onError: ((error: unknown) => unknown) | undefined, error: unknown): void {
  (async () => await onError?.(error))().catch((thrown) => console.error("leasesvc: onError threw", thrown));
}
