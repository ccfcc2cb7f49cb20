// A long trial's report and store, and `learn` on a large history. Usage: analysis.ts [HISTORY_MEGABYTES] [ROUNDS]
import { join } from "node:path";
import { parseSettings } from "../../src/core/settings.ts";
import { openStore } from "../../src/store/index.ts";
import { compileIfStale, executable } from "../compile.ts";
import { homeWithHistory, recordTrial } from "./inputs.ts";
import { interleave, median, type Timing, timeAlone, timeCommand, verdict } from "./measure.ts";

const [megabytes = 500, rounds = 3] = process.argv.slice(2).map(Number);

compileIfStale();

async function timeLearn(): Promise<void> {
  const env = await homeWithHistory(megabytes);
  const { ms, peakMb, stdout } = await timeAlone([executable, "learn", "--json"], env);
  const history = `${megabytes} MB of history (${JSON.parse(stdout).headline.requests} calls)`;
  verdict(`A first learn on ${history} takes ${(ms / 1000).toFixed(1)} s (under 20)`, ms < 20_000);
  verdict(`It peaks at ${peakMb.toFixed(0)} MB (at most 400)`, peakMb <= 400);
}

await timeLearn();

const [half, whole] = [await recordTrial(200), await recordTrial(400)];
const report = (): Promise<Timing> => timeCommand([executable, "trial", "report", "--html"], whole.env);

function reportAfresh(): Promise<Timing> {
  using store = openStore(parseSettings(), join(whole.env.HOME as string, ".caveman"));
  store.exec("DELETE FROM analyses");
  return report();
}

const times = await interleave({ first: reportAfresh, repeat: report }, rounds);
const seconds = (timings: Timing[]): number => median(timings.map(({ ms }) => ms)) / 1000;
const first = seconds(times.first);
verdict(`A 400-call trial is analysed and rendered in ${first.toFixed(2)} s (under 3)`, first < 3);
console.log(`Its report is written again in ${seconds(times.repeat).toFixed(2)} s`);
const growth = whole.storeMb / half.storeMb;
verdict(
  `Its store is ${whole.storeMb.toFixed(1)} MB for a ${whole.textMb.toFixed(1)} MB conversation, ${growth.toFixed(2)} times that of 200 calls (a square would be 4)`,
  growth < 2.5,
);
