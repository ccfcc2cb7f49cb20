import { setTimeout as sleep } from "node:timers/promises";
import type { LanguageModelV4CallOptions, LanguageModelV4Message, LanguageModelV4StreamPart } from "@ai-sdk/provider";
import { NO_TOKENS, totalInput } from "../../core/call.ts";
import { isCavemanError, observe } from "../../core/error.ts";
import { VERY_LARGE } from "../../core/memory.ts";
import { formatCount, sum } from "../../core/numbers.ts";
import { estimateTokens } from "../../core/tokens.ts";
import { createGateway, type Gateway, type GatewayOptions } from "../../gateway/index.ts";
import { SMALL_RESULT_CHARS } from "../../optimizer/results/policies.ts";
import { type ModelCall, sentBlocks } from "../../pipeline/call.ts";
import { priceUsage } from "../../pricing/cost.ts";
import { splitName } from "../../pricing/model.ts";
import type { Thread } from "../context/thread.ts";
import { createBiller } from "../result/meter.ts";
import type { Turn } from "../turn.ts";
import { connect, isUnknownPath, type ModelClient, providerError, retryWaitMs, speaksResponses } from "./client.ts";
import { collectReply, type Reply, recoverReply } from "./reply.ts";
import type { Upstream } from "./upstream.ts";

/** A model may think in silence for minutes. After this long, the connection is taken to be dead. */
const SILENCE_MS = 15 * 60_000;

/** A provider's client would copy a very large result several times, so it gets a name that the gateway knows. */
function nameVeryLargeResults(
  messages: LanguageModelV4Message[],
  names: Map<string, string>,
): LanguageModelV4Message[] {
  return messages.map((message) => {
    if (message.role !== "tool") return message;
    const content = message.content.map((part) => {
      if (part.type !== "tool-result" || part.output.type !== "text" || part.output.value.length < VERY_LARGE)
        return part;
      const name = crypto.randomUUID();
      names.set(name, part.output.value);
      return { ...part, output: { ...part.output, value: name } };
    });
    return { ...message, content };
  });
}

/** The thread as one request, with cache breakpoints after the frozen prefix and at the end of the messages. */
function buildRequest(
  { runtime, agent, plan, path }: Turn,
  thread: Thread,
  client: ModelClient,
): LanguageModelV4CallOptions {
  const { prefix, prefixHash, tools } = thread;
  const lastFrozen =
    plan.cache === "none" ? undefined : prefix.segments.findLast(({ stability }) => stability === "build");
  const system: LanguageModelV4Message[] = client.oneSystemMessage
    ? [{ role: "system", content: prefix.segments.map(({ text }) => text).join("\n\n") }]
    : prefix.segments.map((segment) => ({
        role: "system",
        content: segment.text,
        providerOptions: segment === lastFrozen ? client.prefixMark : undefined,
      }));
  // A second input shows that the messages will be sent again, whatever the plan expected.
  const marksTail = plan.cache === "conversation" || (plan.cache === "prefix" && thread.inputs > 1);
  // A provider looks only 20 blocks back from a mark, and one step's parallel calls can add more than that.
  const earlierTail = thread.messages.findLastIndex(({ role }) => role === "assistant") - 1;
  const messages = thread.messages.map((message, index, all): LanguageModelV4Message => {
    if (message.role === "assistant" && client.dropsReasoning) {
      return { ...message, content: message.content.filter(({ type }) => type !== "reasoning") };
    }
    const isTail = index === all.length - 1 || index === earlierTail;
    return marksTail && isTail ? { ...message, providerOptions: client.tailMark } : message;
  });
  const schema = agent.output?.jsonSchema;
  const format = schema?.type === "object" ? ({ type: "json", schema } as const) : undefined;
  const hasTools = tools.length > 0;
  return {
    prompt: [...system, ...messages],
    tools: hasTools ? tools.map((spec) => ({ type: "function", ...spec })) : undefined,
    maxOutputTokens: agent.output?.maxTokens,
    temperature: (path.length === 1 ? runtime.options.temperature : undefined) ?? agent.temperature,
    ...client.settings({ reasoning: plan.reasoning, prefixHash, format, hasTools }),
  };
}

