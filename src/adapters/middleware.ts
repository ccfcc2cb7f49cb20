import type { LanguageModelMiddleware } from "ai";
import { CavemanError, observe } from "../core/error.ts";
import type { Agent } from "../define/agent.ts";
import type {
  GenerateResult,
  LanguageModel,
  ResponseReport,
  StreamResult,
  VercelModelRequest,
  VercelModelResponse,
} from "./language-model.ts";
import { type BoundaryContext, createModelBoundary, type ModelBoundary } from "./model-boundary.ts";
import { type AgentRun, type Emit, identityIn, type LifecycleEvent } from "./run.ts";
import type { ModelUsageObservation } from "./usage.ts";
import { watchStream } from "./watch-stream.ts";

export type AdapterOptions = {
  /** A definition that `caveman build` has locked. A call is refused unless that build is fresh and the call matches it. */
  agent?: Agent;
  /** The file that was built, where that is not the module that called `agent()`, as in a bundle. */
  entryPath?: string;
  /** The steps that every call takes. Without these or an `agent`, the adapter only observes. */
  modelBoundary?: ModelBoundary<VercelModelRequest, VercelModelResponse>;
  /** Neither sink is awaited, and neither can change a call by failing. */
  onLifecycleEvent?(event: LifecycleEvent): unknown;
  onModelUsage?(observation: ModelUsageObservation): unknown;
  role?: BoundaryContext["role"];
};

export type SdkMiddleware = Required<Pick<LanguageModelMiddleware, "wrapGenerate" | "wrapStream">> & {
  specificationVersion: "v4";
};

type ModelResult = GenerateResult | StreamResult;
type Failure = { error: unknown };

/** Hands a request to the model. `onEnd` runs when its answer has ended, which for a stream is after this resolves. */
export type SendToModel = (
  request: VercelModelRequest,
  onEnd?: (report: ResponseReport, failure?: Failure) => Promise<unknown>,
) => Promise<ModelResult>;

export type BoundaryCall = { run: AgentRun; model: LanguageModel; send: SendToModel; adapter: AdapterOptions };

/** The calls being prepared. Caveman's step finds its call here by the context, and wraps `send` in the pipeline. */
export const pendingCalls: WeakMap<BoundaryContext, BoundaryCall> = new WeakMap();

type Observer = (context: BoundaryContext, report: ResponseReport) => ModelUsageObservation;

const observers = new WeakMap<AdapterOptions, Promise<Observer>>();

/** The price catalog is loaded only for those who ask for usage. */
function observerFor(options: AdapterOptions): Promise<Observer> {
  const observer = observers.get(options) ?? import("./usage.ts").then((module) => module.usageObserver());
  observers.set(options, observer);
  return observer;
}

function signalReplaced(): CavemanError {
  return new CavemanError("cave_abort_signal_replaced", {
    kind: "usage",
    message: "A step of the model boundary replaced the call's abortSignal, so cancelling would no longer work.",
    hint: "Return { ...request, … } from prepare, and leave abortSignal as it is.",
  });
}

/** The model boundary as AI SDK middleware. `findRun` says whose call is being made. */
export function createMiddleware(
  options: AdapterOptions,
  emit: Emit,
  findRun: (params: VercelModelRequest) => AgentRun,
): SdkMiddleware {
  const { modelBoundary = createModelBoundary([]), onModelUsage, role = "working" } = options;

  async function call<Result extends ModelResult>(
    model: LanguageModel,
    params: VercelModelRequest,
    callModel: (request: VercelModelRequest) => PromiseLike<Result>,
  ): Promise<Result> {
    const run = findRun(params);
    const { abortSignal } = params;
    const newIdentity = () => identityIn(run, { modelCallId: crypto.randomUUID(), attempt: run.failures + 1 });
    const signal = abortSignal ?? new AbortController().signal;
    const context = { identity: newIdentity(), role, provider: model.provider, model: model.modelId, signal };
    const toObservation = onModelUsage && (await observerFor(options));
    let attempts = 0;

    /** One attempt. The pipeline makes another when the provider rejects a shortened request. */
    const send: SendToModel = async (request, onEnd) => {
      const identity = attempts++ === 0 ? context.identity : newIdentity();
      const report: ResponseReport = { content: [], askedTier: request.providerOptions?.openai?.serviceTier };

      async function end(failure?: Failure): Promise<void> {
        run.failures = failure ? run.failures + 1 : 0;
        const settled = onEnd?.(report, failure);
        emit(failure ? "model.error" : "model.responded", identity);
        // A call that was cancelled, or whose answer had begun, may be billed although it failed.
        if (toObservation && (!failure || signal.aborted || report.response))
          observe(() => onModelUsage?.(toObservation({ ...context, identity }, report)));
        await settled;
      }

      emit("model.requested", identity);
      let result: ModelResult;
      try {
        result = await callModel(request);
      } catch (error) {
        await end({ error });
        throw error;
      }
      // By shape, because Mastra's models answer with a stream whichever way they are called.
      if (!("stream" in result)) {
        Object.assign(report, result);
        await end();
        prepared.settled(result);
        return result;
      }
      const streamed = result;
      report.response = streamed.response ?? {};
      const stream = watchStream(streamed.stream, {
        report,
        signal: abortSignal,
        end(failure) {
          const { content, askedTier, outputBytes, ...reported } = report;
          if (failure) prepared.failed(failure.error);
          else prepared.settled({ ...streamed, ...reported });
          return end(failure);
        },
      });
      return { ...streamed, stream };
    };

    const pending = { run, model, send, adapter: options };
    pendingCalls.set(context, pending);
    const prepared = await modelBoundary.prepare(params, context);
    try {
      if (prepared.request.abortSignal !== abortSignal) throw signalReplaced();
      return (await pending.send(prepared.request)) as Result;
    } catch (error) {
      prepared.failed(error);
      throw error;
    }
  }

  return {
    specificationVersion: "v4",
    wrapGenerate: ({ model, params }) => call(model, params, (request) => model.doGenerate(request)),
    wrapStream: ({ model, params }) => call(model, params, (request) => model.doStream(request)),
  };
}
