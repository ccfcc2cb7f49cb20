// What it pays to do for a prompt cache: how many keep-alives a pause gets, which TTL to ask for, where to add a
// breakpoint. These are pure functions of prices, a request and likely pauses.
import { DAY_MS, sum } from "../../core/numbers.ts";
import { type Block, type CacheControls, type CacheTtl, isFromModel, type Prompt } from "../../core/prompt.ts";
import { cachePrices, cacheRules, lookbackStart } from "../../pricing/cache-model.ts";
import type { Lookback, Model } from "../../pricing/model.ts";
import { type LikelyPause, likelyPauses, type PauseEvidence, pauseRate } from "./pauses.ts";

/** A cache with one TTL. Prices are in USD for a token. */
export type CacheOffer = {
  lifetimeMs: number;
  read: number;
  write: number;
  /** The chance that a prefix is gone once its lifetime is over. */
  expiryChance: number;
};

/** OpenAI promises only a least lifetime, and may keep a prefix for longer at no charge. */
const UNSURE_EXPIRY = 0.3;

/** Nothing without a known price or such a TTL. Only models that cache at breakpoints take keep-alives and TTLs. */
export function cacheOffer(
  model: Model | undefined,
  ttl: CacheTtl,
  { service, at, tokens }: Pick<Prompt, "service"> & { at: number; tokens: number },
): CacheOffer | undefined {
  const prices = cachePrices(model, { cache: ttl, service }, at, tokens);
  if (!prices || !model?.cacheLookback || !model.cacheLifetimeMs[ttl]) return undefined;
  const { lifetimeMs, longestLifetimeMs } = cacheRules(model, { cache: ttl });
  const expiryChance = longestLifetimeMs > lifetimeMs ? UNSURE_EXPIRY : 1;
  return { lifetimeMs, read: prices.read, write: prices.written, expiryChance };
}

/** The first goes `intervalMs` after the turn was sent, and each later one that long after the one before. */
export type KeepAlives = { count: number; intervalMs: number };

/** One pause's keep-alives never cost more than this share of the miss that they would prevent. */
const MAX_SHARE_OF_MISS = 0.5;
/** A keep-alive leaves this long before the cache expires, which is time to upload a large request. */
const MARGIN_MS = 30_000;

const missCost = ({ write, read, expiryChance }: CacheOffer): number => (write - read) * expiryChance;

/** What a pause costs for each cached token: the keep-alives sent during it, and a miss if it outlasts them. */
function pauseCost(offer: CacheOffer, { count, intervalMs }: KeepAlives, { ms, returned }: LikelyPause): number {
  const sent = Math.min(count, Math.floor(ms / intervalMs));
  return sent * offer.read + (returned && ms > sent * intervalMs + offer.lifetimeMs ? missCost(offer) : 0);
}

/** The number of keep-alives with the lowest expected cost, which may be none. */
export function planKeepAlives(offer: CacheOffer, pauses: LikelyPause[]): KeepAlives {
  const intervalMs = offer.lifetimeMs - MARGIN_MS;
  const most = Math.min((MAX_SHARE_OF_MISS * (offer.write - offer.read)) / offer.read, DAY_MS / intervalMs);
  let best = { count: 0, cost: Number.POSITIVE_INFINITY };
  for (let count = 0; count <= most + 1e-9; count++) {
    const cost = sum(pauses, (pause) => pause.weight * pauseCost(offer, { count, intervalMs }, pause));
    if (cost < best.cost) best = { count, cost };
  }
  return { count: best.count, intervalMs };
}

/** A typical conversation's length, and that of one which has come back from a pause. */
const CALLS_AHEAD = { afterPause: 120, before: 60 };
/** What a call of a coding agent adds to its conversation, on average. */
const TOKENS_PER_CALL = 1500;

/**
 * The cheaper TTL for a conversation that is about to be written to the cache whole. The long one makes that write and
 * every later one dearer. In return each pause is cheaper, by more the larger the conversation has become.
 */
export function chooseTtl(
  offers: Record<CacheTtl, CacheOffer>,
  evidence: PauseEvidence,
  { tokens, keepsAlive }: { tokens: number; keepsAlive: boolean },
): CacheTtl {
  const pauses = likelyPauses(evidence, undefined);
  const calls = evidence.own.pauses.length > 0 ? CALLS_AHEAD.afterPause : CALLS_AHEAD.before;
  const growth = calls * TOKENS_PER_CALL;
  const returns = pauses.filter(({ returned }) => returned);

  function costAhead(offer: CacheOffer): number {
    const planned = planKeepAlives(offer, pauses);
    const keepAlives = keepsAlive ? planned : { ...planned, count: 0 };
    const total = sum(returns, (pause) => pause.weight * pauseCost(offer, keepAlives, pause));
    const perPause = total / sum(returns, ({ weight }) => weight);
    return (tokens + growth) * offer.write + calls * pauseRate(evidence) * perPause * (tokens + growth / 2);
  }

  return costAhead(offers.long) < costAhead(offers.short) ? "long" : "short";
}

const MAX_BREAKPOINTS = 4;

/** `isNeeded` is false for one that is there only in case the provider counts positions more strictly than it says. */
export type Breakpoint = { index: number; isNeeded: boolean };

/**
 * A provider looks for a cached prefix only a few positions back from each breakpoint. After a turn with many blocks,
 * or an edit far back, the prefix that it holds is out of that reach. A breakpoint where an earlier request ended, within
 * the first `unchanged` blocks, finds it again, and costs nothing.
 */
export function placeBreakpoint(
  blocks: Block[],
  unchanged: number,
  { marks, canMark }: Pick<CacheControls, "marks" | "canMark">,
  lookback: Lookback,
): Breakpoint | undefined {
  /** A system message at a request's end may take no mark, and the client's is then on the block before it. */
  function endsRequest(block: Block, index: number): boolean {
    let next = index + 1;
    while (blocks[next]?.kind === "system") next++;
    return !isFromModel(block) && isFromModel(blocks[next] ?? block);
  }

  const index = blocks.findLastIndex((block, at) => at < unchanged && endsRequest(block, at) && canMark(at));
  const next = marks.find((mark) => mark >= index);
  if (index < 0 || next === undefined || marks.length >= MAX_BREAKPOINTS) return undefined;
  // A later end that cannot be marked may be within reach as it is.
  const latest = blocks.findLastIndex((block, at) => at < Math.min(unchanged, next + 1) && endsRequest(block, at));
  const isNeeded = latest < lookbackStart(blocks.slice(0, next + 1), lookback);
  return isNeeded || (lookback.unit === "block" && next - latest >= lookback.positions)
    ? { index, isNeeded }
    : undefined;
}
