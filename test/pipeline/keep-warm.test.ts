import { describe, expect, test } from "bun:test";
import { NO_TOKENS } from "../../src/core/call.ts";
import { parseSettings } from "../../src/core/settings.ts";
import { createGateway } from "../../src/gateway/index.ts";
import { MemoryBudget } from "../../src/pipeline/budget.ts";
import { openPipeline } from "../../src/pipeline/index.ts";
import { errorResponse } from "../../src/simulator/provider.ts";
import { callsInSession, insertCall } from "../../src/store/calls.ts";
import { openScratchStore } from "../../src/store/index.ts";
import { insertSession } from "../../src/store/sessions.ts";
import { installClock } from "../support/clock.ts";
import { startSimulator } from "../support/simulator/index.ts";

const MINUTE = 60_000;
const MARK = { type: "ephemeral" };
const AGENT = { "x-api-key": "key-1", "x-claude-code-session-id": "thread" };
const prose = (words: number, word = "rule") => `${word} `.repeat(words);
const text = (value: string) => ({ type: "text", text: value });
const shell = (index = 0) => ({ name: "shell", input: { index } });

/** A coding agent's conversation with Anthropic, through a gateway, on a clock that the test moves. */
async function session({ settings = {}, optimize = true, budgets = undefined, past = [], pastKind = "history" } = {}) {
  const clock = installClock();
  const script = { reply: (_prompt) => "Done." as unknown };
  const provider = startSimulator({ respond: (prompt) => script.reply(prompt) as string });
  const parsed = parseSettings(settings);
  const store = openScratchStore(parsed);
  insertSession(store, {
    id: "past",
    kind: pastKind,
    agent: "claude",
    project: null,
    optimized: pastKind === "wrap",
    startedAt: 0,
  });
  for (const { minutesAgo, ...fields } of past) {
    // biome-ignore format: a record
    insertCall(store, "past", {
      at: clock.now() - minutesAgo * MINUTE, latencyMs: 1, provider: "anthropic", model: "m", responseId: null, subagent: null,
      purpose: "turn", billing: "api", outcome: "complete", httpStatus: 200, usage: null, service: {}, quota: [],
      cost: { usd: 0, gap: null }, optimization: null, ...fields,
    });
  }
  const problems = [];
  const onProblem = (problem) => problems.push(problem);
  const pipeline = await openPipeline({ kind: "wrap", agent: "claude", settings: parsed, store, optimize, onProblem });
  const gateway = createGateway(pipeline, { budgets });
  const messages = [];

  async function post(path, body, headers) {
    const response = await gateway.fetch(provider.url + path, { method: "POST", headers, body: JSON.stringify(body) });
    const answer = await response.text();
    await pipeline.settled();
    return answer;
  }

  /** Sends the conversation with this as its newest message, and keeps the reply unless it is a side call. */
  async function say(content, { headers = AGENT as object, side = false, mark = MARK as object, ...fields } = {}) {
    const parts = typeof content === "string" ? [text(content)] : content;
    const marked = { role: "user", content: parts.with(-1, { ...parts.at(-1), cache_control: mark }) };
    const body = {
      model: "claude-opus-5-6",
      max_tokens: 1000,
      tools: [{ name: "shell", input_schema: { type: "object" } }],
      system: [{ ...text(prose(1000)), cache_control: mark }],
      messages: [...messages, marked],
      ...fields,
    };
    const answer = await post("/v1/messages", body, headers);
    if (side || fields.stream) return [];
    const reply = JSON.parse(answer).content ?? [];
    messages.push({ role: "user", content }, { role: "assistant", content: reply });
    return reply;
  }

  const keepAlives = () => provider.requests.filter(({ prompt }) => prompt.maxOutputTokens === 0);
  return {
    clock,
    script,
    problems,
    pipeline,
    messages,
    post,
    say,
    keepAlives,
    start: (options = {}) => say(prose(8000, "task"), options),
    last: () => provider.requests.at(-1),
    wait: (minutes: number) => clock.advance(minutes * MINUTE, pipeline.settled),
    records: () => callsInSession(store, pipeline.session.id),
    async [Symbol.asyncDispose]() {
      await pipeline.close();
      provider.stop();
      clock[Symbol.dispose]();
    },
  };
}

