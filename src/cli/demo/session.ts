import type { Workspace } from "../../analysis/index.ts";
import type { CavemanError } from "../../core/error.ts";
import { RETRIEVE_TOOL_SPEC } from "../../engine/retrieve-tool.ts";
import { createGateway } from "../../gateway/index.ts";
import { startProxy } from "../../gateway/server.ts";
import { sendUpstream } from "../../gateway/upstream.ts";
import { MemoryBudget } from "../../pipeline/budget.ts";
import { openPipeline } from "../../pipeline/index.ts";
import type { Clock } from "../../pipeline/keep-alives.ts";
import { retrieve } from "../../pipeline/retrieve.ts";
import { anthropicSimulation } from "../../simulator/anthropic.ts";
import type { SimulatedPrompt } from "../../simulator/prompt.ts";
import { serveProvider } from "../../simulator/provider.ts";
import type { ScriptedReply } from "../../simulator/reply.ts";
import { log } from "../output.ts";
import { notes, OPENING, PROJECT, type ScriptedTurn, SYSTEM_PROMPT, TOOLS, TURNS } from "./script.ts";

type Play = { id: string; optimized?: boolean; capUsd?: number };

/** `received` is how many calls reached the simulated provider. */
type Played = { received: number; refusal?: CavemanError };

type Message = { role: string; content: object[] };
type Answer = { content: { type: string; id?: string; name?: string; input?: unknown }[] };

const FORMATS = { anthropic: anthropicSimulation };
const MODEL = "claude-opus-5-6";
const TURN_MS = 20_000;
const SUBAGENT_HEADER = "x-claude-code-agent-id";
const SUBAGENT_TURNS = TURNS.flatMap(({ subagent = [] }) => subagent);

/** The scripted model. It acts on what really arrived, so it has to retrieve whatever a view keeps from it. */
function replyTo({ blocks }: SimulatedPrompt, turns: ScriptedTurn[]): ScriptedReply {
  const results = blocks.filter(({ kind }) => kind === "tool_result");
  const done = results.filter(({ tool }) => tool !== RETRIEVE_TOOL_SPEC.name).length;
  const needs = turns[done - 1]?.needs;
  const shown = results.at(-1)?.text ?? "";
  const handle = /ccr_[0-9a-f]+/.exec(shown)?.[0];
  if (needs && handle && !shown.includes(needs)) {
    return { toolCalls: [{ name: RETRIEVE_TOOL_SPEC.name, input: { recovery_handle: handle, query: needs } }] };
  }
  const turn = turns[done];
  if (!turn) return { text: "Tax was rounded on each line. It is now rounded once per order." };
  return { reasoning: notes(10 + 4 * (done % 5), `Step ${done}`), toolCalls: [{ name: turn.tool, input: turn.input }] };
}

/** A clock that moves only when it is told to. It waits for `settle` after each timer that falls due on the way. */
export function createScriptClock(): Clock & { advance(ms: number, settle: () => Promise<unknown>): Promise<void> } {
  const timers = new Set<{ at: number; run(): void }>();
  let now = Date.now();
  return {
    now: () => now,
    setTimer(run, ms) {
      const timer = { at: now + ms, run };
      timers.add(timer);
      return () => timers.delete(timer);
    },
    async advance(ms, settle) {
      const until = now + ms;
      for (;;) {
        await settle();
        const [next] = [...timers].filter(({ at }) => at <= until).sort((a, b) => a.at - b.at);
        now = next?.at ?? until;
        if (!next) return;
        timers.delete(next);
        next.run();
      }
    },
  };
}

/** Plays the script as an agent would, through the real proxy, on a clock that lets a pause take no time. */
export async function playSession(
  { store, settings }: Workspace,
  { id, optimized = false, capUsd }: Play,
): Promise<Played> {
  const clock = createScriptClock();
  let refusal: CavemanError | undefined;
  using provider = serveProvider(FORMATS, {
    now: clock.now,
    respond: (prompt, { headers }) => replyTo(prompt, headers.has(SUBAGENT_HEADER) ? SUBAGENT_TURNS : TURNS),
  });
  const onProblem = log.warn;
  const session = { id, kind: "trial", agent: "claude", project: PROJECT, optimize: optimized } as const;
  const pipeline = await openPipeline({ ...session, settings, store, onProblem, simulated: true, clock });
  const gateway = createGateway(pipeline, { budgets: capUsd === undefined ? [] : [new MemoryBudget(capUsd)] });
  const proxy = startProxy({
    // The client is this process. Looking it up would take real time, and the clock would skip the pause meanwhile.
    gateway: { forward: (request, url) => gateway.forward(request, url) },
    routes: () => [{ prefix: "/v1", upstream: `${provider.url}/v1` }],
    onProblem,
    onRefusal: (error) => {
      refusal = error;
    },
  });
  const { name, description, inputSchema } = RETRIEVE_TOOL_SPEC;
  const ours = optimized ? [{ name, description, input_schema: inputSchema }] : [];

  async function converse(
    opening: string[],
    turns: ScriptedTurn[],
    tools: object[],
    headers: Record<string, string>,
  ): Promise<void> {
    const messages: Message[] = [{ role: "user", content: opening.map((text) => ({ type: "text", text })) }];
    const request = {
      model: MODEL,
      max_tokens: 4000,
      cache_control: { type: "ephemeral" },
      system: SYSTEM_PROMPT,
      tools,
      messages,
    };
    for (let done = 0; !refusal; ) {
      const response = await sendUpstream(new URL("/v1/messages", proxy.origin), {
        method: "POST",
        headers: { ...headers, "x-api-key": "simulated", "x-claude-code-session-id": id },
        body: JSON.stringify(request),
      });
      const { content = [] } = (await response.json()) as Partial<Answer>;
      const call = content.find(({ type }) => type === "tool_use");
      if (!call) return;
      const turn = call.name === name ? undefined : turns[done++];
      if (turn?.subagent)
        await converse([turn.input.prompt ?? ""], turn.subagent, [...TOOLS.slice(0, 4), ...ours], {
          [SUBAGENT_HEADER]: "explorer",
        });
      const result = {
        type: "tool_result",
        tool_use_id: call.id,
        content: turn?.result ?? retrieve(store, call.input),
      };
      messages.push({ role: "assistant", content }, { role: "user", content: [result] });
      await clock.advance(TURN_MS + (turn?.pauseMinutes ?? 0) * 60_000, pipeline.settled);
    }
  }

  try {
    await converse(OPENING, TURNS, [...TOOLS, ...ours], {});
  } finally {
    await proxy.stop();
    await pipeline.end({ exitCode: 0 });
  }
  return { received: provider.requests.length, refusal };
}
