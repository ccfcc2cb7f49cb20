// What Caveman saved in the sessions that ran optimized. It needs only their calls' figures, which never expire.
import { PROFILES } from "../../clients/profiles/index.ts";
import type { CallRecord } from "../../core/call.ts";
import { sum } from "../../core/numbers.ts";
import { roundUsd } from "../../core/totals.ts";
import { type CallFilter, sessionMatcher } from "../../history/filter.ts";
import { periodKey } from "../../history/usage.ts";
import type { Catalog } from "../../pricing/catalog.ts";
import { countedCalls } from "../../store/calls.ts";
import { listenerConversation, listSessions, type Session } from "../../store/sessions.ts";
import type { Store } from "../../store/store.ts";
import { RECORDED_KINDS, roundShare } from "../summary.ts";
import { type BilledTurn, linkTurns, measureScale } from "./turns.ts";
import {
  creditLevers,
  defaultThresholds,
  LEVERS,
  type Lever,
  obeysThreshold,
  rescuedBy,
  sentGrowth,
  type Thresholds,
} from "./undo.ts";

/** `share` is of what the calls would have cost without Caveman, and `null` when none has a price. A loss is negative. */
export type Saving = { modelled_usd: number; share: number | null };

/** What was achieved, never what could be. A subscription's calls are weighed at API prices. */
export type Savings = Saving & {
  basis: "inferred";
  /** What was really sent and billed, keep-alives included. */
  requests: number;
  cost_usd: number;
  api_equivalent_usd: number;
  /** Calls without a price or without usage, of which nothing can be said. */
  unpriced_requests: number;
  /** Those that were used. They add up to the whole, and each is net of its own costs. */
  levers: (Saving & { id: Lever })[];
  /** The `keep_alive` lever is what they avoided, less what they cost. */
  keep_alives: { requests: number; cost_usd: number; avoided: { misses: number; modelled_usd: number } };
  /** They and the retrieve tool are charged to the `results` lever. */
  retrievals: number;
};

export const SAVINGS_GROUPINGS = ["lever", "day", "week", "month", "project", "session", "agent", "model"] as const;
export type SavingsGrouping = (typeof SAVINGS_GROUPINGS)[number];

export type SavingsReport = {
  schema: "caveman.savings.v1";
  by: SavingsGrouping;
  since: string | null;
  sessions: number;
  totals: Savings;
  /** Periods in order; anything else with the largest saving first. By lever there are none: see `totals.levers`. */
  rows: (Savings & { key: string })[];
  price_date: string;
};

/** A call, what each lever saved on it, and whether a keep-alive spared it a miss. */
type CreditedCall = { call: CallRecord; saved: Partial<Record<Lever, number>>; keptWarm?: boolean };

/** The turns are all of one model. */
function findThresholds({ agent, lean }: Session, model: string, turns: BilledTurn[]): Thresholds | undefined {
  const compaction = PROFILES.get(agent)?.compaction;
  if (!compaction) return undefined;
  const { keptTokens } = compaction;
  if (!lean?.clientDefault)
    return defaultThresholds(agent, model, keptTokens).find((each) => obeysThreshold(turns, each));
  return { inUse: lean.threshold ?? lean.clientDefault, clientDefault: lean.clientDefault, keptTokens };
}

function creditCalls(session: Session, calls: CallRecord[], catalog: Catalog): CreditedCall[] {
  const credited = new Map(calls.map((call): [CallRecord, CreditedCall] => [call, { call, saved: {} }]));
  const turns = [...linkTurns(calls, catalog)];
  // A tokenizer belongs to a model.
  for (const [model, ofModel] of Map.groupBy(turns, ({ call }) => call.model)) {
    const thresholds = findThresholds(session, model, ofModel);
    const scale = measureScale(ofModel, sentGrowth);
    for (const conversation of Map.groupBy(ofModel, (turn) => turn.first ?? turn).values()) {
      const entries = conversation.map(({ call }) => credited.get(call) as CreditedCall);
      for (const [lever, amounts] of creditLevers(conversation, { scale, thresholds }))
        for (const [index, usd] of amounts.entries()) (entries[index] as CreditedCall).saved[lever] = usd;
    }
    for (const turn of ofModel) (credited.get(turn.call) as CreditedCall).keptWarm = rescuedBy(turn) === "keep_alive";
  }
  for (const entry of credited.values())
    if (entry.call.purpose === "keepalive") entry.saved.keep_alive = -entry.call.cost.usd;
  return [...credited.values()];
}

