// A finished call must be on disk before its client has the last byte. Appending a line to a file takes a fraction of the
// time that inserting a row does. So a trial appends, and inserts its calls in batches.
// Whoever opens the store first inserts the lines that it lacks, which covers a trial that was killed.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import type { CallRecord } from "../core/call.ts";
import { attempt } from "../core/error.ts";
import { parseJson } from "../core/fields.ts";
import { isRunning, pidNamespace, privateFolder } from "../core/paths.ts";
import { findCallByLine, insertCall } from "./calls.ts";
import { insertSession, type NewSession } from "./sessions.ts";
import type { Store } from "./store.ts";

/** `lineId` is set once it is in a pending file. Its row keeps that id, so that no line is inserted twice. */
export type PendingCall = { session: NewSession; record: CallRecord; lineId?: string | undefined };

export type PendingFile = {
  /** Returns the line's id. */
  append(call: PendingCall): string;
  /** Call when all its lines are in the store. */
  clear(): void;
  /** The file stays if it still has lines. */
  close(): void;
};

export const pendingFolder = (home: string): string => join(home, "pending");

export function openPendingFile(store: Store): PendingFile {
  const name = `${pidNamespace()}-${process.pid}-${randomUUID()}.jsonl`;
  const path = join(privateFolder(pendingFolder(dirname(store.path))), name);
  const file = fs.openSync(path, "a", 0o600);
  return {
    append({ session, record }) {
      const lineId = randomUUID();
      // The line break comes first, so that a line that a full disk cut short does not spoil the next.
      fs.writeFileSync(file, `\n${JSON.stringify({ session, record, lineId })}`);
      return lineId;
    },
    clear: () => fs.truncateSync(path),
    close() {
      const isEmpty = fs.fstatSync(file).size === 0;
      fs.closeSync(file);
      if (isEmpty) fs.rmSync(path, { force: true });
    },
  };
}

const findRow = (store: Store, { record, lineId }: PendingCall): number | undefined =>
  lineId ? findCallByLine(store, record, lineId) : undefined;

/** Returns the calls' row ids. The session is inserted too, since a purge may empty the store while it runs. */
export function insertPendingCalls(store: Store, calls: PendingCall[]): number[] {
  if (calls.length === 0) return [];
  return store.transaction(() => {
    for (const session of new Set(calls.map(({ session }) => session))) insertSession(store, session);
    return calls.map((call) => findRow(store, call) ?? insertCall(store, call.session.id, call.record, call));
  });
}

/** Inserts what the pending files hold, and removes those whose process has gone. After a failure they stay. */
export function recoverPendingCalls(store: Store): void {
  const folder = pendingFolder(dirname(store.path));
  for (const name of attempt(() => fs.readdirSync(folder)) ?? []) {
    attempt(() => {
      const [namespace, pid] = name.split("-");
      const isAbandoned = namespace === pidNamespace() && !isRunning(Number(pid));
      const lines = fs.readFileSync(join(folder, name), "utf8").split("\n");
      const calls = lines.map((line) => parseJson(line) as PendingCall | undefined);
      const missing = calls.filter((call): call is PendingCall => !!call?.lineId && !findRow(store, call));
      insertPendingCalls(store, missing);
      if (isAbandoned) fs.rmSync(join(folder, name));
    });
  }
}

/** Emptied and not removed, since a running trial has its own open. */
export function clearPendingFiles(home: string): void {
  const folder = pendingFolder(home);
  for (const name of attempt(() => fs.readdirSync(folder)) ?? []) attempt(() => fs.truncateSync(join(folder, name)));
}
