import { shellLine } from "../../clients/command-line.ts";
import { planLean } from "../../clients/lean.ts";
import type { Profile } from "../../clients/profile.ts";
import { PROFILES } from "../../clients/profiles/index.ts";
import { counted, formatCount, formatPercent, sum } from "../../core/numbers.ts";
import { loadSettings } from "../../core/settings.ts";
import type { Totals } from "../../core/totals.ts";
import { applyCommand, type Drop } from "../prefix/costs.ts";
import { listPrice, roundShare } from "../summary.ts";
import type { AnalysisTotals } from "../timeline.ts";
import { type Forecast, STEP_SWITCHES, type StepId } from "./replay.ts";

export type Confidence = "low" | "medium" | "high";

/** A change that was tried on the recorded calls. Shares are of what it would cut; below zero it costs more. */
export type Move = {
  optimizer_id: string;
  title: string;
  /** `recoverable`: the model can fetch what it is not shown. `lossless`: it is shown everything. */
  safety_class: "lossless" | "recoverable" | "removes_tools";
  status: "recommended" | "applied" | "leave_off";
  /** A replay is no evidence of dollars saved. Only `trial compare` gives those. */
  savings_usd_base: 0;
  confidence: Confidence;
  basis: "inferred";
  input_token_share: number;
  /** The two cost shares are `null` when the model has no price. */
  input_cost_share: number | null;
  bill_share: number | null;
  evidence: string;
  /** The exact command that makes it. `null` where Caveman cannot, or where it has been made. */
  command: string | null;
};

export const LONG_CACHE = "long-cache";
const DROP_SERVER = "drop-mcp-";

/** A smaller gain is within the error of the estimates. */
export const WORTHWHILE = 0.005;

/** A shorter session says little about the next one. */
export const FEW_REQUESTS = 10;

/** A smaller share of the requests may be unlike the rest. */
const SMALL_SAMPLE = 0.1;

const STEP_MOVES: Record<StepId, Pick<Move, "title" | "safety_class">> = {
  wrap: { title: "Run under caveman wrap", safety_class: "recoverable" },
  compress: { title: "Compress large results on first sight", safety_class: "recoverable" },
  pointers: { title: "Point to repeated lines", safety_class: "lossless" },
  "keep-warm": { title: "Keep the cache warm through pauses", safety_class: "lossless" },
  "compact-earlier": { title: "Compact earlier", safety_class: "recoverable" },
  lean: { title: "Run under caveman wrap --lean", safety_class: "recoverable" },
  evict: { title: "Evict stale results in batches", safety_class: "recoverable" },
};

/** `tokenShare` and `costShare` are of the input. */
type Estimate = Pick<Move, "optimizer_id" | "title" | "safety_class" | "confidence" | "evidence"> & {
  tokenShare: number;
  costShare: number | null;
  /** Those that it is for, where that is not all of them. */
  agents?: string[];
};

type ForecastCount = Exclude<keyof Forecast, "id" | "agent" | "leftAlone" | "threshold">;

/** Why a step changed nothing. */
function explainIdle(id: StepId, replays: Forecast[]): string {
  if (id === "evict") return "Nothing is evicted: that needs a long session, and a model that accepts edited history.";
  const reasons = Map.groupBy(
    replays.flatMap(({ leftAlone }) => leftAlone),
    ({ reason }) => reason,
  );
  const [usual] = [...reasons].sort(([, a], [, b]) => sum(b, ({ tokens }) => tokens) - sum(a, ({ tokens }) => tokens));
  const why = usual && id !== "pointers" ? ` The usual reason that a large result stays whole: ${usual[0]}.` : "";
  return `Nothing is shortened.${why}`;
}

/** What a move did in the replays, as a list of verb phrases. */
function listActions(total: (field: ForecastCount) => number, threshold: number | undefined): string[] {
  return [
    total("compressed") > 0 && `compresses ${counted(total("compressed"), "result")}`,
    total("pointed") > 0 && `puts pointers in ${counted(total("pointed"), "result")}`,
    total("evicted") > 0 &&
      `evicts ${counted(total("evicted"), "result")} in ${counted(total("rewrites"), "batch", "batches")}`,
    total("avoidedMisses") > 0 && `avoids ${counted(total("avoidedMisses"), "cache miss", "cache misses")}`,
    threshold !== undefined && `compacts at about ${formatCount(threshold)} tokens`,
  ].filter((action) => action !== false);
}

