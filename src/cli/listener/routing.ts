import { withLean } from "../../clients/lean.ts";
import { disable, enable, ROUTABLE_AGENTS, tendRouting } from "../../clients/routing/index.ts";
import { enabledAgents, readJournal } from "../../clients/routing/journal.ts";
import { stopListener } from "../../clients/routing/listener.ts";
import { describeHold, routingSummary } from "../../clients/routing/status.ts";
import { loadSettings } from "../../core/settings.ts";
import { type Command, defineCommand } from "../command.ts";
import { LEAN_OPTION } from "../options.ts";
import { log, print } from "../output.ts";

export const enableCommand: Command = defineCommand({
  description:
    "Edit an agent's config files, so that from now on every session is optimized and recorded as under `wrap`.",
  examples: ["caveman enable claude", "caveman enable --lean codex"],
  choices: ROUTABLE_AGENTS,
  args: { agent: { type: "positional", description: ROUTABLE_AGENTS.join(", ") }, lean: LEAN_OPTION },
  async run({ agent = "", lean }) {
    const { changed, notices } = await enable(agent, withLean(loadSettings(), lean), process.env);
    if (changed.length === 0) return print(`${agent} is already enabled.`);
    print([`Enabled ${agent}. Start a new session to use it. Changed:`, ...changed].join("\n  "));
    print(`Undo it with \`caveman disable ${agent}\`.`);
    for (const notice of notices) log.info(notice);
  },
});

export const disableCommand: Command = defineCommand({
  description: "Undo the edits that `caveman enable` made to an agent's config files, and keep your own.",
  examples: ["caveman disable claude"],
  choices: ROUTABLE_AGENTS,
  args: {
    agent: { type: "positional", description: ROUTABLE_AGENTS.join(", ") },
    now: { type: "boolean", description: "Undo every edit at once, even if that reroutes open sessions" },
  },
  async run({ agent = "", now }) {
    const disabled = await disable(agent, now);
    if (!disabled) return print(`${agent} is not enabled.`);
    const { changed, hold } = disabled;
    print([`Disabled ${agent}.${changed.length > 0 ? " Restored:" : ""}`, ...changed].join("\n  "));
    if (hold) print(describeHold(agent, hold));
    const { listener, agents } = routingSummary();
    if (!listener.running || agents.length > 0) return;
    log.info(`The listener stays up${now ? "" : " for open sessions"}. \`caveman stop\` ends it.`);
  },
});

export const stopCommand: Command = defineCommand({
  description: "Stop the listener. An agent that is still enabled starts it again when it runs.",
  examples: ["caveman stop"],
  args: {},
  async run() {
    print((await stopListener()) ? "Stopped the listener." : "The listener is not running.");
    tendRouting();
    for (const agent of enabledAgents(readJournal())) {
      log.info(`${agent} is still enabled, and starts it when it runs. \`caveman disable ${agent}\` ends that.`);
    }
  },
});
