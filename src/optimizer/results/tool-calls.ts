import { type Block, isRetrieveTool, RETRIEVE_TOOL_NAME } from "../../core/prompt.ts";
import { anyPattern, LINE_NUMBERS } from "../text.ts";
import { findReads, type ShellReads, UNKNOWN_FOLDER } from "./shell-reads.ts";

// Every client has tools of its own, so what a call does is told from the words in its name and its fields.

type Call = Pick<Block, "tool" | "text">;
type Arguments = [field: string, text: string][];

/** What a tool call does. */
export type CallInfo = ShellReads & {
  /** The files that it prints, as it spells them. Those that are only known when it runs are a glob or a variable. */
  files: string[];
  /** The files that it changes, through an edit tool or a patch. */
  edited: string[];
  /** What it runs or looks up, on one line. Two calls with the same command repeat each other. */
  command: string;
  /** The folder that it says to run in. */
  folder: string | undefined;
  /** It asks for more output of a program that is still running. */
  polls: boolean;
  retrieves: boolean;
  /** The first digits of the handle that it names. */
  handle: string | undefined;
};

const READ_TOOL = /read|\b(?:view|cat|open|load|files?|contents?)\b/;
const LIST_TOOL = /\b(?:list|ls|glob|grep|search|find|tree|write|edit|create|delete|move)\b/;
const POLL_TOOL = /^(?:wait|write stdin|(?:bash|task) output)$/;
const PATH_FIELD = /(?:path|file|file_?name)s?$/i;
const SCRIPT_FIELD = /^$|command|cmd|(?<!de)script|code|input|chars|args|argv/i;
const FOLDER_FIELD = /^(?:work(?:ing)?_?dir(?:ectory)?|cwd|dir(?:ectory|_path)?)$/i;
const HOST_FIELD = /repo|owner|ref|branch|host|bucket/i;
/** Says why a call is made, and not what it does. */
const INCIDENTAL_FIELD = /description|justification|explanation|reason|thought/i;
const NUMBER_FIELD = /"(?!\w*(?:time|token))([\w-]+)": ?(\d+|\[[\d, -]+\])/g;
const FOLDER_IN_SCRIPT = /\b(?:workdir|cwd)\b["']?(?:\s?[:=]\s?["'`]([^"'`\n]*))?/g;
const COMMAND_IN_SCRIPT = /\bcmd["']?: ?(["'`])((?:\\.|(?!\1).){1,200})/s;
const RUNS_NL = /\bnl\b|\bcat -\w*n/;
const RUNS_GREP_N = /\b(?:e?grep|rg)\b[^|;&\n]{0,300} (?:-[a-zA-Z]*n|--line-number)/;

/** A call's arguments as pairs of field name and text. Free text, such as a script, has no field name. */
export function parseArguments({ text }: Call): Arguments {
  const found: Arguments = [];
  // As a reviver would go through them, which takes several times as long.
  function visit(field: string, value: unknown): void {
    if (typeof value === "string" && !/^\d+$/.test(field)) found.push([field, value]);
    if (typeof value !== "object" || value === null) return;
    for (const [key, inner] of Object.entries(value)) visit(key, inner);
    if (!Array.isArray(value) || !value.every((item) => typeof item === "string")) return;
    if (PATH_FIELD.test(field)) for (const path of value) found.push([field, path]);
    else found.push([field, value.join(" ")]);
  }
  try {
    visit("", JSON.parse(text));
    return found;
  } catch {
    return [["", text.replaceAll("\\n", "\n")]];
  }
}

const toolWords = new Map<string, string>();
const MAX_TOOL_NAMES = 1000;

/** `readFile`, `read_file` and `mcp__fs__read-file` all end in the words "read file". */
export function splitToolName(tool = ""): string {
  let words = toolWords.get(tool);
  if (words !== undefined) return words;
  words = (tool.split("__").at(-1) ?? "")
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .replace(/[\W_]+/g, " ")
    .toLowerCase();
  if (toolWords.size >= MAX_TOOL_NAMES) toolWords.clear();
  toolWords.set(tool, words);
  return words;
}

export function isReadTool(tool: string | undefined): boolean {
  const words = splitToolName(tool);
  return READ_TOOL.test(words) && !LIST_TOOL.test(words);
}

const pickValues = (fields: Arguments, name: RegExp): string[] =>
  fields.filter(([field]) => name.test(field)).map(([, text]) => text);

const isViewCommand = (fields: Arguments): boolean => pickValues(fields, /^command$/).includes("view");

