import { expect, test } from "bun:test";
import { mkdirSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { caveman } from "../../support/machine.ts";
import { startSimulator } from "../../support/simulator/index.ts";
import { AGENTS, resultsIn, runPlain, userOf } from "./agents.ts";
import { billOf } from "./bill.ts";
import { expectViewThenOriginal, LOG, retrieving } from "./retrieval.ts";
import { PATH } from "./setup.ts";

const [CLAUDE, CODEX] = [AGENTS["Claude Code"], AGENTS["Codex in code mode"]];
const pathOf = ({ id }) => Bun.which(id, { PATH });
const BY_PATH = ["sh", "-c", '"$@"', "sh"];
/** Codex's command from npm is a Node script that starts this. */
const binaryOf = (agent) =>
  agent === CLAUDE
    ? pathOf(agent)
    : [
        ...new Bun.Glob("@openai/*/vendor/*/bin/codex").scanSync({
          cwd: `${dirname(pathOf(agent))}/..`,
          absolute: true,
        }),
      ][0];
const endless = (agent) => ({ respond: () => ({ toolCalls: [agent.shell("true")], usage: { output: 60_000 } }) });

for (const [name, agent] of Object.entries(AGENTS)) {
  test(`started by a script, ${name} is optimized and has the retrieve tool`, async () => {
    using provider = startSimulator({ respond: retrieving(agent) });
    using user = userOf(agent, provider.url);
    user.write("service.log", LOG);

    const wrap = await user.run(["wrap", "--", "sh", "-c", 'timeout 120 "$@"', "sh", ...agent.ask("Read the log.")]);

    expect(wrap).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("All read.") });
    expectViewThenOriginal(provider.requests);
    expect(wrap.stderr).not.toContain("did not go through");
  });
}

for (const agent of [CLAUDE, CODEX]) {
  const [, ...args] = agent.ask("Never stop.");

  test.each([
    ["a login shell", ["bash", "-lc", '"$@"', "bash", agent.id]],
    ["its path", ["timeout", "120", pathOf(agent)]],
    ["npm run", ["npm", "run", "--silent", "agent", "--"]],
    ["npx", ["sh", "-c", 'npx --offline "$@"', "sh", agent.id]],
    ["a wrap with a higher cap", [caveman, "wrap", "--max-cost", "50", agent.id]],
  ])(`a cap holds on ${agent.id} started by %s`, async (_, start) => {
    using provider = startSimulator(endless(agent));
    using user = userOf(agent, provider.url);
    user.write(`${user.home}/.bash_profile`, `PATH=${PATH}\n`);
    user.write("package.json", JSON.stringify({ scripts: { agent: agent.id } }));
    mkdirSync(`${user.project}/node_modules/.bin`, { recursive: true });
    symlinkSync(pathOf(agent), `${user.project}/node_modules/.bin/${agent.id}`);

    const { stderr, exitCode } = await user.run(["wrap", "--max-cost", "0.5", "--", ...start, ...args]);

    expect(exitCode).toBe(3);
    expect(stderr).toMatch(/Refused +1 call/);
    expect(billOf(provider.requests)).toBeWithin(0.1, 0.5);
    expect((await user.json(["usage", "--json"])).totals.requests).toBe(provider.requests.length);
  });

  test.each([
    ["its name", ["timeout", "120", agent.id]],
    ["the path of its binary", [...BY_PATH, binaryOf(agent)]],
  ])(`a cap holds on an enabled ${agent.id} that a script starts by %s`, async (_, start) => {
    using provider = startSimulator(endless(agent));
    using user = userOf(agent, provider.url);
    expect((await user.run(["enable", agent.id])).exitCode).toBe(0);

    const { stderr } = await user.run(["wrap", "--max-cost", "0.5", "--", ...start, ...args]);

    await user.run(["stop"]);
    expect(stderr).toMatch(/Refused +1 call/);
    expect(billOf(provider.requests)).toBeWithin(0.1, 0.5);
    expect((await user.json(["usage", "--json"])).totals.requests).toBe(provider.requests.length);
  });

  test(`with no cap, ${agent.id} started by its path inside a script is found in its log`, async () => {
    using provider = startSimulator();
    using user = userOf(agent, provider.url);

    const { stderr } = await user.run(["wrap", "--", ...BY_PATH, pathOf(agent), ...args]);

    expect(stderr).toContain(`${agent.id} logged 1 model call during this session that did not go through it`);
  });

  test(`the line printed after a cap stop resumes ${agent.id}, which sends what it had sent`, async () => {
    const steps = [{ toolCalls: [agent.shell("cat service.log")] }, endless(agent).respond()];
    using provider = startSimulator({
      respond: (prompt, { text }) =>
        text.includes('"Continue."') ? "All done." : steps[Math.min(1, resultsIn(prompt).length)],
    });
    using user = userOf(agent, provider.url);
    user.write("service.log", LOG);
    const capped = await user.run(["wrap", "--max-cost", "0.5", agent.id, ...args]);
    const before = provider.requests.at(-1).prompt.blocks;
    const line = capped.stderr.trim().split("\n").at(-1);

    const resumed = await runPlain(user, ["sh", "-c", line], { PATH: `${dirname(caveman)}:${PATH}` });

    expect(capped.stdout + capped.stderr).toContain("Caveman: Stopped before the next model call");
    expect(resumed).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("All done.") });
    expect(
      resultsIn({ blocks: before })
        .map(({ text }) => text)
        .join(),
    ).toContain("ccr_");
    // The cache breakpoint moves to the last message with each turn.
    const unmarked = (blocks) => blocks.map(({ breakpoint: _, ...block }) => block);
    expect(unmarked(provider.requests.at(-1).prompt.blocks.slice(0, before.length))).toEqual(unmarked(before));
  });

  const other = agent === CLAUDE ? CODEX : CLAUDE;
  test(`${other.id} started by ${agent.id} is recorded by the same trial`, async () => {
    const delegate = agent.shell(`${other.ask("Hello").join(" ")} </dev/null`);
    using provider = startSimulator({
      respond: (prompt, { path }) =>
        path.startsWith(agent.path) && !resultsIn(prompt).length ? { toolCalls: [delegate] } : "Done.",
    });
    using user = userOf(agent, provider.url);
    other.setUp(user, provider.url);
    user.write(`${user.home}/.bash_profile`, `PATH=${PATH}\n`);

    await user.run(["trial", "--", ...agent.ask("Delegate it.")], { env: other.env });

    expect(provider.requests.filter(({ path }) => path.startsWith(other.path))).toHaveLength(1);
    expect((await user.json(["trial", "report", "--json"])).headline.requests).toBe(3);
  });
}

