// How far each log has been read, and which rows of `calls` are copies of one call.
import type { CallRecord } from "../core/call.ts";
import { DAY_MS } from "../core/numbers.ts";
import { findPacks } from "./packs.ts";
import type { Session } from "./sessions.ts";
import type { Store } from "./store.ts";

/** What a log is of: its session, how that was paid for, its thread, and those that it was forked or spawned from. */
export type LogSubject = { session: string; billing?: CallRecord["billing"]; thread?: string; parents?: string[] };

/** A history file as it was when last read. The row outlives the file. `subject` is a `LogSubject` as JSON. */
export type ImportedFile = Record<"path" | "agent" | "cursor" | "subject", string> &
  Record<"size" | "modifiedAt" | "skippedLines", number>;

export function listImportedFiles(store: Store): Map<string, ImportedFile> {
  const sql = `SELECT path, agent, size, modified_at AS modifiedAt, cursor, bad_lines AS skippedLines, state AS subject
    FROM imported_files`;
  return new Map(store.all<ImportedFile>(sql).map((file) => [file.path, file]));
}

export function putImportedFile(store: Store, file: Omit<ImportedFile, "subject">, about?: LogSubject): ImportedFile {
  const { path, agent, size, modifiedAt, cursor, skippedLines } = file;
  const subject = JSON.stringify(about ?? {}, ["session", "billing", "thread", "parents"]);
  const sql = "INSERT OR REPLACE INTO imported_files VALUES (?, ?, ?, ?, ?, ?, ?)";
  store.run(sql, path, agent, size, modifiedAt, cursor, skippedLines, subject);
  return { ...file, subject };
}

/** Response ids are random, so their index is written all over, and the same pages again and again. */
export function prepareForImport(store: Store): void {
  store.exec("PRAGMA cache_size = -8000; PRAGMA wal_autocheckpoint = 16000");
}

export function addSessionFile(store: Store, sessionId: string, path: string): void {
  store.run("INSERT OR IGNORE INTO session_files VALUES (?, ?)", sessionId, path);
}

export function sessionFiles(store: Store, sessionId: string): Pick<ImportedFile, "path" | "agent">[] {
  const sql =
    "SELECT path, agent FROM session_files JOIN imported_files USING (path) WHERE session_id = ? ORDER BY path";
  return store.all(sql, sessionId);
}

export function filesOfThread(store: Store, thread: string): string[] {
  const sql = "SELECT path FROM imported_files WHERE state ->> 'thread' = ?";
  return store.all<{ path: string }>(sql, thread).map(({ path }) => path);
}

const WITH_BILLING =
  "SELECT session_id FROM session_files JOIN imported_files USING (path) WHERE state ->> 'billing' IS NOT NULL";

/** False for an imported session whose log does not say whether a key or a subscription paid. It is priced as with a key. */
export function isPayerKnown(store: Store, { id, kind }: Session): boolean {
  const onPlan = "SELECT session_id FROM calls WHERE billing = 'subscription' AND session_id = ?";
  return (
    kind !== "history" || store.get(`${WITH_BILLING} AND session_id = ? UNION ALL ${onPlan}`, id, id) !== undefined
  );
}

export function sessionsWithoutBilling(store: Store): Set<string> {
  const sql = `SELECT id FROM sessions WHERE kind = 'history' AND id NOT IN (${WITH_BILLING})`;
  return new Set(store.all<{ id: string }>(sql).map(({ id }) => id));
}

export function readMark(store: Store, name: string): string | undefined {
  return store.get<{ value: string }>("SELECT value FROM import_marks WHERE name = ?", name)?.value;
}

export function putMark(store: Store, name: string, value: string): void {
  store.run("INSERT OR REPLACE INTO import_marks VALUES (?, ?)", name, value);
}

type CallOrigin = {
  callId: number;
  id: string;
  lineId: string;
  subagent: string | null;
  cacheWriteLong: number | null;
};

