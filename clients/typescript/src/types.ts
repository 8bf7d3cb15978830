/** A length of time with its unit, such as `"30s"`. A bare number is refused, since 30000 could be eight hours. */
export type Duration = `${number}${Unit}` | `${number}${Unit}${number}${Unit}`;
type Unit = "ms" | "s" | "m" | "h" | "d";

export interface ClientOptions {
  /** Servers that share one database. The client stays with one until it fails. The default is LEASESVC_URL. */
  urls?: readonly string[];
  /** A function is called for the first request, and again after a server refuses the key. */
  apiKey?: string | (() => string | Promise<string>) | undefined;
  /** How long a call outlasts an outage. The default is 10s. */
  retryFor?: Duration;
}

export interface Abortable {
  signal?: AbortSignal | undefined;
}

export interface LeaseOptions extends Abortable {
  /** A label for people. It grants nothing. Calls that run work default to a random label for each client. */
  holder?: string;
  /** How long the term outlives its last renewal. The default is 30s. */
  ttl?: Duration;
  /** Text that is published with the term, such as the holder's address. */
  value?: string;
  /** How long to queue for a held lease. It outlasts outages, and does not limit the work. */
  wait?: Duration | "forever";
  /** Orders the queue, highest first. */
  priority?: number;
  /** Lets a waiting candidate revoke a holder of lower priority, if both set it. */
  preempt?: boolean;
  /** A cron schedule. The request is for the tick that is current at the call. */
  schedule?: string;
  /** By default the lease's, if that has the same schedule, and otherwise UTC. */
  timezone?: string;
  /** Names the scheduled time outright. */
  tick?: Date | string;
  /** How often a tick may be started. The default is once. */
  attempts?: number;
  /** Allows this many holders at once. */
  slots?: number;
  /** Grants the name until one term succeeds. Later calls throw `DoneError`. */
  once?: boolean;
  /** With `once`, the request's content, of any size. A later call with another is refused as a `conflict`. */
  fingerprint?: string | ArrayBuffer | ArrayBufferView;
  /** Deletes the lease once it has been free for this long. The default with `once` is 7d. */
  retain?: Duration;
  /** Keeps others out for this long from the start of the term. */
  minHold?: Duration;
  /** Keeps others out for this long if the term expires. */
  lockDelay?: Duration;
  /** Makes a grant lapse this soon unless it is renewed. `withLease` sets it with a tick or a long wait. */
  confirmWithin?: Duration;
  /** Replaces the client's `retryFor` while the lease is asked for. */
  retryFor?: Duration;
  /** Hears of the errors that a call goes on after. */
  onError?: (error: unknown) => void;
}

export type CampaignOptions = Omit<LeaseOptions, "wait" | "schedule" | "timezone" | "tick" | "attempts">;

export type OnceOptions = Omit<LeaseOptions, "once" | "schedule" | "timezone" | "tick" | "attempts" | "slots">;

export type ShareOptions = Omit<CampaignOptions, "slots" | "once" | "fingerprint" | "preempt">;

export interface EveryOptions extends Omit<
  LeaseOptions,
  "tick" | "slots" | "once" | "fingerprint" | "retain" | "wait"
> {
  schedule: string;
  /** How late a tick is started that no replica could start on time. The default is 1h. */
  catchUp?: Duration;
  /** How long running work may go on after the signal has aborted. The default is 20s. */
  drain?: Duration | "forever";
}

export type ID = string | number | bigint;

/** A value as it is read back from JSON, where a `Date` is text. A `Response` is rebuilt. */
export type Stored<T> = T extends Response
  ? Response
  : T extends { toJSON(): infer Plain }
    ? Plain
    : T extends object
      ? { [Key in keyof T]: Stored<T[Key]> }
      : T;

/** A Pool, Client or PoolClient of node-postgres. */
export interface Database {
  query(sql: string, values?: unknown[]): Promise<{ command: string; rows: unknown[] }>;
  on(event: "error", listener: (error: unknown) => void): Database;
  off(event: "error", listener: (error: unknown) => void): Database;
}

/** What a transaction's work gets: a pool's client, or else the client itself. */
export type Connection<DB> = DB extends {
  totalCount: number;
  connect(): Promise<infer C>;
  connect(callback: never): void;
}
  ? C
  : DB;

/** What a release records. */
export interface Outcome {
  /** 0 is a success. */
  exitCode?: number;
  note?: string;
  checkpoint?: string;
}

export interface Result extends Outcome {
  /** The work is complete, so the release records a success whatever is thrown or aborted after this. */
  succeeded?: boolean;
}

