// The two reports: of one session (`trial report`), and of all sessions since a time (`learn`).

import type { CallRecord } from "../core/call.ts";
import { sha256 } from "../core/hash.ts";
import { counted, DAY_MS, sum } from "../core/numbers.ts";
import { VERSION } from "../core/version.ts";
import { listCallKeys } from "../store/calls.ts";
import { type MemoryScope, remember } from "../store/memories.ts";
import { listInspections } from "../store/prefixes.ts";
import { countRefusals, findAnalysis, putAnalysis, type Session } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { drawFindings, type Findings } from "./findings.ts";
import { REPLAY_EFFORT } from "./memory.ts";
import { type MoveOutcome, measureMoves } from "./moves/applied.ts";
import { forecastSession } from "./moves/replay.ts";
import { createOverview, type Overview } from "./overview.ts";
import { listPrefixRows, type PrefixRow } from "./prefix/costs.ts";
import { currentPrefixes, type InventoryItem, listInventory } from "./prefix/index.ts";
import type { Survey } from "./prefix/survey.ts";
import { type Savings, savingsReport, sessionSavings } from "./savings/index.ts";
import { listByKind, openSession, sessionsSince } from "./sessions.ts";
import { historySetup, sessionSetup } from "./setup.ts";
import { type HistoryScan, studySessions, surveySessions } from "./study.ts";
import {
  latestQuotas,
  type OptimizerRecord,
  type Quota,
  RECORDED_KINDS,
  type SessionFacts,
  sessionFacts,
  sumOptimizerWork,
  type TimeWindow,
  tallySession,
  timeWindow,
} from "./summary.ts";
import { defineWork, type Workspace } from "./threads.ts";
import { analyseSession, createAnalysisTotals, type Timeline } from "./timeline.ts";

export type { Workspace };

export type TrialReport = SessionFacts &
  Findings &
  Timeline & {
    schema: "caveman.trial.v1";
    /** Why the session has no requests; `null` when it has some. */
    nothing_captured: string | null;
    /** Calls that the cap kept from being sent. */
    refused_requests: number;
    quota_snapshots: Quota[];
    optimizer: OptimizerRecord | null;
    /** What the session achieved, if it ran optimized. `moves` are what could be. */
    savings: Savings | null;
  };

export type LearnReport = Findings &
  Overview & {
    schema: "caveman.learn.v1";
    window: TimeWindow;
    sessions: number;
    /** What the optimized sessions achieved, if there were any. `moves` are what could be. */
    savings: Savings | null;
    nothing_captured: string | null;
    dearest_session: Timeline & { id: string | null };
    /** What every call starts with today, dearest first. */
    prefix: PrefixRow[];
    applied_moves: MoveOutcome[];
  };

const LEARNINGS_SCOPE: MemoryScope = { tenant: "local", agent: "caveman", namespace: "learnings" };
const LEARNINGS_KEPT_MS = 90 * DAY_MS;

const NO_SESSIONS =
  "No session of a coding agent or of Caveman was found. If you gave --since, widen it. If your history is elsewhere, set the agent's own variable, such as CLAUDE_CONFIG_DIR or CODEX_HOME.";

/** Why a session has no figures. A zero would read as a measurement. */
function explainEmptySession({ agent, exitCode }: Session, calls: Iterable<CallRecord>, refused: number): string {
  const statuses = Array.from(calls, ({ httpStatus }) => httpStatus);
  const known = [...new Set(statuses)].filter((status) => status !== null);
  const fate = known.length > 0 ? `failed with HTTP ${known.join(", ")}` : "did not reach the provider";
  const reasons = [
    refused > 0 &&
      `The cap refused ${counted(refused, "request")} from ${agent}, so nothing was spent. Raise the cap, or check that the model has a price.`,
    statuses.length > 0 &&
      `${counted(statuses.length, "request")} passed through Caveman and ${fate}. Check the agent's login or key, its model and its base URL.`,
  ].filter((reason) => reason !== false);
  if (reasons.length > 0) return reasons.join(" ");
  const ending = exitCode ? `${agent} exited with code ${exitCode} before` : `${agent} ended without`;
  return `${ending} sending a model request through Caveman. Either it made none, or it ignores the base URL variables, as a program does whose own settings name an address.`;
}

