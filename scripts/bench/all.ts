// Reruns every benchmark in docs/benchmarks.md, one after another.
// Usage: npm run bench [-- --outputs FOLDER --transcripts FOLDER]
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";

const { values } = parseArgs({ options: { outputs: { type: "string" }, transcripts: { type: "string" } } });

/** These two read other people's data, which is not part of this project. */
const NEEDS: Record<string, keyof typeof values> = { engine: "outputs", replay: "transcripts" };

// biome-ignore format: one list
const BENCHMARKS = ["startup", "proxy", "entry-points", "soak", "large-result", "engine", "replay", "optimizer", "history", "analysis", "agent-loop", "templates", "packages", "commands", "report-memory", "budgets"];

for (const name of BENCHMARKS) {
  console.log(`\n== ${name}`);
  const option = NEEDS[name];
  const folder = option && values[option];
  if (option && !folder) {
    console.log(`Skipped: give a folder with --${option}.`);
    continue;
  }
  const args = folder ? [resolve(process.env.INIT_CWD ?? ".", folder)] : [];
  const run = Bun.spawnSync([process.execPath, join(import.meta.dir, `${name}.ts`), ...args], {
    stdio: ["ignore", "inherit", "inherit"],
  });
  if (!run.success) process.exitCode = 1;
}