/** A user who came back every `minutes`. */
const pausingEvery = (minutes: number, thread = "old") =>
  Array.from({ length: 80 }, (_, index) => ({ thread, minutesAgo: 2000 + index * minutes }));

describe("keep-alives", () => {
  test("a pause of 12 minutes ends in a cache read, and each keep-alive is on the record", async () => {
    await using chat = await session();
    await chat.start();
    const turn = chat.last();
    await chat.wait(12);
    await chat.say("Go on.");

    expect(chat.keepAlives().map(({ body }) => body)).toEqual(Array(2).fill({ ...turn.body, max_tokens: 0 }));
    expect(chat.keepAlives()[0].headers.get("x-api-key")).toBe("key-1");
    expect(chat.last().usage.cacheRead).toBe(turn.usage.cacheWrite);
    const records = chat.records();
    expect(records.map(({ purpose }) => purpose)).toEqual(["turn", "keepalive", "keepalive", "turn"]);
    expect(records[1]).toMatchObject({ thread: "thread", optimization: null, outcome: "complete" });
    expect(records[1].cost).toEqual({ usd: expect.closeTo(turn.usage.cacheWrite * 0.2e-6, 9), gap: null });
  });

  test("a streamed turn's keep-alive is not streamed, and the tool that it called is recorded", async () => {
    await using chat = await session();
    chat.script.reply = () => ({ toolCalls: [shell()] });
    await chat.start({ stream: true, headers: { ...AGENT, "idempotency-key": "once" } });
    await chat.wait(5);

    expect(chat.records()).toMatchObject([{ calledTool: "shell" }, { purpose: "keepalive", outcome: "complete" }]);
    expect(chat.last().headers.has("idempotency-key")).toBe(false);
  });

  test("one pause wastes at most half of what its miss would cost, and a running tool is given longer", async () => {
    const counts = [];
    for (const reply of ["Done.", { toolCalls: [shell()] }]) {
      await using chat = await session();
      chat.script.reply = () => reply;
      await chat.start();
      await chat.wait(48 * 60);
      const [turn, ...rest] = chat.records();

      const wasted = rest.reduce((total, { cost }) => total + cost.usd, 0);
      expect(wasted).toBeLessThanOrEqual((turn.usage.cacheWrite * (5e-6 - 0.2e-6)) / 2 + 1e-9);
      expect(chat.clock.pending()).toBe(0);
      counts.push(rest.length);
    }
    expect(counts[0]).toBeGreaterThan(1);
    expect(counts[1]).toBeGreaterThan(counts[0]);
  });

  test("a user who has never come back from a pause gets none", async () => {
    const past = Array.from({ length: 200 }, (_, index) => ({ thread: `t${index}`, minutesAgo: 2000 + index }));
    await using chat = await session({ past });
    await chat.start();

    expect(chat.clock.pending()).toBe(0);
  });

  const thread = { "x-claude-code-session-id": "thread" };
  test.each([
    ["a subscription's login", { headers: { ...thread, authorization: "Bearer sk-ant-oat01-x" } }],
    [
      "a login that is billed",
      { headers: { ...thread, authorization: "Bearer sk-ant-oat01-x", "user-agent": "Anthropic/JS" } },
    ],
    ["a signed-in token", { headers: { ...thread, authorization: "Bearer eyJhbGciOi.x.y" } }],
    ["no credential", { headers: thread }],
    ["a call that its program has reserved for", { headers: { ...AGENT, "x-caveman-reservations": "r1" } }],
    ["a subagent that has answered", { headers: { ...AGENT, "x-claude-code-agent-id": "a1" } }],
    ["a program's single question", { headers: { "x-api-key": "key-1" } }],
    ["a call with no tools", { tools: [] }],
    ["a fixed thinking budget", { thinking: { type: "enabled", budget_tokens: 500 } }],
    ["a forced tool", { tool_choice: { type: "any" } }],
    ["an output format", { output_config: { format: { type: "json_schema", schema: {} } } }],
    ["compaction by the provider", { context_management: { edits: [{ type: "compact_20260112" }] } }],
    ["code that waits in a container", { container: "container_1" }],
    ["an unpriced model", { model: "claude-unknown" }],
  ])("none is planned for %s", async (_, options) => {
    await using chat = await session();
    await chat.start(options);

    expect(chat.records()[0].outcome).toBe("complete");
    expect(chat.clock.pending()).toBe(0);
  });

  test.each([
    ["the setting is off", { settings: { optimizer: { keep_warm: false } } }],
    ["the session only records", { optimize: false }],
  ])("none is planned and no mark changes when %s", async (_, options) => {
    await using chat = await session({ ...options, past: pausingEvery(40) });
    await chat.start();

    expect(chat.clock.pending()).toBe(0);
    expect(chat.last().prompt.cache).toBe("short");
  });

  test("none is planned for a subscription behind a relay, which shows only in the quota that it reports", async () => {
    await using chat = await session();
    chat.script.reply = () => ({ text: "Done.", headers: { "anthropic-ratelimit-unified-5h-utilization": "0.1" } });
    await chat.start();

    expect(chat.records()[0].quota).toHaveLength(1);
    expect(chat.clock.pending()).toBe(0);
  });

  test("a subagent is kept warm while its tool runs, and a program once it has come back", async () => {
    await using subagent = await session();
    subagent.script.reply = () => ({ toolCalls: [shell()] });
    await subagent.start({ headers: { ...AGENT, "x-claude-code-agent-id": "a1" } });
    await subagent.wait(5);
    expect(subagent.records().at(-1)).toMatchObject({ purpose: "keepalive", subagent: "a1" });

    await using program = await session();
    await program.start({ headers: { "x-api-key": "key-1" } });
    await program.say("And?", { headers: { "x-api-key": "key-1" } });
    await program.wait(5);
    expect(program.keepAlives()).toHaveLength(1);
  });

  test("side calls neither get keep-alives nor end the conversation's, and a compaction ends them", async () => {
    await using chat = await session();
    await chat.start();
    const turn = chat.last();
    await chat.say("[SUGGESTION MODE: what next?]", { side: true });
    await chat.say(prose(8000, "title"), { side: true, tools: [] });
    await chat.wait(5);
    expect(chat.keepAlives().map(({ body }) => body.messages)).toEqual([turn.body.messages]);

    await chat.say("Your task is to create a detailed summary.", { side: true });
    expect(chat.clock.pending()).toBe(0);
  });

  test.each([
    ["an error", () => errorResponse(529, "Overloaded.")],
    ["a rejection", () => errorResponse(400, "No.")],
    ["one that misses the cache", () => ({ usage: { cacheRead: 0, cacheWrite: 9000 } })],
    ["one that is answered with output", () => ({ usage: { output: 5 }, ignoresLimit: true })],
    ["one that reports no usage", () => ({ usage: null })],
  ])("they end after %s", async (_, reply) => {
    await using chat = await session();
    await chat.start();
    chat.script.reply = reply;
    await chat.wait(60);

    expect(chat.keepAlives()).toHaveLength(1);
  });

  test.each([400, 422])("a server that refuses one with %d costs nothing, and gets no more", async (status) => {
    await using chat = await session();
    chat.script.reply = ({ maxOutputTokens }) =>
      maxOutputTokens === 0 ? errorResponse(status, "At least 1.") : "Done.";
    await chat.start();
    await chat.wait(12);
    await chat.say("Go on.");
    await chat.wait(12);

    expect(chat.records().filter(({ purpose }) => purpose === "keepalive")).toMatchObject([
      { cost: { usd: 0, gap: null } },
    ]);
    expect(chat.problems).toEqual([expect.stringContaining("gets no more")]);
  });

  test("a server on which they renew nothing is paid for two writes, and no more", async () => {
    await using chat = await session();
    let turnAt = 0;
    chat.script.reply = ({ maxOutputTokens }) => {
      if (maxOutputTokens !== 0) turnAt = chat.clock.now();
      return chat.clock.now() - turnAt > 5 * MINUTE ? { usage: { cacheRead: 0, cacheWrite: 9000 } } : "Done.";
    };
    const mark = { ...MARK, ttl: "5m" };
    await chat.start({ mark });
    for (let pause = 0; pause < 5; pause++) {
      await chat.wait(10);
      await chat.say("Go on.", { mark });
    }

    const keepAlives = chat.records().filter(({ purpose }) => purpose === "keepalive");
    expect(keepAlives.map(({ usage }) => usage.cacheWrite)).toEqual([0, 9000, 0, 9000]);
  });

  const usages = { hit: { cacheRead: 9000 }, miss: { cacheWrite: 9000 }, output: { cacheRead: 9000, output: 700 } };
  test.each([
    ["turn hit miss turn hit miss", 1, 0],
    ["turn output", 1, 0],
    ["turn hit miss turn hit miss", 8, 1],
    ["turn hit miss", 1, 1],
    ["turn miss turn hit hit turn miss", 1, 1],
  ])("after an earlier session's %p, %d days ago, %d pause gets them", async (calls, days, planned) => {
    const past = calls.split(" ").map((kind, index) => ({
      thread: "old",
      model: "claude-opus-5-6",
      minutesAgo: days * 1440 - 4 * index,
      ...(kind !== "turn" && { purpose: "keepalive", usage: { ...NO_TOKENS, ...usages[kind] } }),
    }));
    await using chat = await session({ past, pastKind: "wrap" });
    await chat.start();

    expect(chat.clock.pending()).toBe(planned);
  });

  test("they end when a turn fails, and when the session does", async () => {
    await using chat = await session();
    await chat.start();
    chat.script.reply = () => errorResponse(500, "Down.");
    await chat.say("Go on.", { side: true });
    expect(chat.clock.pending()).toBe(0);

    chat.script.reply = () => "Done.";
    await chat.say("Go on.");
    expect(chat.clock.pending()).toBe(1);
    await chat.pipeline.end();
    expect(chat.clock.pending()).toBe(0);
  });

  test("none is sent after the machine has slept past the lifetime", async () => {
    await using chat = await session();
    await chat.start();
    chat.clock.suspend(2 * MINUTE);
    await chat.wait(60);

    expect(chat.keepAlives()).toEqual([]);
  });

  test("each is reserved and spent under a cap, and none takes what the next turn needs", async () => {
    const budget = new MemoryBudget(5);
    await using chat = await session({ budgets: [budget] });
    await chat.start();
    let reserved = 0;
    chat.script.reply = () => {
      reserved = budget.reservedUsd;
      return "Done.";
    };
    await chat.wait(5);
    const [turn, keepAlive] = chat.records();
    expect(reserved).toBeGreaterThanOrEqual(turn.usage.cacheWrite * 5e-6);
    expect(budget.spentUsd).toBeCloseTo(turn.cost.usd + keepAlive.cost.usd, 9);

    budget.capUsd = budget.spentUsd + 1.9 * reserved;
    await chat.wait(60);
    expect(chat.keepAlives()).toHaveLength(1);
    await chat.say("Go on.");
    expect(chat.last().body.max_tokens).toBe(1000);
    expect(chat.problems).toEqual([]);
  });

  test("one does not wait for money that other calls hold", async () => {
    const budget = new MemoryBudget(5);
    await using chat = await session({ budgets: [budget] });
    await chat.start();
    budget.reservedUsd = 4.9;
    await chat.wait(60);

    expect(chat.keepAlives()).toEqual([]);
  });

  const codex = (fields = {}) => ({
    model: "gpt-6.3-astra",
    stream: true,
    tools: [{ type: "function", name: "shell" }],
    input: [{ role: "user", content: [{ type: "input_text", text: prose(8000) }] }],
    ...fields,
  });
  const CODEX = { authorization: "Bearer key-2", "session-id": "thread" };

  test("a model from before prewarming gets none, however often its user comes back", async () => {
    await using chat = await session({ past: pausingEvery(6) });
    await chat.post("/v1/responses", codex({ model: "gpt-5.5" }), CODEX);
    await chat.post("/v1/responses", codex({ model: "gpt-5.5" }), CODEX);

    expect(chat.last().usage.cacheRead).toBeGreaterThan(7000);
    expect(chat.clock.pending()).toBe(0);
  });

  test("OpenAI's is a prewarm, which neither ChatGPT nor a stored conversation gets", async () => {
    await using chat = await session();
    chat.script.reply = () => ({ toolCalls: [shell()] });
    await chat.post("/v1/responses", codex(), { ...CODEX, "chatgpt-account-id": "a" });
    await chat.post("/v1/responses", codex({ conversation: "conv_1" }), CODEX);
    const approval = { type: "mcp_approval_response", approval_request_id: "mcpr_1", approve: true };
    await chat.post("/v1/responses", codex({ input: [...codex().input, approval] }), CODEX);
    expect(chat.clock.pending()).toBe(0);

    await chat.post("/v1/responses", codex(), CODEX);
    await chat.wait(31);
    expect(chat.last().body).toEqual(codex({ prompt_cache_options: { prewarm: true }, max_output_tokens: 16 }));
    expect(chat.records().at(-1)).toMatchObject({ purpose: "keepalive", usage: { cacheWrite: 0, output: 0 } });
  });
});