test("a cap holds on Codex from npm that a script starts by its path", async () => {
  using provider = startSimulator(endless(CODEX));
  using user = userOf(CODEX, provider.url);
  const [, ...args] = CODEX.ask("Never stop.");

  const { stderr, exitCode } = await user.run(["wrap", "--max-cost", "0.5", "--", ...BY_PATH, pathOf(CODEX), ...args]);

  expect({ stderr, exitCode }).toEqual({ stderr: expect.stringMatching(/Refused +1 call/), exitCode: 3 });
  expect(billOf(provider.requests)).toBeWithin(0.1, 0.5);
});

test("under a cap, Claude Code started by its path runs unless its settings would send it round the proxy", async () => {
  using provider = startSimulator();
  using user = userOf(CLAUDE, provider.url);
  const command = ["wrap", "--max-cost", "5", "--", ...BY_PATH, pathOf(CLAUDE), ...CLAUDE.ask("Hello").slice(1)];

  const pinned = await user.run(command);
  expect(provider.requests).toEqual([]);
  user.write(`${user.home}/.claude/settings.json`, "{}");
  const free = await user.run(command, { env: { ANTHROPIC_BASE_URL: provider.url } });

  expect(pinned.stderr).toContain(`${user.home}/.claude/settings.json sets its base URL`);
  expect(pinned.exitCode).not.toBe(0);
  expect(free).toMatchObject({ exitCode: 0, stderr: expect.stringMatching(/Spent .* in 1 call/) });
});

const OPENCODE = AGENTS.opencode;
const STOPPED = "was stopped, because the cap could not hold";

/** Each agent's whole command, in a form that no launcher sees. */
const UNROUTABLE = {
  "Codex's native binary": [CODEX, [binaryOf(CODEX), ...CODEX.ask("Hello").slice(1)]],
  "claude --bare": [CLAUDE, [pathOf(CLAUDE), ...CLAUDE.ask("Hello").slice(1), "--bare"]],
  "opencode with inline config": [
    OPENCODE,
    ["env", "OPENCODE_CONFIG_CONTENT={}", pathOf(OPENCODE), ...OPENCODE.ask("Hello").slice(1)],
  ],
};

