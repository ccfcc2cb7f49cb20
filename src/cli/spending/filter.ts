// The options that choose which calls a report is about. Dates are in the user's time zone.
import { homedir } from "node:os";
import { resolve } from "node:path";
import { parseDuration } from "../../core/numbers.ts";
import type { CallFilter } from "../../history/filter.ts";
import { badValue } from "../options.ts";

export const SINCE_OPTION = {
  type: "string",
  valueHint: "WHEN",
  description: "How far back to look: today, 12h, 30d, 1w, or a date such as 2026-12-01",
} as const;

export const FILTER_OPTIONS = {
  since: SINCE_OPTION,
  until: {
    type: "string",
    valueHint: "WHEN",
    description: "Where to stop, written as for --since. The day that it names is included",
  },
  project: { type: "string", valueHint: "FOLDER", description: "Only this folder and those in it: a path or a name" },
  agent: { type: "string", valueHint: "ID", description: "Only this agent, such as claude, codex or one of your own" },
} as const;

type FilterArgs = Partial<Record<keyof typeof FILTER_OPTIONS, string>>;

/** Some time on the day that the value names. */
function readDay(value: string): Date | undefined {
  const now = new Date();
  if (value === "today") return now;
  if (value === "yesterday") return new Date(now.getFullYear(), now.getMonth(), now.getDate() - 1, 12);
  const noon = new Date(`${value}T12:00`);
  return /^\d{4}-\d\d-\d\d$/.test(value) && noon.getDate() === Number(value.slice(8)) ? noon : undefined;
}

/** Epoch milliseconds. A day means its first moment for `--since`, and the next day's for `--until`. */
function readTime(option: "--since" | "--until", value: string): number {
  const duration = parseDuration(value.replace(/^(\d+)w$/, (_, weeks) => `${7 * weeks}d`));
  if (duration) return Math.max(0, Date.now() - duration);
  const day = readDay(value);
  if (day) return +new Date(day.getFullYear(), day.getMonth(), day.getDate() + Number(option === "--until"));
  const forms =
    "today, yesterday, a count of minutes, hours, days or weeks (90m, 12h, 30d, 1w), or a date (2026-12-01)";
  throw badValue(option, value, `Give ${forms}.`);
}

export const readSince = (value: string): number => readTime("--since", value);

function readProject(value: string): string {
  return /^(\.\.?|~)($|[\\/])/.test(value) ? resolve(value.replace(/^~/, homedir)) : value;
}

export function readFilter(args: FilterArgs): CallFilter {
  const since = args.since === undefined ? undefined : readSince(args.since);
  const until = args.until === undefined ? undefined : readTime("--until", args.until);
  if (since !== undefined && until !== undefined && until <= since) {
    throw badValue("--until", String(args.until), `Give a time after --since ${args.since}.`);
  }
  return { since, until, project: args.project && readProject(args.project), agent: args.agent };
}

/** The filter as it was typed, such as `--since 1w --agent codex`. Empty when there is none. */
export function typedFilter(args: FilterArgs): string {
  const names = Object.keys(FILTER_OPTIONS) as (keyof FilterArgs)[];
  return names.flatMap((name) => (args[name] === undefined ? [] : `--${name} ${args[name]}`)).join(" ");
}
