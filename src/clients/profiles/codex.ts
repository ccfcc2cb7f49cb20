import { existsSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { type Environment, userHome } from "../../core/environment.ts";
import { attempt } from "../../core/error.ts";
import { asFields, type Fields } from "../../core/fields.ts";
import { sha256 } from "../../core/hash.ts";
import { foldersUpFrom } from "../../core/paths.ts";
import { findOption, firstWord, lastValue, RESUME_PROMPT, takeOption } from "../command-line.ts";
import { findText, findValue, type Layer, readLayer } from "../config/layers.ts";
import type { Pin } from "../config/pins.ts";
import { inlineToml, nest, toml, valueAt } from "../config/syntax.ts";
import { isOwnSetting, LISTENER_EVENTS, WARNING_EVENTS, warningHook } from "../hooks.ts";
import {
  type Compaction,
  cannotRoute,
  type Enabling,
  type Launching,
  managedPin,
  type Profile,
  SERVER_NAME,
  type ServerCommand,
} from "../profile.ts";
import { listenerPrefixIn } from "../routing/journal.ts";
import { LISTENER_VARIABLES } from "../routing/listener.ts";
import { OPENAI, showUrl } from "../upstream.ts";

const CHATGPT_URL = "https://chatgpt.com/backend-api/codex";

const refuse = (cause: string, fix: string): Error => cannotRoute("codex", cause, fix);
export const codexConfigFile = (env: Environment, name = "config.toml"): string =>
  join(env.CODEX_HOME || join(userHome(env), ".codex"), name);
const systemLayer = (): Layer => readLayer("/etc/codex/config.toml", toml);

/** Codex reads a `-c` value as TOML, or else as plain text. */
function overrideLayer(override: string): Layer {
  const [key = "", text = ""] = override.split(/=(.*)/s).map((part) => part.trim());
  const value = attempt(() => toml.parse(`value = ${text}`, "-c").value) ?? text.replace(/^["']+|["']+$/g, "");
  return { source: `-c ${key}`, values: nest(key.split("."), value) as Fields };
}

/** Strongest first. A project's own config cannot choose a provider or its address. */
export function readConfigLayers({ args, env }: Pick<Launching, "args" | "env">, overrides: string[]): Layer[] {
  const user = findOption(args, "--ignore-user-config") ? [] : [readLayer(codexConfigFile(env), toml)];
  const name = lastValue(args, "-p", "--profile");
  const inline = (profile: string): Layer[] =>
    user.map(({ source, values }) => ({ source, values: asFields(valueAt(values, ["profiles", profile])) }));
  const profile = name ? [readLayer(codexConfigFile(env, `${name}.config.toml`), toml), ...inline(name)] : [];
  return [...overrides.map(overrideLayer).reverse(), ...profile, ...user, systemLayer()];
}

/** The key that holds the chosen provider's base URL. */
function baseUrlPath(layers: Layer[]): string[] {
  const chosen = findText(layers, "model_provider")?.text ?? "openai";
  return chosen === "openai" ? ["openai_base_url"] : ["model_providers", chosen, "base_url"];
}

/** The key that moves the chosen provider. A provider of Caveman's own would hide the user's earlier sessions. */
function routeCodex(
  { env, route, notice }: Pick<Launching, "env" | "route" | "notice">,
  ownLayers: Layer[],
): { path: string[]; value: string } {
  const managed = readLayer("/etc/codex/managed_config.toml", toml);
  const layers = [managed, ...ownLayers];
  const chosen = findText(layers, "model_provider");
  const isOpenAi = !chosen || chosen.text === "openai";
  const path = baseUrlPath(layers);
  const pinned = findText(layers, ...path);
  if (pinned?.source === managed.source) throw managedPin("codex", managed.source, path.join("."));
  const isDefined = isOpenAi || layers.some(({ values }) => valueAt(values, path.slice(0, 2)));
  if (!isOpenAi && (!isDefined || chosen.text === "amazon-bedrock")) {
    const cause = `${chosen.source} chooses the provider "${chosen.text}", whose address cannot be overridden`;
    throw refuse(cause, "Use the openai provider, or one under model_providers that has a base_url.");
  }
  const exported = isOpenAi && !pinned ? env[OPENAI.variable] : undefined;
  const url = pinned?.text ?? exported;
  const value = route(
    OPENAI.prefix,
    url ? { url } : { url: OPENAI.url, chatGptUrl: CHATGPT_URL },
    pinned?.source ?? OPENAI.variable,
  );
  if (exported) notice(`Codex's calls go to ${showUrl(exported)}, from ${OPENAI.variable}.`);
  return { path, value };
}

/** Codex hides an MCP tool and asks before each call unless told otherwise. `required` makes it wait for the server. */
function serverEntry(server: ServerCommand): Fields {
  return {
    ...server,
    required: true,
    default_tools_approval_mode: "approve",
    omit_tools_from: ["deferred", "code_mode"],
  };
}

const SCRIPTED = ["exec", "e", "review"];
/** Its other ways to call a model. The empty word is its full-screen interface. */
const INTERACTIVE = ["", "resume", "fork", "mcp-server", "app-server"];
/** What Codex calls the place of a hook that is given with `-c`. */
const OVERRIDES_FILE = "/<session-flags>/config.toml";

/**
 * Caveman's hook for an event, as the first in `file`. Codex runs a hook only if `hooks.state` holds its hash: that of
 * its JSON, with sorted keys and the defaults filled in. So the entry vouches for this one command and no other.
 */
function hookEntry(event: string, file: string): { group: Fields; key: string; trust: Fields } {
  const name = event.replace(/\B[A-Z]/g, "_$&").toLowerCase();
  const { command, type } = warningHook();
  // Codex allows three seconds at most for the end of a session.
  const timeout = event === "SessionEnd" ? 3 : 10;
  const identity = { event_name: name, hooks: [{ async: false, command, timeout, type }] };
  return {
    group: { hooks: [{ type, command, timeout }] },
    key: `${file}:${name}:0:0`,
    trust: { trusted_hash: `sha256:${sha256(JSON.stringify(identity))}` },
  };
}

function hookOverrides(): string[] {
  const entries = WARNING_EVENTS.map((event) => ({ event, ...hookEntry(event, OVERRIDES_FILE) }));
  const state = Object.fromEntries(entries.map(({ key, trust }) => [key, trust]));
  return [
    ...entries.map(({ event, group }) => `hooks.${event}=${inlineToml([group])}`),
    `hooks.state=${inlineToml(state)}`,
  ];
}

/** Codex trusts a hook by its position, so one is added only where it moves none of the user's own. */
function hookPins({ env, notice }: Enabling, config: Layer): Pin[] {
  const file = codexConfigFile(env, "hooks.json");
  const saved = readLayer(file);
  // Codex complains of hooks that are kept in both files.
  const usesConfig = Object.keys(asFields(config.values.hooks)).some((key) => key !== "state");
  const isFree = (event: string): boolean => [findValue([saved], "hooks", event) ?? []].flat().every(isOwnSetting);
  const events = usesConfig ? [] : LISTENER_EVENTS.filter(isFree);
  if (events.length < LISTENER_EVENTS.length)
    notice("Codex has hooks of your own, so it may miss Caveman's warnings. `caveman wrap codex` shows them all.");
  const knownAs = env.CODEX_HOME && existsSync(dirname(file)) ? join(realpathSync(dirname(file)), "hooks.json") : file;
  return events.flatMap((event) => {
    const { group, key, trust } = hookEntry(event, knownAs);
    return [
      { file: config.source, path: ["hooks", "state", key], value: trust },
      { file, path: ["hooks", event, 0], value: group },
    ];
  });
}

function isSubscribed(env: Environment): boolean {
  const { values } = readLayer(codexConfigFile(env, "auth.json"));
  const usesKey = values.auth_mode ? values.auth_mode !== "chatgpt" : values.OPENAI_API_KEY;
  return !env.CODEX_API_KEY && !usesKey && Boolean(valueAt(values, ["tokens", "access_token"]));
}

const COMPACTION_KEY = "model_auto_compact_token_limit";

const compaction: Compaction = {
  provider: "openai",
  model: "gpt-6.3-astra",
  defaultTokens: 244_800,
  leastTokens: 80_000,
  keptTokens: 5000,
  lostTokens: 60_000,
  usual: { startTokens: 20_000, growthTokens: 1500, coldShare: 0.02 },
  findUserSetting({ args, env, cwd }) {
    const folders = cwd ? foldersUpFrom(resolve(cwd, lastValue(args, "-C", "--cd") ?? "")) : [];
    const files = ["/etc/codex/managed_config.toml", ...folders.map((folder) => join(folder, ".codex/config.toml"))];
    const own = readConfigLayers({ args, env }, takeOption(args, "-c", "--config").values);
    return [...own, ...files.map((file) => readLayer(file, toml))].find(({ values }) => COMPACTION_KEY in values)
      ?.source;
  },
  switches: (tokens) => ({ args: ["-c", `${COMPACTION_KEY}=${tokens}`] }),
  pin: (env, tokens) => ({ file: codexConfigFile(env), path: [COMPACTION_KEY], value: tokens }),
};

export const codex: Profile = {
  npmPackage: "@openai/codex",
  commandLine: {
    housekeeping:
      "login logout mcp plugin completion update doctor sandbox features archive unarchive delete apply help",
    flags: `--last --all --json --search --trust --yolo --full-auto --worktree --strict-config --approve-for-me --no-daemon
      --no-alt-screen --skip-git-repo-check --ignore-user-config --ignore-rules --include-non-interactive --uncommitted
      --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust`,
    lists: "-i --image",
    once: "--last --all --include-non-interactive -i --image --worktree --uncommitted --base --commit --title",
    sessionHeader: "session-id",
    resume: ({ id = "--last", options, words: [first = ""] }) =>
      SCRIPTED.includes(first) ? ["exec", ...options, "resume", id, RESUME_PROMPT] : [...options, "resume", id],
  },

  isSubscribed,
  compaction,
  dropServer: (name) => ({ args: ["-c", `mcp_servers.${name}.enabled=false`] }),

  launch(run) {
    const elsewhere = findOption(run.args, "--oss", "--cloud", "--remote");
    if (elsewhere) throw refuse(`${elsewhere} sends them elsewhere`, `Leave out ${elsewhere}.`);
    // The user's overrides move to the front with ours: a subcommand's would replace them, and the last one wins.
    const { values: overrides, rest } = takeOption(run.args, "-c", "--config");
    const { path, value } = routeCodex(run, readConfigLayers(run, overrides));
    overrides.push(`${path.join(".")}=${inlineToml(value)}`);
    if (run.retrieveServer) overrides.push(`mcp_servers.${SERVER_NAME}=${inlineToml(serverEntry(run.retrieveServer))}`);
    if (run.dropsEnabledServer()) overrides.push(`mcp_servers.${SERVER_NAME}={ command = "true", enabled = false }`);
    const hasGivenHooks = overrides.some((override) => /^\s*hooks\b/.test(override));
    if (run.showsStatus && !hasGivenHooks && !SCRIPTED.includes(firstWord(codex.commandLine, rest)))
      overrides.push(...hookOverrides());
    const env = path.length === 1 ? { [OPENAI.variable]: value } : {};
    return { args: [...overrides.flatMap((override) => ["-c", override]), ...rest], env };
  },

  findBypass({ args, env, isProxy, isBelowItself }) {
    const word = firstWord(codex.commandLine, args);
    const isHelper = isBelowItself || args.some((arg) => /^(--codex-run-as|generate-|daemon$)/.test(arg));
    if (!SCRIPTED.includes(word) && (isHelper || !INTERACTIVE.includes(word))) return undefined;
    const layers = readConfigLayers({ args, env }, takeOption(args, "-c", "--config").values);
    const url = findText(layers, ...baseUrlPath(layers))?.text ?? "";
    return isProxy(url) || listenerPrefixIn(url) ? undefined : "it takes its base URL from no variable";
  },

  pins(enabling) {
    const file = codexConfigFile(enabling.env);
    const entry = { ...serverEntry(enabling.server), env_vars: LISTENER_VARIABLES };
    const config = readLayer(file, toml);
    return [
      ...hookPins(enabling, config),
      { file, path: ["mcp_servers", SERVER_NAME], value: entry },
      { file, ...routeCodex(enabling, [config, systemLayer()]) },
    ];
  },
};
