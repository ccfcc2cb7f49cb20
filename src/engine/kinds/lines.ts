import { counted, formatCount, sum } from "../../core/numbers.ts";
import {
  extremeRows,
  nameColumn,
  parseQuantities,
  parseQuantity,
  share,
  takeSample,
  topRows,
} from "../select/columns.ts";
import { coverAll, findNotable, LINE_DEPTH, leastRemarkable, type RowSet } from "../select/notable.ts";
import { findTemplates, type LineTemplate, sharedPhrases, wordColumns } from "../select/templates.ts";
import { isTimestamped, namesFailedTest, readSeverity, soundsLikeProblem } from "../select/tone.ts";
import { clip } from "../text.ts";
import {
  nameLines,
  renderLines,
  SAMPLE,
  type Selection,
  selectNone,
  type ToolOutput,
  type ViewDraft,
} from "../view.ts";
import { keepContext, readOutline } from "./outline.ts";
import { findSource, opensLikeSource } from "./verbatim.ts";

/** Up to this many lines of a kind are all shown. */
const FEW = { plain: 3, problem: 12, passing: 5, starting: 5 };
const COUNTED = { plain: 10, problem: 3 };
/** With this many lines of a kind outside a log, their extremes are shown. */
const RANKED = 20;
const RANKED_DEPTH = { ...LINE_DEPTH, extremes: 1, outliers: 4 };
const PROBLEM_DEPTH = { ...LINE_DEPTH, kinds: 24, rarities: 12 };
/** Each count takes a pass over the output, so only the most frequent kinds get one. */
const MAX_COUNTS = 60;
const PHRASE_WORDS = 5;

/** In `Selection.kept`, a line that stays when the view is cut to size. */
const ESSENTIAL = 2;

/** What `ls -l` puts before a name, and a path after nothing but a size or the branches of a tree. */
const LONG_LISTING =
  /^[-a-z][-rwxsStT]{9}\S* .*? (?:\d\d:\d\d(?::\S+ [+-]\d{4})?|[A-Z][a-z]{2} +\d\d? +\d{4}) (.+?)(?: -> .*)?$/;
const LISTED_PATH =
  /^[\s│├└─]*(?:[\d.,]+[KMGT]?\s+)?(\S*\/\S*(?: [^\s/:]\S*)*?(?:\.\w+|\/\S*)|\S+(?: [^\s/]+)*\.[a-z]\w*)$/;

/** A file's name may have spaces in it, and one word of it would name a file that is not there. */
function wholeName(line: string, word: string): string {
  if (line.length <= word.length || line.length >= 400) return word;
  return (LONG_LISTING.exec(line) ?? LISTED_PATH.exec(line))?.[1] ?? word;
}

function slowest(lines: string[], rows: number[]): number[] {
  // Most durations repeat, so each is parsed once.
  const parsed = new Map<string, number>();
  const times = rows.map((row) => {
    const time = /\d[\d.]* ?m?s(?:ec)?\b/.exec((lines[row] as string).slice(-20))?.[0] ?? "0";
    if (!parsed.has(time)) parsed.set(time, parseQuantity(time));
    return parsed.get(time) as number;
  });
  return extremeRows(times, 0, 2);
}

/** The entries that differ from those before in more than their time. Of a problem, when it last happened matters too. */
function differing(lines: string[], rows: number[], withLast: boolean): number[] {
  if (rows.length === 1) return [0];
  const columns = wordColumns(lines, rows);
  const texts = rows.map((_, at) => columns.map((column) => column[at]).join(" "));
  return texts.flatMap((text, at) => (texts.indexOf(text) === at || (withLast && at === rows.length - 1) ? at : []));
}

