import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { generate } from "selfsigned";
import { parseSettings } from "../../../src/core/settings.ts";
import { openStore } from "../../../src/store/index.ts";
import { listSessions } from "../../../src/store/sessions.ts";
import { routedUser, until } from "../../clients/routing/routed-user.ts";
import { caveman } from "../../support/machine.ts";
import { startSimulator } from "../../support/simulator/index.ts";
import { AGENTS, KEY, resultsIn, runPlain, toolNamesIn, userOf } from "./agents.ts";
import { expectViewThenOriginal, LOG, retrieving } from "./retrieval.ts";
import { PATH } from "./setup.ts";
import { skipOnboarding, terminal } from "./terminal.ts";

async function enabledUser(agent, url: string) {
  const user = userOf(agent, url);
  expect(await user.run(["enable", agent.id])).toMatchObject({ exitCode: 0 });
  return {
    ...user,
    killListener: async () => process.kill((await user.json(["status", "--json"])).listener.pid, "SIGKILL"),
    async [Symbol.asyncDispose]() {
      await user.run(["stop"]);
      user[Symbol.dispose]();
    },
  };
}

function sessionKindsOf({ cavemanHome }) {
  using store = openStore(parseSettings(), cavemanHome);
  return listSessions(store, ["wrap", "listener"]).map(({ kind }) => kind);
}

const answered = { exitCode: 0, stdout: expect.stringContaining("All read.") };

for (const name of ["Claude Code", "Codex in code mode", "Gemini CLI", "opencode"]) {
  const agent = AGENTS[name];

  test(`enabled, ${name} brings a killed listener back, and is optimized and recorded`, async () => {
    using provider = startSimulator({ respond: retrieving(agent) });
    await using user = await enabledUser(agent, provider.url);
    user.write("service.log", LOG);
    await user.killListener();

    expect(await runPlain(user, agent.ask("Read the log."))).toMatchObject(answered);

    expectViewThenOriginal(provider.requests);
    expect((await user.json(["status", "--json"])).problems).toEqual([]);
    expect(sessionKindsOf(user)).toEqual(["listener"]);
    provider.requests.length = 0;
    expect(await user.run(["trial", "--", ...agent.ask("Read the log.")])).toMatchObject(answered);
    expect((await user.json(["trial", "report", "--json"])).headline.requests).toBe(2);
    expect(provider.requests.filter(({ text }) => /cave_retrieve|ccr_/.test(text))).toEqual([]);
    expect(await user.run(["disable", agent.id])).toMatchObject({ exitCode: 0 });
  });

  test(`enabled, ${name} outlives a listener that is killed in the middle of a session`, async () => {
    const kill = `kill -9 $(sed 's/.*"pid":\\([0-9]*\\).*/\\1/' ~/.caveman/listener.json)`;
    using provider = startSimulator({
      respond: (prompt) => (resultsIn(prompt).length ? "All read." : { toolCalls: [agent.shell("sh crash.sh")] }),
    });
    await using user = await enabledUser(agent, provider.url);
    user.write("crash.sh", kill);
    const before = (await user.json(["status", "--json"])).listener.pid;

    expect(await runPlain(user, agent.ask("Crash it."))).toMatchObject(answered);

    const { listener } = await user.json(["status", "--json"]);
    expect(listener.running).toBe(true);
    expect(listener.pid).not.toBe(before);
  });

  test(`enabled and then wrapped, ${name} reaches its own gateway and is counted once`, async () => {
    using provider = startSimulator({ respond: retrieving(agent) });
    await using user = await enabledUser(agent, provider.url);
    user.write("service.log", LOG);

    expect(await user.run(["wrap", ...agent.ask("Read the log.")])).toMatchObject(answered);

    expectViewThenOriginal(provider.requests);
    await user.run(["stop"]);
    expect(sessionKindsOf(user)).toEqual(["wrap"]);
  });
}

const claude = AGENTS["Claude Code"];

test("Claude Code starts the listener even when it loads no MCP server", async () => {
  using provider = startSimulator({ respond: () => "All read." });
  await using user = await enabledUser(claude, provider.url);
  await user.killListener();

  expect(await runPlain(user, [...claude.ask("Hello."), "--strict-mcp-config"])).toMatchObject(answered);
});