function findFolder(fields: Arguments): string | undefined {
  const inScripts = pickValues(fields, /^$|code|input/).flatMap((script) => [...script.matchAll(FOLDER_IN_SCRIPT)]);
  const folders = new Set(inScripts.map(([, folder = UNKNOWN_FOLDER]) => folder));
  return pickValues(fields, FOLDER_FIELD)[0] ?? (folders.size > 1 ? UNKNOWN_FOLDER : [...folders][0]);
}

/** Files are printed by a read tool, a shell command, or a script that runs either. */
export function findFileReads(tool: string | undefined, fields: Arguments): ShellReads {
  const paths = isViewCommand(fields) || isReadTool(tool) ? pickValues(fields, PATH_FIELD) : [];
  if (paths.length === 0 && /read.*file/.test(splitToolName(tool))) paths.push("*");
  const via = pickValues(fields, HOST_FIELD).join(" ");
  if (paths.length > 0) return { reads: paths.map((path) => ({ path, moves: [], via })), moves: [] };
  const scripts = pickValues(fields, SCRIPT_FIELD).map(findReads);
  return { reads: scripts.flatMap(({ reads }) => reads), moves: scripts.flatMap(({ moves }) => moves) };
}

function spellCommand({ tool, text }: Call, fields: Arguments): string {
  const words = fields.flatMap(([field, value]) =>
    INCIDENTAL_FIELD.test(field) || FOLDER_FIELD.test(field) ? [] : value,
  );
  const numbers = [...text.matchAll(NUMBER_FIELD)].map(([, field, value]) => `${field}=${value}`);
  const isScript = fields.some(([field]) => SCRIPT_FIELD.test(field) && !INCIDENTAL_FIELD.test(field));
  return (isScript ? words : [tool, ...words, ...numbers]).join(" ").replace(/\s+/g, " ").trim();
}

export function describeCall(call: Call): CallInfo {
  const { tool, text } = call;
  const fields = parseArguments(call);
  const { reads, moves } = findFileReads(tool, fields);
  const patched = fields.flatMap(([, value]) => value.match(/(?<=^\*\*\* Update File: ).+/gm) ?? []);
  const replaces = pickValues(fields, /^(?:old|search|diff)/i).length > 0;
  const handle = /\bccr_([0-9a-f]{12})/.exec(text)?.[1];
  return {
    reads,
    moves,
    files: [...new Set(reads.map(({ path }) => path))],
    edited: patched.concat(replaces ? pickValues(fields, PATH_FIELD) : []),
    command: spellCommand(call, fields),
    folder: findFolder(fields),
    polls: POLL_TOOL.test(splitToolName(tool)) || text.includes("tools.write_stdin("),
    // A model may also retrieve from a script in code mode, or with `caveman retrieve` in a shell.
    retrieves: isRetrieveTool(tool) || text.includes(`${RETRIEVE_TOOL_NAME}(`) || (!!handle && /retrieve\b/.test(text)),
    handle,
  };
}

/**
 * How the lines of an output are numbered, if its call is known to number them. Anywhere else a leading number is
 * data, such as a row's id. A read tool that numbers lines starts at 1, or where it was asked to.
 */
export function findNumbering(call: Call, { files, edited, command }: CallInfo, output: string): RegExp | undefined {
  const { read, nl, grep } = LINE_NUMBERS;
  const words = splitToolName(call.tool);
  if (/\b(?:grep|search)\b/.test(words) && !/\b(?:web|db|sql|rows?|records?)\b/.test(words)) return grep;
  if (edited.length > 0) return read;
  if (files.length > 0 && (isReadTool(call.tool) || isViewCommand(parseArguments(call)))) {
    const first = Number.parseInt(new RegExp(read, "m").exec(output)?.[0] ?? "", 10);
    const starts = ["0", ...(call.text.match(/\b\d+\b/g) ?? [])].map(Number);
    return starts.includes(first) || starts.includes(first - 1) ? read : undefined;
  }
  const styles = [RUNS_NL.test(command) ? nl : [], RUNS_GREP_N.test(command) ? grep : []].flat();
  return styles.length > 0 ? anyPattern(...styles) : undefined;
}

/** The start of a command, by which a pointer names it. A script is known by the first command that it runs. */
export function abbreviateCommand({ command }: CallInfo): string {
  const title = COMMAND_IN_SCRIPT.exec(command)?.[2] ?? command;
  return title.replace(/^cd \S+ && /, "").replace(/(?<=^.{40}).+/su, "…");
}
