// The parent's side of one worker: its process, its calls, and the requests that it makes for lack of sockets.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { attempt, CavemanError, errorMessage, succeeds } from "../core/error.ts";
import { collectGarbageIfLarge } from "../core/memory.ts";
import type { Access } from "../define/tool.ts";
import {
  cannotConfine,
  encodeMessage,
  type FromWorker,
  MAX_PAYLOAD_MB,
  messageDecoder,
  type Offer,
  otherVersion,
  type RelayedRequest,
  type RelayedResponse,
  type ToWorker,
  type WorkerCall,
  type WorkerSetup,
} from "./protocol.ts";

const HARMLESS_ENV = ["PATH", "LANG", "LC_ALL", "TZ", "NODE_ENV", "NO_COLOR"];

/** Whether this process has a variable that a worker with these grants would lack. */
export function isWithheld(name: string, { env = [] }: Access): boolean {
  return name in process.env && !env.includes(name) && !HARMLESS_ENV.includes(name);
}

/** The npm package has no way to confine a process, so there the installed executable is the worker. */
export function workerExecutable(): string {
  return process.argv[1]?.startsWith("/$bunfs/root/caveman") ? process.execPath : process.env.CAVEMAN_BIN || "caveman";
}

/** All of the environment that a confined process may see. */
export function workerEnv(setup: Pick<WorkerSetup, "scratch" | "grants">): NodeJS.ProcessEnv {
  const env: NodeJS.ProcessEnv = { HOME: setup.scratch, TMPDIR: setup.scratch, CAVEMAN_WORKER: "1" };
  // Bun would keep compiled code in the scratch folder, where one tool could change what another runs.
  env.BUN_RUNTIME_TRANSPILER_CACHE_PATH = "0";
  for (const name of [...HARMLESS_ENV, ...(setup.grants.env ?? [])]) env[name] = process.env[name] ?? env[name];
  return env;
}

function spawnWorker(setup: Omit<WorkerSetup, "withheldEnv">): ChildProcessWithoutNullStreams {
  if (process.platform !== "linux" && process.platform !== "darwin") {
    throw cannotConfine(`there is no sandbox for ${process.platform}.`, "Use Linux, macOS or WSL 2.");
  }
  const env = workerEnv(setup);
  const withheldEnv = Object.keys(process.env).filter((name) => !(name in env));
  return spawnDetached([workerExecutable(), "__worker", JSON.stringify({ ...setup, withheldEnv })], { env });
}

/** The process never keeps its parent alive. */
export function spawnDetached(
  [program = "", ...args]: string[],
  options: { env: NodeJS.ProcessEnv; cwd?: string },
): ChildProcessWithoutNullStreams {
  // A session of its own keeps tools off the terminal, and lets one signal end all that they started.
  const child = spawn(program, args, { ...options, detached: true });
  child.unref();
  for (const pipe of [child.stdin, child.stdout, child.stderr]) {
    (pipe as Partial<Socket> | undefined)?.unref?.();
    // A broken pipe means that the worker has ended, which its own event reports.
    pipe?.on("error", () => {});
  }
  return child;
}

export function killWorker({ pid }: ChildProcessWithoutNullStreams): void {
  // The whole group may have gone already.
  if (pid) attempt(() => process.kill(-pid, "SIGKILL"));
}

/** A host without a port allows every port. `*.example.com` allows what is below example.com, not example.com. */
export function allowsHost(declared: string, url: URL): boolean {
  const [, name = "", port] = /^(.*?)(?::(\d+))?$/.exec(declared.toLowerCase()) ?? [];
  if (port && port !== (url.port || (url.protocol === "https:" ? "443" : "80"))) return false;
  return name.startsWith("*.") ? url.hostname.endsWith(name.slice(1)) : url.hostname === name;
}

/** Makes one request for a worker that has no sockets. The check is here, where a tool cannot reach it. */
async function fetchForTool(request: RelayedRequest, grants: Access, signal: AbortSignal): Promise<RelayedResponse> {
  const url = new URL(request.url);
  const hosts = Array.isArray(grants.network) ? grants.network : [];
  if (!/^https?:$/.test(url.protocol) || !hosts.some((host) => allowsHost(host, url))) {
    throw new Error(
      `The sandbox denied a request to ${url.host}. To allow it, declare access: { network: ["${url.host}"] } on the tool.`,
    );
  }
  const response = await fetch(url, {
    method: request.method,
    // A Host header of the tool's choosing would reach another site on the same server.
    headers: request.headers.filter(([name]) => name.toLowerCase() !== "host"),
    body: request.body === undefined ? undefined : Buffer.from(request.body, "base64"),
    redirect: "manual",
    signal,
  });
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_PAYLOAD_MB * 2 ** 20) {
      throw new Error(
        `${url.host} sent over ${MAX_PAYLOAD_MB} MB. To stream it, declare access: { network: true } on the tool.`,
      );
    }
    chunks.push(chunk);
  }
  const { status, statusText, headers } = response;
  return { status, statusText, headers: [...headers], body: Buffer.concat(chunks).toString("base64") };
}

type CallRequest = WorkerCall & { signal: AbortSignal; isFirstTry: boolean };

export type ToolWorker = {
  ready(): Promise<Offer>;
  takesCalls(): boolean;
  /** Resolves to nothing when the call should go to a new worker. */
  call(request: CallRequest): Promise<string | undefined>;
  stop(): void;
};

type Hooks = { onOutput: ((text: string) => void) | undefined; onEnd(): void };
type Call = PromiseWithResolvers<string | undefined> & {
  isFirstTry: boolean;
  started?: true;
  abandoned?: true;
  /** A very large result, as far as it has arrived. */
  result?: { bytes: Buffer; filled: number };
};

