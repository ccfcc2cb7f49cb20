// The rates that apply to a call, what it cost, and the most that it could cost.
import type { CallRecord, Cost } from "../core/call.ts";
import {
  addUsage,
  GLOBAL_REGIONS,
  type Service,
  type SideCall,
  STANDARD_TIERS,
  totalInput,
  VERTEX_REGIONAL,
} from "../core/call.ts";
import { ownEntry } from "../core/fields.ts";
import { DAY_MS } from "../core/numbers.ts";
import type { Prompt } from "../core/prompt.ts";
import { roundUsd } from "../core/totals.ts";
import type { Catalog } from "./catalog.ts";
import { cloudPremium, type Model, type PriceList, type TokenPrices, withDefaultRates } from "./model.ts";

/** USD per token, and per search. */
export type Rates = Required<TokenPrices> & { webSearch: number };

export function priceListAt({ prices }: Model, at: number): PriceList {
  const minute = (at % DAY_MS) / 60_000;
  const applies = ({ from, minutes }: PriceList): boolean =>
    (!from || at >= Date.parse(from)) && (!minutes || (minute >= minutes[0] && minute < minutes[1]));
  return prices.findLast(applies) ?? (prices[0] as PriceList);
}

function regionFactor(model: Model, region: string | undefined): number | undefined {
  if (!region || GLOBAL_REGIONS.has(region)) return 1;
  return region === VERTEX_REGIONAL ? cloudPremium(model) : ownEntry(model.regions, region);
}

/** `promptTokens` is all input, cached or not. A service tier or a region with no known price has no rates. */
export function ratesFor(
  model: Model,
  { at, promptTokens, service = {} }: { at: number; promptTokens: number; service?: Service },
): Rates | undefined {
  const { tier, region } = service;
  const list = priceListAt(model, at);
  const bands = !tier || STANDARD_TIERS.has(tier) ? list.standard : ownEntry(list.tiers, tier);
  const factor = regionFactor(model, region);
  const band = bands?.findLast(({ above }) => above === undefined || promptTokens > above);
  if (!band || factor === undefined) return undefined;
  const { input, output, cacheRead, cacheWrite, cacheWriteLong } = withDefaultRates(band);
  const perToken = (perMillion: number): number => (perMillion * factor) / 1e6;
  return {
    input: perToken(input),
    output: perToken(output),
    cacheRead: perToken(cacheRead),
    cacheWrite: perToken(cacheWrite),
    cacheWriteLong: perToken(cacheWriteLong),
    webSearch: (list.webSearch ?? 0) / 1000,
  };
}

type PricedCall = Pick<CallRecord, "provider" | "model" | "at" | "usage" | "service">;

/** The reported tokens at the prices of the call's own day. Whether the call was cut short is the caller's to mark. */
export function priceUsage(catalog: Catalog, { provider, model: id, at, usage, service }: PricedCall): Cost {
  const model = catalog.find(provider, id);
  const rates = model && ratesFor(model, { at, promptTokens: usage ? totalInput(usage) : 0, service });
  if (!rates) return { usd: 0, gap: "unpriced" };
  if (!usage) return { usd: 0, gap: "no_usage" };
  const usd =
    usage.input * rates.input +
    (usage.cacheRead ?? 0) * rates.cacheRead +
    Math.max(0, (usage.cacheWrite ?? 0) - usage.cacheWriteLong) * rates.cacheWrite +
    usage.cacheWriteLong * rates.cacheWriteLong +
    usage.output * rates.output +
    usage.webSearches * rates.webSearch;
  return { usd: roundUsd(usd), gap: usage.webSearches > 0 && rates.webSearch === 0 ? "unpriced" : null };
}

/** The usage and cost of a call that was not rejected, with its side calls, each at its own model's prices. */
export function priceCall(
  catalog: Catalog,
  call: PricedCall & Pick<CallRecord, "outcome">,
  sideCalls: SideCall[] = [],
): Pick<CallRecord, "usage" | "cost"> {
  let { usage } = call;
  let { usd, gap } = priceUsage(catalog, call);
  for (const side of sideCalls) {
    const cost = priceUsage(catalog, { ...call, model: side.model ?? call.model, usage: side.usage });
    usage &&= addUsage(usage, side.usage);
    usd = roundUsd(usd + cost.usd);
    gap ??= cost.gap;
  }
  return { usage, cost: { usd, gap: gap ?? (call.outcome === "partial" ? "partial" : null) } };
}

/** An account's defaults decide what a request does not name: the tier at OpenAI, and the region at Anthropic. */
function possibleServices(model: Model, { tier, region }: Service): Service[] {
  const tiers = [undefined, (!tier || tier === "auto") && model.provider === "openai" ? "priority" : tier];
  const regions = region ? [region] : [undefined, model.provider === "anthropic" ? "us" : undefined];
  return tiers.flatMap((tier) => regions.map((region) => ({ tier, region })));
}

/**
 * The dearest rates at which this request could be billed, if its input is at most `inputTokens`.
 * There are none when it asks for a service tier or a region whose price is unknown.
 */
export function worstRates(
  model: Model,
  { cache, longCacheWrite, service = {} }: Pick<Prompt, "cache" | "longCacheWrite" | "service">,
  inputTokens: number,
  at: number,
): Pick<Rates, "input" | "output" | "webSearch"> | undefined {
  if (!ratesFor(model, { at, promptTokens: inputTokens, service })) return undefined;
  const possible = possibleServices(model, service).flatMap((service) =>
    [0, inputTokens].flatMap((promptTokens) => ratesFor(model, { at, promptTokens, service }) ?? []),
  );
  const dearest = (...keys: (keyof Rates)[]): number =>
    Math.max(...possible.flatMap((rates) => keys.map((key) => rates[key])));
  const writes = { none: [], short: ["cacheWrite"], long: ["cacheWrite", "cacheWriteLong"] } as const;
  return {
    input: dearest("input", "cacheRead", ...writes[longCacheWrite ? "long" : cache]),
    output: dearest("output"),
    webSearch: dearest("webSearch"),
  };
}
