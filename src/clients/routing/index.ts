// Enables and disables an agent: makes the planned edits, records them in the journal, and undoes them.
import { chmodSync, existsSync } from "node:fs";
import type { Environment } from "../../core/environment.ts";
import { CavemanError, suggest } from "../../core/error.ts";
import { isRunning } from "../../core/paths.ts";
import type { Settings } from "../../core/settings.ts";
import { replaceFile } from "../config/files.ts";
import { changedFiles, draftUndo, type Edit, missingPaths, writeDrafts } from "../config/pins.ts";
import type { Hold, OpenSession } from "../profile.ts";
import { PROFILES } from "../profiles/index.ts";
import { writeCaBundle } from "./certificate.ts";
import {
  ENTRY_FORMAT,
  JOURNAL_LOCK,
  type Journal,
  type JournalEntry,
  journalPath,
  listenerPrefixIn,
  pinnedAgents,
  pinnedRoutes,
  readJournal,
  userCaFiles,
  writeJournal,
} from "./journal.ts";
import { isLockHeld, listenerOrigin, runningListener, takeLock } from "./listener.ts";
import { draftEnable } from "./plan.ts";
import { listenOn } from "./start.ts";

export const ROUTABLE_AGENTS: string[] = [...PROFILES].filter(([, { pins }]) => pins).map(([agent]) => agent);

function checkRoutable(agent: string): void {
  if (ROUTABLE_AGENTS.includes(agent)) return;
  const meant = PROFILES.has(agent) ? undefined : suggest(agent, ROUTABLE_AGENTS);
  throw new CavemanError("unknown_agent", {
    kind: "usage",
    message: `enable is for ${ROUTABLE_AGENTS.join(", ")}, and not for "${agent}".`,
    hint: meant ? `Did you mean ${meant}?` : `\`caveman wrap ${agent}\` routes it for one session.`,
  });
}

/**
 * The journal names each edit before it is made, and undoing an edit that is not there does nothing, so this can be
 * cut short at any point and followed by either command.
 */
export async function enable(
  agent: string,
  settings: Settings,
  env: Environment,
): Promise<{ changed: string[]; notices: string[] }> {
  checkRoutable(agent);
  using _lock = takeLock(JOURNAL_LOCK);
  const journal = readJournal();
  const { earlier, port, routes, notices, files, caFile, lean, undone, drafts, edits } = draftEnable(
    agent,
    settings,
    env,
    journal,
  );
  const changed = changedFiles(new Map([...undone, ...drafts]));
  await listenOn(port, journal, [...userCaFiles(journal), ...(caFile ? [caFile] : [])]);
  await cacheRoutes();
  if (changed.length > 0) writeDrafts(undone, earlier.created);
  const created = changed.length > 0 ? missingPaths(drafts) : earlier.created;
  journal.agents[agent] = {
    routes: { ...earlier.routes, ...routes },
    edits,
    created,
    program: process.execPath,
    caFile,
    lean: lean && { threshold: lean.threshold, clientDefault: lean.clientDefault },
    format: ENTRY_FORMAT,
  };
  writeJournal(journal);
  try {
    writeCaBundle(userCaFiles(journal));
    for (const [file, text] of files) replaceFile(file, text);
    keepSecretsPrivate(routes, edits);
    writeDrafts(drafts);
  } catch (error) {
    undo(agent, journal);
    throw error;
  }
  return { changed, notices };
}

/** A route that signs for AWS has a secret in its address, so no other user may read the file that gets the address. */
function keepSecretsPrivate(routes: JournalEntry["routes"], edits: Edit[]): void {
  for (const { file, value } of edits) {
    if (routes[listenerPrefixIn(`${value}`) ?? ""]?.awsEnv && existsSync(file)) chmodSync(file, 0o600);
  }
}

/** Any request makes the listener read the journal, and it keeps in memory the routes that the journal then drops. */
async function cacheRoutes(): Promise<void> {
  const port = runningListener()?.port;
  if (!port) return;
  const options = { method: "HEAD", proxy: false, signal: AbortSignal.timeout(2000) };
  await fetch(listenerOrigin(port), options as RequestInit).catch(() => undefined);
}

/** Undoes an agent's edits, but for those on hold. Returns the files that changed. */
function undo(agent: string, journal: Journal, hold?: Hold): string[] {
  const entry = journal.agents[agent] as JournalEntry;
  // Every file has to parse now, since held edits are undone later, where no user would see an error.
  draftUndo(entry.edits);
  const undone = draftUndo(entry.edits.filter((edit) => !hold?.edits.includes(edit)));
  const changed = changedFiles(undone);
  writeDrafts(undone, entry.created);
  journal.agents[agent] = hold
    ? { ...entry, edits: hold.edits, heldFor: hold.sessions }
    : { routes: entry.routes, edits: [], created: [], program: entry.program };
  writeJournal(journal);
  return changed;
}

const isOpen = ({ pid, file }: OpenSession): boolean => existsSync(file) && isRunning(pid);

/**
 * Returns the files that were changed back and what has to wait for open sessions, or `undefined` when the agent was not
 * enabled. With `now`, nothing waits.
 */
export async function disable(agent: string, now = false): Promise<{ changed: string[]; hold?: Hold } | undefined> {
  checkRoutable(agent);
  using _lock = takeLock(JOURNAL_LOCK);
  const journal = readJournal();
  const entry = journal.agents[agent];
  if (!entry) return undefined;
  await cacheRoutes();
  if (entry.edits.length === 0) return void writeJournal(journal);
  const wanted = now ? undefined : PROFILES.get(agent)?.hold?.(entry.edits);
  const sessions = (entry.heldFor ?? wanted?.sessions ?? []).filter(isOpen);
  const hold = wanted && sessions.length > 0 ? { edits: wanted.edits, sessions } : undefined;
  return { changed: undo(agent, journal, hold), hold };
}

/** Follows changes to the user's own CA file, and undoes held edits once the sessions that needed them have ended. */
export function tendRouting(): void {
  // A command that holds the lock may be waiting for the listener, so the listener must not wait for it.
  if (!existsSync(journalPath()) || isLockHeld(JOURNAL_LOCK)) return;
  using _lock = takeLock(JOURNAL_LOCK, 0);
  const journal = readJournal();
  for (const agent of pinnedAgents(journal)) {
    if (journal.agents[agent]?.heldFor?.some(isOpen) === false) undo(agent, journal);
  }
  if (pinnedAgents(journal).length > 0) writeCaBundle(userCaFiles(journal));
}

/** Drops every upstream that no agent's files name, since even its path can hold a key. */
export async function forgetUnusedRoutes(): Promise<void> {
  if (!existsSync(journalPath())) return;
  using _lock = takeLock(JOURNAL_LOCK);
  await cacheRoutes();
  const journal = readJournal();
  for (const entry of Object.values(journal.agents)) entry.routes = pinnedRoutes(entry);
  writeJournal(journal);
}