/** Keeps what stands out among lines of one kind. Returns the column that names them, if any does. */
export function keepNotable(lines: string[], { rows, tone }: LineTemplate, selection: Selection): string[] | undefined {
  const keep = (places: Iterable<number>): undefined => {
    for (const at of places) selection.kept[rows[at] as number] = 1;
  };
  const isLog = isTimestamped(lines[rows[0] as number] as string);
  if (rows.length <= FEW[tone]) return keep(isLog ? differing(lines, rows, tone === "problem") : rows.keys());
  if (tone === "starting") return undefined;
  if (tone === "passing") {
    for (const row of rows) selection.labels[row] = "passing";
    return keep([0, ...slowest(lines, rows)]);
  }
  const columns = wordColumns(lines, rows);
  const isRanked = !isLog && rows.length >= RANKED;
  const depth = tone === "problem" ? PROBLEM_DEPTH : isRanked ? RANKED_DEPTH : LINE_DEPTH;
  const ends: RowSet[] = tone === "problem" ? [[0], [rows.length - 1]] : [[0]];
  keep(coverAll([...ends, ...columns.flatMap((column) => findNotable(column, depth))]));
  if (isLog) return undefined;
  for (const column of isRanked ? columns : []) {
    const numbers = parseQuantities(column);
    for (const at of numbers ? topRows(numbers, 1, 1) : []) selection.kept[rows[at] as number] &&= ESSENTIAL;
  }
  return nameColumn(columns)?.map((word, at) => wholeName(lines[rows[at] as number] as string, word));
}

/** A few words that lines of one kind share, and that the fewest other kinds have. */
function choosePhrase(line: string, alike: string[], otherKinds: string[]): string | undefined {
  const candidates = sharedPhrases(line, alike).flatMap((phrase) => {
    const words = phrase.split(" ");
    const starts = [...words.keys()].slice(0, Math.max(1, words.length - PHRASE_WORDS + 1));
    return starts.map((start) => words.slice(start, start + PHRASE_WORDS).join(" "));
  });
  const scored = candidates
    .filter((phrase) => /\p{L}{2}|[-r]w[-x]/u.test(phrase) && phrase.length <= 100)
    .map((phrase) => ({
      phrase,
      elsewhere: otherKinds.filter((other) => other.includes(phrase)).length,
      plainness: (phrase.match(/(?<!\S)\p{L}{2,}/gu)?.length ?? 0) - phrase.length / 100,
    }));
  return scored.sort((a, b) => a.elsewhere - b.elsewhere || b.plainness - a.plainness)[0]?.phrase;
}

function countLinesWith(text: string, phrase: string): number {
  let count = 0;
  for (let at = text.indexOf(phrase); at >= 0; count++) {
    const end = text.indexOf("\n", at + phrase.length);
    at = end < 0 ? end : text.indexOf(phrase, end);
  }
  return count;
}

/**
 * Says how frequent each kind of line is that is mostly left out. Kinds are a guess, so the note quotes a phrase and counts
 * the lines of the whole output that have it, as `grep -cF` would. A phrase that is in every line says nothing.
 */
export function noteCounts(
  { text, lineCount }: { text: string; lineCount: number },
  lines: string[],
  templates: LineTemplate[],
  { kept, notes }: Selection,
): void {
  const frequent = templates
    .filter(({ rows, tone }) => (tone === "plain" || tone === "problem") && rows.length >= COUNTED[tone])
    .sort((a, b) => Number(b.tone === "problem") - Number(a.tone === "problem") || b.rows.length - a.rows.length)
    .slice(0, MAX_COUNTS);
  const lineAt = (row: number | undefined): string => (lines[row as number] as string).slice(0, 1000);
  const quoted = new Set<string>();
  for (const template of frequent) {
    const { rows } = template;
    const shown = rows.filter((row) => kept[row]);
    const [first] = shown;
    if (first === undefined || shown.length > rows.length / 2) continue;
    const otherKinds = frequent.filter((other) => other !== template).map((other) => lineAt(other.rows[0]));
    const alike = [...takeSample(shown, 12), ...takeSample(rows, 12)].map(lineAt);
    const phrase = choosePhrase(lineAt(first), alike, otherKinds);
    if (!phrase || quoted.has(phrase)) continue;
    quoted.add(phrase);
    const count = countLinesWith(text, phrase);
    if (count > rows.length / 2 && count < lineCount)
      notes[first] = `[${formatCount(count)} lines contain "${phrase}"]`;
  }
}

