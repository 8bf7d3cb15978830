// Jest runs this with no settings. Its realm is not that of Node's own modules.

const { Client, HeldError, LostError } = require("leasesvc");
const { fakeTerm, startServer } = require("leasesvc/testing");

test("the client works against a test's own server", async () => {
  const server = await startServer({ binary: process.env.BINARY });
  try {
    const client = new Client({ urls: [server.url] });
    const work = jest.fn(async () => {
      await expect(client.once("jest", 1, work)).rejects.toBeInstanceOf(HeldError);
      return Response.json({ paid: true }).json();
    });
    for (const fingerprint of [Buffer.from("body"), await new Response("body").arrayBuffer()]) {
      expect(await client.once("jest", 1, { fingerprint }, work)).toEqual({ paid: true });
    }
    expect(work).toHaveBeenCalledTimes(1);
  } finally {
    await server.stop();
  }
}, 60_000);

test("a fake term is lost", () => {
  const term = fakeTerm();
  term.lose();
  expect(term.check).toThrow(LostError);
});
