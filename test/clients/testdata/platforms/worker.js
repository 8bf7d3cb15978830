import { Client } from "leasesvc";
import { hold } from "./hold.js";
import { relayOnce, relayUnderLease } from "./relay.js";

// A module that is shared with other platforms may do this, and a Worker has no `process`.
new Client();

export default {
  async fetch(request, env) {
    const client = new Client({ urls: [env.LEASESVC_URL] });
    const path = new URL(request.url).pathname;
    const relay = { "/once": relayOnce, "/lease": relayUnderLease }[path];
    return relay ? relay(client, await request.text()) : hold(client, path);
  },
};