const FAILED_TESTS = 200;
const [HEAD, TAIL] = [2, 5];
const DIAGNOSTIC = /^\s*(\S{1,200}\.\w+[:(]\d+[\d:,)]*?):? (.*)/;
const MIN_PASSING = 10;
const LEADING_AMOUNT = /^\s*(\d[\d.,]*[KMGT]?)\s/;
const GREATEST = 10;
/** What GitHub Actions, Azure Pipelines and Docker's builder put before each line that a step prints. */
const STEP_PREFIX = /^(?:[^\t]*\t[^\t]*\t)?\ufeff?[\d-]{10}T[\d:]{8}\.\d{7}Z ?|^#\d+ \d+\.\d+ ?/;
const [TICKED, STARRED] = [/^\s*[✓✔] /, /^\s*\* /];
const COMMAND_LINE = { longChars: 2000, options: 30, keptChars: 600 };
/** Whoever runs a build wants its verdict more than the name of each step, so names get only this share of it. */
const NAMES_IN_A_RUN = 1 / 20;
/** More source than this means that a file is being read. Test runners quote a good deal of it. */
const MAX_SOURCE_SHARE = { tests: 0.5, lines: 0.1 };

/** The greatest rows of a tally, as `wc`, `du` and `uniq -c` print one. Their totals are among them. */
function greatestRows(lines: string[]): number[] {
  const amount = (line: string): number => parseQuantity(LEADING_AMOUNT.exec(line)?.[1] ?? "");
  const isTally = share(takeSample(lines, 20), (line) => amount(line) >= 0 && !isTimestamped(line)) >= 0.8;
  const amounts = isTally ? lines.map(amount) : [];
  const floor = amounts[topRows(amounts, 1, GREATEST).at(-1) ?? 0] as number;
  const rows = [...amounts.keys()].filter((row) => (amounts[row] as number) >= floor);
  return rows.sort((a, b) => (amounts[b] as number) - (amounts[a] as number)).slice(0, GREATEST);
}

/** A diagnostic that is repeated word for word at another place needs only its place. */
function nameRepeatsByPlace(lines: string[], rows: number[], { kept, names }: Selection): void {
  const messages = new Set<string>();
  for (const row of rows.slice(0, FAILED_TESTS)) {
    const [, place, message] = DIAGNOSTIC.exec(lines[row] as string) ?? [];
    if (message === undefined) continue;
    if (messages.has(message)) [kept[row], names[row]] = [0, place];
    messages.add(message);
  }
}

/** Only output that mostly repeats itself is cut to size: anything else is someone's writing. */
function fit({ lines, text, maxViewChars }: ToolOutput, templates: LineTemplate[], selection: Selection): void {
  const { kept } = selection;
  const countChars = (rows: number[]): number => sum(rows, (row) => (lines[row] as string).length);
  if (maxViewChars >= text.length) return;
  for (const { rows, tone } of templates) if (tone === "problem") nameRepeatsByPlace(lines, rows, selection);
  if (sum(templates, ({ rows }) => (rows.length > 3 ? countChars(rows) : 0)) < text.length / 2) return;
  const candidates = templates.flatMap((group) =>
    (group.tone === "problem" ? [] : group.rows.filter((row) => kept[row] && kept[row] !== ESSENTIAL)).map((row) => {
      const line = lines[row] as string;
      return { row, text: line, chars: line.length + 20, group, bonus: soundsLikeProblem(line) ? 2 : 0 };
    }),
  );
  for (const row of leastRemarkable(candidates, maxViewChars / 2)) kept[row] = 0;
}

