// What `eval` and `build` print.
import { counted, formatCount, formatPercent, formatUsd, sum } from "../core/numbers.ts";
import type { Evaluation, Score } from "../evals/index.ts";
import { ROUNDS } from "../evals/measure.ts";
import type { PlanCandidate } from "../evals/search.ts";
import { printable, table } from "./table.ts";

const MAX_ANSWER_CHARS = 600;
const MAX_RUNS_SHOWN = 3;

const cost = ({ cost_usd, cost_is_floor }: Pick<Score, "cost_usd" | "cost_is_floor">): string =>
  `${cost_is_floor ? "≥" : ""}${formatUsd(cost_usd)}`;

const milliseconds = (ms: number | null): string => (ms === null ? "-" : formatCount(ms));

const LIMITS = {
  cap: { name: "The cap", advice: "Raise --max-cost" },
  budget: { name: "A budget", advice: "Raise it with `caveman budget add`" },
  unknown: { name: "A spending limit", advice: "Raise the cap or the budget that is nearly used up" },
};

function cut(answer: string): string {
  return answer.length > MAX_ANSWER_CHARS
    ? `${answer.slice(0, MAX_ANSWER_CHARS).toWellFormed()}… (eval --json has all of it)`
    : answer;
}

/** Why an eval did not pass cleanly. Runs that went wrong in the same way are shown once. */
function faultLines({ runs, broken_guardrails }: Score): string[] {
  const bad = runs.filter(({ outcome }) => outcome !== "pass");
  const kinds = [...Map.groupBy(bad, ({ reasons }) => reasons.join()).values()].slice(0, MAX_RUNS_SHOWN);
  const described = kinds.flatMap((same) => {
    const { outcome, reasons, answer, tool_errors } = same[0] as Score["runs"][number];
    return [
      ...reasons.map((reason) => `${outcome}${runs.length > 1 ? ` in ${counted(same.length, "run")}` : ""}: ${reason}`),
      ...[...new Set(tool_errors)].map((error) => `tool error: ${cut(error)}`),
      ...(answer || outcome === "fail" ? [`answer: ${cut(answer) || "(empty)"}`] : []),
    ];
  });
  return [...broken_guardrails.map((reason) => `guardrail: ${reason}`), ...described].map(printable);
}

export function faultSections(scores: Score[]): string[] {
  return scores.flatMap((score) => {
    const lines = faultLines(score);
    return lines.length > 0 ? [[score.id, ...lines].join("\n  ")] : [];
  });
}

export function blockedNote(scores: Score[]): string[] {
  const tools = [...new Set(scores.flatMap(({ blocked_tools }) => blocked_tools))].join(", ");
  return tools ? [`Not run, because of side effects: ${tools}. Give the eval mocks, or pass --allow-effects.`] : [];
}

function scoreRow(score: Score): string[] {
  const { id, status, required, passed, failed, errors, pass_rate, latency_p50_ms, latency_p95_ms } = score;
  return [
    id,
    `${status.toUpperCase()}${required ? "" : " (optional)"}`,
    `${passed}/${passed + failed + errors}`,
    pass_rate === null ? "-" : formatPercent(pass_rate),
    String(errors),
    cost(score),
    milliseconds(latency_p50_ms),
    milliseconds(latency_p95_ms),
  ];
}

export function evaluationText(evaluation: Evaluation): string {
  const { evals, model, locked, unapproved, stopped_by_cap, max_cost_usd } = evaluation;
  const header = ["Eval", "Result", "Passed", "Rate", "Errors", "Cost", "p50 ms", "p95 ms"];
  const passes = evals.filter(({ status }) => status === "pass").length;
  const cap = max_cost_usd === null ? "" : ` of a ${formatUsd(max_cost_usd)} cap`;
  const { name, advice } = LIMITS[evaluation.stopped_by ?? "unknown"];
  const summary = [
    ...blockedNote(evals),
    ...(unapproved.length > 0 ? [`Skipped, because not approved: ${unapproved.join(", ")}.`] : []),
    ...(stopped_by_cap ? [`${name} stopped the suite. ${advice}, and run again.`] : []),
    `${passes} of ${counted(evals.length, "eval")} passed on ${model}${locked ? " with the locked plan" : ""}, for ${cost(evaluation)}${cap}.`,
  ];
  return [
    table([header, ...evals.map(scoreRow)], { right: [2, 3, 4, 5, 6, 7] }),
    ...faultSections(evals),
    summary.join("\n"),
  ].join("\n\n");
}

