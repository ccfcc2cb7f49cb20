import { randomBytes } from "node:crypto";
import type { Store } from "./store.ts";

export type SessionKind = "trial" | "wrap" | "listener" | "run" | "eval" | "adapter" | "history";

/**
 * The context sizes, in the provider's tokens, at which a client in lean mode compacts and at which it would have.
 * `threshold` is `null` where Caveman did not set one, and `clientDefault` for a client that has no switch for it.
 */
export type LeanTerms = { threshold: number | null; clientDefault: number | null };

/** A group of calls. It never holds a command line, which can contain a prompt or a key. */
export type Session = {
  /** For a trial, its trial id. */
  id: string;
  kind: SessionKind;
  /** A coding agent's id, an agent definition's id, or the name of the program that ran. */
  agent: string;
  /** The working directory. */
  project: string | null;
  optimized: boolean;
  /** Absent unless it ran in lean mode. */
  lean?: LeanTerms | undefined;
  startedAt: number;
  /** Stays `null` when the session was killed. */
  endedAt: number | null;
  exitCode: number | null;
  /** The result of `trial --check`; `null` when there was none. */
  checkPassed: boolean | null;
  /** Its cap when it ended, with any raise. */
  capUsd: number | null;
  /** What went wrong or was unusual, as sentences for a report's caveats. */
  notes: string[];
};

export type NewSession = Pick<Session, "id" | "kind" | "agent" | "project" | "optimized" | "lean" | "startedAt"> & {
  /** Whom its calls serve. Stored text is kept apart by tenant. */
  tenant?: string;
};

type Row = Omit<Session, "optimized" | "checkPassed" | "notes" | "lean"> & {
  optimized: number;
  lean: string | null;
  checkPassed: number | null;
  notes: string;
};

const SELECT = `SELECT id, kind, agent, project, optimized, started_at AS startedAt, ended_at AS endedAt,
  exit_code AS exitCode, check_passed AS checkPassed, cap_usd AS capUsd, notes, lean FROM sessions`;

function toSession({ lean, ...row }: Row): Session {
  const checkPassed = row.checkPassed === null ? null : row.checkPassed === 1;
  return {
    ...row,
    optimized: row.optimized === 1,
    checkPassed,
    notes: JSON.parse(row.notes),
    ...(lean && { lean: JSON.parse(lean) }),
  };
}

/** An id that sorts by time, such as `20270102-081500-3fa9c2`. */
export function newSessionId(): string {
  const time = new Date().toISOString().replace(/[-:]/g, "").replace("T", "-").slice(0, 15);
  return `${time}-${randomBytes(3).toString("hex")}`;
}

/** Returns false, and changes nothing, when the id is taken. */
export function insertSession(store: Store, session: NewSession): boolean {
  const { id, kind, agent, project, optimized, startedAt, tenant = null } = session;
  const sql =
    "INSERT OR IGNORE INTO sessions (id, kind, agent, project, optimized, started_at, tenant, lean) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
  const lean = session.lean ? JSON.stringify(session.lean, ["threshold", "clientDefault"]) : null;
  return store.run(sql, id, kind, agent, project, Number(optimized), startedAt, tenant, lean).changes > 0;
}

export type SessionEnd = Partial<Pick<Session, "exitCode" | "checkPassed" | "capUsd" | "notes">>;

export function endSession(store: Store, id: string, { exitCode, checkPassed, capUsd, notes = [] }: SessionEnd): void {
  const sql = "UPDATE sessions SET ended_at = ?, exit_code = ?, check_passed = ?, cap_usd = ?, notes = ? WHERE id = ?";
  const check = typeof checkPassed === "boolean" ? Number(checkPassed) : null;
  store.run(sql, Date.now(), exitCode ?? null, check, capUsd ?? null, JSON.stringify(notes), id);
}

export function findSession(store: Store, id: string): Session | undefined {
  const row = store.get<Row>(`${SELECT} WHERE id = ?`, id);
  return row && toSession(row);
}

/** Newest first. */
export function listSessions(store: Store, kinds: SessionKind[]): Session[] {
  const sql = `${SELECT} WHERE kind IN (SELECT value FROM json_each(?)) ORDER BY started_at DESC, rowid DESC`;
  return store.all<Row>(sql, JSON.stringify(kinds)).map(toSession);
}

/**
 * A listener's one session holds every conversation since it started. Given calls of one thread, this is the agent's
 * own session that they belong to, named as its log would be. Calls without a thread stay in the listener's.
 */
export function listenerConversation(
  store: Store,
  listener: Pick<Session, "id" | "agent">,
  calls: { thread: string | null; project?: string | null }[],
): Pick<Session, "id" | "project"> {
  const stated = calls.find(({ project }) => project)?.project ?? null;
  const thread = calls[0]?.thread;
  if (!thread) return { id: listener.id, project: stated };
  const own = `${listener.agent}:${thread}`;
  const id =
    store.get<{ id: string }>("SELECT session_id AS id FROM subagent_threads WHERE thread = ?", own)?.id ?? own;
  return { id, project: findSession(store, id)?.project ?? stated };
}

/** Creates or extends an imported session to cover these times. Its project is that of its earliest call. */
export function extendLoggedSession(
  store: Store,
  { id, agent, project }: Pick<Session, "id" | "agent" | "project">,
  times: number[],
): void {
  const sql = `INSERT INTO sessions (id, kind, agent, project, optimized, started_at, ended_at) VALUES (?, 'history', ?, ?, 0, ?, ?)
    ON CONFLICT DO UPDATE SET started_at = min(started_at, excluded.started_at), ended_at = max(coalesce(ended_at, 0), excluded.ended_at),
    project = coalesce(iif(excluded.started_at < started_at, excluded.project, NULL), project, excluded.project)`;
  const sorted = times.toSorted((a, b) => a - b);
  store.run(sql, id, agent, project, sorted[0] ?? 0, sorted.at(-1) ?? 0);
}

export function putSubagentThread(store: Store, thread: string, sessionId: string): void {
  store.run("INSERT OR REPLACE INTO subagent_threads VALUES (?, ?)", thread, sessionId);
}

export function addRefusal(store: Store, sessionId: string): void {
  store.run("INSERT INTO refusals VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1", sessionId);
}

export function countRefusals(store: Store, sessionId: string): number {
  return store.get<{ count: number }>("SELECT count FROM refusals WHERE session_id = ?", sessionId)?.count ?? 0;
}

/** A session's report as JSON, with hashes of the calls that it is about and of how it was worked out. */
type KeptAnalysis = { record: string; method: string; report: string };

export function findAnalysis(store: Store, sessionId: string): KeptAnalysis | undefined {
  return store.get("SELECT record, method, report FROM analyses WHERE session_id = ?", sessionId);
}

export function putAnalysis(store: Store, sessionId: string, { record, method, report }: KeptAnalysis): void {
  store.run("INSERT OR REPLACE INTO analyses VALUES (?, ?, ?, ?)", sessionId, record, method, report);
}

/** A session's forecasts as JSON, if they were worked out from these inputs. */
export function findForecasts(store: Store, name: string, inputs: string): string | undefined {
  const sql = "SELECT forecasts FROM forecasts WHERE name = ? AND inputs = ?";
  return store.get<{ forecasts: string }>(sql, name, inputs)?.forecasts;
}

export function putForecasts(store: Store, name: string, inputs: string, forecasts: string): void {
  store.run("INSERT OR REPLACE INTO forecasts VALUES (?, ?, ?)", name, inputs, forecasts);
}
