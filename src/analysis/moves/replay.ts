// Forecasts each move for one session, by replaying it with and without that move.

import { readLeanHistory, thresholdForHistory } from "../../clients/lean.ts";
import { PROFILES } from "../../clients/profiles/index.ts";
import { sum } from "../../core/numbers.ts";
import { type Block, isFromModel, isRetrieveTool } from "../../core/prompt.ts";
import type { Settings } from "../../core/settings.ts";
import { ASSUMED_OPEN_MS, runningTool } from "../../optimizer/cache/pauses.ts";
import { sharedLength } from "../../optimizer/cache/planner.ts";
import { createTextPool, type TextPool } from "../../optimizer/text.ts";
import { loadCacheHistory } from "../../pipeline/keep-warm.ts";

import { preambleLength } from "../../pricing/cache-model.ts";
import type { Catalog } from "../../pricing/catalog.ts";
import type { StoredCall } from "../../store/calls.ts";
import type { CallRequest } from "../../store/requests.ts";
import type { Session } from "../../store/sessions.ts";
import type { Store } from "../../store/store.ts";
import type { ReadBlock, SessionRecord } from "../lineage.ts";
import { collectAfter } from "../memory.ts";
import { type PlainTurn, type Recording, type ReplayOutcome, replayScenario } from "../savings/forecast.ts";
import { type BilledTurn, linkTurns, measureScale, preambleSize, priceShape } from "../savings/turns.ts";
import { defaultThresholds, findAbsentTokens, obeysThreshold, sentGrowth, type Thresholds } from "../savings/undo.ts";

const NO_STEPS = { compress: false, pointers: false, evict: false, keep_warm: false };
const ALL_STEPS = { compress: true, pointers: true, evict: true, keep_warm: true };

/** The optimizer's switches for each move that is one of its steps, or all of them. */
export const STEP_SWITCHES = {
  wrap: ALL_STEPS,
  "keep-warm": { ...NO_STEPS, keep_warm: true },
  compress: { ...NO_STEPS, compress: true },
  pointers: { ...NO_STEPS, pointers: true },
  evict: { ...NO_STEPS, evict: true },
  lean: { ...ALL_STEPS, lean: true },
};

/** `compact-earlier` is lean mode's threshold alone. */
export type StepId = keyof typeof STEP_SWITCHES | "compact-earlier";

/** What a move could save in one session, of the whole bill and net of its own costs. It holds no text. */
export type Forecast = Omit<ReplayOutcome, "usd" | "tokens"> & {
  id: StepId;
  agent: string;
  /** How many requests were replayed. The savings of a session too long to replay whole are scaled up from these. */
  requests: number;
  savedUsd: number;
  savedTokens: number;
  /** The context size at which the move compacts, where it lowers that. */
  threshold?: number | undefined;
};

/** `eachStep` also replays the steps that edit results one at a time, which takes about twice as long. */
export type ReplayRequest = { store: Store; catalog: Catalog; settings: Settings; eachStep: boolean };

/**
 * A replay's time grows with the blocks in all of a session's requests, and its memory with their distinct text. These
 * allow some 1,000 calls of one growing conversation for a trial's report, and four times that for `learn`.
 */
const MAX_BLOCKS = { eachStep: 800_000, whole: 3_200_000 };
const BLOCKS_PER_REQUEST = 100;
const MAX_CHARS = 16_000_000;

/** More than any client's system prompt and tool schemas. */
const MAX_HIDDEN_TOKENS = 200_000;

/** A client that runs one task exits this soon after its last answer. */
const EXITS_WITHIN_MS = 5000;

/** Their requests can be kept warm, and can leave out reasoning. */
const DOCUMENTED_PROVIDERS = ["anthropic", "openai"];

/** The first turns whose requests are known, as many as the limits allow. None if any of their text is gone. */
function readTurns(
  record: SessionRecord,
  catalog: Catalog,
  maxBlocks: number,
): { requests: Map<BilledTurn, CallRequest>; isCut: boolean } {
  const readRequest = record.openReader();
  const requests = new Map<BilledTurn, CallRequest>();
  const seen = new Set<ReadBlock>();
  let [blocks, chars] = [0, 0];
  for (const turn of linkTurns<StoredCall>(record.calls, catalog)) {
    if (blocks > maxBlocks || chars > MAX_CHARS) return { requests, isCut: true };
    collectAfter(2);
    const request = readRequest(turn.call.id);
    if (!request) continue;
    blocks += BLOCKS_PER_REQUEST + request.asked.length;
    for (const block of request.asked) {
      if (block.textGone) return { requests: new Map(), isCut: false };
      if (!seen.has(block)) chars += block.text.length;
      seen.add(block);
    }
    requests.set(turn, request);
  }
  return { requests, isCut: false };
}

