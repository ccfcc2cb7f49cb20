import { counted } from "../../core/numbers.ts";
import type { CallFilter } from "../../history/filter.ts";
import { findSpends, GROUPINGS, usageReport } from "../../history/usage.ts";
import { printable } from "../../report/table.ts";
import { usageCsv, usageText } from "../../report/usage.ts";
import { sessionsWithoutBilling } from "../../store/imports.ts";
import type { Store } from "../../store/store.ts";
import { type Command, defineCommand, usageError } from "../command.ts";
import { JSON_OPTION } from "../options.ts";
import { log, print, printJson, write } from "../output.ts";
import { OPEN_OPTION, openWorkspace, writeHistoryPages } from "../reports.ts";
import { FILTER_OPTIONS, readFilter, typedFilter } from "./filter.ts";
import { importWithProgress, scanHistory } from "./history.ts";

function billingCaveats(store: Store, filter: CallFilter): string[] {
  const unsaid = sessionsWithoutBilling(store);
  const spends = unsaid.size > 0 ? findSpends(store, filter).filter(({ billing }) => billing === "api") : [];
  const count = new Set(spends.map(({ sessionId }) => sessionId)).intersection(unsaid).size;
  const sentence = `The history of ${counted(count, "session")} does not say whether a key or a subscription paid`;
  return count > 0 ? [`${sentence}; it is priced as with a key.`] : [];
}

function nothingFound(store: Store, homes: string[], filter: CallFilter, typed: string): string {
  const spends = findSpends(store, {});
  if (!typed) {
    return (
      `No model calls were found in ${homes.join(", ")}, and Caveman has recorded none.\n` +
      "If your history is elsewhere, set the agent's own variable, such as CLAUDE_CONFIG_DIR or CODEX_HOME. " +
      "To record a session: caveman trial -- codex"
    );
  }
  const agents = [...new Set(spends.map(({ agent }) => agent))].sort();
  return [
    `No model calls were found for ${typed}.`,
    filter.agent && agents.length > 0 && `These agents have calls: ${agents.join(", ")}.`,
    filter.project && agents.length > 0 && "To list the projects: caveman usage --by project",
  ]
    .flatMap((line) => (line ? printable(line) : []))
    .join("\n");
}

export const usageCommand: Command = defineCommand({
  description: "Show what your coding agents and every session under Caveman have spent. It reads new history first.",
  examples: [
    "caveman usage",
    "caveman usage --by branch --project . --since 1w",
    "caveman usage --by month --agent codex --csv",
  ],
  args: {
    by: { type: "enum", options: [...GROUPINGS], default: "day", description: "What each row is" },
    ...FILTER_OPTIONS,
    json: JSON_OPTION,
    csv: { type: "boolean", description: "Print the rows as CSV" },
    html: { type: "boolean", description: "Write an HTML report and print only its path" },
    open: OPEN_OPTION,
  },
  async run(args) {
    const wantsPage = args.html || args.open;
    if ([args.json, args.csv, wantsPage].filter(Boolean).length > 1)
      throw usageError("caveman usage", "Choose one of --json, --csv and --html.");
    const filter = readFilter(args);
    using workspace = openWorkspace();
    if (wantsPage) return print(await writeHistoryPages(workspace, await scanHistory(workspace, filter), args.open));
    const { store, catalog } = workspace;
    const { files, homes, skippedLines, problems } = await importWithProgress(workspace, { onlySums: true });
    const report = usageReport(store, args.by, filter);
    const caveats = billingCaveats(store, filter);
    if (args.json) {
      const history = { files, skipped_lines: skippedLines, problems };
      printJson({ schema: "caveman.usage.v1", price_date: catalog.date, ...report, caveats, history });
    } else if (args.csv) {
      write(await usageCsv(report));
      for (const caveat of caveats) log.info(caveat);
    } else if (report.rows.length > 0) print(usageText(report, catalog.date, caveats));
    else print(nothingFound(store, homes, filter, typedFilter(args)));
  },
});
