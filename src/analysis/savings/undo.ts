// What a conversation would have cost without Caveman. The levers are taken back one after another, and each is
// credited with what the bill rises by. The model is assumed to take the same steps, at the same times.
import { defaultThreshold } from "../../clients/default-threshold.ts";
import { estimateTokens } from "../../core/tokens.ts";
import { RETRIEVE_TOOL_SPEC } from "../../engine/retrieve-tool.ts";
import { SUMMARY_TOKENS } from "../../optimizer/cache/threshold.ts";
import { type BilledTurn, isHit, lifetimeMs, preambleSize, priceShape, readAfter, sharedRead } from "./turns.ts";

/** In the order that they are taken back. */
export const LEVERS = ["keep_alive", "cache_lifetime", "breakpoints", "compaction", "results"] as const;
export type Lever = (typeof LEVERS)[number];

/** The context sizes at which the client compacted and at which it would have, and what a compaction leaves. */
export type Thresholds = { inUse: number; clientDefault: number; keptTokens: number };

/** `scale` is the provider's tokens for each estimated one. */
type Terms = { scale: number; thresholds: Thresholds | undefined };

/** Clients compact by estimates of their own, so a compaction this near the threshold counts as caused by it. */
const NEAR = 0.9;
/** The documented rule needs no spare breakpoint, but about half of such wide turns miss the cache in agents' logs. */
const SPARE_MISS_CHANCE = 0.5;
/** For calls whose record does not say what the retrieve tool added. */
const SCHEMA_TOKENS = estimateTokens(JSON.stringify(RETRIEVE_TOOL_SPEC));

export const isNear = (tokens: number, threshold: number): boolean => tokens >= NEAR * threshold;

const askedTtl = ({ call, ttl }: BilledTurn): BilledTurn["ttl"] => call.cacheChanges?.askedTtl ?? ttl;
const removedTokens = ({ call }: BilledTurn): number => call.optimization?.removedTokens ?? 0;
const omittedTokens = ({ call }: BilledTurn): number => call.optimization?.omittedReasoningTokens ?? 0;
const pauseMs = ({ call, previous }: BilledTurn): number => call.at - (previous?.call.at ?? Number.NEGATIVE_INFINITY);

/** The estimated size of the input that a turn added, as it was sent. Zero where that is not known. */
export function sentGrowth(turn: BilledTurn): number {
  const { optimization } = turn.call;
  if (!optimization?.sizes || optimization.evicted > 0 || !turn.previous) return 0;
  return optimization.sizes.newTokens - (removedTokens(turn) - removedTokens(turn.previous));
}

/** The lever without which this turn would not have found its conversation in the cache. */
export function rescuedBy(turn: BilledTurn): Lever | undefined {
  const { previous, call, read } = turn;
  if (!previous || read <= sharedRead(turn)) return undefined;
  if (pauseMs(turn) <= lifetimeMs(turn, askedTtl(previous)))
    return call.cacheChanges?.breakpoint && isHit(turn) ? "breakpoints" : undefined;
  if (pauseMs(turn) > lifetimeMs(turn, previous.ttl)) return previous.keepAlives.length > 0 ? "keep_alive" : undefined;
  return "cache_lifetime";
}

/** For each turn, how many more tokens it would have carried with its results whole, its reasoning, and no retrieval. */
export function findAbsentTokens(turns: BilledTurn[], scale: number): number[] {
  let reasoning = 0;
  return turns.map((turn) => {
    const { previous, tokens, call } = turn;
    const { retrievalTokens = call.optimization ? SCHEMA_TOKENS : 0, newTokens = 0 } = call.optimization?.sizes ?? {};
    // Encrypted reasoning has no local count. It is what the provider's count fell by, beyond the results that went.
    if (previous && omittedTokens(turn) > omittedTokens(previous)) {
      const growth = scale * (newTokens - removedTokens(turn) + removedTokens(previous));
      reasoning += Math.max(0, previous.tokens + previous.usage.output + growth - tokens);
    }
    reasoning = Math.min(reasoning, scale * omittedTokens(turn));
    return scale * (removedTokens(turn) - retrievalTokens) + reasoning;
  });
}

/** What a turn would have read, had the call before it been of this size. */
function readWithout(undone: Set<Lever>, turn: BilledTurn, previousTokens: number, preamble: number): number {
  const { previous, call, read } = turn;
  if (!previous) return read;
  const rescuer = rescuedBy(turn);
  if (rescuer === "breakpoints" && undone.has(rescuer)) {
    const missChance = call.cacheChanges?.breakpoint === "needed" ? 1 : SPARE_MISS_CHANCE;
    return missChance * Math.min(read, preamble) + (1 - missChance) * readAfter(turn, previousTokens);
  }
  if (rescuer && undone.has(rescuer)) return sharedRead(turn);
  const weRewrote =
    (undone.has("results") && Boolean(call.optimization?.evicted)) ||
    (undone.has("cache_lifetime") && turn.ttl !== previous.ttl && askedTtl(turn) === askedTtl(previous));
  const isAlive = pauseMs(turn) <= lifetimeMs(turn, askedTtl(previous));
  return weRewrote && isAlive && previous.call.purpose === "turn" ? previousTokens : readAfter(turn, previousTokens);
}

