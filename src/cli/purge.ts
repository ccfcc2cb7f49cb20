import { existsSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { isatty } from "node:tty";
import { forgetUnusedRoutes } from "../clients/routing/index.ts";
import { listenerLogPath } from "../clients/routing/listener.ts";
import { errorMessage, explain } from "../core/error.ts";
import { counted } from "../core/numbers.ts";
import { cavemanHome } from "../core/paths.ts";
import { openStoreWithoutSettings, storePath } from "../store/index.ts";
import { clearPendingFiles } from "../store/pending-calls.ts";
import {
  countContents,
  hasTextOfUnknownTenant,
  purgeEverything,
  purgeTenant,
  purgeText,
  type StoreContents,
} from "../store/retention.ts";
import { type Command, defineCommand, usageError } from "./command.ts";
import { JSON_OPTION } from "./options.ts";
import { log, print, printJson } from "./output.ts";

const NOTHING: StoreContents = { texts: 0, textBytes: 0, calls: 0, memories: 0 };

/** Returns what the store held, or what the tenant had in it. */
function purgeStore(everything: boolean, tenant: string | undefined): StoreContents {
  if (!existsSync(storePath())) return NOTHING;
  try {
    using store = openStoreWithoutSettings();
    if (tenant !== undefined && hasTextOfUnknownTenant(store)) {
      log.warn(
        "Text from Caveman 0.1.0 names no tenant, so it is kept. `caveman purge` deletes it with all other text.",
      );
    }
    if (tenant !== undefined) return purgeTenant(store, tenant);
    const contents = countContents(store);
    (everything ? purgeEverything : purgeText)(store);
    return contents;
  } catch (error) {
    if (!everything || !/not a database|malformed/.test(errorMessage(error))) throw error;
    for (const suffix of ["", "-wal", "-shm"]) rmSync(storePath() + suffix, { force: true });
    log.warn(`${storePath()} was damaged, so the whole file was deleted.`);
    return NOTHING;
  }
}

/** By name, because the home also holds the settings and the journal that `disable` needs. */
function purgeFiles(): void {
  clearPendingFiles(cavemanHome());
  for (const folder of ["reports", "exports", "live/conversations"])
    rmSync(join(cavemanHome(), folder), { recursive: true, force: true });
  if (existsSync(listenerLogPath())) truncateSync(listenerLogPath());
}

function summary({ texts, textBytes, calls, memories }: StoreContents, everything: boolean, tenant?: string): string {
  const text = `${counted(texts, "stored text")} (${(textBytes / 1e6).toFixed(1)} MB)`;
  if (tenant !== undefined) {
    const deleted = `${text} and ${counted(memories, "memory", "memories")}`;
    return `Deleted ${deleted} of tenant ${JSON.stringify(tenant)}, with its recorded requests.\nKept the figures of its calls, and all other data.`;
  }
  const rest = `the figures of ${counted(calls, "call")}, ${counted(memories, "memory", "memories")}, reports and exports`;
  return everything
    ? `Deleted ${text}, ${rest}.\nKept your settings, the routing of enabled agents, and the agents' own history files.`
    : `Deleted ${text}. Their handles no longer work.\nKept ${rest}; \`caveman purge --all\` deletes those too.`;
}

export const purgeCommand: Command = defineCommand({
  description:
    "Delete the prompts, tool results and conversations that Caveman has stored. Settings and routing always stay.",
  examples: ["caveman purge", "caveman purge --tenant acme", "caveman purge --all --yes"],
  args: {
    all: { type: "boolean", description: "Also delete usage figures, trials, memories, reports and exports" },
    tenant: { type: "string", valueHint: "NAME", description: "Delete only this tenant's text, requests and memories" },
    yes: { type: "boolean", description: "Do not ask before --all in a terminal" },
    json: JSON_OPTION,
  },
  async run({ all = false, tenant, yes, json }) {
    if (tenant?.trim() === "") throw usageError("caveman purge", "--tenant cannot be empty.");
    if (tenant !== undefined && all) throw usageError("caveman purge", "Give either --tenant or --all.");
    const asks = all && !yes && isatty(0) && isatty(1);
    if (asks && !confirm(`Delete all usage figures, trials, memories and reports in ${cavemanHome()}?`)) {
      log.info("Nothing was deleted.");
      return 1;
    }
    const held = purgeStore(all, tenant);
    if (all) purgeFiles();
    if (tenant === undefined) await forgetUnusedRoutes().catch((error) => log.warn(explain(error)));
    const { calls, memories } = all || tenant ? held : NOTHING;
    if (json) printJson({ deleted: { texts: held.texts, text_bytes: held.textBytes, calls, memories } });
    else print(summary(held, all, tenant));
    return 0;
  },
});
