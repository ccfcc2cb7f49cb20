import { randomUUID } from "node:crypto";
import { type AwsCredentials, type Cloud, isAwsRegion, vertexUrl } from "../core/clouds.ts";
import { CavemanError } from "../core/error.ts";
import { AWS_CREDENTIALS_HEADER, type Route, UPSTREAM_HEADER } from "../core/route.ts";
import { PROVIDERS, type Provider } from "../pricing/providers.ts";
import { createAwsLookup, createBedrockResolver } from "./aws.ts";
import { findText, type Layer } from "./config/layers.ts";

/** Where an agent's calls went before Caveman. */
export type UpstreamUrl = {
  url: string;
  /** Takes the place of `url` for a call made with a ChatGPT login. */
  chatGptUrl?: string;
  /** `url` is this cloud's own, and each request goes to the host of its region. */
  byRegion?: Cloud;
  /** Signed calls are signed again, with the credentials that AWS's chain finds from these variables. */
  awsEnv?: Record<string, string>;
};

/** Adds a route and returns the base URL to give the agent. `source` names the place where the upstream is set. */
export type AddRoute = (prefix: string, upstream: UpstreamUrl, source: string) => string;

/** An API whose SDKs take their base URL from a variable. */
type StandardApi = { variable: string; prefix: string; url: string };

const api = (provider: string, variable: string, prefix: string): StandardApi => ({
  variable,
  prefix,
  url: (PROVIDERS[provider] as Provider).baseUrl,
});

export const ANTHROPIC: StandardApi = api("anthropic", "ANTHROPIC_BASE_URL", "/anthropic");
export const OPENAI: StandardApi = api("openai", "OPENAI_BASE_URL", "/openai/v1");
export const GOOGLE: StandardApi = api("google", "GOOGLE_GEMINI_BASE_URL", "/google");

/** Routes the API to where the first layer with its variable points, or else to the provider. */
export function routeApi(route: AddRoute, { variable, prefix, url }: StandardApi, layers: Layer[]): string {
  const found = findText(layers, variable);
  return route(prefix, { url: found?.text ?? url }, found?.source.replace("the environment", variable) ?? variable);
}

function chooseUpstream({ url, chatGptUrl, byRegion, awsEnv = {} }: UpstreamUrl): Route["upstream"] {
  if (byRegion === "vertex") return (_, path) => vertexUrl(path);
  if (byRegion === "bedrock") {
    const region = new URL(url).hostname.split(".")[1] as string;
    return createBedrockResolver(awsEnv, isAwsRegion(region) ? region : undefined);
  }
  return chatGptUrl ? (headers) => (headers.has("chatgpt-account-id") ? chatGptUrl : url) : url;
}

export function routeTo(prefix: string, upstream: UpstreamUrl): Route {
  const { awsEnv } = upstream;
  return { prefix, upstream: chooseUpstream(upstream), ...(awsEnv && { findAwsCredentials: createAwsLookup(awsEnv) }) };
}

/** The value is left out of the error, because a URL can hold a key. */
export function checkUpstream({ url }: UpstreamUrl, source: string): void {
  if (/^https?:$/.test(URL.parse(url)?.protocol ?? "")) return;
  throw new CavemanError("invalid_base_url", {
    kind: "usage",
    message: `The base URL in ${source} is not an http:// or https:// address.`,
    hint: "Correct it, or remove it to use the provider's own.",
  });
}

/** Without the login and the query, either of which can hold a key. */
export function showUrl(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname.replace(/\/$/, "");
}

/** Each call on this route names its own upstream. The prefix cannot be guessed, so no other program can use it. */
export function relayRoute(): Route {
  return {
    prefix: `/relay/${randomUUID()}`,
    upstream: (headers: Headers): string => headers.get(UPSTREAM_HEADER) ?? "",
    findAwsCredentials(headers: Headers) {
      const handed = headers.get(AWS_CREDENTIALS_HEADER);
      return handed ? async (): Promise<AwsCredentials> => JSON.parse(handed) : undefined;
    },
  };
}

/** A `fetch` that sends each call to such a route, and names its upstream. */
export function fetchThrough(relayUrl: string): typeof fetch {
  function relayed(href: string, init: RequestInit): Promise<Response> {
    const target = new URL(href);
    const headers = new Headers(init.headers);
    headers.set(UPSTREAM_HEADER, new URL("/", target).href);
    return fetch(relayUrl + target.pathname + target.search, { ...init, headers, proxy: false } as RequestInit);
  }
  return relayed as typeof fetch;
}

/**
 * For an agent that knows dozens of providers and adapts its requests to each one's address. The script runs inside
 * it and diverts a model call only as it leaves, so every provider is covered and the request stays as it was.
 */
export function createRelay(proxyOrigin: string): { route: Route; script: string } {
  const route = relayRoute();
  const script = String.raw`
const MODEL_CALL = /(\/messages|\/responses|\/chat\/completions|:(streamG|g)enerateContent)$/;

// The agent may load this again, or replace fetch with a newer one.
function divert() {
  if (globalThis.fetch.divertsToCaveman) return;
  const direct = globalThis.fetch;
  function diverted(input, init) {
    const request = input instanceof Request ? input : undefined;
    const url = URL.parse(request?.url ?? input);
    const isPost = (init?.method ?? request?.method)?.toUpperCase() === "POST";
    const isModelCall = isPost && url && MODEL_CALL.test(url.pathname) && !url.searchParams.has("sessionId");
    if (!isModelCall || url.origin === "${proxyOrigin}") return direct(input, init);
    const headers = new Headers(init?.headers ?? request?.headers);
    headers.set("${UPSTREAM_HEADER}", url.origin);
    const target = "${proxyOrigin}${route.prefix}" + url.pathname + url.search;
    return direct(request ? new Request(target, request) : target, { ...init, headers });
  }
  globalThis.fetch = Object.assign(diverted, direct, { divertsToCaveman: true });
  // A client that cannot open its socket falls back to HTTP.
  globalThis.WebSocket = new Proxy(globalThis.WebSocket, {
    construct(Socket, args, newTarget) {
      if (MODEL_CALL.test(URL.parse(args[0])?.pathname ?? "")) throw new Error("Caveman relays model calls over HTTP.");
      return Reflect.construct(Socket, args, newTarget);
    },
  });
}
divert();
`;
  return { route, script };
}
