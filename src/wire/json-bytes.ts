// Edits to JSON that leave every other byte alone. Parsing and printing again would round big integers,
// reorder numeric keys and rewrite escapes. Every function but `nestsDeeperThan` and `findLongStrings` takes valid JSON.

export type JsonPath = (string | number)[];

/** `json` is the new value as JSON text. Object members that are missing along the path are added. `null` removes a value. */
export type JsonPatch = { path: JsonPath; json: string | null };

const [QUOTE, BACKSLASH, COMMA, COLON] = [0x22, 0x5c, 0x2c, 0x3a];
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = [0x7b, 0x7d, 0x5b, 0x5d];

const opens = (byte: number | undefined): boolean => byte === OPEN_OBJECT || byte === OPEN_ARRAY;
const closes = (byte: number | undefined): boolean => byte === CLOSE_OBJECT || byte === CLOSE_ARRAY;
const isBlank = (byte: number | undefined): boolean => byte !== undefined && byte <= 32;

function skipBlanks(bytes: Buffer, start: number): number {
  let at = start;
  while (isBlank(bytes[at])) at++;
  return at;
}

function endOfString(bytes: Buffer, start: number): number {
  for (let quote = bytes.indexOf(QUOTE, start + 1); quote >= 0; quote = bytes.indexOf(QUOTE, quote + 1)) {
    let before = quote - 1;
    while (bytes[before] === BACKSLASH) before--;
    if ((quote - before) % 2 === 1) return quote + 1;
  }
  return bytes.length;
}

/** Returns -1 as soon as the value nests deeper than `maxDepth`. */
function endOfValue(bytes: Buffer, start: number, maxDepth = Number.POSITIVE_INFINITY): number {
  let depth = 0;
  let at = start;
  while (at < bytes.length) {
    const byte = bytes[at];
    if (depth === 0 && (byte === COMMA || closes(byte) || isBlank(byte))) break;
    if (opens(byte) && ++depth > maxDepth) return -1;
    if (closes(byte)) depth--;
    at = byte === QUOTE ? endOfString(bytes, at) : at + 1;
  }
  return at;
}

export function nestsDeeperThan(bytes: Buffer, maxDepth: number): boolean {
  return endOfValue(bytes, skipBlanks(bytes, 0), maxDepth) < 0;
}

/** Where the string values of at least this many bytes are, without their quotes. */
export function findLongStrings(bytes: Buffer, minBytes: number): { start: number; end: number }[] {
  const found: { start: number; end: number }[] = [];
  for (let start = bytes.indexOf(QUOTE); start >= 0; ) {
    const end = endOfString(bytes, start);
    if (end - start >= minBytes && bytes[skipBlanks(bytes, end)] !== COLON)
      found.push({ start: start + 1, end: end - 1 });
    start = bytes.indexOf(QUOTE, end);
  }
  return found;
}

type Wanted = { path: JsonPath };

/** `absent` lists what should be inside a value that ends at `end` and is not; `level` indexes the missing key. */
type Visitor<W> = {
  /** `entry` is where the value's key starts, or in a list the value itself. */
  found(wanted: W, start: number, end: number, entry: number): void;
  absent?(wanted: W[], level: number, start: number, end: number): void;
};

/** Visits the wanted values in document order, and returns the end of the value at `start`. */
function walk<W extends Wanted>(
  bytes: Buffer,
  start: number,
  wanted: W[],
  level: number,
  visit: Visitor<W>,
  entry = start,
): number {
  const [first] = wanted;
  if (!first || first.path.length === level || !opens(bytes[start])) {
    const end = endOfValue(bytes, start);
    if (first?.path.length === level) visit.found(first, start, end, entry);
    else if (first) visit.absent?.(wanted, level, start, end);
    return end;
  }
  const byKey = Map.groupBy(wanted, ({ path }) => path[level]);
  const seen = new Set<string | number>();
  let at = skipBlanks(bytes, start + 1);
  for (let index = 0; !closes(bytes[at]); index++) {
    const keyStart = at;
    let key: string | number = index;
    if (bytes[start] === OPEN_OBJECT) {
      const keyEnd = endOfString(bytes, at);
      key = JSON.parse(bytes.toString("utf8", at, keyEnd)) as string;
      at = skipBlanks(bytes, skipBlanks(bytes, keyEnd) + 1);
    }
    if (byKey.has(key)) seen.add(key);
    at = skipBlanks(bytes, walk(bytes, at, byKey.get(key) ?? [], level + 1, visit, keyStart));
    if (bytes[at] === COMMA) at = skipBlanks(bytes, at + 1);
  }
  if (seen.size < byKey.size) {
    const missing = wanted.filter(({ path }) => !seen.has(path[level] as string | number));
    visit.absent?.(missing, level, start, at + 1);
  }
  return at + 1;
}

/** Hands `found` each wanted value exactly as it is written. */
export function readSources<W extends Wanted>(
  bytes: Buffer,
  wanted: W[],
  found: (wanted: W, source: string) => void,
): void {
  walk(bytes, skipBlanks(bytes, 0), wanted, 0, {
    found: (one, start, end) => found(one, bytes.toString("utf8", start, end)),
  });
}

function member({ path, json }: JsonPatch, level: number): string {
  const value = level + 1 === path.length ? json : `{${member({ path, json }, level + 1)}}`;
  return `${JSON.stringify(path[level])}:${value}`;
}

export function spliceJson(bytes: Buffer, patches: JsonPatch[]): Buffer {
  const parts: Buffer[] = [];
  let copied = 0;
  const replace = (start: number, end: number, text: string): void => {
    parts.push(bytes.subarray(copied, start), Buffer.from(text));
    copied = end;
  };
  /** An entry takes the comma after it along. The last one takes the comma after the last entry that stays. */
  function remove(entry: number, end: number): void {
    const next = skipBlanks(bytes, end);
    replace(entry, bytes[next] === COMMA ? next + 1 : end, "");
    if (bytes[next] === COMMA) return;
    const last = parts.findLastIndex((part) => part.some((byte) => !isBlank(byte)));
    const kept = parts[last] as Buffer;
    const mark = kept.findLastIndex((byte) => !isBlank(byte));
    if (kept[mark] === COMMA) parts[last] = kept.subarray(0, mark);
  }
  walk(bytes, skipBlanks(bytes, 0), patches, 0, {
    found: ({ json }, start, end, entry) => (json === null ? remove(entry, end) : replace(start, end, json)),
    absent(missing, level, start, end) {
      const members = missing.map((patch) => member(patch, level)).join(",");
      if (bytes[start] !== OPEN_OBJECT) replace(start, end, `{${members}}`);
      else replace(end - 1, end - 1, skipBlanks(bytes, start + 1) === end - 1 ? members : `,${members}`);
    },
  });
  return Buffer.concat([...parts, bytes.subarray(copied)]);
}
