import { attempt, errorMessage } from "../core/error.ts";
import { counted, sum } from "../core/numbers.ts";
import { statedProject } from "../core/prompt.ts";
import { insertPendingCalls, openPendingFile, type PendingCall } from "../store/pending-calls.ts";
import { type CallRequest, requestWriter } from "../store/requests.ts";
import { expire } from "../store/retention.ts";
import { endSession, type NewSession, type SessionEnd } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { type FinishedCall, type ProblemSink, sentBlocks } from "./call.ts";

export type Recorder = {
  add(finished: FinishedCall): void;
  /** Writes the calls and requests that are waiting for their batch. */
  flush(): void;
  /** Writes whatever is still waiting, and marks the session as ended. */
  close(end?: SessionEnd): void;
};

type Options = { store: Store; session: NewSession; onProblem: ProblemSink };

/** Requests are written in batches, when the traffic pauses or this much text is waiting. */
const BATCH_DELAY_MS = 25;
const BATCH_CHARACTERS = 2 * 1024 * 1024;
const MAX_UNWRITTEN_CALLS = 100_000;

/** `id` is its row's, once it has one. */
type RecordedCall = PendingCall & { id?: number | undefined };

/**
 * Writes a call's figures before its client has the end of the answer, so that a kill loses no finished call.
 * Its blocks follow moments later, off the forwarding path. Figures that the store refuses are tried again.
 */
export function createRecorder({ store, session, onProblem }: Options): Recorder {
  const unwritten: RecordedCall[] = [];
  let batch: { call: RecordedCall; request: CallRequest }[] = [];
  let batchCharacters = 0;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let writeRequest = requestWriter(store);
  // The optimizer reads a session's last calls from the store, so they cannot wait for their batch.
  let pending = session.kind === "trial" && !session.optimized ? attempt(() => openPendingFile(store)) : undefined;

  function reportFailure(error: unknown): void {
    onProblem(`The store at ${store.path} refused a write (${errorMessage(error)}). Requests went through regardless.`);
  }

  function writeCalls(): void {
    if (unwritten.length === 0) return;
    const ids = attempt(() => insertPendingCalls(store, unwritten), reportFailure);
    if (!ids) return;
    for (const [index, call] of unwritten.splice(0).entries()) call.id = ids[index];
    attempt(() => pending?.clear());
  }

  function writeBatch(): void {
    writeCalls();
    const requests = batch.filter(({ call }) => call.id !== undefined);
    clearTimeout(timer);
    [batch, batchCharacters, timer] = [[], 0, undefined];
    if (requests.length === 0) return;
    function writeAll(): boolean {
      for (const { call, request } of requests) writeRequest(call.id as number, request);
      return true;
    }
    const written = attempt(() => store.transaction(writeAll), reportFailure);
    // The writer would take texts that were rolled back for stored.
    if (!written) writeRequest = requestWriter(store);
    else expire(store);
  }

  return {
    add({ call, record }) {
      const project = session.kind === "listener" ? statedProject(call.prompt) : undefined;
      const recorded: RecordedCall = { session, record: project ? { ...record, project } : record };
      recorded.lineId = attempt(() => pending?.append(recorded));
      if (unwritten.length < MAX_UNWRITTEN_CALLS) unwritten.push(recorded);
      if (!recorded.lineId) writeCalls();
      if (record.outcome !== "rejected" && !call.unreadable && call.purpose !== "keepalive") {
        const { cache, blocks } = call.prompt;
        batch.push({ call: recorded, request: { cache, asked: blocks, sent: sentBlocks(call) } });
        batchCharacters += sum(blocks, ({ text }) => text.length);
      }
      if (batchCharacters > BATCH_CHARACTERS) writeBatch();
      else timer ??= setTimeout(writeBatch, BATCH_DELAY_MS);
    },
    flush: writeBatch,
    close(end = {}) {
      writeBatch();
      const lost = unwritten.filter(({ lineId }) => !lineId).length;
      if (lost > 0) onProblem(`${counted(lost, "call")} could not be recorded.`);
      if (unwritten.length > lost)
        onProblem(`${counted(unwritten.length - lost, "call")} will be recorded once the store takes writes again.`);
      attempt(() => pending?.close());
      pending = undefined;
      attempt(() => endSession(store, session.id, end), reportFailure);
    },
  };
}
