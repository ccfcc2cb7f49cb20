// Works out what enabling an agent would change. Nothing here writes.
import { join, resolve } from "node:path";
import { type Environment, isLoopbackExempt, LOOPBACK, OUTBOUND_PROXY_VARIABLES } from "../../core/environment.ts";
import { cavemanHome } from "../../core/paths.ts";
import type { Settings } from "../../core/settings.ts";
import { shellLine } from "../command-line.ts";
import { draftPins, draftUndo, type Edit, isInPlace, type Pin } from "../config/pins.ts";
import { describeLean, type LeanPlan, planLean } from "../lean.ts";
import { cannotRoute, type Enabling } from "../profile.ts";
import { PROFILES } from "../profiles/index.ts";
import { checkUpstream } from "../upstream.ts";
import { caBundlePath } from "./certificate.ts";
import {
  behindListener,
  type Journal,
  type JournalEntry,
  listenerPrefix,
  listenerPrefixIn,
  pinnedAgents,
  readJournal,
} from "./journal.ts";
import { listenerOrigin } from "./listener.ts";
import { choosePort } from "./start.ts";

function refuseOutboundProxy(agent: string, env: Environment): void {
  const variable = OUTBOUND_PROXY_VARIABLES.find((name) => env[name]);
  if (!variable || isLoopbackExempt(env)) return;
  const cause = `${variable} would take them to that proxy instead of the listener`;
  throw cannotRoute(agent, cause, `Add ${LOOPBACK} to NO_PROXY in your shell's profile, then enable it again.`);
}

/** What routing an agent takes. `files` are texts by path, for Caveman's own home. */
type Plan = Pick<JournalEntry, "routes" | "caFile"> & { pins: Pin[]; notices: string[]; files: Map<string, string> };

/** Asks the agent's profile what to pin for a listener on `port`. */
function planRouting(agent: string, port: number, env: Environment, earlierCaFile?: string): Plan {
  refuseOutboundProxy(agent, env);
  const plan: Omit<Plan, "pins"> = { routes: {}, notices: [], files: new Map() };
  const profile = PROFILES.get(agent);
  const home = cavemanHome();
  const enabling: Enabling = {
    env,
    server: { command: process.execPath, args: ["__listener", "--mcp"], env: { CAVEMAN_HOME: home } },
    startCommand: `CAVEMAN_HOME=${shellLine([home])} ${shellLine([process.execPath])} start >/dev/null`,
    notice: (text) => plan.notices.push(text),
    caBundle(userFile) {
      // On a second `enable`, the agent's own setting names the bundle.
      plan.caFile = userFile === caBundlePath() ? earlierCaFile : userFile && resolve(userFile);
      return caBundlePath();
    },
    homeFile(name, text) {
      plan.files.set(join(home, name), text);
      return join(home, name);
    },
    origin: listenerOrigin(port, profile?.usesTls?.(env) ? "https" : "http"),
    route(prefix, upstream, source) {
      checkUpstream(upstream, source);
      if (new URL(upstream.url).origin === env.CAVEMAN_PROXY) {
        const cause = `${source} points at the proxy of a trial or a wrap, which ends with that session`;
        throw cannotRoute(agent, cause, "Run `caveman enable` from a terminal of its own.");
      }
      const original = behindListener(upstream, source);
      const path = listenerPrefix(agent, prefix, original);
      plan.routes[path] = original;
      return enabling.origin + path;
    },
  };
  return { pins: profile?.pins?.(enabling) ?? [], ...plan };
}

/**
 * A profile asks for some values only when they are missing, so on a second `enable` it leaves out those that the first
 * one wrote. They stay, and so does the order, so that the same plan gives the same text.
 */
function withEarlierPins(pins: Pin[], earlier: Edit[]): Pin[] {
  const pinKey = ({ file, path }: Pin): string => JSON.stringify([file, path]);
  const planned = new Set(pins.map(pinKey));
  const isStillNeeded = (edit: Edit): boolean =>
    pins.some(({ file }) => file === edit.file) && !listenerPrefixIn(`${edit.value}`) && isInPlace(edit);
  const kept = earlier.filter((edit) => planned.has(pinKey(edit)) || isStillNeeded(edit));
  return [...new Map([...kept, ...pins].map((pin) => [pinKey(pin), pin])).values()];
}

/** A threshold that an earlier `enable` pinned is not the user's. It stays in lean mode, and goes without it. */
function planThreshold(
  agent: string,
  settings: Settings,
  env: Environment,
  earlier: JournalEntry,
): { lean: LeanPlan | undefined; thresholdPins: Pin[]; otherEdits: Edit[] } {
  const compaction = PROFILES.get(agent)?.compaction;
  const pinned = earlier.edits.find(({ path }) => Bun.deepEquals(path, compaction?.pin(env, 0).path));
  const plan = (): LeanPlan => (pinned && isInPlace(pinned) && earlier.lean) || planLean(agent, settings, { env });
  const lean = settings.optimizer.lean ? plan() : undefined;
  const thresholdPins = compaction && lean?.threshold ? [compaction.pin(env, lean.threshold)] : [];
  return { lean, thresholdPins, otherEdits: earlier.edits.filter((edit) => edit !== pinned) };
}

type EnableDraft = Omit<Plan, "pins"> &
  ReturnType<typeof draftPins> & {
    earlier: JournalEntry;
    port: number;
    lean: LeanPlan | undefined;
    undone: Map<string, string>;
  };

export function draftEnable(agent: string, settings: Settings, env: Environment, journal: Journal): EnableDraft {
  const earlier: JournalEntry = journal.agents[agent] ?? { routes: {}, edits: [], created: [], program: "" };
  const others = pinnedAgents(journal).filter((other) => other !== agent);
  const port = choosePort(journal, settings.listener.port, others);
  const { pins, routes, notices, files, caFile } = planRouting(agent, port, env, earlier.caFile);
  const undone = draftUndo(earlier.edits);
  const { lean, thresholdPins, otherEdits } = planThreshold(agent, settings, env, earlier);
  if (lean) notices.push(describeLean(agent, lean));
  const { drafts, edits } = draftPins([...withEarlierPins(pins, otherEdits), ...thresholdPins], undone);
  return { earlier, port, routes, notices, files, caFile, lean, undone, drafts, edits };
}

/** The new edits that `enable` would make, with the listener on `port`. */
export function previewEnable(agent: string, settings: Settings, env: Environment): { port: number; edits: Edit[] } {
  const { port, edits } = draftEnable(agent, settings, env, readJournal());
  return { port, edits: edits.filter((edit) => !isInPlace(edit)) };
}
