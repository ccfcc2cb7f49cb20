// Chooses the listener's port, and starts it there.
import { randomInt } from "node:crypto";
import { LOOPBACK } from "../../core/environment.ts";
import { attempt, CavemanError, succeeds } from "../../core/error.ts";
import { loadSettings, settingsPath } from "../../core/settings.ts";
import { JOURNAL_LOCK, type Journal, pinnedAgents, readJournal, userCaFiles, writeJournal } from "./journal.ts";
import { ensureListener, type Listener, runningListener, stopListener, takeLock } from "./listener.ts";

/** Below the ports that systems hand out for outgoing connections, so that none is taken by chance. */
const PORTS: [number, number] = [20_000, 32_000];

function isFree(port: number): boolean {
  return succeeds(() => Bun.listen({ hostname: LOOPBACK, port, exclusive: true, socket: { data() {} } }).stop(true));
}

/** The listener's port. It cannot move while `others` are pinned to it. */
export function choosePort(journal: Journal, wanted: number | undefined, others: string[]): number {
  if (others.length > 0 && journal.port) {
    if ((wanted ?? journal.port) === journal.port) return journal.port;
    throw new CavemanError("port_pinned", {
      kind: "usage",
      message: `listener.port in ${settingsPath()} is ${wanted}, but port ${journal.port} is in use for ${others.join(" and ")}.`,
      hint: "Disable each enabled agent, then enable them again.",
    });
  }
  if (wanted) return wanted;
  if (journal.port && (runningListener()?.port === journal.port || isFree(journal.port))) return journal.port;
  return Array.from({ length: 50 }, () => randomInt(...PORTS)).find(isFree) ?? PORTS[0];
}

/** Makes sure that the listener runs on `port`. One that is running is replaced if it lacks one of the `caFiles`. */
export async function listenOn(port: number, journal: Journal, caFiles = userCaFiles(journal)): Promise<Listener> {
  const before = journal.port;
  if (port !== before) writeJournal({ ...journal, port });
  const running = runningListener();
  const hasNewCa = caFiles.some((file) => !userCaFiles(journal).includes(file));
  if (running && (running.port !== port || hasNewCa)) await stopListener();
  const listener = await ensureListener(caFiles).catch((error: unknown) => {
    writeJournal({ ...journal, port: before });
    throw error;
  });
  journal.port = port;
  return listener;
}

/** Sessions that are open depend on the listener, so a mistake in the settings must not keep it from starting. */
const wantedPort = (): number | undefined => attempt(() => loadSettings().listener.port);

/** Starts the listener, choosing its port first if no agent depends on one. */
export async function startListener(): Promise<Listener> {
  using _lock = takeLock(JOURNAL_LOCK);
  const journal = readJournal();
  return await (pinnedAgents(journal).length > 0
    ? ensureListener(userCaFiles(journal))
    : listenOn(choosePort(journal, wantedPort(), []), journal));
}
