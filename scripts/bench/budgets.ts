// What a budget adds to a call: the pipeline alone, with an answer made here, under a day, a week and a month budget.
// The PostgreSQL part starts a server of its own on loopback, which syncs each commit to disk.
import { NO_TOKENS } from "../../src/core/call.ts";
import { QUARTER_HOUR_MS } from "../../src/core/numbers.ts";
import { parseSettings } from "../../src/core/settings.ts";
import { openPipeline } from "../../src/pipeline/index.ts";
import { findLedger } from "../../src/store/ledger/index.ts";
import { ALL_CALLS } from "../../src/store/ledger/ledger.ts";
import { startCluster } from "../../test/e2e/postgres/cluster.ts";
import { median, percentile, scratchFolder, verdict } from "./measure.ts";

const CALLS = 2000;
const blocks = [{ kind: "user" as const, text: "Can I get a refund?" }];
const prompt = {
  provider: "anthropic",
  model: "claude-opus-5-6",
  blocks,
  cache: "none" as const,
  maxOutputTokens: 1000,
};
const usage = { ...NO_TOKENS, input: 12, output: 20 };

/** Returns a function that makes one call and waits until it is settled. */
async function openCaller(hasBudgets: boolean): Promise<() => Promise<unknown>> {
  process.env.CAVEMAN_HOME = scratchFolder();
  const now = Date.now() - (Date.now() % QUARTER_HOUR_MS);
  const monthOfSpend = Array.from({ length: 3000 }, (_, index) => ({ at: now - index * QUARTER_HOUR_MS, usd: 0.01 }));
  const limits = (["day", "week", "month"] as const).map((period) => ({ ...ALL_CALLS, period, capUsd: 1000 }));
  if (hasBudgets) await (await findLedger()).set(ALL_CALLS, limits, monthOfSpend);
  const session = {
    kind: "wrap",
    agent: "bench",
    project: "/srv/team/shop/app",
    optimize: false,
    record: false,
  } as const;
  const pipeline = await openPipeline({ ...session, settings: parseSettings(), onProblem: console.error });
  const { signal } = new AbortController();
  const call = { prompt, thread: null, subagent: null, purpose: "turn", billing: "api", signal } as const;
  return () => pipeline.send(call, {}, async (_, end) => ({ reply: await end({ outcome: "complete", usage }) }));
}

/** Prints a row, and returns the median in milliseconds. */
async function measure(name: string, send: () => Promise<unknown>, calls: number, atOnce = 1): Promise<number> {
  for (let warm = 0; warm < calls / 10; warm++) await send();
  const times: number[] = [];
  const [started, cpuBefore] = [performance.now(), process.cpuUsage()];
  async function sendInTurn(): Promise<void> {
    for (let sent = 0; sent < calls / atOnce; sent++) {
      const before = performance.now();
      await send();
      times.push(performance.now() - before);
    }
  }
  await Promise.all(Array.from({ length: atOnce }, sendInTurn));
  const perSecond = Math.round((1000 * times.length) / (performance.now() - started));
  const { user, system } = process.cpuUsage(cpuBefore);
  const figures = [median(times), percentile(times, 0.99), (user + system) / 1000 / times.length];
  const [p50, p99, cpu] = figures.map((ms) => ms.toFixed(3));
  console.log(`${name.padEnd(24)} median ${p50} ms, p99 ${p99} ms, CPU ${cpu} ms, ${perSecond} calls a second`);
  return median(times);
}

delete process.env.CAVEMAN_LEDGER_URL;
const withoutMs = await measure("No budget", await openCaller(false), CALLS);
const addedMs = (await measure("SQLite", await openCaller(true), CALLS)) - withoutMs;
verdict(`SQLite adds under 1 ms a call: ${addedMs.toFixed(3)} ms`, addedMs < 1);

await using cluster = await startCluster({ syncs: true });
const database = await cluster.newDatabase();
process.env.CAVEMAN_LEDGER_URL = database.url;
const sendShared = await openCaller(true);
await measure("PostgreSQL", sendShared, CALLS / 5);
await measure("PostgreSQL, 16 at once", sendShared, CALLS / 5, 16);

using relay = await database.counted();
process.env.CAVEMAN_LEDGER_URL = relay.url;
const sendCounted = await openCaller(true);
const before = relay.roundTrips;
for (let sent = 0; sent < 100; sent++) await sendCounted();
const roundTrips = (relay.roundTrips - before) / 100;
verdict(`PostgreSQL takes at most two round trips a call: ${roundTrips}`, roundTrips <= 2);
