// Sends keep-alives while a conversation is paused. A keep-alive is the turn's own request again, for no output, and it
// is guarded and recorded like any call.
import type { CallRecord } from "../core/call.ts";
import type { KeepAlives } from "../optimizer/cache/choices.ts";
import type { CacheState } from "../optimizer/cache/planner.ts";
import { withoutOutput } from "../wire/cache-marks.ts";
import { CONTENT_REJECTED, type EndListener, type ModelCall, type ProblemSink } from "./call.ts";

/** The keep-alives for the pause after one turn. */
export type PlannedPause = KeepAlives & {
  turn: ModelCall;
  lifetimeMs: number;
  /** How much the turn left in the cache. */
  cachedTokens: number;
  isClientOpen(): boolean;
  /** Sends one through the rest of the pipeline. `onEnd` is told how it ended, or that it was never sent. */
  send(call: ModelCall, onEnd: EndListener): Promise<unknown>;
};

export type KeepAliveTimers = {
  /** Replaces the cache's keep-alives. Each one that renews it moves its `usedAt`. */
  start(cache: CacheState, pause: PlannedPause): void;
  /** Also lets go of the turn's request, and with it of its key. */
  cancel(cache: CacheState): void;
  /** Whether this model's server has turned one down. */
  isRefusedFor(model: string): boolean;
  /** Each resolves once its keep-alive is recorded. */
  inFlight: ReadonlySet<Promise<unknown>>;
  /** Ends all keep-alives for good, and breaks off those in flight. */
  stop(): void;
};

/** A keep-alive is answered in a second or two. */
const TIMEOUT_MS = 60_000;
/** One that leaves closer than this to the cache's expiry could arrive after it, and pay for a whole write. */
const LAST_MOMENT_MS = 5000;
/** Providers round cached prefixes down, so a keep-alive may read a little less than its turn left. */
const LEAST_SHARE_READ = 0.9;

function toKeepAlive(turn: ModelCall, at: number, signal: AbortSignal): ModelCall {
  const { thread, subagent, billing, cacheChanges } = turn;
  const changes = { ...turn.changes, outputLimit: undefined, keepAlive: true };
  const prompt = withoutOutput(turn.prompt);
  return { thread, subagent, billing, cacheChanges, prompt, changes, at, signal, purpose: "keepalive", optional: true };
}

/** `setTimer` returns the function that clears the timer. */
export type Clock = { now(): number; setTimer(run: () => void, ms: number): () => void };

/** No timer of this clock keeps the process alive. */
export const REAL_CLOCK: Clock = {
  now: () => Date.now(),
  setTimer(run, ms) {
    const timer = setTimeout(run, ms).unref();
    return () => clearTimeout(timer);
  },
};

export function createKeepAliveTimers({ now, setTimer }: Clock, onProblem: ProblemSink): KeepAliveTimers {
  const timers = new Map<CacheState, { pause: PlannedPause; clear(): void }>();
  const inFlight = new Set<Promise<unknown>>();
  /** Models whose server did not take a keep-alive as the provider documents it. */
  const unsupported = new Set<string>();
  const stopping = new AbortController();

  function cancel(cache: CacheState): void {
    timers.get(cache)?.clear();
    timers.delete(cache);
  }

  /** `sent` have gone so far, and the cache was last renewed at `lastAt`. */
  function schedule(cache: CacheState, pause: PlannedPause, sent: number, lastAt: number): void {
    cancel(cache);
    if (sent >= pause.count || stopping.signal.aborted || unsupported.has(pause.turn.prompt.model)) return;

    function fire(): void {
      const at = now();
      cancel(cache);
      // A timer stands still while the machine sleeps, and the cache's lifetime does not.
      if (at > lastAt + pause.lifetimeMs - LAST_MOMENT_MS || !pause.isClientOpen()) return;
      // Set now and cancelled on failure, so that a slow answer cannot make the next one late.
      schedule(cache, pause, sent + 1, at);
      send(cache, pause, at);
    }

    timers.set(cache, { pause, clear: setTimer(fire, Math.max(0, lastAt + pause.intervalMs - now())) });
  }

  function wasRenewed({ outcome, usage, httpStatus, billing }: CallRecord, pause: PlannedPause): boolean {
    if (!CONTENT_REJECTED.includes(httpStatus ?? 0) && !usage?.output && billing === "api")
      return outcome === "complete" && (usage?.cacheRead ?? 0) >= LEAST_SHARE_READ * pause.cachedTokens;
    const { model } = pause.turn.prompt;
    unsupported.add(model);
    onProblem(`The server of ${model} did not take a keep-alive as its provider documents, so it gets no more.`);
    for (const [cache, other] of timers) if (other.pause.turn.prompt.model === model) cancel(cache);
    return false;
  }

  function send(cache: CacheState, pause: PlannedPause, at: number): void {
    const signal = AbortSignal.any([stopping.signal, AbortSignal.timeout(TIMEOUT_MS)]);
    const onEnd: EndListener = (finished) => {
      if (finished && wasRenewed(finished.record, pause)) cache.usedAt = Math.max(cache.usedAt, at);
      else if (timers.get(cache)?.pause === pause) cancel(cache);
    };
    const forget = (): void => void inFlight.delete(done);
    // Every failure reaches `onEnd` too.
    const done: Promise<void> = pause.send(toKeepAlive(pause.turn, at, signal), onEnd).then(forget, forget);
    inFlight.add(done);
  }

  return {
    start: (cache, pause) => schedule(cache, pause, 0, pause.turn.at),
    cancel,
    isRefusedFor: (model) => unsupported.has(model),
    inFlight,
    stop() {
      stopping.abort();
      for (const cache of timers.keys()) cancel(cache);
    },
  };
}