const newestInput = (blocks: Block[]): Block[] => blocks.slice(blocks.findLastIndex(isFromModel) + 1);
const countTokens = (blocks: Block[], intern: TextPool): number => sum(blocks, ({ text }) => intern(text).tokens);

/** The turns as they would have been with no optimizer: without the retrieve tool, and without its calls. */
function toRecording(
  { session }: SessionRecord,
  requests: Map<BilledTurn, CallRequest>,
  { store, catalog }: ReplayRequest,
): Recording {
  const intern = createTextPool();
  const turns = [...requests.keys()];
  const isLog = session.kind === "history";
  const askedIn = (turn: BilledTurn | undefined): Block[] => (turn && requests.get(turn)?.asked) ?? [];
  const scale = measureScale(
    turns,
    session.optimized ? sentGrowth : (turn) => countTokens(newestInput(askedIn(turn)), intern),
  );
  const absent = findAbsentTokens(turns, scale);
  const reasoningTokens = new Map<Block, number>();
  const fillers = new Map<BilledTurn, Block>();

  /** Stands in for the system prompt and tool schemas that a log leaves out, which count in the optimizer's choices. */
  function findFiller(turn: BilledTurn): Block {
    return fillers.getOrInsertComputed(turn.first ?? turn, () => {
      const hidden = Math.min(MAX_HIDDEN_TOKENS, turn.tokens / scale - countTokens(askedIn(turn), intern));
      return { kind: "system", text: " a".repeat(Math.max(0, hidden)) };
    });
  }

  /** Learns of a reply from the next request. Its reasoning is the output that its text does not account for. */
  function readReply({ call, usage }: BilledTurn, added: Block[]): void {
    call.calledTool ??= added.findLast(({ kind }) => kind === "tool_call")?.tool;
    const reasoning = added.filter(({ kind }) => kind === "reasoning");
    const visible = added.filter((block) => isFromModel(block) && block.kind !== "reasoning");
    const tokens = usage.reasoning || Math.max(0, usage.output - scale * countTokens(visible, intern));
    for (const block of reasoning) reasoningTokens.set(block, tokens / reasoning.length);
  }

  const plain = turns.flatMap((turn, index): PlainTurn[] => {
    collectAfter(2);
    const { provider, model, service, billing, cacheChanges, optimization } = turn.call;
    const [asked, earlier] = [askedIn(turn), askedIn(turn.previous)];
    const continues = earlier.length > 0 && sharedLength(earlier, asked) === earlier.length;
    if (continues && turn.previous) readReply(turn.previous, asked.slice(earlier.length));
    if (optimization?.sizes?.onlyRetrieves) return [];
    const own = session.optimized ? asked.filter(({ tool }) => !isRetrieveTool(tool)) : asked;
    const blocks = isLog ? [findFiller(turn), ...own] : own;
    const cache = cacheChanges?.askedTtl ?? (isLog ? turn.ttl : (requests.get(turn) as CallRequest).cache);
    const isDocumented = DOCUMENTED_PROVIDERS.includes(provider);
    const prompt = {
      provider,
      model,
      service,
      cache,
      blocks,
      ...(isDocumented && { canOmitReasoning: true as const }),
    };
    const heldOpen = isLog || (turn.call.thread !== null && asked[0]?.kind === "tool_schema");
    // Agents ask for the long lifetime on a subscription, which a log may not name.
    const mayKeepWarm =
      isDocumented &&
      billing === "api" &&
      !(isLog && cache === "long") &&
      turn.model?.cacheLifetimeMs.long !== undefined;
    const preambleTokens = preambleSize(turn, countTokens(blocks.slice(0, preambleLength(blocks)), intern), scale);
    return [
      {
        turn,
        prompt,
        preambleTokens,
        tokens: turn.tokens + (absent[index] as number),
        scale,
        continues,
        heldOpen,
        mayKeepWarm,
      },
    ];
  });
  const [firstAt = 0, lastAt = 0] = [turns[0]?.call.at, turns.at(-1)?.call.at];
  const { pauses } = loadCacheHistory(store, session.agent, Math.min(session.startedAt, firstAt) - 1);
  const closedAt = isLog || session.kind === "listener" ? lastAt + ASSUMED_OPEN_MS : (session.endedAt ?? lastAt);
  const personSpoke = turns.some(({ call, previous }) => !call.subagent && previous && !runningTool(previous.call));
  const unattended = !personSpoke && closedAt - lastAt - (turns.at(-1)?.call.latencyMs ?? 0) < EXITS_WITHIN_MS;
  return { catalog, turns: plain, intern, reasoningTokens, pauses, closedAt, unattended };
}

