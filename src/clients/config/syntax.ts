import { extname } from "node:path";
import { parseEnv } from "node:util";
import { parse as parseForPatch, patch } from "@decimalturn/toml-patch";
import { findNodeAtLocation, type Node, parseTree } from "jsonc-parser";
import { parse as parseToml, TomlError } from "smol-toml";
import { attempt, CavemanError } from "../../core/error.ts";
import { asFields, type Fields, isFields, parseJson } from "../../core/fields.ts";
import { parseJsonc } from "../../core/settings.ts";

// Users' config files are edited as text, so that their comments and layout stay. Each syntax proposes edited texts, and
// `editText` takes the first that parses to the old values with just the one change.

export type KeyPath = (string | number)[];

/** One kind of config file. */
export type Syntax = {
  /** Throws a usage error that names `source`. Empty text is an empty object. */
  parse(text: string, source: string): Fields;
  /**
   * Texts that may have `value` at `path`, or nothing there for `undefined`, the least disturbed first. A path that
   * ends in an index adds an item, or removes that one. The caller parses each text and takes the first that is right.
   */
  edits(text: string, path: KeyPath, value: unknown): Iterable<string>;
};

const lineEnding = (text: string): string => (text.includes("\r\n") ? "\r\n" : "\n");

function appendLines(text: string, lines: string): string {
  const end = lineEnding(text);
  return `${text}${/(^\uFEFF?|\n)$/.test(text) ? "" : end}${lines.replaceAll("\n", end)}${end}`;
}

export function splice(text: string, start: number, end: number, inserted = ""): string {
  return text.slice(0, start) + inserted + text.slice(end);
}

export function valueAt(root: unknown, path: KeyPath): unknown {
  const step = (value: unknown, key: string | number): unknown =>
    typeof value === "object" && value !== null && Object.hasOwn(value, key) ? (value as Fields)[key] : undefined;
  return path.reduce(step, root);
}

/** The objects that hold `value` at `path`, and nothing else. */
export function nest(path: KeyPath, value: unknown): unknown {
  return path.reduceRight((inner, key) => (typeof key === "number" ? [inner] : { [key]: inner }), value);
}

const COMMA_AHEAD = /^((?:\s|\/\/.*(?=[\r\n])|\/\*(?:(?!\*\/)[\s\S])*\*\/)*),/;

const nodeEnd = (node: Node): number => node.offset + node.length;
const lineStart = (text: string, offset: number): number => text.lastIndexOf("\n", offset) + 1;

function parseJsonObject(text: string, source: string): Fields {
  // Claude Code's state file can be megabytes of plain JSON, and is read at each launch.
  const value = parseJson(text) ?? parseJsonc(text, source);
  if (value === undefined || isFields(value)) return value ?? {};
  throw new CavemanError("invalid_json", {
    kind: "usage",
    message: `${source} does not hold a JSON object.`,
    hint: "Correct it and run the command again. Nothing was changed.",
  });
}

/** The new member goes first, where it needs no comma on any of the user's lines. */
function insertMember(text: string, parent: Node, [key, ...inner]: KeyPath, value: unknown): string {
  const unit = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
  const label = typeof key === "number" ? "" : `${JSON.stringify(key)}: `;
  const newLine = lineEnding(text) + (/^[ \t]*/.exec(text.slice(lineStart(text, parent.offset)))?.[0] ?? "");
  const member = `\n${label}${JSON.stringify(nest(inner, value), null, unit)}`.replaceAll("\n", newLine + unit);
  const opened = parent.offset + 1;
  const at = opened + (/^[ \t]*\/\/.*/.exec(text.slice(opened))?.[0].length ?? 0);
  const after = parent.children?.length ? "," : parent.length === 2 ? newLine : "";
  return splice(text, at, at, member + after);
}

