// Running a job at each tick. The server says what is due, and when to ask again.

import { Acquisition } from "./acquire.js";
import { HeldError, invalid, isMisrouted, LeaseError, mayMend, orWarn, report, TickTakenError } from "./errors.js";
import { Holding } from "./holding.js";
import * as time from "./time.js";
import type { Transport } from "./transport.js";
import type { EveryOptions, Lease, LeaseOptions, Work } from "./types.js";
import * as wire from "./wire.js";

const OPTIONS =
  /^(holder|ttl|value|priority|preempt|attempts|minHold|lockDelay|confirmWithin|retryFor|signal|onError)$/;

interface Attendance {
  lease: Lease;
  due?: { tick?: string; triggered?: boolean; ttlMs: number };
  askAgainInMs: number;
}

export async function every(
  transport: Transport,
  name: string,
  { schedule, timezone, catchUp, drain = "20s", ...options }: EveryOptions,
  work: Work<unknown>,
): Promise<never> {
  if (!schedule) throw invalid("schedule", "is required");
  // Bad input must not wait for the first tick to show.
  const unknown = Object.keys(options).find((key) => !OPTIONS.test(key));
  if (unknown) throw invalid(unknown, "is not an option of every");
  new Acquisition(transport, name, options);
  const { signal } = options;
  const onError = orWarn(options.onError);
  const drainMs = drain === "forever" ? Infinity : time.milliseconds("drain", drain);
  const late = catchUp === undefined ? undefined : Math.max(time.milliseconds("catchUp", catchUp), time.ALWAYS_IN_TIME);
  const accept = (reply: Attendance) => reply.lease?.name === name && reply.askAgainInMs > 0;

  async function run({ tick, triggered, ttlMs }: NonNullable<Attendance["due"]>): Promise<void> {
    const asked: LeaseOptions = { ...options, ...(tick ? { tick } : { triggered }), onError };
    asked.ttl ??= `${ttlMs}ms`;
    const begin = (wait?: "forever") => Holding.begin(transport, name, { ...asked, wait }, !options.ttl);
    const holding = await begin().catch((error: unknown) => {
      // Standing by in the queue takes the next attempt at once, if the one under way fails.
      if (error instanceof HeldError && (options.attempts ?? 1) > 1 && hasStarted(error)) return begin("forever");
      throw error;
    });
    const working = time.outlasting(signal, drainMs);
    await holding.run(work, { signal: working.signal }).catch((error: unknown) => report(onError, error));
    working.abort();
  }

  // `own` is our schedule as the server writes it. `followed` is the lease's.
  for (let own: string | undefined, followed: string | undefined; ;) {
    let pause = time.SHORTEST_REST; // it lets a replica that stands by take the next attempt
    try {
      const fields = { schedule, timezone, catchUp: late && `${late}ms`, starting: !own || undefined };
      const request = wire.post(wire.about(name, "/attend"), fields, accept);
      const { lease, due, askAgainInMs } = (await transport.call(() => request, { signal })).reply;
      own ??= lease.schedule;
      if (lease.schedule !== own && lease.schedule !== followed) {
        const detail = `Following the schedule "${lease.schedule}", which a newer replica has declared.`;
        report(onError, new LeaseError({ name, code: "conflict", detail }));
      }
      followed = lease.schedule;
      if (due) await run(due);
      else pause = askAgainInMs;
    } catch (error) {
      signal?.throwIfAborted();
      if (mayMend(error) || (own && isMisrouted(error))) report(onError, error);
      else if (!(error instanceof HeldError || error instanceof TickTakenError)) throw error;
    }
    await time.sleep(pause, signal);
  }
}

function hasStarted({ lease, tick }: HeldError): boolean {
  const last = lease?.previous;
  return !!tick && (lease?.tick === tick || (last?.tick === tick && last.outcome !== "unstarted"));
}