function estimateStep(id: StepId, forecasts: Forecast[], analysis: AnalysisTotals, totals: Totals): Estimate {
  const total = (field: ForecastCount): number => sum(forecasts, (forecast) => forecast[field]);
  const [requests, retrievals, keepAlives] = [total("requests"), total("retrievals"), total("keepAlives")];
  const actions = listActions(total, forecasts.find(({ compactions }) => compactions > 0)?.threshold);
  const subject = requests < analysis.replayable ? `In the ${counted(requests, "request")} replayed, it` : "It";
  const costs = [
    id !== "keep-warm" && "the retrieve tool",
    retrievals > 0 && counted(retrievals, "estimated retrieval"),
    keepAlives > 0 && counted(keepAlives, "keep-alive"),
    total("compactions") > 0 && counted(total("compactions"), "more compaction"),
  ].filter((cost) => cost !== false);
  const list = (phrases: string[]): string => new Intl.ListFormat("en-GB").format(phrases);
  const idle = id === "keep-warm" ? "No pause called for it." : explainIdle(id, forecasts);
  const isThin = requests < Math.max(FEW_REQUESTS, analysis.replayable * SMALL_SAMPLE);
  return {
    optimizer_id: id,
    ...STEP_MOVES[id],
    confidence: isThin || retrievals > requests / 10 ? "low" : "medium",
    evidence: `${actions.length > 0 ? `${subject} ${list(actions)}.` : idle}${costs.length > 0 ? ` Net of ${list(costs)}.` : ""}`,
    agents: [...new Set(forecasts.map(({ agent }) => agent))],
    tokenShare: total("savedTokens") / (totals.input_tokens || 1),
    costShare: analysis.inputUsd > 0 ? total("savedUsd") / analysis.inputUsd : null,
  };
}

/** The moves that are switches of the agent's own. */
function estimateAgentMoves({ longCache, inputUsd }: AnalysisTotals, totals: Totals, drops: Drop[]): Estimate[] {
  const inputShare = (usd: number): number | null => (inputUsd > 0 ? usd / inputUsd : null);
  const estimates = drops.map(
    ({ id, title, evidence, items }): Estimate => ({
      optimizer_id: id,
      title,
      safety_class: "removes_tools",
      confidence: totals.requests < FEW_REQUESTS ? "medium" : "high",
      evidence,
      tokenShare: sum(items, ({ billedTokens }) => billedTokens) / (totals.input_tokens || 1),
      costShare: inputShare(sum(items, ({ usd }) => usd)),
      agents: items.map(({ agent }) => agent),
    }),
  );
  if (longCache.eligibleCalls === 0) return estimates;
  const kept =
    longCache.avoidedMisses > 0
      ? `It would have outlasted ${counted(longCache.avoidedMisses, "pause")}`
      : "No pause called for it";
  return estimates.concat({
    optimizer_id: LONG_CACHE,
    title: "Use the longer cache lifetime",
    safety_class: "lossless",
    confidence: "medium",
    evidence: `${kept}. Net of its higher price on every cache write.`,
    tokenShare: 0,
    costShare: inputShare(longCache.usd),
  });
}

/** What a report knows of the user's set-up. */
export type Setup = { drops: Drop[]; isApplied(moveId: string, agent: string): boolean };

/** What an agent's profile must have for a move that is one of the agent's own settings. */
function neededSwitch(id: string): keyof Profile | undefined {
  if (id.startsWith("drop-")) return "dropServer";
  return id === LONG_CACHE ? "longCache" : id === "compact-earlier" ? "compaction" : undefined;
}

function moveCommand(id: string, agents: string[]): string | null {
  const suited = agents.filter((agent) => PROFILES.get(agent)?.[neededSwitch(id) ?? "pins"]);
  if (suited.length > 0) return applyCommand(id === "wrap" ? "enable" : id, suited);
  // What cannot be enabled is optimized one run at a time.
  const [agent] = agents;
  if (neededSwitch(id) || !agent) return null;
  return shellLine(["caveman", "wrap", ...(id === "lean" ? ["--lean"] : []), "--", agent]);
}

