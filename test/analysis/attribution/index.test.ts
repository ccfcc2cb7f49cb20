import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { trialReport } from "../../../src/analysis/index.ts";
import { sum } from "../../../src/core/numbers.ts";
import { parseSettings } from "../../../src/core/settings.ts";
import { loadCatalog } from "../../../src/pricing/catalog.ts";
import { openScratchStore } from "../../../src/store/index.ts";
import { findSession } from "../../../src/store/sessions.ts";
import { reportOf } from "../report-of.ts";
import { chat, growing, MINUTE, recordIn, said, schema, system, used, words } from "../sessions.ts";

const partNamed = (report, name) => report.attribution.find((part) => part.name === name);
const namesOf = (report, source) => report.attribution.filter((part) => part.source === source).map(({ name }) => name);

test("a 10,000-token file that stays cached for 20 more turns costs one write and 20 reads: $0.09", async () => {
  const read = used("Read", { file_path: "/app/src/big.ts" }, words("file", 10_000));
  const report = await reportOf(growing([system(), said("go")], read, ...chat(20, 20)));

  const file = partNamed(report, "src/big.ts");
  expect(file).toMatchObject({ source: "file_read", count: 1, billed_tokens: 210_000 });
  expect(file.usd).toBeCloseTo(0.09, 6);
  expect(file.carried_usd).toBeCloseTo(0.04, 6);
});

test("sinks rank by the dollars really paid, not by tokens", async () => {
  const early = used("cached", {}, words("early", 5000));
  const late = used("fresh", {}, words("late", 20_000));
  const report = await reportOf(growing([system(), said("go"), ...early], ...chat(10, 20), late));

  expect(partNamed(report, "cached").source).toBe("tool_result");
  expect(partNamed(report, "cached").billed_tokens).toBeGreaterThan(partNamed(report, "fresh").billed_tokens);
  expect(report.sinks.slice(0, 2).map(({ id }) => id)).toEqual(["tool_result:fresh", "tool_result:cached"]);
});

test("only an MCP server that nobody called is flagged: a script's call and a subagent's both count", async () => {
  const tools = [
    "mcp__idle__a",
    "mcp__idle__b",
    "mcp__direct__a",
    "mcp__scripted__a",
    "mcp__delegated__a",
    "mcp_gem_a",
  ];
  const calls = growing(
    [...tools.map((tool) => schema(tool)), schema("mcp__caveman__cave_retrieve"), said("go")],
    used("mcp__direct__a", {}, "ok"),
    used("exec", "text(await tools.mcp__scripted__a({}))", "ok"),
  );
  const report = await reportOf([
    ...calls,
    { subagent: "s", blocks: [said("task"), ...used("mcp__delegated__a", {}, "ok")] },
  ]);

  const unused = report.attribution.filter(({ never_called }) => never_called);
  expect(unused.map(({ name, count }) => [name, count])).toEqual([
    ["idle", 2],
    ["gem", 1],
  ]);
  expect(report.top_finding.title).toBe('The unused MCP server "idle"');
  expect(namesOf(report, "subagent")).toEqual(["s"]);
});

test.each([
  [
    "Claude Code",
    said,
    "<system-reminder>\nContents of /app/CLAUDE.md (project instructions, checked in):\n",
    "\n</system-reminder>",
    "CLAUDE.md",
  ],
  ["Codex", said, "# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\n", "\n</INSTRUCTIONS>", "AGENTS.md"],
  [
    "Gemini CLI",
    system,
    "Be brief.\n--- Context from: docs/GEMINI.md ---\n",
    "\n--- End of Context from: docs/GEMINI.md ---",
    "docs/GEMINI.md",
  ],
  ["opencode", system, "Be brief.\nInstructions from: /app/AGENTS.md\n", "", "AGENTS.md"],
])("%s's instruction file is charged under its own name", async (_, block, before, after, name) => {
  const report = await reportOf(growing([block(before + words("rules", 3000) + after), said("go")]));

  expect(namesOf(report, "instruction_file")).toEqual([name]);
  expect(Math.abs(partNamed(report, name).billed_tokens - 3000)).toBeLessThan(60);
});

test("a file is one file however it was read, and a command's other words are not files", async () => {
  const text = (name) => words(name, 200);
  const report = await reportOf(
    growing(
      [said("go")],
      used("Read", { file_path: "/app/src/a.ts" }, text("one")),
      used("Bash", { command: "cat src/a.ts" }, text("two")),
      used("exec_command", { cmd: "sed -n '1,80p' a.ts", workdir: "/app/src" }, text("three")),
      used("Bash", { command: "cat a.md b.md" }, text("four")),
      used("Bash", { command: 'git commit -m "more src/words.ts"' }, text("five")),
      used("Bash", { command: "cat $TOKEN_FILE" }, text("six")),
      used("read_url", { path: "https://example.com/a?key=secret" }, text("seven")),
    ),
  );

  expect(partNamed(report, "src/a.ts").count).toBe(3);
  expect(namesOf(report, "file_read")).toEqual(["src/a.ts", "Several files at once"]);
  expect(namesOf(report, "tool_result").sort()).toEqual(["Bash", "Bash (git)", "read_url"]);
});

