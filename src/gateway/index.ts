import type { CallRecord, Service } from "../core/call.ts";
import type { LoadAwsCredentials } from "../core/clouds.ts";
import type { RequestChanges } from "../core/prompt.ts";
import { AWS_CREDENTIALS_HEADER, RESERVATIONS_HEADER, UPSTREAM_HEADER } from "../core/route.ts";
import { CONTENT_REJECTED, type Transport } from "../pipeline/call.ts";
import type { Pipeline, SendOptions } from "../pipeline/index.ts";
import { providerAt, regionAt } from "../pricing/providers.ts";
import { createBillingTracker, readCaller, readQuota } from "../wire/headers.ts";
import { type Endpoint, findEndpoint } from "../wire/transport.ts";
import { signAgain, withCredentials } from "./aws-signing.ts";
import { noteProfile, withProfileModel } from "./bedrock-profiles.ts";
import { type FindProcess, type KnownClient, offerCacheAccess } from "./cache-access.ts";
import { cloudService, servedModel, withoutStreaming } from "./clouds.ts";
import { decodeBody, readBody, readCall } from "./request.ts";
import { createDecodingMeter, readRejection, relay } from "./response.ts";
import { checkUnmetered } from "./unmetered.ts";
import { endToEnd, isLoopback, neverArrived, sendUpstream } from "./upstream.ts";

export type GatewayOptions = SendOptions & {
  /** Whose prices apply, where the upstream's host would not say. */
  provider?: string;
  /** These label every call, in place of what the request's headers say. */
  thread?: string;
  subagent?: string;
  purpose?: CallRecord["purpose"];
  /** Tool results that a request holds only by these names, so that they need not be written out and read back. */
  resultsByName?: ReadonlyMap<string, string>;
  /** What sends the requests; the global `fetch` by default. */
  fetch?: typeof fetch;
  /** What the caller knows of its client, where the request's headers would not say. */
  client?: KnownClient;
};

/** Both methods throw the guard's refusal, and a failed connection's error, unchanged. */
export type Gateway = {
  /** For a server: sends its request on to `url`. Under Bun the response keeps its content encoding. */
  forward(request: Request, url: URL, findProcess?: FindProcess, aws?: LoadAwsCredentials): Promise<Response>;
  /** A drop-in `fetch` for a client in this process. */
  fetch: typeof fetch;
};

/** A request on its way upstream. `isServed` is false for a caller of `fetch` in this process. */
type Outgoing = {
  request: Request;
  url: URL;
  isServed: boolean;
  findProcess?: FindProcess | undefined;
  aws?: LoadAwsCredentials | undefined;
};

/** What was worked out about a model call before it entered the pipeline. */
type Prepared = {
  endpoint: Endpoint;
  headers: Headers;
  region: Service | undefined;
  bodyWith(changes: RequestChanges): Uint8Array;
  /** The answer, if the call has left already. */
  early: Promise<Response> | undefined;
};

function headersToSend({ request, isServed }: Outgoing): Headers {
  const headers = endToEnd(request.headers);
  for (const name of ["host", "expect", UPSTREAM_HEADER, RESERVATIONS_HEADER, AWS_CREDENTIALS_HEADER])
    headers.delete(name);
  // Node's fetch decodes a body but keeps its `content-encoding`, and a caller of `fetch` expects it decoded.
  if (!isServed || !process.versions.bun) headers.set("accept-encoding", "identity");
  return headers;
}

