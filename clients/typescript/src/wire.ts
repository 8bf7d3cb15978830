// Requests, and the replies that are believed.

import { errorFor, invalid, LeaseError, unavailable } from "./errors.js";
import { sha256, typeOf } from "./platform.js";
import { milliseconds } from "./time.js";
import type { Abortable, Grant, Lease, LeaseOptions, Problem } from "./types.js";

export interface Route {
  path: string;
  /** The lease that it is about, for the text of errors. */
  name?: string;
}

export interface Request<T> extends Route {
  method: "GET" | "POST" | "DELETE";
  body?: string;
  /** How long the server may keep the request before it must answer. */
  wait?: number;
  /** Tells leasesvc's answer from a proxy's. Without it, the answer is a 204. */
  accept?: (reply: T) => boolean;
}

const DURATIONS = ["ttl", "wait", "retain", "minHold", "lockDelay", "confirmWithin", "late", "for"];
const TEXT_LIMITS: Record<string, number> = { value: 4096, checkpoint: 4096, note: 1024, reason: 1024 };
const TEXTS = ["holder", "schedule", "timezone", "secret", "result", "output", "group", "to", "prefix"];

/** Turns options into the server's fields. */
export function encode(options: object): Record<string, unknown> {
  const fields: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(options) as [string, unknown][]) {
    // A child that a signal has killed has the code null, and a release with none may count as a success.
    if (value === null && key === "exitCode") throw invalid(key, "must be a number, not null");
    if (value === undefined || value === null || key === "signal") continue;
    // JSON would turn these into null, and the server would then grant without them.
    if (["Date", "Number"].includes(typeOf(value)) && !Number.isFinite(Number(value))) {
      throw invalid(key, "is not a valid date or number");
    }
    if (typeof value === "function" || typeof value === "symbol") throw invalid(key, "cannot be sent to a server");
    if (TEXT_LIMITS[key] || TEXTS.includes(key)) checkText(key, value);
    const field = key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    fields[field] = DURATIONS.includes(key) ? `${milliseconds(key, value)}ms` : value;
  }
  return fields;
}

/** Checks an acquire's options for a guard that has gone missing, and hashes its fingerprint. */
export async function guarded<T extends LeaseOptions>(options: T): Promise<T> {
  const { tick, schedule, fingerprint } = options;
  for (const key of ["once", "fingerprint", ...((tick ?? schedule) ? [] : ["tick", "schedule"])] as (keyof T &
    string)[]) {
    if (key in options && (options[key] ?? undefined) === undefined) {
      throw invalid(key, `is ${String(options[key])}, so nothing would be checked: give it a value, or leave it out`);
    }
  }
  if (tick != null && !["Date", "String"].includes(typeOf(tick))) {
    throw invalid("tick", `must be a Date or a string, and is of the type ${typeOf(tick)}`);
  }
  if (fingerprint === undefined) return options;
  const bytes = typeof fingerprint === "string" ? new TextEncoder().encode(fingerprint) : fingerprint;
  if (!ArrayBuffer.isView(bytes) && typeOf(bytes) !== "ArrayBuffer") {
    throw invalid("fingerprint", `must be a string or bytes, and is of the type ${typeOf(bytes)}`);
  }
  return { ...options, fingerprint: await sha256(bytes as BufferSource) };
}

export function checkSignal({ signal }: Abortable): void {
  if (signal && typeof signal.throwIfAborted !== "function") throw invalid("signal", "must be an AbortSignal");
}

export function refuseOptions(call: string, options: object, keys: string[]): void {
  const given = keys.find((key) => (options as Record<string, unknown>)[key]);
  if (given) throw invalid(given, `is not an option of ${call}`);
}