/** Sums any number of calls, and holds none of them. */
function createSavingsSum(): { add(credited: CreditedCall): void; read(): Savings } {
  const savedBy = new Map<Lever, number>();
  const usd = { api: 0, subscription: 0, keepAlives: 0 };
  const counts = { requests: 0, unpriced: 0, keepAlives: 0, misses: 0, retrievals: 0 };

  function add({ call, saved, keptWarm = false }: CreditedCall): void {
    const { outcome, billing, cost, purpose, optimization } = call;
    if (outcome === "rejected") return;
    for (const id of LEVERS) if (saved[id] !== undefined) savedBy.set(id, (savedBy.get(id) ?? 0) + saved[id]);
    usd[billing] += cost.usd;
    counts.requests++;
    counts.misses += Number(keptWarm);
    counts.retrievals += optimization?.retrievals ?? 0;
    if (cost.gap && cost.usd === 0) counts.unpriced++;
    if (purpose !== "keepalive") return;
    counts.keepAlives++;
    usd.keepAlives += cost.usd;
  }

  function read(): Savings {
    const total = sum(savedBy.values(), (saved) => saved);
    const bill = usd.api + usd.subscription + total;
    const toSaving = (saved: number): Saving => ({
      modelled_usd: roundUsd(saved) || 0,
      share: bill > 0 ? roundShare(saved / bill) : null,
    });
    const levers = [...savedBy].map(([id, saved]) => ({ id, ...toSaving(saved) }));
    const { modelled_usd } = toSaving((savedBy.get("keep_alive") ?? 0) + usd.keepAlives);
    const avoided = { misses: counts.misses, modelled_usd };
    return {
      basis: "inferred",
      ...toSaving(total),
      requests: counts.requests,
      cost_usd: roundUsd(usd.api),
      api_equivalent_usd: roundUsd(usd.subscription),
      unpriced_requests: counts.unpriced,
      levers: levers.sort((a, b) => b.modelled_usd - a.modelled_usd),
      keep_alives: { requests: counts.keepAlives, cost_usd: roundUsd(usd.keepAlives), avoided },
      retrievals: counts.retrievals,
    };
  }

  return { add, read };
}

type Source = { store: Store; catalog: Catalog };

const creditSession = ({ store, catalog }: Source, session: Session): CreditedCall[] =>
  creditCalls(session, countedCalls(store, session.id, 0), catalog);

/** What these sessions saved together, or `null` when none of them made a call optimized. */
export function sessionSavings(source: Source, sessions: Session[]): Savings | null {
  const total = createSavingsSum();
  for (const session of sessions) if (session.optimized) creditSession(source, session).forEach(total.add);
  const savings = total.read();
  return savings.requests > 0 ? savings : null;
}

/** A call with the session that users know it by, which for a listener's call is the agent's own. */
type PlacedCall = CreditedCall & { session: Pick<Session, "id" | "project" | "agent"> };

function* placeCalls(source: Source, filter: CallFilter): Generator<PlacedCall> {
  const { since = 0, until = Number.POSITIVE_INFINITY } = filter;
  const isWanted = sessionMatcher(filter);
  for (const session of listSessions(source.store, RECORDED_KINDS)) {
    if (!session.optimized || (session.endedAt ?? since) < since) continue;
    const isListener = session.kind === "listener";
    // Earlier calls are read too, as they tell what the later ones would have cost.
    const credited = creditSession(source, session).filter(({ call }) => call.at >= since && call.at < until);
    for (const group of Map.groupBy(credited, ({ call }) => isListener && call.thread).values()) {
      const calls = group.map(({ call }) => call);
      const own = isListener ? { ...session, ...listenerConversation(source.store, session, calls) } : session;
      for (const entry of isWanted(own) ? group : []) yield Object.assign(entry, { session: own });
    }
  }
}

function rowKey(by: SavingsGrouping, { call, session }: PlacedCall): string {
  if (by === "day" || by === "week" || by === "month") return periodKey(by, call.at);
  if (by === "model") return `${call.provider}/${call.model}`;
  return by === "project" ? (session.project ?? "(no project)") : by === "agent" ? session.agent : session.id;
}

/** Every optimized call that passes the filter. */
export function savingsReport(source: Source, by: SavingsGrouping, filter: CallFilter): SavingsReport {
  const { since } = filter;
  const total = createSavingsSum();
  const groups = new Map<string, typeof total>();
  const sessions = new Set<string>();
  for (const call of placeCalls(source, filter)) {
    total.add(call);
    sessions.add(call.session.id);
    if (by !== "lever") groups.getOrInsertComputed(rowKey(by, call), createSavingsSum).add(call);
  }
  const inOrder = by === "day" || by === "week" || by === "month";
  const rows = [...groups]
    .map(([key, group]) => ({ key, ...group.read() }))
    .sort((a, b) => (inOrder ? 0 : b.modelled_usd - a.modelled_usd) || (a.key < b.key ? -1 : 1));
  return {
    schema: "caveman.savings.v1",
    by,
    since: since === undefined ? null : new Date(since).toJSON(),
    sessions: sessions.size,
    totals: total.read(),
    rows,
    price_date: source.catalog.date,
  };
}
