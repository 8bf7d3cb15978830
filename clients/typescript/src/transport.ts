// What a client's calls share: its servers and its key. It also makes each try.

import { type Build, Call, type CallOptions } from "./call.js";
import { invalid, type LeaseError, unavailable } from "./errors.js";
import { fetchFresh, isFromNext, reasonOf } from "./fetch.js";
import { Server } from "./server.js";
import { cleanKey, cleanURL, fromEnvironment } from "./settings.js";
import * as time from "./time.js";
import type { ClientOptions } from "./types.js";
import { decode, type Request } from "./wire.js";

export interface Answer<T> {
  reply: T;
  /** When the answered try left. A term's time counts from here. */
  sent: time.Instant;
  /** How many other tries were open when it came. The server may yet spend a commit on each. */
  leftOpen: number;
}

export class Transport {
  readonly retryFor: number;
  servers: Server[] = [];
  current!: Server;
  readKey: (() => string | Promise<string>) | undefined;
  #key: string | undefined;
  keyHasWorked = false;
  #holder: string | undefined;

  constructor({ urls, apiKey, retryFor = "10s" }: ClientOptions) {
    this.retryFor = time.milliseconds("retryFor", retryFor);
    this.#configure({ urls, apiKey });
  }

  /** The label of terms that were given none. */
  get holder(): string {
    return (this.#holder ??= `js-${Math.random().toString(36).slice(2, 10)}`);
  }

  /** A key that is set already stays. */
  #configure({ urls, apiKey }: ClientOptions): void {
    if (typeof apiKey !== "function") apiKey = cleanKey(apiKey ?? "");
    if (urls !== undefined) {
      if (!Array.isArray(urls) || urls.length === 0) throw invalid("urls", "must be a list of at least one server");
      this.servers = urls.map(cleanURL).map((url) => new Server(url));
      this.current = this.servers[0]!;
    }
    if (this.readKey || this.#key) return;
    if (typeof apiKey === "function") [this.readKey, this.#key] = [apiKey, undefined];
    else this.#key = apiKey;
  }

  async call<T>(build: Build<T>, options: CallOptions<T>): Promise<Answer<T>> {
    // This waits for the first call, since a build may load the module that makes the client.
    const settings = this.servers.length === 0 && (await fromEnvironment());
    if (settings && this.servers.length === 0) this.#configure(settings);
    return new Call(this, build, options).run();
  }

  leave(server: Server): void {
    if (this.current === server) this.current = this.servers[this.servers.indexOf(server) + 1] ?? this.servers[0]!;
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
    server: Server,
    { wait = 0, ...request }: Request<T>,
    call: AbortSignal,
    onSilence: (error: LeaseError) => void,
  ): Promise<Omit<Answer<T>, "leftOpen">> {
    const { url } = server;
    const key = (this.#key ??= await this.#newKey(call));
    const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
    const open = time.scope(call, wait + time.ANSWER_LIMIT);
    const sent = new time.Instant();
    // With no other server to go to, silence matters only once the answer is due.
    const watchAfter = (this.servers.length > 1 ? 0 : wait) + time.PROBE_EVERY;
    void server.untilSilent(watchAfter, open.signal).then(() => {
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
      const failure = open.signal.aborted ? "did not answer in time" : `could not be reached (${reasonOf(cause)})`;
      throw unavailable(request.name, `${url} ${failure}`, cause);
    } finally {
      open.abort();
    }

    server.heardAt = performance.now();
    if (response.status === 401) {
      if (this.readKey && this.#key === key) this.#key = undefined;
    } else if (response.status < 500) this.keyHasWorked = true;
    return { reply: decode(request, response, text), sent };
  }
}
