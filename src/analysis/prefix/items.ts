// Reads, out of a request's blocks, the skills, subagents and servers that the model is told of, and those that it uses.
import { asFields, asString, parseJson } from "../../core/fields.ts";
import { type ItemKind, itemKey, type PrefixItem, serverKey } from "../../core/prefix.ts";
import type { Block } from "../../core/prompt.ts";
import { estimateTokens } from "../../core/tokens.ts";
import { toolName } from "../attribution/names.ts";

/** The MCP server in a tool's name, as Claude Code, Codex and Gemini CLI spell it. */
export function serverName(tool = ""): string | undefined {
  const name = (/^mcp__(.+?)(?:__|$)/.exec(tool) ?? /^mcp_([^_]+)_/.exec(tool))?.[1];
  // Codex names the tools of its own terminal like a server's.
  return name === "codex_tui" ? undefined : name;
}

/** The lines with which Claude Code and Codex begin each of their lists. Anything else in the pattern only ends one. */
const HEADING =
  /^(?:<system-reminder>\n)?(?:(?<tool>The following deferred tools are now available|Deferred tool namespaces:)|(?<subagent>Available agent types for the Agent tool|New agent types are now available)|(?<skill>The following skills are available|### Available skills)|(?<mcp_server># MCP Server Instructions)|<\/[\w-]+>$|### How to use skills).*/gm;
const HAS_LIST = /deferred tool|agent types|skills are available|Available skills|MCP Server Instructions/i;

/** A description may run over several lines. */
const ENTRY = /^- ([\p{L}\p{N}_][\p{L}\p{N}_.:@/-]{0,127}?)(?::\s|:?$)/gmu;
const TOOL_LINE = /^(?:- )?([\w.-]{1,200})(?::.*)?$/gm;
const SUBHEADING = /^## (.{1,128})$/gm;
const SKILL_FOLDER = /([^\s/\\"'`]{1,128})[/\\]+SKILL\.md/g;

/** `tool` is set for a line that names one tool. */
export type ListedItem = PrefixItem & { tool?: string };

/** Each match, with the text from it to the next. */
function sections(text: string, matches: RegExpExecArray[]): { name: string; text: string }[] {
  return matches.map((match, index) => ({
    name: match[1] ?? "",
    text: text.slice(match.index, matches[index + 1]?.index),
  }));
}

const firstParagraph = (text: string): string => text.trimStart().split("\n\n", 1)[0] ?? "";

function readList(kind: ItemKind, list: string, servers: Map<string, string>): ListedItem[] {
  if (kind === "tool") {
    return [...firstParagraph(list).matchAll(TOOL_LINE)].map(([line, tool = ""]) => {
      const server = serverName(tool);
      if (server) servers.set(serverKey(server), server);
      return { kind: server ? "mcp_server" : "tool", name: server ?? tool, tool, tokens: estimateTokens(`${line}\n`) };
    });
  }
  if (kind === "mcp_server") {
    // A server's instructions may have headings of their own.
    const starts = [...list.matchAll(SUBHEADING)].filter(([, name = ""]) => servers.has(serverKey(name)));
    return sections(list, starts).map(({ name, text }) => ({
      kind,
      name: servers.get(serverKey(name)) as string,
      tokens: estimateTokens(text),
    }));
  }
  return sections(list, [...list.matchAll(ENTRY)]).map(({ name, text }) => {
    const entry = firstParagraph(text);
    const folder = entry.includes("(file: ") ? [...entry.matchAll(SKILL_FOLDER)].at(-1)?.[1] : undefined;
    return { kind, name, tokens: estimateTokens(entry), ...(folder && folder !== name && { folder }) };
  });
}

/** `servers` are the names of those whose tools have been seen, by key. Those in the text are added. */
export function findListedItems(text: string, servers: Map<string, string>): ListedItem[] {
  if (!HAS_LIST.test(text)) return [];
  return [...text.matchAll(HEADING)].flatMap((heading, index, all) => {
    const kind = Object.entries(heading.groups ?? {}).find(([, found]) => found)?.[0] as ItemKind | undefined;
    const list = text.slice(heading.index + heading[0].length, all[index + 1]?.index);
    return kind ? readList(kind, list, servers) : [];
  });
}

/** Uses are stored, so a sentence in the place of a name is left out. */
const NAME = /^\S{1,128}(?: \S{1,40}){0,3}$/;

/** A slash command, Codex's `$skill`, and an `@server:resource`. */
const TYPED_SKILL = /<command-name>\/?([^\s<]{1,128})<|<skill>\s*<name>([^\s<]{1,128})</g;
const TYPED_RESOURCE = /(?:^|\s)@([\w.-]{1,128}):\S/g;
const SCRIPTED_SERVER = /\btools(?:\.|\[\\?["'`])(mcp__[\w-]{1,200})/g;

const groups = (text: string, pattern: RegExp): string[] =>
  Array.from(text.matchAll(pattern), ([, first, second]) => first ?? second ?? "");
const skillKey = (name: string): string => itemKey({ kind: "skill", name: name.replace(/^\//, "") });
const serverKeys = (tools: string[]): string[] => tools.flatMap((tool) => serverName(tool) ?? []).map(serverKey);

/** The keys of the items that a block uses. Where it is in doubt, the item counts as used. */
export function findUses({ kind, tool = "", text }: Block): string[] {
  if (kind === "user") {
    const typed = groups(text, TYPED_SKILL);
    return [...typed.map(skillKey), ...serverKeys(typed), ...groups(text, TYPED_RESOURCE).map(serverKey)];
  }
  if (kind !== "tool_call") return [];
  const input = /skill|agent|task|resource/i.test(tool) ? asFields(parseJson(text)) : {};
  const named = (...fields: string[]): string[] => fields.flatMap((field) => asString(input[field])?.match(NAME) ?? []);
  const uses = [
    itemKey({ kind: "tool", name: toolName(tool) }),
    // In Codex's code mode, one script may call any number of tools.
    ...serverKeys([tool, ...groups(text, SCRIPTED_SERVER)]),
    ...named("server").map(serverKey),
    ...(/mcp_resource/.test(text) ? groups(text, /\bserver\W{1,6}([\w.-]{1,128})/g).map(serverKey) : []),
    ...(/skill/i.test(tool) ? named("skill", "command", "name").map(skillKey) : []),
    ...(text.includes("SKILL.md") ? groups(text, SKILL_FOLDER).map(skillKey) : []),
    // A workflow's script names the subagents that it starts.
    ...[
      ...named("subagent_type"),
      ...(tool === "Workflow" ? groups(text, /agentType\W{1,6}([\w:-]{1,128})/g) : []),
    ].map((name) => itemKey({ kind: "subagent", name })),
  ];
  return [...new Set(uses)];
}
