// Follows conversations from request to request, and makes the choices of choices.ts for each. It has no timer
// and no store, so a replay runs it just as live traffic does.
import { type CacheChanges, type CallRecord, totalInput } from "../../core/call.ts";
import { sum } from "../../core/numbers.ts";
import {
  asksToCompact,
  type Block,
  type CacheControls,
  type CacheTtl,
  isFromModel,
  isSideQuestion,
  type Prompt,
  sameBlock,
} from "../../core/prompt.ts";
import type { Settings } from "../../core/settings.ts";
import { estimateTokens } from "../../core/tokens.ts";
import { cacheRules, preambleLength } from "../../pricing/cache-model.ts";
import type { Catalog } from "../../pricing/catalog.ts";
import { cacheOffer, chooseTtl, type KeepAlives, placeBreakpoint, planKeepAlives } from "./choices.ts";
import { addPause, emptyPauseHistory, likelyPauses, type PauseHistory, runningTool } from "./pauses.ts";

/** A request as its author made it. */
export type CacheRequest = Pick<CallRecord, "at" | "thread" | "subagent" | "purpose"> & {
  prompt: Prompt;
  controls: CacheControls;
  /** Its client holds a conversation open, as a coding agent does. Any other must first be seen to come back. */
  heldOpen: boolean;
  /** It runs a task to its end, as `claude -p` does, so no person's pauses are expected. */
  unattended?: boolean | undefined;
};

/** What is known of a conversation's cache. */
export type CacheState = {
  ttl: CacheTtl;
  /** When a request last wrote or read it. */
  usedAt: number;
};

/** One conversation, as of its latest turn. The same object stands for it for as long as it is followed. */
export type CachedConversation = CacheState & {
  request: CacheRequest;
  sent: Block[];
  history: PauseHistory;
  /** The tool that it is waiting for. */
  tool: string | undefined;
  /** It has gone on after an answer that called no tool. */
  hasReturned: boolean;
};

export type CachePlan = {
  /** The TTL to send. */
  ttl: Prompt["cache"];
  /** The block to add a breakpoint to. */
  breakpoint: number | undefined;
  /** For the call's record. Nothing when the request's cache marks go as they came. */
  changes: CacheChanges | undefined;
  /** Takes the provider's answer, and says how to keep the conversation warm. Nothing for a side call. */
  end(
    answer: Pick<CallRecord, "usage" | "calledTool">,
  ): (KeepAlives & { conversation: CachedConversation }) | undefined;
};

export type CacheLookup = {
  /** The conversation that this request belongs to. Its pause is over, or it is about to be replaced by a summary. */
  conversation: CachedConversation | undefined;
  /** The cache that the request can read from, if that is known. */
  cache: CacheState | undefined;
  /** Takes the blocks as they will be sent. It may be asked again for another form of the request. */
  plan(sent: Block[]): CachePlan;
};

type PlannerOptions = {
  catalog: Catalog;
  settings: Pick<Settings["optimizer"], "keep_warm">;
  /** The user's pauses. The planner adds those that it sees. */
  history(): PauseHistory;
  /** The cache of a conversation that an earlier process served. */
  recall?(thread: string): CacheState | undefined;
  /** What earlier calls show of the prompt's server. These read the store, so they are asked last. */
  isSubscription?(prompt: Prompt): boolean;
  wastesKeepAlives?(prompt: Prompt): boolean;
  /** Told of a conversation that is no longer followed. */
  onForget?(conversation: CachedConversation): void;
};

const MAX_CONVERSATIONS = 64;
/** A smaller cache is not worth a request or a dearer write. */
const LEAST_TOKENS = 4000;

const countTools = ({ prompt }: CacheRequest): number => sum(prompt.blocks, ({ kind }) => +(kind === "tool_schema"));
const countTokens = (blocks: Block[]): number =>
  sum(blocks, ({ text, opaqueTokens = 0 }) => estimateTokens(text) + opaqueTokens);

/** How many leading blocks two requests have in common. */
export function sharedLength(earlier: Block[], later: Block[]): number {
  const length = earlier.findIndex((block, index) => block !== later[index] && !sameBlock(block, later[index]));
  return length < 0 ? earlier.length : length;
}

function extendsPrompt({ model, blocks }: Prompt, earlier: Prompt): boolean {
  const last = earlier.blocks.length - 1;
  // The last blocks tell most conversations apart, so they are compared first.
  const endsAlike = last >= 0 && sameBlock(earlier.blocks[last] as Block, blocks[last]);
  return model === earlier.model && endsAlike && sharedLength(earlier.blocks, blocks) > last;
}

function endsWith({ blocks }: Prompt, matches: (block: Block) => boolean): boolean {
  const last = blocks.findLast(({ kind }) => kind !== "system");
  return last !== undefined && matches(last);
}

/** A request that leaves its newest message out of the cache expects no next turn. Agents ask side questions so. */
function cachesNewestMessage({ prompt: { blocks }, controls }: CacheRequest): boolean {
  return (controls.marks.at(-1) ?? -1) >= Math.max(blocks.findLastIndex(isFromModel) + 1, preambleLength(blocks));
}

