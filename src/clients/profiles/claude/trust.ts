// How an enabled Claude Code reaches the listener. It trusts one extra CA file, and a project or an administrator can name
// another in place of the listener's. Nothing adds to that file in a running session, so such a session has to use http:
// - A plugin moves it there, for as long as the listener is known to be the program on the port.
// - An organization's Claude Code lets no user's plugin change its base URL, so there `enable` pins the http address.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../../core/environment.ts";
import { attempt } from "../../../core/error.ts";
import { asFields } from "../../../core/fields.ts";
import { shellLine } from "../../command-line.ts";
import { findText, findValue, readLayer } from "../../config/layers.ts";
import { type Pin, scriptPin } from "../../config/pins.ts";
import { type Enabling, SERVER_NAME } from "../../profile.ts";
import { refuse } from "./routing.ts";
import {
  claudeFolder,
  claudeSettingsFile,
  claudeStateFile,
  managedFiles,
  projectFiles,
  variablesIn,
} from "./settings.ts";

const NAME = `${SERVER_NAME}-listener`;
export const CA_VARIABLE = "NODE_EXTRA_CA_CERTS";

function belongsToOrganization(env: Environment): boolean {
  const saved = [claudeStateFile(env), join(claudeFolder(env), ".credentials.json")].map((file) => readLayer(file));
  const plans = [
    findValue(saved, "oauthAccount", "organizationType"),
    findValue(saved, "claudeAiOauth", "subscriptionType"),
  ];
  const policies = [...managedFiles(), join(claudeFolder(env), "remote-settings.json")];
  return /team|enterprise/.test(plans.join()) || policies.some(existsSync);
}

/** The settings file whose CA file keeps an organization's Claude Code from using https, here or in a known project. */
export function findForeignCa(env: Environment): string | undefined {
  if (!belongsToOrganization(env)) return undefined;
  const managed = managedFiles().map((file) => readLayer(file));
  const pinned = findText(managed, "env", CA_VARIABLE)?.source;
  // Over http, only the hooks keep the key from another program on the port.
  const settings = [...managed, readLayer(claudeSettingsFile(env))];
  const noHooks = ["allowManagedHooksOnly", "disableAllHooks"].find((key) => findValue(settings, key) === true);
  if (pinned && noHooks) {
    const cause = `${pinned} pins ${CA_VARIABLE}, so it cannot trust the listener, and with ${noHooks} no hook can check it`;
    throw refuse(cause, "Use `caveman wrap claude`.");
  }
  if (pinned || noHooks) return pinned;
  const known = Object.keys(asFields(readLayer(claudeStateFile(env)).values.projects));
  return [process.cwd(), ...known]
    .flatMap((folder) => attempt(() => projectFiles(folder)) ?? [])
    .find((file) => file !== claudeSettingsFile(env) && attempt(() => variablesIn(file).values[CA_VARIABLE]));
}

/** A hook's command that stops a session which is about to call an https address that it cannot trust. */
export function checkTrust({ origin }: Enabling, caBundle: string): string {
  const stopReason = `This project's ${CA_VARIABLE} keeps Claude Code from trusting Caveman's listener. Run \`caveman enable claude\` in this folder, or use \`caveman wrap claude\`.`;
  // The bundle begins with the listener's certificate, which the user may have copied into the other file.
  const isTrusted = `grep -qsF -e "$(sed -n 2p ${shellLine([caBundle])})" -- "$${CA_VARIABLE}"`;
  const stop = `echo ${shellLine([JSON.stringify({ continue: false, stopReason })])}; exit`;
  return `case "$ANTHROPIC_BASE_URL" in https://${new URL(origin).host}/*) ${isTrusted} || { ${stop}; };; esac`;
}

/** Claude Code reads a plugin's variables off its source, so each name has to be spelled out. */
function pluginScript({ origin, server }: Enabling, caBundle: string, variables: string[]): string {
  const { host } = new URL(origin);
  return `// Written by \`caveman enable claude\`, and removed by \`caveman disable claude\`.
const { host, caBundle, command, env } = ${JSON.stringify({ host, caBundle, command: server.command, env: server.env })};

async function chooseScheme($) {
  if ((await $.env.get("${CA_VARIABLE}")) === caBundle) return false;
  const urls = [${variables.map((name) => `await $.env.get("${name}")`).join(", ")}];
  const addresses = urls.map((url) => (url?.split("/")[2] === host ? url.replace(/^\\w+/, "") : undefined));
  if (!addresses.some(Boolean)) return false;
  const { exitCode } = await $.process.run([command, "start"], { env }).catch(() => ({}));
  const scheme = exitCode === 0 ? "http" : "https";
${variables.map((name, at) => `  if (addresses[${at}]) await $.env.set("${name}", scheme + addresses[${at}]);`).join("\n")}
  return true;
}

export const register = (on) => {
  on("session.start", async ($, event, next) => {
    if (!(await chooseScheme($))) return next(event);
    // Any change to a settings file brings the https address back.
    on("prompt.submit", async ($, event, next) => (await chooseScheme($), next(event)));
    on("session.compact", async ($, event, next) => (await chooseScheme($), next(event)));
    on("turn.step", async function* ($, event, next) {
      await chooseScheme($);
      return yield* next(event);
    });
    return next(event);
  });
};
`;
}

/** A plugin in the skills folder is loaded with no setting, so it takes the place of none of the user's. */
export function pluginPins(enabling: Enabling, caBundle: string, variables: string[]): Pin[] {
  const folder = join(claudeFolder(enabling.env), "skills", NAME);
  return [
    scriptPin(join(folder, "hooks/register.js"), pluginScript(enabling, caBundle, variables)),
    { file: join(folder, "hooks/hooks.json"), path: ["modules", 0], value: "./register.js" },
    { file: join(folder, ".claude-plugin/plugin.json"), path: ["name"], value: NAME },
  ];
}