/** Where the logs have each call of a session, by the call's row id. */
export function logOrigins(store: Store, sessionId: string): Map<number, CallOrigin> {
  const sql = `SELECT id AS callId, log_key AS id, line_id AS lineId, subagent, cache_write_long AS cacheWriteLong
    FROM calls WHERE session_id = ?`;
  return new Map(store.all<CallOrigin>(sql, sessionId).map((row) => [row.callId, row]));
}

/**
 * What tells one call from another. `input` is all input, 0 when unknown, and an unknown `output` is -1. A recorded call
 * has no `key`, and one that was imported in format 1 no `lineId`.
 */
export type CallDigest = Pick<CallRecord, "responseId" | "at" | "thread" | "subagent" | "outcome"> &
  Record<"id" | "input" | "output", number> &
  Record<"key" | "sessionId", string> &
  Record<"lineId" | "requestId", string | null>;

const DIGESTS = `SELECT id, log_key AS key, session_id AS sessionId, response_id AS responseId, line_id AS lineId,
  request_id AS requestId, at, thread, subagent, outcome, coalesce(output, -1) AS output,
  coalesce(input + coalesce(cache_read, 0) + coalesce(cache_write, 0), 0) AS input FROM calls`;

export function findLoggedCalls(store: Store, keys: string[]): CallDigest[] {
  return store.all(`${DIGESTS} JOIN (SELECT value FROM json_each(?)) ON log_key = value`, JSON.stringify(keys));
}

/** The input and output of each call recorded since a time, as `1200 40`, or `1200 partial` for one cut short. */
export function proxiedCounts(store: Store, since: number): string[] {
  const calls = store.all<CallDigest>(`${DIGESTS} WHERE log_key IS NULL AND at >= ?`, since);
  return calls.map(({ input, output, outcome }) => `${input} ${outcome === "partial" ? outcome : output}`);
}

export function hasLoggedRows(store: Store): boolean {
  const sql = "SELECT 1 FROM calls WHERE log_key IS NOT NULL UNION ALL SELECT 1 FROM matched_calls LIMIT 1";
  return store.get(sql) !== undefined;
}

/** Whether any of these keys is that of a call with a row. Format 1 kept only the key of a recorded call's copy. */
export function isAnyLogged(store: Store, keys: string[]): boolean {
  const sql = `SELECT 1 FROM json_each(?) WHERE EXISTS (SELECT 1 FROM calls WHERE log_key = value)
    OR EXISTS (SELECT 1 FROM matched_calls WHERE history_id = value)`;
  return keys.length > 0 && store.get(sql, JSON.stringify(keys)) !== undefined;
}

const UNPAIRED_RECORDED = `FROM calls WHERE id > ?1 AND log_key IS NULL AND id NOT IN (SELECT call_id FROM matched_calls)`;

/** What may lead from the recorded calls after `afterId` to packed copies of them: their ids, threads and days. */
export function findPackedTwins(store: Store, afterId: number): { responseIds: string[]; packIds: number[] } {
  const ids = store.all<{ id: string }>(
    `SELECT response_id AS id ${UNPAIRED_RECORDED} AND response_id IS NOT NULL`,
    afterId,
  );
  const near = `thread IN (SELECT thread ${UNPAIRED_RECORDED}) OR id IN (SELECT packs.id
    FROM (SELECT DISTINCT at / ${DAY_MS} AS day ${UNPAIRED_RECORDED}) CROSS JOIN packs
    WHERE day BETWEEN first_at / ${DAY_MS} - 1 AND last_at / ${DAY_MS} + 1)`;
  return { responseIds: ids.map(({ id }) => id), packIds: findPacks(store, near, afterId) };
}

/** Whether any call is keyed by this id and its line. */
export function isIdReused(store: Store, id: string): boolean {
  return store.get("SELECT 1 FROM calls WHERE log_key > ? AND log_key < ?", `${id}#`, `${id}$`) !== undefined;
}

