import { win32 } from "node:path";
import { totalInput, type Usage } from "../core/call.ts";
import { makeHandle } from "../core/hash.ts";
import { sum } from "../core/numbers.ts";
import { RETRIEVE_TOOL_NAME } from "../core/prompt.ts";
import { estimateTokens } from "../core/tokens.ts";
import { type CachePrices, cachePrices, lookbackStart, preambleLength } from "../pricing/cache-model.ts";
import { type ResultItem, shownTokens, type TranscriptItem, visibleText } from "./conversation.ts";
import type { ConversationState } from "./decisions.ts";
import { mayOmitReasoning, omitReasoningSoFar, reasoningTokens } from "./reasoning.ts";
import { type RequestState, setView } from "./request-state.ts";
import { holdsInstructions, whyProtected } from "./results/policies.ts";
import { keepClientNotes } from "./results/shorten.ts";
import { identifiersIn, memoize, type PooledText } from "./text.ts";

// A stale result costs a cache read in every call. Replacing it with a stub ends that, but the provider must then
// write everything after it to the cache again, once, at a much higher price. So stale results wait, and go in one
// batch when what they are expected to cost from now on exceeds that rewrite.

/** `gain` is in tokens; `calls` is how many have carried it since it went stale, this one included. */
type StaleResult = { result: ResultItem; gain: number; calls: number };

/** How many calls see a result after it arrives, or after its file was last edited, before it counts as stale. */
const CALLS_KEPT = { file: 3, output: 2 };
const SMALLEST_GAIN = 30;
const SMALLEST_BATCH = 1500;
/** Left alone, a result is expected to be carried for this many calls more for each that it has lain stale. */
const HORIZON = 2;
/**
 * For a model that binds its reasoning: how many calls a conversation is expected to go on for after a user's turn,
 * the fewest tokens worth losing the reasoning for, and the output that making up for that loss is taken to cost.
 */
const BOUND = { callsAhead: 25, smallestBatch: 5000, rethinkingTokens: 1500 };
const NOTICE_TOKENS = 25;
const TOO_MANY_SURPRISES = 3;
/** Local and reported token counts differ, so a smaller part of a request proves nothing about the cache. */
const TELLING_SHARE = 0.15;

const namesBudget = ({ shown }: ResultItem): number => 10 + shown.tokens * 0.08;
const noteTokens = memoize(({ value }: PooledText) => estimateTokens(keepClientNotes("", value)));

/** The names in a result that are in sight nowhere else, as many as fit: files and often used names go first. */
function pickNames(result: ResultItem, inSight: Set<string>): string[] {
  const names = [...identifiersIn(result.original)].filter(([name]) => !inSight.has(name));
  const ranked = names.map(([name, count]) => {
    const tokens = estimateTokens(name);
    return { name, tokens, worth: (Math.log2(1 + count) + (name.includes(".") ? 2 : 0)) / tokens };
  });
  let budget = namesBudget(result);
  for (const { name, tokens } of ranked.sort((a, b) => b.worth - a.worth)) {
    budget -= tokens;
    if (budget >= 0) inSight.add(name);
  }
  return names.map(([name]) => name).filter((name) => inSight.has(name));
}

function writeStub(result: ResultItem, inSight: Set<string>): string {
  const { original, files, block } = result;
  const what = files.length === 1 ? win32.basename(files[0] as string) : block.isError ? "error" : "output";
  const names = pickNames(result, inSight).join(" ");
  return `[caveman: ${what} removed; ${RETRIEVE_TOOL_NAME} ${makeHandle(original.value)}]${names && `\nNames: ${names}`}`;
}

const baseNames = memoize((files: string[]) => files.map((file) => win32.basename(file)));

/** The first turn at which the model is taken to be done with a result. */
function staleFrom({ turn, files, retrieved }: ResultItem, lastEdits: Map<string, number>): number {
  const kept = files.length > 0 ? CALLS_KEPT.file : CALLS_KEPT.output;
  let lastEdit = 0;
  if (files.length > 0) for (const name of baseNames(files)) lastEdit = Math.max(lastEdit, lastEdits.get(name) ?? 0);
  // What the model has had to ask for once, it is likelier to want again.
  return Math.max(turn + (retrieved ? 2 * kept : kept), lastEdit + kept);
}

