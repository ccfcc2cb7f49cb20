// The commands that commands.ts times, in groups that share an input.
import { chmodSync, rmSync } from "node:fs";
import { join } from "node:path";
import builtIn from "../../catalog.json";
import { testLog } from "../../src/cli/demo/script.ts";
import { makeHandle } from "../../src/core/hash.ts";
import { startSimulator } from "../../test/support/simulator/index.ts";
import { executable } from "../compile.ts";
import { homeWithHistory, multiplySession, recordTrial } from "./inputs.ts";
import { openLiveProxy } from "./live-proxy.ts";
import { median, scratchEnv, timeAlone } from "./measure.ts";

type Env = Record<string, string>;

/** `peakMb` is absent for a part of a process's life. */
export type Cost = { ms: number; peakMb?: number };
type Costs = Record<string, Cost>;

/** It runs in the home folder. */
async function once(line: string, env: Env, stdin?: string, exitCode = 0): Promise<Cost & { stdout: string }> {
  return await timeAlone([executable, ...line.split(" ")], env, { cwd: env.HOME, stdin, exitCode });
}

async function thrice(line: string, env: Env, stdin?: string): Promise<Cost> {
  const runs = [await once(line, env, stdin), await once(line, env, stdin), await once(line, env, stdin)];
  return { ms: median(runs.map(({ ms }) => ms)), peakMb: Math.max(...runs.map(({ peakMb = 0 }) => peakMb)) };
}

async function each(
  lines: string[],
  env: Env,
  time: (line: string, env: Env) => Promise<Cost> = thrice,
): Promise<Costs> {
  const costs: Costs = {};
  for (const line of lines) costs[line] = await time(line, env);
  return costs;
}

const write = (env: Env, name: string, text: string): Promise<number> =>
  Bun.write(join(env.HOME as string, name), text);
const remove = (env: Env, name = ""): void => rmSync(join(env.HOME as string, name), { recursive: true });

async function withoutInput(): Promise<Costs> {
  const env = scratchEnv({ ANTHROPIC_API_KEY: "none" });
  // biome-ignore format: one list
  const repeatable = ["--help", "completions bash", "__complete -- wrap --", "catalog", "doctor", "demo", "mcp", "wrap true", "status", "statusline", "budget", "savings"];
  const inTurn = ["init", "init service --template service", "start", "enable codex", "disable codex", "stop"];
  return { ...(await each(repeatable, env)), ...(await each(inTurn, env, once)) };
}

async function onHistory(megabytes: number): Promise<Costs> {
  const env = await homeWithHistory(megabytes);
  await installAgent(env, 40);
  const groupings = ["project", "branch", "session", "subagent", "month --csv"].map((by) => `usage --by ${by}`);
  const costs: Costs = {
    "usage, first": await once("usage", env),
    ...(await each(["usage", ...groupings, "usage --project project-1 --agent claude"], env)),
    ...(await each(["wrap --lean -- true", "inspect claude"], env, once)),
    "apply drop-unused, first": await once("apply drop-unused --agent claude --yes", env),
    ...(await each(["apply long-cache --agent claude --yes", "apply --undo", "budget set --day 20"], env, once)),
    ...(await each(["budget", "status", "statusline"], env)),
  };
  remove(env, ".caveman");
  costs["learn, first"] = await once("learn", env);
  Object.assign(costs, await each(["learn", "usage --html"], env, once));
  remove(env);
  return costs;
}

async function onOtherHistories(megabytes: number): Promise<Costs> {
  const costs: Costs = {};
  for (const agent of ["gemini", "opencode", "pi", "qwen", "copilot"]) {
    const env = await homeWithHistory(megabytes, [agent]);
    const first = await once("usage --json", env);
    if (JSON.parse(first.stdout).totals.requests === 0) throw new Error(`${agent}'s history was not read.`);
    costs[`usage, first, ${agent}`] = first;
    costs[`learn, first, ${agent}`] = await once("learn", env);
    remove(env);
  }
  return costs;
}

