// Plays a sender that delivers its webhooks at least once.

import { HeldError } from "leasesvc";
import { shop } from "./orders.js";
import { POST } from "./webhook.js";

async function deliver(id: string): Promise<void> {
  try {
    const response = await POST(new Request("http://localhost/", { method: "POST", body: JSON.stringify({ id }) }));
    console.log(`${response.status} ${await response.text()}`);
  } catch (error) {
    console.log(error instanceof HeldError ? "held" : String(error));
  }
}

await deliver("1");
shop.whileFulfilling = () => deliver("1");
await deliver("1");
shop.whileFulfilling = async () => {};
await deliver("1");
await deliver("2");
await deliver("free");
await deliver("free");