/** Newest first. Lines that a remaining view points at would have to move into that view, so they are no gain. */
function findStale(request: RequestState): StaleResult[] {
  const lastEdits = new Map<string, number>();
  for (const { info, turn } of request.calls)
    if (info.edited.length > 0) for (const name of baseNames(info.edited)) lastEdits.set(name, turn);
  const referenced = new Map<string, number>();
  const stale: StaleResult[] = [];
  for (const result of request.results.toReversed()) {
    if (result.view?.kind === "evicted" || result.view?.kind === "searched" || result.view?.listsNames) continue;
    const stubTokens = NOTICE_TOKENS + namesBudget(result) + noteTokens(result.original);
    const gain = result.shown.tokens - stubTokens - (referenced.get(result.key) ?? 0);
    const pointers = result.view?.referencedTokens ? Object.entries(result.view.referencedTokens) : [];
    // However small a view is, evicting it frees what it points at.
    const worthIt = gain >= SMALLEST_GAIN || (pointers.length > 0 && !referenced.has(result.key));
    const evictable = worthIt && !whyProtected(result, request) && !holdsInstructions(result);
    const calls = evictable
      ? Math.min(request.turn - staleFrom(result, lastEdits) + 1, request.previous?.calls ?? 0)
      : 0;
    if (calls > 0) stale.push({ result, gain, calls });
    else for (const [key, tokens] of pointers) referenced.set(key, (referenced.get(key) ?? 0) + tokens);
  }
  return stale;
}

/** How many of the leading items the provider should have cached. */
function countCached({ prompt, previous, at, cachedUntil = 0, items, turn }: RequestState): number {
  const hasExpired = !previous || Math.max(previous.expires, cachedUntil) < at;
  const isCold = prompt.cache === "none" || hasExpired || previous.model !== prompt.model;
  return isCold ? 0 : items.findIndex((item) => item.turn === turn);
}

/** Holds whether this model's cache was last seen to work only at breakpoints. That is so for all its conversations. */
const breakpointsKey = ({ prompt }: RequestState): string => `marks ${prompt.provider}/${prompt.model}`;

/** The first item after the oldest breakpoint that an earlier request left and that the provider would still find. */
function afterOldestBreakpoint({ items, prompt, turn, rules, previous }: RequestState): number {
  const earliest = rules.lookback && items[lookbackStart(prompt.blocks, rules.lookback)];
  const lastLostTurn = Math.max(earliest?.turn ?? turn, previous?.rewroteAt ?? 0);
  return 1 + items.findLastIndex((item) => item.turn <= lastLostTurn);
}

/** The prices that decide an eviction, or nothing where this request must not have one. */
function evictionPrices(request: RequestState): ReturnType<typeof cachePrices> {
  const { settings, previous, isRepeat, purpose, prompt, model, at, tokens } = request;
  if (!settings.evict || !previous || isRepeat || request.mayBeCleared) return undefined;
  // A compaction is a conversation's last request, so nothing could pay for a rewrite.
  if (purpose === "compaction" || (previous.surprises ?? 0) >= TOO_MANY_SURPRISES) return undefined;
  const prices = cachePrices(model, prompt, at, tokens);
  return prices && prompt.cache === "none" ? { ...prices, read: prices.fresh, written: prices.fresh } : prices;
}

/**
 * Walks back from the newest stale result. Each step adds one more to the batch, and moves the start of the rewrite
 * back to it, or to the preamble once no breakpoint is left before it. The best net gain wins; usually none is positive.
 */
function chooseBatch(request: RequestState, prices: CachePrices): ResultItem[] {
  const stale = findStale(request);
  // What the provider was seen to do overrules the catalog.
  const atBreakpoints = request.decisions.get<boolean>(breakpointsKey(request)) ?? request.rules.lookback !== undefined;
  const reach = atBreakpoints ? afterOldestBreakpoint(request) : 0;
  const preamble = preambleLength(request.prompt.blocks);
  let best = { net: 0, size: 0 };
  let [start, displaced, removed, carrying] = [countCached(request), 0, 0, 0];
  for (const [position, { result, gain, calls }] of stale.entries()) {
    const from = Math.min(result.index < reach ? preamble : result.index, start);
    displaced += shownTokens(request.items.slice(from, start));
    start = from;
    removed += gain;
    carrying += gain * calls * HORIZON * prices.read;
    const net = carrying - (displaced - removed) * (prices.written - prices.read);
    if (removed >= SMALLEST_BATCH && net > best.net) best = { net, size: position + 1 };
  }
  return stale.slice(0, best.size).map(({ result }) => result);
}

