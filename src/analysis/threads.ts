// Shares a list of tasks among this thread and some helpers. Each takes the next task that nobody has taken.
import { setImmediate } from "node:timers/promises";
import { parentPort, Worker, workerData } from "node:worker_threads";

/** Plain data, of which each helper gets a copy. */
export type Work<Setup, Task> = { setup: Setup; tasks: Task[] };

/** `program` is the module that helpers run. It must call `help`. */
type Team<Task, Result> = { program: URL; helpers: number; run(task: Task): Result };

type HelperData<Setup, Task> = Work<Setup, Task> & { taken: Int32Array };

/** The tasks' results, in the tasks' order. What a helper fails at is done again here, where its error can be shown. */
export async function* share<Setup, Task, Result>(
  work: Work<Setup, Task>,
  { program, helpers, run }: Team<Task, Result>,
): AsyncGenerator<Result> {
  const { tasks } = work;
  const taken = new Int32Array(new SharedArrayBuffer(4));
  const results = new Map<number, Result>();
  const running = new Set<Worker>();
  let wake = (): void => {};
  for (let count = 0; count < helpers; count++) {
    const worker = new Worker(program, { workerData: { shared: { ...work, taken } } });
    running.add(worker);
    worker.on("message", ([index, result]: [number, Result]) => {
      results.set(index, result);
      wake();
    });
    worker.on("error", () => {});
    worker.on("exit", () => {
      running.delete(worker);
      wake();
    });
  }
  try {
    for (const [index, task] of tasks.entries()) {
      while (!results.has(index)) {
        const next = Atomics.add(taken, 0, 1);
        if (next < tasks.length) {
          results.set(next, run(tasks[next] as Task));
          if (running.size > 0) await setImmediate();
        } else if (running.size === 0) results.set(index, run(task));
        else await new Promise<void>((resolve) => (wake = resolve));
      }
      yield results.get(index) as Result;
      results.delete(index);
    }
  } finally {
    for (const worker of running) void worker.terminate();
  }
}

/** On a helper's thread, does tasks until none is left. Anywhere else it does nothing. */
export function help<Setup, Task>(start: (setup: Setup) => (task: Task) => unknown): void {
  if (!workerData?.shared) return;
  const { setup, tasks, taken } = workerData.shared as HelperData<Setup, Task>;
  const run = start(setup);
  for (let next = Atomics.add(taken, 0, 1); next < tasks.length; next = Atomics.add(taken, 0, 1))
    parentPort?.postMessage([next, run(tasks[next] as Task)]);
}
