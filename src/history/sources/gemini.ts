// Gemini CLI logs a session as JSONL, writing a message again whenever it changes. Older versions keep one JSON object.
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { attempt } from "../../core/error.ts";
import { asFields, asFieldsList, asString, type Fields, isFields } from "../../core/fields.ts";
import type { Block } from "../../core/prompt.ts";
import { gemini } from "../../wire/gemini.ts";
import {
  type CallReader,
  type EmitCall,
  findLogFiles,
  forEachLine,
  type ReaderState,
  readJsonLog,
  readJsonlCalls,
  readLineTime,
} from "../log-files.ts";
import {
  addRequest,
  type BlockChain,
  blockReader,
  type CallBatch,
  type Discovery,
  extendChain,
  type HistorySource,
  type LogFile,
  type LoggedCall,
  type LoggedRequests,
  syntheticId,
} from "../source.ts";

export const geminiHistory: HistorySource = { agent: "gemini", discover, calls: readCalls, requests: readRequests };

function discover(): Discovery {
  const home = process.env.GEMINI_CLI_HOME || homedir();
  return findLogFiles({
    agent: "gemini",
    setting: undefined,
    // The second is used inside the sandbox on macOS.
    usualHomes: [join(home, ".gemini"), join(home, ".cache/.gemini")],
    folders: ["tmp"],
    depth: 4,
    pattern: /\/chats\/.*\.jsonl?(\.zst)?$/,
  });
}

const isOneObject = (path: string): boolean => /\.json(\.zst)?$/.test(path);

/** The whole conversation, which an older file and a checkpoint hold. */
const messagesIn = (line: Fields): unknown => line.messages ?? asFields(line.$set).messages;

/** A log names its project only by a hash. The path is in a file beside the `chats` folder. */
function readProject(path: string): string | undefined {
  const marker = path.replace(/^(.*[\\/])chats[\\/].*/s, "$1.project_root");
  return attempt(() => readFileSync(marker, "utf8").trim());
}

function geminiCalls(path: string, state: ReaderState, emit: EmitCall): CallReader {
  const project = readProject(path);

  function readMessage(message: Fields): void {
    const { id, type, tokens, model, timestamp } = message;
    if (type !== "gemini" || !isFields(tokens)) return;
    const usage = gemini.readUsage({
      promptTokenCount: tokens.input,
      cachedContentTokenCount: tokens.cached,
      toolUsePromptTokenCount: tokens.tool,
      candidatesTokenCount: tokens.output,
      thoughtsTokenCount: tokens.thoughts,
    });
    const thread = state.thread ?? state.session;
    emit({
      id: syntheticId("gemini", String(id ?? timestamp), String(tokens.input)),
      at: readLineTime(message, state),
      session: state.session,
      thread,
      subagent: thread === state.session ? null : thread,
      project,
      provider: "google",
      model: asString(model) || "unknown",
      usage: usage ?? null,
    });
  }

  return {
    read(line) {
      const id = asString(line.sessionId);
      // A subagent's log is in a folder named after its session.
      const folder = basename(dirname(path));
      if (id && !line.type) [state.thread, state.session] = [id, folder === "chats" ? id : folder];
      for (const message of [line, ...asFieldsList(messagesIn(line))]) readMessage(message);
    },
  };
}

function readCalls(file: LogFile, cursor: string | undefined): Iterable<CallBatch> {
  const { path, modifiedAt } = file;
  if (!isOneObject(path)) return readJsonlCalls(file, cursor, (state, emit) => geminiCalls(path, state, emit));
  const log = readJsonLog(path);
  const calls: LoggedCall[] = [];
  const subject = { session: basename(path), at: Math.round(modifiedAt) };
  geminiCalls(path, subject, (call) => calls.push(call)).read(log ?? {});
  return [{ calls, subject, skippedLines: log ? 0 : 1 }];
}

function asParts(content: unknown): Fields[] {
  const parts = [content ?? []].flat().filter(Boolean);
  return parts.map((part) => (typeof part === "string" ? { text: part } : asFields(part)));
}

/** What a message adds to the conversation. Tool calls and results may be logged both beside an answer and as parts. */
function toContents({ type, content, toolCalls }: Fields, answered: Set<unknown>): Fields[] {
  const parts = asParts(content);
  if (type === "user") return [{ role: "user", parts }];
  if (type !== "gemini") return [];
  const calls = asFieldsList(toolCalls);
  const unlisted = parts.some((part) => part.functionCall) ? [] : calls;
  return [
    {
      role: "model",
      parts: [...parts, ...unlisted.map(({ id, name, args }) => ({ functionCall: { id, name, args } }))],
    },
    { role: "user", parts: calls.flatMap(({ id, result }) => (answered.has(id) ? [] : asParts(result))) },
  ];
}

/** Reads the log twice over: first for the final form of each message, then for their order when each call was sent. */
function readRequests(path: string): LoggedRequests {
  const lines: Fields[] = [];
  if (isOneObject(path)) lines.push(attempt(() => readJsonLog(path)) ?? {});
  else forEachLine(path, (line) => lines.push(line));
  const messages = lines.flatMap((line) => [line, ...asFieldsList(messagesIn(line))]).filter(({ type }) => type);
  const finalForms = new Map(messages.map((message) => [message.id, message]));
  const answered = new Set(
    messages.flatMap(({ content }) => asParts(content).flatMap((part) => asFields(part.functionResponse).id ?? [])),
  );
  const readBlocks = blockReader(gemini);
  const blocks = new Map<unknown, Block[]>();
  const requests: LoggedRequests = new Map();
  const present = new Set<unknown>();
  let conversation: BlockChain;
  const calls = geminiCalls(path, { session: "", at: 0 }, (call) =>
    addRequest(requests, call, { preamble: [], conversation }),
  );

  function append(id: unknown): void {
    const message = finalForms.get(id);
    if (!message || present.has(id)) return;
    present.add(id);
    calls.read(message);
    const own = blocks.getOrInsertComputed(id, () => readBlocks({ contents: toContents(message, answered) }));
    conversation = extendChain(conversation, own);
  }

  function restart(ids: unknown[]): void {
    present.clear();
    conversation = undefined;
    for (const id of ids) append(id);
  }

  /** Gemini CLI logs in this way that it has masked an old tool output. */
  function patch({ id, content, toolCalls }: Fields): void {
    const message = finalForms.get(id);
    if (!message) return;
    const changed = new Map(asFieldsList(toolCalls).map((call) => [call.id, call]));
    const patchedCalls = asFieldsList(message.toolCalls).map((call) => ({ ...call, ...changed.get(call.id) }));
    finalForms.set(id, { ...message, content: content ?? message.content, toolCalls: patchedCalls });
    blocks.delete(id);
  }

  for (const line of lines) {
    const { removeIds, orderIds, updates } = asFields(line.$patch);
    if (line.$patch) for (const update of [asFields(line.$patch), ...asFieldsList(updates)]) patch(update);
    if (line.type) append(line.id);
    else if (messagesIn(line)) restart(asFieldsList(messagesIn(line)).map(({ id }) => id));
    else if (line.$rewindTo) restart([...present].slice(0, Math.max(0, [...present].indexOf(line.$rewindTo))));
    else if (line.$patch) {
      const [removed, last] = [new Set([removeIds].flat()), new Set([orderIds].flat())];
      restart([...present.difference(last), ...last].filter((id) => present.has(id) && !removed.has(id)));
    }
  }
  return requests;
}
