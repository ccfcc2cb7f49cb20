// pi logs a session as JSONL: a tree of entries, each naming its parent. A fork copies its branch into a new file.
import { homedir } from "node:os";
import { join } from "node:path";
import { NO_TOKENS, totalInput, type Usage } from "../../core/call.ts";
import { attempt } from "../../core/error.ts";
import { asCount, asFields, asFieldsList, asString, type Fields, isFields } from "../../core/fields.ts";
import type { Block } from "../../core/prompt.ts";
import {
  type CallReader,
  type EmitCall,
  findLogFiles,
  forEachLine,
  type ReaderState,
  readJsonLog,
  readJsonlCalls,
  readLineTime,
  splitFolders,
} from "../log-files.ts";
import {
  addRequest,
  type BlockChain,
  type Discovery,
  extendChain,
  type HistorySource,
  type LoggedCall,
  type LoggedRequests,
  readPayer,
  syntheticId,
  textBlocks,
  toolCallBlock,
  toolResultBlock,
} from "../source.ts";

export const piHistory: HistorySource = {
  agent: "pi",
  discover,
  calls: (file, cursor) => readJsonlCalls(file, cursor, piCalls),
  requests: readRequests,
  derived: /"parentSession"\s*:\s*"/,
};

function discover(): Discovery {
  const { PI_CODING_AGENT_DIR, PI_CODING_AGENT_SESSION_DIR } = process.env;
  const usualHome = join(homedir(), ".pi/agent");
  const [home = usualHome] = splitFolders(PI_CODING_AGENT_DIR);
  const inSettings = asString(attempt(() => readJsonLog(join(home, "settings.json")))?.sessionDir);
  return findLogFiles({
    agent: "pi",
    setting: PI_CODING_AGENT_DIR,
    usualHomes: [usualHome],
    otherHomes: splitFolders(PI_CODING_AGENT_SESSION_DIR || inSettings),
    folders: ["sessions"],
  });
}

/** The provider and the model are the latest, for a summary's entry, which names neither. */
type PiState = ReaderState & { project?: string; provider?: string; model?: string };

function readUsage(counts: Fields): Usage {
  return {
    ...NO_TOKENS,
    input: asCount(counts.input) ?? 0,
    cacheRead: asCount(counts.cacheRead) ?? null,
    cacheWrite: asCount(counts.cacheWrite) ?? null,
    cacheWriteLong: asCount(counts.cacheWrite1h) ?? 0,
    output: asCount(counts.output) ?? 0,
    reasoning: asCount(counts.reasoning ?? counts.reasoningTokens) ?? null,
  };
}

function readPurpose({ type, kind }: Fields): LoggedCall["purpose"] {
  if (type === "compaction" || type === "branch_summary") return "compaction";
  return kind === "cache_warm" ? "keepalive" : "turn";
}

