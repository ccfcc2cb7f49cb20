// Chooses the listener's port, and starts it there.
import { randomInt } from "node:crypto";
import { attempt, CavemanError } from "../../core/error.ts";
import { loadSettings, settingsPath } from "../../core/settings.ts";
import { JOURNAL_LOCK, type Journal, pinnedAgents, readJournal, userCaFiles, writeJournal } from "./journal.ts";
import { ensureListener, type Listener, runningListener, stopListener, takeLock } from "./listener.ts";
import { isPortFree } from "./port.ts";

/** Below the ports that systems hand out for outgoing connections, so that none is taken by chance. */
const PORTS: [number, number] = [20_000, 32_000];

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
  if (journal.port && (runningListener()?.port === journal.port || isPortFree(journal.port))) return journal.port;
  return Array.from({ length: 50 }, () => randomInt(...PORTS)).find(isPortFree) ?? PORTS[0];
}

/** Makes sure that the listener runs on `port`. */
export async function listenOn(port: number, journal: Journal, caFiles = userCaFiles(journal)): Promise<Listener> {
  const before = journal.port;
  if (port !== before) writeJournal({ ...journal, port });
  const running = runningListener();
  if (running && running.port !== port) await stopListener();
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
