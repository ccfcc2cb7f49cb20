import { listByKind, openSession } from "../../src/analysis/sessions.ts";
import { machine } from "../support/machine.ts";
import { jsonl } from "./logs.ts";

/** A user who has run Claude Code and Codex. */
export function historian(user = machine()) {
  return {
    ...user,
    claude: (name, lines) => user.write(`${user.home}/.claude/projects/-work-shop/${name}`, jsonl(lines)),
    codex: (name, lines) => user.write(`${user.home}/.codex/sessions/2026/12/15/${name}`, jsonl(lines)),
    totals: async (options = {}) => (await user.json(["usage", "--json"], options)).totals,
    async bySession(field) {
      const { rows } = await user.json(["usage", "--by", "session", "--json"]);
      return Object.fromEntries(rows.map((row) => [row.key, row[field]]));
    },
  };
}

/** The imported sessions, as a report reads them. */
export function pastSessions(store) {
  return Array.from(listByKind(store, ["history"], { since: 0 }), (listed) => {
    const { calls, openReader } = openSession(store, listed);
    return { calls: [...calls], readRequest: openReader() };
  });
}
