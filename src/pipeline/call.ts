import type { CallRecord, OptimizationSummary, QuotaSnapshot } from "../core/call.ts";
import { NO_TOKENS, totalInput, type Usage } from "../core/call.ts";
import type { Cloud } from "../core/clouds.ts";
import { sum } from "../core/numbers.ts";
import {
  applyEdits,
  asksToCompact,
  type Block,
  isFromModel,
  type Prompt,
  type RequestChanges,
} from "../core/prompt.ts";
import type { CacheRequest } from "../optimizer/cache/planner.ts";
import type { Catalog } from "../pricing/catalog.ts";
import { priceCall } from "../pricing/cost.ts";
import { MAKERS } from "../pricing/providers.ts";
import type { MeterReading } from "../wire/dialect.ts";

/** A call as its author made it, in no wire format. */
export type NewCall = Pick<CallRecord, "thread" | "subagent" | "purpose" | "billing"> & {
  prompt: Prompt;
  /** The cloud that serves it, where that is not the provider itself. */
  cloud?: Cloud | undefined;
  /** Why the request could not be read. Its prompt is then empty, and the guard refuses it. */
  unreadable?: string;
  /** Others like it are expected at the same time, as with a coding agent's subagents. */
  parallel?: boolean;
  /** It only names a conversation, and its thread is not one of the user's. */
  forTitle?: boolean;
  /** The ledger reservations that Caveman sessions have made for it so far, by which it is counted once. */
  reservations?: string[];
  signal: AbortSignal;
  /** It has left already, which `onlyWatches` allowed, so no limit that was set since can stop it. */
  isSent?: boolean;
  /** Without it, the call's cache is left alone. */
  cacheAccess?: CacheAccess | undefined;
};

/** What a transport offers for keeping a call's cache warm. */
export type CacheAccess = Pick<CacheRequest, "controls" | "heldOpen" | "unattended"> & {
  /** Sends the call again, with the changes that it is given, and reads the answer to its end. */
  resend: Transport<unknown>;
  /** Resolves to a check of whether the client is still there, or to nothing if there is no way to tell. */
  findClient(): Promise<(() => boolean) | undefined>;
};

/** A call on its way through the pipeline. */
export type ModelCall = NewCall & {
  /** When it entered the pipeline, in epoch milliseconds. */
  at: number;
  /** When its conversation's cached prefix has surely expired, where a step knows that better than the last turn's time tells. */
  cachedUntil?: number | undefined;
  /** What the steps so far have changed. The transport applies it. */
  changes: RequestChanges;
  optimization?: OptimizationSummary;
  cacheChanges?: CallRecord["cacheChanges"];
  /** From its `SendOptions`. */
  optional?: boolean;
  /** It comes from a nested session, which counts it in the ledger. */
  relayed?: boolean;
};

/** What a transport knows when a call that it sent has ended, well or badly. */
export type CallEnd = Pick<CallRecord, "outcome"> &
  Partial<Omit<MeterReading, "finished" | "closed"> & Pick<CallRecord, "billing">> & {
    httpStatus?: number;
    quota?: QuotaSnapshot[];
  };

/** The one event for each call that was sent, rejected and broken ones included. */
export type FinishedCall = {
  call: ModelCall;
  record: CallRecord;
  /** How much of the model's output arrived. */
  outputBytes: number;
};

/** A transport's answer, as soon as it has begun. `rejection` is the provider's text if it refused the content. */
export type Sent<Reply> = { reply: Reply; rejection?: string };

/**
 * Sends a call. It calls `end` when the answer has ended, before its own client has the last byte. If it throws
 * without having called `end`, the call was never sent. The promise from `end` resolves once the call is settled.
 */
export type Transport<Reply> = (call: ModelCall, end: (how: CallEnd) => Promise<void>) => Promise<Sent<Reply>>;

/** Runs once for each use of `next`: with the finished call, or with nothing if it was never sent. */
export type EndListener = (finished: FinishedCall | undefined) => void | Promise<void>;

/** One step. It may change the call, stop it by throwing, or call `next` again to retry. */
export type Middleware = <Reply>(
  call: ModelCall,
  next: (call: ModelCall, onEnd?: EndListener) => Promise<Sent<Reply>>,
) => Promise<Sent<Reply>>;

/** Told, as a sentence, of each failure that was worked around so that the user's request could go on. */
export type ProblemSink = (problem: string) => void;

/** The statuses by which providers turn down a request whose content they will not take. */
export const CONTENT_REJECTED: number[] = [400, 422];

