import * as z from "zod";
import { attempt, CavemanError } from "../core/error.ts";
import { makeHandle, parseHandle, sha256 } from "../core/hash.ts";
import { decodeUtf8 } from "../core/memory.ts";
import type { Block } from "../core/prompt.ts";
import { searchConversation } from "../engine/conversation-search.ts";
import { excerpt } from "../engine/excerpt.ts";
import { SEARCH_PLACEHOLDER, selectPage } from "../engine/retrieve-tool.ts";
import type { Store } from "../store/store.ts";
import { putText, readOriginal } from "../store/texts.ts";

/** Models fill the fields that they do not need with null, "" or 0, and write numbers either way. */
const optionalText = z
  .union([z.string(), z.number()])
  .nullish()
  .transform((value) => String(value ?? "") || undefined);

const retrieveInput = z.object({
  recovery_handle: optionalText,
  query: optionalText,
  lines: optionalText,
  records: optionalText,
  page: z.coerce.number().int().nonnegative().nullish(),
});

function findOriginal(store: Store | undefined, handle: string, history: Block[] = []): string {
  const digits = parseHandle(handle);
  const held = digits && history.findLast(({ text }) => sha256(text).startsWith(digits));
  if (held) return held.text;
  if (store) return decodeUtf8(readOriginal(store, handle));
  throw new CavemanError("unknown_handle", { message: `Nothing in this conversation has the handle ${handle}.` });
}

/**
 * What `cave_retrieve` answers to a model's arguments. Throws a `CavemanError` whose text is meant for the model.
 * A caller that has the conversation's `history` gets answers from that, whatever this machine has stored.
 */
export function retrieve(store: Store | undefined, input: unknown, history?: Block[]): string {
  const { data, error } = retrieveInput.safeParse(input);
  if (!data) {
    const message = `cave_retrieve cannot use these arguments:\n${z.prettifyError(error)}`;
    throw new CavemanError("bad_retrieve_input", { kind: "usage", message });
  }
  const handle = data.recovery_handle?.trim();
  if (!handle && data.query?.trim())
    return history ? searchConversation(history, data.query, data.page || 1) : SEARCH_PLACEHOLDER;
  if (!handle) {
    const message = "Give a recovery_handle, or a query to search this conversation for.";
    throw new CavemanError("bad_retrieve_input", { kind: "usage", message });
  }
  const original = findOriginal(store, handle, history);
  return selectPage(excerpt(original, data, { forModel: true }), data.page || 1);
}

export type RecoveryProof = { ok: boolean; handle: string; sha256: string };

/** Stores an original unless it is there already, reads it back by its handle, and compares the two SHA-256 sums. */
export function proveRecovery(store: Store, original: string | Uint8Array): RecoveryProof {
  const hash = sha256(original);
  const handle = makeHandle(original);
  const survivesUtf8 = typeof original !== "string" || original.isWellFormed();
  const ok =
    survivesUtf8 && putText(store, original, hash) && attempt(() => sha256(readOriginal(store, handle))) === hash;
  return { ok, handle, sha256: hash };
}
