import { attempt, CavemanError } from "../core/error.ts";
import { parseHandle, sha256 } from "../core/hash.ts";
import { collectGarbageIfLarge, decodeUtf8, utf8Pieces } from "../core/memory.ts";
import { DAY_MS } from "../core/numbers.ts";
import { expire } from "./retention.ts";
import type { Store } from "./store.ts";

const MB = 1024 * 1024;

/** All that counts toward the size limit: texts, and the rows of recorded requests. */
export function storedTextBytes(store: Store): number {
  return store.get<{ bytes: number }>("SELECT bytes FROM text_size")?.bytes ?? 0;
}

export function hasRoom(store: Store, bytes: number): boolean {
  return storedTextBytes(store) + bytes <= store.limits.max_text_mb * MB;
}

/** Whether a row's time of use should be written again. That is once a day, so that most reads write nothing. */
export function needsRenewal(store: Store, usedAt: number): boolean {
  return Date.now() - usedAt > Math.min(1, store.limits.expire_after_days / 10) * DAY_MS;
}

type TextRow = { id: number; usedAt: number; reference: string };

const COLUMNS = "id, used_at AS usedAt, id || ':' || nonce AS reference";

const BY_REFERENCE = "WHERE id = CAST(? AS INTEGER) AND id || ':' || nonce = ?";

function renew(store: Store, { id, usedAt }: TextRow): void {
  if (needsRenewal(store, usedAt)) store.run("UPDATE texts SET used_at = ? WHERE id = ?", Date.now(), id);
}

function insertBody(store: Store, id: number, content: string | Uint8Array): void {
  // Node binds an empty buffer as NULL.
  let sql = "INSERT INTO text_bodies VALUES (?, coalesce(?, x''))";
  for (const piece of utf8Pieces(content)) {
    store.run(sql, id, piece);
    sql = "INSERT INTO text_pieces VALUES (NULL, ?, ?)";
  }
}

/** `body` is the first piece, which is usually all. */
type BodyRow = TextRow & { bytes: number; body: Uint8Array };

/** Nothing if the text is deleted while it is read. */
function joinPieces(store: Store, { reference, bytes, body }: BodyRow): Uint8Array | undefined {
  if (body.length === bytes) return body;
  const whole = Buffer.allocUnsafeSlow(bytes);
  const sql = `SELECT id, body FROM text_pieces WHERE text_id = (SELECT id FROM texts ${BY_REFERENCE}) AND id > ? ORDER BY id LIMIT 1`;
  let piece: Pick<BodyRow, "id" | "body"> | undefined = { id: 0, body };
  let filled = 0;
  for (; piece; piece = store.get(sql, reference, reference, piece.id)) {
    whole.set(piece.body, filled);
    filled += piece.body.length;
    collectGarbageIfLarge(bytes);
  }
  return filled === bytes ? whole : undefined;
}

/**
 * Stores a text for the store's tenant, or renews it, and returns the reference that `readStoredText` takes. Returns nothing
 * when the store is full: a text in use is never dropped to make room. Only a well-formed string comes back exactly.
 */
export function storeText(store: Store, content: string | Uint8Array, hash = sha256(content)): string | undefined {
  const key = store.prefix + hash;
  const find = (): TextRow | undefined => store.get(`SELECT ${COLUMNS} FROM texts WHERE hash = ?`, key);
  const known = find();
  if (known) {
    renew(store, known);
    return known.reference;
  }
  const bytes = Buffer.byteLength(content);
  return store.transaction(() => {
    if (!hasRoom(store, bytes)) expire(store);
    if (!hasRoom(store, bytes)) return undefined;
    const sql = "INSERT OR IGNORE INTO texts VALUES (NULL, ?, ?, ?, hex(randomblob(8)))";
    const added = store.run(sql, key, bytes, Date.now());
    if (added.changes > 0) insertBody(store, added.lastInsertRowid, content);
    return find()?.reference;
  });
}

/** Makes a text retrievable by its handle. Returns false when the store is full. */
export function putText(store: Store, content: string | Uint8Array, hash?: string): boolean {
  return storeText(store, content, hash) !== undefined;
}

export function hasText(store: Store, reference: string): boolean {
  return store.get(`SELECT id FROM texts ${BY_REFERENCE}`, reference, reference) !== undefined;
}

/** Nothing once the text has expired or been purged. */
export function readStoredText(store: Store, reference: string): string | undefined {
  const sql = `SELECT ${COLUMNS}, bytes, body FROM texts JOIN text_bodies USING (id) ${BY_REFERENCE}`;
  const found = store.get<BodyRow>(sql, reference, reference);
  const bytes = found && joinPieces(store, found);
  return bytes && decodeUtf8(bytes);
}

/** The exact bytes behind a handle. Another tenant's handle gets the same answer as one that was never stored. */
export function readOriginal(store: Store, handle: string): Uint8Array {
  const digits = parseHandle(handle);
  const sql = `SELECT ${COLUMNS}, bytes, body FROM texts JOIN text_bodies USING (id) WHERE hash >= ? AND hash < ?`;
  const found = digits && store.get<BodyRow>(sql, store.prefix + digits, `${store.prefix}${digits}g`);
  const original = found && joinPieces(store, found);
  if (!original) {
    throw new CavemanError("unknown_handle", {
      kind: digits ? "failure" : "usage",
      message: digits
        ? `Nothing is stored under ${handle}: it was mistyped, or its text has expired or been purged.`
        : `"${handle.slice(0, 80)}" is not a handle. A handle is ccr_ and at least 12 hex digits.`,
      hint: "Asking again will not help. Copy the handle from its view, or run the original command again.",
    });
  }
  // A locked or read-only store must still hand back what it holds.
  attempt(() => renew(store, found));
  return original;
}

/** Whether all these texts are stored and marked as in use. One query is much quicker than one for each. */
export function areInUse(store: Store, hashes: string[]): boolean {
  const sql = "SELECT count(*) AS found FROM json_each(?) CROSS JOIN texts ON hash = ? || value WHERE used_at >= ?";
  const row = store.get<{ found: number }>(sql, JSON.stringify(hashes), store.prefix, Date.now() - DAY_MS);
  return row?.found === hashes.length;
}

/** Throws when the store, though open, is read-only or locked. */
export function assertWritable(store: Store): void {
  store.transaction(() => store.run("UPDATE text_size SET bytes = bytes"));
}
