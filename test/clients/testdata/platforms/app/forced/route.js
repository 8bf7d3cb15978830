import { hold } from "../../hold.js";

// This overrides the `cache` option of every fetch.
export const fetchCache = "force-cache";

export const GET = (request) => hold(process.env.LEASESVC_URL, new URL(request.url).pathname);
