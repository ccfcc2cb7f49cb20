import { type ErrorKind, explain, isCavemanError, suggest } from "../core/error.ts";
import { ownEntry } from "../core/fields.ts";
import { VERSION } from "../core/version.ts";
import { type CommandLoader, invoke, usageError } from "./command.ts";
import { log, print } from "./output.ts";

type Listing = { summary: string; load: CommandLoader };

/** The commands in the order, and under the headings, of `caveman --help`. */
// biome-ignore format: a table
export const COMMAND_GROUPS: Record<string, Record<string, Listing>> = {
  "Measure": {
    demo: { summary: "Take an offline tour on a simulated session", load: async () => (await import("./demo/index.ts")).demoCommand },
    trial: { summary: "Record one agent session and report what it cost", load: async () => (await import("./sessions/trial.ts")).trialCommand },
    usage: { summary: "Show spend by day, project, branch, agent, model and more", load: async () => (await import("./spending/usage.ts")).usageCommand },
    savings: { summary: "Show what Caveman has saved, and how", load: async () => (await import("./spending/savings.ts")).savingsCommand },
    learn: { summary: "Rank what your past sessions spent most on, with fixes", load: async () => (await import("./spending/history.ts")).learnCommand },
    inspect: { summary: "Itemise what every call of an agent starts with", load: async () => (await import("./spending/inspect.ts")).inspectCommand },
  },
  "Cut and cap": {
    wrap: { summary: "Run a coding agent for less, under an optional cap", load: async () => (await import("./sessions/wrap.ts")).wrapCommand },
    budget: { summary: "Set and show limits that all your sessions share", load: async () => (await import("./spending/budget.ts")).budgetCommand },
    apply: { summary: "Make a change that learn suggests, or undo it", load: async () => (await import("./apply/index.ts")).applyMoveCommand },
    enable: { summary: "Route an agent through Caveman from now on", load: async () => (await import("./listener/routing.ts")).enableCommand },
    disable: { summary: "Undo enable", load: async () => (await import("./listener/routing.ts")).disableCommand },
    start: { summary: "Start the listener, a background proxy for enabled agents", load: async () => (await import("./listener/start.ts")).startCommand },
    stop: { summary: "Stop that listener", load: async () => (await import("./listener/routing.ts")).stopCommand },
    status: { summary: "Show running sessions, the listener and enabled agents", load: async () => (await import("./live/status.ts")).statusCommand },
    statusline: { summary: "Print one line of spend and limits, for a status bar", load: async () => (await import("./live/statusline.ts")).statuslineCommand },
    compress: { summary: "Print a short, recoverable view of a file or a pipe", load: async () => (await import("./compress.ts")).compressCommand },
    retrieve: { summary: "Print the exact original behind a handle", load: async () => (await import("./retrieve.ts")).retrieveCommand },
    mcp: { summary: "Serve the retrieve tool to an MCP client", load: async () => (await import("./mcp.ts")).mcpCommand },
  },
  "Build your own agent": {
    init: { summary: "Write a working agent with an eval", load: async () => (await import("./agent/init.ts")).initCommand },
    run: { summary: "Run an agent file and print its bill", load: async () => (await import("./agent/run.ts")).runCommand },
    eval: { summary: "Run its approved evals", load: async () => (await import("./agent/eval.ts")).evalCommand },
    build: { summary: "Lock the cheapest context plan that passes them", load: async () => (await import("./agent/build.ts")).buildCommand },
    check: { summary: "Say whether that lock still matches", load: async () => (await import("./agent/build.ts")).checkCommand },
  },
  "Maintain": {
    doctor: { summary: "Check that everything is ready to run", load: async () => (await import("./doctor.ts")).doctorCommand },
    catalog: { summary: "Show model prices, or take newer ones", load: async () => (await import("./catalog/index.ts")).catalogCommand },
    completions: { summary: "Print a completion script for bash, zsh or fish", load: async () => (await import("./completions.ts")).completionsCommand },
    purge: { summary: "Delete stored text, or everything", load: async () => (await import("./purge.ts")).purgeCommand },
  },
};

const COMMANDS: Record<string, CommandLoader> = Object.fromEntries(
  Object.values(COMMAND_GROUPS).flatMap((group) => Object.entries(group).map(([name, { load }]) => [name, load])),
);

/** Commands that Caveman starts for itself. */
const INTERNAL_COMMANDS: Record<string, CommandLoader> = {
  "__aws-credentials": async () => (await import("./aws.ts")).awsCredentialsCommand,
  "__aws-endpoint": async () => (await import("./aws.ts")).awsEndpointCommand,
  __complete: async () => (await import("./completions.ts")).createCompleteCommand(COMMANDS),
  "__check-route": async () => (await import("./sessions/launch.ts")).checkRouteCommand,
  __confine: async () => (await import("./agent/worker.ts")).confineCommand,
  __hook: async () => (await import("./live/hook.ts")).hookCommand,
  __launch: async () => (await import("./sessions/launch.ts")).launchCommand,
  __listener: async () => (await import("./listener/start.ts")).listenerCommand,
  __worker: async () => (await import("./agent/worker.ts")).workerCommand,
};

const EXIT_CODES: Record<ErrorKind, number> = { failure: 1, usage: 2, guard: 3 };

/** Not citty's, which has no headings and would load every command for its description. */
function mainHelp(): string {
  const groups = Object.entries(COMMAND_GROUPS).map(([title, commands]) =>
    [`${title}:`, ...Object.entries(commands).map(([name, { summary }]) => `${name.padEnd(11)}  ${summary}`)].join(
      "\n  ",
    ),
  );
  return [
    `caveman ${VERSION}: see what AI agents spend, cap it, and cut it.`,
    "Try `caveman demo` for a tour, `caveman learn` on your past sessions, or `caveman trial -- codex` on a new one.",
    ...groups,
    "Run `caveman COMMAND --help` for a command's options.",
  ].join("\n\n");
}

async function route([name = "help", ...argv]: string[]): Promise<unknown> {
  if (name === "help" && argv.length > 0) return route([...argv, "--help"]);
  if (["help", "--help", "-h"].includes(name)) return print(mainHelp());
  const load = ownEntry(COMMANDS, name) ?? ownEntry(INTERNAL_COMMANDS, name);
  if (load) return invoke(`caveman ${name}`, await load(), argv);
  const meant = suggest(name, [...Object.keys(COMMANDS), "--help", "--version"]);
  throw usageError("caveman", `Unknown ${name.startsWith("-") ? "option" : "command"} "${name}".`, meant);
}

/** Runs a command line and exits. This is the one place that turns an error into output and an exit code. */
export async function dispatch(argv: string[]): Promise<never> {
  const exitCode = await route(argv).catch((error: unknown) => {
    log.error(process.env.CAVEMAN_DEBUG && error instanceof Error ? error.stack : explain(error));
    return isCavemanError(error) ? EXIT_CODES[error.kind] : 1;
  });
  // An agent file may have left timers or sockets open.
  process.exit(Number(exitCode ?? 0));
}