const TAGS = { pass: undefined, fail: "failure", error: "error", incomplete: "error" };

/** XML has no way to write some characters, even escaped. */
const escaped = (text: string): string => Bun.escapeHTML(text.toWellFormed().replace(/[\ufffe\uffff]/g, "\ufffd"));

const seconds = ({ runs }: Score): number => sum(runs, ({ latency_ms }) => latency_ms) / 1000;

/** An optional eval that does not pass is skipped, so that the file agrees with the exit code. */
function junitTag({ status, required }: Score): string | undefined {
  return TAGS[status] && (required || status === "incomplete" ? TAGS[status] : "skipped");
}

export function junitXml({ agent, evals, unapproved }: Evaluation): string {
  const testcase = (id: string, time: number, body: string): string =>
    `    <testcase classname="${escaped(agent)}" name="${escaped(id)}" time="${time}">${body}</testcase>`;
  const cases = evals.map((score) => {
    const [tag, lines] = [junitTag(score), faultLines(score)];
    const fault = `<${tag} message="${escaped(lines[0] ?? "not run")}">${escaped(lines.join("\n"))}</${tag}>`;
    return testcase(score.id, seconds(score), tag ? fault : "");
  });
  const skips = unapproved.map((id) => testcase(id, 0, '<skipped message="not approved"/>'));
  const count = (tag: string): number => evals.filter((score) => junitTag(score) === tag).length;
  const counts = `tests="${cases.length + skips.length}" failures="${count("failure")}" errors="${count("error")}"`;
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites ${counts}>`,
    `  <testsuite name="${escaped(agent)}" ${counts} skipped="${count("skipped") + skips.length}" time="${sum(evals, seconds).toFixed(3)}">`,
    ...cases,
    ...skips,
    "  </testsuite>",
    "</testsuites>\n",
  ].join("\n");
}

const MAX_REASON_CHARS = 200;

export function candidateVerdict({ verdict, rejection }: PlanCandidate): string {
  return printable(rejection ? `${verdict}: ${rejection.reason.slice(0, MAX_REASON_CHARS).toWellFormed()}` : verdict);
}

function candidateRow(candidate: PlanCandidate): string[] {
  const { label, runs, spent_usd, warm_cost_usd, input_tokens, inferred_warm_input_usd, inferred_input_tokens } =
    candidate;
  const replayedTokens = inferred_input_tokens === null ? "-" : `~${formatCount(inferred_input_tokens)}`;
  return [
    label,
    String(runs),
    formatUsd(spent_usd),
    input_tokens === null ? replayedTokens : formatCount(input_tokens),
    warm_cost_usd === null ? "-" : formatUsd(warm_cost_usd * 1000),
    inferred_warm_input_usd === null ? "-" : `~${formatUsd(inferred_warm_input_usd * 1000)}`,
    candidateVerdict(candidate),
  ];
}

export function candidatesText(candidates: PlanCandidate[]): string {
  const header = ["Candidate", "Runs", "Spent", "Input/task", "Warm/1,000", "Replay/1,000", "Verdict"];
  return `${table([header, ...candidates.map(candidateRow)], { right: [1, 2, 3, 4, 5] })}

Each candidate adds one change to the last that was accepted, and must be cheaper than that one. A pruned one was not run.
Warm is the cost of 1,000 tasks with a warm cache, from the provider's counts in runs 2 to ${ROUNDS}.
Replay (~, inferred) is their input cost when the fixed text is cached and each question is new.`;
}

/** What was locked, when the baseline passed. */
export function outcomeText(candidates: PlanCandidate[], lockPath: string): string {
  const [baseline, ...kept] = candidates.filter(({ verdict }) => verdict === "accepted");
  const capped = candidates.filter(({ rejection }) => rejection?.kind === "capped");
  const { name, advice } = LIMITS[capped[0]?.rejection?.limit ?? "unknown"];
  const saving = formatPercent(1 - (kept.at(-1)?.warm_cost_usd ?? 0) / (baseline?.warm_cost_usd ?? 0));
  return [
    ...(capped.length > 0
      ? [`${name} left ${counted(capped.length, "candidate")} untested. ${advice}, and build again.`]
      : []),
    kept.length === 0
      ? `Locked the baseline in ${lockPath}: no cheaper plan passed.`
      : `Locked in ${lockPath}: ${kept.map(({ label }) => label).join("; ")}.\nOn these evals, a warm task costs ${saving} less than the baseline.`,
  ].join("\n");
}
