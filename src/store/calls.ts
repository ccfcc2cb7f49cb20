import type { CallRecord, Cost, Usage } from "../core/call.ts";
import { findPacks, type LogOrigin, takePack } from "./packs.ts";
import type { SqlValue, Store } from "./store.ts";

export type StoredCall = CallRecord & { id: number; sessionId: string };

type Label = "project" | "branch" | "subagentType";

/** `input` is `null` when the provider reported no usage. */
type Row = Omit<StoredCall, "usage" | "service" | "cost" | "quota" | "optimization" | "cacheChanges" | Label> &
  Omit<Usage, "input"> &
  Cost & { input: number | null } & Record<
    Label | "tier" | "region" | "quota" | "optimization" | "cacheChanges",
    string | null
  >;

const INSERT = `INSERT INTO calls (session_id, at, latency_ms, provider, model, response_id, thread, subagent, project,
  branch, subagent_type, purpose, billing, outcome, http_status, input, cache_read, cache_write, cache_write_long, output, reasoning, web_searches,
  tier, region, usd, gap, quota, optimization, called_tool, cache_changes, line_id, request_id, log_key, repeated)
  VALUES (${"?, ".repeat(33)}EXISTS (SELECT 1 FROM matched_calls WHERE history_id = ?))`;

/** Returns the call's row id. Response ids are not unique, because some gateways repeat one. */
export function insertCall(store: Store, sessionId: string, call: CallRecord, origin?: Partial<LogOrigin>): number {
  const { usage, service, cost } = call;
  // biome-ignore format: one line for each group of columns
  const values: (SqlValue | undefined)[] = [
    sessionId, call.at, call.latencyMs, call.provider, call.model, call.responseId, call.thread, call.subagent, call.project,
    call.branch, call.subagentType, call.purpose, call.billing, call.outcome, call.httpStatus,
    usage?.input, usage?.cacheRead, usage?.cacheWrite, usage?.cacheWriteLong, usage?.output, usage?.reasoning, usage?.webSearches,
    service.tier, service.region, cost.usd, cost.gap,
    call.quota.length > 0 ? JSON.stringify(call.quota) : null,
    call.optimization && JSON.stringify(call.optimization),
    call.calledTool, call.cacheChanges && JSON.stringify(call.cacheChanges),
    origin?.lineId, origin?.requestId, origin?.key, origin?.key,
  ];
  return store.run(INSERT, ...values.map((value) => value ?? null)).lastInsertRowid;
}

/** The row id of a recorded call that came from this line of a pending file. */
export function findCallByLine(store: Store, { responseId, at }: CallRecord, lineId: string): number | undefined {
  const sql = "SELECT id FROM calls WHERE response_id IS ? AND at = ? AND log_key IS NULL AND line_id = ?";
  return store.get<{ id: number }>(sql, responseId, at, lineId)?.id;
}

/** Gives each call in these packs its row. */
export function unpackCalls(store: Store, packIds: Iterable<number>): void {
  for (const id of packIds) {
    store.transaction(() => {
      for (const call of takePack(store, id)) insertCall(store, call.sessionId, call, call);
    });
  }
}

const unpackSession = (store: Store, id: string): void => unpackCalls(store, findPacks(store, "session_id = ?", id));

/** Enough of an agent's history to show a user's habits, and little enough not to hold up a request. */
function unpackLatest(store: Store, agent: string): void {
  const latest = "SELECT id FROM sessions WHERE kind = 'history' AND agent = ? ORDER BY ended_at DESC LIMIT 20";
  unpackCalls(store, findPacks(store, `session_id IN (${latest})`, agent));
}

