import { describe, expect, test } from "bun:test";
import { appendFileSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { parseSettings } from "../../src/core/settings.ts";
import { readPayer } from "../../src/history/source.ts";
import { openStore } from "../../src/store/index.ts";
import { historian, pastSessions } from "./historian.ts";
import { jsonl } from "./logs.ts";
import {
  copilotLog,
  geminiAnswer,
  geminiStart,
  geminiUser,
  NOON_MS,
  opencodeAnswer,
  opencodeDatabase,
  piAnswer,
  piEntry,
  piStart,
  piUsage,
  qwenLog,
} from "./other-logs.ts";

const put = (user, path, lines) => user.write(`${user.home}/${path}`, jsonl(lines));

async function requestsBy(user, by) {
  const { rows } = await user.json(["usage", "--by", by, "--json"]);
  return Object.fromEntries(rows.map(({ key, requests }) => [key, requests]));
}

/** What each call was sent, as the texts of its blocks. */
async function sent(user) {
  await user.totals();
  using store = openStore(parseSettings(), user.cavemanHome);
  return pastSessions(store).flatMap(({ calls, readRequest }) =>
    calls.map(({ id }) =>
      readRequest(id)
        ?.asked.map(({ text }) => text)
        .filter(Boolean)
        .join(" "),
    ),
  );
}

test.each([
  ["gemini", "GEMINI_CLI_HOME", ".gemini/tmp/shop/chats/session-1.jsonl", [geminiStart("s"), geminiAnswer("a", 1000)]],
  ["pi", "PI_CODING_AGENT_DIR", "sessions/--shop--/1.jsonl", [piStart("s"), piAnswer("a", null, 1000)]],
  ["pi", "PI_CODING_AGENT_SESSION_DIR", "1.jsonl", [piStart("s"), piAnswer("a", null, 1000)]],
  ["qwen", "QWEN_HOME", "projects/-shop/chats/s.jsonl", [qwenLog("s").answer(1000)]],
  ["qwen", "QWEN_RUNTIME_DIR", "projects/-shop/chats/s.jsonl", [qwenLog("s").answer(1000)]],
  ["copilot", "COPILOT_HOME", "session-state/s/events.jsonl", [copilotLog("s").record("a", 1000)]],
])(
  "%s is found by %s, with a BOM, CRLF and a half-written line, and outlives its log",
  async (agent, variable, path, lines) => {
    using user = historian();
    const file = user.write(`moved here/${path}`, `\uFEFF${jsonl(lines).replaceAll("\n", "\r\n")}{"type":"`);
    const env = { [variable]: `${user.project}/moved here` };
    const rows = [{ key: `${agent}:s`, requests: 1, output_tokens: 50, cost_is_floor: false }];
    const usage = () => user.json(["usage", "--by", "session", "--json"], { env });

    expect(await usage()).toMatchObject({ rows, history: { skipped_lines: 1 } });
    rmSync(file);
    expect(await usage()).toMatchObject({ rows });
  },
);

test("a call whose counts are not numbers is unknown, and neither free nor left out", async () => {
  using user = historian();
  using opencode = opencodeDatabase(user);
  const counts = { input: "1,000", output: "50" };
  opencode.put("s", "m1", opencodeAnswer(1, 0, { tokens: counts }));
  put(user, ".pi/agent/sessions/a/1.jsonl", [piStart("s"), piAnswer("a", null, 0, { usage: counts })]);
  put(user, ".gemini/tmp/a/chats/1.jsonl", [geminiStart("s"), geminiAnswer("a", 0, { tokens: counts })]);
  expect(await user.totals()).toMatchObject({ requests: 3, requests_without_full_usage: 3, input_tokens: null });
});

describe("Gemini CLI", () => {
  const chats = ".gemini/tmp/shop/chats";

  test("a message counts once, however often it is written and also when its older file is resumed", async () => {
    using user = historian();
    user.write(`${user.home}/.gemini/tmp/shop/.project_root`, "/srv/shop\n");
    const first = geminiAnswer("a", 1000);
    user.write(
      `${user.home}/${chats}/session-1.json`,
      JSON.stringify(geminiStart("s", { messages: [first] }), null, 2),
    );
    const second = geminiAnswer("b", 2000);
    put(user, `${chats}/session-1.jsonl`, [
      geminiStart("s"),
      first,
      { ...second, tokens: null },
      second,
      second,
      { $rewindTo: "b" },
    ]);
    put(user, `${chats}/s/helper.jsonl`, [geminiStart("helper", { kind: "subagent" }), geminiAnswer("c", 4000)]);

    expect((await user.json(["usage", "--by", "session", "--json"])).rows).toMatchObject([
      // 5,800 at $0.30, 1,200 cached at $0.03 and 150 at $2.50 a million.
      {
        key: "gemini:s",
        project: "/srv/shop",
        requests: 3,
        input_tokens: 7000,
        output_tokens: 150,
        cost_usd: 0.002151,
      },
    ]);
    expect(await requestsBy(user, "subagent")).toEqual({ "(main)": 2, helper: 1 });
  });

  test("a request has each tool result once, and nothing that was rewound", async () => {
    using user = historian();
    const result = [{ functionResponse: { id: "t", name: "ls", response: { output: "three files" } } }];
    put(user, `${chats}/session-1.jsonl`, [
      geminiStart("s"),
      geminiUser("u", "list"),
      geminiAnswer("a", 1000),
      geminiAnswer("a", 1000, { toolCalls: [{ id: "t", name: "ls", args: {}, result }] }),
      geminiUser("r", result),
      geminiAnswer("b", 2000),
      { $rewindTo: "a" },
      geminiUser("v", [{ text: "stop" }]),
      geminiAnswer("c", 3000),
    ]);
    expect(await sent(user)).toEqual(["list", "list {} three files", "list stop"]);
  });

  test("a result that was masked is whole only in the requests before that", async () => {
    using user = historian();
    const result = (output) => [{ functionResponse: { id: "t", name: "ls", response: { output } } }];
    put(user, `${chats}/session-1.jsonl`, [
      geminiStart("s"),
      geminiUser("u", "list"),
      geminiAnswer("a", 1000, { toolCalls: [{ id: "t", name: "ls", args: {}, result: result("three files") }] }),
      geminiAnswer("b", 2000),
      { $patch: { updates: [{ id: "a", toolCalls: [{ id: "t", result: result("masked") }] }] } },
      geminiAnswer("c", 3000),
    ]);
    expect(await sent(user)).toEqual(["list", "list {} three files", "list {} masked"]);
  });
});

describe("pi", () => {
  const sessions = ".pi/agent/sessions/--shop--";
  const said = (id, parentId, content) => piEntry(id, parentId, { message: { role: "user", content } });

  test("a fork adds only its own calls, summaries and keep-alives count, and a failed request does not", async () => {
    using user = historian();
    const shared = [piAnswer("a", null, 1000, { responseId: "msg_a" }), piAnswer("b", "a", 2000)];
    put(user, `${sessions}/2.jsonl`, [
      piStart("fork", { parentSession: "1.jsonl" }),
      ...shared,
      piAnswer("c", "b", 3000, { provider: "openai-codex", model: "gpt-5.5" }),
    ]);
    put(user, `${sessions}/1.jsonl`, [
      piStart("s"),
      ...shared,
      piAnswer("d", "b", 0, { usage: { input: 0, output: 0 }, stopReason: "error" }),
      piEntry("e", "d", { type: "compaction", usage: piUsage(4000) }),
      piEntry("f", "e", {
        type: "usage",
        kind: "cache_warm",
        provider: "anthropic",
        model: "claude-haiku-4-5",
        usage: { input: 0, output: 0, cacheRead: 50_000 },
      }),
    ]);

    expect(await user.bySession("input_tokens")).toEqual({ "pi:s": 58_500, "pi:fork": 3500 });
    expect(await user.totals()).toMatchObject({
      requests: 5,
      subscription_requests: 1,
      keepalive_requests: 1,
      keepalive_usd: 0.005,
      cost_is_floor: false,
    });
    expect((await user.run(["usage"])).stdout).toContain("1 keep-alive sent to keep a cache warm, for $0.0050");
  });

  test("a fallback is priced as the model that answered, and a tool's own model calls are unpriced, not free", async () => {
    using user = historian();
    const result = { role: "toolResult", toolName: "codemode", toolCallId: "t", content: [] };
    put(user, `${sessions}/1.jsonl`, [
      piStart("s"),
      piAnswer("a", null, 1000, { model: "claude-fable-5-2", responseModel: "claude-opus-4-8" }),
      piEntry("b", "a", { message: result }),
      piEntry("c", "b", { message: { ...result, toolCallId: "u", usage: piUsage(2000) } }),
    ]);

    expect(await requestsBy(user, "model")).toEqual({ "anthropic/claude-opus-4-8": 1, "unknown/unknown": 1 });
    expect(await user.totals()).toMatchObject({ input_tokens: 4000, cost_is_floor: true });
  });

  test("a request follows its own branch, and what a compaction kept", async () => {
    using user = historian();
    put(user, `${sessions}/1.jsonl`, [
      piStart("s"),
      piEntry("p", null, { message: { role: "system", sections: { rules: "Be brief." } } }),
      said("u", "p", "one"),
      said("v", "u", "abandoned"),
      piAnswer("a", "v", 1000),
      said("w", "u", "two"),
      piAnswer("b", "w", 2000),
      piEntry("c", "b", { type: "compaction", summary: "summary", firstKeptEntryId: "w" }),
      piAnswer("d", "c", 3000),
    ]);
    expect(await sent(user)).toEqual(["Be brief. one abandoned", "Be brief. one two", "Be brief. summary two"]);
  });
});

test("Qwen Code's two lines for a call count once, also across imports and in a fork", async () => {
  using user = historian();
  const log = qwenLog("s", { gitBranch: "tax" });
  const opening = [log.user("one"), log.telemetry("r1", 1000)];
  const file = put(user, ".qwen/projects/-shop/chats/s.jsonl", opening);
  await user.totals();
  const rest = [
    log.answer(1000, "ok"),
    log.telemetry("r2", 2000, { subagent_name: "Explore" }),
    log.user("two"),
    log.answer(4000),
  ];
  appendFileSync(file, jsonl(rest));
  const copied = [opening[0], ...rest].map((line) => ({ ...line, sessionId: "fork", forkedFrom: { sessionId: "s" } }));
  put(user, ".qwen/projects/-shop/chats/fork.jsonl", copied);

  expect(await user.totals()).toMatchObject({
    requests: 3,
    input_tokens: 7000,
    cache_read_tokens: 1200,
    output_tokens: 150,
  });
  expect(await requestsBy(user, "subagent")).toEqual({ "(main)": 2, Explore: 1 });
  expect(await requestsBy(user, "branch")).toEqual({ tax: 3 });
  expect(await sent(user)).toEqual(["one", undefined, "one ok two"]);
});

describe("Copilot CLI", () => {
  const events = ".copilot/session-state/s/events.jsonl";

  test("usage records count, and neither their answers nor the totals at exit add to them", async () => {
    using user = historian();
    const log = copilotLog("s");
    put(user, events, [
      log.start(),
      log.event("user.message", { content: "one" }),
      log.record("a", 1000),
      log.answer("a", { toolRequests: [{ toolCallId: "t", name: "bash", arguments: {} }] }),
      log.event("tool.execution_complete", { toolCallId: "t", result: { content: "done" } }),
      log.record("b", 2000),
      log.answer("b"),
      log.exit(2, 3000),
    ]);
    expect(await user.totals()).toMatchObject({
      requests: 2,
      input_tokens: 3000,
      output_tokens: 100,
      subscription_requests: 2,
      cost_is_floor: false,
    });
    expect(await sent(user)).toEqual(["one", "one {} done"]);
  });

  test("learn finds no cache miss in counts that are only shares of a total", async () => {
    using user = historian();
    const log = copilotLog("s");
    const turns = ["a", "b", "c"].flatMap((id) => [log.event("user.message", { content: id }), log.answer(id)]);
    put(user, events, [log.start(), ...turns, log.exit(3, 300_000)]);
    const { stdout } = await user.run(["learn"]);
    expect(stdout).toContain("3 requests");
    expect(stdout).not.toContain("cache miss");
  });

  test.each([
    ["go on", (log) => log.exit(4, 10_001)],
    ["start again", (log) => log.exit(2, 7000)],
  ])("an older session is a floor until it exits, and exact after, where a resume's totals %s", async (_, exit) => {
    using user = historian();
    const log = copilotLog("s");
    const helper = log.event("subagent.started", { agentName: "explore" }, { agentId: "h" });
    const file = put(user, events, [log.start(), log.answer("a"), helper, log.answer("b", {}, { agentId: "h" })]);
    expect(await user.totals()).toMatchObject({
      requests: 2,
      input_tokens: null,
      output_tokens: 100,
      cost_is_floor: true,
    });

    appendFileSync(file, jsonl([log.exit(2, 3001), log.event("session.resume", {}), log.answer("c"), exit(log)]));

    expect(await user.totals()).toMatchObject({
      requests: 4,
      input_tokens: 10_001,
      output_tokens: 200,
      cost_is_floor: false,
    });
    expect(await requestsBy(user, "subagent")).toEqual({ "(main)": 3, explore: 1 });
  });
});

describe("opencode", () => {
  test("its database is read while it is being written, and an answer counts when it has ended", async () => {
    using user = historian();
    using opencode = opencodeDatabase(user);
    opencode.put("s", "m1", opencodeAnswer(1, 1000, { tokens: { input: 0, output: 0 } }));
    opencode.put("s", "m2", opencodeAnswer(2, 2000));
    opencode.database.run("BEGIN IMMEDIATE");
    opencode.put("s", "m1", opencodeAnswer(1, 1000));
    expect(await user.totals()).toMatchObject({ requests: 1, input_tokens: 2500, output_tokens: 50 });

    opencode.database.run("COMMIT");
    expect(await user.totals()).toMatchObject({ requests: 2, input_tokens: 4000, output_tokens: 100 });
  });

  test("a closed database is left exactly as it was, wherever its variables put it", async () => {
    using user = historian();
    const opencode = opencodeDatabase(user, `${user.home}/data #1?/opencode/mine.sqlite`);
    opencode.put("s", "m1", opencodeAnswer(1, 1000));
    opencode[Symbol.dispose]();
    const state = () => [readdirSync(dirname(opencode.path)), readFileSync(opencode.path)];
    const before = state();

    const env = { XDG_DATA_HOME: `${user.home}/data #1?`, OPENCODE_DB: "mine.sqlite" };
    expect(await user.totals({ env })).toMatchObject({ requests: 1 });
    expect(state()).toEqual(before);
  });

  test("forks and the older files add no copies, and a subagent counts in its session", async () => {
    using user = historian();
    using opencode = opencodeDatabase(user);
    const storage = `${user.home}/.local/share/opencode/storage`;
    // Older versions count reasoning inside the output.
    const older = opencodeAnswer(1, 1000, { tokens: { total: 1050, input: 1000, output: 50, reasoning: 20 } });
    user.write(`${storage}/message/s/m1.json`, JSON.stringify({ id: "m1", sessionID: "s", ...older }, null, 2));
    user.write(`${storage}/message/old/m2.json`, JSON.stringify({ id: "m2", ...opencodeAnswer(2, 2000) }));
    user.write(`${storage}/session/shop/old.json`, JSON.stringify({ id: "old", parentID: "s" }));
    opencode.put("s", "m1", older);
    opencode.session("helper", "s");
    opencode.put("helper", "m3", opencodeAnswer(3, 3000, { agent: "explore" }));
    opencode.put("fork", "m4", older);
    opencode.put("fork", "m5", opencodeAnswer(5, 4000));

    expect(await user.bySession("output_tokens")).toEqual({ "opencode:s": 150, "opencode:fork": 50 });
    expect(await requestsBy(user, "subagent")).toEqual({ "(main)": 2, build: 1, explore: 1 });
  });

  test("a request has the parts before it, back to the last summary", async () => {
    using user = historian();
    using opencode = opencodeDatabase(user);
    const tool = { type: "tool", tool: "bash", callID: "t", state: { status: "completed", input: {}, output: "done" } };
    opencode.put("s", "m0", { role: "user", time: { created: NOON_MS } }, [{ type: "text", text: "one" }]);
    opencode.put("s", "m1", opencodeAnswer(1, 1000), [tool]);
    opencode.put("s", "m2", opencodeAnswer(2, 2000, { summary: true }), [{ type: "text", text: "summary" }]);
    opencode.put("s", "m3", opencodeAnswer(3, 500));
    expect(await sent(user)).toEqual(["one", "one {} done", "summary"]);
  });

  test("a damaged database is named, and the other agents still count", async () => {
    using user = historian();
    user.write(`${user.home}/.local/share/opencode/opencode.db`, "not a database, ".repeat(100));
    put(user, ".pi/agent/sessions/a/1.jsonl", [piStart("s"), piAnswer("a", null, 1000)]);
    expect(await user.json(["usage", "--json"])).toMatchObject({
      totals: { requests: 1 },
      history: { problems: [expect.stringContaining("opencode.db could not be read")] },
    });
  });
});

test("a flat-rate plan is a subscription, whichever way its provider's id says so", () => {
  // biome-ignore format: one list
  const plans = ["google-ai-ultra", "qwen-token-plan-individual-cn", "xiaomi-token-plan-ams", "stepfun-step-plan", "kimi-code-plan-global", "zai-coding-cn", "kimi-coding", "minimax-cn-coding-plan"];
  const ids = [...plans, "moonshotai", "xiaomi", "google"];

  expect(ids.filter((id) => readPayer(id).billing === "subscription")).toEqual(plans);
});
