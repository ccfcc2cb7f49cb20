const TERMINAL_CODE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][A-Z0-9]|[78=>M])/g;

/** What Claude Code, Codex, Gemini CLI and others write where they have cut an output. */
export const CLIENT_CUT =
  /(?:…|\.{3} ?\[|\[\.{3} ?|\[)(?:\d[\d,]{0,12} (?:tokens|chars|characters|lines|bytes) (?:truncated|omitted)|TRUNCATED)[^\n\]…]{0,40}(?:…|\](?: ?\.{3})?)/;

export function withoutColour(text: string): string {
  return text.includes("\x1b") ? text.replace(TERMINAL_CODE, "") : text;
}

/**
 * Without colour codes, and with "\n" for every line ending. A lone carriage return ends a line too, so that each redraw
 * of a progress bar is one more line of its kind. Endings come first, as a code between two must not join them.
 */
export function plainText(text: string): string {
  return withoutColour(text.includes("\r") ? text.replace(/\r+\n?/g, "\n") : text);
}

export function splitLines(text: string): string[] {
  const lines = text.split("\n");
  if (lines.at(-1) === "") lines.pop();
  return lines;
}

/** A line longer than `maxChars`, such as minified JSON, cut after each record, or failing that after each comma. */
export function splitRecords(line: string, maxChars: number): string[] {
  const cut = (piece: string, at: RegExp): string[] => (piece.length > maxChars ? piece.split(at) : [piece]);
  return line.length > maxChars ? cut(line, /(?<=[}\]],)/).flatMap((record) => cut(record, /(?<=,)/)) : [line];
}

/** The width of a line's indentation, or -1 for a blank line. */
export function measureIndent(line: string): number {
  for (let index = 0; index < line.length; index++) if (line.charCodeAt(index) > 32) return index;
  return -1;
}

const CONTEXT_LINES = 6;

const indentation = (line = ""): number => line.search(/\S|$/);

/** Adds to each indented line its neighbours in the same block, which say what record it belongs to. */
export function addContext(lines: string[], rows: number[], reach = CONTEXT_LINES): Set<number> {
  const shown = new Set(rows);
  for (const at of rows) {
    const depth = indentation(lines[at]);
    for (const step of depth > 0 ? [-1, 1] : []) {
      for (let near = at + step; lines[near] !== undefined && Math.abs(near - at) <= reach; near += step) {
        shown.add(near);
        if (indentation(lines[near]) < depth) break;
      }
    }
  }
  return shown;
}

/** The start of a long text, and how much of it is missing. */
export function clip(text: string, chars: number): string {
  if (text.length <= chars + 60) return text;
  const start = text.slice(0, chars).replace(/[\ud800-\udbff]$/, "");
  const missing = text.slice(start.length).replace(/[\ud800-\udbff]/g, "").length;
  return `${start}[… ${missing} more characters]`;
}

/** An output apart from what a client has wrapped it in. The wrapping always reaches the model as it was. */
export type Envelope = {
  body: string;
  /** The number that the body's first line has for `cave_retrieve`. */
  firstLine: number;
  /** The text whose lines are numbered: the whole, or for output inside a JSON string, that string. */
  numbered: string;
  wrap(body: string): string;
};

const STATUS =
  "Chunk ID|Wall time|Process (?:exited|running|Group)|Original token count|Total output lines|Warning: truncated|" +
  "Exit [cC]ode|Script (?:completed|failed|running)|Command:|Directory:|Signal:|Background PIDs|Shell cwd";
const TAG = "<\\/?(?:[a-z]+[_-][a-z_-]+|output|stdout|stderr|error|returncode)>";
const OPENING = new RegExp(`^(?:\\ufeff|(?:${STATUS}).*\\r?\\n|${TAG}(?:\\d+${TAG})?|Output: ?|\\r?\\n){0,40}`);
const CLOSING = new RegExp(`(?:\\r?\\n(?:${STATUS}).*|\\r?\\n|${TAG}){0,40}$`);
const EDGE_CHARS = 2000;

const LONG_STRING_START = /"(?:output|stdout|text|content|result|aggregated_output)": ?"/;

function betweenStatusLines(text: string): Envelope {
  const opening = OPENING.exec(text.slice(0, EDGE_CHARS))?.[0] ?? "";
  const closing = CLOSING.exec(text.slice(Math.max(opening.length, text.length - EDGE_CHARS)))?.[0] ?? "";
  return {
    body: text.slice(opening.length, text.length - closing.length),
    firstLine: opening.split("\n").length,
    numbered: text,
    wrap: (body) => opening.replace("\ufeff", "") + body + closing,
  };
}

/** The index after the JSON string that opens at `start`, or -1 if it does not close before `limit`. */
export function stringEnd(text: string, start: number, limit: number): number {
  for (let index = start + 1; index < limit; index++) {
    const code = text.charCodeAt(index);
    if (code === 34) return index + 1;
    if (code === 92) index++;
    else if (code === 10) break;
  }
  return -1;
}

/** A script that prints a tool's result gives one JSON object, nearly all of which is the output as a string. */
function insideJsonString(outer: Envelope): Envelope | undefined {
  const { body } = outer;
  const key = /^\[?\s*\{/.test(body) && LONG_STRING_START.exec(body.slice(0, EDGE_CHARS));
  if (!key) return undefined;
  const start = key.index + key[0].length - 1;
  const end = stringEnd(body, start, body.length);
  if (end - start < 0.7 * body.length || body.length - end > EDGE_CHARS) return undefined;
  try {
    const inner = betweenStatusLines(JSON.parse(body.slice(start, end)));
    const wrap = (view: string): string =>
      outer.wrap(body.slice(0, start) + JSON.stringify(inner.wrap(view)) + body.slice(end));
    return { ...inner, wrap };
  } catch {
    return undefined;
  }
}

export function openEnvelope(text: string): Envelope {
  const outer = betweenStatusLines(text);
  return insideJsonString(outer) ?? outer;
}