export function about(name: string, action = ""): Route {
  // A URL reads "." and ".." as steps in the path, even when they are escaped.
  if (typeof name !== "string" || /^\.{0,2}$|\p{Surrogate}/u.test(name)) {
    throw invalid("name", 'must be 1 to 200 bytes of printable text, and not "." or ".."');
  }
  return { name, path: `/leases/${encodeURIComponent(name)}${action}` };
}

export function get<T>({ path, name }: Route, options: object, accept: (reply: T) => boolean): Request<T> {
  const query = new URLSearchParams(encode(options) as Record<string, string>).toString();
  return { method: "GET", name, path: query ? `${path}?${query}` : path, accept };
}

export function post<T = void>(route: Route, options: object, accept?: (reply: T) => boolean): Request<T> {
  return { ...route, method: "POST", body: JSON.stringify(encode(options)), accept };
}

export const isLease = (name: string) => (lease: Lease) => lease.name === name && typeof lease.cursor === "string";

const isOrIsSlotOf = (name: string, lease: Lease) =>
  isLease(name)(lease) || isLease(`${name}:slot-${lease.slot}`)(lease);

export const isGrant = (name: string, secret: string) => (grant: Grant) =>
  isOrIsSlotOf(name, grant) && grant.state === "held" && grant.secret === secret && grant.epoch > 0 && grant.ttlMs > 0;

export function renewal(name: string, secret: string, options: object): Request<Grant> {
  return post(about(name, "/renew"), { ...options, secret }, isGrant(name, secret));
}

export function release(name: string, secret: string, options: object): Request<Lease> {
  return post(about(name, "/release"), { ...options, secret }, (lease) => isOrIsSlotOf(name, lease));
}

/** Believes only what leasesvc itself would say. A proxy's 200 is no grant, and its 409 no refusal. */
export function decode<T>(request: Request<T>, response: Response, text: string): T {
  const { status, headers } = response;
  const { name } = request;
  if (status === 204 && !request.accept) return undefined as T;
  const reply = parse(text);
  if (status === 200 && reply && request.accept?.(reply as T)) return reply as T;
  const problem = reply as Problem | undefined;
  const isProblem = headers.get("Content-Type")?.startsWith("application/problem+json");
  if (!isProblem || status < 400 || problem?.status !== status || !problem.code || !problem.detail) {
    throw unavailable(name, `the reply (HTTP ${status}) is not from leasesvc: check the URL and any proxy`);
  }
  if (status === 405 || (status === 404 && problem.detail.startsWith("No such route"))) {
    const causes = "The URL is wrong, or a proxy decoded the %2F in the name.";
    throw new LeaseError({
      name,
      status,
      code: "unsupported",
      detail: `The server does not know this route. ${causes}`,
    });
  }
  throw errorFor({ ...problem, name, retryAfter: Number(headers.get("Retry-After")) || undefined });
}

function parse(text: string): unknown {
  const camel = (key: string) => key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  try {
    return JSON.parse(text, (_, value: unknown) => {
      if (!value || typeof value !== "object" || Array.isArray(value)) return value;
      const object = Object.fromEntries(Object.entries(value).map(([key, member]) => [camel(key), member]));
      // A console does not show what a getter returns. A copy and JSON still have it.
      const { secret } = value as Partial<Grant>;
      return secret === undefined ? object : Object.defineProperty(object, "secret", { get: () => secret });
    });
  } catch {
    return undefined;
  }
}

/** Refuses what the server would. A body that is far too long may get a reset, which looks like an outage. */
export function checkText(field: string, text: unknown): void {
  if (typeof text !== "string") throw invalid(field, `must be a string, and is of the type ${typeOf(text)}`);
  const limit = TEXT_LIMITS[field];
  if (limit && (byteLength(text) > limit || /[^\P{Cc}\t\n\r]|[\p{Surrogate}\uFFFD]/u.test(text))) {
    throw invalid(field, `must be at most ${limit} bytes of text, with no control characters but tabs and line breaks`);
  }
}

export function byteLength(text: string): number {
  return new TextEncoder().encode(text).length;
}
