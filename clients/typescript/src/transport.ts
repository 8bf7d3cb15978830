// What a client's calls share: its servers, its key, and how slow answers have been. It also makes each try.

import { type Build, Call, type CallOptions } from "./call.js";
import { invalid, type LeaseError, unavailable } from "./errors.js";
import { fetchFresh, isFromNext } from "./fetch.js";
import * as time from "./time.js";
import type { ClientOptions } from "./types.js";
import { cleanKey, cleanURL, decode, type Request } from "./wire.js";

export interface Answer<T> {
  reply: T;
  headers: Headers;
  /** When the answered try left. A term's time counts from here. */
  sent: time.Instant;
}

/** One sending of a request. */
export interface Try {
  server: number;
  /** Its server has answered /healthz meanwhile. */
  probed: boolean;
}

export class Transport {
  readonly retryFor: number;
  readonly urls: string[];
  current = 0;
  readonly readKey: (() => string | Promise<string>) | undefined;
  #key: string | undefined;
  keyHasWorked = false;
  #slowest = { took: 0, seen: new time.Instant() };

  constructor({ urls, apiKey, retryFor = "10s" }: ClientOptions) {
    if (!(urls instanceof Array) || urls.length === 0) throw invalid("urls", "must be a list of at least one server");
    this.urls = urls.map(cleanURL);
    this.retryFor = time.milliseconds("retryFor", retryFor);
    if (typeof apiKey === "function") this.readKey = apiKey;
    else this.#key = cleanKey(apiKey ?? "");
  }

  /** How long the slowest recent answer took. */
  get slowness(): number {
    return this.#slowest.seen.age() > time.SLOWNESS_MEMORY ? 0 : this.#slowest.took;
  }

  call<T>(build: Build<T>, options: CallOptions = {}): Promise<Answer<T>> {
    return new Call(this, build, options).run();
  }

  leave(server: number): void {
    if (this.current === server) this.current = (server + 1) % this.urls.length;
  }

  /** Gives up on a function that hangs, so that the call can end. */
  async #newKey(call: AbortSignal): Promise<string> {
    const reading = time.scope(call);
    const tooLate = time.sleep(time.NEW_KEY_LIMIT, reading.signal).then(() => {
      throw unavailable(undefined, "the apiKey function did not return in time");
    });
    try {
      return cleanKey(await Promise.race([tooLate, (async () => this.readKey!())()]));
    } finally {
      reading.abort();
    }
  }

  /** Makes one try. If its server falls silent it says so, and may still return an answer later. */
  async exchange<T>(
    attempt: Try,
    { wait = 0, ...request }: Request<T>,
    call: AbortSignal,
    onSilence: (error: LeaseError) => void,
  ): Promise<Answer<T>> {
    const url = this.urls[attempt.server]!;
    const key = (this.#key ??= await this.#newKey(call));
    const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
    const open = time.scope(call, wait + time.ANSWER_LIMIT);
    const sent = new time.Instant();
    void untilSilent(url, attempt, open.signal).then(() => {
      if (open.signal.aborted) return;
      onSilence(unavailable(request.name, `${url} stopped answering`));
      if (wait > time.FIRST_WAIT) open.abort(); // the wait goes on elsewhere
    });

    let response: Response, text: string;
    try {
      const { method, body, path } = request;
      response = await fetchFresh(url + path, { method, body, headers, signal: open.signal });
      text = await response.text();
    } catch (cause) {
      if (isFromNext(cause)) throw cause;
      const failure = open.signal.aborted ? "did not answer in time" : "could not be reached";
      throw unavailable(request.name, `${url} ${failure}`, cause);
    } finally {
      open.abort();
    }

    if (response.status === 401) {
      if (this.readKey && this.#key === key) this.#key = undefined;
    } else if (response.status < 500) {
      this.keyHasWorked = true;
      const took = Math.min(sent.age() - wait, time.SLOWEST_WRITE);
      if (took >= this.slowness) this.#slowest = { took, seen: new time.Instant() };
    }
    const reply = decode(request, response, text);
    this.current = attempt.server;
    return { reply, headers: response.headers, sent };
  }
}

/** Resolves when the server ignores a probe, or the try ends. One that refuses the connection may be draining. */
async function untilSilent(url: string, attempt: Try, open: AbortSignal): Promise<void> {
  for (let silent = false; !silent;) {
    await time.sleep(time.PROBE_EVERY, open);
    if (open.aborted) return;
    const probe = time.scope(open, time.PROBE_LIMIT);
    try {
      await (await fetchFresh(`${url}/healthz`, { signal: probe.signal })).text();
      attempt.probed = true;
    } catch {
      silent = probe.signal.aborted;
    } finally {
      probe.abort();
    }
  }
}
