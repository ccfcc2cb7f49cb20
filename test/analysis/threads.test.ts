import { expect, test } from "bun:test";
import { pathToFileURL } from "node:url";
import { share } from "../../src/analysis/threads.ts";
import { machine } from "../support/machine.ts";

const THREADS = new URL("../../src/analysis/threads.ts", import.meta.url).pathname;

/** This thread waits in its first task until the helper has started on one, so both always have a part. */
async function shareWith(body: string) {
  using user = machine();
  const program = `${user.home}/helper.ts`;
  user.write(
    program,
    `import { help } from ${JSON.stringify(THREADS)};
    help((started) => (task) => { Atomics.store(started, 0, 1); Atomics.notify(started, 0); ${body} });`,
  );
  const started = new Int32Array(new SharedArrayBuffer(4));
  function run(task: number) {
    Atomics.wait(started, 0, 0);
    return { task, by: "main" };
  }
  const work = { setup: started, tasks: [0, 1, 2, 3, 4, 5] };
  return await Array.fromAsync(share(work, { helper: pathToFileURL(program), run }));
}

test("results come in the tasks' order, whichever thread had them", async () => {
  const results = await shareWith('return { task, by: "helper" };');

  expect(results.map(({ task }) => task)).toEqual([0, 1, 2, 3, 4, 5]);
  expect(results.some(({ by }) => by === "helper")).toBe(true);
});

test("a task that the helper fails at is done by this thread", async () => {
  expect(await shareWith('throw new Error("failed");')).toEqual(
    [0, 1, 2, 3, 4, 5].map((task) => ({ task, by: "main" })),
  );
});
