// Telling a frozen server from a slow one.

import { fetchFresh } from "./fetch.js";
import * as time from "./time.js";

/**
 * The tries that wait on a server take turns to probe it, so more of them make no more probes.
 * They share only readings of `performance.now()`, since a Worker's request cannot use another's timers or signals.
 */
export class Server {
  heardAt = -Infinity;
  #silentAt = -Infinity;
  #nextProbe = -Infinity;

  constructor(readonly url: string) {}

  /** Watches the server from a time on. It resolves when a probe goes unanswered, or the try ends. */
  async untilSilent(after: number, open: AbortSignal): Promise<void> {
    await time.sleep(after, open);
    const watchedFrom = performance.now();
    while (!open.aborted && this.#silentAt <= watchedFrom) {
      if (performance.now() >= this.#nextProbe) await this.#probe(open);
      else await time.sleep(time.HEALTH_CHECK, open);
    }
  }

  async #probe(open: AbortSignal): Promise<void> {
    const began = performance.now();
    this.#nextProbe = began + time.PROBE_LIMIT + time.PROBE_EVERY;
    const probe = time.scope(open, time.PROBE_LIMIT);
    try {
      await (await fetchFresh(`${this.url}/healthz`, { signal: probe.signal })).text();
      this.heardAt = performance.now();
    } catch {
      // A server that refuses the connection may be draining, and one that answers other requests is only busy.
      if (probe.signal.aborted && !open.aborted && this.heardAt <= began) this.#silentAt = performance.now();
    } finally {
      probe.abort();
      // If this try has ended, another takes over at once.
      this.#nextProbe = open.aborted ? began : performance.now() + time.PROBE_EVERY;
    }
  }
}
