import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../core/environment.ts";
import { asCount, asFields, asFieldsList, asString, type Fields } from "../../core/fields.ts";
import { type ItemKind, type ItemName, itemKey, serverKey } from "../../core/prefix.ts";
import { findValue, readLayer } from "../config/layers.ts";
import type { Pin } from "../config/pins.ts";
import { valueAt } from "../config/syntax.ts";
import { claudeFolder, claudeSettingsFile, claudeStateFile } from "../profiles/claude/settings.ts";
import type { Plugin, Switches } from "./types.ts";

const BUILT_IN_SUBAGENTS = ["claude", "claude-code-guide", "Explore", "general-purpose", "Plan", "statusline-setup"];

/** The built-in tools whose schemas are large, and that ordinary coding does without. */
const OPTIONAL_TOOLS = ["Workflow", "ScheduleWakeup", "ReportFindings", "ListAgents"];

/** Without this skill, Claude Code puts its whole text into the Workflow tool's schema, and the request grows. */
const NEEDED_SKILL = "workflow-authoring";

/** The files, and the manifest's keys, of a plugin's parts that leave no tool call behind. */
const UNSEEN_FILES = ["hooks", ".lsp.json", "output-styles", "monitors", "bin", "themes", "workflows", "settings.json"];
const PLAIN_KEYS =
  /^(\$schema|name|displayName|version|description|author|homepage|repository|license|keywords|skills|commands|agents|mcpServers)$/;

function worksUnseen(install: Fields | undefined): boolean {
  const folder = asString(install?.installPath);
  if (!folder || !existsSync(folder)) return true;
  const manifest = readLayer(join(folder, ".claude-plugin/plugin.json")).values;
  // A marketplace's entry can add such parts too.
  const added = Object.keys(asFields(install?.entryDeclarations)).some((key) => /hook|lsp|style|monitor/i.test(key));
  return (
    added ||
    Object.keys(manifest).some((key) => !PLAIN_KEYS.test(key)) ||
    UNSEEN_FILES.some((name) => existsSync(join(folder, name)))
  );
}

function readPlugins(env: Environment, project: string | null): Plugin[] {
  const user = readLayer(claudeSettingsFile(env));
  const localFile = join(project ?? "", ".claude/settings.local.json");
  const inProject = project ? [localFile, join(project, ".claude/settings.json")] : [];
  const projectLayers = inProject.filter((file) => file !== user.source).map((file) => readLayer(file));
  const installed = readLayer(join(claudeFolder(env), "plugins/installed_plugins.json")).values.plugins;
  const ids = [user, ...projectLayers].flatMap(({ values }) => Object.keys(asFields(values.enabledPlugins)));
  const isOn = (id: string): boolean => findValue([...projectLayers, user], "enabledPlugins", id) !== false;
  // Two marketplaces may have a plugin of one name, and then the one that is on comes first.
  return [...new Set([...ids.filter(isOn), ...ids])].map((id) => {
    const name = id.replace(/@[^@]*$/, "");
    const starts = [
      itemKey({ kind: "skill", name: `${name}:` }),
      itemKey({ kind: "subagent", name: `${name}:` }),
      serverKey(`plugin:${name}:`),
    ];
    // A project's settings beat the user's, and only the local ones are not shared with others.
    const file = findValue(projectLayers, "enabledPlugins", id) === undefined ? user.source : localFile;
    return {
      name,
      pin: { file, path: ["enabledPlugins", id], value: false },
      owns: (key) => starts.some((start) => key.startsWith(start)),
      worksUnseen: worksUnseen(asFieldsList(asFields(installed)[id])[0]),
    };
  });
}

export function claudeSwitches(env: Environment, project: string | null): Switches {
  const file = claudeSettingsFile(env);
  const state = readLayer(claudeStateFile(env)).values;
  const plugins = readPlugins(env, project);
  const userServers = Object.keys(asFields(state.mcpServers));
  const projectServers = project
    ? [valueAt(state, ["projects", project, "mcpServers"]), readLayer(join(project, ".mcp.json")).values.mcpServers]
    : [];
  const servers = userServers.concat(projectServers.flatMap((entries) => Object.keys(asFields(entries))));
  const findServer = (item: ItemName, names: string[]): string | undefined =>
    names.find((name) => serverKey(name) === itemKey(item));
  const counted = (kind: ItemKind, usage: unknown): [string, number][] =>
    Object.entries(asFields(usage)).map(([id, entry]) => [
      itemKey({ kind, name: id.replace(/@[^@]*$/, "") }),
      asCount(asFields(entry).usageCount) ?? 0,
    ]);
  const deny = (rule: string): Pin => ({ file, path: ["permissions", "deny", 0], value: rule });
  const isInUserFolder = (path: string): boolean => existsSync(join(claudeFolder(env), path));

  return {
    plugins,
    ownCounts: new Map([...counted("skill", state.skillUsage), ...counted("plugin", state.pluginUsage)]),
    longCache: { file, path: ["promptCacheTtl"], value: "1h" },

    isGlobal(item) {
      const { kind, name } = item;
      if (plugins.some(({ owns, pin }) => pin.file === file && owns(itemKey(item)))) return true;
      if (kind === "mcp_server") return findServer(item, userServers) !== undefined;
      if (kind === "skill") return isInUserFolder(`skills/${name}`) || isInUserFolder(`commands/${name}.md`);
      if (kind === "subagent") return BUILT_IN_SUBAGENTS.includes(name) || isInUserFolder(`agents/${name}.md`);
      return name.startsWith("~/.claude/") && !name.startsWith("~/.claude/projects/");
    },

    switchOff(item) {
      const { kind, name } = item;
      if (kind === "tool") return OPTIONAL_TOOLS.includes(name) ? deny(name) : undefined;
      if (kind === "skill" && name === NEEDED_SKILL) return undefined;
      // A colon marks what came with a plugin, which these settings do not reach.
      if (name.includes(":")) return undefined;
      if (kind === "skill") return { file, path: ["skillOverrides", name], value: "user-invocable-only" };
      if (kind === "subagent") return BUILT_IN_SUBAGENTS.includes(name) ? undefined : deny(`Agent(${name})`);
      if (kind !== "mcp_server") return undefined;
      // A rule takes a server's tools away but leaves its instructions, so it is for those whose own name is not known.
      const serverName = findServer(item, servers);
      return serverName && /^[\w.-]+$/.test(serverName)
        ? { file, path: ["deniedMcpServers", 0], value: { serverName } }
        : deny(`mcp__${name}`);
    },
  };
}
