import { relative } from "node:path";
import { suggest } from "../../core/error.ts";
import { counted, formatUsd, sum } from "../../core/numbers.ts";
import { loadSettings } from "../../core/settings.ts";
import { roundUsd } from "../../core/totals.ts";
import type { Agent } from "../../define/agent.ts";
import { checkedModel } from "../../define/model.ts";
import { ROUNDS } from "../../evals/measure.ts";
import { findHeldBySafety, type PlanCandidate, search } from "../../evals/search.ts";
import { fingerprintBuild, writeLock } from "../../evals/write-lock.ts";
import { loadCatalog } from "../../pricing/catalog.ts";
import { blockedNote, candidatesText, candidateVerdict, faultSections, outcomeText } from "../../report/evals.ts";
import { printable } from "../../report/table.ts";
import { declaredPlan } from "../../runner/context/segments.ts";
import { findBuiltFile, lockPathFor, lockStatus } from "../../runner/lock.ts";
import { withMcpSchemas } from "../../runner/mcp/index.ts";
import { type Command, defineCommand, usageError } from "../command.ts";
import { JSON_OPTION, readMaxCost } from "../options.ts";
import { log, print, printJson } from "../output.ts";
import { FILE_ARGUMENT, loadAgentFile } from "./agent-file.ts";
import { checkModels, DEFAULT_CAP_USD, declaredModels, EVAL_OPTIONS, loadSuite, withEvalSession } from "./eval.ts";

const splitList = (text = ""): string[] => [...new Set(text.split(",").map((item) => item.trim()))].filter(Boolean);

function checkKept({ tools, contexts }: Agent, keep: string[]): void {
  const known = [...tools.map(({ name }) => name), ...contexts.map(({ id }) => id)];
  for (const name of keep.filter((each) => !known.includes(each))) {
    throw usageError(
      "caveman build",
      `--keep names "${name}", which is no tool or context of the agent.`,
      suggest(name, known),
    );
  }
}

export const buildCommand: Command = defineCommand({
  description: "Search for a cheaper way to assemble an agent's context, and lock it if every approved eval passes.",
  examples: ["caveman build agent.ts", "caveman build agent.ts --max-cost 5 --models openai/gpt-5.4-mini"],
  args: {
    file: FILE_ARGUMENT,
    models: { type: "string", valueHint: "A,B", description: "Other models to try, each as provider/model" },
    keep: { type: "string", valueHint: "A,B", description: "Tools and contexts to leave as they are declared" },
    ...EVAL_OPTIONS,
  },
  async run(args) {
    const capUsd = readMaxCost(args["max-cost"]) ?? DEFAULT_CAP_USD;
    const loaded = await loadSuite(args.file);
    const { agent, suite } = loaded;
    const [others, keep] = [
      splitList(args.models).map((name) => checkedModel(name, "A model in --models")),
      splitList(args.keep),
    ];
    checkKept(agent, keep);
    if (!suite.approved.some(({ required }) => required)) {
      throw usageError("caveman build", "Every approved eval is optional, so no plan could ever fail.");
    }

    return withEvalSession(loaded, args, capUsd, async (bench) => {
      const declared = declaredModels(bench);
      const priced = [...new Set([...declared, ...others])];
      checkModels(bench, priced);
      const binding = await fingerprintBuild(bench, priced);
      const evals = counted(suite.approved.length, "eval");
      log.info(
        `This build spends at most ${formatUsd(capUsd)} (--max-cost). Each candidate runs ${evals} up to ${ROUNDS} times.`,
      );
      const held = findHeldBySafety(agent).join(", ");
      if (held)
        log.info(`These optional contexts are always sent, because loading on demand needs safety S3: ${held}.`);

      const { baseline, best, candidates } = await search(bench, suite.approved, {
        plan: declaredPlan(agent, declared[0]),
        models: others.filter((name) => name !== declared[0]),
        keep,
        onCandidate: (done: PlanCandidate) => log.info(`  ${done.label}: ${candidateVerdict(done)}`),
      });
      const lockPath = best && relative(".", writeLock(bench, binding, baseline, best));
      const spent = roundUsd(sum(candidates, (each) => each.spent_usd));
      // A call with no usage is charged to the cap at its worst case.
      const isFloor = roundUsd(bench.budget?.spentUsd ?? 0) > spent + 1e-6;
      if (args.json) {
        const outcome = {
          lock: lockPath ?? null,
          plan: best?.plan ?? null,
          max_cost_usd: capUsd,
          spent_usd: spent,
          spent_is_floor: isFloor,
        };
        printJson({ agent: agent.id, ...outcome, candidates, evals: (best ?? baseline).scores });
      } else {
        const ending = lockPath
          ? outcomeText(candidates, lockPath)
          : "No lock was written, because the baseline did not pass.";
        const closing = [
          ...blockedNote(baseline.scores),
          ending,
          `Spent ${isFloor ? "at least " : ""}${formatUsd(spent)} of ${formatUsd(capUsd)}.`,
        ];
        print(
          [candidatesText(candidates), ...(best ? [] : faultSections(baseline.scores)), closing.join("\n")].join(
            "\n\n",
          ),
        );
      }
      return best ? 0 : baseline.rejection?.kind === "capped" ? 3 : 1;
    });
  },
});

export const checkCommand: Command = defineCommand({
  description: "Say whether an agent's lock still matches, and name what has changed. It makes no model call.",
  examples: ["caveman check agent.ts"],
  args: {
    file: FILE_ARGUMENT,
    json: JSON_OPTION,
  },
  async run({ file = "agent.ts", json }) {
    const { agent: defined, entryPath } = await loadAgentFile(file);
    const agent = await withMcpSchemas(defined, { entryPath });
    const status = await lockStatus({ agent, entryPath, catalog: loadCatalog(loadSettings()) });
    const lock = relative(".", lockPathFor(findBuiltFile(agent, entryPath)));
    const fix = `Run \`caveman build ${file}\`. Until then the agent runs as it is declared.`;
    if (json) printJson({ lock, drift: [], ...status });
    else if (status.state === "fresh") print(`${lock} is fresh: its source, context, evals and prices are unchanged.`);
    else if (status.state === "none") print(`There is no lock at ${lock}.\n${fix}`);
    else print(`${[`${lock} is stale:`, ...status.drift.map(printable)].join("\n  ")}\n${fix}`);
    return status.state === "fresh" ? 0 : 1;
  },
});
