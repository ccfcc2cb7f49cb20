// What a recorded session would have cost under some of Caveman's levers. Its requests go through the optimizer and
// the cache planner that live traffic does, at their real times. The provider's own counts give each call's size and
// its hits and misses, and the replay supplies only what would have differed.
import { NO_TOKENS, type OptimizationSummary } from "../../core/call.ts";
import { sum } from "../../core/numbers.ts";
import { applyEdits, type Block, isFromModel, type Prompt, sameBlock } from "../../core/prompt.ts";
import type { Settings } from "../../core/settings.ts";
import type { PauseHistory } from "../../optimizer/cache/pauses.ts";
import { type CachePlan, createCachePlanner, sharedLength } from "../../optimizer/cache/planner.ts";
import { SUMMARY_TOKENS } from "../../optimizer/cache/threshold.ts";
import { optimize } from "../../optimizer/index.ts";
import { decisionsInMemory } from "../../optimizer/replay.ts";
import { createRetrievalEstimator, RETRIEVE_OUTPUT_TOKENS } from "../../optimizer/retrievals.ts";
import type { TextPool } from "../../optimizer/text.ts";
import { cacheRules, lookbackStart, preambleLength } from "../../pricing/cache-model.ts";
import type { Catalog } from "../../pricing/catalog.ts";
import { collectAfter, REPLAY_EFFORT } from "../memory.ts";
import { type BilledTurn, isHit, lifetimeMs, priceShape, readAfter } from "./turns.ts";
import { isNear, type Thresholds } from "./undo.ts";

/** A turn as it was with no optimizer. Sizes are in the provider's tokens. */
export type PlainTurn = {
  turn: BilledTurn;
  prompt: Prompt;
  tokens: number;
  preambleTokens: number;
  /** The provider's tokens for each estimated one. */
  scale: number;
  /** Its request is the one before it with more at its end. */
  continues: boolean;
  /** A coding agent's own conversation, which stays open between turns. */
  heldOpen: boolean;
  mayKeepWarm: boolean;
};

export type Recording = {
  catalog: Catalog;
  turns: PlainTurn[];
  /** Shared by the replays of one session, so that each text is analysed once. */
  intern: TextPool;
  reasoningTokens: Map<Block, number>;
  /** The user's pauses before this session. */
  pauses: PauseHistory;
  /** When the client exited. */
  closedAt: number;
  /** It ran one task and exited, as `claude -p` does. */
  unattended: boolean;
};

/** `thresholds.inUse` is where the client would compact. Without `editsResults`, the optimizer is left out. */
export type Scenario = { settings: Settings["optimizer"]; editsResults: boolean; thresholds?: Thresholds | undefined };

export type ReplayOutcome = Pick<
  OptimizationSummary,
  "compressed" | "pointed" | "evicted" | "retrievals" | "leftAlone"
> & {
  /** The whole bill, and its input tokens. */
  usd: number;
  tokens: number;
  /** Requests that changed what had already been sent. */
  rewrites: number;
  keepAlives: number;
  keepAliveUsd: number;
  avoidedMisses: number;
  compactions: number;
};

/** A request that the replay has sent. Its end stays in the cache until `expires`. */
type SentRequest = { length: number; tokens: number; expires: number };

type Conversation = {
  /** After a compaction that was added or skipped, these stand for the recorded messages up to `anchor`. */
  cut?: { head: Block[]; from: number; anchor: Block | undefined; forgotten: Block[] } | undefined;
  /** What such compactions have added to the recorded size. */
  offset: number;
  /** The recorded compaction that has just been skipped. */
  skipped?: { plain: PlainTurn; messages: Block[]; tokens: number } | undefined;
  last?: { plain: PlainTurn; sent: Block[]; output: number; pause: ReturnType<CachePlan["end"]>; at: number };
  ends: SentRequest[];
  /** What its compactions have summarised. */
  earlier: Block[];
};

type Request = {
  plain: PlainTurn;
  blocks: Block[];
  at: number;
  tokens: number;
  output: number;
  kind: "turn" | "retrieval" | "compaction";
};

/** The last reply without its reasoning, and what follows it. A client keeps these through a compaction. */
function latestExchange(messages: Block[]): Block[] {
  const replyEnd = messages.findLastIndex(isFromModel);
  const start = 1 + messages.findLastIndex((block, index) => index < replyEnd && !isFromModel(block));
  return messages.slice(start).filter(({ kind }) => kind !== "reasoning");
}

