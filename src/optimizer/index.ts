import type { CallRecord, OptimizationSummary } from "../core/call.ts";
import { sum } from "../core/numbers.ts";
import type { Edits } from "../core/prompt.ts";
import type { ConversationState } from "./decisions.ts";
import { evictStale, learnFromUsage } from "./eviction.ts";
import { findOmitted } from "./reasoning.ts";
import {
  type Attempt,
  bindingKey,
  leaveAlone,
  type OptimizerDeps,
  openRequest,
  type RequestState,
  setView,
  summarizeEdits,
} from "./request-state.ts";
import { callKey, isMisnumbered } from "./results/pointer-targets.ts";
import { requiredView, whyProtected } from "./results/policies.ts";
import { shortenResult } from "./results/shorten.ts";
import { answerSearch, listLostNames } from "./search.ts";

export type EditPlan = {
  edits: Edits;
  /** The conversation began with the first definition of the retrieve tool, and its reasoning may be bound to that. */
  needsFirstTool: boolean;
  summary: OptimizationSummary;
  /** Whether there is another attempt to make if the provider rejects this one. */
  hasFallback: boolean;
  /** A request that the provider did not take leaves no trace. */
  end(outcome: { accepted: boolean } & Pick<CallRecord, "usage" | "providerEdits">): void;
};

/** In a smaller request, one retrieval costs more than anything that could be saved. */
const SHORT_TOKENS = 6000;
const RECENT_TURNS = 12;
const TOO_MANY_RETRIEVALS = 4;
const REJECTED = "the provider rejected an edited request";

function whyPaused({ retrievable, previous, results, turn }: RequestState): string | undefined {
  if (!retrievable) return "the request has no retrieve tool";
  if (previous?.frozen) return REJECTED;
  const recent = results.filter((result) => turn - result.turn < RECENT_TURNS && result.retrieved);
  return new Set(recent.map((result) => result.turn)).size >= TOO_MANY_RETRIEVALS
    ? "the model keeps retrieving"
    : undefined;
}

/**
 * Makes a view again when what it points at has changed or gone, or is no longer what the pointer's name means:
 * after an eviction, or the client's own clearing. The view comes after that change, so its cache is lost anyway.
 */
function repairPointers(request: RequestState, mayShorten: boolean): void {
  const { calls, results, changed, previous, bound, isRewritten } = request;
  // The provider's own clearing leaves a bound model's reasoning valid, which an edit would not.
  const isCleared = previous?.cleared !== undefined && !bound;
  const needed = new Set<string>();
  for (const { view } of results) for (const key in view?.referencedTokens) needed.add(key);
  if (needed.size === 0) return;
  const intact = new Set(isCleared ? [] : calls.map(callKey).filter((key) => needed.has(key)));
  for (const result of results) {
    const targets = result.view?.referencedTokens ? Object.keys(result.view.referencedTokens) : [];
    if (targets.some((key) => !intact.has(key)) || (isRewritten && isMisnumbered(result, targets, request))) {
      const view = mayShorten ? shortenResult(result, request) : REJECTED;
      if (typeof view === "string" || !setView(request, result, view)) setView(request, result, undefined);
    }
    if (!isCleared && needed.has(result.key) && !changed.has(result)) intact.add(result.key);
  }
}

/** Evicts what it pays to evict, and then shortens the new results, which may point only at what is left. */
function planEdits(request: RequestState, paused = whyPaused(request)): RequestState {
  const isShort = request.tokens < SHORT_TOKENS;
  if (!paused && !isShort) evictStale(request);
  if (request.retrievable) repairPointers(request, paused !== REJECTED);
  for (const result of request.fresh) {
    if (answerSearch(result, request)) continue;
    const required = request.retrievable && requiredView(result, request);
    const tooShort = isShort && request.toolPolicy?.(result.tool) !== "eager" ? "the conversation is short" : undefined;
    const view = required
      ? { text: required, kind: "compressed" as const }
      : (whyProtected(result, request) ?? paused ?? tooShort ?? shortenResult(result, request));
    if (typeof view === "string") leaveAlone(request, result, view);
    else if (!setView(request, result, view)) leaveAlone(request, result, "the store is full");
  }
  request.owesNames = paused ? request.previous?.owesNames : listLostNames(request);
  return request;
}

/** The results whose views the optimizer chose, as against those that a tool's policy demands. */
function chosenViews(request: RequestState): RequestState["results"] {
  return request.results.filter(
    (result) => result.view && result.view.kind !== "searched" && !requiredView(result, request),
  );
}