test("after Codex has rewritten its config to add a server, disable removes only Caveman's entries", async () => {
  await using user = await enabledUser(AGENTS["Codex in code mode"], "http://127.0.0.1:9");
  const file = `${user.home}/.codex/config.toml`;
  user.write(file, `${user.read(file)}# Mine\n`);
  expect(await runPlain(user, ["codex", "mcp", "add", "docs", "--", "docs-server"])).toMatchObject({ exitCode: 0 });

  await user.run(["disable", "codex"]);

  expect(user.read(file)).toContain("# Mine");
  expect(user.read(file)).not.toContain("caveman");
  const { openai_base_url, mcp_servers } = Bun.TOML.parse(user.read(file));
  expect([openai_base_url, mcp_servers]).toEqual(["http://127.0.0.1:9/v1", { docs: { command: "docs-server" } }]);
});

/** Stops the listener and puts a provider of our own on its port. */
async function takePort(user) {
  const { url, pid } = (await user.json(["status", "--json"])).listener;
  process.kill(pid, "SIGKILL");
  for (;;) {
    try {
      const stranger = startSimulator({ port: Number(new URL(url).port) });
      const headers = () =>
        [...stranger.requests, ...stranger.otherRequests].flatMap(({ headers }) => [...headers.values()]);
      return Object.assign(stranger, { gotKey: () => headers().join().includes(KEY) });
    } catch {
      await Bun.sleep(1);
    }
  }
}

const NOT_STARTED = /listener did not start|MCP servers failed to initialize: caveman/;
const NO_RETRIES = { CLAUDE_CODE_MAX_RETRIES: "0" };

for (const [name, flags, env, reason] of [
  ["Claude Code", [], {}, NOT_STARTED],
  ["Claude Code", ["--bare"], NO_RETRIES, /API Error/],
  ["Claude Code", ["--safe-mode"], NO_RETRIES, /API Error/],
  ["Codex in code mode", [], {}, NOT_STARTED],
  ["Gemini CLI", [], {}, NOT_STARTED],
  ["opencode", [], {}, NOT_STARTED],
  ["opencode", ["--pure"], { OPENCODE_PURE: "1" }, NOT_STARTED],
]) {
  test(`when another program has taken the port, ${[name, ...flags].join(" ")} stops and sends it no key`, async () => {
    const agent = AGENTS[name];
    await using user = await enabledUser(agent, "http://127.0.0.1:9");
    using stranger = await takePort(user);

    const { stdout, stderr } = await runPlain(user, [...agent.ask("Hello."), ...flags], env);

    expect(stranger.gotKey()).toBe(false);
    expect(stdout + stderr).toMatch(reason);
  });
}

const WAIT = "touch waiting; until [ -e go ]; do sleep 0.05; done";

for (const name of ["Claude Code", "Codex with direct tools", "Gemini CLI", "opencode"]) {
  test(`while ${name} has a session open, no other program can take a dead listener's port`, async () => {
    const agent = AGENTS[name];
    using provider = startSimulator({
      respond: (prompt) => (resultsIn(prompt).length ? "All read." : { toolCalls: [agent.shell("sh wait.sh")] }),
    });
    await using user = await enabledUser(agent, provider.url);
    user.write("wait.sh", WAIT);
    const ended = runPlain(user, agent.ask("Wait."));
    await until(() => existsSync(`${user.project}/waiting`));
    const { url, pid } = (await user.json(["status", "--json"])).listener;

    process.kill(pid, "SIGKILL");
    while (JSON.parse(user.read(`${user.cavemanHome}/listener.json`)).pid === pid) {
      expect(() => startSimulator({ port: Number(new URL(url).port) }).stop()).toThrow();
      await Bun.sleep(2);
    }

    user.write("go", "");
    expect(await ended).toMatchObject(answered);
  });
}

/** In a mount namespace of its own, the project's `etc` stands in for /etc. */
const WITH_OWN_ETC = ["unshare", "--mount", "sh", "-c", 'mount --bind etc /etc && exec "$@"', "sh"];
const MANAGED_SETTINGS = "etc/claude-code/managed-settings.json";

/** A gateway whose certificate only `caFile` vouches for. */
async function privateGateway(user, upstream: string) {
  const extensions = [{ name: "subjectAltName", altNames: [{ type: 7, ip: "127.0.0.1" }] }];
  const made = await generate(undefined, { keyType: "ec", algorithm: "sha256", extensions });
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    tls: { key: made.private, cert: made.cert },
    fetch: (request) => fetch(upstream + new URL(request.url).pathname, request),
  });
  const env = { NODE_EXTRA_CA_CERTS: user.write(`${user.root}/company.pem`, made.cert) };
  return { url: server.url.origin, env, [Symbol.dispose]: () => void server.stop(true) };
}

