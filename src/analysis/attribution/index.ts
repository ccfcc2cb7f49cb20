import { totalInput } from "../../core/call.ts";
import { itemKey } from "../../core/prefix.ts";
import { countIdentical } from "../../optimizer/text.ts";
import type { Session } from "../../store/sessions.ts";
import { type CallPrice, inputTokens } from "../call-price.ts";
import type { CachedCall, LinkedCall, SizedBlock } from "../lineage.ts";
import type { CostSource } from "./sources.ts";

/** What one source of tokens has cost so far. */
export type Account = {
  source: CostSource;
  name: string;
  /** Reads of a file, calls of a tool, or distinct tool schemas. */
  count: number;
  /** The model calls that were billed for it. */
  calls: number;
  /** Its size, with each block counted once. */
  tokens: number;
  /** Its tokens summed over every call that carried them. */
  billedTokens: number;
  usd: number;
  /** The part of `usd` paid after the call that first sent it. */
  carriedUsd: number;
  /** For an MCP server: whether it was called, or may have been. */
  called?: boolean;
  schemas?: Set<string>;
  /** It is one item of a prefix, whose cost is in another account too. */
  isItem?: boolean;
};

/** `accounts` add up to the whole cost. `itemAccounts` are by agent and `itemKey`. */
export type Ledgers = Record<"accounts" | "itemAccounts", Map<string, Account>>;

const emptyAccount = (source: CostSource, name: string): Account => ({
  source,
  name,
  count: 0,
  calls: 0,
  tokens: 0,
  billedTokens: 0,
  usd: 0,
  carriedUsd: 0,
});

export type TokensBySource = Partial<Record<CostSource, number>>;

/** The names of input that the provider counted and we cannot see: in an agent's log, and in a recorded request. */
const NOT_LOGGED = "Not in the logs";
export const NOT_VISIBLE = "Not visible";

/** In a recorded request, a gap this small between the provider's count and ours is only the estimate's error. */
const ESTIMATE_ERROR = 0.12;

export function isUnusedServer({ source, called, billedTokens }: Account): boolean {
  return source === "mcp_server" && !called && billedTokens > 0;
}

export function sumAccounts(accounts: Account[]): Account {
  const total = { ...(accounts[0] as Account), called: !accounts.every(isUnusedServer) };
  for (const account of accounts.slice(1)) {
    for (const field of ["count", "tokens", "billedTokens", "usd", "carriedUsd"] as const)
      total[field] += account[field];
    // Each subagent makes calls of its own. Any other accounts travel in the same calls.
    total.calls = total.source === "subagent" ? total.count : Math.max(total.calls, account.calls);
  }
  return total;
}

/** Adds a later session's accounts, which it takes over. */
export function addLedgers(totals: Ledgers, more: Ledgers): void {
  for (const ledger of ["accounts", "itemAccounts"] as const) {
    for (const [key, account] of more[ledger]) {
      const total = totals[ledger].getOrInsert(key, account);
      if (total === account) continue;
      for (const field of ["count", "calls", "tokens", "billedTokens", "usd", "carriedUsd"] as const)
        total[field] += account[field];
      if (account.source === "subagent") total.name = account.name;
      for (const tool of account.schemas ?? []) total.schemas?.add(tool);
      total.count = total.schemas?.size ?? total.count;
    }
  }
}

type Size = Pick<SizedBlock, "tokens" | "opaqueTokens">;

function grow(size: Size, { tokens, opaqueTokens }: Size, fraction = 1): void {
  size.tokens += tokens * fraction;
  size.opaqueTokens += opaqueTokens * fraction;
}

/** The first `length` of a request's blocks, summed in all and for each account. */
type CachedPrefix = Size & { blocks: SizedBlock[]; length: number; shares: Map<Account, Size> };

const emptyPrefix = (): CachedPrefix => ({ blocks: [], length: 0, tokens: 0, opaqueTokens: 0, shares: new Map() });

/**
 * Shares out each call's whole cost among `accounts`. Calls must come in order, from one session.
 *
 * The blocks' estimated sizes are stretched to the provider's count. Each block then pays the price of its position:
 * cache reads come first, then writes, then plain input. What is read from the cache all has one price, so that prefix
 * is kept summed by account, and a call takes time only for its new blocks.
 */
