import { resolve } from "node:path";
import type { Savings } from "../../analysis/savings/index.ts";
import { resumeArguments, shellLine } from "../../clients/command-line.ts";
import { findAgent } from "../../clients/profiles/index.ts";
import { attempt } from "../../core/error.ts";
import { refusedBy } from "../../pipeline/guard/refusals.ts";
import { detailsLine, wrapSummary } from "../../report/wrap-summary.ts";
import { findSession } from "../../store/sessions.ts";
import { type Command, defineCommand, usageError } from "../command.ts";
import {
  LEAN_OPTION,
  MAX_COST_OPTION,
  MAX_QUOTA_OPTION,
  NEW_ID_OPTION,
  readMaxCost,
  readPercent,
  readTrialId,
  SETTINGS_OPTION,
} from "../options.ts";
import { log } from "../output.ts";
import { explainAfterExit, type Refusal } from "./guard-log.ts";
import { type LiveResult, runLiveSession } from "./live-session.ts";
import { checkReportFiles, writeReportFiles } from "./wrap-report.ts";

/** The next prompt adds to the refused call, and a new run has no provider's count to bound its input by. */
const HEADROOM = 1.25;

/** The command that goes on where the cap stopped. Without `wrap`, the agent would send other bytes, uncapped. */
function resumeAdvice(
  { error, sender, headers }: Refusal,
  capUsd: number,
  { settings: settingsFile, lean }: { settings?: string; lean?: boolean },
): string {
  const { enoughUsd } = error as { enoughUsd?: number };
  const cap = String(Math.max(capUsd, Math.ceil(100 * HEADROOM * (enoughUsd ?? 0)) / 100));
  const found = sender && findAgent(sender.command);
  const args = found && resumeArguments(found.profile.commandLine, sender.command.slice(found.argsAt), headers);
  if (!args) return enoughUsd ? `A new run needs --max-cost ${cap} or more for that call and a whole answer.` : "";
  const settings = settingsFile ? ["--settings", resolve(settingsFile)] : [];
  const program = sender.command.slice(0, found.argsAt);
  const line = shellLine([
    "caveman",
    "wrap",
    ...(lean ? ["--lean"] : []),
    "--max-cost",
    cap,
    ...settings,
    ...program,
    ...args,
  ]);
  const folder = sender.cwd === process.cwd() ? "" : `${shellLine(["cd", sender.cwd])} && `;
  return `Nothing was lost. This resumes the session with its cache, under a new cap that counts from zero:\n\n  ${folder}${line}`;
}

/** What the session and those inside it saved. A store that cannot be read costs the summary only this figure. */
async function readSavings({ pipeline, nestedSessions, calls }: LiveResult): Promise<Savings | null | undefined> {
  const { store, catalog, session } = pipeline;
  if (!store || calls.length === 0) return undefined;
  const { sessionSavings } = await import("../../analysis/savings/index.ts");
  const ids = [session.id, ...nestedSessions];
  return attempt(() =>
    sessionSavings(
      { store, catalog },
      ids.flatMap((id) => findSession(store, id) ?? []),
    ),
  );
}

export const wrapCommand: Command = defineCommand({
  description:
    "Run claude, codex, gemini, opencode, pi, qwen or any command with its cache kept warm and its large tool results shortened.",
  examples: [
    "caveman wrap claude",
    "caveman wrap --max-cost 2 codex exec 'fix the tests'",
    "caveman wrap --max-cost 5 --report cost.json --summary cost.md -- python agent.py",
  ],
  args: {
    lean: LEAN_OPTION,
    "max-cost": MAX_COST_OPTION,
    "max-quota": MAX_QUOTA_OPTION,
    settings: SETTINGS_OPTION,
    "trial-id": NEW_ID_OPTION,
    report: {
      type: "string",
      valueHint: "FILE",
      description: "Write the spend, the cap and the refusals here as JSON",
    },
    summary: {
      type: "string",
      valueHint: "FILE",
      description: "Append them here as Markdown, as for a GitHub job page",
    },
  },
  child: "AGENT [ARGS…]",
  async run(args, command) {
    if (command.length === 0) throw usageError("caveman wrap", "Name the agent to run, as in `caveman wrap claude`.");
    const capUsd = readMaxCost(args["max-cost"]);
    const id = readTrialId(args["trial-id"]);
    checkReportFiles(args);
    const result = await runLiveSession({
      id,
      kind: "wrap",
      command,
      capUsd,
      maxQuota: readPercent("--max-quota", args["max-quota"]),
      settingsFile: args.settings,
      optimized: true,
      lean: args.lean,
    });
    const { pipeline, exitCode, calls, problems, cap, guard, nestedSessions } = result;
    await pipeline.end({ exitCode: result.commandExitCode, notes: [...problems] });
    const savings = await readSavings(result);
    const isReported = writeReportFiles(args, result, savings ?? null);
    log.info(`\n${wrapSummary(calls, cap, savings)}`);
    if (calls.length > 0 && pipeline.store) log.info(detailsLine(pipeline.session.id, nestedSessions));
    for (const problem of problems) log.warn(problem);
    const refusal = guard.refusals.at(-1);
    if (refusal && !guard.standing) log.info(`Refused earlier: ${refusal.error.message}`);
    else if (refusal) {
      const advice = cap && refusedBy(refusal.error) === "cap" ? resumeAdvice(refusal, cap.capUsd, args) : "";
      log.error(`${explainAfterExit(refusal)}\n${advice}`.trim());
    }
    await pipeline.close();
    return exitCode || Number(!isReported);
  },
});
