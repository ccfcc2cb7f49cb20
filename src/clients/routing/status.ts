import { existsSync } from "node:fs";
import { explainInline } from "../../core/error.ts";
import { counted } from "../../core/numbers.ts";
import { VERSION } from "../../core/version.ts";
import { type Edit, isInPlace } from "../config/pins.ts";
import type { Hold } from "../profile.ts";
import { showUrl, type UpstreamUrl } from "../upstream.ts";
import { ENTRY_FORMAT, type JournalEntry, listenerPrefixIn, readJournal } from "./journal.ts";
import { listenerLogPath, listenerOrigin, runningListener } from "./listener.ts";

export type RoutingSummary = {
  listener: { running: boolean; url: string | null; pid: number | null; started_at: string | null; log: string };
  /** The enabled agents. */
  agents: { agent: string; upstreams: string[]; files: string[] }[];
  /** What is worth knowing but breaks nothing, each as a sentence. */
  notices: string[];
  /** Each is a sentence with its fix. A stopped listener is none, since an enabled agent starts it. */
  problems: string[];
};

function showUpstream(upstream: UpstreamUrl | undefined): string[] {
  return [upstream?.url, upstream?.chatGptUrl].filter((url) => url !== undefined).map(showUrl);
}

const showKey = ({ path }: Edit): string => path.filter((key) => key !== 0).join(".");

function findProblems(agent: string, { edits, program }: JournalEntry): string[] {
  const fix = `Run \`caveman enable ${agent}\` again, or \`caveman disable ${agent}\`.`;
  if (!existsSync(program)) return [`${agent} starts the listener with ${program}, which is gone. ${fix}`];
  try {
    const lost = edits.filter((edit) => !isInPlace(edit));
    return lost.map((edit) => `Caveman's ${showKey(edit)} in ${edit.file} was changed or removed. ${fix}`);
  } catch (error) {
    return [explainInline(error)];
  }
}

function findNotices(agent: string, { edits, heldFor, format }: JournalEntry): string[] {
  if (heldFor) return [`${agent} is disabled. ${describeHold(agent, { edits, sessions: heldFor })}`];
  if (edits.length === 0 || (format ?? 1) >= ENTRY_FORMAT) return [];
  return [`Run \`caveman enable ${agent}\` again, to update the entries that an earlier version wrote.`];
}

export function describeHold(agent: string, { edits, sessions }: Hold): string {
  const isRouted = edits.some(({ value }) => listenerPrefixIn(`${value}`));
  return [
    `It has ${counted(sessions.length, "session")} open (pid ${sessions.map(({ pid }) => pid).join(", ")}), and reloads its settings as it runs.`,
    `Until ${sessions.length > 1 ? "they end" : "that ends"}, these stay in ${edits[0]?.file}: ${edits
      .filter(({ file }) => file === edits[0]?.file)
      .map(showKey)
      .join(", ")}.`,
    isRouted
      ? "Meanwhile new sessions pass through the listener too, recorded but not shortened."
      : "New sessions go direct.",
    `\`caveman disable ${agent} --now\` does not wait${isRouted ? ", and each open session then writes its whole cache again" : ""}.`,
  ].join("\n");
}

/** The state of persistent routing. It starts nothing and changes nothing. */
export function routingSummary(): RoutingSummary {
  const { port, agents } = readJournal();
  const running = runningListener();
  const enabled = Object.entries(agents).filter(([, { edits, heldFor }]) => edits.length > 0 && !heldFor);
  const outdated =
    running &&
    running.version !== VERSION &&
    `The listener still runs version ${running.version}. Run \`caveman start\`.`;
  return {
    listener: {
      running: running !== undefined,
      url: port ? listenerOrigin(running?.port ?? port) : null,
      pid: running?.pid ?? null,
      started_at: running ? new Date(running.startedAt).toISOString() : null,
      log: listenerLogPath(),
    },
    agents: enabled.map(([agent, { routes, edits }]) => ({
      agent,
      upstreams: edits.flatMap(({ value }) => showUpstream(routes[listenerPrefixIn(`${value}`) ?? ""])),
      files: [...new Set(edits.map(({ file }) => file))],
    })),
    notices: Object.entries(agents).flatMap(([agent, entry]) => findNotices(agent, entry)),
    problems: [...enabled.flatMap(([agent, entry]) => findProblems(agent, entry)), ...(outdated ? [outdated] : [])],
  };
}