function toCall(row: Row): StoredCall {
  const { id, sessionId, at, latencyMs, provider, model, responseId, thread, subagent, purpose, billing } = row;
  const { input, cacheRead, cacheWrite, cacheWriteLong, output, reasoning, webSearches } = row;
  const { project, branch, subagentType, outcome, httpStatus, tier, region, usd, gap, quota, optimization } = row;
  const { calledTool, cacheChanges } = row;
  // biome-ignore format: the plain columns on one line
  return {
    id, sessionId, at, latencyMs, provider, model, responseId, thread, subagent, purpose, billing, outcome, httpStatus,
    ...(project && { project }), ...(branch && { branch }), ...(subagentType && { subagentType }),
    ...(calledTool && { calledTool }), ...(cacheChanges && { cacheChanges: JSON.parse(cacheChanges) }),
    usage: input === null ? null : { input, cacheRead, cacheWrite, cacheWriteLong, output, reasoning, webSearches },
    service: { ...(tier && { tier }), ...(region && { region }) },
    cost: { usd, gap },
    quota: quota ? JSON.parse(quota) : [],
    optimization: optimization ? JSON.parse(optimization) : null,
  };
}

/** The calls that meet an SQL condition on the table's columns, in the order that they were sent. */
function selectCalls(store: Store, condition: string, ...values: SqlValue[]): StoredCall[] {
  const sql = `SELECT id, session_id AS sessionId, at, latency_ms AS latencyMs, provider, model, response_id AS responseId,
    thread, subagent, project, purpose, billing, outcome, http_status AS httpStatus, input, cache_read AS cacheRead,
    cache_write AS cacheWrite, cache_write_long AS cacheWriteLong, output, reasoning, web_searches AS webSearches,
    branch, subagent_type AS subagentType, tier, region, usd, gap, quota, optimization, called_tool AS calledTool, cache_changes AS cacheChanges
    FROM calls WHERE ${condition} ORDER BY at, id`;
  return store.all<Row>(sql, ...values).map(toCall);
}

export function callsInSession(store: Store, sessionId: string): StoredCall[] {
  unpackSession(store, sessionId);
  return selectCalls(store, "session_id = ?", sessionId);
}

/** A session's calls from a time on, without those that count in another session. */
export function countedCalls(store: Store, sessionId: string, since: number): StoredCall[] {
  unpackSession(store, sessionId);
  return selectCalls(store, "session_id = ? AND at >= ? AND NOT repeated", sessionId, since);
}

/** An agent's latest completed calls since a time, recorded or imported. */
export function latestAgentCalls(
  store: Store,
  agent: string,
  since: number,
  limit: number,
  before: number,
): StoredCall[] {
  unpackLatest(store, agent);
  const condition = `id IN (SELECT id FROM calls WHERE session_id IN (SELECT id FROM sessions WHERE agent = ?)
    AND at BETWEEN ? AND ? AND outcome = 'complete' AND purpose = 'turn' AND NOT repeated ORDER BY at DESC LIMIT ?)`;
  return selectCalls(store, condition, agent, since, before, limit);
}

/** The last completed calls of the sessions that have lately optimized an agent. */
export function lastOptimizedCalls(store: Store, agent: string, since: number): StoredCall[] {
  const condition = `id IN (SELECT calls.id FROM (SELECT id FROM sessions WHERE agent = ?1 AND optimized
      AND coalesce(ended_at, ?2) >= ?2 ORDER BY ended_at IS NULL DESC, coalesce(ended_at, started_at) DESC LIMIT 20) AS recent
    CROSS JOIN calls ON calls.id IN (SELECT id FROM calls WHERE session_id = recent.id ORDER BY id DESC LIMIT ?3)
    WHERE at >= ?2 AND outcome = 'complete' ORDER BY calls.id DESC LIMIT ?3)`;
  return selectCalls(store, condition, agent, since, 1000);
}

/** The call of a session that reported a quota at that time. */
export function quotaCallAt(store: Store, sessionId: string, at: number): StoredCall | undefined {
  unpackCalls(store, findPacks(store, "session_id = ? AND ? BETWEEN first_at AND last_at", sessionId, at));
  return selectCalls(store, "session_id = ? AND at = ? AND quota IS NOT NULL", sessionId, at).at(-1);
}

/** The threads that have had a call through `wrap` or `trial` since a time. */
export function proxiedThreads(store: Store, since: number): string[] {
  const sql = `SELECT DISTINCT thread FROM calls
    WHERE at >= ? AND thread IS NOT NULL AND session_id IN (SELECT id FROM sessions WHERE kind IN ('wrap', 'trial'))`;
  return store.all<{ thread: string }>(sql, since).map(({ thread }) => thread);
}

