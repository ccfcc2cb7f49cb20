// Turns the running totals into what a report says: parts, sinks, moves, learnings and caveats.
import { counted, formatCount, formatPercent, sum } from "../core/numbers.ts";
import { serverKey } from "../core/prefix.ts";
import { roundUsd, sumCalls } from "../core/totals.ts";
import { type Account, isUnusedServer, sumAccounts } from "./attribution/index.ts";
import { withoutKeys } from "./attribution/names.ts";
import { accountSinks } from "./attribution/sinks.ts";
import type { CostSource } from "./attribution/sources.ts";
import { missSink } from "./cache-misses/advice.ts";
import { contextSinks } from "./context-length.ts";
import { type Confidence, describeEffect, FEW_REQUESTS, type Move, rankMoves } from "./moves/index.ts";
import { addRemedy, type Finding, rankByAvoidable } from "./remedies.ts";
import type { KnownSetup } from "./setup.ts";
import { type Headline, listPrice, type ModelSpending, roundShare, sumByModel, sumHeadline } from "./summary.ts";
import type { AnalysisTotals } from "./timeline.ts";

/** One row of where the money went. The rows' `usd` add up to the total. */
export type CostPart = {
  source: CostSource;
  name: string;
  count: number;
  billed_tokens: number;
  usd: number;
  /** The part of `usd` paid for sending it again in later calls. */
  carried_usd: number;
  share: number;
  never_called?: boolean;
};

export type Learning = {
  text: string;
  source_kind: "attribution" | "cache_miss" | "replay";
  confidence: Confidence;
  /** Whether it is in the local memory store. */
  stored_in_cavemem: boolean;
};

/** What every report holds, whether of one session or of a history. */
export type Findings = {
  basis: "inferred";
  headline: Headline;
  /** What the `usd` fields are: charges, or API prices for calls that may not have been billed, or some of each. */
  usd_basis: "billed" | "api_equivalent" | "mixed";
  /** Shares are of tokens when nothing has a price. */
  share_of: "cost" | "tokens";
  origins: ModelSpending[];
  top_finding: Finding | null;
  /** Dearest first. Cache misses and context length overlap the other sinks. */
  sinks: Finding[];
  attribution: CostPart[];
  moves: Move[];
  learnings: Learning[];
  catalog_date: string;
  caveats: string[];
};

const MAX_PARTS_PER_SOURCE = 100;
const MAX_SINKS = 20;
const MAX_LEARNINGS = 3;
const NOTABLE_SHARE = 0.05;

function listParts(accounts: Account[], share: (usd: number, tokens: number) => number): CostPart[] {
  const rows = [...Map.groupBy(accounts, ({ source }) => source).values()].flatMap((group) => {
    const rest = group.splice(MAX_PARTS_PER_SOURCE);
    return rest.length > 0 ? [...group, { ...sumAccounts(rest), name: counted(rest.length, "other") }] : group;
  });
  const parts = rows.map((account) => ({
    source: account.source,
    name: account.name,
    count: account.count,
    billed_tokens: Math.round(account.billedTokens),
    usd: roundUsd(account.usd),
    carried_usd: roundUsd(account.carriedUsd),
    share: share(account.usd, account.billedTokens),
    ...(account.source === "mcp_server" && { never_called: isUnusedServer(account) }),
  }));
  return parts.sort((a, b) => b.usd - a.usd || b.billed_tokens - a.billed_tokens);
}

/** `findings` come with the most to gain first, and their shares are of `whole`. */
function listLearnings(findings: Finding[], moves: Move[], whole: string, requests: number): Learning[] {
  const notable = findings.filter(({ share }) => share >= NOTABLE_SHARE).slice(0, MAX_LEARNINGS);
  const learnings = notable.map(
    ({ id, title, share, fix, avoidable }): Learning => ({
      text: `${title} took ${formatPercent(share)} of ${whole}. ${fix}`,
      source_kind: id.startsWith("cache_miss") ? "cache_miss" : "attribution",
      confidence: requests < FEW_REQUESTS ? "low" : avoidable === "all" ? "high" : "medium",
      stored_in_cavemem: false,
    }),
  );
  const wrap = moves.find(({ optimizer_id }) => optimizer_id === "wrap");
  if (!wrap) return learnings;
  const verdict = wrap.status === "leave_off" ? " Leave it off for work like this." : "";
  const text = `In a replay, Caveman's optimizer ${describeEffect(wrap)}.${verdict}`;
  return [...learnings, { text, source_kind: "replay", confidence: wrap.confidence, stored_in_cavemem: false }];
}

