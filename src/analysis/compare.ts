import { roundUsd } from "../core/totals.ts";
import type { Session } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { listPrice, roundShare, type SessionFacts, sessionFacts, tallySession } from "./summary.ts";

export type ComparedRun = SessionFacts & { models: string[] };

export type Comparison = {
  schema: "caveman.compare.v1";
  baseline: ComparedRun;
  candidate: ComparedRun;
  /** The baseline's cost less the candidate's, below zero for a loss. Zero unless `counted`. */
  savings_usd_base: number;
  /** Whether both runs were billed, counted in full by the provider, and passed their checks. */
  counted: boolean;
  why_not_counted: string[];
  /** The difference as a share of the baseline, at API prices; `null` when either cost is unknown. */
  cost_share: number | null;
  caveats: string[];
};

export function readComparedRun(store: Store, session: Session): ComparedRun {
  const calls = tallySession(store, session);
  const models = calls
    .filter(({ outcome }) => outcome !== "rejected")
    .map(({ provider, model }) => `${provider}/${model}`);
  return { ...sessionFacts(store, session, calls), models: [...new Set(models)].sort() };
}

const isKnown = ({ headline }: ComparedRun): boolean => headline.requests > 0 && !headline.cost_is_floor;

function reasonsNotCounted({ trial_id: id, headline, check_passed }: ComparedRun): string[] {
  if (headline.requests === 0) return [`${id} captured nothing.`];
  return [
    headline.cost_is_floor && `The cost of ${id} is not fully known.`,
    headline.subscription_requests > 0 && `${id} ran on a subscription, which is not billed by the token.`,
    headline.unknown_payer_requests > 0 && `The log of ${id} does not say whether it was billed by the token.`,
    check_passed === false && `The check of ${id} failed.`,
    check_passed === null && `${id} has no outcome check. Record it with \`caveman trial --check CMD\`.`,
  ].filter((flaw) => flaw !== false);
}

/** The first run is the baseline, unless it alone was optimized. */
export function compareRuns(first: ComparedRun, second: ComparedRun): Comparison {
  const [baseline, candidate] = first.optimized && !second.optimized ? [second, first] : [first, second];
  const flaws = [baseline, candidate].flatMap(reasonsNotCounted);
  const before = listPrice(baseline.headline);
  const difference = before - listPrice(candidate.headline);
  const differs = baseline.agent !== candidate.agent || baseline.models.join() !== candidate.models.join();
  return {
    schema: "caveman.compare.v1",
    baseline,
    candidate,
    savings_usd_base: flaws.length === 0 ? roundUsd(difference) : 0,
    counted: flaws.length === 0,
    why_not_counted: flaws,
    cost_share: isKnown(baseline) && isKnown(candidate) && before > 0 ? roundShare(difference / before) : null,
    caveats: [
      "One pair is no verdict: two runs of one task differ by chance, and the later may find the cache warm. Run several pairs.",
      "Caveman cannot tell whether both runs had the same task.",
      ...(differs ? ["The runs differ in agent or model, and the difference in cost includes that."] : []),
    ],
  };
}
