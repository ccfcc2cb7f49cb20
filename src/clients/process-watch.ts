// No inherited variable redirects Codex's native binary, or a Claude Code that runs no hooks. A second home for them would,
// but Codex saves each session's full path, and could not resume it once that home was gone. So under a cap such an agent
// is found as it starts, which is some hundreds of milliseconds before its first call, and is stopped.
import { readFileSync, readlinkSync } from "node:fs";
import { type Environment, SESSION_VARIABLE } from "../core/environment.ts";
import { attempt } from "../core/error.ts";
import { PROFILES, programName } from "./profiles/index.ts";

const POLL_MS = 25;
const MAX_ANCESTORS = 64;

export type AgentProcess = { agent: string; pid: number; args: string[]; env: Environment; cwd: string };

const readProc = (name: string): string => attempt(() => readFileSync(`/proc/${name}`, "utf8")) ?? "";
const statusField = (id: number, name: string): number =>
  Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(readProc(`${id}/status`))?.[1] ?? 0);

/** The id of the newest process or thread. */
const newestId = (): number => Number(readProc("loadavg").split(" ").at(-1));

/** By the name that it was started with, since these programs also run as their own helpers under other names. */
function agentNamed(program: string): string | undefined {
  const name =
    /\/(claude)\/versions\/[^/]+$/.exec(program)?.[1] ?? programName(program).replace(/^\.|-(x86_64|aarch64)-.*/g, "");
  return PROFILES.get(name)?.findBypass && name;
}

function isDescendant(pid: number): boolean {
  for (let id = pid, depth = 0; id > 1 && depth < MAX_ANCESTORS; depth++) {
    id = statusField(id, "PPid");
    if (id === process.pid) return true;
  }
  return false;
}

/** The agent that a process or thread belongs to, if the session at `sessionUrl` is the nearest one above it. */
function readAgent(id: number, sessionUrl: string): AgentProcess | undefined {
  const [program = "", ...args] = readProc(`${id}/cmdline`).split("\0").slice(0, -1);
  const agent = agentNamed(program);
  if (!agent) return undefined;
  const variables = readProc(`${id}/environ`).split("\0").filter(Boolean);
  const env: Environment = Object.fromEntries(variables.map((variable) => variable.split(/=(.*)/s, 2)));
  const pid = statusField(id, "Tgid");
  const cwd = attempt(() => readlinkSync(`/proc/${id}/cwd`));
  const isOurs = env[SESSION_VARIABLE] ? env[SESSION_VARIABLE] === sessionUrl : isDescendant(pid);
  // A process that has just ended shows no variables.
  return pid && cwd && variables.length > 0 && isOurs ? { agent, pid, args, env, cwd } : undefined;
}

/**
 * Tells of each agent that starts below the session, once, on Linux. Threads count as new, so that an agent is also
 * found where it takes the place of an older process. Returns the function that ends the watch.
 */
export function watchAgentProcesses(sessionUrl: string, onAgent: (found: AgentProcess) => void): () => void {
  if (process.platform !== "linux") return () => {};
  const told = new Set<number>();
  let seen = newestId();
  const timer = setInterval(() => {
    const newest = newestId();
    // Ids start again from the bottom when they run out.
    for (let id = newest < seen ? 1 : seen + 1; id <= newest; id++) {
      told.delete(id);
      const found = readAgent(id, sessionUrl);
      if (!found || told.has(found.pid)) continue;
      told.add(found.pid);
      onAgent(found);
    }
    seen = newest;
  }, POLL_MS);
  return () => clearInterval(timer);
}
