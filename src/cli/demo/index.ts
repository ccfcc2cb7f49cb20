import { type Comparison, compareRuns, readComparedRun } from "../../analysis/compare.ts";
import { type TrialReport, trialReport } from "../../analysis/index.ts";
import { type Savings, sessionSavings } from "../../analysis/savings/index.ts";
import { type OptimizerRecord, sumOptimizerWork } from "../../analysis/summary.ts";
import { counted, formatCount, formatUsd } from "../../core/numbers.ts";
import { parseSettings } from "../../core/settings.ts";
import { estimateTokens } from "../../core/tokens.ts";
import { compress } from "../../engine/index.ts";
import { proveRecovery, retrieve } from "../../pipeline/retrieve.ts";
import { loadCatalog } from "../../pricing/catalog.ts";
import { changePhrase } from "../../report/phrases.ts";
import { keepAlivePhrase, leverTable } from "../../report/savings.ts";
import { table } from "../../report/table.ts";
import { comparisonTable, paragraph, terminalReport } from "../../report/terminal.ts";
import { callsInSession } from "../../store/calls.ts";
import { openScratchStore } from "../../store/index.ts";
import type { Store } from "../../store/store.ts";
import { type Command, defineCommand } from "../command.ts";
import { JSON_OPTION } from "../options.ts";
import { print, printJson } from "../output.ts";
import { chosenSession, OPEN_OPTION, writeHtmlReport } from "../reports.ts";
import { testLog } from "./script.ts";
import { playSession } from "./session.ts";

type EngineDemo = {
  original_tokens: number;
  view_tokens: number;
  view: string;
  handle: string;
  query: string;
  retrieved: string;
  /** Whether the whole original came back with the same SHA-256. */
  recovered: boolean;
};

type Tour = {
  schema: "caveman.demo.v1";
  simulated: true;
  report: TrialReport & { simulated: true };
  engine: EngineDemo;
  wrap: Pick<Comparison, "baseline" | "candidate" | "cost_share"> & {
    optimizer: OptimizerRecord | null;
    savings: Savings | null;
  };
  guard: { cap_usd: number; spent_usd: number; calls_sent: number; refusal: string | null };
};

const CAP_USD = 0.6;
const QUERY = "case 143 ";
const SIMULATED = "Simulated: a scripted session and a built-in provider. No model ran and nothing was spent.";

function engineDemo(store: Store): EngineDemo {
  const original = testLog(1, true, 420);
  const outcome = compress(original);
  const view = "view" in outcome ? outcome.view : original;
  const { ok, handle } = proveRecovery(store, original);
  return {
    original_tokens: estimateTokens(original),
    view_tokens: estimateTokens(view),
    view,
    handle,
    query: QUERY.trim(),
    retrieved: retrieve(store, { recovery_handle: handle, query: QUERY }),
    recovered: ok,
  };
}

/** Runs on default settings and a store in memory, so that it neither depends on nor adds to the user's own. */
async function takeTour(): Promise<Tour> {
  const settings = parseSettings();
  using store = openScratchStore(settings);
  const workspace = { store, settings, catalog: loadCatalog(settings) };
  await playSession(workspace, { id: "plain" });
  await playSession(workspace, { id: "wrapped", optimized: true });
  const capped = await playSession(workspace, { id: "capped", capUsd: CAP_USD });

  const [plain, wrapped] = [chosenSession(store, "plain"), chosenSession(store, "wrapped")];
  const report = trialReport(workspace, plain);
  const { baseline, candidate, cost_share } = compareRuns(
    readComparedRun(store, plain),
    readComparedRun(store, wrapped),
  );
  return {
    schema: "caveman.demo.v1",
    simulated: true,
    report: { ...report, simulated: true, caveats: [SIMULATED, ...report.caveats] },
    engine: engineDemo(store),
    wrap: {
      baseline,
      candidate,
      cost_share,
      optimizer: sumOptimizerWork(callsInSession(store, wrapped.id)),
      savings: sessionSavings(workspace, [wrapped]),
    },
    guard: {
      cap_usd: CAP_USD,
      spent_usd: readComparedRun(store, chosenSession(store, "capped")).headline.cost_usd,
      calls_sent: capped.received,
      refusal: capped.refusal?.message ?? null,
    },
  };
}