/** Where the agent compacts by default, and where lean mode would have had it compact, if the session grew that far. */
function findThresholds(
  { agent }: Session,
  { turns, catalog }: Recording,
  store: Store,
): Partial<Record<"usual" | "lean", Thresholds>> {
  const compaction = PROFILES.get(agent)?.compaction;
  if (!compaction) return {};
  const { leastTokens, keptTokens } = compaction;
  const recorded = turns.map(({ turn }) => turn);
  const largest = turns.reduce((a, b) => (b.tokens > a.tokens ? b : a));
  const usual = defaultThresholds(agent, largest.prompt.model, keptTokens).find((each) =>
    obeysThreshold(recorded, each),
  );
  if (!usual) return {};
  const defaultTokens = usual.clientDefault;
  if (largest.tokens < leastTokens) return { usual };
  const history = readLeanHistory(store, agent, (recorded[0] as BilledTurn).call.at - 1);
  const inUse =
    thresholdForHistory({ ...compaction, defaultTokens }, history, catalog, largest.prompt.model) ?? defaultTokens;
  return inUse < Math.min(defaultTokens, largest.tokens) ? { usual, lean: { ...usual, inUse } } : { usual };
}

/** One row for each reason, so that a kept forecast stays small. */
function sumReasons(leftAlone: ReplayOutcome["leftAlone"]): ReplayOutcome["leftAlone"] {
  const reasons = [...Map.groupBy(leftAlone, ({ reason }) => reason)];
  return reasons.map(([reason, results]) => ({ reason, tokens: sum(results, ({ tokens }) => tokens) }));
}

/** A session that ran optimized has had its saving, so only what lean mode would add to it is forecast. */
export function forecastSession(record: SessionRecord, options: ReplayRequest): Forecast[] {
  const { session } = record;
  const { catalog, settings, eachStep } = options;
  if (session.lean) return [];
  // The session before it may have left much behind.
  collectAfter(record.callIds.length);
  const { requests, isCut } = readTurns(record, catalog, eachStep ? MAX_BLOCKS.eachStep : MAX_BLOCKS.whole);
  const recording = requests.size > 0 ? toRecording(record, requests, options) : undefined;
  if (!recording?.turns.length) return [];
  const { turns } = recording;
  const thresholds = findThresholds(session, recording, options.store);
  function run(switches: typeof NO_STEPS, editsResults: boolean, compactsAt = thresholds.usual): ReplayOutcome {
    const optimizer = { ...settings.optimizer, lean: false, ...switches };
    return replayScenario(recording as Recording, { settings: optimizer, editsResults, thresholds: compactsAt });
  }

  const wrap = run(STEP_SWITCHES.wrap, true);
  const asRecorded = {
    usd: sum(turns, ({ turn }) => priceShape(turn, { ...turn, output: turn.usage.output })),
    tokens: sum(turns, ({ turn }) => turn.tokens),
  };
  const baseline = session.optimized ? wrap : asRecorded;
  const whole = isCut ? sum(record.calls, ({ cost }) => cost.usd) / (asRecorded.usd || 1) || 1 : 1;
  function toForecast(id: StepId, { usd, tokens, leftAlone, ...counts }: ReplayOutcome): Forecast {
    const saved = { savedUsd: whole * (baseline.usd - usd), savedTokens: whole * (baseline.tokens - tokens) };
    const threshold = id === "lean" || id === "compact-earlier" ? thresholds.lean?.inUse : undefined;
    return {
      id,
      agent: session.agent,
      requests: requests.size,
      ...saved,
      ...counts,
      leftAlone: sumReasons(leftAlone),
      threshold,
    };
  }

  const compacts = thresholds.lean !== undefined;
  const binds = turns.some(({ turn, prompt }) => prompt.canOmitReasoning && !turn.model?.historyEdits);
  const lean = toForecast("lean", compacts || binds ? run(STEP_SWITCHES.lean, true, thresholds.lean) : wrap);
  if (session.optimized) return [lean];
  const steps = eachStep ? (["compress", "pointers", "evict"] as const) : [];
  return [
    toForecast("wrap", wrap),
    ...(turns.some(({ mayKeepWarm }) => mayKeepWarm)
      ? [toForecast("keep-warm", run(STEP_SWITCHES["keep-warm"], false))]
      : []),
    ...steps.map((id) => toForecast(id, run(STEP_SWITCHES[id], true))),
    ...(compacts ? [toForecast("compact-earlier", run(NO_STEPS, false, thresholds.lean))] : []),
    lean,
  ];
}
