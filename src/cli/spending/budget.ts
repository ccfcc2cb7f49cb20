import { existsSync, realpathSync, rmSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { runningListener } from "../../clients/routing/listener.ts";
import { BUDGET_PERIODS, type BudgetPeriod, periodAround } from "../../core/budget.ts";
import { attempt, CavemanError, errorMessage, explainInline } from "../../core/error.ts";
import { DAY_MS, formatUsd, sum } from "../../core/numbers.ts";
import { isRunning } from "../../core/paths.ts";
import { formatReset, forScope, nameBudget } from "../../pipeline/guard/refusals.ts";
import { type BudgetOverview, budgetsJson, budgetsText } from "../../report/budgets.ts";
import { printable } from "../../report/table.ts";
import { markProxiedRuns } from "../../store/imports.ts";
import { openStoreWithoutSettings, storePath } from "../../store/index.ts";
import {
  addRaise,
  guardFilePath,
  type LastStop,
  type QuotaLimit,
  readGuardFile,
  readQuotaReadings,
  writeGuardFile,
} from "../../store/ledger/files.ts";
import { findLedger, mayHaveBudgets } from "../../store/ledger/index.ts";
import {
  ALL_CALLS,
  type BudgetBalance,
  type BudgetScope,
  type EarlierSpend,
  type Ledger,
  scopeId,
  scopeIdsFor,
} from "../../store/ledger/ledger.ts";
import { deleteLocalLedger, hasLocalBudgets } from "../../store/ledger/sqlite.ts";
import { billedSince } from "../../store/spend.ts";
import { type Command, defineCommand, usageError } from "../command.ts";
import { JSON_OPTION, MAX_QUOTA_OPTION, readPercent, readUsd } from "../options.ts";
import { log, print, printJson } from "../output.ts";

const SCOPE_OPTIONS = {
  project: { type: "string", valueHint: "DIR", description: "Only the calls made in this folder or below it" },
  tenant: { type: "string", valueHint: "NAME", description: "Only this tenant's calls" },
} as const;

const KEY_OPTION = {
  type: "string",
  valueHint: "KEY",
  description: "The budget that code sets with this key",
} as const;

const SET_PERIODS = ["day", "week", "month"] as const;

function readScope(
  path: string,
  { project, tenant, key }: Partial<Record<"project" | "tenant" | "key", string>>,
): BudgetScope {
  const given = Object.entries({ project, tenant, key }).filter(([, name]) => name !== undefined);
  if (given.length > 1) throw usageError(path, `Give either ${given.map(([kind]) => `--${kind}`).join(" or ")}.`);
  const [[kind, name = ""] = []] = given;
  if (!kind) return ALL_CALLS;
  if (!/\S/.test(name)) throw usageError(path, `--${kind} cannot be empty.`);
  return { kind, name: project ? (attempt(() => realpathSync(name)) ?? resolve(name)) : name } as BudgetScope;
}

const isSameScope = (a: BudgetScope, b: BudgetScope): boolean => a.kind === b.kind && a.name === b.name;

/** Looking creates no ledger. */
async function listBudgets(ledger: Ledger): Promise<BudgetBalance[]> {
  const budgets = mayHaveBudgets() || existsSync(ledger.location) ? await ledger.balances() : [];
  const rank = ({ kind, name, period }: BudgetBalance): string => `${kind} ${name} ${BUDGET_PERIODS.indexOf(period)}`;
  return budgets.sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
}

function listQuotaLimits(): QuotaLimit[] {
  try {
    return readGuardFile("quota-limits") ?? [];
  } catch (cause) {
    const message = `The quota limits in ${guardFilePath("quota-limits")} cannot be read: ${errorMessage(cause)}.`;
    throw new CavemanError("cave_ledger_unavailable", {
      message,
      hint: "Run `caveman budget clear --all`, and set them again.",
    });
  }
}

async function showBudgets(json: boolean | undefined): Promise<void> {
  const ledger = await findLedger();
  const overview: BudgetOverview = {
    sharedLedger: ledger.isShared ? ledger.location : undefined,
    budgets: await listBudgets(ledger),
    quotaLimits: listQuotaLimits(),
    quotas: readQuotaReadings(),
    spenders: await ledger.spenders(),
  };
  if (ledger.isShared && hasLocalBudgets())
    log.warn("This home has budgets of its own. They bind only sessions that were started without CAVEMAN_LEDGER_URL.");
  if (json) printJson(budgetsJson(overview));
  else print(budgetsText(overview));
}

/** What the store says that a scope has spent this week and this month. */
function readEarlierSpend(scope: BudgetScope): EarlierSpend[] {
  if (!existsSync(storePath())) return [];
  using store = openStoreWithoutSettings();
  markProxiedRuns(store, 0);
  const since = Math.min(...SET_PERIODS.map((period) => periodAround(period, Date.now())[0]));
  const billed = billedSince(store, since).filter(({ project, tenant }) =>
    scopeIdsFor(project && (attempt(() => realpathSync(project)) ?? project), tenant).includes(scopeId(scope)),
  );
  return [...Map.groupBy(billed, ({ at }) => at)].map(([at, sums]) => ({ at, usd: sum(sums, ({ usd }) => usd) }));
}

const usdOption = (period: string) =>
  ({ type: "string", valueHint: "USD", description: `The most to spend in a ${period}` }) as const;

const setCommand = defineCommand({
  description:
    "Set limits that bind every session, the running ones too. Limits that you do not name stay as they are.",
  examples: [
    "caveman budget set --day 20 --week 80 --month 300",
    "caveman budget set --day 5 --project .",
    "caveman budget set --quota 80",
  ],
  args: {
    day: usdOption("day"),
    week: usdOption("week, from Monday"),
    month: usdOption("calendar month"),
    quota: MAX_QUOTA_OPTION,
    ...SCOPE_OPTIONS,
    json: JSON_OPTION,
  },
  async run(args) {
    const path = "caveman budget set";
    const scope = readScope(path, args);
    if (scope.kind === "project" && !attempt(() => statSync(scope.name).isDirectory()))
      throw usageError(path, `${scope.name} is not a folder.`);
    const percent = readPercent("--quota", args.quota);
    const limits = SET_PERIODS.flatMap((period) =>
      args[period] === undefined ? [] : { ...scope, period, capUsd: readUsd(`--${period}`, args[period]) },
    );
    if (limits.length === 0 && !percent) throw usageError(path, "Give a limit: --day, --week, --month or --quota.");
    if (limits.length > 0) {
      const ledger = await findLedger();
      const isNew = (await ledger.balances([scopeId(scope)])).length === 0;
      const notCounted = (error: unknown): void => log.warn(`Earlier spending is not counted. ${explainInline(error)}`);
      if (ledger.isShared && runningListener())
        log.info(
          "If the listener was started without CAVEMAN_LEDGER_URL, run `caveman stop` and `caveman start` here.",
        );
      await ledger.set(scope, limits, (isNew && attempt(() => readEarlierSpend(scope), notCounted)) || []);
    }
    if (percent) {
      const others = listQuotaLimits().filter((limit) => !isSameScope(limit, scope));
      writeGuardFile("quota-limits", [...others, { ...scope, percent }]);
    }
    await showBudgets(args.json);
  },
});

function nothingToRaise(message: string): CavemanError {
  const hint = "Name a budget, as in `caveman budget add 5 --period day`, or change one with `caveman budget set`.";
  return new CavemanError("nothing_to_raise", { kind: "usage", message, hint });
}

async function raiseBudget(ledger: Ledger, scope: BudgetScope, period: BudgetPeriod, usd: number): Promise<string> {
  const name = nameBudget({ ...scope, period });
  const isRaised = await ledger.raise(scope, period, usd);
  const raised = (await ledger.balances([scopeId(scope)])).find((budget) => budget.period === period);
  if (!isRaised || !raised) throw nothingToRaise(`There is no ${name}.`);
  const until = raised.resetsAt ? `, until ${formatReset(raised.resetsAt)}` : "";
  return `Raised the ${name} by ${formatUsd(usd)} to ${formatUsd(raised.capUsd)}${until}.`;
}

/** Longer than any session runs. */
const SESSION_RAISE_MS = 90 * DAY_MS;

async function raiseLastStop(stop: LastStop | undefined, amount: number): Promise<string> {
  if (!stop) throw nothingToRaise("No limit has stopped a call, so there is none to raise.");
  if (stop.limit !== "cap" && (stop.until ?? Number.POSITIVE_INFINITY) <= Date.now())
    throw nothingToRaise("The limit that last stopped a call has been reset since.");
  if (stop.limit === "budget") {
    const ledger = await findLedger();
    if (ledger.location === stop.ledger) return raiseBudget(ledger, stop.scope, stop.period, amount);
    const message = `The budget that last stopped a call is in the ledger at ${stop.ledger}.`;
    const hint = "Give this terminal the same CAVEMAN_LEDGER_URL as that session.";
    throw new CavemanError("nothing_to_raise", { kind: "usage", message, hint });
  }
  if (stop.pid && !isRunning(stop.pid)) {
    const option = stop.limit === "cap" ? "--max-cost" : "--max-quota";
    const message = `The last call was stopped by the ${option} of a session that has ended.`;
    throw new CavemanError("nothing_to_raise", {
      kind: "usage",
      message,
      hint: `Start it again with a higher ${option}.`,
    });
  }
  if (stop.limit === "cap") {
    const capUsd = stop.base + addRaise(stop.raiseId, amount, Date.now() + SESSION_RAISE_MS);
    return `Raised the running session's cap by ${formatUsd(amount)} to ${formatUsd(capUsd)}.`;
  }
  const percent = stop.base + addRaise(stop.raiseId, amount, stop.until);
  return `Raised the limit on the ${stop.window} quota to ${percent}%, until ${formatReset(stop.until)}.`;
}

const addCommand = defineCommand({
  description: "Raise the limit that last stopped a call, for its current period or session only.",
  examples: ["caveman budget add 5", "caveman budget add 5 --period day --tenant acme"],
  args: {
    amount: { type: "positional", required: true, description: "US dollars, or percentage points of a quota" },
    period: {
      type: "enum",
      options: BUDGET_PERIODS,
      description: "Raise this period's budget, even if it has stopped nothing",
    },
    ...SCOPE_OPTIONS,
    key: KEY_OPTION,
  },
  async run(args) {
    const scope = readScope("caveman budget add", args);
    const amount = readUsd("The amount", args.amount);
    if (scope !== ALL_CALLS && !args.period) throw usageError("caveman budget add", `--${scope.kind} needs --period.`);
    const done = args.period
      ? await raiseBudget(await findLedger(), scope, args.period, amount)
      : await raiseLastStop(
          attempt(() => readGuardFile("last-stop")),
          amount,
        );
    print(printable(done));
  },
});

const flag = (description: string) => ({ type: "boolean", description }) as const;

const clearCommand = defineCommand({
  description: "Remove the limits on all calls, or those of one project, tenant or key. What was used stays counted.",
  examples: ["caveman budget clear", "caveman budget clear --day --project .", "caveman budget clear --all"],
  args: {
    day: flag("Only the daily budget"),
    week: flag("Only the weekly budget"),
    month: flag("Only the monthly budget"),
    quota: flag("Only the quota limit"),
    ...SCOPE_OPTIONS,
    key: KEY_OPTION,
    all: flag("Those of every project, tenant and key too"),
  },
  async run(args) {
    const scope = readScope("caveman budget clear", args);
    if (args.all && scope !== ALL_CALLS)
      throw usageError("caveman budget clear", `Give either --all or --${scope.kind}.`);
    const named: string[] = [...SET_PERIODS, "quota" as const].filter((name) => args[name]);
    const isMeant = (limit: BudgetScope, name: string): boolean =>
      (args.all || isSameScope(limit, scope)) && (named.length === 0 || named.includes(name));
    const isEverything = args.all && named.length === 0;
    const ledger = await findLedger();
    const budgets = await listBudgets(ledger).catch((error) => {
      if (!isEverything || ledger.isShared || !/not a database|malformed|missing or empty/.test(errorMessage(error)))
        throw error;
      deleteLocalLedger();
      log.warn(`${ledger.location} was damaged, so the whole file was deleted.`);
      return [];
    });
    const quotaLimits = isEverything ? (attempt(listQuotaLimits) ?? []) : listQuotaLimits();
    const removed = budgets.filter((budget) => isMeant(budget, budget.period));
    const keptQuotas = quotaLimits.filter((limit) => !isMeant(limit, "quota"));
    if (removed.length > 0 || hasLocalBudgets()) await ledger.remove(removed);
    if (keptQuotas.length > 0) writeGuardFile("quota-limits", keptQuotas);
    else rmSync(guardFilePath("quota-limits"), { force: true });
    rmSync(guardFilePath("shared-balances"), { force: true });
    const removedQuotas = quotaLimits.filter((limit) => !keptQuotas.includes(limit));
    const names = [...removed.map(nameBudget), ...removedQuotas.map((limit) => `quota limit${forScope(limit)}`)];
    print(names.map((name) => `Removed the ${printable(name)}.`).join("\n") || "There was no such limit.");
    if (budgets.length + keptQuotas.length > removed.length) print("Other limits remain: `caveman budget` lists them.");
  },
});

export const budgetCommand: Command = defineCommand({
  description: "Show your budgets and what is left of them.",
  examples: ["caveman budget", "caveman budget set --day 20", "caveman budget add 5"],
  args: { json: JSON_OPTION },
  subcommands: { set: async () => setCommand, add: async () => addCommand, clear: async () => clearCommand },
  run: ({ json }) => showBudgets(json),
});
