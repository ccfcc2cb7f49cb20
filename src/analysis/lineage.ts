// Finds, for each call, the earlier request whose cached prefix it could have used. A session may be far larger than
// memory, so its requests are read one at a time, and their blocks are reduced to sizes and origins.
import type { CallRecord } from "../core/call.ts";
import { sum } from "../core/numbers.ts";
import { type Block, isFromModel, type Prompt } from "../core/prompt.ts";
import { estimateTokens } from "../core/tokens.ts";
import { countIdentical } from "../optimizer/text.ts";
import { preambleLength } from "../pricing/cache-model.ts";
import type { StoredCall } from "../store/calls.ts";
import type { CallRequest, StoredBlock } from "../store/requests.ts";
import type { Session } from "../store/sessions.ts";
import type { BlockClassifier, BlockOrigin } from "./attribution/sources.ts";
import { inputTokens } from "./call-price.ts";
import { findUses } from "./prefix/items.ts";

/** A block from the store has its size and hash even when its text is gone. One from a log has only its text. */
export type ReadBlock = Block & Partial<StoredBlock>;

/** One session, recorded or imported. */
export type SessionRecord = {
  session: Session;
  /** In the order that they were sent. Can be iterated more than once. */
  calls: Iterable<StoredCall>;
  callIds: number[];
  /** A reader shares block objects between requests, and so holds all the text that it has read. */
  openReader(): (callId: number) => CallRequest<ReadBlock> | undefined;
};

/** A block without its text. Equal blocks are one object, so requests can be compared by identity. */
export type SizedBlock = Pick<Block, "kind" | "tool"> & {
  key: string;
  /** A local estimate. */
  tokens: number;
  opaqueTokens: number;
  origins: BlockOrigin[];
  /** The keys of the prefix items that it uses. */
  uses: string[];
  /** Of a user's message, by which a subagent is matched to the call that started it. */
  promptHash?: bigint;
  textGone?: boolean;
  mentionsSummary: boolean;
};

/** A call, with the cache lifetime that it asked for where its request is known, and its last keep-alive. */
export type CachedCall = CallRecord & {
  cache?: Prompt["cache"];
  missReason?: string;
  isAveraged?: boolean;
  keptWarmAt?: number;
};

/** The first thing that differs from the earlier request. An eviction is an edit of Caveman's own. */
export type PrefixChange = "tools_changed" | "system_prompt_changed" | "history_edited" | "eviction";

export type LinkedCall = {
  call: CachedCall;
  sent: SizedBlock[];
  previous?: CachedCall;
  /** The request is the earlier one with more at its end. */
  continues?: boolean;
  compacted?: boolean;
  change?: PrefixChange;
  /** The messages that the earlier request did not have. */
  added: SizedBlock[];
  /** The user spoke again after the model had reasoned, which is when providers drop that reasoning. */
  newTurn?: boolean;
};

/** The latest request of one conversation. Its messages begin at `start`, after tool schemas and system prompt. */
type ConversationTip = { call: CachedCall; sent: SizedBlock[]; asked: SizedBlock[]; start: number };

/** Side calls and parallel conversations interleave under one thread id. The oldest past these limits are forgotten. */
const MAX_TIPS_PER_THREAD = 32;
const MAX_THREADS = 100;

/** About how many bytes of blocks are held before they are let go, and what one takes beside its text. */
const MAX_HELD_BYTES = 16_000_000;
const BYTES_PER_BLOCK = 1000;

export const hashPrompt = (text: string): bigint => Bun.hash.wyhash(text.trim());

const COMPACTED_BELOW = 0.6;
const SUMMARY = /summar|compact|state_snapshot/i;

