import { counted, formatCount, formatUsd } from "../core/numbers.ts";
import type { ReportedTotals } from "../core/totals.ts";
import type { Grouping, QuotaReading, UsageReport, UsageRow } from "../history/usage.ts";
import { timePhrase } from "./phrases.ts";
import { printable, table } from "./table.ts";

const HEADINGS: Record<Grouping, string[]> = {
  day: ["Day"],
  week: ["Week of"],
  month: ["Month"],
  project: ["Project"],
  branch: ["Branch", "Project"],
  session: ["Session", "Last call", "Project"],
  agent: ["Agent"],
  subagent: ["Subagent", "Agent"],
  model: ["Model"],
  tenant: ["Tenant"],
};

/** `requests` are those that the sum is over. Unknown is never shown as zero. */
function money(usd: number, requests: number, { cost_is_floor, unpriced_models }: ReportedTotals): string {
  if (requests === 0) return "-";
  if (!cost_is_floor) return formatUsd(usd);
  return usd > 0 ? `≥ ${formatUsd(usd)}` : unpriced_models.length > 0 ? "unpriced" : "unknown";
}

function figures(totals: ReportedTotals, withSubscription: boolean): string[] {
  const { requests, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, subscription_requests } =
    totals;
  const paid = requests - subscription_requests;
  const counts = [requests, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens];
  return [
    ...counts.map((count) => (count === null ? "unknown" : formatCount(count))),
    paid === 0 && requests > 0 ? "$0" : money(totals.cost_usd, paid, totals),
    ...(withSubscription ? [money(totals.api_equivalent_usd, subscription_requests, totals)] : []),
  ];
}

function labels({ key, agent, project, last_call_at }: UsageRow): string[] {
  const folder = project === undefined ? undefined : (project?.split(/[\\/]/).at(-1) ?? "");
  return [key, last_call_at ? timePhrase(last_call_at) : agent, folder].filter((label) => label !== undefined);
}

function quotaLine({ provider, plan_type, window, used_percent, resets_at, read_at }: QuotaReading): string {
  const hasReset = resets_at && Date.parse(resets_at) < Date.now();
  const reset = hasReset ? "; it has reset since" : resets_at ? `; resets ${timePhrase(resets_at)}` : "";
  const plan = plan_type ? ` ${plan_type}` : "";
  return `${provider}${plan} ${window} quota: ${used_percent}% used at ${timePhrase(read_at)}${reset}.`;
}

function notesOn({ totals }: UsageReport, priceDate: string): string[] {
  const { subscription_requests, unpriced_models, requests_without_full_usage: incomplete } = totals;
  return [
    `Provider-reported tokens at list prices of ${priceDate}. Input includes cache reads and writes.`,
    totals.keepalive_requests > 0 &&
      `The total includes ${counted(totals.keepalive_requests, "keep-alive")} sent to keep a cache warm, for ${formatUsd(totals.keepalive_usd)}.`,
    subscription_requests > 0 &&
      `${counted(subscription_requests, "request")} ran on a subscription. API-equivalent is their price with a key.`,
    unpriced_models.length > 0 &&
      `No price, or none for the service tier used: ${unpriced_models.join(", ")}. Add one under "models" in config.json.`,
    incomplete > 0 && `${counted(incomplete, "request")} left no final token count, so their cost may be too low.`,
  ].filter((note) => note !== false);
}

export function usageText(report: UsageReport, priceDate: string, caveats: string[]): string {
  const withSubscription = report.totals.subscription_requests > 0;
  const headings = HEADINGS[report.by];
  const measures = ["Requests", "Input", "Cache read", "Cache write", "Output", "Cost"];
  const rows = [
    [...headings, ...measures, ...(withSubscription ? ["API-equivalent"] : [])],
    ...report.rows.map((row) => [...labels(row), ...figures(row, withSubscription)]),
    [...headings.map((_, index) => (index === 0 ? "Total" : "")), ...figures(report.totals, withSubscription)],
  ];
  const notes = [...report.quota.map(quotaLine), ...notesOn(report, priceDate), ...caveats];
  return [table(rows, { total: true }), "", ...notes.map(printable)].join("\n");
}

const CSV_LABELS: Partial<Record<Grouping, string[]>> = {
  branch: ["project"],
  session: ["agent", "project", "last_call_at"],
  subagent: ["agent"],
};

/** The rows under their JSON names, without a total. Text that a spreadsheet would run starts with an apostrophe. */
export async function usageCsv({ by, rows, totals }: UsageReport): Promise<string> {
  const { stringify } = await import("csv-stringify/sync");
  const columns = [{ key: "key", header: by }, ...(CSV_LABELS[by] ?? []), ...Object.keys(totals)];
  // Where the list separator is a semicolon, what follows one starts a cell too.
  const text = (value: string): string => printable(value).replace(/(?<=^|;)(?=[ "]*[-+=@])/g, "'");
  const cast = {
    boolean: String,
    number: (value: number) => value.toFixed(10).replace(/\.?0+$/, ""),
    string: text,
    object: (names: object) => text(Object.values(names).join(" ")),
  };
  return stringify(rows, { header: true, columns, cast, escape_formulas: true });
}
