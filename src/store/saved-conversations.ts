// The runner's conversations that have an id, and the leases that let one process at a time work on each.
import { sha256 } from "../core/hash.ts";
import { decodeUtf8 } from "../core/memory.ts";
import { isRunning, pidNamespace } from "../core/paths.ts";
import type { Store } from "./store.ts";

/** A holder that has not renewed its lease for this long is taken to be dead. */
export const CONVERSATION_LEASE_MS = 30_000;

const keyFor = (store: Store, id: string): string => store.prefix + sha256(JSON.stringify(id));

/** The JSON that was last saved under this id for the store's tenant. */
export function readSavedConversation(store: Store, id: string): string | undefined {
  const row = store.get<{ body: Uint8Array }>("SELECT body FROM saved_conversations WHERE key = ?", keyFor(store, id));
  return row && decodeUtf8(row.body);
}

export type Lease = {
  /** This and `write` return false, and change nothing, once the lease has been taken over or purged. */
  renew(): boolean;
  /** With `flush`, the write also survives a power cut. */
  write(json: string, flush: boolean): boolean;
  release(): void;
};

type Holder = { pid: number; namespace: string; expiresAt: number };

/** Nothing while another holds it. A killed holder loses it at once on this machine, and elsewhere when it expires. */
export function takeLease(store: Store, id: string): Lease | undefined {
  const [key, token, namespace] = [keyFor(store, id), crypto.randomUUID(), pidNamespace()];
  const isTaken = store.transaction(() => {
    const sql = "SELECT pid, namespace, expires_at AS expiresAt FROM conversation_leases WHERE key = ?";
    const holder = store.get<Holder>(sql, key);
    if (holder && holder.expiresAt > Date.now() && (holder.namespace !== namespace || isRunning(holder.pid)))
      return false;
    const row = [key, token, process.pid, namespace, Date.now() + CONVERSATION_LEASE_MS];
    return store.run("INSERT OR REPLACE INTO conversation_leases VALUES (?, ?, ?, ?, ?)", ...row).changes > 0;
  });
  if (!isTaken) return undefined;

  function renew(): boolean {
    const sql = "UPDATE conversation_leases SET expires_at = ? WHERE key = ? AND token = ?";
    return store.run(sql, Date.now() + CONVERSATION_LEASE_MS, key, token).changes > 0;
  }

  function write(json: string, flush: boolean): boolean {
    if (flush) store.exec("PRAGMA synchronous = FULL");
    try {
      return store.transaction(() => {
        if (!renew()) return false;
        // Not a REPLACE, which would skip the trigger that counts the old row's size.
        store.run("DELETE FROM saved_conversations WHERE key = ?", key);
        store.run("INSERT INTO saved_conversations VALUES (?, ?, ?)", key, Date.now(), Buffer.from(json));
        return true;
      });
    } finally {
      if (flush) store.exec("PRAGMA synchronous = NORMAL");
    }
  }

  const release = (): void => void store.run("DELETE FROM conversation_leases WHERE key = ? AND token = ?", key, token);
  return { renew, write, release };
}

/** Deletes those whose key starts with `prefix`. A run that is working on one stops at its next save. */
export function purgeSavedConversations(store: Store, prefix = ""): void {
  for (const table of ["saved_conversations", "conversation_leases"])
    store.run(`DELETE FROM ${table} WHERE key GLOB ?`, `${prefix}*`);
}
