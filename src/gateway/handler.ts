import { type CavemanError, explain, explainInline, isCavemanError } from "../core/error.ts";
import type { Route } from "../core/route.ts";
import type { ProblemSink } from "../pipeline/call.ts";
import { CALL_SKIPPED } from "../pipeline/guard/refusals.ts";
import type { FindProcess } from "./cache-access.ts";
import type { Gateway } from "./index.ts";
import { isLoopback, upstreamFailure } from "./upstream.ts";

export type Forwarder = Pick<Gateway, "forward">;

export type HandlerOptions = {
  /** One gateway, or a choice of one by a request's route and headers. */
  gateway: Forwarder | ((route: Route, headers: Headers) => Forwarder | Promise<Forwarder>);
  /** Asked for each request. */
  routes: () => Route[];
  onProblem: ProblemSink;
  /** Told of each call that the guard refuses. */
  onRefusal?: (refusal: CavemanError, route: Route, headers: Headers) => void;
};

const ERROR_STATUSES: Record<string, number> = { request_too_large: 413, request_too_deep: 400, cannot_sign: 403 };

/** Gemini CLI, pi and Qwen Code ignore `x-should-retry`. Each stops retrying a 429 on some of these words. */
const FINAL_WORDS = "Spend cap quota exceeded; it will reset when it is raised or renewed.";

/** Gemini CLI reads `error.code` as the HTTP status. */
const isFromGemini = (headers: Headers): boolean => headers.has("x-goog-api-key") || headers.has("x-goog-api-client");

/** An error body that the clients of all three providers can show. */
function errorResponse(status: number, type: string, message: string, code: string | number = type): Response {
  const error = { type, code, message: `Caveman: ${message}` };
  // Without the header, Claude Code and the official SDKs keep retrying a 429.
  return Response.json(
    { type: "error", error },
    { status, headers: status < 500 ? { "x-should-retry": "false" } : {} },
  );
}

const isFromCodex = (headers: Headers): boolean =>
  headers.has("x-codex-turn-metadata") || /^codex/i.test(headers.get("originator") ?? "");

/** Of a 429, Codex shows only one header, on one type of error: "You've hit your usage limit. HEADER, or try again later." */
function codexRefusal(refusal: CavemanError): Response {
  const response = errorResponse(429, "usage_limit_reached", explain(refusal), refusal.code);
  const text = explainInline(refusal)
    .replace(/[^ -~]/g, " ")
    .replace(/\.$/, "");
  response.headers.set("x-codex-promo-message", `Caveman: ${text}`);
  return response;
}

function refusalResponse(refusal: CavemanError, headers: Headers): Response {
  if (isFromCodex(headers)) return codexRefusal(refusal);
  const code = isFromGemini(headers) ? 429 : refusal.code;
  const ending = headers.has("x-claude-code-session-id") ? "" : ` ${FINAL_WORDS}`;
  const response = errorResponse(429, refusal.code, explain(refusal) + ending, code);
  // opencode retries any 429 five times, and would otherwise take a minute over it.
  response.headers.set("retry-after-ms", "0");
  return response;
}

function findRoute(routes: Route[], { pathname }: URL): Route | undefined {
  return routes
    .filter(({ prefix }) => `${pathname}/`.startsWith(`${prefix}/`))
    .sort((a, b) => b.prefix.length - a.prefix.length)[0];
}

async function upstreamUrl(route: Route, url: URL, headers: Headers): Promise<URL> {
  const target = new URL(
    typeof route.upstream === "string" ? route.upstream : await route.upstream(headers, url.pathname),
  );
  target.pathname = target.pathname.replace(/\/$/, "") + url.pathname.slice(route.prefix.length);
  target.search = [target.search.slice(1), url.search.slice(1)].filter(Boolean).join("&");
  return target;
}

/** A web page can reach loopback too, directly or by pointing its own name there. */
function isFromBrowser(headers: Headers): boolean {
  const hostname = (headers.get("host") ?? "").replace(/:\d+$/, "");
  return headers.has("origin") || headers.has("sec-fetch-site") || !isLoopback(hostname);
}

/** The gateway as a loopback server's handler, for any runtime. */
export function proxyHandler({
  gateway,
  routes,
  onProblem,
  onRefusal,
}: HandlerOptions): (request: Request, findProcess?: FindProcess) => Promise<Response> {
  return async (request, findProcess) => {
    const { headers } = request;
    if (isFromBrowser(headers))
      return errorResponse(403, "forbidden", "only programs on this machine may use this proxy.");
    // On any other status Codex tries the socket again for seconds before it falls back to HTTP.
    if (headers.get("upgrade")?.toLowerCase() === "websocket")
      return errorResponse(426, "use_http", "use HTTP, not a WebSocket.");
    let url = new URL(request.url);
    let route: Route | undefined;
    try {
      route = findRoute(routes(), url);
      if (!route)
        return errorResponse(
          404,
          "not_found",
          "this path has no upstream. Use the base URL that Caveman gave the agent.",
        );
      url = await upstreamUrl(route, url, headers);
      return await (typeof gateway === "function" ? await gateway(route, headers) : gateway).forward(
        request,
        url,
        findProcess,
        route.findAwsCredentials?.(headers),
      );
    } catch (cause) {
      const error = isCavemanError(cause) ? cause : upstreamFailure(url, cause);
      if (route && error.kind === "guard") {
        if (error.code !== CALL_SKIPPED) onRefusal?.(error, route, headers);
        return refusalResponse(error, headers);
      }
      if (!request.signal.aborted) onProblem(explainInline(error));
      return errorResponse(ERROR_STATUSES[error.code] ?? 502, error.code, explain(error));
    }
  };
}
