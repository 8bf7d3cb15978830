// Requests, and the replies that are believed.

import { errorFor, invalid, LeaseError, unavailable } from "./errors.js";
import { milliseconds } from "./time.js";
import type { Grant, Lease, Problem } from "./types.js";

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

/** Turns options into the server's fields. */
export function encode(options: object): Record<string, unknown> {
  const fields: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(options) as [string, unknown][]) {
    if (value === undefined || value === null || key === "signal") continue;
    // JSON would turn these into null, and the server would then grant without them.
    if ((value instanceof Date || typeof value === "number") && !Number.isFinite(Number(value))) {
      throw invalid(key, "is not a valid date or number");
    }
    if (typeof value === "function" || typeof value === "symbol") throw invalid(key, "cannot be sent to a server");
    if (TEXT_LIMITS[key]) checkText(key, value);
    const field = key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    fields[field] = DURATIONS.includes(key) ? `${milliseconds(key, value)}ms` : value;
  }
  return fields;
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
      return Object.fromEntries(Object.entries(value).map(([key, member]) => [camel(key), member]));
    });
  } catch {
    return undefined;
  }
}

/** Refuses what the server would. A body that is far too long may get a reset, which looks like an outage. */
export function checkText(field: string, text: unknown): void {
  const limit = TEXT_LIMITS[field]!;
  const isText = typeof text === "string" && !/[^\P{Cc}\t\n\r]|[\p{Surrogate}\uFFFD]/u.test(text);
  if (!isText || new TextEncoder().encode(text).length > limit) {
    throw invalid(field, `must be at most ${limit} bytes of text, with no control characters but tabs and line breaks`);
  }
}

export async function randomID(): Promise<string> {
  // Node 18 has no global `crypto`. The name is a variable so that bundlers for other platforms leave it alone.
  const nodeCrypto = "node:crypto";
  const source = globalThis.crypto ?? ((await import(nodeCrypto)) as { webcrypto: Crypto }).webcrypto;
  return source.randomUUID();
}

/** Takes a key as people save it: with a byte-order mark or a newline, in quotes, or as NAME=key. */
export function cleanKey(text: unknown): string {
  if (typeof text !== "string") throw invalid("apiKey", "must be text, or a function that returns it");
  const key = text
    .trim()
    .replace(/^(?:export\s+)?[A-Za-z_]\w*\s*=\s*(?=[^=])/, "")
    .replace(/^(["'])(.*)\1$/, "$2");
  if (/[^!-~]|["']/.test(key)) throw invalid("apiKey", "must be one word of visible ASCII characters");
  return key;
}

export function cleanURL(text: string, index: number): string {
  const url = String(text).trim().replace(/\/+$/, "");
  const [matched, port = 0] = /^https?:\/\/(?:[\w.-]+|\[[\da-f:.]+\])(?::(\d+))?(?:\/[^\s?#,]*)?$/i.exec(url) ?? [];
  // The text is not repeated, since it may hold a password.
  if (!matched || Number(port) > 65535) {
    throw invalid("urls", `number ${index + 1} must be one address of the form http[s]://host[:port][/path]`);
  }
  return url;
}
