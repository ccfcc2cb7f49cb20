// What `enable` writes into Claude Code's files, and what of that `disable` has to leave for open sessions.
import { RETRIEVE_TOOL_NAME } from "../../../core/prompt.ts";
import { BEDROCK, checkAwsSession, withoutAwsKeys } from "../../clouds.ts";
import { environmentLayer, findText, readLayer } from "../../config/layers.ts";
import type { Edit, Pin } from "../../config/pins.ts";
import { LISTENER_EVENTS, warningHook } from "../../hooks.ts";
import { type Enabling, type Hold, SERVER_NAME } from "../../profile.ts";
import { BASE_URL_VARIABLES, REMOTE_CONTROL, routeClaude } from "./routing.ts";
import { claudeSettingsFile, claudeStateFile, listedSessions, managedFiles, variablesIn } from "./settings.ts";
import { statusLinePins } from "./status-line.ts";
import { CA_VARIABLE, checkTrust, findForeignCa, pluginPins } from "./trust.ts";

export const TOOL = `mcp__${SERVER_NAME}__${RETRIEVE_TOOL_NAME}`;
const BARE_MODES = "With --bare or --safe-mode it cannot start the listener, so run `caveman start` before those.";

export function claudePins(enabling: Enabling): Pin[] {
  const [file, state] = [claudeSettingsFile(enabling.env), claudeStateFile(enabling.env)];
  const settings = [file, state].map(variablesIn);
  const variables = routeClaude(
    { env: enabling.env, route: withoutAwsKeys(enabling.route) },
    [file, state].map((each) => readLayer(each)),
  );
  const baseUrls = BASE_URL_VARIABLES.filter((name) => variables[name]);
  const caBundle = enabling.caBundle(findText([...settings, environmentLayer(enabling.env)], CA_VARIABLE)?.text);
  enabling.notice(REMOTE_CONTROL);
  enabling.notice(BARE_MODES);
  const foreignCa = findForeignCa(enabling.env);
  if (foreignCa) {
    enabling.notice(
      `${foreignCa} sets ${CA_VARIABLE}, so Claude Code calls the listener over http. With --bare or --safe-mode, nothing then checks which program has the port.`,
    );
  }
  // This covers a session that loads no MCP servers, and ends one that would wait for a dead port.
  const stopReason = "Caveman's listener did not start. Run `caveman start` to see why, or `caveman disable claude`.";
  const layers = [...managedFiles().map(variablesIn), ...settings, environmentLayer(enabling.env)];
  const checkAws = variables[BEDROCK.variable] ? ` && ${checkAwsSession(enabling.origin, layers)}` : "";
  const checks = ` && ${checkTrust(enabling, caBundle)}${checkAws}`;
  const start = `${enabling.startCommand}${checks} || echo ${Bun.$.escape(JSON.stringify({ continue: false, stopReason }))}`;
  // Commands that Claude Code runs inherit its base URL, and an SDK outside Node would not trust the certificate.
  // The address is left for the shell to fill in, since it may hold a secret and any user can list command lines.
  const plainForCommands = baseUrls
    .map(
      (name) =>
        `case "$${name}" in ${enabling.origin}/*) echo 'export ${name}="http:\${${name}#*:}"' >>"$CLAUDE_ENV_FILE";; esac`,
    )
    .join("; ");
  const commands: Record<string, string> = { UserPromptSubmit: start, SessionStart: plainForCommands };
  const hooks = LISTENER_EVENTS.map((event): Pin => {
    const own = commands[event] ? [{ type: "command", command: commands[event] }] : [];
    return { file, path: ["hooks", event, 0], value: { hooks: [...own, warningHook()] } };
  });
  return [
    {
      file: state,
      path: ["mcpServers", SERVER_NAME],
      value: { type: "stdio", ...enabling.server, alwaysLoad: true },
    },
    { file, path: ["permissions", "allow", 0], value: TOOL },
    { file, path: ["env", CA_VARIABLE], value: caBundle },
    ...(foreignCa ? [] : pluginPins(enabling, caBundle, baseUrls)),
    ...hooks,
    ...statusLinePins(file),
    ...Object.entries(variables).map(([name, value]) => ({ file, path: ["env", name], value })),
  ];
}

/**
 * An open session keeps its MCP servers, and keeps a variable that is removed from the settings. But it takes up a
 * variable's restored value and the loss of an approval at once.
 */
export function holdForSessions(edits: Edit[]): Hold {
  const file = edits.find(({ path }) => path[0] !== "mcpServers")?.file ?? "";
  const restoresVariable = ({ path, previous }: Edit): boolean => path[0] === "env" && previous !== undefined;
  const restoresUrl = edits.some((edit) => restoresVariable(edit) && BASE_URL_VARIABLES.includes(`${edit.path[1]}`));
  return {
    edits: edits.filter((edit) =>
      restoresUrl ? edit.path[0] !== "mcpServers" : restoresVariable(edit) || edit.value === TOOL,
    ),
    sessions: listedSessions(file),
  };
}
