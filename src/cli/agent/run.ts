import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { isatty } from "node:tty";
import { attempt } from "../../core/error.ts";
import { parseJson } from "../../core/fields.ts";
import { parseJsonc } from "../../core/settings.ts";
import { checkedModel } from "../../define/model.ts";
import type { Decisions } from "../../runner/types.ts";
import { openSandbox, warmSandbox } from "../../sandbox/index.ts";
import { type Command, defineCommand, usageError } from "../command.ts";
import { JSON_OPTION, MAX_COST_OPTION, readMaxCost, readTimeoutMs } from "../options.ts";
import { showToolOutput } from "../output.ts";
import { loadAgentFile } from "./agent-file.ts";

type DecisionFlags = { approve?: string; deny?: string; reason?: string; resume?: boolean };

/** Nothing when the command gives a new input instead. */
function readDecisions({ approve, deny, reason, resume }: DecisionFlags): Decisions | undefined {
  if (reason !== undefined && deny === undefined) throw usageError("caveman run", "--reason goes with --deny.");
  if (approve === undefined && deny === undefined && !resume) return undefined;
  const [approved = [], denied = []] = [approve, deny].map((ids) => ids?.match(/[^\s,]+/g) ?? []);
  const both = approved.find((id) => denied.some((other) => other === id));
  if (both) throw usageError("caveman run", `${both} is both approved and denied.`);
  return Object.fromEntries([...approved.map((id) => [id, true]), ...denied.map((id) => [id, reason || false])]);
}

function readContext(given: string): unknown {
  const text = attempt(() => readFileSync(given, "utf8"));
  const context = text === undefined ? parseJson(given) : parseJsonc(text, given);
  if (context === undefined) throw usageError("caveman run", "--context is neither JSON nor a file that holds JSON.");
  return context;
}

export const runCommand: Command = defineCommand({
  description:
    "Run an agent file and print its answer and its bill. With no input on a terminal, start a conversation.",
  examples: [
    'caveman run agent.ts "Can I get a refund?"',
    "caveman run agent.ts --max-cost 0.05 --json < ticket.txt",
    'caveman run agent.ts --conversation ticket-7 "Restart checkout"',
    "caveman run agent.ts --conversation ticket-7 --approve apr_5f1c0a9e7b3d2c48",
  ],
  args: {
    file: { type: "positional", description: "The agent file" },
    input: { type: "positional", required: false, description: "The question or task; otherwise read from stdin" },
    attach: { type: "string", valueHint: "A,B", description: "Images, PDFs or text files to send with the input" },
    "max-cost": MAX_COST_OPTION,
    model: {
      type: "string",
      valueHint: "PROVIDER/MODEL",
      description: "Use this model, and ignore the plan that `build` locked",
    },
    tenant: { type: "string", valueHint: "NAME", description: "Whose memories and stored text the agent sees" },
    context: { type: "string", valueHint: "JSON|FILE", description: "JSON for the tools; the model never sees it" },
    conversation: {
      type: "string",
      valueHint: "ID",
      description: "Save the conversation under this id, or continue it",
    },
    approve: { type: "string", valueHint: "A,B", description: "Run these calls, which wait for approval" },
    deny: { type: "string", valueHint: "A,B", description: "Do not run these calls" },
    reason: { type: "string", valueHint: "TEXT", description: "Tell the model why they were denied" },
    resume: { type: "boolean", description: "Finish an input that was interrupted" },
    timeout: { type: "string", valueHint: "SECONDS", description: "Stop an answer that takes longer" },
    "observe-only": { type: "boolean", description: "Send every tool result whole. Caps and budgets still hold" },
    json: JSON_OPTION,
  },
  async run(args) {
    const maxCostUsd = readMaxCost(args["max-cost"]);
    const timeoutMs = args.timeout === undefined ? undefined : readTimeoutMs(args.timeout);
    const { input, tenant, conversation: id, json = false } = args;
    const model = args.model === undefined ? undefined : checkedModel(args.model, "--model");
    if (tenant?.trim() === "") throw usageError("caveman run", "--tenant cannot be empty.");
    if (id?.trim() === "") throw usageError("caveman run", "--conversation cannot be empty.");
    const decisions = readDecisions(args);
    if (decisions && (id === undefined || input !== undefined))
      throw usageError("caveman run", "--approve, --deny and --resume need --conversation, and take no input.");
    const context = args.context === undefined ? undefined : readContext(args.context);
    const isConversation = input === undefined && !decisions && isatty(0);
    if (isConversation && json) throw usageError("caveman run", "--json needs an input, as an argument or on stdin.");
    if (args.attach && (isConversation || decisions)) throw usageError("caveman run", "--attach needs an input.");
    const attached = args.attach && existsSync(args.attach) ? [args.attach] : args.attach?.split(",");
    const attachments = attached?.map((path) => ({ definition: "file", path: resolve(path) }) as const);
    const { agent, entryPath } = await loadAgentFile(args.file as string);
    // The worker starts while the runner loads. It ends with this process.
    const sandbox = openSandbox({ entryPath, onOutput: showToolOutput });
    warmSandbox(agent, () => sandbox);
    const options = { maxCostUsd, timeoutMs, model, tenant, id, context, observeOnly: args["observe-only"], entryPath };
    // The context may hold a secret, so it is not printed.
    const repeated = { tenant, model, context: args.context && "SAME_CONTEXT" };
    const flags = Object.entries(repeated).flatMap(([name, value]) => (value ? [`--${name}`, value] : []));
    const command = [
      "caveman",
      "run",
      args.file as string,
      ...flags,
      ...(args["observe-only"] ? ["--observe-only"] : []),
    ];
    const setup = { agent, options, harness: { sandbox, savesWhenWaiting: true }, command, attachments };
    const { answerOnce, runChat } = await import("./answer.ts");
    if (isConversation) return runChat(setup);
    if (decisions) return answerOnce(setup, decisions, json);
    const text = input === undefined || input === "-" ? (await Bun.stdin.text()).trim() : input;
    return answerOnce(setup, text, json);
  },
});
