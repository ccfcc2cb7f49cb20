import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { sum } from "../../src/core/numbers.ts";
import { parseSettings } from "../../src/core/settings.ts";
import { openStore } from "../../src/store/index.ts";
import { chat, growing, passingLog, record, said, system, words } from "../analysis/sessions.ts";
import { claudeLog, jsonl } from "../history/logs.ts";
import { machine } from "../support/machine.ts";

const HIDDEN = 30_000;
const LOG_TOKENS = 10_500;

/** A session that ran a test suite and then talked, above a prefix that its log does not show. */
function writeSession(user, id: string, daysAgo: number) {
  const log = claudeLog(id, { timestamp: new Date(Date.now() - daysAgo * 86_400_000).toISOString() });
  const answer = (n, read, written, content) =>
    log.answer({
      id: `msg_${id}_${n}`,
      content,
      usage: {
        input_tokens: 0,
        cache_read_input_tokens: read,
        cache_creation_input_tokens: written,
        output_tokens: 10,
      },
    });
  const text = (n) => [{ type: "text", text: `CANARY ${n}` }];
  const lines = [
    log.user("CANARY"),
    answer(0, 0, HIDDEN, [{ type: "tool_use", id: "run", name: "Bash", input: { command: "npm test CANARY" } }]),
    log.result("run", passingLog(700)),
    answer(1, HIDDEN, LOG_TOKENS, text(1)),
    ...[2, 3, 4, 5].flatMap((n) => [log.user(`more ${n}`), answer(n, HIDDEN + LOG_TOKENS, 10, text(n))]),
  ];
  user.write(join(user.home, `.claude/projects/shop/${id}.jsonl`), jsonl(lines));
}

test("learn ranks sinks by cost, each with evidence and a fix, on a first run with no set-up", async () => {
  using user = machine();
  writeSession(user, "one", 1);
  writeSession(user, "two", 2);
  user.write(join(user.home, ".claude/skills/never-loaded/SKILL.md"), words("skill", 50_000));
  const report = await user.json(["learn", "--json"]);

  expect(report.sinks.slice(0, 2).map(({ id }) => id)).toEqual(["unseen:Not in the logs", "tool_result:Bash (tests)"]);
  expect(report.top_finding).toMatchObject({
    title: "Output of Bash (tests)",
    evidence: expect.stringContaining("2 results"),
  });
  expect(report.sinks.every(({ evidence, fix }) => evidence && fix)).toBe(true);
  expect(JSON.stringify(report)).not.toMatch(/CANARY|never-loaded/);
});

test("a replay's share allows for the prefix that the log leaves out", async () => {
  using user = machine();
  writeSession(user, "one", 1);
  const { moves, top_finding } = await user.json(["learn", "--json"]);
  const wrap = moves.find(({ optimizer_id }) => optimizer_id === "wrap");

  expect(wrap.savings_usd_base).toBe(0);
  const keepWarm = moves.find(({ optimizer_id }) => optimizer_id === "keep-warm");
  expect(Math.abs(wrap.bill_share - keepWarm.bill_share - top_finding.share)).toBeLessThan(0.04);
});

test("learn and usage agree, over imported and recorded sessions and within --since", async () => {
  using user = machine();
  writeSession(user, "recent", 1);
  writeSession(user, "old", 40);
  record(user, growing([system(), said("go")], ...chat(2)), { kind: "wrap" });

  for (const [flags, sessions] of [
    [[], 3],
    [["--since", "30d"], 2],
  ]) {
    const report = await user.json(["learn", "--json", ...flags]);
    const { keepalive_requests, keepalive_usd, ...totals } = (await user.json(["usage", "--json", ...flags])).totals;
    expect(report).toMatchObject({ sessions, headline: totals });
    expect(sum(report.attribution, ({ usd }) => usd)).toBeCloseTo(totals.cost_usd, 7);
  }
});

