import { callsNoModel, shellLine } from "../../clients/command-line.ts";
import { findPrograms } from "../../clients/launchers.ts";
import { askSession, type LaunchAnswer, type LaunchAsked } from "../../clients/nesting.ts";
import { describeStop } from "../../clients/profile.ts";
import { findBypassInHook } from "../../clients/profiles/claude/routing.ts";
import { findAgent, isSubscribed } from "../../clients/profiles/index.ts";
import type { Environment } from "../../core/environment.ts";
import { CavemanError } from "../../core/error.ts";
import { pidNamespace } from "../../core/paths.ts";
import { type Command, defineCommand } from "../command.ts";
import { log, print } from "../output.ts";

function unreachable(cause: unknown): never {
  throw new CavemanError("cannot_route", {
    kind: "usage",
    message: "This agent was started under a Caveman session that it cannot reach, so its calls would not be counted.",
    hint: "Allow connections to 127.0.0.1 if this is a sandbox, or start the agent from another shell.",
    cause,
  });
}

/** Shell code that starts the command, with the variables that differ from this process's own. */
function shellCode({ command, env }: { command: string[]; env: Environment }): string {
  const names = Object.keys({ ...process.env, ...env }).filter((name) => env[name] !== process.env[name]);
  const changes = names.map((name) => (env[name] === undefined ? ["unset", name] : ["export", `${name}=${env[name]}`]));
  return [...changes, ["exec", ...command]].map(shellLine).join("\n");
}

export const launchCommand: Command = defineCommand({
  description: "Print the shell code that starts an agent through the session at URL. Its launcher runs this.",
  examples: ["caveman __launch URL codex exec 'fix the tests'"],
  args: { json: { type: "boolean", description: "Print its arguments and variables, for an agent that has started" } },
  child: "URL AGENT [ARGS…]",
  async run({ json }, [url = "", ...command]) {
    const [name = "", ...args] = command;
    const { env, ppid } = process;
    const cwd = process.cwd();
    const [program = ""] = findPrograms(name, env, cwd);
    if (!program && !json) {
      log.error(`${name}: command not found`);
      return 127;
    }
    const found = findAgent(command);
    if (!found || callsNoModel(found.profile.commandLine, command.slice(found.argsAt)))
      return print(json ? JSON.stringify({ args, env }) : `${shellLine(["exec", program])} "$@"`);
    const asked: LaunchAsked = { command, cwd, env, pid: ppid, pidNamespace: pidNamespace() };
    const answer = await askSession<LaunchAnswer>(url, asked).catch(unreachable);
    if ("refusal" in answer) throw new CavemanError("cannot_route", { kind: "usage", message: answer.refusal });
    print(json ? JSON.stringify({ args: answer.command.slice(1), env: answer.env }) : shellCode(answer));
  },
});

export const checkRouteCommand: Command = defineCommand({
  description: "As a hook, end a Claude Code whose settings send its calls round the capped session at URL.",
  examples: ["caveman __check-route URL"],
  args: { url: { type: "positional", description: "Where to tell the session" } },
  async run({ url = "" }) {
    const cause = findBypassInHook(process.env, process.env.CLAUDE_PROJECT_DIR ?? process.cwd());
    if (!cause || isSubscribed("claude", process.env)) return 0;
    const problem = describeStop("claude", cause);
    await askSession(url, problem).catch(() => {});
    log.error(problem);
    // Claude Code exits with 0 after a blocked prompt, which a script would take for success.
    process.kill(process.ppid, "SIGTERM");
    return 2;
  },
});
