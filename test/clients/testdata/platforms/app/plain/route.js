import { Client } from "leasesvc";
import { hold } from "../../hold.js";

// Before version 15, Next.js runs such a route during the build, and keeps its response if nothing objects.
export const GET = () => hold(new Client(), "plain");
