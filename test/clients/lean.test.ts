import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { chmodSync } from "node:fs";
import { dirname } from "node:path";
import { planLean } from "../../src/clients/lean.ts";
import { PROFILES } from "../../src/clients/profiles/index.ts";
import { NO_TOKENS } from "../../src/core/call.ts";
import { parseSettings } from "../../src/core/settings.ts";
import { chooseThreshold, measureHabits } from "../../src/optimizer/cache/threshold.ts";
import { openScratchStore } from "../../src/store/index.ts";
import { machine } from "../support/machine.ts";

const THRESHOLD = /(?:AUTO_COMPACT_WINDOW=|token_limit ?= ?|"autoCompactWindow": ?)(\d+)/g;
const thresholdsIn = (text: string) => [...text.matchAll(THRESHOLD)].map(([, tokens]) => Number(tokens));

/** Its agents print how they were started. */
function userWithAgents() {
  const user = machine();
  for (const agent of ["claude", "codex"]) {
    const program = user.write(`${user.root}/bin/${agent}`, '#!/bin/sh\necho "$@"; env\n');
    chmodSync(program, 0o755);
    user.env.PATH = `${dirname(program)}:${user.env.PATH}`;
  }
  return user;
}

test.each([
  ["claude", 367_000, 33_000],
  ["codex", 244_800, 0],
])("wrap --lean lowers the threshold of %s, says so once, and records it", async (agent, clientDefault, margin) => {
  using user = userWithAgents();

  const plain = await user.run(["wrap", agent]);
  const lean = await user.run(["wrap", "--lean", agent]);

  expect(thresholdsIn(plain.stdout)).toEqual([]);
  const threshold = thresholdsIn(lean.stdout)[0] - margin;
  expect(threshold).toBeWithin(80_000, clientDefault * 0.7);
  expect(lean.stderr.match(/.*memory for cost.*/g)).toEqual([
    expect.stringContaining(`at ${threshold / 1000}k tokens`),
  ]);
  using store = new Database([...new Bun.Glob("*.{db,sqlite}").scanSync({ cwd: user.cavemanHome, absolute: true })][0]);
  const recorded = store.query("SELECT lean FROM sessions ORDER BY rowid").values();
  expect(recorded.map(([json]) => JSON.parse(json as string))).toEqual([null, { threshold, clientDefault }]);
});

test.each([
  { command: "claude --model sonnet", tokens: 367_000 },
  { command: "claude --model claude-opus-4-8", tokens: 367_000 },
  { command: "claude --model claude-opus-4-6", tokens: 167_000 },
  { command: "claude --model claude-sonnet-4-6[1m]", tokens: 967_000 },
  { command: "claude --model glm-5", tokens: 967_000 },
  { command: "claude", env: { ANTHROPIC_MODEL: "us.anthropic.claude-haiku-4-5-20251001-v1:0" }, tokens: 167_000 },
  { command: "claude", env: { ANTHROPIC_DEFAULT_OPUS_MODEL: "claude-opus-4@20250514" }, tokens: 167_000 },
  { command: "claude", env: { CLAUDE_CODE_DISABLE_1M_CONTEXT: "1" }, tokens: 167_000 },
  { command: "claude", file: [".claude/settings.json", '{"model":"claude-sonnet-4-6"}'], tokens: 167_000 },
  { command: "codex -m gpt-6.2-sol", tokens: 450_000 },
  { command: "codex -m gpt-6-sol", tokens: 244_800 },
  { command: "codex -c model_context_window=100000", tokens: 90_000 },
  { command: "codex", file: ["../home/.codex/config.toml", 'model = "gpt-6.1-terra"'], tokens: 450_000 },
])("lean mode knows the agent's own threshold for the model in use: %j", ({ command, env, file, tokens }) => {
  using user = machine(env);
  if (file) user.write(file[0], file[1]);
  const [agent, ...args] = command.split(" ");
  const settings = parseSettings();
  using store = openScratchStore(settings);

  const { threshold, clientDefault } = planLean(agent, settings, { env: user.env, args, cwd: user.project, store });

  expect(clientDefault).toBe(tokens);
  expect(threshold ?? 0).toBeLessThan(tokens);
});

test.each([
  { command: ["claude"], env: { CLAUDE_AUTOCOMPACT_PCT_OVERRIDE: "90" } },
  { command: ["claude", "--autocompact", "500000"] },
  { command: ["claude", "--settings", '{"autoCompactEnabled":false}'] },
  { command: ["claude"], file: [".claude/settings.local.json", '{"env":{"DISABLE_AUTO_COMPACT":"1"}}'] },
  {
    command: ["claude"],
    file: ["../home/.claude/settings.json", '{"modelSettings":{"m":{"autoCompactWindow":"auto"}}}'],
  },
  { command: ["codex"], file: [".codex/config.toml", "model_auto_compact_token_limit = 200000"] },
  {
    command: ["codex", "-p", "big"],
    file: ["../home/.codex/big.config.toml", "model_auto_compact_token_limit = 200000"],
  },
])("the user's own compaction setting wins: %j", async ({ command, env, file }) => {
  using user = userWithAgents();
  user.write(`${user.cavemanHome}/config.json`, '{"optimizer":{"lean":true}}');
  if (file) user.write(file[0], file[1]);

  const { stdout, stderr } = await user.run(["wrap", ...command], { env });

  expect(thresholdsIn(stdout)).toEqual([]);
  expect(stderr).toContain("your compaction setting");
});

test.each([
  ["claude", ".claude/settings.json", '{\n  "theme": "dark"\n}\n'],
  ["codex", ".codex/config.toml", "# Mine\n[tui]\nanimations = false\n"],
])("enable --lean pins the threshold of %s, which a plain enable and disable take back", async (agent, name, text) => {
  using user = userWithAgents();
  const file = user.write(`${user.home}/${name}`, text);
  const after = async (...args: string[]) => [
    (await user.run([...args, agent])).stdout,
    thresholdsIn(user.read(file)).length,
  ];
  try {
    expect(await after("enable", "--lean")).toEqual([expect.stringContaining("Enabled"), 1]);
    expect(await after("enable", "--lean")).toEqual([expect.stringContaining("already enabled"), 1]);
    expect(await after("enable")).toEqual([expect.stringContaining("Enabled"), 0]);
    await after("enable", "--lean");
    await after("disable");
    expect(user.read(file)).toBe(text);
  } finally {
    await user.run(["stop"]);
  }
});

test("the threshold falls where carrying is dear or caches go cold, and rises where contexts grow fast", () => {
  const terms = { ...PROFILES.get("claude").compaction, leastTokens: 0 };
  const prices = { read: 0.05, written: 1.25, fresh: 1, output: 5 };
  function withHistory(growth: number, isCold: boolean) {
    const calls = Array.from({ length: 2000 }, (_, at) => {
      const size = 37_000 + (at % 50) * growth;
      const usage = { ...NO_TOKENS, cacheRead: isCold ? 0 : size, cacheWrite: isCold ? size : 0 };
      return { thread: `t${Math.floor(at / 50)}`, subagent: null, usage };
    });
    return chooseThreshold(terms, prices, measureHabits(calls, terms.usual));
  }

  expect(chooseThreshold(terms, { ...prices, read: 0.1 })).toBeLessThan(chooseThreshold(terms, prices));
  expect(withHistory(2000, true)).toBeLessThan(withHistory(2000, false));
  expect(withHistory(4000, false)).toBeGreaterThan(withHistory(2000, false));
  expect(chooseThreshold(terms, { read: 0, written: 0, fresh: 0, output: 0 })).toBe(terms.defaultTokens);
});
