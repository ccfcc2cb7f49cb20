import type { CallRecord } from "../core/call.ts";
import type { Block } from "../core/prompt.ts";
import type { Store } from "./store.ts";
import { readStoredText } from "./texts.ts";

// A conversation's past, read from its recorded requests. A client's thread id outlasts a compaction and a resume, and
// each subagent has an id of its own.

type Thread = Pick<CallRecord, "thread" | "subagent">;
type BlockRow = Pick<Block, "kind"> & { id: number; reference: string } & Record<"tool" | "callId", string | null>;

/** A shorter id may be a counter, which other conversations have too. */
const RANDOM_ID_CHARS = 20;

/** The blocks of the chains that end at the ids which `tips` selects, oldest first. */
const selectChains = (tips: string): string => `WITH RECURSIVE chain (id) AS (
    ${tips} UNION SELECT previous FROM blocks JOIN chain USING (id))
  SELECT id, kind, tool, call_id AS callId, text_reference AS reference FROM blocks JOIN chain USING (id) ORDER BY id`;

/** A client's side requests, as for a title, have the thread's id but no tools. */
const THREAD_TIPS = `SELECT asked FROM calls JOIN requests ON call_id = calls.id JOIN sessions ON sessions.id = session_id
  WHERE thread = ? AND log_key IS NULL AND subagent IS ? AND tenant IS ? AND calls.id <= ? AND preamble IN (
    WITH RECURSIVE back (tip, id) AS (
      SELECT preamble, preamble FROM calls JOIN requests ON call_id = calls.id WHERE thread = ? AND log_key IS NULL
      UNION SELECT tip, previous FROM blocks JOIN back USING (id) WHERE kind = 'system')
    SELECT tip FROM back JOIN blocks USING (id) WHERE kind = 'tool_schema')`;

const hasRandomId = ({ kind, callId }: { kind: string; callId?: string | null }): boolean =>
  kind === "tool_call" && (callId ?? "").length >= RANDOM_ID_CHARS && !callId?.includes("#");

/**
 * A fork begins with its parent's very blocks, so its first tool call was stored by a request of the parent's. It
 * inherits what came before that request, and nothing that the parent did later.
 */
function readThread(store: Store, { thread, subagent }: Thread, tenant: string | null, lastCall: number): BlockRow[] {
  const rows = store.all<BlockRow>(selectChains(THREAD_TIPS), thread, subagent, tenant, lastCall, thread);
  const first = rows.find(hasRandomId);
  const sql = `SELECT calls.id, thread, subagent FROM requests JOIN calls ON calls.id = call_id
    WHERE asked >= ? ORDER BY asked, call_id LIMIT 1`;
  const origin = first && store.get<Thread & { id: number }>(sql, first.id);
  const isInherited =
    origin?.thread && origin.id < lastCall && (origin.thread !== thread || origin.subagent !== subagent);
  if (!first || !isInherited) return rows;
  const inherited = readThread(store, origin, tenant, origin.id);
  // What the parent's request held after the first call, a fork from an earlier turn never saw.
  return [...inherited.filter(({ id }) => id < first.id), ...rows];
}

/** Without a thread id, a conversation is traced through the calls that each compaction kept. */
function readBefore(store: Store, callId: string | null | undefined): BlockRow[] {
  if (!callId) return [];
  const tip = "SELECT min(id) FROM blocks WHERE call_id = ? AND (chain_hash GLOB ? OR chain_hash GLOB ?)";
  // A chain's hash starts with its tenant's prefix. Format 1 had no tenants.
  const own = store.prefix ? [`${store.prefix}*`, ""] : ["[0-9a-f]*", "format 1:*"];
  const rows = store.all<BlockRow>(selectChains(tip), callId, ...own);
  const oldest = rows.find(hasRandomId)?.callId;
  return oldest === callId ? rows : [...readBefore(store, oldest), ...rows];
}

/** All that is still stored of the conversation that these blocks belong to, oldest first. Texts may repeat. */
export function readEarlierBlocks(
  store: Store,
  caller: Thread & { tenant?: string | undefined },
  blocks: Block[],
): Block[] {
  const rows = caller.thread
    ? readThread(store, caller, caller.tenant ?? null, Number.MAX_SAFE_INTEGER)
    : readBefore(store, blocks.find(hasRandomId)?.callId);
  const texts = new Map<string, string>();
  return rows.map(({ kind, tool, callId, reference }) => {
    if (!texts.has(reference)) texts.set(reference, readStoredText(store, reference) ?? "");
    return { kind, tool: tool ?? undefined, callId: callId ?? undefined, text: texts.get(reference) as string };
  });
}

export function hasFirstTool(store: Store, { thread, subagent }: Thread): boolean {
  return (
    store.get("SELECT 1 FROM first_tool_threads WHERE thread = ? AND subagent IS ?", thread, subagent) !== undefined
  );
}

export function forgetFirstTool(store: Store, { thread, subagent }: Thread): void {
  store.run("DELETE FROM first_tool_threads WHERE thread = ? AND subagent IS ?", thread, subagent);
}