/** The blocks as the provider gets them. */
export const sentBlocks = ({ prompt, changes }: ModelCall): Block[] =>
  changes.results.size === 0 ? prompt.blocks : applyEdits(prompt.blocks, changes.results);

const MAX_NAME_LENGTH = 200;
/** Real text has 3 to 5 characters a token, so only a count past this is checked further. */
const SUSPECT_CHARS_PER_TOKEN = 16;
/** Tokenizers give a word at least about one token, so this leaves a wide margin. */
const MAX_WORDS_PER_TOKEN = 4;
/** More output than a stray marker. */
const REAL_OUTPUT_BYTES = 200;
/** What a provider surely reads: it may skip reasoning, deferred tools and media. */
const ALWAYS_READ: Block["kind"][] = ["system", "user", "tool_result"];

/** Whether a reported input count is too low to be true. Some routers report 0, or only the uncached part. */
export function isImpossibleInput(call: ModelCall, usage: Usage, clearedTokens = 0): boolean {
  const tokens = totalInput(usage) + clearedTokens;
  if (tokens === 0) return call.prompt.blocks.length > 0;
  if (call.purpose === "compaction") return false;
  const read = sentBlocks(call).filter(
    ({ kind }, index) => index >= (call.prompt.readFrom ?? 0) && ALWAYS_READ.includes(kind),
  );
  if (sum(read, ({ text }) => text.length) <= tokens * SUSPECT_CHARS_PER_TOKEN) return false;
  // One at a time, as a list of every word takes several times the text's memory.
  let words = 0;
  for (const { text } of read)
    for (const _ of text.matchAll(/\p{L}{1,16}/gu)) if (++words > tokens * MAX_WORDS_PER_TOKEN) return true;
  return false;
}

/** Local servers and resellers answer under names of their own, so there the name that was asked for holds the price. */
function billedModel(catalog: Catalog, { provider, model: asked }: Prompt, served: string | undefined): string {
  if (!served || served === asked) return asked;
  const [askedModel, servedModel] = [catalog.find(provider, asked), catalog.find(provider, served)];
  if (!askedModel || servedModel?.fromSettings) return served;
  // The user's own price holds unless the answer names another model in the catalog's own spelling.
  if (askedModel.fromSettings) return servedModel && served.startsWith(servedModel.id) ? served : asked;
  return servedModel || MAKERS.includes(provider) ? served : asked;
}

/** Claude Code tells a compaction from a turn only by what it asks for. */
function recordedPurpose({ purpose, prompt: { blocks } }: ModelCall): CallRecord["purpose"] {
  const newest = blocks.slice(blocks.findLastIndex(isFromModel) + 1);
  return purpose === "turn" && newest.some(asksToCompact) ? "compaction" : purpose;
}

/** Prices a finished call. A count that cannot be true makes its cost a floor: such usage is unknown, not free. */
export function toRecord(call: ModelCall, end: CallEnd, catalog: Catalog, now = Date.now()): CallRecord {
  const { at, thread, subagent, prompt } = call;
  const { outcome, billing = call.billing, service = {}, sideCalls = [], outputBytes = 0, providerEdits } = end;
  const { provider } = prompt;
  const model = billedModel(catalog, prompt, end.model).slice(0, MAX_NAME_LENGTH);
  let { usage = null } = end;
  // `NO_TOKENS` itself stands for a refusal that the provider does not bill.
  const isUntrue =
    usage !== null &&
    usage !== NO_TOKENS &&
    (isImpossibleInput(call, usage, providerEdits?.clearedTokens) ||
      (usage.output === 0 && outputBytes > REAL_OUTPUT_BYTES));
  if (isUntrue && usage && totalInput(usage) + usage.output === 0) usage = null;
  const bill =
    outcome === "rejected"
      ? { usage: null, cost: { usd: 0, gap: null } }
      : priceCall(catalog, { provider, model, at, usage, service, outcome: isUntrue ? "partial" : outcome }, sideCalls);
  return {
    at,
    latencyMs: now - at,
    provider,
    model,
    responseId: end.responseId?.slice(0, MAX_NAME_LENGTH) ?? null,
    thread,
    subagent,
    purpose: recordedPurpose(call),
    billing,
    outcome,
    httpStatus: end.httpStatus ?? null,
    ...bill,
    service,
    quota: end.quota ?? [],
    optimization: call.optimization ? { ...call.optimization, providerEdits } : null,
    ...(providerEdits && { providerEdits }),
    ...(end.calledTool && { calledTool: end.calledTool.slice(0, MAX_NAME_LENGTH) }),
    ...(call.cacheChanges && { cacheChanges: call.cacheChanges }),
  };
}
