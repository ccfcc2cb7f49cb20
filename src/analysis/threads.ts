// Shares a list of tasks between this thread and a helper: each takes the next task that neither has taken.
// There is only one helper, because each thread's heap grows to over 100 MB.
import { availableParallelism } from "node:os";
import { setImmediate } from "node:timers/promises";
import { parentPort, Worker, workerData } from "node:worker_threads";
import type { Settings } from "../core/settings.ts";
import { type Catalog, loadCatalog } from "../pricing/catalog.ts";
import { openStore, storePath } from "../store/index.ts";
import type { Store } from "../store/store.ts";

export type Workspace = { store: Store; catalog: Catalog; settings: Settings };

/** The set-up, the tasks and the results are plain data. `effort` is how many requests take as long to analyse. */
type Work<Setup, Task> = { setup: Setup; tasks: Task[]; effort: number };

/** Gives the results in the tasks' order. */
export type SharedWork<Setup, Task, Result> = (workspace: Workspace, work: Work<Setup, Task>) => AsyncGenerator<Result>;

type HelperData<Setup, Task> = Work<Setup, Task> & { name: string; settings: Settings; taken: Int32Array };

/** With less, the work is done before a helper has started and warmed up. */
const HELPER_FROM_EFFORT = 5000;

/** What the helper fails at is done again here, where its error can be shown. */
async function* share<Task, Result>(
  tasks: Task[],
  run: (task: Task) => Result,
  taken: Int32Array,
  helper: Worker | undefined,
): AsyncGenerator<Result> {
  const results = new Map<number, Result>();
  let isHelping = helper !== undefined;
  let wake = (): void => {};
  helper?.on("message", ([index, result]: [number, Result]) => {
    results.set(index, result);
    wake();
  });
  helper?.on("error", () => {});
  helper?.on("exit", () => {
    isHelping = false;
    wake();
  });
  try {
    for (const [index, task] of tasks.entries()) {
      while (!results.has(index)) {
        const next = Atomics.add(taken, 0, 1);
        if (next < tasks.length) {
          results.set(next, run(tasks[next] as Task));
          if (isHelping) await setImmediate();
        } else if (!isHelping) results.set(index, run(task));
        else await new Promise<void>((resolve) => (wake = resolve));
      }
      yield results.get(index) as Result;
      results.delete(index);
    }
  } finally {
    void helper?.terminate();
  }
}

/**
 * Call it at the top level of a module, with its `import.meta.url`: that module is then the helper's program, and so
 * needs no entry point. `start` runs on both threads, and returns the function that does one task.
 */
export function defineWork<Setup, Task, Result>(
  name: string,
  moduleUrl: string,
  start: (workspace: Workspace, setup: Setup) => (task: Task) => Result,
): SharedWork<Setup, Task, Result> {
  function help({ settings, setup, tasks, taken }: HelperData<Setup, Task>): void {
    using store = openStore(settings);
    const run = start({ store, settings, catalog: loadCatalog(settings) }, setup);
    for (let next = Atomics.add(taken, 0, 1); next < tasks.length; next = Atomics.add(taken, 0, 1))
      parentPort?.postMessage([next, run(tasks[next] as Task)]);
  }
  // Once the whole module has loaded.
  if (workerData?.name === name) queueMicrotask(() => help(workerData));

  return (workspace, work) => {
    const { store, settings } = workspace;
    const taken = new Int32Array(new SharedArrayBuffer(4));
    const isWorthIt = work.effort >= HELPER_FROM_EFFORT && work.tasks.length > 1 && availableParallelism() > 1;
    const data: HelperData<Setup, Task> = { ...work, name, settings, taken };
    // A store that is in memory, or a copy, cannot be opened twice.
    const helper =
      isWorthIt && store.path === storePath() ? new Worker(new URL(moduleUrl), { workerData: data }) : undefined;
    return share(work.tasks, start(workspace, work.setup), taken, helper);
  };
}
