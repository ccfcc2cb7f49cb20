// The context size at which an agent compacts when left alone. It depends on the model. The figures are those that
// Claude Code's `/context` and `codex debug models` give.
import { join } from "node:path";
import type { Environment } from "../core/environment.ts";
import { asCount } from "../core/fields.ts";
import { foldersUpFrom } from "../core/paths.ts";
import { findSwitch } from "./clouds.ts";
import { lastValue, takeOption } from "./command-line.ts";
import { environmentLayer, envSection, findText, findValue, readLayer } from "./config/layers.ts";
import { toml } from "./config/syntax.ts";
import { COMPACTION_MARGIN } from "./profiles/claude/index.ts";
import { claudeSettingsFile, givenSettings, settingsFiles } from "./profiles/claude/settings.ts";
import { readConfigLayers } from "./profiles/codex.ts";

/** Without `cwd`, no project's settings count. */
type Start = { args: string[]; env: Environment; cwd: string | undefined };

/** The model that the agent is to start with, and the context window that its user has set in place of the model's. */
type ModelChoice = { model: string | undefined; window: number | undefined };

const SMALL_WINDOW = 200_000;
const LARGE_WINDOW = 1_000_000;

function claudeWindow(model: string): number {
  const isOlder = /claude-(?:3|[a-z]+-4(?:-[0-6])?(?!-?\d\b))/.test(model);
  if (isOlder) return /\[1m\]$/i.test(model) ? LARGE_WINDOW : SMALL_WINDOW;
  return /claude|opus|sonnet|haiku|fable|^(?:default|best|arn:.*)$/i.test(model) ? 400_000 : LARGE_WINDOW;
}

const codexWindow = (model: string): number => (/^gpt-6\.[12]-(?:sol|terra)/.test(model) ? 500_000 : 272_000);

function readClaudeChoice({ args, env, cwd }: Start): ModelChoice {
  const files = cwd ? settingsFiles({ args, env, cwd }) : [claudeSettingsFile(env)];
  const given = givenSettings(lastValue(args, "--settings") ?? "{}", cwd ?? ".");
  const settings = [given, ...files.map((file) => readLayer(file))];
  const variables = [...settings.map(envSection), environmentLayer(env)];
  const name =
    lastValue(args, "--model") ?? (findText(variables, "ANTHROPIC_MODEL") ?? findText(settings, "model"))?.text;
  // An alias stands for the model that a variable pins, as is usual on a cloud.
  const alias = /^(?:opus|sonnet|haiku|fable)\b/.exec(name ?? "opus")?.[0];
  const pinned = alias && findText(variables, `ANTHROPIC_DEFAULT_${alias.toUpperCase()}_MODEL`)?.text;
  const model = pinned ? pinned + (name?.slice(alias.length) ?? "") : name;
  return { model, window: findSwitch(variables, "CLAUDE_CODE_DISABLE_1M_CONTEXT") && SMALL_WINDOW };
}

function readCodexChoice({ args, env, cwd }: Start): ModelChoice {
  const overrides = takeOption(args, "-c", "--config").values;
  const own = readConfigLayers({ args, env }, overrides);
  const inProject = (cwd ? foldersUpFrom(cwd) : []).map((folder) =>
    readLayer(join(folder, ".codex/config.toml"), toml),
  );
  // The home folder's file is among the user's own, below a profile.
  const projects = inProject.filter(({ source }) => !own.some((layer) => layer.source === source));
  const layers = own.toSpliced(overrides.length, 0, ...projects);
  const model = lastValue(args, "-m", "--model") ?? findText(layers, "model")?.text;
  return { model, window: asCount(findValue(layers, "model_context_window")) };
}

/** For Claude Code or Codex. */
export const readModelChoice = (agent: string, start: Start): ModelChoice =>
  agent === "codex" ? readCodexChoice(start) : readClaudeChoice(start);

/** For Claude Code or Codex. */
export function defaultThreshold(agent: string, model: string, window?: number): number {
  if (agent === "codex") return Math.floor(0.9 * (window ?? codexWindow(model)));
  return (window ?? claudeWindow(model)) - COMPACTION_MARGIN;
}
