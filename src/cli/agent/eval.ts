import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { CavemanError, errorMessage } from "../../core/error.ts";
import { counted, formatUsd } from "../../core/numbers.ts";
import { loadSettings } from "../../core/settings.ts";
import { agentsWithin } from "../../define/agent.ts";
import { evaluate } from "../../evals/index.ts";
import type { Bench } from "../../evals/run-eval.ts";
import { collectSuite, filterSuite, type Suite } from "../../evals/suite.ts";
import { MemoryBudget } from "../../pipeline/budget.ts";
import { openPipeline } from "../../pipeline/index.ts";
import { splitName } from "../../pricing/model.ts";
import { PROVIDERS } from "../../pricing/providers.ts";
import { evaluationText, junitXml } from "../../report/evals.ts";
import { declaredPlan } from "../../runner/context/segments.ts";
import { evalFilesBeside, lockPathFor, lockStatus } from "../../runner/lock.ts";
import { type McpServers, openMcpServers } from "../../runner/mcp/index.ts";
import { chooseModel, isPriced, resolveUpstream } from "../../runner/model/upstream.ts";
import { openSandbox } from "../../sandbox/index.ts";
import { type Command, defineCommand, usageError } from "../command.ts";
import { JSON_OPTION, MAX_COST_OPTION, readCount, readMaxCost, readTimeoutMs } from "../options.ts";
import { log, print, printJson, writeStatus } from "../output.ts";
import { abortOnSignal, signalExitCode } from "../signals.ts";
import { type AgentFile, FILE_ARGUMENT, importUserModule, loadAgentFile } from "./agent-file.ts";

export const DEFAULT_CAP_USD = 2;

export const EVAL_OPTIONS = {
  "max-cost": { ...MAX_COST_OPTION, description: `${MAX_COST_OPTION.description} (default: ${DEFAULT_CAP_USD})` },
  concurrency: { type: "string", valueHint: "N", default: "4", description: "How many runs go at once" },
  timeout: { type: "string", valueHint: "SECONDS", default: "300", description: "How long one run may take" },
  "allow-effects": { type: "boolean", description: "Run write and external tools that have no mock" },
  json: JSON_OPTION,
} as const;

type EvalArguments = { concurrency: string; timeout: string; "allow-effects"?: boolean };

/** The agent has its MCP servers' tools. */
type LoadedSuite = AgentFile & { suite: Suite; servers: McpServers };

export async function loadSuite(file = "agent.ts"): Promise<LoadedSuite> {
  const loaded = await loadAgentFile(file);
  const servers = openMcpServers({ entryPath: loaded.entryPath });
  const agent = await servers.addTools(loaded.agent);
  const modules = [loaded.exports];
  for (const path of evalFilesBeside(loaded.entryPath)) modules.push(await importUserModule(path));
  return { ...loaded, agent, servers, suite: collectSuite(agent, loaded.entryPath, modules) };
}

/** The models that the agent and its subagents use as they are defined, the agent's own first. */
export function declaredModels({ agent, entryPath }: Pick<Bench, "agent" | "entryPath">): [string, ...string[]] {
  const names = agentsWithin(agent).map((each) => chooseModel(each.agent, { rootDir: dirname(entryPath) }));
  return [...new Set(names)] as [string, ...string[]];
}

/** Refuses, before anything is spent, a model with no key, or one that the cap could not hold. */
export function checkModels({ budget, pipeline }: Bench, models: string[], otherwise = ""): void {
  for (const name of models) {
    resolveUpstream(name);
    if (!budget || isPriced(pipeline.catalog, name)) continue;
    throw new CavemanError("cave_model_unpriced", {
      kind: "guard",
      message: `${name} has no known price, so a cap cannot hold. Nothing was sent.`,
      hint: `Add its rates under "models" in config.json (docs/prices.md)${otherwise}.`,
    });
  }
}