export function replayScenario(recording: Recording, { settings, editsResults, thresholds }: Scenario): ReplayOutcome {
  const { catalog, intern, unattended } = recording;
  const deps = { decisions: decisionsInMemory(), catalog, settings, intern };
  const pauses = structuredClone(recording.pauses);
  const lookUp = createCachePlanner({ catalog, settings, history: () => pauses });
  const retrievals = createRetrievalEstimator(intern);
  const conversations = new Map<BilledTurn, Conversation>();
  // biome-ignore format: counters
  const total: ReplayOutcome = {
    usd: 0, tokens: 0, compressed: 0, pointed: 0, evicted: 0, retrievals: 0, leftAlone: [],
    rewrites: 0, keepAlives: 0, keepAliveUsd: 0, avoidedMisses: 0, compactions: 0,
  };

  /** Bills the keep-alives that a pause gets until this time. */
  function keepWarm({ last, ends }: Conversation, until: number): void {
    const end = ends.at(-1);
    // A side call may have taken the conversation's place in the planner.
    if (!last?.pause?.count || !end || last.pause.conversation.request.at !== last.at) return;
    const { count, intervalMs, conversation } = last.pause;
    const sent = Math.max(0, Math.min(count, Math.floor((until - last.at) / intervalMs)));
    const usd = sent * priceShape(last.plain.turn, { tokens: end.tokens, read: end.tokens, output: 0 });
    conversation.usedAt = Math.max(conversation.usedAt, last.at + sent * intervalMs);
    end.expires += sent * intervalMs;
    total.keepAlives += sent;
    total.keepAliveUsd += usd;
    total.usd += usd;
    last.pause = undefined;
  }

  function findRead(
    { last, ends, skipped }: Conversation,
    { plain, at, kind }: Request,
    sent: Block[],
    plan: CachePlan,
  ): number {
    // The turn after a skipped compaction takes its place, and finds the cache as that did.
    const { turn, continues } = skipped?.plain ?? plain;
    const end = ends.at(-1);
    if (!last || !end) return turn.read;
    const isOwnCall = kind === "retrieval" || last.plain === plain;
    const unchanged = sharedLength(last.sent, sent);
    const isAlive = at <= end.expires;
    if (unchanged < last.sent.length && (continues || isOwnCall || turn.previous?.call.purpose === "compaction")) {
      // The replay's own edit. The provider serves what an earlier request left before it, if a breakpoint finds that.
      const lookback = turn.model?.cacheLookback;
      const intact = ends.findLast(({ length }) => length <= unchanged);
      const isFound =
        intact &&
        (!lookback ||
          (intact.expires >= at && (plan.breakpoint !== undefined || intact.length > lookbackStart(sent, lookback))));
      return Math.min(isAlive ? end.tokens : turn.read, isFound ? intact.tokens : plain.preambleTokens);
    }
    if (isOwnCall) return end.tokens;
    const hadExpired = turn.previous && turn.call.at - turn.previous.call.at > lifetimeMs(turn, turn.previous.ttl);
    const isRescued = !isHit(turn) && continues && isAlive && (hadExpired || plan.breakpoint !== undefined);
    if (isRescued) total.avoidedMisses++;
    return isRescued ? end.tokens : readAfter(turn, end.tokens);
  }

  function count(summary: OptimizationSummary, kind: Request["kind"]): void {
    for (const field of ["compressed", "pointed", "evicted"] as const) total[field] += summary[field];
    if (summary.evicted > 0) total.rewrites++;
    if (kind === "turn") total.leftAlone.push(...summary.leftAlone);
  }

  function send(conversation: Conversation, request: Request): void {
    const { plain, blocks, at, output, kind } = request;
    const { turn, scale, heldOpen, mayKeepWarm } = plain;
    const { thread, subagent, calledTool } = turn.call;
    const purpose = kind === "compaction" ? kind : turn.call.purpose;
    const { earlier } = conversation;
    const prompt = { ...plain.prompt, blocks, readFrom: earlier.length > 0 ? 0 : undefined };
    keepWarm(conversation, at);
    const controls = {
      marks: [blocks.length - 1],
      canMark: () => mayKeepWarm || prompt.provider === "anthropic",
      canExtend: mayKeepWarm,
      canKeepAlive: mayKeepWarm,
    };
    const { cache, plan: planCache } = lookUp({
      prompt,
      at,
      thread,
      subagent,
      purpose,
      heldOpen,
      unattended,
      controls,
    });
    const cachedUntil = cache && cache.usedAt + cacheRules(turn.model, { cache: cache.ttl }).longestLifetimeMs;
    const inForce = cache?.ttl === "long" ? { ...prompt, cache: cache.ttl } : prompt;
    const edited = editsResults
      ? optimize({ prompt: inForce, at, purpose, rejections: 0, cachedUntil, readEarlier: () => earlier }, deps)
      : undefined;
    let tokens =
      request.tokens + scale * sum(blocks, (block) => (retrievals.isAdded(block) ? intern(block.text).tokens : 0));
    if (edited) {
      retrievals.see(blocks, edited.edits);
      count(edited.summary, kind);
      const omitted = edited.summary.omittedReasoningTokens ? edited.edits.keys() : [];
      tokens -=
        scale * edited.summary.removedTokens +
        sum(omitted, (index) => recording.reasoningTokens.get(blocks[index] as Block) ?? 0);
    }
    tokens = Math.max(0, tokens);
    const sent = edited?.edits.size ? applyEdits(blocks, edited.edits) : blocks;
    const plan = planCache(sent);
    const read = Math.min(tokens, findRead(conversation, request, sent, plan));
    total.usd += priceShape(turn, { tokens, read, output, ttl: plan.ttl === prompt.cache ? undefined : plan.ttl });
    total.tokens += tokens;

    const isCached = turn.usage.cacheRead !== null || turn.usage.cacheWrite !== null;
    const usage = isCached ? { ...NO_TOKENS, cacheRead: read, cacheWrite: tokens - read } : turn.usage;
    const pause = plan.end({ usage, calledTool });
    const shared = conversation.last ? sharedLength(conversation.last.sent, sent) : 0;
    while ((conversation.ends.at(-1)?.length ?? 0) > shared) conversation.ends.pop();
    conversation.ends.push({ length: sent.length, tokens, expires: at + lifetimeMs(turn, plan.ttl) });
    if (purpose === "compaction") conversation.earlier = earlier.concat(blocks);
    if (kind !== "retrieval") conversation.skipped = undefined;
    conversation.last = { plain, sent, output, pause, at };
  }

  /** Sends a request, after any extra call in which the model would have retrieved what its last reply needed. */
  function sendWithRetrievals(conversation: Conversation, request: Request): void {
    const { last, cut } = conversation;
    function retrieve(blocks: Block[], results: number): void {
      total.retrievals += results;
      const earlier = last ? { at: last.at, tokens: last.plain.tokens + conversation.offset } : {};
      send(conversation, { ...request, ...earlier, blocks, output: RETRIEVE_OUTPUT_TOKENS, kind: "retrieval" });
    }
    const blocks = editsResults || cut ? retrievals.addTo(request.blocks, retrieve, cut?.forgotten) : request.blocks;
    send(conversation, { ...request, blocks });
  }

  /** The client compacts by the size of what the provider gets, so the replay's compactions fall at other moments. */
  function play(conversation: Conversation, plain: PlainTurn): void {
    const { turn, prompt } = plain;
    const preamble = prompt.blocks.slice(0, preambleLength(prompt.blocks));
    const recorded = prompt.blocks.slice(preamble.length);
    const cutHere = (head: Block[], forgotten = conversation.cut?.forgotten ?? []): void => {
      conversation.cut = { head, from: recorded.length, anchor: recorded.at(-1), forgotten };
    };
    if (conversation.skipped) {
      cutHere(conversation.skipped.messages);
      conversation.offset = conversation.skipped.tokens - plain.tokens;
    }
    const { cut, last, ends } = conversation;
    const holds = cut?.anchor !== undefined && sameBlock(cut.anchor, recorded[cut.from - 1]);
    if (!holds) Object.assign(conversation, { cut: undefined, offset: 0 });
    const messages = holds ? [...cut.head, ...recorded.slice(cut.from)] : recorded;
    const request = (blocks: Block[], kind: Request["kind"], output: number): Request => {
      const tokens = plain.tokens + conversation.offset;
      return { plain, blocks: [...preamble, ...blocks], at: turn.call.at, tokens, output, kind };
    };
    const size = (ends.at(-1)?.tokens ?? 0) + (last?.output ?? 0);
    const realSize = (turn.previous?.tokens ?? 0) + (turn.previous?.usage.output ?? 0);
    if (thresholds && turn.call.purpose === "compaction") {
      if (
        isNear(turn.tokens, thresholds.clientDefault) &&
        size < Math.min(realSize, thresholds.inUse) &&
        plain.continues
      ) {
        conversation.skipped = { plain, messages: messages.slice(0, -1), tokens: plain.tokens + conversation.offset };
        total.compactions--;
        return;
      }
    } else if (
      thresholds &&
      last &&
      size > thresholds.inUse &&
      (plain.continues || holds) &&
      (holds || thresholds.inUse < thresholds.clientDefault)
    ) {
      sendWithRetrievals(conversation, request(messages, "compaction", SUMMARY_TOKENS));
      const summary: Block = {
        kind: "user",
        text: `Summary ${turn.call.at}${" a".repeat(thresholds.keptTokens / plain.scale)}`,
      };
      const head = [summary, ...latestExchange(messages)];
      cutHere(head, [...(conversation.cut?.forgotten ?? []), ...messages]);
      const growth = Math.max(0, plain.tokens - last.plain.tokens);
      conversation.offset = plain.preambleTokens + thresholds.keptTokens + growth - plain.tokens;
      total.compactions++;
      sendWithRetrievals(conversation, request(head, "turn", turn.usage.output));
      return;
    }
    sendWithRetrievals(conversation, request(messages, "turn", turn.usage.output));
  }

  for (const plain of recording.turns) {
    play(conversations.getOrInsert(plain.turn.first ?? plain.turn, { offset: 0, ends: [], earlier: [] }), plain);
    collectAfter(editsResults ? REPLAY_EFFORT / 2 : 1);
  }
  for (const conversation of conversations.values()) keepWarm(conversation, recording.closedAt);
  return total;
}
