// A model and its price lists, as the catalog holds them and as the settings change them.
import { CavemanError } from "../core/error.ts";
import type { Settings } from "../core/settings.ts";

/** USD per million tokens. A missing cache rate means that there is no separate one. */
export type TokenPrices = {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
  cacheWriteLong?: number;
};

/** The prices of every token in a call whose whole prompt is longer than `above`. */
export type Band = TokenPrices & { above?: number };

/** A model's prices from some day on, or in some hours of each day. Of the lists that apply, the last wins. */
export type PriceList = {
  /** A UTC date. */
  from?: string;
  /** Start and end, in minutes after midnight UTC. */
  minutes?: [number, number];
  /** Shortest prompts first. */
  standard: Band[];
  /** By the provider's own word for the service tier. */
  tiers?: Record<string, Band[]>;
  /** USD per thousand searches. */
  webSearch?: number;
};

/** How far back from a request's end a provider looks for a breakpoint: in any blocks, or in the client's messages. */
export type Lookback = { positions: number; unit: "block" | "message" };

export type Model = {
  id: string;
  provider: string;
  contextWindow?: number;
  maxOutputTokens?: number;
  /** Whether bytes already sent may change without losing or invalidating the model's reasoning. Unknown is false. */
  historyEdits: boolean;
  /** A shorter prefix is never cached. */
  minCacheTokens: number;
  /** Unless it is `exact`, a lifetime is only the least that the provider promises. */
  cacheLifetimeMs: { short: number; long?: number; exact?: boolean };
  /** Set where the cache is read only up to a breakpoint. */
  cacheLookback?: Lookback;
  /** Nothing is cached past a request's last cache mark. */
  needsCacheMarks?: boolean;
  prices: PriceList[];
  /** What token prices are multiplied by when a call is kept to one region. */
  regions?: Record<string, number>;
  /** Whether the user's settings add or change this model. */
  fromSettings?: boolean;
};

/** A model as catalog.json holds it: what is left out has its default. */
export type CatalogEntry = Pick<Model, "prices"> & Partial<Omit<Model, "id" | "provider" | "fromSettings">>;

export type CatalogFile = {
  date: string;
  /** By `provider/model`. */
  models: Record<string, CatalogEntry>;
  /** Other exact names of those models, as `provider/model` on both sides. */
  aliases: Record<string, string>;
};

/** Splits `provider/model`. The model's own id may hold further slashes. */
export function splitName(name: string): { provider: string; id: string } {
  const slash = name.indexOf("/");
  return { provider: name.slice(0, slash), id: name.slice(slash + 1) };
}

/** A name without its snapshot date, in any of the forms `-20251001`, `-2025-10-01` and `@20251001`. */
export function undated(name: string): string {
  return name.replace(/[-@]20\d\d(-?)[01]\d\1[0-3]\d$/, "");
}

export const USUAL_CACHE_LIFETIME_MS = 300_000;

export function createModel(name: string, entry: CatalogEntry): Model {
  const defaults = { historyEdits: false, minCacheTokens: 1024, cacheLifetimeMs: { short: USUAL_CACHE_LIFETIME_MS } };
  return { ...splitName(name), ...defaults, ...entry };
}

export function withDefaultRates(band: Band): Required<TokenPrices> {
  const { input, output, cacheRead = input, cacheWrite = input, cacheWriteLong = cacheWrite } = band;
  return { input, output, cacheRead, cacheWrite, cacheWriteLong };
}

type Override = Settings["models"][string];

type RateName = keyof TokenPrices;

const SETTING_NAMES = {
  input: "input",
  output: "output",
  cacheRead: "cache_read",
  cacheWrite: "cache_write",
  cacheWriteLong: "cache_write_long",
} as const satisfies Record<RateName, keyof Override>;

/** Replaces each base rate that `rateFor` gives. Long prompts and service tiers keep their ratio to it. */
function reprice(list: PriceList, rateFor: (key: RateName, base: number) => number | undefined): PriceList {
  const base = withDefaultRates(list.standard[0] as Band);
  const change = (band: Band): Band => {
    const changed = { ...band };
    for (const key of Object.keys(SETTING_NAMES) as RateName[]) {
      const rate = rateFor(key, base[key]);
      if (rate !== undefined) changed[key] = base[key] > 0 ? rate * (withDefaultRates(band)[key] / base[key]) : rate;
    }
    return changed;
  };
  const tiers = Object.entries(list.tiers ?? {}).map(([tier, bands]) => [tier, bands.map(change)]);
  return { ...list, standard: list.standard.map(change), tiers: Object.fromEntries(tiers) };
}

/** What Bedrock and Vertex AI multiply a model's prices by, anywhere but on their global endpoints. */
export const cloudPremium = ({ id }: Model): number => (/^claude-[a-z]+-(?:4-[5-9]|[5-9])|^gpt-/.test(id) ? 1.1 : 1);

/** The `region` of a Bedrock call in AWS GovCloud. */
export const GOVCLOUD = "us-gov";

/** The model with every token rate multiplied. */
export function scalePrices(model: Model, factor: number): Model {
  return { ...model, prices: model.prices.map((list) => reprice(list, (_, base) => base * factor)) };
}

function newModel(name: string, { input, output }: Override): Model {
  if (input !== undefined && output !== undefined)
    return createModel(name, { prices: [{ standard: [{ input, output }] }] });
  throw new CavemanError("invalid_settings", {
    kind: "usage",
    message: `The settings name ${name}, which is not in the catalog, without both "input" and "output".`,
    hint: 'Give both in USD per million tokens (0 for a local model), or correct the name under "models" in config.json.',
  });
}

/** The user's settings for a model, over the catalog's entry where there is one. */
export function withOverride(name: string, listed: Model | undefined, override: Override): Model {
  const model = listed ?? newModel(name, override);
  return {
    ...model,
    contextWindow: override.context_window ?? model.contextWindow,
    maxOutputTokens: override.max_output_tokens ?? model.maxOutputTokens,
    historyEdits: override.history_edits ?? model.historyEdits,
    prices: model.prices.map((list) => reprice(list, (key) => override[SETTING_NAMES[key]])),
    fromSettings: true,
  };
}