/** One unbroken time with a lease, as its work sees it. Its members may be destructured. */
export interface Term {
  /** The term's number and its fencing token. It can exceed 32 bits, and never 53. */
  readonly epoch: number;
  /**
   * Aborts when the lease is lost, when the caller's signal does, and when the work has returned anything but a stream
   * or a `Response`.
   */
  readonly signal: AbortSignal;
  /** The lease as it was granted, with its `tick`, `attempt` and `previous` term. */
  readonly lease: Lease;
  readonly slot: number | undefined;
  /** The checkpoint that came with the grant, or the one that was last saved. */
  readonly checkpoint: string | undefined;
  /** Throws if the work must stop. It reads the clocks, so after a freeze it knows before the signal does. */
  readonly check: () => void;
  /** The milliseconds until the work must have stopped, because a rival may start soon after. */
  readonly remainingMs: () => number;
  /** Stores up to 4 KiB that outlives the term. If this fails, the release tries to store it again. */
  readonly save: (checkpoint: string) => Promise<void>;
  /** Replaces the value that observers see. */
  readonly publish: (value: string) => Promise<void>;
  /** Chooses what the release records. Without `succeeded`, a throw, a loss or an abort is still a failure. */
  readonly setResult: (result: Result) => void;
  /**
   * Runs the work in a fenced transaction, at the connection's default isolation level, and commits it, or rolls back
   * if the work throws. It throws `LostError` if a later term has begun there.
   */
  readonly transaction: <DB extends Database, T>(db: DB, work: (tx: Connection<DB>) => T | Promise<T>) => Promise<T>;
  /** The same, for the last transaction of a `once` name or a tick. A later term gets its value, and runs no work. */
  readonly finish: <DB extends Database, T>(db: DB, work: (tx: Connection<DB>) => T | Promise<T>) => Promise<Stored<T>>;
}

export type Work<T> = (term: Term) => T | Promise<T>;

export interface RenewOptions {
  epoch?: number;
  ttl?: Duration;
  value?: string;
  checkpoint?: string;
}

export interface ReleaseOptions extends Outcome {
  epoch?: number;
  /** Up to 16 KiB that says the work has succeeded. After `once`, later callers find it in their `DoneError`. */
  result?: string;
  /** Nothing ran, so the tick gets its attempt back. */
  unstarted?: boolean;
}

export interface ExpectOptions {
  schedule?: string;
  timezone?: string;
  held?: boolean;
  late?: Duration;
  failures?: number;
  group?: string;
  none?: boolean;
}

export interface ListOptions {
  prefix?: string;
  state?: Lease["state"];
  attention?: boolean;
  after?: string | undefined;
  limit?: number;
}

export type BatchEntry =
  | ({ op: "acquire"; name: string; secret?: string } & Omit<LeaseOptions, "wait" | "retryFor" | "onError" | "signal">)
  | ({ op: "renew"; name: string; secret: string } & RenewOptions)
  | ({ op: "release"; name: string; secret: string } & ReleaseOptions);

/** A lease as the server shows it, with names in camel case. Times are RFC 3339 text. */
export interface Lease {
  name: string;
  state: "held" | "revoked" | "free";
  epoch: number;
  cursor: string;
  holder?: string;
  value?: string;
  priority?: number;
  ttlMs?: number;
  acquiredAt?: string;
  expiresAt?: string;
  expiresInMs?: number;
  unconfirmed?: boolean;
  sequence?: number;
  revokeReason?: string;
  triggered?: boolean;
  once?: boolean;
  /** The hash of the name's first fingerprint. Only a grant has it. */
  fingerprint?: string;
  tick?: string;
  attempt?: number;
  attempts?: number;
  availableAt?: string;
  schedule?: string;
  timezone?: string;
  nextTick?: string;
  overdue?: boolean;
  missedTick?: string;
  retryTick?: string;
  trouble?: "unreadable" | "future" | "overdue" | "failed" | "crontab";
  crontabTrouble?: string;
  triggerWaiting?: boolean;
  catchUpMs?: number;
  line?: { number: number; program: string; waiting?: boolean };
  expect?: { held?: boolean; lateMs: number; failures: number; group?: string };
  paused?: { until?: string; reason?: string; key?: string };
  slot?: number;
  slots?: Lease[];
  checkpoint?: string;
  done?: boolean;
  retainMs?: number;
  successor?: string;
  lastSuccessAt?: string;
  previous?: EndedTerm;
  candidates?: { holder: string; priority: number; slots?: number }[];
}

export interface Grant extends Lease {
  /** A console does not show it, but JSON has it. */
  readonly secret: string;
  ttlMs: number;
}

export interface EndedTerm {
  epoch: number;
  holder: string;
  acquiredAt: string;
  endedAt: string;
  outcome: "released" | "failed" | "expired" | "revoked" | "preempted" | "unstarted";
  exitCode?: number;
  note?: string;
  reason?: string;
  tick?: string;
  attempt?: number;
  triggered?: boolean;
  key?: string;
  revokedBy?: string;
  forced?: boolean;
  revocations?: { reason?: string; key?: string; forced?: boolean }[];
}

export interface Page {
  leases: Lease[];
  /** The `after` of the next page. It is absent on the last. */
  next?: string;
}

export interface Output {
  epoch: number;
  output: string;
  truncated: boolean;
}

/** The server's account of a refusal. */
export interface Problem {
  /** The lease that the request was about. */
  name?: string | undefined;
  status?: number;
  code: string;
  detail: string;
  reason?: string;
  field?: string;
  tick?: string;
  checkpoint?: string;
  result?: string;
  lease?: Lease;
  /** The seconds that the server asks the caller to wait. */
  retryAfter?: number;
}