/** Enough to show a user's habits, and read in a few milliseconds. */
const RECENT_CALLS = 4000;

type RecentCall = Pick<CallRecord, "at" | "thread" | "purpose" | "calledTool"> & {
  sessionId: string;
  /** When `wrap` or `trial` saw its client exit, or its run ended. */
  closedAt: number | null;
  isLong: number;
};

/** An agent's latest calls before a time, recorded or imported, oldest first. Subagents and uncached side calls are left out. */
export function recentAgentCalls(store: Store, agent: string, before: number): RecentCall[] {
  unpackLatest(store, agent);
  const sql = `SELECT at, thread, purpose, called_tool AS calledTool, session_id AS sessionId,
      iif(kind IN ('wrap', 'trial', 'run'), ended_at, NULL) AS closedAt, cache_changes ->> 'sentTtl' IS 'long' AS isLong
    FROM (SELECT id, kind, ended_at FROM sessions WHERE agent = ?1 AND kind != 'eval' AND started_at < ?2
      ORDER BY coalesce(ended_at, started_at) DESC LIMIT 200) AS recent
    CROSS JOIN calls ON calls.id IN (SELECT id FROM calls WHERE session_id = recent.id ORDER BY id DESC LIMIT ?3)
    WHERE at < ?2 AND subagent IS NULL AND outcome != 'rejected' AND NOT repeated
    AND coalesce(cache_read + coalesce(cache_write, 0), 1) > 0 LIMIT ?3`;
  return store.all<RecentCall>(sql, agent, before, RECENT_CALLS).sort((a, b) => a.at - b.at);
}

export const newestCallId = (store: Store): number =>
  store.get<{ id: number }>("SELECT max(id) AS id FROM calls")?.id ?? 0;

export function deleteCall(store: Store, id: number): void {
  store.run("DELETE FROM calls WHERE id = ?", id);
}

const PAGE_SIZE = 1000;

type CallKey = { id: number; at: number; thread: string | null; project: string | null; repeated: number };

/** A session's calls from a time on, in the order that they were sent. */
export function listCallKeys(store: Store, sessionId: string, since = 0): CallKey[] {
  unpackSession(store, sessionId);
  const sql = "SELECT id, at, thread, project, repeated FROM calls WHERE session_id = ? AND at >= ? ORDER BY at, id";
  return store.all<CallKey>(sql, sessionId, since);
}

/** Reads the calls a page at a time, anew for each iteration unless they fit in one. */
export function pagedCalls(store: Store, ids: number[]): Iterable<StoredCall> {
  let page: StoredCall[] | undefined;
  return {
    *[Symbol.iterator]() {
      for (let start = 0; start < ids.length; start += PAGE_SIZE) {
        if (!page || ids.length > PAGE_SIZE)
          page = selectCalls(
            store,
            "id IN (SELECT value FROM json_each(?))",
            JSON.stringify(ids.slice(start, start + PAGE_SIZE)),
          );
        yield* page;
      }
    },
  };
}

// A call that is priced in part has a side call or a fee whose price is unknown, and its row cannot tell them apart.
const REPRICED = { unpriced: "gap = 'unpriced' AND usd = 0", imported: "+log_key IS NOT NULL" };

/** Gives those calls after `afterId` the cost that `price` returns, a page in each transaction. */
export function repriceCalls(
  store: Store,
  which: keyof typeof REPRICED,
  afterId: number,
  price: (call: StoredCall) => Cost,
): void {
  const page = `id IN (SELECT id FROM calls WHERE id > ? AND ${REPRICED[which]} ORDER BY id LIMIT ${PAGE_SIZE})`;
  for (let last = afterId, more = last < newestCallId(store); more; ) {
    store.transaction(() => {
      const calls = selectCalls(store, page, last);
      for (const call of calls) {
        const { usd, gap } = price(call);
        const changed = usd !== call.cost.usd || gap !== call.cost.gap;
        if (changed) store.run("UPDATE calls SET usd = ?, gap = ? WHERE id = ?", usd, gap, call.id);
      }
      last = Math.max(last, ...calls.map(({ id }) => id));
      more = calls.length === PAGE_SIZE;
    });
  }
}
