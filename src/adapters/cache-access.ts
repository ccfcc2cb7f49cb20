// Keep-alives and the cache's TTL for a framework's calls, which are params and not bytes.
import { asFields, asFieldsList, isFields } from "../core/fields.ts";
import type { Prompt, RequestChanges } from "../core/prompt.ts";
import type { CacheAccess, CallEnd } from "../pipeline/call.ts";
import { isUnsafeToRepeat, PREWARM_OUTPUT_LIMIT } from "../wire/cache-marks.ts";
import type {
  GenerateResult,
  LanguageModel,
  ResponseReport,
  StreamResult,
  VercelModelRequest,
} from "./language-model.ts";
import { readReport } from "./usage.ts";
import { watchStream } from "./watch-stream.ts";

const HOLDERS = ["prompt", "tools", "content", "output", "value"];

/** A copy in which each of Anthropic's cache marks has become what `change` returns. */
function mapMarks(holder: unknown, change: (mark: Record<string, unknown>) => unknown): unknown {
  if (Array.isArray(holder)) return holder.map((each) => mapMarks(each, change));
  if (!isFields(holder) || holder.type === "json" || holder.type === "error-json") return holder;
  const copy = { ...holder };
  for (const key of HOLDERS) if (key in copy) copy[key] = mapMarks(copy[key], change);
  const options = asFields(holder.providerOptions);
  const anthropic = asFields(options.anthropic);
  const key = ["cacheControl", "cache_control"].find((each) => isFields(anthropic[each]));
  if (key) copy.providerOptions = { ...options, anthropic: { ...anthropic, [key]: change(asFields(anthropic[key])) } };
  return copy;
}

export function withLongTtl(params: VercelModelRequest): VercelModelRequest {
  return mapMarks(params, (mark) => ({ ...mark, ttl: "1h" })) as VercelModelRequest;
}

function choosesTtl(params: VercelModelRequest): boolean {
  let isChosen = false;
  mapMarks(params, ({ ttl }) => (isChosen ||= ttl !== undefined));
  return isChosen;
}

function asKeepAlive(params: VercelModelRequest, { provider }: Prompt): VercelModelRequest {
  if (provider === "anthropic") return { ...params, maxOutputTokens: 0 };
  const { providerOptions = {} } = params;
  const promptCacheOptions = { ...asFields(providerOptions.openai?.promptCacheOptions), prewarm: true };
  const openai = { ...providerOptions.openai, promptCacheOptions };
  return { ...params, maxOutputTokens: PREWARM_OUTPUT_LIMIT, providerOptions: { ...providerOptions, openai } };
}

/** Mastra's models answer with a stream whichever way they are called. */
async function readWhole(result: GenerateResult | StreamResult, report: ResponseReport): Promise<void> {
  if (!("stream" in result)) return void Object.assign(report, result);
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  const end = async (failure?: { error: unknown }): Promise<void> => (failure ? reject(failure.error) : resolve());
  await Promise.all([
    promise,
    watchStream(result.stream, { report, signal: undefined, end }).pipeTo(new WritableStream()),
  ]);
}

type FrameworkCall = {
  model: LanguageModel;
  params: VercelModelRequest;
  prompt: Prompt;
  patched(changes: RequestChanges): VercelModelRequest;
  withReservations(params: VercelModelRequest, reservations: string[] | undefined): VercelModelRequest;
  readFailure(error: unknown, report: ResponseReport): Pick<CallEnd, "outcome" | "httpStatus">;
};

/** Only for the makers' own APIs. A keep-alive goes straight to the model, so the application's steps never see it. */
export function offerFrameworkAccess(call: FrameworkCall): CacheAccess | undefined {
  const { model, params, prompt, patched, withReservations, readFailure } = call;
  const isAnthropic = /^anthropic(?:\.messages)?$/.test(model.provider);
  if (!isAnthropic && model.provider !== "openai.responses") return undefined;
  const forcesOutput =
    params.responseFormat?.type === "json" || /^(?:required|tool)$/.test(`${params.toolChoice?.type}`);
  const needsOutput = isAnthropic && (forcesOutput || prompt.minOutputTokens !== undefined);
  const resumesTool =
    Boolean(params.providerOptions?.anthropic?.container) ||
    asFieldsList(params.prompt.at(-1)?.content).some(({ type }) => type === "tool-approval-response");
  const { abortSignal } = params;
  return {
    controls: {
      marks: prompt.cache === "none" ? [] : [prompt.blocks.length - 1],
      canMark: () => false,
      canExtend: isAnthropic && !choosesTtl(params),
      canKeepAlive: !needsOutput && !resumesTool && !isUnsafeToRepeat(prompt),
    },
    heldOpen: false,
    async resend({ changes, reservations, signal }, end) {
      const report: ResponseReport = { content: [] };
      try {
        await readWhole(
          await model.doGenerate({
            ...asKeepAlive(withReservations(patched(changes), reservations), prompt),
            abortSignal: signal,
          }),
          report,
        );
        await end({ ...readReport(report, prompt), outcome: "complete" });
      } catch (error) {
        await end({ ...readReport(report, prompt), ...readFailure(error, report) });
      }
      return { reply: undefined };
    },
    findClient: async () => () => !abortSignal?.aborted,
  };
}
