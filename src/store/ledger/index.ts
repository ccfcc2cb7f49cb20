// Which ledger a home uses, and what can be said of its budgets without waiting.
import { existsSync } from "node:fs";
import { attempt } from "../../core/error.ts";
import {
  budgetsFolder,
  guardFilePath,
  type KeptQuota,
  type QuotaLimit,
  readGuardFile,
  readQuotaReadings,
} from "./files.ts";
import { type BudgetBalance, type Ledger, scopeId, scopeIdsFor } from "./ledger.ts";
import { hasLocalBudgets, openSqliteLedger } from "./sqlite.ts";

const sharedUrl = (): string | undefined => process.env.CAVEMAN_LEDGER_URL?.trim() || undefined;

/** Whether a call must go to the ledger. Cheap enough to ask for each one. */
export const mayHaveBudgets = (): boolean => sharedUrl() !== undefined || hasLocalBudgets();

export const mayHaveQuotaLimits = (): boolean => existsSync(guardFilePath("quota-limits"));

const ledgers = new Map<string, Promise<Ledger>>();

/** One for the whole process. Nothing is created or connected to until it is used. */
export function findLedger(): Promise<Ledger> {
  const url = sharedUrl();
  const key = `${url} ${budgetsFolder()}`;
  const open = async (): Promise<Ledger> =>
    url ? (await import("./postgres.ts")).openPostgresLedger(url) : openSqliteLedger();
  if (!ledgers.has(key)) ledgers.set(key, open());
  return ledgers.get(key) as Promise<Ledger>;
}

/** The `budget set --quota` limits that bind these scopes. Throws when they cannot be read. */
export function readQuotaLimits(scopes: string[]): QuotaLimit[] {
  return (readGuardFile("quota-limits") ?? []).filter((limit) => scopes.includes(scopeId(limit)));
}

export type Standing = { budgets: BudgetBalance[]; quotas: KeptQuota[] };

/**
 * The budgets that bind a project, and the subscriptions' quotas. It never throws and never uses the network: a shared
 * ledger's figures are those of this home's last call.
 */
export function readStanding(project?: string | null): Standing {
  const scopes = scopeIdsFor(project);
  function readBudgets(): BudgetBalance[] {
    if (!sharedUrl()) return hasLocalBudgets() ? openSqliteLedger().balancesNow(scopes) : [];
    const last = readGuardFile("shared-balances") ?? [];
    return last.filter((each) => scopes.includes(scopeId(each)) && (each.resetsAt ?? 0) > Date.now());
  }
  // Of several accounts, the one that was used last.
  const quotas = new Map(readQuotaReadings().map((reading) => [`${reading.provider} ${reading.window}`, reading]));
  return { budgets: attempt(readBudgets) ?? [], quotas: [...quotas.values()] };
}
