import { listInventory, withSwitches } from "../../analysis/prefix/index.ts";
import { itemizeRequest } from "../../analysis/prefix/survey.ts";
import { captureFirstRequest, findInstalled, INSPECTABLE_AGENTS } from "../../clients/inspect.ts";
import { errorMessage, suggest } from "../../core/error.ts";
import { loadSettings } from "../../core/settings.ts";
import { inspectionText, prefixTokens } from "../../report/prefix.ts";
import { printable } from "../../report/table.ts";
import { openStore } from "../../store/index.ts";
import { putInspection } from "../../store/prefixes.ts";
import { type Command, defineCommand, usageError } from "../command.ts";
import { JSON_OPTION } from "../options.ts";
import { log, print, printJson } from "../output.ts";
import { abortOnSignal, signalExitCode } from "../signals.ts";

export const inspectCommand: Command = defineCommand({
  description:
    "Itemise what every call of an agent starts with in this folder. It spends nothing and leaves no session.",
  examples: ["caveman inspect claude", "caveman inspect codex --json"],
  choices: INSPECTABLE_AGENTS,
  args: {
    agent: { type: "positional", required: true, description: INSPECTABLE_AGENTS.join(", ") },
    json: JSON_OPTION,
  },
  async run({ agent, json }) {
    if (!INSPECTABLE_AGENTS.includes(agent)) {
      const message = `inspect is for ${INSPECTABLE_AGENTS.join(" and ")}, and not for "${printable(agent)}". \`caveman trial -- AGENT\` records any other.`;
      throw usageError("caveman inspect", message, suggest(agent, INSPECTABLE_AGENTS));
    }
    const settings = loadSettings();
    const [env, cwd] = [process.env, process.cwd()];
    findInstalled(agent, env, cwd);
    log.info(`Starting ${agent} in this folder. Its hooks and MCP servers will start, as in any session.`);
    log.info("Its request goes to a local stand-in, so nothing is spent.");
    const { signal } = abortOnSignal();
    const prompt = await captureFirstRequest(agent, { env, cwd, signal }).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
    if (!prompt) return signalExitCode(signal.reason);

    const prefix = { agent, project: cwd, at: Date.now(), items: itemizeRequest(prompt.blocks, cwd) };
    const items = listInventory([withSwitches(prefix)], []).map(({ kind, name, tokens, plugin }) => ({
      kind,
      name,
      tokens,
      plugin,
    }));
    const { model } = prompt;
    if (json)
      printJson({ schema: "caveman.inspect.v1", basis: "inferred", agent, model, tokens: prefixTokens(items), items });
    else print(inspectionText(agent, model, items));
    try {
      using store = openStore(settings);
      putInspection(store, prefix);
    } catch (error) {
      log.warn(`This was not saved for \`caveman learn\`: ${errorMessage(error)}`);
    }
    return 0;
  },
});
