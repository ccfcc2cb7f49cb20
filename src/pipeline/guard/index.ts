import { freeUsd, type ReservationRequest, ROUNDING_USD, unspentUsd } from "../../core/budget.ts";
import { addUsage, NO_TOKENS } from "../../core/call.ts";
import { attempt, CavemanError } from "../../core/error.ts";
import type { Prompt } from "../../core/prompt.ts";
import type { Catalog } from "../../pricing/catalog.ts";
import { priceUsage } from "../../pricing/cost.ts";
import type { Budget } from "../budget.ts";
import { type FinishedCall, isImpossibleInput, type Middleware, type ModelCall, sentBlocks } from "../call.ts";
import { createInputLedger, looseInputBound, tightInputBounder } from "./input-bound.ts";
import type { HeldCall, SessionLimits } from "./limits.ts";
import {
  LOWERED_OUTPUT,
  outputLimitWithin,
  priceAt,
  type Quote,
  quoteCall,
  TOKENS_PER_SEARCH,
  toRequest,
  unbounded,
} from "./quote.ts";
import { noRoomNow, overBudget } from "./refusals.ts";

/** The tokenizer is slow to load, so it is used only once the loose bound would hold this share of what is free. */
const SHARE_WORTH_COUNTING = 0.1;

/** Faster than the default models write. Hidden reasoning does not arrive, so only time bounds it. */
const OUTPUT_TOKENS_PER_SECOND = 250;
/** How long a provider may go on writing after the connection has closed. */
const HANG_UP_SECONDS = 1;
/** Dense output, such as digits. Prose has about four. */
const OUTPUT_BYTES_PER_TOKEN = 2;
/** The least that a web search takes, with the writing of its query. */
const SECONDS_PER_SEARCH = 2;

function unpriced({ provider, model, service = {} }: Prompt): CavemanError {
  const served = [service.tier, service.region].filter(Boolean).join(", ");
  return new CavemanError("cave_model_unpriced", {
    kind: "guard",
    message: `${provider}/${model}${served && ` (${served})`} has no known price, so a cap cannot hold. The call was not sent.`,
    hint: 'Add its rates under "models" in config.json (docs/prices.md), or run without a cap or a budget.',
  });
}

/** A call's worst case by the quick bound on its input, and the slower counts for when that is not enough. */
type Bounds = { loose: Quote; tighten(): Promise<Quote>; countInput(): Promise<number> };

/** Waits until the call fits in every limit and holds its worst case there. Throws when it never can. */
async function reserve(
  limits: SessionLimits,
  budgets: Budget[],
  call: ModelCall,
  { loose, tighten }: Bounds,
): Promise<{ hold: HeldCall; quote: Quote }> {
  const optional = call.optional === true;
  const looseRequest = toRequest(loose);
  const looseNeedsUsd = Math.max(loose.inputUsd / SHARE_WORTH_COUNTING, looseRequest.leastUsd);
  let tight: Quote | undefined;
  for (let attempts = 0; ; attempts++) {
    if (limits.knownFreeUsd(budgets) < looseNeedsUsd) tight ??= await tighten();
    const quote = tight ?? loose;
    const request = { ...toRequest(quote, call.parallel), minFreeUsd: tight ? 0 : looseNeedsUsd };
    if (optional) request.leastUsd = request.fullUsd;
    if (call.purpose === "keepalive") {
      // At its worst it must still leave room for the turn that it is sent for.
      request.minFreeUsd = Math.max(request.minFreeUsd, request.fullUsd + priceAt(quote, LOWERED_OUTPUT));
    }
    const { hold, balances } = await limits.tryHold(budgets, call, request);
    if (hold) return { hold, quote };
    if (!tight && balances.some((balance) => freeUsd(balance) < looseNeedsUsd)) {
      tight = await tighten();
      continue;
    }
    if (optional) throw noRoomNow();
    const tightest = balances.reduce((a, b) => (unspentUsd(b) < unspentUsd(a) ? b : a));
    if (request.leastUsd > unspentUsd(tightest) + ROUNDING_USD)
      throw overBudget(tightest, quote, await limits.noteRefusal(tightest));
    await limits.waitForRoom(balances, call, attempts);
  }
}

/** For a call whose cost has no bound. It is granted only where no limit binds the call. */
const UNBOUNDED: ReservationRequest = {
  fullUsd: Number.POSITIVE_INFINITY,
  loweredUsd: Number.POSITIVE_INFINITY,
  usableUsd: Number.POSITIVE_INFINITY,
  leastUsd: Number.POSITIVE_INFINITY,
  minFreeUsd: 0,
  parallel: false,
};

/**
 * Returns the step that reserves each call's worst case before it is sent, and settles at what the provider reports.
 * It fails closed. The counts and tiers that providers have reported are shared by all budgets of the session.
 */
