// Shares a list of tasks between this thread and a helper: each takes the next task that neither has taken.
// There is only one helper, because each thread's heap grows to over 100 MB.
import { setImmediate } from "node:timers/promises";
import { parentPort, Worker, workerData } from "node:worker_threads";

/** Plain data, of which the helper gets a copy. */
export type Work<Setup, Task> = { setup: Setup; tasks: Task[] };

/** `helper` is the module that the helper runs, which must call `help`. Without it, this thread does everything. */
type Threads<Task, Result> = { helper: URL | undefined; run(task: Task): Result };

type HelperData<Setup, Task> = Work<Setup, Task> & { taken: Int32Array };

/** The tasks' results, in the tasks' order. What the helper fails at is done again here, where its error can be shown. */
export async function* share<Setup, Task, Result>(
  work: Work<Setup, Task>,
  { helper, run }: Threads<Task, Result>,
): AsyncGenerator<Result> {
  const { tasks } = work;
  const taken = new Int32Array(new SharedArrayBuffer(4));
  const results = new Map<number, Result>();
  const worker = helper && new Worker(helper, { workerData: { shared: { ...work, taken } } });
  let isHelping = worker !== undefined;
  let wake = (): void => {};
  worker?.on("message", ([index, result]: [number, Result]) => {
    results.set(index, result);
    wake();
  });
  worker?.on("error", () => {});
  worker?.on("exit", () => {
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
    void worker?.terminate();
  }
}

/** On the helper's thread, does tasks until none is left. Anywhere else it does nothing. */
export function help<Setup, Task>(start: (setup: Setup) => (task: Task) => unknown): void {
  if (!workerData?.shared) return;
  const { setup, tasks, taken } = workerData.shared as HelperData<Setup, Task>;
  const run = start(setup);
  for (let next = Atomics.add(taken, 0, 1); next < tasks.length; next = Atomics.add(taken, 0, 1))
    parentPort?.postMessage([next, run(tasks[next] as Task)]);
}
