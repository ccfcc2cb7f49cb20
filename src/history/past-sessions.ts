import { existsSync } from "node:fs";
import type { Block } from "../core/prompt.ts";
import { filesOfThread, logOrigins, sessionFiles } from "../store/imports.ts";
import type { CallRequest } from "../store/requests.ts";
import type { Store } from "../store/store.ts";
import { type BlockChain, type LoggedRequests, lineKey } from "./source.ts";
import { findHistorySource } from "./sources/index.ts";

export const hasLogs = (store: Store, sessionId: string): boolean =>
  sessionFiles(store, sessionId).some(({ path }) => existsSync(path));

/**
 * As `requestReader` gives for recorded calls. A call has no request when its file has been deleted, or when it is one
 * of Claude Code's compactions. Logs leave things out, most often the tool schemas and the system prompt.
 * A session's files are read when its first request is asked for, and none of their text goes into the store.
 */
export function loggedRequests(store: Store, sessionId: string): (callId: number) => CallRequest<Block> | undefined {
  const origins = logOrigins(store, sessionId);
  const longCacheCalls = origins.values().filter(({ cacheWriteLong }) => cacheWriteLong);
  const hasLongCache = new Set(longCacheCalls.map(({ subagent }) => subagent));
  let requests: LoggedRequests | undefined;
  let last: { chain: BlockChain; blocks: Block[] } = { chain: undefined, blocks: [] };

  const readFile = ({ path, agent }: { path: string; agent: string }): LoggedRequests =>
    findHistorySource(agent)?.requests(path, sessionId.slice(agent.length + 1), (thread) =>
      filesOfThread(store, thread),
    ) ?? new Map();

  /** A request usually extends the one before it, and so is followed only as far back as that. */
  function listBlocks(chain: BlockChain): Block[] {
    const added: Block[] = [];
    let link = chain;
    for (; link && link !== last.chain; link = link.previous) added.push(link.block);
    last = { chain, blocks: (link ? last.blocks : []).concat(added.reverse()) };
    return last.blocks;
  }

  return (callId) => {
    // A subagent's file may repeat an answer. The session's own file sorts first, and so is put in last.
    requests ??= new Map(
      sessionFiles(store, sessionId)
        .toReversed()
        .flatMap((file) => [...readFile(file)]),
    );
    const origin = origins.get(callId);
    const request = origin && (requests.get(lineKey(origin)) ?? requests.get(origin.id));
    if (!origin || !request) return undefined;
    const asked = request.preamble.concat(listBlocks(request.conversation));
    return {
      cache: hasLongCache.has(origin.subagent) ? "long" : "short",
      asked,
      sent: asked,
      missReason: request.missReason,
      isAveraged: request.isAveraged,
    };
  };
}
