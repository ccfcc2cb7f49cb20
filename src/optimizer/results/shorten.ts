import { makeHandle } from "../../core/hash.ts";
import { RETRIEVE_TOOL_NAME } from "../../core/prompt.ts";
import { estimateTokens } from "../../core/tokens.ts";
import { compress } from "../../engine/index.ts";
import { addContext, openEnvelope } from "../../engine/text.ts";
import { locateFiles, type ResultItem, type View } from "../conversation.ts";
import type { RequestState } from "../request-state.ts";
import { isVeryLarge, memoize, type PooledText } from "../text.ts";
import { envelopeOf, findTargets, resultNumbering, unwrapOutput } from "./pointer-targets.ts";
import { pointAtRepeats } from "./pointers.ts";
import { holdsInstructions } from "./policies.ts";
import { showWhatIsNew } from "./polls.ts";
import { findChangedLines, findFailureLines, findLastRun, listChanges, listGoneLines } from "./reruns.ts";
import { isReadTool } from "./tool-calls.ts";

// A result is shortened when it is first sent, which changes nothing that the provider has cached.

const LOG_FILE = /\.(?:log|out)(?:\.\d+)?$/i;
const HUNK = /^@@ -\d/m;
const REMINDER = /<system-reminder>(?:[^<]|<(?!\/?system-reminder>))*<\/system-reminder>/g;
const UNTRUSTED = /^<untrusted_context\b[^>\n]{0,200}>/m;
const UNTRUSTED_END = "</untrusted_context>";
const LEAST_SAVED_TOKENS = 20;
/** Looking for repeats in a longer output takes time, and seldom beats the Engine unless it is a rerun. */
const LONGEST_SEARCHED = 100_000;
/** A result is carried through many calls, so it gets a tighter view than the Engine would give it alone. */
const VIEW = { share: 0.1, leastChars: 2000, leastSearchChars: 3000, pollShare: 0.06, leastPollChars: 1000 };

/**
 * Gives a view what the client itself put in the original: its notes to the model, which may carry the user's words,
 * and the tags that mark the output as untrusted. Views that share `notesInSight` state each note once.
 */
export function keepClientNotes(view: string, original: string, notesInSight: Set<string> = new Set()): string {
  const [opening] = UNTRUSTED.exec(original) ?? [];
  if (opening && original.includes(UNTRUSTED_END)) {
    const opened = view.includes(opening) ? view : `${opening}\n${view}`;
    return opened.includes(UNTRUSTED_END) ? opened : `${opened}\n${UNTRUSTED_END}`;
  }
  const lost = new Set(original.match(REMINDER)?.filter((note) => !view.includes(note) && !notesInSight.has(note)));
  for (const note of lost) notesInSight.add(note);
  return [view, ...lost].join("\n");
}

const compressTightly = memoize(({ value }: PooledText) => {
  const within = (leastChars: number): ReturnType<typeof compress> =>
    compress(value, { maxViewChars: Math.max(leastChars, value.length * VIEW.share) });
  const outcome = within(VIEW.leastChars);
  // A short search is often needed whole, as for a rename.
  const isShortSearch =
    "view" in outcome && outcome.kind === "search" && value.length * VIEW.share < VIEW.leastSearchChars;
  return isShortSearch ? within(VIEW.leastSearchChars) : outcome;
});

/** A program that is still running is polled to see how far it has got, which takes fewer lines. */
const compressProgress = memoize(({ value }: PooledText) =>
  compress(value, {
    minChars: VIEW.leastPollChars,
    maxViewChars: Math.max(VIEW.leastPollChars, value.length * VIEW.pollShare),
  }),
);

/** A model may edit what it reads by exact match. A log that a command prints is only output. */
function isFileRead({ tool, files }: ResultItem): boolean {
  return files.length > 0 && (isReadTool(tool) || !files.every((file) => LOG_FILE.test(file)));
}

/** Any program may print a file. The Engine tells, unless the text is too small for it to look. */
function mayHoldSource({ original }: ResultItem): boolean {
  const outcome = compressTightly(original);
  return "unchanged" in outcome && /source code|small/.test(outcome.unchanged);
}

/** A file arrives exact when first read, so only a read of files that have all been read before may point. */
function isFirstRead(result: ResultItem, request: RequestState): boolean {
  if (!isFileRead(result)) return false;
  const earlier = request.results.filter(
    ({ index, call, block }) => index < result.index && call !== result.call && !block.isError,
  );
  const known = new Set(earlier.flatMap((other) => locateFiles(other, request)).map(({ id }) => id));
  return locateFiles(result, request).some(({ id }) => !known.has(id));
}

function compressResult(result: ResultItem, { settings, toolPolicy }: RequestState): ReturnType<typeof compress> {
  if (!settings.compress) return { unchanged: "compression is switched off" };
  if (toolPolicy?.(result.tool) !== "eager") {
    if (isFileRead(result)) return { unchanged: "it is a file read" };
    if (holdsInstructions(result)) return { unchanged: "it holds instructions" };
  }
  return (result.call?.info.polls ? compressProgress : compressTightly)(result.original);
}

