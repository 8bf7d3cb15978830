// The user's own code, which the webhook in docs/once.md imports.

export const shop = { calls: 0, whileFulfilling: async () => {} };

export async function verifiedEvent(request: Request): Promise<{ id: string }> {
  return request.json();
}

export async function fulfil(event: { id: string }, signal: AbortSignal): Promise<string | undefined> {
  console.log(`fulfilling ${event.id}`);
  if (++shop.calls === 1) throw new Error("out of stock");
  await shop.whileFulfilling();
  signal.throwIfAborted();
  return event.id === "free" ? undefined : `receipt ${shop.calls}`;
}