/** Sends the thread once through `send`, and shows the answer as it arrives. */
async function attemptCall(turn: Turn, thread: Thread, upstream: Upstream, send: typeof fetch): Promise<Reply> {
  const { runtime, path, tally, signal } = turn;
  /** The response, to be read again if the client cannot. */
  let kept: ReadableStream | undefined;
  let shown = "";

  async function sendAndKeep(...request: Parameters<typeof fetch>): Promise<Response> {
    const response = await send(...request);
    if (!response.ok || !response.body) return response;
    const [ours, theirs] = response.body.tee();
    kept = ours;
    return new Response(theirs, response);
  }

  const client = await connect(upstream, sendAndKeep as typeof fetch, runtime.chatOnly.has(upstream.baseUrl));
  const ended = new AbortController();
  const silence = setTimeout(() => ended.abort(new Error("it sent nothing for 15 minutes")), SILENCE_MS);

  function show(type: "text" | "reasoning", text: string): void {
    if (!text) return;
    if (type === "text") tally.text = shown += text;
    if (path.length === 1) runtime.emit({ type, text });
  }

  function onPart(part: LanguageModelV4StreamPart): void {
    silence.refresh();
    if (
      part.type === "stream-start" &&
      part.warnings.some((each) => "feature" in each && each.feature === "temperature")
    )
      runtime.warn(
        `${upstream.model} does not take this temperature, so it was left out or lowered. A model that reasons needs reasoning: "none" for it.`,
      );
    if (part.type === "text-delta") show("text", part.delta);
    if (part.type === "reasoning-delta") show("reasoning", part.delta);
  }

  async function readKept(clientError?: unknown): Promise<Reply | undefined> {
    const reply = kept && (await recoverReply(client.dialect, kept, clientError));
    if (reply?.text.startsWith(shown)) show("text", reply.text.slice(shown.length));
    return reply;
  }

  async function read(): Promise<Reply> {
    const abortSignal = AbortSignal.any([signal, ended.signal]);
    let reply: Reply;
    try {
      const { stream } = await client.model.doStream({
        ...buildRequest(turn, thread, client),
        headers: upstream.headers,
        abortSignal,
      });
      reply = await collectReply(stream, onPart);
    } catch (error) {
      return (await readKept(error)) ?? Promise.reject(error);
    }
    return reply.text || reply.toolRequests.length > 0 ? reply : ((await readKept().catch(() => {})) ?? reply);
  }

  try {
    return await read();
  } catch (error) {
    // This settles a call whose stream is still open.
    ended.abort(error);
    throw ended.signal.reason;
  } finally {
    clearTimeout(silence);
  }
}

export const DEFAULT_RETRIES = 3;

/** What a loop may add to the calls of one turn. */
export type CallHooks = Pick<GatewayOptions, "check" | "onCall" | "purpose">;

/** The output that a call is taken to have had, at most, if its process dies before the answer ends. */
const LOST_OUTPUT_TOKENS = 4000;

function estimateLostCall({ runtime }: Turn, call: ModelCall): number {
  const { provider, model, service = {}, maxOutputTokens = LOST_OUTPUT_TOKENS } = call.prompt;
  const input = sum(sentBlocks(call), ({ text, opaqueTokens }) => opaqueTokens ?? estimateTokens(text));
  const usage = { ...NO_TOKENS, input, output: Math.min(maxOutputTokens, LOST_OUTPUT_TOKENS) };
  return priceUsage(runtime.pipeline.catalog, { provider, model, at: call.at, service, usage }).usd;
}