async function onTrial(calls: number): Promise<Costs> {
  const { env, exitMs } = await recordTrial(calls);
  await once("trial --trial-id empty -- true", env);
  const reports = ["report", "report --html", "analyze", "export", "promote wrap"];
  const lines = [...reports.map((name) => `trial ${name} --trial-id long`), "trial compare long empty", "trial list"];
  return { "trial, at exit": { ms: exitMs }, ...(await each(lines, env)), purge: await once("purge", env) };
}

async function onWrap(calls: number): Promise<Costs> {
  const folder = scratchEnv().HOME as string;
  const files = ["--report", join(folder, "cost.json"), "--summary", join(folder, "cost.md")];
  const { exitMs } = await recordTrial(calls, ["wrap", "--max-cost", "10000", ...files]);
  return { "wrap --report --summary, at exit": { ms: exitMs } };
}

async function onStore(calls: number): Promise<Costs> {
  const { env } = await recordTrial(100, ["wrap"]);
  multiplySession(env, calls);
  // biome-ignore format: one list
  const lines = ["budget set --day 20 --month 300", "budget", "budget add 5 --period day", "status", "statusline", "wrap true", "usage", "savings", "savings --by session", "trial list --all", "budget clear"];
  return { ...(await each(lines, env)), ...(await each(["learn", "purge", "purge --all --yes"], env, once)) };
}

async function onRunning(sessions: number): Promise<Costs> {
  using provider = startSimulator();
  const env = scratchEnv();
  await once("budget set --day 20", env);
  const body = JSON.stringify({
    model: "claude-opus-5-6",
    max_tokens: 10,
    messages: [{ role: "user", content: "Hi" }],
  });
  await using stack = new AsyncDisposableStack();
  for (let session = 0; session < sessions; session++) {
    const proxy = await openLiveProxy(["wrap", "--max-cost", "5"], provider.url, env);
    stack.defer(proxy.finish);
    const headers = { "x-claude-code-session-id": `s${session}` };
    await (await fetch(`${proxy.anthropic}/v1/messages`, { method: "POST", headers, body })).text();
  }
  const input = '{"session_id":"s0","hook_event_name":"UserPromptSubmit"}';
  return await each(["status", "statusline", "__hook"], env, (line) => thrice(line, env, input));
}

/** Puts a `claude` on the path that only sends one request with this many tools, so that its own start-up is small. */
async function installAgent(env: Env, tools: number): Promise<void> {
  const description = "Looks up one record in the tracker. ".repeat(20);
  const schemas = Array.from({ length: tools }, (_, n) => ({
    name: `mcp__server${n >> 2}__tool${n}`,
    description,
    input_schema: {},
  }));
  const request = JSON.stringify({ model: "claude-opus-5-6", system: "Help.", tools: schemas });
  const script = `const messages = [{ role: "user", content: process.argv[process.argv.indexOf("-p") + 1] }];
await fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", body: JSON.stringify({ ...${request}, messages }) });`;
  await write(env, "bin/claude", `#!${process.execPath}\n${script}`);
  chmodSync(join(env.HOME as string, "bin/claude"), 0o755);
  env.PATH = `${env.HOME}/bin:${env.PATH}`;
}

async function onTools(tools: number): Promise<Costs> {
  const env = scratchEnv();
  await installAgent(env, tools);
  return await each(["inspect claude"], env);
}

async function onCatalog(count: number): Promise<Costs> {
  const env = scratchEnv();
  const real = Object.values(builtIn.models);
  const models = Object.fromEntries(
    Array.from({ length: count }, (_, n) => [`acme/model-${n}`, real[n % real.length]]),
  );
  await write(env, "prices.json", JSON.stringify({ date: new Date().toISOString().slice(0, 10), aliases: {}, models }));
  return {
    "catalog update": await once("catalog update prices.json", env),
    "wrap true, after it": await thrice("wrap true", env),
  };
}