describe("the cache's lifetime", () => {
  test("is long from the start for a user who often pauses, and stays so", async () => {
    await using chat = await session({ past: pausingEvery(40) });
    await chat.start();
    const written = chat.last().usage.cacheWriteLong;
    await chat.wait(40);
    await chat.say("Go on.");

    expect(written).toBeGreaterThan(8000);
    expect(chat.last().usage.cacheRead).toBe(written);
    expect(chat.keepAlives()).toEqual([]);
    expect(chat.records()[1].cacheChanges).toEqual({ askedTtl: "short", sentTtl: "long" });
  });

  test.each([
    ["the client has chosen it", { mark: { ...MARK, ttl: "5m" } }],
    ["a subscription pays", { headers: { ...AGENT, authorization: "Bearer sk-ant-oat01-x" } }],
    ["no person is there", { headers: { ...AGENT, "user-agent": "claude-cli/2.1 (external, sdk-cli)" } }],
    ["its program has reserved for it", { headers: { ...AGENT, "x-caveman-reservations": "r1" } }],
    ["a subagent asks", { headers: { ...AGENT, "x-claude-code-agent-id": "a1" } }],
  ])("is left alone when %s", async (_, options) => {
    await using chat = await session({ past: pausingEvery(40) });
    await chat.start(options);

    expect(chat.last().prompt.cache).toBe("short");
  });

  test("is left alone once a relay has reported a subscription's quota, in this session or in the last", async () => {
    const quota = [{ provider: "anthropic", plan: null, window: "5h", usedPercent: 10, resetsAt: null }];
    {
      const past = [...pausingEvery(40), { thread: "last", minutesAgo: 600, quota }];
      await using chat = await session({ past, pastKind: "wrap" });
      await chat.start();
      expect(chat.last().prompt.cache).toBe("short");
    }
    await using chat = await session({ past: pausingEvery(40) });
    chat.script.reply = () => ({ text: "Done.", headers: { "anthropic-ratelimit-unified-5h-utilization": "0.1" } });
    await chat.start();
    await chat.say("Go on.");
    expect(chat.last().prompt.cache).toBe("short");
  });

  test("is long only while a cap has room to spare", async () => {
    const budget = new MemoryBudget(5);
    await using chat = await session({ past: pausingEvery(40), budgets: [budget] });
    await chat.start();
    const { cacheWriteLong } = chat.last().usage;
    budget.capUsd = budget.spentUsd + 0.09;
    await chat.say("Go on.");

    expect(chat.last().prompt).toMatchObject({ cache: "short", maxOutputTokens: 1000 });
    expect(chat.last().usage.cacheRead).toBe(cacheWriteLong);
  });

  test("changes only once the cache has expired, however often the user pauses", async () => {
    await using chat = await session();
    await chat.start();
    for (let pause = 0; pause < 12; pause++) {
      await chat.wait(12);
      await chat.say("Go on.");
    }
    expect(chat.last().prompt.cache).toBe("short");

    await chat.wait(180);
    await chat.say("Go on.");
    expect(chat.last().usage).toMatchObject({ cacheRead: 0, cacheWriteLong: chat.last().usage.cacheWrite });
  });

  const long = { askedTtl: "short", sentTtl: "long" };
  test.each([
    [{ thread: "thread", minutesAgo: 2 }, "short"],
    [{ thread: "other", minutesAgo: 20 }, "short"],
    [{ thread: "thread", minutesAgo: 20 }, "long"],
    [{ thread: "thread", minutesAgo: 2, cacheChanges: long }, "long"],
  ])("of a conversation resumed after the call %j is %s", async (call, ttl) => {
    await using chat = await session({ past: [...pausingEvery(40), call] });
    chat.messages.push({ role: "user", content: "Hi." }, { role: "assistant", content: "Hello." });
    await chat.start();

    expect(chat.last().prompt.cache).toBe(ttl);
  });

  test("goes back to the client's own at a server that rejects it", async () => {
    await using chat = await session({ past: pausingEvery(40) });
    let rejections = 0;
    chat.script.reply = ({ cache }) =>
      cache === "long" && ++rejections ? errorResponse(400, "Unknown ttl.") : "Done.";

    expect([await chat.start(), await chat.say("Go on.")]).toEqual([[text("Done.")], [text("Done.")]]);
    expect(rejections).toBe(1);
  });

  test("a view that was taken only with the client's own marks is sent the same from then on", async () => {
    await using chat = await session({ past: pausingEvery(40) });
    chat.script.reply = ({ cache }) => (cache === "long" ? errorResponse(400, "Unknown ttl.") : "Done.");
    const tools = ["shell", "cave_retrieve"].map((name) => ({ name, input_schema: { type: "object" } }));
    const log = Array.from({ length: 900 }, (_, at) => `2026-01-01T00:00:00Z INFO served request ${at}`).join("\n");
    const sentResult = () => chat.last().body.messages.findLast(({ content }) => content[0].tool_use_id).content[0];
    await chat.start({ tools, mark: { ...MARK, ttl: "5m" } });
    await chat.wait(180);
    chat.messages[1].content = [{ type: "tool_use", id: "toolu_1", name: "shell", input: { command: "make serve" } }];
    await chat.say([{ type: "tool_result", tool_use_id: "toolu_1", content: log }], { tools });
    const view = sentResult().content;
    await chat.say("Go on.", { tools });

    expect(chat.records().filter(({ outcome }) => outcome === "rejected")).toHaveLength(1);
    expect(view.length).toBeLessThan(log.length / 2);
    expect(sentResult().content).toBe(view);
  });
});

