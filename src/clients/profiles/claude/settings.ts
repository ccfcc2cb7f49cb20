// Where Claude Code keeps its settings, its login and its list of sessions.
import { existsSync, readdirSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { type Environment, userHome } from "../../../core/environment.ts";
import { CavemanError } from "../../../core/error.ts";
import { asFields, type Fields } from "../../../core/fields.ts";
import { foldersUpFrom } from "../../../core/paths.ts";
import { findOption, lastValue } from "../../command-line.ts";
import { readUtf8 } from "../../config/files.ts";
import { envSection, findText, findValue, type Layer, readLayer } from "../../config/layers.ts";
import { json } from "../../config/syntax.ts";
import type { Launching, OpenSession } from "../../profile.ts";

const MANAGED_FOLDER = process.platform === "darwin" ? "/Library/Application Support/ClaudeCode" : "/etc/claude-code";

export const claudeFolder = (env: Environment): string => env.CLAUDE_CONFIG_DIR || join(userHome(env), ".claude");
export const claudeSettingsFile = (env: Environment): string => join(claudeFolder(env), "settings.json");
export const claudeStateFile = (env: Environment): string =>
  join(env.CLAUDE_CONFIG_DIR || userHome(env), ".claude.json");

export function managedFiles(): string[] {
  const dropIns = join(MANAGED_FOLDER, "managed-settings.d");
  const names = existsSync(dropIns) ? readdirSync(dropIns).filter((name) => name.endsWith(".json")) : [];
  return [...names.map((name) => join(dropIns, name)), join(MANAGED_FOLDER, "managed-settings.json")];
}

/** Claude Code keeps a file, named after its process, for each session that is running. */
export function listedSessions(settingsFile: string): OpenSession[] {
  const folder = join(dirname(settingsFile), "sessions");
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => /^\d+\.json$/.test(name)) : [];
  return names.map((name) => ({ pid: Number.parseInt(name, 10), file: join(folder, name) }));
}

/** The top of the Git repository, and for a worktree that of the repository it was made from. */
function repositoryRoot(cwd: string): string {
  const top = foldersUpFrom(cwd).find((folder) => existsSync(join(folder, ".git"))) ?? cwd;
  const main = /^gitdir: (.+)\/\.git\/worktrees\//.exec(readUtf8(join(top, ".git")) ?? "")?.[1];
  return resolve(top, main ?? "");
}

const localFiles = (cwd: string): string[] =>
  [repositoryRoot(cwd), cwd].map((folder) => join(folder, ".claude/settings.local.json"));
const sharedFile = (cwd: string): string => join(cwd, ".claude/settings.json");
export const projectFiles = (cwd: string): string[] => [...localFiles(cwd), sharedFile(cwd)];

/** Strongest first. */
export function settingsFiles({ args, env, cwd }: Pick<Launching, "args" | "env" | "cwd">): string[] {
  const sources = { local: localFiles(cwd), project: [sharedFile(cwd)], user: [claudeSettingsFile(env)] };
  const chosen = lastValue(args, "--setting-sources") ?? Object.keys(sources).join();
  return [
    ...Object.entries(sources).flatMap(([name, files]) => (chosen.includes(name) ? files : [])),
    claudeStateFile(env),
  ];
}

/** With `-p`, Claude Code does not ask. */
export function isTrusted({ args, env, cwd }: Launching): boolean {
  if (findOption(args, "-p", "--print")) return true;
  const state = [readLayer(claudeStateFile(env))];
  return foldersUpFrom(cwd).some((folder) => findValue(state, "projects", folder, "hasTrustDialogAccepted") === true);
}

/** A rule such as `Read(/secrets/**)` is relative to its own file, so in a copy it has to be absolute. */
function anchorRules({ source, values }: Layer, folder: string): Layer {
  const anchor = (rule: unknown): string =>
    `${rule}`.replace(/^(Read|Edit|Write)\(\/(?!\/)/, (_, tool) => `${tool}(/${folder}/`);
  const permissions: Fields = {};
  for (const [name, rules] of Object.entries(asFields(values.permissions))) {
    permissions[name] = Array.isArray(rules) ? rules.map(anchor) : rules;
  }
  return { source, values: { ...values, permissions } };
}

/** What the user's own `--settings` holds, as JSON or in a file, ready to be saved in another folder. */
export function givenSettings(given: string, cwd: string): Layer {
  const source = "--settings";
  if (given.trimStart().startsWith("{")) return anchorRules({ source, values: json.parse(given, source) }, cwd);
  const file = resolve(cwd, given);
  if (existsSync(file)) return anchorRules(readLayer(file), dirname(file));
  const message = `The --settings file ${file} does not exist.`;
  throw new CavemanError("bad_usage", { kind: "usage", message, hint: "Check its path." });
}

export const variablesIn = (file: string): Layer => envSection(readLayer(file));

export function hasSubscription(env: Environment): boolean {
  const settings = [claudeSettingsFile(env), claudeStateFile(env)].map((file) => readLayer(file));
  const hasKey = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"].some(
    (name) => env[name] || findText(settings, "env", name),
  );
  if (hasKey || findText(settings, "apiKeyHelper") || findText(settings, "primaryApiKey")) return false;
  const saved = readLayer(join(claudeFolder(env), ".credentials.json"));
  // On macOS the login is in the keychain, and only the account is on disk.
  const billing = findText(settings, "oauthAccount", "billingType")?.text ?? "";
  return Boolean(
    env.CLAUDE_CODE_OAUTH_TOKEN ||
      findValue([saved], "claudeAiOauth", "subscriptionType") ||
      /subscription/.test(billing),
  );
}
