import { randomUUID } from "node:crypto";
import { type Environment, LOOPBACK, SESSION_VARIABLE } from "../core/environment.ts";
import { attempt, CavemanError, explain, explainInline } from "../core/error.ts";
import { createScratch, isRunning, pidNamespace } from "../core/paths.ts";
import type { Route } from "../core/route.ts";
import { callsNoModel, findOption } from "./command-line.ts";
import { type Fallbacks, withoutFallbacks, writeFallbacks } from "./fallbacks.ts";
import { type Launch, type LaunchRequest, originalUpstream, type Redirects } from "./index.ts";
import { findPrograms, insertLauncher, writeLaunchers } from "./launchers.ts";
import { type AgentProcess, watchAgentProcesses } from "./process-watch.ts";
import { describeStop } from "./profile.ts";
import { findAgent, isSubscribed, PROFILES } from "./profiles/index.ts";
import { watchRoutes } from "./routing/journal.ts";
import { createRelay, fetchThrough, relayRoute } from "./upstream.ts";

// A session answers three requests from the processes below it, on a port of its own and under a secret path:
// `launch`, from the launcher of an agent; `join`, from a `wrap` or `trial` that will relay its calls through it; and
// `refuse`, from the hook that has stopped an agent which missed its launcher.

const LAUNCH_VARIABLE = "CAVEMAN_LAUNCH";
const POLL_MS = 500;

/** A command as its user gave it. */
type UserCommand = { command: string[]; cwd: string };
export type LaunchAsked = UserCommand & { env: Environment; pid: number; pidNamespace: string };
export type LaunchAnswer = { command: string[]; env: Environment } | { refusal: string };
type JoinAsked = UserCommand & { sessionId: string };
type JoinAnswer = { relayUrl: string; inherited: Redirects[]; isCapped: boolean };

/** Something that sends calls to this session: its own command, an agent below it, or a nested session. */
export type Sender = UserCommand & { routes: Route[]; nestedSession?: string };

/** `programs` are those that the agent's name has been resolved to so far. */
type Started = Sender & { id: string; launch: Launch; programs: string[]; pid?: number };

type ServerOptions = {
  proxyOrigin: string;
  inherited: Redirects[];
  /** Under a cap, an agent that cannot be routed is not started. */
  isCapped: boolean;
  prepare(request: Pick<LaunchRequest, "command" | "env" | "cwd" | "routePrefix" | "inherited">): Launch;
  onProblem(problem: string): void;
};

type SessionServer = {
  /** Prepares the session's own command, with the launchers on its PATH. */
  launch(invocation: UserCommand, env: Environment): Launch;
  senders(): Sender[];
  /** Where the listener passes on the calls of an enabled agent that was started below without its launcher. */
  handOverUrl: string;
  /** Stops the agents that are still running, which would hang on a dead port, and cleans up after all. */
  close(): void;
};

export async function askSession<Answer>(url: string, body: unknown): Promise<Answer> {
  const response = await fetch(url, { method: "POST", body: JSON.stringify(body), proxy: false } as RequestInit);
  if (!response.ok) throw new Error(`The session answered ${response.status}.`);
  return (await response.json()) as Answer;
}

/** Whether a wrapper script, found in the agent's place, has looked the name up again and passed our arguments on. */
function isHandedBack({ launch }: Started, [name, ...args]: string[]): boolean {
  const given = launch.command.slice(1);
  return name === launch.agent && (given.length > 0 ? given.every((word) => args.includes(word)) : args.length === 0);
}

