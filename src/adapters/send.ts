import type { KeyedBudget } from "../core/budget.ts";
import { attempt, errorMessage } from "../core/error.ts";
import { asCount, asFields, asFieldsList } from "../core/fields.ts";
import { cavemanHome } from "../core/paths.ts";
import type { RequestChanges } from "../core/prompt.ts";
import { RESERVATIONS_HEADER } from "../core/route.ts";
import { loadSettings } from "../core/settings.ts";
import { isLoopback, neverArrived } from "../gateway/upstream.ts";
import { MemoryBudget } from "../pipeline/budget.ts";
import { type CallEnd, CONTENT_REJECTED, type Transport } from "../pipeline/call.ts";
import { openPipeline, type Pipeline } from "../pipeline/index.ts";
import { retrieve } from "../pipeline/retrieve.ts";
import { openStore, storePath } from "../store/index.ts";
import { forTenant } from "../store/store.ts";
import { readQuota } from "../wire/headers.ts";
import type { BuildCheck } from "./build-check.ts";
import { offerFrameworkAccess, withLongTtl } from "./cache-access.ts";
import type { ResponseReport, VercelModelRequest } from "./language-model.ts";
import type { BoundaryCall, SendToModel } from "./middleware.ts";
import type { BoundaryContext } from "./model-boundary.ts";
import { readParams } from "./params.ts";
import { catalogName, newCall, readReport } from "./usage.ts";

type SessionOptions = { name: string; tenant: string | undefined; optimize: boolean; record: boolean };

/** An application may make its steps anew for each request, and no framework says when it is done with them. */
const pipelines = new Map<string, Promise<Pipeline>>();
const opened: Pipeline[] = [];
const reported = new Set<string>();

/** Node's own channel for a library's warnings: `process.on("warning")` receives them. */
function warnOnce(problem: string): void {
  if (!reported.has(problem)) process.emitWarning(problem, "CavemanWarning");
  reported.add(problem);
}

function endSessions(): void {
  for (const pipeline of opened) void pipeline.end();
}

async function open({ name, ...options }: SessionOptions): Promise<Pipeline> {
  const settings = loadSettings();
  // One connection, however many tenants there are.
  const store = opened.find((other) => other.store?.path === storePath())?.store;
  const pipeline = await openPipeline({
    ...options,
    store,
    kind: "adapter",
    agent: name,
    settings,
    onProblem: warnOnce,
  });
  if (opened.push(pipeline) === 1) process.once("exit", endSessions);
  return pipeline;
}

/** One session for each agent and tenant, which lasts as long as the process. Its runs are the session's threads. */
export function sharedPipeline(options: SessionOptions): Promise<Pipeline> {
  const key = JSON.stringify([cavemanHome(), options]);
  const pipeline = pipelines.get(key) ?? open(options);
  pipelines.set(key, pipeline);
  // Once its settings are mended, the next call gets through.
  pipeline.catch(() => pipelines.delete(key));
  return pipeline;
}

/** What a provider client throws while it is still building its request. */
const NEVER_SENT = /^AI_(?:LoadAPIKey|LoadSetting|InvalidPrompt|InvalidArgument|UnsupportedFunctionality)Error$/;

function readFailure(error: unknown, { usage, response }: ResponseReport): Pick<CallEnd, "outcome" | "httpStatus"> {
  const { statusCode, cause } = asFields(error);
  const httpStatus = asCount(statusCode);
  const refused = (httpStatus ?? 0) >= 400 || [error, cause].some((each) => each && neverArrived(each));
  return { outcome: refused && !usage && !response ? "rejected" : "partial", httpStatus };
}

function read(
  { onProblem }: Pipeline,
  params: VercelModelRequest,
  context: BoundaryContext,
): ReturnType<typeof readParams> & { unreadable?: string } {
  const name = catalogName(context);
  try {
    return readParams(params, name);
  } catch (error) {
    const unreadable = `its params could not be read (${errorMessage(error)})`;
    onProblem(`A call is recorded without its content, because ${unreadable}.`);
    return { prompt: { ...name, blocks: [], cache: "none" }, patched: () => params, unreadable };
  }
}