function piCalls(state: PiState, emit: EmitCall): CallReader {
  /** `answer` is the line's message, or the line itself for a call outside the conversation. */
  function readAnswer(line: Fields, answer: Fields): void {
    const counts = asFields(answer.usage);
    const usage = readUsage(counts);
    // A request that failed is logged as an answer with no tokens.
    if (!counts.input && !counts.output && totalInput(usage) === 0) return;
    const [provider, asked] = [asString(answer.provider) || state.provider, asString(answer.model) || state.model];
    if (answer !== line) [state.provider, state.model] = [provider, asked];
    // Anthropic bills a fallback at the prices of the model that answered.
    const served = provider === "anthropic" ? asString(answer.responseModel) : undefined;
    const model = served?.startsWith("claude-") ? served : asked;
    const payer = readPayer(provider ?? "unknown");
    // Anthropic's key and its subscription go under one name.
    if (provider !== "anthropic") state.billing = payer.billing;
    // Not the entry's id, which pi makes up when it upgrades an old file.
    const lineId = `${line.timestamp} ${totalInput(usage)}`;
    emit({
      ...payer,
      id: asString(answer.responseId) || syntheticId("pi", lineId),
      lineId,
      at: readLineTime(answer.timestamp ? answer : line, state),
      session: state.session,
      thread: state.session,
      project: state.project,
      model: model ?? "unknown",
      usage: totalInput(usage) + usage.output > 0 ? usage : null,
      purpose: readPurpose(line),
      outcome: answer.stopReason === "aborted" || answer.stopReason === "error" ? "partial" : "complete",
    });
  }

  /** A tool that called models of its own logs their counts, but not their names. */
  function readToolUsage(line: Fields, { usage, toolName, toolCallId }: Fields): void {
    const { session, project } = state;
    const counts = readUsage(asFields(usage));
    if (totalInput(counts) + counts.output === 0) return;
    const id = syntheticId("pi", `${line.timestamp} ${toolCallId}`);
    const caller = { session, thread: session, project, subagent: asString(toolName) ?? "tool" };
    emit({
      id,
      at: readLineTime(line, state),
      ...caller,
      provider: "unknown",
      model: "unknown",
      billing: "api",
      usage: counts,
    });
  }

  return {
    skipsStart: (start) => /^\{"type":"message",[^{]*\{"role":"(?:user|system)"/.test(start),
    skipsText: (text) => /^\{"type":"message",[^{]*\{"role":"toolResult"/.test(text) && !text.includes('"usage":{'),
    readsOnlyAscii: ({ type }) => type === "message",
    read(line) {
      const message = asFields(line.message);
      if (line.type === "session") {
        [state.session, state.project] = [asString(line.id) || state.session, asString(line.cwd)];
      } else if (line.type === "model_change" && line.modelId) {
        [state.provider, state.model] = [asString(line.provider), asString(line.modelId)];
      } else if (message.role === "assistant") readAnswer(line, message);
      else if (isFields(message.usage)) readToolUsage(line, message);
      else if (isFields(line.usage)) readAnswer(line, line);
    },
  };
}

function readContent({ role, content, toolName, toolCallId, isError }: Fields): Block[] {
  const parts = typeof content === "string" ? [{ text: content } as Fields] : asFieldsList(content);
  return parts.flatMap((part): Block | Block[] => {
    if (part.type === "toolCall") return toolCallBlock(part.name, part.id, part.arguments);
    if (part.type === "thinking") return textBlocks("reasoning", part.thinking);
    if (part.type === "image") return { kind: "media", text: "" };
    if (role !== "toolResult") return textBlocks(role === "assistant" ? "assistant" : "user", part.text);
    return toolResultBlock({ tool: asString(toolName), callId: asString(toolCallId) }, part.text, isError === true);
  });
}

function readEntry(line: Fields): Block[] {
  const message = line.type === "custom_message" ? line : asFields(line.message);
  if (message.role === "system" || message.excludeFromContext) return [];
  if (message.role === "bashExecution") return textBlocks("user", `${message.command}\n${message.output}`);
  return [...textBlocks("user", line.summary), ...readContent(message)];
}

/** Returns a function that takes each system message, which names only what has changed, and gives the whole preamble. */
function preambleReader(): (system: Fields) => Block[] {
  const sections: Fields = {};
  const tools = new Map<unknown, Block>();
  return ({ content, sections: changed, toolsAdded, toolsRemoved }) => {
    Object.assign(sections, content && { content }, changed);
    for (const { name } of asFieldsList(toolsRemoved)) tools.delete(name);
    for (const { name, description, parameters } of asFieldsList(toolsAdded)) {
      const text = JSON.stringify({ name, description, parameters });
      tools.set(name, { kind: "tool_schema", tool: asString(name), text });
    }
    return [...tools.values(), ...Object.values(sections).flatMap((text) => textBlocks("system", text))];
  };
}

type Entry = { id: unknown; parent: Entry | undefined; blocks: Block[]; conversation: BlockChain };

/** A compaction keeps the entries from one that it names, after its summary. */
function keptBlocks(last: Entry | undefined, firstId: unknown): Block[] {
  const kept: Block[][] = [];
  for (let entry = last; entry; entry = entry.parent) {
    kept.push(entry.blocks);
    if (entry.id === firstId) return kept.reverse().flat();
  }
  return [];
}

function readRequests(path: string): LoggedRequests {
  const requests: LoggedRequests = new Map();
  const entries = new Map<unknown, Entry>();
  const readPreamble = preambleReader();
  let preamble: Block[] = [];
  let last: Entry | undefined;
  const calls = piCalls({ session: "", at: 0 }, (call) => {
    if (call.purpose !== "compaction" && !call.subagent)
      addRequest(requests, call, { preamble, conversation: last?.conversation });
  });
  forEachLine(path, (line) => {
    const message = asFields(line.message);
    last = line.parentId === null ? undefined : (entries.get(line.parentId) ?? last);
    calls.read(line);
    if (message.role === "system") preamble = readPreamble(message);
    else if (line.systemPrompt) preamble = readPreamble({ content: line.systemPrompt });
    const blocks = readEntry(line);
    const conversation =
      line.type === "compaction"
        ? extendChain(undefined, [...blocks, ...keptBlocks(last, line.firstKeptEntryId)])
        : extendChain(last?.conversation, blocks);
    last = { id: line.id, parent: last, blocks: line.type === "compaction" ? [] : blocks, conversation };
    if (line.id) entries.set(line.id, last);
  });
  return requests;
}
