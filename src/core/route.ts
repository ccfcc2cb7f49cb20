import type { LoadAwsCredentials } from "./clouds.ts";

/** A request to the proxy under `prefix` goes to `upstream`, with the rest of its path and its query kept. */
export type Route = {
  /** Such as `/openai/v1`. */
  prefix: string;
  /** A base URL, or a choice of one for each request, where a login or a region decides it. */
  upstream: string | ((headers: Headers, path: string) => string | Promise<string>);
  /** What to sign a request again with. Every local user can reach the proxy, so such a route's prefix holds a secret. */
  findAwsCredentials?(headers: Headers): LoadAwsCredentials | undefined;
};

/** A client with many providers may name the one that it wants here, for its route to read. It is never forwarded. */
export const UPSTREAM_HEADER = "x-caveman-upstream";

/** Lists a call's ledger reservations for a Caveman proxy on its way, so that it counts once. No provider is sent it. */
export const RESERVATIONS_HEADER = "x-caveman-reservations";

/** Hands AWS credentials to a Caveman proxy on a call's way, so that it signs what it sends. No provider is sent it. */
export const AWS_CREDENTIALS_HEADER = "x-caveman-aws-credentials";
