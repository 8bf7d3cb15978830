// An ES module, one of whose dependencies requires the client.

import { createRequire } from "node:module";
import { HeldError } from "leasesvc";

console.log(new (createRequire(import.meta.url)("leasesvc").HeldError)() instanceof HeldError);