/** Takes out a member, its comma and the line that it leaves empty, but no comment beside it. */
function removeMember(text: string, node: Node): string {
  const member = node.parent?.type === "property" ? node.parent : node;
  const siblings = member.parent?.children ?? [];
  const previous = siblings[siblings.indexOf(member) - 1];
  const following = text.slice(nodeEnd(member));
  const after = following.replace(COMMA_AHEAD, "$1");
  const ownsComma = after !== following || !previous;
  const head = ownsComma
    ? text.slice(0, member.offset)
    : text.slice(0, nodeEnd(previous)) + text.slice(nodeEnd(previous), member.offset).replace(COMMA_AHEAD, "$1");
  const line = lineStart(head, head.length);
  const isLineEmpty = head.slice(line).trim() === "" && /^[ \t]*\r?\n/.test(after);
  return isLineEmpty ? head.slice(0, line) + after.slice(after.indexOf("\n") + 1) : head + after;
}

function editJson(text: string, path: KeyPath, value: unknown): string {
  const root = parseTree(text.replace(/^\uFEFF/, " "), [], { allowTrailingComma: true });
  if (!root) return appendLines(text, JSON.stringify(nest(path, value), null, 2));
  const existing = findNodeAtLocation(root, path);
  if (value === undefined) return existing ? removeMember(text, existing) : text;
  if (existing && typeof path.at(-1) === "string") {
    return splice(text, existing.offset, nodeEnd(existing), JSON.stringify(value));
  }
  const depth = path.findLastIndex((_, length) => findNodeAtLocation(root, path.slice(0, length)));
  return insertMember(text, findNodeAtLocation(root, path.slice(0, depth)) ?? root, path.slice(depth), value);
}

/** JSON, with or without comments. jsonc-parser's own edits reformat the lines around them and drop comments. */
export const json: Syntax = { parse: parseJsonObject, edits: (text, path, value) => [editJson(text, path, value)] };

const tomlKey = (key: string | number): string => (/^[\w-]+$/.test(`${key}`) ? `${key}` : JSON.stringify(key));
const tomlPairs = (table: Fields): string[] =>
  Object.entries(table).map(([key, value]) => `${tomlKey(key)} = ${inlineToml(value)}`);

