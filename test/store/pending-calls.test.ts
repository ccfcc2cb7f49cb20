import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { appendFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { parseSettings } from "../../src/core/settings.ts";
import { openStore } from "../../src/store/index.ts";
import { insertPendingCalls, openPendingFile } from "../../src/store/pending-calls.ts";
import { machine } from "../support/machine.ts";
import { openProxy, question } from "../support/proxy.ts";
import { startSimulator } from "../support/simulator/index.ts";

const pendingFiles = (user) =>
  readdirSync(join(user.cavemanHome, "pending")).map((name) => join(user.cavemanHome, "pending", name));
const counted = async (user) => (await user.json(["usage", "--json"])).totals.requests;

/** A trial that is killed after one call, which the lock has kept out of the store. */
async function killWithPendingCall(user, upstream) {
  using proxy = await openProxy(user, ["trial"], upstream);
  using other = new Database(join(user.cavemanHome, "caveman.db"));
  other.run("BEGIN IMMEDIATE");
  await (await proxy.post("anthropic", question())).text();
  proxy.child.kill("SIGKILL");
  await proxy.child.exited;
  other.run("COMMIT");
  expect(other.query("SELECT count(*) AS calls FROM calls").get()).toEqual({ calls: 0 });
}

test("a killed trial's call counts once, however many commands find it, and a line cut short is skipped", async () => {
  using user = machine();
  using provider = startSimulator();
  await killWithPendingCall(user, provider.url);
  appendFileSync(pendingFiles(user)[0], '\n{"session":{"id":');

  expect(await Promise.all([1, 2, 3].map(() => counted(user)))).toEqual([1, 1, 1]);
  expect(pendingFiles(user)).toEqual([]);
});

test("purge --all takes a killed trial's calls with it", async () => {
  using user = machine();
  using provider = startSimulator();
  await killWithPendingCall(user, provider.url);

  await user.run(["purge", "--all"]);

  expect(await counted(user)).toBe(0);
});

test("a command that reads a running trial sees each finished call, and the trial still stores it once, with its text", async () => {
  using user = machine();
  using provider = startSimulator();
  using proxy = await openProxy(user, ["trial"], provider.url);

  for (const calls of [1, 2, 3]) {
    await (await proxy.post("anthropic", question({ system: `Call ${calls}` }))).text();
    expect(await counted(user)).toBe(calls);
  }
  await proxy.finish();

  using store = new Database(join(user.cavemanHome, "caveman.db"));
  const sql = "SELECT count(*) AS calls, count(call_id) AS requests FROM calls LEFT JOIN requests ON call_id = id";
  expect(store.query(sql).get()).toEqual({ calls: 3, requests: 3 });
  expect(pendingFiles(user)).toEqual([]);
});

test("a line that another command has inserted keeps its row when its own trial comes to it", () => {
  using user = machine();
  using store = openStore(parseSettings({}), user.cavemanHome);
  const session = { id: "t", kind: "trial", agent: "sh", project: null, optimized: false, startedAt: 1 };
  const record = { at: 1, provider: "p", model: "m", responseId: null, purpose: "turn", billing: "api" };
  const rest = { outcome: "complete", service: {}, cost: { usd: 1 }, quota: [] };
  const pending = openPendingFile(store);
  // Alike in all but their lines, as parallel calls can be.
  const calls = [1, 2, 3].map(() => ({ session, record: { ...record, ...rest } }));

  for (const call of calls.slice(0, 2)) call.lineId = pending.append(call);
  openStore(parseSettings({}), user.cavemanHome).close();
  calls[2].lineId = pending.append(calls[2]);

  expect(store.all("SELECT id FROM calls")).toHaveLength(2);
  expect(insertPendingCalls(store, calls)).toEqual([1, 2, 3]);
  pending.close();
});
