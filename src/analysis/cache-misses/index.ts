import { ownEntry } from "../../core/fields.ts";
import { sum } from "../../core/numbers.ts";
import { cacheRules } from "../../pricing/cache-model.ts";
import { type CallPrice, inputTokens } from "../call-price.ts";
import type { CachedCall, LinkedCall, PrefixChange } from "../lineage.ts";

export type MissCause =
  PrefixChange | "idle_expiry" | "model_switch" | "compaction" | "not_requested" | "reasoning_dropped" | "unknown";

/** Input that an earlier call had already sent, and that was not read from the cache. */
export type Miss = {
  cause: MissCause;
  tokens: number;
  /** What those tokens cost above the price of reading them. */
  usd: number;
  idleMs: number;
};

/** Providers cache in steps and skip short prefixes, so a smaller shortfall is no miss. */
const SLACK_TOKENS = 1024;
const SLACK_SHARE = 0.02;

/** Anthropic's `diagnostics.cache_miss_reason`. Its other two values say that it has no diagnosis. */
const LOGGED_CAUSES: Record<string, MissCause> = {
  model_changed: "model_switch",
  system_changed: "system_prompt_changed",
  tools_changed: "tools_changed",
  messages_changed: "history_edited",
};

function usesLongCache({ cache, usage }: CachedCall): boolean {
  return cache === "long" || (usage?.cacheWriteLong ?? 0) > 0;
}

/** `scale` is the provider's tokens for each estimated one. */
export function findMiss(link: LinkedCall, price: CallPrice, scale: number): Miss | undefined {
  const { call, previous, continues, compacted, change, added, newTurn } = link;
  const { model, rates } = price;
  const hasNoDiscount = rates.input > 0 && rates.cacheRead >= rates.input;
  if (!previous || hasNoDiscount || call.isAveraged || previous.isAveraged) return undefined;
  const { lifetimeMs, minTokens, needsMarks } = cacheRules(model, {
    cache: usesLongCache(previous) ? "long" : "short",
  });
  const addedTokens = scale * sum(added, ({ tokens }) => tokens);
  const read = call.usage?.cacheRead ?? 0;
  const resent = Math.min(inputTokens(previous), inputTokens(call) - (continues || compacted ? 0 : addedTokens));
  const tokens = Math.round(resent - read);
  if (tokens < Math.max(SLACK_TOKENS, SLACK_SHARE * resent) || resent < minTokens) return undefined;
  const idleMs = call.at - previous.at;

  function findCause(earlier: CachedCall): MissCause {
    // Where nothing is cached past the last mark, what followed it was billed as plain input.
    const wentUnmarked =
      (model ? needsMarks : earlier.provider === "anthropic") && (earlier.usage?.input ?? 0) > tokens / 2;
    if (earlier.cache === "none" || wentUnmarked) return "not_requested";
    if (compacted) return "compaction";
    if (earlier.model !== call.model || earlier.provider !== call.provider) return "model_switch";
    // Caveman evicts when the cache has expired anyway, and any other change was free then too.
    if (model && call.at - (earlier.keptWarmAt ?? earlier.at) > lifetimeMs) return "idle_expiry";
    const logged = ownEntry(LOGGED_CAUSES, call.missReason);
    if (logged) return logged;
    const shrank = inputTokens(call) < inputTokens(earlier) + addedTokens - SLACK_TOKENS;
    return change ?? (newTurn && shrank ? "reasoning_dropped" : "unknown");
  }

  const usd = price.upTo(read + tokens) - price.upTo(read) - tokens * rates.cacheRead;
  return { cause: findCause(previous), tokens, usd, idleMs };
}

export type MissTotals = {
  /** `idleMs` is the longest pause. */
  misses: Map<MissCause, Miss & { count: number }>;
  /** What the longer cache lifetime would have saved, less its dearer writes, on the calls that could have used it. */
  longCache: { eligibleCalls: number; avoidedMisses: number; usd: number };
};

export function createMissTotals(): MissTotals {
  return { misses: new Map(), longCache: { eligibleCalls: 0, avoidedMisses: 0, usd: 0 } };
}

function addToCause(misses: MissTotals["misses"], more: Miss & { count: number }): void {
  const total = misses.getOrInsert(more.cause, { cause: more.cause, count: 0, tokens: 0, usd: 0, idleMs: 0 });
  for (const field of ["count", "tokens", "usd"] as const) total[field] += more[field];
  total.idleMs = Math.max(total.idleMs, more.idleMs);
}

export function addMissTotals({ misses, longCache }: MissTotals, more: MissTotals): void {
  for (const cause of more.misses.values()) addToCause(misses, cause);
  for (const field of ["eligibleCalls", "avoidedMisses", "usd"] as const) longCache[field] += more.longCache[field];
}

/** Takes every call, as one with no miss would still have paid more for the longer lifetime. */
export function addMiss(
  { misses, longCache }: MissTotals,
  call: CachedCall,
  { model, rates }: CallPrice,
  miss?: Miss,
): void {
  if (miss) addToCause(misses, { ...miss, count: 1 });
  const long = model?.cacheLifetimeMs.long;
  if (!long || !call.usage || usesLongCache(call) || call.cache === "none") return;
  const avoided = miss?.cause === "idle_expiry" && miss.idleMs <= long;
  const written = Math.max(0, (call.usage.cacheWrite ?? 0) - (avoided ? miss.tokens : 0));
  longCache.eligibleCalls++;
  longCache.avoidedMisses += Number(avoided);
  longCache.usd += (avoided ? miss.usd : 0) - written * (rates.cacheWriteLong - rates.cacheWrite);
}
