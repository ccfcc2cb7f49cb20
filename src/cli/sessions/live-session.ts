import { isatty } from "node:tty";
import { findOption } from "../../clients/command-line.ts";
import { type Launch, type LaunchRequest, prepareLaunch } from "../../clients/index.ts";
import { skipLaunchers } from "../../clients/launchers.ts";
import { describeLean, type LeanPlan, planLean, withLean } from "../../clients/lean.ts";
import { joinParent, openSessionServer, type Sender } from "../../clients/nesting.ts";
import { findAgent, isSubscribed, PROFILES, programName } from "../../clients/profiles/index.ts";
import { attempt, CavemanError, suggest } from "../../core/error.ts";
import { SESSION_ID_VARIABLE } from "../../core/live.ts";
import { cavemanHome } from "../../core/paths.ts";
import type { Route } from "../../core/route.ts";
import { loadSettings, type Settings } from "../../core/settings.ts";
import { createCallTally, type TalliedCalls } from "../../core/totals.ts";
import { createGateway, type Gateway } from "../../gateway/index.ts";
import { liftFetchLimit, startProxy } from "../../gateway/server.ts";
import { MemoryBudget } from "../../pipeline/budget.ts";
import type { FinishedCall } from "../../pipeline/call.ts";
import { openPipeline, type Pipeline } from "../../pipeline/index.ts";
import type { CapFigures } from "../../report/wrap-summary.ts";
import { readStanding } from "../../store/ledger/index.ts";
import { addRefusal, insertSession, newSessionId } from "../../store/sessions.ts";
import { log } from "../output.ts";
import { abortOnSignal, runChild } from "../signals.ts";
import { findEscapedCalls } from "./escaped-calls.ts";
import { GuardLog } from "./guard-log.ts";

type LiveOptions = {
  kind: "trial" | "wrap";
  id?: string;
  command: string[];
  settingsFile?: string;
  optimized: boolean;
  lean?: boolean | undefined;
  capUsd?: number;
  maxQuota?: number;
};

/** A session whose command has exited. It is the caller's to end, with `pipeline.end`. */
export type LiveResult = {
  pipeline: Pipeline;
  commandExitCode: number;
  stoppedByGuard: boolean;
  /** The one for Caveman to exit with: the command's, unless it failed because the guard stopped it. */
  exitCode: number;
  calls: TalliedCalls[];
  /** What went wrong on the way, each once. */
  problems: Set<string>;
  cap?: CapFigures;
  guard: GuardLog;
  /** The ids of the sessions that ran inside this one. Their calls are in `calls`, and in the store under those ids. */
  nestedSessions: string[];
};

const MAX_PROBLEMS = 20;
const GUARD_EXIT_CODE = 3;

const SUBSCRIPTION = "This is a subscription login. It is not billed in dollars, so --max-cost does not limit it.";
/** How long a warning stays on a terminal before a full-screen agent covers it. */
const READING_MS = 3000;

function checkProgram(program: string): void {
  if (Bun.which(program)) return;
  const meant = PROFILES.has(program) ? undefined : suggest(program, [...PROFILES.keys()]);
  const hint = `${meant ? `Did you mean ${meant}? If not, install` : "Install"} it, put it on the PATH, or give its full path.`;
  throw new CavemanError("command_not_found", {
    kind: "usage",
    message: `Cannot run "${program}": no such program.`,
    hint,
  });
}

/** Caveman's options end where the command begins. One that comes later would leave the command with no limit. */
function checkLateOptions({ kind, command }: LiveOptions): void {
  const option = findOption(command, "--max-cost", "--max-quota", "--lean");
  if (!option || command.some((word) => /\bcaveman\b/.test(programName(word)))) return;
  const name = programName(command[0] ?? "");
  const message = `${option} comes after ${name}, so it goes to ${name} and not to Caveman.`;
  const line = `caveman ${kind} ${option}${option === "--lean" ? "" : " N"} -- ${name}`;
  if (findAgent(command))
    throw new CavemanError("bad_usage", { kind: "usage", message, hint: `Put it first: ${line}` });
  log.warn(`${message} If it is meant for Caveman: ${line}`);
}

/** A launch with the user's settings for that agent. */
function launchWithSettings(
  { kind, optimized }: LiveOptions,
  settings: Settings,
  request: LaunchRequest,
): Launch & { lean?: LeanPlan } {
  const { command, env } = request;
  const { agent, argsAt } = findAgent(command) ?? { agent: programName(command[0] ?? ""), argsAt: 1 };
  const extra = settings.agents[agent];
  const args = [...(extra?.args ?? []), ...command.slice(argsAt)];
  const start = { args, env: { ...env, ...extra?.env }, cwd: request.cwd };
  const lean = optimized && settings.optimizer.lean ? planLean(agent, settings, start) : undefined;
  const lowering = lean?.threshold ? PROFILES.get(agent)?.compaction?.switches(lean.threshold) : undefined;
  const launch = prepareLaunch({
    ...request,
    command: [...command.slice(0, argsAt), ...(lowering?.args ?? []), ...args],
    env: { ...start.env, ...lowering?.env },
    showsStatus: kind === "wrap",
    retrieveServer: optimized
      ? { command: process.execPath, args: ["mcp"], env: { CAVEMAN_HOME: cavemanHome() } }
      : undefined,
  });
  return { ...launch, lean };
}

