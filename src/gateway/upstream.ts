import { CavemanError, errorMessage } from "../core/error.ts";
import { utf8Pieces, VERY_LARGE } from "../core/memory.ts";

/** Headers that describe one connection, and not the message that it carries. */
const HOP_BY_HOP = ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "transfer-encoding"];

export function endToEnd(headers: Headers): Headers {
  const kept = new Headers(headers);
  for (const name of HOP_BY_HOP) kept.delete(name);
  return kept;
}

export const isLoopback = (hostname: string): boolean => /^(?:localhost|127(?:\.\d+){3}|\[::1\])$/.test(hostname);

type Sending = Pick<RequestInit, "method" | "headers" | "body" | "signal">;

/** `fetch` would copy a very large body. As a stream of stated length, it is the same on the wire. */
function withoutCopy(sending: Sending): Sending {
  const { body } = sending;
  if (!(body instanceof Uint8Array) || body.length < VERY_LARGE) return sending;
  const headers = new Headers(sending.headers);
  headers.set("content-length", String(body.length));
  const pieces = utf8Pieces(body);
  const pull = (stream: ReadableStreamDefaultController): void => {
    const { done, value } = pieces.next();
    if (done) stream.close();
    else stream.enqueue(value);
  };
  return { ...sending, headers, body: new ReadableStream({ pull }) };
}

/** Sends a request once, and gives back the response's bytes as they are, however long they take. */
export function sendUpstream(url: URL, sending: Sending, send: typeof fetch = fetch): Promise<Response> {
  return send(url.href, {
    ...withoutCopy(sending),
    // A redirect would carry `x-api-key` and the body to a host that the user did not choose.
    redirect: "manual",
    duplex: "half",
    // The rest are Bun's own options.
    decompress: false,
    timeout: false,
    ...(isLoopback(url.hostname) && { proxy: false }),
  } as RequestInit);
}

const BEFORE_SENDING =
  /REFUSED|NOTFOUND|EAI_AGAIN|UNREACH|FailedToOpenSocket|CONNECT_TIMEOUT|CERT|SELF_SIGNED|UNABLE_TO/i;

/** Whether a failed fetch surely never reached the provider, and so cannot have been billed. */
export function neverArrived(error: unknown): boolean {
  const { code, cause } = error as { code?: unknown; cause?: { code?: unknown } };
  return BEFORE_SENDING.test(String(code ?? cause?.code));
}

/** Names only the origin, as a URL can hold a key. */
export function upstreamFailure(url: URL, cause: unknown): CavemanError {
  const reason = errorMessage(cause)
    .replace(/https?:\/\/\S+|For more information.*/g, "")
    .trim();
  return new CavemanError("upstream_failed", {
    message: `The request to ${url.origin} failed: ${reason}`,
    hint: "Check the network, the base URL, and HTTPS_PROXY or NODE_EXTRA_CA_CERTS if you use them.",
    cause,
  });
}
