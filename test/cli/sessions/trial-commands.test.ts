import { expect, test } from "bun:test";
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { chat, growing, record, said, schema, system, words } from "../../analysis/sessions.ts";
import { machine } from "../../support/machine.ts";
import { openProxy, question } from "../../support/proxy.ts";
import { startSimulator } from "../../support/simulator/index.ts";

const calls = growing([schema("mcp__jira__find", 3000), system(), said("go")], ...chat(3));
const costing = (input: number, more = {}) => [{ blocks: [said("go")], usage: { input, output: 0 }, ...more }];

test("with no trials, report says so and writes no page", async () => {
  using user = machine();
  const { stderr, exitCode } = await user.run(["trial", "report"]);

  expect([exitCode, stderr]).toEqual([1, expect.stringContaining("No trial has been recorded yet.")]);
  expect(existsSync(join(user.cavemanHome, "reports"))).toBe(false);
});

test("a live trial's plan has the documented fields, and neither it nor its export holds a key or any text", async () => {
  using user = machine();
  const headers = {
    "anthropic-ratelimit-unified-5h-utilization": "0.42",
    "anthropic-ratelimit-unified-5h-reset": "1800000000",
  };
  using provider = startSimulator({
    respond: () => ({ text: "CANARY", headers, usage: { input: 100, cacheRead: 50_000, cacheWrite: 0, output: 300 } }),
  });
  using proxy = await openProxy(user, ["trial", "--trial-id", "may-refactor"], provider.url);
  const tool = (name, input) => [
    { role: "assistant", content: [{ type: "tool_use", id: name, name, input }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: name, content: words("CANARY", 3000) }] },
  ];
  const messages = [
    { role: "user", content: "CANARY" },
    ...tool("Bash", { command: "CANARY --token CANARY/x.y" }),
    ...tool("Grep", { pattern: "CANARY" }),
  ];
  const tools = [{ name: "mcp__jira__find", description: "CANARY", input_schema: {} }];
  await (
    await proxy.post("anthropic", question({ max_tokens: 1000, system: "CANARY", tools, messages }), {
      headers: { "x-api-key": "sk-CANARY" },
    })
  ).text();
  const summary = await proxy.finish();

  const plan = await user.json(["trial", "report", "--json"]);
  expect(plan).toMatchObject({
    schema: "caveman.trial.v1",
    window: { from: expect.any(String), to: expect.any(String) },
    headline: {
      requests: 1,
      input_tokens: 50_100,
      cache_read_tokens: 50_000,
      output_tokens: 300,
      total_cost_usd: 0.0164,
      estimated_savings_usd: 0,
    },
    origins: [
      {
        source: "trial",
        provider: "anthropic",
        model: "claude-opus-5-6",
        requests: 1,
        input_tokens: 50_100,
        cost_usd: 0.0164,
        basis: "inferred",
      },
    ],
    quota_snapshots: [
      { provider: "anthropic", plan_type: null, window: "5h", used_percent: 42, resets_at: "2027-01-15T08:00:00.000Z" },
    ],
  });
  const folder = (await user.run(["trial", "export"])).stdout.trim();
  expect(folder).toBe(join(user.cavemanHome, "exports/trial-may-refactor"));
  expect(JSON.parse(user.read(join(folder, "plan.json")))).toEqual(await user.json(["trial", "analyze"]));
  expect(summary).toContain("$0.0164");
  for (const text of [summary, ...readdirSync(folder).map((name) => user.read(join(folder, name)))])
    expect(text).not.toContain("CANARY");
});

test("report writes an owner-only page for the latest trial and prints where; --json writes none", async () => {
  using user = machine();
  record(user, calls, { id: "old", startedAt: 1 });
  record(user, calls, { id: "new" });
  record(user, calls, { id: "../a/wrapped", kind: "wrap", startedAt: Date.now() });
  const page = join(user.cavemanHome, "reports/caveman-trial-new.html");

  await user.json(["trial", "report", "--json"]);
  expect(existsSync(page)).toBe(false);
  expect((await user.run(["trial", "report"])).stdout).toEndWith(`\n${page}\n`);
  expect((await user.run(["trial", "report", "--html"])).stdout).toBe(`${page}\n`);
  expect(statSync(page).mode & 0o777).toBe(0o600);

  await user.run(["trial", "report", "--trial-id", "../a/wrapped"]);
  expect(readdirSync(join(user.cavemanHome, "reports"))).toHaveLength(2);
  const listed = async (...flags) =>
    (await user.json(["trial", "list", "--json", ...flags])).trials.map(({ trial_id }) => trial_id);
  expect(await listed()).toEqual(["new", "old"]);
  expect(await listed("--all")).toEqual(["../a/wrapped", "new", "old"]);
  expect((await user.run(["trial", "report", "--trial-id", "nwe"])).stderr).toContain("Did you mean new?");
});