/** A store that cannot be written must not keep the agent from starting; a taken id must. */
function claimId({ store, session }: Pipeline): void {
  // After a failure the recorder tries again with each call, and reports what it cannot write.
  if (!store || attempt(() => insertSession(store, session)) !== false) return;
  throw new CavemanError("trial_id_taken", {
    kind: "usage",
    message: `The trial id "${session.id}" is already used.`,
    hint: `Choose another, or read that trial with \`caveman trial report --trial-id ${session.id}\`.`,
  });
}

/**
 * Runs a command through a proxy of its own, which is gone by the time this returns. Nothing is printed while the
 * command runs, because it may be drawing on the terminal.
 */
export async function runLiveSession(options: LiveOptions): Promise<LiveResult> {
  liftFetchLimit();
  const { id = newSessionId(), kind, command, optimized, capUsd } = options;
  const settings = withLean(loadSettings(options.settingsFile), options.lean);
  const invocation = { command, cwd: process.cwd() };
  const startedAt = Date.now();
  const tally = createCallTally("purpose");
  const threads = new Set<string>();
  const problems = new Set<string>();
  const onProblem = (problem: string): void => void (problems.size < MAX_PROBLEMS && problems.add(problem));
  const budget = capUsd === undefined ? undefined : new MemoryBudget(capUsd);
  const guard = new GuardLog();
  let gateway: Gateway;
  /** For a nested session's calls, which it has optimized and will record itself. */
  let guardOnly: Gateway;
  let pipeline: Pipeline;
  let exitCode: number;

  checkProgram(command[0] ?? "");
  checkLateOptions(options);
  const parent = await joinParent({ ...invocation, sessionId: id });
  const senderOn = (route: Route): Sender | undefined => server.senders().find(({ routes }) => routes.includes(route));
  const proxy = startProxy({
    gateway: (route) => (senderOn(route)?.nestedSession ? guardOnly : gateway),
    routes: () => server.senders().flatMap(({ routes }) => routes),
    onProblem,
    onRefusal(error, route, headers) {
      guard.addRefusal({ at: Date.now(), error, sender: senderOn(route), headers });
      attempt(() => pipeline.store && addRefusal(pipeline.store, id));
    },
  });
  const server = openSessionServer({
    proxyOrigin: proxy.origin,
    inherited: parent?.inherited ?? [],
    isCapped: budget !== undefined || parent?.isCapped === true || readStanding(invocation.cwd).budgets.length > 0,
    prepare: (request) => launchWithSettings(options, settings, { ...request, proxyOrigin: proxy.origin }),
    onProblem,
  });
  function onCall(finished: FinishedCall): void {
    const { record } = finished;
    guard.addCall(finished);
    tally.add(record);
    if (record.thread) threads.add(record.thread);
    if (budget && record.billing === "subscription") problems.add(SUBSCRIPTION);
  }
  try {
    const launch: ReturnType<typeof launchWithSettings> = server.launch(invocation, {
      ...process.env,
      [SESSION_ID_VARIABLE]: id,
    });
    const { agent, lean } = launch;
    pipeline = await openPipeline({
      id,
      kind,
      agent,
      lean,
      optimize: optimized,
      settings,
      onProblem,
      cap: budget,
      maxQuota: options.maxQuota,
    });
    claimId(pipeline);
    pipeline.publisher?.announce({ cap: budget, handOverUrl: server.handOverUrl });
    const sending = { budgets: budget && [budget], onCall, fetch: parent?.fetch };
    gateway = createGateway(pipeline, sending);
    guardOnly = createGateway(pipeline, { ...sending, guardOnly: true });
    if (lean) log.info(describeLean(agent, lean));
    for (const notice of [...problems, ...launch.notices]) log.warn(notice);
    if (budget && isSubscribed(launch.agent, launch.env)) {
      log.warn(SUBSCRIPTION);
      if (isatty(0) && isatty(1)) await Bun.sleep(READING_MS);
    }
    const program = skipLaunchers(launch.command[0] ?? "", launch.env, invocation.cwd);
    exitCode = await runChild(launch.command.with(0, program), launch.env);
    // A CI runner may signal again while the report is being written.
    if (kind === "wrap") abortOnSignal();
  } finally {
    server.close();
    await proxy.stop();
    // Calls that were just broken off settle on the next turn of the event loop.
    await new Promise(setImmediate);
  }
  pipeline.stopKeepAlives();
  await pipeline.settled();
  pipeline.flush();
  const search = { startedAt, threads, commandIsAgent: findAgent(command) !== undefined, store: pipeline.store };
  // A nested session leaves the search to the outermost, which sees every call.
  for (const warning of parent ? [] : await findEscapedCalls(search).catch(() => [])) problems.add(warning);
  const stoppedByGuard = guard.explains(exitCode);
  return {
    pipeline,
    commandExitCode: exitCode,
    stoppedByGuard,
    exitCode: stoppedByGuard ? GUARD_EXIT_CODE : exitCode,
    calls: tally.calls(),
    problems,
    cap: budget && { capUsd: budget.capUsd, spentUsd: budget.spentUsd, ...guard.counts },
    guard,
    nestedSessions: server.senders().flatMap(({ nestedSession }) => nestedSession ?? []),
  };
}
