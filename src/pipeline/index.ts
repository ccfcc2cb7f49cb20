import { SESSION_VARIABLE } from "../core/environment.ts";
import { explainInline, observe } from "../core/error.ts";
import type { Settings } from "../core/settings.ts";
import { type Catalog, loadCatalog } from "../pricing/catalog.ts";
import { openStore } from "../store/index.ts";
import { mayHaveQuotaLimits } from "../store/ledger/index.ts";
import { type NewSession, newSessionId, type SessionEnd } from "../store/sessions.ts";
import { forTenant, type Store } from "../store/store.ts";
import { type Budget, withEnclosing } from "./budget.ts";
import {
  type CallEnd,
  type EndListener,
  type FinishedCall,
  type Middleware,
  type ModelCall,
  type NewCall,
  type ProblemSink,
  type Sent,
  type Transport,
  toRecord,
} from "./call.ts";
import { createGuard } from "./guard/index.ts";
import { createSessionLimits, type LimitOptions } from "./guard/limits.ts";
import { createQuotaGuard } from "./guard/quota.ts";
import type { LimitWarning } from "./guard/refusals.ts";
import { type Clock, REAL_CLOCK } from "./keep-alives.ts";
import { createCacheKeeper, type KeeperHooks } from "./keep-warm.ts";
import { createOptimizer, type OptimizeOptions } from "./optimize.ts";
import { createPublisher, type Publisher } from "./publish.ts";
import { createRecorder } from "./record.ts";

export type PipelineOptions = LimitOptions &
  Pick<NewSession, "kind" | "agent" | "tenant" | "lean"> & {
    settings: Settings;
    onProblem: ProblemSink;
    optimize: boolean;
    /** The default is true. */
    record?: boolean;
    /** The session's id; a new one by default. */
    id?: string;
    /** The working directory by default. */
    project?: string | null;
    /** In place of the one in Caveman's home. It is not closed with the pipeline. */
    store?: Store;
    /** The clock, for a session that is played faster than real time. */
    clock?: Clock;
  };

/** What differs between the calls of one session. */
export type SendOptions = OptimizeOptions & {
  /** The call must fit in every one of them, and in the home's durable budgets. */
  budgets?: readonly (Budget | undefined)[];
  /** Unless the call fits whole and at once, it is refused, and that does not count as a stop. */
  optional?: boolean;
  /** For a call that another Caveman session has optimized and will record. */
  guardOnly?: boolean;
  /** Sees the optimized call before it is reserved, and stops it by throwing. */
  check?(call: ModelCall): unknown;
  /** Told of each call that was sent, once it has ended. A listener that fails changes nothing. */
  onCall?(finished: FinishedCall): unknown;
};

/** The one way that a model call leaves: optimize, check, guard, record, transport. */
export type Pipeline = {
  session: NewSession;
  settings: Settings;
  catalog: Catalog;
  /** Absent when it cannot be opened. Calls are then still guarded and priced, but not optimized or recorded. */
  store: Store | undefined;
  onProblem: ProblemSink;
  /** Absent for a session that is not recorded, or is simulated. */
  publisher: Publisher | undefined;
  send<Reply>(call: NewCall, options: SendOptions, transport: Transport<Reply>): Promise<Reply>;
  /** Whether no step could change or stop a call, so that it may leave before it has been read. */
  onlyWatches(options: SendOptions): boolean;
  /** Whether a cap or a budget binds the requests of this conversation. */
  isLimited(options: SendOptions, thread: string | null): Promise<boolean>;
  /** Resolves when every call that has ended, and every keep-alive in flight, is settled in its budgets. */
  settled(): Promise<void>;
  /** Writes what the recorder still holds, for a reader in this process. */
  flush(): void;
  /** Ends keep-alives for good. Ending the session does this too. */
  stopKeepAlives(): void;
  /** Ends the session. The store stays open, to be read. */
  end(end?: SessionEnd): Promise<void>;
  /** Ends the session if that has not been done, and closes the store. */
  close(end?: SessionEnd): Promise<void>;
};