/** Whenever it holds too much, the reader starts afresh and remembers only the blocks that are still `inUse`. */
function sizedReader(
  { openReader }: SessionRecord,
  classify: BlockClassifier,
  inUse: () => SizedBlock[],
): (call: StoredCall) => ConversationTip | undefined {
  let readRequest = openReader();
  let byBlock = new Map<ReadBlock, SizedBlock>();
  let byKey = new Map<string, SizedBlock>();
  let freeBytes = MAX_HELD_BYTES;

  function sizeBlock(block: ReadBlock): SizedBlock {
    const { kind, text, tool, callId, opaqueTokens = 0, textHash = Bun.hash.xxHash3(text).toString(32) } = block;
    freeBytes -= BYTES_PER_BLOCK + text.length;
    return byKey.getOrInsertComputed(`${kind} ${tool} ${callId} ${opaqueTokens} ${textHash}`, (key) => {
      const tokens = block.tokens ?? estimateTokens(text);
      const mentionsSummary = kind !== "tool_result" && SUMMARY.test(text);
      const origins = classify(block, tokens);
      const promptHash = kind === "user" ? hashPrompt(text) : undefined;
      const { textGone } = block;
      return {
        key,
        kind,
        tool,
        tokens,
        opaqueTokens,
        origins,
        uses: findUses(block),
        promptHash,
        textGone,
        mentionsSummary,
      };
    });
  }

  // A request mostly repeats the one before it, and comparing with that is quicker than a look-up.
  const last: Partial<Record<"sent" | "asked", { blocks: ReadBlock[]; sized: SizedBlock[] }>> = {};
  function sizeAll(side: keyof typeof last, blocks: ReadBlock[]): SizedBlock[] {
    const known = last[side]?.sized.slice(0, countIdentical(blocks, last[side].blocks)) ?? [];
    const added = blocks.slice(known.length).map((block) => byBlock.getOrInsertComputed(block, sizeBlock));
    last[side] = { blocks, sized: known.concat(added) };
    return last[side].sized;
  }

  return (call) => {
    const isFull = freeBytes < 0;
    if (isFull) {
      readRequest = openReader();
      byBlock = new Map();
      byKey = new Map(inUse().map((block) => [block.key, block]));
      Bun.gc(true);
    }
    const request = readRequest(call.id);
    const sent = sizeAll("sent", request?.sent ?? []);
    const asked = request && request.asked !== request.sent ? sizeAll("asked", request.asked) : sent;
    // After the read: one request may itself be over the limit, and must not be read anew for every call.
    if (isFull) freeBytes = MAX_HELD_BYTES;
    return (
      request && {
        call: { ...call, cache: request.cache, missReason: request.missReason, isAveraged: request.isAveraged },
        sent,
        asked,
        start: preambleLength(request.sent),
      }
    );
  };
}

const sharedMessages = (a: ConversationTip, b: ConversationTip): number =>
  countIdentical(a.sent, b.sent, a.start, b.start);
const samePreamble = (a: ConversationTip, b: ConversationTip): boolean =>
  a.start === b.start && countIdentical(a.sent.slice(0, a.start), b.sent) === a.start;
const sameSetUp = (a: ConversationTip, b: ConversationTip): boolean =>
  a.call.model === b.call.model && samePreamble(a, b);

/** The tip with the longest run of the same messages, or else the latest with the same model and preamble. */
function closestTip(tips: ConversationTip[], next: ConversationTip): ConversationTip | undefined {
  let best: ConversationTip | undefined;
  let bestScore = 1;
  for (const tip of tips) {
    const related = sameSetUp(tip, next) || tip.call.purpose === "compaction";
    const score = 2 * sharedMessages(tip, next) + Number(related);
    if (score >= bestScore) [best, bestScore] = [tip, score];
  }
  return best;
}

function findChange(old: ConversationTip, next: ConversationTip): PrefixChange {
  const same = countIdentical(old.sent, next.sent);
  if (samePreamble(old, next)) return countIdentical(old.asked, next.asked) > same ? "eviction" : "history_edited";
  const inTools = [old.sent[same], next.sent[same]].some((block) => block?.kind === "tool_schema");
  return inTools ? "tools_changed" : "system_prompt_changed";
}