/** The calls on either side that have no partner yet, and may be or have one among those after `afterId`. */
export function unpairedCalls(store: Store, afterId: number): Record<"recorded" | "logged", CallDigest[]> {
  if (!store.get("SELECT 1 FROM calls WHERE log_key IS NULL")) return { recorded: [], logged: [] };
  // Codex logs a call only when its tools have finished, which can wait on the user for hours.
  const since = (store.get<{ at: number }>("SELECT min(at) AS at FROM calls WHERE id > ?", afterId)?.at ?? 0) - DAY_MS;
  const unmatched = `${DIGESTS} WHERE NOT repeated AND log_key IS NULL AND outcome != 'rejected' AND purpose != 'keepalive'
    AND id NOT IN (SELECT call_id FROM matched_calls)
    AND (at >= ? OR response_id IN (SELECT response_id FROM calls WHERE id > ?)) ORDER BY at`;
  const recorded = store.all<CallDigest>(unmatched, since, afterId);
  const ids = JSON.stringify(recorded.map(({ responseId }) => responseId));
  const candidates = `${DIGESTS} WHERE NOT repeated AND +log_key IS NOT NULL
    AND iif(response_id IS NULL, at >= ?, response_id IN (SELECT value FROM json_each(?))) ORDER BY at`;
  return { recorded, logged: recorded.length > 0 ? store.all(candidates, since, ids) : [] };
}

export function pairCalls(store: Store, logged: CallDigest, recorded: CallDigest): void {
  store.run("INSERT OR IGNORE INTO matched_calls VALUES (?, ?)", logged.key, recorded.id);
  store.run("UPDATE calls SET repeated = 1 WHERE id = ?", logged.id);
}

/** A listener's calls are told apart by their thread, which not every client sends. */
export function takeThreadsFromLogs(store: Store, afterId: number): void {
  const sql = `UPDATE calls SET thread = pairs.thread FROM (SELECT call_id, logged.id, logged.thread FROM matched_calls
      CROSS JOIN calls AS logged ON logged.log_key = history_id) AS pairs
    WHERE calls.id = pairs.call_id AND max(calls.id, pairs.id) > ? AND calls.thread IS NOT pairs.thread
    AND calls.session_id IN (SELECT id FROM sessions WHERE kind = 'listener')`;
  store.run(sql, afterId);
}

/** Requests do not name their branch, and few name their subagent. */
export function takeLabelsFromLogs(store: Store, afterId: number): void {
  const sql = `UPDATE calls SET branch = pairs.branch, subagent = coalesce(calls.subagent, pairs.subagent),
      subagent_type = pairs.subagent_type
    FROM (SELECT call_id, logged.id, branch, subagent, subagent_type FROM matched_calls
      CROSS JOIN calls AS logged ON logged.log_key = history_id) AS pairs
    WHERE calls.id = pairs.call_id AND max(calls.id, pairs.id) > ? AND coalesce(pairs.branch, pairs.subagent) IS NOT NULL`;
  store.run(sql, afterId);
}

/** An agent that records its own calls may run under a proxy that records them too. */
export function markProxiedRuns(store: Store, afterId: number): void {
  const pairs = `SELECT own.id FROM calls AS own JOIN calls AS proxied USING (response_id)
    WHERE own.session_id IN (SELECT id FROM sessions WHERE kind IN ('run', 'eval', 'adapter')) AND proxied.log_key IS NULL
    AND max(own.id, proxied.id) > ? AND (SELECT kind FROM sessions WHERE id = proxied.session_id) IN ('trial', 'wrap', 'listener')
    AND proxied.at BETWEEN own.at AND own.at + own.latency_ms
    AND (own.output IS proxied.output OR 'partial' IN (own.outcome, proxied.outcome))`;
  store.run(`UPDATE calls SET repeated = 1 WHERE id IN (${pairs})`, afterId);
}
