import { existsSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type Environment, userHome } from "../../core/environment.ts";
import { asFields, asString, type Fields } from "../../core/fields.ts";
import { foldersUpFrom } from "../../core/paths.ts";
import { RETRIEVE_TOOL_NAME } from "../../core/prompt.ts";
import { PROVIDERS } from "../../pricing/providers.ts";
import { findOption, lastValue, RESUME_PROMPT } from "../command-line.ts";
import { findText, type Layer, merge, readLayer } from "../config/layers.ts";
import { type Pin, scriptPin } from "../config/pins.ts";
import { json, nest, valueAt } from "../config/syntax.ts";
import {
  cannotRoute,
  type Enabling,
  type Launching,
  type Profile,
  SERVER_NAME,
  type ServerCommand,
} from "../profile.ts";
import { ANTHROPIC, GOOGLE, OPENAI } from "../upstream.ts";

type Setting = Omit<Pin, "file">;

const INLINE = "OPENCODE_CONFIG_CONTENT";
const CLOUD_MODEL = /^(amazon-bedrock|google-vertex-anthropic)\//;

/** opencode's SDKs want the API's version in the base URL, which other clients leave out of the same variable. */
const BUILT_IN: Record<string, (env: Environment) => string> = {
  anthropic: (env) =>
    (env[ANTHROPIC.variable] || ANTHROPIC.url).replace(/^https:\/\/api\.anthropic\.com\/?$/, `${ANTHROPIC.url}/v1`),
  openai: (env) => env[OPENAI.variable] || OPENAI.url,
  google: (env) => `${(env[GOOGLE.variable] || GOOGLE.url).replace(/\/(v1beta\/?)?$/, "")}/v1beta`,
};

const refuse = (cause: string, fix: string): Error => cannotRoute("opencode", cause, fix);
const filesIn = (folder: string): string[] => ["opencode.jsonc", "opencode.json"].map((name) => join(folder, name));

const userFolder = (env: Environment): string =>
  join(env.XDG_CONFIG_HOME || join(userHome(env), ".config"), "opencode");
const userFiles = (env: Environment): string[] => [...filesIn(userFolder(env)), join(userFolder(env), "config.json")];

const hasPluginLibrary = (env: Environment): boolean =>
  existsSync(join(userFolder(env), "node_modules/@opencode-ai/plugin"));

/** Strongest first. */
function configFiles({ env, cwd }: Launching): string[] {
  const above = foldersUpFrom(cwd);
  const top = above.findIndex((folder) => existsSync(join(folder, ".git")));
  const project = env.OPENCODE_DISABLE_PROJECT_CONFIG ? [] : above.slice(0, top < 0 ? undefined : top + 1);
  const dotFolders = [userHome(env), ...project.toReversed()].map((folder) => join(folder, ".opencode"));
  const folders = [...(env.OPENCODE_CONFIG_DIR ? [env.OPENCODE_CONFIG_DIR] : []), ...dotFolders, ...project];
  return [
    ...folders.flatMap(filesIn),
    ...(env.OPENCODE_CONFIG ? [resolve(cwd, env.OPENCODE_CONFIG)] : []),
    ...userFiles(env),
  ];
}

function readLogins(env: Environment): Fields {
  return readLayer(join(env.XDG_DATA_HOME || join(userHome(env), ".local/share"), "opencode/auth.json")).values;
}

function listProviders(env: Environment, layers: Layer[]): string[] {
  const configured = layers.flatMap(({ values }) => Object.keys(asFields(values.provider)));
  const keyed = Object.keys(PROVIDERS).filter((id) => PROVIDERS[id]?.keyVariables.some((name) => env[name]));
  return [...new Set([...configured, ...Object.keys(readLogins(env)), ...keyed])];
}

/** Only for providers that the user has: naming another would add its models, and could change the default one. */
function baseUrls({ env, route }: Pick<Launching, "env" | "route">, layers: Layer[]): Setting[] {
  const logins = readLogins(env);
  return listProviders(env, layers).flatMap((id) => {
    const path = ["provider", id, "options", "baseURL"];
    const pinned = findText(layers, ...path);
    const url = pinned?.text.replace(/\{env:([^}]+)\}/g, (_, name) => env[name] ?? "") || BUILT_IN[id]?.(env);
    // A subscription's plugin sends its calls to an address of its own, and other placeholders are opencode's to fill.
    if (!url || url.includes("{") || valueAt(logins, [id, "type"]) === "oauth") return [];
    const prefix = `/${encodeURIComponent(id)}/api`;
    return [{ path, value: route(prefix, { url }, pinned?.source ?? `the ${id} provider's variable`) }];
  });
}