export function openSessionServer(options: ServerOptions): SessionServer {
  const { proxyOrigin, inherited, isCapped, prepare, onProblem } = options;
  const secret = randomUUID();
  const started: Started[] = [];
  const handedOver = relayRoute();
  const relay = isCapped ? createRelay(proxyOrigin) : undefined;
  // An enabled agent's calls name the listener, and go straight to the upstream behind it.
  const relayed = relay
    ? [
        relay.route,
        ...watchRoutes(() => {})().map((route) => ({ ...route, prefix: relay.route.prefix + route.prefix })),
      ]
    : [];
  const nested: Sender[] = [{ command: [], cwd: process.cwd(), routes: [handedOver, ...relayed] }];
  let fallbacks: Fallbacks | undefined;
  const redirects = (): Redirects[] => [...inherited, ...started.map(({ launch }) => launch.redirects)];

  function start(invocation: UserCommand, env: Environment, routePrefix?: string): Started {
    const launch = prepare({ ...invocation, env: withoutFallbacks(env), routePrefix, inherited: redirects() });
    const id = randomUUID();
    launch.env[LAUNCH_VARIABLE] = id;
    const programs = findPrograms(launch.command[0] ?? "", env, invocation.cwd).slice(0, 1);
    started.push({ ...invocation, id, launch, programs, routes: launch.routes });
    return started.at(-1) as Started;
  }

  function finish(one: Started): void {
    one.pid = undefined;
    try {
      one.launch.cleanup();
    } catch (error) {
      onProblem(explain(error));
    }
  }

  function launchAgent({ command, cwd, env, ...asker }: LaunchAsked): LaunchAnswer {
    const [name = "", ...args] = command;
    const programs = findPrograms(name, env, cwd);
    const above = started.find(({ id }) => id === env[LAUNCH_VARIABLE]);
    if (above && isHandedBack(above, command)) {
      const next = programs.find((program) => !above.programs.includes(program)) ?? programs.at(-1) ?? name;
      above.programs.push(next);
      return { command: [next, ...args], env };
    }
    const [program = name] = programs;
    try {
      const one = start({ command, cwd }, env, `/agent-${started.length}`);
      if (asker.pidNamespace === pidNamespace()) one.pid = asker.pid;
      for (const notice of one.launch.notices) onProblem(notice);
      const below = fallbacks && writeFallbacks(fallbacks, one.launch.env, one.launch.agent);
      return { command: one.launch.command.with(0, program), env: { ...one.launch.env, ...below } };
    } catch (error) {
      const outcome = isCapped ? "was not started, because the cap could not hold" : "ran without Caveman";
      onProblem(`${findAgent(command)?.agent} ${outcome}. ${explainInline(error)}`);
      return isCapped ? { refusal: explain(error) } : { command: [program, ...args], env };
    }
  }

  function stopIfBypassing({ agent, pid, ...running }: AgentProcess): void {
    const { args, env } = running;
    const profile = PROFILES.get(agent);
    if (
      !profile ||
      callsNoModel(profile.commandLine, args) ||
      findOption(args, "-h", "--help") ||
      isSubscribed(agent, env)
    )
      return;
    // Another of Caveman's commands, such as `inspect`, has pointed it at a server of its own.
    if ((env.CAVEMAN_PROXY ?? proxyOrigin) !== proxyOrigin) return;
    const isProxy = (url: string): boolean => `${url}/`.startsWith(`${proxyOrigin}/`);
    const isBelowItself = started.find(({ id }) => id === env[LAUNCH_VARIABLE])?.launch.agent === agent;
    const cause = profile.findBypass?.({ ...running, isProxy, isBelowItself });
    if (!cause) return;
    process.kill(pid, "SIGTERM");
    onProblem(describeStop(agent, cause));
  }

  function join({ sessionId, ...invocation }: JoinAsked): JoinAnswer {
    const route = relayRoute();
    nested.push({ ...invocation, routes: [route], nestedSession: sessionId });
    return { relayUrl: proxyOrigin + route.prefix, inherited: redirects(), isCapped };
  }

  const server = Bun.serve({
    hostname: LOOPBACK,
    port: 0,
    development: false,
    routes: {
      [`/${secret}/launch`]: async (request: Request) =>
        Response.json(launchAgent((await request.json()) as LaunchAsked)),
      [`/${secret}/refuse`]: async (request: Request) => Response.json(onProblem(`${await request.json()}`) ?? null),
      [`/${secret}/join`]: async (request: Request) => Response.json(join((await request.json()) as JoinAsked)),
    },
  });
  const url = `${server.url.origin}/${secret}`;
  // Polled, so that an id that the system has given to another process is never signalled.
  const watch = setInterval(() => {
    for (const one of started) if (one.pid && !isRunning(one.pid)) finish(one);
  }, POLL_MS);
  // A config that does not parse is for the agent to report, and a process may have just ended.
  const stopWatching = isCapped
    ? watchAgentProcesses(url, (found) => attempt(() => stopIfBypassing(found)))
    : undefined;
  let removeLaunchers: (() => void) | undefined;

  function launchers(command: string[], env: Environment): Pick<Launch, "command" | "env"> {
    if (process.platform === "win32") return { command, env };
    const ask = [process.execPath, "__launch", `${url}/launch`];
    try {
      const scratch = createScratch();
      removeLaunchers = scratch.remove;
      fallbacks = { scratch: scratch.path, sessionUrl: url, relayScript: relay?.script };
      return {
        command: insertLauncher(scratch.path, ask, command),
        env: {
          ...env,
          ...writeFallbacks(fallbacks, env, findAgent(command)?.agent),
          ...writeLaunchers(scratch.path, ask, env),
        },
      };
    } catch (cause) {
      const message = `Agents that the command starts cannot be routed: ${explainInline(cause)}`;
      const hint = "Set TMPDIR to a folder that you can write.";
      if (isCapped) throw new CavemanError("cannot_route", { kind: "usage", message, hint, cause });
      onProblem(`${message} ${hint}`);
      return { command, env };
    }
  }

  return {
    launch(invocation, env) {
      const { launch } = start(invocation, env);
      return { ...launch, ...launchers(launch.command, { ...launch.env, [SESSION_VARIABLE]: url }) };
    },
    handOverUrl: proxyOrigin + handedOver.prefix,
    senders: () => [...started, ...nested],
    close() {
      clearInterval(watch);
      stopWatching?.();
      server.stop(true);
      removeLaunchers?.();
      for (const one of started.toReversed()) {
        // The process may have just ended.
        attempt(() => one.pid && process.kill(one.pid, "SIGTERM"));
        finish(one);
      }
    },
  };
}

/** The session that this one runs inside. `fetch` sends a call through it, so that its cap holds too. */
type Parent = { inherited: Redirects[]; isCapped: boolean; fetch: typeof fetch };

/** Nothing when there is no such session, or when only its variable has outlived it. */
export async function joinParent(asked: JoinAsked): Promise<Parent | undefined> {
  const url = process.env[SESSION_VARIABLE];
  const answer = url && (await askSession<JoinAnswer>(`${url}/join`, asked).catch(() => undefined));
  if (!answer) return undefined;
  const { relayUrl, inherited, isCapped } = answer;
  const relay = fetchThrough(relayUrl);
  const relayed = (href: string, init: RequestInit): Promise<Response> =>
    relay(originalUpstream({ url: href }, inherited).url, init);
  return { inherited, isCapped, fetch: relayed as typeof fetch };
}