/** The pipeline as `Request → Response`. Requests that are not model calls are relayed as they are. */
export function createGateway(pipeline: Pipeline, options: GatewayOptions = {}): Gateway {
  const { catalog, onProblem } = pipeline;
  const { resultsByName } = options;
  const trackBilling = createBillingTracker();

  /** A served gateway has a `fetch` of its own only when it relays through another session. */
  const sign: typeof signAgain = (url, sending, aws) =>
    options.fetch ? withCredentials(sending.headers, aws) : signAgain(url, sending, aws);

  /** Another Caveman session can only be on this machine, or behind the `fetch` of a nested one. */
  function passOn(reservations: string[] | undefined, url: URL, headers: Headers): void {
    if (reservations && (options.fetch || isLoopback(url.hostname)))
      headers.set(RESERVATIONS_HEADER, reservations.join());
  }

  async function relayOther(outgoing: Outgoing): Promise<Response> {
    const { request, url, isServed, aws } = outgoing;
    const { method, signal } = request;
    const headers = headersToSend(outgoing);
    const { billing, thread } = readCaller(headers);
    const isCapped = async (): Promise<boolean> => billing === "api" && (await pipeline.isLimited(options, thread));
    const note = method === "POST" && (await checkUnmetered(url.pathname, isCapped));
    if (note) onProblem(note);
    const body = aws && request.body ? await readBody(request) : undefined;
    const signed = aws ? await sign(url, { method, headers, body }, aws) : headers;
    const upstream = await sendUpstream(
      url,
      { method, headers: signed, body: body ?? request.body, signal },
      options.fetch,
    );
    await noteProfile(url.pathname, upstream);
    return relay(upstream, { signal, quiet: isServed });
  }

  function createTransport(
    { url, isServed, aws }: Outgoing,
    { endpoint, headers, region, bodyWith, early }: Prepared,
  ): Transport<Response> {
    const method = "POST";
    return async ({ changes, reservations, signal }, end) => {
      const relaying = { signal, quiet: isServed };
      // A keep-alive is a request of its own, which nobody may take for a repeat of its turn.
      if (changes.keepAlive) for (const name of ["idempotency-key", RESERVATIONS_HEADER]) headers.delete(name);
      passOn(reservations, url, headers);
      const body = bodyWith(changes);
      const target = changes.keepAlive ? withoutStreaming(url) : url;
      const signed = aws ? await sign(target, { method, headers, body }, aws) : headers;
      const answer = early ?? sendUpstream(target, { method, headers: signed, body, signal }, options.fetch);
      const upstream = await answer.catch((error: unknown) => {
        void end({ outcome: neverArrived(error) ? "rejected" : "partial", service: region });
        throw error;
      });
      const answered = { httpStatus: upstream.status, quota: readQuota(upstream.headers) };
      if (!upstream.ok) {
        await end({ ...answered, outcome: "rejected", service: region });
        if (CONTENT_REJECTED.includes(upstream.status)) return readRejection(upstream, relaying);
        return { reply: await relay(upstream, relaying) };
      }
      const billing = endpoint.billing ?? trackBilling(headers, upstream.headers);
      // The keep-alive of a streamed call is answered whole.
      const answering = (changes.keepAlive && findEndpoint(target.pathname)) || endpoint;
      const meter = createDecodingMeter(answering, upstream.headers, onProblem);
      const billedModel = (served?: string): string | undefined => servedModel(endpoint, served, catalog);
      function onEnd(): void {
        const { finished, service, ...reading } = meter.reading;
        const outcome = finished ? "complete" : "partial";
        const model = billedModel(reading.model);
        const sideCalls = reading.sideCalls.map((side) => ({ ...side, model: billedModel(side.model) }));
        void end({ ...answered, ...reading, model, sideCalls, service: { ...service, ...region }, billing, outcome });
      }
      return { reply: await relay(upstream, relaying, { meter, onEnd }) };
    };
  }

  async function sendCall(outgoing: Outgoing, endpoint: Endpoint): Promise<Response> {
    const { request, url, findProcess, aws } = outgoing;
    const { method, signal } = request;
    const headers = headersToSend(outgoing);
    const body = decodeBody(await readBody(request), headers);
    headers.delete("content-length");
    const reservations = request.headers.get(RESERVATIONS_HEADER)?.split(",");

    // A call that is only recorded is read while the provider works on it.
    const isSent = !aws && !signal.aborted && !resultsByName?.size && pipeline.onlyWatches(options);
    if (isSent) passOn(reservations, url, headers);
    const early = isSent ? sendUpstream(url, { method, headers, body: body.bytes, signal }, options.fetch) : undefined;

    const provider = options.provider ?? providerAt(url) ?? endpoint.dialect.maker;
    const { call, cacheMarks, bodyWith } = readCall({ endpoint, provider, headers, body, signal, resultsByName });
    call.isSent = isSent;
    call.cloud = endpoint.cloud;
    call.thread = options.thread ?? call.thread;
    call.subagent = options.subagent ?? call.subagent;
    call.purpose = options.purpose ?? call.purpose;
    call.billing = endpoint.billing ?? trackBilling(headers);
    call.prompt.account ??= headers.get("chatgpt-account-id") ?? undefined;
    call.reservations = reservations;
    const region = cloudService(endpoint, url, headers) ?? regionAt(url, catalog.find(provider, call.prompt.model));
    if (region) call.prompt.service = { ...call.prompt.service, ...region };
    if (call.unreadable) onProblem(`A request could not be read, because ${call.unreadable}.`);

    const transport = createTransport(outgoing, { endpoint, headers, region, bodyWith, early });
    call.cacheAccess =
      cacheMarks &&
      offerCacheAccess({ call, endpoint, cacheMarks, headers, transport, findProcess, client: options.client });
    return pipeline.send(call, options, transport);
  }

  function send(outgoing: Outgoing): Promise<Response> {
    const { request, url } = outgoing;
    const endpoint = request.method === "POST" && withProfileModel(findEndpoint(url.pathname), catalog);
    return endpoint ? sendCall(outgoing, endpoint) : relayOther(outgoing);
  }

  function gatewayFetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
    const request = new Request(input as Request, init);
    return send({ request, url: new URL(request.url), isServed: false });
  }

  return {
    forward: (request, url, findProcess, aws) => send({ request, url, isServed: true, findProcess, aws }),
    fetch: gatewayFetch as typeof fetch,
  };
}
