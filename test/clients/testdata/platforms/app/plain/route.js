import { hold } from "../../hold.js";

// Before version 15, Next.js runs such a route during the build, and keeps its response if nothing objects.
export const GET = () => hold(process.env.LEASESVC_URL, "plain");
