import { expect, test } from "bun:test";
import { availableParallelism } from "node:os";
import { machine } from "../support/machine.ts";

const source = (path: string) => JSON.stringify(new URL(`../../src/${path}`, import.meta.url).pathname);

/** The main thread waits in its first task until the helper has started on one, so both always have a part. */
function shareWith(inHelper: string) {
  using user = machine();
  const program = user.write(
    `${user.home}/work.ts`,
    `import { defineWork } from ${source("analysis/threads.ts")};
    import { openWorkspace } from ${source("cli/reports.ts")};
    const work = defineWork("test", import.meta.url, (_, started) => (task) => {
      if (Bun.isMainThread) return Atomics.wait(started, 0, 0) && { task, by: "main" };
      Atomics.store(started, 0, 1);
      Atomics.notify(started, 0);
      ${inHelper}
    });
    if (Bun.isMainThread) {
      const setup = new Int32Array(new SharedArrayBuffer(4));
      const results = work(openWorkspace(), { setup, tasks: [0, 1, 2, 3], effort: Infinity });
      console.log(JSON.stringify(await Array.fromAsync(results)));
    }`,
  );
  return JSON.parse(Bun.spawnSync([process.execPath, program], { env: user.env }).stdout.toString());
}

const withTwoCores = test.if(availableParallelism() > 1);

withTwoCores("results come in the tasks' order, whichever thread had them", () => {
  const results = shareWith('return { task, by: "helper" };');

  expect(results.map(({ task }) => task)).toEqual([0, 1, 2, 3]);
  expect(results.some(({ by }) => by === "helper")).toBe(true);
});

withTwoCores("a task that the helper fails at is done by the main thread", () => {
  expect(shareWith('throw new Error("failed");')).toEqual([0, 1, 2, 3].map((task) => ({ task, by: "main" })));
});
