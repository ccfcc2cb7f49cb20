import { join } from "node:path";
import * as z from "zod";
import { CavemanError, errorMessage } from "../../core/error.ts";
import { parseJson } from "../../core/fields.ts";
import { cavemanHome } from "../../core/paths.ts";
import type { Route } from "../../core/route.ts";
import { readUtf8, replaceFile, stampFile } from "../config/files.ts";
import { editSchema } from "../config/pins.ts";
import { routeTo, type UpstreamUrl } from "../upstream.ts";

/** Each upstream has a prefix of its own, so a session that is still open never sends its key to a later one. */
export function listenerPrefix(agent: string, prefix: string, { url }: UpstreamUrl): string {
  return `/caveman/${agent}/${Bun.hash.crc32(url).toString(16)}${prefix}`;
}

export const agentInPrefix = (prefix: string): string => prefix.split("/")[2] ?? "";

/** The route that a base URL names, when it is one that `enable` writes. */
export function listenerPrefixIn(url: string): string | undefined {
  return /^https?:\/\/127\.0\.0\.1:\d+(\/caveman\/\w+\/.+)$/.exec(url)?.[1];
}

const entrySchema = z.object({
  /** By prefix. Those with no credential in them outlast `disable`, for the sessions that are still open. */
  routes: z.record(
    z.string(),
    z.object({
      url: z.string(),
      chatGptUrl: z.string().optional(),
      byRegion: z.enum(["vertex", "bedrock"]).optional(),
      awsEnv: z.record(z.string(), z.string()).optional(),
    }),
  ),
  /** In the order they were made. An agent with none is not enabled. */
  edits: z.array(editSchema),
  /** The files and folders that `enable` made, innermost first. */
  created: z.array(z.string()),
  /** The executable that the pins name. */
  program: z.string(),
  /** The user's own NODE_EXTRA_CA_CERTS, whose place the listener's bundle has taken. */
  caFile: z.string().optional(),
  /** The agent is disabled, and the edits that are left stay until these sessions have ended. */
  heldFor: z.array(z.object({ pid: z.int(), file: z.string() })).optional(),
  /** Present when it was enabled in lean mode. */
  lean: z.object({ threshold: z.int().nullable(), clientDefault: z.int().nullable() }).optional(),
  /** Lower than `ENTRY_FORMAT`, or absent, for pins that an earlier version wrote. */
  format: z.int().optional(),
});

/** One `caveman apply`. `enabled` are those of its agents that it routed, whose edits are in their own entries. */
const moveSchema = entrySchema
  .pick({ edits: true, created: true })
  .extend({ id: z.string(), at: z.int(), agents: z.array(z.string()), enabled: z.array(z.string()) });

const journalSchema = z.object({
  port: z.int().optional(),
  agents: z.record(z.string(), entrySchema),
  moves: z.array(moveSchema).optional(),
});

export type AppliedMove = z.infer<typeof moveSchema>;

export const JOURNAL_LOCK = "routing.lock";

export const ENTRY_FORMAT = 3;

export type JournalEntry = z.infer<typeof entrySchema>;

/** What `enable` and `apply` changed in each agent's files, and where the listener sends that agent's calls. */
export type Journal = z.infer<typeof journalSchema>;

export const journalPath = (): string => join(cavemanHome(), "routing.json");

export function readJournal(): Journal {
  const text = readUtf8(journalPath());
  const { data } = journalSchema.safeParse(text === undefined ? { agents: {} } : parseJson(text));
  if (data) return data;
  throw new CavemanError("journal_damaged", {
    message: `The routing journal at ${journalPath()} is damaged.`,
    hint: 'Move it aside, and remove the entries that mention "caveman" from the agents\' config files.',
  });
}

/** The routes that the agent's files still name. */
export function pinnedRoutes({ routes, edits }: JournalEntry): JournalEntry["routes"] {
  const pinned = edits.map(({ value }) => listenerPrefixIn(`${value}`));
  return Object.fromEntries(Object.entries(routes).filter(([prefix]) => pinned.includes(prefix)));
}

function mayHoldCredential({ url }: UpstreamUrl): boolean {
  const { username, password, search, hash } = new URL(url);
  return Boolean(username || password || search || hash);
}

/** Leaves out any upstream with a login or a query that no pin needs any more. */
export function writeJournal({ port, agents, moves }: Journal): void {
  const entries = Object.entries(agents).map(([agent, entry]) => {
    const harmless = Object.entries(entry.routes).filter(([, upstream]) => !mayHoldCredential(upstream));
    return [agent, { ...entry, routes: { ...Object.fromEntries(harmless), ...pinnedRoutes(entry) } }];
  });
  replaceFile(journalPath(), `${JSON.stringify({ port, agents: Object.fromEntries(entries), moves }, null, 2)}\n`);
}

/** The agents whose files hold edits, which includes one that was disabled while it had sessions open. */
export function pinnedAgents({ agents }: Journal): string[] {
  return Object.keys(agents).filter((agent) => agents[agent]?.edits.length);
}

export function enabledAgents(journal: Journal): string[] {
  return pinnedAgents(journal).filter((agent) => !journal.agents[agent]?.heldFor);
}

export function userCaFiles({ agents }: Journal): string[] {
  return Object.values(agents).flatMap(({ caFile }) => caFile ?? []);
}

/**
 * Every agent's routes, read again whenever the journal changes. None is ever forgotten, so an open session keeps an
 * upstream that the journal has dropped for its credential.
 */
export function watchRoutes(onProblem: (problem: string) => void): () => Route[] {
  const routes = new Map<string, Route>();
  let known: string | undefined;
  return () => {
    try {
      const stamp = stampFile(journalPath());
      if (known === stamp) return [...routes.values()];
      const upstreams = Object.values(readJournal().agents).flatMap((entry) => Object.entries(entry.routes));
      for (const [prefix, upstream] of upstreams) routes.set(prefix, routeTo(prefix, upstream));
      known = stamp;
    } catch (error) {
      onProblem(errorMessage(error));
    }
    return [...routes.values()];
  };
}

/** The upstream itself, or, for an address of the listener, the one behind it, so that no call is counted twice. */
export function behindListener(upstream: UpstreamUrl, source: string): UpstreamUrl {
  const prefix = listenerPrefixIn(upstream.url);
  if (!prefix) return upstream;
  const original = readJournal().agents[agentInPrefix(prefix)]?.routes[prefix];
  if (original) return original;
  throw new CavemanError("unknown_listener", {
    kind: "usage",
    message: `${source} points at a Caveman listener that ${journalPath()} has no record of.`,
    hint: "Set CAVEMAN_HOME as it was for `caveman enable`, or remove that base URL.",
  });
}
