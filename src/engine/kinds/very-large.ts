// The other compressors hold up to thirty times their input. A very large output is therefore read a part at a time,
// and always as lines: what stands out in each part is set aside, and the view is what stands out among that.
import { collectGarbageIfLarge } from "../../core/memory.ts";
import { counted, sum } from "../../core/numbers.ts";
import { addContext, plainText, splitLines, splitRecords } from "../text.ts";
import { lineGap, SAMPLE, span, type ToolOutput, type ViewDraft } from "../view.ts";
import { type ChosenLines, noteCounts, selectLines } from "./lines.ts";
import { findConfig } from "./verbatim.ts";

const PART_CHARS = 512 * 1024;
/** If more than this stands out even among what stood out, no view would fit a context window. */
const MAX_SET_ASIDE_CHARS = 1024 * 1024;
const LONG_LINE_CHARS = 2000;
const RECORD_LINES = 12;

/** A line, or one record of a long line of data. `place` counts these from the start of the output. */
type Entry = { text: string; place: number; line: number; startsLine: boolean; endsLine: boolean; isPinned?: true };

/** Where a part ends, by preference: after a line, a record, a word, or any whole character. */
const PART_ENDS = [/\n|\r(?=[^\r\n])/, /[}\]],/, /[, ]/, /[^\r\ud800-\udbff]/];

function endOfPart(text: string, start: number): number {
  const ahead = text.slice(start + PART_CHARS, start + 2 * PART_CHARS);
  const found = ahead.length === PART_CHARS && PART_ENDS.find((end) => end.test(ahead))?.exec(ahead);
  return found ? start + PART_CHARS + found.index + found[0].length : text.length;
}

export const firstPart = (text: string): string => text.slice(0, endOfPart(text, 0));

function* readParts(text: string, firstLine: number, isData: boolean): Generator<Entry[]> {
  let [place, line, startsLine] = [0, firstLine, true];
  for (let start = 0; start < text.length; ) {
    const end = endOfPart(text, start);
    const plain = plainText(text.slice(start, end));
    const lines = splitLines(plain);
    const entries: Entry[] = [];
    for (const [row, whole] of lines.entries()) {
      const pieces = isData ? splitRecords(whole, LONG_LINE_CHARS) : [whole];
      const isEnded = row < lines.length - 1 || plain.endsWith("\n") || end === text.length;
      for (const [at, piece] of pieces.entries()) {
        const endsLine = isEnded && at === pieces.length - 1;
        entries.push({ text: piece, place: place++, line, startsLine, endsLine });
        if (endsLine) line++;
        startsLine = endsLine;
      }
    }
    yield entries;
    start = end;
  }
}

/** In indented data, a field means little without the rest of its record. */
function keepRecords(lines: string[], kept: Uint8Array): void {
  const fields = [...kept.keys()].filter((row) => kept[row] && lines[row]?.includes(":"));
  for (const row of addContext(lines, fields, RECORD_LINES)) kept[row] = 1;
}

function selectEntries(entries: Entry[], isData: boolean, isFirstLook: boolean): ChosenLines | undefined {
  const lines = entries.map(({ text }) => text);
  // Source and configuration are known by their neighbours, which only the first look has.
  const findsFiles = isFirstLook && !isData;
  const pinned = findsFiles ? findConfig(lines) : [...entries.keys()].filter((at) => entries[at]?.isPinned);
  const room = { roomForNames: 0, maxViewChars: Number.POSITIVE_INFINITY };
  const chosen = selectLines({ text: lines.join("\n"), lines, firstLine: 1, pinned, ...room }, !findsFiles);
  for (const at of chosen?.pinned ?? []) (entries[at] as Entry).isPinned = true;
  if (chosen && isData) keepRecords(lines, chosen.selection.kept);
  return chosen;
}

function markGap(before: Entry, after: Entry): string {
  const [first, last] = [before.line + Number(before.endsLine), after.line - Number(after.startsLine)];
  if (before.endsLine && after.startsLine) return lineGap(first, last, "");
  return `[… part of line${first === last ? "" : "s"} ${span(first, last)}]`;
}

/** `kind` is that of the first part. In any kind but lines and tests, what looks like source is data. */
export function compressVeryLarge(
  { text, firstLine }: Pick<ToolOutput, "text" | "firstLine">,
  kind: string,
): ViewDraft {
  const isData = kind !== "lines" && kind !== "tests";
  const selectAgain = (entries: Entry[]): ChosenLines => selectEntries(entries, isData, false) as ChosenLines;
  const keptOf = (entries: Entry[], { selection }: ChosenLines): Entry[] =>
    entries.filter((_, at) => selection.kept[at]);
  const countChars = (entries: Entry[]): number => sum(entries, (entry) => entry.text.length);
  let setAside: Entry[] = [];
  let last: Entry | undefined;
  for (const entries of readParts(text, firstLine, isData)) {
    const chosen = selectEntries(entries, isData, true);
    if (!chosen) return { unchanged: "it holds source code" };
    // Copied, since a substring would keep its whole part in memory.
    setAside = setAside.concat(structuredClone(keptOf(entries, chosen)));
    last = entries.at(-1) ?? last;
    if (countChars(setAside) > 2 * MAX_SET_ASIDE_CHARS) {
      setAside = keptOf(setAside, selectAgain(setAside));
      if (countChars(setAside) > MAX_SET_ASIDE_CHARS) return { unchanged: "it would barely shrink" };
    }
    collectGarbageIfLarge(text.length);
  }
  if (!last) return { unchanged: "it is not text" };

  const lineCount = last.line - firstLine + 1;
  const { lines, templates, selection } = selectAgain(setAside);
  // Counts are made on the text as it is, where colour codes and redrawn lines would make them wrong.
  if (!/\x1b|\r(?!\n)/.test(text)) noteCounts({ text, lineCount }, lines, templates, selection);
  let body = "";
  let before: Entry = { text: "", place: -1, line: firstLine - 1, startsLine: true, endsLine: true };
  const addGapUpTo = (entry: Entry): void => {
    if (entry.place > before.place + 1) body += `${before.endsLine ? "" : "\n"}${markGap(before, entry)}\n`;
  };
  for (const [at, entry] of setAside.entries()) {
    if (!selection.kept[at]) continue;
    addGapUpTo(entry);
    body += entry.endsLine ? `${entry.text}\n` : entry.text;
    if (entry.endsLine && selection.notes[at]) body += `${selection.notes[at]}\n`;
    before = entry;
  }
  addGapUpTo({ ...last, place: last.place + 1, line: last.line + 1, startsLine: true });
  return { kind, about: `${counted(lineCount, "line")}: ${SAMPLE}`, body: body.replace(/\n$/, "") };
}