/** Best first. */
export function rankMoves(analysis: AnalysisTotals, totals: Totals, { drops, isApplied }: Setup): Move[] {
  const allAgents = [...new Set(analysis.surveys.map(({ agent }) => agent))];
  const steps = [...Map.groupBy(analysis.forecasts, ({ id }) => id)];
  const estimates = steps.map(([id, replays]) => estimateStep(id, replays, analysis, totals));
  const inputShare = analysis.inputUsd / (listPrice(totals) || 1);
  const moves = [...estimates, ...estimateAgentMoves(analysis, totals, drops)].map((estimate): Move => {
    const { tokenShare, costShare, agents = allAgents, ...description } = estimate;
    const id = description.optimizer_id;
    const open = agents.filter((agent) => !isApplied(id, agent));
    const isMade = agents.length > 0 && open.length === 0;
    const billShare = costShare === null || inputShare === 0 ? null : costShare * inputShare;
    return {
      ...description,
      ...(billShare === null && { confidence: "low" }),
      status: (billShare ?? tokenShare) < WORTHWHILE ? "leave_off" : isMade ? "applied" : "recommended",
      command: isMade ? null : moveCommand(id, open),
      savings_usd_base: 0,
      basis: "inferred",
      input_token_share: roundShare(tokenShare),
      input_cost_share: costShare === null ? null : roundShare(costShare),
      bill_share: billShare === null ? null : roundShare(billShare),
    };
  });
  // Lean mode costs the model some memory, so it has to gain more than `wrap` alone does.
  const [wrap, lean] = ["wrap", "lean"].map((id) => moves.find(({ optimizer_id }) => optimizer_id === id));
  if (wrap && lean && moveGain(lean) - moveGain(wrap) < WORTHWHILE) lean.status = "leave_off";
  return moves.sort((a, b) => moveGain(b) - moveGain(a));
}

export const moveGain = ({ bill_share, input_token_share }: Move): number => bill_share ?? input_token_share;

/** The moves to show people: those that gain enough, and the optimizer's loss where it makes one. */
export function shownMoves(moves: Move[]): Move[] {
  return moves.filter(
    (move) => move.status !== "leave_off" || (move.optimizer_id === "wrap" && moveGain(move) <= -WORTHWHILE),
  );
}

/** Such as "cuts 12.0% of the bill" or "adds 0.4% to input tokens". */
export function describeEffect(move: Move): string {
  const gain = moveGain(move);
  const what = move.bill_share === null ? "input tokens" : "the bill";
  return gain < 0 ? `adds ${formatPercent(-gain)} to ${what}` : `cuts ${formatPercent(gain)} of ${what}`;
}

/** The settings that make a move. There are none when it is up to an agent whose switch for it we do not know. */
export function settingsForMove(moveId: string, agent: string): object | undefined {
  if (Object.hasOwn(STEP_SWITCHES, moveId)) return { optimizer: STEP_SWITCHES[moveId as keyof typeof STEP_SWITCHES] };
  const profile = PROFILES.get(agent);
  if (moveId === "compact-earlier") {
    const { threshold } = planLean(agent, loadSettings(), { env: process.env });
    return threshold ? { agents: { [agent]: profile?.compaction?.switches(threshold) } } : undefined;
  }
  const server = moveId.slice(DROP_SERVER.length);
  const dropServer = /^[\w-]+$/.test(server) ? profile?.dropServer?.(server) : undefined;
  const switches = moveId === LONG_CACHE ? profile?.longCache : dropServer;
  return switches && { agents: { [agent]: switches } };
}

/** How to make such a move by hand. */
export function manualStep(moveId: string): string {
  if (moveId === "compact-earlier") return "Lower the compaction threshold in its own settings.";
  return moveId === LONG_CACHE
    ? 'Ask for the longer lifetime in its requests: at Anthropic, put "ttl": "1h" in each cache_control mark.'
    : `Remove the server ${moveId.slice(DROP_SERVER.length)} from its MCP settings.`;
}
