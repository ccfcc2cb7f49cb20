// The steps that carry out the cache planner's choices: they change a call's cache marks, and start its keep-alives.
import type { CallRecord } from "../core/call.ts";
import { attempt, errorMessage } from "../core/error.ts";
import { DAY_MS } from "../core/numbers.ts";
import type { Settings } from "../core/settings.ts";
import { findPauses, type PauseHistory } from "../optimizer/cache/pauses.ts";
import { type CacheLookup, type CachePlan, type CacheState, createCachePlanner } from "../optimizer/cache/planner.ts";
import { createServerRecord, type ServerRecord } from "../optimizer/cache/server-record.ts";
import { type CacheRules, cacheRules } from "../pricing/cache-model.ts";
import type { Catalog } from "../pricing/catalog.ts";
import { lastOptimizedCalls, recentAgentCalls } from "../store/calls.ts";
import type { Store } from "../store/store.ts";
import {
  type CacheAccess,
  type EndListener,
  type Middleware,
  type ModelCall,
  type ProblemSink,
  sentBlocks,
} from "./call.ts";
import { looseInputBound } from "./guard/input-bound.ts";
import { LOWERED_OUTPUT, priceAt, quoteCall } from "./guard/quote.ts";
import { type Clock, createKeepAliveTimers, type KeepAliveTimers, type PlannedPause } from "./keep-alives.ts";

type CacheHistory = { pauses: PauseHistory; caches: Map<string | null, CacheState> };

/** What the store knows of an agent's conversations before a time: their pauses, and each thread's cache. */
export function loadCacheHistory(store: Store, agent: string, now: number): CacheHistory {
  const calls = recentAgentCalls(store, agent, now);
  const caches = new Map<string | null, CacheState>();
  for (const { thread, at, isLong } of calls) caches.set(thread, { usedAt: at, ttl: isLong ? "long" : "short" });
  const turns = calls.filter(({ purpose }) => purpose === "turn");
  const followed = turns.map((turn) => ({ ...turn, conversation: turn.thread ?? turn.sessionId }));
  return { pauses: findPauses(followed, now), caches };
}

/** What the pipeline lends to one call's steps. */
export type KeeperHooks = {
  sendKeepAlive(call: ModelCall, access: CacheAccess, onEnd: EndListener): Promise<unknown>;
  isLimited(): boolean;
  /** What is left under the tightest limit, as far as this process knows. */
  freeUsd(): number;
};

export type CacheKeeper = Pick<KeepAliveTimers, "inFlight" | "stop"> & {
  /** The steps for one call: `before` goes ahead of the optimizer, and `after` behind it. */
  stepsFor(hooks: KeeperHooks): Record<"before" | "after", Middleware>;
};

type KeeperOptions = {
  store: Store;
  catalog: Catalog;
  settings: Settings["optimizer"];
  agent: string;
  clock: Clock;
  onProblem: ProblemSink;
};

/** Under a limit, a turn waits up to this long for a keep-alive's reservation to end, so as to have all the room. */
const YIELD_MS = 5000;
/** How old the store's word on a resumed conversation's cache may be. */
const RECALL_MS = 60_000;
/** After this long, a server on which keep-alives were wasted is tried again. */
const SERVER_RECORD_MS = 7 * DAY_MS;

