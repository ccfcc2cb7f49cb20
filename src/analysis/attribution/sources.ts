// Says where each block of a request came from: a file, a tool, a server, the system prompt or the conversation.

import { sum } from "../../core/numbers.ts";
import type { PrefixItem } from "../../core/prefix.ts";
import { serverKey } from "../../core/prefix.ts";
import { type Block, isRetrieveTool } from "../../core/prompt.ts";
import { estimateTokens } from "../../core/tokens.ts";
import { findFileReads, isReadTool, parseArguments } from "../../optimizer/results/tool-calls.ts";
import { findListedItems, serverName } from "../prefix/items.ts";
import { isPlainPath, pathNamer, toolName, withoutKeys } from "./names.ts";

export type CostSource =
  | "system_prompt"
  | "instruction_file"
  | "skills"
  | "tool_schemas"
  | "mcp_server"
  | "file_read"
  | "tool_result"
  | "tool_call"
  | "conversation"
  | "subagent"
  | "compaction"
  | "keepalive"
  | "output"
  | "web_search"
  | "unseen";

/** The `fraction` of a block that came from one place. `sameUse` marks a further block of a result already counted. */
export type BlockOrigin = {
  source: CostSource;
  name: string;
  fraction: number;
  sameUse?: boolean;
  /** The tool that it defines or lists, and the item of the prefix that it is. */
  tool?: string;
  item?: PrefixItem;
};

/** It must meet a tool's call before its result. `tokens` is the block's estimated size. */
export type BlockClassifier = (block: Block, tokens: number) => BlockOrigin[];

export const SEVERAL_FILES = "Several files at once";