const MAX_QUOTED_LINES = 18;
const QUOTED_WIDTH = 96;

const heading = (title: string, command: string): string =>
  [`== ${title} (simulated) `.padEnd(99 - command.length, "="), command].join(" ");

function quoted(text: string): string {
  const lines = Bun.wrapAnsi(text.trimEnd(), QUOTED_WIDTH, { trim: false }).split("\n");
  const half = MAX_QUOTED_LINES / 2;
  if (lines.length > MAX_QUOTED_LINES)
    lines.splice(half, lines.length - MAX_QUOTED_LINES, `(${lines.length - MAX_QUOTED_LINES} more lines of the view)`);
  return lines.map((line) => `  | ${line}`).join("\n");
}

function savingsLines(savings: Savings): string[] {
  const keepAlives = `Keep-alives are requests for no output that hold the cache through a pause. ${keepAlivePhrase(savings)}.`;
  return [leverTable(savings, "  "), ...(savings.keep_alives.requests > 0 ? [paragraph(keepAlives, "")] : [])];
}

function narration({ report, engine, wrap, guard }: Tour, htmlPath: string): string {
  const say = (text: string): string => paragraph(text, "");
  const next = [
    ["caveman learn", "what your coding agents' past sessions spent most on"],
    ["caveman trial -- claude", "record one real session (or codex, gemini, opencode, any command)"],
    ["caveman wrap --max-cost 5 claude", "run it optimized, under a cap"],
  ];
  return [
    say(
      "A scripted agent fixes a bug on Claude Opus 5.6, through the real proxy and against a simulated provider. Its user takes 14 minutes over one answer. No key or network is used, nothing is spent, and your own totals are untouched.",
    ),
    heading("1. What it cost, and why", "caveman trial"),
    terminalReport({ ...report, origins: [], caveats: [] }),
    heading("2. Shorter output, with nothing lost", "caveman compress"),
    say(
      `A test log of ${counted(engine.original_tokens, "token")} becomes this view of ${formatCount(engine.view_tokens)}:`,
    ),
    quoted(engine.view),
    say(
      `The model can ask for any part, here "${engine.query}". The whole original came back with ${engine.recovered ? "the same" : "a DIFFERENT"} SHA-256.`,
    ),
    quoted(engine.retrieved),
    heading("3. The same session, optimized", "caveman wrap"),
    comparisonTable(wrap, ["Optimized", "Check"]),
    say(
      `The provider's bill changed by ${changePhrase(wrap.cost_share)}. In real use there is no second run to compare with, so \`caveman savings\` works the saving out from the optimized run alone:`,
    ),
    ...(wrap.savings ? savingsLines(wrap.savings) : []),
    say("Your own work may gain more or less, or lose. A trial tells you."),
    heading(`4. The same session, capped at $${guard.cap_usd.toFixed(2)}`, "caveman wrap --max-cost"),
    say(
      `${counted(guard.calls_sent, "call")} reached the provider, for ${formatUsd(guard.spent_usd)}.${guard.refusal ? " The next was never sent:" : ""}`,
    ),
    paragraph(guard.refusal ?? "The cap was not reached."),
    `Open the HTML report of part 1:\n  ${htmlPath}`,
    `Then try your own work:\n${table(next, { header: false, indent: "  " })}`,
  ].join("\n\n");
}

export const demoCommand: Command = defineCommand({
  description:
    "Take a tour on a simulated session: a report, a shortened result, a saving and a cap. It needs no key or network.",
  examples: ["caveman demo", "caveman demo --open"],
  args: { json: JSON_OPTION, open: { ...OPEN_OPTION, description: "Open the tour's HTML report in a browser" } },
  async run({ json, open }) {
    const tour = await takeTour();
    const path = await writeHtmlReport("reports/caveman-demo.html", tour.report, open);
    if (json) printJson({ ...tour, html_report: path });
    else print(narration(tour, path));
  },
});
