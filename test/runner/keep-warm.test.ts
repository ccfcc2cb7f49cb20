// Keep-alives in the user's own process: the runner's conversations, and the framework adapters'.
import { expect, test } from "bun:test";
import { jsonSchema, tool } from "ai";
import { cavemanSteps } from "../../src/sdk/adapters.ts";
import { createConversation, run } from "../../src/sdk/index.ts";
import { adaptedAgent, MODELS } from "../adapters/harness.ts";
import { installClock, until } from "../support/clock.ts";
import { anAgent, aTool, calling, server } from "./support.ts";

const MINUTE = 60_000;
const LONG = "rule ".repeat(9000);
const model = "anthropic/claude-opus-5-6";
const resultsIn = ({ blocks }) => blocks.filter(({ kind }) => kind === "tool_result").length;
const keepAlivesIn = (requests) => requests.filter(({ prompt }) => prompt.maxOutputTokens === 0);

test("a run is kept warm while its tool works, on its own bill, and no longer once it has ended", async () => {
  using clock = installClock();
  using user = server((prompt) => (resultsIn(prompt) > 0 ? "Built." : calling("build")));
  const billed = [];
  const build = aTool(
    "build",
    async () => {
      await clock.advance(8 * MINUTE, () => until(() => billed.length === 2));
      return "ok";
    },
    { timeoutMs: 60 * MINUTE },
  );
  const onEvent = (event) => event.type === "call" && billed.push(event);
  const result = await run(anAgent({ model, instructions: LONG, tools: [build] }), "Build it.", { onEvent });

  expect(result.text).toBe("Built.");
  expect(result.receipt.calls.map(({ purpose }) => purpose)).toEqual(["turn", "keepalive", "turn"]);
  expect(Math.max(...result.contextBill.pieces.map(({ calls }) => calls))).toBe(2);
  expect(user.requests[2].usage.cacheRead).toBeGreaterThanOrEqual(user.requests[0].usage.cacheWrite);
  expect(clock.pending()).toBe(0);
});

test("an open conversation is kept warm between inputs, until it is closed", async () => {
  using clock = installClock();
  using user = server();
  const conversation = createConversation(anAgent({ model, instructions: LONG }));
  await conversation.send("One.");
  await conversation.send("Two.");
  await clock.advance(5 * MINUTE, () => until(() => conversation.totals().requests === 3));

  expect(keepAlivesIn(user.requests)).toHaveLength(1);
  expect(clock.pending()).toBe(1);
  await conversation.close();
  expect(clock.pending()).toBe(0);
});

test("a program that leaves a conversation open still exits", async () => {
  using user = server();
  const source = `import { agent, createConversation } from "${import.meta.dir}/../../src/sdk/index.ts";
    const chat = createConversation(agent({ id: "a", model: "${model}", instructions: "rule ".repeat(9000), sandbox: "host" }));
    await chat.send("One.");
    await chat.send("Two.");`;

  expect(await Bun.spawn([process.execPath, user.write("chat.ts", source)], { env: process.env }).exited).toBe(0);
  expect(user.requests).toHaveLength(2);
});

test.each([
  ["anthropic", "claude-opus-5-6", 8],
  ["responses", "gpt-6.3-astra", 40],
])("an adapter keeps %s warm while a tool works, and not after its run", async (format, id, minutes) => {
  using clock = installClock();
  using user = server((prompt) => (resultsIn(prompt) > 1 ? "Built." : calling("build")));
  async function execute() {
    if (user.requests.length === 2) await clock.advance(minutes * MINUTE, () => until(() => user.requests[2]?.usage));
    return "ok";
  }
  const { agent, events } = adaptedAgent({
    model: MODELS[format](user.url, id),
    steps: cavemanSteps(),
    instructions: LONG,
    providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } }, openai: { store: false } },
    tools: { build: tool({ inputSchema: jsonSchema({ type: "object" }), execute }) },
  });

  expect((await agent.generate({ prompt: "Build it." })).text).toBe("Built.");
  const [, second, keepAlive, third] = user.requests.map(({ usage }) => usage);
  expect(keepAlive).toMatchObject({ cacheRead: second.cacheRead + second.cacheWrite, output: 0 });
  expect(third.cacheRead).toBe(keepAlive.cacheRead);
  expect(events.filter(({ phase }) => phase === "model.requested")).toHaveLength(3);
  expect(clock.pending()).toBe(0);
});

test.each([
  ["an API key", {}, 2],
  ["a subscription", { "anthropic-ratelimit-unified-5h-utilization": "0.1" }, 0],
])("on %s, an adapter's chat that often pauses ends with the lifetime that pays", async (_, headers, longMarks) => {
  using clock = installClock();
  using user = server(() => ({ text: "Done.", headers }));
  const { agent } = adaptedAgent({
    model: MODELS.anthropic(user.url, "claude-opus-5-6"),
    steps: cavemanSteps(),
    instructions: {
      role: "system",
      content: LONG,
      providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } },
    },
    providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } },
  });
  const messages = [];
  for (let turn = 0; turn < 8; turn++) {
    messages.push({ role: "user", content: `Question ${turn}.` });
    messages.push({ role: "assistant", content: (await agent.generate({ messages })).text });
    clock.suspend(40 * MINUTE);
  }

  expect(user.requests[0].prompt.cache).toBe("short");
  expect(user.requests.at(-1).text.match(/"ttl":"1h"/g) ?? []).toHaveLength(longMarks);
  expect(user.requests.at(-1).usage.cacheRead > 9000).toBe(longMarks > 0);
});
