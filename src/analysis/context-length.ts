// Every call pays again for all that came before it, so a long conversation is a cost of its own.
import type { CallRecord } from "../core/call.ts";
import { counted, formatCount } from "../core/numbers.ts";
import type { Sink } from "./attribution/sinks.ts";
import { type CallPrice, inputTokens } from "./call-price.ts";

export const CONTEXT_LENGTH = "context_length";

/** Room for the prefix and a good stretch of work. */
const LONG_CONTEXT = 100_000;

/** Of the calls with a long context: `tokens` and `usd` are for what they carried beyond that length. */
export type LongContexts = { calls: number; tokens: number; usd: number; longest: number };

/** Only cache reads count, as a token has to be written once however short the context is. */
export function addLongContext(total: LongContexts, call: CallRecord, { rates }: CallPrice): void {
  const tokens = (call.usage?.cacheRead ?? 0) - LONG_CONTEXT;
  if (tokens > 0)
    addLongContexts(total, { calls: 1, tokens, usd: tokens * rates.cacheRead, longest: inputTokens(call) });
}

export function addLongContexts(total: LongContexts, more: LongContexts): void {
  for (const field of ["calls", "tokens", "usd"] as const) total[field] += more[field];
  total.longest = Math.max(total.longest, more.longest);
}

export function contextSinks({ calls, tokens, usd, longest }: LongContexts): Sink[] {
  if (calls === 0) return [];
  const sink: Sink = {
    id: CONTEXT_LENGTH,
    title: `Context length past ${formatCount(LONG_CONTEXT)} tokens`,
    usd,
    tokens,
    avoidable: "some",
    evidence: `${counted(calls, "call")} read a longer conversation again, by ${formatCount(tokens / calls)} tokens on average. The longest was ${formatCount(longest)}.`,
    fix: "Start a new session when the task changes.",
  };
  return [sink];
}
