import type { Environment } from "../core/environment.ts";
import { DAY_MS } from "../core/numbers.ts";
import type { Settings } from "../core/settings.ts";
import { chooseThreshold, measureHabits } from "../optimizer/cache/threshold.ts";
import { cachePrices } from "../pricing/cache-model.ts";
import { type Catalog, loadCatalog } from "../pricing/catalog.ts";
import { latestAgentCalls, type StoredCall } from "../store/calls.ts";
import { openStore } from "../store/index.ts";
import type { LeanTerms } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { defaultThreshold, readModelChoice } from "./default-threshold.ts";
import type { Compaction } from "./profile.ts";
import { PROFILES } from "./profiles/index.ts";

const HISTORY = { days: 60, calls: 5000 };

/** `setBy` names where the user has set a threshold of their own. */
export type LeanPlan = LeanTerms & { setBy?: string | undefined };

/** How the agent is started. Without `cwd`, only the user's own settings count, and no project's. */
type Start = { env: Environment; args?: string[]; cwd?: string; store?: Store | undefined };

/** The agent's calls that a threshold chosen at this time goes by. */
export function readLeanHistory(store: Store, agent: string, at: number): StoredCall[] {
  return latestAgentCalls(store, agent, at - HISTORY.days * DAY_MS, HISTORY.calls, at);
}

/** A store that cannot be read must not keep the agent from starting. */
function readHistory(agent: string, settings: Settings, given: Store | undefined): StoredCall[] {
  try {
    using own = given ? undefined : openStore(settings);
    return readLeanHistory(given ?? (own as Store), agent, Date.now());
  } catch {
    return [];
  }
}

/** The cheapest threshold for a user who made these calls, at the prices of this model or else of their usual one. */
export function thresholdForHistory(
  compaction: Compaction,
  calls: StoredCall[],
  catalog: Catalog,
  model?: string,
): number | undefined {
  const byModel = Map.groupBy(calls, (call) => call.model);
  const [mostUsed] = [...byModel].sort(([, a], [, b]) => b.length - a.length)[0] ?? [];
  const cache = calls.some(({ usage }, at) => at >= calls.length - 20 && usage?.cacheWriteLong) ? "long" : "short";
  const prices = [model, mostUsed, compaction.model]
    .map((name) => cachePrices(catalog.find(compaction.provider, name ?? ""), { cache }, Date.now(), 0))
    .find(Boolean);
  return prices && chooseThreshold(compaction, prices, measureHabits(calls, compaction.usual));
}

/** The threshold that lean mode gives an agent. It has none for an agent without a switch, or where the user set one. */
export function planLean(agent: string, settings: Settings, { env, args = [], cwd, store }: Start): LeanPlan {
  const profile = PROFILES.get(agent);
  if (!profile?.compaction) return { threshold: null, clientDefault: null };
  const { compaction } = profile;
  const setBy = compaction.findUserSetting({ env, args, cwd });
  const { model, window } = readModelChoice(agent, { env, args, cwd });
  const clientDefault = defaultThreshold(agent, model ?? compaction.model, window);
  if (setBy) return { threshold: null, clientDefault, setBy };

  const calls = readHistory(agent, settings, store);
  const threshold = thresholdForHistory(
    { ...compaction, defaultTokens: clientDefault },
    calls,
    loadCatalog(settings),
    model,
  );
  return { threshold: threshold && threshold < clientDefault ? threshold : null, clientDefault };
}

/** The one line that says what lean mode trades. */
export function describeLean(agent: string, { threshold, clientDefault, setBy }: LeanPlan): string {
  const thousands = (tokens: number | null): string => `${Math.round((tokens ?? 0) / 1000)}k`;
  const lowered = `${agent} compacts at ${thousands(threshold)} tokens, not ${thousands(clientDefault)}, and `;
  const kept = setBy ? `your compaction setting in ${setBy} stays, and ` : "";
  return `Lean mode trades some of the model's memory for cost: ${threshold ? lowered : kept}old results and reasoning go in batches.`;
}

/** The settings under `--lean` or `--no-lean`. */
export const withLean = (settings: Settings, lean: boolean = settings.optimizer.lean): Settings => ({
  ...settings,
  optimizer: { ...settings.optimizer, lean },
});
