// Inputs of a chosen size that several benchmarks share.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { testLog } from "../../src/cli/demo/script.ts";
import type { Block } from "../../src/core/prompt.ts";
import { parseSettings } from "../../src/core/settings.ts";
import { callsInSession, insertCall } from "../../src/store/calls.ts";
import { openStore, storePath } from "../../src/store/index.ts";
import { type CallRequest, requestReader, requestWriter } from "../../src/store/requests.ts";
import { insertSession, listSessions } from "../../src/store/sessions.ts";
import { startSimulator } from "../../test/support/simulator/index.ts";
import { root } from "../compile.ts";
import { openLiveProxy } from "./live-proxy.ts";
import { scratchEnv, timeCommand } from "./measure.ts";

const SESSION_GAP_MS = 30 * 60_000;

const sources = [...new Bun.Glob("src/**/*.ts").scanSync(root)].sort();

/** An agent that reads this project's own files, edits them and runs tests. */
function toolUse(turn: number): [name: string, input: object, result: string] {
  const file = sources[(turn * 7) % sources.length] as string;
  const text = readFileSync(join(root, file), "utf8");
  if (turn % 20 === 0) return ["Bash", { command: "npm test" }, testLog(turn, turn % 40 === 0)];
  return turn % 3 === 0
    ? ["Read", { file_path: file }, text]
    : ["Edit", { file_path: file, old_string: text.slice(-300), new_string: text.slice(-200) }, "Done."];
}

export type RecordedTrial = { env: Record<string, string>; storeMb: number; textMb: number; exitMs: number };

/** Records one growing conversation in a new home, by default as the trial `long`. `exitMs` is the wait at its end. */
export async function recordTrial(calls: number, command = ["trial", "--trial-id", "long"]): Promise<RecordedTrial> {
  const env = scratchEnv();
  using provider = startSimulator({ countTokens: (text) => Math.ceil(text.length / 4) });
  const proxy = await openLiveProxy(command, provider.url, env);
  const messages: object[] = [{ role: "user", content: "Tidy this project." }];
  // A model that accepts edited history, so that the replay has evictions to weigh too.
  const request = {
    model: "claude-sonnet-4-6",
    max_tokens: 100,
    cache_control: { type: "ephemeral" },
    tools: [{ name: "cave_retrieve" }],
    messages,
  };
  for (let turn = 1; turn <= calls; turn++) {
    await (await fetch(`${proxy.anthropic}/v1/messages`, { method: "POST", body: JSON.stringify(request) })).text();
    provider.requests.length = 0;
    const [name, input, content] = toolUse(turn);
    messages.push(
      {
        role: "assistant",
        content: [
          { type: "text", text: `Step ${turn}.` },
          { type: "tool_use", id: `call_${turn}`, name, input },
        ],
      },
      { role: "user", content: [{ type: "tool_result", tool_use_id: `call_${turn}`, content }] },
    );
  }
  const exitedAt = performance.now();
  await proxy.finish();
  const exitMs = performance.now() - exitedAt;
  const storeMb = statSync(storePath(join(env.HOME as string, ".caveman"))).size / 1e6;
  return { env, storeMb, exitMs, textMb: JSON.stringify(messages).length / 1e6 };
}

const AGENT_FOLDERS: Record<string, string> = { pi: ".pi/agent", opencode: ".local/share/opencode" };

/** A new home with this much history, in equal parts from these agents. */
export async function homeWithHistory(
  megabytes: number,
  agents = ["claude", "codex"],
): Promise<Record<string, string>> {
  const env = scratchEnv();
  for (const agent of agents) {
    const home = join(env.HOME as string, AGENT_FOLDERS[agent] ?? `.${agent}`);
    const generator = join(import.meta.dir, "history-data.ts");
    await timeCommand([process.execPath, generator, agent, home, `${megabytes / agents.length}`], env);
  }
  return env;
}

/** Copies a home's one recorded session into the past until its store has `total` calls. The copies have no text. */
export function multiplySession(env: Record<string, string>, total: number): void {
  using store = openStore(parseSettings(), join(env.HOME as string, ".caveman"));
  const [session] = listSessions(store, ["wrap"]);
  if (!session) throw new Error("No session was recorded.");
  const calls = callsInSession(store, session.id);
  store.transaction(() => {
    for (let copy = 1; copy < total / calls.length; copy++) {
      const [id, earlier] = [`copy-${copy}`, copy * SESSION_GAP_MS];
      insertSession(store, { ...session, id, startedAt: session.startedAt - earlier });
      for (const call of calls)
        insertCall(store, id, { ...call, at: call.at - earlier, responseId: `${id}-${call.id}` });
    }
  });
}

/** Repeats the conversation of the trial `long`, each time with another task, until the trial has `total` calls. */
export function multiplyConversation(env: Record<string, string>, total: number): void {
  using store = openStore(parseSettings(), join(env.HOME as string, ".caveman"));
  const [read, write] = [requestReader(store), requestWriter(store)];
  const calls = callsInSession(store, "long").map((call) => ({ call, request: read(call.id) as CallRequest }));
  for (let copy = 1; copy < total / calls.length; copy++) {
    const task: Block = { kind: "user", text: `Tidy project ${copy}.` };
    store.transaction(() => {
      for (const { call, request } of calls) {
        const id = insertCall(store, "long", { ...call, at: call.at - copy * SESSION_GAP_MS, thread: `copy-${copy}` });
        const blocks = request.asked.map((block) => (block.kind === "user" ? task : block));
        write(id, { cache: request.cache, asked: blocks, sent: blocks });
      }
    });
  }
}