/** The gateway for one turn's calls. */
export function createTurnGateway(
  turn: Turn,
  thread: Thread,
  hooks: CallHooks = {},
  resultsByName?: GatewayOptions["resultsByName"],
): Gateway {
  const { runtime, conversation, plan, path, tally } = turn;
  const bill = createBiller(turn, thread);
  return createGateway(runtime.pipeline, {
    budgets: [...tally.budgets, runtime.options.budget],
    toolPolicy: thread.toolPolicy,
    minResultChars: SMALL_RESULT_CHARS,
    carrier: thread,
    resultsByName,
    purpose: hooks.purpose,
    async check(call) {
      await thread.ready?.(call.signal);
      await hooks.check?.(call);
      if (!conversation.save || call.purpose === "keepalive") return;
      tally.inFlightUsd = estimateLostCall(turn, call);
      await conversation.save();
    },
    onCall(finished) {
      const { usage, outcome, purpose } = finished.record;
      conversation.bill(finished.record);
      if (purpose !== "keepalive") tally.inFlightUsd = undefined;
      if (outcome === "complete" && purpose === "turn")
        thread.contextTokens = usage ? totalInput(usage) + usage.output : 0;
      for (const listener of [runtime.harness.onCall, bill, hooks.onCall]) observe(() => listener?.(finished));
    },
    provider: splitName(plan.model).provider,
    thread: thread.id,
    client: {
      heldOpen: true,
      unattended: true,
      isOpen: () => !turn.signal.aborted && !turn.hasFailed && !conversation.isHandedOver,
    },
    subagent: path.slice(1).join("/") || undefined,
  });
}

/** The guard knows that a thinking budget is what did not fit, and only the runner knows where that is set. */
function blameReasoning({ plan }: Turn, error: unknown): unknown {
  const tokens = isCavemanError(error) && (error as { unaffordableTokens?: number }).unaffordableTokens;
  if (!tokens || plan.reasoning === "none") return error;
  const setting = `reasoning "${plan.reasoning}"${plan.reasoning === "low" ? ", the default," : ""}`;
  const cause = `With ${setting} this model needs room for ${formatCount(tokens)} output tokens. The call would fit with reasoning: "none" on the agent.`;
  return Object.assign(error, { hint: `${cause} ${error.hint}` });
}

/**
 * Returns the function that gets the thread's next reply. Each attempt goes through the whole pipeline, and so is
 * reserved and billed. A reply counts only once it is whole, so a retry can never repeat a tool.
 */
export function openModel(turn: Turn, thread: Thread, hooks: CallHooks): () => Promise<Reply> {
  const { runtime, plan, tally, signal } = turn;
  const upstream = runtime.resolveUpstream(plan.model);
  const resultsByName = new Map<string, string>();
  const gateway = createTurnGateway(turn, thread, hooks, resultsByName);

  async function callOnce(): Promise<Reply> {
    const mayLackResponses = upstream.isCustom && speaksResponses(upstream) && !runtime.chatOnly.has(upstream.baseUrl);
    const messages = nameVeryLargeResults(thread.messages, resultsByName);
    try {
      return await attemptCall(turn, { ...thread, messages }, upstream, gateway.fetch);
    } catch (error) {
      if (!mayLackResponses || !isUnknownPath(error)) throw error;
      runtime.chatOnly.add(upstream.baseUrl);
      return callOnce();
    } finally {
      tally.inFlightUsd = undefined;
    }
  }

  return async () => {
    for (let retries = 0; ; retries++) {
      try {
        signal.throwIfAborted();
        return await callOnce();
      } catch (error) {
        if (signal.aborted || isCavemanError(error)) throw blameReasoning(turn, error);
        const failure = providerError(error, upstream);
        const waitMs =
          retries < (runtime.options.maxRetries ?? DEFAULT_RETRIES) ? retryWaitMs(error, retries) : undefined;
        if (waitMs === undefined) throw failure;
        runtime.emit({ type: "retry", agent: tally.agent, reason: failure.message, waitMs });
        await sleep(waitMs, undefined, { signal });
      }
    }
  };
}
