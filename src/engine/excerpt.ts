import { CavemanError } from "../core/error.ts";
import { collectGarbageIfLarge, PIECE_BYTES, VERY_LARGE } from "../core/memory.ts";
import { counted, sum } from "../core/numbers.ts";
import { childPointer, readJson } from "./kinds/json-reader.ts";
import type { Node } from "./select/tree.ts";
import { clip, openEnvelope, withoutColour } from "./text.ts";

type Located = { node: Node; path: string };

/** A match comes back inside the largest value around it that is no longer than this. */
const RECORD_CHARS = 2500;
/** Up to this size in all, matching records come back whole. Past it, only their matching fields do. */
const WHOLE_RECORDS_CHARS = 4000;
const FIELD_CHARS = 300;

/** What to look for: every one of the terms, or some. They are in lower case. */
type Query = { terms: string[]; needs: "every" | "some" };

function locateChildren({ node, path }: Located): Located[] {
  return (node.children ?? []).map((child, at) => ({ node: child, path: childPointer(node, path, child, at) }));
}

/** The values at a JSON Pointer. Its last step may be a range of positions, counted from 0, in a list or an object. */
function recordsAt(root: Node, pointer: string): Located[] {
  const values = root.children as Node[];
  let chosen: Located[] = [{ node: values.length === 1 ? (values[0] as Node) : root, path: "" }];
  const steps = pointer.trim().replace(/^\//, "");
  for (const step of steps ? steps.split("/") : []) {
    const parent = chosen[0] as Located;
    const children = locateChildren(parent);
    const range = /^(\d+)(?:-(\d+))?$/.exec(step);
    chosen = children.filter(({ path }) => path === `${parent.path}/${step}`);
    if (chosen.length === 0 && range) chosen = children.slice(Number(range[1]), Number(range[2] ?? range[1]) + 1);
    if (chosen.length > 0) continue;
    const keys = children.slice(0, 20).map(({ node }) => node.key);
    const has = counted(children.length, "value") + (parent.node.isList ? "" : `: ${keys.join(", ")}`);
    throw badRange(`There is no "${step}" in ${parent.path || "the top level"}, which has ${has}.`);
  }
  return chosen;
}

/** Of a text longer than `maxChars`, only the stretches around the terms. */
export function aroundMatches(text: string, terms: string[], maxChars: number): string {
  if (text.length <= maxChars) return text;
  const reach = maxChars / 10;
  const pattern = new RegExp(terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "gi");
  let [shown, end] = ["", 0];
  for (const { 0: match, index } of text.matchAll(pattern)) {
    const start = Math.max(end, index - reach);
    shown += (start > end ? "[…]" : "") + text.slice(start, index + match.length + reach);
    end = index + match.length + reach;
  }
  return (shown ? shown + (end < text.length ? "[…]" : "") : clip(text, maxChars)).toWellFormed();
}

/** A value without the spaces between its parts. Numbers and strings keep their spelling. */
function compact(json: string, { start, end }: Node): string {
  return json.slice(start, end).replace(/("[^"\\]*(?:\\.[^"\\]*)*")|\s+/g, "$1");
}

/** A key is found with its value whether or not a space follows the colon. */
const searchable = (text: string): string => text.replaceAll('": ', '":');

function holds(text: string, { terms, needs }: Query): boolean {
  const lower = text.toLowerCase();
  return terms[needs]((term) => lower.includes(term));
}

function nodeHolds(json: string, { key, start, end }: Node, { terms, needs }: Query): boolean {
  return holds(searchable((key && `"${key}":`) + json.slice(start, end)), { terms: terms.map(searchable), needs });
}

const keyHolds = ({ key }: Node, query: Query): boolean => holds(`"${key}":`, query);

function findRecords(json: string, among: Located[], query: Query): Located[] {
  return among.flatMap((located) => {
    const { node, path } = located;
    if (!nodeHolds(json, node, query)) return [];
    const isRecord = Boolean(node.parent?.isList) && !node.isList && path !== "";
    if (!node.children || (path !== "" && node.chars <= RECORD_CHARS * (isRecord ? 4 : 1) && !node.isList))
      return [located];
    const inner = findRecords(json, locateChildren(located), query);
    // Words that are scattered over the records of a list are no match.
    const isOwnMatch = keyHolds(node, query) || (inner.length === 0 && (isRecord || node.chars <= RECORD_CHARS));
    return isOwnMatch && (inner.length === 0 || node.chars > RECORD_CHARS) ? [located, ...inner] : inner;
  });
}

/** The innermost values that hold a term. A large one whose key matches is given by its size. */
function matchingFields(json: string, located: Located, terms: string[]): string[] {
  const { node, path } = located;
  const query: Query = { terms, needs: "some" };
  if (!node.children) return [`${path}: ${aroundMatches(json.slice(node.start, node.end), terms, FIELD_CHARS)}`];
  const children = keyHolds(node, query) ? [] : locateChildren(located);
  const inner = children.filter((child) => nodeHolds(json, child.node, query));
  if (inner.length > 0) return inner.flatMap((child) => matchingFields(json, child, terms));
  const value = compact(json, node);
  return [`${path || "/"}: ${value.length <= FIELD_CHARS ? value : `[… ${counted(node.children.length, "value")}]`}`];
}

/** An answer for each matching record, as paths and values. A field comes with its record's first, which is often its id. */
function matchingRecords(json: string, among: Located[], query: Query): string[] {
  const records = findRecords(json, among, query);
  const areFew = sum(records, ({ node }) => node.chars) <= WHOLE_RECORDS_CHARS;
  return records.map((record) => {
    if (areFew) return `${record.path || "/"}: ${compact(json, record.node)}`;
    const [first] = record.node.isList ? [] : (record.node.children ?? []);
    const isId = first && !first.children && first.chars <= 60 && !nodeHolds(json, first, { ...query, needs: "some" });
    return matchingFields(json, record, query.terms).join("\n") + (isId ? ` [${first.key}: ${first.value}]` : "");
  });
}

/** Which part of an original is wanted. With nothing set, all of it. */
export type ExcerptRequest = { query?: string; lines?: string; records?: string };

/** Lines with their endings, numbered as views number them. */
export const splitNumberedLines = (text: string): string[] => text.match(/[^\r\n]*(?:\r+\n?|\n)|[^\r\n]+/g) ?? [];

const LONG_LINE_CHARS = 2000;

function badRange(message: string): CavemanError {
  return new CavemanError("bad_range", { kind: "usage", message });
}

function lineRange(range: string): [first: number, last: number] {
  const match = /^\s*(\d+)\s*(?:([-–:,]|\.\.)\s*(\d*))?\s*$/.exec(range);
  const first = Number(match?.[1]);
  const last = match?.[2] ? Number(match[3] || Number.POSITIVE_INFINITY) : first;
  if (!(first >= 1 && last >= first))
    throw badRange(`"${range}" is not a range of lines. Write it as 120-180, counting from 1.`);
  return [first, last];
}

/** Hands `read` the lines of a range, or all lines, some at a time and with the number of the first. */
function readLines(
  text: string,
  range: string | undefined,
  read: (lines: string[], first: number) => string[],
): string[] {
  const [first, last] = range === undefined ? [1, Number.POSITIVE_INFINITY] : lineRange(range);
  const results: string[][] = [];
  let count = 0;
  for (let start = 0; start < text.length && count < last; ) {
    const end = text.indexOf("\n", start + PIECE_BYTES) + 1 || text.length;
    const lines = splitNumberedLines(text.slice(start, end));
    const skipped = Math.max(0, first - 1 - count);
    results.push(read(lines.slice(skipped, last - count), count + skipped + 1));
    [start, count] = [end, count + lines.length];
    collectGarbageIfLarge(text.length);
  }
  if (range !== undefined && first > count)
    throw badRange(`There is no line ${first}: the original has ${counted(count, "line")}.`);
  return results.flat();
}

function matchingLines(lines: string[], first: number, query: Query): string[] {
  return lines.flatMap((raw, at) => {
    const line = withoutColour(raw);
    return holds(line, query) ? [`${first + at}:${aroundMatches(line.trimEnd(), query.terms, LONG_LINE_CHARS)}`] : [];
  });
}

/** Warnings and the like, which a command has printed around its JSON. */
function matchesOutside(json: string, values: Node[], query: Query): string[] {
  return [0, ...values.map(({ end }) => end)]
    .flatMap((from, at) => json.slice(from, values[at]?.start).split(/\r?\n/))
    .filter((line) => holds(line, query))
    .map((line) => `[outside the JSON] ${aroundMatches(line, query.terms, LONG_LINE_CHARS)}`);
}

/** Where to look. `scope` and `unit` are what the answer calls the place and each match in it. */
type Searcher = { scope: string; unit: string; find(query: Query): string[] };

/** A query is tried as a phrase, then as words that must all be there, then as words of which any will do. */
function search(text: string, searchers: Searcher[], withTotal: boolean): string {
  const phrase = text.toLowerCase();
  const terms = phrase.split(/[\s|]+/).filter(Boolean);
  const queries: Query[] = [{ terms: [phrase], needs: "every" }];
  if (terms.length > 1) queries.push({ terms, needs: "every" }, { terms, needs: "some" });
  for (const query of queries) {
    const isByWords = query.terms === terms;
    // One line may be a whole JSON document, which has all the words and so would always match.
    for (const { unit, find } of isByWords ? searchers.slice(0, 1) : searchers) {
      const found = find(query);
      if (found.length === 0) continue;
      const [total, matches] = [counted(found.length, `matching ${unit}`), `${found.join("\n")}\n`];
      if (query.needs === "some") return `[no ${unit} has all of those words; ${total} with some]\n${matches}`;
      return withTotal ? `[${total}${isByWords ? ", with the words apart" : ""}]\n${matches}` : matches;
    }
  }
  return `[nothing in ${searchers[0]?.scope} contains "${text}"]\n`;
}

/**
 * The wanted part of an original. Matches come with their places. Ranges come back exactly as they were, unless they are
 * `forModel`, which cannot count: it gets a number before each line, and the total of matches.
 */
export function excerpt(
  original: string,
  { query, lines, records }: ExcerptRequest,
  { forModel = false } = {},
): string {
  if (query === undefined && lines === undefined && records === undefined) return original;
  if (lines !== undefined && records !== undefined) throw badRange("Ask for lines or for records, not both.");
  const { numbered, body } = openEnvelope(original);
  // A tree takes twenty times its text, so a very large original is searched by its lines, as its view shows it.
  const mayBeJson = records !== undefined || (lines === undefined && body.length < VERY_LARGE);
  const json = mayBeJson ? withoutColour(body) : "";
  const root = readJson(json);
  if (records !== undefined) {
    if (!root) throw badRange("The original is not JSON, so it has no records. Ask for lines instead.");
    const chosen = recordsAt(root, records);
    if (query === undefined) return json.slice(chosen[0]?.node.start, chosen.at(-1)?.node.end);
    const find = (wanted: Query): string[] => matchingRecords(json, chosen, wanted);
    return search(query, [{ scope: "those records", unit: "record", find }], forModel);
  }
  if (query === undefined) {
    const show = (chosen: string[], first: number): string[] =>
      forModel ? chosen.map((line, at) => `${first + at}:${line}`) : chosen;
    return readLines(numbered, lines, show).join("");
  }

  const scope = lines !== undefined ? "those lines" : numbered === original ? "the original" : "the output";
  const findLines = (wanted: Query): string[] =>
    readLines(numbered, lines, (chosen, first) => matchingLines(chosen, first, wanted));
  const searchers: Searcher[] = [{ scope, unit: "line", find: findLines }];
  if (root) {
    const find = (wanted: Query): string[] => [
      ...matchingRecords(json, recordsAt(root, ""), wanted),
      ...matchesOutside(json, root.children ?? [], wanted),
    ];
    searchers.unshift({ scope, unit: "record", find });
  }
  return search(query, searchers, forModel);
}
