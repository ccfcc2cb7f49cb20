import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { Environment } from "../core/environment.ts";
import { attempt } from "../core/error.ts";
import { cavemanHome, privateFolder } from "../core/paths.ts";
import { shellLine } from "./command-line.ts";
import { readUtf8 } from "./config/files.ts";
import { writeLauncherFolder } from "./launchers.ts";
import { PROFILES } from "./profiles/index.ts";
import { withCapPlugin, withoutCapPlugin } from "./profiles/opencode.ts";

// A script can start an agent without its launcher: by its path, or from a folder that it puts first on the PATH.
// Only inherited variables reach that far, so four of them cover what they can. `process-watch.ts` stops the rest.

const SCRIPT_SHELL = "caveman-script-shell";
const PRELOAD = "caveman-preload.cjs";
const PLUGIN = "caveman-plugin";
const ASK_VARIABLE = "CAVEMAN_ASK";

/** npm puts `node_modules/.bin` first on the PATH, and then runs this as its shell. It runs the user's own in turn. */
function writeScriptShell(scratch: string, ask: string[]): string {
  const launchers = [...PROFILES.keys()].map((agent) => {
    const folder = shellLine([writeLauncherFolder(join(scratch, agent), ask, [agent])]);
    return `command -v ${agent} >/dev/null && PATH=${folder}:$PATH`;
  });
  const script = String.raw`#!/bin/sh
${launchers.join("\n")}
own=$(cat .npmrc "$npm_config_local_prefix/.npmrc" pnpm-workspace.yaml "$npm_config_userconfig" "$HOME/.npmrc" "$npm_config_globalconfig" 2>/dev/null |
  sed -n 's/^[^#;a-z]*script-*[sS]hell *[=:] *//p' | head -n 1 | tr -d "\r\"'")
[ -n "$own" ] || own=/bin/sh
exec "$own" "$@"
`;
  writeFileSync(join(scratch, SCRIPT_SHELL), script, { mode: 0o700 });
  return join(scratch, SCRIPT_SHELL);
}

/**
 * Node loads this before any script. If that script is an agent from npm, it takes the arguments and variables that
 * the launcher would have given. It is kept in Caveman's home, because Node does not start once the file is gone.
 */
function writePreload(): string {
  const packages = Object.fromEntries([...PROFILES].map(([agent, { npmPackage }]) => [agent, npmPackage]));
  const script = `const packages = ${JSON.stringify(packages)};
const script = process.argv[1] || "";
const agent = require("path").basename(script, ".js");
const ask = process.env.${ASK_VARIABLE};
const isAgent = () => require("fs").realpathSync(script).includes("/node_modules/" + packages[agent] + "/");
if (ask && Object.keys(packages).includes(agent) && require("fs").existsSync(script) && isAgent()) {
  const [program, command, ...rest] = JSON.parse(ask);
  const words = [command, "--json", ...rest, agent, ...process.argv.slice(2)];
  const { status, stdout } = require("child_process").spawnSync(program, words, { stdio: ["ignore", "pipe", 2], maxBuffer: Infinity });
  if (status !== 0) process.exit(status || 1);
  const { args, env } = JSON.parse(stdout);
  process.argv.splice(2, Infinity, ...args);
  for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
  Object.assign(process.env, env);
}
`;
  const path = join(privateFolder(cavemanHome()), PRELOAD);
  if (readUtf8(path) === script) return path;
  // Sessions that start together each write a draft of their own.
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, script, { mode: 0o600 });
  renameSync(draft, path);
  return path;
}

/** Claude Code is no Node script, but loads a plugin that a variable names. Its hook stops a prompt that would escape. */
function writePlugin(scratch: string, check: string[]): string {
  const folder = join(scratch, PLUGIN);
  if (existsSync(folder)) return folder;
  const hooks = { UserPromptSubmit: [{ hooks: [{ type: "command", command: shellLine(["exec", ...check]) }] }] };
  mkdirSync(join(folder, ".claude-plugin"), { recursive: true });
  writeFileSync(join(folder, ".claude-plugin/plugin.json"), JSON.stringify({ name: "caveman-cap", hooks }));
  return folder;
}

export type Fallbacks = {
  scratch: string;
  sessionUrl: string;
  /** Sends the calls of an opencode to the session. There is one only under a cap. */
  relayScript: string | undefined;
};

/**
 * The variables for a command, which is `agent` if it is one. An agent gets none that is aimed at itself, and none that
 * names a file for Node or npm to load, since its sandbox may hide that file from its commands.
 */
export function writeFallbacks(
  { scratch, sessionUrl, relayScript }: Fallbacks,
  env: Environment,
  agent?: string,
): Environment {
  const ask = [process.execPath, "__launch", `${sessionUrl}/launch`];
  const hasShell = env.npm_config_script_shell || env.NPM_CONFIG_SCRIPT_SHELL;
  const npm = hasShell || agent ? {} : { npm_config_script_shell: writeScriptShell(scratch, ask) };
  if (!relayScript) return npm;
  const plugin = writePlugin(scratch, [process.execPath, "__check-route", `${sessionUrl}/refuse`]);
  // A cap works without a home that can be written. An agent that then escapes is named at the end.
  const preload = agent ? undefined : attempt(writePreload);
  return {
    ...npm,
    ...(preload && {
      [ASK_VARIABLE]: JSON.stringify(ask),
      NODE_OPTIONS: `${env.NODE_OPTIONS ?? ""} --require=${JSON.stringify(preload)}`.trimStart(),
    }),
    ...(agent !== "claude" && {
      CLAUDE_CODE_PLUGIN_DIRS: [env.CLAUDE_CODE_PLUGIN_DIRS, plugin].filter(Boolean).join(delimiter),
    }),
    // Config that does not parse is for opencode to report.
    ...(agent !== "opencode" && attempt(() => withCapPlugin(env, scratch, relayScript))),
  };
}

/** The variables without what this session, or one above it, added there. */
export function withoutFallbacks(env: Environment): Environment {
  const { NODE_OPTIONS: options, CLAUDE_CODE_PLUGIN_DIRS: plugins, npm_config_script_shell: shell } = env;
  const ownPlugins = plugins?.split(delimiter).filter((folder) => !folder.endsWith(PLUGIN));
  const restored: Environment = {
    ...attempt(() => withoutCapPlugin(env)),
    [ASK_VARIABLE]: undefined,
    NODE_OPTIONS: options?.replace(new RegExp(` ?--require="(\\\\.|[^"])*${PRELOAD}"`, "g"), ""),
    CLAUDE_CODE_PLUGIN_DIRS: ownPlugins?.join(delimiter),
    npm_config_script_shell: shell?.endsWith(SCRIPT_SHELL) ? undefined : shell,
  };
  return Object.fromEntries(
    Object.entries({ ...env, ...restored }).filter(([name, value]) => value || !(name in restored)),
  );
}