test.each(["project", "shell", "managed settings"])(
  "Claude Code reaches the listener, and the listener its gateway, with a CA file that only the %s names",
  async (place) => {
    using provider = startSimulator({ respond: retrieving(claude) });
    await using user = routedUser({ PATH, ...claude.env, ...NO_RETRIES });
    using gateway = await privateGateway(user, provider.url);
    claude.setUp(user, gateway.url);
    user.write("service.log", LOG);
    const settings = JSON.stringify({ env: gateway.env });
    const isManaged = place === "managed settings";
    if (isManaged) user.write(MANAGED_SETTINGS, settings);
    const start = isManaged ? WITH_OWN_ETC : [];
    expect(await runPlain(user, [...start, caveman, "enable", "claude"])).toMatchObject({ exitCode: 0 });
    if (place === "project") user.write(".claude/settings.json", settings);

    const run = await runPlain(user, [...start, ...claude.ask("Read the log.")], place === "shell" ? gateway.env : {});

    expect(run).toMatchObject(answered);
    expectViewThenOriginal(provider.requests);
  },
);

async function userWithProjectCa(url: string) {
  const user = await enabledUser(claude, url);
  const { cert } = await generate(undefined, { keyType: "ec" });
  user.write(
    ".claude/settings.json",
    JSON.stringify({ env: { NODE_EXTRA_CA_CERTS: user.write("company.pem", cert) } }),
  );
  return user;
}

test("on a managed machine, a new project's CA file takes a second enable, and the port is still checked", async () => {
  using provider = startSimulator({ respond: () => "All read." });
  await using user = await userWithProjectCa(provider.url);
  user.write(MANAGED_SETTINGS, '{"cleanupPeriodDays": 20}');
  const ask = () => runPlain(user, [...WITH_OWN_ETC, ...claude.ask("Hello.")], NO_RETRIES);

  expect((await ask()).stdout).toContain("Run `caveman enable claude` in this folder");
  expect((await runPlain(user, [...WITH_OWN_ETC, caveman, "enable", "claude"])).stderr).toContain("over http");
  expect(await ask()).toMatchObject(answered);

  using stranger = await takePort(user);
  expect((await ask()).stdout).toMatch(NOT_STARTED);
  expect(stranger.gotKey()).toBe(false);
});

test("in a project with its own CA file, Claude Code's terminal outlasts changed settings and disable", async () => {
  const steps = [{ toolCalls: [claude.shell("sh change.sh")] }, "First done.", "Second done."];
  using provider = startSimulator({ respond: (prompt) => (toolNamesIn(prompt).length ? steps.shift() : "A title") });
  await using user = await userWithProjectCa(provider.url);
  skipOnboarding(user);
  // Claude Code gives no sign of having reloaded its settings, which takes it about a second.
  user.write("change.sh", `echo '{"env":{"A":"b"}}' >.claude/settings.local.json; sleep 3`);
  using screen = terminal(user, "claude --permission-mode default --allowedTools Bash");
  await screen.shows("no calls yet");

  await screen.type("Change it.");
  await screen.shows("First done.");
  await user.run(["disable", "claude"]);
  await Bun.sleep(3000);
  await screen.type("Once more.");
  await screen.shows("Second done.");
  await screen.type("/exit");

  await until(() => !existsSync(`${user.home}/.claude/skills`));
});

test.each(["before it starts", "in the middle of a turn"])(
  "in a project with its own CA file, Claude Code sends no key to a program that takes the port %s",
  async (when) => {
    using provider = startSimulator({ respond: () => ({ toolCalls: [claude.shell("sh wait.sh")] }) });
    await using user = await userWithProjectCa(provider.url);
    user.write("wait.sh", WAIT);
    // Without the MCP server, nothing keeps the port.
    const ask = () => runPlain(user, [...claude.ask("Wait."), "--strict-mcp-config"], NO_RETRIES);
    const running = when === "before it starts" ? undefined : ask();
    if (running) await until(() => existsSync(`${user.project}/waiting`));

    using stranger = await takePort(user);
    user.write("go", "");
    const { stdout, stderr } = await (running ?? ask());

    expect(stranger.gotKey()).toBe(false);
    expect(stdout + stderr).toMatch(running ? /API Error/ : NOT_STARTED);
  },
);