/** How Claude Code, Codex, Gemini CLI and opencode introduce an instruction file, and how they close one. */
const INSTRUCTIONS_START =
  /^(?:Contents of ((?:[/~\\]|[A-Za-z]:[\\/]).{1,300}\.md) \((?:project|user's|local)|# AGENTS\.md instructions(?: for ((?:[/\\]|[A-Za-z]:[\\/]).{0,300}))?$|--- Context from: (.{1,300}\.md) ---|Instructions from: ([^\s?]{1,300}\.md)$)/gm;
const INSTRUCTIONS_END =
  /<\/system-reminder>|<\/INSTRUCTIONS>|--- End of Context from|\nSkills provide specialized instructions/;
const FROM_THE_CLIENT =
  /^\s*<(?:system-reminder|environment_context|session_context|skills_instructions|(?:apps|plugins)_instructions|recommended_plugins)>/;

const CONVERSATION: Partial<Record<Block["kind"], string>> = {
  assistant: "Earlier replies",
  reasoning: "Earlier reasoning",
  media: "Images and documents",
};

/** What a tool call did, in words that may go in a report: a tool's name, file paths, or one of ours. */
type ToolUse = { label: string; files: string[]; folder?: string; answered?: boolean };

const SHELL_TOOL = /bash|shell|exec|terminal|command/i;
const COMMAND_START = String.raw`(?:^|[\n;&("'\x60]|-l?c )[ \t]{0,8}`;
const startsWith = (programs: string): RegExp => new RegExp(`${COMMAND_START}(?:${programs})(?![\\w.-])`);

/** A command line can hold a key or a prompt, so only its kind is reported. The first match wins. */
const ACTIVITIES: [string, RegExp][] = [
  [
    "tests",
    /\b(?:pytest|jest|vitest|mocha|rspec|phpunit|unittest|ctest)\b|\b(?:npm|pnpm|yarn|bun|go|cargo|make|mise|mvn|gradlew?|dotnet)(?: run)? test/,
  ],
  [
    "build and lint",
    /\b(?:npm|pnpm|yarn|bun|go|cargo|mise|dotnet)(?: run)? (?:build|check|lint|vet|clippy|typecheck)|\b(?:tsc|eslint|ruff|mypy|cmake)\b/,
  ],
  ["search", startsWith("rg|grep|egrep|ag|git grep")],
  ["git", startsWith("git|gh")],
  ["listings", startsWith("ls|find|fd|tree")],
  ["web", startsWith("curl|wget")],
];

const SHELL_PATH = /^(?=.*(?:\/|\.[A-Za-z]\w{0,9}$))[\p{L}\p{N}_./~@+[\]-]+$/u;

function describeUse(call: Block): ToolUse {
  const label = toolName(call.tool);
  const isShell = SHELL_TOOL.test(label);
  if (!isShell && !isReadTool(label)) return { label, files: [] };
  const fields = parseArguments(call);
  const script = fields.flatMap(([field, text]) => (/^(?:|command|cmd|input)$/.test(field) ? text : [])).join("\n");
  const activity = isShell && ACTIVITIES.find(([, pattern]) => pattern.test(script))?.[0];
  if (activity) return { label: `${label} (${activity})`, files: [] };
  // What follows `<<` is a document's text, whatever commands it mentions.
  const [commands = "", document] = script.split("<<", 2);
  const isOperand = (path: string): boolean =>
    SHELL_PATH.test(path) && (document === undefined || commands.includes(path));
  const paths = new Set(findFileReads(call.tool, fields).reads.map(({ path }) => path));
  const files = [...paths].filter((path) => isPlainPath(path) && (!isShell || isOperand(path)));
  return { label, files, folder: fields.find(([field, text]) => field === "workdir" && isPlainPath(`${text}/`))?.[1] };
}

/** Where an item of the prefix is booked. */
export function itemOrigin(item: PrefixItem, fraction: number, tool?: string): BlockOrigin {
  const { kind, name } = item;
  const accounts: Partial<Record<PrefixItem["kind"], [CostSource, string]>> = {
    tool: ["tool_schemas", "Built-in tools"],
    skill: ["skills", "Skill descriptions"],
    subagent: ["system_prompt", "Subagent definitions"],
  };
  const [source, account] = accounts[kind] ?? [kind as CostSource, name];
  return { source, name: account, fraction, tool, item: { ...item, name: withoutKeys(name) } };
}

/** Codex sends the user's own AGENTS.md and the project's as one text, with this between them. */
const PROJECT_DOC = "\n--- project-doc ---\n";

/** A result follows its call closely, so older calls than this many are forgotten. */
const MAX_OPEN_CALLS = 5000;

/** Files are named from `root`. */
export function createBlockClassifier(project: string | null, root: string | null): BlockClassifier {
  const nameFile = pathNamer(project, root);
  const uses = new Map<string | undefined, ToolUse>();

  const nameInFull = pathNamer(project, null);
  const servers = new Map<string, string>();

  /** The instruction files and the entries of lists in a text, with their sizes still in tokens. */
  function findItems(text: string): BlockOrigin[] {
    const files = [...text.matchAll(INSTRUCTIONS_START)].flatMap((match, index, all) => {
      const [, claude, codexFolder, gemini, opencode] = match;
      const section = text.slice(match.index, all[index + 1]?.index);
      const body = section.slice(0, INSTRUCTIONS_END.exec(section)?.index);
      const path = claude ?? gemini ?? opencode;
      // Codex names no folder when the project has no file of its own.
      const split = path ? 0 : codexFolder ? Math.max(0, body.indexOf(PROJECT_DOC)) : body.length;
      const parts = [
        { path: "~/.codex/AGENTS.md", tokens: estimateTokens(body.slice(0, split)) },
        { path: path ?? "AGENTS.md", tokens: estimateTokens(body.slice(split)) },
      ].filter(({ tokens }) => tokens > 0);
      return parts.map(({ path, tokens }) => ({
        ...itemOrigin({ kind: "instruction_file", name: nameInFull(path, codexFolder), tokens }, tokens),
        name: nameFile(path, codexFolder),
      }));
    });
    return files.concat(findListedItems(text, servers).map(({ tool, ...item }) => itemOrigin(item, item.tokens, tool)));
  }

  function classifyProse({ kind, text }: Block, size: number): BlockOrigin[] {
    const isClients = kind === "system" || FROM_THE_CLIENT.test(text);
    // What the user pastes is no list of the client's.
    const items = findItems(text).filter(({ source }) => isClients || source === "instruction_file");
    if (!isClients && items.length === 0) return [{ source: "conversation", name: "Your messages", fraction: 1 }];
    const found = sum(items, ({ fraction }) => fraction);
    const whole = Math.max(size, found, 1);
    const name = kind === "system" ? "System prompt" : "Notes added by the client";
    return [
      itemOrigin({ kind: "system_prompt", name, tokens: whole - found }, 1 - found / whole),
      ...items.map((origin) => ({ ...origin, fraction: origin.fraction / whole })),
    ];
  }

  return (block, tokens) => {
    const { kind, tool, callId = tool } = block;
    const whole = (source: CostSource, name: string, sameUse?: boolean): BlockOrigin[] => [
      { source, name, fraction: 1, sameUse },
    ];
    if (kind === "system" || kind === "user") return classifyProse(block, tokens);
    if (kind === "tool_schema") {
      const server = serverName(tool);
      if (server) servers.set(serverKey(server), server);
      const origin = itemOrigin(
        { kind: server ? "mcp_server" : "tool", name: server ?? toolName(tool), tokens, isSchema: true },
        1,
        tool,
      );
      return [isRetrieveTool(tool) ? { ...origin, source: "tool_schemas", name: "Caveman's retrieve tool" } : origin];
    }
    if (kind === "tool_call") {
      uses.set(callId, describeUse(block));
      if (uses.size > MAX_OPEN_CALLS) uses.delete(uses.keys().next().value);
      return whole("tool_call", toolName(tool));
    }
    if (kind !== "tool_result") return whole("conversation", CONVERSATION[kind] as string);
    const use = uses.get(callId) ?? { label: toolName(tool), files: [] };
    const { answered } = use;
    use.answered = true;
    const [file, another] = use.files;
    if (file === undefined) return whole("tool_result", use.label, answered);
    return whole("file_read", another ? SEVERAL_FILES : nameFile(file, use.folder), answered);
  };
}
