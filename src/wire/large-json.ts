// Parsing a body in one go takes up to six times its size: the body as a string, and each value twice over while it
// is unescaped. So the long strings of a very large body are decoded on their own, a piece at a time.
import { parseJson } from "../core/fields.ts";
import { collectGarbageIfLarge, PIECE_BYTES, VERY_LARGE } from "../core/memory.ts";
import { findLongStrings } from "./json-bytes.ts";

const BACKSLASH = 0x5c;
const LONGEST_ESCAPE = 6;
const LONG_STRING_BYTES = 64 * 1024;

/** Whether `at` lies between two characters: in no escape, UTF-8 sequence or surrogate pair. */
function isBetweenCharacters(bytes: Buffer, at: number): boolean {
  if (bytes[at] === BACKSLASH)
    return bytes[at - 1] !== BACKSLASH && !/^\\ud[c-f]/i.test(bytes.toString("latin1", at, at + 4));
  const continuesSequence = (bytes[at] as number) >> 6 === 2;
  return !continuesSequence && !bytes.subarray(Math.max(0, at - LONGEST_ESCAPE), at).includes(BACKSLASH);
}

/** What is between a JSON string's quotes, unescaped. Throws where `JSON.parse` would. */
export function decodeString(escaped: Buffer, pieceBytes = PIECE_BYTES): string {
  const parse = (start: number, end?: number): string => JSON.parse(`"${escaped.toString("utf8", start, end)}"`);
  if (escaped.length <= pieceBytes) return parse(0);
  const plain = Buffer.allocUnsafeSlow(escaped.length);
  let written = 0;
  for (let start = 0; start < escaped.length; ) {
    let end = start + pieceBytes;
    while (end < escaped.length && !isBetweenCharacters(escaped, end)) end++;
    const piece = parse(start, end);
    // UTF-8 cannot hold half of a surrogate pair, and damaged bytes grow as they are replaced.
    if (!piece.isWellFormed() || written + Buffer.byteLength(piece) > plain.length) return parse(0);
    written += plain.write(piece, written);
    start = end;
    collectGarbageIfLarge(escaped.length);
  }
  return plain.toString("utf8", 0, written);
}

/** The body's value, or `undefined` if it is not JSON. */
export function parseBody(bytes: Buffer): unknown {
  if (bytes.length < VERY_LARGE) return parseJson(bytes.toString());
  const long = new Map(
    findLongStrings(bytes, LONG_STRING_BYTES).map((range) => [crypto.randomUUID() as string, range]),
  );
  let [outline, copied] = ["", 0];
  for (const [name, { start, end }] of long) {
    outline += bytes.toString("utf8", copied, start) + name;
    copied = end;
  }
  try {
    return JSON.parse(outline + bytes.toString("utf8", copied), (_, value) => {
      const range = long.get(value);
      return range ? decodeString(bytes.subarray(range.start, range.end)) : value;
    });
  } catch {
    return undefined;
  } finally {
    collectGarbageIfLarge(bytes.length);
  }
}
