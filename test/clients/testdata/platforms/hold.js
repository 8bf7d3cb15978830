// Works for longer than its TTL, and repeats a read. A cache would let the rival in, or show a stale state.
export async function hold(client, name) {
  const during = await client.withLease(name, { ttl: "9s" }, async (term) => {
    const { state } = await client.get(name);
    await new Promise((resolve) => setTimeout(resolve, 12_000));
    term.check();
    const rival = await client.acquire(name).then(
      () => "admitted",
      (error) => error.code,
    );
    return `epoch ${term.epoch} ${state}, rival ${rival}`;
  });
  return new Response(`${during}, then ${(await client.get(name)).state}`);
}
