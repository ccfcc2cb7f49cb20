import { counted, sum } from "../../core/numbers.ts";
import { share, takeSample } from "../select/columns.ts";
import { coverAll, findNotable, LINE_DEPTH, leastRemarkable } from "../select/notable.ts";
import { findTemplates } from "../select/templates.ts";
import { isTimestamped, soundsLikeProblem } from "../select/tone.ts";
import { CLIENT_CUT, clip } from "../text.ts";
import {
  listCounts,
  MODERATE_CHARS,
  renderLines,
  SAMPLE,
  selectNone,
  type ToolOutput,
  takeWithin,
  type ViewDraft,
} from "../view.ts";
import { keepNotable, noteCounts } from "./lines.ts";
import { findConfig } from "./verbatim.ts";

const MATCH = /^((?:[A-Z]:)?[^\s:]{0,300}[./][^\s:\d][^\s:]{0,100}):(?:(\d+):)?/;
const CONTEXT = /^([^\s:]{1,300}?\.\w+)-(\d+)-/;
const NUMBERED = /^((?:[A-Z]:(?=[\\/]))?[^:]{1,300}):\d+:/;
const UNNUMBERED = /^((?:[A-Z]:(?=[\\/]))?(?:[^\s:]{1,300}|[^\s:]*[\\/][^:]{1,300})):/;
const HEADED_MATCH = /^(?:L| +Line )?(\d+)([:-])/;
const TIME_OR_PLACE = /^\d+[-:]\d+\b/;
const FILE_HEADING = /^(?:File: )?([^\s:]+|(?:[A-Z]:)?[^\s:]*[\\/][^:]+):?$/;
const SEPARATOR = /^-{0,3}$/;
const COMPLAINT = /^(?:grep|rg|ag|warning|error): /;
const DIAGNOSTIC = /^(?:\d+:? ?)?(?:- )? ?(?:(?:fatal )?error|warning|note|[A-Z]{1,4}\d{3,4})\b|^:|^\d+: \S/;
const DEFINITION =
  /^\s*(?:(?:export|pub|public|private|static|async|default) )*(?:function|def|fn|func|class|interface|struct|enum|trait|type) /;

/** Context of more lines than this around a match is a way of reading the file. */
const MAX_CONTEXT_RUN = 4;
/** With this many matches in each file, the search may be a way of printing them, as `grep -v '^#' *.yaml` is. */
const LINES_OF_A_FILE = 15;
const LINE_CHARS = 300;
const MAX_FILE_LIST_CHARS = 16_000;
/** Past this size, matches that resemble nothing are thinned too. */
const BROAD_SEARCH_CHARS = 24_000;

type Hit = { file: string; text: string; isContext: boolean; heading?: number };

function isSearch(sample: string[]): boolean {
  const isHit = (line: string): boolean => {
    const place = CONTEXT.exec(line) ?? MATCH.exec(line);
    return place !== null && !isTimestamped(line) && !DIAGNOSTIC.test(line.slice(place[0].length));
  };
  return sample.length >= 10 && share(sample, isHit) >= 0.75;
}

/** Paths have dashes and digits of their own, so a line is context only if it starts with a file that has a match. */
function readHits(lines: string[], sample: string[]): (Hit | undefined)[] {
  const isNumbered = share(sample, (line) => NUMBERED.test(line) || CONTEXT.test(line)) > 0.5;
  const matches = lines.map((line) => (COMPLAINT.test(line) ? null : (isNumbered ? NUMBERED : UNNUMBERED).exec(line)));
  const files = new Set(matches.map((match) => match?.[1]));
  // Claude Code gives a match's path from the project, and its context's in full.
  const knownFile = (path: string): string | undefined => {
    if (files.has(path)) return path;
    const slash = isNumbered ? path.search(/[\\/]/) : -1;
    return slash < 0 ? undefined : knownFile(path.slice(slash + 1));
  };
  const dash = isNumbered ? /-\d+-/g : lines.includes("--") ? /-/g : undefined;
  return lines.map((line, row) => {
    const match = matches[row];
    const start = match?.[1] ?? line.slice(0, 300);
    if (start.includes(" ") && CLIENT_CUT.test(start)) return undefined;
    for (const { 0: mark, index } of dash && start.includes("-") ? start.matchAll(dash) : []) {
      const file = knownFile(line.slice(0, index));
      if (file) return { file, text: line.slice(index + mark.length), isContext: true };
    }
    return match ? { file: start, text: line.slice(match[0].length), isContext: false } : undefined;
  });
}

/** Matches under their file's name, as `rg --heading`, Gemini CLI and opencode print them. */
function readHeadedHits(lines: string[]): (Hit | undefined)[] | undefined {
  const sample = takeSample(lines, 60).filter((line) => !SEPARATOR.test(line));
  if (share(sample, (line) => HEADED_MATCH.test(line) && !TIME_OR_PLACE.test(line)) < 0.4) return undefined;
  let [file, heading, files, previous, consecutive, unexplained] = ["", -1, 0, 0, 0, 0];
  const hits = lines.map((line, row): Hit | undefined => {
    const [place, number, mark] = (file && HEADED_MATCH.exec(line)) || [];
    if (place && Number(number) > previous) {
      if (mark === ":" && Number(number) === previous + 1 && !lines[row - 1]?.startsWith(`${previous}-`)) consecutive++;
      previous = Number(number);
      return { file, text: line.slice(place.length), isContext: mark === "-", heading };
    }
    const name = !place && HEADED_MATCH.test(lines[row + 1] ?? "") && FILE_HEADING.exec(line)?.[1];
    if (name) [file, heading, files, previous] = [name, row, files + 1, 0];
    else if (!SEPARATOR.test(line)) unexplained++;
    return undefined;
  });
  // Lines that are numbered one after another are a file being read.
  return files >= 3 && unexplained <= 5 && consecutive < lines.length / 3 ? hits : undefined;
}

