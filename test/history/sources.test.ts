import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { statSync } from "node:fs";
import { NO_TOKENS } from "../../src/core/call.ts";
import { parseSettings } from "../../src/core/settings.ts";
import { importHistory } from "../../src/history/index.ts";
import type { HistorySource } from "../../src/history/source.ts";
import { HISTORY_SOURCES } from "../../src/history/sources/index.ts";
import { usageReport } from "../../src/history/usage.ts";
import { loadCatalog } from "../../src/pricing/catalog.ts";
import { openScratchStore, openStore } from "../../src/store/index.ts";
import { historian, pastSessions } from "./historian.ts";
import { longClaudeSession, longCodexSession } from "./long-sessions.ts";

test.each([
  ["claude", longClaudeSession(1, 1200)],
  ["codex", longCodexSession(2, 1200)],
  ["codex", longCodexSession(3, 1200, { hasRecords: false })],
])(
  "a long session of %s adds up, also when imported halfway, and each call has its request",
  async (agent, { files, totals }) => {
    using user = historian();
    for (const share of [0.4, 1]) {
      for (const [name, lines] of Object.entries(files)) {
        const isFork = /"forked(From|_from_id)"/.test(JSON.stringify(lines[0]));
        if (share === 1 || !isFork) user[agent](name, lines.slice(0, share * lines.length));
      }
      await user.totals();
    }

    const { rows } = await user.json(["usage", "--by", "session", "--json"]);
    const found = rows.map(({ key, requests, input_tokens, output_tokens }) => [
      key,
      { requests, input_tokens, output_tokens },
    ]);
    expect(Object.fromEntries(found)).toEqual(totals);
    using store = openStore(parseSettings(), user.cavemanHome);
    const lastKinds = pastSessions(store).flatMap(({ calls, readRequest }) =>
      calls.map(({ id }) => readRequest(id)?.asked.at(-1).kind),
    );
    expect(new Set(lastKinds)).toEqual(new Set(["user", "tool_result"]));
  },
);

test("a source needs no lines or offsets: one that reads SQLite is given back its own cursor", async () => {
  using user = historian();
  const path = `${user.root}/agent.db`;
  using database = new Database(path);
  database.run("CREATE TABLE steps (session TEXT, input INTEGER)");
  const cursors = [];
  const source: HistorySource = {
    agent: "other",
    discover() {
      const { size } = statSync(path);
      return {
        files: [{ path, agent: "other", size, modifiedAt: cursors.length, createdAt: 0 }],
        homes: [],
        problems: [],
      };
    },
    *calls(_, cursor) {
      cursors.push(cursor);
      const rows = database.query("SELECT rowid, * FROM steps WHERE rowid > ?").all(Number(cursor ?? 0));
      const common = { at: Date.now(), provider: "anthropic", model: "claude-opus-5" };
      const calls = rows.map(({ rowid, session, input }) => ({
        ...common,
        id: `step_${rowid}`,
        session,
        thread: session,
        usage: { ...NO_TOKENS, input },
      }));
      yield { calls, cursor: String(rows.at(-1).rowid) };
    },
    requests: () => new Map(),
  };
  const usual = HISTORY_SOURCES.splice(0, Infinity, source);
  using _restore = { [Symbol.dispose]: () => void HISTORY_SOURCES.splice(0, 1, ...usual) };
  using store = openScratchStore(parseSettings());

  for (const values of ["('a', 1000), ('b', 2000)", "('a', 4000)"]) {
    database.run(`INSERT INTO steps VALUES ${values}`);
    await importHistory(store, loadCatalog(parseSettings()));
  }

  expect(cursors).toEqual([undefined, "2"]);
  expect(usageReport(store, "session").rows).toMatchObject([
    { key: "other:a", cost_usd: 0.025 },
    { key: "other:b", cost_usd: 0.01 },
  ]);
});
