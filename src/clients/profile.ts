import type { Environment } from "../core/environment.ts";
import { CavemanError } from "../core/error.ts";
import type { CompactionTerms } from "../optimizer/cache/threshold.ts";
import type { CommandLine } from "./command-line.ts";
import type { Edit, Pin } from "./config/pins.ts";
import type { AddRoute } from "./upstream.ts";

/** An MCP server on stdio. */
export type ServerCommand = { command: string; args: string[]; env: Record<string, string> };

type Routing = {
  env: Environment;
  route: AddRoute;
  /** A sentence to show the user. */
  notice(text: string): void;
};

/** One run of an agent. */
export type Launching = Routing & {
  args: string[];
  cwd: string;
  retrieveServer: ServerCommand | undefined;
  showsStatus: boolean;
  /** Whether to leave out the server that `enable` added, as a trial must. It is known once the routes are added. */
  dropsEnabledServer(): boolean;
  /** A path in a private folder that goes when the run ends. */
  scratchPath(name: string): string;
  /** Writes a file there, and returns its path. */
  scratchFile(name: string, content: string): string;
  /** Adds a route, and returns JavaScript that sends every model call of the process that loads it there. */
  relayScript(): string;
  onExit(action: () => void): void;
};

/** One `caveman enable`. */
export type Enabling = Routing & {
  /** Serves `cave_retrieve`, and keeps the listener running for as long as the agent does. */
  server: ServerCommand;
  /** A shell command that starts the listener, and fails when it cannot. */
  startCommand: string;
  /** The listener's, as the agent will call it. */
  origin: string;
  /** The path of a PEM file with the listener's certificate and those in `userFile`, the user's own CA file. */
  caBundle(userFile?: string): string;
  /** Adds a file to Caveman's home, and returns its path. */
  homeFile(name: string, text: string): string;
};

/** A running session of an agent. It lasts as long as both its process and the file that announces it. */
export type OpenSession = { pid: number; file: string };

/** The edits that `disable` leaves in place until the sessions have ended. */
export type Hold = { edits: Edit[]; sessions: OpenSession[] };

/** Arguments and variables to start an agent with. */
type AgentSwitches = { args?: string[]; env?: Record<string, string> };

/** How an agent compacts, and how to make it do so at a context size of `tokens`. */
export type Compaction = CompactionTerms & {
  /** Its default model, whose prices apply when nothing names another. */
  provider: string;
  model: string;
  /** Where the user has said when it is to compact, or that it is not to. Without `cwd`, no project is looked at. */
  findUserSetting(start: { args: string[]; env: Environment; cwd?: string | undefined }): string | undefined;
  switches(tokens: number): AgentSwitches;
  pin(env: Environment, tokens: number): Pin;
};

/** An agent that is running below a session, and may have missed its launcher. */
export type Running = Pick<Launching, "args" | "env" | "cwd"> & {
  /** Whether a base URL leads to that session. */
  isProxy(url: string): boolean;
  /** Whether the last agent that was launched above it is of its own kind, so that it may be that one or its helper. */
  isBelowItself: boolean;
};

/** All that Caveman knows about one coding agent. */
export type Profile = {
  npmPackage: string;
  commandLine: CommandLine;
  /** Whether its saved login is a subscription's, as far as its files tell before it has made a call. */
  isSubscribed?(env: Environment): boolean;
  /** Makes it ask for the longer cache TTL. */
  longCache?: AgentSwitches;
  compaction?: Compaction;
  /** Makes it leave out one MCP server. */
  dropServer?(name: string): AgentSwitches;
  /** The run's arguments, and the variables to add to its environment. */
  launch(run: Launching): { args: string[]; env: Environment };
  /** Why its model calls would go round the session, if they would. */
  findBypass?(running: Running): string | undefined;
  /** What `enable` writes, in order. Whatever starts the listener comes before the address that needs it. */
  pins?(enabling: Enabling): Pin[];
  /** Whether its pins can make it trust the listener's certificate, so that it is given an https address. */
  usesTls?(env: Environment): boolean;
  /** For an agent that reloads its config while it runs: what cannot be undone without disturbing its open sessions. */
  hold?(edits: Edit[]): Hold;
};

export const SERVER_NAME = "caveman";

/** The refusal for a set-up whose model calls would go round the proxy. */
export function cannotRoute(agent: string, cause: string, fix: string): CavemanError {
  const message = `Caveman cannot see the model calls of ${agent}: ${cause}.`;
  return new CavemanError("cannot_route", { kind: "usage", message, hint: fix });
}

export const describeStop = (agent: string, cause: string): string =>
  `${agent} was stopped, because the cap could not hold: it was started by its path, and ${cause}. ` +
  "Start it by its name, or put `caveman wrap` before it.";

export function managedPin(agent: string, file: string, key: string): CavemanError {
  const cause = `${file} pins ${key}, and managed settings cannot be overridden`;
  return cannotRoute(agent, cause, "Ask your administrator to remove it. `caveman usage` works without a proxy.");
}