export function createAttributor(
  { accounts, itemAccounts }: Ledgers,
  { agent, kind }: Session,
): (link: LinkedCall, price: CallPrice, scale: number) => TokensBySource {
  const isLog = kind === "history";
  const splits = new WeakMap<SizedBlock, { account: Account; fraction: number }[]>();
  const hiddenPrefixes = new WeakMap<CachedCall, number>();
  let cached = emptyPrefix();

  function findAccount(source: CostSource, name: string): Account {
    return accounts.getOrInsert(`${source} ${name}`, emptyAccount(source, name));
  }

  function charge(source: CostSource, name: string, tokens: number, usd: number): void {
    if (tokens < 0.5 && usd < 1e-9) return;
    const account = findAccount(source, name);
    account.count++;
    account.calls++;
    account.billedTokens += tokens;
    account.usd += usd;
  }

  /** Counts a block that is sent for the first time, and returns the accounts that share its cost. */
  function register(block: SizedBlock): { account: Account; fraction: number }[] {
    return block.origins.flatMap(({ source, name, fraction, sameUse, tool, item }) => {
      const account = findAccount(source, name);
      if (source === "mcp_server" || source === "tool_schemas") account.schemas ??= new Set();
      if (tool) account.schemas?.add(tool);
      account.count = account.schemas?.size ?? account.count + (sameUse ? 0 : 1);
      if (!item) return { account, fraction };
      const own = itemAccounts.getOrInsert(`${agent} ${itemKey(item)}`, {
        ...emptyAccount(source, name),
        isItem: true,
      });
      return [account, own].map((each) => ({ account: each, fraction }));
    });
  }

  /** The provider's count, as multiples of our estimates for text and for unreadable blocks, and the remainder. */
  function fit(
    { call, previous }: LinkedCall,
    size: Size,
    scale: number,
  ): Record<"text" | "opaque" | "unseen", number> {
    const input = inputTokens(call);
    const { tokens: estimate, opaqueTokens: opaqueLimit } = size;
    const gap = Math.max(0, input - estimate * scale);
    const prefix = (previous && hiddenPrefixes.get(previous)) ?? Math.max(0, gap - opaqueLimit);
    hiddenPrefixes.set(call, prefix);
    const opaque = Math.min(opaqueLimit, Math.max(0, gap - prefix));
    const unseen = !isLog && gap - opaque < ESTIMATE_ERROR * input ? 0 : gap - opaque;
    return { text: (input - opaque - unseen) / (estimate || 1), opaque: opaque / (opaqueLimit || 1), unseen };
  }

  function chargeInput(link: LinkedCall, price: CallPrice, scale: number): TokensBySource {
    const { call, sent } = link;
    const cacheRead = call.usage?.cacheRead ?? 0;
    if (countIdentical(cached.blocks, sent) < cached.length) cached = emptyPrefix();
    const size = { tokens: cached.tokens, opaqueTokens: cached.opaqueTokens };
    for (const block of sent.slice(cached.length)) grow(size, block);
    const { text, opaque, unseen } = fit(link, size, scale);
    const stretch = ({ tokens, opaqueTokens }: Size): number => tokens * text + opaqueTokens * opaque;
    // What a log leaves out is mostly the system prompt and the tool schemas, which come first.
    charge("unseen", isLog ? NOT_LOGGED : NOT_VISIBLE, unseen, price.upTo(unseen) + price.unsplitUsd);
    if (unseen + stretch(cached) > cacheRead) cached = emptyPrefix();
    cached.blocks = sent;

    const billed = new Set<Account>();
    const bySource: TokensBySource = unseen >= 0.5 ? { unseen } : {};
    function book(account: Account, tokens: number, usd: number, isCarried: boolean): void {
      account.usd += usd;
      account.billedTokens += tokens;
      if (isCarried) account.carriedUsd += usd;
      else account.tokens += tokens;
      if (tokens === 0 || account.isItem) return;
      billed.add(account);
      bySource[account.source] = (bySource[account.source] ?? 0) + tokens;
    }

    for (const [account, share] of cached.shares)
      book(account, stretch(share), stretch(share) * price.rates.cacheRead, true);
    let position = unseen + stretch(cached);
    for (const block of sent.slice(cached.length)) {
      const isCarried = splits.has(block);
      const split = splits.getOrInsertComputed(block, register);
      const tokens = stretch(block);
      const usd = price.upTo(position + tokens) - price.upTo(position);
      position += tokens;
      for (const { account, fraction } of split) book(account, tokens * fraction, usd * fraction, isCarried);
      if (position > cacheRead) continue;
      cached.length++;
      grow(cached, block);
      for (const { account, fraction } of split)
        grow(cached.shares.getOrInsert(account, { tokens: 0, opaqueTokens: 0 }), block, fraction);
    }
    for (const account of billed) account.calls++;
    return Object.fromEntries(Object.entries(bySource).map(([source, tokens]) => [source, Math.round(tokens)]));
  }

  return (link, price, scale) => {
    const { usage, cost, subagent, purpose } = link.call;
    if (!usage) return {};
    if (purpose === "keepalive") {
      charge("keepalive", "Keep-alives", totalInput(usage), cost.usd);
      return { keepalive: totalInput(usage) };
    }
    if (subagent !== null || purpose === "compaction") {
      // These calls are charged whole to one account.
      const source = subagent === null ? "compaction" : "subagent";
      charge(source, subagent ?? "Compaction calls", totalInput(usage) + usage.output, cost.usd);
      return { [source]: totalInput(usage) };
    }
    const bySource = chargeInput(link, price, scale);
    charge("output", "Model output", usage.output, price.outputUsd);
    charge("web_search", "Web searches", 0, price.searchUsd);
    return bySource;
  };
}
