// One made-up session in each agent's own log format.
import { Database } from "bun:sqlite";
import { mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { claudeLog, codexCounts, codexItem, codexStart, jsonl, tokenCount } from "../../test/history/logs.ts";
import {
  copilotLog,
  geminiAnswer,
  geminiStart,
  opencodeAnswer,
  piAnswer,
  piEntry,
  piStart,
  qwenLog,
} from "../../test/history/other-logs.ts";

/** The model says something and runs a command. `prompt` and `output` are the call's token counts. */
export type Turn = {
  at: string;
  id: string;
  said: string;
  command: string;
  result: string;
  prompt: number;
  output: number;
};

function claudeFile(turns: Turn[], session: number): [string, string] {
  const id = crypto.randomUUID();
  const log = claudeLog(id, {
    cwd: `/srv/project-${session % 12}`,
    version: "2.1.358",
    gitBranch: "main",
    userType: "external",
  });
  const lines = turns.flatMap(({ at: timestamp, id, said, command, result, prompt, output }) => {
    const usage = {
      input_tokens: 3,
      cache_creation_input_tokens: 600,
      cache_read_input_tokens: prompt,
      output_tokens: output,
      server_tool_use: { web_search_requests: 0, web_fetch_requests: 0 },
      service_tier: "standard",
      cache_creation: { ephemeral_1h_input_tokens: 600, ephemeral_5m_input_tokens: 0 },
    };
    const answer = { id: `msg_${id}`, requestId: `req_${id}`, model: "claude-opus-4-6", usage, timestamp };
    return [
      log.answer({ ...answer, content: [{ type: "text", text: said }] }),
      log.answer({ ...answer, content: [{ type: "tool_use", id: `toolu_${id}`, name: "Bash", input: { command } }] }),
      log.result(`toolu_${id}`, result, { timestamp, toolUseResult: { stdout: result } }),
    ];
  });
  return [`projects/-work-project-${session % 12}/${id}.jsonl`, jsonl(lines)];
}

function codexFile(turns: Turn[]): [string, string] {
  const id = crypto.randomUUID();
  let [input, cached, out] = [0, 0, 0];
  const lines = turns.flatMap(({ at, id, said, command, result, prompt, output }, call) => {
    const window = (minutes: number, callsPerPercent: number): object => ({
      used_percent: Math.floor(call / callsPerPercent),
      window_minutes: minutes,
      resets_at: 1_800_000_000,
    });
    const limits = { primary: window(300, 5), secondary: window(10_080, 30), plan_type: "pro" };
    [input, cached, out] = [input + prompt, cached + prompt - 600, out + output];
    return [
      codexItem({ type: "reasoning", summary: [], encrypted_content: btoa(encodeURI(result)) }, at),
      codexItem({ type: "message", role: "assistant", content: [{ type: "output_text", text: said }] }, at),
      codexItem(
        { type: "function_call", name: "exec_command", call_id: id, arguments: JSON.stringify({ command }) },
        at,
      ),
      codexItem({ type: "function_call_output", call_id: id, output: result }, at),
      tokenCount(codexCounts(input, out, cached), codexCounts(prompt, output, prompt - 600), limits, at),
    ];
  });
  const startedAt = (turns[0] as Turn).at;
  const path = `sessions/${startedAt.slice(0, 10).replaceAll("-", "/")}/rollout-${id}.jsonl`;
  return [path, jsonl([...codexStart(id, {}, "gpt-5.5", startedAt), ...lines])];
}

const functionResponse = (id: string, output: string): object => ({
  functionResponse: { id, name: "run_shell_command", response: { output } },
});

function geminiFile(turns: Turn[], session: number): [string, string] {
  const sessionId = crypto.randomUUID();
  const lines = turns.flatMap(({ at: timestamp, id, said, command, result, prompt, output }) => {
    const tokens = { input: prompt, cached: prompt - 600, output, thoughts: 0, tool: 0, total: prompt + output };
    const answer = geminiAnswer(id, prompt, { timestamp, content: said, tokens });
    const call = { id, name: "run_shell_command", args: { command }, result: [functionResponse(id, result)] };
    return [answer, { ...answer, toolCalls: [call] }];
  });
  return [`tmp/project-${session % 12}/chats/${sessionId}.jsonl`, jsonl([geminiStart(sessionId), ...lines])];
}

function qwenFile(turns: Turn[]): [string, string] {
  const sessionId = crypto.randomUUID();
  const log = qwenLog(sessionId);
  const lines = turns.flatMap(({ at: timestamp, id, said, command, result, prompt, output }) => {
    const counts = {
      output_token_count: output,
      cached_content_token_count: prompt - 600,
      total_token_count: prompt + output,
    };
    const parts = [{ text: said }, { functionCall: { id, name: "run_shell_command", args: { command } } }];
    return [
      { ...log.telemetry(id, prompt, counts), timestamp },
      log.line({ type: "assistant", timestamp, message: { role: "model", parts } }),
      log.line({ type: "tool_result", timestamp, message: { role: "user", parts: [functionResponse(id, result)] } }),
    ];
  });
  return [`projects/shop/chats/${sessionId}.jsonl`, jsonl(lines)];
}

function piFile(turns: Turn[]): [string, string] {
  const sessionId = crypto.randomUUID();
  const lines = turns.flatMap(({ at, id, said, command, result, prompt, output }, call) => {
    const content = [
      { type: "text", text: said },
      { type: "toolCall", id, name: "bash", arguments: { command } },
    ];
    const usage = { input: 3, output, cacheRead: prompt, cacheWrite: 600 };
    const message = { role: "toolResult", toolCallId: id, toolName: "bash", content: [{ type: "text", text: result }] };
    return [
      piAnswer(`answer-${call}`, `result-${call - 1}`, 0, {
        responseId: id,
        timestamp: Date.parse(at),
        content,
        usage,
      }),
      piEntry(`result-${call}`, `answer-${call}`, { message }),
    ];
  });
  return [`sessions/shop/${sessionId}.jsonl`, jsonl([piStart(sessionId), ...lines])];
}

function copilotFile(turns: Turn[]): [string, string] {
  const sessionId = crypto.randomUUID();
  const log = copilotLog(sessionId);
  const lines = turns.flatMap(({ at: timestamp, id, said, command, result, prompt, output }) => {
    const usage = {
      apiCallId: id,
      model: "claude-haiku-4.5",
      inputTokens: prompt,
      cacheReadTokens: prompt - 600,
      outputTokens: output,
    };
    const toolRequests = [{ toolCallId: id, name: "bash", arguments: { command } }];
    return [
      log.event("session.usage_record", { usage }, { timestamp }),
      log.answer(id, { content: said, toolRequests }, { timestamp }),
      log.event("tool.execution_complete", { toolCallId: id, result: { content: result } }, { timestamp }),
    ];
  });
  return [`session-state/${sessionId}/events.jsonl`, jsonl([log.start(), ...lines])];
}

/** Each gives a file's path in the agent's folder, and its text. */
export const FORMATS: Record<string, (turns: Turn[], session: number) => [string, string]> = {
  claude: claudeFile,
  codex: codexFile,
  gemini: geminiFile,
  qwen: qwenFile,
  pi: piFile,
  copilot: copilotFile,
};

/** Adds it to the database, which has opencode's indexes, and returns how much that grew. */
export function writeOpencodeSession(home: string, turns: Turn[]): number {
  mkdirSync(home, { recursive: true });
  using database = new Database(join(home, "opencode.db"));
  const before = statSync(database.filename).size;
  database.run(`CREATE TABLE IF NOT EXISTS session (id TEXT PRIMARY KEY, parent_id TEXT);
    CREATE TABLE IF NOT EXISTS message (id TEXT PRIMARY KEY, session_id TEXT, time_created INTEGER, time_updated INTEGER, data TEXT);
    CREATE TABLE IF NOT EXISTS part (id TEXT PRIMARY KEY, message_id TEXT, data TEXT);
    CREATE INDEX IF NOT EXISTS session_parent ON session (parent_id);
    CREATE INDEX IF NOT EXISTS message_session ON message (session_id, time_created, id);
    CREATE INDEX IF NOT EXISTS part_message ON part (message_id, id)`);
  const session = crypto.randomUUID();
  database.transaction(() => {
    database.run("INSERT INTO session VALUES (?, NULL)", [session]);
    for (const { at, id, said, command, result, prompt, output } of turns) {
      const created = Date.parse(at);
      const tokens = { input: 3, output, reasoning: 0, cache: { read: prompt, write: 600 } };
      const message = JSON.stringify(opencodeAnswer(0, 0, { time: { created }, tokens }));
      database.run("INSERT INTO message VALUES (?, ?, ?, ?, ?)", [id, session, created, created, message]);
      const parts = [
        { type: "text", text: said },
        { type: "tool", tool: "bash", callID: id, state: { input: { command }, output: result } },
      ];
      for (const [index, part] of parts.entries())
        database.run("INSERT INTO part VALUES (?, ?, ?)", [`${id}-${index}`, id, JSON.stringify(part)]);
    }
  })();
  return statSync(database.filename).size - before;
}