test("input that the provider counted and the request does not show is not spread over what it does", async () => {
  const calls = growing([said(words("go", 1000))], ...chat(4));
  const report = await reportOf(
    calls.map((call, n) => ({ ...call, usage: { input: 31_000 + n * 1003, cacheRead: 0, cacheWrite: 0 } })),
  );

  expect(partNamed(report, "Not visible").billed_tokens / 5).toBeCloseTo(30_000, -2);
});

test("a provider whose tokenizer counts 30% more has no hidden input", async () => {
  const calls = growing([system(), said(words("go", 1000))], ...chat(4));
  const report = await reportOf(
    calls.map((call, n) => ({ ...call, usage: { input: 3900 + n * 1304, cacheRead: 0, cacheWrite: 0 } })),
  );

  expect(namesOf(report, "unseen")).toEqual([]);
});

test("an unpriced model's parts are shares of tokens, and its total is a floor", async () => {
  const calls = growing([system(), said("go")], ...chat(2)).map((call) => ({ ...call, model: "claude-opus-9" }));
  const report = await reportOf(calls);

  expect(report.headline).toMatchObject({ cost_is_floor: true, unpriced_models: ["anthropic/claude-opus-9"] });
  expect(report.share_of).toBe("tokens");
  expect(sum(report.attribution, ({ share }) => share)).toBeCloseTo(1, 2);
  expect(report.calls.map(({ usd }) => usd)).toEqual([null, null, null]);
});

test("whatever the calls, the parts add up to the total, and no figure is negative or missing", () => {
  const settings = parseSettings();
  const catalog = loadCatalog(settings);
  const pool = [
    ...[schema("a"), schema("mcp__x__y"), system(), said(""), said(words("long", 4000))],
    ...used("Read", { path: "a.ts" }, words("file", 1500)),
    ...used("Bash", "not json", ""),
    { kind: "media", text: "", opaqueTokens: 8000 },
    { kind: "reasoning", text: "", opaqueTokens: 300 },
  ];
  const tokens = fc.nat(300_000);
  const counts = fc.record({
    input: tokens,
    cacheRead: fc.option(tokens),
    cacheWrite: fc.option(tokens),
    cacheWriteLong: tokens,
    webSearches: fc.nat(2),
  });
  const call = fc.record({
    blocks: fc.subarray(pool),
    model: fc.constantFrom("claude-opus-5-6", "claude-haiku-5-5", "unknown"),
    usage: fc.oneof(counts, fc.constantFrom(null, undefined)),
    cost: fc.constantFrom(undefined, undefined, { usd: 0.5, gap: null }),
    subagent: fc.constantFrom(null, null, "s"),
    billing: fc.constantFrom("api", "subscription"),
    outcome: fc.constantFrom("complete", "partial", "rejected"),
    afterMs: fc.constantFrom(0, 9 * MINUTE),
  });

  fc.assert(
    fc.property(
      fc.array(
        call.filter(({ usage, cost }) => usage !== null || !cost),
        { maxLength: 8 },
      ),
      (calls) => {
        using store = openScratchStore(settings);
        recordIn(store, calls);
        const report = trialReport({ store, catalog, settings }, findSession(store, "t"));
        const { headline, attribution } = report;

        expect(sum(attribution, ({ usd }) => usd)).toBeCloseTo(headline.cost_usd + headline.api_equivalent_usd, 7);
        const tokenGap =
          sum(attribution, ({ billed_tokens }) => billed_tokens) - headline.input_tokens - headline.output_tokens;
        expect(Math.abs(tokenGap)).toBeLessThanOrEqual(attribution.length + calls.length);
        for (const { usd } of [...attribution, ...report.cache_misses]) expect(usd).toBeGreaterThanOrEqual(0);
        expect(Bun.inspect(report, { depth: 9 })).not.toMatch(/NaN|Infinity|undefined/);
      },
    ),
    { seed: 6, numRuns: 150 },
  );
});

test("Codex's own namespaces are nothing to drop, and a trifle is not the top finding", async () => {
  const tools = ["mcp__codex_tui__title", "mcp__codex_apps__mail", "mcp__idle__a"].map((tool) => schema(tool, 20));
  const report = await reportOf(growing([...tools, system(words("rules", 20_000)), said("go")], ...chat(3)));

  expect(report.moves.map(({ optimizer_id }) => optimizer_id).filter((id) => id.startsWith("drop"))).toEqual([
    "drop-mcp-idle",
  ]);
  expect(JSON.stringify(report.attribution)).not.toContain("codex_tui");
  expect(report.top_finding.share).toBeGreaterThan(0.05);
});

test("a session past its model's usual window is taken to have had the larger one, so it can compact earlier", async () => {
  const calls = growing([system(), said("go")], ...chat(60, 10_000)).map((call) => ({
    ...call,
    model: "claude-opus-4-6",
  }));
  const { moves } = await reportOf(calls);

  expect(moves.find(({ optimizer_id }) => optimizer_id === "compact-earlier")?.bill_share).toBeGreaterThan(0);
});