/** A compiler's command line, as `ps` or a verbose build prints it, can take thousands of tokens. */
function clipCommandLine(line: string): string {
  const isCommand =
    line.length > COMMAND_LINE.longChars && (line.match(/ --?[a-zA-Z]/g)?.length ?? 0) >= COMMAND_LINE.options;
  return isCommand ? clip(line, COMMAND_LINE.keptChars) : line;
}

/** `lines` are without what a CI runner puts before each. `pinned` are source and configuration. */
export type ChosenLines = {
  kind: string;
  lines: string[];
  templates: LineTemplate[];
  selection: Selection;
  pinned: number[];
};

/** Chooses the lines to show, or nothing if a file is being read. With `skipsSource`, no line is taken for source. */
export function selectLines(output: ToolOutput, skipsSource = false): ChosenLines | undefined {
  const { text } = output;
  const hasPrefixes = takeSample(output.lines, 8).some((line) => STEP_PREFIX.test(line));
  const lines = hasPrefixes ? output.lines.map((line) => line.replace(STEP_PREFIX, "")) : output.lines;
  const outline = readOutline(lines);
  // In a list of steps that are being ticked off, a star marks one still to come, and not a line of a comment.
  const isChecklist = share(takeSample(lines, 60), (line) => TICKED.test(line)) >= 0.1;
  const isEntry = (row: number): boolean =>
    skipsSource || outline.timestamped[row] === 1 || (isChecklist && STARRED.test(lines[row] as string));
  const source = findSource(lines, outline.rows, isEntry);
  const sourceRows = outline.rows.filter((row) => source[row]);
  const otherRows = outline.rows.filter((row) => !source[row]);
  const templates = findTemplates(lines, otherRows);
  const kind = templates.some(({ tone, rows }) => tone === "passing" && rows.length >= MIN_PASSING) ? "tests" : "lines";
  const sourceShare = sum(sourceRows, (row) => (lines[row] as string).length) / text.length;
  if (sourceShare > MAX_SOURCE_SHARE[kind] || (kind === "lines" && sourceShare > 0 && opensLikeSource(text)))
    return undefined;

  const selection = selectNone(lines);
  const { kept } = selection;
  const lists = templates.flatMap((template) => {
    const names = keepNotable(lines, template, selection);
    return names ? [{ names, rows: template.rows }] : [];
  });
  const problems = templates.filter(({ tone }) => tone === "problem");
  const firstLine = ({ rows }: LineTemplate): string => lines[rows[0] as number] as string;
  const isRun = problems.some((template) => readSeverity(firstLine(template)));
  nameLines(lists, Math.min(output.roomForNames, text.length * (isRun ? NAMES_IN_A_RUN : 1)), selection);
  fit({ ...output, lines }, templates, selection);
  for (const row of [...outline.rows.slice(0, HEAD), ...outline.rows.slice(-TAIL)]) kept[row] = 1;
  const failed = problems.filter((template) => namesFailedTest(firstLine(template)));
  const pinned = [...sourceRows, ...output.pinned];
  const alsoKept = [...failed.flatMap(({ rows }) => rows.slice(0, FAILED_TESTS)), ...pinned];
  keepContext({ lines, outline, templates, kept }, [...alsoKept, ...greatestRows(lines)]);
  return { kind, lines, templates, selection, pinned };
}

/** Any output made of lines: logs, test runs, builds, installs and listings. */
export function compressLines(output: ToolOutput): ViewDraft {
  const chosen = selectLines(output);
  if (!chosen) return { unchanged: "it holds source code" };
  const { kind, lines, templates, selection } = chosen;
  noteCounts({ text: output.text, lineCount: lines.length }, lines, templates, selection);
  const about = `${counted(lines.length, "line")}: ${SAMPLE}`;
  return { kind, about, body: renderLines({ ...output, lines: output.lines.map(clipCommandLine) }, selection) };
}