/** Gives `work` one session, one sandbox and one pool of money, and closes them however it ends. */
export async function withEvalSession(
  { agent, entryPath, servers }: LoadedSuite,
  args: EvalArguments,
  capUsd: number | undefined,
  work: (bench: Bench) => Promise<number>,
): Promise<number> {
  const concurrency = readCount("--concurrency", args.concurrency);
  const timeoutMs = readTimeoutMs(args.timeout);
  const session = { kind: "eval", agent: agent.id, project: dirname(entryPath), optimize: true } as const;
  const pipeline = await openPipeline({ ...session, settings: loadSettings(), onProblem: log.warn });
  const sandbox = openSandbox({ entryPath, callers: evalFilesBeside(entryPath), onOutput: writeStatus });
  const interrupt = abortOnSignal();
  const budget = capUsd === undefined ? undefined : new MemoryBudget(capUsd);
  const options = { concurrency, timeoutMs, allowEffects: args["allow-effects"] ?? false, signal: interrupt.signal };
  try {
    const exitCode = await work({ agent, entryPath, pipeline, sandbox, budget, ...options });
    interrupt.signal.throwIfAborted();
    return exitCode;
  } catch (error) {
    if (!interrupt.signal.aborted) throw error;
    log.error(`Cancelled${budget ? `, with ${formatUsd(budget.spentUsd)} charged to the cap` : ""}.`);
    return signalExitCode(interrupt.signal.reason as NodeJS.Signals);
  } finally {
    sandbox.close();
    await servers.close();
    await pipeline.close();
  }
}

const MAX_RUNS = 100_000;

/** Such a model has no price, so the default cap would only refuse it. */
const isLocalModel = (name: string): boolean => Boolean(PROVIDERS[splitName(name).provider]?.local);

function writeReport(path: string, xml: string): void {
  try {
    mkdirSync(dirname(resolve(path)), { recursive: true });
    writeFileSync(path, xml);
  } catch (error) {
    const message = `The JUnit report cannot be written: ${errorMessage(error)}.`;
    throw new CavemanError("report_unwritable", {
      kind: "usage",
      message,
      hint: "Give --junit a path that you can write to.",
    });
  }
}

export const evalCommand: Command = defineCommand({
  description: "Run an agent's approved evals under a spend cap. It exits with 1 when one fails, and 3 at the cap.",
  examples: ["caveman eval agent.ts", "caveman eval agent.ts --repeat 5 --filter refund --junit evals.xml"],
  args: {
    file: FILE_ARGUMENT,
    repeat: { type: "string", valueHint: "N", default: "1", description: "How often each eval runs" },
    filter: { type: "string", valueHint: "TEXT", description: "Only the evals with this in their id" },
    junit: { type: "string", valueHint: "FILE.xml", description: "Also write a JUnit report" },
    ...EVAL_OPTIONS,
    cap: {
      type: "boolean",
      default: true,
      description: "Keep the cap",
      negativeDescription: "Run with no cap, as an unpriced model needs",
    },
  },
  async run(args) {
    const repeats = readCount("--repeat", args.repeat);
    if (!args.cap && args["max-cost"]) throw usageError("caveman eval", "Give --max-cost or --no-cap, not both.");
    const askedCapUsd = readMaxCost(args["max-cost"]);
    // `--junit agent.ts` is an easy slip, and would overwrite the agent.
    if (args.junit && !/\.xml$/i.test(args.junit))
      throw usageError("caveman eval", "--junit needs a path that ends in .xml.");
    const loaded = await loadSuite(args.file);
    const suite = args.filter ? filterSuite(loaded.suite, args.filter) : loaded.suite;
    const runs = suite.approved.length * repeats;
    if (runs > MAX_RUNS) throw usageError("caveman eval", `One command makes at most ${counted(MAX_RUNS, "run")}.`);

    // A lock may have chosen another model.
    const isAllLocal = declaredModels(loaded).every(isLocalModel) && !existsSync(lockPathFor(loaded.entryPath));
    const needsCap = args.cap && !isAllLocal;
    const capUsd = askedCapUsd ?? (needsCap ? DEFAULT_CAP_USD : undefined);

    return withEvalSession(loaded, args, capUsd, async (bench) => {
      const [model, ...below] = declaredModels(bench);
      const lock = await lockStatus({ ...bench, catalog: bench.pipeline.catalog });
      if (lock.state === "stale") log.warn(`The lock is stale and is not used: ${lock.drift.join("; ")}.`);
      const plan = lock.state === "fresh" ? lock.plan : declaredPlan(bench.agent, model);
      checkModels(bench, [plan.model, ...below], ", or pass --no-cap");
      log.info(`Making ${counted(runs, "run")}${capUsd ? `, for at most ${formatUsd(capUsd)}` : " with no cap"}.`);

      const evaluation = await evaluate(bench, suite, { plan, locked: lock.state === "fresh", repeats });
      if (args.json) printJson(evaluation);
      else print(evaluationText(evaluation));
      if (args.junit) writeReport(args.junit, junitXml(evaluation));
      return evaluation.stopped_by_cap ? 3 : evaluation.passed ? 0 : 1;
    });
  },
});
