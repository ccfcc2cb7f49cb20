// A survey is what one session says about its prefix: what it was given, what it used, and how large its calls were.
// It is kept, so that a use still counts after the agent has deleted the log.
import { attempt } from "../../core/error.ts";
import { type AgentPrefix, itemKey, type PrefixItem } from "../../core/prefix.ts";
import { type Block, isFromModel } from "../../core/prompt.ts";
import { estimateTokens } from "../../core/tokens.ts";
import { VERSION } from "../../core/version.ts";
import { findSurvey, putSurvey } from "../../store/prefixes.ts";
import type { Store } from "../../store/store.ts";
import { withoutKeys } from "../attribution/names.ts";
import { type BlockOrigin, createBlockClassifier } from "../attribution/sources.ts";
import { inputTokens } from "../call-price.ts";
import { type LinkedCall, linkCalls, type SessionRecord } from "../lineage.ts";

export type Survey = AgentPrefix & {
  /** It passed through Caveman, so its items are the whole prefix. A log shows only some. */
  isRecorded: boolean;
  /** The calls whose requests could be read. Any other may have used anything. */
  callsRead: number;
  /** By `itemKey`. */
  uses: Record<string, number>;
  /** The provider's counts, subagents left out. `firstInput` is of the first call, unless that resumed a conversation. */
  counts: { calls: number; input: number; uncached: number; firstInput?: number };
};

/** One entry for each item, with its schemas apart from its lines in lists. */
export function sumItems(origins: BlockOrigin[]): PrefixItem[] {
  const items = new Map<string, PrefixItem>();
  for (const { item } of origins) {
    if (!item) continue;
    const total = items.getOrInsert(`${itemKey(item)} ${item.isSchema}`, { ...item, tokens: 0 });
    total.tokens += item.tokens;
  }
  return [...items.values()].filter(({ tokens }) => tokens > 0);
}

/** The items of a request that was sent in the folder `project`. */
export function itemizeRequest(blocks: Block[], project: string): PrefixItem[] {
  const classify = createBlockClassifier(project, project);
  return sumItems(blocks.flatMap((block) => classify(block, estimateTokens(block.text))));
}

/** Takes a session's calls in order. */
export function createSurveyor({ session }: SessionRecord): { add(link: LinkedCall): void; finish(): Survey } {
  const { agent, project, kind } = session;
  const counts: Survey["counts"] = { calls: 0, input: 0, uncached: 0 };
  const uses = new Map<string, number>();
  const seen = new WeakSet<object>();
  const listed = new Map<string, PrefixItem>();
  let opening: PrefixItem[] | undefined;
  let at: number | undefined;
  let callsRead = 0;
  let hasSubagentCalls = false;

  return {
    add({ call, sent, added, continues }) {
      at ??= call.at;
      hasSubagentCalls ||= call.subagent !== null;
      const fresh = (continues ? added : sent).filter((block) => !seen.has(block) && seen.add(block));
      if (sent.length > 0 && !sent.at(-1)?.textGone) callsRead++;
      for (const key of fresh.flatMap((block) => block.uses)) uses.set(key, (uses.get(key) ?? 0) + 1);
      if (call.subagent !== null || call.purpose !== "turn" || !call.usage) return;
      // A client's side calls, such as the one that titles the session, have no tools.
      if (kind !== "history" && sent.length > 0 && sent[0]?.kind !== "tool_schema") return;
      counts.calls++;
      counts.input += inputTokens(call);
      counts.uncached += inputTokens(call) - (call.usage.cacheRead ?? 0);
      const items = sumItems((opening ? fresh : sent).flatMap(({ origins }) => origins));
      if (!opening && sent.length > 0 && !sent.some(isFromModel)) counts.firstInput = inputTokens(call);
      opening ??= items;
      for (const item of items) listed.getOrInsert(itemKey(item), item);
    },
    finish() {
      // A server that connects late is listed after the first call.
      for (const item of opening ?? []) listed.delete(itemKey(item));
      const items = [...(opening ?? []), ...listed.values()];
      const named = Object.fromEntries([...uses].map(([key, count]) => [withoutKeys(key), count]));
      const isRecorded = kind !== "history";
      // Without the logs of its subagents, a session does not show all that it used.
      if (!isRecorded && !hasSubagentCalls && uses.has(itemKey({ kind: "tool", name: "Agent" }))) callsRead = 0;
      return { agent, project, at: at ?? session.startedAt, items, isRecorded, callsRead, uses: named, counts };
    },
  };
}

type Surveyed = Pick<SessionRecord, "session" | "callIds">;

function findKept(
  store: Store,
  { session, callIds }: Surveyed,
): { key: string; stamp: string; kept?: Survey; isCurrent: boolean } {
  // A listener's session is many conversations.
  const key = `${session.id} ${session.kind === "listener" ? callIds[0] : ""}`;
  const stamp = `${VERSION} ${callIds.length} ${callIds.at(-1)}`;
  const row = findSurvey(store, key);
  return { key, stamp, kept: row && JSON.parse(row.survey), isCurrent: row?.stamp === stamp };
}

/** The survey of a whole session, unless that has changed since. */
export function keptSurvey(store: Store, session: Surveyed): Survey | undefined {
  const { kept, isCurrent } = findKept(store, session);
  return isCurrent ? kept : undefined;
}

/** The kept survey, or else a new one. Pass `made` where the session has just been read. */
export function surveySession(store: Store, record: SessionRecord, made?: Survey): Survey {
  const { key, stamp, kept, isCurrent } = findKept(store, record);
  if (kept && isCurrent) return kept;
  const fresh = made ?? readSurvey(record);
  const survey = kept && kept.callsRead > fresh.callsRead ? { ...kept, uses: { ...fresh.uses, ...kept.uses } } : fresh;
  // A locked or read-only store still gives its report.
  attempt(() => putSurvey(store, key, stamp, JSON.stringify(survey)));
  return survey;
}

function readSurvey(record: SessionRecord): Survey {
  const { project } = record.session;
  const surveyor = createSurveyor(record);
  for (const link of linkCalls(record, createBlockClassifier(project, project))) surveyor.add(link);
  return surveyor.finish();
}
