// What a report knows of the user's set-up: which items are unused, and which moves have been made.

import { SERVER_NAME } from "../clients/profile.ts";
import { PROFILES } from "../clients/profiles/index.ts";
import { type AppliedMove, enabledAgents, readJournal } from "../clients/routing/journal.ts";
import { attempt } from "../core/error.ts";
import { itemKey } from "../core/prefix.ts";
import type { Setup } from "./moves/index.ts";
import { dropId, dropOne, listDrops, type PricedItem, priceItems } from "./prefix/costs.ts";
import { type KnownPrefix, listInventory } from "./prefix/index.ts";
import type { Survey } from "./prefix/survey.ts";
import type { AnalysisTotals } from "./timeline.ts";

export type KnownSetup = Setup & {
  /** The keys of the MCP servers that no agent has used. */
  unusedServers: Set<string>;
  /** By the key of a server: the move that drops it or its plugin, or `null` where it is off already. */
  serverMoves: Map<string, string | null>;
  /** The agents of the report whose whole prefix has not been seen. */
  uninspected: string[];
};

/** It is in no settings file, so `apply` cannot drop it. */
const CODEX_CONNECTORS = "codex_apps";

function findUnusedServers(items: PricedItem[]): PricedItem[] {
  const servers = items.filter(({ kind, name }) => kind === "mcp_server" && name !== SERVER_NAME);
  const isUnused = ({ uses, calls }: PricedItem): boolean => uses === 0 && calls > 0;
  return [...Map.groupBy(servers, itemKey).values()].filter((same) => same.every(isUnused)).flat();
}

/** One session is too little to call a skill unused, so it gives only its servers. `apply` checks the whole history. */
export function sessionSetup({ surveys, itemAccounts, calls }: AnalysisTotals): KnownSetup {
  const wasAllRead = surveys.every(({ callsRead }) => callsRead === calls);
  const servers = wasAllRead ? findUnusedServers(priceItems(listInventory(surveys, surveys), itemAccounts)) : [];
  return {
    drops: servers.filter(({ name }) => name !== CODEX_CONNECTORS).map((server) => dropOne([server])),
    unusedServers: new Set(servers.map(itemKey)),
    serverMoves: new Map(servers.map((server) => [itemKey(server), dropId(server) as string])),
    uninspected: surveys.filter(({ isRecorded }) => !isRecorded).map(({ agent }) => agent),
    isApplied: () => false,
  };
}

function findServerMove(server: PricedItem): string | null {
  if (server.status === "switched_off") return null;
  return dropId(server.plugin ? { kind: "plugin", name: server.plugin } : server) as string;
}

/** `surveys` are those of the whole history. */
export function historySetup(
  totals: AnalysisTotals,
  prefixes: KnownPrefix[],
  surveys: Survey[],
): KnownSetup & { items: PricedItem[]; applied: AppliedMove[] } {
  // A damaged journal is for `enable` and `apply` to report.
  const journal = attempt(readJournal) ?? { agents: {} };
  const applied = journal.moves ?? [];
  const agents = new Set(totals.surveys.map(({ agent }) => agent));
  const inventory = listInventory(prefixes, surveys).filter(({ agent }) => agents.has(agent));
  const items = priceItems(inventory, totals.itemAccounts);
  const servers = findUnusedServers(items);
  const isWhole = (prefix: KnownPrefix): boolean => !("isRecorded" in prefix) || prefix.isRecorded === true;
  return {
    items,
    applied,
    drops: listDrops(items.filter(({ billedTokens }) => billedTokens > 0)),
    unusedServers: new Set(servers.map(itemKey)),
    serverMoves: new Map(servers.map((server) => [itemKey(server), findServerMove(server)])),
    uninspected: [...agents]
      .filter((agent) => !prefixes.some((prefix) => prefix.agent === agent && isWhole(prefix)))
      .sort(),
    isApplied(id, agent) {
      if (id.startsWith("drop-")) return false;
      if (id === "compact-earlier")
        return Boolean(attempt(() => PROFILES.get(agent)?.compaction?.findUserSetting({ env: process.env, args: [] })));
      if (id === "long-cache") return applied.some((move) => move.id === id && move.agents.includes(agent));
      return enabledAgents(journal).includes(agent) && (id !== "lean" || journal.agents[agent]?.lean !== undefined);
    },
  };
}
