// Works out what a move changes: edits to settings files, and agents to route through Caveman.
import { readInventory, type Workspace } from "../../analysis/index.ts";
import { DROP_GROUPS, dropId, droppedItem, isDroppable, KIND_LABELS } from "../../analysis/prefix/costs.ts";
import type { InventoryItem } from "../../analysis/prefix/index.ts";
import { RECORDED_KINDS } from "../../analysis/summary.ts";
import type { Pin } from "../../clients/config/pins.ts";
import { findPrograms } from "../../clients/launchers.ts";
import { planLean } from "../../clients/lean.ts";
import { PROFILES } from "../../clients/profiles/index.ts";
import { ROUTABLE_AGENTS } from "../../clients/routing/index.ts";
import { AGENTS_WITH_SWITCHES, readSwitches } from "../../clients/switches/index.ts";
import { CavemanError, suggest } from "../../core/error.ts";
import { ownEntry } from "../../core/fields.ts";
import { counted, formatCount } from "../../core/numbers.ts";
import { type ItemName, itemKey } from "../../core/prefix.ts";
import { settingsPath } from "../../core/settings.ts";
import { printable } from "../../report/table.ts";
import { listSessions } from "../../store/sessions.ts";

export type MovePlan = {
  agents: string[];
  pins: Pin[];
  /** The agents are also to be routed through Caveman. */
  routing?: "enable" | "lean";
  /** Sentences to show before the edits. */
  notes: string[];
};

/** `agent` is the one that the user named, if any. */
type Planner = (workspace: Workspace, agent: string | undefined) => MovePlan | Promise<MovePlan>;

const refuse = (message: string, hint: string): CavemanError =>
  new CavemanError("cannot_apply", { kind: "usage", message: printable(message), hint: printable(hint) });

/** Of the agents that a move suits: the one named, or else those that the user has run, or else those installed. */
function chooseAgents({ store }: Workspace, named: string | undefined, suited: string[]): string[] {
  const choice = `It is for ${suited.join(", ")}.`;
  if (named !== undefined) {
    if (suited.includes(named)) return [named];
    throw refuse(`This move cannot be made for "${named}".`, choice);
  }
  const used = new Set(listSessions(store, ["history", ...RECORDED_KINDS]).map(({ agent }) => agent));
  const installed = suited.filter((agent) => findPrograms(agent, process.env, process.cwd()).length > 0);
  const found = [installed.filter((agent) => used.has(agent)), suited.filter((agent) => used.has(agent)), installed];
  const agents = found.find((list) => list.length > 0);
  if (agents) return agents;
  throw refuse("No agent that this move suits was found.", `${choice} Name one with --agent.`);
}

/** `setting` is the optimizer's switch for the move, which is on unless the user has turned it off. */
function routing(
  mode: "enable" | "lean",
  note: string,
  setting?: "compress" | "pointers" | "evict" | "keep_warm",
): Planner {
  return (workspace, agent) => ({
    agents: chooseAgents(workspace, agent, ROUTABLE_AGENTS),
    pins:
      setting && !workspace.settings.optimizer[setting]
        ? [{ file: settingsPath(), path: ["optimizer", setting], value: true }]
        : [],
    routing: mode,
    notes: [note],
  });
}

const longCache: Planner = (workspace, agent) => {
  const agents = chooseAgents(
    workspace,
    agent,
    AGENTS_WITH_SWITCHES.filter((name) => PROFILES.get(name)?.longCache),
  );
  const pins = agents.flatMap((name) => readSwitches(name, process.env, null)?.longCache ?? []);
  return {
    agents,
    pins,
    notes: ["The cache will outlast a pause of up to an hour, and each write to it will cost more."],
  };
};

const compactEarlier: Planner = (workspace, agent) => {
  const suited = [...PROFILES].filter(([, { compaction }]) => compaction).map(([name]) => name);
  const plan: MovePlan = { agents: [], pins: [], notes: [] };
  for (const name of chooseAgents(workspace, agent, suited)) {
    const { env } = process;
    const { threshold, clientDefault, setBy } = planLean(name, workspace.settings, { env, store: workspace.store });
    const pin = threshold && PROFILES.get(name)?.compaction?.pin(env, threshold);
    if (!pin) {
      plan.notes.push(
        setBy ? `${name} keeps the threshold that is set in ${setBy}.` : `No lower threshold pays for ${name}.`,
      );
      continue;
    }
    plan.agents.push(name);
    plan.pins.push(pin);
    plan.notes.push(
      `${name} will compact at ${formatCount(threshold)} tokens, not ${formatCount(clientDefault ?? 0)}, and so recall less of a long session.`,
    );
  }
  return plan;
};

