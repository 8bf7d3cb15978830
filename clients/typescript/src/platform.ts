// What differs between runtimes. Nothing here is touched until a call needs it.

interface Builtins {
  "node:child_process": typeof import("node:child_process");
  "node:crypto": typeof import("node:crypto");
  "node:fs/promises": typeof import("node:fs/promises");
  "node:os": typeof import("node:os");
}

/** The name is a variable so that bundlers for other platforms leave it alone. */
export function builtin<Name extends keyof Builtins>(name: Name): Promise<Builtins[Name]> {
  return import(/* webpackIgnore: true */ /* @vite-ignore */ name) as Promise<Builtins[Name]>;
}

/** Workers have no `process` unless they ask for it. An empty variable counts as unset. */
export function variable(name: string): string | undefined {
  return globalThis.process?.env[name] || undefined;
}

/** Node 18 has no global `crypto`. */
async function webCrypto(): Promise<Crypto> {
  return globalThis.crypto ?? ((await builtin("node:crypto")).webcrypto as Crypto);
}

export async function randomID(): Promise<string> {
  return (await webCrypto()).randomUUID();
}

export async function sha256(bytes: BufferSource): Promise<string> {
  const sum = await (await webCrypto()).subtle.digest("SHA-256", bytes);
  return Array.from(new Uint8Array(sum), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Such as "Map" or "Null". Unlike `instanceof`, it knows values from another realm, which Jest is full of. */
export function typeOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}