function listCaveats(
  headline: Headline,
  moves: Move[],
  { forecasts, sample, replayable }: AnalysisTotals,
  catalogDate: string,
): string[] {
  const { unpriced_models: unpriced, requests_without_full_usage: partial } = headline;
  const { subscription_requests: covered, rejected_requests: rejected, unknown_payer_requests: unsaid } = headline;
  const replayed = sum(forecasts, (forecast) => (forecast.id === "lean" ? forecast.requests : 0));
  return [
    unpriced.length > 0 &&
      `The total may be too low: there is no price for ${unpriced.join(", ")}. Add one under "models" in config.json.`,
    partial > 0 &&
      `The total may be too low: ${counted(partial, "request")} ended without full usage from the provider.`,
    covered > 0 &&
      `A subscription covered ${counted(covered, "request")}, at no charge per call. Their dollar figures are API-equivalent prices, not a bill.`,
    unsaid > 0 &&
      `The logs do not say whether a key or a subscription paid for ${counted(unsaid, "request")}. Their dollar figures are API prices, which a subscription would not have charged.`,
    rejected > 0 && `${counted(rejected, "request")} failed at or before the provider: not billed, and not counted.`,
    `Dollars are provider-reported tokens at catalog prices of ${catalogDate}, not an invoice.`,
    "How a call's cost splits among its parts is inferred from local token estimates, scaled to the provider's count.",
    moves.length > 0 &&
      "Moves come from a replay without the model. They are forecasts, not dollars saved, and say nothing of how well the task would have gone.",
    replayed === 0 &&
      replayable > 0 &&
      "The optimizer was not replayed: the requests' text was never stored, has expired or was purged.",
    replayed > 0 &&
      replayed < replayable &&
      `The optimizer was replayed on ${formatCount(replayed)} of the ${counted(replayable, "request")}.`,
    sample !== undefined &&
      `The replayed moves are scaled up from a sample of ${formatCount(sample.sessions)} of ${counted(sample.of, "session")}, and may be off by a few points. \`caveman learn --replay-all\` replays every one.`,
  ].filter((caveat) => caveat !== false);
}

export function drawFindings(analysis: AnalysisTotals, catalogDate: string, setup: KnownSetup): Findings {
  const calls = analysis.tally.calls();
  const totals = sumCalls(calls);
  const headline = sumHeadline(calls);
  const price = listPrice(totals);
  const share = (usd: number, tokens: number): number =>
    roundShare(price > 0 ? usd / price : tokens / (totals.input_tokens + totals.output_tokens || 1));
  const accounts = [...analysis.accounts.values()]
    .filter(({ usd, billedTokens }) => usd > 0 || billedTokens >= 0.5)
    .map((account) => ({
      ...account,
      name: withoutKeys(account.name),
      called: !setup.unusedServers.has(serverKey(account.name)),
    }))
    .sort((a, b) => b.usd - a.usd || b.billedTokens - a.billedTokens);

  const moves = rankMoves(analysis, totals, setup);
  const findings = [
    ...accountSinks(accounts),
    ...analysis.misses.values().map(missSink),
    ...contextSinks(analysis.longContexts),
  ]
    .sort((a, b) => b.usd - a.usd || b.tokens - a.tokens)
    .map((sink) => ({ ...sink, usd: roundUsd(sink.usd), share: share(sink.usd, sink.tokens) }))
    .map((sink) => addRemedy(sink, moves, setup));
  const byGain = rankByAvoidable(findings, moves);
  const notBilled = headline.subscription_requests + headline.unknown_payer_requests;
  return {
    basis: "inferred",
    headline,
    usd_basis: notBilled === 0 ? "billed" : notBilled === totals.requests ? "api_equivalent" : "mixed",
    share_of: price > 0 ? "cost" : "tokens",
    origins: sumByModel(calls),
    top_finding: byGain[0] ?? null,
    sinks: findings.slice(0, MAX_SINKS),
    attribution: listParts(accounts, share),
    moves,
    learnings: listLearnings(byGain, moves, price > 0 ? "the cost" : "the tokens", totals.requests),
    catalog_date: catalogDate,
    caveats: listCaveats(headline, moves, analysis, catalogDate),
  };
}
