import { readFileSync, renameSync } from "node:fs";
import * as z from "zod";
import { CavemanError, errorMessage } from "../../core/error.ts";
import { isFields, ownEntry } from "../../core/fields.ts";
import { counted, DAY_MS } from "../../core/numbers.ts";
import { parseJsonc } from "../../core/settings.ts";
import { BUILT_IN_DATE, loadCatalog, updatedCatalogPath } from "../../pricing/catalog.ts";
import type { CatalogFile } from "../../pricing/model.ts";
import { printable } from "../../report/table.ts";
import { type Command, defineCommand } from "../command.ts";
import { print } from "../output.ts";
import { writeHomeFile } from "../reports.ts";

const MAX_BYTES = 32 * 1024 * 1024;
const TIMEOUT_MS = 60_000;
/** How far this machine's clock may be behind. */
const CLOCK_SLACK_MS = 7 * DAY_MS;

const amount = z.number().nonnegative();
const optional = amount.optional();
const bands = z
  .array(
    z.object({
      input: amount,
      output: amount,
      cacheRead: optional,
      cacheWrite: optional,
      cacheWriteLong: optional,
      above: optional,
    }),
  )
  .nonempty();
const name = z.string().regex(/^[^/\s]+\/\S/, "must be provider/model");

/** Every field that a price depends on. Fields that a later version adds are kept, unread. */
const catalogSchema = z.object({
  date: z.iso.date(),
  aliases: z.record(name, name),
  models: z.record(
    name,
    z.looseObject({
      prices: z
        .array(
          z.object({
            from: z.iso.date().optional(),
            minutes: z.tuple([amount, amount]).optional(),
            standard: bands,
            tiers: z.record(z.string(), bands).optional(),
            webSearch: optional,
          }),
        )
        .nonempty(),
      contextWindow: optional,
      maxOutputTokens: optional,
      minCacheTokens: optional,
      historyEdits: z.boolean().optional(),
      needsCacheMarks: z.boolean().optional(),
      cacheLifetimeMs: z.object({ short: amount, long: optional, exact: z.boolean().optional() }).optional(),
      cacheLookback: z.object({ positions: amount, unit: z.enum(["block", "message"]) }).optional(),
      regions: z.record(z.string(), amount).optional(),
    }),
  ),
});

async function readSource(source: string): Promise<Uint8Array> {
  if (!/^https?:\/\//i.test(source)) return readFileSync(source);
  const response = await fetch(source, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_BYTES) throw new Error(`it is larger than ${MAX_BYTES / 1024 / 1024} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Throws what is wrong with it, as the end of a sentence. */
function checkCatalog(value: unknown): CatalogFile {
  if (!isFields(value) || !isFields(value.models) || Object.keys(value.models).length === 0)
    throw new Error("it lists no models");
  const { data, error } = catalogSchema.safeParse(value);
  if (!data) throw new Error(`${error.issues[0]?.path.join(".")}: ${error.issues[0]?.message}`);
  // A mistyped year would outrank every later update, and every later release.
  if (Date.parse(data.date) > Date.now() + CLOCK_SLACK_MS) throw new Error(`its date, ${data.date}, is in the future`);
  for (const [alias, model] of Object.entries(data.aliases))
    if (!ownEntry(data.models, model)) throw new Error(`${alias} is an alias of ${model}, which it does not list`);
  return data;
}

async function readCatalog(source: string): Promise<CatalogFile> {
  try {
    return checkCatalog(parseJsonc(new TextDecoder().decode(await readSource(source)), "it"));
  } catch (cause) {
    // A URL may hold a token.
    const shown = URL.parse(source)?.host || source;
    const reason = errorMessage(cause).replaceAll(source, shown).replace(/\.$/, "");
    throw new CavemanError("catalog_unreadable", {
      kind: "usage",
      message: printable(`No prices could be read from ${shown}: ${reason}.`),
      hint: "Give the path or the URL of a catalog.json, as each release has one. Your prices are unchanged.",
    });
  }
}

export const catalogUpdateCommand: Command = defineCommand({
  description: "Take newer prices from a catalog file or URL. Caveman never fetches them by itself.",
  examples: ["caveman catalog update catalog.json"],
  args: { source: { type: "positional", description: "The path or the URL of a catalog.json" } },
  async run({ source = "" }) {
    const catalog = await readCatalog(source);
    const before = loadCatalog({ models: {} }).date;
    if (catalog.date <= BUILT_IN_DATE || catalog.date < before)
      return print(`Those prices are of ${catalog.date}, and yours of ${before}. Nothing was changed.`);
    // Other processes may be reading it.
    renameSync(writeHomeFile(`catalog.${process.pid}.tmp`, JSON.stringify(catalog)), updatedCatalogPath());
    print(`Updated ${counted(Object.keys(catalog.models).length, "model")} to the prices of ${catalog.date}.`);
    print("Sessions that are running keep their prices. So does the listener, until `caveman stop`.");
    print(`To go back to the built-in prices, delete ${updatedCatalogPath()}.`);
  },
});
