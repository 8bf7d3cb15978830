// Turning the value of work that is done once into text, and back.

import { LeaseError } from "./errors.js";
import { typeOf } from "./platform.js";

/** The server's limit, in bytes. */
export const MAX_RESULT = 16 * 1024;
/** The one member of the object that stands for a `Response`. */
const RESPONSE = "leasesvc.response";
const PLAIN_TYPES = ["Object", "Array", "String", "Number", "Boolean", "Null"];

type StoredResponse = ResponseInit & { text?: string; base64?: string };

export function isResponse(value: unknown): value is Response {
  return value instanceof Response || typeOf(value) === "Response";
}

/** Returns a status from 500 to 599, if the value is a `Response` or a Lambda's answer that has one. */
export function failingStatus(value: unknown): number | undefined {
  const status = Number(isResponse(value) ? value.status : (value as { statusCode?: unknown } | null)?.statusCode);
  return status >= 500 && status < 600 ? status : undefined;
}

/** Also returns the value as later callers will get it. `outcome` says what a failure here means for the work. */
export async function store(name: string, value: unknown, outcome: string): Promise<{ text: string; value: unknown }> {
  try {
    if (Object.hasOwn(value ?? {}, RESPONSE)) throw new TypeError(`the member "${RESPONSE}" is reserved`);
    const plain = isResponse(value) ? { [RESPONSE]: await flatten(value) } : value;
    const text = plain === undefined ? "" : JSON.stringify(plain, refuseLossy);
    return { text, value: restore(text) };
  } catch (cause) {
    const detail = `${outcome}, as its value cannot be stored as JSON: ${(cause as Error | undefined)?.message}`;
    throw new LeaseError({ name, code: "unstorable", detail }, cause);
  }
}

export function restore(text: string): unknown {
  const value = (text === "" ? undefined : JSON.parse(text)) as { [RESPONSE]?: StoredResponse } | undefined;
  if (!value?.[RESPONSE]) return value;
  const { text: body = "", base64, ...init } = value[RESPONSE];
  const bytes = base64 ? Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)) : new TextEncoder().encode(body);
  // A status such as 204 allows no body, not even an empty one.
  return new Response(bytes.length ? bytes : null, init);
}

/** Is given each value after its `toJSON`, and throws where JSON would drop or change it in silence. */
function refuseLossy(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const refuse = (what: string) => new TypeError(`${key ? JSON.stringify(key) : "it"} is ${what}`);
  const type = typeOf(value);
  if (value === undefined && key && !Array.isArray(this)) return value; // absent reads as undefined too
  if (!PLAIN_TYPES.includes(type)) throw refuse(`of the type ${type}`);
  if (typeof value === "number" && !Number.isFinite(value)) throw refuse(`${value}`);
  if (value === null && typeOf(this[key]) === "Date") throw refuse("an invalid Date");
  // A class that shows no member keeps its state where JSON cannot see it.
  const maker = type === "Object" && Object.keys(value!).length === 0 && value!.constructor?.name;
  if (maker && maker !== "Object") throw refuse(`of the class ${maker}`);
  return value;
}

async function flatten(response: Response): Promise<StoredResponse> {
  // `fetch` has decoded the body that these describe.
  const isStale = (name: string) => response.url && /^(content-(encoding|length)|transfer-encoding)$/.test(name);
  const headers = [...response.headers].filter(([name]) => !isStale(name));
  const head = { status: response.status, statusText: response.statusText, headers };
  const bytes = new Uint8Array(await response.arrayBuffer());
  try {
    return { ...head, text: new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes) };
  } catch {
    return { ...head, base64: btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")) };
  }
}
