import { Client } from "leasesvc";
import { relayOnce } from "../../relay.js";

// The build loads this module, and has no LEASESVC_URL.
const client = new Client();

export const POST = async (request) => relayOnce(client, await request.text());
