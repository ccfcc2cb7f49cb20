import { sha256 } from "../core/hash.ts";
import { VERY_LARGE } from "../core/memory.ts";
import { estimateTokens } from "../core/tokens.ts";

// A conversation repeats its texts in every request, so each is analysed once: equal texts share one object, and
// whatever is worked out about a text is cached on that object.

export type PooledText = { value: string; tokens: number; hash: string; id: string };

/** Such a text is never compared with another, which would take many times its size in memory. */
export const isVeryLarge = ({ value }: PooledText): boolean => value.length >= VERY_LARGE;

/** Gives the same object for equal texts, for as long as they keep coming back. */
export type TextPool = {
  (value: string): PooledText;
  /** Forgets the texts that have not been asked for since this was last called. */
  age(): void;
};

/** What one generation of the pool may hold: several conversations at the largest context window. */
const GENERATION_CHARS = 16_000_000;
const ENTRY_CHARS = 200;

export function createTextPool(): TextPool {
  let [recent, older, chars] = [new Map<string, PooledText>(), new Map<string, PooledText>(), 0];
  function age(): void {
    [older, recent, chars] = [recent, new Map(), 0];
  }
  function intern(value: string): PooledText {
    const known = recent.get(value);
    if (known) return known;
    const hash = older.get(value)?.hash ?? sha256(value);
    const text = older.get(value) ?? { value, tokens: estimateTokens(value), hash, id: hash.slice(0, 16) };
    if (chars > GENERATION_CHARS) age();
    chars += value.length + ENTRY_CHARS;
    recent.set(text.value, text);
    return text;
  }
  return Object.assign(intern, { age });
}

/** Caches a function's result for each object, and forgets it with the object. */
export function memoize<Key extends object, Value>(work: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    let value = known.get(key);
    if (value === undefined && !known.has(key)) {
      value = work(key);
      known.set(key, value);
    }
    return value as Value;
  };
}

/** As `memoize`, for a result that also depends on a name. */
export function memoizeByName<Key extends object, Value>(work: (key: Key, name: string) => Value): typeof work {
  const knownFor = memoize((_: Key) => new Map<string, Value>());
  return (key, name) => {
    const known = knownFor(key);
    let value = known.get(name);
    if (value === undefined && !known.has(name)) {
      value = work(key, name);
      known.set(name, value);
    }
    return value as Value;
  };
}

/** How many elements are the same objects in both, from these positions on. */
export function countIdentical(a: object[], b: object[], fromA = 0, fromB = 0): number {
  const most = Math.min(a.length - fromA, b.length - fromB);
  let count = 0;
  while (count < most && a[fromA + count] === b[fromB + count]) count++;
  return count;
}

/** A line number as read tools print it, as `nl` and `cat -n` do, and as `grep -n` does, perhaps after a path. */
export const LINE_NUMBERS = {
  read: /^ {0,8}\d{1,7}(?:→|\t|: ?|\| )/,
  nl: /^(?=[ \d]{6}\t) *\d+\t/,
  grep: /^(?:\d{1,7}[:-]|[^\s:]{1,300}(?::\d{1,7}:|\.\w{1,8}-\d{1,7}-))/,
};

export const anyPattern = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join("|"));

const ANY_LINE_NUMBER = anyPattern(LINE_NUMBERS.read, LINE_NUMBERS.grep);

/** A hash that ignores a line's white space and anything like a line number. Equal hashes are only a hint. */
export function hashLine(line: string): number {
  let hash = 0;
  for (let index = ANY_LINE_NUMBER.exec(line)?.[0].length ?? 0; index < line.length; index++) {
    const code = line.charCodeAt(index);
    if (code > 32) hash = Math.imul(hash ^ code, 0x01000193) + 1;
  }
  return hash | 0;
}

export const hashLines: (text: PooledText) => number[] = memoize(({ value }) => value.split("\n").map(hashLine));

/** Not the letter of an escape such as `\n`, nor a piece of something longer than any name. */
const WORD = /(?:\\[nrt])?(\w[\w.-]{3,}\w)/g;
const LONGEST = 80;
/** A file's name, perhaps followed by the line number that grep puts on context lines. */
const FILE = /^(.+\.(?:[a-z]{1,4}|jsonl))(?:-\d+(?:-.*)?)?$/;
/** Spelled unlike a word of prose. */
const COINED = /[a-z][A-Z]|[A-Z]{2}[a-z]|_|\d/;
const SHORTEST_IDENTIFIER = 6;

/** The file names, folders, identifiers and ids in a text, in order, with how often each occurs. */
export function findIdentifiers(text: string): Map<string, number> {
  const names = new Map<string, number>();
  const add = (name: string): unknown => names.set(name, (names.get(name) ?? 0) + 1);
  const addIfCoined = (part: string): unknown => part.length >= SHORTEST_IDENTIFIER && COINED.test(part) && add(part);
  WORD.lastIndex = 0;
  for (let match = WORD.exec(text); match; match = WORD.exec(text)) {
    const word = match[1] as string;
    if (word.length > LONGEST) continue;
    const [hasDot, hasDash, next] = [word.includes("."), word.includes("-"), text[WORD.lastIndex]];
    const file = hasDot && next !== "(" && FILE.exec(word)?.[1];
    if (file) add(file);
    else if (hasDash && (text[match.index - 1] === "/" || next === "/")) add(word);
    else if (hasDot || hasDash) word.split(/[.-]/).forEach(addIfCoined);
    else addIfCoined(word);
  }
  return names;
}

export const identifiersIn: (text: PooledText) => Map<string, number> = memoize(({ value }) => findIdentifiers(value));
