import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { findInLsof, findInNetstat } from "../../src/gateway/client-process.ts";
import { remoteClock, until } from "../support/clock.ts";
import { caveman, machine } from "../support/machine.ts";
import { openProxy } from "../support/proxy.ts";
import { startSimulator } from "../support/simulator/index.ts";

const KEY = "sk-ant-api-kept-in-memory";
const PAUSE_MS = 4.6 * 60_000;

const headersFor = (session) => ({ "x-api-key": KEY, "x-claude-code-session-id": session });
const turn = (word = "task") => ({
  model: "claude-opus-5-6",
  max_tokens: 100,
  tools: [{ name: "shell", input_schema: { type: "object" } }],
  cache_control: { type: "ephemeral" },
  messages: [{ role: "user", content: `${word} `.repeat(9000) }],
});

/** `caveman ARGS` with the test as its client. The clock is that of each session whose arguments have `word`. */
async function paused(args: string[], word = "wrap") {
  const user = machine();
  const clock = remoteClock(user.root, word);
  const provider = startSimulator({ now: clock.now });
  const proxy = await openProxy(user, args, provider.url, clock.env);
  return {
    user,
    clock,
    provider,
    proxy,
    async say(session = "one", word = undefined) {
      await (await proxy.post("anthropic", turn(word), { headers: headersFor(session) })).text();
    },
    timersSet: (count = 1) => until(async () => (await clock.advance(0)) === count),
    recorded: (count) => until(async () => (await user.json(["usage", "--json"])).totals.requests === count),
    [Symbol.dispose]() {
      for (const each of [proxy, provider, user]) each[Symbol.dispose]();
    },
  };
}

test("a keep-alive is on the bill and is no turn, and its key reaches no file", async () => {
  using session = await paused(["wrap"]);
  const { user, clock, proxy } = session;
  await session.say();
  await session.timersSet();
  await clock.advance(PAUSE_MS);
  await session.recorded(2);
  const summary = await proxy.finish();

  expect(summary).toMatch(/keep-alive/i);
  const report = await user.json(["trial", "report", "--json", "--trial-id", /--trial-id (\S+)/.exec(summary)[1]]);
  expect(report.headline.requests).toBe(2);
  expect(report.cache_misses).toEqual([]);
  expect(report.calls.map(({ context }) => "keepalive" in context)).toEqual([false, true]);
  const files = readdirSync(user.home, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  expect(files.map(({ name }) => name)).toContain("caveman.db");
  expect(files.filter(({ parentPath, name }) => readFileSync(join(parentPath, name)).includes(KEY))).toEqual([]);
});

test("they end when the client's process exits, though the session goes on", async () => {
  using session = await paused(["wrap"]);
  const init = { method: "POST", headers: headersFor("one"), body: JSON.stringify(turn()) };
  const script = `await fetch("${session.proxy.urls.anthropic}", ${JSON.stringify(init)}); await Bun.stdin.text();`;
  const client = Bun.spawn([process.execPath, session.user.write("client.js", script)], { stdin: "pipe" });
  await session.timersSet();
  client.stdin.end();
  await client.exited;

  expect(await session.clock.advance(PAUSE_MS)).toBe(0);
  expect(session.provider.requests).toHaveLength(1);
});

test("a session that Claude Code has left for a new one gets no more", async () => {
  using session = await paused(["wrap"]);
  await session.say("one");
  await session.timersSet();
  await session.say("two", "other");
  await session.timersSet(2);

  expect(await session.clock.advance(PAUSE_MS)).toBe(1);
  await session.recorded(3);
  expect(session.provider.requests[2].body.messages).toEqual(turn("other").messages);
});

test("of two nested sessions only the inner one sends them, and the outer cap counts them", async () => {
  const nested = ["wrap", "--max-cost", "5", "--", caveman, "wrap", "--max-cost", "4"];
  using outer = await paused(nested, "5");
  await outer.say();
  await outer.recorded(1);
  expect(await outer.clock.advance(0)).toBe(0);

  using inner = await paused(nested, "4");
  await inner.say();
  await inner.timersSet();
  await inner.clock.advance(PAUSE_MS);
  await inner.recorded(2);
  const { totals } = await inner.user.json(["usage", "--json"]);
  expect(await inner.proxy.finish()).toContain(`$${totals.cost_usd.toFixed(4)} of $5.0000 used`);
});

test("one that an outer cap has no room for is skipped, and is no stop", async () => {
  using session = await paused(["wrap", "--max-cost", "0.3", "--", caveman, "wrap", "--max-cost", "4"], "4");
  await session.say();
  await session.timersSet();
  await session.clock.advance(PAUSE_MS);
  await session.timersSet(0);

  expect(await session.proxy.finish()).not.toMatch(/Refused|Stopped/);
  expect(await session.proxy.child.exited).toBe(0);
  expect(session.provider.requests).toHaveLength(1);
});

test.each([
  [undefined, 1],
  [5, 0],
])("for a run under wrap whose own cap is %p, wrap keeps %d conversation warm", async (maxCostUsd, timers) => {
  using session = await paused(["wrap"]);
  const source = `import { agent, createConversation } from "${import.meta.dir}/../../src/sdk/index.ts";
    const definition = { id: "a", model: "anthropic/claude-opus-5-6", instructions: "rule ".repeat(9000), sandbox: "host" };
    const chat = createConversation(agent(definition), { maxCostUsd: ${maxCostUsd} });
    for (const input of ["One.", "Two.", "Three."]) await chat.send(input);
    await Bun.stdin.text();`;
  const below = { CAVEMAN_SESSION: "1", ANTHROPIC_BASE_URL: session.proxy.base.anthropic, ANTHROPIC_API_KEY: KEY };
  const env = { ...session.user.env, ...below };
  await using _program = Bun.spawn([process.execPath, session.user.write("chat.ts", source)], { stdin: "pipe", env });
  await session.recorded(3);

  await session.timersSet(timers);
  expect(await session.clock.advance(0)).toBe(timers);
});

test("the client's end of a connection is told from the proxy's in the output of lsof and netstat", () => {
  const lsof = "p20\nf7\nn127.0.0.1:4100->127.0.0.1:50123\np31\nf9\nn127.0.0.1:50123->127.0.0.1:4100\n";
  const netstat = [
    "  TCP    127.0.0.1:4100         127.0.0.1:50123        ESTABLISHED     20",
    "  TCP    127.0.0.1:50123        127.0.0.1:4100         ESTABLISHED     31",
  ].join("\r\n");

  expect([findInLsof(lsof, 50123, 4100), findInNetstat(netstat, 50123, 4100)]).toEqual(["31", "31"]);
  expect([findInLsof(lsof, 5012, 4100), findInNetstat(netstat, 5012, 4100)]).toEqual([undefined, undefined]);
});
