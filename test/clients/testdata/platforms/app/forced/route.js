import { Client } from "leasesvc";
import { hold } from "../../hold.js";

// This overrides the `cache` option of every fetch.
export const fetchCache = "force-cache";

export const GET = (request) => hold(new Client(), new URL(request.url).pathname);