export function createGuard(catalog: Catalog, limits: SessionLimits): (budgets: Budget[]) => Middleware {
  const tightInputBound = tightInputBounder();
  const inputs = createInputLedger();
  /** The last tier above standard that each provider served unasked, which is then the account's default. */
  const defaultTiers = new Map<string, string>();

  function findBounds(call: ModelCall, prompt: Prompt): Bounds {
    if (call.unreadable) throw unbounded(call.unreadable);
    const model = catalog.find(prompt.provider, prompt.model);
    if (!model) throw unpriced(prompt);
    const { tokens, unseen } = inputs.lookUp(prompt) ?? { tokens: model.contextWindow, unseen: prompt.blocks };
    if (tokens === undefined)
      throw unbounded("the provider holds part of its input, and the context window is unknown");
    const loose = quoteCall(model, prompt, tokens + looseInputBound(unseen), call.at);
    if (!loose) throw unpriced(prompt);
    return {
      loose,
      tighten: async () => quoteCall(model, prompt, tokens + (await tightInputBound(unseen)), call.at) ?? loose,
      countInput: async () => tokens + (await tightInputBound(unseen, prompt.provider)),
    };
  }

  /**
   * The most that a call with missing or untrue usage can have cost. Its input is the provider's count if one came,
   * and else our own, as a cache write. Its output is what arrived plus what the model could write in the time.
   */
  async function boundCost(
    { call, record, outputBytes }: FinishedCall,
    maxOutput: number,
    seconds: number,
    countInput: () => Promise<number>,
  ): Promise<number | undefined> {
    const { prompt } = call;
    const { usage: reported, providerEdits } = record;
    const isCounted = reported && !isImpossibleInput(call, reported, providerEdits?.clearedTokens);
    const tokens = isCounted ? 0 : await countInput();
    const written = {
      cacheWrite: tokens,
      cacheWriteLong: prompt.cache === "long" || prompt.longCacheWrite ? tokens : 0,
    };
    const input = isCounted ? reported : { ...NO_TOKENS, ...(prompt.cache === "none" ? { input: tokens } : written) };
    const inTime = (prompt.candidates ?? 1) * (seconds + HANG_UP_SECONDS) * OUTPUT_TOKENS_PER_SECOND;
    const possible = Math.min(maxOutput, Math.ceil(outputBytes / OUTPUT_BYTES_PER_TOKEN + inTime));
    const output = Math.max(reported?.output ?? 0, possible);
    const asked = prompt.service?.tier === "auto" ? undefined : prompt.service?.tier;
    const tier = record.service.tier ?? asked ?? defaultTiers.get(prompt.provider);
    const service = { ...prompt.service, ...record.service, tier };
    const webSearches = Math.min(prompt.webSearches ?? 0, Math.floor(seconds / SECONDS_PER_SEARCH));
    const usage = addUsage({ ...input, output }, { ...NO_TOKENS, input: webSearches * TOKENS_PER_SEARCH, webSearches });
    const { usd, gap } = priceUsage(catalog, { ...record, service, usage });
    return gap ? undefined : usd;
  }

  return (budgets) => async (call, next) => {
    if (call.isSent || call.billing === "subscription" || !limits.mayBind(budgets)) {
      // A call that looks like a subscription's may turn out to be billed, and a budget may be set while a call runs.
      return next(call, (finished) =>
        finished?.record.billing === "api" ? limits.charge(budgets, call, finished.record.cost.usd) : undefined,
      );
    }
    const prompt = { ...call.prompt, blocks: sentBlocks(call) };
    let refusal: unknown;
    const bounds = attempt(
      () => findBounds(call, prompt),
      (error) => (refusal = error),
    );
    const { hold, quote } = bounds
      ? await reserve(limits, budgets, call, bounds)
      : { ...(await limits.tryHold(budgets, call, UNBOUNDED)), quote: undefined };
    if (!hold) throw refusal;
    const outputLimit = quote && outputLimitWithin(quote, hold.usd);
    const reservations = hold.id ? [...(call.reservations ?? []), hold.id] : call.reservations;
    const sentAt = performance.now();
    return next({ ...call, reservations, changes: { ...call.changes, outputLimit } }, async (finished) => {
      if (!finished) return hold.settle(0);
      const { cost, service, billing } = finished.record;
      if (service.tier && !prompt.service?.tier) defaultTiers.set(prompt.provider, service.tier);
      if (!cost.gap) inputs.note(prompt, finished.record);
      // A call that looked billed may turn out to be a subscription's.
      if (billing === "subscription") return hold.settle(0);
      if (!cost.gap || !hold.isLimited || !bounds || !quote) return hold.settle(cost.usd);
      const canBound = cost.gap !== "unpriced" && !prompt.background;
      const maxOutput = (prompt.candidates ?? 1) * (outputLimit ?? quote.outputTokens);
      const seconds = (performance.now() - sentAt) / 1000;
      const bound = canBound && (await boundCost(finished, maxOutput, seconds, bounds.countInput).catch(() => {}));
      return hold.settle(Math.max(cost.usd, typeof bound === "number" ? bound : hold.usd));
    });
  };
}
