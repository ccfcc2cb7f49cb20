import { isatty } from "node:tty";
import { withoutKeys } from "../../analysis/attribution/names.ts";
import { shellLine } from "../../clients/command-line.ts";
import type { Edit } from "../../clients/config/pins.ts";
import { withLean } from "../../clients/lean.ts";
import { disable, enable } from "../../clients/routing/index.ts";
import { type AppliedMove, enabledAgents, readJournal } from "../../clients/routing/journal.ts";
import { applyMove, previewPins, undoMove } from "../../clients/routing/moves.ts";
import { previewEnable } from "../../clients/routing/plan.ts";
import { describeHold } from "../../clients/routing/status.ts";
import { showUrl } from "../../clients/upstream.ts";
import { CavemanError } from "../../core/error.ts";
import { loadSettings, type Settings } from "../../core/settings.ts";
import { printable } from "../../report/table.ts";
import { paragraph } from "../../report/terminal.ts";
import { type Command, defineCommand, usageError } from "../command.ts";
import { log, print } from "../output.ts";
import { openWorkspace } from "../reports.ts";
import { importWithProgress } from "../spending/history.ts";
import { findPlanner, MOVE_NAMES } from "./plan.ts";

/** By key, and not as a diff, as the lines around an edit may hold a credential. */
function describeEdits(edits: Edit[]): string {
  const hidden = (value: unknown): unknown =>
    typeof value === "string" && /^https?:/.test(value) && URL.canParse(value) ? withoutKeys(showUrl(value)) : value;
  const lines = ({ path, value, previous }: Edit): string[] => {
    if (path.at(-1) === 0) return [`+ ${path.slice(0, -1).join(".")} gains ${JSON.stringify(value)}`];
    const old = previous === undefined ? [] : [`- ${path.join(".")} = ${JSON.stringify(hidden(previous))}`];
    return [...old, `+ ${path.join(".")} = ${JSON.stringify(value)}`];
  };
  return [...Map.groupBy(edits, ({ file }) => file)]
    .map(([file, own]) => [file, ...own.flatMap(lines)].map(printable).join("\n  "))
    .join("\n");
}

function mayEdit(yes: boolean | undefined): boolean {
  if (yes) return true;
  if (isatty(0) && isatty(1)) return confirm("Make these edits?");
  throw new CavemanError("not_confirmed", {
    kind: "usage",
    message: "Nothing was changed, as there is no terminal to ask in.",
    hint: "Add --yes to make these edits.",
  });
}

/** The agents that a move still has to route, the settings to route them with, and the edits that this takes. */
function planRoutes(
  agents: string[],
  isLean: boolean,
  given: Settings,
): { agents: string[]; settings: Settings; edits: Edit[] } {
  const journal = readJournal();
  const isDone = (agent: string): boolean =>
    enabledAgents(journal).includes(agent) && (!isLean || journal.agents[agent]?.lean !== undefined);
  const left = agents.filter((agent) => !isDone(agent));
  let settings = withLean(given, isLean || undefined);
  const edits = left.flatMap((agent) => {
    const preview = previewEnable(agent, settings, process.env);
    // The port that was shown is the one to use.
    settings = { ...settings, listener: { port: preview.port } };
    return preview.edits;
  });
  return { agents: left, settings, edits };
}

async function apply(id: string, agent: string | undefined, yes: boolean | undefined): Promise<number> {
  const planner = findPlanner(id);
  using workspace = openWorkspace();
  await importWithProgress(workspace);
  const plan = await planner(workspace, agent);
  const routes = planRoutes(plan.routing ? plan.agents : [], plan.routing === "lean", workspace.settings);
  const own = previewPins(plan.pins);
  if (own.length === 0 && routes.agents.length === 0) {
    const isGroup = id.startsWith("drop-") && MOVE_NAMES.includes(id);
    const why = isGroup ? "Nothing that is still on is known to be unused." : `${id} is already in place.`;
    print(
      printable(`Nothing to change. ${plan.agents.length === 0 && plan.notes.length > 0 ? plan.notes.join(" ") : why}`),
    );
    return 0;
  }
  print(`${plan.notes.map((note) => paragraph(note, "")).join("\n")}\n\n${describeEdits([...own, ...routes.edits])}\n`);
  if (!mayEdit(yes)) {
    log.info("Nothing was changed.");
    return 1;
  }
  const before = enabledAgents(readJournal());
  const agents = own.length > 0 ? plan.agents : routes.agents;
  const move = applyMove({ id, agents, enabled: routes.agents.filter((name) => !before.includes(name)) }, plan.pins);
  try {
    for (const name of routes.agents) {
      for (const notice of (await enable(name, routes.settings, process.env)).notices) log.info(notice);
    }
  } catch (error) {
    await takeBack(move);
    throw error;
  }
  print(printable(`Applied ${id}. After your next session, \`caveman learn\` shows what it changed.`));
  print(printable(`Undo it with: ${shellLine(["caveman", "apply", "--undo", id])}`));
  return 0;
}

/** Returns the files that changed. The move is forgotten last, so that an undo that fails can be run again. */
async function takeBack(move: AppliedMove): Promise<string[]> {
  const changed: string[] = [];
  for (const agent of move.agents.toReversed()) {
    if (move.enabled.includes(agent)) {
      const disabled = await disable(agent);
      changed.push(...(disabled?.changed ?? []));
      if (disabled?.hold) log.info(describeHold(agent, disabled.hold));
    } else if (move.id === "lean" && enabledAgents(readJournal()).includes(agent)) {
      changed.push(...(await enable(agent, withLean(loadSettings(), false), process.env)).changed);
    }
  }
  return [...new Set([...changed, ...undoMove(move)])];
}

async function undo(id: string | undefined, agent: string | undefined): Promise<void> {
  const { moves = [] } = readJournal();
  const move = moves.findLast((each) => (id ?? each.id) === each.id && (!agent || each.agents.includes(agent)));
  const others = moves.filter((other) => other !== move).map((other) => other.id);
  const rest = others.length > 0 ? printable(`Still applied: ${others.join(", ")}.`) : undefined;
  if (move) {
    const changed = await takeBack(move);
    const result = changed.length > 0 ? "Restored:" : "Its edits were no longer there.";
    print([`Undid ${move.id}. ${result}`, ...changed].map(printable).join("\n  "));
  } else print(printable(`Nothing to undo: ${id ? `${id} is not` : "no move is"} applied.`));
  if (rest) print(rest);
}

export const applyMoveCommand: Command = defineCommand({
  description: "Make one of the moves that `caveman learn` gives. It shows the edits and asks first.",
  examples: ["caveman apply drop-unused", "caveman apply long-cache --agent claude --yes", "caveman apply --undo"],
  choices: MOVE_NAMES,
  args: {
    move: {
      type: "positional",
      required: false,
      description: `${MOVE_NAMES.join(", ")}, or drop-mcp-, drop-plugin-, drop-skill-, drop-subagent- or drop-tool- and a name`,
    },
    agent: { type: "string", valueHint: "NAME", description: "Only for this agent (default: each that you use)" },
    yes: { type: "boolean", description: "Do not ask" },
    undo: { type: "boolean", description: "Undo this move, or else the latest one" },
  },
  run({ move, agent, yes, undo: isUndo }) {
    // A report calls this move after the command that makes it for one session.
    const id = move === "wrap" ? "enable" : move;
    if (isUndo) return undo(id, agent);
    if (id === undefined) throw usageError("caveman apply", "Name a move. `caveman learn` gives those that suit you.");
    return apply(id, agent, yes);
  },
});