test.each([
  ["no requests", [], /nothing captured[^$]*base URL/i],
  ["only rejected requests", costing(0, { outcome: "rejected", httpStatus: 401 }), /nothing captured[^$]*HTTP 401/i],
  ["an unpriced model", costing(500, { model: "next-year" }), /unpriced[^$]*no price for anthropic\/next-year/i],
  ["no usage", costing(0, { usage: null }), /unknown[^$]*too low/i],
])("a trial with %s never reads as $0.00", async (_, sent, says) => {
  using user = machine();
  record(user, sent);
  const { stdout } = await user.run(["trial", "report"]);

  for (const text of [stdout, user.read(stdout.trim().split("\n").at(-1))]) {
    expect(text).toMatch(says);
    expect(text).not.toContain("$0");
  }
  expect((await user.run(["trial", "list"])).stdout).not.toContain("$0");
});

test("beside priced calls, an unpriced subagent is shown in tokens and not as free", async () => {
  using user = machine();
  record(user, [...costing(250_000), ...costing(9000, { model: "next-year", subagent: "scout" })]);
  const { stdout } = await user.run(["trial", "report"]);

  expect(stdout).toContain("at least $1.0000");
  expect(stdout).toMatch(/scout +subagent +9,000 tokens/);
});

test("a subscription costs nothing, and its API price is labelled as such", async () => {
  using user = machine();
  record(user, costing(250_000, { billing: "subscription" }));

  expect(await user.json(["trial", "report", "--json"])).toMatchObject({
    headline: { total_cost_usd: 0, api_equivalent_usd: 1 },
    usd_basis: "api_equivalent",
  });
  expect((await user.run(["trial", "report"])).stdout).toContain("$0 on a subscription (API-equivalent $1.0000)");
});

test("control characters in a name never reach the terminal", async () => {
  using user = machine();
  const name = "a\x1b]0;title\x07\x9b2J";
  record(
    user,
    growing([schema(`mcp__${name}__x`, 3000), said("go")]).map((call) => ({ ...call, model: name })),
    { agent: name, notes: [name] },
  );

  for (const args of [["report"], ["list"], ["promote", "missing"]]) {
    const { stdout, stderr } = await user.run(["trial", ...args]);
    expect(stdout + stderr).toContain("title");
    expect(stdout + stderr).not.toMatch(/[\x07\x1b\x9b]/);
  }
});

test("every move becomes a candidate that wrap takes, and live settings stay as they were", async () => {
  using user = machine();
  record(user, calls);
  const config = user.write(join(user.cavemanHome, "config.json"), "{} // mine");
  const { moves } = await user.json(["trial", "analyze"]);

  expect(moves).toHaveLength(8);
  for (const { optimizer_id } of moves) {
    const path = (await user.run(["trial", "promote", optimizer_id, "--trial-id", "t"])).stdout.trim();
    expect((await user.run(["wrap", "--settings", path, "--", "true"])).exitCode).toBe(0);
  }
  expect(user.read(config)).toBe("{} // mine");
  expect((await user.json(["trial", "promote", "pointers", "--json"])).settings).toEqual({
    optimizer: { compress: false, pointers: true, evict: false, keep_warm: false },
  });
});

test("promote names the moves that exist, and gives the step for one that only the agent's author can make", async () => {
  using user = machine();
  record(user, calls, { agent: "python" });

  expect(await user.run(["trial", "promote", "nope"])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("drop-mcp-jira"),
  });
  expect(await user.run(["trial", "promote", "drop-mcp-jira"])).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("Remove the server jira"),
  });
});

test("compare counts dollars only between two fully billed runs that passed, and shows a loss as a loss", async () => {
  using user = machine();
  const passed = { checkPassed: true };
  record(user, costing(250_000), { id: "plain", ...passed });
  record(user, costing(200_000), { id: "lean", optimized: true, ...passed });
  record(user, costing(300_000), { id: "dear", optimized: true, ...passed });
  record(user, costing(1000), { id: "failed", checkPassed: false });
  record(user, costing(1000), { id: "unchecked" });
  record(user, costing(1000, { model: "next-year" }), { id: "unpriced", ...passed });
  record(user, costing(1000, { billing: "subscription" }), { id: "covered", ...passed });
  record(user, [], { id: "empty", ...passed });
  const compare = (a, b) => user.json(["trial", "compare", a, b, "--json"]);

  expect(await compare("plain", "lean")).toMatchObject({ savings_usd_base: 0.2, cost_share: 0.2, counted: true });
  expect((await compare("lean", "plain")).savings_usd_base).toBe(0.2);
  expect((await compare("plain", "dear")).savings_usd_base).toBe(-0.2);
  expect((await user.run(["trial", "compare", "plain", "dear"])).stdout).toMatch(
    /\$0.2000 \(20.0%\) more than plain: a loss.*One pair is no verdict/s,
  );
  for (const id of ["failed", "unchecked", "unpriced", "covered", "empty"]) {
    expect(await compare("plain", id)).toMatchObject({
      savings_usd_base: 0,
      why_not_counted: [expect.stringContaining(id)],
    });
  }
  expect((await user.run(["trial", "compare", "plain", "plain"])).exitCode).toBe(2);
});
