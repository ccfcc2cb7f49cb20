import { isatty } from "node:tty";
import type { Workspace } from "../../analysis/index.ts";
import { type LearnReport, learnReport } from "../../analysis/index.ts";
import { counted, formatCount } from "../../core/numbers.ts";
import type { CallFilter } from "../../history/filter.ts";
import { type ImportSummary, importHistory } from "../../history/index.ts";
import type { ImportProgress } from "../../history/scan.ts";
import { printable } from "../../report/table.ts";
import { terminalReport } from "../../report/terminal.ts";
import { type Command, defineCommand } from "../command.ts";
import { JSON_OPTION } from "../options.ts";
import { log, print, writeStatus } from "../output.ts";
import { OPEN_OPTION, openWorkspace, printReportJson, writeHistoryPages } from "../reports.ts";
import { readSince, SINCE_OPTION } from "./filter.ts";

const QUIET_MS = 300;
const BAR_WIDTH = 20;
const CLEAR_LINE = "\r\x1b[K";

/**
 * Shows how far a long scan has got, on stderr: a bar that redraws itself in a terminal, and now and then a new line
 * anywhere else. A short scan shows nothing.
 */
function progressLine(): { show(text: string, share: number): void; [Symbol.dispose](): void } {
  let nextAt = performance.now() + QUIET_MS;
  let drawn = false;
  return {
    show(text, share) {
      if (performance.now() < nextAt) return;
      drawn = isatty(2) && process.env.TERM !== "dumb";
      nextAt = performance.now() + (drawn ? 100 : 5000);
      const bar = "#".repeat(BAR_WIDTH * Math.min(1, share || 0)).padEnd(BAR_WIDTH, ".");
      writeStatus(drawn ? `${CLEAR_LINE}[${bar}] ${text}` : `${text}\n`);
    },
    [Symbol.dispose]: () => void (drawn && writeStatus(CLEAR_LINE)),
  };
}

/** Imports the agents' history, and warns of whatever could not be read. */
export async function importWithProgress(
  { store, catalog, settings }: Workspace,
  { onlySums = false }: { onlySums?: boolean } = {},
): Promise<ImportSummary> {
  const progress = progressLine();
  const megabytes = (bytes: number): string => formatCount(bytes / 1e6);
  const onProgress = ({ bytesDone, bytesTotal }: ImportProgress): void =>
    progress.show(`Reading history: ${megabytes(bytesDone)} of ${megabytes(bytesTotal)} MB`, bytesDone / bytesTotal);
  const summary = await importHistory(store, catalog, onProgress, onlySums ? settings : undefined).finally(
    progress[Symbol.dispose],
  );
  for (const problem of summary.problems) log.warn(printable(problem));
  if (summary.skippedLines > 0) {
    log.warn(`Skipped ${counted(summary.skippedLines, "half-written or damaged line")} in the history files.`);
  }
  return summary;
}

/** Brings the history up to date and studies it, showing progress on a long scan. */
export async function scanHistory(workspace: Workspace, filter: CallFilter, replayAll?: boolean): Promise<LearnReport> {
  await importWithProgress(workspace);
  using progress = progressLine();
  const onProgress = (step: "replay" | "analyse", done: number, total: number): void =>
    progress.show(
      `${step === "replay" ? "Replaying" : "Analysing"} requests: ${formatCount(done)} of ${formatCount(total)}`,
      done / total,
    );
  return await learnReport(workspace, { ...filter, since: filter.since ?? 0, replayAll, onProgress });
}

export const learnCommand: Command = defineCommand({
  description: "Rank what your past sessions spent most on, each with a fix, and replay them as `wrap` would run them.",
  examples: ["caveman learn", "caveman learn --since 30d --open"],
  args: {
    since: { ...SINCE_OPTION, description: `${SINCE_OPTION.description} (default: all)` },
    html: { type: "boolean", description: "Write an HTML report and print only its path" },
    "replay-all": {
      type: "boolean",
      description: "Replay every session of a long history, not a sample. This may take minutes",
    },
    json: JSON_OPTION,
    open: OPEN_OPTION,
  },
  async run({ since, html, json, open, "replay-all": replayAll }) {
    const from = since === undefined ? 0 : readSince(since);
    using workspace = openWorkspace();
    const report = await scanHistory(workspace, { since: from }, replayAll);
    const path = (html || open) && (await writeHistoryPages(workspace, report, open));
    if (!json) return print(path || terminalReport(report));
    printReportJson(report);
    if (path) log.info(path);
  },
});