export function createCachePlanner(options: PlannerOptions): (request: CacheRequest) => CacheLookup {
  const { catalog, settings, history, recall, isSubscription, wastesKeepAlives, onForget } = options;
  /** Least recently used first. */
  const conversations = new Set<CachedConversation>();

  /** A thread that is held open has one conversation, which a compaction or an edit may rewrite. */
  function findConversation(request: CacheRequest): { known?: CachedConversation; isSideCall: boolean } {
    const { thread, subagent, heldOpen, prompt } = request;
    const candidates = [...conversations].filter((each) => each.request.subagent === subagent).reverse();
    const main = candidates.find((each) => each.request.heldOpen && thread !== null && each.request.thread === thread);
    // Titles, summaries and searches share their thread's id, but not its tools.
    if (main && (!heldOpen || 2 * countTools(request) < countTools(main.request))) return { isSideCall: true };
    const known = heldOpen && thread ? main : candidates.find((each) => extendsPrompt(prompt, each.request.prompt));
    if (request.purpose !== "turn") return { known, isSideCall: false };
    return { known, isSideCall: !cachesNewestMessage(request) || endsWith(prompt, isSideQuestion) };
  }

  function follow(conversation: CachedConversation): void {
    conversations.delete(conversation);
    conversations.add(conversation);
    const [oldest] = conversations;
    if (!oldest || conversations.size <= MAX_CONVERSATIONS) return;
    conversations.delete(oldest);
    onForget?.(oldest);
  }

  return (request) => {
    const { prompt, at, thread, subagent, purpose, controls, heldOpen } = request;
    const model = catalog.find(prompt.provider, prompt.model);
    const { known, isSideCall } = findConversation(request);
    const isTurn = !isSideCall && purpose === "turn" && prompt.cache !== "none";
    const cache = known ?? (isTurn && heldOpen && thread && !subagent ? recall?.(thread) : undefined);
    const pause = known && { ms: at - known.request.at, returned: true, tool: known.tool };
    const own = known?.history ?? emptyPauseHistory();
    const offer = (ttl: CacheTtl, tokens: number) => cacheOffer(model, ttl, { service: prompt.service, at, tokens });
    const keepsAlive = (): boolean => controls.canKeepAlive && !wastesKeepAlives?.(prompt);

    /** Whether the conversation must be written whole anyway, so that another TTL throws nothing away. */
    function isCold(sent: Block[], unchanged: number): boolean {
      if (!cache) return !sent.some(isFromModel);
      if (at > cache.usedAt + cacheRules(model, { cache: cache.ttl }).lifetimeMs) return true;
      if (!known || known.request.prompt.model !== prompt.model) return known !== undefined;
      // A compaction may leave the client's opening notes as they were.
      return unchanged < known.sent.length && countTokens(sent.slice(preambleLength(sent), unchanged)) < LEAST_TOKENS;
    }

    function pickTtl(sent: Block[], unchanged: number): Prompt["cache"] {
      const isFree = settings.keep_warm && controls.canExtend && prompt.cache === "short" && subagent === null;
      if (!isFree || !isTurn) return prompt.cache;
      if (!isCold(sent, unchanged)) return cache?.ttl ?? "short";
      const tokens = countTokens(sent);
      const [short, long] = [offer("short", tokens), offer("long", tokens)];
      const isAttended = known?.hasReturned || (heldOpen && !request.unattended);
      if (!short || !long || tokens < LEAST_TOKENS || !isAttended) return "short";
      // The pause that has just ended counts too, though it is stored only once this request is answered.
      const evidence = { user: history(), own: { ...own, pauses: [...own.pauses] } };
      if (pause) addPause(evidence.own, pause);
      return chooseTtl({ short, long }, evidence, { tokens, keepsAlive: keepsAlive() });
    }

    /** Ends the conversation's pause, and starts the next one. */
    function advance(sent: Block[], ttl: CacheTtl, tool: string | undefined): CachedConversation {
      if (pause) for (const each of subagent ? [own] : [own, history()]) addPause(each, pause);
      const hasReturned = known !== undefined && (known.hasReturned || !known.tool);
      const conversation = Object.assign(known ?? {}, {
        request,
        sent,
        ttl,
        usedAt: at,
        history: own,
        tool,
        hasReturned,
      });
      follow(conversation);
      return conversation;
    }

    function plan(sent: Block[]): CachePlan {
      const unchanged = known ? sharedLength(known.sent, sent) : sent.length;
      const picked = pickTtl(sent, unchanged);
      const ttl = picked !== prompt.cache && isSubscription?.(prompt) ? prompt.cache : picked;
      const lookback = settings.keep_warm ? model?.cacheLookback : undefined;
      const breakpoint = lookback && placeBreakpoint(sent, unchanged, controls, lookback);
      const added = breakpoint && { breakpoint: breakpoint.isNeeded ? ("needed" as const) : ("spare" as const) };
      return {
        ttl,
        breakpoint: breakpoint?.index,
        changes: added || ttl !== prompt.cache ? { askedTtl: prompt.cache, sentTtl: ttl, ...added } : undefined,
        end({ usage, calledTool }) {
          if (!isTurn || ttl === "none") {
            if (known && unchanged === known.sent.length) known.usedAt = Math.max(known.usedAt, at);
            return undefined;
          }
          const conversation = advance(sent, ttl, runningTool({ calledTool }));
          const { tool, hasReturned } = conversation;
          // A subagent that has answered is finished, and so is a program's single question.
          const isExpected = calledTool ? heldOpen || known : subagent === null && (heldOpen || hasReturned);
          const cached = (usage?.cacheRead ?? 0) + (usage?.cacheWrite ?? 0);
          const terms = usage && cached >= LEAST_TOKENS ? offer(ttl, totalInput(usage)) : undefined;
          if (!settings.keep_warm || !isExpected || !terms || !usage || !keepsAlive())
            return { conversation, count: 0, intervalMs: 0 };
          // Each keep-alive pays in full for whatever follows the last breakpoint.
          const uncached = (usage.input * terms.write) / cached;
          const priced = { ...terms, read: terms.read + uncached };
          return { conversation, ...planKeepAlives(priced, likelyPauses({ user: history(), own }, tool)) };
        },
      };
    }

    return { conversation: isSideCall && !endsWith(prompt, asksToCompact) ? undefined : known, cache, plan };
  };
}