function linkTo(old: ConversationTip, next: ConversationTip): LinkedCall {
  const shared = sharedMessages(old, next);
  const left = old.sent.slice(old.start + shared);
  const known = new Set(left);
  const rest = next.sent.slice(next.start + shared);
  const added = rest.filter((block) => !known.has(block));
  // With nothing kept after the point of difference, this is no edit but a fork, a rewind or a new conversation.
  const edited = added.length < rest.length;
  const restarted =
    inputTokens(next.call) < COMPACTED_BELOW * inputTokens(old.call) &&
    left.some(isFromModel) &&
    !old.sent.slice(0, old.start + shared).some(isFromModel);
  const isSameConversation = next.call.thread !== null || added.some(({ mentionsSummary }) => mentionsSummary);
  return {
    call: next.call,
    sent: next.sent,
    previous: old.call,
    continues: left.length === 0 && samePreamble(old, next),
    compacted: (old.call.purpose === "compaction" && left.length > 0) || (restarted && isSameConversation),
    change: edited || !samePreamble(old, next) ? findChange(old, next) : undefined,
    added,
    newTurn: added.some(({ kind }) => kind === "user") && old.sent.some(({ kind }) => kind === "reasoning"),
  };
}

/** Leaves out rejected calls. */
export function* linkCalls(record: SessionRecord, classify: BlockClassifier): Generator<LinkedCall> {
  const tipsByThread = new Map<string, ConversationTip[]>();
  const inUse = (): SizedBlock[] => [...tipsByThread.values()].flat().flatMap(({ sent, asked }) => sent.concat(asked));
  const read = sizedReader(record, classify, inUse);
  for (const call of record.calls) {
    if (call.outcome === "rejected") continue;
    const next = read(call);
    const thread = `${call.thread} ${call.subagent}`;
    const tips = tipsByThread.get(thread) ?? [];
    if (call.purpose === "keepalive" && call.usage?.cacheRead) {
      const kept = tips.findLast((tip) => inputTokens(tip.call) === inputTokens(call));
      if (kept) kept.call.keptWarmAt = call.at;
    }
    const old = next && call.usage ? closestTip(tips, next) : undefined;
    const link: LinkedCall =
      old && next ? linkTo(old, next) : { call: next?.call ?? call, sent: next?.sent ?? [], added: [] };
    yield link;
    if (!next || !call.usage) continue;
    if (old && (link.compacted || (link.continues && sameSetUp(old, next)))) tips.splice(tips.indexOf(old), 1);
    // Set again, so that the first in the map is the one that has been quiet for longest.
    tipsByThread.delete(thread);
    tipsByThread.set(thread, [...tips, next].slice(-MAX_TIPS_PER_THREAD));
    if (tipsByThread.size > MAX_THREADS) tipsByThread.delete(tipsByThread.keys().next().value as string);
  }
}

/** No tokenizer in use strays further from the estimate. Erring high is safe, as the provider's count caps the parts. */
export const TOKEN_SCALE = { min: 0.7, max: 1.8, unmeasured: 1.4 };
const MIN_SAMPLE_TOKENS = 500;

/**
 * The provider's tokens for each estimated one: a median, weighted by size, over the calls that only appended.
 * Growth is compared rather than whole requests, because a log may lack the prefix.
 */
export function measureTokenScale(links: LinkedCall[]): number | undefined {
  const samples = links.flatMap(({ call, previous, continues, added }) => {
    const weight = sum(added, ({ tokens }) => tokens);
    if (!previous || !continues || weight === 0) return [];
    const reasoning = added.some(({ opaqueTokens }) => opaqueTokens > 0) ? (previous.usage?.reasoning ?? 0) : 0;
    return { weight, scale: (inputTokens(call) - inputTokens(previous) - reasoning) / weight };
  });
  return medianScale(samples);
}

/** Nothing where the samples are too small to tell. */
export function medianScale(samples: { weight: number; scale: number }[]): number | undefined {
  let half = sum(samples, ({ weight }) => weight) / 2;
  if (half < MIN_SAMPLE_TOKENS / 2) return undefined;
  for (const { weight, scale } of samples.sort((a, b) => a.scale - b.scale)) {
    half -= weight;
    if (half <= 0) return Math.min(TOKEN_SCALE.max, Math.max(TOKEN_SCALE.min, scale));
  }
}
