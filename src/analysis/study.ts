// Analyses and replays many sessions, on two threads.
// A session is replayed only once: its forecasts are kept in the store for as long as it is unchanged.
import { attempt } from "../core/error.ts";
import { sha256 } from "../core/hash.ts";
import { sum } from "../core/numbers.ts";
import type { AgentPrefix } from "../core/prefix.ts";
import { VERSION } from "../core/version.ts";
import { findForecasts, putForecasts } from "../store/sessions.ts";
import { pathRules } from "./attribution/names.ts";
import { inputTokens } from "./call-price.ts";
import { collectAfter, REPLAY_EFFORT } from "./memory.ts";
import { type Forecast, forecastSession } from "./moves/replay.ts";
import { type SessionSize, sampleSessions } from "./moves/sample.ts";
import { type KnownPrefix, withSwitches } from "./prefix/index.ts";
import { keptSurvey, type Survey, surveySession } from "./prefix/survey.ts";
import { isReadable, type ListedSession, openSession, type SessionScan, sessionsSince } from "./sessions.ts";
import { tallySession } from "./summary.ts";
import { defineWork, type Workspace } from "./threads.ts";
import { type AnalysisTotals, addSums, analyseSession, type SessionAnalysis } from "./timeline.ts";

/** `replayAll` takes no sample, however long the history is. */
export type HistoryScan = SessionScan & {
  replayAll?: boolean | undefined;
  onProgress?(step: "replay" | "analyse", requestsDone: number, total: number): void;
};

/** `inputs` is a hash of all that the session's forecasts depend on. */
type Job = ListedSession & SessionSize & { inputs: string };

type Task = { step: "replay" | "analyse"; job: Job };

/** `survey` is that of the whole session, where the scan covers it. */
export type StudiedSession = SessionAnalysis & { survey: Survey | undefined };

type Setup = { prefixes: AgentPrefix[]; hasWholeSessions: boolean };

/** A few seconds' work. */
const SAMPLE_REQUESTS = 5000;

function listJobs({ store, catalog, settings }: Workspace, scan: SessionScan, { tally }: AnalysisTotals): Job[] {
  const method = [VERSION, catalog.date, catalog.own, settings.optimizer];
  return Array.from(sessionsSince(store, scan), (listed) => {
    const { session, calls } = openSession(store, listed);
    tallySession(store, session, calls, tally);
    const rows = Array.from(calls, (call) => ({
      id: call.id,
      at: call.at,
      usd: call.cost.usd,
      tokens: inputTokens(call),
    }));
    const [first] = calls;
    return {
      ...listed,
      name: session.kind === "listener" ? `${session.id} ${first?.thread}` : session.id,
      inputs: sha256(JSON.stringify([method, session, rows.map(({ id, at, usd }) => [id, at, usd])])),
      agent: session.agent,
      requests: rows.length,
      usd: sum(rows, ({ usd }) => usd),
      tokens: sum(rows, ({ tokens }) => tokens),
    };
  });
}

function replay(source: Workspace, job: Job): Forecast[] {
  const forecasts = forecastSession(openSession(source.store, job), { ...source, eachStep: false });
  // A locked or read-only store still gives its report.
  if (forecasts.length > 0) attempt(() => putForecasts(source.store, job.name, job.inputs, JSON.stringify(forecasts)));
  return forecasts;
}

const runTasks = defineWork("study", import.meta.url, (source, { prefixes: plain, hasWholeSessions }: Setup) => {
  const prefixes = plain.map(withSwitches);
  return ({ step, job }: Task): Forecast[] | StudiedSession => {
    if (step === "replay") return replay(source, job);
    const record = openSession(source.store, job);
    const { project } = job.session;
    // A replay before it may have left much behind.
    collectAfter(job.requests);
    // Files keep their project's name, as the sessions are of many projects.
    const root = project && pathRules(project).dirname(project);
    const analysis = analyseSession(record, { catalog: source.catalog, root, prefixes });
    const survey = hasWholeSessions ? surveySession(source.store, record, analysis.sums.surveys[0]) : undefined;
    return { ...analysis, survey };
  };
});

/** Adds the sessions that pass the filter to `totals`, and yields each in turn. The forecasts are added at the end. */
export async function* studySessions(
  source: Workspace,
  scan: HistoryScan,
  prefixes: KnownPrefix[],
  totals: AnalysisTotals,
): AsyncGenerator<StudiedSession & ListedSession> {
  const { store } = source;
  const jobs = listJobs(source, scan, totals);
  // Any other takes no time: it has no forecasts, or only those that were kept.
  const replayable = new Set(jobs.filter((job) => !job.session.lean && isReadable(store, job)));
  const weights = sampleSessions([...replayable], scan.replayAll ? Number.POSITIVE_INFINITY : SAMPLE_REQUESTS);
  const wanted = jobs.filter((job) => weights.has(job) || !replayable.has(job));
  const forecasts = new Map<Job, Forecast[]>();
  for (const job of wanted) {
    const kept = findForecasts(store, job.name, job.inputs);
    if (kept) forecasts.set(job, JSON.parse(kept));
  }

  // The longest go first, so that no thread is left with one at the end.
  const waiting = [...weights.keys()].filter((job) => !forecasts.has(job)).sort((a, b) => b.requests - a.requests);
  const tasks = [
    ...waiting.map((job): Task => ({ step: "replay", job })),
    ...jobs.map((job): Task => ({ step: "analyse", job })),
  ];
  const total = { replay: sum(waiting, (job) => job.requests), analyse: sum(jobs, (job) => job.requests) };
  const setup = {
    prefixes: prefixes.map(({ switches: _, ...prefix }) => prefix),
    hasWholeSessions: !scan.since && scan.until === undefined,
  };
  const results = runTasks(source, { setup, tasks, effort: REPLAY_EFFORT * total.replay + total.analyse });
  const done = { replay: 0, analyse: 0 };
  let index = 0;
  for await (const result of results) {
    const { step, job } = tasks[index++] as Task;
    done[step] += job.requests;
    scan.onProgress?.(step, done[step], total[step]);
    if (Array.isArray(result)) forecasts.set(job, result);
    else {
      addSums(totals, result.sums);
      yield { ...job, ...result };
    }
  }

  totals.forecasts = wanted.flatMap((job) => {
    const { usd = 1, tokens = 1 } = weights.get(job) ?? {};
    const own = forecasts.get(job) ?? [];
    return own.map((each) => ({ ...each, savedUsd: usd * each.savedUsd, savedTokens: tokens * each.savedTokens }));
  });
  if (weights.size < replayable.size) totals.sample = { sessions: weights.size, of: replayable.size };
}

const runSurveys = defineWork(
  "surveys",
  import.meta.url,
  ({ store }) =>
    (listed: ListedSession) =>
      surveySession(store, openSession(store, listed)),
);

/** Only the sessions that have changed since their last survey are read. */
export async function surveySessions(workspace: Workspace, sessions: Iterable<ListedSession>): Promise<Survey[]> {
  const surveys = new Map(Array.from(sessions, (listed) => [listed, keptSurvey(workspace.store, listed)]));
  const tasks = [...surveys.keys()].filter((listed) => !surveys.get(listed));
  const effort = sum(tasks, ({ callIds }) => callIds.length);
  const made = await Array.fromAsync(runSurveys(workspace, { setup: undefined, tasks, effort }));
  for (const [index, listed] of tasks.entries()) surveys.set(listed, made[index]);
  return [...surveys.values()] as Survey[];
}
