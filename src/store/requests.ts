import { randomUUID } from "node:crypto";
import { sha256 } from "../core/hash.ts";
import { VERY_LARGE } from "../core/memory.ts";
import { type Block, type Prompt, sameBlock } from "../core/prompt.ts";
import { estimateTokens } from "../core/tokens.ts";
import { BLOCK_BYTES, REQUEST_BYTES } from "./migrations.ts";
import type { Store } from "./store.ts";
import { hasRoom, hasText, needsRenewal, readStoredText, storeText } from "./texts.ts";

// A request is two chains of blocks, each block naming the one before it, so a call adds only its new blocks.
// The preamble is a chain of its own: a system prompt that changes on every call must not copy the conversation.

/**
 * `text` is empty, and `textGone` true, once the text has expired or been purged. `textHash` is equal for equal texts
 * even then, and says nothing of their content. `tokens` is a local estimate.
 */
export type StoredBlock = Block & { textHash: string; tokens: number; textGone: boolean };

/** A call's request as the client made it and as the provider got it. They differ only by the optimizer's edits. */
export type CallRequest<B extends Block = Block> = {
  cache: Prompt["cache"];
  asked: B[];
  sent: B[];
  /** Why the call missed the cache, where a log has it from the provider. */
  missReason?: string;
  /** The call's input counts are its share of a total, and say nothing of what the cache did for it. */
  isAveraged?: boolean;
};

const isPreamble = ({ kind }: Block): boolean => kind === "tool_schema" || kind === "system";

/** `chainHash` stands for all the blocks up to and including this one. A text that did not fit has no reference. */
type Link = { block: Block; reference: string | undefined; chainHash: string };

/** The last block of a stored chain. */
type Tip = { id: number | null; usedAt: number };

/** Blocks with a very large text, by its reference. While one is still in memory, no second copy is read. */
const veryLargeBlocks = new Map<string, WeakRef<Block>>();

function noteIfVeryLarge(block: Block, reference: string | undefined): void {
  if (reference && block.text.length >= VERY_LARGE) veryLargeBlocks.set(reference, new WeakRef(block));
}

function readText(store: Store, reference: string): string | undefined {
  const held = veryLargeBlocks.get(reference)?.deref();
  return held && hasText(store, reference) ? held.text : readStoredText(store, reference);
}

/** Stores the blocks' texts. `known` is an earlier chain, whose links are reused for as long as it matches. */
function linkBlocks(store: Store, blocks: Block[], known: Link[]): Link[] {
  const shared = known.findIndex((link, index) => !sameBlock(link.block, blocks[index]));
  const links = shared < 0 ? [...known] : known.slice(0, shared);
  for (const block of blocks.slice(links.length)) {
    const { kind, tool, callId, isError, opaqueTokens, text } = block;
    const reference = storeText(store, text);
    noteIfVeryLarge(block, reference);
    const identity = [links.at(-1)?.chainHash, kind, tool, callId, !isError, opaqueTokens, reference ?? randomUUID()];
    links.push({ block, reference, chainHash: store.prefix + sha256(identity.join("\n")).slice(0, 32) });
  }
  return links;
}

function renewChain(store: Store, { id }: Tip): Tip {
  const sql = `WITH RECURSIVE chain (id) AS (SELECT ? UNION ALL SELECT previous FROM blocks JOIN chain USING (id))
    UPDATE blocks SET used_at = ? WHERE id IN chain`;
  const usedAt = Date.now();
  store.run(sql, id, usedAt);
  return { id, usedAt };
}

/** Stores the links that are new, each as old as the chain that it extends. Returns nothing when they do not fit. */
function putChain(store: Store, links: Link[]): Tip | undefined {
  let found: Tip | undefined;
  const stored = links.findLastIndex(({ chainHash }) => {
    found = store.get("SELECT id, used_at AS usedAt FROM blocks WHERE chain_hash = ?", chainHash);
    return found;
  });
  const added = links.slice(stored + 1);
  if (!hasRoom(store, added.length * BLOCK_BYTES + REQUEST_BYTES)) return undefined;
  let tip = found ?? { id: null, usedAt: Date.now() };
  if (needsRenewal(store, tip.usedAt)) tip = renewChain(store, tip);
  for (const { block, reference, chainHash } of added) {
    const { kind, tool = null, callId = null, isError = false, opaqueTokens = null, text } = block;
    const values = [kind, tool, callId, Number(isError), opaqueTokens, reference ?? `gone:${chainHash}`];
    const sql = "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    tip.id = store.run(sql, chainHash, tip.id, ...values, estimateTokens(text), tip.usedAt).lastInsertRowid;
  }
  return tip;
}