/** The lines that hold the client's notes, which a view would only have to state again. */
function findNoteLines(lines: string[]): number[] {
  let isOpen = false;
  return lines.flatMap((line, at) => {
    const isNote = isOpen || line.includes("<system-reminder>");
    isOpen = isNote && !line.includes("</system-reminder>");
    return isNote ? at : [];
  });
}

function withoutLineNumbers(result: ResultItem): string[] {
  const lines = unwrapOutput(result.original).value.split("\n");
  const numbering = resultNumbering(result);
  return numbering ? lines.map((line) => line.replace(numbering, "")) : lines;
}

/**
 * The original with pointers in place of its repeats. They point only at lines of originals: those that are in sight,
 * and, for an output that would be compressed anyway, all of the last run's.
 */
function pointerView(
  result: ResultItem,
  request: RequestState,
  lastRun: ResultItem | undefined,
  compressible: boolean,
): View[] {
  const { body, wrap } = envelopeOf(result.original);
  const lines = body.split("\n");
  const isOutput = !isFileRead(result) && !HUNK.test(body);
  const [before, after] = [lastRun ? withoutLineNumbers(lastRun) : [], withoutLineNumbers(result)];
  const changed = lastRun ? findChangedLines(before, after) : [];
  const pinned = new Set([
    ...findNoteLines(lines),
    ...(isOutput ? [...findFailureLines(lines), ...addContext(after, changed)] : changed),
  ]);
  const targets = (request.mayBeCleared ? [] : findTargets(result, request)).filter((target) => {
    const kind = target.result?.view?.kind;
    const isLastRun = compressible && target.result === lastRun;
    if (isLastRun && target.original) target.text = target.original;
    return !isVeryLarge(target.text) && kind !== "evicted" && (kind !== "compressed" || isLastRun);
  });
  const withinItself = isOutput && !mayHoldSource(result);
  const numbering = resultNumbering(result);
  const { text, referenced } = pointAtRepeats(body, targets, { pinned, withinItself, numbering });
  if (text === body) return [];
  const notice = `[caveman: repeats left out; ${RETRIEVE_TOOL_NAME} ${makeHandle(result.original.value)}]`;
  const gone = lastRun && !isFileRead(result) ? listGoneLines(before, after, lastRun) : [];
  const tokens = [...referenced].map(([{ key, result }, tokens]) => [
    key,
    Math.min(tokens, result?.shown.tokens ?? tokens),
  ]);
  return [
    { kind: "pointed", text: wrap([notice, ...gone, text].join("\n")), referencedTokens: Object.fromEntries(tokens) },
  ];
}

function compressedView(view: string, result: ResultItem, lastRun: ResultItem | undefined): View {
  const { body, wrap } = openEnvelope(view);
  const changes = lastRun ? listChanges(result, lastRun, body) : [];
  return { kind: "compressed", text: changes.length > 0 ? wrap([body, ...changes].join("\n")) : view };
}

/** What a running program prints may also be a file, whose repeated lines are no redrawing. */
function pollView(result: ResultItem, { results }: RequestState, outcome: ReturnType<typeof compress>): View[] {
  const isOutput = "view" in outcome ? /lines|tests|table/.test(outcome.kind) : /small|barely/.test(outcome.unchanged);
  const text = isOutput && showWhatIsNew(result, results);
  return text ? [{ kind: "compressed", text }] : [];
}

/** The shortest of the Engine's view of a result, what is new in it, and a view made of pointers, or the reason to send it whole. */
export function shortenResult(result: ResultItem, request: RequestState): View | string {
  if (result.retrieved) return "it was retrieved";
  const { original } = result;
  // A view's own notice takes as much as it must save.
  if (original.tokens < 2 * LEAST_SAVED_TOKENS) return "it would barely shrink";
  const outcome = compressResult(result, request);
  const compressible = "view" in outcome;
  const mayCompare = !isVeryLarge(original);
  const lastRun = mayCompare ? findLastRun(result, request.results, compressible) : undefined;
  const isWorthSearching = lastRun || !compressible || original.value.length <= LONGEST_SEARCHED;
  const mayPoint = mayCompare && request.settings.pointers && isWorthSearching && !isFirstRead(result, request);
  const views = [
    ...(compressible ? [compressedView(outcome.view, result, lastRun)] : []),
    ...(mayCompare ? pollView(result, request, outcome) : []),
    ...(mayPoint ? pointerView(result, request, lastRun, compressible) : []),
  ].map((view) => ({ ...view, text: keepClientNotes(view.text, original.value) }));
  const [best] = views.sort((a, b) => estimateTokens(a.text) - estimateTokens(b.text));
  if (!best && !compressible) return outcome.unchanged;
  return best && original.tokens - estimateTokens(best.text) >= LEAST_SAVED_TOKENS ? best : "it would barely shrink";
}
