import type { CatalogEntry } from "../../src/pricing/model.ts";

// What neither source has, taken from the providers' documentation. Patterns are tried on `provider/model`.

/** The models taken from genai-prices: those that read and write text only. */
export const TEXT_MODELS =
  /^(anthropic\/claude-(3|[a-z]{4})|openai\/(gpt-[3-9]|o\d|codex)|google\/gemini-[2-9]|deepseek\/)/;
export const NOT_TEXT = /audio|image|live|realtime|search-preview|transcribe|tts|vision|instruct|\.ft-|:/;

/** Where the sources disagree, the one to believe. Any other disagreement stops the generator. */
export const SETTLED: Record<string, "models.dev" | "genai-prices"> = {
  // models.dev repeats the Flash models' rates here, and has lost the long-context tier.
  "google/gemini-2.5-pro": "genai-prices",
};

/** Models that the sources list only at a reseller, whose rates there equal those that the maker documents. */
export const RESOLD: Record<string, string> = {
  "anthropic/claude-mythos-5": "openrouter/anthropic/claude-mythos-5",
  "anthropic/claude-mythos-5-1": "openrouter/anthropic/claude-mythos-5.1",
  "anthropic/claude-mythos-5-2": "openrouter/anthropic/claude-mythos-5.2",
};

const MINUTE = 60_000;

export type Facts = Pick<
  CatalogEntry,
  "historyEdits" | "minCacheTokens" | "cacheLifetimeMs" | "cacheLookback" | "needsCacheMarks" | "regions"
> & {
  /** The long-lived cache write, as a multiple of the input rate. */
  longWrite?: number;
  /** Service tiers that multiply every token rate. */
  tierFactors?: Record<string, number>;
  /** USD per thousand searches. */
  webSearch?: number;
  /** The real limit, where models.dev gives the start of the long-context tier in its place. */
  fullContext?: number;
  /** For a model that models.dev no longer lists. */
  maxOutputTokens?: number;
  /** Where a stream may run longer than the limit that models.dev gives. */
  streamedOutputTokens?: number;
};

/** Every rule that matches applies, and a later one wins. A price fact never replaces one from the sources. */
// biome-ignore format: a table
export const FACTS: [RegExp, Facts][] = [
  [/^anthropic\//, { cacheLifetimeMs: { short: 5 * MINUTE, long: 60 * MINUTE, exact: true }, longWrite: 2, webSearch: 10, tierFactors: { batch: 0.5 } }],
  [/^anthropic\/claude-[a-z]+-(4-[6-9]|[5-9])/, { regions: { us: 1.1 } }],
  [/^anthropic\/claude-opus-4-6$/, { tierFactors: { batch: 0.5, fast: 6 } }],
  [/^anthropic\/claude-(opus-(4-8|5|5-5)|(fable|mythos)-5-2)$/, { tierFactors: { batch: 0.5, fast: 2 } }],
  [/^anthropic\/claude-(opus-5|fable-5|mythos-5|(sonnet|haiku)-5-)/, { minCacheTokens: 512 }],
  [/^anthropic\/claude-(opus-4-7|3(-5)?-haiku)/, { minCacheTokens: 2048 }],
  [/^anthropic\/claude-(opus-4-[56]|haiku-4-5)/, { minCacheTokens: 4096 }],

  [/^openai\//, { webSearch: 10, fullContext: 1_050_000, cacheLifetimeMs: { short: 30 * MINUTE } }],
  [/^openai\/gpt-(5\.6|[6-9]|daybreak)/, { cacheLifetimeMs: { short: 30 * MINUTE, long: 720 * MINUTE }, longWrite: 2.5 }],
  [/^openai\/gpt-(5\.[4-9]|[6-9])/, { regions: { regional: 1.1 } }],
  // Fast is as Vercel's gateway lists it. Flex is inferred: it is half on every earlier model that has it.
  [/^openai\/gpt-6\.(1-terra|2-sol|[23]-astra)$/, { tierFactors: { flex: 0.5, priority: 2, fast: 2 } }],
  // From Vercel's announcement.
  [/^openai\/gpt-6-astra$/, { tierFactors: { ultrafast: 6 } }],
  [/^google\//, { webSearch: 14 }],
  // Google gives priority only as 75% to 100% more. A cap needs the top of that range.
  [/^google\/gemini-(2\.5|[3-9])/, { tierFactors: { flex: 0.5, priority: 2 } }],
  [/^google\/gemini-2\.5/, { minCacheTokens: 2048 }],
  [/^google\/gemini-3\.(1-pro|[5-8]-flash)/, { minCacheTokens: 4096 }],
  [/^google\/gemini-4-(argon|carbon)/, { streamedOutputTokens: 65_536 }],

  [/^openrouter\/~?anthropic\//, { cacheLifetimeMs: { short: 5 * MINUTE, long: 60 * MINUTE, exact: true }, longWrite: 2 }],

  // These cache only at breakpoints, wherever they are served.
  [/claude/, { needsCacheMarks: true, cacheLookback: { positions: 20, unit: "block" } }],
  [/gpt-(5\.[6-9]|[6-9])/, { cacheLookback: { positions: 20, unit: "message" } }],

  [/^anthropic\/claude-3-(haiku|opus|sonnet)|^openai\/gpt-(3|4-turbo)/, { maxOutputTokens: 4096 }],
  [/^anthropic\/claude-3-5|^google\/gemini-2\.0|^openai\/gpt-4$/, { maxOutputTokens: 8192 }],
  [/^anthropic\/claude-opus-4-[01]/, { maxOutputTokens: 32_000 }],
  [/^openai\/gpt-4\.1/, { maxOutputTokens: 32_768 }],
  [/^anthropic\/claude-(3-7|sonnet-4)/, { maxOutputTokens: 64_000 }],
  [/^openai\/(o1$|o1-pro|o[34]|codex)/, { maxOutputTokens: 100_000 }],
  [/^openai\/gpt-5($|-mini|-nano|\.1)/, { maxOutputTokens: 128_000 }],

  // Anthropic binds a thinking block to all before it from Fable 5.1 and the 5.5 models on.
  [/^anthropic\/claude-(3|\w+-4|(opus|sonnet|fable)-5$)/, { historyEdits: true }],
  // OpenAI drops the reasoning after an edit on "newer frontier models", and does not list them.
  // Only the models from before reasoning was kept across turns, which came with GPT-5.6, are taken to be free of it.
  [/^openai\/(gpt-[34]|gpt-5(\.[1-5])?($|-)|o\d|codex)/, { historyEdits: true }],
  // Gemini's own command line masks old tool output on these, and keeps their thought signatures.
  [/^google\/gemini-[23]/, { historyEdits: true }],
  // These return reasoning as plain text, so nothing can bind it.
  [/^(cerebras|deepseek|fireworks|groq|mistral|together)\//, { historyEdits: true }],
];
