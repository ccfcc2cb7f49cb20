// Walks a session call by call, adding each to its sums and to its chart.

import { type CallTally, roundUsd } from "../core/totals.ts";
import type { Catalog } from "../pricing/catalog.ts";
import { addLedgers, createAttributor, type Ledgers, type TokensBySource } from "./attribution/index.ts";
import { type BlockClassifier, createBlockClassifier } from "./attribution/sources.ts";
import { createSubagentNamer } from "./attribution/subagents.ts";
import { explainMiss } from "./cache-misses/advice.ts";
import {
  addMiss,
  addMissTotals,
  createMissTotals,
  findMiss,
  type MissCause,
  type MissTotals,
} from "./cache-misses/index.ts";
import { inputTokens, spreadCost } from "./call-price.ts";
import { addLongContext, addLongContexts, type LongContexts } from "./context-length.ts";
import { type DearCall, rankCall } from "./dearest-calls.ts";
import { type LinkedCall, linkCalls, measureTokenScale, type SessionRecord, TOKEN_SCALE } from "./lineage.ts";
import { collectAfter } from "./memory.ts";
import type { Forecast } from "./moves/replay.ts";
import { createPrefixFiller, type KnownPrefix } from "./prefix/index.ts";
import { createSurveyor, type Survey } from "./prefix/survey.ts";
import { createLabelledTally, type LabelledCall } from "./summary.ts";

/** What the calls of any number of sessions add up to. It keeps none of their text. */
type Sums = MissTotals &
  Ledgers & {
    longContexts: LongContexts;
    /** One for each session. */
    surveys: Survey[];
    /** The calls that a move could change: not keep-alives, and not those that already ran in lean mode. */
    replayable: number;
    calls: number;
    /** The part of the cost that was input. */
    inputUsd: number;
  };

/** All that a report's findings are drawn from. */
export type AnalysisTotals = Sums & {
  tally: CallTally<LabelledCall>;
  forecasts: Forecast[];
  /** How many sessions were replayed, where that was not all that could be. */
  sample?: { sessions: number; of: number };
};

/** Plain data, which can pass between threads. */
export type SessionAnalysis = { sums: Sums; timeline: Timeline };

/** One call on a report's chart. */
export type CallPoint = {
  call: number;
  at: string;
  model: string;
  /** The counts are `null` when the provider reported no usage. */
  input_tokens: number | null;
  cache_read_tokens: number | null;
  output_tokens: number | null;
  /** `null` when the price or the usage is unknown. */
  usd: number | null;
  context: TokensBySource;
};

export type CacheMiss = { call: number; cause: MissCause; tokens: number; usd: number; explanation: string };

export type Timeline = { cache_misses: CacheMiss[]; calls: CallPoint[]; dearest_calls: DearCall[] };

/** The token scale is measured on a batch of calls, which ends at this many blocks or calls. */
const BATCH = { blocks: 500_000, calls: 2000 };

function createSums(): Sums {
  return {
    ...createMissTotals(),
    accounts: new Map(),
    itemAccounts: new Map(),
    longContexts: { calls: 0, tokens: 0, usd: 0, longest: 0 },
    surveys: [],
    replayable: 0,
    calls: 0,
    inputUsd: 0,
  };
}

export const createAnalysisTotals = (): AnalysisTotals => ({
  ...createSums(),
  tally: createLabelledTally(),
  forecasts: [],
});

export function addSums(totals: Sums, more: Sums): void {
  addLedgers(totals, more);
  addMissTotals(totals, more);
  addLongContexts(totals.longContexts, more.longContexts);
  totals.surveys.push(...more.surveys);
  for (const field of ["replayable", "calls", "inputUsd"] as const) totals[field] += more[field];
}

function* inBatches(links: Iterable<LinkedCall>): Generator<LinkedCall[]> {
  let [batch, blocks]: [LinkedCall[], number] = [[], 0];
  for (const link of links) {
    blocks += link.sent.length;
    if (batch.push(link) < BATCH.calls && blocks < BATCH.blocks) continue;
    yield batch;
    [batch, blocks] = [[], 0];
  }
  yield batch;
}

/** Files are named from `root`. `prefixes` say what a log leaves out. */
export function analyseSession(
  record: SessionRecord,
  options: { catalog: Catalog; root: string | null; prefixes?: KnownPrefix[] },
): SessionAnalysis {
  const { session } = record;
  const { catalog, root } = options;
  const totals = createSums();
  const isLog = session.kind === "history";
  const attribute = createAttributor(totals, session);
  const fillPrefix = createPrefixFiller(isLog ? (options.prefixes ?? []) : [], session);
  const surveyor = createSurveyor(record);
  const subagents = createSubagentNamer();
  const classifyBlock = createBlockClassifier(session.project, root);
  const classify: BlockClassifier = (block, tokens) => {
    subagents.see(block);
    return classifyBlock(block, tokens);
  };
  // Gemini leaves the count out when it is zero. A provider that never gives one tells us nothing of its cache.
  const reportsCache = new Set<string>();
  const timeline: Timeline = { cache_misses: [], calls: [], dearest_calls: [] };
  let scale = TOKEN_SCALE.unmeasured;

  function addCall(link: LinkedCall): void {
    const { at, provider, model, usage, cost } = link.call;
    const price = spreadCost(catalog, link.call);
    const call = timeline.calls.length + 1;
    timeline.calls.push({
      call,
      at: new Date(at).toISOString(),
      model,
      input_tokens: usage && inputTokens(link.call),
      cache_read_tokens: usage && (usage.cacheRead ?? 0),
      output_tokens: usage?.output ?? null,
      usd: cost.gap && cost.usd === 0 ? null : roundUsd(cost.usd),
      context: attribute(fillPrefix(link, scale), price, scale),
    });
    rankCall(timeline.dearest_calls, call, link, scale);
    surveyor.add(link);
    subagents.add(link);
    addLongContext(totals.longContexts, link.call, price);
    totals.inputUsd += price.upTo(inputTokens(link.call));
    if (usage && link.call.purpose !== "keepalive" && !session.lean) totals.replayable++;
    totals.calls++;
    collectAfter(1);

    const miss = reportsCache.has(provider) ? findMiss(link, price, scale) : undefined;
    addMiss(totals, link.call, price, miss);
    if (!miss) return;
    const { cause, tokens, usd } = miss;
    timeline.cache_misses.push({ call, cause, tokens, usd: roundUsd(usd), explanation: explainMiss(miss) });
  }

  for (const batch of inBatches(linkCalls(record, classify))) {
    scale = measureTokenScale(batch) ?? scale;
    for (const { call } of batch) if (call.usage?.cacheRead != null) reportsCache.add(call.provider);
    batch.forEach(addCall);
  }
  totals.surveys.push(surveyor.finish());
  for (const [id, name] of subagents.names()) Object.assign(totals.accounts.get(`subagent ${id}`) ?? {}, { name });
  return { sums: totals, timeline };
}
