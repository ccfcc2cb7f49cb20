import { counted, formatCount, formatPercent, formatUsd, sum } from "../core/numbers.ts";
import type { Totals } from "../core/totals.ts";
import type { BilledCall, BilledPiece, Receipt, RunResult, Transform } from "../runner/types.ts";
import { printable, table } from "./table.ts";

/** Longer lists are for `--json`. */
const MAX_ROWS = 20;

/** A row for each of the first items, and one that counts the rest. */
function firstRows<T>(items: T[], toRow: (item: T) => string[], sumRest?: (rest: T[]) => string[]): string[][] {
  const rows = items.slice(0, MAX_ROWS).map(toRow);
  const rest = items.slice(MAX_ROWS);
  return rest.length > 0 ? [...rows, [`… ${formatCount(rest.length)} more`, ...(sumRest?.(rest) ?? [])]] : rows;
}

const countOrDash = (count: number | null): string => (count === null ? "-" : formatCount(count));

/** Never a bare $0 for what is unknown. */
export function costLine(totals: Totals): string {
  const { cost_usd, cost_is_floor, unpriced_models, requests, requests_without_full_usage: unknown } = totals;
  const cost = !cost_is_floor
    ? formatUsd(cost_usd)
    : cost_usd > 0
      ? `At least ${formatUsd(cost_usd)}`
      : "An unknown cost";
  const gaps = [
    ...(unpriced_models.length > 0 ? [`no price for ${printable(unpriced_models.join(", "))}`] : []),
    ...(unknown > 0 ? [`${counted(unknown, "call")} without full usage`] : []),
  ];
  return `${cost} for ${counted(requests, "model call")}${gaps.length > 0 ? ` (${gaps.join("; ")})` : ""}`;
}

function costCell({ outcome, httpStatus, unpriced, usageBasis, estimatedUsd }: BilledCall): string {
  if (outcome === "rejected") return httpStatus ? `HTTP ${httpStatus}` : "not sent";
  if (unpriced) return "unpriced";
  if (usageBasis === "unavailable") return "unknown";
  return `${outcome === "partial" ? "≥" : ""}${formatUsd(estimatedUsd)}`;
}

function flattenCalls({ agent, calls, subagents }: Receipt): (BilledCall & { agent: string })[] {
  return [...calls.map((call) => ({ ...call, agent })), ...subagents.flatMap(flattenCalls)];
}

function callTable(result: RunResult): string {
  const calls = flattenCalls(result.receipt);
  const counts = (each: BilledCall | RunResult): string[] =>
    [each.inputTokens, each.cacheReadTokens, each.cacheWriteTokens, each.outputTokens].map(countOrDash);
  const rows = firstRows(calls, (call) => [call.agent, call.model, ...counts(call), costCell(call)]);
  const total = calls.length > 1;
  const { cost_is_floor: isFloor, cost_usd: usd } = result.totals;
  const cost = isFloor && usd === 0 ? "unknown" : `${isFloor ? "≥" : ""}${formatUsd(usd)}`;
  if (total) rows.push(["total", "", ...counts(result), cost]);
  const header = ["agent", "model", "input", "cache read", "cache write", "output", "cost"];
  return `Calls (tokens as the provider reported them, at catalog prices)\n${table([header, ...rows], { indent: "  ", total, right: [2, 3, 4, 5, 6] })}`;
}

const PIECE_NAMES: Record<string, string> = { tool_schema: "schema of ", tool_result: "results of " };

function pieceTable({ contextBill: { pieces, tokens }, agentId }: RunResult): string {
  const pieceName = ({ agent, kind, id }: BilledPiece): string =>
    `${agent === agentId ? "" : `${agent}: `}${PIECE_NAMES[kind] ?? ""}${id}`;
  const figures = (some: BilledPiece[]): string[] => {
    const count = sum(some, (piece) => piece.tokens);
    return [`~${formatCount(count)}`, formatPercent(count / tokens)];
  };
  const ranked = pieces.toSorted((a, b) => b.tokens - a.tokens);
  const rows = firstRows(ranked, (piece) => [pieceName(piece), ...figures([piece])], figures);
  return `Context (inferred: local estimates, summed over the calls)\n${table([["piece", "tokens", "share"], ...rows], { indent: "  " })}`;
}

export function proofLine({ ok, sha256 }: Transform["recovery"]): string {
  return ok ? `round-trip OK (sha256 match ${sha256.slice(0, 12)})` : "round-trip FAILED";
}

function proofTable(transforms: Transform[]): string {
  const rows = firstRows(transforms, ({ label, recovery, policy, originalTokens, sentTokens }) => [
    label,
    proofLine(recovery),
    recovery.ok
      ? `${policy}: ~${formatCount(originalTokens)} tokens sent as ~${formatCount(sentTokens)}`
      : "sent whole",
  ]);
  return `Recovery proof\n${table(rows, { indent: "  ", header: false })}`;
}

/** A run's bill for the terminal. */
export function billText(result: RunResult): string {
  const { receipt, totals, mode, unlocked, latencyMs, transformTrace, contextBill, overspent } = result;
  const calls = flattenCalls(receipt);
  const limits = calls.flatMap(({ clampedOutputTokens }) => clampedOutputTokens ?? []);
  const summary = [
    `${costLine(totals)} in ${(latencyMs / 1000).toFixed(1)} s.`,
    receipt.max !== null &&
      `Cap: ${formatUsd(receipt.max)}${overspent > 0 ? `, passed by ${formatUsd(overspent)}` : ""}.`,
    receipt.spent > totals.cost_usd + 1e-9 &&
      `${formatUsd(receipt.spent)} of it is used, because a call with unknown usage counts as the most that it can have cost.`,
    limits.length > 0 && `The cap limited output to ${formatCount(Math.min(...limits))} tokens.`,
    `Run mode: ${mode}${unlocked ? "" : ", locked plan"}.`,
  ];
  return [
    calls.length > 0 && callTable(result),
    contextBill.tokens > 0 && pieceTable(result),
    transformTrace.length > 0 && proofTable(transformTrace),
    summary.filter(Boolean).join(" "),
  ]
    .filter(Boolean)
    .join("\n\n");
}