/**
 * On a model that binds its reasoning, a batch costs that reasoning as well, so it takes every stale result at once,
 * at a user's turn. It rewrites the whole conversation, which a cold cache needs anyway.
 */
function chooseBoundBatch(request: RequestState, prices: CachePrices & { output: number }): ResultItem[] {
  if (!mayOmitReasoning(request)) return [];
  const { items, prompt, previous, rules, at, cachedUntil = 0 } = request;
  const stale = findStale(request);
  const gain = sum(stale, (each) => each.gain);
  const removed = gain + reasoningTokens(request);
  // Past its stated lifetime a prefix may still be cached, but seldom is.
  const usedAt = Math.max(previous?.sentAt ?? at, cachedUntil - rules.longestLifetimeMs);
  const isLikelyCold = usedAt + rules.lifetimeMs < at;
  const cached = isLikelyCold ? [] : items.slice(preambleLength(prompt.blocks), countCached(request));
  const displaced = cached.length > 0 ? shownTokens(cached) + reasoningTokens(request) : 0;
  const carrying = removed * BOUND.callsAhead * prices.read;
  const rewriting = (displaced - removed) * (prices.written - prices.read);
  const net = carrying - rewriting - BOUND.rethinkingTokens * prices.output;
  const isLarge = gain >= SMALLEST_BATCH && removed >= BOUND.smallestBatch;
  return isLarge && net > 0 ? stale.map(({ result }) => result) : [];
}

/** Replaces stale results with stubs, if a batch pays. A name that a result still shows is left for its own stub. */
export function evictStale(request: RequestState): void {
  const prices = evictionPrices(request);
  if (!prices) return;
  const batch = new Set<TranscriptItem>((request.bound ? chooseBoundBatch : chooseBatch)(request, prices));
  if (batch.size === 0) return;
  if (request.bound) omitReasoningSoFar(request);
  const staying = request.items.filter((item) => !batch.has(item));
  const inSight = new Set<string>();
  for (const item of staying) for (const name of identifiersIn(visibleText(item)).keys()) inSight.add(name);
  const notes = new Set<string>();
  for (const result of batch as Set<ResultItem>) {
    const text = keepClientNotes(writeStub(result, inSight), result.original.value, notes);
    setView(request, result, { kind: "evicted", text });
  }
}

/** Whether the provider read much less from its cache than the items before `end`, where its report can tell. */
function readTooLittle({ items, prompt }: RequestState, end: number, usage: Usage): boolean | undefined {
  const total = shownTokens(items);
  const expected = shownTokens(items.slice(0, end));
  const preamble = shownTokens(items.slice(0, preambleLength(prompt.blocks)));
  // Some gateways report placeholders in place of counts.
  const telling = Math.min(totalInput(usage), expected - preamble) >= total * TELLING_SHARE;
  if (usage.cacheRead === null || !telling) return undefined;
  return (usage.cacheRead / totalInput(usage)) * total < (expected + preamble) / 2;
}

/** Checks the cache rules against what the provider reported of a request that it took. */
export function learnFromUsage(
  request: RequestState,
  firstEvicted: TranscriptItem | undefined,
  usage: Usage | null,
): Partial<ConversationState> {
  const cached = countCached(request);
  const missed = usage ? readTooLittle(request, Math.min(firstEvicted?.index ?? cached, cached), usage) : undefined;
  if (!firstEvicted)
    return missed === undefined ? {} : { surprises: missed ? (request.previous?.surprises ?? 0) + 1 : 0 };
  if (missed !== undefined && firstEvicted.index < afterOldestBreakpoint(request))
    request.decisions.set(new Map([[breakpointsKey(request), { value: missed }]]));
  return { rewroteAt: request.turn };
}
