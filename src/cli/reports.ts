import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { LearnReport, TrialReport, Workspace } from "../analysis/index.ts";
import { cachedTrialReport, prepareReports } from "../analysis/index.ts";
import { RECORDED_KINDS } from "../analysis/summary.ts";
import { CavemanError, errorMessage, suggest } from "../core/error.ts";
import { parseJson } from "../core/fields.ts";
import { sum } from "../core/numbers.ts";
import { cavemanHome, privateFolder } from "../core/paths.ts";
import { loadSettings } from "../core/settings.ts";
import { loadCatalog } from "../pricing/catalog.ts";
import type { AnalysisReport } from "../report/phrases.ts";
import { printable } from "../report/table.ts";
import { openReadableStore } from "../store/index.ts";
import { findSession, listSessions, type Session } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { escapeControls, log, write } from "./output.ts";

export const OPEN_OPTION = { type: "boolean", description: "Write the HTML report and open it in a browser" } as const;

/** An id as part of one file name. Sessions other than trials may have any character in theirs. */
export const fileNamePart = (id: string): string => encodeURIComponent(id.toWellFormed()).slice(0, 160);

/** Writes an owner-only file in Caveman's home, and returns its path. */
export function writeHomeFile(name: string, content: string | Iterable<string>): string {
  const path = join(cavemanHome(), name);
  try {
    privateFolder(dirname(path));
    writeFileSync(path, "", { mode: 0o600 });
    for (const piece of typeof content === "string" ? [content] : content) appendFileSync(path, piece);
    return path;
  } catch (cause) {
    const hint = "Check its permissions and the free disk space, or set CAVEMAN_HOME to another folder.";
    throw new CavemanError("file_unwritable", {
      message: `${path} cannot be written: ${errorMessage(cause)}.`,
      hint,
      cause,
    });
  }
}

export const jsonText = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

const LONG_LIST = 1000;

/** `jsonText` in pieces. A long session's list of calls is tens of megabytes, and each copy of the whole adds as much. */
export function* jsonPieces(report: object): Generator<string> {
  const lists: unknown[][] = [];
  const mark = crypto.randomUUID();
  const setAside = (_: string, value: unknown): unknown =>
    Array.isArray(value) && value.length > LONG_LIST && lists.push(value) ? mark : value;
  for (const [index, text] of `${JSON.stringify(report, setAside, 2)}\n`.split(`"${mark}"`).entries()) {
    yield text;
    const list = lists[index] ?? [];
    for (let start = 0; start < list.length; start += LONG_LIST) {
      if (start % (10 * LONG_LIST) === 0) Bun.gc(true);
      const rows = list.slice(start, start + LONG_LIST).map((row) => JSON.stringify(row));
      yield `${start === 0 ? "[" : ","}\n${rows.join(",\n")}${start + LONG_LIST >= list.length ? "\n]" : ""}`;
    }
  }
}

export function printReportJson(report: AnalysisReport): void {
  for (const piece of jsonPieces(report)) write(escapeControls(piece));
}

function openInBrowser(path: string): void {
  const opener = Bun.which(
    process.platform === "darwin" ? "open" : process.platform === "win32" ? "explorer" : "xdg-open",
  );
  if (opener) Bun.spawn([opener, path], { stdio: ["ignore", "ignore", "ignore"], detached: true }).unref();
  else log.warn("Nothing here can open a browser. Open the file yourself.");
}

export async function writeHtmlReport(
  name: string,
  report: AnalysisReport,
  open = false,
  pages?: Map<string, string>,
): Promise<string> {
  const { htmlReport } = await import("../report/html/index.ts");
  const path = writeHomeFile(name, htmlReport(report, pages));
  if (open) openInBrowser(path);
  return path;
}

export const sessionPageName = (id: string): string => `caveman-trial-${fileNamePart(id)}.html`;

/** The page for past sessions, and beside it a page for each of the dearest, to which it links. */
export async function writeHistoryPages(workspace: Workspace, report: LearnReport, open = false): Promise<string> {
  const pages = new Map(report.dearest_sessions.map(({ id }) => [id, sessionPageName(id)]));
  const sessions = [...pages.keys()].map((id) => chosenSession(workspace.store, id));
  await prepareReports(
    workspace,
    sessions,
    sum(report.dearest_sessions, ({ requests }) => requests),
  );
  for (const [id, name] of pages) await writeHtmlReport(`reports/${name}`, sessionReport(workspace, id));
  return writeHtmlReport("reports/caveman-learn.html", report, open, pages);
}

export const TRIAL_ID_OPTION = {
  type: "string",
  valueHint: "ID",
  description: "A trial, or any session from `trial list --all` (default: the latest trial)",
} as const;

/** The session with this id, or else the latest trial. */
export function chosenSession(store: Store, id: string | undefined): Session {
  const session = id === undefined ? listSessions(store, ["trial"])[0] : findSession(store, id);
  if (session) return session;
  const known = listSessions(store, RECORDED_KINDS).map((other) => other.id);
  if (id === undefined) {
    const other = known[0] ? `, or read your latest other session with \`--trial-id ${printable(known[0])}\`` : "";
    throw new CavemanError("no_trials", {
      message: "No trial has been recorded yet.",
      hint: `Record one with \`caveman trial -- claude\`${other}.`,
    });
  }
  const meant = suggest(id, known);
  throw new CavemanError("unknown_trial", {
    message: `There is no trial or session named "${printable(id)}".`,
    hint: `${meant ? `Did you mean ${printable(meant)}? ` : ""}\`caveman trial list --all\` shows them all.`,
  });
}

type SessionReport = TrialReport & { history?: LearnReport };

export function openWorkspace(): Workspace & Disposable {
  const settings = loadSettings();
  const store = openReadableStore(settings);
  return { store, settings, catalog: loadCatalog(settings), [Symbol.dispose]: store.close };
}

/** Where `trial --learn` keeps its scan, which a later one could not repeat: clients delete their old logs. */
function historyFile({ trial_id, window }: TrialReport): string {
  return `reports/caveman-trial-${fileNamePart(trial_id)}.history-${Date.parse(window.from)}.json`;
}

/** The report of the session with this id, or of the latest trial. */
export function sessionReport(workspace: Workspace, id: string | undefined): SessionReport {
  const report = cachedTrialReport(workspace, chosenSession(workspace.store, id));
  const path = join(cavemanHome(), historyFile(report));
  return existsSync(path) ? { ...report, history: parseJson(readFileSync(path, "utf8")) as LearnReport } : report;
}

/** The same, for a command that needs nothing else from the store. */
export function readTrial(id: string | undefined): SessionReport {
  using workspace = openWorkspace();
  return sessionReport(workspace, id);
}

export function keepHistory(report: SessionReport, history: LearnReport): void {
  report.history = history;
  writeHomeFile(historyFile(report), jsonPieces(history));
}
