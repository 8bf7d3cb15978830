// The user's own names, which the examples in docs/typescript.md use.

declare const order: { id: string; body: string };
declare function charge(order: object, signal: AbortSignal): Promise<{ receipt: string }>;
declare function report(tick: string | undefined, signal: AbortSignal): Promise<void>;
declare function consume(slot: number | undefined, signal: AbortSignal): Promise<void>;
declare function pagesAfter(cursor: string | undefined): AsyncIterable<{ cursor: string }>;
declare function copy(page: object, epoch: number): Promise<void>;
declare function serve(epoch: number, signal: AbortSignal): Promise<void>;
declare function readSecret(name: string): Promise<string>;
declare function exportPages(term: import("leasesvc").Term): Promise<void>;
