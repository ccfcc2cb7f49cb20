import { dlopen } from "bun:ffi";
import { openSync, writeFileSync } from "node:fs";
import { errorMessage, untilAborted } from "../../core/error.ts";
import { utf8Pieces, VERY_LARGE } from "../../core/memory.ts";
import { executeTool, exportedTools } from "../../define/execute.ts";
import {
  encodeMessage,
  type FromWorker,
  MAX_PAYLOAD_MB,
  messageDecoder,
  notExported,
  type RelayedRequest,
  type RelayedResponse,
  refusalMessage,
  type ToWorker,
  type WorkerSetup,
} from "../protocol.ts";
import type { Confinement } from "./policy.ts";
import { explainDenial, makeOffer, watchEnv } from "./report.ts";

type Channel = {
  /** Has reached the parent when it returns, even if a tool then blocks for good. */
  send(message: FromWorker): void;
  /** Ends when the parent has gone. */
  listen(receive: (message: ToWorker) => void): Promise<void>;
};

/** Takes stdin and stdout for the parent alone. Tools and their children find stdin empty and print to stderr. */
function takeChannel(): Channel {
  const { dup, dup2 } = dlopen(process.platform === "darwin" ? "libSystem.B.dylib" : "libc.so.6", {
    dup: { args: ["i32"], returns: "i32" },
    dup2: { args: ["i32", "i32"], returns: "i32" },
  }).symbols;
  const [input, output] = [dup(0), dup(1)];
  dup2(openSync("/dev/null", "r"), 0);
  dup2(2, 1);
  return {
    send: (message) => writeFileSync(output, encodeMessage(message)),
    async listen(receive) {
      const decode = messageDecoder(receive);
      const text = new TextDecoder();
      for await (const chunk of Bun.file(input).stream()) decode(text.decode(chunk, { stream: true }));
    },
  };
}

const MAX_REDIRECTS = 20;
const REDIRECTS = [301, 302, 303, 307, 308];
const BODILESS = [204, 205, 304];

function redirected(request: RelayedRequest, status: number, location: string): RelayedRequest {
  const url = new URL(location, request.url);
  const elsewhere = url.origin !== new URL(request.url).origin;
  const asGet = status === 303 ? request.method !== "HEAD" : status < 303 && request.method === "POST";
  const headers = request.headers.filter(
    ([name]) => !(elsewhere && /^(authorization|cookie)$/.test(name)) && !(asGet && name.startsWith("content-")),
  );
  return { ...request, url: url.href, headers, ...(asGet && { method: "GET", body: undefined }) };
}

/** A `fetch` for a worker without sockets. Each hop of a redirect goes to the parent, which checks its host. */
function relayedFetch(send: (request: RelayedRequest) => Promise<RelayedResponse>): typeof fetch {
  const local = fetch;
  const relayed = async (input: Request | string | URL, init?: RequestInit): Promise<Response> => {
    const original = new Request(input as Request, init);
    if (!/^https?:/.test(original.url)) return local(original);
    const { url, method, signal, redirect } = original;
    const headers = [...original.headers];
    const body = original.body ? Buffer.from(await original.arrayBuffer()).toString("base64") : undefined;
    let request: RelayedRequest = { url, method, headers, body };
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const answer = await untilAborted(signal, () => send(request));
      const response = new Response(
        BODILESS.includes(answer.status) ? null : Buffer.from(answer.body, "base64"),
        answer,
      );
      const location = REDIRECTS.includes(answer.status) && redirect !== "manual" && response.headers.get("location");
      if (!location)
        return Object.defineProperties(response, { url: { value: request.url }, redirected: { value: hops > 0 } });
      if (redirect === "error") break;
      request = redirected(request, answer.status, location);
    }
    throw new TypeError(`${url} redirected more often than is allowed.`);
  };
  return Object.assign(relayed, { preconnect() {} });
}

/** Keeps one tool's slip from ending the calls that run beside it. */
function containToolFaults(): void {
  process.exit = (code) => {
    throw new Error(`The tool called process.exit(${code ?? ""}).`);
  };
  process.on("unhandledRejection", (reason) =>
    process.emitWarning(`A tool left a rejection unhandled: ${errorMessage(reason)}`),
  );
}

/** The confined side: loads the agent file, then runs tools until the parent has gone. */
export async function serveTools(
  setup: WorkerSetup,
  confinement: Confinement,
  load: (path: string) => Promise<object>,
): Promise<void> {
  const { send, listen } = takeChannel();
  const state = { setup, confinement, watch: watchEnv(setup) };
  const running = new Map<number, AbortController>();
  const fetches = new Map<number, PromiseWithResolvers<RelayedResponse>>();
  let nextFetch = 0;

  if (setup.grants.network !== true) {
    globalThis.fetch = relayedFetch((request) => {
      const answer = Promise.withResolvers<RelayedResponse>();
      fetches.set(nextFetch, answer);
      send({ type: "fetch", id: nextFetch++, request });
      return answer.promise;
    });
  }
  containToolFaults();

  const loading = load(setup.entryPath);
  const refuse = (error: unknown): void =>
    send(refusalMessage(error, `In the tool sandbox, ${explainDenial(error, state).message}`));
  loading.then((exports) => makeOffer(exports, state)).then((offer) => send({ type: "ready", offer }), refuse);

  async function call({ id, toolPath, input, invocation }: ToWorker & { type: "call" }): Promise<void> {
    const cancellation = new AbortController();
    running.set(id, cancellation);
    let repeatable = false;
    try {
      const tool = exportedTools(await loading).find(({ path }) => String(path) === String(toolPath))?.tool;
      if (!tool) throw notExported(setup.entryPath, String(toolPath.at(-1)));
      repeatable = tool.effect === "read";
      cancellation.signal.throwIfAborted();
      send({ type: "started", id });
      const text = await executeTool(tool, input, cancellation.signal, invocation);
      if (text.length > MAX_PAYLOAD_MB * 2 ** 20)
        throw new Error(`The result is over ${MAX_PAYLOAD_MB} MB. Ask for less.`);
      const bytes = text.length < VERY_LARGE ? 0 : Buffer.byteLength(text);
      for (const piece of bytes ? utf8Pieces(text) : []) send({ type: "piece", id, piece: piece.toBase64(), bytes });
      send({ type: "returned", id, text: bytes ? "" : text });
    } catch (error) {
      send({ type: "threw", id, repeatable, ...explainDenial(error, state, input) });
    }
    running.delete(id);
  }

  await listen((message: ToWorker) => {
    if (message.type === "call") void call(message);
    else if (message.type === "cancel") running.get(message.id)?.abort();
    else {
      const answer = fetches.get(message.id);
      fetches.delete(message.id);
      if (message.response) answer?.resolve(message.response);
      else answer?.reject(new TypeError(message.error));
    }
  });
  // The whole group, so that nothing a tool started outlives the run.
  process.kill(0, "SIGKILL");
}
