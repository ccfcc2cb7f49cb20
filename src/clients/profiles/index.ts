import { basename } from "node:path";
import type { Environment } from "../../core/environment.ts";
import { attempt } from "../../core/error.ts";
import type { Profile } from "../profile.ts";
import { claude } from "./claude/index.ts";
import { codex } from "./codex.ts";
import { geminiCli } from "./gemini.ts";
import { opencode } from "./opencode.ts";
import { pi } from "./pi.ts";
import { qwen } from "./qwen.ts";

/** By the name of each agent's command. */
export const PROFILES: Map<string, Profile> = new Map(
  Object.entries({ claude, codex, gemini: geminiCli, opencode, pi, qwen }),
);

export const PACKAGE_RUNNERS = ["npx", "bunx", "pnpx"];

export const programName = (program: string): string => basename(program).replace(/\.(exe|cmd)$/, "");

type FoundAgent = { agent: string; profile: Profile; argsAt: number };

/** The known agent that a command starts, by name or through a package runner, and where its arguments begin. */
export function findAgent([program = "", ...args]: string[]): FoundAgent | undefined {
  const name = programName(program);
  const profile = PROFILES.get(name);
  if (profile) return { agent: name, profile, argsAt: 1 };
  if (!PACKAGE_RUNNERS.includes(name)) return undefined;
  const at = args.findIndex((word, index) => !word.startsWith("-") && !/^(-p|--package)$/.test(args[index - 1] ?? ""));
  const target = args[at]?.replace(/(?<=.)@.*/, "") ?? "";
  const found = [...PROFILES].find(([agent, { npmPackage }]) => target === agent || target === npmPackage);
  return found && { agent: found[0], profile: found[1], argsAt: at + 2 };
}

/** False too when the login cannot be read: the agent reports that itself, and its calls show how they are paid for. */
export function isSubscribed(agent: string, env: Environment): boolean {
  return attempt(() => PROFILES.get(agent)?.isSubscribed?.(env)) ?? false;
}