describe("breakpoints", () => {
  const many = (count: number) => Array.from({ length: count }, (_, index) => text(`Note ${index}.`));

  test.each([
    ["a string", prose(8000)],
    ["a list", [text(prose(8000))]],
  ])("a turn wider than the lookback still reads a conversation that ended in %s", async (_, first) => {
    await using chat = await session();
    await chat.say(first);
    const { cacheWrite } = chat.last().usage;
    await chat.say(many(25));

    expect(chat.last().usage.cacheRead).toBe(cacheWrite);
    expect(chat.records()[1].cacheChanges.breakpoint).toBe("needed");
  });

  test("a system message that is to be cleared takes none, and the message before it does", async () => {
    await using chat = await session();
    await chat.start();
    const { cacheWrite } = chat.last().usage;
    const reminder = { role: "system", content: "Be brief.", clear_at: "next_user_message" };
    chat.messages.splice(1, 0, reminder);
    await chat.say(many(25));

    expect(chat.last().body.messages[1]).toEqual(reminder);
    expect(chat.last().usage.cacheRead).toBe(cacheWrite);
  });

  test("an edit far back still reads what came before it", async () => {
    await using chat = await session();
    await chat.start();
    const { cacheWrite } = chat.last().usage;
    for (let turn = 0; turn < 15; turn++) await chat.say(`Turn ${turn}.`);
    chat.messages[2].content = "Edited.";
    await chat.say("Go on.");

    expect(chat.last().usage.cacheRead).toBe(cacheWrite);
  });

  test("none is added to a narrow turn, or past the provider's four", async () => {
    await using chat = await session();
    await chat.start();
    await chat.say(many(5));
    const system = many(3).map((part) => ({ ...part, cache_control: MARK }));
    await chat.say(many(25), { system });

    expect(chat.records().map(({ cacheChanges, outcome }) => cacheChanges ?? outcome)).toEqual(
      Array(3).fill("complete"),
    );
  });
});
