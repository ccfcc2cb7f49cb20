import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Environment, exemptLoopback } from "../core/environment.ts";
import { createScratch, type Scratch } from "../core/paths.ts";
import type { Route } from "../core/route.ts";
import { BEDROCK, routeCloud, VERTEX } from "./clouds.ts";
import { environmentLayer } from "./config/layers.ts";
import type { Launching, ServerCommand } from "./profile.ts";
import { findAgent, PROFILES, programName } from "./profiles/index.ts";
import { behindListener, listenerPrefixIn } from "./routing/journal.ts";
import {
  ANTHROPIC,
  checkUpstream,
  createRelay,
  GOOGLE,
  OPENAI,
  routeApi,
  routeTo,
  type UpstreamUrl,
} from "./upstream.ts";

/** What a launch changed for the processes below it, so that a launch down there can start from the user's own. */
export type Redirects = {
  variables: { name: string; value?: string; original?: string }[];
  upstreams: { baseUrl: string; upstream: UpstreamUrl }[];
};

export type LaunchRequest = {
  command: string[];
  env: Environment;
  cwd: string;
  proxyOrigin: string;
  /** Installs Caveman's status line and warnings, where the agent has a place for them. */
  showsStatus?: boolean;
  /** Serves `cave_retrieve`. */
  retrieveServer?: ServerCommand;
  /** Sets this launch's routes apart from those of others on the same proxy. */
  routePrefix?: string;
  /** Those of the launches that may be above this one. */
  inherited?: Redirects[];
};

export type Launch = {
  agent: string;
  command: string[];
  env: Environment;
  routes: Route[];
  redirects: Redirects;
  /** Sentences to show before the command starts. */
  notices: string[];
  /** To be called once the command has ended, or has failed to start. */
  cleanup(): void;
};

/** The address that one of Caveman's own stands for. Any other is left as it is. */
export function originalUpstream(given: UpstreamUrl, inherited: Redirects[]): UpstreamUrl {
  const found = inherited
    .flatMap(({ upstreams }) => upstreams)
    .find(({ baseUrl }) => `${given.url}/`.startsWith(`${baseUrl}/`));
  if (!found) return given;
  const rest = given.url.slice(found.baseUrl.length);
  return rest.length > 1 ? { url: found.upstream.url.replace(/\/?(?=\?|$)/, () => rest) } : found.upstream;
}

function originalEnvironment(env: Environment, inherited: Redirects[]): Environment {
  const ours = inherited
    .flatMap(({ variables }) => variables)
    .filter(({ name, value }) => value && env[name] === value);
  return { ...env, ...Object.fromEntries(ours.map(({ name, original }) => [name, original])) };
}

/** A command that is no known agent gets the variables that the providers' SDKs read. */
function launchAnyCommand(run: Launching): { args: string[]; env: Environment } {
  const layers = [environmentLayer(run.env)];
  const baseUrls = [ANTHROPIC, OPENAI, GOOGLE].map((api) => [api.variable, routeApi(run.route, api, layers)]);
  // The AI SDK, and so opencode, adds /v1 to Anthropic's own address but not to the proxy's.
  if ((run.env[ANTHROPIC.variable] || ANTHROPIC.url).replace(/\/$/, "") === ANTHROPIC.url)
    run.route(`${ANTHROPIC.prefix}/messages`, { url: `${ANTHROPIC.url}/v1/messages` }, ANTHROPIC.variable);
  // Code can give Bedrock's SDK a region that no request names, so it is routed only where the variables ask for it.
  const clouds = run.env[BEDROCK.variable] ? [VERTEX, BEDROCK] : [VERTEX];
  const cloudUrls = clouds.map((cloud) => routeCloud(run.route, cloud, layers));
  return { args: run.args, env: Object.assign(Object.fromEntries(baseUrls), ...cloudUrls) };
}

/** How to start a command so that its model calls go through the proxy. Throws where they would go round it. */
export function prepareLaunch(request: LaunchRequest): Launch {
  const { command, cwd, proxyOrigin, showsStatus = false, retrieveServer, routePrefix = "", inherited = [] } = request;
  const { agent, argsAt } = findAgent(command) ?? { agent: programName(command[0] ?? ""), argsAt: 1 };
  const env = originalEnvironment(request.env, inherited);
  const upstreams: Redirects["upstreams"] = [];
  const routes: Route[] = [];
  const notices: string[] = [];
  const exitActions: (() => void)[] = [];
  let scratch: Scratch | undefined;
  let isEnabled = false;

  // If an action fails, the folder stays: it may hold the only copy of something that the agent saved.
  function cleanup(): void {
    try {
      for (const action of exitActions.splice(0)) action();
    } catch (error) {
      scratch?.keep();
      throw error;
    }
    scratch?.remove();
  }

  const run: Launching = {
    args: command.slice(argsAt),
    env,
    cwd,
    retrieveServer,
    showsStatus,
    dropsEnabledServer: () => isEnabled && !retrieveServer,
    route(prefix, upstream, source) {
      checkUpstream(upstream, source);
      isEnabled ||= listenerPrefixIn(upstream.url) !== undefined;
      const { awsEnv: _, ...original } = behindListener(originalUpstream(upstream, inherited), source);
      const baseUrl = proxyOrigin + routePrefix + prefix;
      routes.push(routeTo(routePrefix + prefix, { ...original, awsEnv: upstream.awsEnv }));
      upstreams.push({ baseUrl, upstream: original });
      return baseUrl;
    },
    relayScript() {
      const { route, script } = createRelay(proxyOrigin);
      routes.push(route);
      return script;
    },
    scratchPath(name) {
      scratch ??= createScratch();
      return join(scratch.path, name);
    },
    scratchFile(name, content) {
      writeFileSync(run.scratchPath(name), content, { mode: 0o600 });
      return run.scratchPath(name);
    },
    notice: (text) => notices.push(text),
    onExit: (action) => exitActions.push(action),
  };

  try {
    const launched = (PROFILES.get(agent)?.launch ?? launchAnyCommand)(run);
    const variables = Object.entries(launched.env).map(([name, value]) => ({ name, value, original: env[name] }));
    return {
      agent,
      command: [...command.slice(0, argsAt), ...launched.args],
      env: { ...request.env, ...exemptLoopback(env), ...launched.env, CAVEMAN_PROXY: proxyOrigin },
      routes,
      redirects: { variables, upstreams },
      notices,
      cleanup,
    };
  } catch (error) {
    cleanup();
    throw error;
  }
}
