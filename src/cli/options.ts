import { CavemanError } from "../core/error.ts";

export const JSON_OPTION = { type: "boolean", description: "Print JSON" } as const;

export const MAX_COST_OPTION = {
  type: "string",
  valueHint: "USD",
  description: "Stop before the call that could take the spend past this",
} as const;

export const LEAN_OPTION = {
  type: "boolean",
  description: "Trade some of the model's memory for cost: compact earlier, and drop old results and reasoning",
} as const;

export const MAX_QUOTA_OPTION = {
  type: "string",
  valueHint: "PERCENT",
  description: "Stop once this much of a subscription's 5-hour or weekly quota is used",
} as const;

export const SETTINGS_OPTION = {
  type: "string",
  valueHint: "FILE",
  description: "A file of settings that override config.json for this session",
} as const;

export const NEW_ID_OPTION = {
  type: "string",
  valueHint: "ID",
  description: "A name for this session, for `caveman trial report` (default: the time)",
} as const;

export function badValue(option: string, value: string, expected: string): CavemanError {
  return new CavemanError("bad_usage", { kind: "usage", message: `${option} cannot be "${value}".`, hint: expected });
}

export function readUsd(option: string, value: string): number {
  const usd = /^\$?\d*\.?\d+(e-?\d+)?$/.test(value) ? Number(value.replace("$", "")) : 0;
  if (usd > 0 && Number.isFinite(usd)) return usd;
  throw badValue(option, value, "Give a number of US dollars above zero, such as 2 or 0.50.");
}

export function readMaxCost(value: string | undefined): number | undefined {
  return value === undefined ? undefined : readUsd("--max-cost", value);
}

export function readPercent(option: string, value: string | undefined): number | undefined {
  if (value === undefined) return undefined;
  const percent = /^\d*\.?\d+%?$/.test(value) ? Number.parseFloat(value) : 0;
  if (percent >= 1 && percent <= 100) return percent;
  throw badValue(option, value, "Give a percentage from 1 to 100, such as 80.");
}

/** The id becomes part of a file name. */
export function readTrialId(value: string | undefined): string | undefined {
  if (value === undefined || /^\w[\w.-]{0,79}$/.test(value)) return value;
  throw badValue("--trial-id", value, "A trial id is up to 80 letters, digits, dots, dashes and underscores.");
}

export function readCount(option: string, value: string): number {
  if (/^[1-9]\d{0,8}$/.test(value)) return Number(value);
  throw badValue(option, value, "Give a whole number above zero.");
}

/** A timer that is set for longer fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function readTimeoutMs(seconds: string): number {
  const ms = /^\d*\.?\d+$/.test(seconds) ? Math.ceil(1000 * Number(seconds)) : 0;
  if (ms > 0) return Math.min(ms, LONGEST_TIMER_MS);
  throw badValue("--timeout", seconds, "Give a number of seconds above zero, such as 30 or 0.5.");
}