export function trialReport(workspace: Workspace, session: Session): TrialReport {
  const { store, catalog } = workspace;
  const record = openSession(store, { session, callIds: listCallKeys(store, session.id).map(({ id }) => id) });
  const { calls } = record;
  const { sums, timeline } = analyseSession(record, { catalog, root: session.project });
  const totals = { ...createAnalysisTotals(), ...sums };
  tallySession(store, session, calls, totals.tally);
  totals.forecasts = forecastSession(record, { ...workspace, eachStep: true });
  const findings = drawFindings(totals, catalog.date, sessionSetup(totals));
  const refused = countRefusals(store, session.id);
  const nothing = findings.headline.requests === 0 ? explainEmptySession(session, calls, refused) : null;
  const caveats = [
    session.endedAt === null && "This session is still running or was killed. Every call that finished is here.",
    ...session.notes,
    !nothing && refused > 0 && `The cap refused ${counted(refused, "more request")}: not sent, and not counted.`,
    ...(nothing
      ? [`Nothing captured: ${nothing}`]
      : [...findings.caveats, "One session is a data point, not a verdict."]),
  ];
  return {
    schema: "caveman.trial.v1",
    ...sessionFacts(store, session, totals.tally.calls()),
    nothing_captured: nothing,
    refused_requests: refused,
    ...findings,
    caveats: caveats.filter((caveat) => caveat !== false),
    quota_snapshots: latestQuotas(calls),
    optimizer: sumOptimizerWork(totals.tally.calls()),
    savings: sessionSavings(workspace, [session]),
    ...timeline,
  };
}

/** Puts a report's learnings in the memory store, each under `origin`. Doing so again adds no copy. */
function storeLearnings<Report extends Findings>(store: Store, origin: string, report: Report): Report {
  try {
    store.transaction(() => {
      for (const { text, source_kind, confidence } of report.learnings)
        remember(
          store,
          LEARNINGS_SCOPE,
          `${text} (${origin}, ${source_kind}, ${confidence} confidence)`,
          LEARNINGS_KEPT_MS,
        );
    });
    return { ...report, learnings: report.learnings.map((learning) => ({ ...learning, stored_in_cavemem: true })) };
  } catch {
    // A locked or read-only store still gives its report, whose learnings then say that they were not stored.
    return report;
  }
}

const wasReplayed = ({ moves }: TrialReport): boolean =>
  moves.some(({ optimizer_id }) => optimizer_id === "lean" || optimizer_id === "wrap");

/** Once the text is gone, what was found in it stands, for as long as the calls are the same. */
function withEarlierFindings(fresh: TrialReport, earlier: TrialReport): TrialReport {
  const fields = ["requests", "cost_usd", "api_equivalent_usd"] as const;
  if (!wasReplayed(earlier) || fields.some((field) => earlier.headline[field] !== fresh.headline[field])) return fresh;
  const { top_finding, sinks, attribution, moves, learnings, cache_misses, calls, dearest_calls, caveats } = earlier;
  return { ...fresh, top_finding, sinks, attribution, moves, learnings, cache_misses, calls, dearest_calls, caveats };
}

/**
 * A session is analysed again only when its calls, the prices, the optimizer's settings or Caveman have changed.
 * A report made from the session's text outlives that text. Its learnings are kept with it.
 */