export function createCacheKeeper({ store, catalog, settings, agent, clock, onProblem }: KeeperOptions): CacheKeeper {
  const { now } = clock;
  const timers = createKeepAliveTimers(clock, onProblem);
  /** For each conversation, the check of whether its client is still there. */
  const clients = new WeakMap<CacheState, () => boolean>();
  /** The time of the turn that each paused conversation ended on. Its next call may come before its client is found. */
  const latest = new WeakMap<CacheState, number>();
  /** Models whose server has turned down a changed mark. */
  const fixedMarks = new Set<string>();
  let past: (CacheHistory & { readAt: number }) | undefined;

  let servers: { record: ServerRecord; readAt: number } | undefined;

  function readServers(): ServerRecord {
    if (servers && now() - servers.readAt <= DAY_MS) return servers.record;
    servers = { record: createServerRecord(catalog), readAt: now() };
    for (const call of lastOptimizedCalls(store, agent, now() - SERVER_RECORD_MS)) servers.record.add(call);
    return servers.record;
  }

  const noteEnd: EndListener = (finished) => {
    if (finished?.record.outcome === "complete") servers?.record.add(finished.record);
  };

  /** Only the store knows of other processes' calls, and of conversations that never came back. */
  function readPast(maxAgeMs: number): CacheHistory {
    if (!past || now() - past.readAt > maxAgeMs) past = { ...loadCacheHistory(store, agent, now()), readAt: now() };
    return past;
  }

  const lookUp = createCachePlanner({
    catalog,
    settings,
    history: () => readPast(DAY_MS).pauses,
    recall: (thread) => readPast(RECALL_MS).caches.get(thread),
    isSubscription: ({ provider }) => readServers().isSubscription(provider),
    wastesKeepAlives: (prompt) => timers.isRefusedFor(prompt.model) || readServers().wastesKeepAlives(prompt),
    onForget: timers.cancel,
  });

  const guarded = <T>(work: () => T): T | undefined =>
    attempt(work, (error) => onProblem(`The cache could not be kept warm: ${errorMessage(error)}`));

  const rulesFor = ({ prompt }: ModelCall, cache = prompt.cache): CacheRules =>
    cacheRules(catalog.find(prompt.provider, prompt.model), { cache });

  /** Near a limit, the long TTL's dearer writes could cut an answer short or stop a turn that would have fitted. */
  function canAffordLongTtl({ prompt, at }: ModelCall, freeUsd: number): boolean {
    if (freeUsd === Number.POSITIVE_INFINITY) return true;
    const model = catalog.find(prompt.provider, prompt.model);
    const quote = model && quoteCall(model, { ...prompt, cache: "long" }, looseInputBound(prompt.blocks), at);
    return quote !== undefined && priceAt(quote, Math.min(quote.outputTokens, LOWERED_OUTPUT)) <= freeUsd;
  }

  function findCache(call: ModelCall, access: CacheAccess, freeUsd: number): CacheLookup {
    const { at, thread, subagent, purpose, prompt } = call;
    const { controls: given, heldOpen, unattended } = access;
    const isFixed = fixedMarks.has(prompt.model);
    const canExtend = given.canExtend && !isFixed && canAffordLongTtl(call, freeUsd);
    const controls = { ...given, canExtend, ...(isFixed && { canMark: () => false }) };
    return lookUp({ at, thread, subagent, purpose, prompt, controls, heldOpen, unattended });
  }

  function withCacheState(call: ModelCall, { ttl, usedAt }: CacheState): ModelCall {
    const prompt = ttl === "long" ? { ...call.prompt, cache: ttl } : call.prompt;
    return { ...call, prompt, cachedUntil: usedAt + rulesFor(call, ttl).longestLifetimeMs };
  }

  /** Must start while the client's connection is open. */
  async function findClient(access: CacheAccess, known: CacheState | undefined): Promise<(() => boolean) | undefined> {
    if (!access.controls.canKeepAlive || !(known || access.heldOpen)) return undefined;
    const isOpen = known && clients.get(known);
    return isOpen?.() ? isOpen : access.findClient().catch(() => undefined);
  }

  function stepsFor({ sendKeepAlive, isLimited, freeUsd }: KeeperHooks): ReturnType<CacheKeeper["stepsFor"]> {
    /** Left by `before`. */
    let begun:
      | { asked: ModelCall; access: CacheAccess; found: CacheLookup; client: ReturnType<typeof findClient> }
      | undefined;
    let wereMarksRejected = false;

    /**
     * Ends the conversation's pause, and tells the optimizer how its cache stands. If the provider rejects changed marks,
     * the call goes again with the client's own. It goes from here, so that the optimizer learns what was taken.
     */
    const before: Middleware = async (call, next) => {
      const { cacheAccess: access, prompt } = call;
      const found = access && !call.unreadable ? guarded(() => findCache(call, access, freeUsd())) : undefined;
      if (found?.conversation) {
        timers.cancel(found.conversation);
        latest.delete(found.conversation);
      }
      begun = access && found && { asked: call, access, found, client: findClient(access, found.conversation) };
      if (timers.inFlight.size > 0 && isLimited())
        await Promise.race([Promise.all(timers.inFlight), new Promise((end) => setTimeout(end, YIELD_MS).unref())]);
      const cache = found?.cache;
      const informed = cache && prompt.cache !== "none" ? withCacheState(call, cache) : call;
      const sent = await next(informed, noteEnd);
      if (!wereMarksRejected) return sent;
      return next(informed, (finished) => {
        if (finished?.record.outcome === "complete") fixedMarks.add(prompt.model);
      });
    };

    function startPause(turn: ModelCall, plan: CachePlan, record: CallRecord): void {
      const { usage, outcome, billing, quota } = record;
      const planned = usage && plan.end(record);
      const isBilled = billing === "api" && quota.length === 0;
      if (!begun || !planned || outcome !== "complete" || !isBilled) return;
      const { asked, access, client } = begun;
      const { conversation, ...keepAlives } = planned;
      const { lifetimeMs } = rulesFor(turn);
      const cachedTokens = (usage.cacheRead ?? 0) + (usage.cacheWrite ?? 0);
      const send: PlannedPause["send"] = (call, onEnd) =>
        sendKeepAlive(call, access, (finished) => {
          noteEnd(finished);
          return onEnd(finished);
        });
      latest.set(conversation, asked.at);
      void client.then((isClientOpen) => {
        if (!isClientOpen) return;
        clients.set(conversation, isClientOpen);
        if (latest.get(conversation) === asked.at)
          timers.start(conversation, { ...keepAlives, turn, lifetimeMs, cachedTokens, isClientOpen, send });
      });
    }

    const after: Middleware = async (optimized, next) => {
      if (!begun) return next(optimized);
      const { asked, found } = begun;
      const call = { ...optimized, prompt: { ...optimized.prompt, cache: asked.prompt.cache } };
      const plan = !wereMarksRejected && guarded(() => found.plan(sentBlocks(call)));
      if (!plan) return next(call);
      const { ttl, breakpoint, changes: cacheChanges } = plan;
      const changes = { ...call.changes, longTtl: ttl !== call.prompt.cache, breakpoint };
      const turn = { ...call, prompt: { ...call.prompt, cache: ttl }, changes, cacheChanges };
      const sent = await next(turn, (finished) => finished && guarded(() => startPause(turn, plan, finished.record)));
      if (!cacheChanges || sent.rejection === undefined) return sent;
      wereMarksRejected = true;
      // Without the rejection, so that the optimizer does not blame its views for it.
      return { reply: sent.reply };
    };

    return { before, after };
  }

  return { stepsFor, inFlight: timers.inFlight, stop: timers.stop };
}
