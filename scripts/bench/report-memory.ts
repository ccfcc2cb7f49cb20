// Each report's peak memory: on many sessions whose text has expired, and on one trial with all of its text.
// Usage: report-memory.ts [CALLS]
import { compileIfStale, executable } from "../compile.ts";
import { multiplyConversation, multiplySession, recordTrial } from "./inputs.ts";
import { timeAlone, timeCommand, verdict } from "./measure.ts";

const total = Number(process.argv[2] ?? 100_000);
const CALLS_PER_SESSION = 100;
// biome-ignore format: one list
const REPORTS = ["usage", "usage --by session", "usage --by branch --csv", "usage --html", "savings", "savings --by session", "learn", "status"];

const TRIAL_REPORTS = ["trial report", "trial report --json", "trial export"];

async function checkReports(lines: string[], env: Record<string, string>): Promise<void> {
  const { totals } = JSON.parse((await timeCommand([executable, "usage", "--json"], env)).stdout);
  verdict(`${totals.requests} of ${total} calls are reported`, totals.requests >= total);
  for (const line of lines) {
    const { peakMb, ms } = await timeAlone([executable, ...line.split(" ")], env);
    verdict(`${line} peaks at ${peakMb.toFixed(0)} MB (at most 400), in ${ms.toFixed(0)} ms`, peakMb <= 400);
  }
}

compileIfStale();
const sessions = await recordTrial(CALLS_PER_SESSION, ["wrap"]);
multiplySession(sessions.env, total);
await checkReports(REPORTS, sessions.env);

const trial = await recordTrial(CALLS_PER_SESSION);
multiplyConversation(trial.env, total);
await checkReports(TRIAL_REPORTS, trial.env);