test("with plugins off, opencode starts the listener and is optimized, and its session gets a title", async () => {
  const agent = AGENTS.opencode;
  using provider = startSimulator({
    respond: (prompt) => (toolNamesIn(prompt).length ? retrieving(agent)(prompt) : "A heron"),
  });
  await using user = await enabledUser(agent, provider.url);
  user.write("service.log", LOG);
  await user.killListener();
  const untitled = agent.ask("Read the log.").filter((word) => !["--title", "test"].includes(word));

  expect(await runPlain(user, [...untitled, "--pure"])).toMatchObject(answered);

  expectViewThenOriginal(provider.requests.filter(({ prompt }) => toolNamesIn(prompt).length));
  expect((await runPlain(user, ["opencode", "session", "list"])).stdout).toContain("A heron");
});

test("in a terminal, Gemini CLI does not send the last session to another program for a summary", async () => {
  const agent = AGENTS["Gemini CLI"];
  using provider = startSimulator({ respond: () => "All read." });
  await using user = await enabledUser(agent, provider.url);
  await runPlain(user, agent.ask("One."));
  await runPlain(user, agent.resume("Two."));
  using stranger = await takePort(user);

  using screen = terminal(user, "gemini; echo Ended; cat");
  await Promise.race([screen.shows("Ended"), until(stranger.gotKey)]);

  expect(stranger.gotKey()).toBe(false);
  await screen.shows("Another program is using port");
});

test("a command that Claude Code runs can call its base URL without trusting the certificate", async () => {
  using provider = startSimulator({
    respond: (prompt) => (resultsIn(prompt).length ? "All read." : { toolCalls: [claude.shell("sh url.sh")] }),
  });
  await using user = await enabledUser(claude, provider.url);
  user.write("url.sh", "echo $ANTHROPIC_BASE_URL >url");

  expect(await runPlain(user, claude.ask("Run it."))).toMatchObject(answered);

  expect(user.read("url")).toStartWith((await user.json(["status", "--json"])).listener.url);
});

for (const name of ["Codex in code mode", "Gemini CLI", "opencode"]) {
  test(`disabled in the middle of a session, ${name} stays on the listener`, async () => {
    const agent = AGENTS[name];
    const steps = ["cat service.log", "sh disable.sh"];
    using provider = startSimulator({
      respond() {
        const command = steps.shift();
        return command ? { toolCalls: [agent.shell(command)] } : "All read.";
      },
    });
    await using user = await enabledUser(agent, provider.url);
    user.write("service.log", LOG);
    user.write("disable.sh", `${caveman} disable ${agent.id} && sleep 3`);

    expect(await runPlain(user, agent.ask("Read the log."))).toMatchObject(answered);

    expect((await user.json(["status", "--json"])).agents).toEqual([]);
    const { prompt } = provider.requests.at(-1);
    expect(JSON.stringify(resultsIn(prompt))).toContain("ccr_");
    expect(toolNamesIn(prompt)).toEqual(toolNamesIn(provider.requests[0].prompt));
  });
}

for (const place of ["settings", "shell"]) {
  test(`disabled, an open Claude Code terminal with its gateway in the ${place} is sent the same views`, async () => {
    const asks = (prompt, text: string) => prompt.blocks.some((block) => block.text?.includes(text));
    using provider = startSimulator({
      respond(prompt) {
        if (toolNamesIn(prompt).length === 0) return "A title";
        if (resultsIn(prompt).length === 0) return { toolCalls: [claude.shell("cat service.log")] };
        return asks(prompt, "Once more") ? retrieving(claude)(prompt) : "First done.";
      },
    });
    await using user = routedUser({
      PATH,
      ...claude.env,
      ...(place === "shell" && { ANTHROPIC_BASE_URL: provider.url }),
    });
    const env = place === "settings" ? { ANTHROPIC_BASE_URL: provider.url } : {};
    const original = JSON.stringify({ env });
    const file = user.write(`${user.home}/.claude/settings.json`, original);
    skipOnboarding(user);
    user.write("service.log", LOG);
    await user.run(["enable", "claude"]);
    using screen = terminal(user, "claude --permission-mode default --allowedTools Bash");
    await screen.shows("no calls yet");
    await screen.type("Read the log.");
    await screen.shows("First done.");
    const lastResults = () => resultsIn(provider.requests.findLast(({ prompt }) => resultsIn(prompt).length).prompt);
    const [view] = lastResults();
    expect(view.text).toContain("ccr_");

    await user.run(["disable", "claude"]);
    // Claude Code gives no sign of having reloaded its settings, which takes it about a second.
    await Bun.sleep(4000);
    await screen.type("Once more.");
    await screen.shows("All read.");

    expect(lastResults().map(({ text }) => text)).toEqual([view.text, expect.stringContaining(LOG.trimEnd())]);
    await screen.type("/exit");
    await until(() => user.read(file) === original);
  });
}
