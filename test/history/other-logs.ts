// History in the shapes that Gemini CLI, opencode, pi, Qwen Code and Copilot CLI write.
import { Database } from "bun:sqlite";
import { minutesAfterNoon, NOON } from "./logs.ts";

export const NOON_MS = Date.parse(NOON);

export const geminiStart = (sessionId: string, fields = {}) => ({
  sessionId,
  projectHash: "0f",
  startTime: NOON,
  ...fields,
});

export const geminiUser = (id: string, content: unknown) => ({ id, timestamp: NOON, type: "user", content });

/** Its output is 50 tokens, 20 of them thoughts. */
export function geminiAnswer(id: string, input: number, fields = {}) {
  const tokens = { input, cached: 400, output: 30, thoughts: 20, tool: 0, total: input + 50 };
  return { id, timestamp: NOON, type: "gemini", content: "", model: "gemini-2.5-flash", tokens, ...fields };
}

export const piStart = (id: string, fields = {}) => ({
  type: "session",
  version: 3,
  id,
  timestamp: NOON,
  cwd: "/srv/shop",
  ...fields,
});

export const piEntry = (id: string, parentId: string | null, fields: object) => ({
  type: "message",
  id,
  parentId,
  timestamp: NOON,
  ...fields,
});

export const piUsage = (input: number) => ({
  input,
  output: 50,
  cacheRead: 400,
  cacheWrite: 100,
  totalTokens: input + 550,
});

export function piAnswer(id: string, parentId: string | null, input: number, fields = {}) {
  const message = {
    role: "assistant",
    content: [],
    provider: "anthropic",
    model: "claude-haiku-4-5",
    stopReason: "stop",
  };
  return piEntry(id, parentId, { message: { ...message, usage: piUsage(input), timestamp: NOON_MS, ...fields } });
}

export function qwenLog(sessionId: string, common = {}) {
  let last: string | null = null;
  function line(fields: object) {
    const parentUuid = last;
    last = crypto.randomUUID();
    return {
      uuid: last,
      parentUuid,
      sessionId,
      timestamp: NOON,
      cwd: "/srv/shop",
      version: "0.24.4",
      ...common,
      ...fields,
    };
  }
  const model = "gpt-5.5";
  return {
    line,
    user: (text: string) => line({ type: "user", message: { role: "user", parts: [{ text }] } }),
    telemetry(response_id: string, input: number, fields = {}) {
      const counts = { input_token_count: input, output_token_count: 50, cached_content_token_count: 400 };
      const event = { "event.name": "qwen-code.api_response", response_id, model, auth_type: "openai" };
      const uiEvent = { ...event, ...counts, thoughts_token_count: 20, total_token_count: input + 50, ...fields };
      return line({ type: "system", subtype: "ui_telemetry", systemPayload: { uiEvent } });
    },
    answer(input: number, text = "") {
      const counts = { promptTokenCount: input, candidatesTokenCount: 50, cachedContentTokenCount: 400 };
      const usageMetadata = { ...counts, thoughtsTokenCount: 20, totalTokenCount: input + 50 };
      return line({ type: "assistant", model, message: { role: "model", parts: [{ text }] }, usageMetadata });
    },
  };
}

export function copilotLog(sessionId: string) {
  const model = "claude-haiku-4.5";
  let minute = 0;
  const event = (type: string, data: object, fields = {}) => ({
    type,
    data,
    id: crypto.randomUUID(),
    timestamp: minutesAfterNoon(minute++),
    ...fields,
  });
  const counts = (inputTokens: number, outputTokens: number) => ({
    inputTokens,
    outputTokens,
    cacheReadTokens: 400,
    cacheWriteTokens: 100,
  });
  return {
    event,
    start: () => event("session.start", { sessionId, context: { cwd: "/srv/shop", branch: "tax" } }),
    answer: (apiCallId: string, data = {}, fields = {}) =>
      event("assistant.message", { apiCallId, model, outputTokens: 50, ...data }, fields),
    record: (apiCallId: string, input: number) =>
      event("session.usage_record", { usage: { apiCallId, model, ...counts(input, 50) } }),
    exit: (count: number, input: number, output = 50 * count) =>
      event("session.shutdown", { modelMetrics: { [model]: { requests: { count }, usage: counts(input, output) } } }),
  };
}

export function opencodeAnswer(second: number, input: number, fields = {}) {
  const tokens = { total: input + 550, input, output: 30, reasoning: 20, cache: { read: 400, write: 100 } };
  const time = { created: NOON_MS + 1000 * second };
  const served = { providerID: "anthropic", modelID: "claude-haiku-4-5", agent: "build" };
  return { role: "assistant", ...served, path: { cwd: "/srv/shop" }, time, tokens, cost: 0, ...fields };
}

/** The database of a running opencode. Closing it is opencode's exit. */
export function opencodeDatabase(
  user: { home: string; write(path: string, text: string): string },
  path = `${user.home}/.local/share/opencode/opencode.db`,
) {
  const database = new Database(user.write(path, ""));
  database.run(`PRAGMA journal_mode = WAL;
    CREATE TABLE session (id TEXT PRIMARY KEY, parent_id TEXT);
    CREATE TABLE message (id TEXT PRIMARY KEY, session_id TEXT, time_created INTEGER, time_updated INTEGER, data TEXT);
    CREATE TABLE part (id TEXT PRIMARY KEY, message_id TEXT, data TEXT)`);
  return {
    path,
    database,
    session: (id: string, parent: string | null = null) =>
      database.run("INSERT INTO session VALUES (?, ?)", [id, parent]),
    put(session: string, id: string, message: { time?: { created: number } }, parts: object[] = []) {
      const sql =
        "INSERT INTO message VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET time_updated = ?4, data = ?5";
      database.run(sql, [id, session, message.time?.created ?? NOON_MS, Date.now(), JSON.stringify(message)]);
      for (const [index, part] of parts.entries()) {
        database.run("INSERT INTO part VALUES (?, ?, ?)", [`${id}-${index}`, id, JSON.stringify(part)]);
      }
    },
    [Symbol.dispose]: () => database.close(),
  };
}
