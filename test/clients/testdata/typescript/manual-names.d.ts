// The user's own names, which the examples in docs/reference/typescript.md use.

declare function report(tick: string | undefined, signal: AbortSignal): Promise<void>;
declare function consume(slot: number | undefined, signal: AbortSignal): Promise<void>;
declare function serve(epoch: number, signal: AbortSignal): Promise<void>;
declare function exportPages(term: import("leasesvc").Term): Promise<void>;
