// What an agent's history must provide to be imported, and the helpers that sources share.
import type { CallRecord, SideCall, Usage } from "../core/call.ts";
import { totalInput } from "../core/call.ts";
import { asCount, asString, type Fields } from "../core/fields.ts";
import type { Block } from "../core/prompt.ts";
import type { LogSubject } from "../store/imports.ts";
import { BlockList, type Dialect } from "../wire/dialect.ts";

/** Reads one agent's logs, whatever their format. It never touches the store, and may run on a worker thread. */
export type HistorySource = {
  agent: string;
  /** Runs on every import, so it only lists files. One is read again when its size or its time has changed. */
  discover(): Discovery;
  /** A file's calls, from the last cursor that it yielded. Yielding a call again is harmless: it is deduped by its id. */
  calls(file: LogFile, cursor: string | undefined): Iterable<CallBatch>;
  /** The requests behind a session's calls in one file. `pathsOfThread` finds the files of a thread that it continues. */
  requests(path: string, session: string, pathsOfThread: (thread: string) => string[]): LoggedRequests;
  /** Matches the start of this agent's logs. Sources that have one may share a folder. */
  signature?: RegExp;
  /** Matches the start of a log that may copy calls from another, such as a fork's. It is read after the others. */
  derived?: RegExp;
};

export type LogFile = Record<"path" | "agent", string> &
  Record<"size" | "modifiedAt" | "createdAt", number> & {
    /** Calls before this time are not wanted, so a log of many sessions may leave them out. */
    since?: number;
  };

/** `homes` are the folders that were searched, and `problems` what could not be read, as sentences. */
export type Discovery = { files: LogFile[]; homes: string[]; problems: string[] };

export type CallBatch = {
  calls: LoggedCall[];
  subject?: LogSubject;
  /** Where to go on after this batch. Only its source reads it. It is stored, so it holds no conversation text. */
  cursor?: string;
  /** These two count from the start of the file. */
  bytesDone?: number;
  skippedLines?: number;
};

/** Left out, `billing` is that of the session's other files, and the rest are those of a complete, ordinary turn. */
export type LoggedCall = Pick<CallRecord, "at" | "provider" | "model" | "usage"> &
  Partial<
    Pick<CallRecord, "subagent" | "subagentType" | "branch" | "purpose" | "outcome" | "service" | "quota" | "billing">
  > & {
    /** The provider's response id, or where the log has none, one from `syntheticId`. */
    id: string;
    /** Names the call's first line, in every file that copies it. It tells apart the calls of a relay that reuses an id. */
    lineId?: string;
    requestId?: string;
    /** The call before it in the file had the same id. */
    reusesId?: boolean;
    /** The agent's own ids for the session and, as it sends it in requests, for the conversation. */
    session: string;
    thread: string;
    project?: string;
    sideCalls?: SideCall[];
  };

/** No provider's id starts with this. */
export const SYNTHETIC = "~";

/** The parts must be the same each time that the log is read. */
export const syntheticId = (...parts: string[]): string => SYNTHETIC + parts.join(":");

export const lineKey = ({ id, lineId = "" }: Pick<LoggedCall, "id" | "lineId">): string => `${id}#${lineId}`;

export const loggedInput = ({ usage }: Pick<LoggedCall, "usage">): number => (usage ? totalInput(usage) : 0);

/** Of two copies of one call, the one with more output is the later. */
export const loggedOutput = ({ usage }: Pick<LoggedCall, "usage">): number => usage?.output ?? -1;

/** A log that leaves out one of the two totals still gives a floor. Returns the same object when it needs no filling. */
export function withBothTotals(counts: Fields): Fields {
  const { input_tokens, output_tokens } = counts;
  if ((input_tokens == null) === (output_tokens == null)) return counts;
  return { ...counts, input_tokens: input_tokens ?? 0, output_tokens: output_tokens ?? 0 };
}

/** Agents differ on whether their output count includes reasoning. Their total, where they log one, shows which. */
export function withReasoningInOutput(usage: Usage, total: unknown, isApartByDefault: boolean): Usage {
  const isApart = asCount(total) ? Number(total) > totalInput(usage) + usage.output : isApartByDefault;
  return isApart ? { ...usage, output: usage.output + (usage.reasoning ?? 0) } : usage;
}

/** The ids by which agents that serve many providers name a plan or a login, in place of a metered key. */
const PLAN =
  /^(?:github-copilot|openai-codex$|opencode-go$|google-(?:antigravity|gemini-cli|ai-ultra)$)|-coding(?:-cn)?$|-plan(?:-|$)/;

export function readPayer(providerId: string): Pick<CallRecord, "provider" | "billing"> {
  const provider = providerId === "openai-codex" ? "openai" : providerId;
  return { provider, billing: PLAN.test(providerId) ? "subscription" : "api" };
}

export function textBlocks(kind: Block["kind"], text: unknown): Block[] {
  return typeof text === "string" && text !== "" ? [{ kind, text }] : [];
}

export function toolCallBlock(tool: unknown, callId: unknown, input: unknown): Block {
  const text = asString(input) ?? JSON.stringify(input ?? {});
  return { kind: "tool_call", text, tool: asString(tool), callId: asString(callId) };
}

export function toolResultBlock({ tool, callId }: Partial<Block>, text: unknown, isError: boolean): Block {
  return { kind: "tool_result", text: asString(text) ?? "", tool, callId, ...(isError && { isError }) };
}

/** A conversation as a linked list from its last block. Requests share their beginnings, so a session is in memory once. */
export type BlockChain = { block: Block; previous: BlockChain } | undefined;

/** `missReason` is the provider's own word for why the call missed the cache. */
type LoggedRequest = { preamble: Block[]; conversation: BlockChain; missReason?: string; isAveraged?: boolean };

/** Requests by their call's `lineKey`, and the first with each id by that id too. */
export type LoggedRequests = Map<string, LoggedRequest>;

/** Returns false when the call already has its request. */
export function addRequest(requests: LoggedRequests, call: LoggedCall, request: LoggedRequest): boolean {
  if (requests.has(lineKey(call))) return false;
  requests.set(lineKey(call), request).getOrInsert(call.id, request);
  return true;
}

export function extendChain(chain: BlockChain, blocks: Block[]): BlockChain {
  return blocks.reduce<BlockChain>((previous, block) => ({ block, previous }), chain);
}

/** Reads parts of a request into the blocks that the proxy would have seen. It remembers each tool call's name. */
export function blockReader(dialect: Dialect): (partOfRequest: Fields) => Block[] {
  const list = new BlockList();
  return (partOfRequest) => {
    dialect.readRequest(partOfRequest, list);
    return list.blocks.splice(0);
  };
}
