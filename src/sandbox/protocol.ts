// What the parent and a worker say to each other, one JSON message a line.

import { CavemanError, errorMessage, isCavemanError } from "../core/error.ts";
import type { CallSite } from "../define/check.ts";
import type { Access, ToolInvocation } from "../define/tool.ts";

/** All that a worker is told when it starts. Every path is absolute. */
export type WorkerSetup = {
  entryPath: string;
  /** Scripts that run in the parent alone, and may set state in the agent's modules. */
  callers: string[];
  rootDir: string | undefined;
  scratch: string;
  home: string;
  cavemanHome: string;
  grants: Access;
  /** The names, never the values, of the parent's variables that the worker does not get. */
  withheldEnv: string[];
};

export type OfferedTool = {
  /** The export's name, any subagents on the way down, and the tool's name. */
  path: string[];
  description: string;
  /** The top-level statement that made it, unless that made others of its name. */
  statement: CallSite | undefined;
  /** How many tools of its name were made in all. */
  namesakes: number;
  /** The environment variables whose values it took when its module loaded. */
  env?: string[];
  /** A value that it uses and that only the parent's code sets, as a phrase. */
  hostValue?: string;
  /** Whether it uses a variable of the function that made it. Known only when the code had to be parsed. */
  captures?: boolean;
};

/** What a worker has loaded. `digest` stands for the text of all its `files`. */
export type Offer = {
  entryPath: string;
  files: string[];
  digest: string;
  newest: { path: string; changedAt: number };
  tools: OfferedTool[];
};

/** Bodies are base64. */
export type RelayedRequest = { url: string; method: string; headers: [string, string][]; body: string | undefined };
export type RelayedResponse = { status: number; statusText: string; headers: [string, string][]; body: string };

export type WorkerCall = { toolPath: string[]; input: unknown; invocation: ToolInvocation };

export type ToWorker =
  | ({ type: "call"; id: number } & WorkerCall)
  | { type: "cancel"; id: number }
  | { type: "fetched"; id: number; response?: RelayedResponse; error?: string };

export type FromWorker =
  | { type: "ready"; offer: Offer }
  | { type: "refused"; code: string; message: string; hint: string | undefined }
  | { type: "started"; id: number }
  /** A very large result comes first, in base64 pieces, and then `returned` has no text. `bytes` is its whole size. */
  | { type: "piece"; id: number; piece: string; bytes: number }
  | { type: "returned"; id: number; text: string }
  /** With `outdated`, a new worker would be allowed what this one was denied. A tool that only reads is `repeatable`. */
  | { type: "threw"; id: number; message: string; outdated: boolean; repeatable: boolean }
  | { type: "fetch"; id: number; request: RelayedRequest };

/** The most that a tool may return, or `fetch` in one response. */
export const MAX_PAYLOAD_MB = 64;

export function encodeMessage(message: ToWorker | FromWorker): string {
  return `${JSON.stringify(message)}\n`;
}

/** Takes text in chunks of any size, and passes on each whole message. */
export function messageDecoder<Message>(receive: (message: Message) => void): (chunk: string) => void {
  let unfinished = "";
  return (chunk) => {
    const [first, ...rest] = chunk.split("\n");
    const lines = [unfinished + first, ...rest];
    unfinished = lines.pop() as string;
    for (const line of lines) receive(JSON.parse(line));
  };
}

export const HOST_MODE_HINT = 'To run tools with no containment, set sandbox: "host" on the agent.';

export function cannotConfine(reason: string, fix?: string): CavemanError {
  return new CavemanError("sandbox_unavailable", {
    kind: "usage",
    message: `Tools cannot be contained: ${reason}`,
    hint: fix ? `${fix} ${HOST_MODE_HINT}` : HOST_MODE_HINT,
  });
}

export function otherVersion(): CavemanError {
  const reason = "the caveman executable and the @caveman-ai/agent package are of different versions.";
  return cannotConfine(reason, "Upgrade the older one.");
}

/** How a worker that cannot start tells its parent why. */
export function refusalMessage(error: unknown, message: string = errorMessage(error)): FromWorker {
  const { code, hint } = isCavemanError(error) ? error : { code: "sandbox_unavailable", hint: undefined };
  return { type: "refused", code, message, hint };
}

export function notExported(entryPath: string, name: string): CavemanError {
  return new CavemanError("cave_agent_not_exported", {
    kind: "usage",
    message: `The sandbox loads tools from ${entryPath}, which exports no agent with the tool ${name}.`,
    hint: `Export the agent from that file, or pass the file that does as entryPath. ${HOST_MODE_HINT}`,
  });
}