export function inlineToml(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inlineToml).join(", ")}]`;
  return isFields(value) ? `{ ${tomlPairs(value).join(", ")} }` : JSON.stringify(value);
}

function parseTomlTable(text: string, source: string): Fields {
  try {
    return parseToml(text.replace(/^\uFEFF/, ""), { integersAsBigInt: "asNeeded" });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of the library's message quotes the file, which can hold a key.
    const problem = error.message.split("\n")[0]?.replace("Invalid TOML document: ", "");
    throw new CavemanError("invalid_toml", {
      kind: "usage",
      message: `${source} is not valid TOML: ${problem} on line ${error.line}.`,
      hint: "Correct that line and run the command again. The file was not changed.",
    });
  }
}

function* tomlAdditions(text: string, path: KeyPath, value: unknown): Iterable<string> {
  const key = path.map(tomlKey).join(".");
  const top = /^\uFEFF?(#:schema.*\r?\n)?/.exec(text)?.[0].length ?? 0;
  // At the top, a line cannot capture keys that the user appends later, as a table at the end would.
  yield splice(text, top, top, `${key} = ${inlineToml(value)}${lineEnding(text)}`);
  if (isFields(value)) yield appendLines(text, [`[${key}]`, ...tomlPairs(value)].join("\n"));
}

/** Without each line that names the key, and without the tables under it. Comments stay. */
function* tomlRemovals(text: string, path: KeyPath): Iterable<string> {
  const lines = text.split(/(?<=\n|^\uFEFF)/);
  const key = path.map(tomlKey).join(".");
  for (const [index, line] of lines.entries()) {
    if (path.some((part) => line.includes(`${part}`))) yield lines.toSpliced(index, 1).join("");
  }
  let isInside = false;
  let isInString = false;
  const outside = lines.filter((line) => {
    const isHeader = !isInString && /^\s*\[/.test(line);
    if (isHeader) isInside = [`[${key}]`, `[${key}.`].some((header) => line.trim().startsWith(header));
    if (line.split(/"""|'''/).length % 2 === 0) isInString = !isInString;
    return !isInside || /^\s*(#|$)/.test(line);
  });
  yield outside.join("");
}

/** A list of tables is written as `[[key]]`, the form that an agent's docs have the user add to. */
function* tomlListEdits(text: string, path: KeyPath, value: unknown): Iterable<string> {
  const header = `[[${path.slice(0, -1).map(tomlKey).join(".")}]]`;
  const lines = text.split(/(?<=\n|^\uFEFF)/);
  const starts = [...lines.keys()].filter((index) => lines[index]?.trim().startsWith(header));
  const start = starts[path.at(-1) as number];
  if (isFields(value)) {
    const table = [header, ...tomlPairs(value)].join("\n");
    yield start === undefined
      ? appendLines(text, table)
      : lines.toSpliced(start, 0, `${table}\n`.replaceAll("\n", lineEnding(text))).join("");
  } else if (start !== undefined) {
    const next = lines.findIndex((line, index) => index > start && /^\s*\[/.test(line));
    yield lines
      .filter((line, index) => index < start || (next > 0 && index >= next) || /^\s*(#|$)/.test(line))
      .join("");
  }
}

function* tomlEdits(text: string, path: KeyPath, value: unknown): Iterable<string> {
  if (typeof path.at(-1) === "number") yield* tomlListEdits(text, path, value);
  yield* value === undefined ? tomlRemovals(text, path) : tomlAdditions(text, path, value);
  // The library replaces a value well, but drops the comments above a key that it removes.
  yield patch(text, withValue(parseForPatch(text), path, value));
}

export const toml: Syntax = { parse: parseTomlTable, edits: tomlEdits };

function* dotenvEdits(text: string, [name]: KeyPath, value: unknown): Iterable<string> {
  const assignments = new RegExp(
    `(?<=^\uFEFF?)([ \\t]*(?:export +)?${name}[ \\t]*[=:][ \\t]*)(\\S*).*(?:\\r?\\n)?`,
    "gm",
  );
  for (const { index, 0: line, 1: lead = "", 2: old = "" } of text.matchAll(assignments)) {
    const start = index + lead.length;
    yield value === undefined
      ? splice(text, index, index + line.length)
      : splice(text, start, start + old.length, `${value}`);
  }
  if (value !== undefined) yield appendLines(text, `${name}=${value}`);
}

export const dotenv: Syntax = { parse: (text) => parseEnv(text), edits: dotenvEdits };

/** A file that is one value, `script`. */
const script: Syntax = {
  parse: (text) => (text ? { script: text } : {}),
  edits: (_text, _path, value) => [`${value ?? ""}`],
};

/** A copy with `value` at `path`, or with nothing there for `undefined`. An index adds an item, or removes that one. */
function withValue(root: unknown, [key, ...inner]: KeyPath, value: unknown): unknown {
  if (key === undefined) return value;
  if (typeof key === "number") {
    const items = Array.isArray(root) ? root : [];
    return value === undefined ? items.toSpliced(key, 1) : items.toSpliced(key, 0, value);
  }
  const fields = { ...asFields(root), [key]: withValue(asFields(root)[key], inner, value) };
  if (fields[key] === undefined) delete fields[key];
  return fields;
}

/** The syntax of a file that Caveman edits. */
export function syntaxFor(file: string): Syntax {
  const extension = extname(file);
  if (extension === ".js") return script;
  return extension === ".toml" ? toml : extension.startsWith(".json") ? json : dotenv;
}

/**
 * The text with one value changed. It is parsed again, and is returned only if every other value is unchanged.
 * `preferred` texts are tried before the syntax's own.
 */
export function editText(file: string, text: string, path: KeyPath, value: unknown, preferred: string[] = []): string {
  const syntax = syntaxFor(file);
  const expected = withValue(syntax.parse(text, file), path, value) as Fields;
  const isRight = (candidate: string): unknown => attempt(() => Bun.deepEquals(syntax.parse(candidate, ""), expected));
  for (const candidates of [preferred, syntax.edits(text, path, value)]) {
    for (const candidate of candidates) if (isRight(candidate)) return candidate;
  }
  throw new CavemanError("uneditable_config", {
    kind: "usage",
    message: `${path.join(".")} in ${file} cannot be changed without disturbing the rest of the file.`,
    hint: "Check that each part of that key is there only once and has the usual type. The file was not changed.",
  });
}
