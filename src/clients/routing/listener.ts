import { Database } from "bun:sqlite";
import { closeSync, existsSync, openSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { LOOPBACK, OUTBOUND_PROXY_VARIABLES } from "../../core/environment.ts";
import { CavemanError } from "../../core/error.ts";
import { cavemanHome, privateFolder } from "../../core/paths.ts";
import { VERSION } from "../../core/version.ts";
import { replaceFile } from "../config/files.ts";
import { addUpstreamCas, callerCaFiles, loadKeyPair, upstreamCaPath, writeCaBundle } from "./certificate.ts";

export type Listener = { pid: number; port: number; version: string; startedAt: number; tls?: true };

/** All that the listener inherits from whatever starts it: how to get out, and where to send spans. No model key. */
export const LISTENER_VARIABLES: string[] = [
  ...OUTBOUND_PROXY_VARIABLES,
  ...["NO_PROXY", "no_proxy", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"],
  ...["CAVEMAN_LEDGER_URL", "CAVEMAN_PERSON", "TZ"],
];

/** How the listener's reason begins when it cannot have its port. */
export const PORT_TAKEN = "Another program is using port";

const RUNNING_LOCK = "listener.lock";
const START_MS = 20_000;
const STOP_MS = 5000;
const WATCH_MS = 250;
const MAX_WATCH_MS = 30_000;
const MAX_LOG_BYTES = 1 << 20;

/** The listener speaks both schemes on its one port. */
export const listenerOrigin = (port: number, scheme = "http"): string => `${scheme}://${LOOPBACK}:${port}`;

const statePath = (): string => join(cavemanHome(), "listener.json");
export const listenerLogPath = (): string => join(cavemanHome(), "listener.log");

/** The state file counts only while the lock is held, so a crash or a reboot never leaves a wrong pid behind. */
export function runningListener(): Listener | undefined {
  return isLockHeld(RUNNING_LOCK) ? JSON.parse(readFileSync(statePath(), "utf8")) : undefined;
}

/**
 * The running listener, unless this executable is newer: an older one may be unable to write the store. Going by age
 * means that two installed copies never keep replacing each other's listener.
 */
export function currentListener(): Listener | undefined {
  const running = runningListener();
  const installedAt = statSync(process.execPath, { throwIfNoEntry: false })?.ctimeMs ?? 0;
  const isOutdated = running && (!running.tls || (running.startedAt < installedAt && installedAt < Date.now()));
  return isOutdated ? undefined : running;
}

/** Called by the listener once it has its port. */
export function announceListener(port: number): Disposable {
  const listener: Listener = { pid: process.pid, port, version: VERSION, startedAt: Date.now(), tls: true };
  replaceFile(statePath(), JSON.stringify(listener));
  return takeLock(RUNNING_LOCK);
}

const withoutPrefix = (printed: string): string => printed.trim().replace(/^caveman: /, "");

async function waitUntil(isDone: () => unknown, limitMs: number): Promise<void> {
  for (const deadline = Date.now() + limitMs; !isDone() && Date.now() < deadline; ) await Bun.sleep(4);
}

/** Starts the listener, or replaces an outdated one, and returns once it takes calls. */
export async function ensureListener(caFiles: string[]): Promise<Listener> {
  using _starting = takeLock("starting.lock");
  const current = currentListener();
  // An upstream's authority may be named in an agent's own settings, or in the shell.
  const wanted = [...caFiles, ...callerCaFiles()];
  if (current) {
    addUpstreamCas(wanted);
    return current;
  }
  await stopListener();
  return await spawnListener(wanted);
}

async function spawnListener(caFiles: string[]): Promise<Listener> {
  const home = privateFolder(cavemanHome());
  const size = statSync(listenerLogPath(), { throwIfNoEntry: false })?.size ?? 0;
  const kept = size > MAX_LOG_BYTES ? 0 : size;
  const log = openSync(listenerLogPath(), kept ? "a" : "w", 0o600);
  const inherited = Object.entries(process.env).filter(
    ([name]) => LISTENER_VARIABLES.includes(name) || name.startsWith("OTEL_"),
  );
  await loadKeyPair();
  writeCaBundle(caFiles, upstreamCaPath());
  const env = { ...Object.fromEntries(inherited), NODE_EXTRA_CA_CERTS: upstreamCaPath(), CAVEMAN_HOME: home };
  const child = Bun.spawn([process.execPath, "__listener"], {
    cwd: home,
    env,
    stdio: ["ignore", log, log],
    detached: true,
  });
  closeSync(log);
  child.unref();
  await waitUntil(() => runningListener() || child.exitCode !== null || child.signalCode, START_MS);
  const started = runningListener();
  if (started) return started;
  child.kill("SIGKILL");
  const said = withoutPrefix(readFileSync(listenerLogPath()).subarray(kept).toString());
  throw new CavemanError("listener_failed", { message: `The listener did not start. ${said || "It gave no reason."}` });
}

/** Returns the listener that was running. Calls in flight get a few seconds to finish. */
export async function stopListener(): Promise<Listener | undefined> {
  const listener = runningListener();
  for (const signal of ["SIGTERM", "SIGKILL"]) {
    const isGone = (): boolean => runningListener()?.pid !== listener?.pid;
    if (!listener || isGone()) break;
    process.kill(listener.pid, signal);
    await waitUntil(isGone, STOP_MS);
  }
  return listener;
}

/** Through `caveman start`, so that it is no child of this process: some agents end every child of an MCP server. */
export async function reviveListener(): Promise<void> {
  if (currentListener()) return;
  const start = Bun.spawn([process.execPath, "start"], { stdio: ["ignore", "ignore", "pipe"] });
  const [said, exitCode] = await Promise.all([start.stderr.text(), start.exited]);
  if (exitCode !== 0) throw new CavemanError("listener_failed", { message: withoutPrefix(said) });
}

/** Revives the listener whenever it is gone, for as long as this process lives. */
export async function watchListener(onProblem: (error: unknown) => Promise<void>): Promise<never> {
  let pauseMs = WATCH_MS;
  for (;;) {
    await Bun.sleep(pauseMs);
    try {
      // A home that was deleted must stay deleted.
      if (!runningListener() && existsSync(statePath())) await reviveListener();
      pauseMs = WATCH_MS;
    } catch (error) {
      await onProblem(error);
      pauseMs = Math.min(2 * pauseMs, MAX_WATCH_MS);
    }
  }
}

// The locks are SQLite's file locks. The system drops them when their process dies, so none is ever stale.

const LOCK_WAIT_MS = 10_000;

const isBusy = (error: unknown): boolean => (error as { code?: string }).code === "SQLITE_BUSY";

/** Waits for the lock, and holds it until it is disposed of. */
export function takeLock(name: string, waitMs: number = LOCK_WAIT_MS): Disposable {
  const lock = new Database(join(privateFolder(cavemanHome()), name));
  try {
    lock.exec(`PRAGMA busy_timeout = ${waitMs}; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE`);
    return { [Symbol.dispose]: () => lock.close() };
  } catch (cause) {
    lock.close();
    if (!isBusy(cause)) throw cause;
    throw new CavemanError("locked", {
      message: `Another Caveman process holds ${lock.filename}.`,
      hint: "Try again when it has finished.",
    });
  }
}

export function isLockHeld(name: string): boolean {
  const path = join(cavemanHome(), name);
  if (!existsSync(path)) return false;
  using lock = new Database(path, { readonly: true });
  try {
    lock.exec("PRAGMA schema_version");
    return false;
  } catch (error) {
    if (isBusy(error)) return true;
    throw error;
  }
}
