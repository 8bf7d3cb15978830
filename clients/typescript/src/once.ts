// Doing a thing once, and giving every caller the same answer.

import { DoneError, invalid, LeaseError } from "./errors.js";
import { Holding } from "./holding.js";
import { failingStatus, MAX_RESULT, restore, store } from "./stored.js";
import type { Transport } from "./transport.js";
import type { OnceOptions, Work } from "./types.js";
import { byteLength } from "./wire.js";

export function onceName(scope: unknown, id: unknown): string {
  const isText = (value: unknown) => typeof value === "string" && value.trim() !== "";
  // Beyond 2^53, different ids round to one number.
  const isNumber = typeof id === "bigint" || (typeof id === "number" && Math.abs(id) <= Number.MAX_SAFE_INTEGER);
  const why = "or different calls would count as one";
  if (!isText(scope)) throw invalid("scope", `must be text that is not empty, ${why}`);
  if (!isText(id) && !isNumber) throw invalid("id", `must be text that is not empty, or an exact number, ${why}`);
  return `${String(scope)}/${String(id)}`;
}

export async function once(transport: Transport, name: string, options: OnceOptions, work: Work<unknown>) {
  let holding: Holding;
  try {
    holding = await Holding.begin(transport, name, { ...options, once: true });
  } catch (error) {
    if (!(error instanceof DoneError) || error.result === undefined || error.leaseName !== name) throw error;
    try {
      return restore(error.result);
    } catch {
      throw error; // a plain release may leave any text
    }
  }

  let unstorable: unknown;
  const value = await holding.run(async (term) => {
    const value = await work(term);
    if (failingStatus(value)) return value;
    holding.complete();
    try {
      const stored = await store(name, value, "The work is done but has no result");
      const size = byteLength(stored.text);
      const detail = `The work is done but has no result, as its value has ${size} bytes of JSON, over ${MAX_RESULT}.`;
      if (size > MAX_RESULT) throw new LeaseError({ name, code: "unstorable", detail });
      holding.complete(stored.text);
      return stored.value;
    } catch (error) {
      unstorable = error; // throwing it here would fail the work
    }
  });
  if (unstorable) throw unstorable as LeaseError;
  return value;
}
