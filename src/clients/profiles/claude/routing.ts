// Which upstream Claude Code's settings choose, and the variables that put the proxy in its place.
import { type Environment, exemptLoopback, OUTBOUND_PROXY_VARIABLES } from "../../../core/environment.ts";
import { CLOUD_APIS, chosenCloud, findSwitch, routeCloud, settingsVariables } from "../../clouds.ts";
import { findOption, lastValue } from "../../command-line.ts";
import { environmentLayer, envSection, findText, type Layer, mergeVariables, readLayer } from "../../config/layers.ts";
import { cannotRoute, type Launching, managedPin, type Running } from "../../profile.ts";
import { listenerPrefixIn } from "../../routing/journal.ts";
import { ANTHROPIC, routeApi } from "../../upstream.ts";
import { givenSettings, managedFiles, settingsFiles, variablesIn } from "./settings.ts";

export const BASE_URL_VARIABLES = [ANTHROPIC, ...CLOUD_APIS].map(({ variable }) => variable);
const UNSUPPORTED_CLOUDS = {
  CLAUDE_CODE_USE_MANTLE: "Amazon Bedrock's Mantle endpoint",
  CLAUDE_CODE_USE_ANTHROPIC_AWS: "Claude Platform on AWS",
  CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD: "Claude Platform on Google Cloud",
  CLAUDE_CODE_USE_FOUNDRY: "Microsoft Foundry",
};
export const REMOTE_CONTROL = "Claude Code's Remote Control does not work through a proxy.";

export const refuse = (cause: string, fix: string): Error => cannotRoute("claude", cause, fix);

function refuseCloudModes(layers: Layer[]): void {
  for (const [name, service] of Object.entries(UNSUPPORTED_CLOUDS)) {
    const layer = findSwitch(layers, name);
    if (!layer) continue;
    const fix = `Remove ${name} to use the Anthropic API. \`caveman usage\` works without a proxy.`;
    throw refuse(`${name} in ${layer.source} sends them to ${service}`, fix);
  }
}

/** The variables that point Claude Code at the proxy. `settings` are its own, strongest first. */
export function routeClaude(routing: Pick<Launching, "env" | "route">, settings: Layer[]): Record<string, string> {
  const managed = managedFiles().map((file) => settingsVariables(readLayer(file)));
  const layers = [...managed, ...settings.map(settingsVariables), environmentLayer(routing.env)];
  refuseCloudModes(layers);
  const variables = mergeVariables(layers);
  const outbound = OUTBOUND_PROXY_VARIABLES.find((name) => variables[name]);
  if (outbound && !OUTBOUND_PROXY_VARIABLES.some((name) => routing.env[name])) {
    const cause = `they must go through the ${outbound} in ${findText(layers, outbound)?.source}, which only it reads`;
    throw refuse(cause, `Export the same ${outbound} in your shell, so that Caveman uses it too.`);
  }
  // Some versions switch tool search off for any address but Anthropic's. Behind a gateway, it was off already.
  const wasDirect = (variables[ANTHROPIC.variable] || ANTHROPIC.url).startsWith(ANTHROPIC.url);
  const cloud = chosenCloud(layers);
  const baseUrls = {
    [ANTHROPIC.variable]: routeApi(routing.route, ANTHROPIC, layers),
    ...(cloud && routeCloud(routing.route, cloud, layers)),
  };
  for (const name of Object.keys(baseUrls)) {
    const pinned = findText(managed, name);
    if (pinned) throw managedPin("claude", pinned.source, name);
  }
  return {
    ...(wasDirect && !cloud && variables.ENABLE_TOOL_SEARCH === undefined && { ENABLE_TOOL_SEARCH: "true" }),
    ...(outbound && exemptLoopback(variables)),
    ...baseUrls,
  };
}

const NOT_POINTED = "nothing points it at the proxy";

/** A base URL in the environment is left alone: the command that set it may be a proxy in front of Caveman's. */
export function findClaudeBypass({ args, env, cwd, isProxy }: Running): string | undefined {
  const skipsHooks = findOption(args, "--bare", "--safe-mode") || env.CLAUDE_CODE_SIMPLE;
  if (!skipsHooks && !findOption(args, "-p", "--print", "--input-format")) return undefined;
  const given = givenSettings(lastValue(args, "--settings") ?? "{}", cwd);
  const settings = [
    ...managedFiles().map(variablesIn),
    envSection(given),
    ...settingsFiles({ args, env, cwd }).map(variablesIn),
  ];
  const { variable } = chosenCloud([...settings, environmentLayer(env)]) ?? ANTHROPIC;
  const pinned = findText(settings, variable);
  if (!pinned) return env[variable] ? undefined : NOT_POINTED;
  // The listener hands a session its calls, once a hook has said which session they belong to.
  const isRouted = isProxy(pinned.text) || (!skipsHooks && listenerPrefixIn(pinned.text));
  return isRouted ? undefined : `${pinned.source} sets its base URL`;
}

/** The same for a hook, which has the variables in force but not the arguments. */
export function findBypassInHook(env: Environment, cwd: string): string | undefined {
  const { variable } = chosenCloud([environmentLayer(env)]) ?? ANTHROPIC;
  const url = env[variable];
  if (!url) return NOT_POINTED;
  if (listenerPrefixIn(url)) return undefined;
  const layers = [...managedFiles(), ...settingsFiles({ args: [], env, cwd })].map(variablesIn);
  const pinned = layers.find(({ values }) => values[variable] === url);
  return pinned && `${pinned.source} sets its base URL`;
}
