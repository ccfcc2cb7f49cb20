import { makeHandle } from "../../core/hash.ts";
import { counted } from "../../core/numbers.ts";
import { RETRIEVE_TOOL_NAME } from "../../core/prompt.ts";
import type { Settings } from "../../core/settings.ts";
import { type Agent, toolsWithin } from "../../define/agent.ts";
import type { ResultPolicy } from "../../define/tool.ts";
import { compress } from "../../engine/index.ts";
import type { ResultItem } from "../conversation.ts";
import { memoize, memoizeByName, type PooledText } from "../text.ts";
import { splitToolName } from "./tool-calls.ts";

// What users say about a tool's results, in an agent's definition or in the settings, and what is always spared.

/** `eager` is `auto` that also compresses file reads, and does so however short the conversation is. */
export type ToolPolicy = ResultPolicy | "eager";

export type PolicyOptions = {
  settings: Settings["optimizer"];
  /** A tool without one is left to the optimizer. */
  toolPolicy?: ((tool: string) => ToolPolicy | undefined) | undefined;
};

/** Below this, a view and a retrieval would cost more than the text. */
export const SMALL_RESULT_CHARS = 1000;
const PAGE_CHARS = 4000;
/** About 50,000 tokens. A few such results would fill a context window. */
const HUGE_CHARS = 200_000;
/** Not every wire format can mark a result as a failure, so the runner says it in words. */
const FAILURE = /^Error: .{0,8000}$/s;
const INSTRUCTING_TOOL = /\b(?:skill|ask|question|user input|plan|todo\w*)\b/;
const INSTRUCTING_FILE = /(?:^|[/\\])(?:SKILL|AGENTS|CLAUDE|GEMINI|QWEN)\.md$/;

/** The policy of each of an agent's tools, from the result policies in its plan. */
export function createToolPolicy(
  agent: Agent,
  planned: Record<string, ResultPolicy>,
): (tool: string) => ToolPolicy | undefined {
  const policies = new Map(agent.tools.map(({ name, result }) => [name, planned[name] ?? result]));
  // A file read is kept exact so that it can be edited, which an agent that only reads never does.
  const onlyReads = toolsWithin(agent).every(({ tool }) => tool.effect === "read");
  return (tool) => (policies.get(tool) === "auto" && onlyReads ? "eager" : policies.get(tool));
}

function countLines(text: string): number {
  let count = 0;
  for (let start = 0; start < text.length; count++) start = text.indexOf("\n", start) + 1 || text.length;
  return count;
}

const describeSize = (text: string): string =>
  `${counted(countLines(text), "line")}, ${counted(text.length, "character")}`;

function firstPage(text: string): string | undefined {
  if (text.length < PAGE_CHARS + SMALL_RESULT_CHARS) return undefined;
  const afterLine = text.lastIndexOf("\n", PAGE_CHARS) + 1;
  const endsLine = afterLine > PAGE_CHARS / 2;
  const page = text.slice(0, endsLine ? afterLine : PAGE_CHARS).replace(/\p{Surrogate}$/u, "");
  const next = countLines(page) + Number(endsLine);
  const how = `${RETRIEVE_TOOL_NAME} ${makeHandle(text)} has the rest: ask for lines ${next}-${countLines(text)}, or give a query`;
  return `[caveman: only the start of this result (${describeSize(text)}); ${how}]\n${page}${endsLine ? "" : "\n"}[… cut here]`;
}

function engineView(text: string, maxViewChars?: number): string | undefined {
  const compressed = compress(text, { minChars: SMALL_RESULT_CHARS, maxViewChars });
  return "view" in compressed ? compressed.view : undefined;
}

/** The view that a policy itself demands of a text, whatever the conversation. Below huge, `auto` demands none. */
export function applyPolicy(policy: ToolPolicy, text: string): string | undefined {
  if (policy === "inline" || text.length < SMALL_RESULT_CHARS || FAILURE.test(text)) return undefined;
  if (policy === "page") return firstPage(text);
  if (policy === "compress") return engineView(text);
  if (policy !== "exact_ccr")
    return text.length > HUGE_CHARS ? (engineView(text, HUGE_CHARS) ?? firstPage(text)) : undefined;
  const how = `${RETRIEVE_TOOL_NAME} ${makeHandle(text)} returns it exactly: whole, by lines, or by a query`;
  return `[caveman: this result (${describeSize(text)}) is stored and not shown; ${how}]`;
}

const isWellFormed = memoize(({ value }: PooledText) => value.isWellFormed());
const applyOnce = memoizeByName(({ value }: PooledText, policy) => applyPolicy(policy as ToolPolicy, value));

export function requiredView(
  { tool, original, retrieved }: ResultItem,
  { toolPolicy }: PolicyOptions,
): string | undefined {
  const policy = toolPolicy?.(tool);
  return policy && !retrieved && isWellFormed(original) ? applyOnce(original, policy) : undefined;
}

/** A name in the settings may hold `*`, and need not have the prefix that a client puts before an MCP tool. */
function matchesTool(pattern: string, tool: string): boolean {
  const parts = pattern.split("*").map((part) => part.replace(/\W/g, "\\$&"));
  return new RegExp(`(?:^|__)${parts.join(".*")}$`, "i").test(tool);
}

/** Why the optimizer makes no view of its own of a result, if that is so. */
export function whyProtected(
  { tool, call, original }: ResultItem,
  { settings, toolPolicy }: PolicyOptions,
): string | undefined {
  const policy = toolPolicy?.(tool) ?? "auto";
  if (settings.exclude_tools.some((pattern) => matchesTool(pattern, tool))) return "the settings exclude its tool";
  if (policy !== "auto" && policy !== "eager") return "its tool's results stay inline";
  if (!call) return "its call is not in the request";
  return isWellFormed(original) ? undefined : "it is not valid text";
}

/** A model follows instructions without quoting them, so nothing would show that it still needs them. */
export function holdsInstructions({ tool, files }: ResultItem): boolean {
  return INSTRUCTING_TOOL.test(splitToolName(tool)) || files.some((file) => INSTRUCTING_FILE.test(file));
}