export function cachedTrialReport(workspace: Workspace, session: Session): TrialReport {
  const { store, catalog, settings } = workspace;
  const record = sha256(JSON.stringify([session, sessionFacts(store, session), countRefusals(store, session.id)]));
  const method = sha256(JSON.stringify([VERSION, catalog.date, catalog.own, settings.optimizer]));
  const kept = findAnalysis(store, session.id);
  if (kept?.record === record && kept.method === method) return JSON.parse(kept.report);
  const fresh = trialReport(workspace, session);
  const best = kept && !wasReplayed(fresh) ? withEarlierFindings(fresh, JSON.parse(kept.report)) : fresh;
  const report = storeLearnings(store, `${session.kind} ${session.id}`, best);
  // Storing a long session's report takes several copies of it, so the replays' garbage goes first.
  Bun.gc(true);
  try {
    putAnalysis(store, session.id, { record, method, report: JSON.stringify(report) });
  } catch {
    // A locked or full store still gives its report.
  }
  return report;
}

/** A session's own report replays each of the optimizer's steps too. */
const REPORT_EFFORT = 2 * REPLAY_EFFORT;

const runReports = defineWork(
  "reports",
  import.meta.url,
  (workspace) => (session: Session) => void cachedTrialReport(workspace, session),
);

/** Makes and keeps these sessions' reports, on two threads. `requests` is how many they have in all. */
export async function prepareReports(workspace: Workspace, sessions: Session[], requests: number): Promise<void> {
  await Array.fromAsync(runReports(workspace, { setup: undefined, tasks: sessions, effort: REPORT_EFFORT * requests }));
}

/** The items that the agents' calls start with today, each with its use in the whole history. Import that first. */
export async function readInventory(workspace: Workspace): Promise<InventoryItem[]> {
  const { store } = workspace;
  const surveys = await surveySessions(workspace, sessionsSince(store, { since: 0 }));
  return listInventory(currentPrefixes(listInspections(store), surveys), surveys);
}

/** Every call since a time, imported or recorded. Import the history first. */
export async function learnReport(workspace: Workspace, scan: HistoryScan): Promise<LearnReport> {
  const totals = createAnalysisTotals();
  const overview = createOverview();
  const { store } = workspace;
  const inspections = listInspections(store);
  const prefixes = currentPrefixes(
    inspections,
    await surveySessions(workspace, listByKind(store, RECORDED_KINDS, { since: 0 })),
  );
  const now = Date.now();
  const surveyed: Survey[] = [];
  let dearest: LearnReport["dearest_session"] = { id: null, cache_misses: [], calls: [], dearest_calls: [] };
  let [sessions, dearestUsd, earliest] = [0, -1, now];
  for await (const { id, session, firstAt, timeline, survey } of studySessions(workspace, scan, prefixes, totals)) {
    if (survey) surveyed.push(survey);
    const usd = sum(timeline.calls, (call) => call.usd ?? 0);
    if (usd > dearestUsd) [dearest, dearestUsd] = [{ id, ...timeline }, usd];
    overview.add(id, session, timeline.calls);
    sessions++;
    earliest = Math.min(earliest, firstAt);
  }
  // An item is unused only if the whole history says so, whatever the period.
  const isWhole = !scan.since && scan.until === undefined && !scan.project && !scan.agent;
  const surveys = isWhole ? surveyed : await surveySessions(workspace, sessionsSince(store, { since: 0 }));
  const setup = historySetup(totals, currentPrefixes(inspections, surveys), surveys);
  const findings = drawFindings(totals, workspace.catalog.date, setup);
  const latest = Math.max(...totals.tally.calls().map(({ at }) => at));
  const { totals: savings } = savingsReport(workspace, "lever", scan);
  const isEmpty = findings.headline.requests === 0;
  return storeLearnings(workspace.store, "history", {
    schema: "caveman.learn.v1",
    window: sessions > 0 ? timeWindow(earliest, latest) : timeWindow(scan.since || now, now),
    sessions,
    savings: savings.requests > 0 ? savings : null,
    nothing_captured: isEmpty ? NO_SESSIONS : null,
    ...findings,
    caveats: isEmpty ? [NO_SESSIONS] : findings.caveats,
    ...overview.read(),
    dearest_session: dearest,
    prefix: listPrefixRows(setup.items, findings.headline),
    applied_moves: measureMoves(setup.applied, surveys),
  });
}
