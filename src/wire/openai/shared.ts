// What OpenAI's two dialects have in common.

import type { Service, Usage } from "../../core/call.ts";
import { asCount, asFields, asFieldsList, asString, type Fields, isFields } from "../../core/fields.ts";
import type { BlockKind } from "../../core/prompt.ts";
import {
  type BlockList,
  type MeterReading,
  type RequestOptions,
  readCacheUse,
  readProviderEdits,
  readTier,
} from "../dialect.ts";

/** Whether OpenAI itself serves this model, or one fine-tuned from it. Other servers copy only parts of its API. */
export const isOpenAiModel = (model: string): boolean => /^(?:gpt-(?!oss)|o\d|chat|codex|ft:)/.test(model);

/** One count that goes by several names. A router may fill those that it does not use with zero. */
function reportedCount(...spellings: unknown[]): number | null {
  let highest = -1;
  for (const value of spellings) highest = Math.max(highest, asCount(value) ?? -1);
  return highest < 0 ? null : highest;
}

/** Some routers leave the writes, or the whole cache, out of the input total. */
export const uncachedInput = (allInput: number, read: number, written: number): number =>
  asCount(allInput - read - written) ?? asCount(allInput - read) ?? allInput;

/** `input` and `output` are the dialect's names for its totals, which include cached and reasoning tokens. */
export function readOpenAiUsage(reported: unknown, input: string, output: string): Usage | undefined {
  const usage = asFields(reported);
  const allInput = asCount(usage[input]);
  const allOutput = asCount(usage[output]);
  if (allInput === undefined || allOutput === undefined) return undefined;
  const details = asFields(usage[`${input}_details`]);
  // DeepSeek, Moonshot, LiteLLM and Alibaba report the cache under names of their own.
  const cacheRead = reportedCount(
    details.cached_tokens,
    usage.prompt_cache_hit_tokens,
    usage.cached_tokens,
    usage.cache_read_input_tokens,
  );
  const cacheWrite = reportedCount(
    details.cache_write_tokens,
    details.cache_creation_tokens,
    details.cache_creation_input_tokens,
    usage.cache_creation_input_tokens,
  );
  const ttls = asFields(
    details.cache_write_tokens_details ?? details.cache_creation_token_details ?? usage.cache_creation,
  );
  const long = reportedCount(ttls.ttl_12h_tokens, ttls.ephemeral_1h_input_tokens, ttls.ephemeral_12h_input_tokens) ?? 0;
  const [read, written] = [cacheRead ?? 0, cacheWrite ?? 0];
  const uncached = uncachedInput(allInput, read, written);
  const reasoning = asCount(asFields(usage[`${output}_details`]).reasoning_tokens) ?? null;
  // xAI, and Gemini's compatible endpoint, leave reasoning out of the output count but not out of the total.
  const uncounted = Math.max(0, (asCount(usage.total_tokens) ?? 0) - uncached - read - written - allOutput);
  return {
    input: uncached,
    cacheRead,
    cacheWrite,
    cacheWriteLong: Math.min(long, cacheWrite ?? 0),
    output: allOutput + (reasoning === null || reasoning === uncounted ? uncounted : 0),
    reasoning,
    webSearches: 0,
  };
}

function readService({ service_tier }: Fields): Service {
  const tier = readTier(service_tier);
  return tier ? { tier } : {};
}

/** Each breakpoint's TTL, in order. OpenRouter takes Anthropic's marks too. */
function readBreakpoints(body: Fields, items: Fields[]): boolean[] {
  const options = asFields(body.prompt_cache_options);
  const marks: Fields[] = [];
  function addMarks({ prompt_cache_breakpoint, cache_control }: Fields): void {
    if (isFields(prompt_cache_breakpoint)) marks.push(prompt_cache_breakpoint);
    if (isFields(cache_control)) marks.push(cache_control);
  }
  /** Returns whether the item has any. */
  function addMarksIn(item: Fields): boolean {
    const before = marks.length;
    asFieldsList(item.content ?? item.output).forEach(addMarks);
    addMarks(item);
    return marks.length > before;
  }
  asFieldsList(body.tools).forEach(addMarksIn);
  const isLastMarked = items.map(addMarksIn).at(-1);
  addMarks(body);
  // Options that come without their prompt, from a framework, cannot show that it has no breakpoint.
  const isExplicit = options.mode === "explicit" && Boolean(body.input ?? body.messages);
  const endsMarked = isLastMarked || marks.some(({ type }) => type === "ephemeral");
  if (!isExplicit && !endsMarked) marks.push(options);
  return marks.map(({ ttl = options.ttl }) => ttl === "12h" || ttl === "1h");
}

export function readCacheAndTier(body: Fields, items: Fields[]): Pick<RequestOptions, "cache" | "service"> {
  return { ...readCacheUse(readBreakpoints(body, items)), service: readService(body) };
}

export function readEnvelope(response: Fields, reading: MeterReading): void {
  reading.model = asString(response.model) || reading.model;
  reading.responseId ||= asString(response.id);
  reading.providerEdits = readProviderEdits(response) ?? reading.providerEdits;
  if (response.service_tier) reading.service = readService(response);
}

export function blockKindFor(role: unknown): BlockKind {
  if (role === "system" || role === "developer") return "system";
  return role === "assistant" ? "assistant" : "user";
}

export function readContentPart(part: Fields, kind: BlockKind, list: BlockList): void {
  const file = { ...part, ...asFields(part.file), ...asFields(part.input_audio) };
  const url = asString(asFields(part.image_url ?? part.video_url ?? part.audio_url).url ?? part.image_url);
  if (typeof part.text === "string") list.text(kind, part.text);
  // Routers take any file in the place of an image.
  else if (url && /^data:(?!image\/)/.test(url)) list.attachment(url, part.type);
  else if (/image|screenshot/.test(String(part.type))) list.image(part.detail ?? asFields(part.image_url).detail);
  else if (/file|audio|video/.test(String(part.type))) list.attachment(file.file_data ?? file.data, part.type);
  else list.json(kind, part);
}

export function readContent(content: unknown, kind: BlockKind, list: BlockList): void {
  list.text(kind, content);
  for (const part of asFieldsList(content)) readContentPart(part, kind, list);
}