/**
 * Each turn's cost, had these levers not been used. A larger context reaches the
 * client's threshold at other moments: a real compaction is skipped until then, and one is added where it is due.
 */
function priceWithout(
  undone: Set<Lever>,
  turns: BilledTurn[],
  absent: number[],
  { scale, thresholds }: Terms,
): number[] {
  const threshold = undone.has("compaction") ? thresholds?.clientDefault : thresholds?.inUse;
  /** What the context holds beyond the real one's, from compactions skipped or added. */
  let offset = 0;
  let last = { tokens: 0, output: 0 };
  let skipped: { tokens: number; read: number } | undefined;

  return turns.map((turn, index) => {
    const { call, previous, usage } = turn;
    const ttl = undone.has("cache_lifetime") ? call.cacheChanges?.askedTtl : undefined;
    const price = (tokens: number, read: number, output: number): number =>
      priceShape(turn, { tokens, read, output, ttl });
    const own = turn.tokens + (undone.has("results") ? (absent[index] as number) : 0);
    const preamble = preambleSize(turn, call.optimization?.sizes?.preambleTokens, scale);
    let usd = 0;
    // Of the call that asked for a retrieval and the one that got it, only one would have been made.
    if (undone.has("results") && previous && call.optimization?.sizes?.onlyRetrieves)
      return price(0, 0, Math.max(0, usage.output - previous.usage.output));

    if (previous?.call.purpose === "compaction") offset = skipped ? skipped.tokens - own : 0;
    let [tokens, read] = [Math.max(0, own + offset), skipped?.read ?? readWithout(undone, turn, last.tokens, preamble)];
    skipped = undefined;
    if (thresholds && threshold && call.purpose === "compaction") {
      skipped = isNear(turn.tokens, thresholds.inUse) && !isNear(tokens, threshold) ? { tokens, read } : undefined;
      if (skipped) return 0;
    } else if (
      thresholds &&
      threshold &&
      last.tokens + last.output > threshold &&
      tokens > Math.max(threshold, turn.tokens)
    ) {
      usd = price(tokens, read, SUMMARY_TOKENS);
      read = preamble;
      tokens = read + thresholds.keptTokens + Math.max(0, tokens - last.tokens);
      offset = tokens - own;
    }
    last = { tokens, output: usage.output };
    return usd + price(tokens, read, usage.output);
  });
}

/** Where an agent that is left alone compacts on a model. A call does not say whether its user chose the larger window. */
export function defaultThresholds(agent: string, model: string, keptTokens: number): Thresholds[] {
  return [model, `${model}[1m]`].map((name) => {
    const clientDefault = defaultThreshold(agent, name);
    return { inUse: clientDefault, clientDefault, keptTokens };
  });
}

/** A conversation that grew well past the threshold shows that the user has set another. */
export function obeysThreshold(turns: BilledTurn[], { inUse }: Thresholds): boolean {
  return !turns.some(
    ({ call, previous }) =>
      call.purpose === "turn" && previous?.call.purpose === "turn" && previous.tokens * NEAR > inUse,
  );
}

/** What each lever that one conversation used saved on each of its turns, in USD, before the cost of keep-alives. */
export function creditLevers(turns: BilledTurn[], terms: Terms): Map<Lever, number[]> {
  const thresholds = terms.thresholds && obeysThreshold(turns, terms.thresholds) ? terms.thresholds : undefined;
  const isUsed: Record<Lever, (turn: BilledTurn) => unknown> = {
    keep_alive: ({ keepAlives }) => keepAlives.length > 0,
    cache_lifetime: (turn) => askedTtl(turn) !== turn.ttl,
    breakpoints: (turn) => rescuedBy(turn) === "breakpoints",
    compaction: ({ call }) =>
      call.purpose === "compaction" && thresholds && thresholds.inUse < thresholds.clientDefault,
    results: ({ call }) => call.optimization,
  };
  const absent = findAbsentTokens(turns, terms.scale);
  const credits = new Map<Lever, number[]>();
  const undone = new Set<Lever>();
  let before: number[] | undefined;
  for (const lever of LEVERS) {
    if (turns.some(isUsed[lever])) {
      const costs = before ?? priceWithout(undone, turns, absent, { ...terms, thresholds });
      before = priceWithout(undone.add(lever), turns, absent, { ...terms, thresholds });
      credits.set(
        lever,
        before.map((usd, index) => usd - (costs[index] as number)),
      );
    }
    undone.add(lever);
  }
  return credits;
}