/**
 * Writes requests inside the caller's transaction, unless the store is full. It remembers the last one, which the
 * next usually extends.
 */
export function requestWriter(store: Store): (callId: number, request: CallRequest) => void {
  const last = new Map<string, { links: Link[]; since: number }>();

  /** Starts afresh after a purge, and when the remembered texts are due to be marked as in use. */
  function put(part: string, blocks: Block[]): Tip | undefined {
    const known = last.get(part);
    const first = known?.links.find(({ reference }) => reference)?.reference;
    const isCurrent = known && !needsRenewal(store, known.since) && (!first || hasText(store, first));
    const links = linkBlocks(store, blocks, isCurrent ? known.links : []);
    last.set(part, { links, since: isCurrent ? known.since : Date.now() });
    return putChain(store, links);
  }

  return (callId, { cache, asked, sent }) => {
    const firstMessage = asked.findIndex((block) => !isPreamble(block));
    const start = firstMessage < 0 ? asked.length : firstMessage;
    const preamble = put("preamble", asked.slice(0, start));
    const original = put("asked", asked.slice(start));
    const edited = sent === asked ? original : put("sent", sent.slice(start));
    if (!preamble || !original || !edited) return;
    const usedAt = Math.min(preamble.usedAt, original.usedAt, edited.usedAt);
    // Not REPLACE, which would skip the trigger that counts the old row's size.
    store.run("DELETE FROM requests WHERE call_id = ?", callId);
    const sql = "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?)";
    store.run(sql, callId, cache, preamble.id, original.id, edited.id, usedAt);
  };
}

type BlockRow = Omit<StoredBlock, "isError"> & { previous: number | null; isError: number };

type RequestRow = Pick<CallRequest, "cache"> & Record<"preamble" | "asked" | "sent", number | null>;

/**
 * Reads calls' requests; a call has none when it was imported, has expired, or its process was killed just after it.
 * Requests from one reader share their block objects, so a long conversation is in memory once.
 */
export function requestReader(store: Store): (callId: number) => CallRequest<StoredBlock> | undefined {
  const loaded = new Map<number, { block: StoredBlock; previous: number | null }>();

  function load(id: number): { block: StoredBlock; previous: number | null } {
    const sql = `SELECT previous, kind, tool, call_id AS callId, is_error AS isError, opaque_tokens AS opaqueTokens,
      text_reference AS textHash, tokens FROM blocks WHERE id = ?`;
    const { previous, kind, tool, callId, isError, opaqueTokens, textHash, tokens } = store.get(sql, id) as BlockRow;
    const text = readText(store, textHash);
    const block: StoredBlock = {
      kind,
      text: text ?? "",
      tool: tool ?? undefined,
      callId: callId ?? undefined,
      isError: isError === 1,
      opaqueTokens: opaqueTokens ?? undefined,
      textHash,
      tokens,
      textGone: text === undefined,
    };
    noteIfVeryLarge(block, textHash);
    loaded.set(id, { block, previous });
    return { block, previous };
  }

  function chain(lastId: number | null): StoredBlock[] {
    const blocks: StoredBlock[] = [];
    for (let id = lastId; id !== null; ) {
      const { block, previous } = loaded.get(id) ?? load(id);
      blocks.push(block);
      id = previous;
    }
    return blocks.reverse();
  }

  return (callId) => {
    const row = store.get<RequestRow>("SELECT * FROM requests WHERE call_id = ?", callId);
    if (!row) return undefined;
    const preamble = chain(row.preamble);
    const asked = preamble.concat(chain(row.asked));
    return { cache: row.cache, asked, sent: row.sent === row.asked ? asked : preamble.concat(chain(row.sent)) };
  };
}
