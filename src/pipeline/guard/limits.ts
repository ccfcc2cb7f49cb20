// The limits that bind one session's calls: which they are, and reserving in all of them at once.
import { randomUUID } from "node:crypto";
import { realpathSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { type Balance, freeUsd, grantUsd, type ReservationRequest } from "../../core/budget.ts";
import { attempt, observe } from "../../core/error.ts";
import { statedProject } from "../../core/prompt.ts";
import { capRaiseId, type LastStop, readGuardFile, readRaise, writeGuardFile } from "../../store/ledger/files.ts";
import { findLedger, mayHaveBudgets } from "../../store/ledger/index.ts";
import {
  type BudgetBalance,
  type BudgetLimit,
  type LedgerCall,
  scopeId,
  scopeIdsFor,
} from "../../store/ledger/ledger.ts";
import type { NewSession } from "../../store/sessions.ts";
import { type Budget, MemoryBudget } from "../budget.ts";
import type { ModelCall } from "../call.ts";
import { leasesIn } from "./leases.ts";
import { cannotCheck, describeSpend, isDurable, type LimitWarning, WARNING_SHARE } from "./refusals.ts";

export type LimitOptions = {
  /** The session's `--max-cost`, which `budget add` can raise. It binds the calls that list it in their `budgets`. */
  cap?: MemoryBudget;
  /** The session's `--max-quota`, in percent. */
  maxQuota?: number;
  /** Its calls reach no real provider, so they never touch the home's budgets and quota readings. */
  simulated?: boolean;
  /** Told once that a limit is nearly reached. The default is `onProblem`. */
  onWarning?(warning: LimitWarning): void;
};

/** A call's worst case, held in every limit that binds it. `id` names it to a Caveman proxy on its way. */
export type HeldCall = { usd: number; id?: string; isLimited: boolean; settle(spentUsd: number): Promise<void> };

/** Without a `hold`, the call did not fit in these `balances`. */
export type HoldAttempt = { hold?: HeldCall; balances: Balance[] };

/** Enough of a call to tell which project it is for. */
type Placed = Pick<ModelCall, "thread"> & Partial<Pick<ModelCall, "prompt">>;

export type SessionLimits = {
  /** Names this session in this process. */
  sessionKey: string;
  scopesFor(call: Placed): string[];
  /** False when it is certain that no limit in dollars binds a call. Cheap. */
  mayBind(budgets: Budget[]): boolean;
  /** Whether one does, for a request that cannot be reserved for. */
  binds(budgets: Budget[], call: Placed): Promise<boolean>;
  /** What is free in the tightest limit, as far as is known without asking the ledger. It takes up any raise of the cap. */
  knownFreeUsd(budgets: Budget[]): number;
  tryHold(budgets: Budget[], call: ModelCall, request: ReservationRequest): Promise<HoldAttempt>;
  /** Resolves when it is worth trying again. */
  waitForRoom(balances: Balance[], call: ModelCall, attempts: number): Promise<void>;
  /** Counts a call that had no reservation. */
  charge(budgets: Budget[], call: ModelCall, usd: number): Promise<void>;
  /** Makes this the limit that `budget add` raises. Returns false for one that it cannot raise. */
  noteRefusal(balance: Balance): Promise<boolean>;
  noteStop(stop: LastStop): void;
  warnOnce(key: string, call: ModelCall, message: string): void;
};

const FIRST_POLL_MS = 20;
const LONGEST_POLL_MS = 500;
const MAX_REMEMBERED = 10_000;

const capsIn = (budgets: Budget[]): MemoryBudget[] => budgets.filter((each) => !("key" in each)) as MemoryBudget[];

/** Of two that differ only in their amount, the lower holds. */
function keyedIn(budgets: Budget[]): BudgetLimit[] {
  const limits = budgets
    .filter((each) => "key" in each)
    .map(
      ({ key, maxUsd, period = "total" }): BudgetLimit => ({
        kind: "key",
        name: key,
        period,
        capUsd: Math.max(0, maxUsd),
      }),
    )
    .sort((a, b) => b.capUsd - a.capUsd);
  return [...new Map(limits.map((limit) => [`${limit.period} ${limit.name}`, limit])).values()];
}

function keepForStatusLine(scopes: string[], balances: BudgetBalance[]): void {
  const others = (attempt(() => readGuardFile("shared-balances")) ?? []).filter(
    (old) => !scopes.includes(scopeId(old)),
  );
  const shown = balances.filter(({ kind }) => kind === "all" || kind === "project");
  if (shown.length > 0) attempt(() => writeGuardFile("shared-balances", [...others, ...shown]));
}

/** A map that forgets its oldest entry when it is full. */
function remember<Value>(map: Map<string, Value>, key: string, value: Value): Value {
  if (map.set(key, value).size > MAX_REMEMBERED) map.delete(map.keys().next().value as string);
  return value;
}

export function createSessionLimits(session: NewSession, { cap, simulated, onWarning }: LimitOptions): SessionLimits {
  const raiseId = capRaiseId(process.pid, session.id);
  const baseCapUsd = cap?.capUsd ?? 0;
  const isProgram = ["run", "eval", "adapter"].includes(session.kind);
  const scopesByFolder = new Map<string, string[]>();
  /** A listener's side calls, such as those for a title, state no folder. They are their conversation's. */
  const folderByThread = new Map<string, string>();
  const warned = new Map<string, true>();
  let capHasStopped = false;
  let ledgerFreeUsd = Number.POSITIVE_INFINITY;

  function findFolder({ prompt, thread }: Placed): string {
    if (session.kind !== "listener") return session.project ?? "";
    const stated = prompt && statedProject(prompt);
    if (!thread) return stated ?? "";
    return stated ? remember(folderByThread, thread, stated) : (folderByThread.get(thread) ?? "");
  }

  function scopesFor(call: Placed): string[] {
    const folder = findFolder(call);
    const resolve = (): string[] =>
      scopeIdsFor(folder && (attempt(() => realpathSync(folder)) ?? folder), session.tenant);
    return scopesByFolder.get(folder) ?? remember(scopesByFolder, folder, resolve());
  }

  const usesLedger = (budgets: Budget[]): boolean =>
    !simulated && (budgets.some((each) => "key" in each) || mayHaveBudgets());

  function toLedgerCall(budgets: Budget[], call: ModelCall): LedgerCall {
    const keyed = keyedIn(budgets);
    const scopes = [...new Set([...scopesFor(call), ...keyed.map(scopeId)])];
    return { id: randomUUID(), scopes, keyed, earlier: call.reservations ?? [] };
  }

  function warnOnce(key: string, { thread }: ModelCall, message: string): void {
    const once = session.kind === "listener" ? `${key} ${thread}` : key;
    if (warned.has(once)) return;
    remember(warned, once, true);
    observe(() => onWarning?.({ message, thread }));
  }

  function warnIfNear(balance: Balance, call: ModelCall): void {
    if (balance.spentUsd < WARNING_SHARE * balance.capUsd) return;
    const name = isDurable(balance) ? `${scopeId(balance)} ${balance.period} ${balance.resetsAt}` : "cap";
    warnOnce(`${name} ${balance.capUsd}`, call, `${describeSpend(balance)}.`);
  }

  function releaseCaps(caps: MemoryBudget[], call: ModelCall, heldUsd: number, spentUsd: number): void {
    for (const each of caps) each.release(heldUsd, spentUsd);
    if (cap && spentUsd > 0) warnIfNear(cap, call);
  }

  /** Without a `request` it always succeeds, and holds nothing. */
  async function holdInLedger(entry: LedgerCall, call: ModelCall): Promise<HoldAttempt> {
    const ledger = await findLedger();
    const leases = leasesIn(ledger);
    const { balances, heldUsd } = await leases.reserve(entry);
    ledgerFreeUsd = Math.min(...balances.map(freeUsd));
    if (heldUsd === null) return { balances };
    async function settle(usd: number): Promise<void> {
      const after = balances.map((each) => ({ ...each, spentUsd: each.spentUsd + usd }));
      ledgerFreeUsd -= usd;
      for (const each of after) warnIfNear(each, call);
      if (ledger.isShared) keepForStatusLine(entry.scopes, after);
      await leases.settle(entry.id, usd);
    }
    return { balances, hold: { usd: heldUsd, id: entry.id, isLimited: balances.length > 0, settle } };
  }

  async function countInLedger(budgets: Budget[], call: ModelCall, usd: number): Promise<void> {
    if (usd === 0 || !usesLedger(budgets)) return;
    const { hold } = await holdInLedger({ ...toLedgerCall(budgets, call), at: Math.round(call.at) }, call);
    await hold?.settle(usd);
  }

  /** The caps are held first, since other calls of this process may run while the ledger is asked. */
  async function tryHold(budgets: Budget[], call: ModelCall, request: ReservationRequest): Promise<HoldAttempt> {
    const caps = capsIn(budgets);
    const inCapsUsd = grantUsd(request, caps);
    if (inCapsUsd === undefined) return { balances: caps };
    for (const each of caps) each.reservedUsd += inCapsUsd;
    let durable: HoldAttempt | undefined;
    let usd = 0;
    try {
      const narrowed = { ...request, fullUsd: inCapsUsd };
      if (usesLedger(budgets))
        durable = await holdInLedger({ ...toLedgerCall(budgets, call), request: narrowed }, call);
      if (durable && !durable.hold) return durable;
      usd = durable?.hold?.isLimited ? durable.hold.usd : inCapsUsd;
    } catch (error) {
      throw cannotCheck(error);
    } finally {
      if (usd < inCapsUsd) for (const each of caps) each.release(inCapsUsd - usd);
    }
    const held = durable?.hold;
    async function settle(spentUsd: number): Promise<void> {
      releaseCaps(caps, call, usd, spentUsd);
      // A budget may have been set while the call ran.
      await (held ? held.settle(spentUsd) : call.relayed || countInLedger(budgets, call, spentUsd));
    }
    // A proxy adds no cost to a call that names a reservation, and could hold none in a program's own cap.
    const id = held?.id ?? (isProgram && caps.length > 0 ? randomUUID() : undefined);
    return { balances: caps, hold: { usd, id, isLimited: caps.length > 0 || !!held?.isLimited, settle } };
  }

  function noteStop(stop: LastStop): void {
    if (!simulated) attempt(() => writeGuardFile("last-stop", stop));
  }

  return {
    sessionKey: `${process.pid} ${session.id}`,
    scopesFor,
    mayBind: (budgets) => budgets.length > 0 || usesLedger(budgets),
    async binds(budgets, call) {
      if (budgets.length > 0 || !usesLedger(budgets)) return budgets.length > 0;
      const balances = findLedger().then((ledger) => ledger.balances(scopesFor(call)));
      return (await balances.catch((error) => Promise.reject(cannotCheck(error)))).length > 0;
    },
    knownFreeUsd(budgets) {
      if (cap && capHasStopped) cap.capUsd = Math.max(cap.capUsd, baseCapUsd + readRaise(raiseId));
      return Math.min(...capsIn(budgets).map(freeUsd), usesLedger(budgets) ? ledgerFreeUsd : Number.POSITIVE_INFINITY);
    },
    tryHold,
    waitForRoom(balances, { signal }, attempts) {
      const full = balances.filter(({ reservedUsd }) => reservedUsd > 0).sort((a, b) => freeUsd(a) - freeUsd(b))[0];
      if (full instanceof MemoryBudget) return full.nextRelease(signal);
      const pauseMs = Math.min(FIRST_POLL_MS * 2 ** attempts, LONGEST_POLL_MS);
      return sleep(pauseMs, undefined, { signal }).catch(() => signal.throwIfAborted());
    },
    async charge(budgets, call, usd) {
      releaseCaps(capsIn(budgets), call, 0, usd);
      if (!call.relayed) await countInLedger(budgets, call, usd);
    },
    async noteRefusal(balance) {
      if (isDurable(balance)) {
        const { kind, name, period, resetsAt } = balance;
        noteStop({
          limit: "budget",
          scope: { kind, name },
          period,
          until: resetsAt,
          ledger: (await findLedger()).location,
        });
      } else if (balance === cap) {
        capHasStopped = true;
        noteStop({ limit: "cap", raiseId, base: baseCapUsd, pid: process.pid });
      }
      return isDurable(balance) || balance === cap;
    },
    noteStop,
    warnOnce,
  };
}