/** Runs `command` under a cap: from a script, or as the first tool call of an agent that has a provider of its own. */
async function runBelow(starter, user, command: string[], cap = "5") {
  if (!starter) return user.run(["wrap", "--max-cost", cap, "--", ...BY_PATH, ...command]);
  user.write("start.sh", `${command.map((word) => `'${word}'`).join(" ")} </dev/null`);
  using own = startSimulator({
    respond: (prompt) => (resultsIn(prompt).length ? "Done." : { toolCalls: [starter.shell("sh start.sh")] }),
  });
  const [name, ...args] = starter.ask("Delegate it.");
  const upstream =
    starter === CLAUDE
      ? ["--settings", JSON.stringify({ env: { ANTHROPIC_BASE_URL: own.url } })]
      : ["-c", `openai_base_url=${own.url}/v1`];
  return await user.run(["wrap", "--max-cost", cap, name, ...args, ...upstream], { env: starter.env });
}

for (const [name, [agent, command]] of Object.entries(UNROUTABLE)) {
  test.each([
    ["a script", undefined],
    ["Claude Code", CLAUDE],
    ["Codex", CODEX],
  ])(`under a cap, ${name} is stopped before its first call when %s starts it by its path`, async (_, starter) => {
    using provider = startSimulator();
    using user = userOf(agent, provider.url);
    if (starter === CODEX) CODEX.setUp(user, provider.url);

    const { stderr } = await runBelow(starter, user, command);

    expect(provider.requests).toEqual([]);
    expect(stderr).toContain(`${agent.id} ${STOPPED}`);
  });
}

test("under a cap, what calls no model runs by its path, and so does an agent that follows the variables", async () => {
  using provider = startSimulator();
  using user = userOf(CODEX, provider.url);
  const script =
    '"$0" features list && "$0" exec --help && "$1" -p Hello --bare && caveman inspect codex && caveman wrap "$0" exec --skip-git-repo-check Hello';
  const env = { ...CLAUDE.env, ANTHROPIC_BASE_URL: provider.url, PATH: `${dirname(caveman)}:${PATH}` };

  const wrap = await user.run(["wrap", "--max-cost", "9", "--", "sh", "-c", script, binaryOf(CODEX), pathOf(CLAUDE)], {
    env,
  });

  expect([wrap.exitCode, provider.requests.length]).toEqual([0, 2]);
  expect(wrap.stderr).not.toContain(STOPPED);
});

/** Offline, an opencode with a plugin would retry the download of its plugin library for a minute. */
function opencodeUser(url: string) {
  const user = userOf(OPENCODE, url);
  user.write(`${user.home}/.config/opencode/.npmrc`, "fetch-retries=0\n");
  return user;
}
const OPENCODE_BY_PATH = [pathOf(OPENCODE), ...OPENCODE.ask("Never stop.").slice(1)];

test.each([
  ["a script", undefined, false],
  ["a script, while it is enabled", undefined, true],
  ["Claude Code", CLAUDE, false],
])(
  "a cap holds on an opencode with a base URL of its own that is started by its path by %s",
  async (_, starter, isEnabled) => {
    using provider = startSimulator(endless(OPENCODE));
    using user = opencodeUser(provider.url);
    if (isEnabled) await user.run(["enable", "opencode"]);

    const { stderr } = await runBelow(starter, user, OPENCODE_BY_PATH, "1");

    await user.run(["stop"]);
    expect(stderr).toMatch(/Refused +\d+ call/);
    expect(billOf(provider.requests)).toBeWithin(0.1, 1);
    expect(new Set(provider.requests.map(({ path }) => path))).toEqual(new Set(["/v1/messages"]));
  },
);

test("under a cap, opencode with plugins off does not start by its path, and does by its name", async () => {
  using provider = startSimulator();
  using user = opencodeUser(provider.url);

  const byPath = await runBelow(undefined, user, [...OPENCODE_BY_PATH, "--pure"]);
  expect(provider.requests).toEqual([]);
  const byName = await runBelow(undefined, user, [...OPENCODE.ask("Hello"), "--pure"]);

  expect(byPath.stderr).toContain("the-cap-cannot-hold-with-plugins-off");
  expect(byName).toMatchObject({ exitCode: 0, stderr: expect.stringMatching(/Spent .* in 1 call/) });
});
