import { type CallFilter, sessionMatcher } from "../history/filter.ts";
import { hasLogs, loggedRequests } from "../history/past-sessions.ts";
import { listCallKeys, pagedCalls } from "../store/calls.ts";
import { requestReader } from "../store/requests.ts";
import { findSession, listenerConversation, listSessions, type Session, type SessionKind } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import type { SessionRecord } from "./lineage.ts";
import { RECORDED_KINDS } from "./summary.ts";

export type SessionScan = CallFilter & { since: number };

/** Small, plain data. `id` is the one by which a user can ask for it, and no call is also in another session. */
export type ListedSession = { id: string; session: Session; callIds: number[]; firstAt: number };

/** The sessions of these kinds, newest first. A listener's one session is listed as one for each conversation. */
export function* listByKind(store: Store, kinds: SessionKind[], scan: SessionScan): Generator<ListedSession> {
  const { since, until = Number.POSITIVE_INFINITY } = scan;
  const isWanted = sessionMatcher(scan);
  for (const session of listSessions(store, kinds)) {
    if (session.kind === "history" && (session.endedAt ?? 0) < since) continue;
    const isListener = session.kind === "listener";
    const keys = listCallKeys(store, session.id, since).filter(({ repeated, at }) => !repeated && at < until);
    for (const own of Map.groupBy(keys, ({ thread }) => isListener && thread).values()) {
      const { id, project } = isListener ? listenerConversation(store, session, own) : session;
      if (!isWanted({ ...session, project })) continue;
      const callIds = own.map((key) => key.id);
      yield {
        id: findSession(store, id)?.id ?? session.id,
        session: { ...session, project },
        callIds,
        firstAt: own[0]?.at ?? since,
      };
    }
  }
}

/** Imported sessions, and then recorded ones. */
export function* sessionsSince(store: Store, scan: SessionScan): Generator<ListedSession> {
  yield* listByKind(store, ["history"], scan);
  yield* listByKind(store, RECORDED_KINDS, scan);
}

export function openSession(
  store: Store,
  { session, callIds }: Pick<ListedSession, "session" | "callIds">,
): SessionRecord {
  let logged: ReturnType<typeof loggedRequests> | undefined;
  function openReader(): ReturnType<SessionRecord["openReader"]> {
    if (session.kind !== "history") return requestReader(store);
    logged ??= loggedRequests(store, session.id);
    return logged;
  }
  return { session, callIds, calls: pagedCalls(store, callIds), openReader };
}

/** Whether its requests can still be read. It is quick to tell. */
export function isReadable(store: Store, { session, callIds }: ListedSession): boolean {
  if (session.kind === "history") return hasLogs(store, session.id);
  const first = callIds.values().map(requestReader(store)).find(Boolean);
  return first?.asked.every(({ textGone }) => !textGone) ?? false;
}
