import { diffArrays } from "diff";
import { counted, sum } from "../../core/numbers.ts";
import { namesFailedTest, soundsLikeProblem } from "../../engine/select/tone.ts";
import { addContext, splitRecords } from "../../engine/text.ts";
import type { ResultItem } from "../conversation.ts";
import { hashLines, isVeryLarge } from "../text.ts";
import { unwrapOutput } from "./pointer-targets.ts";
import { abbreviateCommand } from "./tool-calls.ts";

// When a command is run again, what differs from its last output is the point of running it.

const RECENT_RESULTS = 40;
const MOST_MOVED_LINES = 400;
const GONE = { lines: 20, chars: 160 };
/** Past this, an output is a new one and not a changed one. */
const MOST_CHANGED = { share: 0.5, chars: 4000 };
const FAILURE_LINES_KEPT = 2;
const LONG_LINE = 400;
const TIME = /\d{4}-\d\d-\d\d[T ][\d:.,]+|\b\d\d:\d\d:\d\d[.,\d]*|\b\d+(?:\.\d+)? ?(?:[mµn]?s|sec(?:onds?)?)\b/g;

function isAlike(one: ResultItem, other: ResultItem): boolean {
  const [ours, theirs] = [hashLines(unwrapOutput(one.original)), hashLines(unwrapOutput(other.original))];
  const needed = 0.7 * Math.max(ours.length, theirs.length);
  if (Math.min(ours.length, theirs.length) < needed) return false;
  const known = new Set(theirs);
  return ours.filter((hash) => known.has(hash)).length >= needed;
}

/** The last result of the same command. `orAlike` also takes one with mostly the same lines, as after `x && same`. */
export function findLastRun(result: ResultItem, results: ResultItem[], orAlike: boolean): ResultItem | undefined {
  const runs = results.filter(
    ({ index, call, retrieved, original }) =>
      index < result.index && call && call !== result.call && !retrieved && !isVeryLarge(original),
  );
  const isSame = ({ call }: ResultItem): boolean => call?.info.command === result.call?.info.command;
  const last =
    runs.findLast((run) => isSame(run) && run.call?.info.folder === result.call?.info.folder) ??
    runs.findLast((run, at) => isSame(run) || (orAlike && at >= runs.length - RECENT_RESULTS && isAlike(result, run)));
  // Of a result in several parts, the longest is the output.
  return runs.filter(({ call }) => call === last?.call).sort((a, b) => b.original.tokens - a.original.tokens)[0];
}

const nameRun = ({ call }: ResultItem): string => `the last result of ${call && abbreviateCommand(call.info)}`;

/** The indexes of the lines that are new or have moved. */
export function findChangedLines(before: string[], after: string[]): number[] {
  const [had, has] = [new Set(before), new Set(after)];
  // Only lines that both have need the diff, whose time grows with the square of the differences.
  const shared = [...after.keys()].filter((at) => had.has(after[at] as string));
  const parts = diffArrays(
    before.filter((line) => has.has(line)),
    shared.map((at) => after[at] as string),
    { maxEditLength: MOST_MOVED_LINES },
  );
  const kinds = parts?.flatMap(({ added, removed, value }) => (removed ? [] : value.map(() => added))) ?? [];
  const same = new Set(shared.filter((_, at) => kinds[at] === false));
  return [...after.keys()].filter((at) => !same.has(at));
}

/** Names the lines that are gone, other than those whose place a line with other numbers has taken. */
export function listGoneLines(before: string[], after: string[], lastRun: ResultItem): string[] {
  const maskNumbers = (line: string): string => line.replace(/\d+/g, "0");
  const [had, has] = [new Set(before), new Set(after)];
  const added = after.filter((line) => !had.has(line));
  const removed = before.filter((line) => !has.has(line) && line.trim());
  const [arrived, left] = [Map.groupBy(added, maskNumbers), Map.groupBy(removed, maskNumbers)];
  const gone = [...left].flatMap(([shape, lines]) => (lines.length > (arrived.get(shape)?.length ?? 0) ? lines : []));
  if (gone.length === 0 || gone.length > before.length * MOST_CHANGED.share) return [];
  const quoted = gone
    .slice(0, GONE.lines)
    .map((line) => JSON.stringify(line.length > GONE.chars ? `${line.slice(0, GONE.chars)}…` : line));
  const more = gone.length > GONE.lines ? ` and ${counted(gone.length - GONE.lines, "other")}` : "";
  return [`[caveman: gone since ${nameRun(lastRun)}: ${quoted.join(", ")}${more}]`];
}

const splitPieces = (text: string): string[] => text.split("\n").flatMap((line) => splitRecords(line, LONG_LINE));

/** What has changed since the last run and is not in the Engine's view. Times count only while few lines differ. */
export function listChanges(result: ResultItem, lastRun: ResultItem, view: string): string[] {
  const output = unwrapOutput(result.original).value;
  const [before, after] = [splitPieces(unwrapOutput(lastRun.original).value), splitPieces(output)];
  const size = (changed: number[]): number => sum(changed, (at) => (after[at] as string).length + 1);
  const timeless = (lines: string[]): string[] => lines.map((line) => line.replace(TIME, ""));
  const exact = findChangedLines(before, after);
  const changed = size(exact) <= MOST_CHANGED.chars ? exact : findChangedLines(timeless(before), timeless(after));
  if (size(changed) > Math.max(MOST_CHANGED.chars, output.length * MOST_CHANGED.share)) return [];
  const inView = new Set(view.split("\n"));
  const had = new Set(before);
  const hidden = new Set(changed.filter((at) => had.has(after[at] as string) || !inView.has(after[at] as string)));
  const shown = [...addContext(after, [...hidden])].sort((a, b) => a - b);
  const rows = shown.map(
    (at, row) => `${row > 0 && shown[row - 1] !== at - 1 ? "…\n" : ""}${hidden.has(at) ? "+" : " "}${after[at]}`,
  );
  const heading = `[caveman: + marks what else differs from ${nameRun(lastRun)}${changed === exact ? "" : ", times aside"}]`;
  return [...(rows.length > 0 ? [heading, ...rows] : []), ...listGoneLines(before, after, lastRun)];
}

/** A command that fails as it did before must not look as if it had passed, so its last complaints stay. */
export function findFailureLines(lines: string[]): number[] {
  return [soundsLikeProblem, namesFailedTest].flatMap((isFailure) =>
    lines.flatMap((line, at) => (isFailure(line) ? at : [])).slice(-FAILURE_LINES_KEPT),
  );
}