/** Taking back an accepted view would break a bound model's reasoning, unless the provider says that it is broken. */
const mayDropViews = ({ bindingError, bound }: RequestState): boolean => bindingError === true || !bound;

/** Reasoning that was left out stays out, as providers require. */
function dropViews(request: RequestState): void {
  for (const result of chosenViews(request)) setView(request, result, undefined);
}

/**
 * After a rejection: first the views that the provider has accepted before and nothing new, which may be the very
 * same request, as a 400 can pass. Then no views at all. The state holds if the provider takes this form.
 */
function planRetry(rejected: RequestState, deps: OptimizerDeps): [RequestState, Partial<ConversationState>] {
  const added = chosenViews(rejected).filter((result) => rejected.changed.has(result));
  const dropsAll = (rejected.rejections > 1 || (rejected.bindingError && added.length === 0)) && mayDropViews(rejected);
  if (added.length === 0 && !dropsAll) return [rejected, {}];
  const request = planEdits(openRequest(rejected, deps), REJECTED);
  if (dropsAll) dropViews(request);
  else if (rejected.omitsThrough !== request.omitsThrough && rejected.rejections === 1)
    return [request, { keepsReasoning: true }];
  // A provider that has taken views before is unlikely to object to one more.
  const mayPass =
    chosenViews(request).length > 0 && !request.previous?.warned && added.every(({ view }) => view?.kind !== "evicted");
  return [request, mayPass ? { warned: true } : { frozen: true }];
}

function toPlan(request: RequestState, end: EditPlan["end"]): EditPlan {
  const edits = new Map(request.results.filter(({ view }) => view).map(({ index, shown }) => [index, shown.value]));
  const hasFallback = chosenViews(request).length > 0 && (request.rejections === 0 || mayDropViews(request));
  const summary = summarizeEdits(request);
  const omitted = findOmitted(request);
  for (const { index } of omitted) edits.set(index, "");
  if (omitted.length > 0)
    summary.omittedReasoningTokens = sum(omitted, ({ block, original }) => block.opaqueTokens ?? original.tokens);
  return { edits, needsFirstTool: !request.hasCurrentTool, summary, hasFallback, end };
}

/**
 * Decides what to send in place of a request's tool results, and stores that before it is sent.
 * All that is known of a conversation is in `deps.decisions`, so any process that shares it decides the same.
 */
export function optimize(attempt: Attempt, deps: OptimizerDeps): EditPlan {
  const planned = planEdits(openRequest(attempt, deps));
  const [request, afterRetry] = attempt.rejections === 0 ? [planned, {}] : planRetry(planned, deps);
  const { previous, isRepeat, rules, bound, prompt, at, changed } = request;
  const calls = (previous?.calls ?? 0) + (isRepeat ? 0 : 1);
  const state = {
    ...previous,
    ...afterRetry,
    expires: at + rules.longestLifetimeMs,
    bound,
    model: prompt.model,
    calls,
    sentAt: at,
    owesNames: request.owesNames,
    omitsThrough: request.omitsThrough ?? previous?.omitsThrough,
    hasCurrentTool: request.hasCurrentTool,
  };
  const { confirm, undo } = request.save(state, [...changed]);
  return toPlan(request, ({ accepted, usage, providerEdits }) => {
    if (!accepted) return undo();
    const { droppedReasoning = 0, clearedToolUses = 0 } = providerEdits ?? {};
    const firstEvicted = request.results.find((result) => changed.has(result) && result.view?.kind === "evicted");
    // The usage of a request that the provider cut says nothing about its cache.
    const learned = learnFromUsage(request, firstEvicted, providerEdits ? null : usage);
    if (droppedReasoning > 0) Object.assign(learned, { bound: true, keepsReasoning: true });
    if (droppedReasoning > 0 && firstEvicted)
      deps.decisions.set(new Map([[bindingKey(prompt), { value: true, durable: true }]]));
    if (clearedToolUses > 0 || previous?.cleared) learned.cleared = clearedToolUses;
    confirm(learned);
  });
}

/** The conversation's views and nothing new, for when no decision can be stored. */
export function repeatViews(attempt: Attempt, deps: OptimizerDeps): EditPlan {
  const request = openRequest(attempt, deps);
  if (attempt.rejections > 1 && mayDropViews(request)) dropViews(request);
  return toPlan(request, () => {});
}
