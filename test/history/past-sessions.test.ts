import { expect, test } from "bun:test";
import { readFileSync, rmSync } from "node:fs";
import { parseSettings } from "../../src/core/settings.ts";
import { openStore } from "../../src/store/index.ts";
import { machine } from "../support/machine.ts";
import { pastSessions } from "./historian.ts";
import { claudeLog, codexCounts, codexItem, codexLine, codexStart, jsonl, usageRecord } from "./logs.ts";

/** Each imported call's request, by response id. */
async function requestsOf(user, afterImport = () => {}) {
  await user.json(["usage", "--json"]);
  afterImport();
  using store = openStore(parseSettings(), user.cavemanHome);
  const pairs = pastSessions(store).flatMap(({ calls, readRequest }) =>
    calls.map((call) => [call.responseId, readRequest(call.id)]),
  );
  return Object.fromEntries(pairs);
}

const texts = (request) => request.asked.map(({ text }) => text).join(" ");
const say = (text) => [{ type: "text", text }];
const use = (id) => [{ type: "tool_use", id, name: "Read", input: id }];

test("a Claude Code call has what was before it, through parallel tools, a rewind and a compaction", async () => {
  using user = machine();
  const log = claudeLog("s");
  const opening = [
    log.user("zebra"),
    log.answer({ id: "m1", content: use("a") }),
    log.answer({ id: "m1", content: use("b") }),
  ];
  const results = ["a", "b"].map((id, index) =>
    log.result(id, id.toUpperCase(), { parentUuid: opening[index + 1].uuid }),
  );
  const done = log.answer({ id: "m2", content: say("done") });
  const dropped = [log.user("regret"), log.answer({ id: "m3", content: say("oops") })];
  const rewound = [log.user("again", { parentUuid: done.uuid }), log.answer({ id: "m4", content: say("kept") })];
  const compactMetadata = { preservedMessages: { anchorUuid: "anchor", uuids: [rewound[1].uuid] } };
  const compacted = [
    log.entry({ type: "system", parentUuid: null, compactMetadata }),
    log.user("summary", { uuid: "anchor" }),
  ];
  const lines = [...opening, ...results, done, ...dropped, ...rewound, ...compacted, log.answer({ id: "m5" })];
  user.write(`${user.home}/.claude/projects/p/s.jsonl`, jsonl(lines));

  const { m1, m2, m4, m5 } = await requestsOf(user);

  expect([m1, m2, m4, m5].map(texts)).toEqual(["zebra", "zebra a b A B", "zebra a b A B done again", "summary kept"]);
  expect(m2.asked[3]).toMatchObject({ kind: "tool_result", tool: "Read", callId: "a" });
  expect(m4.asked[3]).toBe(m2.asked[3]);
  expect(readFileSync(`${user.cavemanHome}/caveman.db`, "latin1")).not.toContain("zebra");
});

test("a Codex call has what was before its answer, through a compaction and from a fork's parent", async () => {
  using user = machine();
  const message = (role, text) => ({ type: "message", role, content: [{ text }] });
  const record = (id) => usageRecord(id, codexCounts(10));
  const parent = [
    ...codexStart("parent", { base_instructions: { text: "rules" } }),
    codexItem(message("user", "ask")),
    codexItem({ type: "function_call", name: "shell", call_id: "c", arguments: "ls" }),
    record("r1"),
    codexItem({ type: "function_call_output", call_id: "c", output: "files" }),
    codexItem(message("assistant", "done")),
    record("r2"),
    codexLine("compacted", { replacement_history: [message("user", "summary")] }),
    codexItem(message("assistant", "more")),
    record("r3"),
  ].map((line, ordinal) => ({ ...line, ordinal }));
  const base = { history_base: { thread_id: "parent", end_ordinal_exclusive: 8 } };
  const fork = [
    ...codexStart("fork", base),
    codexItem(message("user", "also")),
    codexItem(message("assistant", "ok")),
    record("r4"),
  ];
  user.write(`${user.home}/.codex/sessions/parent.jsonl`, jsonl(parent));
  user.write(`${user.home}/.codex/sessions/fork.jsonl`, jsonl(fork));

  const { r1, r2, r3, r4 } = await requestsOf(user);

  expect([r1, r2, r3, r4].map(texts)).toEqual([
    "rules ask",
    "rules ask ls files",
    "rules summary",
    "rules ask ls files done also",
  ]);
});

test("a call whose file has been deleted is still there, without a request", async () => {
  using user = machine();
  const path = user.write(`${user.home}/.claude/projects/p/s.jsonl`, jsonl([claudeLog("s").answer({ id: "m1" })]));
  expect(await requestsOf(user, () => rmSync(path))).toStrictEqual({ m1: undefined });
});
