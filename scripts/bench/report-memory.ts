// Each report's peak memory on a store of recorded calls, without their texts. Usage: report-memory.ts [CALLS]
import { compileIfStale, executable } from "../compile.ts";
import { multiplySession, recordTrial } from "./inputs.ts";
import { timeCommand, verdict } from "./measure.ts";

const total = Number(process.argv[2] ?? 100_000);
const CALLS_PER_SESSION = 100;
// biome-ignore format: one list
const REPORTS = ["usage", "usage --by session", "usage --by branch --csv", "usage --html", "savings", "savings --by session", "learn", "status"];

compileIfStale();
const { env } = await recordTrial(CALLS_PER_SESSION, ["wrap"]);
multiplySession(env, total);
const { totals } = JSON.parse((await timeCommand([executable, "usage", "--json"], env)).stdout);
verdict(`${totals.requests} of ${total} calls are reported`, totals.requests >= total);
for (const line of REPORTS) {
  const { peakMb, cpuMs } = await timeCommand([executable, ...line.split(" ")], env);
  verdict(`${line} peaks at ${peakMb.toFixed(0)} MB (at most 400), in ${cpuMs.toFixed(0)} ms of CPU`, peakMb <= 400);
}
