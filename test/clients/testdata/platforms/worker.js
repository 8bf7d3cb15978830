import { hold } from "./hold.js";

export default { fetch: (request, env) => hold(env.LEASESVC_URL, new URL(request.url).pathname) };