function serverSettings({ command, args, env }: ServerCommand, layers: Layer[]): Setting[] {
  const entry = { path: ["mcp", SERVER_NAME], value: { type: "local", command: [command, ...args], environment: env } };
  const tool = `${SERVER_NAME}_${RETRIEVE_TOOL_NAME}`;
  const forEveryTool = findText(layers, "permission")?.text;
  const permission = forEveryTool
    ? { path: ["permission"], value: { "*": forEveryTool, [tool]: "allow" } }
    : { path: ["permission", tool], value: "allow" };
  return [entry, permission];
}

const asPlugin = (script: string): string => `${script}\nexport const caveman = async () => ({});\n`;

/**
 * The relay covers the providers that no base URL moves. But any plugin makes opencode wait until it has installed its
 * plugin library, over a minute when offline, so without that library the relay is added only for such a provider.
 */
function relayPlugin(run: Launching, providers: string[], routed: Setting[]): string[] {
  const allRouted = routed.length > 0 && providers.every((id) => routed.some(({ path }) => path[1] === id));
  if (allRouted && !hasPluginLibrary(run.env)) return [];
  if (!allRouted && findOption(run.args, "--pure")) {
    throw refuse("--pure switches off the plugin that diverts them", "Leave out --pure.");
  }
  return [pathToFileURL(run.scratchFile("caveman.mjs", asPlugin(run.relayScript()))).href];
}

const CAP_FILE = "the-cap-cannot-hold-with-plugins-off";
const isCapPlugin = (entry: unknown): boolean => `${entry}`.includes(CAP_FILE);
const inlineConfig = (env: Environment): Fields => json.parse(env[INLINE] ?? "", INLINE);

/**
 * The variable that gives the relay to an opencode that misses its launcher. It names the plugin through a file whose own
 * name ends in OPENCODE_PURE, so with plugins off there is no such file, and opencode does not start.
 */
export function withCapPlugin(env: Environment, scratch: string, relayScript: string): Environment {
  const plugin = join(scratch, "caveman-cap.mjs");
  if (!existsSync(plugin)) {
    for (const off of ["", "0", "false"])
      writeFileSync(join(scratch, `${CAP_FILE}-${off}`), pathToFileURL(plugin).href);
    writeFileSync(plugin, asPlugin(relayScript), { mode: 0o600 });
  }
  const own = inlineConfig(env);
  const entry = `{file:${join(scratch, CAP_FILE)}-{env:OPENCODE_PURE}}`;
  return { [INLINE]: JSON.stringify({ ...own, plugin: [own.plugin ?? [], entry].flat() }) };
}

export function withoutCapPlugin(env: Environment): Environment {
  if (!isCapPlugin(env[INLINE])) return {};
  const { plugin, ...rest } = inlineConfig(env);
  const own = [plugin ?? []].flat().filter((entry) => !isCapPlugin(entry));
  const config = own.length > 0 ? { ...rest, plugin: own } : rest;
  return { [INLINE]: Object.keys(config).length > 0 ? JSON.stringify(config) : undefined };
}

/**
 * No setting makes opencode trust a certificate, so a plugin does that, for the listener's address alone. Without the
 * plugin, opencode sends nothing to that address. The plugin also starts the listener before each call.
 */
function trustPlugin({ origin, server, caBundle, homeFile }: Enabling): string {
  const script = `import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";

const { origin, caFile, server } = ${JSON.stringify({ origin, caFile: caBundle(), server })};
const direct = globalThis.fetch;

async function trusting(input, init) {
  if (URL.parse(input.url ?? input)?.origin !== origin) return direct(input, init);
  const env = { ...process.env, ...server.env };
  const message = await new Promise((resolve) => {
    execFile(server.command, ["start"], { env }, (error, _, stderr) => resolve(error && (stderr || error.message)));
  });
  if (message) return Response.json({ type: "error", error: { type: "listener_failed", message } }, { status: 400 });
  return direct(input, { ...init, tls: { ca: readFileSync(caFile, "utf8"), rejectUnauthorized: true } });
}

globalThis.fetch = Object.assign(trusting, direct);
export const caveman = async () => ({});
`;
  return pathToFileURL(homeFile("opencode-plugin.mjs", script)).href;
}