test("a replay of only a few of the requests says so, and has low confidence", async () => {
  using user = machine();
  for (const id of ["one", "two"]) writeSession(user, id, 1);
  const wrap = async () => (await user.json(["learn", "--json"])).moves.find((move) => move.optimizer_id === "wrap");
  expect(await wrap()).toMatchObject({ confidence: "medium", evidence: expect.stringMatching(/^It compresses/) });

  const old = Array.from({ length: 20 }, (_, n) => `old-${n}`);
  for (const id of old) writeSession(user, id, 40);
  await user.run(["usage"]);
  for (const id of old) rmSync(join(user.home, `.claude/projects/shop/${id}.jsonl`));

  expect(await wrap()).toMatchObject({
    confidence: "low",
    evidence: expect.stringContaining("the 12 requests replayed"),
  });
});

test("an imported session has a report of its own", async () => {
  using user = machine();
  writeSession(user, "one", 1);
  const { dearest_session, top_finding } = await user.json(["learn", "--json"]);

  expect(await user.json(["trial", "report", "--json", "--trial-id", dearest_session.id])).toMatchObject({
    top_finding,
  });
});

test("with no history, learn says so and where it looked", async () => {
  using user = machine();
  const { stdout, exitCode } = await user.run(["learn"]);

  expect(exitCode).toBe(0);
  expect(stdout).toMatch(/^Your past sessions: nothing captured.*CLAUDE_CONFIG_DIR/s);
  expect(stdout).not.toContain("$0");
});

test("trial --learn keeps the history beside the trial, in later reports too, and out of its totals", async () => {
  using user = machine();
  writeSession(user, "recent", 1);
  writeSession(user, "old", 40);
  const { stderr } = await user.run(["trial", "--learn", "--", "true"]);
  const report = await user.json(["trial", "report", "--json"]);

  expect(stderr).toContain("Output of Bash (tests)");
  expect(report).toMatchObject({ headline: { requests: 0 }, history: { sessions: 1 } });
  expect(user.read((await user.run(["trial", "report", "--html"])).stdout.trim())).toContain("Output of Bash (tests)");
});

test("a session's replay is kept, with no text, until the session changes", async () => {
  using user = machine();
  writeSession(user, "one", 1);
  const wrap = async () => (await user.json(["learn", "--json"])).moves.find((move) => move.optimizer_id === "wrap");
  const first = await wrap();
  rmSync(join(user.home, ".claude/projects/shop/one.jsonl"));

  expect(await wrap()).toMatchObject({ evidence: first.evidence, input_token_share: first.input_token_share });
  using store = openStore(parseSettings(), user.cavemanHome);
  expect(JSON.stringify(store.all("SELECT * FROM forecasts"))).toMatch(/^(?!.*(CANARY|PASS)).*savedUsd/);
  store.run("UPDATE calls SET at = at + 1");
  expect(await wrap()).toBeUndefined();
});

test("a long history is replayed whole, on two threads, to the same figures as each session alone", async () => {
  using user = machine();
  const ids = Array.from({ length: 90 }, (_, n) => `session-${n}`);
  for (const id of ids) writeSession(user, id, 1);
  const { moves, caveats } = await user.json(["learn", "--json"]);
  const alone = await user.json(["trial", "report", "--json", "--trial-id", "claude:session-0"]);
  const [all, one] = [moves, alone.moves].map((list) => list.find((move) => move.optimizer_id === "wrap"));

  expect(all.evidence).toStartWith("It compresses 90 results");
  expect(all.input_token_share).toBeCloseTo(one.input_token_share, 3);
  expect(caveats.join()).not.toContain("was replayed on");
});

test("a longer one is sampled and scaled up, the same way each time, unless every replay is asked for", async () => {
  using user = machine();
  for (let n = 0; n < 900; n++) writeSession(user, `session-${n}`, 1);
  const learn = async (...flags) => {
    const { moves, caveats, headline } = await user.json(["learn", "--json", ...flags]);
    return { wrap: moves.find((move) => move.optimizer_id === "wrap"), caveats: caveats.join(), headline };
  };
  const [sampled, whole] = [await learn(), await learn("--replay-all")];

  expect(sampled.caveats).toContain("a sample of 834 of 900 sessions");
  expect(sampled.wrap.evidence).toStartWith("In the 5,004 requests replayed");
  expect(whole.caveats).not.toContain("sample");
  expect(whole.wrap.evidence).toStartWith("It compresses 900 results");
  expect(sampled.wrap.bill_share).toBeCloseTo(whole.wrap.bill_share, 3);
  expect(sampled.headline).toEqual(whole.headline);
  expect(await learn()).toEqual(sampled);
}, 60_000);