const START_LIMIT_MS = 60_000;
/** How long a cancelled tool has to stop by itself. */
const GRACE_MS = 250;
const STDERR_TAIL_CHARS = 600;

/** A character takes at most three bytes. */
const MAX_RESULT_BYTES = 3 * MAX_PAYLOAD_MB * 2 ** 20;

function addPiece(call: Call, { piece, bytes }: FromWorker & { type: "piece" }): void {
  call.result ??= { bytes: Buffer.allocUnsafeSlow(Math.min(bytes, MAX_RESULT_BYTES)), filled: 0 };
  call.result.filled += call.result.bytes.write(piece, call.result.filled, "base64");
  collectGarbageIfLarge(bytes);
}

const failure = (message: string): CavemanError => new CavemanError("tool_failed", { message });

export function startWorker(setup: Omit<WorkerSetup, "withheldEnv">, { onOutput, onEnd }: Hooks): ToolWorker {
  const child = spawnWorker(setup);
  const calls = new Map<number, Call>();
  const startup = Promise.withResolvers<Offer>();
  const ended = new AbortController();
  let nextId = 0;
  let retired = false;
  let hasSentMessage = false;
  let hasRunTool = false;
  let stderrTail = "";

  const send = (message: ToWorker): void => void child.stdin.write(encodeMessage(message));
  const tooSlow = setTimeout(
    () => end(failure("The agent file took over a minute to load in the sandbox.")),
    START_LIMIT_MS,
  );
  tooSlow.unref();
  startup.promise.catch(() => {}).then(() => clearTimeout(tooSlow));

  function end(error: Error, resend = false): void {
    if (ended.signal.aborted) return;
    ended.abort();
    retired = true;
    killWorker(child);
    startup.reject(error);
    for (const call of calls.values()) {
      if (resend && !call.started) call.resolve(undefined);
      else call.reject(error);
    }
    calls.clear();
    onEnd();
  }

  /** A retired worker lives on only for tools that are under way and still wanted. */
  function endIfIdle(): void {
    if (!retired || [...calls.values()].some(({ started, abandoned }) => started && !abandoned)) return;
    end(failure("The tool was stopped."), true);
  }

  function abandon(id: number, call: Call, reason: unknown): void {
    call.abandoned = true;
    call.reject(reason);
    send({ type: "cancel", id });
    setTimeout(() => {
      retired ||= calls.has(id);
      endIfIdle();
    }, GRACE_MS).unref();
  }

  function receive(message: FromWorker): void {
    hasSentMessage = true;
    if (message.type === "ready" && !message.offer) end(otherVersion());
    else if (message.type === "ready") startup.resolve(message.offer);
    else if (message.type === "refused") end(new CavemanError(message.code, { ...message, kind: "usage" }));
    else if (message.type === "fetch") {
      fetchForTool(message.request, setup.grants, ended.signal)
        .then((response) => send({ type: "fetched", id: message.id, response }))
        .catch((error) => send({ type: "fetched", id: message.id, error: errorMessage(error) }));
    } else {
      const call = calls.get(message.id);
      if (!call) return;
      call.started = hasRunTool = true;
      if (message.type === "piece") addPiece(call, message);
      if (message.type === "started" || message.type === "piece") return;
      calls.delete(message.id);
      if (message.type === "returned")
        call.resolve(call.result?.bytes.toString("utf8", 0, call.result.filled) ?? message.text);
      else if (message.outdated && message.repeatable && call.isFirstTry) call.resolve(undefined);
      else call.reject(failure(message.message));
      retired ||= message.type === "threw" && message.outdated;
      endIfIdle();
    }
  }

  const decode = messageDecoder(receive);
  child.stdout?.setEncoding("utf8").on("data", (chunk: string) => {
    if (!succeeds(() => decode(chunk))) end(failure("The tool's worker sent something that is not a reply."));
  });
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    stderrTail = (stderrTail + text).slice(-STDERR_TAIL_CHARS);
    onOutput?.(text);
  });
  child.on("error", (error) => {
    const reason = `the worker, ${workerExecutable()}, did not start (${error.message}).`;
    end(cannotConfine(reason, "Put the caveman executable on the PATH, or name it in CAVEMAN_BIN."));
  });
  // A tool's own children would hold the pipes open, and "close" would never come.
  child.on("exit", () => killWorker(child));
  child.on("close", (code, signal) => {
    const ending = `ended (${signal ?? `exit code ${code}`}). ${stderrTail}`.trim();
    end(
      hasSentMessage
        ? new CavemanError("tool_crashed", { message: `The tool's process ${ending}` })
        : cannotConfine(`the worker, ${workerExecutable()}, ${ending}`),
      hasRunTool,
    );
  });

  async function call({ signal, isFirstTry, ...toolCall }: CallRequest): Promise<string | undefined> {
    const id = nextId++;
    const pending: Call = { ...Promise.withResolvers<string | undefined>(), isFirstTry };
    const onAbort = (): void => abandon(id, pending, signal.reason);
    send({ type: "call", id, ...toolCall });
    calls.set(id, pending);
    signal.addEventListener("abort", onAbort);
    return keepingAlive(pending.promise).finally(() => signal.removeEventListener("abort", onAbort));
  }

  return {
    ready: () => keepingAlive(startup.promise),
    takesCalls: () => !retired,
    call,
    stop: () => end(failure("The sandbox was closed.")),
  };
}

/** The worker's handles do not hold the event loop open, so something must while an answer is due. */
function keepingAlive<T>(answer: Promise<T>): Promise<T> {
  const timer = setInterval(() => {}, START_LIMIT_MS);
  return answer.finally(() => clearInterval(timer));
}