/** With plugins off, opencode still imports the files in its tool folder. This one adds no tool, and never fails. */
function pluginLoader(env: Environment, pluginUrl: string): Pin {
  const comment = "// Written by `caveman enable opencode`, and removed by `caveman disable opencode`.";
  return scriptPin(
    join(userFolder(env), "tools/caveman-listener.js"),
    `${comment}\nawait import(${JSON.stringify(pluginUrl)}).catch(() => {});\n`,
  );
}

/** With a plugin, an opencode that is offline would retry the download of its plugin library for a minute at each start. */
function noInstallRetries(env: Environment): Pin[] {
  const pin = { file: join(userFolder(env), ".npmrc"), path: ["fetch-retries"], value: "0" };
  return hasPluginLibrary(env) ? [] : [pin];
}

export const opencode: Profile = {
  npmPackage: "opencode-ai",
  commandLine: {
    housekeeping: "auth providers mcp models upgrade uninstall completion stats export import session",
    flags: "-c --continue --fork --share --pure --thinking --print-logs --dangerously-skip-permissions",
    lists: "-f --file",
    once: "-c --continue -s --session --fork --title --prompt --command -f --file",
    sessionHeader: "x-session-id",
    resume({ id, options, words }) {
      const session = id ? ["--session", id] : ["--continue"];
      return words[0] === "run" ? ["run", ...options, ...session, RESUME_PROMPT] : [...words, ...options, ...session];
    },
  },

  launch(run) {
    const own = { source: INLINE, values: inlineConfig(run.env) };
    const layers = [own, ...configFiles(run).map((file) => readLayer(file))];
    const model = lastValue(run.args, "-m", "--model") ?? findText(layers, "model")?.text ?? "";
    if (CLOUD_MODEL.test(model))
      throw refuse(`${model} uses a cloud's own API`, "Choose another provider with --model.");
    if (run.args[0] === "attach" || findOption(run.args, "--attach")) {
      throw refuse("the server that it attaches to makes them", "Run `opencode serve` under Caveman instead.");
    }
    const routed = baseUrls(run, layers);
    const settings = [...routed, ...(run.retrieveServer ? serverSettings(run.retrieveServer, layers) : [])];
    if (run.dropsEnabledServer()) settings.push({ path: ["mcp", SERVER_NAME], value: { enabled: false } });
    const providers = [...listProviders(run.env, layers), ...(model ? model.split("/", 1) : [])];
    const plugin = [own.values.plugin ?? [], relayPlugin(run, providers, routed)].flat();
    const config = merge(own.values, ...settings.map(({ path, value }) => nest(path, value) as Fields), { plugin });
    return { args: run.args, env: { [INLINE]: JSON.stringify(config) } };
  },

  findBypass: ({ env, isBelowItself }) =>
    isBelowItself || isCapPlugin(env[INLINE]) ? undefined : `it has an ${INLINE} of its own, or none`,

  usesTls: () => true,

  pins(enabling) {
    const files = userFiles(enabling.env);
    const layers = files.map((file) => readLayer(file));
    const routed = baseUrls(enabling, layers);
    if (routed.length === 0) {
      const cause = "it has no key for Anthropic, OpenAI or Google, and no provider with a baseURL";
      throw refuse(cause, "Add one with `opencode providers login`, or use `caveman wrap opencode`, which needs none.");
    }
    enabling.notice(
      `Routed providers: ${routed.map(({ path }) => asString(path[1])).join(", ")}. Enable it again after adding one.`,
    );
    const file = files.find(existsSync) ?? (files[1] as string);
    const plugin = { path: ["plugin", 0], value: trustPlugin(enabling) };
    const settings = [...serverSettings(enabling.server, layers), plugin, ...routed];
    return [
      ...noInstallRetries(enabling.env),
      pluginLoader(enabling.env, plugin.value),
      ...settings.map((setting) => ({ file, ...setting })),
    ];
  },
};
