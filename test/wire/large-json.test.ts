import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { VERY_LARGE } from "../../src/core/memory.ts";
import { decodeString, parseBody } from "../../src/wire/large-json.ts";

// biome-ignore format: one list
const SPELLINGS = ["a", "word ", "u", "d", "é", "✓", "😀", "\\n", "\\\\", '\\"', "\\/", "\\u00e9", "\\ud83d\\ude00", "\\uD83D\\uDE00", "\\ud83d", "\\ude00"];
const bytes = fc.oneof(
  { weight: 30, arbitrary: fc.constantFrom(...SPELLINGS).map((spelling) => Buffer.from(spelling)) },
  fc.constantFrom([0xff], [0xe2, 0x9c], [0x80]).map((damaged) => Buffer.from(damaged)),
);

test("a string that is decoded in pieces of any size is the one that JSON.parse gives", async () => {
  const property = fc.property(fc.array(bytes, { size: "medium" }), fc.integer({ min: 1, max: 30 }), (parts, size) => {
    const escaped = Buffer.concat(parts);
    expect(decodeString(escaped, size)).toBe(JSON.parse(`"${escaped}"`));
  });
  await fc.assert(property, { seed: 1, numRuns: 3000 });
});

test("a very large body is read as a small one would be, and refused as one would be", () => {
  const long = 'a "quoted" ✓ line\\\n'.repeat(4000);
  const value = { filler: "x".repeat(VERY_LARGE), [long]: [long, { short: 'a"' }, `${long}!`], last: null };
  const json = JSON.stringify(value, null, 1);

  expect(Bun.deepEquals(parseBody(Buffer.from(json)), value, true)).toBe(true);
  expect(parseBody(Buffer.from(json.slice(0, VERY_LARGE + 5)))).toBeUndefined();
  expect(parseBody(Buffer.from(json.replace("xxx", "x\nx")))).toBeUndefined();
});