/** Every file with its number of matches. If they are too many, those with the most, and a total for the rest. */
function countByFile(files: string[], room: number): string {
  const all = [...Map.groupBy(files, (file) => file)].map(([file, { length }]): [string, number] => [file, length]);
  const mostFirst = all.toSorted((a, b) => b[1] - a[1]);
  const counts = listCounts(all).length <= room ? all : takeWithin(mostFirst, room, ([file]) => file.length + 6);
  const rest = `; ${files.length - sum(counts, ([, count]) => count)} in ${counted(all.length - counts.length, "other file")}`;
  return `[matching lines per file, shown or not: ${listCounts(counts)}${counts.length < all.length ? rest : ""}]`;
}

/** What `grep -c` prints is a count for each file already, so only the files without a match can go. */
function withoutZeros(output: ToolOutput): ViewDraft {
  const selection = selectNone(output.lines);
  for (const [row, line] of output.lines.entries()) selection.kept[row] = Number(!line.endsWith(":0"));
  const about = `${counted(output.lines.length, "line")}: all but those that end in ":0"`;
  return { kind: "search", about, body: renderLines(output, selection) };
}

function thin(lines: string[], hits: (Hit | undefined)[], kept: Uint8Array, room: number): void {
  const candidates = hits.flatMap((hit, row) => {
    if (!hit || !kept[row]) return [];
    const bonus = DEFINITION.test(hit.text) ? 2 : soundsLikeProblem(hit.text) ? 0.2 : 0;
    return [{ row, text: hit.text, chars: (lines[row] as string).length + 10, group: hit.file, bonus }];
  });
  for (const row of leastRemarkable(candidates, room)) kept[row] = 0;
}

/** What grep and its like print. Matches are compared by their text, whatever their file. */
export function compressSearch(output: ToolOutput): ViewDraft | undefined {
  const sample = takeSample(output.lines, 60).filter((line) => line !== "--");
  const hasPaths = isSearch(sample);
  if (hasPaths && output.lines.every((line) => /^(?:[A-Z]:)?[^:]+:\d+$/.test(line) || COMPLAINT.test(line)))
    return withoutZeros(output);
  const hits = hasPaths ? readHits(output.lines, sample) : readHeadedHits(output.lines);
  if (!hits) return undefined;
  const rows = [...hits.keys()].filter((row) => hits[row] && !hits[row].isContext);
  const contextRows = [...hits.keys()].filter((row) => hits[row]?.isContext);
  if (contextRows.length > MAX_CONTEXT_RUN * rows.length) return { unchanged: "it holds source code" };

  const lines = output.lines.map((line, row) => (hits[row] ? clip(line, LINE_CHARS) : line));
  const texts = hits.map((hit) => hit?.text ?? "");
  const files = rows.map((row) => hits[row]?.file as string);
  const isWholeFiles = rows.length >= LINES_OF_A_FILE * new Set(files).size;
  if (isWholeFiles && findConfig(texts).length > rows.length / 2) return { unchanged: "it is configuration" };
  const selection = selectNone(lines);
  const { kept } = selection;
  const templates = [rows, contextRows].flatMap((group) => findTemplates(texts, group));
  for (const template of templates) {
    // The word "error" in a match says nothing of how the search went.
    template.tone = "plain";
    const names = keepNotable(texts, template, selection);
    const isListOfNames = names && output.text.length <= MODERATE_CHARS && !hits[template.rows[0] as number]?.isContext;
    if (isListOfNames) for (const row of template.rows) kept[row] = 1;
  }
  for (const at of coverAll(findNotable(files, { ...LINE_DEPTH, kinds: 0 }))) kept[rows[at] as number] = 1;
  const room = Math.min(BROAD_SEARCH_CHARS, 0.7 * output.maxViewChars);
  if (sum(rows, (row) => (kept[row] ? (lines[row] as string).length : 0)) > room) thin(lines, hits, kept, room);

  // A match and its context are shown together or not at all.
  const isJoined = (row: number, next: number): boolean =>
    hits[row]?.file === hits[next]?.file && Boolean(hits[row]?.isContext || hits[next]?.isContext);
  for (let row = 1; row < lines.length; row++) if (kept[row - 1] && isJoined(row, row - 1)) kept[row] = 1;
  for (let row = lines.length - 2; row >= 0; row--) if (kept[row + 1] && isJoined(row, row + 1)) kept[row] = 1;
  for (const [row, hit] of hits.entries()) {
    if (hit?.heading !== undefined && kept[row]) kept[hit.heading] = 1;
    if (!hit && !SEPARATOR.test(lines[row] as string) && hits[row + 1]?.heading !== row) kept[row] = 1;
  }

  noteCounts({ text: output.text, lineCount: texts.length }, texts, templates, selection);
  const roomForFiles = Math.max(output.roomForNames, Math.min(MAX_FILE_LIST_CHARS, output.text.length / 2));
  const perFile = countByFile(files, roomForFiles);
  const about = `${counted(rows.length, "matching line")} in ${counted(new Set(files).size, "file")}: ${SAMPLE}`;
  return { kind: "search", about, body: `${renderLines({ ...output, lines }, selection)}\n${perFile}` };
}