/** The variable by which `wrap` points each provider's client at its proxy. */
const BASE_URL_VARIABLES: [provider: RegExp, variable: string][] = [
  [/^anthropic\b/, "ANTHROPIC_BASE_URL"],
  [/^openai\./, "OPENAI_BASE_URL"],
  [/^google\.generative-ai/, "GOOGLE_GEMINI_BASE_URL"],
];

/** Under `wrap`, or an enabled agent, the model's client sends through a proxy that must not count the call again. */
function addReservations(
  provider: string,
  params: VercelModelRequest,
  reservations: string[] | undefined,
): VercelModelRequest {
  const variable = BASE_URL_VARIABLES.find(([pattern]) => pattern.test(provider))?.[1];
  const baseUrl = URL.parse((variable && process.env[variable]) ?? "");
  if (!reservations || !baseUrl || !isLoopback(baseUrl.hostname)) return params;
  return { ...params, headers: { ...params.headers, [RESERVATIONS_HEADER]: reservations.join() } };
}

/** One use of `cavemanSteps`. Each run gets a budget of `maxCostUsd`. */
export type PipelineStep = { pipeline: Pipeline; maxCostUsd: number | undefined; build: BuildCheck | undefined };

/** The model's result, or what it threw when it rejected the request's content. */
type Answer = { result: Awaited<ReturnType<SendToModel>> } | { error: unknown };

/** Wraps a call to the model in the pipeline. */
export function throughPipeline(
  step: PipelineStep,
  keyed: KeyedBudget | undefined,
  { run, model, send }: BoundaryCall,
  context: BoundaryContext,
): SendToModel {
  const { pipeline, maxCostUsd, build } = step;
  if (maxCostUsd !== undefined && !run.budgets.has(step))
    run.budgets.set(step, new MemoryBudget(maxCostUsd, run.ledger?.spentUsd, run.ledger?.add));
  // Kept with the run, so that the agents that its tools call spend from it too.
  if (keyed) run.budgets.set(pipeline, keyed);
  const budgets = [run.budgets.get(step), keyed];
  const withReservations = addReservations.bind(null, model.provider);

  return async (params, onEnd) => {
    const { prompt, patched: edited, unreadable } = read(pipeline, params, context);
    const patched = (changes: RequestChanges) => (changes.longTtl ? withLongTtl(edited(changes)) : edited(changes));
    const cacheAccess = offerFrameworkAccess({
      model,
      params,
      prompt,
      patched,
      readFailure,
      withReservations,
    });
    const call = { ...newCall(context, prompt), unreadable, cacheAccess };
    await build?.check(run, call);

    const transport: Transport<Answer> = async ({ changes, reservations }, end) => {
      try {
        const result = await send(withReservations(patched(changes), reservations), async (report, failure) => {
          // The credential is out of sight here, so only a quota shows that a subscription pays.
          const quota = readQuota(new Headers(report.response?.headers));
          const how = failure ? readFailure(failure.error, report) : { outcome: "complete" as const };
          const wasSent = !NEVER_SENT.test(String(asFields(failure?.error).name));
          await Promise.all([
            wasSent && end({ ...readReport(report, prompt), ...how, quota }),
            onEnd?.(report, failure),
          ]);
        });
        return { reply: { result } };
      } catch (error) {
        if (!CONTENT_REJECTED.includes(Number(asFields(error).statusCode))) throw error;
        return { reply: { error }, rejection: errorMessage(error) };
      }
    };
    const answer = await pipeline.send(call, { budgets, toolPolicy: build?.toolPolicy, reproducible: true }, transport);
    if ("error" in answer) throw answer.error;
    return answer.result;
  };
}

/**
 * A framework may run a tool in another process than the model's call, or on another machine. So this opens the store
 * for itself, and first looks in the messages that the framework gives its tools, which hold every original.
 */
export function retrieveFromHome(input: unknown, tenant: string | undefined, toolOptions: unknown): string {
  const { messages, agent } = asFields(toolOptions);
  const params = { prompt: asFieldsList(messages ?? asFields(agent).messages) } as VercelModelRequest;
  const history = attempt(() => readParams(params, { provider: "", model: "" }).prompt.blocks);
  const store = openStore(loadSettings());
  try {
    return retrieve(forTenant(store, tenant), input, history);
  } finally {
    store.close();
  }
}