function explainDrop({ agent, status, calls }: InventoryItem): string {
  if (status === "unused") return `Not used in ${counted(calls, "call")} of ${agent}`;
  return status === "unknown"
    ? "Has parts whose use cannot be seen, such as hooks, which will stop too"
    : `In no past session of ${agent}, so whether you need it is not known`;
}

function dropPlan(items: InventoryItem[]): MovePlan {
  const notes = [...Map.groupBy(items, explainDrop)].map(
    ([reason, own]) => `${reason}: ${own.map(({ kind, name }) => `${name} (${KIND_LABELS[kind]})`).join(", ")}.`,
  );
  if (items.some(({ agent, kind }) => agent === "claude" && kind === "skill"))
    notes.push("Claude Code will not list such a skill to the model. You can still run it as /NAME.");
  return { agents: [...new Set(items.map(({ agent }) => agent))], pins: items.flatMap(({ pin }) => pin ?? []), notes };
}

async function currentItems(workspace: Workspace, agent: string | undefined): Promise<InventoryItem[]> {
  const agents = agent === undefined ? AGENTS_WITH_SWITCHES : chooseAgents(workspace, agent, AGENTS_WITH_SWITCHES);
  const items = (await readInventory(workspace)).filter((item) => agents.includes(item.agent));
  // A settings file that is not valid leaves its items without switches, and this says why.
  for (const name of new Set(items.map((item) => item.agent))) readSwitches(name, process.env, process.cwd());
  if (items.length > 0) return items;
  throw refuse(
    "Caveman has not seen what the agent's calls start with.",
    `Run \`caveman inspect ${agents[0]}\` first.`,
  );
}

function dropNamed(wanted: ItemName): Planner {
  return async (workspace, agent) => {
    const all = await currentItems(workspace, agent);
    const found = all.filter((item) => itemKey(item) === itemKey(wanted));
    const title = `${KIND_LABELS[wanted.kind]} "${wanted.name}"`;
    const [first] = found;
    if (!first) {
      const meant = suggest(
        dropId(wanted) as string,
        all.flatMap((item) => dropId(item) ?? []),
      );
      const hint = meant ? `Did you mean ${meant}?` : `\`caveman inspect ${all[0]?.agent}\` lists what there is.`;
      throw refuse(`No ${title} is known.`, hint);
    }
    const possible = found.filter(({ pin, status }) => pin && status !== "used");
    if (possible.length > 0) return dropPlan(possible.filter(({ status }) => status !== "switched_off"));
    if (first.status === "used")
      throw refuse(
        `The ${title} was used ${counted(first.uses, "time")}, so it stays.`,
        `To drop it anyway, use ${first.agent}'s own settings.`,
      );
    if (first.plugin) throw refuse(`The ${title} comes with a plugin.`, `Its move is drop-plugin-${first.plugin}.`);
    throw refuse(
      `Caveman does not switch off the ${title}.`,
      "Either the agent needs it, or it is not in the user's settings.",
    );
  };
}

const ROUTED = "Calls will go through Caveman's listener, optimized, from the agent's next session on.";

const PLANNERS: Record<string, Planner> = {
  enable: routing("enable", ROUTED),
  lean: routing("lean", `${ROUTED} Lean mode trades some of the model's memory for cost.`),
  "keep-warm": routing("enable", ROUTED, "keep_warm"),
  compress: routing("enable", ROUTED, "compress"),
  pointers: routing("enable", ROUTED, "pointers"),
  evict: routing("enable", ROUTED, "evict"),
  "long-cache": longCache,
  "compact-earlier": compactEarlier,
};

export const MOVE_NAMES: string[] = [...Object.keys(PLANNERS), ...Object.keys(DROP_GROUPS)];

export function findPlanner(id: string): Planner {
  const group = ownEntry(DROP_GROUPS, id);
  if (group) {
    return async (workspace, agent) => {
      const items = await currentItems(workspace, agent);
      return dropPlan(items.filter((item) => isDroppable(item) && group.kinds.includes(item.kind)));
    };
  }
  const item = droppedItem(id);
  const planner = item ? dropNamed(item) : ownEntry(PLANNERS, id);
  if (planner) return planner;
  const meant = suggest(id, MOVE_NAMES);
  throw refuse(
    `There is no move "${id}".`,
    `${meant ? `Did you mean ${meant}? ` : ""}\`caveman learn\` gives the moves that suit you.`,
  );
}
