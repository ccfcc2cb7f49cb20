// What calls add up to without reading their requests.
import type { CallRecord, OptimizationSummary } from "../core/call.ts";
import {
  type CallTally,
  createCallTally,
  type ReportedTotals,
  reportedTokens,
  sumCalls,
  type TalliedCalls,
} from "../core/totals.ts";
import { listCallKeys, pagedCalls } from "../store/calls.ts";
import { isPayerKnown } from "../store/imports.ts";
import type { Session, SessionKind } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";

/** The sessions whose calls passed through Caveman. */
export const RECORDED_KINDS: SessionKind[] = ["trial", "wrap", "listener", "run", "eval", "adapter"];

export type LabelledCall = CallRecord & { source: SessionKind; agent: string; payerKnown: boolean };

export const createLabelledTally = (): CallTally<LabelledCall> => createCallTally("source", "agent", "payerKnown");

export function tallySession(
  store: Store,
  session: Session,
  calls: Iterable<CallRecord> = pagedCalls(
    store,
    listCallKeys(store, session.id).map(({ id }) => id),
  ),
  tally: CallTally<LabelledCall> = createLabelledTally(),
): TalliedCalls<LabelledCall>[] {
  const label = { source: session.kind, agent: session.agent, payerKnown: isPayerKnown(store, session) };
  for (const call of calls) tally.add({ ...call, ...label });
  return tally.calls();
}

export type Spending = ReportedTotals & {
  total_cost_usd: number;
  /** Imported calls whose log does not say whether a key or a subscription paid. Their API price is in the cost. */
  unknown_payer_requests: number;
  unknown_payer_usd: number;
};

function sumSpending(calls: LabelledCall[]): Spending {
  const totals = sumCalls(calls);
  const unknown = sumCalls(calls.filter(({ payerKnown, billing }) => !payerKnown && billing === "api"));
  const payer = { unknown_payer_requests: unknown.requests, unknown_payer_usd: unknown.cost_usd };
  return { ...totals, ...reportedTokens(totals), total_cost_usd: totals.cost_usd, ...payer };
}

/** No single run is evidence of dollars saved. */
export type Headline = Spending & { estimated_savings_usd: 0 };

export const sumHeadline = (calls: LabelledCall[]): Headline => ({ ...sumSpending(calls), estimated_savings_usd: 0 });

/** What was paid, plus the API price of what a subscription covered. A report's shares are shares of this. */
export const listPrice = (totals: ReportedTotals): number => totals.cost_usd + totals.api_equivalent_usd;

export const roundShare = (share: number): number => Math.round(share * 1e4) / 1e4 || 0;

export type ModelSpending = Spending &
  Record<"source" | "agent" | "provider" | "model", string> & { basis: "inferred" };

/** One row per source, agent, provider and model, dearest first. */
export function sumByModel(calls: LabelledCall[]): ModelSpending[] {
  const groups = Map.groupBy(calls, ({ source, agent, provider, model }) =>
    [source, agent, provider, model].join("\n"),
  );
  const rows = [...groups.values()].map((group): ModelSpending => {
    const { source, agent, provider, model } = group[0] as LabelledCall;
    return { source, agent, provider, model, ...sumSpending(group), basis: "inferred" };
  });
  return rows.filter(({ requests }) => requests > 0).sort((a, b) => listPrice(b) - listPrice(a));
}

export type TimeWindow = { from: string; to: string };

export function timeWindow(from: number, to: number): TimeWindow {
  return { from: new Date(from).toISOString(), to: new Date(to).toISOString() };
}

export type SessionFacts = {
  trial_id: string;
  kind: SessionKind;
  agent: string;
  optimized: boolean;
  window: TimeWindow;
  exit_code: number | null;
  check_passed: boolean | null;
  cap_usd: number | null;
  headline: Headline;
};

export function sessionFacts(
  store: Store,
  session: Session,
  calls: LabelledCall[] = tallySession(store, session),
): SessionFacts {
  return {
    trial_id: session.id,
    kind: session.kind,
    agent: session.agent,
    optimized: session.optimized,
    window: timeWindow(session.startedAt, session.endedAt ?? calls.at(-1)?.at ?? session.startedAt),
    exit_code: session.exitCode,
    check_passed: session.checkPassed,
    cap_usd: session.capUsd,
    headline: sumHeadline(calls),
  };
}

export type Quota = {
  provider: string;
  plan_type: string | null;
  window: string;
  used_percent: number;
  /** The first reading in the same window. Other sessions on the account move it too. */
  used_percent_at_start: number;
  resets_at: string | null;
};

/** The last reading of each of the provider's windows. */
export function latestQuotas(calls: Iterable<CallRecord>): Quota[] {
  const windows = new Map<string, Quota>();
  for (const call of calls) {
    for (const { provider, window, plan, usedPercent, resetsAt } of call.quota) {
      const before = windows.get(`${provider} ${window}`);
      const sameWindow = before && usedPercent >= before.used_percent;
      windows.set(`${provider} ${window}`, {
        provider,
        plan_type: plan || (before?.plan_type ?? null),
        window,
        used_percent: usedPercent,
        used_percent_at_start: sameWindow ? before.used_percent_at_start : usedPercent,
        resets_at: new Date(resetsAt ?? Number.NaN).toJSON(),
      });
    }
  }
  return [...windows.values()];
}

/** What the optimizer really did in a session. Token figures are local estimates, summed over its calls. */
export type OptimizerRecord = Pick<OptimizationSummary, "compressed" | "pointed" | "evicted" | "retrievals"> & {
  removed_tokens: number;
  retrieved_tokens: number;
  left_alone: { reason: string; results: number; tokens: number }[];
};

export function sumOptimizerWork(calls: Iterable<CallRecord>): OptimizerRecord | null {
  let record: Omit<OptimizerRecord, "left_alone"> | undefined;
  const reasons = new Map<string, OptimizerRecord["left_alone"][number]>();
  for (const { optimization: summary, outcome } of calls) {
    if (!summary || outcome === "rejected") continue;
    record ??= { removed_tokens: 0, compressed: 0, pointed: 0, evicted: 0, retrievals: 0, retrieved_tokens: 0 };
    record.removed_tokens += summary.removedTokens;
    record.retrieved_tokens += summary.retrievedTokens;
    for (const count of ["compressed", "pointed", "evicted", "retrievals"] as const) record[count] += summary[count];
    for (const { reason, tokens } of summary.leftAlone) {
      const row = reasons.getOrInsert(reason, { reason, results: 0, tokens: 0 });
      row.results++;
      row.tokens += tokens;
    }
  }
  return record ? { ...record, left_alone: [...reasons.values()].sort((a, b) => b.tokens - a.tokens) } : null;
}
