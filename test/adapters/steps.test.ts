import { describe, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { tool, wrapLanguageModel } from "ai";
import * as z from "zod";
import { roundUsd } from "../../src/core/totals.ts";
import { cavemanSteps, createModelBoundary, createVercelAISDKAdapter, retrieveTool } from "../../src/sdk/adapters.ts";
import { errorResponse } from "../../src/simulator/provider.ts";
import { BUILD_LOG, NEEDLE } from "../e2e/frameworks/project/build-log.mjs";
import { inOrder, startSimulator } from "../support/simulator/index.ts";
import { adaptedAgent, hasResult, MODELS, MODES, useMachine } from "./harness.ts";

const here = useMachine();

const STOPPED = { code: "cave_run_cost_budget_exceeded", kind: "guard" };
const tools = { work: tool({ inputSchema: z.object({}), execute: () => "fine" }) };
const work = { toolCalls: [{ name: "work" }] };

/** Haiku 4.5 costs $1 a million in and $5 out. */
const haikuUsd = (requests) =>
  roundUsd(requests.reduce((usd, { usage }) => usd + usage.input + 5 * usage.output, 0) / 1e6);

describe.each(Object.keys(MODES))("%s", (mode) => {
  test("a model that spends all it may is stopped within the cap, and `caveman usage` has the exact bill", async () => {
    using provider = startSimulator({ respond: () => ({ ...work, usage: { output: 3000 } }) });
    const steps = cavemanSteps({ maxCostUsd: 0.05 });
    const { agent } = adaptedAgent({ model: MODELS.anthropic(provider.url), tools, steps, onError: () => {} });

    await expect(MODES[mode](agent)).rejects.toMatchObject(STOPPED);

    const spent = haikuUsd(provider.requests);
    expect(spent).toBeGreaterThan(0.045);
    expect(spent).toBeLessThanOrEqual(0.05);
    const { totals } = await here.user.json(["usage", "--json"]);
    expect(totals).toMatchObject({ requests: provider.requests.length, cost_usd: spent, cost_is_floor: false });
  });

  test("each run of one agent has a budget of its own", async () => {
    using provider = startSimulator({
      respond: (prompt) => (hasResult(prompt) ? "Done." : { ...work, usage: { output: 3000 } }),
    });
    const steps = cavemanSteps({ maxCostUsd: 0.02 });
    const { agent } = adaptedAgent({ model: MODELS.anthropic(provider.url), tools, steps });

    const answers = [await MODES[mode](agent), ...(await Promise.all([MODES[mode](agent), MODES[mode](agent)]))];

    expect(answers).toEqual(["Done.", "Done.", "Done."]);
    expect(haikuUsd(provider.requests)).toBeGreaterThan(0.045);
  });
});

test.each(Object.keys(MODELS))(
  "on %s, a large result is shortened and the model gets the rest back",
  async (format) => {
    using provider = startSimulator({
      respond({ blocks }) {
        const results = blocks.filter(({ kind }) => kind === "tool_result");
        if (results.length === 0) return { toolCalls: [{ name: "build" }] };
        if (results.length > 1) return results[1].text;
        const input = { recovery_handle: /ccr_\w+/.exec(results[0].text)?.[0], query: NEEDLE.query };
        return { toolCalls: [{ name: "cave_retrieve", input }] };
      },
    });
    const build = tool({ inputSchema: z.object({}), execute: () => BUILD_LOG });
    const settings = { tools: { build, cave_retrieve: retrieveTool() }, steps: cavemanSteps() };
    const { agent } = adaptedAgent({ model: MODELS[format](provider.url), ...settings });

    const { text, steps } = await agent.generate({ prompt: "Build it." });

    const [second, third] = provider.requests
      .slice(1)
      .map(({ prompt }) => prompt.blocks.find((block) => block.tool === "build" && block.kind === "tool_result").text);
    expect(second.length).toBeLessThan(BUILD_LOG.length / 4);
    expect(third).toBe(second);
    expect(text).toContain(NEEDLE.line);
    expect(steps[0].toolResults[0].output).toBe(BUILD_LOG);
  },
);

test("without the retrieve tool, a large result is sent whole", async () => {
  using provider = startSimulator({ respond: inOrder({ toolCalls: [{ name: "build" }] }, "Done.") });
  const build = tool({ inputSchema: z.object({}), execute: () => BUILD_LOG });

  await MODES.generate(
    adaptedAgent({ model: MODELS.anthropic(provider.url), tools: { build }, steps: cavemanSteps() }).agent,
  );

  expect(provider.requests[1].prompt.blocks.at(-1).text).toBe(BUILD_LOG);
});

test("when the provider rejects a shortened request, the original is sent in its place", async () => {
  using provider = startSimulator({
    respond(prompt) {
      if (!hasResult(prompt)) return { toolCalls: [{ name: "build" }] };
      return prompt.blocks.at(-1).text === BUILD_LOG ? "Done." : errorResponse(400, "Not like that.");
    },
  });
  const build = tool({ inputSchema: z.object({}), execute: () => BUILD_LOG });
  const settings = { tools: { build, cave_retrieve: retrieveTool() }, steps: cavemanSteps() };

  expect(await MODES.generate(adaptedAgent({ model: MODELS.anthropic(provider.url), ...settings }).agent)).toBe(
    "Done.",
  );
  expect(provider.requests).toHaveLength(3);
});

test("a model without a price is refused under a cap", async () => {
  using provider = startSimulator();
  const { agent } = adaptedAgent({
    model: MODELS.chat(provider.url, "in-house"),
    steps: cavemanSteps({ maxCostUsd: 5 }),
  });

  await expect(MODES.generate(agent)).rejects.toMatchObject({ code: "cave_model_unpriced" });
  expect(provider.requests).toEqual([]);
});

test("a call that the provider turns down costs nothing, so its retry still fits the cap", async () => {
  const overloaded = errorResponse(529, "Overloaded.", { "retry-after-ms": "1" });
  using provider = startSimulator({ respond: inOrder(overloaded, "Done.") });
  const { agent } = adaptedAgent({ model: MODELS.anthropic(provider.url), steps: cavemanSteps({ maxCostUsd: 0.01 }) });

  expect(await MODES.generate(agent)).toBe("Done.");
  expect((await here.user.json(["usage", "--json"])).totals).toMatchObject({ requests: 1, rejected_requests: 1 });
});

test("a cancelled stream is recorded with an unknown cost, not as free", async () => {
  using provider = startSimulator({ respond: () => ({ text: "word ".repeat(50), chunkChars: 5, eventDelayMs: 5 }) });
  const { agent } = adaptedAgent({ model: MODELS.anthropic(provider.url), steps: cavemanSteps({ maxCostUsd: 1 }) });
  const cancel = new AbortController();

  for await (const _ of (await agent.stream({ prompt: "Go.", abortSignal: cancel.signal })).textStream) cancel.abort();

  expect((await here.user.json(["usage", "--json"])).totals).toMatchObject({ requests: 1, cost_is_floor: true });
});

test("a stream that nobody reads is settled at its real cost, and can still be read", async () => {
  using provider = startSimulator({ respond: () => "Done." });
  // The cap holds one call's worst case, and not two.
  const modelBoundary = createModelBoundary(cavemanSteps({ maxCostUsd: 0.03 }));
  const { middleware } = createVercelAISDKAdapter({ modelBoundary });
  const model = wrapLanguageModel({ model: MODELS.anthropic(provider.url), middleware });
  const request = {
    prompt: [{ role: "user" as const, content: [{ type: "text" as const, text: "Go." }] }],
    maxOutputTokens: 4000,
  };

  const { stream } = await model.doStream(request);
  await model.doGenerate(request);

  expect((await here.user.json(["usage", "--json"])).totals).toMatchObject({ requests: 2, cost_is_floor: false });
  const parts = await Array.fromAsync(stream);
  expect(parts.map((part) => (part.type === "text-delta" ? part.delta : "")).join("")).toBe("Done.");
  expect(parts.at(-1).type).toBe("finish");
}, 20_000);

test("a call that a later step stops is neither recorded nor charged", async () => {
  using provider = startSimulator();
  const veto = { id: "veto", prepare: () => Promise.reject(new Error("Not today.")) };
  const { agent } = adaptedAgent({ model: MODELS.anthropic(provider.url), steps: [...cavemanSteps(), veto] });

  await expect(MODES.generate(agent)).rejects.toThrow("Not today.");
  expect((await here.user.json(["usage", "--json"])).totals).toMatchObject({ requests: 0, rejected_requests: 0 });
});

test("a guard alone writes nothing to the disk", async () => {
  using provider = startSimulator();
  const steps = cavemanSteps({ maxCostUsd: 1, optimize: false, record: false });

  await MODES.generate(adaptedAgent({ model: MODELS.anthropic(provider.url), steps }).agent);

  expect(existsSync(here.user.cavemanHome)).toBe(false);
});

test.each([{ maxCostUsd: "0.5" }, { maxCostUsd: Number.NaN }, { maxCostUsd: -1 }, { maxCostUSD: 1 }, { toString: 1 }])(
  "%o is an error, not a run without a cap",
  (options) => expect(() => cavemanSteps(options)).toThrow(Object.keys(options)[0]),
);

test("a framework's session has a report like any trial's", async () => {
  using provider = startSimulator({ respond: inOrder(work, "Done.") });
  const steps = cavemanSteps({ name: "helpdesk" });
  await MODES.generate(adaptedAgent({ model: MODELS.anthropic(provider.url), tools, steps }).agent);

  const listing = (await here.user.run(["trial", "list", "--all"])).stdout;
  const [id] = /\d{8}-\d{6}-\w+/.exec(listing);

  expect(listing).toContain("helpdesk");
  expect(JSON.stringify(await here.user.json(["trial", "report", "--json", "--trial-id", id]))).toContain(
    `:${haikuUsd(provider.requests)},`,
  );
});

test("a stream that fails before its first word is retried within the same run", async () => {
  const overloaded = {
    type: "error",
    sequence_number: 1,
    error: { type: "server_error", code: "server_is_overloaded", message: "Busy." },
  };
  const created = { type: "response.created", response: { id: "resp_1", created_at: 1, model: "gpt-5.5" } };
  const frames = [created, { ...created, type: "response.in_progress" }, overloaded].map(
    (event) => `data: ${JSON.stringify(event)}\n\n`,
  );
  const headers = { "content-type": "text/event-stream", "retry-after-ms": "1" };
  using provider = startSimulator({ respond: inOrder(new Response(frames.join(""), { headers }), "Done.") });
  const { agent, events } = adaptedAgent({
    model: MODELS.responses(provider.url),
    steps: cavemanSteps({ maxCostUsd: 0.5 }),
  });

  expect(await MODES.stream(agent)).toBe("Done.");
  expect(new Set(events.map(({ identity }) => identity.runId)).size).toBe(1);
});

describe.each(Object.keys(MODES))("%s", (mode) => {
  test.each([
    ["the same adapter", (outer) => outer],
    ["an adapter with no cap", (_, model) => adaptedAgent({ model, steps: cavemanSteps() }).agent],
    [
      "an adapter with a higher cap",
      (_, model) => adaptedAgent({ model, steps: cavemanSteps({ maxCostUsd: 9 }) }).agent,
    ],
  ])("an agent that a tool calls through %s spends from its caller's cap", async (_, innerAgent) => {
    using provider = startSimulator({
      respond({ blocks }) {
        const isInner = blocks.some(({ text }) => text === "Help.");
        return { ...(isInner ? { text: "Helped." } : { toolCalls: [{ name: "ask" }] }), usage: { output: 2000 } };
      },
    });
    const model = MODELS.anthropic(provider.url);
    const ask = tool({ inputSchema: z.object({}), execute: () => MODES[mode](innerAgent(agent, model), "Help.") });
    const { agent } = adaptedAgent({ model, tools: { ask }, steps: cavemanSteps({ maxCostUsd: 0.03 }), onError() {} });

    for (const run of [1, 2]) {
      await expect(MODES[mode](agent)).rejects.toMatchObject(STOPPED);
      expect(haikuUsd(provider.requests)).toBeWithin(0.025 * run, 0.0300001 * run);
    }
  });
});

test("an aborted stream reaches onModelUsage, with its cost unknown", async () => {
  using provider = startSimulator({ respond: () => ({ text: "word ".repeat(50), chunkChars: 5, eventDelayMs: 5 }) });
  const { agent, usages } = adaptedAgent({ model: MODELS.anthropic(provider.url) });
  const cancel = new AbortController();

  for await (const _ of (await agent.stream({ prompt: "Go.", abortSignal: cancel.signal })).textStream) cancel.abort();

  expect(usages).toMatchObject([{ model: "claude-haiku-4-5", outputTokens: null, cost: { status: "unknown" } }]);
});

test("when the original is rejected too, the error about the shortened request stands", async () => {
  using provider = startSimulator({
    respond(prompt) {
      if (!hasResult(prompt)) return { toolCalls: [{ name: "build" }] };
      return errorResponse(400, prompt.blocks.at(-1).text === BUILD_LOG ? "Second." : "First.");
    },
  });
  const build = tool({ inputSchema: z.object({}), execute: () => BUILD_LOG });
  const settings = { tools: { build, cave_retrieve: retrieveTool() }, steps: cavemanSteps() };
  const { agent } = adaptedAgent({ model: MODELS.anthropic(provider.url), ...settings });

  await expect(MODES.generate(agent)).rejects.toThrow("First.");
  expect(provider.requests).toHaveLength(3);
});
