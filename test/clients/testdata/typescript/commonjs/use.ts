// A CommonJS program. It is compiled with each setting of `module` that such programs have.

import { Client, HeldError } from "leasesvc";
import { fakeTerm } from "leasesvc/testing";

const client = new Client();
const id = String(Math.random());

client
  .once("commonjs", id, { fingerprint: id }, () =>
    client.once("commonjs", id, () => 0).catch((e) => e instanceof HeldError),
  )
  .then((held: number | boolean) => console.log(held, fakeTerm().epoch));
