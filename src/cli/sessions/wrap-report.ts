import { appendFileSync, lstatSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Savings } from "../../analysis/savings/index.ts";
import { latestQuotas, type Quota } from "../../analysis/summary.ts";
import { CavemanError, errorMessage } from "../../core/error.ts";
import { counted, formatUsd } from "../../core/numbers.ts";
import { type ReportedTotals, reportedTokens, roundUsd, sumCalls } from "../../core/totals.ts";
import { costPhrase, quotaPhrase, tokenCount } from "../../report/phrases.ts";
import { savingPhrase } from "../../report/savings.ts";
import { printable } from "../../report/table.ts";
import { usageError } from "../command.ts";
import { escapeControls, log } from "../output.ts";
import type { LiveResult } from "./live-session.ts";

/** What `wrap --report` writes. Like every report it holds no prompt, and so no command line. */
type WrapReport = {
  schema: "caveman.wrap.v1";
  trial_id: string;
  agent: string;
  started_at: string;
  ended_at: string;
  exit_code: number;
  command_exit_code: number;
  stopped_by_guard: boolean;
  totals: ReportedTotals;
  /** `spent_usd` counts a call of unknown cost at the most that it can have cost. */
  cap: { max_cost_usd: number; spent_usd: number } | null;
  refused_requests: number;
  refusals: { at: string; code: string; message: string }[];
  lowered_requests: number;
  lowered_limits: { at: string; model: string; asked_tokens: number | null; limit_tokens: number; cut: boolean }[];
  quota: Quota[];
  savings: Savings | null;
  nested_sessions: string[];
  warnings: string[];
};

export type ReportFiles = { report?: string; summary?: string };

/** Refuses a path that cannot be written, before anything is spent. It leaves no file behind. */
export function checkReportFiles({ report, summary }: ReportFiles): void {
  if (report && summary && resolve(report) === resolve(summary))
    throw usageError("caveman wrap", "--report and --summary cannot be the same file.");
  for (const [option, path] of Object.entries({ report, summary })) {
    if (path === undefined) continue;
    try {
      const isNew = !lstatSync(path, { throwIfNoEntry: false });
      appendFileSync(path, "");
      if (isNew) rmSync(path);
    } catch (cause) {
      throw new CavemanError("bad_usage", {
        kind: "usage",
        message: `--${option} cannot write ${printable(path)}: ${printable(errorMessage(cause))}.`,
        hint: "Name a file in a folder that exists and that you may write. Nothing was started.",
      });
    }
  }
}

function buildReport(result: LiveResult, savings: Savings | null): WrapReport {
  const { pipeline, calls, cap, guard } = result;
  const totals = sumCalls(calls);
  const iso = (at: number): string => new Date(at).toISOString();
  return {
    schema: "caveman.wrap.v1",
    trial_id: pipeline.session.id,
    agent: pipeline.session.agent,
    started_at: iso(pipeline.session.startedAt),
    ended_at: iso(Date.now()),
    exit_code: result.exitCode,
    command_exit_code: result.commandExitCode,
    stopped_by_guard: result.stoppedByGuard,
    totals: { ...totals, ...reportedTokens(totals) },
    cap: cap ? { max_cost_usd: cap.capUsd, spent_usd: roundUsd(cap.spentUsd) } : null,
    refused_requests: guard.counts.refused,
    refusals: guard.refusals.map(({ at, error }) => ({ at: iso(at), code: error.code, message: error.message })),
    lowered_requests: guard.counts.lowered,
    lowered_limits: guard.lowerings.map(({ at, model, askedTokens = null, limitTokens, cut }) => ({
      at: iso(at),
      model,
      asked_tokens: askedTokens,
      limit_tokens: limitTokens,
      cut,
    })),
    quota: latestQuotas(calls),
    savings,
    nested_sessions: result.nestedSessions,
    warnings: [...result.problems],
  };
}

/** As entities inside `<code>`, no character can end a table's cell, or make a tag, a link, a mention or a formula. */
const asCode = (text: string): string =>
  `<code>${printable(text).replace(/[^\p{L}\p{N} .,-]/gu, (character) => `&#${character.codePointAt(0)};`)}</code>`;

/** A line that would close the fence is indented until it cannot. */
function fenced(title: string, lines: string[]): string[] {
  const shown = [...new Set(lines)].map((line) => printable(line).replace(/^\s*(?=```)/, "    "));
  return shown.length > 0 ? [`**${title}**`, ["```text", ...shown, "```"].join("\n")] : [];
}

function markdownSummary(report: WrapReport, cut: number): string {
  const { totals, cap, command_exit_code: code, refused_requests: refused, lowered_requests: lowered } = report;
  const rows = [
    ["Spent", `${costPhrase(totals)} in ${counted(totals.requests, "call")}`],
    cap && ["Cap", `${formatUsd(cap.spent_usd)} of ${formatUsd(cap.max_cost_usd)} used`],
    ["Tokens", `${tokenCount(totals, "input_tokens")} in, ${tokenCount(totals, "output_tokens")} out`],
    totals.unpriced_models.length > 0 && ["Unpriced", totals.unpriced_models.map(asCode).join(", ")],
    refused > 0 && ["Refused", counted(refused, "call")],
    lowered > 0 && ["Lowered", `the output limit of ${counted(lowered, "call")}; ${counted(cut, "answer")} cut short`],
    ...report.quota.map((quota) => [`Quota, ${quota.window}`, quotaPhrase(quota)]),
    report.savings && ["Saved", `${savingPhrase(report.savings)}${report.savings.share ? " (inferred)" : ""}`],
  ].filter((row) => !!row);
  const outcome = report.stopped_by_guard ? "was stopped by a limit" : code ? `exited with ${code}` : "finished";
  const lines = [["Session", asCode(report.trial_id)], ["---", "---"], ...rows].map((row) => `| ${row.join(" | ")} |`);
  return [
    `### Caveman: ${asCode(report.agent)} ${outcome}`,
    lines.join("\n"),
    ...fenced(
      "Last refusal",
      report.refusals.slice(-1).map(({ message }) => message),
    ),
    ...fenced("Warnings", report.warnings),
  ].join("\n\n");
}

/** The summary is appended, since a job's steps share one page. Returns false when a file could not be written. */
export function writeReportFiles(files: ReportFiles, result: LiveResult, savings: Savings | null): boolean {
  const report = buildReport(result, savings);
  const outputs = [
    { path: files.report, flag: "w", text: `${escapeControls(JSON.stringify(report, null, 2))}\n` },
    { path: files.summary, flag: "a", text: `\n\n${markdownSummary(report, result.guard.counts.cut)}\n\n` },
  ];
  let isWritten = true;
  for (const { path, flag, text } of outputs) {
    if (path === undefined) continue;
    try {
      // The command may have removed the folder.
      mkdirSync(dirname(resolve(path)), { recursive: true });
      writeFileSync(path, text, { flag });
    } catch (error) {
      log.error(`${path} could not be written: ${errorMessage(error)}.`);
      isWritten = false;
    }
  }
  return isWritten;
}
