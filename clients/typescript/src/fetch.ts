// The one place that calls `fetch`. A renewal that is answered from a cache would make two holders.

import { randomID } from "./platform.js";

interface Sending {
  method?: string;
  body?: string;
  headers?: Record<string, string>;
  /** Besides ending the request, a signal keeps React from sharing one reply between equal requests. */
  signal?: AbortSignal;
}

/** Connections are the runtime's. Where it uses HTTP/2, as Deno does, a second try may share the first one's. */
export async function fetchFresh(url: string, sending: Sending): Promise<Response> {
  const headers = {
    ...sending.headers,
    "Cache-Control": "no-cache, no-store",
    // A Next.js route can overrule `cache`. Headers are part of its cache's key, so this one never matches.
    "X-Request-Id": await randomID(),
  };
  // A redirect would turn a POST into a GET, or carry the secret elsewhere.
  return fetch(url, { ...sending, ...noStore(url), headers, redirect: "manual" });
}

/** Workers with a compatibility date before 2024-11-11 throw on the option. */
function noStore(url: string): RequestInit {
  try {
    new Request(url, { cache: "no-store" });
    return { cache: "no-store" };
  } catch {
    return {};
  }
}

/** Next.js throws from an uncached fetch to learn that a route cannot run at build time. It must get that error back. */
export function isFromNext(error: unknown): boolean {
  return error instanceof Error && "digest" in error;
}

/** Why a fetch failed, such as an unknown certificate. Node keeps that in the error's cause, and Deno in its text. */
export function reasonOf(failure: unknown): string {
  const { cause = failure } = (failure ?? {}) as Partial<Error>;
  const { message, code } = (cause ?? {}) as { message?: string; code?: string };
  // For a host with several addresses, Node gives only a code.
  return String(message || code || cause).trim();
}
