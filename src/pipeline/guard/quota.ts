// A subscription's quota: what providers report of it, and the limit on it.

import type { QuotaSnapshot } from "../../core/call.ts";
import { attempt, CavemanError } from "../../core/error.ts";
import { sha256 } from "../../core/hash.ts";
import { DAY_MS, parseDuration } from "../../core/numbers.ts";
import {
  guardFilePath,
  type KeptQuota,
  readQuotaReadings,
  readRaise,
  writeGuardFile,
} from "../../store/ledger/files.ts";
import { readQuotaLimits } from "../../store/ledger/index.ts";
import { scopeId } from "../../store/ledger/ledger.ts";
import type { Middleware, ModelCall } from "../call.ts";
import type { SessionLimits } from "./limits.ts";
import { cannotCheck, formatReset, WARNING_SHARE } from "./refusals.ts";

/** One window against one limit. `base` is the limit before any raise. */
type Gauge = { reading: KeptQuota; raiseId: string; base: number; percent: number; pid?: number };

/** How far above the reading the suggested raise puts the limit. */
const SUGGESTED_POINTS = 5;

function describeGauge({ reading: { window, usedPercent, resetsAt }, percent }: Gauge): string {
  const resets = resetsAt ? ` It resets ${formatReset(resetsAt)}.` : "";
  return `${usedPercent}% of the subscription's ${window} quota is used, and your limit is ${percent}%.${resets}`;
}

function quotaReached(gauge: Gauge): CavemanError {
  const points = Math.ceil(gauge.reading.usedPercent - gauge.percent) + SUGGESTED_POINTS;
  const error = new CavemanError("cave_quota_reached", {
    kind: "guard",
    message: `Stopped before the next model call: ${describeGauge(gauge)}`,
    hint: `To go on, run \`caveman budget add ${points}\` in another terminal, then continue.`,
  });
  return Object.assign(error, { limit: "quota" });
}

function unreadableLimits(): CavemanError {
  const message = `The quota limits in ${guardFilePath("quota-limits")} cannot be read.`;
  const hint = "Run `caveman budget clear --all`, and set your limits again.";
  return cannotCheck(new CavemanError("cave_ledger_unavailable", { message, hint }));
}

const hashAccount = ({ prompt }: ModelCall): string | undefined =>
  prompt.account && sha256(prompt.account).slice(0, 12);

/** Some of a client's calls may not name their account. */
const sameAccount = (a: string | undefined, b: string | undefined): boolean => !a || !b || a === b;

const sameWindow = (a: KeptQuota, b: KeptQuota): boolean =>
  a.provider === b.provider && a.window === b.window && sameAccount(a.account, b.account);

/**
 * Returns the step that keeps each response's quota readings for all sessions, and stops a subscription's call once
 * one has reached `maxQuota` or a limit from `budget set --quota`.
 */
export function createQuotaGuard(limits: SessionLimits, maxQuota?: number): Middleware {
  /** The readings that could not be written, so that the limit holds on a home that is full or read-only. */
  let unwritten: KeptQuota[] | undefined;
  /** Whose quota each kind of call last reported. A subscription behind a relay looks like API use. */
  const reporters = new Map<string, string>();
  const kindOfCall = ({ prompt, billing }: ModelCall): string => `${prompt.provider} ${billing}`;

  const currentReadings = (): KeptQuota[] =>
    unwritten?.filter(({ lapsesAt }) => lapsesAt > Date.now()) ?? readQuotaReadings();

  function keep(snapshots: QuotaSnapshot[], account: string | undefined): void {
    const known = currentReadings();
    const fresh = snapshots.map((one) => ({
      ...one,
      account,
      lapsesAt: one.resetsAt ?? Date.now() + (parseDuration(one.window) ?? DAY_MS),
    }));
    const isKnown = (one: KeptQuota): boolean =>
      known.some((old) => sameWindow(old, one) && old.usedPercent === one.usedPercent && old.resetsAt === one.resetsAt);
    if (fresh.every(isKnown)) return;
    const readings = [...known.filter((old) => !fresh.some((one) => sameWindow(old, one))), ...fresh];
    unwritten = undefined;
    attempt(
      () => writeGuardFile("quota-readings", readings),
      () => (unwritten = readings),
    );
  }

  function readGauges(call: ModelCall): Gauge[] {
    const provider = reporters.get(kindOfCall(call)) ?? (call.billing === "subscription" && call.prompt.provider);
    if (!provider) return [];
    const durable = attempt(() => readQuotaLimits(limits.scopesFor(call)));
    if (!durable) throw unreadableLimits();
    const own = maxQuota === undefined ? [] : [{ owner: limits.sessionKey, base: maxQuota, pid: process.pid }];
    const set = durable.map((limit) => ({ owner: `${scopeId(limit)} ${limit.percent}`, base: limit.percent }));
    return [...own, ...set].flatMap(({ owner, ...limit }) =>
      currentReadings()
        .filter((reading) => reading.provider === provider && sameAccount(reading.account, hashAccount(call)))
        .map((reading) => {
          const raiseId = `quota ${owner} ${provider} ${reading.window}`;
          return { ...limit, reading, raiseId, percent: limit.base + readRaise(raiseId) };
        }),
    );
  }

  return async (call, next) => {
    const reached = !call.isSent && readGauges(call).find(({ reading, percent }) => reading.usedPercent >= percent);
    if (reached) {
      const { raiseId, base, pid, reading } = reached;
      if (!call.optional)
        limits.noteStop({ limit: "quota", raiseId, base, pid, window: reading.window, until: reading.lapsesAt });
      throw quotaReached(reached);
    }
    return next(call, (finished) => {
      const { quota = [], outcome } = finished?.record ?? {};
      if (outcome === "complete") reporters.delete(kindOfCall(call));
      if (!quota[0]) return;
      reporters.set(kindOfCall(call), quota[0].provider);
      keep(quota, hashAccount(call));
      for (const gauge of attempt(() => readGauges(call)) ?? []) {
        if (gauge.reading.usedPercent >= WARNING_SHARE * gauge.percent)
          limits.warnOnce(`${gauge.raiseId} ${gauge.percent} ${gauge.reading.resetsAt}`, call, describeGauge(gauge));
      }
    });
  };
}
