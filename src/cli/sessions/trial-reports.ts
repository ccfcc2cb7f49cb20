import { dirname } from "node:path";
import { compareRuns, readComparedRun } from "../../analysis/compare.ts";
import type { TrialReport } from "../../analysis/index.ts";
import { describeEffect, type Move, manualStep, settingsForMove } from "../../analysis/moves/index.ts";
import { RECORDED_KINDS, type SessionFacts, sessionFacts } from "../../analysis/summary.ts";
import { shellLine } from "../../clients/command-line.ts";
import { CavemanError, errorMessage } from "../../core/error.ts";
import { formatCount } from "../../core/numbers.ts";
import { loadSettings } from "../../core/settings.ts";
import { checkPhrase, costPhrase, timePhrase } from "../../report/phrases.ts";
import { printable, table } from "../../report/table.ts";
import { comparisonText, terminalReport } from "../../report/terminal.ts";
import { openReadableStore } from "../../store/index.ts";
import { listSessions } from "../../store/sessions.ts";
import { type Command, defineCommand, usageError } from "../command.ts";
import { JSON_OPTION } from "../options.ts";
import { log, print, printJson } from "../output.ts";
import {
  chosenSession,
  fileNamePart,
  jsonPieces,
  jsonText,
  OPEN_OPTION,
  printReportJson,
  readTrial,
  sessionPageName,
  TRIAL_ID_OPTION,
  writeHomeFile,
  writeHtmlReport,
} from "../reports.ts";

export const trialReportCommand: Command = defineCommand({
  description: "Show what a trial cost and why, and write that as an offline HTML report.",
  examples: ["caveman trial report --open", "caveman trial report --json --trial-id may-refactor"],
  args: {
    "trial-id": TRIAL_ID_OPTION,
    html: { type: "boolean", description: "Write the HTML report and print only its path" },
    json: { ...JSON_OPTION, description: "Print JSON instead of writing HTML" },
    open: OPEN_OPTION,
  },
  async run({ "trial-id": id, html, json, open }) {
    const report = readTrial(id);
    const writePage = (): Promise<string> =>
      writeHtmlReport(`reports/${sessionPageName(report.trial_id)}`, report, open);
    if (json) printReportJson(report);
    if (html || open) return (json ? log.info : print)(await writePage());
    if (json) return;
    print(`${terminalReport(report)}\n`);
    // The page was not asked for, so a home that cannot be written is no failure.
    await writePage().then(print, (error) => log.warn(errorMessage(error)));
  },
});

function trialRow({ trial_id, kind, agent, optimized, window, headline, check_passed }: SessionFacts): string[] {
  const mode = kind === "trial" && optimized ? "trial, optimized" : kind;
  const check = check_passed === null ? "-" : checkPhrase(check_passed);
  return [trial_id, timePhrase(window.from), mode, agent, formatCount(headline.requests), check, costPhrase(headline)];
}

export const trialListCommand: Command = defineCommand({
  description: "List the recorded trials, newest first.",
  examples: ["caveman trial list", "caveman trial list --all --json"],
  args: { all: { type: "boolean", description: "Include wrap, run, eval and adapter sessions" }, json: JSON_OPTION },
  run({ all, json }) {
    using store = openReadableStore(loadSettings());
    const sessions = listSessions(store, all ? RECORDED_KINDS : ["trial"]);
    const trials = sessions.map((session) => sessionFacts(store, session));
    if (json) printJson({ schema: "caveman.trial-list.v1", trials });
    else if (trials.length === 0) log.info("No trials yet. Record one with `caveman trial -- claude`.");
    else print(table([["Id", "Started", "Kind", "Agent", "Requests", "Check", "Cost"], ...trials.map(trialRow)]));
  },
});

export const trialAnalyzeCommand: Command = defineCommand({
  description: "Analyse a recorded trial at today's settings and print its report as JSON.",
  examples: ["caveman trial analyze --trial-id may-refactor"],
  args: { "trial-id": TRIAL_ID_OPTION, json: { ...JSON_OPTION, description: "Print JSON, as it does anyway" } },
  run({ "trial-id": id }) {
    printReportJson(readTrial(id));
  },
});

export const trialExportCommand: Command = defineCommand({
  description: "Write a trial's report, as JSON and as HTML, to a folder for sharing, and print its path.",
  examples: ["caveman trial export --trial-id may-refactor"],
  args: { "trial-id": TRIAL_ID_OPTION, json: JSON_OPTION },
  async run({ "trial-id": id, json }) {
    const report = readTrial(id);
    const folder = `exports/trial-${fileNamePart(report.trial_id)}`;
    const plan = writeHomeFile(`${folder}/plan.json`, jsonPieces(report));
    const page = await writeHtmlReport(`${folder}/report.html`, report);
    if (json) printJson({ trial_id: report.trial_id, path: dirname(plan), files: [plan, page] });
    else print(dirname(plan));
  },
});

function chosenMove({ trial_id, moves }: TrialReport, id: string): Move {
  const move = moves.find(({ optimizer_id }) => optimizer_id === id);
  if (move) return move;
  const known = moves.map(({ optimizer_id }) => optimizer_id).join(", ");
  throw new CavemanError("unknown_move", {
    kind: "usage",
    message: printable(`The trial ${trial_id} has no move "${id}".`),
    hint: known ? printable(`Its moves are: ${known}.`) : "It has no moves at all. `caveman trial report` says why.",
  });
}

export const trialPromoteCommand: Command = defineCommand({
  description: "Write one move as a file to try with `wrap --settings`. Your own settings do not change.",
  examples: ["caveman trial promote compress --trial-id may-refactor"],
  args: {
    move: { type: "positional", required: true, description: "A move's name in the report, such as compress" },
    "trial-id": TRIAL_ID_OPTION,
    json: JSON_OPTION,
  },
  run({ move: moveId, "trial-id": id, json }) {
    const report = readTrial(id);
    const { trial_id, agent } = report;
    const move = chosenMove(report, moveId);
    const settings = settingsForMove(moveId, agent);
    if (!settings) {
      const message = printable(`No setting of Caveman's can make this move for ${agent}.`);
      throw new CavemanError("manual_move", { message, hint: printable(manualStep(moveId)) });
    }
    const path = writeHomeFile(`candidates/${fileNamePart(`${trial_id}-${moveId}`)}.json`, jsonText(settings));
    if (move.status === "leave_off")
      log.warn(`The report says to leave this off: in its replay it ${describeEffect(move)}.`);
    if (json) return printJson({ trial_id, optimizer_id: moveId, path, settings });
    print(path);
    log.info(
      printable(
        `Your live settings are unchanged. Try it with: caveman wrap --settings ${shellLine([path])} -- ${agent}`,
      ),
    );
  },
});

export const trialCompareCommand: Command = defineCommand({
  description: "Set two runs of one task side by side. Dollars count as saved only if both passed their --check.",
  examples: ["caveman trial compare plain optimized"],
  args: {
    a: { type: "positional", required: true, description: "The id of the trial without the change" },
    b: { type: "positional", required: true, description: "The id of the trial with it" },
    json: JSON_OPTION,
  },
  run({ a, b, json }) {
    if (a === b) throw usageError("caveman trial compare", "Name two different trials.");
    using store = openReadableStore(loadSettings());
    const comparison = compareRuns(
      readComparedRun(store, chosenSession(store, a)),
      readComparedRun(store, chosenSession(store, b)),
    );
    if (json) printJson(comparison);
    else print(comparisonText(comparison));
  },
});
