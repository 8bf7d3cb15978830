// Where the servers are, and the key to show them.

import { invalid } from "./errors.js";
import { fetchFresh, isFromNext } from "./fetch.js";
import { builtin, variable } from "./platform.js";
import type { ClientOptions } from "./types.js";

export async function fromEnvironment(): Promise<ClientOptions> {
  const urls = variable("LEASESVC_URL")?.match(/[^\s,]+/g);
  if (!urls) {
    // A Next.js build may lack the variable. Any uncached fetch makes it leave the route for later.
    await fetchFresh("data:,", {}).catch((error: unknown) => {
      if (isFromNext(error)) throw error;
    });
    throw invalid("urls", "is missing: set LEASESVC_URL, or give `urls` to the client");
  }
  const file = variable("LEASESVC_API_KEY_FILE");
  return { urls, apiKey: file ? () => readKeyFile(file) : variable("LEASESVC_API_KEY") };
}

async function readKeyFile(path: string): Promise<string> {
  try {
    return await (await builtin("node:fs/promises")).readFile(path, "utf8");
  } catch (error) {
    throw invalid("apiKey", `cannot be read from LEASESVC_API_KEY_FILE: ${String(error)}`);
  }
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
