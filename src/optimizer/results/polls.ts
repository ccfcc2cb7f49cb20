import { makeHandle } from "../../core/hash.ts";
import { counted } from "../../core/numbers.ts";
import { RETRIEVE_TOOL_NAME } from "../../core/prompt.ts";
import { measureIndent, plainText, splitLines } from "../../engine/text.ts";
import { renderLines, selectNone } from "../../engine/view.ts";
import type { ResultItem } from "../conversation.ts";
import { isVeryLarge, memoize, type PooledText } from "../text.ts";
import { envelopeOf } from "./pointer-targets.ts";
import { findFailureLines } from "./reruns.ts";

// A model that waits for a running program polls it, and a program that shows progress prints its whole screen again
// and again. Such output is read for what is new, so only that is shown.

const EARLIER_POLLS = 4;
const LAST_LINES = 3;
/** With less repeated than this, the program is not redrawing a screen. */
const LEAST_REPEATED = 0.5;

/** `parent` is the less indented line that a line comes under, or -1. `key` tells like lines under two parents apart. */
type Line = { text: string; parent: number; key: string };

const readLines = memoize((output: PooledText): Line[] => {
  const texts = splitLines(plainText(envelopeOf(output).body));
  let top = -1;
  return texts.map((text, row) => {
    if (measureIndent(text) === 0) top = row;
    const parent = top === row ? -1 : top;
    // A parent's own mark and timing change as it runs.
    const name = texts[parent]?.replace(/^\W+| in \d[\dhms.]*/g, "") ?? "";
    return { text, parent, key: `${name}\n${text}` };
  });
});

/** The lines of a poll that are in none of the polls just before it, nor earlier in itself. */
export function showWhatIsNew(result: ResultItem, results: ResultItem[]): string | undefined {
  if (!result.call?.info.polls) return undefined;
  const earlier = results
    .filter(
      ({ index, call, original }) =>
        index < result.index && call?.info.polls && original.tokens > 100 && !isVeryLarge(original),
    )
    .slice(-EARLIER_POLLS);
  const seen = new Set(earlier.flatMap(({ original }) => readLines(original).map(({ key }) => key)));
  const lines = readLines(result.original);
  const texts = lines.map(({ text }) => text);
  const selection = selectNone(texts);
  const { kept } = selection;
  for (const [row, { key }] of lines.entries()) {
    kept[row] = Number(!seen.has(key));
    seen.add(key);
  }
  if (lines.filter(({ text }, row) => text && !kept[row]).length < lines.length * LEAST_REPEATED) return undefined;
  for (const row of findFailureLines(texts)) kept[row] = 1;
  kept.fill(1, -LAST_LINES);
  for (const [row, { parent }] of lines.entries()) if (kept[row] && parent >= 0) kept[parent] = 1;

  const { firstLine, wrap } = envelopeOf(result.original);
  const where = earlier.length > 0 ? "higher up or in a recent poll" : "higher up";
  const header = `[caveman: what is new in ${counted(lines.length, "line")}. […] marks lines that also occur ${where}. Original: ${RETRIEVE_TOOL_NAME} ${makeHandle(result.original.value)}]`;
  return wrap(`${header}\n${renderLines({ lines: texts, firstLine, pinned: [] }, selection)}`);
}