/** Exporting needs both the setting and a collector. The exporter is large, so it is loaded only then. */
function exportsSpans({ telemetry }: Settings): boolean {
  const { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: traces, OTEL_EXPORTER_OTLP_ENDPOINT: all } = process.env;
  return (
    telemetry.export && Boolean((traces || all)?.trim()) && process.env.OTEL_SDK_DISABLED?.toLowerCase() !== "true"
  );
}

export async function openPipeline(options: PipelineOptions): Promise<Pipeline> {
  const { settings, onProblem, kind, agent, tenant, optimize, record = true, clock = REAL_CLOCK } = options;
  const { now } = clock;
  const { id = newSessionId(), project = process.cwd() } = options;
  const session = { id, kind, agent, tenant, project, optimized: optimize, lean: options.lean, startedAt: now() };

  async function unlessBroken<T>(open: () => T, consequence: string): Promise<Awaited<T> | undefined> {
    try {
      return await open();
    } catch (error) {
      return void onProblem(`${explainInline(error)} ${consequence}`);
    }
  }

  const catalog = loadCatalog(settings);
  const openOwnStore = (): Store | undefined => (optimize || record ? openStore(settings) : undefined);
  const shared = options.store ?? (await unlessBroken(openOwnStore, "Calls go through, unrecorded and unoptimized."));
  const store = shared && forTenant(shared, tenant);
  const flush = (): void => recorder?.flush();
  const optimizer =
    optimize && store
      ? createOptimizer({ store, catalog, settings: settings.optimizer, onProblem, tenant, flush })
      : undefined;
  const publisher = record && !options.simulated ? createPublisher(session, catalog) : undefined;
  function onWarning(warning: LimitWarning): void {
    onProblem(warning.message);
    publisher?.warn(warning);
  }
  const limits = createSessionLimits(session, { onWarning, ...options });
  // Evals compare costs call for call. A program under `wrap` or `trial` leaves its cache to that session.
  const isKeptElsewhere = kind === "eval" || ((kind === "run" || kind === "adapter") && process.env[SESSION_VARIABLE]);
  const keeper =
    optimizer && store && settings.optimizer.keep_warm && !isKeptElsewhere
      ? createCacheKeeper({ store, catalog, settings: settings.optimizer, agent, clock, onProblem })
      : undefined;
  const guard = createGuard(catalog, limits);
  const quotaGuard = !options.simulated && createQuotaGuard(limits, options.maxQuota);
  const recorder = record && store ? createRecorder({ store, session, onProblem }) : undefined;
  const openSpans = async () => (await import("./spans.ts")).openSpanExport(session);
  const spans = exportsSpans(settings) ? await unlessBroken(openSpans, "No spans are exported.") : undefined;
  const listeners = [recorder?.add, spans?.add, publisher?.add];
  const settling = new Set<Promise<void>>();
  let ended: Promise<void> | undefined;

  /** A keep-alive repeats what its turn sent, so it takes only the steps that guard and record. */
  function stepsFor(sendOptions: SendOptions, isKeepAlive = false): Middleware[] {
    const { budgets: own = [], guardOnly, check, onCall, ...rest } = sendOptions;
    const budgets = withEnclosing(own);
    const checkStep: Middleware = async (call, next) => {
      await check?.(call);
      return next(call);
    };
    const recordStep: Middleware = (call, next) =>
      next(call, (finished) => {
        if (finished)
          for (const listener of [...(guardOnly ? [publisher?.add] : listeners), onCall])
            observe(() => listener?.(finished));
      });
    const sendKeepAlive: KeeperHooks["sendKeepAlive"] = (call, { resend }, onEnd) => {
      const steps = stepsFor({ ...sendOptions, budgets }, true);
      return runSteps([(call, next) => next(call, onEnd), ...steps], call, resend);
    };
    const changes = !guardOnly && !isKeepAlive;
    const cache = changes
      ? keeper?.stepsFor({
          sendKeepAlive,
          isLimited: () => limits.mayBind(budgets),
          freeUsd: () => limits.knownFreeUsd(budgets),
        })
      : undefined;
    const optimizing = [cache?.before, changes && optimizer?.(rest), cache?.after];
    const steps = [...optimizing, check && !isKeepAlive && checkStep, quotaGuard, guard(budgets), recordStep];
    return steps.filter((step) => !!step);
  }

  /** Listeners run at once, innermost first, so a call is on disk before its client has the last byte. */
  function notify(onEnds: EndListener[], finished: FinishedCall | undefined): Promise<void> {
    const done: Promise<void> = Promise.all(onEnds.map(async (onEnd) => onEnd(finished)))
      .catch((error: unknown) => onProblem(`A call could not be settled: ${explainInline(error)}`))
      .then(() => void settling.delete(done));
    settling.add(done);
    return done;
  }

  async function runSteps<Reply>(steps: Middleware[], first: ModelCall, transport: Transport<Reply>): Promise<Reply> {
    /** Gives the call to step `index`, or after the last to the transport. `onEnds` wait for its end, and are told once. */
    async function dispatch(index: number, call: ModelCall, onEnds: EndListener[]): Promise<Sent<Reply>> {
      let settled: Promise<void> | undefined;

      function end(how?: CallEnd): Promise<void> {
        if (settled) return settled;
        const finished = how && {
          call,
          record: toRecord(call, how, catalog, now()),
          outputBytes: how.outputBytes ?? 0,
        };
        settled = notify(onEnds.splice(0), finished);
        return settled;
      }

      const next = (changed: ModelCall, onEnd?: EndListener): Promise<Sent<Reply>> =>
        dispatch(index + 1, changed, [...(onEnd ? [onEnd] : []), ...onEnds.splice(0)]);
      try {
        const step = steps[index];
        if (step) return await step(call, next);
        call.signal.throwIfAborted();
        return await transport(call, end);
      } catch (error) {
        await end();
        throw error;
      }
    }

    return (await dispatch(0, first, [])).reply;
  }

  async function send<Reply>(given: NewCall, sendOptions: SendOptions, transport: Transport<Reply>): Promise<Reply> {
    const { optional = given.purpose === "keepalive", guardOnly: relayed } = sendOptions;
    const call = { ...given, optional, relayed, at: now(), changes: { results: new Map() } };
    // A run's cap comes with its calls. An adapter's session has many runs, each with a cap of its own.
    publisher?.announce({ cap: kind === "run" || kind === "eval" ? sendOptions.budgets?.[0] : undefined });
    return runSteps(stepsFor(sendOptions), call, transport);
  }

  const settled = async (): Promise<void> => {
    await Promise.all(keeper?.inFlight ?? []);
    await Promise.all(settling);
  };

  /** With no keep-alive in flight, the recorder closes before the first `await`, since an exit handler cannot wait. */
  async function endOnce(end?: SessionEnd): Promise<void> {
    keeper?.stop();
    if (keeper?.inFlight.size) await settled();
    recorder?.close({ capUsd: publisher?.capUsd(), ...end });
    publisher?.close();
    await Promise.all([settled(), spans?.close()]);
  }

  return {
    session,
    settings,
    catalog,
    store,
    onProblem,
    publisher,
    send,
    onlyWatches: ({ budgets = [], check }) =>
      !(
        optimizer ||
        check ||
        options.maxQuota !== undefined ||
        limits.mayBind(withEnclosing(budgets)) ||
        mayHaveQuotaLimits()
      ),
    isLimited: ({ budgets = [] }, thread) => limits.binds(withEnclosing(budgets), { thread }),
    settled,
    flush,
    stopKeepAlives: () => keeper?.stop(),
    end: (end) => (ended ??= endOnce(end)),
    async close(end) {
      ended ??= endOnce(end);
      await ended;
      if (!options.store) store?.close();
    },
  };
}