async function onOutput(kilobytes: number): Promise<Costs> {
  const env = scratchEnv();
  let log = "";
  for (let run = 0; log.length < kilobytes * 1000; run++) log += testLog(run, run === 0).slice(0, kilobytes * 1000);
  await write(env, "log", log);
  return {
    compress: await thrice("compress log", env),
    retrieve: await thrice(`retrieve ${makeHandle(log)}`, env),
    "retrieve --query": await thrice(`retrieve ${makeHandle(log)} --query FAIL`, env),
  };
}

const agentFile = (
  evals: number,
): string => `import { agent, eval as defineEval, schema, tool } from "@caveman-ai/agent";
const step = { description: "Steps on.", input: schema.object({}), execute: () => "ok ".repeat(300) };
const tools = [tool({ ...step, name: "next", effect: "read" }), tool({ ...step, name: "deploy", effect: "read", needsApproval: true })];
export default agent({ id: "a", instructions: "Step.", model: "anthropic/claude-haiku-5-5", tools, maxModelCalls: 200 });
export const evals = Array.from({ length: ${evals} }, (_, n) =>
  defineEval({ id: "e" + n, approved: true, input: "1", quality: [{ type: "contains", fragments: ["Done"] }] }));`;

const AWAITING_APPROVAL = 4;

/** `size` is the number of evals, and of tool calls in the run or in the conversation that is continued. */
async function onAgent(size: number): Promise<Costs> {
  using provider = startSimulator({
    respond({ blocks }) {
      const at = blocks.findLastIndex(({ kind }) => kind === "user");
      const [input, done] = [blocks[at]?.text, blocks.slice(at).filter(({ kind }) => kind === "tool_result").length];
      const [name, steps] = input === "deploy" ? [input, 1] : ["next", Number(input)];
      return done < steps ? { toolCalls: [{ name }] } : "Done.";
    },
  });
  const env = scratchEnv({ ANTHROPIC_BASE_URL: provider.url, ANTHROPIC_API_KEY: "none" });
  await write(env, "agent.ts", agentFile(size));
  const saved = "run agent.ts --conversation one";
  const costs = {
    run: await thrice(`run agent.ts ${size}`, env),
    "run --conversation, new": await once(`${saved} ${size}`, env),
    "run --conversation, continued": await thrice(`${saved} 1`, env),
  };
  const [approval] =
    /apr_\w+/.exec((await once(`${saved} --json deploy`, env, undefined, AWAITING_APPROVAL)).stdout) ?? [];
  return {
    ...costs,
    "run --approve": await once(`${saved} --approve ${approval}`, env),
    ...(await each(["eval", "build", "check"], env)),
  };
}

/** The sizes are a small one, a usual one, and ten times that. */
export type Group = { unit: string; sizes: number[]; measure(size: number): Promise<Costs> };

export const GROUPS: Record<string, Group> = {
  fixed: { unit: "no input", sizes: [0], measure: withoutInput },
  history: { unit: "MB of history", sizes: [1, 50, 500], measure: onHistory },
  sources: { unit: "MB of another agent's history", sizes: [1, 10, 100], measure: onOtherHistories },
  store: { unit: "stored calls", sizes: [100, 10_000, 100_000], measure: onStore },
  trial: { unit: "calls in one conversation", sizes: [10, 100, 1000], measure: onTrial },
  wrap: { unit: "calls in one conversation", sizes: [10, 100, 1000], measure: onWrap },
  running: { unit: "running sessions", sizes: [1, 3, 30], measure: onRunning },
  tools: { unit: "tools", sizes: [10, 100, 1000], measure: onTools },
  catalog: { unit: "models", sizes: [10, 1000, 10_000], measure: onCatalog },
  output: { unit: "KB of output", sizes: [10, 100, 1000], measure: onOutput },
  agent: { unit: "steps or evals", sizes: [1, 10, 100], measure: onAgent },
};
